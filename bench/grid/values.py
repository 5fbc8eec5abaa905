"""The values of grid programs as plain Python sets and tuples, and their encoding in JSON."""

from collections.abc import Iterable
from typing import Any, NamedTuple

Position = tuple[int, int]


class Vec(NamedTuple):
    row: int
    column: int


class Grid(tuple[tuple[int, ...], ...]):
    @staticmethod
    def of(rows: Iterable[Iterable[int]]) -> "Grid":
        return Grid(map(tuple, rows))


class Cells(frozenset[tuple[int, ...]]):
    """Of (row, column)."""


class Obj(frozenset[tuple[int, ...]]):
    """Of (row, column, colour)."""


class Objs(frozenset[Obj]):
    pass


Patch = Cells | Obj
Value = int | Vec | Grid | Cells | Obj | Objs


def kind_of(value: Value) -> str:
    return type(value).__name__.lower()


def members(s: Objs) -> list[Obj]:
    """In member order."""
    return sorted(s, key=min)


def decode(encoded: Any) -> Any:
    """An int, a side, a key and the None of a failed item stand for themselves."""
    match encoded:
        case {"vec": pair}:
            return Vec(*pair)
        case {"grid": rows}:
            return Grid.of(rows)
        case {"cells": cells}:
            return Cells(map(tuple, cells))
        case {"obj": cells}:
            return Obj(map(tuple, cells))
        case {"objs": objs}:
            return Objs(Obj(map(tuple, cells)) for cells in objs)
    return encoded


def encode(value: Value | str | None) -> Any:
    match value:
        case Vec():
            return {"vec": list(value)}
        case Grid():
            return {"grid": list(map(list, value))}
        case Cells() | Obj():
            return {kind_of(value): list(map(list, sorted(value)))}
        case Objs():
            return {"objs": [list(map(list, sorted(member))) for member in members(value)]}
    return value
