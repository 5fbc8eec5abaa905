"""How tensord runs the rows of grids. The search and the generated program are the examples'."""

import itertools
from typing import Any

import numpy as np

from ..job import Job
from ..work import Array
from .programs import comparable
from .work import MODES, GridWork, Labelling, Search, packed, unpacked

MOST_TRANSFERS = {"upload": 1, "download": 1, "round trip": 3}


def _labelling(rows: list[Any], copies: int) -> Job:
    import tensord
    from tensord import grid

    grids = grid.from_json(rows * copies)
    is_cell = grids.to_tensor() >= 0

    def run() -> Any:
        sets = [grid.objects(grids, mode) for mode in MODES]
        tensord.sync()
        return sets

    def read(sets: list[Any]) -> Array:
        labels = [np.asarray(grid.labels(s, shape=is_cell.shape[1:])[is_cell]) for s in sets]
        first, *others = np.split(np.stack(labels), copies, axis=1)
        if not all(np.array_equal(first, other) for other in others):
            raise RuntimeError("the copies of a grid have different objects")
        return first

    return Job(run, read)


def _search(found: list[dict[str, Any]], depth: int) -> Job:
    from arc_programs import candidates, search

    import tensord
    from tensord import grid

    session, table = tensord.connect(), candidates(depth)

    def pairs(part: list[dict[str, Any]]) -> list[grid.Pair]:
        return [grid.Pair(**pair) for pair in part]

    tasks = [grid.Task("", pairs(task["train"]), pairs(task["test"])) for task in found]

    def read(findings: list[Any]) -> Array:
        answers = [(program and str(program), is_solved) for _, program, is_solved in findings]
        return packed((len(table), answers))

    return Job(lambda: list(search(session, table, tasks)), read)


def _generated(rows: list[Any], calls: int) -> Job:
    """Each call has a program of its own, so the daemon has no plan for it."""
    from pile import Pile
    from pile_generator import generate

    import tensord

    session, seeds = tensord.connect(), itertools.count()

    def prepared() -> tuple[str, Any, Any, int]:
        source, pile = generate(calls, next(seeds)), Pile()
        return source, pile, pile.load(source)["program"], session.stats()["round_trips"]

    source, pile, program, waits = prepared()

    def transfers() -> dict[str, int]:
        trips = session.stats()["round_trips"] - waits
        counts = pile.transfers["uploads"], pile.transfers["downloads"], trips
        made = dict(zip(MOST_TRANSFERS, counts, strict=True))
        if any(made[name] > most for name, most in MOST_TRANSFERS.items()):
            raise RuntimeError(f"the program took too many transfers: {made}")
        return made

    def release(_: object) -> None:
        nonlocal source, pile, program, waits
        transfers()
        source, pile, program, waits = prepared()

    def read(values: list[list[Any]]) -> Array:
        by_grid = [comparable(list(one)) for one in zip(*values, strict=True)]
        return packed((source, by_grid, transfers()))

    return Job(lambda: pile.read(*program(*pile.upload(rows))), read, release)


def grid_job(name: str, work: GridWork, inputs: list[Array]) -> Job:
    data = unpacked(inputs[0])
    if name != "tensord":
        from . import scipy_labels

        return scipy_labels.job(data, stacked=name == "scipy_stacked")
    if isinstance(work, Labelling):
        return _labelling(data, work.copies)
    if isinstance(work, Search):
        return _search(data, work.depth)
    return _generated(data, work.calls)
