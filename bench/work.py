"""What is computed: inputs and a formula, written once for every library."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

LARGE = (1 << 24,)
SQUARE = (4096, 4096)
SHORT_ROWS = (1 << 21, 8)
TRANSFER_BYTES = 256 << 20
CHAIN = [("multiply", 0.999), ("add", 0.001)] * 500


@dataclass(frozen=True)
class Library:
    """An array namespace, and the functions that each spells its own way."""

    xp: Any
    softmax: Callable[[Any], Any]
    top_indices: Callable[[Any, int], Any]
    normal: Callable[[Shape], Any]


def _softmax(x: Array) -> Array:
    e: Array = x - x.max(-1, keepdims=True)
    np.exp(e, out=e)
    e /= e.sum(-1, keepdims=True)
    return e


def _top_indices(scores: Array, k: int) -> Array:
    best = np.argpartition(scores, -k, axis=1)[:, -k:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)


NUMPY = Library(
    np, _softmax, _top_indices, lambda shape: np.random.default_rng(1).standard_normal(shape, "f")
)


class Problem(Protocol):
    def inputs(self) -> list[Array]: ...

    def expected(self, inputs: list[Array]) -> Array: ...

    def agrees(self, result: Array, expected: Array) -> bool: ...


@dataclass(frozen=True)
class Work:
    shapes: list[Shape]
    # Takes a Library, then the inputs.
    formula: Callable[..., Any]
    # With neither tolerance, a result must equal NumPy's. Otherwise NumPy works in float64.
    rtol: float = 1e-4
    atol: float = 1e-5
    dtype: str = "float32"
    # Adds an input: this many indices of rows of the first.
    indices: int = 0
    # Turns each array of normal numbers into the input.
    prepare: Callable[[Array], Array] = field(default=lambda x: x)
    # Adds an input: a random mask of the first, with this share true.
    density: float = 0
    # What is compared, where the elements themselves may differ.
    summary: Callable[[Array], Any] = field(default=lambda result: result)

    def inputs(self) -> list[Array]:
        rng = np.random.default_rng(0)
        arrays = [self.prepare(rng.standard_normal(s, np.dtype(self.dtype))) for s in self.shapes]
        if self.indices:
            arrays.append(rng.integers(0, len(arrays[0]), self.indices))
        if self.density:
            arrays.append(rng.random(arrays[0].shape) < self.density)
        return arrays

    def expected(self, inputs: list[Array]) -> Array:
        if self.rtol or self.atol:
            inputs = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
        return np.asarray(self.formula(NUMPY, *inputs))

    def agrees(self, result: Array, expected: Array) -> bool:
        if not (self.rtol or self.atol):
            return np.array_equal(result, expected)
        return result.shape == expected.shape and np.allclose(
            self.summary(result), self.summary(expected), self.rtol, self.atol
        )


def _exact(shapes: list[Shape], formula: Callable[..., Any], **options: Any) -> Work:
    return Work(shapes, formula, rtol=0, atol=0, **options)


def _product(left: Shape, right: Shape, dtype: str = "float32") -> Work:
    return Work([left, right], lambda _, a, b: a @ b, atol=1e-3, dtype=dtype)


def _products(count: int) -> Work:
    """Each takes its left operand from a row further down. The last is compared."""
    return replace(
        _product((2047 + count, 2048), (2048, 2048)), formula=lambda _, a, b: a[count - 1 :] @ b
    )


def _reduction(name: str, shape: Shape, axis: int | None) -> Work:
    return Work([shape], lambda lib, x: getattr(lib.xp, name)(x, axis=axis), atol=1e-3)


def _along(name: str, shape: Shape, axis: int = -1, **options: Any) -> Work:
    return _exact([shape], lambda lib, x: getattr(lib.xp, name)(x, axis=axis, **options))


def _as(dtype: str, work: Work, scale: float = 1) -> Work:
    return replace(work, dtype="float64", prepare=lambda x: (x * scale).astype(dtype))


def _cumsum(shape: Shape, axis: int) -> Work:
    """Of whole numbers, since NumPy's float32 sums of any others are too far off to check."""
    return replace(_along("cumulative_sum", shape, axis), prepare=np.round)


def _take(shape: Shape, count: int) -> Work:
    return _exact([shape], lambda lib, x, i: lib.xp.take(x, i, axis=0), indices=count)


def _mask(density: float) -> Work:
    return _exact([LARGE], lambda _, x, mask: x[mask], density=density)


def _transposed(shape: Shape) -> Work:
    return _exact([shape], lambda lib, x: lib.xp.reshape(x.T, (-1,)))


