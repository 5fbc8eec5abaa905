"""Which failures of a call are the connection's, and how long a wait bears with them."""

import time

import grpc

from ._errors import Error, UnavailableError

TICK_SECONDS = 0.1
# After this long, an outage is no mere hiccup.
LASTING_SECONDS = 3.0

_SHORTEST_PAUSE_SECONDS = 0.002
# More than this between two ticks means that the process was suspended, and could try nothing.
_LONGEST_TICK_SECONDS = 1.0
_BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNKNOWN, grpc.StatusCode.CANCELLED)


def is_drain(failure: grpc.RpcError) -> bool:
    return failure.details() == "the daemon is shutting down"


def is_reset(failure: grpc.RpcError) -> bool:
    """So a proxy ends a call that can still send, when the daemon has: the status may be lost."""
    return "RST_STREAM" in (failure.details() or "")


def is_cut(failure: grpc.RpcError) -> bool:
    """Whether the connection failed, rather than the daemon having its say."""
    if failure.code() == grpc.StatusCode.INTERNAL:
        return is_reset(failure)
    return failure.code() in _BROKEN and not is_drain(failure)


class Outage:
    """From when a session's stream breaks until another has taken over. One thread sets it."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.cause: Error | None = None  # Of the last attempt's failure, while it lasts.
        self._since = 0.0

    @property
    def is_lasting(self) -> bool:
        seconds = time.monotonic() - self._since
        return self.cause is not None and seconds >= min(LASTING_SECONDS, self.timeout)

    def begin(self, cause: Error) -> None:
        if self.cause is None:
            self._since = time.monotonic()
        self.cause = cause

    def end(self) -> None:
        self.cause = None


class Patience:
    """The time that one wait has lost to a daemon out of reach, since it last got anywhere."""

    _cause: Error

    def __init__(self, outage: Outage, timeout: float | None = None) -> None:
        self.timeout = outage.timeout if timeout is None else timeout
        self._outage = outage
        self.renew()

    def renew(self) -> None:
        self._lost = 0.0
        self._ticked = time.monotonic()

    def has_run_out(self) -> bool:
        """For a wait to ask several times a second."""
        if cause := self._outage.cause:
            return self._spend(cause)
        self.renew()
        return False

    def tick(self) -> None:
        if self.has_run_out():
            raise self.error()

    def pause(self, cause: Error) -> None:
        """Before a call is repeated."""
        if self._spend(cause):
            raise self.error()
        time.sleep(min(_SHORTEST_PAUSE_SECONDS + self._lost / 4, TICK_SECONDS))

    def error(self) -> UnavailableError:
        return UnavailableError(f"after trying for {self.timeout:g} s: {self._cause}")

    def _spend(self, cause: Error) -> bool:
        now = time.monotonic()
        self._lost += min(now - self._ticked, _LONGEST_TICK_SECONDS)
        self._ticked, self._cause = now, cause
        return self._lost >= self.timeout
