"""Trees: tuples, lists, dicts, named tuples, dataclasses, None and `Node`s. The rest are leaves."""

from __future__ import annotations

import copy
import dataclasses
import functools
import reprlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from ._errors import InvalidTypeError, InvalidValueError

# The keys from a root to a leaf: indices, a dict's keys, and `Attribute`s.
Path: TypeAlias = tuple[Hashable, ...]
# Equal for two trees that have the same containers, with the same keys in the same order.
Structure: TypeAlias = tuple[Any, ...]


class Node:
    """The base of objects that are trees. Their `vars()` are their children.

    Numbers inside one are settings: they are neither differentiated nor carried by a loop.
    """


class Attribute(str):
    """A key that follows a dot."""


class _Kind(NamedTuple):
    """How to take one kind of container apart, and to make another like it."""

    keys: Callable[[Any], Sequence[Hashable]]
    children: Callable[[Any], Iterable[Any]]
    refilled: Callable[[Any, list[Any]], Any]
    has_attributes: bool = False


def _indices(tree: Sequence[Any]) -> range:
    return range(len(tree))


def _fields(tree: Any) -> tuple[str, ...]:
    """With any attribute that `__post_init__` or the like has added."""
    declared = [field.name for field in dataclasses.fields(tree)]
    return tuple(dict.fromkeys([*declared, *getattr(tree, "__dict__", ())]))


def _with_items(like: Any, children: list[Any]) -> Any:
    tree = copy.copy(like)
    if (held := getattr(like, "__dict__", None)) is like:  # Its items are its attributes.
        object.__setattr__(tree, "__dict__", tree)
    elif held:
        vars(tree).update(held)
    for key, child in zip(
        like if isinstance(like, dict) else _indices(like), children, strict=True
    ):
        tree[key] = child
    return tree


def _with_fields(like: Any, children: list[Any]) -> Any:
    tree = copy.copy(like)
    for name, child in zip(_fields(like), children, strict=True):
        object.__setattr__(tree, name, child)  # It may be frozen.
    return tree


def _with_vars(like: Node, children: list[Any]) -> Node:
    tree = object.__new__(type(like))
    vars(tree).update(zip(vars(like), children, strict=True))
    return tree


_KINDS: dict[type, _Kind] = {
    type(None): _Kind(lambda _: (), lambda _: (), lambda *_: None),
    tuple: _Kind(_indices, iter, lambda _, children: tuple(children)),
    list: _Kind(_indices, iter, lambda _, children: children),
    dict: _Kind(tuple, dict.values, lambda like, children: dict(zip(like, children, strict=True))),
}


def _classify(cls: type) -> _Kind | None:
    if cls in _KINDS:
        return _KINDS[cls]
    if issubclass(cls, Node):
        return _Kind(lambda x: tuple(vars(x)), lambda x: vars(x).values(), _with_vars, True)
    if dataclasses.is_dataclass(cls):
        return _Kind(_fields, lambda x: [getattr(x, n) for n in _fields(x)], _with_fields, True)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _Kind(lambda x: x._fields, iter, lambda like, children: like._make(children), True)
    if issubclass(cls, dict):
        return _Kind(tuple, lambda x: x.values(), _with_items)
    return _Kind(_indices, iter, _with_items) if issubclass(cls, list) else None


_kind_of: Callable[[type], _Kind | None] = functools.lru_cache(maxsize=1024)(_classify)


def is_leaf(tree: object) -> bool:
    return _kind_of(type(tree)) is None


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves, depth first, and all else about the tree."""
    found: list[Any] = []
    structure: list[Any] = []
    try:
        _flatten((tree,), found, structure)
    except RecursionError:
        raise InvalidValueError(f"this {type(tree).__name__} contains itself") from None
    return found, tuple(structure)


def _flatten(trees: Iterable[Any], found: list[Any], structure: list[Any]) -> None:
    for tree in trees:
        if kind := _kind_of(cls := type(tree)):
            structure += len(found), cls, kind.keys(tree)
            _flatten(kind.children(tree), found, structure)
        else:
            found.append(tree)


def classes(structure: Structure) -> list[type]:
    """Those of the containers, each once."""
    return list(dict.fromkeys(structure[1::3]))


def spelled_keys(structure: Structure) -> tuple[str, ...]:
    """Those of the dicts' keys that an equal one may differ from, as 1 does from 1.0 and True."""
    containers = zip(structure[1::3], structure[2::3], strict=True)
    dicts = [keys for cls, keys in containers if issubclass(cls, dict)]
    return tuple([repr(key) for keys in dicts for key in keys if type(key) is not str])


