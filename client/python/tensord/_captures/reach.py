"""Walks all the Python state that calling a function may read, without running any of it.

A global or a cell is followed along its chains, so `config.lr` concerns that attribute alone. Where
a value goes on to be used in any way, it is *opened*: all of a container's items count then, and of
an object's attributes those that any function on the walk names.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import dataclasses
import functools
import operator
import os
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._array import Array, Carried
from .._tree import Node
from . import fingerprints, objects
from .bindings import MISSING, Bindings
from .bytecode import Chain, End, Item, reads_of
from .fingerprints import ATOMS, CONTAINERS, Same

_ADDERS = ("add", "append", "appendleft", "extend")  # They tell nothing of their container.
_LAYOUT = ("dtype", "ndim", "shape", "size", End.LENGTH)  # Nor these of a NumPy array's elements.
# With one of these, code may compute the name of an attribute.
_REFLECTION = {
    "__dict__",
    "__getattribute__",
    "attrgetter",
    "getattr",
    "hasattr",
    "methodcaller",
    "vars",
}
_CONSTRUCTING = {"__class__", "replace", "type"}  # They may call the class of any object.
_DRAWING = {"__next__", "islice", "next", "send"}
# What wrappers that are written in C hold.
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    collections.defaultdict: ("default_factory",),
    **dict.fromkeys(map(type, ({}.keys(), {}.values(), {}.items())), ("mapping",)),
}


Fact: TypeAlias = tuple[str, Hashable]  # A place's name, and what matters of what it holds.


class Roots(NamedTuple):
    objects: Sequence[tuple[str, object]]  # Each after its name.
    classes: Sequence[type]  # Of the containers among a function's arguments.


class _Opened(NamedTuple):
    name: str
    owner: Any
    attributes: Sequence[str]


class Reach:
    """Two walks with equal `facts` met the same numbers, code and types of arrays."""

    def __init__(self, roots: Roots) -> None:
        self.facts: list[Fact] = []
        self.bindings = Bindings()
        self.bases: dict[int, tuple[str, Array]] = {}  # By identity.
        self.buffers: list[tuple[str, object]] = []  # NumPy arrays and the like.
        self.generators: list[tuple[str, object]] = []  # NumPy's and Python's.
        self.iterators: list[str] = []

        self._seen: dict[int, tuple[int, object]] = {}
        self._queued: set[tuple[int, Chain]] = set()
        self._queue: collections.deque[tuple[str, Any, Chain]] = collections.deque()
        self._loose: dict[str, dict[Chain, None]] = {}  # By their first attribute.
        self._applied: dict[tuple[int, str], int] = {}  # How many of those, to an object.
        self._opened: list[_Opened] = []
        self._taken_whole: set[int] = set()
        self._mentioned: set[str] = set()  # By the user's own code.

        for name, root in roots.objects:
            self._meet(name, root, ())
        for cls in roots.classes:
            self._meet(cls.__name__, cls, (End.MEMBERS,))
        self._drain()
        named_outright = len(self.iterators)
        while self._apply_loose_chains() or self._take_unnamed_attributes():
            self._drain()
        if self._mentioned.isdisjoint(_DRAWING):  # Then the others are only bystanders.
            del self.iterators[named_outright:]

    def _drain(self) -> None:
        while self._queue:
            self._follow(*self._queue.popleft())

    def _meet(self, name: str, value: Any, chain: Chain) -> None:
        if type(value) in ATOMS:
            self.facts.append((name, fingerprints.of_atoms(value)))
        elif isinstance(value, Array):
            self.facts.append((name, self._of_array(name, value)))
        elif value is MISSING:
            self.facts.append((name, None))
        else:
            is_new = id(value) not in self._seen
            number, _ = self._seen.setdefault(id(value), (len(self._seen), value))
            self.facts.append((name, fingerprints.of_object(value) if is_new else number))
            if is_new and objects.may_change_class(value):
                self.bindings.attribute(value, "__class__")
            self._enqueue(name, value, chain)

    def _of_array(self, name: str, x: Array) -> Hashable:
        base = x if x._value else x._link.base
        number, _ = self._seen.setdefault(id(base), (len(self._seen), base))
        self.bases.setdefault(id(base), (name, base))
        type = base._type if base._type.is_known else Same(base)
        return number, type, isinstance(x, Carried) if x is base else (x._link.view, x._link.part)

    def _enqueue(self, name: str, value: Any, chain: Chain) -> None:
        if (id(value), chain) not in self._queued:
            self._queued.add((id(value), chain))
            self._queue.append((name, value, chain))

    def _learn(self, chain: Chain) -> None:
        """Takes a chain for one that may start at any opened object, and at any of its steps.

        A property or a call may make the object that a later step is asked of.
        """
        for place, step in enumerate(chain):
            if isinstance(step, str):
                self._loose.setdefault(step, {})[chain[place + 1 :]] = None

    def _follow(self, name: str, value: Any, chain: Chain) -> None:
        if not chain:
            return self._open(name, value)
        step, rest, cls = chain[0], chain[1:], type(value)
        if step is End.MEMBERS:
            return self._open_attributes(name, value)
        if isinstance(step, Item) and objects.has_plain_item(value, step.key):
            label = f"{name}[{step.key!r}]"
            if isinstance(value, tuple):
                return self._meet(label, value[step.key], rest)  # type: ignore[call-overload]
            return self._take_item(label, value, step.key, rest)
        if isinstance(step, str) and objects.has_plain_attribute(value, step):
            return self._take_attribute(name, value, step, rest)
        if cls is np.ndarray and step in _LAYOUT:
            return self.facts.append((name, self.bindings.layout(value)))
        if cls in CONTAINERS and step is End.LENGTH:
            self.bindings.size(value)
            return self.facts.append((name, len(value)))
        if cls in CONTAINERS and (isinstance(step, End) or step in _ADDERS):
            return None
        self._learn(chain)
        self._enqueue(name, value, ())

    def _take_item(self, name: str, container: Any, key: Any, chain: Chain) -> None:
        now = container[key] if isinstance(container, list) else dict.get(container, key, 0)
        if not _is_tally(now, chain):
            self._meet(name, self.bindings.item(container, key), chain)

    def _take_attribute(self, name: str, owner: Any, key: str, chain: Chain) -> None:
        label = f"{name}.{key}"
        if isinstance(owner, type):
            if not _is_tally(vars(owner)[key], chain):
                self._meet(label, self.bindings.class_attribute(owner, key), chain)
        elif isinstance(owner, types.ModuleType):
            self._take_item(label, vars(owner), key, chain)
        elif key in objects.slots(type(owner)):
            if not _is_tally(getattr(owner, key, 0), chain):
                self._meet(label, self.bindings.attribute(owner, key), chain)
        else:
            self._take_item(label, self.bindings.attribute(owner, "__dict__"), key, chain)

    def _open(self, name: str, value: Any) -> None:
        cls = type(value)
        if cls is types.FunctionType:
            self._open_function(name, value)
        elif isinstance(value, type):
            return self._open_class(name, value)
        elif cls in (types.BuiltinMethodType, types.MethodWrapperType):
            if not isinstance(value.__self__, (types.ModuleType, type)):
                self._meet(name, value.__self__, (value.__name__,))
        elif isinstance(value, CONTAINERS):
            self._open_container(name, value)
        elif cls is types.MappingProxyType:
            self._open_container(name, _Live(lambda: [*value, *value.values()]))
        elif cls is np.ndarray and value.dtype == object:
            self._open_container(name, _Live(lambda: list(value.flat)))
        elif cls in (operator.attrgetter, operator.methodcaller):
            self._mentioned.add(cls.__name__)
        elif cls is contextvars.ContextVar:
            self._meet(name, self.bindings.result(functools.partial(value.get, MISSING)), ())
        elif cls in weakref.ProxyTypes:
            with contextlib.suppress(ReferenceError):
                self._meet(name, value.__repr__.__self__, ())
            return
        elif isinstance(value, threading.Event):
            self._meet(name, self.bindings.result(value.is_set), ())
        elif cls is weakref.ref:
            self._meet(name, self.bindings.result(value), ())
        elif fingerprints.is_host_generator(value):
            return self.generators.append((name, value))
        elif fingerprints.has_elements(value):
            self.buffers.append((name, value))
            if not isinstance(value, np.ndarray):  # A subclass may hold more, such as a mask.
                return
        elif objects.is_opaque_iterator(value):
            self.iterators.append(name)
        for part in _PARTS.get(cls, ()):
            self._meet(f"{name}.{part}" if cls is slice else name, getattr(value, part), ())
        self._open_attributes(name, value)

    def _open_container(self, name: str, container: Any) -> None:
        is_fixed = isinstance(container, (tuple, frozenset))
        copy = list(container) if is_fixed else self.bindings.whole(container)
        if isinstance(copy, dict):
            self._meet_all(f"the keys of {name}", list(copy), range(len(copy)))
            self._meet_all(name, list(copy.values()), list(copy))
        else:
            self._meet_all(name, copy, range(len(copy)))

    def _meet_all(self, name: str, values: list[Any], keys: Sequence[Any]) -> None:
        if ATOMS.issuperset(map(type, values)):
            return self.facts.append((name, fingerprints.of_atoms(values)))
        self.facts.append((name, len(values)))
        for key, value in zip(keys, values, strict=True):
            self._meet(f"{name}[{key!r}]" if type(key) in ATOMS else f"{name}[...]", value, ())

    def _open_function(self, name: str, function: Any) -> None:
        """The globals of a library are taken to be constant, and our core reads no attribute."""
        is_users, code = objects.is_users(function.__globals__), function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if objects.is_core(function.__globals__.get("__name__")):
            for variable, cell in cells.items():
                self._take_cell(variable, cell, ())
            return
        reads = reads_of(code)
        for chain in reads.loose:
            self._learn(chain)
        for variable, chain in reads.cells:
            self._take_cell(variable, cells[variable], chain)
        if function is os.getenv:
            self._meet("os.environ", os.environ, ())
        if not is_users:
            return
        self._mentioned |= reads.names
        if not reads.names.isdisjoint(_CONSTRUCTING):
            for constructor in objects.CONSTRUCTORS:
                self._learn((constructor,))
        self.bindings.attribute(function, "__code__")
        for part in "__defaults__", "__kwdefaults__":
            self._meet(f"{function.__name__}.{part}", self.bindings.attribute(function, part), ())
        for variable, chain in reads.globals:
            self._take_item(variable, function.__globals__, variable, chain)
        if not reads.names.isdisjoint(("eval", "exec", "globals")):
            for variable in [one for one in function.__globals__ if not one.startswith("__")]:
                self._take_item(variable, function.__globals__, variable, ())
        for module in reads.modules:
            self._meet(module, sys.modules.get(module), ())

    def _take_cell(self, name: str, cell: types.CellType, chain: Chain) -> None:
        with contextlib.suppress(ValueError):  # It is empty.
            if _is_tally(cell.cell_contents, chain):
                return
        self._meet(name, self.bindings.attribute(cell, "cell_contents"), chain)

    def _open_attributes(self, name: str, value: Any) -> None:
        """An object's class, and that one's bases, are opened as objects of their own."""
        cls, own = value if isinstance(value, type) else type(value), objects.dict_of(value)
        if objects.is_core(cls.__module__) or cls.__module__ in ("logging", "threading"):
            attributes = ["__wrapped__"] if "__wrapped__" in own else []
        else:
            attributes = [*own, *(() if value is cls else objects.slots(cls))]
            for base in objects.python_classes(cls):
                self._meet(base.__name__, base, (End.MEMBERS,))
            if value is cls and objects.is_data(cls):  # It may come to hide a member of a base.
                self.bindings.size(own)
                if objects.python_classes(meta := type(cls)) and objects.is_data(meta):
                    self._meet(meta.__name__, meta, (End.MEMBERS,))
            elif type(own) is dict and cls is not types.FunctionType:
                self.bindings.size(self.bindings.attribute(value, "__dict__"))
        for key in attributes:
            if objects.is_implicit(value, key):
                self._take_attribute(name, value, key, ())
        if attributes:
            self._opened.append(_Opened(name, value, attributes))

    def _open_class(self, name: str, cls: type) -> None:
        """As a value, which may be called."""
        self._enqueue(name, cls, (End.MEMBERS,))
        for base in objects.python_classes(cls):
            for key in objects.CONSTRUCTORS:
                if key in vars(base) and not objects.is_core(base.__module__):
                    self._take_attribute(base.__name__, base, key, ())

    def _apply_loose_chains(self) -> bool:
        """Gives whether there is more to follow."""
        for name, owner, attributes in self._opened:
            for key in attributes:
                chains = self._loose.get(key, ())
                if (done := self._applied.get((id(owner), key), 0)) < len(chains):
                    self._applied[id(owner), key] = len(chains)
                    for chain in list(chains)[done:]:
                        self._take_attribute(name, owner, key, chain)
        return bool(self._queue)

    def _take_unnamed_attributes(self) -> bool:
        """Flattening a tree reads them all, and so may code that computes their names."""
        reflects = not self._mentioned.isdisjoint(_REFLECTION)
        for name, owner, attributes in self._opened:
            is_tree = isinstance(owner, Node) or dataclasses.is_dataclass(type(owner))
            is_wanted = is_tree or (reflects and objects.is_data(owner))
            if is_wanted and id(owner) not in self._taken_whole:
                self._taken_whole.add(id(owner))
                for key in attributes:
                    is_counter = self._loose.get(key) == {(End.TALLY,): None}
                    if not (is_counter or key.startswith(("__", "_abc_"))):
                        self._take_attribute(name, owner, key, ())
        return bool(self._queue)


class _Live:
    """A collection of whatever a function lists at the time."""

    def __init__(self, listed: Callable[[], list[Any]]) -> None:
        self._listed = listed

    def __len__(self) -> int:
        return len(self._listed())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listed())


def _is_tally(value: object, chain: Chain) -> bool:
    return chain == (End.TALLY,) and type(value) in ATOMS
