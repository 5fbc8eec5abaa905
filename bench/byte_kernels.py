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
    """native/bytes.cc has tensord's side of each."""
    return {
        **{op: ByteWork(op, size) for op in ("memset", "memcpy", "strlen", "strcmp", "memcmp")},
        "memmove": ByteWork("memmove", size, distance=3),
        "memmove-far": ByteWork("memmove", size, distance=size // 64 + 3),
        "array-sum": ByteWork("array_sum", size, dtype="int32"),
        "array-min": ByteWork("array_min", size, dtype="float32"),
        "array-max": ByteWork("array_max", size, dtype="int16"),
    }


BYTES = byte_works(64 << 20)


def _reduce(work: ByteWork, a: Array) -> Any:
    count = (work.size - 1) // np.dtype(work.dtype).itemsize
    return getattr(np.frombuffer(a.data, work.dtype, count, 1), work.op[-3:])()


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


def peer_job(work: ByteWork, inputs: list[Array]) -> Job:
    return Job(lambda: _reduce(work, inputs[0])) if work.dtype else _glibc_job(work, *inputs)
