"""Trains a network of logic gates to play Conway's Game of Life, from examples on 3x3 grids.

Run it with `tensord` on PATH. It stops when the hard gates are right on all 512 neighbourhoods, and
writes a plot of the loss, an animation and the pruned circuit.
"""

import numpy as np
from logic_training import Task, main
from numpy.typing import NDArray

import tensord
from tensord import Array, logic

BATCH = 20


def every_board() -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The 512 boards and their next generations. On a 3x3 torus every cell sees all the others."""
    boards = (np.arange(512)[:, None] >> np.arange(9) & 1).reshape(512, 3, 3)
    neighbours = boards.sum(axis=(1, 2), keepdims=True) - boards
    return boards[..., None] == 1, (neighbours == 3) | ((neighbours == 2) & (boards == 1))


def exam() -> tuple[Array, Array]:
    boards, following = every_board()
    return tensord.asarray(boards), tensord.asarray(following)


def draw() -> tuple[Array, Array]:
    boards, following = exam()
    picks = tensord.random.integers(0, len(boards), size=BATCH)
    return boards[picks], following[picks]


LIFE = Task(
    name="life",
    build=logic.life,
    draw=draw,
    steps=1,
    budget=3000,
    exam=exam,
    cases="neighbourhoods",
    scene=lambda: tensord.random.uniform((64, 64, 1)) < 0.3,
    frames=150,
)

if __name__ == "__main__":
    main(LIFE, __doc__, seed=6)
