"""What the GPU rows compute, and NumPy's answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..byte_kernels import ByteWork, byte_works
from ..grid.work import GRIDS, SMALL_GRIDS
from ..libraries import Formula
from ..logic.work import AUTOMATA, SMALL_AUTOMATA, AutomatonWork
from ..networks.work import NETWORKS, SMALL_NETWORKS
from ..work import NUMPY, TUNED, Array, Library, Problem, Work, fma, long_expression, transfer
from .crossover import Crossover
from .node import Card
from .spilling import DeepTraining

# The calls in each of tensord's batches. It holds all their results at once.
BATCH = 4
DISTINCT_ROWS = 251
CHECKED_ROWS = 256
# Of the largest element. A float32 product that took the TF32 short cut is off by about 3e-4.
TOLERANCES = {"float32": 1e-4, "float16": 3e-3, "bfloat16": 2e-2}
# native/gpu.cc has the same numbers.
REPLAY_STEPS = 100
PIPELINE_STEPS = 16
EMULATED_SIDE = 64
CROSSOVER_SIDES = (8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512)


@dataclass(frozen=True)
class Scale:
    # The bytes that each kernel that is bound by memory reads and writes.
    traffic: int
    # The length of a row, and the side of a product.
    side: int
    # How many calls are queued for one wait.
    calls: int

    @staticmethod
    def of(card: Card) -> "Scale":
        if not card.is_real:
            return Scale(256 << 10, EMULATED_SIDE, 2 * BATCH)
        # A row's contenders share the card, and hold up to 14 times the traffic among them.
        room = 1 << (card.memory_bytes // 16).bit_length() - 1
        return Scale(min(4 << 30, room), 8192, 8 * BATCH)

    @property
    def transfer_bytes(self) -> int:
        """At least enough to travel in chunks."""
        return max(4 * self.side**2, 4 << 20)


def _close(result: Array, expected: Array, tolerance: float) -> bool:
    if result.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(result, expected)
    return bool(np.abs(result - expected).max() <= tolerance * np.abs(expected).max())


Oracle = Callable[[Formula, list[Array], Array, Array], Any]


def _row_by_row(formula: Formula, blocks: list[Array], rows: Array, checked: Array) -> Any:
    return formula(NUMPY, *blocks)[rows[checked]]


def _summed_over_rows(formula: Formula, blocks: list[Array], rows: Array, _: Array) -> Any:
    return formula(NUMPY, blocks[0] * np.bincount(rows, minlength=DISTINCT_ROWS)[:, None])


def _left_rows(formula: Formula, blocks: list[Array], rows: Array, checked: Array) -> Any:
    return formula(NUMPY, blocks[0][rows[checked]], blocks[1][rows])


@dataclass(frozen=True)
class Large:
    """A formula on matrices that would take minutes to draw, load and check whole.

    Its inputs are a small block for each operand, then `rows` and `checked`. An operand is
    `block[rows]`, gathered on the device. Of a result that keeps those rows, `checked` are read.
    """

    formula: Formula
    operands: int
    shape: tuple[int, int]
    calls: int
    dtype: str = "float32"
    oracle: Oracle = _row_by_row
    # Its products may keep as little of a float32's mantissa as float16 has.
    tf32: bool = False

    @property
    def keeps_rows(self) -> bool:
        return self.oracle is not _summed_over_rows

    def inputs(self) -> list[Array]:
        rng, (height, width) = np.random.default_rng(0), self.shape
        blocks = rng.standard_normal((self.operands, DISTINCT_ROWS, width), np.float32)
        checked = np.append(rng.integers(0, height, CHECKED_ROWS - 2), [0, height - 1])
        return [*blocks, rng.integers(0, DISTINCT_ROWS, height), checked]

    def expected(self, inputs: list[Array]) -> Array:
        *blocks, rows, checked = inputs
        wide = [block.astype(np.float64) for block in blocks]
        return np.asarray(self.oracle(self.formula, wide, rows, checked))

    def agrees(self, result: Array, expected: Array) -> bool:
        return _close(result, expected, TOLERANCES["float16" if self.tf32 else self.dtype])


@dataclass(frozen=True)
class Layers:
    """`x = tanh(x @ w)`, again and again. Each kernel needs the whole row that the last made."""

    shape: tuple[int, int]
    steps: int

    def formula(self, lib: Library, x: Any, weight: Any) -> Any:
        for _ in range(self.steps):
            x = lib.xp.tanh(x @ weight)
        return x

    def inputs(self) -> list[Array]:
        rng, width = np.random.default_rng(0), self.shape[1]
        # A rotation neither hides an early error nor blows up rounding.
        rotation = np.linalg.qr(rng.standard_normal((width, width)))[0]
        return [rng.standard_normal(self.shape, np.float32), rotation.astype(np.float32, "C")]

    def _checked(self, x: Array) -> Array:
        return x[:: len(x) // CHECKED_ROWS + 1]

    def expected(self, inputs: list[Array]) -> Array:
        x, weight = inputs
        return np.asarray(self.formula(NUMPY, self._checked(x), weight.astype(np.float64)))

    def agrees(self, result: Array, expected: Array) -> bool:
        return _close(self._checked(result), expected, TOLERANCES["float32"])


def _sum(lib: Library, x: Any, *, axis: int | None) -> Any:
    return lib.xp.sum(x, axis=axis)


def automata(scale: Scale) -> dict[str, AutomatonWork]:
    return SMALL_AUTOMATA if scale.side == EMULATED_SIDE else AUTOMATA


def deep_training(scale: Scale) -> DeepTraining:
    return DeepTraining(depth=16, width=scale.side // 2, batch=2 * scale.side)


def bytes_on_gpu(scale: Scale) -> dict[str, ByteWork]:
    """Larger than the CPU's, which would fit in a GPU's cache."""
    return byte_works(scale.transfer_bytes if scale.side > EMULATED_SIDE else scale.traffic // 2)


def works(scale: Scale) -> dict[str, Problem]:
    side = scale.side

    def streaming(formula: Formula, reads: int, writes: int, dtype: str = "float32") -> Large:
        height = scale.traffic // (reads + writes) // np.dtype(dtype).itemsize // side
        return Large(formula, reads, (height, side), scale.calls, dtype)

    def total(axis: int | None, oracle: Oracle) -> Large:
        return replace(streaming(partial(_sum, axis=axis), 1, 0), oracle=oracle)

    def product(dtype: str, calls: int) -> Large:
        return Large(lambda _, a, b: a @ b, 2, (side, side), calls, dtype, _left_rows)

    scores = (scale.traffic // 128 // side, 8 * side)
    return {
        "copy": streaming(lambda lib, x: lib.xp.copy(x), 1, 1),
        "fma": streaming(fma, 3, 1),
        "long": streaming(long_expression, 3, 1),
        "fma-f16": streaming(fma, 3, 1, "float16"),
        "sum-all": total(None, _summed_over_rows),
        "sum-rows": total(1, _row_by_row),
        "sum-columns": total(0, _summed_over_rows),
        "softmax": streaming(lambda lib, x: lib.softmax(x), 1, 1),
        "top10": Large(lambda lib, x: lib.top_indices(x, 10), 1, scores, scale.calls // 2),
        "matmul-f32": product("float32", BATCH),
        "matmul-tf32": replace(product("float32", scale.calls // 2), tf32=True),
        "matmul-bf16": product("bfloat16", scale.calls),
        "matmul-f16": product("float16", scale.calls),
        "replay": Layers((32, 32), REPLAY_STEPS),
        "replay-stored": Layers((32, 32), REPLAY_STEPS),
        "upload": transfer(scale.transfer_bytes),
        "download": transfer(scale.transfer_bytes),
        "overlap": Layers((4 * side, side // 4), PIPELINE_STEPS),
        "first-call": Work([(4096,)] * 3, long_expression),
        "chain": TUNED["chain"],
        "crossover": Crossover(tuple(each for each in CROSSOVER_SIDES if 2 * each <= side)),
        "spill-train": deep_training(scale),
        **(SMALL_NETWORKS if side == EMULATED_SIDE else NETWORKS),
        **automata(scale),
        **bytes_on_gpu(scale),
        **(SMALL_GRIDS if side == EMULATED_SIDE else GRIDS),
    }
