"""The ordered stream of batches, which also keeps the session's lease from running."""

import collections
import contextlib
import queue
import threading
import time
from typing import Any

import grpc

from . import _protocol as pb
from . import _wire
from ._connection import SERVICE, Connection
from ._errors import Error, from_daemon

RECONNECT_SECONDS = 3.0
RETRY_PAUSE_SECONDS = 0.05


class BatchStream:
    """Use it from one thread at a time. Interrupting a wait loses nothing.

    A thread of its own takes the answers, and reopens the stream if it drops while idle.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._lock = threading.Lock()  # Orders sending against the stream's end.
        self._requests: queue.SimpleQueue[bytes | None] | None = None  # None while it is down.
        self._progress: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.sent = 0
        self._answered = 0
        self.last_result = pb.BatchResult()
        # Failures that no handle holds, each with its context.
        self._unreported: collections.deque[tuple[pb.Error, str]] = collections.deque()
        self._open()

    @property
    def unanswered(self) -> int:
        return self.sent - self._answered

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
            self._open()

    def send(self, batch: bytes) -> None:
        request = _wire.field(2, _wire.sequence(self.sent + 1) + batch)
        with self._lock:
            if self._requests is None:
                raise self._lose_batch()
            self.sent += 1
            self._requests.put(request)

    def wait(self, leaving: int = 0) -> None:
        """Returns once at most `leaving` batches are unanswered."""
        while self.sent - self._answered > leaving:
            self.connection.check()
            self._progress.get()
        self.connection.check()  # Closing a session answers its batches, with failures.

    def report_failures(self) -> None:
        """Raises, once, for the updates that failed and the batches that were refused."""
        if self._unreported:
            failures = [self._unreported.popleft() for _ in range(len(self._unreported))]
            error, context = failures[0]
            others = f"(the first of {len(failures)} failures) " if len(failures) > 1 else ""
            raise from_daemon(error, others + context)

    def _open(self) -> None:
        connection = self.connection
        with self._lock, connection.translating():
            if self._requests is not None:
                return
            requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
            requests.put(connection.session_field)
            invoke: Any = connection.channel.stream_stream(SERVICE + "ExecuteStream")
            call = invoke(iter(requests.get, None), metadata=connection.metadata)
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
            if self.unanswered:
                self._lose_batch()
        self._progress.put(None)
        while self._requests is None and not self.connection.lost:
            time.sleep(RETRY_PAUSE_SECONDS)
            with contextlib.suppress(Error):
                self.ensure_open()

    def _take(self, answer: pb.ExecuteStreamResponse) -> None:
        result = answer.result
        if answer.HasField("refusal"):
            self._unreported.append((answer.refusal, "the daemon refused a batch: "))
        for failure in result.failures:
            if failure.update_lost:
                context = "a write failed, and its array keeps the old value: "
                self._unreported.append((failure.error, context))
        self.last_result = result
        self._answered = result.sequence
        if self._progress.empty():
            self._progress.put(None)

    def _lose_batch(self) -> Error:
        address = self.connection.address
        return self.connection.lose(f"the connection to {address} dropped with work under way")
