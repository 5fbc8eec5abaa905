"""Training a network that does not fit in the GPU's memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..job import Job
from ..networks.frameworks import tensord_framework, training_job
from ..networks.models import Ops
from ..networks.oracle import Tape
from ..networks.work import CHECKED_STEPS, losses_agree
from ..work import Array

CLASSES = 10
# NumPy follows a batch that repeats so few examples, whose mean loss is the same.
EXAMPLES = 16
LEARNING_RATE = 1e-4


def _loss(ops: Ops, weights: Sequence[Any], x: Any, labels: Any) -> Any:
    for at in range(0, len(weights) - 2, 2):
        x = ops.relu(ops.linear(x, *weights[at : at + 2]))
    return ops.cross_entropy(ops.linear(x, *weights[-2:]), labels)


@dataclass(frozen=True)
class DeepTraining:
    """Steps of SGD on an MLP, in float32. The result is the first few losses, and the latest."""

    depth: int
    width: int
    batch: int

    @property
    def least_bytes(self) -> int:
        """What is alive when the backward pass starts: each layer's weight and input."""
        return 4 * self.depth * self.width * (self.width + self.batch)

    def inputs(self) -> list[Array]:
        rng, weights = np.random.default_rng(0), []
        for outputs in [*[self.width] * self.depth, CLASSES]:
            weight = rng.standard_normal((outputs, self.width), np.float32) / self.width**0.5
            weights += [weight, rng.standard_normal(outputs, np.float32) / 2]
        x = rng.standard_normal((EXAMPLES, self.width), np.float32)
        return [*weights, x, rng.integers(0, CLASSES, EXAMPLES)]

    def expected(self, inputs: list[Array]) -> Array:
        weights, losses = [x.astype(np.float64) for x in inputs[:-2]], []
        for _ in range(CHECKED_STEPS):
            tape = Tape()
            losses.append(_loss(tape.ops, weights, *inputs[-2:]))
            for weight, gradient in zip(weights, tape.gradients(), strict=True):
                weight -= LEARNING_RATE * gradient
        return np.array(losses)

    def agrees(self, result: Array, expected: Array) -> bool:
        return losses_agree(result, expected)


def training(work: DeepTraining, inputs: list[Array], spills: bool) -> Job:
    """It fails if a step ran on the CPU, or unless it `spills` as expected."""
    import tensord

    session, ops = tensord.connect(), tensord_framework().ops
    weights = [tensord.asarray(x) for x in inputs[:-2]]
    batch = [tensord.asarray(x[np.arange(work.batch) % EXAMPLES]) for x in inputs[-2:]]

    @tensord.compile
    def step() -> Any:
        loss, gradients = tensord.value_and_grad(lambda w: _loss(ops, w, *batch))(weights)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight -= LEARNING_RATE * gradient
        return loss

    job = training_job(step, steps=2)

    def read(loss: float) -> Any:
        stats = session.stats()
        if stats["cpu_fallbacks"] or bool(stats["bytes_spilled"]) != spills:
            raise RuntimeError(f"it did not run as this row means it to:\n{stats}")
        return job.read(loss)

    return Job(job.run, read, calls=job.calls)
