"""Compares no prefetch, the table and an LSTM on the same held-out traces, through a real daemon.

It needs `tensord` and `oracle_replay` on PATH, examples/ on PYTHONPATH, and a GPU or the stand-in.
`make bench-prefetch` sees to those, and trains the LSTM.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from functools import partial

from access_traces import NEVER_TRAINED_ON, TRAINED_ON, Walk, make_trace, replay

from . import recorded
from .patterns import PATTERNS, classed_right
from .replay import play

TENSORS = (96, 128, 160)
ROUNDS = 16
# The training example reports on the first few held-out traces, so those have shaped its design.
FIRST_NUMBER = 100
CLASSED = range(FIRST_NUMBER, FIRST_NUMBER + 500)


def generated(walk: Walk) -> list[str]:
    return [
        make_trace(walk, count, ROUNDS * count, number, held_out=True)
        for number, count in enumerate(TENSORS, FIRST_NUMBER)
    ]


TRACES: dict[str, Callable[[], list[str]]] = {
    **{walk.__name__: partial(generated, walk) for walk in TRAINED_ON + NEVER_TRAINED_ON},
    "digits": lambda: [recorded.record(partial(recorded.digits, shuffled=False))],
    "digits-shuffled": lambda: [recorded.record(partial(recorded.digits, shuffled=True))],
}


def nanoseconds_per_access(traces: list[str], predictor: str) -> float:
    """Of the whole analysis, with no daemon: the best of five runs."""
    runs = [[json.loads(replay(trace, "score", predictor)) for _ in range(5)] for trace in traces]
    seconds: float = sum(min(score["seconds"] for score in scores) for scores in runs)
    accesses: int = sum(scores[0]["accesses"] for scores in runs)
    return 1e9 * seconds / accesses


def cells(traces: list[str], predictor: str) -> list[str]:
    counts = sum((play(trace, predictor) for trace in traces), Counter[str]())
    needed = counts["demand_loads"] + counts["prefetch_hits"]
    if predictor == "off":
        return [f"{needed:,}"]
    return [
        f"{counts['prefetch_hits'] / needed:.1%}",
        f"{counts['wasted_prefetches'] / (counts['demand_loads'] + counts['prefetches']):.1%}",
        f"{nanoseconds_per_access(traces, predictor):,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.prefetch", description=__doc__)
    parser.add_argument("weights", help="a file that examples/train_predictor.py wrote")
    parser.add_argument("--only", nargs="+", choices=TRACES, default=TRACES, metavar="TRACE")
    options = parser.parse_args()

    head = ["Trace", "No prefetch: loads"]
    for name in "Table", "LSTM":
        head += [f"{name}: prefetched", "wasted", "ns"]
    print("|", " | ".join(head), "|\n| --- |" + " ---: |" * (len(head) - 1), flush=True)
    for name in options.only:
        traces = TRACES[name]()
        row = [cell for by in ("off", "table", options.weights) for cell in cells(traces, by)]
        print("|", " | ".join([name, *row]), "|", flush=True)
    shares = (f"{pattern} {classed_right(pattern, CLASSED):.1%}" for pattern in PATTERNS)
    print(f"\nClassed right, of {len(CLASSED)} traces each:", ", ".join(shares))


if __name__ == "__main__":
    main()
