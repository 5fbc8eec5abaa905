"""Seeded traces of how a session might go through its tensors, for the memory oracle.

A trace has a line for each batch: 7 reads that handle, -7 releases it, and +7 makes it.
"""

import itertools
import math
import subprocess
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

# Yields positions among so many tensors, for ever.
Walk: TypeAlias = Callable[[Generator, int], Iterator[int]]


def scan(random: Generator, count: int) -> Iterator[int]:
    return itertools.cycle(range(count)[:: random.choice([1, -1])])


def stride(random: Generator, count: int) -> Iterator[int]:
    step = random.choice([step for step in range(2, 17) if math.gcd(step, count) == 1])
    return (position % count for position in itertools.count(0, int(step)))


def chain(random: Generator, count: int) -> Iterator[int]:
    return itertools.cycle(random.permutation(count).tolist())


def uniform(random: Generator, count: int) -> Iterator[int]:
    while True:
        yield int(random.integers(count))


def with_strays(walk: Iterator[int], share: float, random: Generator, count: int) -> Iterator[int]:
    elsewhere = uniform(random, count)
    while True:
        yield next(elsewhere if random.random() < share else walk)


def strays(random: Generator, count: int) -> Iterator[int]:
    """A scan, a stride or a chain, with 2% to 10% of random accesses in between."""
    walk = [scan, stride, chain][random.integers(3)](random, count)
    return with_strays(walk, random.uniform(0.02, 0.1), random, count)


def runs(random: Generator, count: int) -> Iterator[int]:
    """Shards of 4 to 24 neighbours, shuffled anew in each round."""
    length = int(random.integers(4, 25))
    while True:
        for start in random.permutation(range(0, count, length)):
            yield from range(start, min(start + length, count))


def lanes(random: Generator, count: int) -> Iterator[int]:
    """Two to four scans in turns, each with its own part of the tensors, step and direction."""
    parts = int(random.integers(2, 5))
    shares = np.cumsum([0, *random.uniform(1, 2, parts)])
    ends = (shares / shares[-1] * count).round().astype(int)
    walks = []
    for part in random.permutation(parts):
        span, step = range(ends[part], ends[part + 1]), int(random.choice([1, 1, 2, 3]))
        order = [position for first in range(step) for position in span[first::step]]
        walks.append(itertools.cycle(order[:: random.choice([1, -1])]))
    return map(next, itertools.cycle(walks))


def phases(random: Generator, count: int) -> Iterator[int]:
    """Goes on to another of the walks above after every half a round to three rounds."""
    walks = [scan, stride, chain, uniform, strays, runs, lanes]
    while True:
        walk = walks[random.integers(len(walks))](random, count)
        yield from itertools.islice(walk, int(random.integers(count // 2, 3 * count)))


def zigzag(random: Generator, count: int) -> Iterator[int]:
    """There and back, as the passes through a network's layers go."""
    return itertools.cycle([*range(count), *reversed(range(count))])


def blocks(random: Generator, count: int) -> Iterator[int]:
    """The operands of a product of two square matrices, with a tensor for each block."""
    side = math.isqrt(count // 2)
    triples = itertools.cycle(itertools.product(range(side), repeat=3))
    for row, column, inner in triples:
        yield row * side + inner
        yield (side + inner) * side + column


TRAINED_ON: list[Walk] = [scan, stride, chain, uniform, strays, runs, lanes, phases]
NEVER_TRAINED_ON: list[Walk] = [zigzag, blocks]


def make_trace(walk: Walk, count: int, length: int, number: int, *, held_out: bool) -> str:
    """Makes `count` tensors, and then reads one in each of `length` batches.

    No held-out trace shares its seed with one for training.
    """
    random = np.random.default_rng([held_out, number, *walk.__name__.encode()])
    births = (f"+{position + 1}" for position in range(count))
    reads = (f"{position + 1}" for position in itertools.islice(walk(random, count), length))
    return "\n".join([*births, *reads]) + "\n"


def replay(trace: str, *command: str) -> str:
    """What `oracle_replay`, on PATH, prints for the trace."""
    arguments = ["oracle_replay", *command]
    return subprocess.run(
        arguments, input=trace, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
