"""What the elementwise ops mean, in NumPy. The inexact ones are worked out in long double."""

import numpy as np
from scipy import special

from . import complex_functions
from .numerics import (
    BOOL,
    COMPLEXES,
    FLOAT16,
    FLOAT64,
    FLOATS,
    INEXACT,
    INTEGERS,
    Near,
    cast,
    exact,
    finfo,
    from_parts,
    is_tensor,
    magnitude,
    part_of,
    promote,
)
from .oracle import (
    BITS,
    NUMBERS,
    ORDERED,
    REALS,
    TRANSCENDENTAL_ULPS,
    any_zero,
    exactly,
    promoted,
    quotient_dtype,
    wide,
)

FUNCTIONS = {
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "log2", "log10"]},
    **{name: getattr(np, name) for name in ["sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{name: getattr(np, name) for name in ["asin", "acos", "atan", "asinh", "acosh", "atanh"]},
}


def _inexact(*operands, takes=None):
    """Integers become the narrowest float that holds them."""
    dtype = promote(*operands)
    if takes is not None and dtype not in takes:
        raise TypeError(dtype)
    dtype = dtype if dtype in INEXACT else np.promote_types(dtype, FLOAT16)
    return [cast(x, dtype) for x in operands]


def _product(x1, x2):
    """By the textbook's formula, which NumPy leaves for fused multiply-adds."""
    if x1.dtype not in COMPLEXES:
        return x1 * x2
    return from_parts(x1.real * x2.real - x1.imag * x2.imag, x1.real * x2.imag + x1.imag * x2.real)


def divide(x1, x2):
    dtype = quotient_dtype(x1, x2)
    x1, x2 = cast(x1, dtype), cast(x2, dtype)
    return complex_functions.divide(x1, x2) if dtype in COMPLEXES else exactly(np.divide)(x1, x2)


def _floor_divide(x1, x2):
    """At infinities the standard prefers floor(x1 / x2) to NumPy's and Python's answer."""
    if x1.dtype in INTEGERS:
        return x1 // x2
    return np.where(np.isinf(x1) | np.isinf(x2), x1 / x2, x1 // x2)


def power(x1, x2):
    literal = not is_tensor(x2)
    if promote(x1, x2) in INTEGERS and literal and x2 < 0:
        cast(x1, promote(x1, x2))
        raise ValueError(x2)
    x1, x2 = promoted(x1, x2, takes=NUMBERS)
    if x1.dtype in COMPLEXES:
        return complex_functions.power(x1, x2, literal)
    if x1.dtype in FLOATS:
        # Whole arrays, since NumPy takes a lone 0.5 for a square root, which differs at the edges.
        x1, x2 = map(np.array, np.broadcast_arrays(x1, x2))
        # glibc's powl is wrong at (-inf, -2^63), and the edges need no extra digits.
        edge = cast(x1, FLOAT64) ** cast(x2, FLOAT64)
        value = np.where(np.isfinite(x1) & (x1 != 0), exact(x1) ** exact(x2), edge)
        return Near(value, x1.dtype, TRANSCENDENTAL_ULPS, signs_zeros=True)
    truncated = np.where((x1 == 1) | (x1 == -1), x1 ** (x2 % 2), 0)
    return np.where(x2 < 0, truncated, x1 ** np.maximum(x2, 0))


def absolute(x):
    (x,) = promoted(x)
    if x.dtype in COMPLEXES:
        return Near(np.abs(exact(x)), part_of(x.dtype), TRANSCENDENTAL_ULPS, signs_zeros=True)
    return exactly(np.abs)(x)


def sign(x):
    (x,) = promoted(x, takes=NUMBERS)
    return complex_functions.sign(x) if x.dtype in COMPLEXES else exactly(np.sign)(x)


def _rounding(function, takes=None):
    return exactly(lambda x: x if x.dtype in BITS else function(x), takes)


def _extremum(function):
    return lambda x1, x2: any_zero(exactly(function, ORDERED)(x1, x2))


def clip(x, low, high):
    (x,) = promoted(x, takes=REALS)
    if np.iscomplexobj(low) or np.iscomplexobj(high):
        raise TypeError(low, high)
    if x.dtype in FLOATS:
        return any_zero(exactly(np.clip)(x, cast(low, x.dtype), cast(high, x.dtype)))
    low = np.asarray(np.fmax(np.ceil(exact(np.asarray(low))), -np.inf))
    high = np.asarray(np.fmin(np.floor(exact(np.asarray(high))), np.inf))
    limits = exact(np.array([np.iinfo(x.dtype).min, np.iinfo(x.dtype).max], x.dtype))
    return np.asarray(np.clip(np.clip(exact(x), low, high), *limits)).astype(x.dtype)


def _comparison(function, takes=None):
    def apply(*operands):
        if promote(operands[0]) in BITS and promote(operands[1]) in BITS:
            return np.asarray(function(*(exact(np.asarray(x)) for x in operands)))
        return np.asarray(function(*map(wide, promoted(*operands, takes=takes))))

    return apply


def _predicate(function, takes=None):
    return lambda x: np.asarray(function(exact(*promoted(x, takes=takes))))


def _logical(function):
    return lambda *operands: np.asarray(function(*(cast(np.asarray(x), BOOL) for x in operands)))


def _erf(x):
    """SciPy has it in double precision only, so its own error is allowed for."""
    (x,) = _inexact(x, takes=ORDERED)
    ulps = TRANSCENDENTAL_ULPS + 2 * (x.dtype == FLOAT64)
    return Near(exact(special.erf(cast(x, FLOAT64))), x.dtype, ulps, signs_zeros=True)


def _transcendental(name):
    def apply(x):
        (x,) = _inexact(x)
        if x.dtype in COMPLEXES:
            return complex_functions.evaluate(name, x)
        if name == "sqrt":
            return exactly(np.sqrt)(x)
        return Near(FUNCTIONS[name](exact(x)), x.dtype, TRANSCENDENTAL_ULPS, signs_zeros=True)

    return apply


def _of_two_floats(function):
    def apply(x1, x2):
        x1, x2 = _inexact(x1, x2, takes=ORDERED)
        return Near(function(exact(x1), exact(x2)), x1.dtype, TRANSCENDENTAL_ULPS, signs_zeros=True)

    return apply


def log_add_exp(x1, x2):
    x1, x2 = _inexact(x1, x2, takes=ORDERED)
    gap, info = magnitude(exact(x1) - exact(x2)), finfo(wide(x1).dtype)
    # What is added to the greater operand has an error of its own, and may cancel it.
    added = np.log1p(np.exp(-np.abs(exact(x1) - exact(x2))))
    slack = added * (2 * TRANSCENDENTAL_ULPS + gap) * info.eps + 4 * info.smallest_subnormal
    return Near(np.logaddexp(exact(x1), exact(x2)), x1.dtype, 1, slack)


def copy_sign(x1, x2):
    return exactly(np.copysign)(*_inexact(x1, x2, takes=ORDERED))


def next_after(x1, x2):
    x1, x2 = _inexact(x1, x2, takes=ORDERED)
    return np.where(x1 == x2, x2, np.nextafter(x1, x2))


def _part(take):
    return lambda x: np.asarray(take(wide(*promoted(x)))).astype(part_of(promote(x)))


def where(condition, x1, x2):
    return np.where(condition, *promoted(x1, x2))


UNARY = {
    "positive": exactly(np.positive, NUMBERS),
    "negative": exactly(np.negative, NUMBERS),
    "square": exactly(lambda x: _product(x, x), NUMBERS),
    "reciprocal": lambda x: divide(1, x),
    "abs": absolute,
    "sign": sign,
    "floor": _rounding(np.floor, ORDERED),
    "ceil": _rounding(np.ceil, ORDERED),
    "trunc": _rounding(np.trunc, ORDERED),
    "round": _rounding(np.rint),
    "isnan": _predicate(np.isnan),
    "isinf": _predicate(np.isinf),
    "isfinite": _predicate(np.isfinite),
    "signbit": _predicate(np.signbit, ORDERED),
    "logical_not": _logical(np.logical_not),
    "bitwise_invert": exactly(np.invert, BITS),
    **{name: _transcendental(name) for name in FUNCTIONS},
    "erf": _erf,
    "real": _part(np.real),
    "imag": _part(np.imag),
    "conj": exactly(np.conj),
    "copy": exactly(np.copy),
    "to_device": exactly(np.copy),
}
BINARY = {
    "add": exactly(np.add),
    "subtract": exactly(np.subtract, NUMBERS),
    "multiply": exactly(_product),
    "divide": divide,
    "floor_divide": exactly(_floor_divide, REALS),
    "remainder": exactly(np.remainder, REALS),
    "pow": power,
    "maximum": _extremum(np.maximum),
    "minimum": _extremum(np.minimum),
    "equal": _comparison(np.equal),
    "not_equal": _comparison(np.not_equal),
    "less": _comparison(np.less, ORDERED),
    "less_equal": _comparison(np.less_equal, ORDERED),
    "greater": _comparison(np.greater, ORDERED),
    "greater_equal": _comparison(np.greater_equal, ORDERED),
    "logical_and": _logical(np.logical_and),
    "logical_or": _logical(np.logical_or),
    "logical_xor": _logical(np.logical_xor),
    "bitwise_and": exactly(np.bitwise_and, BITS),
    "bitwise_or": exactly(np.bitwise_or, BITS),
    "bitwise_xor": exactly(np.bitwise_xor, BITS),
    "bitwise_left_shift": exactly(np.left_shift, INTEGERS),
    "bitwise_right_shift": exactly(np.right_shift, INTEGERS),
    "copysign": copy_sign,
    "nextafter": next_after,
    "atan2": _of_two_floats(np.atan2),
    "hypot": _of_two_floats(np.hypot),
    "logaddexp": log_add_exp,
    "complex": lambda real, imag: from_parts(*map(wide, promoted(real, imag, takes=FLOATS))),
}
