"""C's functions on memory, for uint8 arrays.

A buffer of any shape counts as its bytes in row-major order, and may also be given as `bytes`.
Offsets count bytes. An offset, a length or a value may be an array: they broadcast together, and
there is a range for each element. A range that is not inside its buffer is an error.

The writers return the new buffer and leave the old one as it was. After `buf = memset(buf, ...)`
nothing holds the old one, so the daemon writes in place. If such a write fails, the next wait
raises, once, and the result holds the old bytes.
"""

from __future__ import annotations

from typing import TypeAlias as _TypeAlias

import numpy as _np

from . import _operands
from ._array import Array, ArrayLike, apply, as_array
from ._dtypes import DTypeLike

__all__ = [
    "array_max",
    "array_min",
    "array_sum",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "strcmp",
    "strlen",
]

Buffer: _TypeAlias = "ArrayLike | bytes | bytearray | memoryview"


def memset(buf: Buffer, offset: ArrayLike, value: ArrayLike, n: ArrayLike) -> Array:
    """buf, with the n bytes from offset on set to value. Where ranges meet, the last wins."""
    return _write("memset", buf, offset, value, n)


def memcpy(
    dst: Buffer, dst_offset: ArrayLike, src: Buffer, src_offset: ArrayLike, n: ArrayLike
) -> Array:
    """As `memmove`, but where dst is src, a range that overlaps its source is an error."""
    # A copy of an array may share its tensor, so only this side can tell the two apart.
    return _write("memcpy" if dst is src else "memmove", dst, dst_offset, src, src_offset, n)


def memmove(
    dst: Buffer, dst_offset: ArrayLike, src: Buffer, src_offset: ArrayLike, n: ArrayLike
) -> Array:
    """dst, with the n bytes from dst_offset on taken from src at src_offset.

    All ranges are read before any is written, and where they meet in dst, the last wins.
    """
    return _write("memmove", dst, dst_offset, src, src_offset, n)


def strlen(buf: Buffer, offset: ArrayLike = 0) -> Array:
    """The int64 number of bytes from offset up to the next 0, which must exist."""
    return apply("strlen", _plain(buf, offset))


def strcmp(a: Buffer, a_offset: ArrayLike, b: Buffer, b_offset: ArrayLike) -> Array:
    """The first unequal byte of a less that of b, as int32, or 0. Each string must end in a 0."""
    return apply("strcmp", _plain(a, a_offset, b, b_offset))


def memcmp(a: Buffer, a_offset: ArrayLike, b: Buffer, b_offset: ArrayLike, n: ArrayLike) -> Array:
    """Among n bytes, the first unequal one of a less that of b, as int32, or 0."""
    return apply("memcmp", _plain(a, a_offset, b, b_offset, n))


def array_sum(buf: Buffer, offset: ArrayLike, count: ArrayLike, dtype: DTypeLike) -> Array:
    """The sum of the count little-endian numbers of dtype at offset, which need not be aligned.

    Integers add up as 64 bits.
    """
    return apply("array_sum", _plain(buf, offset, count), {"dtype": dtype})


def array_min(buf: Buffer, offset: ArrayLike, count: ArrayLike, dtype: DTypeLike) -> Array:
    """The least of the numbers that `array_sum` would add, or NaN. There must be some."""
    return apply("array_min", _plain(buf, offset, count), {"dtype": dtype})


def array_max(buf: Buffer, offset: ArrayLike, count: ArrayLike, dtype: DTypeLike) -> Array:
    """The greatest of the numbers that `array_sum` would add, or NaN. There must be some."""
    return apply("array_max", _plain(buf, offset, count), {"dtype": dtype})


def _plain(*given: Buffer) -> list[ArrayLike]:
    """With bytes as arrays, and NumPy's integers as numbers, which need no upload."""
    operands: list[ArrayLike] = []
    for one in given:
        if isinstance(one, (bytes, bytearray, memoryview)):
            operands.append(_np.frombuffer(bytes(one), _np.uint8))
        else:
            operands.append(int(one) if isinstance(one, _np.integer) else one)
    return operands


def _write(name: str, target: Buffer, *rest: Buffer) -> Array:
    first, *others = _plain(target, *rest)
    buffer = as_array(first, *others)
    recorder = buffer._recorder
    recorder.make_room()
    # Read once: two readings of a view would be two tensors.
    old = buffer._read()
    operands = [
        old if one is target else _operands.convert(recorder, [plain], [buffer])[0]
        for one, plain in zip(rest, others, strict=True)
    ]
    return Array(recorder.record(name, [old, *operands], replace=1)[0])
