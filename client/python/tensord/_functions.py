"""The functions that are not ops, and the ops whose Python form differs from the registry's."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterable, Sequence
from typing import Literal, overload

import numpy as np

from . import _host, _shapes
from ._array import Array, ArrayLike, apply, as_array
from ._attributes import as_int
from ._devices import device_name
from ._dtypes import DTypeLike, Scalar, Shape, as_dtype
from ._errors import InvalidTypeError, InvalidValueError
from ._inspection import result_type
from ._lane import Value
from ._ops import nonzero
from ._recorder import Recorder
from ._session import Session, recorder_of
from ._view_functions import broadcast_to

__all__ = [
    "asarray",
    "astype",
    "clip",
    "concat",
    "diff",
    "eval",
    "explain",
    "stack",
    "take",
    "to_device",
    "where",
]

_MAX_OPERANDS = 4096  # The daemon's limit for one op.


def asarray(
    obj: object,
    /,
    *,
    dtype: DTypeLike | None = None,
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
        return astype(obj, wanted or obj.dtype, copy=bool(copy), device=device)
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


def eval(*arrays: Array) -> None:
    """Runs the recorded work and waits, downloading nothing. Raises if any of `arrays` failed."""
    for recorder, values in _by_recorder(arrays).items():
        recorder.scheduler.evaluate(values)


def explain(*arrays: Array, format: Literal["text", "graphviz"] = "text") -> str:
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


def concat(arrays: Sequence[ArrayLike], /, *, axis: int | None = 0) -> Array:
    """The arrays, joined along an axis that they have; with None, flattened and joined."""
    parts = _parts("concat", arrays)
    if axis is None:
        parts, axis = [_flat(as_array(part, *parts)) for part in parts], 0
    return _join("concat", parts, axis)


def stack(arrays: Sequence[ArrayLike], /, *, axis: int = 0) -> Array:
    """The arrays, which have one shape, joined along a new axis."""
    return _join("stack", _parts("stack", arrays), axis)


def take(x: ArrayLike, indices: ArrayLike, /, *, axis: int | None = None) -> Array:
    """The entries of x at indices along axis, or of x flattened. Negatives count from the end."""
    if isinstance(indices, (list, tuple)) and not indices:
        indices = np.empty(0, np.int64)
    if axis is None:
        x, axis = _flat(as_array(x, indices)), 0
    return apply("take", (x, indices), {"axis": axis})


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
    return apply("where", (condition, x1, x2))


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """x, raised to min and then lowered to max, in its own dtype; NaN if any of them is."""
    return apply("clip", (x, -math.inf if min is None else min, math.inf if max is None else max))


def diff(
    x: ArrayLike,
    /,
    n: int = 1,  # The standard takes it by keyword, but scikit-learn passes it as NumPy allows.
    *,
    axis: int = -1,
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


def _join(name: str, parts: Sequence[ArrayLike], axis: int) -> Array:
    if len(parts) <= _MAX_OPERANDS:
        return apply(name, parts, {"axis": axis})
    starts = range(0, len(parts), _MAX_OPERANDS)
    groups = [_join(name, parts[start : start + _MAX_OPERANDS], axis) for start in starts]
    return _join("concat", groups, axis)


def _flat(x: Array) -> Array:
    """Unlike a view, this does not wait for a side that is unknown."""
    return x if x.ndim == 1 else apply("reshape", (x,), {"shape": -1})


def _is_on(x: Array, device: str | None) -> bool:
    return device is None or x._recorder.devices.resolve(device) == x._type.device


def _by_recorder(arrays: Sequence[Array]) -> dict[Recorder, list[Value]]:
    groups: dict[Recorder, list[Value]] = {}
    for array in arrays:
        if not isinstance(array, Array):
            raise InvalidTypeError(f"expected tensord arrays, but got a {type(array).__name__}")
        groups.setdefault(array._recorder, []).append(array._stored)
    return groups or {recorder_of(None): []}
