"""Random arrays, drawn on the daemon. A seed fixes the numbers, which are not NumPy's.

`default_rng(seed)` gives a `Generator` with NumPy's signatures, and the functions named as in
`numpy.random` draw from one that `seed` resets. `uniform`, `normal` and `integers` also take a
tuple first, as the shape: `normal((4, 8), seed=1)`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from . import _seeds
from ._array import Array, ArrayLike, apply
from ._dtypes import DTypeLike, Shape
from ._errors import InvalidTypeError
from ._generator import NUMBERS, Generator, Size
from ._session import Session

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "exponential",
    "get_state",
    "integers",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "set_state",
    "shuffle",
    "standard_normal",
    "uniform",
]

_P = ParamSpec("_P")


def _generator(seed: int | None, device: str | None, session: Session | None) -> Generator:
    """With no seed, it draws from the shared sequence."""
    generator = Generator(seed, device=device, session=session)
    if seed is None:
        generator._seeds = _seeds.shared
    return generator


_shared = _generator(None, None, None)


def default_rng(
    seed: int | Generator | None = None,
    *,
    device: str | None = None,
    session: Session | None = None,
) -> Generator:
    """A generator whose draws follow from `seed`, or are fresh. A Generator stays as it is."""
    return seed if isinstance(seed, Generator) else Generator(seed, device=device, session=session)


def seed(seed: int | None = None) -> None:
    """Fixes the later draws of this module's functions, in all threads; None makes them fresh."""
    _shared.state = _seeds.first_state(seed)


def get_state() -> int:
    """`Generator.state` of the one behind this module's functions, and behind dropout."""
    return _shared.state


def set_state(state: int) -> None:
    """Goes on from where `get_state` was called."""
    _shared.state = state


def _or_shape_first(*parameters: str) -> Callable[[Callable[_P, Array]], Callable[_P, Array]]:
    """Lets a tuple that comes first be the size.

    `parameters` are the two that `np.random`'s function of that name has there, if there is one.
    """

    def decorate(draw: Callable[..., Array]) -> Callable[..., Array]:
        @functools.wraps(draw)
        def call(*given: Any, **named: Any) -> Array:
            if not given or "size" in named:
                return draw(*given, **named)
            if parameters and _is_ambiguous(given, parameters[0] in named, parameters[1] in named):
                name, (first, second) = draw.__name__, parameters
                raise InvalidTypeError(
                    f"{name}: {given[0]!r} could be the shape or, as in NumPy, {first}; write "
                    f"{name}({first}, {second}, size={given[0]!r}) or {name}({first}={given[0]!r})"
                )
            if isinstance(given[0], tuple):
                return draw(*given[1:], size=given[0], **named)
            return draw(*given, **named)

        return call

    return decorate


def _is_ambiguous(given: tuple[Any, ...], names_first: bool, names_second: bool) -> bool:
    """A shape is a tuple, with no parameter or the first by name. NumPy's form is anything else."""
    if names_first:
        return not isinstance(given[0], tuple)
    has_second = len(given) > 1 or names_second
    if isinstance(given[0], tuple):
        return has_second
    sides = given[0] if isinstance(given[0], list) else given[:1]
    return not has_second and all(isinstance(side, (int, np.integer)) for side in sides)


@_or_shape_first("low", "high")
def uniform(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    size: Size = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    seed: int | None = None,
    session: Session | None = None,
) -> Array:
    """Floats from low up to, but without, high. A tuple alone is the size."""
    if isinstance(low, NUMBERS) and isinstance(high, NUMBERS):
        return _draw("random_uniform", size, seed, session, device, low=low, high=high, dtype=dtype)
    x = _generator(seed, device, session).uniform(low, high, size)
    return x if dtype is None else x.astype(dtype, copy=False)


@_or_shape_first("loc", "scale")
def normal(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Size = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    seed: int | None = None,
    session: Session | None = None,
) -> Array:
    """Normal floats with mean loc and deviation scale. A tuple alone is the size."""
    if isinstance(loc, NUMBERS) and isinstance(scale, NUMBERS):
        return _draw("random_normal", size, seed, session, device, mean=loc, std=scale, dtype=dtype)
    x = _generator(seed, device, session).normal(loc, scale, size)
    return x if dtype is None else x.astype(dtype, copy=False)


@_or_shape_first()
def integers(
    low: int | Shape = 0,
    high: int | None = None,
    size: Size = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    seed: int | None = None,
    session: Session | None = None,
) -> Array:
    """Integers from low up to, but without, high; int64 by default. One bound alone is high.

    A tuple before the bounds is the size.
    """
    start, stop = (0, low) if high is None else (low, high)
    return _draw("random_integers", size, seed, session, device, low=start, high=stop, dtype=dtype)


def random(size: Size = None) -> Array:
    """Floats from 0 up to, but without, 1."""
    return _shared.random(size)


def rand(*sides: int) -> Array:
    """`random`, with each side as an argument."""
    return _shared.random(sides)


def standard_normal(size: Size = None) -> Array:
    """Floats from the normal distribution with mean 0 and deviation 1."""
    return _shared.standard_normal(size)


def randn(*sides: int) -> Array:
    """`standard_normal`, with each side as an argument."""
    return _shared.standard_normal(sides)


def randint(
    low: int, high: int | None = None, size: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """As `Generator.integers`."""
    return _shared.integers(low, high, size, dtype)


def exponential(scale: ArrayLike = 1.0, size: Size = None) -> Array:
    """As `Generator.exponential`."""
    return _shared.exponential(scale, size)


def permutation(x: ArrayLike) -> Array:
    """As `Generator.permutation`."""
    return _shared.permutation(x)


def shuffle(x: Array) -> None:
    """As `Generator.shuffle`."""
    _shared.shuffle(x)


def choice(
    a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None
) -> Array:
    """As `Generator.choice`."""
    return _shared.choice(a, size, replace, p)


def _draw(
    op: str, size: Size, seed: int | None, session: Session | None, device: str | None, **rest: Any
) -> Array:
    rest["shape"], rest["seed"] = () if size is None else size, _seeds.seed_or_next(seed)
    return apply(op, (), rest, session, device)
