"""Gradients of functions. The daemon derives them from the traced program."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _calls, _tree
from ._array import Array, apply
from ._attributes import as_bool, as_ints
from ._calls import NUMPY, Home, Outputs
from ._errors import InvalidTypeError, InvalidValueError
from ._operation import Operation, check_one_device, check_writes
from ._trace import Trace, name_of

_Tree = TypeVar("_Tree")


def stop_gradient(x: _Tree, /) -> _Tree:
    """A copy of an array, or of a tree's arrays, which a gradient takes for a constant."""

    def stop(leaf: Any) -> Any:
        return apply("stop_gradient", (leaf,)) if isinstance(leaf, (Array, *NUMPY)) else leaf

    stopped: _Tree = _tree.map_leaves(stop, x)
    return stopped


def grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """`value_and_grad` without the value: gives `grads`, or with `has_aux`, `(grads, aux)`."""
    _calls.require_function("grad", function)
    with_value = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, grads = with_value(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient


def value_and_grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `(value, grads)`, for one whose value is a real floating scalar.

    `grads` is a tree like the positional argument `argnums`, or a tuple of trees if that is a
    sequence. With `has_aux`, the function gives `(value, aux)`, and so does the first result here.
    Each call traces it, so use `compile` or `loop` around a training step.
    """
    _calls.require_function("value_and_grad", function)
    numbers, has_aux = as_ints("argnums", argnums), as_bool("has_aux", has_aux)
    is_single = not isinstance(argnums, Sequence)

    @functools.wraps(function, updated=())
    def with_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, grads = _differentiate(
            function, _places(function, numbers, len(args)), has_aux, args, kwargs
        )
        return value, grads[0] if is_single else grads

    return with_gradient


def _places(function: object, numbers: Sequence[int], count: int) -> list[int]:
    for number in numbers:
        if not -count <= number < count:
            raise InvalidValueError(
                f"argnums has {number}, but {name_of(function)} got {count} arguments by position"
            )
    places = [number % count for number in numbers]
    if len(set(places)) < len(places):
        raise InvalidValueError(f"argnums names an argument twice: {tuple(numbers)}")
    return places


def _differentiate(
    function: Callable[..., Any], places: list[int], has_aux: bool, args: Any, kwargs: Any
) -> tuple[Any, tuple[Any, ...]]:
    chosen = ({place: args[place] for place in places},)  # Its paths are those of (args, kwargs).
    name = _calls.argument_namer(function)
    leaves = _tree.leaves(chosen)
    home = Home([*leaves, *args, *kwargs.values()])
    variables = _variables(chosen, leaves, home, name)
    name_array = _calls.array_namer(chosen, leaves, name)

    with Trace(home.recorder, function).recording() as trace:
        own = {place: trace.separate(leaves[place]) for place in variables}
        copies = _tree.rebuild(
            chosen, [own[at].stand_in if at in own else x for at, x in enumerate(leaves)]
        )
        given = [copies[0].get(place, one) for place, one in enumerate(args)]
        value = _calls.call_with(function, (given, kwargs), copies, name)
        loss, aux = _split(trace.name, value, has_aux, home)
        aux_leaves = _calls.returned(trace, home, aux)
        first, inputs = loss._read(), trace.inputs
        check_one_device(trace.name, list(own.values()), name_array)
        written = [place for place, one in enumerate(inputs) if one.is_written]
        others = [
            *(inputs[place].stand_in for place in written),
            *_calls.computed(aux_leaves, inputs),
        ]
        results = [first, *(x._stored for x in others)]
        program = trace.finish(inputs, results)
        types = [one.type for one in (*results, *(one.parameter for one in own.values()))]
        operation = Operation(
            "value_and_grad", trace, {"program": program}, {"count": len(own)}, inputs, types
        )
        outputs = Outputs(trace, aux, aux_leaves, inputs)

    sources = [one.source for one in inputs]
    check_writes(trace.name, sources, written, name_array)
    loss, *rest = operation.record_once(sources)
    for place, result in zip(written, rest, strict=False):
        sources[place][...] = result
    aux = outputs.build(sources, rest[len(written) : len(others)])
    gradients = dict(zip(variables, rest[len(others) :], strict=True))
    settings = [None if isinstance(leaf, (Array, *NUMPY)) else leaf for leaf in leaves]
    (grads,) = _tree.rebuild(chosen, [gradients.get(at, x) for at, x in enumerate(settings)])
    return (loss, aux) if has_aux else loss, tuple(grads.values())


def _variables(tree: Any, leaves: list[Any], home: Home, name: _calls.Namer) -> list[int]:
    """The places of the leaves that get a gradient, each of which it makes an array."""
    variables = []
    for place, is_inside_node in enumerate(_tree.inside_nodes(tree)):

        def title(place: int = place) -> str:
            return name(_calls.path_at(tree, place))

        leaf = leaves[place]
        if isinstance(leaf, NUMPY) or (isinstance(leaf, (float, complex)) and not is_inside_node):
            leaf = leaves[place] = home.array(leaf, title)
        if isinstance(leaf, Array) and leaf.dtype.kind in "fc":
            variables.append(place)
        elif not is_inside_node:
            kind = leaf._type if isinstance(leaf, Array) else type(leaf).__name__
            raise InvalidTypeError(
                f"{title()} is {kind}, but only floating and complex arrays have a gradient; "
                "convert it, or pass it in an argument that argnums leaves out"
            )
    if not variables:
        raise InvalidValueError("the arguments that argnums names hold no floating array")
    return variables


def _split(function: str, value: Any, has_aux: bool, home: Home) -> tuple[Array, Any]:
    """The loss, and the rest."""
    is_pair = isinstance(value, (tuple, list)) and len(value) == 2
    if has_aux and not is_pair:
        raise InvalidTypeError(
            f"with has_aux, {function} must return (value, aux), not {_calls.shown(value)}"
        )
    loss, aux = value if has_aux else (value, None)
    if isinstance(loss, (float, *NUMPY)):
        loss = home.array(loss, lambda: f"the value of {function}")
    if not isinstance(loss, Array) or loss.dtype.kind != "f" or loss.ndim:
        is_misshapen = isinstance(loss, Array) and loss.dtype.kind == "f"
        advice = "; sum or average it" if is_misshapen else "; see has_aux" if is_pair else ""
        raise (InvalidValueError if is_misshapen else InvalidTypeError)(
            f"a gradient is of a real floating scalar, but {function} gives "
            f"{_calls.shown(loss)}{advice}"
        )
    return loss, aux
