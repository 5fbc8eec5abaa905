"""What a program can ask about dtypes and shapes, and about the namespace itself."""

import dataclasses
import reprlib
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from . import _dtypes, _shapes
from ._array import Array
from ._attributes import as_ints
from ._devices import Device
from ._dtypes import BY_CODE, DType, DTypeLike, Scalar, Shape, as_dtype, real_of, tensor_type
from ._errors import InvalidValueError
from ._rules import OperandType
from ._session import default_session, recorder_of

__all__ = [
    "__array_namespace_info__",
    "broadcast_shapes",
    "can_cast",
    "finfo",
    "iinfo",
    "isdtype",
    "result_type",
]

Kind: TypeAlias = DType | str | tuple[DType | str, ...]

TYPED = (Array, np.ndarray, np.generic)  # What has a dtype of its own.

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


@dataclasses.dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


@dataclasses.dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """The limits of a floating dtype, or of each part of a complex one."""
    dtype = _dtype_of(type)
    if dtype.kind == "c":
        dtype = real_of(dtype)
    if dtype.kind != "f":
        raise InvalidValueError(f"finfo takes a floating or complex dtype, not {dtype}")
    bits, fraction = 8 * dtype.itemsize, _FRACTION_BITS[dtype.name]
    eps, top_exponent = 2.0**-fraction, 2 ** (bits - fraction - 2) - 1
    greatest = (2 - eps) * 2.0**top_exponent
    return FloatInfo(bits, eps, greatest, -greatest, 2.0 ** (1 - top_exponent), dtype)


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise InvalidValueError(f"iinfo takes an integer dtype, not {dtype}")
    bits = 8 * dtype.itemsize
    least = -(1 << bits - 1) if dtype.kind == "i" else 0
    return IntegerInfo(bits, least + (1 << bits) - 1, least, dtype)


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Whether dtype is `kind`: a dtype, a class such as "real floating", or one of a tuple."""
    if isinstance(kind, tuple):
        return True in [isdtype(dtype, one) for one in kind]
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        known = ", ".join(map(repr, _KINDS))
        raise InvalidValueError(f"{reprlib.repr(kind)} is not a kind of dtype; use one of {known}")
    return as_dtype(dtype).kind in _KINDS[kind]


def result_type(*arrays_and_dtypes: DTypeLike | Array | Scalar) -> DType:
    """The dtype to which the daemon promotes these arrays, dtypes and Python numbers."""
    if not arrays_and_dtypes:
        raise InvalidValueError("result_type needs at least one array or dtype")
    recorders = (one._recorder for one in arrays_and_dtypes if isinstance(one, Array))
    recorder = next(recorders, None) or recorder_of(None)
    return recorder.promote([operand_type(one) for one in arrays_and_dtypes])


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> bool:
    """Whether promoting `from_` with `to` gives `to`."""
    source = from_ if isinstance(from_, Array) else _dtype_of(from_)
    return result_type(source, as_dtype(to)) is as_dtype(to)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Shape:
    """The shape to which arrays of these shapes broadcast."""
    return _shapes.broadcast((), *(_shapes.checked(as_ints("shape", one)) for one in shapes))


class NamespaceInfo:
    """What the default session offers. Every device has every dtype."""

    def capabilities(self) -> dict[str, bool | int]:
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _shapes.MAX_RANK,
        }

    def default_device(self) -> Device:
        return default_session().device

    def devices(self) -> tuple[Device, ...]:
        """All that an array can be on, and so with a GPU also "auto"."""
        return tuple(recorder_of(None).devices.values())

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        recorder = recorder_of(None)
        recorder.devices.resolve(device)
        return {
            "real floating": recorder.default_float,
            "complex floating": recorder.promote([1j]),
            "integral": _dtypes.int64,
            "indexing": _dtypes.int64,
        }

    def dtypes(self, *, device: str | None = None, kind: Kind | None = None) -> dict[str, DType]:
        """The standard's dtypes, which the 16-bit floats are not among."""
        if device is not None:
            recorder_of(None).devices.resolve(device)
        return {
            dtype.name: dtype
            for dtype in BY_CODE.values()
            if dtype not in (_dtypes.float16, _dtypes.bfloat16)
            and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> NamespaceInfo:
    """The Array API's inspection namespace."""
    return NamespaceInfo()


def operand_type(given: DTypeLike | Array | Scalar) -> OperandType:
    """What `given` is to promotion. NumPy's float64 is a float too, but has a dtype of its own."""
    if isinstance(given, Scalar) and not isinstance(given, np.generic):
        return given
    return tensor_type(_dtype_of(given), ())


def _dtype_of(given: DTypeLike | Array) -> DType:
    return as_dtype(given.dtype if isinstance(given, TYPED) else given)
