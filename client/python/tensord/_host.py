"""Moves elements between NumPy and the daemon."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _shapes
from ._dtypes import DType, TensorType, as_dtype, bfloat16, fits, tensor_type
from ._errors import (
    IntegerOverflowError,
    InvalidTypeError,
    InvalidValueError,
    ResourceExhaustedError,
)
from ._recorder import Recorder, Value


def _leaf_types(data: object) -> set[type]:
    if not isinstance(data, (list, tuple)):
        return {type(data)}
    types = set(map(type, data))
    return set().union(*map(_leaf_types, data)) if types & {list, tuple} else types


def to_numpy(data: object, dtype: DType | None = None, narrow: bool = True) -> NDArray[Any]:
    """Python numbers become `dtype`, or the default for their kind. Anything else keeps its own.

    Python floats default to float32, or unless `narrow` to float64.
    """
    if isinstance(data, np.ma.MaskedArray):
        raise InvalidTypeError("a masked array would lose its mask; pass its .filled(value)")
    try:
        host = np.asarray(data)
        if host.dtype == object and all(isinstance(one, (int, float)) for one in host.flat):
            floating = dtype.kind == "f" if dtype else float in map(type, host.flat)
            host = host.astype(np.float64 if floating else np.int64)  # One is beyond 64 bits.
        leaves = _leaf_types(data)
        if not leaves <= {bool, int, float} or host.dtype.kind not in "biuf" or dtype is bfloat16:
            return host
        if dtype is None and host.dtype == np.float64:
            if leaves and float not in leaves:  # NumPy rounds integers on both sides of 2**63.
                return np.asarray(data, np.uint64)
            return host.astype(np.float32) if narrow else host
        if dtype is None:
            return host
        for extreme in (host.min(), host.max()) if host.size and dtype.kind in "iu" else ():
            if host.dtype.kind != "f" and not fits(int(extreme), dtype):
                raise OverflowError(f"{extreme} does not fit in {dtype}")
        # From the numbers themselves, since `host` may have rounded them.
        return np.asarray(data, dtype.storage)
    except OverflowError as error:
        raise IntegerOverflowError(f"cannot make an array: {error}") from None
    except ValueError as error:
        raise InvalidValueError(f"cannot make an array: {error}") from None


def upload(recorder: Recorder, host: NDArray[Any]) -> Value:
    dtype = as_dtype(host.dtype)
    type = tensor_type(dtype, _shapes.checked(host.shape))
    if dtype is bfloat16:
        host = host.view(np.uint16)
    return recorder.upload(type, _bytes_of(np.ascontiguousarray(host, dtype.storage)))


def download(recorder: Recorder, type: TensorType, read: Callable[[], Value]) -> NDArray[Any]:
    try:
        host = np.empty(type.shape, type.dtype.storage)
    except MemoryError:
        raise ResourceExhaustedError(f"this process has no memory for {type}") from None
    recorder.download(read, _bytes_of(host))
    if type.dtype is bfloat16:  # The upper half of a float32.
        wide = host.astype(np.uint32)
        wide <<= np.uint32(16)
        return wide.view(np.float32)
    return host


def _bytes_of(host: NDArray[Any]) -> memoryview:
    return host.reshape(-1).view(np.uint8).data
