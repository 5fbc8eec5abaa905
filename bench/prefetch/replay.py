"""Plays a trace to a daemon whose GPU holds a quarter of it."""

import functools
import itertools
import operator
from collections import Counter

import tensord
from tensord import Array

ELEMENTS = 1024  # Of every tensor.
COUNTERS = ("demand_loads", "prefetches", "prefetch_hits", "wasted_prefetches")


def most_alive(trace: str) -> int:
    changes = (line.count("+") - line.count("-") for line in trace.splitlines())
    return max(itertools.accumulate(changes))


def run_batch(line: str, live: dict[int, Array]) -> None:
    """Its first kernel makes every read, so the batch's own plan can load none of them ahead."""
    words = line.split()
    reads = [live[int(word)] for word in words if word.isdigit()]
    results = [functools.reduce(operator.add, reads).sum()] if reads else []
    for word in words:
        if word.startswith("-"):
            del live[-int(word)]
        elif word.startswith("+"):
            live[int(word)] = tensord.full(ELEMENTS, float(word))
            results.append(live[int(word)])
    del reads  # Those that die are then released by this batch.
    tensord.eval(*results)


def play(trace: str, predictor: str) -> Counter[str]:
    """The session's counters."""
    memory = most_alive(trace) // 4 * ELEMENTS * tensord.float32.itemsize
    flags = ("--device", "cuda:0", "--device-memory", f"{memory}B", "--predictor", predictor)
    live: dict[int, Array] = {}
    with tensord.local(*flags) as session:
        for line in trace.splitlines():
            run_batch(line, live)
        stats = session.stats()
    return Counter({name: stats[name] for name in COUNTERS})
