"""Boolean circuits, and their JSON files."""

from __future__ import annotations

import itertools
import json
import os
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _files
from .._array import Array, ArrayLike, apply
from .._attributes import LongInts, as_float, wrong_type
from .._errors import FileFormatError, InvalidTypeError, InvalidValueError
from .._files.disk import reading, replacing, without_repeats
from .._gate_rules import FUNCTIONS, MAX_CIRCUIT_CHANNELS, MAX_CIRCUIT_GATES, WINDOW_CELLS
from .._seeds import seed_or_next

MAX_FILE_BYTES = 100_000_000
_FIELDS = ("channels", "periodic", "outputs", "gates")


class Circuit:
    """An automaton of Boolean gates. It never changes, and belongs to no session.

    Signal 9 * c + p is channel c at place p of the 3x3 window, and gate i, a row (g, a, b), defines
    signal 9 * channels + i from the earlier signals a and b: as bit 3 - (2a + b) of g. `outputs`
    has the signal that becomes each channel.
    """

    __slots__ = ("__weakref__", "_attributes", "_fields", "_hash")

    def __init__(
        self, channels: int, gates: ArrayLike, outputs: ArrayLike, periodic: bool = False
    ) -> None:
        if not isinstance(periodic, (bool, np.bool_)):
            raise wrong_type("periodic", "true or false", periodic)
        if not 1 <= (channels := _integer("channels", channels)) <= MAX_CIRCUIT_CHANNELS:
            raise InvalidValueError(
                f"channels must be from 1 to {MAX_CIRCUIT_CHANNELS}, but is {channels}"
            )
        if len(listed := _list("gates", gates)) > MAX_CIRCUIT_GATES:
            raise InvalidValueError(
                f"there are {len(listed)} gates; the limit is {MAX_CIRCUIT_GATES}"
            )
        inputs = WINDOW_CELLS * channels
        rows = tuple(_gate(i, row, inputs + i) for i, row in enumerate(listed))
        signals = tuple(
            _signal(f"outputs[{channel}]", signal, inputs + len(rows))
            for channel, signal in enumerate(_list("outputs", outputs))
        )
        if len(signals) != channels:
            raise InvalidValueError(
                f"outputs needs a signal for each of {channels} channels, but has {len(signals)}"
            )
        self._fields = channels, rows, signals, bool(periodic)
        self._hash = hash(self._fields)
        flat = tuple(itertools.chain.from_iterable(rows))
        self._attributes = {"outputs": signals, "gates": LongInts(flat), "periodic": self.periodic}

    @property
    def channels(self) -> int:
        return self._fields[0]

    @property
    def gates(self) -> tuple[tuple[int, int, int], ...]:
        return self._fields[1]

    @property
    def outputs(self) -> tuple[int, ...]:
        return self._fields[2]

    @property
    def periodic(self) -> bool:
        return self._fields[3]

    def run(
        self, state: ArrayLike, steps: int = 1, *, rate: float = 1.0, seed: int | None = None
    ) -> Array:
        """The state [..., height, width, channels] of zeros and ones after so many steps.

        It keeps its dtype. In each step, a cell changes with the probability `rate`.
        """
        return apply("run_circuit", (state,), self._attributes | schedule(steps, rate, seed))

    @classmethod
    def from_json(cls, text: str | bytes) -> Circuit:
        """From an object with `channels`, `periodic`, `outputs` and `gates`."""
        if not isinstance(text, (str, bytes, bytearray)):
            raise InvalidTypeError(
                f"from_json takes text, not a {type(text).__name__}; Circuit.load reads a file"
            )
        try:
            return cls._parse(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except FileFormatError as error:
            raise FileFormatError(f"the text {error}") from None

    def to_json(self) -> str:
        return json.dumps({name: getattr(self, name) for name in _FIELDS}, separators=(",", ":"))

    @classmethod
    def load(cls, path: _files.Path) -> Circuit:
        name = _files.name_of(path)
        with _files.blaming(name), reading(name) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
                raise FileFormatError(f"has {size} bytes; a circuit's limit is {MAX_FILE_BYTES}")
            return cls._parse(file.read())

    def save(self, path: _files.Path) -> None:
        """Writes JSON. An old file stays until the new one is whole."""
        with replacing(_files.name_of(path)) as file:
            file.write(f"{self.to_json()}\n".encode())

    def __eq__(self, other: object) -> bool:
        return self._fields == other._fields if isinstance(other, Circuit) else NotImplemented

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._fields

    def __repr__(self) -> str:
        sizes = f"channels={self.channels} gates={len(self.gates)}"
        return f"<Circuit {sizes} periodic={self.periodic}>"

    @classmethod
    def _parse(cls, text: str | bytes) -> Circuit:
        try:
            found = json.loads(text, object_pairs_hook=without_repeats)
        except FileFormatError:
            raise
        except (RecursionError, ValueError) as error:
            raise FileFormatError(f"is not JSON: {error}") from None
        if not isinstance(found, dict):
            raise FileFormatError(f"must hold a JSON object, not {reprlib.repr(found)}")
        if missing := [name for name in _FIELDS if name not in found]:
            raise FileFormatError(f"lacks the field {' and the field '.join(map(repr, missing))}")
        try:
            return cls(**{name: found[name] for name in _FIELDS})
        except (InvalidTypeError, InvalidValueError) as error:
            raise FileFormatError(f"is no circuit: {error}") from None


def schedule(steps: int, rate: float, seed: int | None) -> dict[str, Any]:
    """The attributes of a run. If every cell changes, a fixed seed spares a program its key."""
    rate = as_float("rate", rate)
    return {"steps": steps, "rate": rate, "seed": 0 if rate == 1 else seed_or_next(seed)}


def _gate(number: int, given: Any, signals: int) -> tuple[int, int, int]:
    name = f"gate {number}"
    if len(row := _list(name, given)) != 3:
        raise InvalidValueError(f"{name} must be [g, a, b], but is {reprlib.repr(row)}")
    if not 0 <= (function := _integer(f"the function of {name}", row[0])) < FUNCTIONS:
        raise InvalidValueError(f"the function of {name} must be from 0 to 15, but is {function}")
    a, b = (_signal(f"an input of {name}", signal, signals) for signal in row[1:])
    return function, a, b


def _signal(name: str, given: Any, signals: int) -> int:
    if not 0 <= (signal := _integer(name, given)) < signals:
        raise InvalidValueError(
            f"{name} is signal {signal}, but only 0 to {signals - 1} are defined before it"
        )
    return signal


def _list(name: str, given: Any) -> Sequence[Any]:
    items = given.tolist() if isinstance(given, (Array, np.ndarray)) else given
    if not isinstance(items, (list, tuple, range)):
        raise wrong_type(name, "a list", given)
    return items


def _integer(name: str, given: Any) -> int:
    """JSON has one kind of number, so 7.0 is 7."""
    is_whole = isinstance(given, float) and given.is_integer()
    if is_whole or (isinstance(given, (int, np.integer)) and not isinstance(given, bool)):
        return int(given)
    raise wrong_type(name, "an integer", given)
