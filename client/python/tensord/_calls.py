"""How trees pass into and out of a traced function."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _host, _tree
from ._array import Array, Carried, apply, as_array
from ._dtypes import DType
from ._errors import Error, InvalidTypeError, TraceError
from ._lane import tracing
from ._recorder import Recorder
from ._session import recorder_of, session_of
from ._trace import Input, Trace, name_of

NUMPY = (np.ndarray, np.number, np.bool_)
NUMBERS = (bool, int, float, complex)

# Gives the name of what lies at a path.
Namer: TypeAlias = Callable[[_tree.Path], str]


class Home:
    """The session and device of a call: those of its first array, given or captured."""

    __slots__ = ("device", "recorder")

    def __init__(self, given: Iterable[object], captured: Iterable[Array] = ()) -> None:
        peer = next((x for x in given if isinstance(x, Array)), None)
        if peer is None and tracing.trace is None:
            peer = next((x for x in captured if not x._recorder.connection.lost), None)
        self.recorder: Recorder = recorder_of(None) if peer is None else peer._recorder
        self.device = self.recorder.devices.default if peer is None else peer._type.device

    def array(self, leaf: Any, name: Callable[[], str], dtype: DType | None = None) -> Array:
        """A NumPy array or a number, as an array here."""
        try:
            if isinstance(leaf, Array):
                return as_array(leaf, dtype=dtype)
            if isinstance(leaf, NUMPY):
                return Array(_host.upload(self.recorder, leaf, self.device))
            filling = {"shape": (), "fill_value": leaf, "dtype": dtype}
            return apply("full", (), filling, session_of(self.recorder), self.device)
        except Error as error:
            raise type(error)(f"{name()}: {error}") from None


def require_function(caller: str, function: object) -> None:
    if not callable(function):
        raise InvalidTypeError(f"{caller} takes a function, not {type(function).__name__}")


class Data:
    """A tree with its NumPy arrays as arrays, and its `numbers` too where no `Node` holds them."""

    def __init__(
        self, tree: Any, home: Home, namer: Namer, numbers: tuple[type, ...] = NUMBERS
    ) -> None:
        self.tree = tree
        self.leaves = _tree.leaves(tree)
        self.are_settings = _tree.inside_nodes(tree)
        self.arrays: dict[int, Array] = {}  # By their places among the leaves.
        self._namer = namer
        for place, leaf in enumerate(self.leaves):
            if isinstance(leaf, (Array, *NUMPY, *(() if self.are_settings[place] else numbers))):
                self.arrays[place] = home.array(leaf, functools.partial(self.name, place))

    def name(self, place: int) -> str:
        return self._namer(path_at(self.tree, place))

    def find_name(self, x: Array) -> str | None:
        return next((self.name(place) for place, one in self.arrays.items() if one is x), None)

    def with_leaves(self, leaves: Mapping[int, object]) -> Any:
        """A copy, with these in their places."""
        return _tree.rebuild(self.tree, [leaves.get(at, x) for at, x in enumerate(self.leaves)])


def stand_ins(inputs: Mapping[int, Input]) -> dict[int, Array]:
    return {place: one.stand_in for place, one in inputs.items()}


def rooted(root: str) -> Namer:
    return functools.partial(_tree.describe, root)


def captured(x: Array) -> str:
    return f"a captured {x._type}"


def shown(value: object) -> str:
    if isinstance(value, Array):
        return str(value._type)
    return repr(value) if value is None or type(value) in NUMBERS else f"a {type(value).__name__}"


def path_at(tree: Any, place: int) -> _tree.Path:
    return [path for path, _ in _tree.items(tree)][place]


def argument_namer(function: Callable[..., Any]) -> Namer:
    """For paths into `(args, kwargs)`."""

    def name(path: _tree.Path) -> str:
        _, key, *rest = path
        if isinstance(key, int):
            try:
                parameters = list(inspect.signature(function).parameters.values())
            except ValueError:  # A builtin may have none.
                parameters = []
            named = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
            key = named[key] if key < len(named) else f"args[{key}]"
        return _tree.describe(str(key), tuple(rest))

    return name


def call_with(
    function: Callable[..., Any], arguments: tuple[Any, ...], copies: Any, name: Namer
) -> Any:
    """Calls it with `(args, kwargs)`, of which the containers in `copies` are not the caller's.

    A change to one of those would be lost, unless the function returns it.
    """
    leaves, structure = _tree.flatten(copies)
    before = _tree.rebuild(copies, leaves)
    result = function(*arguments[0], **arguments[1])
    after, new_structure = _tree.flatten(copies)
    if structure != new_structure or not _are_same(leaves, after):
        kept = {id(one) for _, one in _tree.containers(result)}
        if (path := _lost_change(before, copies, kept, ())) is not None:
            raise TraceError(
                f"{name_of(function)} rebinds {name(path)} in its own copy of the argument, which "
                "the caller would never see; write an array in place, as in `x[...] = y` or "
                "`x -= y`, change a setting before the call, or return the argument"
            )
    return result


def _are_same(these: Sequence[object], those: Sequence[object]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _lost_change(old: Any, new: Any, kept: set[int], path: _tree.Path) -> _tree.Path | None:
    if id(new) in kept or old is new:
        return None
    if _tree.is_leaf(old) or type(old) is not type(new):
        return path
    olds, news = _tree.children(old), _tree.children(new)
    for key in olds | news:
        if key not in olds or key not in news:
            return (*path, key)
        if lost := _lost_change(olds[key], news[key], kept, (*path, key)):
            return lost
    return None


def returned(trace: Trace, home: Home, tree: Any) -> list[Any]:
    """The leaves of a result and then the reports, with every array as a base of the trace."""
    leaves = [*_tree.leaves(tree), *trace.reports.values()]
    for place, leaf in enumerate(leaves):
        if isinstance(leaf, NUMPY):
            leaves[place] = home.array(leaf, lambda: f"the result of {trace.name}")
        elif isinstance(leaf, Array):
            leaves[place] = leaf._base if leaf._value else Array(leaf._read())
    return leaves


def computed(leaves: Iterable[object], inputs: Iterable[Input]) -> list[Array]:
    """Those of `returned` that a program must give, each once."""
    given = {id(one.stand_in) for one in inputs}
    return list({id(x): x for x in leaves if isinstance(x, Array) and id(x) not in given}.values())


class Outputs:
    """Makes a traced function's result again. It holds no array.

    An input that the function returned is the caller's own array, as it would be untraced. So it is
    with the `objects` among its arguments.
    """

    def __init__(
        self,
        trace: Trace,
        tree: Any,
        leaves: Sequence[Any],
        inputs: Sequence[Input],
        objects: Sequence[object] = (),
    ) -> None:
        self._template = _tree.map_leaves(lambda _: 0, tree)
        self._reported = tuple(trace.reports)
        results = computed(leaves, inputs)
        self._carried = [place for place, x in enumerate(results) if type(x) is Carried]
        given = set(map(id, objects))
        self._others = [x for x in leaves if not isinstance(x, Array) and id(x) not in given]
        pool = [*(one.stand_in for one in inputs), *results, *self._others, *objects]
        places = {id(leaf): place for place, leaf in enumerate(pool)}
        self._places = [places[id(leaf)] for leaf in leaves]

    def build(
        self, sources: Sequence[Array], results: list[Array], objects: Sequence[object] = ()
    ) -> Any:
        """The reports pass on to the trace around this call, if there is one."""
        for place in self._carried:
            results[place] = Carried(results[place]._stored)
        pool: list[Any] = [*sources, *results, *self._others, *objects]
        leaves = map(pool.__getitem__, self._places)
        tree = _tree.rebuild(self._template, leaves)
        if (trace := tracing.trace) is not None:
            trace.reports.update(zip(self._reported, leaves, strict=True))
        return tree
