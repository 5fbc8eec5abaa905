"""What the ops that build, rearrange, scan, sort and select mean, in NumPy."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import oracle
from .numerics import (
    BOOL,
    FLOAT32,
    FLOATS,
    INEXACT,
    INT64,
    INTEGERS,
    Near,
    cast,
    exact,
    finfo,
    is_tensor,
    magnitude,
    promote,
    widened,
)
from .oracle import promoted, wide


def like(value):
    return lambda x, dtype=None: oracle.full(x.shape, value, dtype or x.dtype)


def full_like(x, fill_value, dtype=None):
    return oracle.full(x.shape, fill_value, dtype or x.dtype)


def eye(n_rows, n_cols=None, k=0, dtype=FLOAT32):
    return cast(np.eye(n_rows, n_cols, k, BOOL), dtype)


def linspace(start, stop, num, dtype=None, endpoint=True):
    dtype = dtype or promote(start, stop, 1.0)
    values = np.linspace(start, stop, num, endpoint)
    return cast(np.floor(values) if dtype in INTEGERS and values.dtype in FLOATS else values, dtype)


def triangle(function):
    def apply(x, k=0):
        if x.ndim < 2:
            raise ValueError(x.shape)
        return np.where(function(np.ones(x.shape, BOOL), k), x, np.zeros((), x.dtype))

    return apply


def roll(x, shift, axis=None):
    return np.roll(x, shift, axis) if x.ndim or axis is not None else x


def stack(*arrays, axis=0):
    return np.stack(promoted(*arrays), axis)


def unstack(x, axis=0):
    return tuple(map(np.asarray, np.moveaxis(x, axis, 0)))


def repeat(x, repeats, axis=None):
    axis = axis if axis is None else normalize_axis_index(axis, x.ndim)
    return np.repeat(x, cast(repeats, INT64), axis)


def _terms(x, dtype):
    return cast(x, dtype or (x.dtype if x.dtype in INEXACT else np.zeros(0, x.dtype).sum().dtype))


def _product_of(x, multiply, count):
    """`multiply` takes the terms. Where they overflow in some order, any result is right."""
    if x.dtype not in INEXACT:
        return np.asarray(multiply(x)).astype(x.dtype)
    value, info = multiply(exact(x)), finfo(widened(x.dtype))
    sizes = np.where(x == 0, 1, magnitude(exact(x)))
    in_range = (multiply(np.maximum(sizes, 1)) < info.max / 4) & (
        multiply(np.minimum(sizes, 1)) > 4 * info.smallest_normal
    )
    slack = np.where(in_range, 2 * count * info.eps * magnitude(value), np.inf)
    return Near(value, x.dtype, 1, slack)


def prod(x, axis=None, keepdims=False, dtype=None):
    over = {"axis": _tuple(axis), "keepdims": keepdims}
    _check_axis(x, axis)
    return _product_of(_terms(x, dtype), lambda terms: np.prod(terms, **over), x.size)


def _tuple(axis):
    return tuple(axis) if isinstance(axis, list) else axis


def _check_axis(x, axis):
    """NumPy lets a single number have the axis 0."""
    if isinstance(axis, int):
        normalize_axis_index(axis, x.ndim)


def of_truths(function):
    def apply(x, axis=None, keepdims=False):
        _check_axis(x, axis)
        return np.asarray(function(cast(x, BOOL), axis=_tuple(axis), keepdims=keepdims))

    return apply


def cumulative_sum(x, dtype=None, **how):
    x = _terms(x, dtype)
    if x.dtype not in INEXACT:
        return np.cumulative_sum(x, dtype=x.dtype, **how)
    size, info = np.cumulative_sum(magnitude(exact(x)), **how), finfo(widened(x.dtype))
    slack = np.where(size > info.max, np.inf, 2 * info.eps * size)
    return Near(np.cumulative_sum(exact(x), **how), x.dtype, 1, slack)


def cumulative_prod(x, dtype=None, **how):
    return _product_of(_terms(x, dtype), lambda terms: np.cumulative_prod(terms, **how), x.size)


def diff(x, axis=-1, n=1):
    axis = normalize_axis_index(axis, x.ndim)
    for _ in range(n):
        x = np.diff(wide(x), axis=axis).astype(x.dtype)
    return x


def argsort(x, axis=-1, descending=False, stable=True):
    axis = normalize_axis_index(axis, x.ndim)
    if not descending:
        return np.argsort(wide(x), axis, kind="stable")
    backwards = np.argsort(np.flip(wide(x), axis), axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(backwards, axis)


def sort(x, axis=-1, descending=False, stable=True):
    result = np.take_along_axis(x, argsort(x, axis, descending), axis)
    return result if stable else oracle.any_zero(result)


def searchsorted(x1, x2, sorter=None, side="left"):
    x1, x2 = map(wide, promoted(x1, x2))
    sorter = sorter if sorter is None else cast(sorter, INT64)
    return np.asarray(np.searchsorted(x1, x2, side, sorter))


def isin(x1, x2, invert=False):
    """By Python's numbers where both are integers, since those compare exactly."""
    if all(np.asarray(x).dtype.kind in "biu" for x in (x1, x2)):
        x1, x2 = (np.asarray(x).astype(object) for x in (x1, x2))
    else:
        x1, x2 = promoted(x1, x2)
    return np.asarray((x1[..., None] == x2.ravel()).any(-1) != invert)


