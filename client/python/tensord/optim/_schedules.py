"""Learning rates as functions of the number of finished steps, which the daemon works out."""

import math
from collections.abc import Callable
from typing import TypeAlias

from .._array import Array
from .._dtypes import float64
from .._ops import cos, maximum, minimum
from ..nn._layers import positive
from ._checks import not_negative

__all__ = ["Schedule", "cosine_decay", "exponential_decay", "linear_decay", "step_decay", "warmup"]

# From an int64 array to a floating one.
Schedule: TypeAlias = Callable[[Array], Array]


def cosine_decay(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """Falls from lr along half a cosine, reaches `final` after so many steps, and stays there."""
    return _decay(lr, steps, final, lambda done: (1 + cos(math.pi * done)) / 2)


def linear_decay(lr: float, steps: int, final: float = 0.0) -> Schedule:
    """Falls from lr in a line, reaches `final` after so many steps, and stays there."""
    return _decay(lr, steps, final, lambda done: 1 - done)


def step_decay(lr: float, every: int, factor: float) -> Schedule:
    """Multiplies lr by `factor` each time that so many steps have passed."""
    lr, factor = not_negative("lr", lr), not_negative("factor", factor)
    every = positive("every", every)
    return lambda step: lr * factor ** (step // every).astype(float64)


def exponential_decay(lr: float, factor: float) -> Schedule:
    """Multiplies lr by `factor` after each step."""
    return step_decay(lr, 1, factor)


def warmup(schedule: float | Schedule, steps: int) -> Schedule:
    """Rises in so many equal steps to the first rate of `schedule`, which starts only then."""
    steps = positive("steps", steps)
    then = schedule if callable(schedule) else linear_decay(schedule, 1, schedule)
    return lambda step: _share(step + 1, steps) * then(maximum(step - steps, 0))


def _decay(lr: float, steps: int, final: float, left: Callable[[Array], Array]) -> Schedule:
    """`left` tells what share of the fall is to come, from the share of the steps that is done."""
    lr, final = not_negative("lr", lr), not_negative("final", final)
    steps = positive("steps", steps)
    return lambda step: final + (lr - final) * left(_share(step, steps))


def _share(step: Array, steps: int) -> Array:
    return minimum(step, steps).astype(float64) / steps
