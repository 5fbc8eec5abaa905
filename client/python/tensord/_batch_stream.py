"""The call that carries all of a session's batches, and keeps its lease from running."""

from __future__ import annotations

import itertools
import math
import queue
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import grpc

from . import _protocol as pb
from . import _wire
from ._connection import SERVICE, Connection
from ._errors import DATA_LOSS
from ._failures import LostWrites
from ._lane import MAX_FAILURES, Failure, Lane
from ._latch import Latch
from ._loop_progress import Loops, Watch, follow
from ._origins import Origins
from ._outage import is_cut, is_drain, is_reset

FIRST_PAUSE_SECONDS = 0.005
LONGEST_PAUSE_SECONDS = 0.25
# Each batch acknowledges the answers so far. With none to send, this many bytes of them get a
# message of their own.
ACKNOWLEDGE_BYTES = 1 << 20
MAX_FAILED_OPS = 1 << 14  # Whose lines are kept, for the arrays that still hold their errors.

# A call's messages, each in parts, and None at their end.
Requests: TypeAlias = queue.SimpleQueue[list[bytes] | None]


class Ticket:
    """A batch that has been sent. Any thread may wait for it, and Ctrl-C loses nothing."""

    outputs: Sequence[pb.Output]
    released: Sequence[Sequence[_wire.Handle]]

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
        self.has_succeeded = False

    def wait(self, lanes: Sequence[Lane] = ()) -> None:
        """Ctrl-C stops the loops that it waits for, and all those of its own lane and `lanes`."""
        if self._batches.watches:
            self._batches.follow_loops(self, lanes)
        else:
            self._connection.wait(self.answered)
        if not self.has_succeeded:
            self._connection.check()  # A session's end answers its batches.

    def request(self, received: int) -> list[bytes]:
        batch = _wire.field_in_parts(
            2, [_wire.position(self.sequence, self.lane.number), *self.parts]
        )
        batch.append(_wire.received(received))
        return batch

    def result(self) -> Sequence[pb.Output]:
        """The batch's outputs, unless one of them is an error. Call it after `wait`."""
        for output in self.outputs:
            if output.HasField("error"):
                raise self._connection.decode(output.error)
        return self.outputs


