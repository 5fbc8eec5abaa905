"""Slices that a program moves: `x[i : i + n]`, where only the length is known while tracing."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _array
from ._errors import TraceError
from ._lane import Value

if TYPE_CHECKING:
    from ._array import Array

# Integer multiples of values, and under None a constant, added up. No factor is 0.
_Sum: TypeAlias = dict[Value | None, int]

MAX_TERMS = 8


class Offsets:
    """Follows the operators on a trace's integer scalars, to tell how far two lie apart."""

    def __init__(self) -> None:
        self._sums: dict[Value, _Sum] = {}
        self._firsts: dict[Hashable, Value] = {}  # Of results that are no sums, by their formulas.

    def note(self, name: str, operands: Sequence[object], result: Array) -> None:
        if not all(map(_is_integer, (result, *operands))):
            return
        (a, b), value = map(self._sum_of, operands), result._read()
        if name in ("add", "subtract"):
            total = _added(a, b, 1 if name == "add" else -1)
        elif name == "multiply" and (a.keys() <= {None} or b.keys() <= {None}):
            factor, other = (a, b) if a.keys() <= {None} else (b, a)
            total = _added({}, other, factor.get(None, 0))
        else:
            formula = name, frozenset(a.items()), frozenset(b.items())
            total = {self._firsts.setdefault(formula, value): 1}
        if len(total) <= MAX_TERMS:
            self._sums[value] = total

    def distance(self, start: object, stop: object) -> int:
        if _is_integer(start) and _is_integer(stop):
            difference = _added(self._sum_of(stop), self._sum_of(start), -1)
            if difference.keys() <= {None}:
                return difference.get(None, 0)
        raise TraceError(
            "the length of this slice depends on data, which none in a program may; "
            "work out both ends from one name in this function, as in x[i : i + 8], "
            "or mask with where(arange(n) < i, x, 0)"
        )

    def _sum_of(self, number: Any) -> _Sum:
        if not isinstance(number, _array.Array):
            return {None: int(number)} if number else {}
        value = number._read()
        return self._sums.get(value, {value: 1})


def is_window(item: object) -> bool:
    return type(item) is slice and any(isinstance(x, _array.Array) for x in (item.start, item.stop))


def _is_integer(given: object) -> bool:
    if isinstance(given, _array.Array):
        return not given.ndim and given.dtype.kind in "iu" and given._value is not None
    return isinstance(given, (int, np.integer))


def _added(first: _Sum, second: _Sum, factor: int) -> _Sum:
    sums = {term: first.get(term, 0) + factor * second.get(term, 0) for term in first | second}
    return {term: times for term, times in sums.items() if times}
