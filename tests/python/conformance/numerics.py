"""Dtypes, promotion, casts and sample values, and what it means for a result to be right."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
from daemon.wire import BFLOAT16, DTYPE_CODES

DTYPES = list(DTYPE_CODES)
BOOL, INT64, FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("?", "i8", "f2", "f4", "f8"))
HALVES = [FLOAT16, BFLOAT16]
FLOATS = [*HALVES, FLOAT32, FLOAT64]
COMPLEXES = COMPLEX64, COMPLEX128 = [np.dtype("c8"), np.dtype("c16")]
INEXACT = [*FLOATS, *COMPLEXES]
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]
# Holds every value of every real dtype, 64-bit integers included.
EXACT = np.longdouble


def is_tensor(x):
    return isinstance(x, np.ndarray)


def part_of(dtype):
    """The dtype of a complex number's parts; any other as it is."""
    return np.zeros(0, dtype).real.dtype


def from_parts(real, imag):
    """Unlike real + 1j * imag, it keeps infinities and signed zeros."""
    real, imag = np.broadcast_arrays(real, imag)
    result = np.empty(real.shape, np.result_type(real, imag, COMPLEX64))
    result.real, result.imag = real, imag
    return result


def finfo(dtype):
    return ml_dtypes.finfo(part_of(dtype))


def widened(dtype):
    """The dtype in which arithmetic on this one is done."""
    return FLOAT32 if dtype in HALVES else dtype


def exact(x):
    return x.astype(widened(x.dtype)).astype(np.clongdouble if np.iscomplexobj(x) else EXACT)


def magnitude(x):
    """At least that of each element, and of each of its parts, but for those not finite."""
    if np.iscomplexobj(x):
        return magnitude(x.real) + magnitude(x.imag)
    return np.abs(np.where(np.isfinite(x), x, 0))


def promote(*operands):
    """NumPy's rule. bfloat16 stands where float16 does, and the two together make float32."""
    dtypes = [x.dtype for x in operands if is_tensor(x)]
    literals = [x for x in operands if not is_tensor(x)]
    if not dtypes and any(isinstance(x, complex) for x in literals):
        return COMPLEX64
    if not dtypes and any(isinstance(x, float) for x in literals):
        return FLOAT32
    stand_ins = [FLOAT16 if dtype == BFLOAT16 else dtype for dtype in dtypes]
    result = np.result_type(BOOL, *stand_ins, *literals)
    if result == FLOAT16 and BFLOAT16 in dtypes:
        return FLOAT32 if FLOAT16 in dtypes else BFLOAT16
    return result


def ulp(x, dtype):
    """The gap between neighbouring values of `dtype` around `x`."""
    info = finfo(dtype)
    exponent = np.frexp(np.maximum(np.abs(x), float(info.smallest_normal)))[1]
    return np.ldexp(np.ones_like(x), exponent - 1 - info.nmant)


def round_to(x, dtype):
    """Rounds once, to even. NumPy and ml_dtypes reach 16 bits by way of a wider float."""
    if dtype in HALVES:
        gap = ulp(x, dtype)
        x = (np.rint(x / gap) * gap).astype(FLOAT32)
    return np.asarray(x).astype(dtype)


def cast(x, dtype):
    """A tensor or a literal as a tensor of `dtype`."""
    dtype = np.dtype(dtype)
    if np.iscomplexobj(x) and dtype not in [BOOL, *COMPLEXES]:
        raise TypeError(dtype)
    if not is_tensor(x):
        if dtype in INTEGERS:
            if not np.isfinite(float(x)):
                raise OverflowError(x)
            return np.array(int(x), dtype)
        x = np.array(x)
    if x.dtype == dtype:
        return x
    if dtype in INEXACT:
        return round_to(exact(x), dtype)
    if dtype in INTEGERS and x.dtype in FLOATS:
        limits = np.iinfo(dtype)
        whole = np.nan_to_num(np.trunc(exact(x)), nan=0)
        return np.asarray(np.clip(whole, EXACT(limits.min), EXACT(limits.max))).astype(dtype)
    return x.astype(dtype)


