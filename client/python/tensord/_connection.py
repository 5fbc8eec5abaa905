"""One session's calls to the daemon. No gRPC error gets past this layer."""

import contextlib
import functools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from . import _protocol as pb
from . import _ring, _wire
from ._credentials import Credentials
from ._endpoint import Endpoint
from ._errors import (
    CLOSED,
    DATA_LOSS,
    AuthenticationError,
    DeviceLostError,
    Error,
    SessionLostError,
    UnavailableError,
    copy_of,
    from_daemon,
)
from ._latch import Latch
from ._outage import TICK_SECONDS, Outage, Patience, is_cut, is_drain
from ._private_daemon import PrivateDaemon
from ._progress import Progress
from ._shield import IsAwaited, Shield

SERVICE = "/tensord.v1.TensorService/"
CONNECT_SECONDS = 10.0
CLOSE_SECONDS = 2.0
CLOSE_TRIES = 8
CLOSE_PAUSE_SECONDS = 0.05
TELL_SECONDS = 2.0

Response = TypeVar("Response", bound=Message)
Result = TypeVar("Result")


class Source(Protocol):
    """A tensor's bytes, in memory or in a file."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> memoryview: ...


class Sink(Protocol):
    """Room for a tensor's bytes, in memory or in a file."""

    def __len__(self) -> int: ...
    def __setitem__(self, span: slice, data: bytes | memoryview, /) -> None: ...


