"""Turns numbers, nested lists and buffers into NumPy arrays, ready to upload."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import DType, bfloat16, fits, float32, float64, uint64
from ._errors import IntegerOverflowError, InvalidTypeError, InvalidValueError
from ._shapes import MAX_RANK

NUMBERS = {bool, int, float, complex}
SEQUENCES = (list, tuple, range, deque)
RAGGED = "cannot make an array from ragged (inhomogeneous) lists; give every row the same length"


def leaf_types(data: object, depth: int = 0) -> set[type]:
    """The types of what nested sequences hold."""
    if not isinstance(data, SEQUENCES):
        return {type(data)}
    if isinstance(data, range):
        return {int} if data else set()
    if depth == MAX_RANK:
        raise InvalidValueError(f"lists are nested too deep; the limit is {MAX_RANK} axes")
    types = set(map(type, data))
    if types <= NUMBERS or not any(issubclass(one, SEQUENCES) for one in types):
        return types
    return set().union(*[leaf_types(row, depth + 1) for row in data])


def to_numpy(
    data: object, leaves: set[type], dtype: DType | None = None, floats: DType = float32
) -> NDArray[Any]:
    """Python numbers become `dtype`, or the default for their kind. Anything else keeps its own.

    Python floats default to `floats`. NumPy has no bfloat16, so those stay as they are.
    """
    if any(issubclass(leaf, np.ma.MaskedArray) for leaf in leaves - NUMBERS - {np.ndarray}):
        raise InvalidTypeError("a masked array would lose its mask; pass its .filled(value)")
    try:
        host = np.asarray(memoryview(data) if isinstance(data, bytes) else data)
    except ValueError as error:
        ragged = "inhomogeneous" in str(error)
        raise InvalidValueError(RAGGED if ragged else f"cannot make an array: {error}") from None
    except (TypeError, RuntimeError) as error:  # Another library will not give NumPy its array.
        raise InvalidTypeError(
            f"cannot make an array ({str(error).rstrip('.')}); try tensord.from_dlpack"
        ) from None
    try:
        if host.dtype == object:
            host = _from_objects(host, dtype)
        if not leaves <= NUMBERS:
            # Beside NumPy's numbers, Python's must still fit.
            checks = dtype and dtype.kind in "iu" and leaves & NUMBERS and host.dtype.kind in "iuf"
            return _in_dtype(data, host, dtype) if dtype and checks else host
        if dtype is None:
            return _in_default_dtype(data, leaves, host, floats)
        return _in_dtype(data, host, dtype)
    except OverflowError as error:
        raise IntegerOverflowError(f"cannot make an array: {error}") from None
    except ValueError as error:
        raise InvalidValueError(f"cannot make an array: {error}") from None


def _from_objects(host: NDArray[Any], dtype: DType | None) -> NDArray[Any]:
    """NumPy keeps numbers as objects once an integer is beyond 64 bits."""
    for one in host.flat:
        if not isinstance(one, (int, float, complex)):
            raise InvalidTypeError(
                f"{type(one).__name__} is not a supported dtype; "
                "pass numbers, nested lists of them, or an array"
            )
    if any(isinstance(one, complex) for one in host.flat):
        return host.astype(np.complex128)
    floating = dtype.kind in "fc" if dtype else any(isinstance(one, float) for one in host.flat)
    return host.astype(np.float64 if floating else np.int64)


def _in_default_dtype(
    data: object, leaves: set[type], host: NDArray[Any], floats: DType
) -> NDArray[Any]:
    if host.dtype == np.complex128:
        return host if floats is float64 else host.astype(np.complex64)
    if host.dtype != np.float64:
        return host
    if leaves and float not in leaves:  # NumPy rounds integers on both sides of 2**63.
        return _in_dtype(data, host, uint64)
    return host if floats is bfloat16 else host.astype(floats.storage, copy=False)


def _in_dtype(data: object, host: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if host.dtype.kind == "c" and dtype.kind not in "bc":
        raise InvalidTypeError(f"{dtype} cannot hold complex numbers; pass their .real parts")
    if dtype is bfloat16:
        return host
    if host.size and dtype.kind in "iu":
        for extreme in host.min(), host.max():
            # A float may be a large integer, rounded up; NumPy refuses those that are too large.
            if (host.dtype.kind != "f" or extreme <= -1) and not fits(int(extreme), dtype):
                raise OverflowError(f"{int(extreme)} does not fit in {dtype}")
    # From the numbers themselves, since `host` may have rounded them.
    return np.asarray(data, dtype.storage)
