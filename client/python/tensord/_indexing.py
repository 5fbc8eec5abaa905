"""Reads what stands between the brackets of `x[...]`, as NumPy does."""

from __future__ import annotations

import itertools
import operator
import reprlib
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _array, _host, _operands, _shapes, _wire
from ._dtypes import UNKNOWN, Shape, int64, tensor_type
from ._errors import (
    IntegerOverflowError,
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
    TraceError,
)
from ._lane import Operand, Value, tracing
from ._views import View, reshaped
from ._windows import is_window

if TYPE_CHECKING:
    from ._array import Array


class Index(NamedTuple):
    """An array of integers, or a mask."""

    array: Array
    is_mask: bool
    trues: int = UNKNOWN  # How many a mask has.
    extremes: Shape = ()  # The least and the greatest of integers from the host.
    host_mask: NDArray[np.bool_] | None = None

    @property
    def sides(self) -> Shape:
        """What it adds to the result's shape."""
        return (self.trues,) if self.is_mask else self.array._type.shape


Item: TypeAlias = Index | int | slice | EllipsisType | None


class Row(NamedTuple):
    """What would be a view, but is a copy because its place is traced."""

    copy: Array
    value: Value  # Any other that the copy has at the end holds a write that the base lacks.
    base: Array


class Picks(NamedTuple):
    """Entries on neighbouring axes of an array, by one mask or by an index array for each axis."""

    axis: int
    indices: list[Operand]
    is_mask: bool
    shape: Shape  # Of the entries together.

    def read(self, source: Value) -> Value:
        name = "masked_select" if self.is_mask else "gather"
        (picked,) = source.lane.recorder.record(name, (source, *self.indices), {"axis": self.axis})
        if not picked.type.is_known:  # A mask from the host was counted.
            picked.type = picked.type.with_shape(self.shape)
        return picked

    def write(self, target: Value, operand: Operand, replace: bool) -> Value:
        if self.is_mask:
            name, operands = "masked_update", (target, *self.indices, operand)
        else:
            name, operands = "scatter", (target, operand, *self.indices)
        return target.lane.recorder.record(name, operands, {"axis": self.axis}, replace)[0]


def read(x: Array, key: Any, /) -> Array:
    if type(key) is _array.Array and (shape := key._type.shape) and 0 not in shape:
        _check_dtype(key)  # The commonest keys with an array are one op.
        return _array.apply("masked_select" if key.dtype.kind == "b" else "gather", (x, key))
    if position := element_of(x, key):
        return _array.apply("gather", (x, *position))
    if (rows := _rows_of(x, key)) is not None:
        return rows
    items = _items(x, key)
    integers = sum(map(_is_integer, items))
    # NumPy gives a copy of a single element, so `x[0], x[1] = x[1], x[0]` swaps.
    is_element = integers == len(items) == x.ndim
    # Its `x[argmax(v)]` is a view, and only a number can place one. A trace has none.
    is_view, trace = not is_element and _has_only_integers(items), tracing.trace
    if integers and is_view and trace is None:
        items = [int(item.array) if isinstance(item, Index) else item for item in items]
    shown, picks = _select(x, items)
    keys = key if isinstance(key, tuple) else (key,)
    if picks is None and not is_element and np.ndarray not in map(type, keys):
        return shown
    x._recorder.make_room()
    copy = _array.Array(shown._read() if picks is None else picks.read(shown._read()))
    if trace and picks and is_view:
        trace.rows[id(copy)] = Row(copy, copy._stored, x._base)
    return copy


def element_of(x: Array, key: Any) -> Shape | None:
    """For the short cuts: the position, if Python integers name one element of a base."""
    if (value := x._value) is None:
        return None
    shape = value.type.shape
    if type(key) is int:
        fits = len(shape) == 1 and -shape[0] <= key < shape[0]
        return (key % shape[0],) if fits else None
    if type(key) is not tuple or len(key) != len(shape):
        return None
    for index, side in zip(key, shape, strict=True):
        if type(index) is not int or not -side <= index < side:
            return None
    return tuple(map(operator.mod, key, shape))


