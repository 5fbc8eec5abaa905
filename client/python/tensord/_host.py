"""Moves elements between NumPy and the daemon."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _array, _numbers, _operands, _shapes
from ._dtypes import DType, TensorType, as_dtype, bfloat16, float32, float64, real_of, tensor_type
from ._errors import InvalidTypeError, InvalidValueError, ResourceExhaustedError
from ._lane import Lane, Value
from ._progress import Progress
from ._recorder import Recorder

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ._array import Array


def to_numpy(data: object, dtype: DType | None = None, floats: DType = float32) -> NDArray[Any]:
    """As `_numbers.to_numpy`. Any Array among `data` is downloaded."""
    return _numbers.to_numpy(data, _numbers.leaf_types(data), dtype, floats)


def array_in(data: object) -> Array | None:
    """The first Array in nested lists."""
    if not isinstance(data, _numbers.SEQUENCES) or not _has_arrays(_numbers.leaf_types(data)):
        return None
    return next(_arrays_in(data))


def upload(
    recorder: Recorder,
    data: object,
    device: str,
    dtype: DType | None = None,
    floats: DType | None = None,
) -> Value:
    """`data` on `device`, as `dtype`. Python floats default to `floats`, or the session's."""
    floats = floats or recorder.default_float
    leaves = _numbers.leaf_types(data)
    if _has_arrays(leaves):
        # The floats beside them keep all the digits that the result has room for.
        wide = any(x.dtype.kind in "iu" or real_of(x.dtype) is float64 for x in _arrays_in(data))
        return _stacked(recorder, data, device, dtype, float64 if wide else floats)._read()
    host = _numbers.to_numpy(data, leaves, dtype, floats)
    if floats is bfloat16 and host.dtype == np.float64 and leaves <= _numbers.NUMBERS:
        dtype = dtype or bfloat16
    given, bits = _bits_of(host)
    value = upload_bits(recorder, bits, given, device)
    if dtype is None or dtype is given:
        return value
    return recorder.record("astype", (value,), {"dtype": dtype})[0]


def upload_scalar(recorder: Recorder, number: np.number[Any], device: str) -> Value:
    """A short cut of `upload`."""
    type = tensor_type(as_dtype(number.dtype), (), device)
    data = np.asarray(number, type.dtype.storage).tobytes()
    return recorder.transfers.upload_inline(recorder.current.lane, type, data)


def upload_bits(recorder: Recorder, bits: NDArray[Any], dtype: DType, device: str) -> Value:
    """`bits` has the dtype's storage, in any layout and byte order."""
    type = tensor_type(dtype, _shapes.checked(bits.shape), device)
    data = _bytes_of(_dense(bits, type, np.asarray))
    with Progress("uploading", type.nbytes) as progress:
        return recorder.transfers.upload(recorder.current.lane, type, data, progress)


def upload_async(lane: Lane, data: object, device: str | None, copy: bool) -> Value:
    if not isinstance(data, (np.ndarray, np.generic)):
        raise InvalidTypeError(
            f"upload_async takes a NumPy array, not {data.__class__.__name__}; see tensord.asarray"
        )
    dtype, bits = _bits_of(to_numpy(data))
    type = tensor_type(dtype, _shapes.checked(bits.shape), lane.recorder.devices.resolve(device))
    return lane.recorder.transfers.upload_async(
        lane, type, lambda: _bytes_of(_dense(bits, type, np.array if copy else np.asarray))
    )


def download(x: Array) -> NDArray[Any]:
    return _widened(download_bits(x), x.dtype)


def download_bits(x: Array, measuring: Sequence[Value] = ()) -> NDArray[Any]:
    """The elements in their dtype's storage. The same wait learns the sides of `measuring`."""
    with Progress("downloading") as progress:
        room = _NewArray(progress)
        x._recorder.transfers.download(x, room, progress, measuring)
    return room.bits


def peek(x: Array, progress: Progress) -> tuple[NDArray[Any], Callable[[], object]]:
    """The elements, and a call that raises for the failed writes that `download` would have."""
    room, recorder = _NewArray(), x._recorder
    report = recorder.transfers.peek(recorder.current.lane, x, room, progress)
    return _widened(room.bits, x.dtype), report


def download_async(lane: Lane, x: Array) -> Future[NDArray[Any]]:
    room, dtype = _NewArray(), x.dtype
    return lane.recorder.transfers.download_async(lane, x, room, lambda: _widened(room.bits, dtype))


class _NewArray:
    """The room for a download."""

    bits: NDArray[Any]

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress = progress

    def __call__(self, type: TensorType) -> memoryview:
        try:
            self.bits = np.empty(type.shape, type.dtype.storage)
        except MemoryError:
            raise ResourceExhaustedError(
                f"this process has no memory for {type}; read a slice, or use tensord.save"
            ) from None
        if self._progress is not None:
            self._progress.total = type.nbytes
        return _bytes_of(self.bits)


def _has_arrays(leaves: set[type]) -> bool:
    return _array.Array in leaves or _array.Carried in leaves


def _arrays_in(data: object) -> Iterator[Array]:
    if isinstance(data, _array.Array):
        yield data
    elif isinstance(data, _numbers.SEQUENCES):
        for row in data:
            yield from _arrays_in(row)


def _stacked(
    recorder: Recorder, data: Any, device: str, dtype: DType | None, floats: DType
) -> Array:
    """Nested lists with Arrays in them, put together on the daemon."""
    if isinstance(data, _array.Array):
        _operands.check_session(recorder, data._stored)
        x = _array.as_array(data, dtype=dtype or (floats if data.dtype.kind == "f" else None))
        if dtype in (None, x.dtype) and x.device == device:
            return x
        return _array.apply("astype", (x,), {"dtype": dtype or x.dtype}, device=device)
    if array_in(data) is None:
        return _array.Array(upload(recorder, data, device, dtype, floats))
    rows = [_stacked(recorder, row, device, dtype, floats)[None] for row in data]
    if any(row.shape != rows[0].shape for row in rows):
        raise InvalidValueError(_numbers.RAGGED)
    return _array.join("concat", rows, 0)


def _bits_of(host: NDArray[Any]) -> tuple[DType, NDArray[Any]]:
    """The array's dtype, and its elements in one that converts to that dtype's storage."""
    dtype = as_dtype(host.dtype)
    return dtype, host.view(np.uint16) if dtype is bfloat16 else host


def _dense(bits: NDArray[Any], type: TensorType, convert: Any) -> NDArray[Any]:
    try:
        dense: NDArray[Any] = convert(bits, type.dtype.storage, order="C")
    except MemoryError:
        raise ResourceExhaustedError(f"this process has no memory for {type}") from None
    return dense


def _widened(host: NDArray[Any], dtype: DType) -> NDArray[Any]:
    if dtype is not bfloat16:
        return host
    wide = host.astype(np.uint32)  # A bfloat16 is the upper half of a float32.
    wide <<= np.uint32(16)
    return wide.view(np.float32)


def _bytes_of(host: NDArray[Any]) -> memoryview:
    return host.reshape(-1).view(np.uint8).data
