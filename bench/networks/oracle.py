"""The networks in NumPy, which is what every contender's result is checked against."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..work import NUMPY, Array
from .models import ADAM_EPS, BETAS, LEARNING_RATE, NORM_EPS, Ops

# From the gradient of a layer's result, those of its input and then of its weights.
Pullback = Callable[[Any], Sequence[Any]]


def _windows(x: Array) -> Array:
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))


def _layer_norm(x: Array, weight: Array, bias: Array) -> Any:
    deviation = np.sqrt(x.var(-1, keepdims=True) + NORM_EPS)
    return (x - x.mean(-1, keepdims=True)) / deviation * weight + bias


def _gelu(x: Array) -> Any:
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def _attention(query: Array, key: Array, value: Array, mask: Array | None) -> Any:
    scores = query @ key.mT / math.sqrt(key.shape[-1])
    is_visible = np.tri(key.shape[-2], dtype=bool) if mask is None else mask
    return NUMPY.softmax(np.where(is_visible, scores, -np.inf)) @ value


class Tape:
    """Layers that can be run backward, in a network where each feeds only the next."""

    def __init__(self) -> None:
        self._pullbacks: list[Pullback] = []
        self.ops = Ops(
            linear=self._linear,
            conv=self._conv,
            layer_norm=_layer_norm,
            relu=self._relu,
            gelu=_gelu,
            pool=self._pool,
            flatten=self._flatten,
            embedding=lambda indices, weight: weight[indices],
            attention=_attention,
            cross_entropy=self._cross_entropy,
        )

    def gradients(self) -> list[Array]:
        """Of the last layer's result, for each weight in order of use."""
        gradient, found = 1.0, list[Array]()
        for pullback in reversed(self._pullbacks):
            gradient, *of_weights = pullback(gradient)
            found = of_weights + found
        return found

    def _linear(self, x: Array, weight: Array, bias: Array) -> Any:
        self._pullbacks.append(lambda g: (g @ weight, g.T @ x, g.sum(0)))
        return np.tensordot(x, weight, (-1, 1)) + bias

    def _conv(self, x: Array, weight: Array, bias: Array) -> Any:
        def pullback(g: Array) -> Sequence[Array]:
            flipped = weight[..., ::-1, ::-1]
            of_x = np.einsum("noyxij,ocij->ncyx", _windows(g), flipped, optimize=True)
            of_weight = np.einsum("ncyxij,noyx->ocij", _windows(x), g, optimize=True)
            return of_x, of_weight, g.sum((0, 2, 3))

        self._pullbacks.append(pullback)
        y = np.einsum("ncyxij,ocij->noyx", _windows(x), weight, optimize=True)
        return y + bias[:, None, None]

    def _relu(self, x: Array) -> Any:
        self._pullbacks.append(lambda g: [g * (x > 0)])
        return np.maximum(x, 0)

    def _pool(self, x: Array) -> Any:
        def spread(y: Array) -> Array:
            return y.repeat(2, 2).repeat(2, 3)

        y = sliding_window_view(x, (2, 2), (2, 3))[:, :, ::2, ::2].max((4, 5))
        # Only zeros tie, and relu passes them no gradient.
        self._pullbacks.append(lambda g: [spread(g) * (x == spread(y))])
        return y

    def _flatten(self, x: Array) -> Array:
        self._pullbacks.append(lambda g: [g.reshape(x.shape)])
        return x.reshape(len(x), -1)

    def _cross_entropy(self, logits: Array, labels: Array) -> Any:
        shares, is_label = NUMPY.softmax(logits), labels[:, None] == np.arange(logits.shape[1])
        self._pullbacks.append(lambda g: [g * (shares - is_label) / len(labels)])
        return -np.log(shares[is_label]).mean()


def adam_losses(
    loss: Callable[..., Any], weights: list[Array], batch: list[Array], steps: int
) -> list[float]:
    """Changes the weights."""
    moments = [(np.zeros_like(weight), np.zeros_like(weight)) for weight in weights]
    losses = []
    for step in range(1, steps + 1):
        tape = Tape()
        losses.append(loss(tape.ops, weights, *batch))
        for weight, g, (mean, square) in zip(weights, tape.gradients(), moments, strict=True):
            mean += (1 - BETAS[0]) * (g - mean)
            square += (1 - BETAS[1]) * (g * g - square)
            deviation = np.sqrt(square / (1 - BETAS[1] ** step)) + ADAM_EPS
            weight -= LEARNING_RATE * mean / (1 - BETAS[0] ** step) / deviation
    return losses
