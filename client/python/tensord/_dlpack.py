"""DLPack capsules of host memory. NumPy makes and reads them; bfloat16 passes as its bits."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _host
from ._dtypes import bfloat16
from ._errors import ExchangeError, InvalidValueError

if TYPE_CHECKING:
    from ._array import Array

HOST = (1, 0)  # kDLCPU: wherever an array lives, what it exports is in this process.

_UINT, _BFLOAT = 1, 4
_IS_COPIED = 1 << 1
_VERSIONED = {"max_version": (1, 0)} if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else {}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, and so of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class _Offer:
    """Hands NumPy a capsule that has been made already."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: object) -> Any:
        return self._capsule


def export(
    x: Array,
    *,
    stream: object = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[Any, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule that owns a download of x."""
    if stream is not None:
        raise InvalidValueError("stream must be None, since the export is in host memory")
    if dl_device is not None and (getattr(dl_device[0], "value", dl_device[0]), 0) != HOST:
        raise ExchangeError(f"cannot export to DLPack device {dl_device}; ask for the CPU, {HOST}")
    if copy is False:
        raise ExchangeError("copy=False, but the elements must be copied from the daemon")
    versioned = _VERSIONED if max_version is not None and max_version[0] >= 1 else {}
    capsule = _host.download_bits(x).__dlpack__(**versioned)  # type: ignore[arg-type]
    tensor, managed = _contents(capsule)
    if x.dtype is bfloat16:
        tensor.code = _BFLOAT
    if managed is not None:
        managed.flags |= _IS_COPIED
    return capsule


def borrow(producer: Any) -> tuple[NDArray[Any], bool]:
    """Its elements in host memory, and whether they are the bits of bfloat16."""
    try:
        capsule = producer.__dlpack__(dl_device=HOST, **_VERSIONED)
    except TypeError:  # It predates those arguments.
        capsule = producer.__dlpack__()
    tensor, _ = _contents(capsule)
    is_bfloat16 = (tensor.code, tensor.bits) == (_BFLOAT, 16)
    if is_bfloat16:
        tensor.code = _UINT
    try:
        return np.from_dlpack(_Offer(capsule)), is_bfloat16
    except (BufferError, RuntimeError) as error:
        raise ExchangeError(
            f"cannot take this {type(producer).__name__} ({str(error).rstrip('.')}); "
            "move it to the CPU, in a dtype that tensord has"
        ) from None


def _contents(capsule: object) -> tuple[_Tensor, _Versioned | None]:
    name = _capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_capsule_pointer(capsule, name)), None
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(_capsule_pointer(capsule, name))
        if managed.version[0] == 1:
            return managed.tensor, managed
    raise ExchangeError("__dlpack__ must give an unused capsule of DLPack 0.x or 1.x")
