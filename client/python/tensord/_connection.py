"""One session's calls to the daemon. No gRPC error gets past this layer."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from . import _protocol as pb
from . import _wire
from ._credentials import Credentials
from ._dtypes import TensorType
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
from ._lane import Value
from ._progress import Progress
from ._shield import IsAwaited, Shield

SERVICE = "/tensord.v1.TensorService/"
CHUNK_BYTES = 1 << 20
CONNECT_SECONDS = 10.0
CLOSE_SECONDS = 2.0

_RESERVED = ("tensord-reserved", "1")
_UNREACHABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)

Response = TypeVar("Response", bound=Message)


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
    ) -> None:
        self.address = endpoint.address
        self.session = ""
        self.lost: SessionLostError | None = None  # Why the session ended, once it has.
        self.is_down = False  # An attempt to reconnect has failed, and more are being made.
        self.when_lost: list[Callable[[], None]] = []  # Called on any thread; they take no lock.
        self._token_refusal = credentials.refusal
        self.metadata = (
            ("authorization", f"Bearer {credentials.token}".strip()),
            ("tensord-route", os.urandom(8).hex()),
        )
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
        self.end(SessionLostError(CLOSED))
        with contextlib.suppress(grpc.RpcError):  # The lease frees what this does not.
            close: Any = self.channel.unary_unary(SERVICE + "CloseSession")
            close(self.session_field, metadata=self.metadata, timeout=CLOSE_SECONDS)
        self.channel.close()

    def call(
        self, method: str, request: bytes, response: type[Response], **options: Any
    ) -> Response:
        def ask(_: IsAwaited) -> Response:
            with self.translating():
                invoke: Any = self.channel.unary_unary(SERVICE + method)
                return response.FromString(invoke(request, metadata=self.metadata, **options))

        return self.shield.run(ask)

    def upload(self, value: Value, data: Source, progress: Progress) -> None:
        """Even after Ctrl-C it holds the value, whose release must not overtake the call."""

        unreadable: list[Exception] = []

        def requests(is_awaited: IsAwaited) -> Iterator[bytes]:
            yield self._upload_header(value.handle, value.type)
            try:
                for chunk in _chunks(data):
                    if not is_awaited():
                        return
                    yield chunk
                    progress.done += len(chunk)
            except Exception as error:  # gRPC would log it, and raise one of its own.
                unreadable.append(error)

        def send(is_awaited: IsAwaited) -> None:
            try:
                with self.translating():
                    invoke: Any = self.channel.stream_unary(SERVICE + "Upload")
                    invoke(requests(is_awaited), metadata=self.metadata)
            except Error:
                if unreadable:
                    raise unreadable.pop() from None
                raise

        self.shield.run(send, progress)

    def upload_reserving(
        self,
        handle: _wire.Handle,
        type: TensorType,
        data: memoryview,
        on_reserved: Callable[[], None],
        await_turn: Callable[[], None],
    ) -> None:
        """Calls `on_reserved` once batches may use the handle, and `await_turn` before any byte.

        It is not shielded, so keep it off the main thread.
        """

        def requests() -> Iterator[bytes]:
            yield self._upload_header(handle, type, reserve=True)
            await_turn()
            yield from _chunks(data)

        with self.translating():
            invoke: Any = self.channel.stream_unary(SERVICE + "Upload")
            call = invoke.future(requests(), metadata=self.metadata)
        if _RESERVED in (call.initial_metadata() or ()):
            on_reserved()
        if call.code() != grpc.StatusCode.OK:
            raise self.translate(call)

    def download(self, handle: _wire.Handle, into: Sink, progress: Progress) -> None:
        self.shield.run(lambda awaited: self._download(handle, into, progress, awaited), progress)

    def decode(self, error: pb.Error, context: str = "") -> Error:
        """The exception for an error in a message. A lost device also ends the session."""
        if error.code == DATA_LOSS:
            return self._lose_device(error.message)
        return from_daemon(error, context)

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except grpc.RpcError as failure:
            raise self.translate(failure) from None
        except ValueError:
            self.check()  # gRPC's answer to a call on a channel that another thread closed.
            raise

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
        if code in _UNREACHABLE:
            # gRPC nests its causes, and the last is the one that tells.
            cause = details.rpartition(self.address + ": ")[2][:160]
            trust = "with TLS, and does each side trust the other's certificate"
            mode = trust if self._tls else "without TLS"
            return UnavailableError(f"cannot reach {daemon} ({cause}); is it running, {mode}?")
        return from_daemon(pb.Error(code=code.value[0], message=details))

    def _download(
        self, handle: _wire.Handle, into: Sink, progress: Progress, is_awaited: IsAwaited
    ) -> None:
        request = pb.DownloadRequest(session=self.session, handle=_wire.handle_number(handle))
        filled = 0
        # Once glibc has freed a block this large, it keeps the pages of gRPC's buffers between
        # chunks. Faulting them in each time would halve the speed. The block is never touched.
        bytes(16 << 20)
        with self.translating():
            invoke: Any = self.channel.unary_stream(SERVICE + "Download")
            call = invoke(request.SerializeToString(), metadata=self.metadata)
            try:
                for message in call:
                    if progress.abandoned or not is_awaited():
                        return
                    chunk = _wire.chunk_of(message)
                    if chunk is not None:
                        into[filled : filled + len(chunk)] = chunk
                        filled += len(chunk)
                        progress.done += len(chunk)
                    elif (part := pb.DownloadResponse.FromString(message)).HasField("error"):
                        raise self.decode(part.error)
            finally:
                call.cancel()
        if filled != len(into):
            raise Error(f"the daemon sent {filled} of a tensor's {len(into)} bytes")

    def _lose_device(self, cause: str) -> Error:
        return self.end(
            DeviceLostError(
                f"the daemon at {self.address} lost a device ({cause}); "
                "connect again once it has restarted, and remake the arrays"
            )
        )

    def _upload_header(
        self, handle: _wire.Handle, type: TensorType, reserve: bool = False
    ) -> bytes:
        header = pb.UploadHeader(
            session=self.session,
            handle=_wire.handle_number(handle),
            type=type.to_message(),
            device=type.device,
            reserve=reserve,
        )
        return pb.UploadRequest(header=header).SerializeToString()


def _chunks(data: Source) -> Iterator[bytes]:
    for start in range(0, len(data), CHUNK_BYTES):
        yield _wire.field(1, data[start : start + CHUNK_BYTES])
