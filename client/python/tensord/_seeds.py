"""Where random ops get their seeds."""

from __future__ import annotations

import os
import threading

from ._attributes import as_int
from ._errors import InvalidValueError, TraceError
from ._lane import tracing

_STEP = 0x9E3779B97F4A7C15
_advancing = threading.Lock()


class Seeds:
    """SplitMix64, so that neighbouring seeds and draws share no keys. Safe among threads."""

    def __init__(self, seed: int | None) -> None:
        self._state = first_state(seed)
        # A function that seeds its own generator draws the same numbers at every call.
        self._home = None if seed is None else tracing.trace

    @property
    def state(self) -> int:
        self._require_home()
        return self._state

    @state.setter
    def state(self, state: int) -> None:
        self._require_home()
        self._state = state

    def next(self) -> int | None:
        """None in a program, which gets a seed from here each time that it runs."""
        if (trace := tracing.trace) is not None and trace is not self._home:
            trace.draws[self] = None
            return None
        with _advancing:
            state, self._state = self._state, (self._state + _STEP) % 2**64
        return _scrambled(state)

    def _require_home(self) -> None:
        if tracing.trace not in (None, self._home):
            raise TraceError(
                "a program can neither read nor set a generator's state; do that around the call, "
                "or draw from default_rng(seed) for the same numbers at every call"
            )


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
