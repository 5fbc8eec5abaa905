"""What the ops take and give, and the checks that follow from that."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import Error, InvalidTypeError, InvalidValueError
from . import _encoding
from ._encoding import Item
from ._layout import COLORS, KINDS, NUMBERS, Kind

_COUNTED: dict[tuple[str, ...], int] = {("color",): COLORS, ("mode",): 8}


class Parameter:
    """`takes` is as in the registry: kinds, "color", "mode", or the names of the ints from 0 on."""

    def __init__(self, op: str, name: str, takes: Sequence[str]) -> None:
        self.takes = takes = tuple(takes)
        self.title = f"{op}: {name}"
        names_kinds = takes[0] in KINDS
        self.kinds = takes if names_kinds else ("int",)
        self.choices = () if names_kinds or takes in _COUNTED else takes
        self._limit = _COUNTED.get(takes, len(self.choices))

    def check(self, kind: Kind) -> None:
        if kind not in self.kinds:
            raise InvalidTypeError(
                f"{self.title} must be of the kind {' or '.join(self.kinds)}, but got {kind}"
            )

    def item(self, given: Any) -> Item:
        """A plain value, checked."""
        if self.choices and not _encoding.is_int(given):
            if not isinstance(given, str) or given not in self.choices:
                raise InvalidValueError(
                    f"{self.title} must be one of {', '.join(map(repr, self.choices))}, "
                    f"but got {reprlib.repr(given)}"
                )
            given = self.choices.index(given)
        elif self.takes == ("int",) and isinstance(given, (bool, np.bool_)):
            given = int(given)
        is_vec = _encoding.is_pair(given) or self.kinds == ("vec",)
        try:
            item = _encoding.parse(given, "vec" if is_vec else self._only_number(given))
        except Error as error:
            raise type(error)(f"{self.title}: {error}") from None
        self.check(item.kind)
        if self._limit and not 0 <= item.row < self._limit:
            raise InvalidValueError(
                f"{self.title} must be from 0 to {self._limit - 1}, but got {item.row}"
            )
        return item

    def _only_number(self, given: object) -> Kind | None:
        return "int" if "int" in self.kinds and not _encoding.is_sequence(given) else None


class Signature:
    """Kinds and other lists are written as in docs/ops.md, with bars between the words."""

    def __init__(self, name: str, code: int, gives: str, /, **takes: str) -> None:
        self.name = name
        self.code = code  # In a table of candidates; 0 if it cannot be there.
        self.parameters = [Parameter(name, one, words.split("|")) for one, words in takes.items()]
        self._gives = tuple(kind for kind in KINDS if kind in gives.split("|"))

    def result_kind(self, kinds: Sequence[Kind]) -> Kind:
        """Checks the kinds of the arguments, each alone and against its neighbour."""
        result, before = self._gives[0], None
        for parameter, kind in zip(self.parameters, kinds, strict=True):
            parameter.check(kind)
            takes = parameter.takes
            if before and takes != NUMBERS and before[0] == takes and before[1] != kind:
                raise InvalidTypeError(
                    f"{parameter.title} must be of the same kind as the argument before it, "
                    f"{before[1]}, but got {kind}"
                )
            if takes == self._gives:
                result = max(result, kind, key=KINDS.index)
            before = takes, kind
        return result
