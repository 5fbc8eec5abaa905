"""Real transcendentals are within 4 ulp, over the whole range of each dtype."""

import itertools

import numpy as np
import pytest
from scipy import special

from .elementwise import FUNCTIONS
from .numerics import FLOAT32, FLOAT64, FLOATS, HALVES, Near, assert_matches, finfo
from .oracle import TRANSCENDENTAL_ULPS
from .table import Call, check_results


def with_neighbours(points, dtype):
    bits = np.asarray(points).astype(dtype).view(f"i{dtype.itemsize}")
    return (bits[:, None] + np.arange(-8, 9, dtype=bits.dtype)).ravel().view(dtype)


def arguments(dtype):
    rng, info = np.random.default_rng(0), finfo(dtype)
    # Where results overflow, turn subnormal or vanish, and where range reduction cancels.
    limits = np.log([float(x) for x in (info.max, info.smallest_normal, info.smallest_subnormal)])
    turns = np.concatenate([np.arange(1, 200), 2.0 ** np.arange(8, 60)]) * (np.pi / 2)
    return [
        np.frombuffer(rng.bytes(20_000 * dtype.itemsize), dtype),
        *(rng.uniform(-size, size, 8000).astype(dtype) for size in (1e-3, 1, 12, 110, 760, 1e6)),
        with_neighbours([*limits, limits[2] - np.log(2), 1, 0.5, 2, *turns, *-turns], dtype),
        with_neighbours([-1, limits[0] + np.log(2), -limits[0] - np.log(2)], dtype),
    ]


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("name", [*FUNCTIONS, "erf"])
def test_wide_ranges(session, name, dtype):
    check_results(session, [Call(name, [x]) for x in arguments(dtype)])


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_16_bit_float(session, half):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    names = [*FUNCTIONS, "erf", "floor", "ceil", "trunc", "round", "sign", "signbit", "isinf"]
    check_results(session, [Call(name, [every]) for name in [*names, "isfinite"]])
    others = [np.roll(every, 1), np.random.default_rng(0).permutation(every)]
    pairs = itertools.product(["nextafter", "copysign"], others)
    check_results(session, [Call(name, [every, other]) for name, other in pairs])


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("name", [*FUNCTIONS, "erf"])
def test_a_result_does_not_depend_on_its_neighbours(session, name, dtype):
    """A vector takes a slower path if any lane needs it. Fusion moves elements among vectors."""
    x = np.concatenate(arguments(dtype))
    order = np.random.default_rng(1).permutation(x.size)
    straight, shuffled = session.outcomes([session.op(name, x), session.op(name, x[order])])
    assert_matches(shuffled, straight[order])


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_powers_and_remainders(session, dtype):
    rng, reach = np.random.default_rng(0), np.log(float(finfo(dtype).max))
    base = np.exp(rng.uniform(-1, 1, 20_000) * rng.choice([1e-4, 1, reach], 20_000))
    exponent = rng.uniform(-1.2, 1.2, base.size) * reach / np.log(base)
    wild = np.frombuffer(rng.bytes(20_000 * dtype.itemsize), dtype).reshape(2, -1)
    pairs = [(base, exponent), (-base, np.rint(exponent)), wild]
    pairs = [[x.astype(dtype) for x in pair] for pair in pairs]
    names = ["pow", "remainder", "floor_divide", "divide"]
    check_results(session, [Call(name, pair) for name in names for pair in pairs])


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_functions_of_two_floats_and_rounding(session, dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([*arguments(dtype), np.arange(-9, 9, 0.5, dtype)])[::3]
    pairs = [[x, rng.permutation(x)], [x, x * rng.uniform(-2, 2, x.size).astype(dtype)]]
    names = ["atan2", "hypot", "logaddexp", "nextafter"]
    calls = [Call(name, pair) for name in names for pair in pairs]
    check_results(session, calls + [Call(n, [x]) for n in ["floor", "ceil", "trunc", "round"]])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_nan_gives_and_takes_a_sign(session, dtype):
    bits = f"u{dtype.itemsize}"
    nan, sign = np.array(np.nan, dtype).view(bits), np.array(-0.0, dtype).view(bits)
    x = np.array([nan & ~sign, nan | sign], bits).view(dtype)
    results = [
        session.op("signbit", session.op("copysign", size, x))
        for size in (x[::-1], 1.0, np.ones(2, FLOAT64))
    ]
    for result in session.outcomes([*results, session.op("signbit", x)]):
        assert result.tolist() == [False, True]


@pytest.mark.long
@pytest.mark.large
@pytest.mark.parametrize("name", ["erf", "exp", "tanh"])
def test_every_seventh_float32(session, name):
    step, block = 7, 7 << 20
    for first in range(0, 1 << 32, block):
        x = np.arange(first, min(first + block, 1 << 32), step, np.uint32).view(FLOAT32)
        value = FUNCTIONS.get(name, special.erf)(x.astype(FLOAT64))
        expected = Near(value, FLOAT32, TRANSCENDENTAL_ULPS)
        assert_matches(session.get(session.op(name, x)), expected, f"from bits {first:#x}")