def check_taken(source: Operand, indices: object, axis: int) -> None:
    """Raises if `indices` are on the host, and one is out of range."""
    is_on_host = isinstance(indices, _operands.HOST_ARRAYS) and _host.array_in(indices) is None
    if is_on_host and isinstance(source, Value) and (shape := source.type.shape):
        axis = _shapes.axis_of(shape, axis)
        _check_range(_extremes(np.asarray(indices)), axis, shape[axis])


def select(x: Array, key: Any) -> tuple[Array, Picks | None]:
    """x or a view of it, and the entries of that which the key's arrays pick."""
    rows = _rows_of(x, key)
    return _select(x, _items(x, key)) if rows is None else (rows, None)


def _rows_of(x: Array, key: Any) -> Array | None:
    """A short cut, for a view of a base by one integer or slice."""
    if (value := x._value) is None or value.type.size <= 1:
        return None
    shape = value.type.shape
    if type(key) is int and len(shape) > 1 and -shape[0] <= key < shape[0]:
        return x._show(View.rows(shape, key % shape[0]))
    if type(key) is slice and not _moves(key) and len(rows := _range(key, shape[0])) > 1:
        return x._show(View.rows(shape, rows))
    return None


def _items(x: Array, key: Any) -> list[Item]:
    return [_item(x, one) for one in key] if isinstance(key, tuple) else [_item(x, key)]


def _item(x: Array, given: Any) -> Item:
    if type(given) in (int, slice) or given is None or given is ...:
        return given  # type: ignore[no-any-return]
    if isinstance(given, _array.Array) or _host.array_in(given) is not None:
        indices = _array.as_array(given, x)
        _check_dtype(indices)
        return Index(indices, indices.dtype.kind == "b")
    if hasattr(given, "__index__") and not isinstance(given, (bool, np.bool_)):
        if not hasattr(given, "__len__"):
            return operator.index(given)
    elif not isinstance(given, (bool, np.bool_, list, tuple, range)) and np.ndim(given) == 0:
        raise InvalidIndexError(
            f"cannot index with {reprlib.repr(given)}: "
            "use integers, slices, None, ..., masks or arrays of integers"
        )
    try:
        host = _host.to_numpy(given)
    except (InvalidTypeError, IntegerOverflowError) as error:
        raise InvalidIndexError(f"cannot index with {reprlib.repr(given)}: {error}") from None
    if host.size == 0 and not isinstance(given, np.ndarray):
        host = host.astype(int64.storage)
    _check_dtype(host)
    if host.dtype.kind == "b":
        return Index(_array.as_array(host, x), True, int(np.count_nonzero(host)), host_mask=host)
    if not host.ndim:
        return int(host)
    return Index(_array.as_array(host, x), False, extremes=_extremes(host))


def _extremes(indices: NDArray[Any]) -> Shape:
    return (int(indices.min()), int(indices.max())) if indices.size else ()


def _check_range(indices: Shape, axis: int, side: int) -> None:
    for index in indices:
        if side != UNKNOWN and not -side <= index < side:
            raise InvalidIndexError(f"index {index} is out of range for axis {axis} of {side}")


def _check_dtype(indices: Any) -> None:
    if indices.dtype.kind not in "biu":
        raise InvalidIndexError(f"an index array must be integer or bool, not {indices.dtype}")


def _is_integer(item: Item) -> bool:
    return type(item) is int or (type(item) is Index and not item.sides)


def _has_only_integers(items: list[Item]) -> bool:
    """Whether no array among the items has an axis to add."""
    return not any(isinstance(item, Index) and item.sides for item in items)


