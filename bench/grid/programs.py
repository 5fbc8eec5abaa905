"""Runs the text of a program with the oracle, one call at a time."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

from . import oracle
from .values import Grid, Vec


def _call(name: str, *given: Any) -> Any:
    """Takes a pair for a vec, an op for the key of its name, and a side or a key by position."""

    def operand(word: str, x: Any) -> Any:
        if isinstance(x, partial):
            return x.args[0]
        if word in ("side", "key") and x in range(len(oracle.CHOICES[word])):
            return oracle.CHOICES[word][x]
        return Vec(*x) if type(x) is tuple else x

    words = oracle.OPS[name].forms[0][:-1]
    return oracle.apply(name, *(operand(*pair) for pair in zip(words, given, strict=True)))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_call, name) for name in oracle.OPS},
    "identity": lambda x: x,
    "compose": lambda f, g: lambda x: f(g(x)),
    "fork": lambda f, g, h: lambda x: f(g(x), h(x)),
    "lbind": lambda f, first: lambda x: f(first, x),
    "rbind": lambda f, last: lambda x: f(x, last),
}


def run_candidate(text: str, rows: list[list[int]]) -> Any:
    """The text is as a `tensord.grid.Candidate` prints. None is a failure."""
    names = {**FUNCTIONS, "x": Grid.of(rows)}
    *assignments, last = text.split("; ")
    exec("\n".join(assignments), names)
    return eval(last, names)


def _do_pile(n: int, call: tuple[Any, ...], ok: bool = True) -> SimpleNamespace:
    try:
        t = call[0](*call[1:]) if ok else None
    except (TypeError, ValueError):  # No function, or the wrong number of arguments.
        t = None
    return SimpleNamespace(t=t, ok=t is not None)


def run_pile(source: str, rows: list[list[int]]) -> list[Any]:
    """The `.t` of each result of the source's `program(I)`, with "function" for a function."""
    names: dict[str, Any] = {**FUNCTIONS, "env": SimpleNamespace(do_pile=_do_pile)}
    exec(source, names)
    return comparable([result.t for result in names["program"](Grid.of(rows))])


def comparable(values: list[Any]) -> list[Any]:
    return ["function" if callable(value) else value for value in values]
