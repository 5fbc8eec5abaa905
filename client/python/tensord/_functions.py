"""The functions that are not ops, and the ops whose Python form differs from the registry's."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from typing import Literal, overload

from . import _host, _methods, _shapes
from ._array import Array, ArrayLike, apply, as_array, join
from ._attributes import as_int
from ._devices import device_name
from ._dtypes import DTypeLike, Scalar, Shape, as_dtype, bool_, int64
from ._errors import InvalidTypeError, InvalidValueError
from ._inspection import result_type
from ._lane import Value
from ._methods import Axes
from ._ops import nonzero
from ._recorder import Recorder
from ._session import Session, recorder_of
from ._tree import Node, leaves
from ._view_functions import as_arrays, broadcast_to

__all__ = [
    "argsort",
    "asarray",
    "astype",
    "clip",
    "concat",
    "diff",
    "eval",
    "explain",
    "put",
    "round",
    "sort",
    "stack",
    "std",
    "take",
    "to_device",
    "var",
    "where",
]


def asarray(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    session: Session | None = None,
) -> Array:
    """Copies a NumPy array, a number or nested lists to the daemon. An Array stays as it is.

    Python floats and complex numbers take the session's precision, and ints int64; a NumPy array
    keeps its own dtype. Arrays inside the lists are stacked where they are.
    """
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(obj, Array):
        if session is not None and obj._recorder is not session._recorder:
            raise InvalidValueError("the array belongs to another session; move it with np.asarray")
        if copy is False and wanted not in (None, obj.dtype):
            raise InvalidValueError(f"copy=False, but turning {obj.dtype} into {wanted} is a copy")
        if copy is False and not _is_on(obj, device):
            raise InvalidValueError(
                f"copy=False, but going from {obj.device} to {device} is a copy"
            )
        x = as_array(obj, dtype=wanted)
        return astype(x, wanted or x.dtype, copy=bool(copy), device=device)
    if copy is False:
        raise InvalidValueError("copy=False, but the elements must be copied to the daemon")
    inner = _host.array_in(obj)
    if inner is None or session is not None:
        recorder = recorder_of(session)
    else:
        recorder, device = inner._recorder, device or inner.device
    return Array(_host.upload(recorder, obj, recorder.devices.resolve(device), wanted))


def to_device(x: ArrayLike, device: str, /) -> Array:
    """A copy of x on another device. An Array that is there already stays as it is."""
    return x.to_device(device) if isinstance(x, Array) else asarray(x, device=device_name(device))


def eval(*arrays: Array | Node) -> None:
    """Runs the recorded work and waits, downloading nothing. Raises if any of `arrays` failed."""
    for recorder, values in _by_recorder(arrays).items():
        recorder.scheduler.evaluate(values)


def explain(*arrays: Array | Node, format: Literal["text", "graphviz"] = "text") -> str:
    """The daemon's plan for the current stream's work that has not been sent. Runs nothing.

    `arrays` choose the session. Being alive, they (or, for views, their bases) are stored.
    """
    if format not in ("text", "graphviz"):
        raise InvalidValueError(f"format must be 'text' or 'graphviz', not {format!r}")
    recorder, *others = _by_recorder(arrays)
    if others:
        raise InvalidValueError("these arrays belong to different sessions; explain each alone")
    plan = recorder.scheduler.explain()
    return plan.text if format == "text" else plan.graphviz


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Array:
    """x as another dtype. Integers wrap; floats saturate to integers, with NaN as 0."""
    if not copy and isinstance(x, Array) and x.dtype is as_dtype(dtype) and _is_on(x, device):
        return x
    return apply("astype", (x,), {"dtype": dtype}, device=device)


def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """The arrays, joined along an axis that they have; with None, flattened and joined."""
    parts = _parts("concat", arrays)
    if axis is None:
        parts, axis = [_methods.flat(part) for part in as_arrays(*parts)], 0
    return join("concat", parts, axis)


def stack(arrays: Sequence[ArrayLike], /, axis: int = 0) -> Array:
    """The arrays, which have one shape, joined along a new axis."""
    return join("stack", _parts("stack", arrays), axis)


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The entries of x at indices along axis, or of x flattened. Negatives count from the end."""
    return as_array(x, indices).take(indices, axis)


