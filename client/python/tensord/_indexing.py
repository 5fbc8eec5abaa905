"""Reads what stands between the brackets of `x[...]`, as NumPy does."""

import operator
import reprlib
from typing import Any

import numpy as np

from . import _shapes
from ._dtypes import DType
from ._errors import InvalidIndexError, InvalidTypeError, InvalidValueError
from ._views import View


class Selection:
    """A view, and perhaps an array of indices to take along one of its axes."""

    __slots__ = ("axis", "indices", "is_element", "view")

    def __init__(self, view: View, key: Any, writing: bool = False) -> None:
        items = key if isinstance(key, tuple) else (key,)
        shape = view.shape
        # NumPy's `x[argmax(v)]` is a view, and only a number can place one. That costs a wait,
        # which a lone index into a vector, or one being written at, does without.
        if len(items) > 1 or not (writing or len(shape) == 1):
            items = tuple(int(item) if _is_remote_integer(item) else item for item in items)
        skipped = len(shape) - sum(item is not None and item is not ... for item in items)
        if skipped < 0:
            raise InvalidIndexError(
                f"too many indices: {len(shape) - skipped} for an array of shape {shape}"
            )
        if sum(item is ... for item in items) > 1:
            raise InvalidIndexError("an index can have only one ellipsis")

        self.indices: Any = None
        self.axis = 0
        index: list[int | range | None] = []
        picks = []  # The places in `items` of the integers and the array.
        axis = 0
        for place, item in enumerate(items):
            if item is None:
                index.append(None)
            elif item is ...:
                index += map(range, shape[axis : axis + skipped])
                axis += skipped
            elif isinstance(item, slice):
                index.append(_range(item, shape[axis]))
                axis += 1
            else:
                index.append(self._pick(item, axis, shape[axis], index))
                picks.append(place)
                axis += 1
        index += map(range, shape[axis:])

        self.view = view.select(index)
        rank = len(self.view.axes)
        if rank > len(shape):
            _shapes.checked(self.view.shape)
        # Where anything stands between the integers and the array, the array's axes come first.
        if self.indices is not None and picks[-1] - picks[0] >= len(picks):
            others = (other for other in range(rank) if other != self.axis)
            self.view, self.axis = self.view.transpose((self.axis, *others)), 0
        # NumPy gives a copy of a single element, so `x[0], x[1] = x[1], x[0]` swaps.
        self.is_element = rank == 0 and len(picks) == len(items)

    def _pick(
        self, item: Any, axis: int, side: int, before: list[int | range | None]
    ) -> int | range:
        if isinstance(item, (int, np.integer)) and not isinstance(item, bool):
            if not -side <= item < side:
                raise InvalidIndexError(f"index {item} is out of range for axis {axis} of {side}")
            return operator.index(item) % side
        if not isinstance(item, (list, tuple, range)) and not hasattr(item, "ndim"):
            raise InvalidIndexError(
                f"cannot index with {reprlib.repr(item)}: "
                "use integers, slices, None, ... or an array of integers"
            )
        if self.indices is not None:
            raise InvalidIndexError("an index can have only one array")
        self.indices = item
        self.axis = sum(not isinstance(earlier, int) for earlier in before)
        return range(side)


def _is_remote_integer(item: Any) -> bool:
    return (
        isinstance(getattr(item, "dtype", None), DType)
        and item.dtype.kind in "iu"
        and not item.shape
    )


def _range(item: slice, side: int) -> range:
    try:
        return range(side)[item]
    except TypeError:
        raise InvalidTypeError(f"a slice takes integers or None, but got {item}") from None
    except ValueError:
        raise InvalidValueError("a slice's step cannot be 0") from None