def _select(x: Array, items: list[Item]) -> tuple[Array, Picks | None]:
    if any(map(_moves, items)):
        return _select_windows(x, items)
    arrays = [item for item in items if isinstance(item, Index)]
    if not arrays:
        if not x._type.is_known and all(item is None or _is_whole(item) for item in items):
            axes = itertools.count()
            index, _ = _expand(items, (1,) * x.ndim)
            return x._rearranged([None if one is None else next(axes) for one in index]), None
        view = x._as_view()
        return x._show(view.select(_expand(items, view.shape)[0])), None

    # The daemon checks a lone mask's sides. Beside other arrays, it sees only coordinates.
    for mask in (one.array for one in arrays if one.is_mask and len(arrays) > 1):
        x._recorder.scheduler.measure([x._stored])
        mask._recorder.scheduler.measure([mask._stored])
    places = [place for place, item in enumerate(items) if isinstance(item, (Index, int))]
    are_adjacent = places[-1] - places[0] < len(places)
    if are_adjacent and all(map(_leaves_axes_alone, items)):  # So it needs no view, nor any side.
        _, picked = _expand(items, x._type.shape)
        return x, _picks(x, arrays, picked[0], len(picked))
    view = x._as_view()
    index, picked = _expand(items, view.shape)
    view = view.select(index)
    if not are_adjacent:  # Then the arrays' axes come first.
        view = view.rearrange(picked + [one for one in range(len(view.axes)) if one not in picked])
    shown = x._show(view)
    return shown, _picks(shown, arrays, picked[0] if are_adjacent else 0, len(picked))


def _moves(item: Item) -> bool:
    return tracing.trace is not None and is_window(item)


def _select_windows(x: Array, items: list[Item]) -> tuple[Array, Picks]:
    """Every axis from the first traced item to the last gets indices, as from `np.ix_`."""
    if not _has_only_integers(items):
        raise TraceError("take a slice with a traced start first, and index that with the arrays")
    traced = [one for one in items if _moves(one) or isinstance(one, Index)]
    whole = Index(x, False)  # To `_expand`, any index array stands for a whole axis.
    view = x._as_view()
    index, axes = _expand([whole if _moves(one) else one for one in items], view.shape)
    shown, by_axis = x._show(view.select(index)), dict(zip(axes, traced, strict=True))
    lines = [
        _line(shown, by_axis.get(axis), shown.shape[axis]) for axis in range(axes[0], axes[-1] + 1)
    ]
    arrays, later = [], sum(line.ndim for line in lines)
    for line in lines:
        later -= line.ndim
        arrays.append(Index(line[(..., *[None] * later)], False))
    return shown, _picks(shown, arrays, axes[0], len(lines))


def _line(x: Array, item: Item, side: int) -> Array:
    """The indices on one axis, of an integer, a window, or with None of all of it."""
    if isinstance(item, Index):
        return item.array
    if not isinstance(item, slice):
        return counting(x, side)
    assert tracing.trace is not None
    distance = tracing.trace.offsets.distance(item.start, item.stop)
    steps = _range(slice(None, None, item.step), abs(distance))
    start = _array.as_array(item.start, x).astype(int64)
    line = counting(x, len(steps) if distance * steps.step > 0 else 0) * steps.step + start
    # Python would cut a window short at the ends of the axis. One across them is out of range.
    crosses = (start < 0) != (start < -distance)
    return _array.apply("where", (crosses, -side - 1, line))


def counting(x: Array, count: int) -> Array:
    """`arange` beside x, without asking the daemon for its type."""
    device = x._type.device
    attributes = _wire.attribute("start", 0) + _wire.attribute("stop", count)
    attributes += _wire.placement(device)
    type = tensor_type(int64, (count,), device)
    return _array.Array(x._recorder.record_unchecked("arange", (), attributes, type)[0])


def _is_whole(item: Item) -> bool:
    return item is ... or (type(item) is slice and item.start is item.stop is item.step is None)


def _leaves_axes_alone(item: Item) -> bool:
    if not isinstance(item, Index):
        return _is_whole(item)
    return not item.is_mask or (item.array.ndim > 0 and 0 not in item.array._type.shape)


