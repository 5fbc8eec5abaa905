"""Moves bytes to and from the daemon, at once or in the background."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from . import _protocol as pb
from . import _wire
from ._dtypes import TensorType
from ._errors import Error, ResourceExhaustedError, copy_of
from ._future import TransferFuture
from ._lane import Failure, Lane, Transfer, TransferList, Value, tracing
from ._latch import Latch
from ._progress import Progress
from ._scheduler import Reader, Scheduler
from ._shield import IsAwaited
from ._upload import Upload

if TYPE_CHECKING:
    from ._array import Array
    from ._connection import Sink, Source

MAX_INLINE_BYTES = 1 << 20
# Under way for each stream and direction. Each takes threads, and one alone may be of any size.
MAX_TRANSFERS = 4
MAX_TRANSFER_BYTES = 256 << 20
STOP_SECONDS = 2.0

Result = TypeVar("Result")
# Says where a download goes, once the daemon has told any side that depends on data.
Room: TypeAlias = Callable[[TensorType], "Sink"]


class Transfers:
    def __init__(self, scheduler: Scheduler) -> None:
        self.bytes_uploaded = 0
        self.bytes_downloaded = 0
        self._scheduler = scheduler
        self._connection = scheduler.connection
        self._upload_ids = itertools.count(1)
        self._max_fetch_bytes = scheduler.connection.opened.limits.max_fetch_bytes
        self._max_outputs = scheduler.connection.opened.limits.max_outputs_per_batch

    def upload(self, lane: Lane, type: TensorType, data: Source, progress: Progress) -> Value:
        """`data` may change as soon as this returns."""
        if type.nbytes <= MAX_INLINE_BYTES:
            value = self.upload_inline(lane, type, data[:])
            progress.done += type.nbytes
            return value
        if lane.is_trace and (trace := tracing.trace):
            return trace.constant(lambda: self.upload(trace.root, type, data, progress))
        self._scheduler.make_room(lane)
        value = Value(lane, type)
        self._define(value, lambda: self._new_upload(value, data).send(progress))
        self.bytes_uploaded += type.nbytes
        return value

    def upload_inline(self, lane: Lane, type: TensorType, data: bytes | memoryview) -> Value:
        """As an input of the lane's next batch."""
        if lane.is_trace and (trace := tracing.trace):
            key = type, bytes(data)
            return trace.constant(lambda: self.upload_inline(trace.root, type, data), key)
        self._scheduler.make_room(lane)
        value = Value(lane, type)
        self._scheduler.append(lane, _wire.input_entry(value.handle, type, data), (), (value,))
        self.bytes_uploaded += type.nbytes
        return value

    def upload_async(self, lane: Lane, type: TensorType, take: Callable[[], memoryview]) -> Value:
        """Calls `take` once there is room. Those bytes must stay as they are until a sync."""
        if type.nbytes <= MAX_INLINE_BYTES or lane.is_trace:
            return self.upload(lane, type, take(), Progress("uploading"))
        self._scheduler.make_room(lane)
        self._await_room(lane.uploads, type.nbytes)
        value, data = Value(lane, type), take()
        self._define(value, lambda: self._start_upload(value, data))
        self.bytes_uploaded += type.nbytes
        return value

    def download(
        self, x: Array, room: Room, progress: Progress, measuring: Sequence[Value] = ()
    ) -> None:
        """Learns the unknown sides among `measuring` too, as far as one answer can tell them."""
        download = _Download(self, x, room, progress)
        unknown = [one for one in measuring if not one.type.is_known][: self._max_outputs - 1]
        describes = b"".join(_wire.describe(one.handle) for one in unknown)
        outputs = self._scheduler.exchange(
            [x._stored, *unknown], lambda: download.ask() + describes
        )
        download.receive(outputs)
        for value, output in zip(unknown, outputs[1:], strict=True):
            self._scheduler.learn(value, output)

    def peek(self, lane: Lane, x: Array, room: Room, progress: Progress) -> Callable[[], object]:
        """`download`, but failed writes are raised by what it returns, which does not wait.

        Unless that is called, they stay for the next read.
        """
        scheduler, download = self._scheduler, _Download(self, x, room, progress)
        ticket = scheduler.request(lane, [x._stored], download.ask)
        scheduler.round_trips += 1
        download.receive(scheduler.receive(ticket, _Bystander(lane, [x._stored])))
        reader = Reader(lane, [x._stored])

        def report() -> None:
            reader.thread = threading.current_thread()
            scheduler.receive(ticket, reader, last=ticket.sequence)

        return report

    def download_async(
        self, lane: Lane, x: Array, room: Room, finish: Callable[[], Result]
    ) -> Future[Result]:
        """The future gets what `finish` returns once the room is filled."""
        download = _Download(self, x, room, Progress("downloading"))
        size = x._type.nbytes if x._type.is_known else 0
        self._await_room(lane.downloads, size)
        ticket = self._scheduler.request(lane, [x._stored], download.ask)
        reader = Reader(lane, [x._stored])
        future: TransferFuture[Result] = TransferFuture()

        def run() -> None:
            try:
                outputs = self._scheduler.receive(ticket, reader, last=ticket.sequence)
                download.receive(outputs, waited_for=False)
                result = finish()
            except Exception as error:
                download.drop()
                future.set_exception(copy_of(error) if isinstance(error, Error) else error)
            else:
                future.set_result(result)

        self._start(lane.downloads, run, size, future.ended)
        return future

    def await_end(self) -> None:
        """Call once the connection is closed, which fails whatever is under way."""
        deadline = time.monotonic() + STOP_SECONDS
        for lane in self._scheduler.lanes:
            for transfer in lane.transfers:
                transfer.thread.join(deadline - time.monotonic())

    def _new_upload(self, value: Value, data: Source) -> Upload:
        return Upload(self._connection, next(self._upload_ids), value, data)

    def _define(self, value: Value, upload: Callable[[], None]) -> None:
        """An upload overtakes the batches, and may need the memory that they are to free."""
        scheduler = self._scheduler
        value.batch = 0
        scheduler.admit_upload(value.lane, value.type.nbytes)
        overtaking = scheduler.may_free_memory()
        scheduler.round_trips += 1
        try:
            return upload()
        except ResourceExhaustedError:
            if not overtaking:
                raise
        scheduler.settle(scheduler.lanes)
        scheduler.round_trips += 2
        upload()

    def _start_upload(self, value: Value, data: memoryview) -> None:
        """Returns once the handle is reserved."""
        lane, upload = value.lane, self._new_upload(value, data)
        refusals: list[Error] = []
        earlier, answered, ended = lane.uploads.under_way(), Latch(), Latch()

        def on_reserved() -> None:
            if not answered.is_open:
                answered.open()

        def await_turn() -> None:
            # Side by side, a stream's uploads would all end late, and no work could start early.
            for transfer in earlier:
                transfer.ended.wait()

        def run() -> None:
            try:
                upload.send_reserving(on_reserved, await_turn)
            except Error as error:
                if not answered.is_open:
                    refusals.append(copy_of(error))
                else:
                    lane.failures.append(Failure(copy_of(error, "an upload failed: ")))
            finally:
                on_reserved()
                ended.open()

        self._start(lane.uploads, run, value.type.nbytes, ended)
        answered.wait()
        if refusals:
            raise copy_of(refusals[0])

    def _start(
        self, transfers: TransferList, run: Callable[[], None], size: int, ended: Latch
    ) -> None:
        def start(_: IsAwaited) -> None:  # Ctrl-C in here could leave the thread stuck.
            # Not an executor's thread, for which the interpreter would wait at exit.
            thread = threading.Thread(target=run, name="tensord-transfer", daemon=True)
            thread.start()
            transfers.add(Transfer(size, thread, ended))

        self._connection.shield.run(start)

    def _await_room(self, transfers: TransferList, size: int) -> None:
        while busy := transfers.under_way():
            total = size + sum(one.size for one in busy)
            if len(busy) < MAX_TRANSFERS and total <= MAX_TRANSFER_BYTES:
                return
            self._scheduler.round_trips += 1
            self._connection.wait(busy[0].ended)


