"""Trains a network of logic gates to grow a checkerboard from random bits, in 20 steps.

Run it with `tensord` on PATH. It stops when the hard gates are exact on 1,000 random 16x16 grids,
and writes a plot of the loss, an animation and the pruned circuit.
"""

from logic_training import Task, main

import tensord
from tensord import Array, logic

SIDE = 16
CHANNELS = 8


def examples(count: int) -> tuple[Array, Array]:
    """Random bits, and squares of 2x2 cells."""
    grids = tensord.random.uniform((count, SIDE, SIDE, CHANNELS)) < 0.5
    squares = tensord.arange(SIDE) // 2
    return grids, (squares[:, None] + squares) % 2 == 1


CHECKERBOARD = Task(
    name="checkerboard",
    build=logic.checkerboard,
    draw=lambda: examples(2),
    steps=20,
    budget=500,
    exam=lambda: examples(1000),
    cases="grids",
    scene=lambda: examples(1)[0][0],
    frames=21,
)

if __name__ == "__main__":
    main(CHECKERBOARD, __doc__, seed=7)
