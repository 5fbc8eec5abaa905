"""Seeded models whose outputs depend on their inputs.

With plain random logits each layer shrinks the differences between cells, and a deep model gives
the same output whatever it is fed, or however it is wired.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..work import Array
from . import oracle
from .oracle import Layer, Model

Rng = np.random.Generator
# Takes the numbers of inputs and of gates.
Wiring = Callable[[Rng, int, int], Array]

PASS_A = 3
# Pools of functions. Xor and its negation hide no change of either input, but double a soft
# signal's blur, so a deep model needs gates that pass one input on.
MIXING = [*range(1, 15), *[6, 9] * 3]
PASSING = [*range(1, 15), *[3, 5, 6, 9, 10, 12] * 4]
WINDOW_PAIRS = np.array([(neighbour, 4) for neighbour in (0, 1, 2, 3, 5, 6, 7, 8)], np.int32)


class Architecture(NamedTuple):
    channels: int
    kernels: int
    # The gates of each layer. The update has one more, with a gate for each channel.
    perception: tuple[int, ...]
    hidden: tuple[int, ...]
    periodic: bool = False


# Those of Miotti, Niklasson, Randazzo and Mordvintsev, arXiv:2506.04912.
LIFE = Architecture(1, 16, (8, 4, 2, 1), (128,) * 17 + (64, 32, 16, 8, 4, 2), periodic=True)
CHECKERBOARD = Architecture(8, 16, (8, 4, 2), (256,) * 10 + (128, 64, 32, 16, 8))


def nearest_pairs(inputs: int, count: int) -> Array:
    def every_pair() -> Iterator[tuple[int, int]]:
        yield from ((i, i + 1) for i in range(0, inputs - 1, 2))
        yield from ((i, i + 1) for i in range(1, inputs - 1, 2))
        yield from ((i, i + gap) for gap in range(2, inputs) for i in range(inputs - gap))

    return np.array([*itertools.islice(every_pair(), count)], np.int32)


def standard_wires(rng: Rng, inputs: int, gates: int) -> Array:
    is_window = (inputs, gates) == (9, 8)
    return rng.permutation(WINDOW_PAIRS if is_window else nearest_pairs(inputs, gates))


def arbitrary_wires(rng: Rng, inputs: int, gates: int) -> Array:
    """From four gates on, two share their wires and one reads an input twice."""
    wires = rng.integers(inputs, size=(gates, 2), dtype=np.int32)
    if gates >= 4:
        wires[0], wires[1] = wires[2], inputs - 1
    return rng.permutation(wires)


def lively_logits(rng: Rng, shape: Sequence[int], lead: float, pool: list[int] = MIXING) -> Array:
    """For gates of this shape. Each favours one function, by about `lead`."""
    favourites = np.eye(16, dtype=np.float32)[rng.choice(pool, shape)]
    return np.asarray(lead * favourites + rng.standard_normal(favourites.shape, np.float32))


def bits(rng: Rng, shape: Sequence[int]) -> Array:
    return rng.integers(2, size=shape).astype(np.float32)


def varying(outputs: Array) -> float:
    """The share of the channels that differ clearly from cell to cell."""
    return float(np.mean(outputs.reshape(-1, outputs.shape[-1]).std(0) > 0.03))


def _model(
    architecture: Architecture, rng: Rng, wiring: Wiring, logits: Callable[[list[int]], Array]
) -> Model:
    channels, kernels, perception, hidden, periodic = architecture

    def layers(widths: list[int], *copies: int) -> list[Layer]:
        pairs = itertools.pairwise(widths)
        return [(logits([*copies, gates]), wiring(rng, inputs, gates)) for inputs, gates in pairs]

    features = channels * (1 + kernels * perception[-1]) if perception else channels
    return Model(layers([9, *perception], kernels), layers([features, *hidden, channels]), periodic)


def untrained(architecture: Architecture, seed: int = 0) -> Model:
    """Where training starts: each gate all but passes its first input on."""

    def logits(shape: list[int]) -> Array:
        return np.tile(10 * np.eye(16, dtype=np.float32)[PASS_A], (*shape, 1))

    return _model(architecture, np.random.default_rng(seed), standard_wires, logits)


def reach(model: Model, channels: int) -> int:
    """How many of a window's nine cells can change what the hard gates make of its centre."""
    grids = bits(np.random.default_rng(0), (16, 1, 3, 3, channels))
    flipped = np.abs(grids - np.eye(10, 9).reshape(10, 3, 3, 1))  # The last is left as it is.
    features = oracle.perceive(flipped, model.perception, hard=True)[..., 1, 1, :]
    centres = oracle.update(features, model.update, hard=True)
    return int((centres[:, :9] != centres[:, 9:]).any((0, 2)).sum())


@cache
def lively(architecture: Architecture, wiring: Wiring = standard_wires, cells: int = 0) -> Model:
    """The first model drawn whose channels mostly vary, and depend on so many cells of a window."""
    rng, channels = np.random.default_rng(0), architecture.channels
    pool = PASSING if len(architecture.hidden) > 4 else MIXING
    state = bits(rng, (6, 6, channels))
    for _ in range(200):
        model = _model(architecture, rng, wiring, partial(lively_logits, rng, lead=12, pool=pool))
        if varying(oracle.run(model, state)) > 0.7 and reach(model, channels) >= cells:
            return model
    raise ValueError(f"found no lively model of {architecture}")
