"""The call that carries all of a session's batches, and keeps its lease from running."""

from __future__ import annotations

import contextlib
import math
import queue
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import grpc

from . import _protocol as pb
from . import _wire
from ._connection import SERVICE, Connection
from ._errors import DATA_LOSS, Error
from ._failures import LostWrites
from ._lane import MAX_FAILURES, Failure, Lane
from ._latch import Latch
from ._loop_progress import Loops, Watch, follow
from ._origins import Origins

RECONNECT_SECONDS = 3.0
RETRY_PAUSE_SECONDS = 0.05
CANCEL_SECONDS = 2.0
MAX_FAILED_OPS = 1 << 14  # Whose lines are kept, for the arrays that still hold their errors.


class Ticket:
    """A batch that has been sent. Any thread may wait for it, and Ctrl-C loses nothing."""

    outputs: Sequence[pb.Output]

    def __init__(
        self,
        batches: BatchStream,
        lane: Lane,
        batch: int,
        sequence: int,
        parts: list[bytes],
        origins: Origins,
    ) -> None:
        self._batches = batches
        self._connection = batches.connection
        self.lane = lane
        self.batch = batch  # Counted within its lane,
        self.sequence = sequence  # and within the session.
        self.parts = parts
        self.origins = origins
        self.uploaded_bytes = lane.uploaded_bytes
        self.awaits = lane.awaits
        self.answered = Latch()

    def wait(self, lanes: Sequence[Lane] = ()) -> None:
        """Ctrl-C stops the loops that it waits for, and all those of its own lane and `lanes`."""
        self._connection.check()
        if self._batches.watches:
            self._batches.follow_loops(self, lanes)
        else:
            self.answered.wait()
        self._connection.check()  # Closing a session answers its batches, with failures.

    def result(self) -> Sequence[pb.Output]:
        """The batch's outputs, unless one of them is an error. Call it after `wait`."""
        for output in self.outputs:
            if output.HasField("error"):
                raise self._connection.decode(output.error)
        return self.outputs


