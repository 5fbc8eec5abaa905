"""What the functions of a complex number mean: the C library's, in long double."""

import numpy as np

from .numerics import EXACT, Near, exact, finfo, from_parts, magnitude

# Of the result's magnitude. Each is made of several real functions.
ULPS = 6


def _expm1(z):
    """NumPy's own loses the digits that the function is for, as does its log1p."""
    small = np.isfinite(z) & (np.abs(z.real) < 1)
    real = np.where(small, 2 * np.exp(z / 2) * np.sinh(z / 2), np.exp(z) - 1).real
    return from_parts(real + 0, np.exp(z).imag)


def _log1p(z):
    plain = np.log(from_parts(1 + z.real, z.imag))
    real = np.where(np.abs(z) < 0.5, 2 * np.atanh(z / (2 + z)), plain).real
    return from_parts(real + 0, plain.imag)


def _log_to(base):
    unit = np.log(EXACT(base))
    return lambda z: from_parts(np.log(z).real / unit, np.log(z).imag / unit)


def _tanh(z):
    """At infinity C gives the 0 the sign of sin(2y), and the Array API that of y."""
    value = np.tanh(z)
    return from_parts(value.real, np.where(np.isinf(z.real), np.copysign(0, z.imag), value.imag))


def _tan(z):
    turned = _tanh(from_parts(-z.imag, z.real))
    return from_parts(turned.imag, -turned.real)


UNLIKE_NUMPY = {
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": _log_to(2),
    "log10": _log_to(10),
    "tanh": _tanh,
    "tan": _tan,
}
# For the periodic functions, the part of z that is an angle.
ANGLES = {
    **dict.fromkeys(["exp", "expm1", "sinh", "cosh", "tanh"], np.imag),
    **dict.fromkeys(["sin", "cos", "tan"], np.real),
}


def evaluate(name, z):
    value = UNLIKE_NUMPY.get(name, getattr(np, name))(exact(z))
    unsigned = np.isnan(z.real), np.isnan(z.imag)
    if name in ANGLES:
        unsigned = (np.isnan(z) | np.isinf(ANGLES[name](z)),) * 2
    return Near(value, z.dtype, ULPS, signs_zeros=True, unsigned=unsigned)


def sign(z):
    value = np.where(np.isnan(z), complex(np.nan, np.nan), np.sign(exact(z)))
    return Near(value, z.dtype, ULPS)


def divide(x1, x2):
    """As in NumPy, the sum of an operand's parts may overflow, and a subnormal one loses digits."""
    info, value = finfo(x1.dtype), exact(x1) / exact(x2)
    lost = 2 * EXACT(info.smallest_subnormal) * (1 + magnitude(value)) / np.abs(exact(x2))
    overflows = np.maximum(magnitude(exact(x1)), magnitude(exact(x2))) > info.max
    return Near(value, x1.dtype, ULPS, np.where(overflows, np.inf, magnitude(lost)))


def power(base, exponent, is_literal):
    if is_literal and exponent == 0.5:
        return evaluate("sqrt", base)
    info, z, w = finfo(base.dtype), exact(base), exact(exponent)
    log = w * np.log(z)
    value = np.where(w == 0, 1, np.exp(log))
    # The error of the exponent that exp is given becomes a relative one.
    error = ULPS * info.eps * magnitude(w) * (1 + magnitude(np.log(z)))
    unknown = (error > 1) | (np.isfinite(log) & np.isinf(value))
    if is_literal and w != 0 and w == np.rint(w.real):
        # It is multiplied out, and a product of infinite parts may well be NaN.
        unknown = unknown | ~(np.maximum(np.abs(z), np.abs(value)) < info.max / 2)
    return Near(value, base.dtype, ULPS, np.where(unknown, np.inf, 2 * error * magnitude(value)))
