"""Conway's rule, in NumPy and as circuits."""

import itertools
import json
import os
from functools import cache, reduce
from pathlib import Path

import numpy as np

from ..work import Array

NEIGHBOURS, CENTRE = (0, 1, 2, 3, 5, 6, 7, 8), 4
AND, OR = 1, 7
# The circuit that Miotti, Niklasson, Randazzo and Mordvintsev trained, where it has been fetched.
_DATA = os.environ.get("TENSORD_TEST_DATA")
PUBLISHED = Path(_DATA, "logic/life_circuit.json") if _DATA else None


def conway(grid: Array, steps: int) -> Array:
    """Of uint8 [batch, height, width, 1], with periodic edges."""
    for _ in range(steps):
        rows = grid + np.roll(grid, 1, 1) + np.roll(grid, -1, 1)
        neighbours = rows + np.roll(rows, 1, 2) + np.roll(rows, -1, 2) - grid
        grid = ((neighbours | grid) == 3).view(np.uint8)
    return grid


def published() -> tuple[Array, Array]:
    """Its gates and its outputs."""
    assert PUBLISHED is not None
    circuit = json.loads(PUBLISHED.read_bytes())
    return np.array(circuit["gates"]), np.array(circuit["outputs"])


def sum_of_products() -> tuple[Array, Array]:
    """A term for each neighbourhood that leaves a cell alive, in 241 gates."""
    gates: list[tuple[int, int, int]] = []

    @cache
    def gate(function: int, a: int, b: int) -> int:
        gates.append((function, a, b))
        return 8 + len(gates)

    def exactly(alive: tuple[int, ...], among: tuple[int, ...]) -> int:
        if len(among) == 2:
            a, b = among
            return gate(8 >> (2 * (a in alive) + (b in alive)), a, b)
        half = len(among) // 2
        return gate(AND, exactly(alive, among[:half]), exactly(alive, among[half:]))

    def terms(count: int) -> list[int]:
        return [exactly(alive, NEIGHBOURS) for alive in itertools.combinations(NEIGHBOURS, count)]

    cases = terms(3) + [gate(AND, term, CENTRE) for term in terms(2)]
    output = reduce(lambda a, b: gate(OR, a, b), cases)
    return np.array(gates), np.array([output])
