"""Streams: queues of one session's work that run side by side."""

from __future__ import annotations

import contextlib
import threading
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _array, _host
from ._errors import Error, InvalidTypeError, InvalidValueError, TraceError
from ._lane import Lane, tracing

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ._array import Array


class Stream:
    """Inside `with stream:`, the calling thread's ops on the session's arrays go to this stream.

    Arrays move freely between streams, and results are always those of program order. Made by
    `create_stream`; safe to share among threads.
    """

    def __init__(self, lane: Lane) -> None:
        self._lane: Lane | None = lane
        self._recorder = lane.recorder
        self._scheduler = lane.recorder.scheduler

    def upload_async(
        self, array: NDArray[Any], /, device: str | None = None, *, copy: bool = True
    ) -> Array:
        """A NumPy array on the daemon, usable at once, while its bytes follow in the background.

        With copy=False it takes no snapshot, and `array` must not change before the next sync.
        """
        return upload_on(self._open_lane(), array, device, copy)

    def download_async(self, x: Array, /) -> Future[NDArray[Any]]:
        """Sends the work that makes x, and downloads the value that x has now in the background."""
        return download_on(self._open_lane(), x)

    def sync(self) -> None:
        """Waits for this stream's work and transfers. Raises for a write or upload that failed."""
        self._scheduler.sync([self._open_lane()])

    def close(self) -> None:
        """Frees the stream's number. Its work goes on, and its arrays stay."""
        with self._scheduler.lock:
            lane, self._lane = self._lane, None
            if lane is not None:
                lane.rented = False

    def __del__(self) -> None:
        if self._lane is not None:  # This may run anywhere, so it takes no lock.
            self._lane.rented = False

    def __enter__(self) -> Stream:
        lane, current = self._open_lane(), self._scheduler.current
        lane.thread = threading.get_ident()
        current.outer.append(current.lane)
        current.lane = lane
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        current = self._scheduler.current
        lane, current.lane = current.lane, current.outer.pop()
        if lane.pending:
            # The block's own exception matters more, and what is not sent stays recorded.
            with contextlib.suppress(Error) if failure else contextlib.nullcontext():
                self._scheduler.flush(lane)

    def __repr__(self) -> str:
        state = "(closed)" if self._lane is None else self._lane.number
        return f"<tensord.Stream {state} at {self._recorder.connection.address}>"

    def _open_lane(self) -> Lane:
        self._recorder.connection.check()
        if tracing.trace:
            raise TraceError("a program runs on one stream; use streams around the call")
        if self._lane is None:
            raise InvalidValueError("the stream is closed; make another with create_stream()")
        return self._lane


def upload_on(lane: Lane, array: NDArray[Any], device: str | None, copy: bool) -> Array:
    return _array.Array(_host.upload_async(lane, array, device, copy))


def download_on(lane: Lane, x: Array) -> Future[NDArray[Any]]:
    if not isinstance(x, _array.Array):
        raise InvalidTypeError(f"download_async takes a tensord array, not {type(x).__name__}")
    if x._recorder is not lane.recorder:
        raise InvalidValueError("the array belongs to another session; download it there")
    return _host.download_async(lane, x)
