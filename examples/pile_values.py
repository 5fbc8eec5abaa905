"""What pile.py needs that has no state: values as Python code has them, and a lazy `and`."""

import ast
import functools
from collections.abc import Hashable, Iterator, Sequence
from types import CodeType
from typing import Any

import numpy as np

FAILED = object()
SET_KINDS = "cells", "obj", "objs"


def plain(item: Any) -> Any:
    """From what `to_json` gives."""
    match item:
        case None:
            return FAILED
        case {"vec": pair}:
            return tuple(pair)
        case {"grid": rows}:
            return tuple(map(tuple, rows))
        case {"cells": cells} | {"obj": cells}:
            return frozenset(map(tuple, cells))
        case {"objs": members}:
            return frozenset(frozenset(map(tuple, cells)) for cells in members)
    return item


def encoded(value: Any, empty: str) -> Any:
    """As `from_json` takes it. An empty frozenset becomes of the kind `empty`."""
    match value:
        case bool():
            return int(value)
        case (int(), int()):
            return {"vec": value}
        case frozenset() if value:
            one = next(iter(value))
            kind = "objs" if isinstance(one, frozenset) else "obj" if len(one) == 3 else "cells"
            return {kind: value}
        case frozenset():
            return {empty: []}
    return None if value is FAILED else value


def is_empty_set(value: Any) -> bool:
    return isinstance(value, frozenset) and not value


def frozen(value: Any) -> Hashable | None:
    """A set as it is, a grid in any spelling as a tuple of rows, and None for anything else."""
    match value.tolist() if isinstance(value, np.ndarray) else value:
        case frozenset() as cells:
            return cells
        case [[*_], *_] as rows if all(map(_is_row, rows)):
            return tuple(map(tuple, rows))
    return None


def are_equal(a: Any, b: Any) -> Any:
    """A grid equals its rows, whether they come in tuples, in lists or in an array."""
    return (frozen(a) or a) == (frozen(b) or b)


def _is_row(row: Any) -> bool:
    return isinstance(row, (list, tuple)) and {int}.issuperset(map(type, row))


def zipped(lists: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """A list of one item gives it every time."""
    count = max(map(len, lists))
    return zip(*(list(one) * count if len(one) == 1 else one for one in lists), strict=True)


def compiled(source: str) -> CodeType:
    """With `&` for each `and` that joins the flags of a call of do_pile.

    No class can make `and` lazy, since Python asks for the truth of its left side.
    """

    def is_flag(node: ast.expr) -> bool:
        match node:
            case ast.Attribute(attr="ok") | ast.Constant(True):
                return True
        return False

    def lazily(node: ast.expr) -> ast.expr:
        match node:
            case ast.BoolOp(ast.And(), flags) if all(map(is_flag, flags)):
                return functools.reduce(lambda a, b: ast.BinOp(a, ast.BitAnd(), b), flags)
        return node

    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name("do_pile") | ast.Attribute(attr="do_pile"), arguments, keywords):
                arguments[2:] = map(lazily, arguments[2:])
                for keyword in keywords:
                    keyword.value = lazily(keyword.value)
    return compile(ast.fix_missing_locations(tree), "<generated>", "exec")
