"""Runs code like `t3 = env.do_pile(3, (fill, I, t1.t, t2.t), t1.ok and t2.ok)` on the daemon.

A call of a grid op is only recorded, and `.t` and `.ok` stand for its outcome until something reads
them. Any other callable runs here and at once, and downloads just its arguments. It sees a grid as
a tuple of rows, a vec as a pair, and the rest as frozensets of (row, column), of (row, column,
colour), or of such objs.

A value may have an item for each of several grids, so that one pass over a program serves a whole
task. It counts as true, in an `if`, when it is so for all of them.
"""

from __future__ import annotations

import inspect
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from pile_values import (
    FAILED,
    SET_KINDS,
    are_equal,
    compiled,
    encoded,
    frozen,
    is_empty_set,
    plain,
    zipped,
)

from tensord import grid

# The ops that work item by item.
OPS = {
    name: op
    for name, op in inspect.getmembers(grid, inspect.isfunction)
    if op.__module__ == grid.objects.__module__
}


class Lazy:
    """A `.t`. It has a batch on the daemon, items on the client, or both."""

    def __init__(
        self,
        pile: Pile,
        batch: grid.Batch | None = None,
        items: list[Any] | None = None,
        needs: frozenset[Lazy] = frozenset(),
    ) -> None:
        self.pile, self.batch, self.items = pile, batch, items
        # Values on the daemon, which may yet turn out to have failed. Then so has this.
        self.needs = needs

    @property
    def is_int(self) -> bool:
        if self.batch is not None:
            return self.batch.kind == "int"
        return all(type(item) is int for item in self.items or ())

    def get(self) -> Any:
        """Waits for the plain value, which is None after a failure."""
        first, *others = self.pile.read(self)[0]
        if any(other != first for other in others):
            raise ValueError("this value differs from grid to grid; use Pile.read")
        return first

    def __eq__(self, other: object) -> Lazy:  # type: ignore[override]
        other = self.pile.lazy(other)
        are_resident = self.batch is not None and other.batch is not None
        return self.pile.call(grid.equal if are_resident else are_equal, self, other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return all(self.pile.read(self)[0])

    def __repr__(self) -> str:
        (items,) = self.pile.read(self)
        return repr(items[0] if len(items) == 1 else items)

    def __index__(self) -> int:
        return operator.index(self.get())

    def __len__(self) -> int:
        return len(self.get())

    def __iter__(self) -> Iterator[Any]:
        yield from self.get()

    def __getitem__(self, key: Any) -> Any:
        return self.get()[key]

    def __call__(self, *arguments: Any) -> Lazy:
        return self.pile.call(self, *arguments)


@dataclass(frozen=True, eq=False)
class Ok:
    """An `.ok`: that none of these values has failed. `&` joins two without waiting."""

    values: frozenset[Lazy]

    def __and__(self, other: object) -> Ok | bool:
        return Ok(self.values | other.values) if isinstance(other, Ok) else bool(other) and self

    __rand__ = __and__

    def __bool__(self) -> bool:
        return bool(next(iter(self.values)).pile.lazy(self))

    def __eq__(self, other: object) -> bool:
        return other == bool(self)

    def __repr__(self) -> str:
        return repr(bool(self))


class Result(NamedTuple):
    ok: Ok
    t: Lazy


@dataclass(frozen=True)
class Function:
    """One that takes lazy values as they are. Python code may also call it on plain ones."""

    pile: Pile
    name: str
    lazily: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        result = self.pile.call(self, *arguments)
        if any(isinstance(one, Lazy) for one in arguments):
            return result
        if (value := result.get()) is None:
            raise ValueError(f"{self.name} failed")
        return value


class Pile:
    """The `env` of generated code. It works on the default session."""

    def __init__(self) -> None:
        self.transfers: Counter[str] = Counter()
        self._grid_count = 1
        self._uploaded: dict[Hashable, grid.Batch] = {}
        ops = {name: partial(self._on_daemon, op) for name, op in OPS.items()}
        self.functions = {
            name: Function(self, name, lazily)
            for name, lazily in (ops | self._combinators()).items()
        }
        self._by_op = {id(op): self.functions[name] for name, op in OPS.items()}

    def do_pile(self, n: int, call: Sequence[Any] | None, ok: object = True) -> Result:
        """`call` is a function and its arguments, and n only numbers it. No failure raises."""
        if call and (isinstance(ok, Ok) or ok):
            t = self.call(*call, needs=ok.values if isinstance(ok, Ok) else ())
        else:
            t = Lazy(self, items=[FAILED])
        return Result(Ok(frozenset([t])), t)

    def load(self, source: str, **names: Any) -> dict[str, Any]:
        """Runs generated code, in which `do_pile`, `env` and the functions are this pile's.

        Here `t1.ok and t2.ok`, as a call's flag, does not wait. In other code it does.
        """
        names = {"do_pile": self.do_pile, "env": self, **self.functions, **names}
        exec(compiled(source), names)
        return names

    def upload(self, *lists: Sequence[Any]) -> list[Lazy]:
        """For each list of a task's grids, a value with those items. All take one upload."""
        if len(counts := set(map(len, lists))) != 1 or 0 in counts:
            raise ValueError(f"the lists must have one length above 0, not {sorted(counts)}")
        count = self._grid_count = counts.pop()
        whole = self._upload([one for grids in lists for one in grids], "cells")
        return [Lazy(self, whole[first : first + count]) for first in range(0, len(whole), count)]

    def read(self, *values: Any) -> list[list[Any]]:
        """For each value, its item for each grid, or None. All take at most one download."""
        return [
            [None if x is FAILED else x for x, _ in zipped([items, range(self._grid_count)])]
            for items in self._items(list(map(self.lazy, values)))
        ]

    def lazy(self, x: Any) -> Lazy:
        match x:
            case Lazy():
                return x
            case Result():
                return x.t
            case Ok():
                return self._truth(x.values)
            case grid.Batch():
                return Lazy(self, x)
            case tuple() if any(isinstance(one, Lazy) for one in x):
                parts = list(map(self.lazy, x))
                is_vec = len(parts) == 2 and all(one.is_int for one in parts)
                return self.call(grid.vec if is_vec else lambda *items: items, *parts)
        return Lazy(self, items=[self._by_op.get(id(x), x)])

    def call(self, function: Any, *arguments: Any, needs: Iterable[Lazy] = ()) -> Lazy:
        """Its result fails where the function, an argument or one of `needs` has."""
        values = [self.lazy(one) for one in (function, *arguments)]
        inputs = frozenset([*values, *needs])
        is_lost = any(one.items and all(x is FAILED for x in one.items) for one in inputs)
        if is_lost or not any(map(callable, values[0].items or ())):
            return Lazy(self, items=[FAILED])
        match values[0].items:
            case [Function() as known]:
                try:
                    result = self.lazy(known.lazily(*values[1:]))
                except (TypeError, ValueError):  # An argument was refused.
                    if not any(one.batch is None and len(one.items or ()) > 1 for one in values):
                        return Lazy(self, items=[FAILED])
                else:  # An op passes on the failures of its operands by itself.
                    operands = values[1:] if known.name in OPS and result.items is None else []
                    doubts = inputs.difference(operands).union(*(one.needs for one in inputs))
                    return self._needing(result, doubts)
        return self._on_client(values, inputs.difference(values))

    def _combinators(self) -> dict[str, Callable[..., Any]]:
        """Functions that are made with these, from ops, run on the daemon too."""
        call, made = self.call, partial(Function, self, "a function")

        def branch(condition: Lazy, a: Lazy, b: Lazy) -> Any:
            if any(callable(item) for one in (a, b) for item in one.items or ()):
                return call(lambda condition, a, b: a if condition else b, condition, a, b)
            return self._on_daemon(grid.branch, condition, a, b)

        return {
            "branch": branch,
            "identity": lambda x: x,
            "compose": lambda f, g: made(lambda x: call(f, call(g, x))),
            "chain": lambda f, g, h: made(lambda x: call(f, call(g, call(h, x)))),
            "fork": lambda f, g, h: made(lambda x: call(f, call(g, x), call(h, x))),
            "lbind": lambda f, first: made(lambda *rest: call(f, first, *rest)),
            "rbind": lambda f, last: made(lambda *rest: call(f, *rest, last)),
        }

    def _on_daemon(self, op: Callable[..., grid.Batch], *values: Lazy) -> grid.Batch:
        """An empty frozenset is of whichever kind the op takes."""

        def operand(value: Lazy, empty: str) -> Any:
            match value.items:
                case [Function(name=key)]:  # As in `argmax(objs, size)`.
                    return key
                case [int() | str() | (int(), int()) as literal] if value.batch is None:
                    return int(literal) if isinstance(literal, bool) else literal
                case [*items] if value.batch is None:
                    if any(map(is_empty_set, items)):
                        return self._upload(items, empty)
                    value.batch = self._upload(items, empty)
            return value.batch

        *others, last = SET_KINDS
        if any(is_empty_set(item) for one in values for item in one.items or ()):
            for empty in others:
                try:
                    return op(*(operand(one, empty) for one in values))
                except TypeError:
                    continue
        return op(*(operand(one, last) for one in values))

    def _on_client(self, values: list[Lazy], needs: Iterable[Lazy]) -> Lazy:
        """Calls the first of the values on the rest, once for each grid."""
        results = []
        for items in zipped(self._items([*values, *map(self._witness, needs)])):
            function, *arguments = items[: len(values)]
            try:
                is_ok = not any(item is FAILED for item in items)
                results.append(function(*arguments) if is_ok else FAILED)
            except Exception:
                results.append(FAILED)
        return self.lazy(results[0]) if len(results) == 1 else Lazy(self, items=results)

    def _witness(self, value: Lazy) -> Lazy:
        """A value that fails where this has, and is cheap to download."""
        if value.items is not None:
            items = [item if item is FAILED else 1 for item in value.items]
            return Lazy(self, items=items, needs=value.needs)
        assert value.batch is not None
        return Lazy(self, grid.equal(value.batch, value.batch))

    def _needing(self, value: Lazy, needs: frozenset[Lazy]) -> Lazy:
        """The value, which now also fails where any of those does."""
        needs = frozenset(
            one
            for one in needs - {value}
            if one.items is None or any(item is FAILED for item in one.items)
        )
        if value.items is not None:
            return Lazy(self, value.batch, value.items, value.needs | needs) if needs else value
        for one in needs:
            witness = self._witness(one if one.batch is None else Lazy(self, one.batch))
            value = Lazy(self, self._on_daemon(grid.branch, witness, value, value))
        return value

    def _truth(self, values: frozenset[Lazy]) -> Lazy:
        """Whether none of the values has failed, as a value that never does."""
        witness = self._needing(self.lazy(1), values.union(*(one.needs for one in values)))
        if any(one.items is not None for one in witness.needs) or not witness.needs:
            return Lazy(self, items=[item is not FAILED for item in self._items([witness])[0]])
        first, *rest = witness.needs
        batch = self._needing(first, frozenset(rest)).batch
        assert batch is not None
        return Lazy(self, grid.from_tensor(batch.ok))

    def _items(self, values: Sequence[Lazy]) -> list[list[Any]]:
        witnesses = {need: self._witness(need) for one in values for need in one.needs}
        everything = (*values, *witnesses.values())
        absent = {
            one: one.batch for one in everything if one.items is None and one.batch is not None
        }
        if absent:
            self.transfers["downloads"] += 1
            for one, items in zip(absent, grid.fetch(*absent.values()), strict=True):
                one.items = list(map(plain, items))
        return [
            [
                FAILED if any(flag is FAILED for flag in flags) else item
                for item, *flags in zipped([one.items, *(witnesses[n].items for n in one.needs)])
            ]
            for one in values
        ]

    def _upload(self, items: Sequence[Any], empty: str) -> grid.Batch:
        """Equal grids and sets go up only once."""
        key = empty, *map(frozen, items)
        if (batch := self._uploaded.get(key)) is None:
            batch = grid.from_json([encoded(item, empty) for item in items])
            self.transfers["uploads"] += 1
            if None not in key:
                self._uploaded[key] = batch
        return batch