def leaves(tree: Any) -> list[Any]:
    return flatten(tree)[0]


def rebuild(like: Any, new_leaves: Iterable[Any]) -> Any:
    """A tree with copies of the containers of `like`, and these leaves."""
    return _rebuild(like, iter(new_leaves))


def _rebuild(like: Any, rest: Iterator[Any]) -> Any:
    if kind := _kind_of(type(like)):
        return kind.refilled(like, [_rebuild(child, rest) for child in kind.children(like)])
    return next(rest)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    return rebuild(tree, map(function, leaves(tree)))


def children(tree: Any) -> dict[Hashable, Any]:
    """By their keys. A leaf has none."""
    if not (kind := _kind_of(type(tree))):
        return {}
    keys = map(Attribute, kind.keys(tree)) if kind.has_attributes else kind.keys(tree)
    return dict(zip(keys, kind.children(tree), strict=True))


def items(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The leaves, in the order of `flatten`, each after its path."""
    if is_leaf(tree):
        yield path, tree
    for key, child in children(tree).items():
        yield from items(child, (*path, key))


def inside_nodes(tree: Any) -> list[bool]:
    """For each leaf, whether a `Node` holds it."""
    if isinstance(tree, Node):
        return [True] * len(leaves(tree))
    if kind := _kind_of(type(tree)):
        return [inside for child in kind.children(tree) for inside in inside_nodes(child)]
    return [False]


def containers(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """As `items`, for all that is not a leaf."""
    if not is_leaf(tree):
        yield path, tree
    for key, child in children(tree).items():
        yield from containers(child, (*path, key))


def attachments(tree: Any) -> Iterator[tuple[Path, Any]]:
    """What subclasses of dict and list hold beside their items, which every copy shares."""
    for path, one in containers(tree):
        if is_subclassed(type(one)):
            held = {"default_factory": one.default_factory} if isinstance(one, defaultdict) else {}
            for name, value in (held | getattr(one, "__dict__", {})).items():
                if not (isinstance(one, dict) and name in one):
                    yield (*path, Attribute(name)), value


def is_subclassed(cls: type) -> bool:
    return (kind := _kind_of(cls)) is not None and kind.refilled is _with_items


def describe(root: str, path: Path) -> str:
    """As it would be written in Python: `state['layers'][0].bias`."""
    return root + "".join(f".{key}" if type(key) is Attribute else f"[{key!r}]" for key in path)


def leaves_like(like: Any, tree: Any, root: str, path: Path = ()) -> list[Any]:
    """What `tree` has at each leaf of `like`, whatever the order of its keys.

    The containers must agree. `root` names `tree` in the error.
    """
    if is_leaf(like):
        return [tree]
    if type(tree) is not type(like):
        raise InvalidTypeError(
            f"{describe(root, path)} must be {_article(like)}, but is {_article(tree)}"
        )
    wanted, given = children(like), children(tree)
    if wanted.keys() != given.keys():
        odd = next(key for key in (*wanted, *given) if (key in wanted) != (key in given))
        fault = "is missing" if odd in wanted else "is not expected"
        raise InvalidValueError(f"{describe(root, (*path, odd))} {fault}")
    return [
        leaf
        for key, child in wanted.items()
        for leaf in leaves_like(child, given[key], root, (*path, key))
    ]


def _article(tree: object) -> str:
    if tree is None or isinstance(tree, (int, float, str)):
        return reprlib.repr(tree)
    name = type(tree).__name__
    return f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"
