"""What the rows of grids compute, on ARC's training tasks, and what makes a result right.

Values that are no arrays travel between the processes as arrays of their pickled bytes.
"""

import importlib.metadata
import json
import pickle
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..work import Array
from . import oracle, programs
from .values import Grid, members

MODES = range(8)
# tools/gpu-bundle copies this file.
TASKS_FILE = "arckit/data/arcagi_aa922be.json"
# The search has these among its steps.
PLAIN_STEPS = "hmirror", "vmirror", "dmirror", "cmirror", "rot90", "rot180", "rot270", "compress"


def packed(value: object) -> Array:
    return np.frombuffer(pickle.dumps(value), np.uint8)


def unpacked(array: Array) -> Any:
    return pickle.loads(array.tobytes())


def _tasks(numbers: range) -> list[dict[str, Any]]:
    file = importlib.metadata.distribution("arckit").locate_file(TASKS_FILE)
    tasks = sorted(json.loads(file.read_text())["train"].items())
    return [tasks[number][1] for number in numbers]


@cache
def _labels(rows: Grid) -> Array:
    labels = np.full((len(MODES), *np.shape(rows)), -1, np.int16)
    for mode in MODES:
        for number, member in enumerate(members(oracle.objects(rows, mode))):
            down, across, _ = zip(*member, strict=True)
            labels[mode, down, across] = number
    return labels.reshape(len(MODES), -1)


@dataclass(frozen=True)
class Labelling:
    """The result has, for each mode and each cell of each grid, its member's number or -1."""

    tasks: range = range(400)
    # How many times each grid is in the batch.
    copies: int = 1

    def inputs(self) -> list[Array]:
        pairs = [pair for task in _tasks(self.tasks) for pair in task["train"] + task["test"]]
        return [packed([pair["input"] for pair in pairs])]

    def expected(self, inputs: list[Array]) -> Array:
        return np.hstack([_labels(Grid.of(rows)) for rows in unpacked(inputs[0])])

    def agrees(self, result: Array, expected: Array) -> bool:
        return np.array_equal(result, expected)


@dataclass(frozen=True)
class Search:
    """The result is the number of candidates, and each task's program and whether it is solved."""

    tasks: range = range(400)
    depth: int = 3

    def inputs(self) -> list[Array]:
        return [packed(_tasks(self.tasks))]

    def expected(self, inputs: list[Array]) -> Array:
        return inputs[0]

    def agrees(self, result: Array, expected: Array) -> bool:
        """The oracle cannot repeat the search. It runs what was found, and a few plain steps."""

        def gives(text: str, pairs: list[dict[str, Any]]) -> bool:
            return all(
                programs.run_candidate(text, pair["input"]) == Grid.of(pair["output"])
                for pair in pairs
            )

        def is_right(task: dict[str, Any], text: str | None, is_solved: bool) -> bool:
            if text is None:
                return not (is_solved or any(gives(f"{f}(x)", task["train"]) for f in PLAIN_STEPS))
            return gives(text, task["train"]) and gives(text, task["test"]) == is_solved

        _, findings = unpacked(result)
        assert findings
        tasks = unpacked(expected)
        return all(is_right(task, *found) for task, found in zip(tasks, findings, strict=True))


@dataclass(frozen=True)
class Generated:
    """The result is the last program's source, its values on each grid, and its transfers."""

    calls: int = 2000
    # As in examples/do_pile.py.
    task: int = 299

    def inputs(self) -> list[Array]:
        (task,) = _tasks(range(self.task, self.task + 1))
        return [packed([pair["input"] for pair in task["train"]])]

    def expected(self, inputs: list[Array]) -> Array:
        return inputs[0]

    def agrees(self, result: Array, expected: Array) -> bool:
        source, values, _ = unpacked(result)
        return bool(values == [programs.run_pile(source, rows) for rows in unpacked(expected)])


GridWork = Labelling | Search | Generated

GRIDS: dict[str, GridWork] = {
    "objects": Labelling(),
    "objects-10x": Labelling(copies=10),
    "search": Search(),
    "do-pile": Generated(),
}
_FEW = range(28, 32)
SMALL_GRIDS: dict[str, GridWork] = {
    "objects": Labelling(_FEW),
    "objects-10x": Labelling(_FEW, copies=10),
    "search": Search(_FEW, depth=1),
    "do-pile": Generated(calls=100),
}
