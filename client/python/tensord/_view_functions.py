"""The functions that return views: each shares its elements with x where NumPy's does."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from . import _array, _operands, _shapes
from ._attributes import as_int, as_ints
from ._dtypes import UNKNOWN, Shape
from ._errors import AxisError, InvalidValueError
from ._lane import Value
from ._session import recorder_of
from ._views import View

if TYPE_CHECKING:
    from ._array import Array, ArrayLike

__all__ = [
    "broadcast_arrays",
    "broadcast_to",
    "diagonal",
    "expand_dims",
    "flip",
    "imag",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "ravel",
    "real",
    "reshape",
    "squeeze",
    "swapaxes",
    "transpose",
    "unstack",
]

Ints: TypeAlias = int | Sequence[int]


def reshape(x: ArrayLike, /, shape: Ints, *, copy: bool | None = None) -> Array:
    """The elements of x in another shape, in which one side may be -1. A view where NumPy's is."""
    x, wanted = _array.as_array(x), as_ints("shape", shape)
    if copy:
        return _array.apply("reshape", (x,), {"shape": wanted})
    view = x._as_lazy_view()
    if UNKNOWN in view.sizes and _long_sides(view.shape) != _long_sides(wanted):
        view = x._as_view()
    target, shown = _reshaping(view, wanted)
    if shown is not None:
        return x._show(shown)
    if copy is False:
        raise InvalidValueError(f"copy=False, but this view needs a copy to take shape {target}")
    return _array.apply("reshape", (x,), {"shape": target})


def ravel(x: ArrayLike, /) -> Array:
    """The elements of x as a vector: a view if they lie side by side, and otherwise a copy."""
    x = _array.as_array(x)
    is_contiguous = x._value is not None or (x._part is None and x._as_view().is_contiguous)
    return reshape(x, -1, copy=not is_contiguous)


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """A view of x with its axes in the given order, or reversed."""
    x = _array.as_array(x)
    given = None if axes is None else as_ints("axes", axes)
    return x._rearranged(_shapes.permutation(x._type.shape, given))


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """A view of x with its axes in the given order."""
    return transpose(x, axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """A view of x with the last two axes swapped."""
    return _array.as_array(x).mT


def swapaxes(x: ArrayLike, axis1: int, axis2: int, /) -> Array:
    """A view of x with two axes swapped."""
    x = _array.as_array(x)
    first, second = _axis(x, "axis1", axis1), _axis(x, "axis2", axis2)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return x._rearranged(order)


def moveaxis(x: ArrayLike, source: Ints, destination: Ints, /) -> Array:
    """A view of x with the axes in source moved to destination, and the others in their order."""
    x = _array.as_array(x)
    moved, places = _axes(x, "source", source), _axes(x, "destination", destination)
    if len(moved) != len(places):
        raise InvalidValueError(f"cannot move {len(moved)} axes to {len(places)} places")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x._rearranged(order)


def expand_dims(x: ArrayLike, /, axis: Ints = 0) -> Array:
    """A view of x with a side of 1 at each of the given axes of the result."""
    x, given = _array.as_array(x), as_ints("axis", axis)
    rank = len(_shapes.checked((1,) * (x.ndim + len(given))))
    if not all(-rank <= one < rank for one in given):
        raise AxisError(f"axis {axis} is out of range for a result with {rank} axes")
    added = _shapes.axes_of((1,) * rank, given)
    kept = iter(range(x.ndim))
    return x._rearranged([None if one in added else next(kept) for one in range(rank)])


def squeeze(x: ArrayLike, /, axis: Ints | None = None) -> Array:
    """A view of x without the given axes, whose sides must be 1, or without all such axes."""
    x = _array.as_array(x)
    if axis is None:
        return x._rearranged([one for one, side in enumerate(x.shape) if side != 1])
    dropped = _axes(x, "axis", axis)
    for one in dropped:
        if x._type.shape[one] != 1 and x.shape[one] != 1:
            raise InvalidValueError(f"cannot squeeze axis {one} of {x._type}: its side is not 1")
    return x._rearranged([one for one in range(x.ndim) if one not in dropped])


def flip(x: ArrayLike, /, axis: Ints | None = None) -> Array:
    """A view of x with the given axes, or all, in reverse."""
    x = _array.as_array(x)
    axes = range(x.ndim) if axis is None else _axes(x, "axis", axis)
    return x[(*(slice(None, None, -1 if one in axes else 1) for one in range(x.ndim)), ...)]


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The entries of x along axis, as x[i] gives those along the first."""
    x = _array.as_array(x)
    return tuple(moveaxis(x, _axis(x, "axis", axis), 0))


def broadcast_to(x: ArrayLike, /, shape: Ints) -> Array:
    """A read-only view of x, repeated to fill shape."""
    x, target = _array.as_array(x), _shapes.checked(as_ints("shape", shape))
    return x._show(x._as_view().broadcast(_shapes.broadcast_to(x.shape, target)))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """The arrays in one shape. Those that had another become read-only views."""
    given = as_arrays(*arrays)
    shape = _shapes.broadcast(*[x.shape for x in given])
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in given)


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of the elements at i on axis1 and i + offset on axis2, along a last axis."""
    x, offset = _array.as_array(x), as_int("offset", offset)
    if x.ndim < 2:
        raise InvalidValueError(f"a diagonal needs at least two axes, but got {x._type}")
    rest = moveaxis(x, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    side = min(rest.shape[-2:])
    return x._show(rest[..., :side, :side]._as_view().diagonal())


def real(x: ArrayLike, /) -> Array:
    """A view of the real parts of x."""
    return _array.as_array(x).real


def imag(x: ArrayLike, /) -> Array:
    """A view of the imaginary parts of x; for a real x, read-only zeros."""
    return _array.as_array(x).imag


def as_arrays(*given: ArrayLike) -> list[Array]:
    """Arrays of one session. Python's floats keep the digits that the others have room for."""
    first = _operands.first_array(given)
    recorder = recorder_of(None) if first is None else first._recorder

    def convert(one: ArrayLike) -> Array:
        if isinstance(one, _array.Array):
            _operands.check_session(recorder, one._stored)
            return one
        if isinstance(one, (int, float, complex)):
            return convert([one])[0]
        (value,) = _operands.convert(recorder, (one,), given)
        assert isinstance(value, Value)
        return _array.Array(value)

    return [convert(one) for one in given]


@functools.lru_cache(maxsize=1024)
def _reshaping(view: View, wanted: Shape) -> tuple[Shape, View | None]:
    target = _shapes.reshape(view.shape, wanted)
    return target, view.reshape(target)


def _long_sides(shape: Shape) -> list[int]:
    return [side for side in shape if side != 1]


def _axis(x: Array, name: str, given: int) -> int:
    return _shapes.axis_of(x._type.shape, as_int(name, given))


def _axes(x: Array, name: str, given: Ints) -> Shape:
    return _shapes.axes_of(x._type.shape, as_ints(name, given))
