"""A wait that Ctrl-C ends, and cannot corrupt."""

import math
import threading
import time

# A lock's wait misses a signal that came just before it, and on Windows any. So it starts anew.
_SLICE_SECONDS = 0.2


class Latch:
    """Opens once. Unlike an Event or a Future, it keeps no lock if a waiter is interrupted."""

    __slots__ = ("_waiters", "is_open")

    def __init__(self) -> None:
        self.is_open = False
        self._waiters: list[threading.Lock] = []

    def open(self) -> None:
        self.is_open = True
        for waiter in self._waiters.copy():
            waiter.release()

    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether it is open."""
        if self.is_open:
            return True
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        waiter = threading.Lock()
        waiter.acquire()
        self._waiters.append(waiter)
        while not self.is_open and (left := deadline - time.monotonic()) > 0:
            waiter.acquire(timeout=min(left, _SLICE_SECONDS))
        self._waiters.remove(waiter)
        return self.is_open
