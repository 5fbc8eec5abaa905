"""Tells quickly whether any of many names, attributes and items has been bound anew."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, TypeAlias

MISSING = object()

_Undo: TypeAlias = Callable[[Any], object]
_layout_of = operator.attrgetter("dtype", "shape")


class Bindings:
    """Each method that adds one gives what is bound there now, or MISSING.

    The check runs no Python code for a binding, so it takes some tens of nanoseconds.
    """

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}
        self._probes: list[Callable[[], object]] = []
        self._undos: list[_Undo | None] = []
        self._bound: list[object] = []
        self._sized: list[Collection[object]] = []
        self._sizes: list[int] = []
        self._arrays: list[object] = []
        self._layouts: list[Hashable] = []
        self._wholes: list[tuple[Any, Any]] = []  # Each container, and a copy.
        self._views: list[Iterable[object]] = []
        self._contents: list[object] = []

    def hold(self) -> bool:
        try:
            return (
                all(map(operator.is_, map(operator.call, self._probes), self._bound))
                and list(map(len, self._sized)) == self._sizes
                and list(map(_layout_of, self._arrays)) == self._layouts
                and all(map(operator.is_, itertools.chain(*self._views), self._contents))
            )
        except (LookupError, ReferenceError, RuntimeError, ValueError):  # One has gone.
            return False

    def restore(self) -> None:
        for undo, bound in zip(self._undos, self._bound, strict=True):
            if undo is not None:
                with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
                    undo(bound)
        for container, copy in self._wholes:
            if isinstance(container, list):
                container[:] = copy
            elif isinstance(container, dict):
                container.update(copy)
                for key in container.keys() - copy.keys():
                    del container[key]

    def item(self, container: Any, key: Hashable) -> Any:
        if isinstance(container, list):
            probe = functools.partial(list.__getitem__, container, key)
        else:
            probe = functools.partial(dict.get, container, key, MISSING)
        return self._add((id(container), key), probe, functools.partial(_put_item, container, key))

    def attribute(self, owner: object, name: str) -> Any:
        """Only for one whose look-up runs no Python code, such as a slot."""
        proxy = _weakly(owner)
        probe: Callable[[], object] = functools.partial(getattr, proxy, name, MISSING)
        try:
            probe()
        except ValueError:  # An empty cell.
            probe = functools.partial(_contents_of, owner)
        return self._add((id(owner), name), probe, functools.partial(_put_attribute, proxy, name))

    def class_attribute(self, owner: type, name: str) -> Any:
        probe = functools.partial(vars(owner).get, name, MISSING)
        return self._add((id(owner), name), probe, functools.partial(_put_attribute, owner, name))

    def result(self, probe: Callable[[], object]) -> Any:
        return self._add(id(probe), probe, None)

    def size(self, container: Collection[object]) -> None:
        self._sized.append(container)
        self._sizes.append(len(container))

    def layout(self, array: object) -> Hashable:
        """The dtype and shape of a NumPy array, which may both change in place."""
        self._arrays.append(array)
        self._layouts.append(_layout_of(array))
        return self._layouts[-1]

    def whole(self, container: Any) -> Any:
        """Gives a copy: a dict, or else a list."""
        if isinstance(container, dict):
            copy: Any = dict(container.items())
            self._views += [container.values(), container.keys()]
            self._contents += [*copy.values(), *copy]
        else:
            copy = list(container)
            self._views.append(container)
            self._contents += copy
        self.size(container)
        self._wholes.append((container, copy))
        return copy

    def _add(self, key: Hashable, probe: Callable[[], object], undo: _Undo | None) -> Any:
        if key not in self._known:
            self._known[key] = bound = probe()
            self._probes.append(probe)
            self._undos.append(undo)
            self._bound.append(bound)
        return self._known[key]


def _weakly(owner: object) -> object:
    try:
        return weakref.proxy(owner)
    except TypeError:
        return owner


def _contents_of(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _put_item(container: Any, key: Hashable, bound: object) -> None:
    if bound is MISSING:
        del container[key]
    else:
        container[key] = bound


def _put_attribute(owner: object, name: str, bound: object) -> None:
    if bound is MISSING:
        delattr(owner, name)
    else:
        setattr(owner, name, bound)
