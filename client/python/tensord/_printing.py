"""Arrays as text, by NumPy's print options. Only what is shown is downloaded."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _array, _host
from ._dtypes import UNKNOWN
from ._errors import Error, UnavailableError
from ._lane import tracing
from ._progress import Progress

if TYPE_CHECKING:
    from ._array import Array

# Even at 16 bytes each, these fit the answer to one batch.
MAX_SHOWN = 100_000
_PREFIX = "Array("


def to_repr(x: Array) -> str:
    """Shows an error in place of the values, and never raises it."""
    if _is_traced(x):
        return _described(x, "<traced>")
    try:
        values = _values(x, ", ", _PREFIX)
    except Error as error:
        values = _angled(error)
    return _described(x, values)


def to_str(x: Array) -> str:
    """The values alone, or `to_repr` if there is an error to show."""
    if _is_traced(x):
        return to_repr(x)
    try:
        values = _values(x, " ", "")
    except Error as error:
        return _described(x, _angled(error))
    return values + _failed_write(x)


def _is_traced(x: Array) -> bool:
    return tracing.trace is not None or x._lane.is_trace


def _described(x: Array, values: str) -> str:
    type = x._type
    shape = tuple(None if side == UNKNOWN else side for side in type.shape)
    facts = f"shape={shape}, dtype={type.dtype}, device={str(type.device)!r})"
    text = f"{_PREFIX}{values},"
    fits = len(text.rpartition("\n")[2]) + 1 + len(facts) <= np.get_printoptions()["linewidth"]
    return text + (" " if fits else "\n" + " " * len(_PREFIX)) + facts + _failed_write(x)


def _angled(error: Error) -> str:
    return f"<{type(error).__name__}: {error}>"


def _failed_write(x: Array) -> str:
    """Tells of one that has yet to be raised, since the values may be those from before it."""
    failures = x._lane.failures[:1]
    return f"\n{_angled(failures[0].error)}" if failures else ""


def _values(x: Array, separator: str, prefix: str) -> str:
    recorder = x._recorder
    recorder.connection.check()
    if recorder.connection.outage.is_lasting:  # A read would wait for the daemon to return.
        raise UnavailableError(f"cannot reach the daemon at {recorder.connection.address}")
    options = np.get_printoptions()
    layout: dict[str, Any] = {"separator": separator, "prefix": prefix, "suffix": prefix and ","}
    if x.size <= min(max(options["threshold"], 1), MAX_SHOWN):
        host = _peek(x)
        return np.array2string(host, **layout) if prefix else str(host)
    for edge in max(options["edgeitems"], 1), 1:
        if math.prod(min(side, 2 * edge + 1) for side in x.shape) <= MAX_SHOWN:
            host = _peek(_edges(x, edge))
            return np.array2string(host, threshold=0, edgeitems=edge, **layout)
    return "..."


def _edges(x: Array, edge: int, axis: int = 0) -> Array:
    """Both ends of each axis, with one more between them for NumPy to print as an ellipsis.

    Only the corners are joined, so the daemon copies nothing large, whatever view x is.
    """
    if axis == x.ndim:
        return x
    if x.shape[axis] <= 2 * edge + 1:
        return _edges(x, edge, axis + 1)
    ends = (x[(slice(None),) * axis + (end,)] for end in (slice(edge + 1), slice(-edge, None)))
    return _array.apply("concat", [_edges(end, edge, axis + 1) for end in ends], {"axis": axis})


def _peek(x: Array) -> NDArray[Any]:
    return _host.peek(x, Progress("downloading"))[0]
