"""Gradients of functions. The daemon derives them from the traced program."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _calls, _tree
from ._array import Array, apply
from ._attributes import as_bool, as_ints
from ._calls import NUMPY, Data, Home, Outputs
from ._captures import Captures, Roots
from ._errors import InvalidTypeError, InvalidValueError, TraceError
from ._lane import Value
from ._operation import Operation, check_one_device, check_writes
from ._trace import Input, Trace, name_of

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
    """The program gives the loss, the arrays that it writes, and those of the aux."""
    chosen = ({place: args[place] for place in places},)  # Its paths are those of (args, kwargs).
    home = Home([*_tree.leaves(chosen), *args, *kwargs.values()])
    namer = _calls.argument_namer(function)
    data = Data(chosen, home, namer, numbers=(float, complex))
    ties = _ties(data)
    variables = {place: x for place, x in _variables(data).items() if place not in ties}

    def name(x: Array) -> str:
        return data.find_name(x) or _calls.captured(x)

    with Trace(home.recorder, function, hoists=True).recording() as trace:
        own = {place: trace.separate(x) for place, x in variables.items()}
        check_one_device(trace.name, list(own.values()), name)
        tied = {place: own[first] for place, first in ties.items() if first in own}
        copies = data.with_leaves(_calls.stand_ins(own | tied))
        given = [copies[0].get(place, one) for place, one in enumerate(args)]
        value = _calls.call_with(function, (given, kwargs), copies, namer)
        loss, aux = _split(trace.name, value, has_aux, home)
        results, aux_leaves = [loss._read()], _calls.returned(trace, home, aux)
        _refuse_bypass(trace, data, own, results[0])
        inputs = trace.inputs
        written = [place for place, one in enumerate(inputs) if one.is_written]
        results += [inputs[place].latest for place in written]
        results += [x._stored for x in _calls.computed(aux_leaves, inputs)]
        programs = {"program": trace.finish(inputs, results)}
        types = [one.type for one in results]
        types += [one.parameter.type.on(inputs[0].device) for one in own.values()]
        operation = Operation("value_and_grad", trace, programs, {"count": len(own)}, inputs, types)
        outputs = Outputs(trace, aux, aux_leaves, inputs)

    sources = [one.source for one in inputs]
    check_writes(trace.name, sources, written, name)
    loss, *rest = operation.record_once(sources)
    for place, result in zip(written, rest, strict=False):
        sources[place][...] = result
    aux = outputs.build(sources, rest[len(written) : -len(own)])
    gradients = {
        place: gradient.to_device(one.device)
        for (place, one), gradient in zip(own.items(), rest[-len(own) :], strict=True)
    }
    (grads,) = data.with_leaves(dict.fromkeys(data.arrays) | gradients)
    return (loss, aux) if has_aux else loss, tuple(grads.values())


def _ties(data: Data) -> dict[int, int]:
    """Where the `Node`s of one argument hold an array again, the first place that they hold it."""
    arguments = [number for number, one in data.tree[0].items() for _ in _tree.leaves(one)]
    first: dict[tuple[int, int], int] = {}
    return {
        place: earliest
        for place, x in data.arrays.items()
        if data.are_settings[place]
        and (earliest := first.setdefault((arguments[place], id(x)), place)) != place
    }


def _variables(data: Data) -> dict[int, Array]:
    """The arrays that get a gradient, by their places."""
    variables = {place: x for place, x in data.arrays.items() if x.dtype.kind in "fc"}
    for place, is_setting in enumerate(data.are_settings):
        if place not in variables and not is_setting:
            x = data.arrays.get(place)
            kind = type(data.leaves[place]).__name__ if x is None else x._type
            is_object = x is None and hasattr(data.leaves[place], "__dict__")
            advice = "derive its class from tensord.Node" if is_object else "convert it"
            raise InvalidTypeError(
                f"{data.name(place)} is {kind}, but only floating and complex arrays have a "
                f"gradient; {advice}, or pass it in an argument that argnums leaves out"
            )
    if not variables:
        raise InvalidValueError("the arguments that argnums names hold no floating array")
    return variables


def _refuse_bypass(trace: Trace, data: Data, own: dict[int, Input], loss: Value) -> None:
    """No gradient flows through the caller's own model. That is meant only for a frozen part."""
    captured = [at for at, x in own.items() if data.are_settings[at] and trace.captures(x.source)]
    if captured and any(x.parameter is loss or trace.reads(x.parameter) for x in own.values()):
        others = [("", leaf) for place, leaf in enumerate(data.leaves) if place not in data.arrays]
        held = set(map(trace.identity, Captures(Roots(others, ())).arrays))
        captured = [place for place in captured if trace.identity(own[place].source) in held]
    if captured:
        raise TraceError(
            f"{trace.name} reads {data.name(captured[0])} through the caller's object, and not "
            "through the copy that it is given, so its gradient would be lost; use the argument, "
            "and keep no closure, partial or bound method of a model in its attributes"
        )


def _split(function: str, value: Any, has_aux: bool, home: Home) -> tuple[Array, Any]:
    """The loss, and the rest."""
    is_pair = isinstance(value, (tuple, list)) and len(value) == 2
    if has_aux and not is_pair:
        raise InvalidTypeError(
            f"with has_aux, {function} must return (value, aux), not {_calls.shown(value)}"
        )
    loss, aux = value if has_aux else (value, None)
    if isinstance(loss, (Array, float, *NUMPY)):
        loss = home.array(loss, lambda: f"the value of {function}")
    if not isinstance(loss, Array) or loss.dtype.kind != "f" or loss.ndim:
        is_misshapen = isinstance(loss, Array) and loss.dtype.kind == "f"
        advice = "; sum or average it" if is_misshapen else "; see has_aux" if is_pair else ""
        raise (InvalidValueError if is_misshapen else InvalidTypeError)(
            f"a gradient is of a real floating scalar, but {function} gives "
            f"{_calls.shown(loss)}{advice}"
        )
    return loss, aux
