"""What train_life.py and train_checkerboard.py share: the recipe of Miotti et al., and pictures."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

import tensord
from tensord import Array, logic, optim

ROUND = 50  # Optimiser steps in each loop on the daemon.
GIF_SIDE = 384


@dataclass(frozen=True)
class Task:
    name: str
    build: Callable[[int], logic.Automaton]  # From a seed.
    draw: Callable[[], tuple[Array, Array]]  # Grids, and what their channel 0 should become.
    steps: int  # Of the automaton, from one to the other.
    budget: int  # Optimiser steps for one wiring.
    exam: Callable[[], tuple[Array, Array]]  # As `draw`, in bools: the cases that must be exact.
    cases: str  # What those are called.
    scene: Callable[[], Array]  # The grid that the animation starts from.
    frames: int


def count_right(task: Task, circuit: logic.Circuit, grids: Array, targets: Array) -> int:
    return int((circuit.run(grids, task.steps)[..., 0] == targets).all(axis=(1, 2)).sum())


def train(task: Task, automaton: logic.Automaton) -> Iterator[NDArray[np.float32]]:
    """Gives the losses of each round, for which the client waits only once."""
    optimizer = optim.AdamW(automaton, lr=0.05, betas=(0.9, 0.99), eps=1e-8, weight_decay=0.01)

    def loss_of(automaton: logic.Automaton, grids: Array, targets: Array) -> Array:
        return ((automaton.run(grids, task.steps)[..., 0] - targets) ** 2).sum()

    def step(state: None, _: None) -> tuple[None, Array]:
        loss, grads = tensord.value_and_grad(loss_of)(automaton, *task.draw())
        optimizer.step(optim.clip_by_value(grads, 100))
        tensord.report(loss=loss)
        return state, loss

    @tensord.compile
    def one_round() -> Array:
        losses: Array = tensord.scan(step, None, length=ROUND)[1]
        return losses

    for _ in range(task.budget // ROUND):
        yield np.asarray(one_round())


def solve(task: Task, automaton: logic.Automaton) -> tuple[bool, list[float]]:
    """Trains until the hard gates are exact. Gives whether they are, and each step's loss."""
    grids, targets = task.exam()
    losses: list[float] = []
    start = time.perf_counter()
    for latest in train(task, automaton):
        losses += latest.tolist()
        circuit = automaton.circuit()
        right = count_right(task, circuit, grids, targets)
        print(
            f"step {len(losses):4}  {time.perf_counter() - start:5.1f} s  loss {latest.mean():9.4f}"
            f"  {len(circuit.gates):4} hard gates, right on {right} of {len(grids)} {task.cases}",
            flush=True,
        )
        if right == len(grids):
            return True, losses
    return False, losses


def plot(losses: list[float], title: str, path: Path) -> None:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.semilogy(range(1, len(losses) + 1), losses, linewidth=0.8)
    axes.set(xlabel="optimiser steps", ylabel="summed squared error, soft gates", title=title)
    figure.savefig(path)


def animate(task: Task, circuit: logic.Circuit, path: Path) -> None:
    """Channel 0, in black on white."""
    _, states = tensord.scan(
        lambda state, _: (circuit.run(state), state[..., 0]), task.scene(), length=task.frames
    )
    first, *rest = (
        Image.fromarray(~state).resize((GIF_SIDE, GIF_SIDE), Image.Resampling.NEAREST)
        for state in np.asarray(states)
    )
    milliseconds = [100] * len(rest) + [1500]
    first.save(path, save_all=True, append_images=rest, duration=milliseconds, loop=0)


def main(task: Task, description: str, seed: int) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=seed, help="of the first wiring and its data")
    parser.add_argument("--tries", type=int, default=20, help="how many seeds, one after another")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the three files")
    options = parser.parse_args()
    if options.seed < 0 or options.tries < 1:
        parser.error("--seed must be at least 0, and --tries at least 1")
    options.out.mkdir(parents=True, exist_ok=True)
    paths = [options.out / (task.name + end) for end in ("_loss.png", ".gif", "_circuit.json")]

    with tensord.local() as session:  # A private daemon. To use a shared one: tensord.connect().
        # Not every wiring converges, and another device's rounding can change which do.
        for seed in range(options.seed, options.seed + options.tries):
            print(f"Training from seed {seed}, on {session.device}.")
            tensord.random.seed(seed)
            automaton = task.build(seed)
            is_exact, losses = solve(task, automaton)
            if is_exact:
                break
        circuit = automaton.circuit()
        plot(losses, f"Training for {task.name}, seed {seed}", paths[0])
        animate(task, circuit, paths[1])
        circuit.save(paths[2])

    print("Wrote {}, {} and {}.".format(*paths))
    if not is_exact:
        sys.exit("No seed gave an exact circuit; raise --tries.")
    print(f"Seed {seed} is exact after {len(losses)} steps, with {len(circuit.gates)} gates.")
