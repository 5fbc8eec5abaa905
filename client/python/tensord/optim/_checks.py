"""Checks of settings, so that a bad one is refused where it is given."""

import math

from .._attributes import as_float
from .._errors import InvalidValueError


def not_negative(name: str, given: float) -> float:
    if not 0 <= (number := as_float(name, given)) < math.inf:
        raise InvalidValueError(f"{name} must be finite and not negative, but got {number}")
    return number


def below_one(name: str, given: float) -> float:
    if not 0 <= (number := as_float(name, given)) < 1:
        raise InvalidValueError(f"{name} must be from 0 up to, but without, 1, but got {number}")
    return number