class BatchStream:
    """Send from one thread at a time.

    A thread of its own takes the answers, and reopens the call if it drops while idle.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.sent = 0
        self.last_failed = 0  # The last batch to be answered with a failure or a refusal.
        self.watches: dict[Ticket, Watch] = {}  # Of the unanswered batches that have loops.
        self.lost_writes = LostWrites(connection.decode)
        self._lock = threading.Lock()  # Orders sending against the call's end.
        # None while it is down.
        self._requests: queue.SimpleQueue[list[bytes] | None] | None = None
        self._tickets: dict[int, Ticket] = {}  # The unanswered, by sequence number.
        self._failed_ops: OrderedDict[tuple[int, int], str] = OrderedDict()
        connection.when_lost.append(self._wake_all)
        connection.shield.run(lambda _: self._open())

    def unanswered(self, lane: Lane | None = None) -> list[Ticket]:
        """Those of one lane or of all, oldest first."""
        if not self._tickets:
            return []
        return [one for one in self._tickets.copy().values() if lane in (None, one.lane)]

    def ensure_open(self) -> None:
        """Raises, with nothing lost, unless a batch can be sent."""
        self.connection.check()
        if self._requests is None:
            self.connection.call(
                "KeepAlive",
                self.connection.session_field,
                pb.KeepAliveResponse,
                wait_for_ready=True,
                timeout=RECONNECT_SECONDS,
            )
            self.connection.shield.run(lambda _: self._open())

    def send(
        self,
        lane: Lane,
        batch: int,
        parts: list[bytes],
        origins: Origins,
        loops: Mapping[int, Loops],
    ) -> Ticket:
        ticket = Ticket(self, lane, batch, self.sent + 1, parts, origins)
        if loops:
            parts.append(_wire.PROGRESS)
        request = _wire.field_in_parts(2, [_wire.position(ticket.sequence, lane.number), *parts])
        with self._lock:
            if self._requests is None:
                raise self._lose_batch()
            watch = Watch(loops) if loops else None
            self.sent += 1
            self._tickets[self.sent] = ticket
            if watch is not None:
                self.watches[ticket] = watch
            self._requests.put(request)
        return ticket

    def follow_loops(self, ticket: Ticket, lanes: Sequence[Lane]) -> None:
        """`Ticket.wait` while there are loops."""
        last = dict.fromkeys([ticket.lane, *lanes], math.inf)  # The batches that it concerns.
        watches = {}
        for other in reversed(self.unanswered()):
            if other.batch <= last.get(other.lane, 0):
                last |= {lane: max(at, last.get(lane, 0)) for lane, at in other.awaits.items()}
                if watch := self.watches.get(other):
                    watches[other] = watch
        try:
            follow(ticket.answered, list(reversed(watches.values())))
        except BaseException:
            for lane, sequence in {one.lane: one.sequence for one in reversed(watches)}.items():
                self._cancel_loops(lane, sequence)
            for stopped in watches:  # Their last news would reach the next wait.
                self.watches.pop(stopped, None)
            raise

    def _cancel_loops(self, lane: Lane, sequence: int) -> None:
        request = pb.CancelLoopsRequest(
            session=self.connection.session, stream=lane.number, sequence=sequence
        ).SerializeToString()
        with contextlib.suppress(Error):  # A daemon that loses its client stops them anyway.
            self.connection.call(
                "CancelLoops", request, pb.CancelLoopsResponse, timeout=CANCEL_SECONDS
            )

    def _open(self) -> None:
        connection = self.connection
        with self._lock, connection.translating():
            if self._requests is not None:
                return
            requests: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()
            requests.put([connection.session_field])
            invoke: Any = connection.channel.stream_stream(SERVICE + "ExecuteStream")
            # Joined only when gRPC is ready, so that a batch which waits is held once.
            call = invoke(map(b"".join, iter(requests.get, None)), metadata=connection.metadata)
            self._requests = requests
        threading.Thread(target=self._read, args=(call,), name="tensord", daemon=True).start()

    def _read(self, call: Any) -> None:
        try:
            for answer in call:
                self._take(pb.ExecuteStreamResponse.FromString(answer))
        except grpc.RpcError as failure:
            self.connection.translate(failure)  # Notes whether the session is lost.
        except ValueError:  # The channel was closed.
            pass
        with self._lock:
            if self._requests is not None:
                self._requests.put(None)
            self._requests = None
            if self._tickets:
                self._lose_batch()
        while self._requests is None and not self.connection.lost:
            time.sleep(RETRY_PAUSE_SECONDS)
            with contextlib.suppress(Error):
                self.ensure_open()
            self.connection.is_down = self._requests is None
        self.connection.is_down = False

    def _take(self, answer: pb.ExecuteStreamResponse) -> None:
        if answer.HasField("progress"):
            running = self._tickets.get(answer.progress.sequence)
            if running and (watch := self.watches.get(running)):
                watch.take(answer.progress)
            return
        result, decode = answer.result, self.connection.decode
        ticket = self._tickets.get(result.sequence)
        if ticket is None:  # The session is lost, and nobody waits.
            return
        if result.failures or answer.HasField("refusal"):
            self.last_failed = ticket.sequence
        failures = ticket.lane.failures
        if answer.HasField("refusal"):
            error = decode(answer.refusal, "the daemon refused a batch: ")
            failures.append(Failure(error, ticket.sequence))
        for failure in result.failures:
            self._name_origin(failure.error)
            is_fatal = failure.error.code == DATA_LOSS and not failure.update_lost
            if is_fatal and len(failures) < MAX_FAILURES:
                failures.append(Failure(decode(failure.error), ticket.sequence))
        self.lost_writes.take(ticket, result.failures)
        for output in result.outputs:
            if output.HasField("error"):
                self._name_origin(output.error)
        ticket.outputs = result.outputs
        self._wake(result.sequence)

    def _name_origin(self, error: pb.Error) -> None:
        """Adds the line that recorded the op, which an earlier batch may have run."""
        if not error.HasField("op"):
            return
        op, failed = (error.sequence, error.op), self._failed_ops
        if ticket := self._tickets.get(error.sequence):
            failed[op] = ticket.origins[error.op]
        if op in failed:
            error.message += f" (recorded at {failed[op]})"
            failed.move_to_end(op)
        if len(failed) > MAX_FAILED_OPS:
            failed.popitem(last=False)

    def _wake(self, sequence: int) -> None:
        if ticket := self._tickets.pop(sequence, None):
            self.watches.pop(ticket, None)
            ticket.answered.open()

    def _wake_all(self) -> None:
        for sequence in self._tickets.copy():
            self._wake(sequence)

    def _lose_batch(self) -> Error:
        address = self.connection.address
        return self.connection.lose(f"the connection to {address} dropped with work under way")
