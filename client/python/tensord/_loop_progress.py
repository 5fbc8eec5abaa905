"""What the daemon tells of running loops, for the bar and for callbacks."""

from __future__ import annotations

import collections
import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from . import _protocol as pb
from ._errors import InvalidTypeError
from ._latch import Latch
from ._progress import REDRAW_SECONDS, Progress, bar, time_left

MAX_UNTOLD = 1024  # For each batch, while no thread waits for it.


class LoopProgress(NamedTuple):
    """How far a loop has come."""

    done: int
    total: int | None  # None for `while_loop`.
    values: dict[str, float]  # What its last iteration gave to `report`.


Callback: TypeAlias = Callable[[LoopProgress], object]


class Course(NamedTuple):
    """A loop that is inside no other."""

    total: int  # 0 for `while_loop`.
    reported: tuple[str, ...]


class Loops(NamedTuple):
    """Those that one op runs."""

    courses: tuple[Course, ...]
    callback: Callback | None

    def names(self, total: int, count: int) -> list[str]:
        """Of the values in a message, which does not say which of two like loops it is from."""
        alike = [
            one.reported for one in self.courses if (one.total, len(one.reported)) == (total, count)
        ]
        return [" or ".join(dict.fromkeys(names)) for names in zip(*alike, strict=True)]


class _Listener(threading.local):
    callback: Callback | None = None


listener = _Listener()


@contextlib.contextmanager
def on_progress(callback: Callback, /) -> Iterator[None]:
    """Tells `callback` of the loops that this thread starts or waits for in the block.

    It is called up to four times a second, by the thread that waits. If it raises, the loop stops.
    """
    if not callable(callback):
        raise InvalidTypeError(f"on_progress takes a function, not {type(callback).__name__}")
    outer, listener.callback = listener.callback, callback
    try:
        yield
    finally:
        listener.callback = outer


class Watch:
    """The news of one batch's loops. One thread brings it, and any may read it."""

    def __init__(self, loops: Mapping[int, Loops]) -> None:
        self.latest: LoopProgress | None = None
        self.rate = 0.0  # Iterations a second, once the loop has been heard of twice.
        self._loops = loops  # By the positions of their ops.
        self._first = (0.0, 0)  # When it was first heard of, and how far it was.
        self._untold: collections.deque[tuple[Loops, LoopProgress]]
        self._untold = collections.deque(maxlen=MAX_UNTOLD)

    def take(self, message: pb.Progress) -> None:
        loops, now, last = self._loops[message.op], time.monotonic(), self.latest
        names = loops.names(message.total, len(message.values))
        values = dict(zip(names, message.values, strict=False))
        news = LoopProgress(message.done, message.total or None, values)
        if last is None or last.total != news.total or last.done >= news.done:
            self._first = now, news.done
        since, done = self._first
        self.rate = (news.done - done) / (now - since) if now > since else 0.0
        self.latest = news
        self._untold.append((loops, news))

    def tell(self) -> None:
        while True:
            try:
                loops, news = self._untold.popleft()
            except IndexError:
                return
            if callback := loops.callback or listener.callback:
                callback(news)


class _LoopBar(Progress):
    def __init__(self, watches: Sequence[Watch]) -> None:
        super().__init__("loop")
        self._watches = watches

    def _has_begun(self) -> bool:
        return any(watch.latest for watch in self._watches)

    def _line(self, seconds: float) -> str:
        news, rate = [(one.latest, one.rate) for one in self._watches if one.latest][-1]
        done, total = news.done, news.total
        parts = [f"{bar(done, total)} {done}/{total}" if total else f"{done} iterations"]
        parts += [f"{name} {value:.4g}" for name, value in news.values.items()]
        if rate:
            parts.append(time_left(total - done, rate) if total else f"{rate:.3g}/s")
        return f"{self._title} {', '.join(parts)}"


def follow(answered: Latch, watches: Sequence[Watch], is_hopeless: Callable[[], bool]) -> None:
    """Waits, and meanwhile passes on the news of `watches`, which are oldest first."""
    is_answered = False
    with _LoopBar(watches) as shown:
        while not (is_answered or is_hopeless()):
            is_answered = answered.wait(REDRAW_SECONDS)
            for watch in watches:
                watch.tell()
            if not is_answered:
                shown.draw()
