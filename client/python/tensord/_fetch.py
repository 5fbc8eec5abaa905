"""Downloads for asyncio programs."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _host
from ._array import Array
from ._errors import Error, InvalidTypeError, copy_of
from ._lane import Lane
from ._progress import Progress
from ._transfers import MAX_TRANSFERS

if TYPE_CHECKING:
    import asyncio

# Bounds the threads of each loop on each stream.
_turns: weakref.WeakValueDictionary[tuple[asyncio.AbstractEventLoop, Lane], asyncio.Semaphore]
_turns = weakref.WeakValueDictionary()


def fetch(x: Array, /) -> Coroutine[Any, Any, NDArray[Any]]:
    """`await tensord.fetch(x)` is `np.asarray(x)` without blocking the event loop.

    It gives the value that x has at this call. Cancelling it stops the download, and the work
    that makes x goes on.
    """
    if not isinstance(x, Array):
        raise InvalidTypeError(f"fetch takes a tensord array, not {type(x).__name__}")
    return _fetch(_snapshot(x), x._recorder.current.lane)


def _snapshot(x: Array) -> Array:
    """Recording a copy could wait for the daemon. Values never change, so holding one is enough."""
    snapshot = Array(x._stored)
    if x._value is None:
        snapshot._value, snapshot._link = None, x._link._replace(base=Array(x._stored))
    return snapshot


async def _fetch(x: Array, lane: Lane) -> NDArray[Any]:
    import asyncio  # It would add a fifth to the time of `import tensord`.

    loop = asyncio.get_running_loop()
    turn = _turns.setdefault((loop, lane), asyncio.Semaphore(MAX_TRANSFERS))
    ended, progress = asyncio.Event(), Progress("downloading")
    results: list[tuple[NDArray[Any], Callable[[], object]]] = []
    errors: list[Exception] = []

    def run() -> None:
        lane.recorder.current.lane = lane
        try:
            results.append(_host.peek(x, progress))
        except Exception as error:
            errors.append(copy_of(error) if isinstance(error, Error) else error)
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(turn.release)
            loop.call_soon_threadsafe(ended.set)

    await turn.acquire()
    # Not the loop's executor, for which `asyncio.run` would wait after a cancellation.
    threading.Thread(target=run, name="tensord-fetch", daemon=True).start()
    try:
        await ended.wait()
    finally:
        progress.abandoned = True
    if errors:
        raise errors.pop()
    host, raise_failed_writes = results.pop()
    raise_failed_writes()  # Only now, so that a cancelled fetch takes none with it.
    return host
