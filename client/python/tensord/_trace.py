"""Records a function's ops as a program, in place of running them."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _wire
from ._array import Array
from ._dtypes import TensorType
from ._errors import ESCAPED, TWO_SESSIONS, InvalidValueError, ResourceExhaustedError, TraceError
from ._lane import Lane, Value, tracing
from ._windows import Offsets

if TYPE_CHECKING:
    from ._indexing import Row
    from ._loop_progress import Course
    from ._programs import Program
    from ._recorder import Recorder
    from ._seeds import Seeds

# What `_derived` keeps: each result, after the objects that it holds for.
Memo: TypeAlias = dict[Hashable, tuple[list[object], Any]]


class Constant(Array):
    """What a traced function uploaded. Nothing else names it, so it never changes."""

    __slots__ = ()


@dataclasses.dataclass(slots=True, eq=False)
class Input:
    """A parameter of a program."""

    source: Array  # What is passed for it.
    parameter: Value
    stand_in: Array  # What the function reads and writes in its place.

    @property
    def device(self) -> str:
        return self.parameter.type.device

    @property
    def is_written(self) -> bool:
        return self.stand_in._value is not self.parameter

    @property
    def latest(self) -> Value:
        return self.stand_in._stored


class Trace(Lane):
    """Inside `with trace.recording():`, the calling thread's ops go here, and are never sent.

    An array from outside is never changed. `Array._base` gives a stand-in for it, which takes the
    writes, so other threads see nothing and an exception leaves nothing to undo. A trace has no
    room, which keeps every op off the short cuts that would pass that by.
    """

    def __init__(self, recorder: Recorder, function: object, hoists: bool = False) -> None:
        """With `hoists`, it serves a single call, so work on arrays from outside may go before."""
        super().__init__(-1, recorder, _wire.handles(), room=0)
        self.is_trace = True
        self.name = name_of(function)
        self.outer = tracing.trace
        self.root: Lane = self.outer.root if self.outer else recorder.current.lane
        self.depth: int = self.outer.depth + 1 if self.outer else 1
        if self.outer and self.outer.recorder is not recorder:
            raise InvalidValueError(TWO_SESSIONS)
        self._check_depth(self.depth)

        self.inputs: list[Input] = []
        self.callees: dict[Program, None] = {}
        self.draws: dict[Seeds, None] = {}
        self.courses: dict[Course, None] = {}
        self.reports: dict[str, Array] = {}
        self.constants: dict[Hashable, Value] = {}  # The small ones, by their contents.
        self.offsets = Offsets()
        self.rows: dict[int, Row] = {}  # By their identities.
        self.memo: Memo = {}
        self.steady: set[Input] = set()  # What such work read, which a loop must not write.
        self._hoists = hoists
        self._shared: dict[int, Input] = {}  # By the identity of the base just outside.

    @contextlib.contextmanager
    def recording(self) -> Iterator[Trace]:
        try:
            with self.entered(self):
                yield self
            self._check_rows()
        finally:  # Their values point back here, and a cycle would keep the sources alive.
            self.inputs, self.pending, self.released = [], [], []
            self.reports, self.constants, self._shared, self.callees = {}, {}, {}, {}
            self.offsets, self.rows = Offsets(), {}
            self.memo, self.steady = {}, set()

    def add_loops(self, op: bytes, courses: tuple[Course, ...]) -> None:
        self.courses |= dict.fromkeys(courses)

    def stand_in(self, base: Array) -> Array:
        return base if base._lane is self else self.shared(base).stand_in

    def shared(self, base: Array) -> Input:
        """The input that stands for a base from outside, however the function reaches it."""
        outside = self.outer.stand_in(base) if self.outer else base
        if (found := self._shared.get(id(outside))) is None:
            found = self._shared[id(outside)] = self.separate(base)
        return found

    def separate(self, source: Array, type: TensorType | None = None) -> Input:
        """An input that no other way to `source` leads to."""
        if self.outer is None and source._lane.is_trace:
            raise TraceError(ESCAPED)
        if source._recorder is not self.recorder:
            raise InvalidValueError(TWO_SESSIONS)
        if not source._type.is_known:
            with self.entered(None):
                self.recorder.scheduler.measure([source._stored])
        parameter = Value(self, type or source._type)
        parameter.batch = 0
        self.inputs.append(Input(source, parameter, Array(parameter)))
        return self.inputs[-1]

    def identity(self, array: Array) -> int:
        """Equal for two ways to one array. Unlike `stand_in`, it makes no input."""
        outside = self.identity_outside(array)
        return id(self._shared[outside].stand_in) if outside in self._shared else outside

    def identity_outside(self, array: Array) -> int:
        return self.outer.identity(array) if self.outer else id(array)

    def captures(self, array: Array) -> bool:
        return self.identity_outside(array) in self._shared

    def assume_steady(self, arrays: Sequence[Array]) -> bool:
        """Whether work on these may go before the call, for all that the trace shows so far."""
        if not self._hoists or any(x._lane is self for x in arrays):
            return False
        inputs = [self.shared(x if x._value else x._link.base) for x in arrays]
        if any(one.is_written for one in inputs):
            return False
        self.steady.update(inputs)
        return True

    def reads(self, value: Value) -> bool:
        """Whether an op so far may have it as an operand."""
        return any(_wire.HANDLE + value.handle in entry[0] for entry in self.pending)

    def constant(self, upload: Callable[[], Value], contents: Hashable = None) -> Value:
        if (value := self.constants.get(contents)) is None:
            value = self.shared(Constant(upload())).parameter
            if contents is not None:
                self.constants[contents] = value
        return value

    def finish(
        self,
        inputs: Sequence[Input],
        results: Sequence[Value],
        ops: slice = slice(None),
        batching: bytes = b"",
    ) -> Program:
        """Defines the program. All arguments arrive on the device of the first, and go back."""
        if any(result.lane is not self for result in results):
            raise TraceError(ESCAPED)
        parameters, moves = [], []
        for one in inputs:
            handle, type = one.parameter.handle, one.parameter.type
            if type.device != inputs[0].device:
                move = _wire.op_template(
                    "to_device", (_wire.HANDLE,), _wire.placement(type.device), 1, 0
                )
                handle = next(self.handles)
                moves.append(move % (handle, one.parameter.handle))
            parameters.append((handle, type))
        entries = [*moves, *(entry[0] for entry in self.pending[ops])]
        text = _wire.program_text(self.name, parameters, entries, [one.handle for one in results])
        self._check_depth(self.depth + max((one.depth for one in self.callees), default=0))
        return self.recorder.programs.define(self.root, text + batching, tuple(self.callees))

    @contextlib.contextmanager
    def entered(self, trace: Trace | None) -> Iterator[None]:
        current = self.recorder.current
        before = tracing.trace, current.lane
        try:
            tracing.trace, current.lane = trace, trace or self.root
            yield
        finally:
            tracing.trace, current.lane = before

    def _check_rows(self) -> None:
        for row in self.rows.values():
            if row.copy._value is not row.value:
                raise TraceError(
                    f"{self.name} writes to x[i] of a {row.base._type}, which is a copy since i is "
                    "traced, so x would not change; write `x[i, j] = y` or `x[i] += y`, or take "
                    "x[i].copy()"
                )

    def _check_depth(self, depth: int) -> None:
        if depth > (most := self.recorder.connection.opened.limits.max_program_depth):
            raise ResourceExhaustedError(
                f"{self.name}: programs are nested {depth} deep; the limit is {most}, "
                "and each compile, loop, scan, grad and recompute counts"
            )


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
