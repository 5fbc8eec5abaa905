"""The dtypes of the Python numbers that a loop carries. They are those of the untraced loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _array
from ._dtypes import DType, Scalar, bool_, complex128, float64, int64
from ._lane import Operand, Value

if TYPE_CHECKING:
    from ._array import Array
    from ._recorder import Recorder

# What holds each of Python's numbers, from the narrowest.
_EXACT: dict[type, DType] = {bool: bool_, int: int64, float: float64, complex: complex128}
_ZEROS = {dtype: kind() for kind, dtype in _EXACT.items()}


def is_number(given: object) -> bool:
    return type(given) in _EXACT or type(given) is _array.Carried


def literal(number: Any) -> Scalar:
    """A Python number that is promoted as this one is."""
    like: Scalar = _ZEROS[number._type.dtype] if type(number) is _array.Carried else number
    return like


def widest(*numbers: Any) -> DType:
    """The dtype that holds them all as Python does."""
    return _EXACT[max((type(literal(one)) for one in numbers), key=list(_EXACT).index)]


def cast(number: Array, dtype: DType | None = None) -> Array:
    """An ordinary array, by default of the dtype that `asarray` gives such a number."""
    return _array.Array(_cast(number._read(), dtype or number.dtype))


def operate(name: str, *numbers: Any) -> Array:
    """An operator of Python's on numbers alone, which gives another."""
    is_fraction = name == "divide" or (name == "pow" and literal(numbers[1]).real < 0)
    dtype = widest(*numbers, 0.0 if is_fraction else False if name.startswith("bitwise") else 0)
    operands = [cast(one, dtype) if type(one) is _array.Carried else one for one in numbers]
    return _array.Carried(_array.apply(name, operands)._read())


def meet(
    recorder: Recorder, name: str, given: Sequence[object], operands: list[Operand]
) -> list[Operand]:
    """The operands of an op, with each that was `given` as a `Carried` cast as a literal is."""
    rules, types = recorder.rules(name), {}
    for place, one in enumerate(operands):
        if rules.promotes(place):
            is_tensor = isinstance(one, Value) and type(given[place]) is not _array.Carried
            types[place] = one.type if is_tensor else literal(given[place])  # type: ignore[union-attr]
    for place, (number, value) in enumerate(zip(given, operands, strict=True)):
        if type(number) is _array.Carried and isinstance(value, Value):
            dtype = recorder.promote(list(types.values())) if place in types else number.dtype
            # A comparison with narrow integers must not wrap the number.
            if dtype.kind not in "iu" or rules.keeps(dtype):
                operands[place] = _cast(value, dtype)
    return operands


def _cast(value: Value, dtype: DType) -> Value:
    if value.type.dtype is dtype:
        return value
    return value.lane.recorder.record("astype", (value,), {"dtype": dtype})[0]
