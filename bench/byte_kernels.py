"""The byte kernels, beside one call of the C library's function on memory that is mapped."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .job import Job
from .work import Array


@dataclass(frozen=True)
class ByteWork:
    """One op over the whole of `a`, and of `b`. Both are strings, which differ at their end."""

    op: str
    size: int
    # Of a memmove: how far up.
    distance: int = 0
    # Of an array, which starts at an odd address.
    dtype: str = ""

    @property
    def title(self) -> str:
        detail = f" of unaligned {self.dtype}" if self.dtype else ""
        detail += f" onto itself, {self.distance:,} bytes up" if self.distance else ""
        return f"`{self.op}`{detail}, {self.size / 2**20:.3g} MiB"

    @property
    def traffic(self) -> int:
        """The bytes that it reads and writes."""
        return self.size * (1 if self.op in ("memset", "strlen") or self.dtype else 2)

    def inputs(self) -> list[Array]:
        # Any four of these bytes are a finite float32.
        a = np.random.default_rng(0).integers(1, 127, self.size, np.uint8)
        a[-1] = 0
        b = a.copy()
        b[-2] += 1
        return [a, b]

    def expected(self, inputs: list[Array]) -> Array:
        a, b = inputs
        if self.dtype:
            return np.asarray(_reduce(self, a))
        answers: dict[str, Callable[[], Any]] = {
            "memset": lambda: np.full_like(a, 7),
            "memcpy": lambda: b,
            "memmove": lambda: np.concatenate([a[: self.distance], a[: -self.distance]]),
            "strlen": lambda: self.size - 1,
        }
        return np.asarray(answers.get(self.op, lambda: -1)())

    def agrees(self, result: Array, expected: Array) -> bool:
        return np.array_equal(result, expected)


def byte_works(size: int) -> dict[str, ByteWork]:
    return {
        **{op: ByteWork(op, size) for op in ("memset", "memcpy", "strlen", "strcmp", "memcmp")},
        "memmove": ByteWork("memmove", size, distance=3),
        "memmove-far": ByteWork("memmove", size, distance=size // 64 + 3),
        "array-sum": ByteWork("array_sum", size, dtype="int32"),
        "array-min": ByteWork("array_min", size, dtype="float32"),
        "array-max": ByteWork("array_max", size, dtype="int16"),
    }


BYTES = byte_works(64 << 20)


def _count(work: ByteWork, offset: int) -> int:
    return (work.size - offset) // np.dtype(work.dtype).itemsize


def _reduce(work: ByteWork, a: Array) -> Any:
    return getattr(np.frombuffer(a.data, work.dtype, _count(work, 1), 1), work.op[-3:])()


def _glibc_job(work: ByteWork, a: Array, b: Array) -> Job:
    function = getattr(ctypes.CDLL(None), work.op)
    function.restype = ctypes.c_int if work.op.endswith("cmp") else ctypes.c_size_t
    first, second, up = (x.ctypes.data_as(ctypes.c_void_p) for x in (a, b, a[work.distance :]))
    n = ctypes.c_size_t(work.size - work.distance)
    arguments = {
        "memset": (first, 7, n),
        "memmove": (up, first, n),
        "strlen": (first,),
        "strcmp": (first, second),
    }.get(work.op, (first, second, n))
    old = a.copy()
    return Job(
        lambda: function(*arguments),
        lambda result: a if work.op in ("memset", "memcpy", "memmove") else result,
        lambda _: np.copyto(a, old) if work.distance else None,
    )


def _tensord_job(work: ByteWork, inputs: list[Array], calls: int) -> Job:
    """Waits once for so many calls. Those that read start at different offsets, or they would merge."""
    import tensord
    from tensord import mem

    tensord.connect()
    a, b, old = map(tensord.asarray, (*inputs, inputs[0]))
    function, size = getattr(mem, work.op), work.size

    def write() -> Any:
        nonlocal a
        for _ in range(calls):
            if work.distance:
                a = function(a, work.distance, a, 0, size - work.distance)
            else:
                a = function(a, 0, 7, size) if work.op == "memset" else function(a, 0, b, 0, size)
        tensord.eval(a)

    def restore(_: object) -> None:
        nonlocal a
        a = mem.memcpy(a, 0, old, 0, size)
        tensord.eval(a)

    def read_at(offset: int) -> Any:
        if work.dtype:
            return function(a, offset + 1, _count(work, offset + 1), work.dtype)
        rest = {"strlen": (), "strcmp": (b, offset)}.get(work.op, (b, offset, size - offset))
        return function(a, offset, *rest)

    def read() -> Any:
        results = [read_at(offset) for offset in range(calls)]
        tensord.eval(*results)
        return results[0]

    if work.op not in ("memset", "memcpy", "memmove"):
        return Job(read, calls=calls)
    return Job(write, lambda _: a, restore if work.distance else lambda _: None, calls)


def byte_job(name: str, work: ByteWork, inputs: list[Array], calls: int = 1) -> Job:
    if name == "tensord":
        # A second move would change the result.
        return _tensord_job(work, inputs, 1 if work.distance else calls)
    return Job(lambda: _reduce(work, inputs[0])) if work.dtype else _glibc_job(work, *inputs)
