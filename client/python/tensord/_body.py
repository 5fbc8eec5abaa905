"""Traces a loop's body, and records the op that runs it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from . import _calls, _tree
from ._array import Array
from ._calls import NUMBERS, NUMPY, Data, Home
from ._captures import Captures, Roots
from ._dtypes import bool_
from ._errors import InvalidTypeError, InvalidValueError, TraceError
from ._lane import Value
from ._loop_progress import Course
from ._operation import Operation, check_one_device, check_writes
from ._state import State, TraceAgain
from ._trace import Input, Trace, name_of


class _Flow(NamedTuple):
    """What one iteration hands on, in the order of the op's results."""

    writes: list[Input]  # Arrays that stay in place.
    moves: dict[int, tuple[Input, Value]]  # The rest of the state that changes, by its places.
    ys: dict[int, Value]
    written_rows: list[Input]  # They are stacked too, and then written to xs.


class _Traced(NamedTuple):
    operation: Operation
    inputs: list[Input]
    flow: _Flow
    y: Data
    small_constants: list[Hashable]


class Body:
    """For the op `loop`, `while_loop` or `scan`. `options` are attributes of that."""

    def __init__(
        self,
        op: str,
        function: Callable[..., Any],
        state: Any,
        count: int | None,
        options: Mapping[str, Any],
        cond: Callable[[Any], Any] | None = None,
        xs: Any = None,
    ) -> None:
        _calls.require_function(op, function)
        self._op, self._function, self._cond, self._options = op, function, cond, options
        given, structure = _tree.flatten((state, xs))
        objects = [("state", x) for x in given if not isinstance(x, (Array, *NUMBERS, *NUMPY))]
        functions = [(name_of(one), one) for one in (function, cond)]
        self._roots = Roots([*functions, *objects], _tree.classes(structure))
        self._captures = Captures(self._roots)
        self._home = Home(given, self._captures.arrays)
        self._state = State(state, self._home)
        self._xs = Data(xs, self._home, _calls.rooted("xs"), numbers=())
        self._count = _length(self._xs, count) if op == "scan" else count
        self._hoists = True

    def record(self) -> tuple[Any, Any]:
        """Gives the last state, and the ys."""
        operation, inputs, flow, y, _ = self._trace_steadily()
        sources = [one.source for one in inputs]
        writers = {*flow.writes, *flow.written_rows, *(one for one, _ in flow.moves.values())}
        written = [at for at, one in enumerate(inputs) if one in writers and one.is_written]
        check_writes(name_of(self._function), sources, written, self._name)
        results = iter(operation.record_once(sources))
        moved = {at: next(results).to_device(one.device) for at, (one, _) in flow.moves.items()}
        state = self._state.last(moved)
        ys = {place: next(results) for place in flow.ys}
        for one in flow.written_rows:
            one.source[...] = next(results)
        return state, y.with_leaves(ys)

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
            f"{name_of(self._function)} changes `{changed}`, which it also reads, but a loop runs "
            "no Python between iterations; carry that in the state, as an array"
        )

    def _trace_adapting(self) -> _Traced:
        while True:
            trace = Trace(self._home.recorder, self._function, self._hoists)
            try:
                with trace.recording(), self._captures.guarding(trace, self._roots):
                    return self._trace(trace)
            except TraceAgain:
                self._state.adapt()
                if not self._captures.hold():
                    self._captures.restore()

    def _trace(self, trace: Trace) -> _Traced:
        """The condition and the body are two parts of one trace, so they take the same inputs."""
        state = self._state.enter(trace)
        rows = {
            place: trace.separate(x, x._type.with_shape(x.shape[1:]))
            for place, x in self._xs.arrays.items()
        }
        test = None if self._cond is None else self._test(trace, self._cond, state)
        body_start = len(trace.pending)
        trace.reports.clear()
        trace.memo.clear()
        following, y = self._step(state, rows)
        flow = self._flow(trace, state, rows, following, y)
        if any(one.is_written for one in trace.steady):
            self._hoists = False
            raise TraceAgain

        carried = [*flow.writes, *(one for one, _ in flow.moves.values())]
        check_one_device(trace.name, carried, self._name)
        inputs = list(dict.fromkeys([*carried, *rows.values(), *trace.inputs]))
        nexts = [*(one.latest for one in flow.writes), *(value for _, value in flow.moves.values())]
        nexts = [trace.recorder.moved(value, inputs[0].device) for value in nexts]
        stacked = [*flow.ys.values(), *(one.latest for one in flow.written_rows)]
        results = [*nexts, *stacked, *(x._stored for x in trace.reports.values())]
        programs = {"body": trace.finish(inputs, results, slice(body_start, None))}
        if test is not None:
            programs["condition"] = trace.finish(inputs, [test], slice(body_start))

        attributes = {**self._options, "count": self._count, "reported": len(trace.reports)}
        if self._op == "scan":
            attributes |= {"carried": len(carried), "scanned": len(rows)}
        course = Course(self._count or 0, tuple(trace.reports))
        types = [one.type for one in nexts]
        types += [one.type.with_shape((course.total, *one.type.shape)) for one in stacked]
        written = len(flow.writes)
        operation = Operation(self._op, trace, programs, attributes, inputs, types, written, course)
        return _Traced(operation, inputs, flow, y, list(trace.constants))

    def _test(self, trace: Trace, cond: Callable[[Any], Any], state: dict[int, Input]) -> Value:
        verdict = cond(self._state.traced(state))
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

    def _step(self, state: dict[int, Input], rows: dict[int, Input]) -> tuple[Any, Data]:
        """What the function gives: the next state, and y."""
        given = self._state.traced(state)
        if self._op == "scan":
            pair = self._function(given, self._xs.with_leaves(_calls.stand_ins(rows)))
        else:
            pair = self._function(given), None
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise InvalidTypeError(
                f"scan: {name_of(self._function)} must return (state, y), not {_calls.shown(pair)}"
            )
        return pair[0], Data(pair[1], self._home, _calls.rooted("y"))

    def _flow(
        self, trace: Trace, state: dict[int, Input], rows: dict[int, Input], tree: Any, y: Data
    ) -> _Flow:
        """An array of the state that comes back untouched is a constant."""
        ys = {place: x._read() for place, x in y.arrays.items()}
        following = self._state.leave(trace, state, tree)
        moves = {
            place: (one, following[place]._stored)
            for place, one in state.items()
            if following[place] is not one.stand_in
            or (one.is_written and not self._state.is_callers(place))
        }
        apart = {*rows.values(), *(one for one, _ in moves.values())}
        writes = [one for one in trace.inputs if one.is_written and one not in apart]
        if not (writes or moves or ys):  # The loop must still run, or fail to end.
            moves = {place: (one, one.latest) for place, one in state.items()}
        # The elements of a vector are copies, so a write to one goes nowhere.
        written_rows = [one for one in rows.values() if one.is_written and one.source.ndim > 1]
        return _Flow(writes, moves, ys, written_rows)

    def _name(self, x: Array) -> str:
        given = self._state.find_name(x) or self._xs.find_name(x)
        return given or self._captures.names.get(id(x)) or _calls.captured(x)


def _length(xs: Data, count: int | None) -> int:
    first = "length is"
    for place, is_setting in enumerate(xs.are_settings):
        if (x := xs.arrays.get(place)) is None and is_setting:
            continue
        if x is None or not x.ndim:
            given = _calls.shown(xs.leaves[place] if x is None else x)
            raise InvalidTypeError(
                f"scan: {xs.name(place)} must be an array with an axis, not {given}"
            )
        if count is None:
            count, first = len(x), f"{xs.name(place)} has"
        elif len(x) != count:
            raise InvalidValueError(
                f"scan: {xs.name(place)} has {len(x)} rows, but {first} {count}"
            )
    if count is None:
        raise InvalidValueError("scan: needs xs with an array in it, or a length")
    return count


def _are_alike(first: _Traced, second: _Traced) -> bool:
    same_programs = first.operation.programs == second.operation.programs
    return same_programs and first.small_constants == second.small_constants
