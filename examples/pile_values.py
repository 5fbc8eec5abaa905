"""What pile.py needs that has no state: values as Python code has them, and a lazy `and`."""

import ast
import functools
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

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


def is_constant(value: Any) -> bool:
    """Whether it may be a grid or a set, and cannot change."""
    match value:
        case frozenset():
            return True
        case tuple([tuple(), *_]):
            return all(type(row) is tuple and {int}.issuperset(map(type, row)) for row in value)
    return False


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

    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.Call(
                ast.Name("do_pile") | ast.Attribute(attr="do_pile"),
                [_, _, ast.BoolOp(ast.And(), flags)],
            ) if all(map(is_flag, flags)):
                node.args[2] = functools.reduce(lambda a, b: ast.BinOp(a, ast.BitAnd(), b), flags)
    return compile(ast.fix_missing_locations(tree), "<generated>", "exec")
