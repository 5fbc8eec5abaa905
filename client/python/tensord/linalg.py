"""Linear algebra over the last two axes: the Array API's `linalg` extension."""

from collections.abc import Sequence
from typing import Literal

from . import _linalg_ops, _view_functions
from ._array import Array, ArrayLike, apply, as_array
from ._attributes import as_float, as_ints, as_scalar
from ._errors import InvalidValueError, LinAlgError
from ._inspection import finfo
from ._linalg_ops import *  # noqa: F403
from ._view_functions import matrix_transpose

__all__ = [
    "LinAlgError",
    "diagonal",
    "lstsq",
    "matrix_norm",
    "matrix_transpose",
    "norm",
    "tensordot",
]
__all__ += _linalg_ops.__all__


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """The diagonal of each matrix, or with an offset one above (if positive) or below it."""
    return _view_functions.diagonal(x, offset, -2, -1)


def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> Array:
    """The norm of each matrix.

    Args:
        ord: "fro" for Frobenius's, "nuc" for the sum of the singular values and 2 for the greatest,
            1 for the greatest sum of a column's magnitudes and inf for that of a row's. A negative
            number takes the least in place of the greatest.
    """
    choice = ord if isinstance(ord, str) else "fro" if ord is None else as_scalar("ord", ord)
    return apply("matrix_norm", (x,), {"keepdims": keepdims, "ord": str(choice).removesuffix(".0")})


def norm(
    x: ArrayLike,
    /,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
) -> Array:
    """NumPy's: `vector_norm` over one axis and `matrix_norm` over two. By default, of all of x."""
    x = as_array(x)
    if x.dtype.kind in "biu":
        x = x.astype("float64")
    axes = tuple(range(x.ndim)) if axis is None else as_ints("axis", axis)
    if len(axes) == 1 or (ord is None and axis is None):
        power = 2.0 if ord is None else as_float("a vector's ord", ord)
        return _linalg_ops.vector_norm(x, axis=axes, keepdims=keepdims, ord=power)
    if len(axes) != 2:
        raise InvalidValueError(f"norm: takes one axis or two, not {len(axes)}; see vector_norm")
    norms = matrix_norm(_view_functions.moveaxis(x, axes, (-2, -1)), ord=ord)
    return _view_functions.expand_dims(norms, axes) if keepdims else norms


def lstsq(
    a: ArrayLike, b: ArrayLike, /, rcond: float | None = None
) -> tuple[Array, Array, Array, Array]:
    """NumPy's: the least x that minimizes |a @ x - b|, the squared residuals, a's rank, and its
    singular values. It waits for the rank, since there are residuals only if that is full."""
    a, b = _view_functions.as_arrays(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq: needs a matrix, and a vector or matrix with as many rows, "
            f"but got {a._type} and {b._type}"
        )
    rows, columns = a.shape
    u, s, vh = _linalg_ops.svd(a, full_matrices=False)
    if rcond is None or rcond < 0:
        rcond = finfo(s).eps * (max(rows, columns) if rcond is None else 1)
    kept = s > rcond * s[:1]
    x = (vh.conj().T * apply("where", (kept, 1 / s, 0))) @ (u.conj().T @ b)
    residuals, rank = (abs(a @ x - b) ** 2).sum(0).ravel(), kept.sum()
    return x, residuals if rows > columns and rank == columns else residuals[:0], rank, s


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[int | Sequence[int]] = 2
) -> Array:
    """The sum of products over pairs of axes. The other axes of x1 come first, then those of x2.

    Args:
        axes: Those of x1 and those of x2, or a count: so many last ones of x1 and first ones of x2.
    """
    if not isinstance(axes, Sequence):
        return apply("tensordot", (x1, x2), {"axes": axes})
    if len(axes) != 2:
        raise InvalidValueError(f"tensordot: axes must be a count or a pair, but got {axes}")
    return apply("tensordot", (x1, x2), {"axes1": axes[0], "axes2": axes[1]})