class BatchStream:
    """Send from one thread at a time.

    A thread of its own takes the answers. If the call breaks, it opens one that takes over: the
    daemon repeats the answers that were lost, and the client the batches.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.sent = 0
        self.refused_releases = 0
        self.last_failed = 0  # The last batch to be answered with a failure or a refusal.
        self.watches: dict[Ticket, Watch] = {}  # Of the unanswered batches that have loops.
        self.lost_writes = LostWrites(connection.decode)
        self._lock = threading.Lock()  # Orders sending against the call's end.
        self._received = 0  # Answers, over all calls.
        self._requests: Requests | None = self._first_message(1)  # None until a call has resumed.
        self._tickets: dict[int, Ticket] = {}  # The unanswered, by sequence number.
        self._failed_ops: OrderedDict[tuple[int, int], str] = OrderedDict()
        connection.when_lost.append(self._wake_all)
        reader = threading.Thread(
            target=self._serve, args=(self._requests,), name="tensord", daemon=True
        )
        connection.shield.run(lambda _: reader.start())

    def unanswered(self, lane: Lane | None = None) -> list[Ticket]:
        """Those of one lane or of all, oldest first."""
        if not self._tickets:
            return []
        return [one for one in self._tickets.copy().values() if lane in (None, one.lane)]

    def send(
        self,
        lane: Lane,
        batch: int,
        parts: list[bytes],
        origins: Origins,
        loops: Mapping[int, Loops],
        released: Sequence[Sequence[_wire.Handle]],
    ) -> Ticket:
        ticket = Ticket(self, lane, batch, self.sent + 1, parts, origins)
        ticket.released = released
        if loops:
            parts.append(_wire.PROGRESS)
        request = ticket.request(self._received)
        with self._lock:
            watch = Watch(loops) if loops else None
            self.sent += 1
            self._tickets[self.sent] = ticket
            if watch is not None:
                self.watches[ticket] = watch
            if self._requests is not None:
                self._requests.put(request)
        if self.connection.lost:  # Perhaps just too early to wake this one.
            self._wake_all()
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
        patience = self.connection.patience()
        try:
            follow(ticket.answered, list(reversed(watches.values())), patience.has_run_out)
        except BaseException:
            for lane, sequence in {one.lane: one.sequence for one in reversed(watches)}.items():
                self._cancel_loops(lane, sequence)
            for stopped in watches:  # Their last news would reach the next wait.
                self.watches.pop(stopped, None)
            raise
        if not ticket.answered.is_open:
            raise patience.error()

    def _cancel_loops(self, lane: Lane, sequence: int) -> None:
        request = pb.CancelLoopsRequest(
            session=self.connection.session, stream=lane.number, sequence=sequence
        ).SerializeToString()
        self.connection.tell("CancelLoops", request)

    def _first_message(self, attempt: int) -> Requests:
        first = pb.ExecuteStreamRequest(
            session=self.connection.session, attempt=attempt, received=self._received
        )
        requests: Requests = queue.SimpleQueue()
        requests.put([first.SerializeToString()])
        return requests

    def _serve(self, requests: Requests) -> None:
        connection, pause = self.connection, 0.0
        for next_attempt in itertools.count(2):
            try:
                self._carry_or_ask_why(requests)
            except grpc.RpcError as failure:
                self._judge(failure)
            except ValueError:  # The channel was closed.
                pass
            with self._lock:
                had_resumed, self._requests = self._requests is not None, None
            requests.put(None)
            if connection.lost:
                return
            pause = 0 if had_resumed else 2 * pause + FIRST_PAUSE_SECONDS
            time.sleep(pause := min(pause, LONGEST_PAUSE_SECONDS))
            requests = self._first_message(next_attempt)

    def _carry_or_ask_why(self, requests: Requests) -> None:
        try:
            self._carry(requests)
        except grpc.RpcError as failure:
            if is_reset(failure):
                self.connection.invoke("KeepAlive", self.connection.session_field)
            raise

    def _carry(self, requests: Requests) -> None:
        connection, unacknowledged = self.connection, 0
        invoke: Any = connection.channel.stream_stream(SERVICE + "ExecuteStream")
        # Joined only when gRPC is ready, so that a batch which waits is held once.
        messages = map(b"".join, iter(requests.get, None))
        for message in invoke(messages, metadata=connection.metadata):
            response = pb.ExecuteStreamResponse.FromString(message)
            if response.HasField("result"):
                self._received += 1
                self._take(response)
                unacknowledged += len(message)
                if unacknowledged >= ACKNOWLEDGE_BYTES:
                    requests.put([_wire.received(self._received)])
                    unacknowledged = 0
            elif response.HasField("resumed"):
                self._resume(requests, response.resumed.sequence)
            else:
                running = self._tickets.get(response.progress.sequence)
                if running and (watch := self.watches.get(running)):
                    watch.take(response.progress)

    def _resume(self, requests: Requests, last_read: int) -> None:
        with self._lock:
            for ticket in self.unanswered():
                if ticket.sequence > last_read:
                    requests.put(ticket.request(self._received))
            self._requests = requests
        self.connection.outage.end()

    def _judge(self, failure: grpc.RpcError) -> None:
        """Only after a cut is another call worth trying."""
        connection = self.connection
        error = connection.translate(failure)
        if is_cut(failure):
            connection.outage.begin(error)
        elif is_drain(failure):
            connection.lose(str(error))
        else:
            connection.lose(f"the daemon at {connection.address} ended its stream ({error})")

    def _take(self, answer: pb.ExecuteStreamResponse) -> None:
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
            for handles in ticket.released:  # They are still live, so a later batch takes them.
                self.refused_releases += len(handles)
                ticket.lane.released.extend(handles)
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
        ticket.has_succeeded = self.last_failed != ticket.sequence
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
