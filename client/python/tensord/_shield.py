"""Keeps Ctrl-C out of gRPC, where it can leave a lock held that the whole channel needs."""

import queue
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from ._errors import Error, copy_of
from ._latch import Latch
from ._progress import REDRAW_SECONDS, Progress

Result = TypeVar("Result")
# Tells long work whether anyone still waits for it.
IsAwaited: TypeAlias = Callable[[], bool]


class _Errand:
    def __init__(self, work: Callable[[IsAwaited], Any]) -> None:
        self._work = work
        self.awaited = True
        self.result: Any = None
        self.errors: list[Exception] = []
        self.ended = Latch()

    def run(self) -> None:
        try:
            self.result = self._work(lambda: self.awaited)
        except Exception as error:  # A traceback would keep the work's tensors alive.
            self.errors.append(copy_of(error) if isinstance(error, Error) else error)
        del self._work
        self.ended.open()


class Shield:
    """A thread that stands in for the main one, which alone takes signals."""

    def __init__(self, check: Callable[[], None]) -> None:
        """`check` must raise from before `stop` is called."""
        self._check = check
        self._errands: queue.SimpleQueue[_Errand | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="tensord-shield", daemon=True).start()

    def run(self, work: Callable[[IsAwaited], Result], progress: Progress | None = None) -> Result:
        if threading.current_thread() is not threading.main_thread():
            return work(lambda: True)
        errand = _Errand(work)
        try:
            self._errands.put(errand)
            self._check()
            while not errand.ended.wait(REDRAW_SECONDS):
                if progress is not None:
                    progress.draw()
        finally:
            errand.awaited = False
        if errand.errors:
            raise errand.errors.pop()
        result: Result = errand.result
        return result

    def stop(self) -> None:
        self._errands.put(None)

    def _serve(self) -> None:
        for errand in iter(self._errands.get, None):
            errand.run()
