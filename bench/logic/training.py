"""The published way to train, in float64, for a model with zero edges."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ..work import Array
from . import oracle
from .oracle import TRUTH, Layer, Model

# AdamW's, after each element of a gradient is clipped.
LEARNING_RATE, BETAS, EPS, DECAY, CLIP = 0.05, (0.9, 0.99), 1e-8, 0.01, 100.0

# From the gradient of a result, that of the input and those of the layers' logits.
Pullback = Callable[[Array], tuple[Array, list[Array]]]


def target(side: int) -> Array:
    """What channel 0 should become: squares of 2x2 cells."""
    return np.asarray((np.indices((side, side)) // 2).sum(0) % 2, np.float32)


def _pull_layer(x: Array, logits: Array, wires: Array, gradient: Array) -> tuple[Array, Array]:
    a, b = (x.take(side, -1) for side in wires.T)
    shares = oracle.shares(logits)
    neither, only_b, only_a, both = np.moveaxis(shares @ TRUTH, -1, 0)
    of_a = gradient * ((1 - b) * (only_a - neither) + b * (both - only_b))
    of_b = gradient * ((1 - a) * (only_b - neither) + a * (both - only_a))
    to_a, to_b = np.eye(x.shape[-1])[wires.T]
    of_x = np.tensordot(of_a, to_a, 1) + np.tensordot(of_b, to_b, 1)

    corners = [gradient * p * q for p in (1 - a, a) for q in (1 - b, b)]
    totals = [corner.reshape(-1, *logits.shape[:-1]).sum(0) for corner in corners]
    of_shares = np.stack(totals, -1) @ TRUTH.T
    return of_x, shares * (of_shares - (shares * of_shares).sum(-1, keepdims=True))


def _chain(x: Array, layers: Sequence[Layer]) -> tuple[Array, Pullback]:
    *inputs, y = itertools.accumulate(layers, lambda x, one: oracle.gate_layer(x, *one), initial=x)

    def pullback(gradient: Array) -> tuple[Array, list[Array]]:
        found: list[Array] = []
        for x, (logits, wires) in zip(reversed(inputs), reversed(layers), strict=True):
            gradient, of_logits = _pull_layer(x, logits, wires, gradient)
            found.insert(0, of_logits)
        return gradient, found

    return y, pullback


def _pull_step(model: Model, state: Array, gradient: Array) -> tuple[Array, list[Array]]:
    batch, height, width, channels = state.shape
    seen, pull_perception = _chain(oracle.windows(state, periodic=False), model.perception)
    _, pull_update = _chain(oracle.features(state, seen), model.update)
    of_features, of_update = pull_update(gradient)
    of_seen = of_features[..., channels:].reshape(seen.swapaxes(-1, -2).shape).swapaxes(-1, -2)
    of_windows, of_perception = pull_perception(of_seen)
    padded = np.zeros((batch, height + 2, width + 2, channels))
    for y, x in np.ndindex(3, 3):
        padded[:, y : y + height, x : x + width] += of_windows[..., 3 * y + x].sum(-1)
    return padded[:, 1:-1, 1:-1] + of_features[..., :channels], of_perception + of_update


def losses(model: Model, grids: Array, steps: int, count: int) -> list[float]:
    """The first so many, each the summed squared error of channel 0 after `steps`."""
    model = model.with_logits([logits.astype(np.float64) for logits in model.logits])
    moments = [(np.zeros_like(logits), np.zeros_like(logits)) for logits in model.logits]
    found = []
    for number in itertools.count(1):
        *states, last = itertools.accumulate(
            range(steps), lambda state, _: oracle.run(model, state), initial=grids
        )
        gradient = np.zeros_like(last)
        gradient[..., 0] = 2 * (last[..., 0] - target(grids.shape[1]))
        found.append(float(np.sum(gradient**2)) / 4)
        if number == count:
            break
        parts = []
        for state in reversed(states):
            gradient, of_logits = _pull_step(model, state, gradient)
            parts.append(of_logits)
        for logits, (mean, square), *terms in zip(model.logits, moments, *parts, strict=True):
            g = np.clip(sum(terms), -CLIP, CLIP)
            mean += (1 - BETAS[0]) * (g - mean)
            square += (1 - BETAS[1]) * (g * g - square)
            deviation = np.sqrt(square / (1 - BETAS[1] ** number)) + EPS
            logits -= LEARNING_RATE * (mean / (1 - BETAS[0] ** number) / deviation + DECAY * logits)
    return found
