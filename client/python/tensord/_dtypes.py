"""Element types, and the types of whole tensors."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike as NumpyDTypeLike

from . import _protocol as pb
from ._errors import InvalidTypeError

if TYPE_CHECKING:
    from ._array import Array

Scalar: TypeAlias = bool | int | float | complex
Shape: TypeAlias = tuple[int, ...]

UNKNOWN = -1  # A side that depends on data which the daemon has yet to compute.

BY_CODE: dict[int, DType] = {}
_BY_NAME: dict[str, DType] = {}


class DType:
    """An element type, such as `tensord.float32`. It equals whatever else spells that type."""

    def __init__(self, name: str, code: int) -> None:
        self.name = name
        self.code = code
        # How elements travel. NumPy has no bfloat16, so its bits stand in.
        self.storage = np.dtype("uint16" if name == "bfloat16" else name).newbyteorder("<")
        self.kind: str = "f" if name == "bfloat16" else self.storage.kind
        self.itemsize: int = self.storage.itemsize
        if name != "bfloat16":
            self.dtype = np.dtype(name)  # NumPy looks for this.
        self._hash = hash(self.storage)
        BY_CODE[code] = _BY_NAME[name] = self

    def __call__(self, value: object = 0, /) -> Array:
        """`value` as an array of this dtype, as NumPy's `float32(1.5)` is a scalar of that one."""
        from ._functions import asarray  # Which needs this module.

        return asarray(value, self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return self is other
        if not isinstance(other, (str, type, np.dtype)):
            return NotImplemented
        try:
            return self is as_dtype(other)
        except InvalidTypeError:
            return False

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tensord.{self.name}"

    def __str__(self) -> str:
        return self.name


bool_ = DType("bool", pb.DTYPE_BOOL)
int8 = DType("int8", pb.DTYPE_INT8)
int16 = DType("int16", pb.DTYPE_INT16)
int32 = DType("int32", pb.DTYPE_INT32)
int64 = DType("int64", pb.DTYPE_INT64)
uint8 = DType("uint8", pb.DTYPE_UINT8)
uint16 = DType("uint16", pb.DTYPE_UINT16)
uint32 = DType("uint32", pb.DTYPE_UINT32)
uint64 = DType("uint64", pb.DTYPE_UINT64)
float16 = DType("float16", pb.DTYPE_FLOAT16)
bfloat16 = DType("bfloat16", pb.DTYPE_BFLOAT16)
float32 = DType("float32", pb.DTYPE_FLOAT32)
float64 = DType("float64", pb.DTYPE_FLOAT64)
complex64 = DType("complex64", pb.DTYPE_COMPLEX64)
complex128 = DType("complex128", pb.DTYPE_COMPLEX128)

DTypeLike: TypeAlias = DType | NumpyDTypeLike

DEFAULTS: dict[type, DType] = {bool: bool_, int: int64, float: float32, complex: complex64}


def as_dtype(dtype: DTypeLike) -> DType:
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    try:
        return _from_numpy(np.dtype(dtype))
    except (TypeError, ValueError, KeyError):
        raise InvalidTypeError(
            f"{dtype!r} is not a supported dtype; use one of {', '.join(_BY_NAME)}"
        ) from None


@functools.lru_cache(maxsize=64)  # NumPy takes microseconds to spell a name.
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    return _BY_NAME[dtype.name]


def complex_of(dtype: DType) -> DType:
    """The narrowest complex dtype that holds a floating or complex one."""
    return complex128 if dtype is float64 or dtype is complex128 else complex64


def real_of(dtype: DType) -> DType:
    """The dtype of a complex number's parts. Any other stays as it is."""
    return float32 if dtype is complex64 else float64 if dtype is complex128 else dtype


def fits(number: int, dtype: DType) -> bool:
    if dtype.kind not in "iu":
        return True
    bits = 8 * dtype.itemsize
    return 0 <= number + (1 << bits - 1 if dtype.kind == "i" else 0) < 1 << bits


class TensorType:
    """A dtype, a shape and, once it is placed, a device's name. Make one with `tensor_type`.

    It hashes by identity, which is what makes looking up an op's result type cheap. Equal types
    are nearly always one object; when they are not, a cache misses.
    """

    __slots__ = ("device", "dtype", "is_known", "nbytes", "shape", "size")

    def __init__(self, dtype: DType, shape: Shape, device: str = "") -> None:
        self.device = device
        self.dtype = dtype
        self.shape = shape
        self.is_known = UNKNOWN not in shape
        self.size = math.prod(shape) if self.is_known else UNKNOWN
        self.nbytes = self.size * dtype.itemsize if self.is_known else UNKNOWN

    def __str__(self) -> str:
        sides = ("?" if side == UNKNOWN else str(side) for side in self.shape)
        return f"{self.dtype}[{','.join(sides)}]"

    def with_shape(self, shape: Shape) -> TensorType:
        return tensor_type(self.dtype, shape, self.device)

    def on(self, device: str) -> TensorType:
        return tensor_type(self.dtype, self.shape, device)

    def to_message(self) -> pb.TensorType:
        return pb.TensorType(dtype=self.dtype.code, shape=self.shape)


tensor_type = functools.lru_cache(maxsize=4096)(TensorType)
