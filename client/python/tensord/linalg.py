"""Linear algebra over the last two axes: the Array API's `linalg` extension."""

from collections.abc import Sequence
from typing import Literal

from . import _linalg_ops, _view_functions
from ._array import Array, ArrayLike, apply
from ._attributes import as_scalar
from ._errors import InvalidValueError, LinAlgError
from ._linalg_ops import *  # noqa: F403
from ._view_functions import matrix_transpose

__all__ = ["LinAlgError", "diagonal", "matrix_norm", "matrix_transpose", "tensordot"]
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


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, *, axes: int | Sequence[int | Sequence[int]] = 2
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
