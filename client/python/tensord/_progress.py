"""How far a transfer or a loop has come, and the bar that shows it to a person."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

QUIET_SECONDS = 1.0
REDRAW_SECONDS = 0.1
_BAR_WIDTH = 20
_NOTEBOOK_COLUMNS = 80

_wanted: bool | None = None


def show_progress(enabled: bool, /) -> None:
    """Turns the bar for long transfers and loops off or on, whatever TENSORD_PROGRESS says.

    Even when on, it is drawn only in a terminal or a notebook.
    """
    global _wanted
    _wanted = bool(enabled)


class Progress:
    """Any thread may count. Only the main one draws, so there is one bar, in the running cell."""

    def __init__(self, title: str, total: int = 0) -> None:
        self.done = 0
        self.abandoned = False  # Asks a download to stop.
        self._title = title
        self.total = total
        self._started = self._next_drawing = 0.0
        self._drawn = 0  # Columns.

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._drawn:
            _write(f"\r{' ' * self._drawn}\r")

    def draw(self) -> None:
        now = time.monotonic()
        if not self._started:  # Until now, the wait was for the work that makes the tensor.
            self._started, self._next_drawing = now - REDRAW_SECONDS, now + QUIET_SECONDS
        if now < self._next_drawing or not self._has_begun() or not (columns := _columns()):
            return
        self._next_drawing = now + REDRAW_SECONDS
        line = self._line(now - self._started).ljust(self._drawn)[: columns - 1]
        self._drawn = len(line)
        _write("\r" + line)

    def _has_begun(self) -> bool:
        return self.total > 0

    def _line(self, seconds: float) -> str:
        done = min(self.done, self.total)  # An upload may start over.
        line = f"{self._title} {bar(done, self.total)} of {human_bytes(self.total)}"
        if not done:
            return line
        rate = done / seconds
        return f"{line}, {human_bytes(rate)}/s, {time_left(self.total - done, rate)}"


def bar(done: int, total: int) -> str:
    return f"{100 * done // total:3}% [{'#' * (_BAR_WIDTH * done // total):.<{_BAR_WIDTH}}]"


def time_left(count: int, rate: float) -> str:
    minutes, seconds = divmod(round(count / rate), 60)
    return f"{minutes}:{seconds:02} left"


def human_bytes(count: float) -> str:
    power = min(max(int(count).bit_length() - 1, 0) // 10, 4)
    digits = 1 if power else 0
    return f"{count / 1024**power:.{digits}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _columns() -> int:
    """The room for a bar on standard error: 0 unless a person is watching and wants one."""
    setting = os.environ.get("TENSORD_PROGRESS", "").strip().lower()
    wanted = setting not in ("0", "false", "no", "off") if _wanted is None else _wanted
    if not wanted or threading.current_thread() is not threading.main_thread():
        return 0
    if type(sys.stderr).__module__.startswith("ipykernel."):
        return _NOTEBOOK_COLUMNS
    try:
        columns = os.get_terminal_size(sys.stderr.fileno()).columns
    except (AttributeError, OSError, ValueError):  # It is absent, no terminal, or closed.
        return 0
    return 0 if os.environ.get("TERM") == "dumb" else columns or _NOTEBOOK_COLUMNS


def _write(text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # A terminal that hangs up fails no transfer.
        sys.stderr.write(text)
        sys.stderr.flush()
