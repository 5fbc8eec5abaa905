"""Sessions, and which of them is the default."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import warnings
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _protocol as pb
from ._attributes import as_bool
from ._devices import Device, device_name
from ._dtypes import DType, DTypeLike
from ._errors import CLOSED, Error, InvalidTypeError, InvalidValueError, SessionLostError
from ._lane import tracing
from ._private_daemon import PrivateDaemon
from ._recorder import Recorder
from ._stats import Stats, stats_of
from ._stream import Stream, download_on, upload_on

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from concurrent.futures import Future

    from ._array import Array, ArrayLike
    from ._names import NameInfo

RECONNECT_SECONDS = 30.0

_FORKED = (
    "gRPC does not survive fork(), and the parent had connected; "
    "use multiprocessing's 'spawn' start method, or connect only after forking"
)

_open_sessions: list[Session] = []  # Oldest first.
_connecting = threading.Lock()
_has_connected = False
_forked = False


class Session:
    """Owns arrays on one daemon. Made by `connect` or `local`; safe to share among threads."""

    def __init__(self, recorder: Recorder) -> None:
        self._connection = recorder.connection
        self._recorder = recorder
        self._scheduler = recorder.scheduler
        self._thread = threading.current_thread()
        _open_sessions.append(self)

    @property
    def address(self) -> str:
        return self._connection.address

    @property
    def device(self) -> Device:
        """Where new arrays go unless `device=` says otherwise: "auto", or one of `devices()`."""
        return self._recorder.devices[self._recorder.devices.default]

    @property
    def dtype(self) -> DType:
        """What Python floats become, and what `zeros` and the like give by default."""
        return self._recorder.default_float

    def devices(self) -> list[Device]:
        """The daemon's devices, GPUs first, with their memory as it is now."""
        self._scheduler.round_trips += 1
        info = self._connection.call("GetInfo", b"", pb.GetInfoResponse)
        self._recorder.devices.refresh(info.devices)
        return [self._recorder.devices[one.name] for one in info.devices]

    def create_stream(self) -> Stream:
        """A stream whose work runs beside that of the session's others."""
        return Stream(self._scheduler.rent_lane())

    def upload_async(
        self, array: NDArray[Any], /, device: str | None = None, *, copy: bool = True
    ) -> Array:
        """`Stream.upload_async` on the calling thread's current stream."""
        return upload_on(self._scheduler.current.lane, array, device, copy)

    def download_async(self, x: Array, /) -> Future[NDArray[Any]]:
        """`Stream.download_async` on the calling thread's current stream."""
        return download_on(self._scheduler.current.lane, x)

    def flush(self) -> None:
        """Sends what is recorded on the calling thread's stream, without waiting for it."""
        self._scheduler.flush(self._scheduler.current.lane)

    def sync(self) -> None:
        """`Stream.sync` for every stream, the default one and closed ones included."""
        self._scheduler.sync(self._scheduler.lanes)

    def publish(
        self,
        name: str,
        x: ArrayLike | Callable[..., Any],
        persist: bool = False,
        shared: bool = False,
        *,
        pin: bool = False,
        arguments: Sequence[Any] | None = None,
        batch_axis: int | None = None,
    ) -> NameInfo:
        """Keeps x on the daemon as the next version of `name`, beyond this session.

        Args:
            name: Up to 255 bytes of any text but control characters.
            x: An array, as it is now; or a function, with the arrays that it captures.
            persist: It is on the daemon's disk when this returns, and outlives a restart.
            shared: Other tenants may look it up.
            pin: Its arrays stay on their GPU, however full that is.
            arguments: For a function: like those of its calls, which must have the same types.
            batch_axis: The function is traced for one entry along this axis of every argument and
                result. A call may bring any number, and calls that wait together run as one.
        """
        from . import _names  # It needs arrays, which need sessions.

        return _names.publish(self._recorder, name, x, persist, shared, pin, arguments, batch_axis)

    def lookup(self, name: str, *, owner: str | None = None) -> Any:
        """The current version of a name: an Array or a `PublishedFunction`. Nothing is copied.

        A write to the array changes only that array. `owner` is another tenant, which shares it.
        """
        from . import _names

        return _names.lookup(self._recorder, name, owner)

    def names(self) -> list[NameInfo]:
        """All that this tenant has published and that others share, by owner and name."""
        from . import _names

        return _names.list_all(self._recorder)

    def unpublish(self, name: str) -> None:
        """Deletes one of this tenant's names, and its file. Those who looked it up keep theirs."""
        from . import _names

        _names.unpublish(self._recorder, name)

    def stats(self) -> Stats:
        """The session's counters, once the work recorded so far has run. Not itself counted."""
        transfers = self._recorder.transfers
        return stats_of(
            self._ask_for_stats(reset=False),
            round_trips=self._scheduler.round_trips,
            bytes_uploaded=transfers.bytes_uploaded,
            bytes_downloaded=transfers.bytes_downloaded,
        )

    def reset_stats(self) -> None:
        """Waits as `stats` does, and counts again from 0. What the session holds now stays."""
        self._ask_for_stats(reset=True)
        transfers = self._recorder.transfers
        self._scheduler.round_trips = transfers.bytes_uploaded = transfers.bytes_downloaded = 0

    def profile(
        self, path: str | os.PathLike[str] = "tensord-profile.json"
    ) -> contextlib.AbstractContextManager[None]:
        """Writes a timeline of a `with` block's work, which Perfetto opens, unless that raises.

        It waits for all recorded work as the block begins and as it ends. One at a time.
        """
        from . import _profile

        return _profile.profiling(self._recorder, path)

    def close(self) -> None:
        """Frees the session's arrays and drops its unfinished work. Closing twice is harmless.

        It warns of a failed write that no read or sync has raised.
        """
        try:
            _open_sessions.remove(self)
        except ValueError:
            return
        self._connection.close()
        self._recorder.transfers.await_end()
        if daemon := self._connection.private_daemon:
            daemon.stop()
        failures = [one for lane in self._scheduler.lanes for one in lane.failures if one.writer]
        if failures:
            warnings.warn(str(failures[0].error), RuntimeWarning, stacklevel=2)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", ended" if self._connection.lost else ""
        return f"<tensord.Session on {self.device} at {self.address}{state}>"

    def _ask_for_stats(self, reset: bool) -> pb.GetStatsResponse:
        self._scheduler.settle(self._scheduler.lanes)
        request = pb.GetStatsRequest(session=self._connection.opened.session, reset=reset)
        return self._connection.call("GetStats", request.SerializeToString(), pb.GetStatsResponse)


