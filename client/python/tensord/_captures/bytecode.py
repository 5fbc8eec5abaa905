"""Finds in a function's bytecode what it may read from outside."""

from __future__ import annotations

import dis
import enum
import functools
import re
from collections.abc import Hashable, Iterator
from types import CodeType
from typing import NamedTuple, TypeAlias


class Item(NamedTuple):
    """A subscript that is a constant."""

    key: Hashable


class End(enum.Enum):
    """The end of a chain whose value is not passed on."""

    TALLY = enum.auto()  # As in `calls += 1`.
    STORE = enum.auto()  # As in `seen["last"] = x`.
    LENGTH = enum.auto()  # As in `len(data)`.
    MEMBERS = enum.auto()  # A class that serves its instances, and is not itself called.


# The attributes and subscripts that follow a name. With no End, anything may become of the value.
Chain: TypeAlias = tuple[str | Item | End, ...]


class Reads(NamedTuple):
    globals: list[tuple[str, Chain]]
    cells: list[tuple[str, Chain]]
    loose: list[Chain]  # They start at a local, or at the result of an expression.
    modules: list[str]  # That it imports.
    names: set[str]  # Every one that it mentions.


# A letter for each instruction that can be part of a chain, in Python 3.11 and later.
_LETTERS = {
    **dict.fromkeys(["LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"], "G"),
    **dict.fromkeys(["LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"], "D"),
    **dict.fromkeys(["LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"], "A"),
    **dict.fromkeys(["LOAD_CONST", "LOAD_SMALL_INT"], "K"),
    **dict.fromkeys(["STORE_GLOBAL", "STORE_DEREF"], "n"),
    **{"BINARY_SUBSCR": "S", "BINARY_OP": "B", "COPY": "C", "SWAP": "W"},
    **{"STORE_ATTR": "a", "STORE_SUBSCR": "s", "IMPORT_NAME": "I"},
}
# `n += 1`, `x.n = x.n + 1` and `x["n"] = x["n"] + 1`, if what they read is what they bind.
_COUNTER = re.compile(r"[GD]KBn|[GD.]AKB[GD.]a|[GD.]KSKB[GD.]Ks")
# The attributes in a template such as "{0.rate}".
_FORMATTED = re.compile(r"\.(\w+)(?=[^{}]*})")
_CHAIN = re.compile(
    r"(?P<len>L)?(?P<root>[GD]?)(?P<steps>(?:A|KS)*)"
    r"(?:(?P<tally>CAKBWa|KCCSKBWWs)|(?P<counter>T)|(?P<store>Ks)|(?P<call>1))?"
)


@functools.lru_cache(maxsize=4096)
def reads_of(code: CodeType) -> Reads:
    """With those of the functions, lambdas and comprehensions inside it."""
    reads = Reads([], [], [], [], set(code.co_names))
    letters, arguments = zip(*_spelled(code), strict=True)
    spelling = _COUNTER.sub(functools.partial(_marked, arguments), "".join(letters))
    reads.modules.extend(str(arguments[found.start()]) for found in re.finditer("I", spelling))
    if any(one.opname == "MATCH_CLASS" for one in dis.get_instructions(code)):
        reads.names.add("getattr")
    if not reads.names.isdisjoint(("format", "format_map")):
        templates = (one for one in code.co_consts if isinstance(one, str))
        reads.loose.extend((name,) for one in templates for name in _FORMATTED.findall(one))
    for found in _CHAIN.finditer(spelling):
        chain = _chain(found, arguments)
        if found["root"]:
            starts = reads.globals if found["root"] == "G" else reads.cells
            starts.append((str(arguments[found.start("root")]), chain))
        elif chain:
            reads.loose.append(chain)
    for inner in (reads_of(one) for one in code.co_consts if isinstance(one, CodeType)):
        reads.globals.extend(inner.globals)
        reads.cells.extend(inner.cells)
        reads.loose.extend(inner.loose)
        reads.modules.extend(inner.modules)
        reads.names.update(inner.names)
    reads.loose.extend(chain for name, chain in reads.cells if name not in code.co_freevars)
    reads.cells[:] = dict.fromkeys(one for one in reads.cells if one[0] in code.co_freevars)
    reads.globals[:] = dict.fromkeys(reads.globals)
    reads.loose[:] = dict.fromkeys(reads.loose)
    return reads


def _spelled(code: CodeType) -> Iterator[tuple[str, Hashable]]:
    """The letters, and their instructions' arguments."""
    for one in dis.get_instructions(code):
        if one.is_jump_target:  # What it works on may have come from elsewhere.
            yield ".", None
        if one.opname == "BINARY_OP" and one.argrepr == "[]":
            yield "S", None
        elif one.opname in ("PRECALL", "CALL") and one.arg == 1:
            yield "1", None
        elif one.opname == "LOAD_GLOBAL" and one.argval == "len":
            yield "L", None
        elif isinstance(one.argval, slice):
            yield ".", None
        elif one.opname != "EXTENDED_ARG":
            yield _LETTERS.get(one.opname, "."), one.argval


def _marked(arguments: tuple[Hashable, ...], found: re.Match[str]) -> str:
    """With a T after the place that it counts in."""
    read = found[0].index("KB")
    names = arguments[found.start() : found.end()]
    is_stored_back = names[:read] == names[read + 2 :]
    return f"{found[0][:read]}T".ljust(len(names), ".") if is_stored_back else found[0]


def _chain(found: re.Match[str], arguments: tuple[Hashable, ...]) -> Chain:
    places = list(range(*found.span("steps")))
    if found["tally"]:
        places.append(found.start("tally") + found["tally"].startswith("C"))
    steps = [
        Item(arguments[at]) if found.string[at] == "K" else str(arguments[at])
        for at in places
        if found.string[at] != "S"
    ]
    if found["tally"] or found["counter"] or found["store"]:
        return (*steps, End.STORE if found["store"] else End.TALLY)
    return (*steps, End.LENGTH) if found["len"] and found["call"] else tuple(steps)
