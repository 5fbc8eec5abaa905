"""Loops that run on the daemon. Each call traces its body, and records one op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from . import _calls, _tree
from ._array import Array, ArrayLike
from ._attributes import as_bool, as_float, as_int
from ._calls import NUMPY, Home
from ._captures import Captures
from ._dtypes import Scalar, bool_
from ._errors import InvalidTypeError, InvalidValueError, TraceError
from ._lane import Value, tracing
from ._loop_progress import Course
from ._operation import Operation, check_one_device, check_writes
from ._state import State, TraceAgain
from ._trace import Input, Trace, name_of


def loop(
    n: int,
    body: Callable[[Any], Any],
    state: Any,
    /,
    *,
    recompute: bool = False,
    timeout: float | None = None,
) -> Any:
    """`state = body(state)`, n times. The state is a tree whose arrays keep their types.

    A gradient keeps the state of every iteration, or with `recompute` about 2 * sqrt(n) of them.
    After `timeout` seconds it stops, and its results hold a DeadlineExceededError.
    """
    attributes = {"count": _count("n", n), "recompute": as_bool("recompute", recompute)}
    return _Loop("loop", body, state, attributes, timeout).record()[0]


def while_loop(
    cond: Callable[[Any], Any],
    body: Callable[[Any], Any],
    state: Any,
    /,
    *,
    timeout: float | None = None,
) -> Any:
    """`state = body(state)`, for as long as `cond(state)` gives true. It has no gradient."""
    _calls.require_function("while_loop", cond)
    return _Loop("while_loop", body, state, {}, timeout, cond=cond).record()[0]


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
    attributes = {
        "count": _length(xs, length),
        "reverse": as_bool("reverse", reverse),
        "recompute": as_bool("recompute", recompute),
    }
    return _Loop("scan", body, state, attributes, timeout, xs=xs).record()


def report(**scalars: ArrayLike) -> None:
    """Names real scalars for the bar and `on_progress`. Outside a loop, it does nothing."""
    if (trace := tracing.trace) is None:
        return
    for name, given in scalars.items():
        x = given
        if isinstance(given, (Scalar, *NUMPY)):
            x = Home(()).array(given, functools.partial(str, name))
        if not isinstance(x, Array) or x.size != 1 or x.dtype.kind == "c":
            raise InvalidValueError(
                f"report: {name} must be one real number, not {_calls.shown(x)}"
            )
        trace.reports[name] = Array(x._read())


def _count(name: str, given: int) -> int:
    if not 0 <= (count := as_int(name, given)) < 2**63:
        raise InvalidValueError(f"{name} must be from 0 to 2**63 - 1, but is {count}")
    return count


def _length(xs: Any, length: int | None) -> int:
    count, first = None if length is None else _count("length", length), "length is"
    for (path, leaf), is_inside_node in zip(_tree.items(xs), _tree.inside_nodes(xs), strict=True):
        is_array, name = isinstance(leaf, (Array, *NUMPY)), _tree.describe("xs", path)
        if is_inside_node and not is_array:
            continue
        if not is_array or not leaf.ndim:
            raise InvalidTypeError(
                f"scan: {name} must be an array with an axis, not {_calls.shown(leaf)}"
            )
        if count is None:
            count, first = len(leaf), f"{name} has"
        elif len(leaf) != count:
            raise InvalidValueError(f"scan: {name} has {len(leaf)} rows, but {first} {count}")
    if count is None:
        raise InvalidValueError("scan: needs xs with an array in it, or a length")
    return count


class _Traced(NamedTuple):
    """The results are the writes, the rest of the state, the ys, and the rows that were written."""

    operation: Operation
    sources: list[Array]
    written: list[int]  # Among the sources, whether or not they take the writes.
    carried: list[int]  # The places in the state of the results after the writes.
    ys: Any
    written_xs: list[Array]
    small_constants: list[Hashable]


class _Loop:
    def __init__(
        self,
        op: str,
        body: Callable[..., Any],
        state: Any,
        attributes: dict[str, Any],
        timeout: float | None,
        cond: Callable[[Any], Any] | None = None,
        xs: Any = None,
    ) -> None:
        _calls.require_function(op, body)
        if timeout is not None and not (timeout := as_float("timeout", timeout)) > 0:
            raise InvalidValueError(f"timeout must be above 0 seconds, but is {timeout}")
        self._op, self._body, self._cond, self._xs = op, body, cond, xs
        self._attributes: dict[str, Any] = attributes | {"timeout": timeout}
        given, structure = _tree.flatten((state, xs))
        objects = [one for one in given if not isinstance(one, (Array, Scalar, *NUMPY))]
        self._roots: list[tuple[str, object]] = [(name_of(body), body), ("cond", cond)]
        self._roots += [("state", one) for one in (*objects, *_tree.classes(structure))]
        self._captures = Captures(self._roots)
        self._home = home = Home(given, self._captures.arrays)
        self._state = State(state, home)
        self._rows = [
            home.array(leaf, functools.partial(_tree.describe, "xs", path))
            if isinstance(leaf, NUMPY)
            else leaf
            for path, leaf in _tree.items(xs)
        ]

    def record(self) -> tuple[Any, Any]:
        """The last state, and the ys."""
        traced = self._trace_steadily()
        check_writes(name_of(self._body), traced.sources, traced.written, self._name)
        results = iter(traced.operation.record_once(traced.sources))
        arrays = self._state.arrays | {place: next(results) for place in traced.carried}
        ys = _tree.map_leaves(lambda leaf: next(results) if leaf is Array else leaf, traced.ys)
        for x in traced.written_xs:
            x[...] = next(results)
        return self._state.with_arrays(arrays), ys

    def _trace_steadily(self) -> _Traced:
        """A body may fill a Python cache, but must then do the same again, and change no more."""
        start, elements = self._captures, self._captures.elements()
        first = self._trace_adapting()
        if (changed := start.change(self._roots, elements)) is None:
            return first
        self._captures = Captures(self._roots)
        elements, second = self._captures.elements(), self._trace_adapting()
        if self._captures.change(self._roots, elements) is None and _are_alike(first, second):
            return second
        start.restore()
        raise TraceError(
            f"{name_of(self._body)} changes `{changed}`, which it also reads, but a "
            "loop runs no Python between iterations; carry that in the state, as an array"
        )

    def _trace_adapting(self) -> _Traced:
        while True:
            trace = Trace(self._home.recorder, self._body)
            try:
                with trace.recording(), self._captures.guarding(trace, self._roots):
                    return self._trace(trace)
            except TraceAgain:
                self._state.adapt()
                if not self._captures.hold():
                    self._captures.restore()

    def _trace(self, trace: Trace) -> _Traced:
        state = self._state
        own = state.enter(trace)
        stand_ins = {place: one.stand_in for place, one in own.items()}
        slices = {
            place: trace.separate(x, x._type.with_shape(x.shape[1:]))
            for place, x in enumerate(self._rows)
            if isinstance(x, Array)
        }
        test = None if self._cond is None else self._test(trace, self._cond, stand_ins)
        body_start = len(trace.pending)
        trace.reports.clear()
        following, ys = self._step(trace, stand_ins, slices)
        y_values = [leaf._read() for leaf in _tree.leaves(ys) if isinstance(leaf, Array)]
        following = state.leave(trace, own, following)

        rows = list(slices.values())
        # The elements of a vector are copies, so a write to one goes nowhere.
        written_rows = [one for one in rows if one.is_written and one.source.ndim > 1]
        moving = [
            place
            for place, one in own.items()
            if following[place] is not one.stand_in
            or (one.is_written and not state.is_callers(place))
        ]
        apart = {*rows, *(own[place] for place in moving)}
        writes = [one for one in trace.inputs if one.is_written and one not in apart]
        if not (writes or moving or y_values):  # The loop must still run, or fail to end.
            moving = list({one: place for place, one in own.items()}.values())
        carried = [*writes, *(own[place] for place in moving)]
        check_one_device(trace.name, carried, self._name)
        inputs = list(dict.fromkeys([*carried, *rows, *trace.inputs]))

        nexts = [
            x._stored
            for x in (*(one.stand_in for one in writes), *map(following.__getitem__, moving))
        ]
        stacked = [*y_values, *(one.stand_in._stored for one in written_rows)]
        results = [*nexts, *stacked, *(x._stored for x in trace.reports.values())]
        programs = {"body": trace.finish(inputs, results, slice(body_start, None))}
        if test is not None:
            programs["condition"] = trace.finish(inputs, [test], slice(body_start))
        count = self._attributes.get("count", 0)
        attributes = self._attributes | {"reported": len(trace.reports)}
        if self._op == "scan":
            attributes |= {"carried": len(carried), "scanned": len(rows)}
        types = [one.type for one in nexts]
        types += [one.type.with_shape((count, *one.type.shape)) for one in stacked]
        course = Course(count, tuple(trace.reports))
        return _Traced(
            Operation(self._op, trace, programs, attributes, inputs, types, len(writes), course),
            [one.source for one in inputs],
            [
                at
                for at, one in enumerate(inputs)
                if one.is_written and (one not in rows or one in written_rows)
            ],
            moving,
            _tree.map_leaves(lambda leaf: Array if isinstance(leaf, Array) else leaf, ys),
            [one.source for one in written_rows],
            list(trace.constants),
        )

    def _test(self, trace: Trace, cond: Callable[[Any], Any], stand_ins: dict[int, Array]) -> Value:
        verdict = cond(self._state.with_arrays(stand_ins))
        if isinstance(verdict, (bool, *NUMPY)):
            verdict = self._home.array(verdict, lambda: "the condition")
        if not isinstance(verdict, Array) or verdict.dtype is not bool_ or verdict.size != 1:
            raise InvalidTypeError(
                f"the condition must give one bool, but {name_of(cond)} gives "
                f"{_calls.shown(verdict)}"
            )
        if written := next((one for one in trace.inputs if one.is_written), None):
            raise TraceError(
                f"the condition writes to {self._name(written.source)}; do that in the body"
            )
        return verdict._read()

    def _step(
        self, trace: Trace, stand_ins: dict[int, Array], slices: dict[int, Input]
    ) -> tuple[Any, Any]:
        """What the body gives: the next state, and y with its numbers as arrays."""
        state = self._state.with_arrays(stand_ins)
        if self._op != "scan":
            return self._body(state), None
        rows = [slices[at].stand_in if at in slices else x for at, x in enumerate(self._rows)]
        pair = self._body(state, _tree.rebuild(self._xs, rows))
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise InvalidTypeError(
                f"scan: {trace.name} must return (state, y), not {_calls.shown(pair)}"
            )
        leaves = [
            self._home.array(leaf, functools.partial(_tree.describe, "y", path))
            if _calls.is_data(leaf, is_inside_node) and not isinstance(leaf, Array)
            else leaf
            for (path, leaf), is_inside_node in zip(
                _tree.items(pair[1]), _tree.inside_nodes(pair[1]), strict=True
            )
        ]
        return pair[0], _tree.rebuild(pair[1], leaves)

    def _name(self, x: Array) -> str:
        names = [self._state.name(place) for place, one in self._state.arrays.items() if one is x]
        names += [
            _tree.describe("xs", _calls.path_at(self._xs, at))
            for at, one in enumerate(self._rows)
            if one is x
        ]
        return next(iter(names), None) or self._captures.names.get(id(x), f"a captured {x._type}")


def _are_alike(first: _Traced, second: _Traced) -> bool:
    same_programs = first.operation.programs == second.operation.programs
    return same_programs and first.small_constants == second.small_constants
