"""The fft family, against NumPy in double precision."""

import itertools

import numpy as np
import pytest
from daemon.wire import BFLOAT16, pb

from .layouts import LAYOUTS, broadcast
from .normwise import STANDARD, assert_close, complex_of, compute, inexact, noise, precise, refusal
from .numerics import (
    COMPLEX128,
    DTYPES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    assert_matches,
    part_of,
)

pytestmark = pytest.mark.falls_back

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = ["fftn", "ifftn", "rfftn", "irfftn"]
COVERS = [*ONE_AXIS, *MANY_AXES, "fftfreq", "rfftfreq", "fftshift", "ifftshift"]
TAKE_REAL = {"rfft", "ihfft", "rfftn"}
GIVE_REAL = {"irfft", "hfft", "irfftn"}
NORMS = ["backward", "ortho", "forward"]


def taken(name, dtypes=STANDARD):
    return [dtype for dtype in dtypes if dtype.kind != "c" or name not in TAKE_REAL]


def check(session, name, x, layout=LAYOUTS[0], **attributes):
    actual = compute(session, name, x, layout=layout, **attributes)
    dtype = part_of(inexact(x.dtype)) if name in GIVE_REAL else complex_of(x.dtype)
    # Single precision is rounded once for each axis. Double is compared with NumPy's own rounding.
    epsilons = 16 if complex_of(x.dtype) == COMPLEX128 else 2
    assert_close(actual, getattr(np.fft, name)(precise(x), **attributes), dtype, epsilons)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_every_short_length(session, name):
    for n, dtype in zip(range(1, 131), itertools.cycle(taken(name)[::-1][:3])):
        check(session, name, noise(dtype, (2, n)), n=n)


@pytest.mark.parametrize(
    "n",
    [
        *[8192, 7 * 11 * 13, 31 * 31 * 4],  # Fits the cache.
        *[2**17, 3**10, 2 * 3 * 5 * 7 * 11 * 31],  # Is split.
        *[37 * 4, 4099, 2 * 65537, 257 * 263],  # Has a large prime factor.
    ],
)
def test_each_method_is_accurate(session, n):
    for name, dtype in [("fft", COMPLEX128), ("rfft", FLOAT64), ("irfft", COMPLEX128)]:
        check(session, name, noise(dtype, (2, n)), n=n)
    check(session, "ifft", noise(FLOAT32, n))


@pytest.mark.long
@pytest.mark.parametrize("n", [2**22, 2**22 + 15, 10**7])
def test_millions_of_points(session, n):
    check(session, "rfft", noise(FLOAT64, n))


@pytest.mark.parametrize("name", ONE_AXIS)
def test_lengths_axes_and_norms(session, name):
    layouts, dtypes = itertools.cycle(LAYOUTS), itertools.cycle(taken(name))
    for axis, n, norm in itertools.product([0, 1, -1], [None, 1, 4, 9, 14], NORMS):
        x = noise(next(dtypes), (6, 3, 7))
        check(session, name, x, next(layouts), axis=axis, norm=norm, **({"n": n} if n else {}))


@pytest.mark.parametrize("name", MANY_AXES)
def test_several_axes(session, name):
    choices = [{}, {"axes": [2, 0]}, {"axes": [-2]}, {"axes": [0, 1], "s": [9, 3]}]
    choices += [{"axes": [2, 1, 0], "s": [-1, 8, -1]}]
    layouts, dtypes = itertools.cycle(LAYOUTS), itertools.cycle(taken(name))
    for attributes, norm in itertools.product(choices, NORMS):
        check(session, name, noise(next(dtypes), (6, 4, 7)), next(layouts), norm=norm, **attributes)


def test_lengths_without_axes_are_of_the_last_axes(session):
    x = noise(FLOAT64, (2, 3, 4))
    expected = np.fft.fftn(x, [5, 2], [1, 2])
    assert_close(compute(session, "fftn", x, s=[5, 2]), expected, COMPLEX128)


@pytest.mark.parametrize("name", ONE_AXIS + MANY_AXES)
def test_other_dtypes_and_broadcast_rows(session, name):
    for dtype in (FLOAT16, BFLOAT16, "int8", "uint64", bool):
        check(session, name, noise(dtype, (3, 8)))
    for core in [(1, 8), (3, 1)]:
        check(session, name, np.broadcast_to(noise(FLOAT64, core), (3, 8)), broadcast)


@pytest.mark.parametrize("name", ONE_AXIS)
def test_empty_tensors(session, name):
    check(session, name, np.zeros((0, 4)))
    assert not compute(session, name, np.zeros((2, 0)), n=6).any()


@pytest.mark.sanitize
def test_a_gpu_session_falls_back_and_counts_it(session, device):
    with session.counting() as growth:
        check(session, "rfft", noise(FLOAT32, (3, 10)), n=12, norm="ortho")
    assert growth["cpu_fallbacks"] == device.is_gpu


@pytest.mark.parametrize("n", [16, 15, 37])
def test_a_nan_stays_in_its_row(session, n):
    x = noise(FLOAT64, (3, n))
    x[1, 2] = np.nan
    actual = compute(session, "rfft", x)
    assert np.isnan(actual[1]).all()
    assert_close(actual[::2], np.fft.rfft(x[::2]), COMPLEX128)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(session, name):
    oracle = getattr(np.fft, name)
    for n in (1, 2, 7, 8):
        assert_matches(compute(session, name, n=n), oracle(n).astype(FLOAT32))
        assert_matches(compute(session, name, n=n, d=0.3, dtype=FLOAT64), oracle(n, 0.3))


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts(session, name):
    choices = itertools.cycle([{}, {"axes": 1}, {"axes": [-1, 0]}])
    shapes = itertools.cycle([(5, 4, 3), (1, 7), (2, 0), (3, 3)])
    for dtype in DTYPES:
        x, attributes = noise(dtype, next(shapes)), next(choices)
        expected = getattr(np.fft, name)(x, **attributes)
        assert_matches(compute(session, name, x, **attributes), expected)


@pytest.mark.parametrize(
    ("name", "x", "attributes", "kind", "words"),
    [
        ("fft", np.ones(4), {"n": 0}, "VALUE", "cannot transform 0 points on axis 0"),
        ("fft", np.ones(4), {"n": 2**30 + 1}, "VALUE", "from 1 to 1073741824"),
        ("fft", np.ones(0), {}, "VALUE", "cannot transform 0 points"),
        ("irfft", np.ones(1), {}, "VALUE", "cannot transform 0 points"),
        ("fft", np.ones(()), {}, "AXIS", "axis -1"),
        ("fft", np.ones(4), {"norm": "none"}, "VALUE", "one of backward, ortho, forward"),
        ("rfft", np.ones(4, complex), {}, "TYPE", "complex128"),
        ("fftn", np.ones(4), {"s": [2, 2]}, "VALUE", "one length for each"),
        ("fftn", np.ones(4), {"axes": [0, -1]}, "VALUE", "twice"),
        ("rfftn", np.ones(4), {"axes": []}, "AXIS", "at least one axis"),
        ("fftfreq", None, {"n": 0}, "VALUE", "at least 1"),
        ("fftfreq", None, {"n": 4, "d": 0}, "VALUE", "must not be 0"),
        ("rfftfreq", None, {"n": 4, "dtype": np.dtype("int32")}, "TYPE", "must be floating"),
    ],
)
def test_refusals(session, name, x, attributes, kind, words):
    found, message = refusal(session, name, *([] if x is None else [x]), **attributes)
    assert found == getattr(pb, f"ERROR_KIND_{kind}")
    assert words in message
