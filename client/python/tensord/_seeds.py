"""Where random ops get their seeds."""

from __future__ import annotations

import os
import threading

from ._attributes import as_int
from ._errors import InvalidValueError

_STEP = 0x9E3779B97F4A7C15
_advancing = threading.Lock()


class Seeds:
    """SplitMix64, so that neighbouring seeds and draws share no keys. Safe among threads."""

    def __init__(self, seed: int | None) -> None:
        self.state = first_state(seed)

    def next(self) -> int:
        with _advancing:
            state, self.state = self.state, (self.state + _STEP) % 2**64
        return _scrambled(state)


def first_state(seed: int | None) -> int:
    return _scrambled(int.from_bytes(os.urandom(8)) if seed is None else checked("seed", seed))


def checked(name: str, given: int) -> int:
    if not 0 <= (number := as_int(name, given)) < 2**64:
        raise InvalidValueError(f"{name} must be from 0 to 2**64 - 1")
    return number


def _scrambled(state: int) -> int:
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ state >> shift) * factor % 2**64
    return state ^ state >> 31


shared = Seeds(None)


def seed_or_next(seed: int | None) -> int | None:
    return shared.next() if seed is None else seed
