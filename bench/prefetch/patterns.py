"""How often the oracle names a trace's pattern."""

import json
from collections.abc import Iterator

import numpy as np
from access_traces import Walk, chain, make_trace, replay, scan, stride, uniform, with_strays
from numpy.random import Generator

PATTERNS = {"sequential": scan, "strided": stride, "pointer_chase": chain, "random": uniform}


def _noisy(walk: Walk) -> Walk:
    def noisy(random: Generator, count: int) -> Iterator[int]:
        return with_strays(walk(random, count), random.uniform(0, 0.1), random, count)

    return noisy


def classed_right(pattern: str, numbers: range) -> float:
    """The share of those held-out traces, each of two to four rounds with up to 10% of strays."""
    right = 0
    for number in numbers:
        random = np.random.default_rng(number)
        count = int(random.integers(32, 400))
        length = int(random.integers(2 * count, 4 * count))
        trace = make_trace(_noisy(PATTERNS[pattern]), count, length, number, held_out=True)
        right += json.loads(replay(trace, "score", "table"))["pattern"] == pattern
    return right / len(numbers)
