"""NumPy's everyday names that the Array API lacks, each spelled with the daemon's ops."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from . import _creation, _functions, _methods, _ops, _view_functions
from ._array import Array, ArrayLike, as_array
from ._attributes import as_int
from ._dtypes import DTypeLike
from ._errors import InvalidValueError
from ._inspection import result_type
from ._session import Session
from ._view_functions import as_arrays

__all__ = [
    "absolute",
    "allclose",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "array",
    "array_equal",
    "concatenate",
    "cumprod",
    "cumsum",
    "diag",
    "dot",
    "hstack",
    "identity",
    "isclose",
    "median",
    "ndarray",
    "outer",
    "power",
    "trace",
    "unique",
    "vstack",
]

absolute = _ops.abs
arccos = _ops.acos
arccosh = _ops.acosh
arcsin = _ops.asin
arcsinh = _ops.asinh
arctan = _ops.atan
arctan2 = _ops.atan2
arctanh = _ops.atanh
concatenate = _functions.concat
ndarray = Array
power = _ops.pow

# What to write for some of NumPy's other names.
_SPELLINGS = {
    "amax": "max(x)",
    "amin": "min(x)",
    "append": "concat([x, y], axis=None)",
    "argwhere": "stack(tensord.nonzero(x), axis=1)",
    "around": "round(x)",
    "asanyarray": "asarray(x)",
    "ascontiguousarray": "asarray(x)",
    "column_stack": "stack(vectors, axis=1)",
    "conjugate": "conj(x)",
    "cross": "linalg.cross(x, y)",
    "double": "float64",
    "fabs": "abs(x)",
    "flatnonzero": "nonzero(x.ravel())[0]",
    "fliplr": "flip(x, axis=1)",
    "flipud": "flip(x, axis=0)",
    "inner": "tensordot(x, y, axes=(-1, -1))",
    "int_": "int64",
    "intp": "int64",
    "invert": "bitwise_invert(x)",
    "issubdtype": "isdtype(dtype, kind)",
    "left_shift": "bitwise_left_shift(x, y)",
    "mod": "remainder(x, y)",
    "promote_types": "result_type(x, y)",
    "right_shift": "bitwise_right_shift(x, y)",
    "rint": "round(x)",
    "true_divide": "divide(x, y)",
    "vdot": "vecdot(x.ravel(), y.ravel())",
}


def refuse(name: str) -> NoReturn:
    """The package's `__getattr__`."""
    message = f"module 'tensord' has no attribute {name!r}"
    if name in _SPELLINGS:
        message += f"; write tensord.{_SPELLINGS[name]}"
    elif name in vars(np) and not name.startswith("_"):
        message += f"; np.{name} is NumPy's alone, and np.asarray(x) downloads an array for it"
    raise AttributeError(message)


def array(
    obj: object,
    /,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    device: str | None = None,
    session: Session | None = None,
) -> Array:
    """`asarray`, but by default always a copy."""
    return _functions.asarray(obj, dtype, device=device, copy=copy, session=session)


def identity(
    n: int,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    session: Session | None = None,
) -> Array:
    """The square matrix with ones on its diagonal."""
    return _creation.eye(n, dtype=dtype, device=device, session=session)


def diag(v: ArrayLike, /, k: int = 0) -> Array:
    """Diagonal k of a matrix, as a read-only view, or the matrix that has a vector there."""
    v, k = as_array(v), as_int("k", k)
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise InvalidValueError(f"diag: takes a vector or a matrix, not {v._type}")
    side = len(v) + abs(k)
    matrix = as_array(0, v, dtype=v.dtype).repeat(side * side)
    matrix[(k if k >= 0 else -k * side) :: side + 1][: len(v)] = v
    return matrix.reshape(side, side)


def vstack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays, joined along their first axis. A vector counts as a row."""
    return concatenate([x if x.ndim > 1 else x.reshape(1, -1) for x in as_arrays(*arrays)])


def hstack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays, joined along their second axis; vectors, end to end."""
    parts = [x if x.ndim else x[None] for x in as_arrays(*arrays)]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


def dot(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The sums of products over a's last axis and b's last but one, or its only one."""
    a, b = as_arrays(a, b)
    return a.dot(b)


def outer(a: ArrayLike, b: ArrayLike, /) -> Array:
    """The matrix of a[i] * b[j], with both flattened."""
    a, b = map(_methods.flat, as_arrays(a, b))
    return a[:, None] * b


def trace(
    a: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Array:
    """The sum of a diagonal. Unlike `linalg.trace`, it takes the first two axes by default."""
    return as_array(a).trace(offset, axis1, axis2, dtype)


def cumsum(a: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running sums along axis, or of the flattened array."""
    return as_array(a).cumsum(axis, dtype)


def cumprod(a: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running products along axis, or of the flattened array."""
    return as_array(a).cumprod(axis, dtype)


def median(a: ArrayLike, /, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the two, along axis or of all; NaN if any is."""
    a = as_array(a)
    x, along = _methods.along(a, axis)
    lines = _functions.sort(_view_functions.moveaxis(x, as_int("axis", along), -1))
    count = lines.shape[-1]
    middle = lines[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    middle = _functions.where(_ops.isnan(lines[..., -1:]).any(-1), np.nan, middle)
    if keepdims:
        return _view_functions.expand_dims(middle, range(a.ndim) if axis is None else axis)
    return middle


def unique(
    ar: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """The distinct elements, ascending, and what is asked of `unique_all`. NaNs count as one."""
    values, indices, inverse, counts = _ops.unique_all(ar)
    if values.dtype.kind in "fc":
        is_nan = _ops.isnan(values)
        kept = is_nan.cumsum() <= 1
        counts = _functions.where(is_nan, (counts * is_nan).sum(), counts)
        values, indices, counts = values[kept], indices[kept], counts[kept]
        inverse = _ops.minimum(inverse, kept.sum() - 1)
    offered = (indices, return_index), (inverse, return_inverse), (counts, return_counts)
    extras = [extra for extra, is_wanted in offered if is_wanted]
    return (values, *extras) if extras else values


def isclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Where a is within atol + rtol * abs(b) of b. An infinity is close only to itself."""
    a, b = as_arrays(a, b)
    b = b.astype(result_type(b, 1.0), copy=False)
    is_near = (abs(a - b) <= atol + rtol * abs(b)) & _ops.isfinite(b)
    return is_near | _equal(a, b, equal_nan)


def allclose(
    a: ArrayLike, b: ArrayLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere. It waits for the answer."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a: ArrayLike, b: ArrayLike, /, equal_nan: bool = False) -> bool:
    """Whether a and b have the same shape and elements. It waits for the answer."""
    a, b = as_arrays(a, b)
    return a.shape == b.shape and bool(_equal(a, b, equal_nan).all())


def _equal(a: Array, b: Array, equal_nan: bool) -> Array:
    same = _ops.equal(a, b)
    return same | (_ops.isnan(a) & _ops.isnan(b)) if equal_nan else same
