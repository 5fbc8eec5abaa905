"""Turns what a caller passes into the operands of an op."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence

import numpy as np

from . import _array, _host
from ._dtypes import DType, as_dtype, float32, float64, real_of
from ._errors import TWO_SESSIONS, IntegerOverflowError, InvalidTypeError, InvalidValueError
from ._lane import Operand, Value
from ._recorder import Recorder

HOST_ARRAYS = (np.ndarray, np.generic, list, tuple, range)


def is_operand(given: object) -> bool:
    return isinstance(given, (_array.Array, int, float, complex, *HOST_ARRAYS))


def first_array(given: Sequence[object]) -> _array.Array | None:
    """It decides the session. One inside a list counts only if none stands alone."""
    for one in given:
        if isinstance(one, _array.Array):
            return one
    return next((x for x in map(_host.array_in, given) if x is not None), None)


def check_session(recorder: Recorder, value: Value) -> None:
    if value.lane.recorder is not recorder:
        raise InvalidValueError(TWO_SESSIONS)


def convert(
    recorder: Recorder,
    given: Sequence[object],
    peers: Sequence[object] = (),
    casts: bool = False,
    device: str | None = None,
) -> list[Operand]:
    """`given` as values and literals. What is on the host is made to suit the arrays in `peers`."""
    operands: list[Operand] = []
    for one in given:
        if isinstance(one, _array.Array):
            value = one._read()
            check_session(recorder, value)
            operands.append(value)
        elif isinstance(one, HOST_ARRAYS) or (casts and isinstance(one, (float, complex))):
            peer = first_array(peers)
            home = device or (recorder.devices.default if peer is None else peer._type.device)
            # A cast should round once.
            floats = float64 if casts else _float_beside(_dtypes(peers), recorder.default_float)
            operands.append(_host.upload(recorder, one, home, floats=floats))
        elif isinstance(one, float):
            operands.append(float(one))
        elif isinstance(one, int):
            huge = one.bit_length() > 63 and any(dtype.kind == "f" for dtype in _dtypes(peers))
            operands.append(one if isinstance(one, bool) else _to_float(one) if huge else int(one))
        elif isinstance(one, complex):
            operands.append(complex(one))
        else:
            raise InvalidTypeError(f"expected an array or a number, but got {reprlib.repr(one)}")
    return operands


def _dtypes(given: Sequence[object]) -> list[DType]:
    """Of the arrays, and for complex ones of their parts."""
    arrays = (_array.Array, np.ndarray, np.generic)
    return [real_of(as_dtype(one.dtype)) for one in given if isinstance(one, arrays)]


def _float_beside(dtypes: Sequence[DType], default: DType) -> DType:
    """The dtype for a list of floats, which keeps all the digits that the result has room for."""
    if default is float64 or any(dtype is float64 or dtype.kind in "iu" for dtype in dtypes):
        return float64
    return default if all(dtype is default or dtype.kind == "b" for dtype in dtypes) else float32


def _to_float(number: int) -> float:
    try:
        return float(number)
    except OverflowError:
        raise IntegerOverflowError("an integer is too large for float64") from None
