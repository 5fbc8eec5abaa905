"""What the ops mean, in NumPy. Each takes arrays and literals, and raises as NumPy would."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .numerics import (
    BOOL,
    COMPLEXES,
    EXACT,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    INT64,
    INTEGERS,
    Near,
    cast,
    exact,
    finfo,
    from_parts,
    magnitude,
    part_of,
    promote,
    widened,
)

REALS = [*INTEGERS, *FLOATS]
NUMBERS = [*REALS, *COMPLEXES]
ORDERED = [BOOL, *REALS]
BITS = [BOOL, *INTEGERS]
TRANSCENDENTAL_ULPS = 4


def promoted(*operands, takes=None):
    dtype = promote(*operands)
    if takes is not None and dtype not in takes:
        raise TypeError(dtype)
    return [cast(x, dtype) for x in operands]


def quotient_dtype(*operands):
    dtype = promote(*operands)
    return dtype if dtype in INEXACT else FLOAT64


def wide(x):
    return x.astype(widened(x.dtype))


def exactly(function, takes=None):
    """An elementwise op that has one right answer."""

    def apply(*operands):
        operands = promoted(*operands, takes=takes)
        return np.asarray(function(*map(wide, operands))).astype(operands[0].dtype)

    return apply


def any_zero(result):
    """No standard says which zero is the greater."""
    return Near(exact(result), result.dtype, 0) if result.dtype in FLOATS else result


def full(shape, fill_value, dtype=None):
    return np.broadcast_to(cast(fill_value, dtype or promote(fill_value)), shape).copy()


def arange(start, stop, step=1, dtype=None):
    dtype = dtype or promote(start, stop, step)
    if dtype == BOOL:
        raise TypeError(dtype)
    if all(isinstance(x, int) for x in (start, stop, step)):
        return cast(
            np.array(range(start, stop, step), dtype if dtype in INTEGERS else INT64), dtype
        )
    return cast(np.arange(start, stop, step, FLOAT64), dtype)


def _axes(x, axis):
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _count(x, axes):
    return math.prod(x.shape[axis] for axis in axes)


def _summing_error(dtype, count):
    """Relative to the sum of magnitudes, for a sum that is pairwise or better."""
    return (4 + math.log2(count + 1)) * float(finfo(widened(dtype)).eps)


def _by_parts(function, x, *arguments):
    real, imag = function(x.real, *arguments), function(x.imag, *arguments)
    return Near(from_parts(real.value, imag.value), x.dtype, real.ulps, real.slack + imag.slack)


def _unless_overflow(slack, largest_step, dtype):
    info = finfo(widened(dtype))
    return np.where(largest_step > info.max, np.inf, slack + info.smallest_subnormal)


def total(x, axis=None, keepdims=False, dtype=None):
    if dtype is None:
        dtype = x.dtype if x.dtype in INEXACT else np.zeros(0, x.dtype).sum().dtype
    x, over = cast(x, dtype), {"axis": _axes(x, axis), "keepdims": keepdims}
    if x.dtype in COMPLEXES:
        return _by_parts(total, x, axis, keepdims)
    if dtype not in FLOATS:
        return np.asarray(x.sum(dtype=dtype, **over))
    size = magnitude(exact(x)).sum(**over)
    slack = size * _summing_error(dtype, _count(x, over["axis"]))
    return Near(exact(x).sum(**over), x.dtype, 1, _unless_overflow(slack, size, dtype))


def mean(x, axis=None, keepdims=False):
    if x.dtype in COMPLEXES:
        return _by_parts(mean, x, axis, keepdims)
    summed = total(x, axis, keepdims, quotient_dtype(x))
    count = EXACT(_count(x, _axes(x, axis)))
    return Near(summed.value / count, summed.dtype, 2, summed.slack / count if count else 0)


def variance(x, axis=None, keepdims=False, correction=0.0):
    centre, axes = mean(x, axis, keepdims=True), _axes(x, axis)
    dtype, count, over = centre.dtype, _count(x, axes), {"axis": axes, "keepdims": keepdims}
    deviations = exact(cast(x, dtype)) - centre.value
    squares = (np.square(deviations.real) + np.square(deviations.imag)).sum(**over)
    # Rounding the mean shifts every deviation alike.
    shift = np.square(np.broadcast_to(2 * centre.slack, x.shape)).sum(**over)
    underflow = count * EXACT(finfo(widened(dtype)).smallest_subnormal)
    slack = squares * _summing_error(dtype, count) + shift + underflow
    divisor = EXACT(max(count - correction, 0))
    slack = _unless_overflow(slack / divisor, (squares + shift) / min(divisor or 1, 1), dtype)
    return Near(squares / divisor, part_of(dtype), 2, slack)


def deviation(x, **attributes):
    squared = variance(x, **attributes)
    low, high = np.maximum(squared.value - squared.slack, 0), squared.value + squared.slack
    slack = np.where(np.isinf(squared.slack), np.inf, np.sqrt(high) - np.sqrt(low))
    return Near(np.sqrt(squared.value), squared.dtype, 2, slack)


def extreme(function):
    def apply(x, axis=None, keepdims=False):
        (x,) = promoted(x, takes=ORDERED)
        result = function(wide(x), axis=_axes(x, axis), keepdims=keepdims)
        return any_zero(np.asarray(result).astype(x.dtype))

    return apply


def position(function):
    def apply(x, axis=None, keepdims=False):
        (x,) = promoted(x, takes=ORDERED)
        axes = sorted(_axes(x, axis))
        kept = [i for i in range(x.ndim) if i not in axes]
        rows = wide(x).transpose(kept + axes).reshape(*(x.shape[i] for i in kept), _count(x, axes))
        result = np.asarray(function(rows, axis=-1), INT64)
        return np.expand_dims(result, axes) if keepdims else result

    return apply


def matmul(x1, x2):
    x1, x2 = promoted(x1, x2, takes=NUMBERS)
    if x1.dtype in INTEGERS or 0 in (x1.ndim, x2.ndim):
        return np.asarray(np.matmul(x1, x2))
    size = magnitude(exact(x1)) @ magnitude(exact(x2))
    info = finfo(widened(x1.dtype))
    slack = x1.shape[-1] * (size * info.eps + info.smallest_subnormal)
    return Near(exact(x1) @ exact(x2), x1.dtype, 1, _unless_overflow(slack, size, x1.dtype))


def softmax(x, axis=-1):
    (x,) = promoted(x, takes=FLOATS)
    axis = normalize_axis_index(axis, x.ndim)
    shifted = exact(x) - exact(x).max(axis, keepdims=True, initial=-np.inf)
    value = np.exp(shifted) / np.exp(shifted).sum(axis, keepdims=True)
    info = finfo(widened(x.dtype))
    error = (magnitude(shifted) + 8) * info.eps + _summing_error(x.dtype, x.shape[axis])
    return Near(value, x.dtype, 1, value * error + TRANSCENDENTAL_ULPS * info.smallest_subnormal)


def concat(*parts, axis=0):
    return np.concatenate(promoted(*parts), normalize_axis_index(axis, parts[0].ndim))


def _region(starts, sizes, steps):
    sides = zip(starts, sizes, steps or [1] * len(sizes), strict=True)
    return np.ix_(*(start + step * np.arange(size) for start, size, step in sides))


def read_slice(x, *starts, sizes, steps=None):
    return np.asarray(x[_region(starts, sizes, steps)])


def write_slice(x, value, *starts, sizes, steps=None):
    result = x.copy()
    result[_region(starts, sizes, steps)] = np.broadcast_to(cast(value, x.dtype), sizes)
    return result


def _checked(indices, side):
    if np.any((exact(np.asarray(indices)) < -side) | (exact(np.asarray(indices)) >= side)):
        raise IndexError(indices)
    return np.asarray(indices, INT64)


def take(x, indices, axis=0):
    axis = normalize_axis_index(axis, x.ndim)
    return np.asarray(x[(slice(None),) * axis + (_checked(indices, x.shape[axis]),)])


def put(x, indices, value, axis=0):
    axis = normalize_axis_index(axis, x.ndim)
    shape = x.shape[:axis] + np.shape(indices) + x.shape[axis + 1 :]
    value, result = np.broadcast_to(cast(value, x.dtype), shape), x.copy()
    before = (slice(None),) * axis
    for at, index in np.ndenumerate(_checked(indices, x.shape[axis])):
        result[(*before, index)] = value[(*before, *at)]
    return result


def top_k(x, k, axis=-1):
    (x,) = promoted(x, takes=ORDERED)
    axis = normalize_axis_index(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(k)
    # NumPy sorts NaN last, so a stable sort of the reversed axis, reversed, is the order wanted.
    backwards = np.flip(np.argsort(np.flip(wide(x), axis), axis, kind="stable"), axis)
    positions = np.take(x.shape[axis] - 1 - backwards, np.arange(k), axis)
    return np.take_along_axis(x, positions, axis), positions


def philox(counter, key):
    """Philox4x32-10 of Salmon and others, on four words of counter and two of key."""
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        first, second = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1 = (second >> 32) ^ c1 ^ k0, second & 0xFFFFFFFF
        c2, c3 = (first >> 32) ^ c3 ^ k1, first & 0xFFFFFFFF
        k0, k1 = (k0 + 0x9E3779B9) & 0xFFFFFFFF, (k1 + 0xBB67AE85) & 0xFFFFFFFF
    return c0, c1, c2, c3


def _random_bits(shape, seed, stream):
    counter = np.arange(math.prod(shape), dtype=np.uint64) + (stream << 48)
    words = philox((counter & 0xFFFFFFFF, counter >> 32, 0, 0), (seed & 0xFFFFFFFF, seed >> 32))
    return (words[0] | words[1] << 32).reshape(shape)


def _random_unit(shape, seed, stream, dtype):
    if dtype not in FLOATS:
        raise TypeError(dtype)
    digits = finfo(dtype).nmant + 1
    return np.asarray((_random_bits(shape, seed, stream) >> 64 - digits) / 2.0**digits)


def random_uniform(shape, seed, low=0.0, high=1.0, dtype=FLOAT32):
    x = cast(np.asarray(low + _random_unit(shape, seed, 0, dtype) * (high - low)), dtype)
    return np.where(x < cast(high, dtype), x, cast(low, dtype))


def random_normal(shape, seed, mean=0.0, std=1.0, dtype=FLOAT32):
    u, v = (exact(_random_unit(shape, seed, stream, widened(dtype))) for stream in (1, 2))
    radius = std * np.sqrt(-2 * np.log1p(-u))
    slack = 16 * finfo(widened(dtype)).eps * (radius + abs(mean))
    return Near(mean + radius * np.cos(2 * np.arccos(EXACT(-1)) * v), np.dtype(dtype), 1, slack)


def random_integers(shape, seed, high, low=0, dtype=INT64):
    if dtype not in INTEGERS:
        raise TypeError(dtype)
    np.array([low, high - 1], dtype)  # Raises if they do not fit.
    upper, lower = (_random_bits(shape, seed, stream).ravel().tolist() for stream in (3, 4))
    draws = [low + ((a << 64 | b) * (high - low) >> 128) for a, b in zip(upper, lower, strict=True)]
    return np.array(draws, dtype).reshape(shape)