def connect(
    address: str | None = None,
    device: str | None = None,
    dtype: DTypeLike | None = None,
    *,
    token: str | None = None,
    token_file: str | os.PathLike[str] | None = None,
    plaintext: bool = False,
    ca: str | os.PathLike[str] | None = None,
    client_cert: str | os.PathLike[str] | None = None,
    client_key: str | os.PathLike[str] | None = None,
    lease: float | None = None,
    reconnect_timeout: float = RECONNECT_SECONDS,
    optimize: bool = True,
    tf32: bool = False,
) -> Session:
    """Opens a session, which is the default one until it closes or another opens.

    Args:
        address: HOST:PORT or unix:PATH. By default TENSORD_ADDRESS, the config file's, or else
            127.0.0.1:7447.
        device: "auto" lets the daemon run each step on a GPU or the CPU. Any other name pins the
            work: "cpu", "cuda:1", or "cuda" for the least loaded of that kind. By default the
            config file's, or else the daemon's.
        dtype: The default floating dtype. By default the config file's, or else float32.
        token: By default TENSORD_TOKEN, the token file's, or else the one that a local daemon made.
        token_file: A file that holds the token. By default TENSORD_TOKEN_FILE, or else the config
            file's; so too for the next three, by TENSORD_CA and so on.
        ca: A PEM file of the certificates to trust, in place of the system's. Implies TLS.
        client_cert: A PEM file of the certificate to show a daemon that asks. Implies TLS.
        client_key: A PEM file of its private key.
        plaintext: Uses no TLS, which beyond loopback exposes the token.
        lease: How many seconds the arrays outlive a lost connection. By default, the daemon's.
        reconnect_timeout: For how many seconds a wait bears with a daemon that it cannot reach,
            before it raises UnavailableError. It may be math.inf.
        optimize: False runs every primitive as its own kernel, for debugging.
        tf32: Lets a GPU round the operands of float32 products to 10 bits of mantissa.
    """
    return _open(
        address,
        device,
        dtype,
        optimize,
        tf32,
        lease,
        reconnect_timeout,
        token=token,
        token_file=token_file,
        plaintext=plaintext,
        ca=ca,
        client_cert=client_cert,
        client_key=client_key,
    )


