"""The base of all layers, and the names of the arrays in a tree."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .. import _tree
from .._array import Array, ArrayLike, as_array
from .._attributes import as_bool
from .._dtypes import DTypeLike, as_dtype, float32
from .._errors import Error, InvalidTypeError, InvalidValueError
from .._files.disk import Stored
from .._functions import astype, eval
from .._lane import tracing


class Module(_tree.Node):
    """A layer or a model: it keeps arrays and other modules in attributes, and defines `forward`.

    Lists and dicts of them need no wrapper. Every floating array is a parameter, unless its
    attribute is named in `buffers`.
    """

    buffers: ClassVar[tuple[str, ...]] = ()
    training: bool
    forward: Callable[..., Any]

    def __init_subclass__(cls, **named: Any) -> None:
        """A class's buffers add to those of its bases."""
        super().__init_subclass__(**named)
        if isinstance(given := vars(cls).get("buffers"), str):
            raise InvalidTypeError(f"{cls.__name__}.buffers must be a tuple, such as ({given!r},)")
        declared = (name for base in cls.__mro__[::-1] for name in vars(base).get("buffers", ()))
        cls.buffers = tuple(dict.fromkeys(declared))

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        module = super().__new__(cls)
        module.training = True  # Here, so that a subclass has no `super().__init__()` to forget.
        return module

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.forward(*arguments, **named)

    def train(self, mode: bool = True) -> Self:
        """Sets `training` in every module of this one. Dropout and batch norm heed it."""
        mode = as_bool("mode", mode)
        for module in _modules(self):
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def parameters(self) -> dict[str, Array]:
        """What an optimiser would train, by names such as `layers.0.weight`. Tied weights have the
        first of theirs.
        """
        named = parameters_of(self)
        return {first: named[first] for first, *_ in names_by_array(named)}

    def state_dict(self) -> dict[str, Array]:
        """The parameters and the buffers themselves, not copies, by PyTorch's names."""
        return arrays_of(self)

    def load_state_dict(self, arrays: Mapping[str, ArrayLike], strict: bool = True) -> list[str]:
        """Overwrites the arrays of `state_dict`, or none of them if one does not fit.

        Unless `strict`, names that only one side has are passed over, and it gives those of the
        arrays that it left as they were.
        """
        if not isinstance(arrays, Mapping):
            raise InvalidTypeError(
                f"load_state_dict takes a dict of arrays, not a {type(arrays).__name__}; "
                "nn.load_checkpoint reads a file"
            )
        targets, sources = self.state_dict(), {}
        for name in matching_names(targets, list(arrays), strict):
            try:
                sources[name] = as_array(arrays[name], targets[name])
            except Error as error:
                raise type(error)(f"{name!r}: {error}") from None
            check_fit(name, sources[name], targets[name])
        check_ties(targets, sources)
        overwrite(targets, sources)
        return _missing(targets, sources)

    def astype(self, dtype: DTypeLike) -> Self:
        """A copy with parameters of this floating dtype. Floating buffers keep 32 bits or more."""
        if (wanted := as_dtype(dtype)).kind != "f":
            raise InvalidTypeError(f"parameters must be floating, not {wanted}")
        trained = set(map(id, self.parameters().values()))
        wide = wanted if wanted.itemsize >= float32.itemsize else float32
        return self._converted(
            lambda x: x.astype(
                wanted if id(x) in trained else wide if x.dtype.kind == "f" else x.dtype
            )
        )

    def to_device(self, device: str) -> Self:
        """A copy on another device."""
        return self._converted(lambda x: astype(x, x.dtype, device=device))

    def __repr__(self) -> str:
        shown = [
            f"{name}={child._type if isinstance(child, Array) else repr(child)}"
            for name, child in vars(self).items()
            if name != "training"
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _converted(self, convert: Callable[[Array], Array]) -> Self:
        """An array that stands in two places is converted once, so tied weights stay tied."""
        distinct = {id(x): x for x in self.state_dict().values()}
        converted = {key: convert(x) for key, x in distinct.items()}
        copy: Self = _tree.map_leaves(lambda leaf: converted.get(id(leaf), leaf), self)
        return copy


class Sequential(Module):
    """Applies layers, or any functions of one argument, in turn."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for number, layer in enumerate(layers):
            if not callable(layer):
                raise InvalidTypeError(
                    f"layer {number} is a {type(layer).__name__}, which cannot be called; "
                    "pass each layer as an argument of its own"
                )
            setattr(self, str(number), layer)

    def __iter__(self) -> Iterator[Any]:
        return (layer for name, layer in vars(self).items() if name.isdigit())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        """A slice shares its layers, and numbers them anew."""
        chosen = list(self)[index]
        return Sequential(*chosen) if isinstance(index, slice) else chosen

    def forward(self, x: Any) -> Any:
        for number, layer in enumerate(self):
            try:
                x = layer(x)
            except Error as error:
                error.add_note(f"in layer {number} of a Sequential ({type(layer).__name__})")
                raise
        return x


def arrays_of(tree: Any, *, buffers: bool = True) -> dict[str, Array]:
    """The arrays of any tree, each named by the keys that lead to it, joined with dots."""
    named: dict[str, Array] = {}
    _tree.flatten(tree)  # Refuses one that contains itself.
    for path, x in _arrays(tree, (), buffers):
        if (name := _name(path)) in named:
            raise InvalidValueError(f"two arrays would have the name {name!r}")
        named[name] = x
    return named


def parameters_of(tree: Any) -> dict[str, Array]:
    arrays = arrays_of(tree, buffers=False)
    return {name: x for name, x in arrays.items() if x.dtype.kind in "fc"}


def names_by_array(named: Mapping[str, Array]) -> list[list[str]]:
    """Tied weights have more than one."""
    names: dict[int, list[str]] = {}
    for name, x in named.items():
        names.setdefault(id(x), []).append(name)
    return list(names.values())


def matching_names(targets: Mapping[str, Array], given: list[str], strict: bool) -> list[str]:
    """The given names that are targets. To have none is a mistake, however lenient the caller."""
    found = [name for name in given if name in targets]
    faults = {
        "missing": _missing(targets, found),
        "unexpected": [name for name in given if name not in targets],
    }
    if (strict or not found) and any(faults.values()):
        raise InvalidValueError(
            "; ".join(f"{fault}: {_listed(names)}" for fault, names in faults.items() if names)
        )
    return found


def check_ties(targets: Mapping[str, Array], sources: Mapping[str, Array]) -> None:
    """Of two values for tied weights, one would be lost. A program cannot look."""
    if tracing.trace is not None:
        return
    for first, *others in names_by_array({name: targets[name] for name in sources}):
        for other in others:
            x, y = (
                astype(sources[one], targets[one].dtype, device=targets[one].device)
                for one in (first, other)
            )
            if not ((x == y) | ((x != x) & (y != y))).all():
                raise InvalidValueError(f"{first!r} and {other!r} differ, but the model ties them")


def check_fit(name: str, source: Array | Stored, target: Array) -> None:
    """Their dtypes may differ in width."""
    given = f"{name!r} is {source.dtype}{list(source.shape)}"
    if source.shape != target.shape:
        raise InvalidValueError(f"{given}, but must have the shape {list(target.shape)}")
    if source.dtype.kind != target.dtype.kind:
        raise InvalidTypeError(f"{given}, but must be {target.dtype}")


def overwrite(targets: Mapping[str, Array], sources: Mapping[str, Array]) -> None:
    """Writes each source to the target of its name, once all of them are known to be there."""
    ready = {
        name: astype(x, targets[name].dtype, device=targets[name].device)
        for name, x in sources.items()
    }
    if tracing.trace is None:  # A program fails as a whole anyway.
        eval(*ready.values())
    for name, x in ready.items():
        targets[name][...] = x


def _missing(targets: Mapping[str, Array], found: Iterable[str]) -> list[str]:
    """Of the names of tied weights, one is enough."""
    filled = {id(targets[name]) for name in found}
    return [name for name, x in targets.items() if id(x) not in filled]


def _name(path: _tree.Path) -> str:
    return ".".join(map(str, path))


def _listed(names: list[str]) -> str:
    excerpts = reprlib.Repr()
    excerpts.maxstring = 200
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(excerpts.repr, names[:5])) + more


def _arrays(tree: Any, path: _tree.Path, buffers: bool) -> Iterator[tuple[_tree.Path, Array]]:
    if isinstance(tree, Array):
        yield path, tree
    elif isinstance(tree, np.ndarray):  # It would silently be neither trained nor saved.
        raise InvalidTypeError(f"{_name(path)!r} is a NumPy array; use tensord.asarray first")
    skipped = tree.buffers if isinstance(tree, Module) and not buffers else ()
    for key, child in _tree.children(tree).items():
        if key not in skipped:
            yield from _arrays(child, (*path, key), buffers)


def _modules(tree: Any) -> Iterator[Module]:
    if isinstance(tree, Module):
        yield tree
    for child in _tree.children(tree).values():
        yield from _modules(child)
