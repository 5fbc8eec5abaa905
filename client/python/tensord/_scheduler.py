"""Sends the work of a session's streams in batches, in an order that the daemon can follow."""

from __future__ import annotations

import contextlib
import math
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from . import _protocol as pb
from . import _wire
from ._errors import ESCAPED, UNREADABLE, ResourceExhaustedError, TraceError, copy_of
from ._lane import MAX_FAILURES, CurrentLane, Failure, Lane, Operand, Value
from ._origins import Entry, Origins, stamped

if TYPE_CHECKING:
    from ._batch_stream import BatchStream, Ticket
    from ._loop_progress import Loops
    from ._recorder import Recorder

MAX_PENDING_OPS = 1 << 15
MAX_PENDING_BYTES = 8 << 20
# For each stream. With one more, the daemon could stop reading, and hold up the other streams.
MAX_UNANSWERED_BATCHES = 3
# Uploads run ahead of the work that reads them by at most this part of a device's memory.
MEMORY_AHEAD = 1 / 4
# Left free for the temporaries of one call, and so that a full session can still be read.
SPARE_HANDLES = 1 << 14

_ENCODED = operator.itemgetter(0)  # Of an entry.


class Releases(NamedTuple):
    lane: Lane
    dead: list[_wire.Handle]  # The start of its `released`.
    free: list[_wire.Handle]  # Those of them that no other lane has borrowed.


class Reader:
    """Whom a read concerns. It holds no value, and so delays no release."""

    __slots__ = ("batches", "handles", "thread")

    def __init__(self, lane: Lane, sources: Sequence[Value]) -> None:
        self.thread = threading.current_thread()
        self.handles = [source.handle for source in sources]
        self.batches = {lane: 0}  # On each lane, the last that makes one of the sources.
        for source in sources:
            self.batches[source.lane] = max(source.batch, self.batches.get(source.lane, 0))

    def is_told_of(self, lane: Lane, failure: Failure, missing: frozenset[Failure]) -> bool:
        """`missing` has the lost writes on which the sources depend."""
        if (writer := failure.writer) is None:
            return lane in self.batches or lane.thread == self.thread.ident
        return writer is self.thread or failure in missing or not writer.is_alive()


