"""NumPy's `Generator`, composed from the daemon's random ops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _seeds, _shapes, _wire
from ._array import Array, ArrayLike, apply
from ._attributes import as_int, as_ints
from ._dtypes import DType, DTypeLike, Shape, float64, int64, tensor_type
from ._errors import InvalidTypeError, InvalidValueError
from ._functions import asarray
from ._lane import tracing
from ._session import Session, default_session, session_of

Size: TypeAlias = int | Sequence[int] | None

NUMBERS = (int, float, np.integer, np.floating)
# How far from 1 probabilities may add up to, by the size of their dtype.
_TOLERANCES = {2: 0.05, 4: 3.5e-4, 8: 1.5e-8}


class Generator:
    """Draws arrays on the daemon. The same seed and calls give the same arrays in any session.

    Floats are in the session's dtype, and a size of None gives the parameters' shape. A draw lives
    where its tensord parameters do, or else on `device` of `session`. Safe among threads.
    """

    def __init__(
        self, seed: int | None = None, *, device: str | None = None, session: Session | None = None
    ) -> None:
        self._seeds = _seeds.Seeds(seed)
        self._device = device
        self._session = session

    @property
    def state(self) -> int:
        """A number below 2**64 that decides all later draws. Set it to go on from where it was."""
        return self._seeds.state

    @state.setter
    def state(self, state: int) -> None:
        self._seeds.state = _seeds.checked("state", state)

    def random(self, size: Size = None, dtype: DTypeLike | None = None) -> Array:
        """Floats from 0 up to, but without, 1."""
        return self._draw("random_uniform", _shape(size), dtype=dtype)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Array:
        """Floats from low up to high."""
        if isinstance(low, NUMBERS) and isinstance(high, NUMBERS):
            return self._draw("random_uniform", _shape(size), low=low, high=high)
        unit, (low, high) = self._draw_for("random_uniform", size, low, high)
        return low + unit * (high - low)

    def standard_normal(self, size: Size = None, dtype: DTypeLike | None = None) -> Array:
        """Floats from the normal distribution with mean 0 and deviation 1."""
        return self._draw("random_normal", _shape(size), dtype=dtype)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Floats from the normal distribution with mean loc and deviation scale."""
        unit, (loc, scale) = self._draw_for("random_normal", size, loc, _spread(scale))
        return unit * scale + loc

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Array:
        """Floats whose logarithm is normal."""
        return apply("exp", (self.normal(mean, sigma, size),))

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Array:
        """Floats from the exponential distribution with mean scale."""
        unit, (scale,) = self._draw_for("random_uniform", size, _spread(scale))
        return _exponential(unit) * scale

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Array:
        """Integers from low up to high, with it if endpoint. One bound alone is high."""
        if high is None:
            low, high = 0, low
        high = as_int("high", high) + bool(endpoint)
        return self._draw("random_integers", _shape(size), low=low, high=high, dtype=dtype)

    def permutation(self, x: ArrayLike, axis: int = 0) -> Array:
        """A copy of x in a random order along axis. An integer stands for `arange` of it."""
        count, items = self._population(x, axis)
        order = self._order(count, (items,))
        return order if items is None else apply("take", (items, order), {"axis": axis})

    def shuffle(self, x: Array, axis: int = 0) -> None:
        """Puts x in a random order along axis, in place."""
        if not isinstance(x, Array) or not x.ndim:
            raise InvalidTypeError("shuffle changes a tensord array with an axis; try permutation")
        x[...] = self.permutation(x, axis)

    def choice(
        self,
        a: ArrayLike,
        size: Size = None,
        replace: bool = True,
        p: ArrayLike | None = None,
        axis: int = 0,
    ) -> Array:
        """A sample of a's entries along axis. An integer stands for `arange` of it.

        p has each entry's probability. Checking it waits for the daemon, so a program does not.
        """
        shape = _shape(size)
        wanted = math.prod(shape)
        count, items = self._population(a, axis, p)
        if wanted > count and not (replace and count):
            hint = " without replacement" if count else ""
            raise InvalidValueError(f"choice: cannot take {wanted} of {count} entries{hint}")
        if p is not None:
            weights = self._probabilities(p, items, count, 0 if replace else wanted)
            picks = self._weighted(weights, wanted, replace)
        elif replace:
            picks = self._draw("random_integers", (wanted,), (items,), high=max(count, 1))
        else:
            picks = self._order(count, (items,))[:wanted]
        picks = apply("reshape", (picks,), {"shape": shape})
        return picks if items is None else apply("take", (items, picks), {"axis": axis})

    def _home(self, peers: Sequence[object]) -> tuple[Session, str | None]:
        """The session and device of the first Array among `peers`, or else this generator's."""
        for peer in peers:
            if isinstance(peer, Array):
                return session_of(peer._recorder), peer.device
        return self._session or default_session(), self._device

    def _draw(
        self, op: str, shape: Shape, peers: Sequence[object] = (), **attributes: Any
    ) -> Array:
        attributes = {"shape": shape, "seed": self._seeds.next(), "dtype": None, **attributes}
        return apply(op, (), attributes, *self._home(peers))

    def _draw_for(
        self, op: str, size: Size, *given: ArrayLike
    ) -> tuple[Array, list[Array | float]]:
        """A standard draw of the parameters' shape, and those as floats or arrays beside it."""
        parameters = [
            float(one) if isinstance(one, NUMBERS) else self._array(one, given) for one in given
        ]
        arrays = [one for one in parameters if isinstance(one, Array)]
        shape = _shapes.broadcast((), *(x.shape for x in arrays))
        if size is not None:
            shape = _shapes.broadcast_to(shape, _shape(size))
        dtype = float64 if any(x.dtype is float64 for x in arrays) else None
        unit = self._draw(op, shape, arrays, dtype=dtype)
        return unit, [
            asarray(one, dtype=unit.dtype) if isinstance(one, Array) else one for one in parameters
        ]

    def _array(self, given: object, peers: Sequence[object], dtype: DType | None = None) -> Array:
        if isinstance(given, Array):
            return given
        session, device = self._home(peers)
        return asarray(given, dtype=dtype, device=device, session=session)

    def _population(self, x: ArrayLike, axis: int, *peers: object) -> tuple[int, Array | None]:
        """How many entries there are, and the array of them unless x just counts them."""
        if isinstance(x, (int, np.integer)):
            if x < 0:
                raise InvalidValueError(f"the number of entries must not be negative, but is {x}")
            return int(x), None
        items = self._array(x, peers)
        if not items.ndim:
            return self._population(as_int("a count of entries", items), axis)
        return items.shape[_shapes.axis_of(items.shape, as_int("axis", axis))], items

    def _order(self, count: int, peers: Sequence[object]) -> Array:
        """Without asking the daemon for its type."""
        session, device = self._home(peers)
        recorder = session._recorder
        type = tensor_type(int64, _shapes.checked((count,)), recorder.devices.resolve(device))
        attributes = _wire.attribute("n", count) + _wire.placement(type.device)
        if (seed := self._seeds.next()) is not None:
            attributes += _wire.attribute("seed", seed)
        recorder.make_room()
        return Array(recorder.record_unchecked("random_permutation", (), attributes, type)[0])

    def _probabilities(self, p: ArrayLike, items: Array | None, count: int, needed: int) -> Array:
        """p as float64, checked to have `count` entries, of which `needed` are positive."""
        given = self._array(p, (items,), float64 if isinstance(p, (list, tuple)) else None)
        if given.shape != (count,):
            raise InvalidValueError(f"choice: p must have shape {(count,)}, not {given.shape}")
        weights = asarray(given, dtype=float64)
        if tracing.trace is not None:
            return weights
        facts = [apply("sum", (one,)) for one in (weights, weights < 0, weights > 0)]
        total, negative, positive = np.asarray(asarray(facts, dtype=float64))
        if negative or not abs(total - 1) <= _TOLERANCES.get(given.dtype.itemsize, 0):
            fault = "has a negative entry" if negative else f"adds up to {total}"
            raise InvalidValueError(f"choice: p {fault}; probabilities must add up to 1")
        if positive < needed:
            raise InvalidValueError(
                f"choice: cannot take {needed} entries without replacement, "
                f"since only {positive:.0f} of p are positive"
            )
        return weights

    def _weighted(self, weights: Array, wanted: int, replace: bool) -> Array:
        if replace:
            unit = self._draw("random_uniform", (wanted,), (weights,), dtype=float64)
            ends = apply("cumulative_sum", (weights,))
            return apply("searchsorted", (ends, unit * ends[-1]), {"side": "right"})
        # Each entry arrives after an exponential time, at its own rate, and the first ones win.
        unit = self._draw("random_uniform", weights.shape, (weights,), dtype=float64)
        return apply("argsort", (_exponential(unit) / abs(weights),))[:wanted]


def _shape(size: Size) -> Shape:
    return () if size is None else _shapes.checked(as_ints("size", size))


def _spread(scale: ArrayLike) -> ArrayLike:
    if isinstance(scale, NUMBERS) and scale < 0:
        raise InvalidValueError(f"scale must not be negative, but is {scale}")
    return scale


def _exponential(unit: Array) -> Array:
    return -apply("log1p", (-unit,))
