"""The functions that make an array from numbers, where the registry's form is not enough.

A number that has a dtype, such as a NumPy scalar or the result of a reduction, keeps its precision.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _shapes
from ._array import Array, apply
from ._attributes import as_int
from ._dtypes import DTypeLike, Scalar, as_dtype
from ._inspection import TYPED, operand_type
from ._lane import tracing
from ._session import Session, recorder_of

__all__ = ["arange", "eye", "full", "linspace"]

Number: TypeAlias = Scalar | np.generic | NDArray[Any] | Array


def arange(
    start: Number,
    /,
    stop: Number | None = None,
    step: Number = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    session: Session | None = None,
) -> Array:
    """The numbers from start (or 0) up to, but without, stop; floats if any is a float."""
    if stop is None:
        start, stop = 0, start
    numbers = (start, stop, step)
    if dtype is None and any(map(_is_inexact, numbers)):
        dtype = recorder_of(session).promote([operand_type(one) for one in numbers])
    attributes = {"start": start, "stop": stop, "step": step, "dtype": dtype}
    return apply("arange", (), attributes, session, device)


def full(
    shape: int | Sequence[int],
    fill_value: Number,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    session: Session | None = None,
) -> Array:
    """An array with fill_value in every element, by default in the dtype of `asarray`."""
    if dtype is None and isinstance(fill_value, TYPED):
        dtype = fill_value.dtype
    if isinstance(fill_value, Array) and not fill_value.ndim and tracing.trace:
        filled = full(shape, 0, dtype, device=device or fill_value.device, session=session)
        filled[...] = fill_value.to_device(filled.device)
        return filled
    attributes = {"shape": shape, "fill_value": fill_value, "dtype": dtype}
    return apply("full", (), attributes, session, device)


def linspace(
    start: Number,
    stop: Number,
    /,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
    session: Session | None = None,
) -> Array:
    """num evenly spaced numbers from start to stop, or with no endpoint to a step short of it."""
    if dtype is None:
        ends = [one for one in (start, stop) if _is_inexact(one)]
        dtype = recorder_of(session).promote([1.0, *map(operand_type, ends)])
    attributes = {"start": start, "stop": stop, "num": num, "dtype": dtype, "endpoint": endpoint}
    return apply("linspace", (), attributes, session, device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    session: Session | None = None,
) -> Array:
    """A matrix with ones on diagonal k, which is above the main one if positive, and else zeros."""
    # Any k beyond the matrix gives the same, even one that is too large to send.
    k = max(-_shapes.MAX_ELEMENTS, min(as_int("k", k), _shapes.MAX_ELEMENTS))
    attributes = {"n_rows": n_rows, "n_cols": n_cols, "k": k, "dtype": dtype}
    return apply("eye", (), attributes, session, device)


def _is_inexact(number: Number) -> bool:
    if isinstance(number, TYPED):
        return as_dtype(number.dtype).kind in "fc"
    return isinstance(number, (float, complex))