@dataclass
class Near:
    """A float result that may be off by `ulps` of its dtype plus `slack`.

    An infinite slack allows anything: it marks where the order of the steps decides on overflow.
    Each part of a complex result may be off by so many ulps of its magnitude.
    """

    value: np.ndarray
    dtype: np.dtype
    ulps: float
    slack: np.ndarray | float = 0.0
    signs_zeros: bool = False
    # Where the sign of the real part is unspecified, and where that of the imaginary one.
    unsigned: tuple = (False, False)

    def rounded(self):
        return round_to(np.asarray(self.value), self.dtype)

    def allows(self, actual):
        if self.dtype not in COMPLEXES:
            return self._allows_real(actual)
        value, dtype, right = np.asarray(self.value), part_of(self.dtype), True
        size = np.hypot(magnitude(value.real), magnitude(value.imag))
        slack = np.where(np.isnan(self.slack), 0, self.slack) + self.ulps * ulp(size, dtype)
        for take, unsigned in zip([np.real, np.imag], self.unsigned, strict=True):
            part = np.where(unsigned, np.copysign(take(value), take(actual)), take(value))
            right = right & Near(part, dtype, 0, slack, self.signs_zeros).allows(take(actual))
        return right

    def _allows_real(self, actual):
        value = np.asarray(self.value)
        actual = actual.astype(widened(actual.dtype)).astype(value.dtype)
        slack = np.where(np.isnan(self.slack), 0, self.slack)
        bound = self.ulps * ulp(value, self.dtype) + slack
        close = np.isfinite(value) & (np.abs(actual - value) <= bound)
        if self.signs_zeros:
            close &= (value != 0) | ((actual == 0) & (np.signbit(actual) == np.signbit(value)))
        overflows = np.isinf(actual) & (np.sign(actual) * value + bound > finfo(self.dtype).max)
        return close | overflows | (np.isnan(actual) & np.isnan(value)) | np.isinf(slack)


def same_bits(actual, expected):
    """Elementwise; any NaN is as good as another."""
    if actual.dtype in COMPLEXES:
        return same_bits(actual.real, expected.real) & same_bits(actual.imag, expected.imag)
    bits = f"u{actual.dtype.itemsize}"
    same = actual.view(bits) == expected.view(bits)
    return same | (np.isnan(actual) & np.isnan(expected)) if actual.dtype in FLOATS else same


def assert_matches(actual, expected, context=""):
    """Holds a result to a `Near`, or to an array bit for bit."""
    assert is_tensor(actual), f"{context}: {actual}"
    value = np.asarray(expected.value if isinstance(expected, Near) else expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, value.shape), context
    right = expected.allows(actual) if isinstance(expected, Near) else same_bits(actual, value)
    if not np.all(right):
        wrong = np.argwhere(~np.asarray(right))
        at = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{context}: {len(wrong)} of {actual.size} elements are wrong; "
            f"at {at} is {actual[at]!r}, not {value[at]!r}"
        )


def special_values(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if dtype in INTEGERS:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [least, least + 1, -7, -2, -1, 0, 1, 2, 3, 7, 64, most // 2 + 1, most - 1, most]
        return np.array(sorted({value for value in values if value >= least}), dtype)
    info = finfo(dtype)
    if dtype in COMPLEXES:
        parts = np.array([np.nan, 0, -0.0, 1, np.inf, -np.inf])
        tiny, most = float(info.smallest_subnormal), float(info.max)
        more = [-1, complex(-2.5, 0), complex(-2.5, -0.0), 3j, 0.5 - 0.1j, 89 + 2j, 3 - 200j]
        more += [complex(tiny, -tiny), complex(-most, most)]
        return np.append(from_parts(parts[:, None], parts), more).astype(dtype)
    edges = [info.smallest_subnormal, info.smallest_normal, 1 + float(info.eps), info.max]
    sizes = [0, 0.1, 0.5, 1, 2, 2.5, 3, 89, 200, 1e4, np.inf, *map(float, edges)]
    return np.array([np.nan, *sizes, *(-float(size) for size in sizes)]).astype(dtype)


def sample(rng, dtype, shape, special=0.0):
    """Numbers of modest size, and this share of special values."""
    dtype = np.dtype(dtype)
    if dtype in COMPLEXES:
        values = from_parts(rng.standard_normal(shape), rng.standard_normal(shape)).astype(dtype)
    elif dtype in FLOATS:
        values = np.asarray(rng.standard_normal(shape)).astype(dtype)
    else:
        low, high = {"b": (0, 2), "u": (0, 20), "i": (-9, 10)}[dtype.kind]
        values = np.asarray(rng.integers(low, high, shape)).astype(dtype)
    if special:
        chosen = np.asarray(rng.random(shape) < special)
        values[chosen] = rng.choice(special_values(dtype), chosen.sum())
    return values
