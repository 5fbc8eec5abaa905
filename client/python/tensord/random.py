"""Random arrays, drawn on the daemon. A seed fixes the numbers, which are not NumPy's.

`default_rng(seed)` gives a `Generator` with NumPy's signatures, and the functions named as in
`numpy.random` draw from one that `seed` resets. `uniform`, `normal` and `integers` here differ:
they take the shape first.
"""

from __future__ import annotations

from collections.abc import Sequence

from ._array import Array, ArrayLike, apply
from ._dtypes import DTypeLike
from ._generator import Generator, Size
from ._session import Session

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "exponential",
    "integers",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

_shared = Generator()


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
    global _shared
    _shared = Generator(seed)


def uniform(
    shape: int | Sequence[int],
    low: float = 0.0,
    high: float = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    seed: int | None = None,
    session: Session | None = None,
) -> Array:
    """Floats from low up to, but without, high; by default in the session's dtype."""
    attributes = {"shape": shape, "seed": _key(seed), "low": low, "high": high, "dtype": dtype}
    return apply("random_uniform", (), attributes, session, device)


def normal(
    shape: int | Sequence[int],
    mean: float = 0.0,
    std: float = 1.0,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    seed: int | None = None,
    session: Session | None = None,
) -> Array:
    """Floats from a normal distribution; by default in the session's dtype."""
    attributes = {"shape": shape, "seed": _key(seed), "mean": mean, "std": std, "dtype": dtype}
    return apply("random_normal", (), attributes, session, device)


def integers(
    shape: int | Sequence[int],
    low: int = 0,
    high: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    seed: int | None = None,
    session: Session | None = None,
) -> Array:
    """Integers from low up to, but without, high; int64 by default. One bound alone is high."""
    if high is None:
        low, high = 0, low
    attributes = {"shape": shape, "seed": _key(seed), "low": low, "high": high, "dtype": dtype}
    return apply("random_integers", (), attributes, session, device)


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


def _key(seed: int | None) -> int:
    return _shared._next_key() if seed is None else seed
