"""The methods that NumPy's arrays have, with NumPy's arguments.

`np.sum(x)` and its like call them, and pass `out` and `order` whether or not the user did.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _array, _view_functions, _writes
from ._attributes import as_choice, as_int, as_ints
from ._dtypes import DTypeLike, as_dtype, float64
from ._errors import InvalidTypeError, InvalidValueError
from ._ufuncs import deliver

if TYPE_CHECKING:
    from ._array import Array, ArrayLike

Axes: TypeAlias = int | Sequence[int] | None
Out: TypeAlias = "Array | NDArray[Any] | None"
Order: TypeAlias = Literal["C", "F", "A", "K"]

_LAYOUTS = ("C", "F", "A", "K")
_SORT_KINDS = ("quicksort", "heapsort", "mergesort", "stable")


def sum(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Array:
    """The sum over the given axes, or all."""
    return _run("sum", x, {"axis": axis, "dtype": dtype, "keepdims": keepdims}, out)


def prod(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Array:
    """The product over the given axes, or all."""
    return _run("prod", x, {"axis": axis, "dtype": dtype, "keepdims": keepdims}, out)


def mean(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
) -> Array:
    """The mean over the given axes, or all; float64 for integers."""
    return _statistic("mean", x, {"axis": axis, "keepdims": keepdims}, dtype, out)


def var(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The variance over the given axes, or all, with n - ddof as the divisor."""
    attributes = {"axis": axis, "correction": ddof, "keepdims": keepdims}
    return _statistic("var", x, attributes, dtype, out)


