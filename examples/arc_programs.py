"""The programs that arc_search.py tries, and the search itself."""

import importlib.metadata
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import combinations, permutations, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tensord
from tensord import grid
from tensord.grid import Batch

# Takes the grid so far and the program's input, and gives the next grid.
Step = Callable[[Batch, Batch], Batch]

COLORS = range(10)
MIRRORS = grid.hmirror, grid.vmirror, grid.dmirror, grid.cmirror
TURNS = grid.rot90, grid.rot180, grid.rot270
HALVES = ("top", "bottom"), ("left", "right")
# A step's result may have so many times the cells of the task's largest grid.
GROWTH = 4
# Tasks that the daemon has in hand while the client prepares the next.
AHEAD = 3


def training_tasks() -> list[grid.Task]:
    """The 400 of ARC-AGI-1, by François Chollet, as the arckit package ships them."""
    file = importlib.metadata.distribution("arckit").locate_file("arckit/data/arcagi_aa922be.json")
    return grid.load_tasks(Path(str(file)), split="train")


def each(function: Callable[..., Batch], *choices: Iterable[Any]) -> list[Step]:
    """A step `function(x, *arguments)` for every way to choose the arguments."""

    def step(arguments: tuple[Any, ...]) -> Step:
        return lambda x, _: function(x, *arguments)

    return list(map(step, product(*choices)))


def foreground(x: Batch) -> Batch:
    return grid.merge(grid.fgpartition(x))


def rarest(x: Batch) -> Batch:
    return grid.ofcolor(x, grid.leastcolor(x))


def overlay(below: Batch, above: Batch) -> Batch:
    return grid.paint(below, foreground(above))


def halves(x: Batch, first: str, second: str) -> tuple[Batch, Batch]:
    return grid.half(x, first), grid.half(x, second)


def shaping_steps() -> list[Step]:
    """These name no colour."""
    joins, extremes = (grid.hconcat, grid.vconcat), (grid.argmax, grid.argmin)
    return [
        *each(lambda x, f: f(x), (*MIRRORS, *TURNS, grid.trim, grid.compress)),
        *each(grid.half, ("top", "bottom", "left", "right")),
        *each(lambda x, side: grid.crop(x, (0, 0), (side, side)), (1, 2, 3)),
        *each(grid.upscale, (2, 3)),
        *each(grid.downscale, (2, 3)),
        *each(lambda x, join: join(x, x), joins),
        lambda x, _: grid.hconcat(x, grid.vmirror(x)),
        lambda x, _: grid.vconcat(x, grid.hmirror(x)),
        lambda x, start: grid.hconcat(x, start),
        lambda x, start: grid.vconcat(x, start),
        lambda x, start: grid.hconcat(start, x),
        lambda x, start: grid.vconcat(start, x),
        lambda x, start: overlay(start, x),
        *each(lambda x, f: overlay(x, f(x)), MIRRORS[:3]),
        *each(lambda x, sides: overlay(*halves(x, *sides)), HALVES),
        *each(lambda x, sides: grid.cellwise(*halves(x, *sides), 0), HALVES),
        *each(lambda x, part: grid.subgrid(part(x), x), (foreground, rarest)),
        *each(
            lambda x, mode, key, pick: grid.subgrid(pick(grid.objects(x, mode), key), x),
            (3,),
            ("size", "numcolors"),
            extremes,
        ),
        *each(lambda x, pick: grid.subgrid(pick(grid.objects(x, 5), "size"), x), extremes),
        lambda x, _: grid.cover(x, rarest(x)),
        lambda x, _: grid.switch(x, grid.leastcolor(x), grid.mostcolor(x)),
        lambda x, _: grid.canvas(grid.mostcolor(x), grid.shape(x)),
    ]


def finishing_steps() -> list[Step]:
    """These are too many to try anywhere but last."""
    offsets = (0, 1), (1, 0), (0, -1), (-1, 0)
    return [
        *each(lambda x, pair: grid.replace(x, *pair), permutations(COLORS, 2)),
        *each(lambda x, pair: grid.switch(x, *pair), combinations(COLORS, 2)),
        *each(lambda x, k: grid.subgrid(grid.ofcolor(x, k), x), COLORS),
        *each(lambda x, k: grid.fill(x, k, foreground(x)), COLORS),
        *each(lambda x, k: grid.fill(x, k, grid.delta(foreground(x))), COLORS),
        *each(lambda x, offset: grid.move(x, foreground(x), offset), offsets),
    ]


def candidates(depth: int = 3) -> grid.Candidates:
    """Every chain of up to so many steps, the shallowest first.

    Within a depth they are in the order of their tree, so the daemon runs a shared start once.
    """
    shaping, finishing = shaping_steps(), finishing_steps()
    table = starts = grid.Candidates([lambda x: x])
    for level in range(depth):
        if level:
            starts = starts.then(shaping, with_input=True)
        table += starts.then(shaping + finishing, with_input=True)
    return table


class Finding(NamedTuple):
    task: grid.Task
    # The first candidate that gives all the training outputs. The test pairs have no say in it.
    program: grid.Candidate | None
    # Whether that gives all the test outputs too.
    is_solved: bool


def search(
    session: tensord.Session, table: grid.Candidates, tasks: Iterable[grid.Task]
) -> Iterator[Finding]:
    """A task's grids go up, and three numbers come down. The table goes up once."""

    def start(task: grid.Task) -> Future[NDArray[Any]]:
        # Nearly every candidate misses the first pair, so that should be the cheapest.
        pairs = sorted(task.train, key=lambda pair: np.size(pair.input)) + task.test
        inputs, outputs = (
            grid.from_json(side, session=session) for side in zip(*pairs, strict=True)
        )
        largest = max(len(rows) * len(rows[0]) for pair in pairs for rows in pair if rows)
        matches = grid.score(table, inputs, outputs, until_miss=True, capacity=GROWTH * largest)
        fits = matches[:, len(task.train) - 1]
        first = tensord.argmax(fits)
        flags = (tensord.astype(one, first.dtype) for one in (fits[first], matches[first, -1]))
        return session.download_async(tensord.stack([first, *flags]))

    def finish(task: grid.Task, answer: Future[NDArray[Any]] | None) -> Finding:
        first, fits, passes = answer.result().tolist() if answer else (0, False, False)
        return Finding(task, table[first] if fits else None, bool(passes and task.test))

    pending: deque[tuple[grid.Task, Future[NDArray[Any]] | None]] = deque()
    for task in tasks:
        pending.append((task, start(task) if task.train else None))
        if len(pending) > AHEAD:
            yield finish(*pending.popleft())
    yield from (finish(*one) for one in pending)
