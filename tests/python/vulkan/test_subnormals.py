"""A device that flushes subnormal numbers to zero gives the same answers as one that does not."""

import platform

import numpy as np
import pytest
from conformance import test_cross_section as cross_section
from conformance.elementwise import FUNCTIONS
from conformance.numerics import FLOAT32, FLOAT64, FLOATS
from conformance.table import Call, check_results

import tensord

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the layer needs x86")
BOTH = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)


@pytest.fixture
def rig(start_rig):
    rig = start_rig(disguise="flushes")
    assert "float32 subnormals by integers" in rig.info.devices[0].description
    return rig


@pytest.fixture
def session(rig):
    with rig.client.open() as opened, np.errstate(all="ignore"):
        yield opened


def near_the_bottom(rng, dtype, count):
    """Signed, from the least subnormal number to far enough above that one no longer counts."""
    info = np.finfo(dtype)
    exponents = rng.integers(info.minexp - info.nmant, info.minexp + info.nmant + 6, count)
    return np.ldexp(rng.uniform(-2, 2, count), exponents).astype(dtype)


@BOTH
def test_every_op_on_special_values(session, dtype):
    cross_section.test_every_elementwise_op_on_special_values(session, dtype)


@BOTH
def test_arithmetic_is_exact(session, dtype):
    rng = np.random.default_rng(0)
    x, y = near_the_bottom(rng, dtype, (2, 50_000))
    factors = np.ldexp(rng.integers(-64, 64, x.size), rng.integers(-40, 40, x.size)).astype(dtype)
    names = ["add", "subtract", "less", "maximum", "remainder", "floor_divide"]
    calls = [Call(name, [x, y]) for name in names] + [Call("floor", [x])]
    calls += [Call("multiply", [x, other]) for other in (factors, factors / 7)]
    calls += [Call("multiply", [np.sqrt(abs(x)), np.sqrt(abs(y))])]
    small = near_the_bottom(rng, FLOAT32, x.size).astype(dtype) * dtype.type(1.1)
    calls += [Call("astype", [small], {"dtype": to}) for to in FLOATS if to != dtype]
    check_results(session, calls)
    assert session.stats()["cpu_fallbacks"] == 0


def test_functions_take_and_give_them(session):
    rng = np.random.default_rng(0)
    x, y = near_the_bottom(rng, FLOAT32, (2, 2000))
    vanishing = rng.uniform(-110, -80, x.size).astype(FLOAT32)
    calls = [Call(name, [x]) for name in [*FUNCTIONS, "erf"]] + [Call("exp", [vanishing])]
    calls += [Call(name, [x, y]) for name in ["hypot", "atan2", "pow"]]
    calls += [Call("atan2", [x, -vanishing]), Call("pow", [np.full_like(x, 2.7), vanishing])]
    cross_section.check_fused(session, calls)


@BOTH
def test_so_do_sums_extremes_and_products(rig, dtype):
    whole = np.random.default_rng(0).integers(-1000, 1000, (70, 70))
    least = np.finfo(dtype).smallest_subnormal
    with rig.connect() as session:
        x = tensord.asarray(whole.astype(dtype) * least)
        results = [
            (x.sum(axis=0), whole.sum(axis=0)),
            (tensord.cumulative_sum(x, axis=1), whole.cumsum(axis=1)),
            (x.max(axis=1), whole.max(axis=1)),
            (x @ tensord.asarray((whole % 3).astype(dtype)), whole @ (whole % 3)),
        ]
        for result, units in results:
            np.testing.assert_array_equal(np.asarray(result), units.astype(dtype) * least)
        np.testing.assert_array_equal(np.asarray(x.argmin(axis=0)), whole.argmin(axis=0))
        assert session.stats()["cpu_fallbacks"] == 0