def _top_ten(queries: int) -> Work:
    return _exact([(200_000, 384), (queries, 384)], lambda lib, m, q: lib.top_indices(q @ m.T, 10))


def fma(_: Library, a: Any, b: Any, c: Any) -> Any:
    return a * b + c


def long_expression(lib: Library, a: Any, b: Any, c: Any) -> Any:
    return lib.xp.tanh(a * b + c) * lib.xp.exp(-a * a) + 0.5 * b


def _chain(lib: Library, x: Any) -> Any:
    for name, number in CHAIN:
        x = getattr(lib.xp, name)(x, number)
    return x


def recurrence(x: Array, weight: Array, bias: Array, *, ops: int) -> Array:
    """Ten ops a step. native/sdk.cc builds the same as a batch."""
    total = x
    for _ in range(ops // 10):
        hidden = np.tanh(x @ weight + bias)
        x = x * 0.5 + _softmax(hidden - hidden.mean(0)).T
        total = total + x
    return total


def transfer(nbytes: int) -> Work:
    return _exact([(nbytes // 4,)], lambda _, x: x)


TUNED = {
    "tiny": Work([(1024,)], lambda lib, x: lib.xp.sum(x)),
    "chain": Work([(1024,)], _chain, atol=1e-4),
    "upload": transfer(TRANSFER_BYTES),
    "download": transfer(TRANSFER_BYTES),
    "fma": Work([LARGE] * 3, fma),
    "long": Work([LARGE] * 3, long_expression),
    "softmax": Work([SQUARE], lambda lib, x: lib.softmax(x), atol=0),
    "matmul": _product((2048, 2048), (2048, 2048)),
    "products-4": _products(4),
    "products-32": _products(32),
    "top1": _top_ten(1),
    "top32": _top_ten(32),
    "plan": Work([(8, 8), (8, 8), (8,)], lambda _, *x: recurrence(*x, ops=20_000), rtol=2e-4),
    "sort": _along("sort", LARGE, stable=False),
    "sort-stable": _along("sort", LARGE, stable=True),
    "cumsum": _cumsum(LARGE, 0),
    "gather": _take(LARGE, LARGE[0]),
    "mask": _mask(0.5),
    # NumPy's other way to a mask's elements, which is faster at most densities.
    "compress": _exact([LARGE], lambda _, x, mask: np.compress(mask, x), density=0.5),
    "transposed-copy": _transposed(SQUARE),
    "sum-rows": _reduction("sum", SQUARE, 1),
    "sum-columns": _reduction("sum", SQUARE, 0),
    "max-rows": _along("max", SQUARE, 1),
    "max-columns": _along("max", SQUARE, 0),
    "argmax-rows": _along("argmax", SQUARE, 1),
    "argmax-columns": _along("argmax", SQUARE, 0),
}

UNTUNED = {
    "fma-f64": Work([(1 << 23,)] * 3, fma, rtol=1e-12, atol=1e-12, dtype="float64"),
    "long-f64": Work([(1 << 23,)] * 3, long_expression, rtol=1e-12, atol=1e-12, dtype="float64"),
    "fma-odd": Work([(4099, 4093)] * 3, fma),
    "long-odd": Work([(100_003,)] * 3, long_expression),
    "broadcast-row": _exact([SQUARE, (4096,)], lambda _, x, row: x + row),
    "broadcast-column": _exact([SQUARE, (4096, 1)], lambda _, x, column: x + column),
    "broadcast-short": _exact([SHORT_ROWS, (8,)], lambda _, x, row: x + row),
    "fma-f16": _as("float16", _exact([LARGE] * 3, fma)),
    "fma-i32": _as("int32", _exact([LARGE] * 3, fma), 1000),
    "fma-u8": _as("uint8", _exact([LARGE] * 3, fma), 50),
    "multiply-complex": _as("complex64", Work([(1 << 23,)] * 2, lambda _, a, b: a * b)),
    "divide-i64": _as("int64", _exact([(1 << 22,)], lambda _, x: x // 7), 1e9),
    "where": _exact([LARGE] * 2, lambda lib, a, b: lib.xp.where(a > 0, a, b)),
    "sin": Work([LARGE], lambda lib, x: lib.xp.sin(x)),
    "log": Work([LARGE], lambda lib, x: lib.xp.log(x), prepare=np.exp),
    "power": Work([LARGE] * 2, lambda _, a, b: a**b, prepare=lambda x: np.abs(x) + 0.1),
    "exp-f64": Work([(1 << 23,)], lambda lib, x: lib.xp.exp(x), dtype="float64"),
    "strided": _exact([LARGE] * 2, lambda _, a, b: a[::2] + b[1::2]),
    "strided-columns": _exact([SQUARE], lambda _, x: x[:, ::3] * 2),
    "reversed": _exact([LARGE], lambda _, x: x[::-1] + x),
    "broadcast-outer": _exact([(4096, 1), (4096,)], lambda _, a, b: a * b),
    "broadcast-three": _exact([(1 << 22, 3), (1 << 22, 1)], lambda _, a, b: a * b),
    "softmax-short": Work([SHORT_ROWS], lambda lib, x: lib.softmax(x)),
    "softmax-odd": Work([(16_411, 1001)], lambda lib, x: lib.softmax(x)),
    "concat-columns": _exact([SQUARE] * 2, lambda lib, a, b: lib.xp.concat([a, b], axis=1)),
    "fft-rows": Work([(1024, 4096)], lambda lib, x: lib.xp.fft.rfft(x), atol=1e-3),
    "fft-odd": Work([(1000, 3003)], lambda lib, x: lib.xp.fft.fft(x), dtype="float64"),
    "transposed-odd": _transposed((4099, 4093)),
    "transposed-short": _transposed(SHORT_ROWS),
    "transposed-f64": _as("float64", _transposed(SQUARE)),
    "transposed-i8": _as("int8", _transposed(SQUARE), 20),
    "transposed-add": _exact([SQUARE] * 2, lambda _, a, b: a + b.T),
    "sum-all": _reduction("sum", SQUARE, None),
    "sum-short": _reduction("sum", SHORT_ROWS, 1),
    "sum-tall": replace(_along("sum", SHORT_ROWS, 0), prepare=np.round),
    "prod-columns": replace(_reduction("prod", SQUARE, 0), prepare=lambda x: 1 + x / 1000),
    "max-columns-i8": _as("int8", _along("max", SQUARE, 0), 20),
    "sum-wide": _reduction("sum", (128, 1 << 17), 0),
    "sum-rows-f64": _as("float64", _reduction("sum", SQUARE, 1)),
    "sum-columns-f64": _as("float64", _reduction("sum", SQUARE, 0)),
    "sum-columns-i32": _as("int32", _along("sum", SQUARE, 0), 1e6),
    "argmax-short": _along("argmax", SHORT_ROWS, 1),
    "var-rows": _reduction("var", SQUARE, 1),
    "var-columns": _reduction("var", SQUARE, 0),
    "matmul-f64": _product((1024, 1024), (1024, 1024), "float64"),
    "matmul-thin": _product((200_000, 64), (64, 10)),
    "matmul-deep": _product((16, 50_000), (50_000, 16)),
    "matmul-few-rows": _product((4, 4096), SQUARE),
    "matmul-row": _product((4096,), SQUARE),
    "matmul-outer": _product((4096, 2), (2, 4096)),
    "matmul-odd": _product((1021, 1031), (1031, 1033)),
    "top4": _top_ten(4),
    "matmul-vector": _product(SQUARE, (4096,)),
    "matmul-batched": _product((10_000, 16, 16), (10_000, 16, 16)),
    "take-rows": _take((200_000, 64), 100_000),
    "take-elements": _take(LARGE, 1 << 21),
    "mask-sparse": _mask(0.01),
    "mask-dense": _mask(0.99),
    "sort-f64": _as("float64", _along("sort", LARGE, stable=False)),
    "sort-i32": _as("int32", _along("sort", LARGE, stable=False), 1e8),
    "sort-repeats": _as("int32", _along("sort", LARGE, stable=False), 4),
    "sort-rows": _along("sort", SQUARE, stable=False),
    "sort-short": _along("sort", SHORT_ROWS, stable=False),
    "argsort-f64": _as("float64", _along("argsort", (1 << 22,), stable=False)),
    "cumsum-rows": _cumsum(SQUARE, 1),
    "cumsum-columns": _cumsum(SQUARE, 0),
    "cumsum-short": _cumsum(SHORT_ROWS, 1),
    "cumsum-f64": replace(_cumsum(LARGE, 0), dtype="float64"),
    "cumsum-i64": _as("int64", _cumsum(LARGE, 0), 1e6),
    "random-normal": Work(
        [],
        lambda lib: lib.normal(LARGE),
        atol=5e-3,
        summary=lambda x: np.quantile(x, [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99]),
    ),
}

WORK = TUNED | UNTUNED
