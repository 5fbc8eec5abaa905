"""The automata's sizes and inputs, and what makes a result right."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..networks.work import CHECKED_STEPS, losses_agree
from ..work import Array
from . import life, models, oracle, training
from .models import CHECKERBOARD, Architecture
from .oracle import Model

# The side of the block that a run's grid repeats.
BLOCK = 16


def _grids(batch: int, side: int, channels: int) -> Array:
    return models.bits(np.random.default_rng(0), (batch, side, side, channels))


@dataclass(frozen=True)
class Soft:
    """One step, of a model whose gates are all in play."""

    side: int
    steps: int = 1
    tolerance: ClassVar[float] = 1e-4

    def model(self) -> Model:
        return models.lively(CHECKERBOARD)

    def inputs(self) -> list[Array]:
        return [_grids(1, self.side, CHECKERBOARD.channels)]

    def expected(self, inputs: list[Array]) -> Array:
        return oracle.run(self.model(), inputs[0], self.steps)

    def agrees(self, result: Array, expected: Array) -> bool:
        assert models.varying(expected) > 0.7
        return result.shape == expected.shape and np.allclose(result, expected, 0, self.tolerance)


class SoftRun(Soft):
    """Many steps, of the untrained model on a torus, since others soon forget their input.

    The grid repeats one block, so NumPy need follow only that.
    """

    # The coefficients' rounding adds up over the steps.
    tolerance = 5e-4

    def model(self) -> Model:
        return models.untrained(CHECKERBOARD._replace(periodic=True))

    def _repeated(self, block: Array) -> Array:
        return np.tile(block, (1, self.side // BLOCK, self.side // BLOCK, 1))

    def inputs(self) -> list[Array]:
        return [self._repeated(_grids(1, BLOCK, CHECKERBOARD.channels))]

    def expected(self, inputs: list[Array]) -> Array:
        return self._repeated(super().expected([inputs[0][:, :BLOCK, :BLOCK]]))


@dataclass(frozen=True)
class Learning:
    """Optimiser steps on two grids. The result is the first few losses, and then the latest."""

    side: int
    steps: int
    architecture: Architecture = CHECKERBOARD

    def model(self) -> Model:
        return models.untrained(self.architecture)

    def inputs(self) -> list[Array]:
        return [_grids(2, self.side, self.architecture.channels)]

    def expected(self, inputs: list[Array]) -> Array:
        return np.array(training.losses(self.model(), inputs[0], self.steps, CHECKED_STEPS))

    def agrees(self, result: Array, expected: Array) -> bool:
        return losses_agree(result, expected)


@dataclass(frozen=True)
class Life:
    """The inputs are a periodic grid, and a circuit's gates and outputs."""

    side: int
    steps: int = 1000
    # Only the driver calls it.
    circuit: Callable[[], tuple[Array, Array]] = life.sum_of_products

    def inputs(self) -> list[Array]:
        return [_grids(1, self.side, 1).astype(np.uint8), *self.circuit()]

    def expected(self, inputs: list[Array]) -> Array:
        return life.conway(inputs[0], self.steps)

    def agrees(self, result: Array, expected: Array) -> bool:
        assert expected.any()
        return np.array_equal(result, expected)


AutomatonWork = Soft | Learning | Life

LIVES = {
    "life-16": Life(16, 50),
    # native/life.cc has the same numbers.
    "life-512": Life(512),
    "life-1024": Life(1024),
    "life-published": Life(512, circuit=life.published),
}
AUTOMATA: dict[str, AutomatonWork] = {
    "soft-step": Soft(128),
    "soft-16": SoftRun(16, 100),
    "soft-128": SoftRun(128, 100),
    "soft-1024": SoftRun(1024, 4),
    "logic-train": Learning(16, 20),
    **LIVES,
}


def _emulated(work: AutomatonWork) -> AutomatonWork:
    if isinstance(work, Life):
        return replace(work, side=min(work.side, 64), steps=5)
    if isinstance(work, Learning):
        return Learning(4, 2, Architecture(2, 2, (8, 4), (9, 5, 3)))
    return replace(work, side=min(work.side, 2 * BLOCK), steps=min(work.steps, 2))


SMALL_AUTOMATA = {name: _emulated(work) for name, work in AUTOMATA.items()}
