"""Turns what a caller passes into the value of an attribute."""

import operator
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _protocol as pb
from ._dtypes import BY_CODE, Scalar, Shape, as_dtype
from ._errors import IntegerOverflowError, InvalidTypeError
from ._wire import Attribute


def _wrong_type(name: str, wanted: str, given: object) -> InvalidTypeError:
    return InvalidTypeError(f"{name} must be {wanted}, but got {reprlib.repr(given)}")


def as_bool(name: str, given: Any) -> bool:
    if isinstance(given, (int, np.bool_)):
        return bool(given)
    raise _wrong_type(name, "True or False", given)


def as_int(name: str, given: Any) -> int:
    try:
        return operator.index(given)
    except TypeError:
        raise _wrong_type(name, "an integer", given) from None


def as_scalar(name: str, given: Any) -> Scalar:
    number = given.item() if isinstance(given, np.generic) else given
    if isinstance(number, (int, float)):
        return number
    raise _wrong_type(name, "a Python number", given)


def as_ints(name: str, given: Any) -> Shape:
    several = isinstance(given, (tuple, list, range)) or getattr(given, "ndim", 0) > 0
    try:
        numbers = tuple(map(operator.index, given if several else (given,)))
    except TypeError:
        raise _wrong_type(name, "an integer or a sequence of them", given) from None
    if numbers and not (min(numbers) >= -(2**63) and max(numbers) < 2**63):
        raise IntegerOverflowError(f"{name} has an entry that does not fit in int64")
    return numbers


CONVERTERS: dict[int, Callable[[str, Any], Attribute]] = {
    pb.ATTRIBUTE_KIND_BOOL: as_bool,
    pb.ATTRIBUTE_KIND_INT: as_int,
    pb.ATTRIBUTE_KIND_FLOAT: lambda name, given: float(as_scalar(name, given)),
    pb.ATTRIBUTE_KIND_SCALAR: as_scalar,
    pb.ATTRIBUTE_KIND_INTS: as_ints,
    pb.ATTRIBUTE_KIND_DTYPE: lambda _, given: as_dtype(given),
}


def default_of(info: pb.AttributeInfo) -> Attribute:
    default = info.default_value
    which = default.WhichOneof("value")
    if which == "dtype":
        return BY_CODE[default.dtype]
    given = list(default.ints.values) if which == "ints" else getattr(default, str(which))
    return CONVERTERS[info.kind](info.name, given)
