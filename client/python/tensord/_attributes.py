"""Turns what a caller passes into the value of an attribute."""

import functools
import operator
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _protocol as pb
from ._dtypes import BY_CODE, Scalar, Shape, as_dtype
from ._errors import IntegerOverflowError, InvalidTypeError, InvalidValueError
from ._wire import Attribute

Converter: TypeAlias = Callable[[str, Any], Attribute]


class LongInts:
    """Integers that are passed again and again. A cache finds them by identity, at no cost."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: Shape) -> None:
        self.numbers = numbers


def wrong_type(name: str, wanted: str, given: object) -> InvalidTypeError:
    shown = getattr(given, "_type", None) or reprlib.repr(given)  # An Array's repr would wait.
    return InvalidTypeError(f"{name} must be {wanted}, but got {shown}")


def as_bool(name: str, given: Any) -> bool:
    if isinstance(given, (int, np.bool_)):
        return bool(given)
    raise wrong_type(name, "True or False", given)


def as_int(name: str, given: Any) -> int:
    try:
        return operator.index(given)
    except TypeError:
        raise wrong_type(name, "an integer", given) from None


def as_scalar(name: str, given: Any) -> Scalar:
    """An array with no axes also serves, though one on the daemon costs a wait."""
    number = given.item() if getattr(given, "ndim", None) == 0 else given
    for kind in bool, int, float, complex:
        if isinstance(number, kind):
            return kind(number)  # type: ignore[arg-type]
    raise wrong_type(name, "a Python number", given)


def as_float(name: str, given: Any) -> float:
    number = as_scalar(name, given)
    if not isinstance(number, (int, float)):
        raise wrong_type(name, "a real number", given)
    try:
        return float(number)
    except OverflowError:
        raise IntegerOverflowError(f"{name} is too large for float64") from None


def as_choice(choices: Sequence[str], name: str, given: Any) -> str:
    if isinstance(given, str) and given in choices:
        return str(given)
    raise InvalidValueError(
        f"{name} must be one of {', '.join(map(repr, choices))}, but got {reprlib.repr(given)}"
    )


def as_text(name: str, given: Any) -> str:
    if not isinstance(given, str):
        raise wrong_type(name, "a str", given)
    try:
        given.encode()
    except UnicodeEncodeError as error:
        raise InvalidValueError(f"{name} must be valid Unicode: {error}") from None
    return given


def as_ints(name: str, given: Any) -> Shape:
    if isinstance(given, LongInts):
        return given.numbers
    several = isinstance(given, (tuple, list, range)) or getattr(given, "ndim", 0) > 0
    try:
        numbers = tuple(map(operator.index, given if several else (given,)))
    except TypeError:
        raise wrong_type(name, "an integer or a sequence of them", given) from None
    if numbers and not (min(numbers) >= -(2**63) and max(numbers) < 2**63):
        raise IntegerOverflowError(f"{name} has an entry that does not fit in int64")
    return numbers


_CONVERTERS: dict[int, Converter] = {
    pb.ATTRIBUTE_KIND_BOOL: as_bool,
    pb.ATTRIBUTE_KIND_INT: as_int,
    pb.ATTRIBUTE_KIND_FLOAT: as_float,
    pb.ATTRIBUTE_KIND_SCALAR: as_scalar,
    pb.ATTRIBUTE_KIND_INTS: as_ints,
    pb.ATTRIBUTE_KIND_DTYPE: lambda _, given: as_dtype(given),
    pb.ATTRIBUTE_KIND_TEXT: as_text,
}


def converter_of(info: pb.AttributeInfo) -> Converter:
    if info.kind == pb.ATTRIBUTE_KIND_CHOICE:
        return functools.partial(as_choice, tuple(info.choices))
    return _CONVERTERS[info.kind]


def default_of(info: pb.AttributeInfo) -> Attribute:
    default = info.default_value
    which = default.WhichOneof("value")
    if which == "dtype":
        return BY_CODE[default.dtype]
    given = list(default.ints.values) if which == "ints" else getattr(default, str(which))
    return converter_of(info)(info.name, given)
