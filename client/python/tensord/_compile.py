"""Functions that run as one op."""

from __future__ import annotations

import functools
import itertools
import types
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

from . import _calls, _tree
from ._array import Array, Carried
from ._calls import NUMPY, Home, Outputs
from ._captures import Captures, Fact, Roots, difference
from ._captures.fingerprints import ATOMS, of_atoms
from ._errors import TraceError
from ._lane import tracing
from ._operation import Operation, check_one_device, check_writes
from ._programs import Shelf
from ._trace import Constant, Trace, name_of

_P = ParamSpec("_P")
_R = TypeVar("_R")

MAX_CAPTURES = 256  # For each function: one for each set of objects among its arguments.
WARN_AFTER = 10  # Calls in a row that were traced anew for the same arrays.
_PLAIN = ATOMS | {Array, Carried}


def compile(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """The function as a program on the daemon, so that a call is one op whatever it does.

    It is traced once for each signature: the structure of its arguments, the types of their arrays
    and the values of their other leaves. It may read and write in place the arrays that it is given
    or captures. When other Python state that it reads has changed, it is traced again.
    """
    _calls.require_function("compile", function)
    return function if isinstance(function, Compiled) else Compiled(function)


def recompute(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """The same function, of which a gradient keeps only the inputs, and which it runs again."""
    _calls.require_function("recompute", function)

    @functools.wraps(function, updated=())
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        call = _Call(function, args, kwargs)
        call.upload(home := Home(call.leaves))
        with Trace(home.recorder, function).recording() as trace:
            operation, outputs, sources = call.trace(trace, home, recompute=True)
        check_writes(trace.name, sources, range(operation.written), call.name_array)
        return outputs.build(sources, operation.record_once(sources), call.objects())

    return recomputed


class _Call:
    """A function and its arguments."""

    __slots__ = ("arguments", "function", "leaves", "structure")

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.function = function
        self.arguments = args, kwargs
        self.leaves, self.structure = _tree.flatten(self.arguments)

    def upload(self, home: Home) -> None:
        for place, leaf in enumerate(self.leaves):
            if isinstance(leaf, NUMPY):
                self.leaves[place] = home.array(leaf, functools.partial(self.name_leaf, place))

    def objects(self) -> list[object]:
        return list(filter(_is_object, self.leaves))

    def name_leaf(self, place: int) -> str:
        return _calls.argument_namer(self.function)(_calls.path_at(self.arguments, place))

    def name_array(self, x: Array) -> str:
        names = (self.name_leaf(place) for place, leaf in enumerate(self.leaves) if leaf is x)
        return next(names, _calls.captured(x))

    def trace(
        self, trace: Trace, home: Home, recompute: bool = False
    ) -> tuple[Operation, Outputs, list[Array]]:
        """The op, how to make the result, and the operands."""

        def stand_in(leaf: object) -> object:
            if not isinstance(leaf, Array):
                return leaf
            if type(leaf) is Carried:
                return Carried(leaf._read())
            # A view goes by its elements, so that a window may move with no new trace.
            return (trace.shared(leaf) if leaf._value else trace.separate(leaf)).stand_in

        copies = _tree.rebuild(self.arguments, map(stand_in, self.leaves))
        result = _calls.call_with(
            self.function, copies, copies, _calls.argument_namer(self.function)
        )
        leaves = _calls.returned(trace, home, result)
        inputs = sorted(trace.inputs, key=lambda one: not one.is_written)
        written = [one for one in inputs if one.is_written]
        check_one_device(trace.name, written, self.name_array)
        results = [trace.recorder.moved(one.latest, inputs[0].device) for one in written]
        results += [x._stored for x in _calls.computed(leaves, inputs)]
        operation = Operation(
            "call",
            trace,
            {"program": trace.finish(inputs, results)},
            {"recompute": recompute or None},
            inputs,
            [one.type for one in results],
            len(written),
        )
        outputs = Outputs(trace, result, leaves, inputs, self.objects())
        return operation, outputs, [one.source for one in inputs]


class _Traced(NamedTuple):
    operation: Operation
    outputs: Outputs
    constants: list[Array]
    places: list[int]  # Of the operands, among the arguments, the captured and the constants.
    fingerprint: Hashable
    elements: list[Fact]


class Compiled:
    """What `compile` gives. Safe among threads."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__name__ = name_of(function)
        self._traced: Shelf[_Traced] = Shelf()
        self._captures: dict[tuple[int, ...], tuple[Captures, list[object]]] = {}
        self._misses = _Misses()

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        is_method = instance is not None and hasattr(self.__wrapped__, "__get__")
        return types.MethodType(self, instance) if is_method else self

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A function goes by its name, and a copy of anything else starts with no traces."""
        if isinstance(self.__wrapped__, types.FunctionType):
            return self.__wrapped__.__qualname__
        return Compiled, (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"tensord.compile({self.__wrapped__!r})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = _Call(self.__wrapped__, args, kwargs)
        leaves = call.leaves
        is_plain = _PLAIN.issuperset(map(type, leaves))
        objects = () if is_plain else call.objects()
        captures = self._current_captures(call, objects)
        home = Home(leaves, captures.arrays)
        if not is_plain:
            call.upload(home)
        arrays = [leaf for leaf in leaves if isinstance(leaf, Array)]
        views = [x for x in arrays if x._value is None]
        shapes = home.recorder, call.structure, _types(arrays), _aliases(arrays, captures)
        others: list[Any] = [
            [] if (cls := type(x)) is Array else x if cls in ATOMS else (cls is Carried,)
            for x in leaves
        ]
        key = shapes, of_atoms(others), _tree.spelled_keys(call.structure), captures.fingerprint

        elements = captures.elements()
        traced = self._traced.find(key)
        if traced is None or traced.elements != elements:
            self._misses.add(call, shapes, others, [*captures.facts, *elements])
            traced = self._trace(call, home, captures, arrays, elements)
            # One that changes what it reads must run again, to change that again.
            if captures.change(self._roots(call), elements) is None:
                size, held = traced.operation.programs[0].size, traced.constants
                home.recorder.programs.keep(
                    self._traced, key, traced, size, sum(x.nbytes for x in held)
                )
        else:
            self._misses.count = 0
            captures.fingerprint = traced.fingerprint  # Equal, and the next time identical.

        operation, pool = traced.operation, [*arrays, *captures.arrays, *traced.constants]
        sources = list(map(pool.__getitem__, traced.places))
        if views and _may_overlap(views, sources[: operation.written]):
            check_writes(self.__name__, sources, range(operation.written), call.name_array)
        return traced.outputs.build(sources, operation.record(sources), objects)

    def _roots(self, call: _Call) -> Roots:
        """What may hold Python state: the function, and its arguments' objects and classes."""
        name = _calls.argument_namer(call.function)
        found = [(path, x) for path, x in _tree.items(call.arguments) if _is_object(x)]
        objects = [(name(path), x) for path, x in (*found, *_tree.attachments(call.arguments))]
        return Roots([(self.__name__, self.__wrapped__), *objects], _tree.classes(call.structure))

    def _current_captures(self, call: _Call, objects: Iterable[object]) -> Captures:
        roots = [*objects, *(classes := _tree.classes(call.structure))]
        if any(map(_tree.is_subclassed, classes)):
            roots += [x for _, x in _tree.attachments(call.arguments)]
        key = tuple(map(id, roots))
        if (known := self._captures.get(key)) is not None and known[0].hold():
            return known[0]
        if len(self._captures) >= MAX_CAPTURES:
            self._captures.clear()
        captures = Captures(self._roots(call))
        self._captures[key] = captures, [_anchor(root, weakref.ref(self), key) for root in roots]
        return captures

    def _trace(
        self,
        call: _Call,
        home: Home,
        captures: Captures,
        arrays: list[Array],
        elements: list[Fact],
    ) -> _Traced:
        trace = Trace(home.recorder, self)
        with trace.recording(), captures.guarding(trace, self._roots(call)):
            operation, outputs, sources = call.trace(trace, home)
        constants: list[Array] = [x for x in sources if type(x) is Constant]
        pool = [*arrays, *captures.arrays, *constants]
        places = {id(x): place for place, x in enumerate(pool)}
        if stray := next((x._type for x in sources if id(x) not in places), None):
            raise TraceError(
                f"{self.__name__} uses a {stray} that it gets in a way that cannot be followed, "
                "such as from a library's cache or a C extension; pass that array as an argument"
            )
        picks = [places[id(x)] for x in sources]
        return _Traced(operation, outputs, constants, picks, captures.fingerprint, elements)


def _is_object(leaf: object) -> bool:
    return type(leaf) not in _PLAIN and not isinstance(leaf, NUMPY)


def _types(arrays: list[Array]) -> tuple[Hashable, ...]:
    """A view's is marked, since a view is passed apart from its base."""
    return tuple(
        [
            value.type if (value := x._value) and value.type.is_known else _slow_type(x)
            for x in arrays
        ]
    )


def _slow_type(x: Array) -> Hashable:
    return x._known_type if x._value else (x._known_type,)


def _anchor(root: object, owner: weakref.ref[Compiled], key: tuple[int, ...]) -> object:
    """Keeps the identities in `key` from being reused while it is in the cache."""

    def forget(_: object) -> None:
        if (compiled := owner()) is not None:
            compiled._captures.pop(key, None)

    try:
        return weakref.ref(root, forget)
    except TypeError:
        return root


def _aliases(arrays: list[Array], captures: Captures) -> tuple[int, ...]:
    """Which arrays are one and the same, if any are."""
    if (trace := tracing.trace) is None:
        given = set(map(id, arrays))
        if len(given) == len(arrays) and captures.names.keys().isdisjoint(given):
            return ()
    identities = map(trace.identity if trace else id, (*captures.arrays, *arrays))
    first: dict[int, int] = {}
    pattern = tuple(map(first.setdefault, identities, itertools.count()))
    return pattern if len(first) < len(pattern) else ()


def _may_overlap(views: Sequence[Array], written: Sequence[Array]) -> bool:
    if tracing.trace is not None:
        return bool(written)
    suspects = {id(x) for view in views for x in (view, view._link.base)}
    return not suspects.isdisjoint(map(id, written))


class _Misses:
    """Warns of a function that is traced at every call, which is right but slow."""

    def __init__(self) -> None:
        self.count = 0
        self._last: tuple[int, list[Any], list[Fact]] = (0, [], [])

    def add(self, call: _Call, shapes: Hashable, others: list[Any], facts: list[Fact]) -> None:
        (old_shapes, old_others, old_facts), self._last = self._last, (hash(shapes), others, facts)
        self.count = self.count + 1 if old_shapes == hash(shapes) else 0
        if self.count != WARN_AFTER:
            return
        pairs = enumerate(zip(old_others, others, strict=False))
        changed = (call.name_leaf(place) for place, (old, new) in pairs if old != new)
        if culprit := next(changed, None) or difference(old_facts, facts):
            warnings.warn(
                f"{name_of(call.function)} is traced at every call, since `{culprit}` keeps "
                "changing; make that a tensord array, or pass it as one",
                RuntimeWarning,
                stacklevel=3,
            )