class Scheduler:
    """A handle must be defined before a batch uses it, and released no earlier than its last use.

    Within a lane, recording takes no lock: it is one `append`. An op is appended before its
    operands can die, so a batch that takes the releases first and the ops second is safe.

    An op that reads another lane's value takes the lock. It sends the batch that makes the value,
    and marks the handle as borrowed, which holds back its release until the op has been sent.
    """

    def __init__(self, recorder: Recorder, batches: BatchStream, optimize: bool) -> None:
        self.connection = connection = batches.connection
        self.round_trips = 0
        # Held to send and to rebind an array, so that no batch ends in the middle of a write.
        # Never held to wait for a batch, so whatever may make room or measure comes before it.
        self.lock = threading.RLock()

        self._limits = limits = connection.opened.limits
        self._max_ops = min(MAX_PENDING_OPS, limits.max_ops_per_batch // 2)
        memory = min(device.memory_limit_bytes for device in connection.opened.devices)
        self._max_bytes_ahead = ahead = int(memory * MEMORY_AHEAD)
        self.max_pending_bytes = min(MAX_PENDING_BYTES, limits.max_message_bytes // 4, ahead)
        self._last_usable_handle = limits.max_handles_per_session - SPARE_HANDLES
        self._options = b"" if optimize else _wire.UNOPTIMIZED
        self._batches = batches

        default = Lane(0, recorder, _wire.handles(), self._max_ops)
        default.rented = True
        self.lanes = [default]
        self.current = CurrentLane(default)
        # The operators' short cut checks for nothing but room.
        connection.when_lost.append(lambda: self._set_room(0))

    @property
    def last_failed(self) -> int:
        return self._batches.last_failed

    def rent_lane(self) -> Lane:
        self.connection.check()
        with self.lock:
            lane = self._idle_lane() or next((one for one in self.lanes if not one.rented), None)
            if lane is None:
                raise ResourceExhaustedError(
                    f"the session has {len(self.lanes) - 1} streams beside its default one, "
                    "which is all that the daemon allows; close one, or share it"
                )
            lane.rented = True
            lane.lenders.clear()
            return lane

    def make_room(self, lane: Lane) -> None:
        """Call before recording, without the lock. Keeps batches within the daemon's limits."""
        self.connection.check()
        if lane.lenders:
            lenders, lane.lenders = lane.lenders, set()
            for lender in lenders.copy():
                self._let_catch_up(lender)
        if len(lane.pending) >= lane.room or lane.pending_bytes >= self.max_pending_bytes:
            if lane.is_trace:
                return
            self.flush(lane)
            if lane.room <= 0:
                raise ResourceExhaustedError(
                    "the session holds as many arrays as the daemon allows; delete some"
                )

    def append(
        self, lane: Lane, encoded: bytes, operands: Iterable[Operand], results: Iterable[Value]
    ) -> None:
        if lane.is_trace:
            self._check_traceable(lane, results)
        entry = stamped(encoded)
        for operand in operands:
            if isinstance(operand, Value) and operand.lane is not lane:
                with self.lock:
                    self.borrow(lane, operands)
                    lane.pending.append(entry)
                break
        else:
            lane.pending.append(entry)
        lane.pending_bytes += len(encoded)
        for result in results:
            result.batch = lane.batch

    def borrow(self, lane: Lane, operands: Iterable[Operand]) -> None:
        """Lets the lane's next batch read `operands`. Call it with the lock held."""
        for operand in operands:
            if isinstance(operand, Value) and (lender := operand.lane) is not lane:
                if lender.is_trace or lane.is_trace:
                    raise TraceError(ESCAPED)
                if operand.batch > lender.last_sent and lender.pending:
                    self._submit(lender)
                    lane.lenders.add(lender)
                lane.borrowed.add(operand.handle)
                if type(operand) is Value:  # Nothing waits for a program.
                    lane.awaits[lender] = max(operand.batch, lane.awaits.get(lender, 0))

    def flush(self, lane: Lane) -> None:
        """Sends without waiting, unless the daemon has fallen behind."""
        _refuse_trace(lane, "there is nothing to send while tracing")
        self._let_catch_up(lane)
        with self.lock:
            self._submit(lane)

    def admit_upload(self, lane: Lane, size: int) -> None:
        """Call before an upload outside a batch, so that uploads cannot outrun the work on them."""
        self.connection.check()
        dead = lane.released.copy()
        for other in self.lanes:
            if not other.borrowed.isdisjoint(dead):  # The lane's arrays are read there.
                self.flush(other)
                self._await_memory(other, size)
        if self._releases(lane):
            is_full = lane.uploaded_bytes + size > self.max_pending_bytes
            if is_full or not self._batches.unanswered(lane):
                self.flush(lane)
        self._await_memory(lane, size)

    def may_free_memory(self) -> bool:
        """Whether `settle` could."""
        holding = any(lane.released or lane.transfers for lane in self.lanes)
        return holding or bool(self._batches.unanswered())

    def request(self, lane: Lane, sources: Sequence[Value], ask: Callable[[], bytes]) -> Ticket:
        """Sends a batch with the outputs that `ask` encodes, and any ops that it records.

        That is the lane's next batch, unless other lanes made all of `sources`. Then it travels
        alone on an idle lane, and so waits for nothing but them.
        """
        _refuse_trace(lane, UNREADABLE)
        aside = bool(sources) and lane not in [source.lane for source in sources]
        if not aside:
            self._let_catch_up(lane)
        with self.lock:
            if aside:
                lane = self._idle_lane() or sources[0].lane
            self.borrow(lane, sources)
            outer = self.current.lane
            try:
                self.current.lane = lane
                outputs = ask()
            finally:
                self.current.lane = outer
            return self._submit(lane, outputs)

    def exchange(self, sources: Sequence[Value], ask: Callable[[], bytes]) -> Sequence[pb.Output]:
        """`request` on the current lane, and waits. Raises for earlier writes that failed."""
        lane = self.current.lane
        ticket = self.request(lane, sources, ask)
        self.round_trips += 1
        return self.receive(ticket, Reader(lane, sources))

    def receive(
        self, ticket: Ticket, reader: Reader, last: float = math.inf
    ) -> Sequence[pb.Output]:
        """Waits for a request. Raises for the reader's failures, up to the batch `last`."""
        ticket.wait()
        # Across streams, answers may overtake each other, and a failed write is told in its own.
        for other in self._batches.unanswered():
            if other.batch <= reader.batches.get(other.lane, 0):
                other.wait()
        if any(lane.failures for lane in self.lanes):
            missing = self._batches.lost_writes.missing_from(reader.handles)
            _report(
                self.lanes,
                lambda lane, one: one.sequence <= last and reader.is_told_of(lane, one, missing),
            )
        return ticket.result()

    def evaluate(self, values: Sequence[Value]) -> None:
        """Runs pending work, and raises the error that any of `values` holds."""
        most = self._limits.max_outputs_per_batch
        for start in range(0, len(values) or 1, most):
            self._describe(values[start : start + most])

    def measure(self, values: Iterable[Operand]) -> None:
        """Learns the unknown sides among `values`, in one wait if there are any."""
        unknown = [one for one in values if isinstance(one, Value) and not one.type.is_known]
        if unknown:
            for value, output in zip(unknown, self._describe(unknown), strict=True):
                self.learn(value, output)

    def learn(self, value: Value, output: pb.Output) -> None:
        """Takes the shape from the answer to a fetch or a description of `value`."""
        told = output.tensor if output.HasField("tensor") else output.type
        with self.lock:  # So that no write is half-way through handing on the old type.
            value.type = value.type.with_shape(tuple(told.shape))

    def settle(self, lanes: Sequence[Lane]) -> None:
        """Waits for the lanes' work and transfers. Counts no wait, and keeps failures for one."""
        self.connection.check()
        transfers = [transfer for lane in lanes for transfer in lane.transfers]
        # A lane that is behind goes last, so that waiting for it delays no other.
        for lane in sorted(lanes, key=self._is_behind):
            if lane.pending:
                self.flush(lane)
        for transfer in transfers:
            self.connection.wait(transfer.ended)
        if self._releases(lanes[0]):
            self.flush(lanes[0])
        for ticket in self._batches.unanswered():
            if ticket.lane in lanes:
                ticket.wait(lanes)
        self.connection.check()

    def sync(self, lanes: Sequence[Lane]) -> None:
        self.round_trips += 1
        self.settle(lanes)
        _report(lanes, lambda *_: True)

    def explain(self) -> pb.ExplainResponse:
        lane = self.current.lane
        _refuse_trace(lane, "there is no plan while tracing; explain the call instead")
        for ticket in self._batches.unanswered():
            ticket.wait()
        with self.lock:
            released = [handle for some in self._releases(lane) for handle in some.free]
            batch = _wire.release(released) + b"".join(map(_ENCODED, lane.pending)) + self._options
        self.round_trips += 1
        request = self.connection.session_field + _wire.field(2, batch)
        return self.connection.call("Explain", request, pb.ExplainResponse)

    def _check_traceable(self, lane: Lane, results: Iterable[Value]) -> None:
        if not all(result.type.is_known for result in results):
            raise TraceError(
                "the shape of this result depends on data, which none in a program may; "
                "use where(mask, x, 0) for x[mask]"
            )
        if len(lane.pending) >= (most := self._limits.max_ops_per_batch):
            raise ResourceExhaustedError(
                f"a program has at most {most} ops; use tensord.loop for a long Python loop"
            )

    def _describe(self, values: Sequence[Value]) -> Sequence[pb.Output]:
        return self.exchange(values, lambda: b"".join(_wire.describe(one.handle) for one in values))

    def _idle_lane(self) -> Lane | None:
        for lane in self.lanes:
            busy = lane.rented or lane.pending or lane.transfers or lane.failures
            if not (busy or self._batches.unanswered(lane)):
                return lane
        if len(self.lanes) >= self._limits.max_streams:
            return None
        default = self.lanes[0]
        self.lanes.append(Lane(len(self.lanes), default.recorder, default.handles, default.room))
        return self.lanes[-1]

    def _is_behind(self, lane: Lane) -> bool:
        return len(self._batches.unanswered(lane)) >= MAX_UNANSWERED_BATCHES

    def _let_catch_up(self, lane: Lane) -> None:
        while len(tickets := self._batches.unanswered(lane)) >= MAX_UNANSWERED_BATCHES:
            self.round_trips += 1
            tickets[-MAX_UNANSWERED_BATCHES].wait()

    def _await_memory(self, lane: Lane, size: int) -> None:
        """Counts an upload towards the lane's next batch, once the earlier ones leave it room."""
        ahead = size
        for ticket in reversed(self._batches.unanswered(lane)):
            ahead += ticket.uploaded_bytes
            if ticket.uploaded_bytes and ahead > self._max_bytes_ahead:
                self.round_trips += 1
                ticket.wait()
                break
        lane.uploaded_bytes += size

    def _releases(self, carrier: Lane) -> list[Releases]:
        """What the next batch of `carrier` may release: all that no unsent op can still use."""
        found = []
        for lane in self.lanes:
            if (dead := lane.released.copy()) and (lane is carrier or not lane.pending):
                free = dead
                for other in self.lanes:
                    if other.borrowed and other is not carrier:
                        free = [handle for handle in free if handle not in other.borrowed]
                if free:
                    found.append(Releases(lane, dead, free))
        return found

    def _submit(self, lane: Lane, outputs: bytes = b"") -> Ticket:
        """Sends all that is recorded. Ctrl-C at any point neither drops nor repeats an op."""
        batches = self._batches
        self.connection.check()
        batch = lane.batch
        lane.batch += 1
        releases = self._releases(lane)
        entries = lane.pending.copy()
        parts = [*map(_ENCODED, entries), outputs, self._options]
        released = [some.free for some in releases]
        parts += map(_wire.release, released)
        loops = _loops_among(entries, lane) if lane.loops else {}
        entry_count, sent = len(entries), batches.sent
        try:
            return batches.send(lane, batch, parts, Origins(entries), loops, released)
        finally:
            if batches.sent > sent:  # Other threads may have appended more.
                del lane.pending[:entry_count]
                lane.last_sent, lane.pending_bytes, lane.uploaded_bytes = batch, 0, 0
                lane.borrowed.clear()
                lane.awaits, lane.loops = {}, {}
                self._forget(releases)

    def _forget(self, releases: list[Releases]) -> None:
        """Takes the releases that were sent off their lanes, and shares out the handles left."""
        for lane, dead, free in releases:
            lane.released[: len(dead)] = () if free is dead else set(dead).difference(free)
            self._last_usable_handle += len(free)
        self._last_usable_handle += 1  # For the one that is spent here.
        left = self._last_usable_handle - _wire.handle_number(next(self.lanes[0].handles))
        left -= self._batches.refused_releases
        self._set_room(min(self._max_ops, left // (2 * len(self.lanes))))  # An op may make two.

    def _set_room(self, room: int) -> None:
        for lane in self.lanes:
            lane.room = room
        if room and self.connection.lost:  # Another thread has just found that out.
            self._set_room(0)


def _refuse_trace(lane: Lane, why: str) -> None:
    if lane.is_trace:
        raise TraceError(why)


def _loops_among(entries: Sequence[Entry], lane: Lane) -> dict[int, Loops]:
    """By the positions of their ops."""
    ops = filter(_wire.is_op, map(_ENCODED, entries))
    return {position: lane.loops[op] for position, op in enumerate(ops) if op in lane.loops}


def _report(lanes: Iterable[Lane], is_due: Callable[[Lane, Failure], bool]) -> None:
    """Raises, once, for the writes and uploads that failed and the batches that were refused."""
    failures = []
    for lane in lanes:
        for failure in lane.failures.copy():
            if is_due(lane, failure):
                with contextlib.suppress(ValueError):  # Another thread may be taking them too.
                    lane.failures.remove(failure)
                    failures.append(failure.error)
    if failures:
        count = f"{len(failures)}{' or more' if len(failures) >= MAX_FAILURES else ''}"
        others = f"(the first of {count} failures) " if len(failures) > 1 else ""
        raise copy_of(failures[0], others)
