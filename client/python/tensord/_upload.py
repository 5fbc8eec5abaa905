"""One tensor's way to the daemon, over as many calls as cuts make it take."""

from __future__ import annotations

import math
import queue
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import grpc

from . import _protocol as pb
from . import _ring, _wire
from ._errors import Error
from ._lane import Value
from ._outage import Patience, is_reset
from ._progress import Progress
from ._shield import IsAwaited

if TYPE_CHECKING:
    from ._connection import Connection, Source

CHUNK_BYTES = 1 << 20


class Upload:
    """Send it once. One that fails is cancelled, or the daemon would wait for the rest."""

    def __init__(self, connection: Connection, id: int, value: Value, data: Source) -> None:
        self._connection = connection
        self._header = pb.UploadHeader(
            session=connection.session,
            handle=_wire.handle_number(value.handle),
            type=value.type.to_message(),
            device=value.type.device,
            id=id,
            ring=connection.wants_ring(len(data)),
        )
        # Even after Ctrl-C, its release must not overtake the header.
        self._value: Value | None = value
        self._data = data
        self._patience: Patience = connection.patience()
        self._progress = Progress("uploading")
        self._counted = 0  # Towards the progress.
        self._received = 0  # By the daemon, when it last said.
        self._is_awaited: IsAwaited = lambda: True
        self._on_reserved: Callable[[], None] = lambda: None
        self._await_turn: Callable[[], None] = lambda: None
        # gRPC's thread for a broken call may still be reading, and a file has one position.
        self._reading = threading.Lock()
        self._reader = 0  # The attempt that may.
        self._unreadable: list[Exception] = []

    def send(self, progress: Progress) -> None:
        def run(is_awaited: IsAwaited) -> None:
            self._progress, self._is_awaited = progress, is_awaited
            self._run()

        self._connection.shield.run(run, progress)

    def send_reserving(
        self, on_reserved: Callable[[], None], await_turn: Callable[[], None]
    ) -> None:
        """Calls `on_reserved` once batches may use the handle, and `await_turn` before any byte.

        It is not shielded, so keep it off the main thread.
        """
        self._header.reserve = True
        self._on_reserved, self._await_turn = on_reserved, await_turn
        self._run()

    def _run(self) -> None:
        try:
            self._connection.repeat(self._attempt, self._patience, self._is_awaited)
        except Error:
            request = pb.CancelUploadRequest(session=self._header.session, id=self._header.id)
            self._connection.tell("CancelUpload", request.SerializeToString(), self._value)
            if self._unreadable:
                raise self._unreadable.pop() from None
            raise
        finally:
            self._value = None

    def _attempt(self) -> None:
        try:
            if not self._call():
                self._call()
        except grpc.RpcError as failure:
            if not (is_reset(failure) and self._has_ended()):
                raise

    def _has_ended(self) -> bool:
        """Asks with the header alone, and raises what the daemon has against the upload."""
        self._header.attempt += 1
        self._header.ring = False
        request = pb.UploadRequest(header=self._header)
        try:
            self._connection.invoke("Upload", request.SerializeToString())
        except grpc.RpcError as failure:
            if failure.code() != grpc.StatusCode.FAILED_PRECONDITION:
                raise
            return False
        return True

    def _call(self) -> bool:
        """False if it was given a ring, and that broke."""
        self._header.attempt += 1
        attempt = self._reader = self._header.attempt
        starts: queue.SimpleQueue[int] = queue.SimpleQueue()
        if attempt == 1 and not self._header.ring:
            starts.put(0)
        header = pb.UploadRequest(header=self._header).SerializeToString()
        try:
            call: Any = self._connection.start_upload(self._requests(header, attempt, starts))
            metadata = dict(call.initial_metadata() or ())
            if (received := metadata.get("tensord-received")) is not None:
                offer = metadata.get(_ring.HEADER)
                if offer is None:
                    starts.put(int(received))
                self._on_accepted(int(received))
                if offer is not None:
                    if not self._send_by_ring(offer, int(received)):
                        call.cancel()
                        return False
                    starts.put(len(self._data))
            call.result()
            return True
        finally:
            with self._reading:
                self._reader = 0
            starts.put(len(self._data))

    def _send_by_ring(self, offer: str, start: int) -> bool:
        def advance(size: int) -> bool:
            self._progress.done += size
            self._counted += size
            return self._is_awaited()

        self._header.ring = False
        self._await_turn()
        try:
            with self._connection.trying_ring():
                _ring.send(offer, self._data, start, advance)
                return True
        except Exception as error:
            self._unreadable.append(error)
            raise Error("the upload's bytes cannot be read") from None
        return False

    def _on_accepted(self, received: int) -> None:
        if received > self._received:
            self._received = received
            self._patience.renew()
        if self._header.reserve:
            self._value = None
            self._patience.timeout = math.inf  # Batches wait for it now, and their waits can raise.
            self._on_reserved()

    def _requests(
        self, header: bytes, attempt: int, starts: queue.SimpleQueue[int]
    ) -> Iterator[bytes]:
        yield header
        self._await_turn()
        position = starts.get()
        try:
            chunks = _chunks(self._data, position)
            while self._is_awaited():
                with self._reading:
                    if self._reader != attempt or (chunk := next(chunks, None)) is None:
                        return
                    position = min(position + CHUNK_BYTES, len(self._data))
                    self._progress.done += position - self._counted
                    self._counted = position
                yield chunk
        except Exception as error:  # gRPC would log it, and raise one of its own.
            self._unreadable.append(error)


def _chunks(data: Source, start: int) -> Iterator[bytes]:
    for at in range(start, len(data), CHUNK_BYTES):
        yield _wire.field(1, data[at : at + CHUNK_BYTES])
