"""What it takes for two Python objects to make the same program."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import hashlib
import marshal
import pickle
import sys
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._tree import Node
from . import objects

ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None), type(...)})
CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
# One is as good as another that holds the same.
_HOLDERS = (
    *CONTAINERS,
    Node,
    np.ndarray,
    types.MappingProxyType,
    types.MethodType,
    functools.partial,
)


class Same:
    """Equals another for the same object, which it keeps alive only if it must."""

    __slots__ = ("_get", "_id")

    def __init__(self, target: object) -> None:
        self._id = id(target)
        try:
            self._get: Callable[[], object] = weakref.ref(target)
        except TypeError:
            self._get = lambda: target

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and self._get() is other._get() is not None


def of_atoms(atoms: Any) -> bytes:
    """Tells 1 from 1.0 and True, and 0.0 from -0.0. Version 2 writes no references."""
    return marshal.dumps(atoms, 2)


def of_object(value: Any) -> Any:
    """Of the object alone, without what it holds."""
    cls: Any = type(value)
    if cls is types.FunctionType:
        return value.__code__
    if isinstance(value, _HOLDERS) or dataclasses.is_dataclass(cls):
        return cls
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    if cls.__hash__ is not object.__hash__:
        with contextlib.suppress(TypeError):
            hash(value)
            return cls, value
    return Same(value)


def has_elements(value: Any) -> bool:
    """Whether it may change in a way that only `of_elements` shows."""
    if isinstance(value, (np.generic, type, str, bytes, Node)):
        return False
    try:
        memoryview(value).release()
    except (TypeError, ValueError, BufferError):
        # The user's own class may wrap a tensord array, and its code can be followed.
        return hasattr(type(value), "__array__") and not objects.is_data(type(value))
    return True


def of_elements(value: Any) -> Hashable:
    try:
        array = np.asarray(value.detach() if hasattr(type(value), "detach") else value)
    except (TypeError, ValueError, RuntimeError):  # Then the function cannot upload it either.
        return None
    data = np.ascontiguousarray(array).reshape(-1)
    raw = data.tobytes() if array.dtype.hasobject else data.view(np.uint8).data
    return array.dtype, array.shape, hashlib.sha1(raw, usedforsecurity=False).digest()


def is_host_generator(value: object) -> bool:
    """Neither module is imported for this: without it, there are none of its generators."""
    kinds = [
        getattr(sys.modules.get(module), name, ())
        for module, name in [
            ("random", "Random"),
            ("numpy.random", "Generator"),
            ("numpy.random", "RandomState"),
        ]
    ]
    return isinstance(value, tuple(kinds))


def of_host_generator(generator: object) -> Hashable:
    try:
        return pickle.dumps(generator)
    except NotImplementedError:  # The system's has no state.
        return None
