"""The size at which the GPU overtakes the CPU, and the side that `auto` takes at each size."""

import statistics
import time
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..grid.work import packed, unpacked
from ..job import Job
from ..work import Array

LAYERS = 8
TIMED_CALLS = 15
TOLERANCE = 1e-4


class Finding(NamedTuple):
    side: int
    result: Array
    # Of a call, by device.
    seconds: dict[str, float]
    auto_took_gpu: bool


def _layers(xp: Any, x: Any, weight: Any) -> Any:
    for _ in range(LAYERS):
        x = xp.tanh(x @ weight)
    return x


def _pairs(inputs: list[Array]) -> list[tuple[Array, Array]]:
    return list(zip(inputs[::2], inputs[1::2], strict=True))


@dataclass(frozen=True)
class Crossover:
    """Layers on square matrices of each side. The client sends them, and reads the result."""

    sides: tuple[int, ...]

    def inputs(self) -> list[Array]:
        rng = np.random.default_rng(0)
        draws = [rng.standard_normal((2, side, side), np.float32) for side in self.sides]
        return [each for x, weight in draws for each in (x, weight / len(weight) ** 0.5)]

    def expected(self, inputs: list[Array]) -> Array:
        results = [_layers(np, x, weight.astype(np.float64)) for x, weight in _pairs(inputs)]
        return np.concatenate(results, axis=None)

    def agrees(self, result: Array, expected: Array) -> bool:
        results = np.concatenate([finding.result for finding in unpacked(result)], axis=None)
        return results.shape == expected.shape and np.abs(results - expected).max() <= TOLERANCE


def sweep(gpu: str, inputs: list[Array]) -> Job:
    """A call is each size once, on `auto`. Reading its result times each size on each device."""
    import tensord

    session = tensord.connect(device="auto")

    def call(device: str, x: Array, weight: Array) -> Array:
        operands = (tensord.asarray(each, device=device) for each in (x, weight))
        return np.asarray(_layers(tensord, *operands))

    def seconds(device: str, x: Array, weight: Array) -> float:
        times = []
        for _ in range(TIMED_CALLS):
            start = time.perf_counter()
            call(device, x, weight)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def examine(result: Array, x: Array, weight: Array) -> Finding:
        times = {"CPU": seconds("cpu", x, weight), "GPU": seconds(gpu, x, weight)}
        session.reset_stats()
        times["auto"] = seconds("auto", x, weight)
        return Finding(len(x), result, times, session.stats()["copies_to_gpu"] > 0)

    pairs = _pairs(inputs)
    return Job(
        lambda: [call("auto", *pair) for pair in pairs],
        lambda results: packed([examine(y, *pair) for y, pair in zip(results, pairs, strict=True)]),
    )


def tally(result: Array) -> tuple[None, str]:
    findings: list[Finding] = unpacked(result)
    behind = [each.side for each in findings if each.seconds["GPU"] >= each.seconds["CPU"]]
    ahead = [each.side for each in findings if each.side > max(behind, default=0)]
    overtakes = f"the GPU is ahead from {ahead[0]}² on" if ahead else "the GPU is never ahead"
    choices = [
        f"the {'GPU' if took_gpu else 'CPU'} at {', '.join(f'{each.side}²' for each in run)}"
        for took_gpu, run in groupby(findings, lambda each: each.auto_took_gpu)
    ]
    worst = max(
        each.seconds["auto"] / min(each.seconds["CPU"], each.seconds["GPU"]) for each in findings
    )
    return None, (
        f"{overtakes}; auto chose {' and '.join(choices)}, "
        f"and took at most {worst:.2f}x the faster one's time"
    )
