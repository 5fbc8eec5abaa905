"""Automata with the standard wiring, ready to train."""

from __future__ import annotations

from collections.abc import Sequence

from .. import _seeds
from .._array import Array
from .._attributes import as_bool, as_ints
from .._errors import InvalidValueError
from .._gate_rules import FUNCTIONS, WINDOW_CELLS
from .._ops import zeros
from ..nn._layers import positive
from ._automaton import Automaton
from ._network import Layer, count_features, naming
from ._ops import gate_wires, window_wires

__all__ = ["build_automaton", "checkerboard", "life"]

_PASS_A = 3
_FAVOUR = 10.0  # With this logit a signal, and its gradient, survives dozens of layers.
_SEEDS_FOR_LAYERS = 4096


def build_automaton(
    channels: int,
    kernels: int,
    perception_widths: Sequence[int],
    hidden_widths: Sequence[int],
    periodic: bool = False,
    seed: int | None = None,
) -> Automaton:
    """An automaton whose gates all start by passing their first input on.

    A perception starts with 8 gates. A last layer of `channels` gates follows the hidden ones.
    The seed decides the order of each layer's gates.
    """
    channels, kernels = positive("channels", channels), positive("kernels", kernels)
    perception = as_ints("perception_widths", perception_widths)
    update = (*as_ints("hidden_widths", hidden_widths), channels)
    if perception and perception[0] != WINDOW_CELLS - 1:
        raise InvalidValueError(
            f"perception layer 0 has a gate for each of 8 neighbours, but got {perception[0]}"
        )
    first = None if seed is None else _seeds.checked("seed", seed) * _SEEDS_FOR_LAYERS
    count = len(perception) + len(update)
    seeds = (None if first is None else (first + place) % 2**64 for place in range(count))

    def wired(part: str, number: int, inputs: int, gates: int) -> Array:
        with naming(f"{part} layer {number}"):
            if (part, number) == ("perception", 0):
                return window_wires(seed=next(seeds))
            return gate_wires(inputs, gates, seed=next(seeds))

    def layers(part: str, inputs: int, widths: Sequence[int], *sides: int) -> list[Layer]:
        sizes = enumerate(zip((inputs, *widths), widths, strict=False))
        return [_passing(wired(part, number, *pair), *sides) for number, pair in sizes]

    return Automaton(
        layers("perception", WINDOW_CELLS, perception, kernels),
        layers("update", count_features(channels, kernels, perception), update),
        periodic,
    )


def life(seed: int | None = None) -> Automaton:
    """The untrained model of Miotti et al. for the Game of Life: one channel, periodic."""
    return build_automaton(1, 16, [8, 4, 2, 1], [128] * 17 + [64, 32, 16, 8, 4, 2], True, seed)


def checkerboard(seed: int | None = None, asynchronous: bool = False) -> Automaton:
    """The untrained model of Miotti et al. for growing a checkerboard: 8 channels, zero edges.

    The asynchronous one is deeper, and meant to run with `rate=0.6`.
    """
    depth = 14 if as_bool("asynchronous", asynchronous) else 10
    return build_automaton(8, 16, [8, 4, 2], [256] * depth + [128, 64, 32, 16, 8], False, seed)


def _passing(wires: Array, *sides: int) -> Layer:
    logits = zeros((*sides, len(wires), FUNCTIONS))
    logits[..., _PASS_A] = _FAVOUR
    return Layer(logits, wires)
