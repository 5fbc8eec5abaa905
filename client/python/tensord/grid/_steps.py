"""Writes down the ops that a candidate's function calls, in place of recording them."""

from __future__ import annotations

import struct
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from .._errors import TraceError
from . import _encoding
from ._batch import Batch
from ._layout import CODES, NUMBERS, Kind
from ._signatures import Signature

# A step is an op's code, and three operands. Each is a number's kind and its two parts, or
# EARLIER_STEP and a register: 0 for the input, or i + 1 for step i.
STEP_WORDS = 10
EARLIER_STEP = 3
MAX_STEPS = 256

_STEP = struct.Struct(f"<{STEP_WORDS}i")


class Symbol(Batch):
    """Stands for the input of a candidate, or the result of one of its steps."""

    __slots__ = ("_kind", "register", "steps")

    def __init__(self, kind: Kind, register: int, steps: object) -> None:
        self._kind = kind
        self.register = register
        self.steps = steps  # Tells one candidate's symbols from another's.

    @property
    def _rows(self) -> NoReturn:  # type: ignore[override]
        raise TraceError(
            "this batch stands for a value inside a candidate, so it has no items to count, read "
            "or index, and no use after its function has returned"
        )

    def __repr__(self) -> str:
        return f"<tensord.grid.Batch: a candidate's {self._kind}>"


class Draft:
    """Takes the steps of one candidate after another."""

    def __init__(self) -> None:
        self.steps: dict[bytes, int] = {}  # With their registers, so that equal ones run once.
        self._known: dict[tuple[object, ...], tuple[bytes, Kind]] = {}

    def step(self, signature: Signature, arguments: Sequence[Any], capacity: object) -> Symbol:
        steps = self.steps
        key: list[object] = [signature, capacity is None]
        for given in arguments:
            cls = type(given)
            if cls is Symbol and given.steps is steps:
                key += Symbol, given._kind, given.register
            elif cls is int or cls is str or _encoding.is_exact_pair(given):
                key.append(given)
            else:
                words, kind = self._encode(signature, arguments, capacity)
                break
        else:
            if (known := self._known.get(whole := tuple(key))) is None:
                known = self._known[whole] = self._encode(signature, arguments, capacity)
            words, kind = known
        return Symbol(kind, steps.setdefault(words, len(steps) + 1), steps)

    def refusal(self, why: str) -> TraceError:
        return TraceError(f"{why}; for such a function, pass score a plain list, not Candidates")

    def _encode(
        self, signature: Signature, arguments: Sequence[Any], capacity: object
    ) -> tuple[bytes, Kind]:
        if capacity is not None:
            raise TraceError(f"{signature.name}: a step has no capacity of its own; score has one")
        words, kinds = [signature.code], []
        for parameter, given in zip(signature.parameters, arguments, strict=True):
            if isinstance(given, Symbol):
                if given.steps is not self.steps:
                    raise TraceError(f"{parameter.title} comes from another candidate")
                words += EARLIER_STEP, given.register, 0
                kinds.append(given.kind)
            elif not isinstance(given, Batch) and (item := parameter.item(given)).kind in NUMBERS:
                words += CODES[item.kind], item.row, item.column
                kinds.append(item.kind)
            else:
                raise self.refusal(
                    f"{parameter.title} is {_encoding.shown(given)}, but a step can take only "
                    "the input, an earlier step's result, or a plain int, vec, side or key"
                )
        return _STEP.pack(*words, *[0] * (STEP_WORDS - len(words))), signature.result_kind(kinds)


class Drafting(threading.local):
    draft: Draft | None = None


drafting = Drafting()