def put(x: Array, indices: ArrayLike, values: ArrayLike, /) -> None:
    """Writes values, repeated as needed, to x itself, at indices into its flattened elements."""
    if not isinstance(x, Array):
        raise InvalidTypeError(f"put changes a tensord array in place, not a {type(x).__name__}")
    places = _methods.flat(as_array(indices, x))
    if places.dtype.kind in "biu" or not places.size:  # Bools are no mask here.
        places = places.astype(int64, copy=False)
    source = _methods.flat(as_array(values, x, dtype=x.dtype))
    if not source.size:
        return
    if source.size not in (1, places.size):
        source = apply("tile", (source,), {"repetitions": places.size // source.size + 1})
    inner: list[Array] = []
    for side in reversed(x.shape[1:]):
        places, coordinate = divmod(places, side)
        inner.insert(0, coordinate)
    (x if x.ndim else x[None])[places, *inner] = source[: places.size]


def sort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The elements in order along axis, or with None those of x flattened. NaN is greatest."""
    x, axis = _methods.along(as_array(x), axis)
    return apply("sort", (x,), {"axis": axis, "descending": descending, "stable": stable})


def argsort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The positions that `sort` takes. Of equals the earliest always comes first."""
    x, axis = _methods.along(as_array(x), axis)
    return apply("argsort", (x,), {"axis": axis, "descending": descending, "stable": stable})


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The variance over the axes, dividing by the count less correction, which is NumPy's ddof."""
    return _spread("var", x, axis, correction, ddof, keepdims)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Array:
    """The square root of `var`."""
    return _spread("std", x, axis, correction, ddof, keepdims)


def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """x at the given number of decimals, in its own dtype. A half goes to the even neighbour."""
    return apply("round", (x,)) if decimals == 0 else as_array(x).round(decimals)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...
def where(
    condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /
) -> Array | tuple[Array, ...]:
    """x1 where condition holds, and x2 elsewhere. With neither it is `nonzero`, as in NumPy."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise InvalidValueError("where: needs both x1 and x2, or neither")
    if not isinstance(condition, Array) or condition.dtype is not bool_:
        condition = as_array(condition, x1, x2, dtype=bool_).astype(bool_, copy=False)
    return apply("where", (condition, x1, x2))


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """x, raised to min and then lowered to max, and promoted with both; NaN if any of them is."""
    if not isinstance(x, Array):
        x = as_arrays(x, *(bound for bound in (min, max) if bound is not None))[0]
    return x.clip(min, max)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    *,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Each entry along axis less the one before, n times over.

    First, prepend and append are joined to the ends of x. A single number fills a whole entry.
    """
    if prepend is not None or append is not None:
        x = as_array(x, prepend, append)
        along = _shapes.axis_of(x.shape, as_int("axis", axis))
        entry = (*x.shape[:along], 1, *x.shape[along + 1 :])
        ends = [[] if end is None else [_as_entries(end, x, entry)] for end in (prepend, append)]
        x = concat([*ends[0], x, *ends[1]], axis=along)
    return apply("diff", (x,), {"axis": axis, "n": n})


def _as_entries(end: ArrayLike, x: Array, entry: Shape) -> ArrayLike:
    if isinstance(end, Scalar):  # Promoted with x, as a literal is.
        end = as_array(end, x, dtype=result_type(x, end))
    return broadcast_to(as_array(end, x), entry) if getattr(end, "ndim", None) == 0 else end


def _parts(name: str, arrays: Sequence[ArrayLike]) -> list[ArrayLike]:
    if not isinstance(arrays, Iterable):
        raise InvalidTypeError(f"{name}: takes a list of arrays, not {reprlib.repr(arrays)}")
    if not (parts := list(arrays)):
        raise InvalidValueError(f"{name}: needs at least one array")
    return parts


def _spread(
    name: str, x: ArrayLike, axis: Axes, correction: float, ddof: float, keepdims: bool
) -> Array:
    if correction and ddof:
        raise InvalidValueError(f"{name}: correction and ddof mean the same; give only one")
    return apply(name, (x,), {"axis": axis, "keepdims": keepdims, "correction": ddof or correction})


def _is_on(x: Array, device: str | None) -> bool:
    return device is None or x._recorder.devices.resolve(device) == x._type.device


def _arrays_of(given: object) -> Sequence[object]:
    if isinstance(given, Node):
        return [x for x in leaves(given) if isinstance(x, Array)]
    return [given]


def _by_recorder(arrays: Sequence[Array | Node]) -> dict[Recorder, list[Value]]:
    groups: dict[Recorder, list[Value]] = {}
    for array in (x for one in arrays for x in _arrays_of(one)):
        if not isinstance(array, Array):
            raise InvalidTypeError(f"expected tensord arrays, but got a {type(array).__name__}")
        groups.setdefault(array._recorder, []).append(array._stored)
    return groups or {recorder_of(None): []}
