"""Gates and automata in float64, from the truth tables. It knows nothing of four coefficients."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..work import Array

# The logits and the wires.
Layer = tuple[Any, Any]

# TRUTH[g, 2 * a + b] is the answer of function g.
TRUTH = np.array([[int(bit) for bit in f"{g:04b}"] for g in range(16)], np.float64)


class Model(NamedTuple):
    """The arguments of `tensord.logic.Automaton`."""

    perception: list[Layer]
    update: list[Layer]
    periodic: bool = False

    @property
    def layers(self) -> list[Layer]:
        return [*self.perception, *self.update]

    @property
    def logits(self) -> list[Any]:
        return [logits for logits, _ in self.layers]

    def with_layers(self, layers: Sequence[Layer]) -> "Model":
        count = len(self.perception)
        return Model(list(layers[:count]), list(layers[count:]), self.periodic)

    def with_logits(self, logits: Sequence[Any]) -> "Model":
        pairs = zip(logits, self.layers, strict=True)
        return self.with_layers([(new, wires) for new, (_, wires) in pairs])


def shares(logits: Array, hard: bool = False) -> Array:
    """How much of each function a gate has."""
    if hard:
        return np.asarray(np.eye(16)[logits.argmax(-1)])
    weights = np.exp(logits.astype(np.float64) - logits.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def gate_layer(x: Array, logits: Array, wires: Array, hard: bool = False) -> Array:
    a, b = (x.take(side, -1).astype(np.float64, copy=False) for side in wires.T)
    neither, only_b, only_a, both = np.moveaxis(shares(logits, hard) @ TRUTH, -1, 0)
    return np.asarray(
        (1 - a) * ((1 - b) * neither + b * only_b) + a * ((1 - b) * only_a + b * both)
    )


def update(x: Array, layers: Sequence[Layer], hard: bool = False) -> Array:
    for logits, wires in layers:
        x = gate_layer(x, logits, wires, hard)
    return x


def windows(state: Array, periodic: bool) -> Array:
    """[..., height, width, channels, 1, 9], where the 1 broadcasts with the kernels."""
    margins = [(0, 0)] * (state.ndim - 3) + [(1, 1), (1, 1), (0, 0)]
    padded = np.pad(state, margins, "wrap" if periodic else "constant")
    return sliding_window_view(padded, (3, 3), (-3, -2)).reshape(*state.shape, 1, 9)


def features(state: Array, seen: Array) -> Array:
    """From the perception's outputs, [..., channel, kernel, output]."""
    return np.concatenate([state, seen.swapaxes(-1, -2).reshape(*state.shape[:-1], -1)], -1)


def perceive(
    state: Array, layers: Sequence[Layer], periodic: bool = False, hard: bool = False
) -> Array:
    return features(state, update(windows(state, periodic), layers, hard)) if layers else state


def run(
    model: Model, state: Array, steps: int = 1, hard: bool = False, changing: Array | None = None
) -> Array:
    """`changing`, [steps, ..., height, width], has the cells that take their new state."""
    for step in range(steps):
        new = update(perceive(state, model.perception, model.periodic, hard), model.update, hard)
        state = new if changing is None else np.where(changing[step, ..., None], new, state)
    return state
