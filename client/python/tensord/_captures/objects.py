"""Looks into objects without running their code, and tells whose code that is."""

from __future__ import annotations

import collections
import io
import os
import sys
import threading
import types
from typing import Any

CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_PACKAGE = __name__.partition(".")[0]
# Their objects hold the arrays and data of a user.
_MODELS = ("nn.", "optim.", "logic._automaton.", "grid._batch.", "grid._selection.", "grid._tasks.")
_STDLIB = os.path.dirname(os.__file__)  # A user's module may have the name of one of Python's.


def is_opaque_iterator(value: object) -> bool:
    step = getattr(type(value), "__next__", None)
    return not (step is None or type(step) is types.FunctionType or isinstance(value, io.IOBase))


def is_implicit(owner: object, key: str) -> bool:
    """Whether Python may call an attribute that no code names, other than to make or show one."""
    if not isinstance(owner, type):
        return key == "__wrapped__" or (key == "func" and hasattr(type(owner), "__get__"))
    member = vars(owner)[key]
    if isinstance(member, property):
        return member.fset is not None
    is_special = (key.startswith("__") or key == "keys") and isinstance(member, types.FunctionType)
    return is_special and key not in (*CONSTRUCTORS, "__del__", "__repr__", "__str__")


def has_plain_item(container: Any, key: Any) -> bool:
    getter = getattr(type(container), "__getitem__", None)
    if getter is dict.__getitem__ or type(container) is collections.Counter:
        return type(container) in (dict, collections.Counter) or key in container
    is_sequence = getter is list.__getitem__ or getter is tuple.__getitem__
    return is_sequence and type(key) is int and -len(container) <= key < len(container)


def has_plain_attribute(value: Any, key: str) -> bool:
    """Whether it lies in the object's own dict, and no class has a say in it."""
    if isinstance(value, type) or key not in dict_of(value):
        return False
    classes = python_classes(type(value))
    return not any(key in vars(one) or "__getattribute__" in vars(one) for one in classes)


def may_change_class(value: object) -> bool:
    """Whether its `__class__` can be assigned, and read without running its code."""
    classes = [] if isinstance(value, type) else python_classes(type(value))
    hooks = {"__class__", "__getattribute__"}
    return bool(classes) and all(vars(one).keys().isdisjoint(hooks) for one in classes)


def dict_of(value: Any) -> Any:
    """Its own attributes, without asking any `__getattr__`."""
    if isinstance(value, (type, threading.local)):
        return vars(value)
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return types.MappingProxyType({})


def python_classes(cls: type) -> list[type]:
    immutable = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which those that are written in C have.
    return [one for one in cls.__mro__ if not one.__flags__ & immutable]


def slots(cls: type) -> list[str]:
    return [
        key
        for one in python_classes(cls)
        if "__slots__" in vars(one)
        for key, member in vars(one).items()
        if isinstance(member, types.MemberDescriptorType)
    ]


def is_data(owner: Any) -> bool:
    """Whether it is anything but a library's module or class."""
    if isinstance(owner, types.ModuleType):
        return is_users(vars(owner))
    module = sys.modules.get(owner.__module__) if isinstance(owner, type) else None
    return module is None or is_users(vars(module))


def is_core(module: object) -> bool:
    package, _, rest = str(module).partition(".")
    return package == _PACKAGE and not f"{rest}.".startswith(_MODELS)


def is_users(namespace: dict[str, Any]) -> bool:
    """Whether a module is the user's: not Python's, ours, or an installed one that knows us not."""
    package = str(namespace.get("__name__")).partition(".")[0]
    file = str(namespace.get("__file__") or _STDLIB)
    if package == _PACKAGE or (package in sys.stdlib_module_names and file.startswith(_STDLIB)):
        return False
    if "-packages" not in file or package == "__main__":
        return True
    return any(_origin(one).partition(".")[0] == _PACKAGE for one in list(namespace.values()))


def _origin(value: object) -> str:
    if type(value) is types.ModuleType:
        return value.__name__
    return str(value.__module__) if type(value) in (type, types.FunctionType) else ""
