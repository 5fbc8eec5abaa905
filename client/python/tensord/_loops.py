"""Loops that run on the daemon. Each call traces its body, and records one op."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from . import _calls
from ._array import Array, ArrayLike
from ._attributes import as_bool, as_float, as_int
from ._body import Body
from ._calls import NUMBERS, NUMPY, Home
from ._errors import InvalidValueError
from ._lane import tracing


def loop(
    n: int | Array,
    body: Callable[[Any], Any],
    state: Any,
    *,
    recompute: bool = False,
    timeout: float | None = None,
) -> Any:
    """`state = body(state)`, n times. The state is a tree whose arrays keep their types.

    A gradient keeps the state of every iteration, or with `recompute` about 2 * sqrt(n) of them.
    After `timeout` seconds it stops, and its results hold a DeadlineExceededError.
    With a traced n it is a `while_loop`, and so has no gradient.
    """
    options = {"recompute": as_bool("recompute", recompute), "timeout": _seconds(timeout)}
    if isinstance(n, Array) and tracing.trace and not n.ndim and n.dtype.kind in "iu":
        left = n.copy()  # Counts down in place, which leaves the state, and its names, as they are.

        @functools.wraps(body, updated=())
        def counted(state: Any) -> Any:
            left[...] -= 1
            return body(state)

        _calls.require_function("loop", body)
        return while_loop(lambda _: left > 0, counted, state, timeout=timeout)
    return Body("loop", body, state, _count("n", n), options).record()[0]


def while_loop(
    cond: Callable[[Any], Any],
    body: Callable[[Any], Any],
    state: Any,
    *,
    timeout: float | None = None,
) -> Any:
    """`state = body(state)`, for as long as `cond(state)` gives true. It has no gradient."""
    _calls.require_function("while_loop", cond)
    return Body(
        "while_loop", body, state, None, {"timeout": _seconds(timeout)}, cond=cond
    ).record()[0]


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    *,
    recompute: bool = False,
    timeout: float | None = None,
) -> tuple[Any, Any]:
    """`state, y = body(state, x)` for each row x of xs. Gives the last state, and the ys stacked.

    xs is a tree of arrays with one length. With none, x is None and `length` counts the steps. With
    `reverse`, the last row comes first, and each y still lies where its x does.
    """
    count = None if length is None else _count("length", length)
    options = {
        "reverse": as_bool("reverse", reverse),
        "recompute": as_bool("recompute", recompute),
        "timeout": _seconds(timeout),
    }
    return Body("scan", body, state, count, options, xs=xs).record()


def report(**scalars: ArrayLike) -> None:
    """Names real scalars for the bar and `on_progress`. Outside a loop, it does nothing."""
    if (trace := tracing.trace) is None:
        return
    for name, given in scalars.items():
        x = given
        if isinstance(given, (*NUMBERS, *NUMPY)):
            x = Home(()).array(given, functools.partial(str, name))
        if not isinstance(x, Array) or x.size != 1 or x.dtype.kind == "c":
            raise InvalidValueError(
                f"report: {name} must be one real number, not {_calls.shown(x)}"
            )
        trace.reports[name] = Array(x._read())


def _count(name: str, given: int | Array) -> int:
    if not 0 <= (count := as_int(name, given)) < 2**63:
        raise InvalidValueError(f"{name} must be from 0 to 2**63 - 1, but is {count}")
    return count


def _seconds(timeout: float | None) -> float | None:
    if timeout is not None and not (timeout := as_float("timeout", timeout)) > 0:
        raise InvalidValueError(f"timeout must be above 0 seconds, but is {timeout}")
    return timeout
