"""The networks' sizes and inputs, and what makes a result right."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..work import Array, Shape
from . import models
from .oracle import Tape, adam_losses

CHECKED_STEPS = 3
T = TypeVar("T")


def _weight(rng: np.random.Generator, shape: Shape) -> Array:
    """Keeps the activations near 1. A vector is a bias, or a norm's scale."""
    scale = 0.5 if len(shape) == 1 else math.prod(shape[1:]) ** -0.5
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def _widened(arrays: Sequence[Array]) -> list[Array]:
    return [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays]


def losses_agree(result: Array, expected: Array) -> bool:
    return np.allclose(result[:-1], expected, rtol=2e-4) and 0 <= result[-1] < expected[0]


@dataclass(frozen=True)
class Network:
    # Takes the Ops, the list of weights, and then the arrays of a batch.
    forward: Callable[..., Any]
    weights: list[Shape]
    draw_batch: Callable[[np.random.Generator], list[Array]]

    def inputs(self) -> list[Array]:
        rng = np.random.default_rng(0)
        return [*(_weight(rng, shape) for shape in self.weights), *self.draw_batch(rng)]

    def split(self, inputs: list[T]) -> tuple[list[T], list[T]]:
        return inputs[: len(self.weights)], inputs[len(self.weights) :]


class Training(Network):
    """Adam steps on one batch. The result is the first few losses, and then the latest."""

    def expected(self, inputs: list[Array]) -> Array:
        return np.array(adam_losses(self.forward, *self.split(_widened(inputs)), CHECKED_STEPS))

    def agrees(self, result: Array, expected: Array) -> bool:
        return losses_agree(result, expected)


class Inference(Network):
    """A forward pass. NumPy follows the first and the last item of the batch."""

    def expected(self, inputs: list[Array]) -> Array:
        weights, batch = self.split(inputs)
        ends = _widened([x[[0, -1]] for x in batch])
        return np.asarray(self.forward(Tape().ops, _widened(weights), *ends))

    def agrees(self, result: Array, expected: Array) -> bool:
        tolerance = 1e-4 * np.abs(expected).max()
        return result.shape == expected.shape and np.allclose(result, expected, 0, tolerance)


def _layers(*shapes: Shape) -> list[Shape]:
    """Each weight, and its bias."""
    return [each for shape in shapes for each in (shape, shape[:1])]


def _normal(*shapes: Shape) -> Callable[[np.random.Generator], list[Array]]:
    return lambda rng: [rng.standard_normal(shape, np.float32) for shape in shapes]


def _classifier(loss: Callable[..., Any], images: Shape, *layers: Shape) -> Training:
    def draw_batch(rng: np.random.Generator) -> list[Array]:
        return [*_normal(images)(rng), rng.integers(0, 10, images[0])]

    return Training(loss, _layers(*layers), draw_batch)


def _mlp(batch: int, inputs: int, width: int) -> Training:
    layers = (width, inputs), (width, width), (10, width)
    return _classifier(models.mlp_loss, (batch, inputs), *layers)


def _convolutional(batch: int, colours: int, side: int, width: int) -> Training:
    convolutions = (width, colours, 3, 3), (2 * width, width, 3, 3)
    linear = (10, 2 * width * (side // 2) ** 2)
    images = (batch, colours, side, side)
    return _classifier(models.convolutional_loss, images, *convolutions, linear)


def _encoder(sentences: int, length: int, words: int, width: int, depth: int) -> Inference:
    def draw_batch(rng: np.random.Generator) -> list[Array]:
        lengths = rng.integers(length // 2, length + 1, (sentences, 1))
        return [rng.integers(0, words, (sentences, length)), np.arange(length) < lengths]

    norm = (width,)
    layer = _layers(*[(width, width)] * 4, norm, (4 * width, width), (width, 4 * width), norm)
    weights = [(words, width), (length, width), (1, width), *_layers(norm), *layer * depth]
    return Inference(models.sentence_embeddings, weights, draw_batch)


def _attention(shape: Shape) -> Inference:
    return Inference(models.causal_attention, [], _normal(shape, shape, shape))


def _convolution(batch: int, channels: int, side: int) -> Inference:
    weights = _layers((channels, channels, 3, 3))
    return Inference(models.convolution, weights, _normal((batch, channels, side, side)))


NETWORKS: dict[str, Training | Inference] = {
    "mlp-step": _mlp(256, 784, 512),
    "conv-step": _convolutional(64, 1, 8, 16),
    "conv-step-32": _convolutional(64, 3, 32, 32),
    "minilm": _encoder(32, 32, 30_522, 384, 6),
    "attention": _attention((32, 2, 4096, 64)),
    "convolution": _convolution(256, 128, 28),
}

# For an emulated GPU.
SMALL_NETWORKS: dict[str, Training | Inference] = {
    "mlp-step": _mlp(8, 24, 16),
    "conv-step": _convolutional(4, 1, 8, 4),
    "conv-step-32": _convolutional(2, 3, 16, 4),
    "minilm": _encoder(3, 8, 50, 48, 1),
    "attention": _attention((2, 2, 128, 64)),
    "convolution": _convolution(2, 16, 14),
}
