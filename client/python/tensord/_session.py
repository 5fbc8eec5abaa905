"""Sessions, and which of them is the default."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading

from . import _protocol as pb
from ._errors import Error, InvalidValueError
from ._private_daemon import PrivateDaemon
from ._recorder import Recorder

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
        self._thread = threading.current_thread()
        self._daemon: PrivateDaemon | None = None
        _open_sessions.append(self)

    @property
    def address(self) -> str:
        return self._connection.address

    @property
    def device(self) -> str:
        """The device that runs the session's work, such as "cpu"."""
        return self._connection.opened.device

    def stats(self) -> dict[str, int]:
        """The session's counters, once the work recorded so far has run. Not itself counted."""
        connection, recorder = self._connection, self._recorder
        connection.check()
        recorder.settle()
        answer = connection.call("GetStats", connection.session_field, pb.GetStatsResponse)
        return {
            "round_trips": recorder.round_trips,
            "bytes_uploaded": recorder.bytes_uploaded,
            "bytes_downloaded": recorder.bytes_downloaded,
            **dict(sorted(answer.counters.items())),
        }

    def close(self) -> None:
        """Frees the session's arrays and drops its unfinished work. Closing twice is harmless."""
        try:
            _open_sessions.remove(self)
        except ValueError:
            return
        self._connection.close()
        self._recorder.forms.clear()  # Sends the operators' short cut to the check for this.
        if self._daemon is not None:
            self._daemon.stop()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", ended" if self._connection.lost else ""
        return f"<tensord.Session on {self.device} at {self.address}{state}>"


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    plaintext: bool = False,
    ca: str | os.PathLike[str] | None = None,
    lease: float | None = None,
    optimize: bool = True,
) -> Session:
    """Opens a session, which is the default one until it closes or another opens.

    Args:
        address: HOST:PORT. By default TENSORD_ADDRESS, or else 127.0.0.1:7447.
        token: By default TENSORD_TOKEN, or else the one that a daemon on loopback wrote.
        plaintext: Allows an address beyond loopback without TLS, which exposes the token.
        ca: A PEM file of the certificates to trust, in place of the system's. Implies TLS.
        lease: How many seconds the arrays outlive a lost connection. By default, the daemon's.
        optimize: False runs every primitive as its own kernel, for debugging.
    """
    global _has_connected
    if _forked:
        raise Error(_FORKED)
    if lease is not None and not (isinstance(lease, (int, float)) and 0.001 <= lease < 2**53):
        raise InvalidValueError(f"lease must be a positive number of seconds, not {lease!r}")
    _has_connected = True
    # gRPC loads only now: it would add a quarter to the time of `import tensord`.
    from ._connection import Connection
    from ._stream import BatchStream

    connection = Connection(address, token, plaintext, ca, round((lease or 0) * 1000))
    return Session(Recorder(BatchStream(connection), optimize))


def local(*flags: str, optimize: bool = True) -> Session:
    """Starts a private daemon, `tensord` on PATH, with `flags`, and opens a session on it.

    The daemon ends with the session, or with this process.
    """
    daemon = PrivateDaemon(flags)
    try:
        session = connect(daemon.address, token=daemon.token, optimize=optimize)
    except BaseException:
        daemon.stop()
        raise
    session._daemon = daemon
    return session


def default_session() -> Session:
    """The newest open session of this thread, or else of any. With none, it calls `connect()`."""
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


def recorder_of(session: Session | None) -> Recorder:
    return (session or default_session())._recorder


@atexit.register
def _close_all() -> None:
    for session in _open_sessions.copy():
        session.close()


def _disown_after_fork() -> None:
    """The child shares the parent's sockets, so it must neither use nor close them."""
    global _forked
    _forked = _has_connected
    for session in _open_sessions:
        session._connection.lost = f"this session belongs to the parent process: {_FORKED}"
        session._recorder.lock = threading.RLock()  # Its holder was not forked.
        session._recorder.forms.clear()
        if session._daemon is not None:
            session._daemon.disown()
    _open_sessions.clear()


with contextlib.suppress(AttributeError):  # Windows has no fork.
    os.register_at_fork(after_in_child=_disown_after_fork)
