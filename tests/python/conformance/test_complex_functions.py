"""Functions of a complex number: over the whole plane, on branch cuts and at infinity."""

import cmath
from math import inf, nan

import numpy as np
import pytest

from . import complex_functions
from .elementwise import FUNCTIONS
from .numerics import (
    COMPLEXES,
    Near,
    assert_matches,
    finfo,
    from_parts,
    part_of,
    sample,
    special_values,
)
from .table import Call, check_results

pytestmark = pytest.mark.parametrize("dtype", COMPLEXES, ids=str)

ODD = ["sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh"]
EVEN = ["cos", "cosh"]


def grid(real, imag, dtype):
    return from_parts(np.asarray(real)[:, None], imag).ravel().astype(dtype)


def hard_points(dtype, count=600):
    """Pairs of special values, numbers of any size, and where formulas cancel or overflow."""
    rng, info, part = np.random.default_rng(0), finfo(dtype), part_of(dtype)

    def signed(low, high):
        return np.exp(rng.uniform(low, high, count)) * rng.choice([-1, 1], count)

    least, most = np.log(float(info.smallest_subnormal)), np.log(float(info.max))
    digits = np.log(float(info.eps))
    steps = [from_parts(signed(low, 0), signed(low, 0)) for low in (digits, least)]
    circle = np.exp(1j * rng.uniform(-np.pi, np.pi, count))
    large = [
        from_parts(most + signed(-3, 0), signed(-3, 3)),
        from_parts(signed(0, 8), signed(least, 3)),
    ]
    points = [
        grid(special_values(part), special_values(part), dtype),
        np.frombuffer(rng.bytes(count * dtype.itemsize), dtype),
        *(
            sample(rng, dtype, count) * size
            for size in (0.3, 1, 3, 30, 2.0**32, float(info.max) / 3)
        ),
        *(centre + step for centre in (0, 1, -1, 1j, np.pi / 2, 2j * np.pi) for step in steps),
        *(circle, circle - 1, *large, *(z * 1j for z in large)),
    ]
    return np.concatenate(points).astype(dtype)


@pytest.mark.parametrize("name", [*FUNCTIONS, "abs", "sign", "reciprocal"])
def test_the_whole_plane(session, name, dtype):
    check_results(session, [Call(name, [hard_points(dtype)])])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_symmetries_hold_to_the_bit(session, name, dtype):
    z = hard_points(dtype, 50)
    z = z[np.isfinite(z)]
    value, mirrored, opposite = session.outcomes([session.op(name, x) for x in (z, z.conj(), -z)])
    assert_matches(mirrored, value.conj())
    if name in ODD + EVEN:
        assert_matches(opposite, -value if name in ODD else value)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(cmath, name)])
def test_both_sides_of_both_axes_agree_with_cmath(session, name, dtype):
    along = [sign * size for size in (0.25, 0.75, 1.5, 3, 50) for sign in (1, -1)]
    z = np.concatenate([grid(along, [0.0, -0.0], dtype), grid([0.0, -0.0], along, dtype)])
    value = np.array([getattr(cmath, name)(point) for point in z.tolist()])
    expected = Near(value, dtype, 2 * complex_functions.ULPS, signs_zeros=True)
    assert_matches(session.get(session.op(name, z)), expected)


# The standard's cases that hold a NaN or an infinite angle, and yet fix every sign.
SIGNED_CASES = [
    ("exp", (nan, 0.0), (nan, 0.0)),
    ("exp", (nan, -0.0), (nan, -0.0)),
    ("expm1", (nan, -0.0), (nan, -0.0)),
    ("sinh", (nan, 0.0), (nan, 0.0)),
    ("cosh", (-inf, nan), (inf, nan)),
    ("tanh", (nan, -0.0), (nan, -0.0)),
    ("tanh", (0.0, inf), (0.0, nan)),
    ("tanh", (-0.0, nan), (-0.0, nan)),
    ("log", (nan, -inf), (inf, nan)),
    ("sqrt", (nan, -inf), (inf, -inf)),
    ("acosh", (nan, inf), (inf, nan)),
]


def test_signs_beside_a_nan(session, dtype):
    for name, z, expected in SIGNED_CASES:
        result = session.get(session.op(name, np.array(complex(*z), dtype)))
        assert_matches(result, np.array(complex(*expected), dtype), f"{name}{z}")


@pytest.mark.parametrize("name", ["exp", "sinh", "cosh", "tanh", "sqrt", "asinh", "atanh"])
def test_a_small_part_keeps_its_digits_beside_a_large_one(session, name, dtype):
    info = finfo(dtype)
    reach, tiny = np.log(float(info.max)), float(info.smallest_normal)
    z = grid([0.5, 3, reach / 3, reach + 0.5, 1.9 * reach], [tiny * 2**30, tiny**0.5, 1e-5], dtype)
    value = complex_functions.evaluate(name, z).value.imag
    expected = Near(value, part_of(dtype), complex_functions.ULPS)
    assert_matches(session.get(session.op(name, z)).imag, expected)


def test_powers_and_quotients(session, dtype):
    z = hard_points(dtype, 100)
    z = z[np.isfinite(z)]
    w = sample(np.random.default_rng(1), dtype, z.shape)
    calls = [Call("pow", [z, exponent]) for exponent in (w, 0, 1, 3, -2, 0.5, 100, 101, 1.5, 1j)]
    check_results(session, [*calls, Call("divide", [z, w]), Call("divide", [w, z])])


def test_whole_powers_of_whole_numbers_are_exact(session, dtype):
    z = np.array([1 + 1j, 1j, -2, 2 - 1j], dtype)
    for exponent in (0, 2, 5, 8.0):
        expected = [point ** int(exponent) for point in z.tolist()]
        assert session.get(session.op("pow", z, exponent)).tolist() == expected