def std(
    x: Array,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The square root of `var`."""
    attributes = {"axis": axis, "correction": ddof, "keepdims": keepdims}
    return _statistic("std", x, attributes, dtype, out)


def min(x: Array, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Array:
    """The least element over the given axes, or all."""
    return _run("min", x, {"axis": axis, "keepdims": keepdims}, out)


def max(x: Array, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Array:
    """The greatest element over the given axes, or all."""
    return _run("max", x, {"axis": axis, "keepdims": keepdims}, out)


def all(x: Array, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Array:
    """Whether no element is 0, over the given axes or all."""
    return _run("all", x, {"axis": axis, "keepdims": keepdims}, out)


def any(x: Array, /, axis: Axes = None, out: Out = None, keepdims: bool = False) -> Array:
    """Whether some element is not 0, over the given axes or all."""
    return _run("any", x, {"axis": axis, "keepdims": keepdims}, out)


def argmin(x: Array, /, axis: int | None = None, out: Out = None, keepdims: bool = False) -> Array:
    """Where the first least element is along axis, or in the flattened array."""
    return _run("argmin", x, {"axis": axis, "keepdims": keepdims}, out)


def argmax(x: Array, /, axis: int | None = None, out: Out = None, keepdims: bool = False) -> Array:
    """Where the first greatest element is along axis, or in the flattened array."""
    return _run("argmax", x, {"axis": axis, "keepdims": keepdims}, out)


def cumsum(
    x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> Array:
    """The running sums along axis, or of the flattened array."""
    x, axis = along(x, axis)
    return _run("cumulative_sum", x, {"axis": axis, "dtype": dtype}, out)


def cumprod(
    x: Array, /, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None
) -> Array:
    """The running products along axis, or of the flattened array."""
    x, axis = along(x, axis)
    return _run("cumulative_prod", x, {"axis": axis, "dtype": dtype}, out)


def trace(
    x: Array,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Array:
    """The sum of a `diagonal`."""
    return sum(diagonal(x, offset, axis1, axis2), -1, dtype, out)


def sort(
    x: Array, /, axis: int = -1, kind: str | None = None, *, stable: bool | None = None
) -> None:
    """Sorts the array itself along axis, with NaN last."""
    attributes = {"axis": axis, "stable": _is_stable(kind, stable)}
    _writes.update("sort", x, lambda: _array.apply("sort", (x,), attributes))


def argsort(
    x: Array,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = None,
) -> Array:
    """The indices that would sort along axis, or the flattened array."""
    if order is not None:
        raise InvalidValueError("argsort: order names fields, and a tensord array has none")
    x, axis = along(x, axis)
    return _array.apply("argsort", (x,), {"axis": axis, "stable": _is_stable(kind, stable)})


def searchsorted(
    x: Array, v: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    """Where the elements of v would go in this sorted vector."""
    return _array.apply("searchsorted", (x, v, sorter), {"side": side})


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """For each axis, the coordinates of the elements that are not 0."""
    return tuple(map(_array.Array, _array.record("nonzero", (x,))))


def take(
    x: Array, indices: ArrayLike, /, axis: int | None = None, out: Out = None, mode: str = "raise"
) -> Array:
    """The entries at indices along axis, or of the flattened array."""
    as_choice(("raise",), "take: mode", mode)
    x, axis = along(x, axis)
    if isinstance(indices, (list, tuple)) and not indices:
        indices = np.empty(0, np.int64)
    return deliver("take", _array.apply("take", (x, indices), {"axis": axis}), out)


def repeat(x: Array, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    """Each entry along axis, or of the flattened array, as many times as repeats says."""
    return _array.apply("repeat", (x, repeats), {"axis": axis})


def dot(x: Array, b: ArrayLike, /, out: Out = None) -> Array:
    """The sums of products over the last axis and b's last but one, or its only one."""
    rank = b.ndim if isinstance(b, _array.Array) else np.ndim(b)
    if rank == 0 or x.ndim == 0:
        product = _array.apply("multiply", (x, b))
    elif rank <= 2:
        product = _array.apply("matmul", (x, b))
    else:
        product = _array.apply("tensordot", (x, b), {"axes1": x.ndim - 1, "axes2": rank - 2})
    return deliver("dot", product, out)


def clip(
    x: Array, /, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Out = None
) -> Array:
    """The elements, held between min and max, and promoted with both."""
    kind = x.dtype.kind
    if kind == "f" and type(min) in (int, float) and type(max) in (int, float):  # No promotion.
        return deliver("clip", _array.apply("clip", (x, min, max)), out)
    if kind in "iu":  # A bound beyond the dtype's range is none.
        limits = np.iinfo(x.dtype.storage)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    x = x.copy() if min is None else _array.apply("maximum", (x, min))
    return deliver("clip", x if max is None else _array.apply("minimum", (x, max)), out)


def round(x: Array, /, decimals: int = 0, out: Out = None) -> Array:
    """The elements at the given number of decimals. A half goes to the even neighbour."""
    decimals = as_int("decimals", decimals)
    scale = 10.0 ** abs(decimals) if abs(decimals) <= 308 else float("inf")
    if decimals < 0:
        rounded = astype(_array.apply("round", (x / scale,)) * scale, x.dtype, copy=False)
    elif x.dtype.kind in "biu":
        rounded = x.copy()
    elif decimals == 0:
        rounded = _array.apply("round", (x,))
    else:
        rounded = _array.apply("round", (x * scale,)) / scale
    return deliver("round", rounded, out)


def conj(x: Array, /) -> Array:
    """The complex conjugates. A real array is its own."""
    return _array.apply("conj", (x,)) if x.dtype.kind == "c" else x


def astype(x: Array, /, dtype: DTypeLike, order: Order = "K", *, copy: bool = True) -> Array:
    """The elements as another dtype. With copy=False, the array itself if it has that one."""
    if order != "K" and _is_column_major(order, _LAYOUTS):
        return astype(x.T, dtype, copy=copy).T
    if not copy and x.dtype is as_dtype(dtype):
        return x
    return _array.apply("astype", (x,), {"dtype": dtype})


def copy(x: Array, /, order: Order = "C") -> Array:
    """An array with elements of its own, which count as column-major only if order is "F"."""
    if order != "C" and _is_column_major(order, _LAYOUTS):
        return copy(x.T).T
    return _array.apply("copy", (x,))


def fill(x: Array, value: ArrayLike, /) -> None:
    """Sets every element to one value."""
    if value.ndim if isinstance(value, _array.Array) else np.ndim(value):
        raise InvalidValueError("fill takes one value; write several with x[...] = values")
    x[...] = value


def reshape(x: Array, /, *shape: Any, order: Order = "C", copy: bool | None = None) -> Array:
    """`tensord.reshape`, with the sides in a tuple or one by one."""
    if not shape:
        raise InvalidTypeError("reshape needs a shape")
    sides = shape[0] if len(shape) == 1 else shape
    if order != "C" and _is_column_major(order):
        return _view_functions.reshape(x.T, as_ints("shape", sides)[::-1], copy=copy).T
    return _view_functions.reshape(x, sides, copy=copy)


def ravel(x: Array, /, order: Order = "C") -> Array:
    """The elements as a vector: a view if they lie side by side, and otherwise a copy."""
    return _view_functions.ravel(x.T if _is_column_major(order) else x)


def flatten(x: Array, /, order: Order = "C") -> Array:
    """A copy of the elements as a vector."""
    return _view_functions.reshape(x.T if _is_column_major(order) else x, -1, copy=True)


def transpose(x: Array, /, *axes: Any) -> Array:
    """A view with the axes reversed, or in the order given in a tuple or one by one."""
    return _view_functions.transpose(x, axes[0] if len(axes) == 1 else axes or None)


def swapaxes(x: Array, axis1: int, axis2: int, /) -> Array:
    """A view with two axes swapped."""
    return _view_functions.swapaxes(x, axis1, axis2)


def squeeze(x: Array, /, axis: Axes = None) -> Array:
    """A view without the given axes, whose sides must be 1, or without all such axes."""
    return _view_functions.squeeze(x, axis)


def diagonal(x: Array, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view of the elements at i on axis1 and i + offset on axis2."""
    return _view_functions.diagonal(x, offset, axis1, axis2)


def item(x: Array, /, *index: Any) -> Any:
    """The only element as a Python number, or the one at a flat index or at coordinates."""
    if len(index) == 1:
        x = x[index[0]] if isinstance(index[0], tuple) else flatten(x)[index[0]]
    elif index:
        x = x[index]
    if (element := x._only_element()) is None:
        raise InvalidValueError(f"item needs a single element, but got {x._type}")
    return element


def tolist(x: Array, /) -> Any:
    """The elements as nested lists of Python numbers."""
    return np.asarray(x).tolist() if x.ndim else x._item()


def flat(x: Array) -> Array:
    """x as a vector, for reading. Unlike `ravel`, it does not wait for a side that is unknown."""
    return x if x.ndim == 1 else flatten(x)


def along(x: Array, axis: int | None) -> tuple[Array, int]:
    """No axis means that of the flattened array."""
    return (x, axis) if axis is not None and x.ndim else (flat(x), axis or 0)


def _run(name: str, x: Array, attributes: dict[str, Any], out: Out) -> Array:
    result = _array.apply(name, (x,), attributes)
    return result if out is None else deliver(name, result, out)


def _statistic(
    name: str, x: Array, attributes: dict[str, Any], dtype: DTypeLike | None, out: Out
) -> Array:
    if dtype is None and x.dtype.kind in "fc":
        return _run(name, x, attributes, out)
    wanted = float64 if dtype is None else as_dtype(dtype)
    working = wanted if wanted.kind in "fc" else float64
    result = _array.apply(name, (astype(x, working, copy=False),), attributes)
    return deliver(name, result if working is wanted else astype(result, wanted), out)


def _is_stable(kind: str | None, stable: bool | None) -> bool:
    if kind is None:
        return bool(stable)
    return as_choice(_SORT_KINDS, "kind", kind) in ("mergesort", "stable")


def _is_column_major(order: str, allowed: Sequence[str] = ("C", "F")) -> bool:
    """NumPy's "A" and "K" follow the layout in memory, which is the daemon's own business."""
    return as_choice(allowed, "order", order) == "F"
