"""The parts of an automaton on their own. Each folds its logits anew at every call."""

from __future__ import annotations

from .._array import Array, ArrayLike, apply, as_array
from .._errors import InvalidValueError
from ._network import Given, Network, Pairs, Tables
from ._ops import run_gates

__all__ = ["gate_layer", "perceive", "update"]


def gate_layer(x: ArrayLike, logits: ArrayLike, wires: ArrayLike, hard: bool = False) -> Array:
    """A layer of gates on the last axis of x. Each reads the two inputs that its wires name.

    The logits are [..., gates, 16], and their first axes broadcast with those of x. A soft gate
    mixes the 16 Boolean functions by the softmax, and a hard one takes the first greatest.
    """
    x = as_array(x, logits, wires)
    given = Given("the layer", (logits, wires), x)
    y = apply("gate_layer", (_beside(x, given.layer.logits), *given.layer), {"hard": hard})
    given.check_wires(x.shape[-1])
    return y


def perceive(
    state: ArrayLike, perception: Pairs, periodic: bool = False, hard: bool = False
) -> Array:
    """The features of each cell of [..., height, width, channels].

    They are its C channels, and then output s of kernel k on channel c at C + (c * S + s) * K + k.
    """
    return _run(state, Network(perception, (), state).pack(hard), periodic)


def update(features: ArrayLike, update: Pairs, hard: bool = False) -> Array:
    """What these layers make of the last axis of `features`."""
    network = Network((), update, features)
    x = as_array(features, *(one.layer.logits for one in network.update))
    if not x.ndim:
        raise InvalidValueError(f"update layer 0 needs an axis of inputs, but got {x._type}")
    return _run(x, network.pack(hard, channels=x.shape[-1]), periodic=False)


def _run(x: ArrayLike, tables: Tables, periodic: bool) -> Array:
    coefficients, wires, layout = tables
    return run_gates(_beside(x, coefficients), coefficients, wires, periodic=periodic, **layout)


def _beside(given: ArrayLike, floats: Array) -> Array:
    """Bits are exact in any floating dtype, so they widen nothing."""
    x = as_array(given, floats)
    return x.astype(floats.dtype) if x.dtype.kind in "biu" else x