def local(
    *flags: str,
    device: str | None = None,
    dtype: DTypeLike | None = None,
    optimize: bool = True,
    tf32: bool = False,
) -> Session:
    """Starts a private daemon, `tensord` on PATH, with `flags`, and opens a session on it.

    The daemon ends with the session, or with this process. The other arguments are `connect`'s.
    """
    daemon = PrivateDaemon(flags)
    try:
        session = _open(
            daemon.address,
            device,
            dtype,
            optimize,
            tf32,
            ignoring=("address",),
            token=daemon.token,
            plaintext=True,
        )
    except BaseException:
        daemon.stop()
        raise
    session._connection.private_daemon = daemon
    return session


def _open(
    address: str | None,
    device: str | None,
    dtype: DTypeLike | None,
    optimize: bool,
    tf32: bool,
    lease: float | None = None,
    reconnect_timeout: float = RECONNECT_SECONDS,
    ignoring: tuple[str, ...] = (),
    **access: Any,
) -> Session:
    global _has_connected
    if _forked:
        raise Error(_FORKED)
    if lease is not None and not (isinstance(lease, (int, float)) and 0.001 <= lease < 2**53):
        raise InvalidValueError(f"lease must be a positive number of seconds, not {lease!r}")
    if not (isinstance(reconnect_timeout, (int, float)) and reconnect_timeout > 0):
        raise InvalidValueError(
            f"reconnect_timeout must be a positive number of seconds, not {reconnect_timeout!r}"
        )
    tf32 = as_bool("tf32", tf32)
    _has_connected = True
    # gRPC loads only now: it would add a quarter to the time of `import tensord`.
    from ._batch_stream import BatchStream
    from ._config import Config, default_float
    from ._connection import Connection
    from ._credentials import Credentials
    from ._endpoint import Endpoint

    config = Config(ignoring)
    address = address or os.environ.get("TENSORD_ADDRESS") or config.get("address", "127.0.0.1")
    floats = default_float(config.get("dtype", "float32") if dtype is None else dtype)
    name = device_name(config.get("device", "") if device is None else device)
    endpoint = Endpoint(address)
    credentials = Credentials(endpoint, config, **access)
    try:
        lease_ms = round((lease or 0) * 1000)
        connection = Connection(endpoint, credentials, lease_ms, name, tf32, reconnect_timeout)
    except InvalidValueError as error:
        # Only the daemon knows whether it has the file's device, and its refusal names that.
        if device is None and f'device "{name}"' in str(error):
            raise config.blame("device", error) from None
        raise
    return Session(Recorder(BatchStream(connection), optimize, floats))


def default_session() -> Session:
    """The newest open session of this thread, or else of any. With none, it calls `connect()`."""
    if trace := tracing.trace:
        return session_of(trace.recorder)
    sessions = _open_sessions.copy()
    thread = threading.current_thread()
    for session in reversed(sessions):
        if session._thread is thread:
            return session
    if sessions:
        return sessions[-1]
    if _forked:
        raise Error(_FORKED)
    with _connecting:
        return _open_sessions[-1] if _open_sessions else connect()


def devices() -> list[Device]:
    """`Session.devices` of the default session."""
    return default_session().devices()


def create_stream() -> Stream:
    """`Session.create_stream` of the default session."""
    return default_session().create_stream()


def sync() -> None:
    """`Session.sync` of the default session."""
    default_session().sync()


def recorder_of(session: Session | None) -> Recorder:
    if session is None:
        return default_session()._recorder
    if not isinstance(session, Session):
        raise InvalidTypeError(
            f"session must come from tensord.connect or tensord.local, not {type(session).__name__}"
        )
    return session._recorder


def session_of(recorder: Recorder) -> Session:
    for session in _open_sessions.copy():
        if session._recorder is recorder:
            return session
    raise recorder.connection.end(SessionLostError(CLOSED))


@atexit.register
def _close_all() -> None:
    for session in _open_sessions.copy():
        session.close()


def _disown_after_fork() -> None:
    """The child shares the parent's sockets, so it must neither use nor close them."""
    global _forked
    _forked = _has_connected
    for session in _open_sessions:
        session._connection.end(
            SessionLostError(f"this session belongs to the parent process: {_FORKED}")
        )
        session._scheduler.lock = threading.RLock()  # Its holder was not forked.
        if daemon := session._connection.private_daemon:
            daemon.disown()
    _open_sessions.clear()


with contextlib.suppress(AttributeError):  # Windows has no fork.
    os.register_at_fork(after_in_child=_disown_after_fork)