def _expand(items: list[Item], shape: Shape) -> tuple[list[int | range | None], list[int]]:
    """An index for `View.select`, and the axes of its result that the arrays pick from."""
    skipped, ellipses, added = len(shape), 0, 0
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is None:
            added += 1
        else:
            skipped -= item.array.ndim if type(item) is Index and item.is_mask else 1
    if skipped < 0:
        raise InvalidIndexError(
            f"too many indices: {len(shape) - skipped} for an array of shape {_shapes.shown(shape)}"
        )
    if ellipses > 1:
        raise InvalidIndexError("an index can have only one ellipsis")

    index: list[int | range | None] = []
    picked: list[int] = []
    axis = dropped = 0
    for item in items:
        if item is None:
            index.append(None)
        elif item is ...:
            index += map(range, shape[axis : axis + skipped])
            axis += skipped
        elif isinstance(item, slice):
            index.append(_range(item, shape[axis]))
            axis += 1
        elif isinstance(item, int):
            _check_range((item,), axis, shape[axis])
            index.append(item % shape[axis])
            axis, dropped = axis + 1, dropped + 1
        else:
            # As in NumPy, arrays that pick nothing between them may hold any index.
            if item.extremes and not any(type(one) is Index and 0 in one.sides for one in items):
                _check_range(item.extremes, axis, shape[axis])
            sides = _masked(item.array, shape, axis) if item.is_mask else shape[axis : axis + 1]
            first = len(index) - dropped
            index += map(range, sides) if sides else [None]  # A lone bool masks an axis of its own.
            picked += range(first, len(index) - dropped)
            axis += len(sides)
    index += map(range, shape[axis:])
    if added:
        _shapes.checked((1,) * (len(index) - dropped))
    return index, picked


def _range(item: slice, side: int) -> range:
    try:
        return range(side)[item]
    except TypeError:
        raise InvalidTypeError(f"a slice takes integers or None, but got {item}") from None
    except ValueError:
        raise InvalidValueError("a slice's step cannot be 0") from None


def _masked(mask: Array, shape: Shape, axis: int) -> Shape:
    """The sides that a mask covers. Where it has a side of 0, it fits any."""
    own = mask._type.shape
    sides = tuple(side if length else 0 for length, side in zip(own, shape[axis:], strict=False))
    if not _shapes.agree(own, sides):
        raise InvalidIndexError(
            f"a mask of shape {_shapes.shown(own)} does not match "
            f"shape {_shapes.shown(shape)} from axis {axis} on"
        )
    return sides


def _picks(x: Array, arrays: list[Index], axis: int, count: int) -> Picks:
    try:
        sides = _shapes.broadcast(*[one.sides for one in arrays])
    except InvalidValueError as error:
        raise InvalidIndexError(f"the index arrays do not fit together: {error}") from None
    shape = _shapes.splice(x._type.shape, axis, sides, count)
    x._recorder.make_room()
    if tracing.trace is not None:
        arrays = [part for one in arrays for part in _of_fixed_size(x, one)]
    is_mask = len(arrays) == 1 and arrays[0].is_mask
    indices: list[Operand] = []
    for one in arrays:
        value = one.array._read()
        _operands.check_session(x._recorder, value)
        if one.is_mask and not value.type.shape:
            value = reshaped(value, (1,))
        if one.is_mask and not is_mask:
            # Asking the daemon for the types of `nonzero` would be a round trip.
            types = [tensor_type(int64, one.sides, value.type.device)] * len(value.type.shape)
            indices += x._recorder.record_unchecked("nonzero", (value,), b"", *types)
        else:
            indices.append(value)
    return Picks(axis, indices, is_mask, shape)


def _of_fixed_size(x: Array, index: Index) -> list[Index]:
    """A mask from the host as coordinates, so that the daemon too knows how many it picks."""
    if index.host_mask is None:
        return [index]
    coordinates = np.nonzero(np.atleast_1d(index.host_mask))
    return [Index(_array.as_array(one, x), False) for one in coordinates]
