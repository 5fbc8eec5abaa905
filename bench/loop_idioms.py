"""Loops that the daemon replaces, beside the byte kernel that does the same."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .job import Job
from .work import Array

ITERATIONS = 10**6
COUNTDOWN = 10**12


@dataclass(frozen=True)
class LoopWork:
    """Each call writes all of `a`, with 7 or from `b`; or it counts down in steps of 1."""

    kind: str

    def inputs(self) -> list[Array]:
        if self.kind == "countdown":
            return [np.array(COUNTDOWN)]
        return list(np.random.default_rng(0).integers(8, 256, (2, ITERATIONS), np.uint8))

    def expected(self, inputs: list[Array]) -> Array:
        if self.kind == "countdown":
            return np.array(3 * COUNTDOWN)
        return inputs[1] if self.kind == "copy" else np.full_like(inputs[0], 7)

    def agrees(self, result: Array, expected: Array) -> bool:
        return np.array_equal(result, expected)


LOOPS = {f"loop-{kind}": LoopWork(kind) for kind in ("fill", "copy", "countdown")}


def loop_job(name: str, work: LoopWork, inputs: list[Array]) -> Job:
    """`name` is "tensord" for a compiled loop, "traced" for one that is not, or "kernel"."""
    import tensord

    arrays = [tensord.asarray(x) for x in inputs]

    def count_down(n: Any) -> Any:
        return tensord.while_loop(lambda s: s[0] > 0, lambda s: (s[0] - 1, s[1] + 3), (n, 0))[1]

    def write(a: Any, b: Any) -> Any:
        def body(i: Any) -> Any:
            a[i] = b[i] if work.kind == "copy" else 7
            return i + 1

        tensord.while_loop(lambda i: i < ITERATIONS, body, 0)
        return a

    def kernel(a: Any, b: Any) -> Any:
        if work.kind == "copy":
            return tensord.mem.memcpy(a, 0, b, 0, ITERATIONS)
        return tensord.mem.memset(a, 0, 7, ITERATIONS)

    loop: Any = count_down if work.kind == "countdown" else write
    function = {"tensord": tensord.compile(loop), "traced": loop, "kernel": kernel}[name]

    def run() -> Any:
        result = function(*arrays)
        if work.kind != "countdown":
            arrays[0] = result  # So that the kernel may write in place.
        tensord.eval(result)
        return result

    return Job(run)