class Connection:
    """Opens a session. Safe among threads."""

    def __init__(
        self,
        endpoint: Endpoint,
        credentials: Credentials,
        lease_ms: int,
        device: str,
        tf32: bool,
        reconnect_timeout: float,
    ) -> None:
        self.address = endpoint.address
        self.session = ""
        self.lost: SessionLostError | None = None  # Why the session ended, once it has.
        self.outage = Outage(reconnect_timeout)
        self.private_daemon: PrivateDaemon | None = None
        self.when_lost: list[Callable[[], None]] = []  # Called on any thread; they take no lock.
        self._token_refusal = credentials.refusal
        self.metadata = (
            ("authorization", f"Bearer {credentials.token}".strip()),
            ("tensord-route", os.urandom(8).hex()),
        )
        self._shares_memory = endpoint.is_local and sys.platform == "linux"
        self._has_shared_memory = False
        self._tls = credentials.tls is not None
        self.channel = endpoint.open_channel(credentials.tls)
        self.shield = Shield(self.check)
        self.when_lost.append(self.shield.stop)
        try:
            self.registry = self.call("ListOps", b"", pb.ListOpsResponse, timeout=CONNECT_SECONDS)
            request = pb.OpenSessionRequest(lease_ms=lease_ms, device=device, tf32=tf32)
            self.opened = self.call(
                "OpenSession",
                request.SerializeToString(),
                pb.OpenSessionResponse,
                timeout=CONNECT_SECONDS,
            )
        except BaseException:
            self.shield.stop()
            self.channel.close()
            raise
        self.session = self.opened.session
        # Every request that names a session does so in its first field.
        self.session_field = _wire.field(1, self.session.encode())

    def check(self) -> None:
        if self.lost:
            raise copy_of(self.lost)

    def end(self, cause: SessionLostError) -> Error:
        """Returns the first cause that was given, which every later use raises too."""
        self.lost = self.lost or cause
        for notify in self.when_lost:
            notify()
        return copy_of(self.lost)

    def lose(self, reason: str) -> Error:
        return self.end(
            SessionLostError(f"session lost: {reason}; connect again and remake its arrays")
        )

    def close(self) -> None:
        """Tries only briefly: the lease frees what this does not."""
        tries = 1 if self.lost else CLOSE_TRIES
        self.end(SessionLostError(CLOSED))
        close: Any = self.channel.unary_unary(SERVICE + "CloseSession")
        for tries_left in reversed(range(tries)):
            try:
                close(self.session_field, metadata=self.metadata, timeout=CLOSE_SECONDS)
            except grpc.RpcError as failure:
                if tries_left and is_cut(failure):
                    time.sleep(CLOSE_PAUSE_SECONDS)
                    continue
            break
        self.channel.close()

    def call(
        self, method: str, request: bytes, response: type[Response], **options: Any
    ) -> Response:
        """It is repeated after a cut, so the daemon may get it twice."""

        def ask() -> Response:
            return response.FromString(self.invoke(method, request, **options))

        return self.shield.run(lambda awaited: self.repeat(ask, self.patience(), awaited))

    def tell(self, method: str, request: bytes, holding: object = None) -> None:
        """Sees a call through however long the daemon is away, but waits for it only briefly."""
        told, held = Latch(), [holding]

        def run() -> None:
            with contextlib.suppress(Error):
                self.repeat(lambda: self.invoke(method, request), self.patience(math.inf))
            held.clear()
            told.open()

        def start(_: IsAwaited) -> None:  # Ctrl-C in here could leave the thread stuck.
            threading.Thread(target=run, name="tensord-tell", daemon=True).start()

        with contextlib.suppress(Error):
            self.shield.run(start)
            told.wait(0 if self.outage.cause else TELL_SECONDS)

    def repeat(
        self, attempt: Callable[[], Result], patience: Patience, awaited: IsAwaited = lambda: True
    ) -> Result:
        """Until no cut breaks it. It is not shielded, so keep it off the main thread."""
        cause = self.outage.cause
        while True:
            self.check()
            if cause is not None:
                if not awaited():
                    raise copy_of(cause)
                patience.pause(cause)
            if cause := self.outage.cause:
                continue
            try:
                return attempt()
            except grpc.RpcError as failure:
                cause = self.translate(failure)
                if self.lost or not (self.session and is_cut(failure)):
                    break
            except ValueError:
                self.check()  # gRPC's answer to a call on a channel that another thread closed.
                raise
        raise copy_of(cause)

    def wait(self, latch: Latch) -> None:
        """For something that needs the daemon, unless that stays out of reach."""
        if not latch.wait(TICK_SECONDS):
            patience = self.patience()
            while not latch.wait(TICK_SECONDS):
                patience.tick()

    def patience(self, timeout: float | None = None) -> Patience:
        return Patience(self.outage, timeout)

    def wants_ring(self, size: int) -> bool:
        return self._shares_memory and size >= _ring.LEAST_BYTES

    @contextlib.contextmanager
    def trying_ring(self) -> Iterator[None]:
        """The block ends early if its ring breaks."""
        try:
            yield
            self._has_shared_memory = True
        except (_ring.OutOfReachError, _ring.BrokenRingError) as error:
            if isinstance(error, _ring.OutOfReachError):
                self._shares_memory = self._has_shared_memory  # A cut closes the socket too.
            error.__traceback__ = None  # Its frames form a cycle, which would keep the tensor.

    def invoke(self, method: str, request: bytes, **options: Any) -> bytes:
        """One attempt, which raises gRPC's own errors."""
        invoke: Any = self.channel.unary_unary(_path(method))
        answer: bytes = invoke(request, metadata=self.metadata, **options)
        return answer

    def start_upload(self, requests: Iterator[bytes]) -> Any:
        invoke: Any = self.channel.stream_unary(SERVICE + "Upload")
        return invoke.future(requests, metadata=self.metadata)

    def download(self, handle: _wire.Handle, into: Sink, progress: Progress) -> None:
        request = pb.DownloadRequest(
            session=self.session,
            handle=_wire.handle_number(handle),
            ring=self.wants_ring(len(into)),
        )

        def receive(awaited: IsAwaited) -> None:
            def is_wanted() -> bool:
                return awaited() and not progress.abandoned

            patience = self.patience()
            attempt = functools.partial(
                self._download, request, into, progress, patience, is_wanted
            )
            self.repeat(attempt, patience, is_wanted)

        self.shield.run(receive, progress)

    def decode(self, error: pb.Error, context: str = "") -> Error:
        """The exception for an error in a message. A lost device also ends the session."""
        if error.code == DATA_LOSS:
            return self._lose_device(error.message)
        return from_daemon(error, context)

    def translate(self, failure: grpc.RpcError) -> Error:
        code, details = failure.code(), failure.details() or ""
        daemon = f"the daemon at {self.address}"
        if code == grpc.StatusCode.DATA_LOSS:
            return self._lose_device(details)
        if self.lost or code == grpc.StatusCode.NOT_FOUND:
            return self.lose(f"its lease ran out, or {daemon} restarted")
        if code == grpc.StatusCode.UNAUTHENTICATED:
            if self.session:
                return self.lose(
                    f"{daemon} no longer takes its token, as after a restart or a reload"
                )
            return AuthenticationError(f"{daemon} {self._token_refusal}")
        if is_drain(failure):
            return UnavailableError(f"{daemon} is shutting down")
        if self.private_daemon is not None and (status := self.private_daemon.exit_status()):
            return self.lose(f"its private daemon {status}")
        if is_cut(failure) or code == grpc.StatusCode.DEADLINE_EXCEEDED:
            # gRPC nests its causes, and the last is the one that tells.
            cause = details.rpartition(self.address + ": ")[2][:160]
            trust = "with TLS, and does each side trust the other's certificate"
            mode = trust if self._tls else "without TLS"
            return UnavailableError(f"cannot reach {daemon} ({cause}); is it running, {mode}?")
        return from_daemon(pb.Error(code=code.value[0], message=details))

    def _download(
        self,
        request: pb.DownloadRequest,
        into: Sink,
        progress: Progress,
        patience: Patience,
        is_wanted: IsAwaited,
    ) -> None:
        """From the request's offset, which it advances."""
        # Once glibc has freed a block this large, it keeps the pages of gRPC's buffers between
        # chunks. Faulting them in each time would halve the speed. The block is never touched.
        bytes(16 << 20)
        invoke: Any = self.channel.unary_stream(SERVICE + "Download")
        call = invoke(request.SerializeToString(), metadata=self.metadata)
        try:
            if request.ring and (offer := dict(call.initial_metadata() or ()).get(_ring.HEADER)):
                request.ring = False
                if (
                    self._receive_by_ring(call, offer, request.offset, into, progress, is_wanted)
                    or not is_wanted()
                ):
                    return
                call.cancel()
                call = invoke(request.SerializeToString(), metadata=self.metadata)
            for message in call:
                if not is_wanted():
                    return
                chunk = _wire.chunk_of(message)
                if chunk is not None:
                    into[request.offset : request.offset + len(chunk)] = chunk
                    request.offset += len(chunk)
                    progress.done += len(chunk)
                    patience.renew()
                elif (part := pb.DownloadResponse.FromString(message)).HasField("error"):
                    raise self.decode(part.error)
        finally:
            call.cancel()
        if request.offset != len(into):
            raise Error(f"the daemon sent {request.offset} of a tensor's {len(into)} bytes")

    def _receive_by_ring(
        self,
        call: Any,
        offer: str,
        start: int,
        into: Sink,
        progress: Progress,
        is_wanted: IsAwaited,
    ) -> bool:
        """All of it, or else none counts."""
        before = progress.done

        def advance(size: int) -> bool:
            progress.done += size
            return is_wanted()

        with contextlib.suppress(grpc.RpcError), self.trying_ring():
            _ring.receive(offer, into, start, advance)
            for _ in call:
                pass
            return True
        progress.done = before
        return False

    def _lose_device(self, cause: str) -> Error:
        return self.end(
            DeviceLostError(
                f"the daemon at {self.address} lost a device ({cause}); "
                "connect again once it has restarted, and remake the arrays"
            )
        )


def _path(method: str) -> str:
    """Of a method of TensorService, or of one such as "NameService/Lookup"."""
    return f"/tensord.v1.{method}" if "/" in method else SERVICE + method