def unique(*fields):
    """Of NumPy's values, indices, inverse and counts. Its own order of NaNs is not stable."""

    def apply(x):
        order = argsort(x.ravel())
        ordered = x.ravel()[order]
        first = np.concatenate([np.ones(min(x.size, 1), BOOL), ordered[1:] != ordered[:-1]])
        inverse = np.empty(x.size, INT64)
        inverse[order] = np.cumsum(first) - 1
        values = ordered[first]
        assert np.array_equal(wide(values), np.unique(wide(x), equal_nan=False), equal_nan=True)
        results = {
            "values": values if "inverse" in fields else oracle.any_zero(values),
            "indices": order[first],
            "inverse": inverse.reshape(x.shape),
            "counts": np.bincount(inverse),
        }
        return tuple(results[field] for field in fields)

    return apply


def nonzero(x):
    if x.ndim == 0:
        raise ValueError(x.shape)
    return tuple(map(np.ascontiguousarray, np.nonzero(cast(x, BOOL))))


def take_along_axis(x, indices, axis=-1):
    return np.take_along_axis(x, cast(indices, INT64), normalize_axis_index(axis, x.ndim))


def _key(x, axis, indices, count):
    if count or axis != x.ndim:
        axis = normalize_axis_index(axis, x.ndim)
    return (slice(None),) * axis + tuple(map(np.asarray, indices))


def gather(x, *indices, axis=0):
    return np.asarray(x[_key(x, axis, indices, len(indices))])


def _assigned(x, key, value):
    result = x.copy()
    result[key] = np.broadcast_to(cast(value, x.dtype), np.shape(x[key]))
    return result


def scatter(x, value, *indices, axis=0):
    return _assigned(x, _key(x, axis, indices, len(indices)), value)


def scatter_add(x, value, *indices, axis=0):
    (x,) = promoted(x, takes=oracle.NUMBERS)
    key = _key(x, axis, indices, len(indices))
    terms = np.broadcast_to(cast(value, x.dtype), np.shape(x[key]))

    def added(convert):
        total = np.array(convert(x))
        np.add.at(total, key, convert(terms))
        return total

    if x.dtype not in INEXACT:
        return added(np.array)
    size, info = added(lambda y: magnitude(exact(y))), finfo(widened(x.dtype))
    return Near(added(exact), x.dtype, 1, np.where(size > info.max, np.inf, info.eps * size))


def masked_select(x, mask, axis=0):
    return x[_key(x, axis, [mask], mask.ndim if is_tensor(mask) else 0)]


def masked_update(x, mask, value, axis=0):
    return _assigned(x, _key(x, axis, [mask], mask.ndim if is_tensor(mask) else 0), value)
