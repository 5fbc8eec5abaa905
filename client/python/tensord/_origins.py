"""Which line of the user's program recorded an op, for the errors that the daemon finds later."""

import os
import sys
import threading
from collections.abc import Sequence
from types import CodeType
from typing import TypeAlias

import numpy as np

from . import _wire

# An encoded input or op, with the thread and the code that recorded it, and an offset into that
# code. Finding its line takes time in proportion to the code's length, so that waits for an error.
Entry: TypeAlias = tuple[bytes, threading.Thread, CodeType, int]

# NumPy stands between the user and us in `np.sum(x)`.
_LIBRARIES = (os.path.dirname(__file__) + os.sep, os.path.dirname(np.__file__) + os.sep)


def stamped(encoded: bytes) -> Entry:
    frame = sys._getframe(2)
    while (code := frame.f_code).co_filename.startswith(_LIBRARIES) and frame.f_back:
        frame = frame.f_back
    return encoded, threading.current_thread(), code, frame.f_lasti


class Origins:
    """Those of one batch's ops."""

    __slots__ = ("_entries", "_ops")

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._ops: list[Entry] = []

    def __getitem__(self, position: int) -> str:
        _, _, code, offset = self._op(position)
        lines = (line for start, end, line in code.co_lines() if start <= offset < end)
        return f"{code.co_filename}:{next(lines, code.co_firstlineno)}"

    def thread(self, position: int) -> threading.Thread:
        return self._op(position)[1]

    def _op(self, position: int) -> Entry:
        self._ops = self._ops or [entry for entry in self._entries if _wire.is_op(entry[0])]
        return self._ops[position]