class _Bystander(Reader):
    """Waits as a reader does, but leaves failed writes for another to raise."""

    __slots__ = ()

    def is_told_of(self, lane: Lane, failure: Failure, missing: frozenset[Failure]) -> bool:
        return False


class _Download:
    """A small array comes in a batch's answer, memory allowing. Any other follows in a call."""

    def __init__(self, transfers: Transfers, x: Array, room: Room, progress: Progress) -> None:
        transfers._connection.check()
        self._transfers = transfers
        self._scheduler = transfers._scheduler
        self._room = room
        self._progress = progress
        self._x: Array | None = x
        self._value: Value | None = None
        self._handle = b""
        self._type = x._type

    def ask(self) -> bytes:
        assert self._x is not None
        value, self._x = self._x._read(), None
        self._scheduler.borrow(self._scheduler.current.lane, [value])  # A write may have come.
        type = self._type = value.type
        self._handle = value.handle
        if type.is_known and type.nbytes <= self._transfers._max_fetch_bytes:
            return _wire.fetch(value.handle)  # A temporary dies here, and so is never stored.
        self._value = value
        # The daemon answers a fetch that is too large as it does a description.
        return _wire.describe(value.handle) if type.is_known else _wire.fetch(value.handle)

    def receive(self, outputs: Sequence[pb.Output], waited_for: bool = True) -> None:
        if not outputs:
            raise Error("the daemon refused the batch of this download; a sync says why")
        output = outputs[0]
        if self._value is not None and not self._type.is_known:
            self._scheduler.learn(self._value, output)
            self._type = self._value.type
        into = self._room(self._type)
        if output.HasField("tensor"):
            into[:] = output.tensor.data
            self._progress.done += len(into)
        else:
            self._scheduler.round_trips += waited_for
            self._scheduler.connection.download(self._handle, into, self._progress)
        self.drop()
        if not self._progress.abandoned:
            self._transfers.bytes_downloaded += self._type.nbytes

    def drop(self) -> None:
        """Lets the tensor be released."""
        self._value = None
