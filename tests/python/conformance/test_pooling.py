from functools import partial

import numpy as np
import pytest
from daemon.wire import pb

import tensord

from . import windows
from .gradients import call_op, check_gradients
from .layouts import LAYOUTS
from .normwise import assert_close, compute, refusal
from .numerics import FLOAT32, FLOAT64, FLOATS, finfo, sample
from .windows import value_and_gradients, whole_numbers

COVERS = GRADIENTS = ["max_pool2d", "avg_pool2d"]

pytestmark = pytest.mark.parametrize("name", COVERS)


def random_cases(seed, count):
    """The shape of x, and the attributes."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        taps = rng.integers(1, 7, 2)
        padding = rng.integers(0, taps // 2 + 1)
        sides = np.maximum(taps - 2 * padding, 1) + rng.integers(0, 8, 2)
        window = {"kernel_size": tuple(taps.tolist()), "padding": tuple(padding.tolist())}
        if rng.random() < 0.8:
            window["stride"] = tuple(rng.integers(1, 5, 2).tolist())
        yield (*rng.integers(1, 5, 2).tolist(), *sides.tolist()), window


def check_pooling(name, x, place=tensord.asarray, **window):
    y = getattr(windows, name)(x, **window)
    dy = whole_numbers(np.random.default_rng(0), y.shape, x.dtype)
    expected = [y, windows.pool2d_gradient(name, x, dy, **window)]
    actual = value_and_gradients(name, [x], dy, place, **window)
    for ours, right in zip(actual, expected, strict=True):
        assert_close(ours, right, x.dtype, 0 if name == "max_pool2d" else 8)


@pytest.mark.sanitize
def test_the_result_and_its_gradient(sdk, name):
    """With so few values, most windows have several greatest."""
    x = whole_numbers(np.random.default_rng(0), (3, 3, 7, 140), FLOAT32)
    check_pooling(name, x, kernel_size=2)
    check_pooling(name, x, kernel_size=(3, 9), stride=(2, 4), padding=(1, 3))
    check_pooling(name, x, kernel_size=(2, 140), stride=(3, 1))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_geometries(sdk, name, dtype):
    rng = np.random.default_rng(0)
    for shape, window in random_cases(FLOATS.index(dtype), 15):
        check_pooling(name, whole_numbers(rng, shape, dtype), **window)


def test_operands_of_any_layout(session, sdk, name):
    rng = np.random.default_rng(0)
    for (shape, window), layout in zip(random_cases(5, len(LAYOUTS)), LAYOUTS, strict=True):
        x = sample(rng, FLOAT32, shape)
        for images in (x, x[0]):
            y = compute(session, name, images, layout=layout, **window)
            assert_close(y, getattr(windows, name)(images, **window), FLOAT32, 1)
        check_pooling(name, x, windows.backwards_and_transposed, **window)


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((64, 33, 8, 8), {"kernel_size": 2}),
        ((1, 3, 150, 201), {"kernel_size": 3, "stride": 2, "padding": 1}),
        ((1, 9, 70, 70), {"kernel_size": (30, 21), "stride": (20, 7), "padding": 9}),
    ],
    ids=str,
)
def test_work_that_is_split_into_tasks(sdk, name, shape, window):
    check_pooling(name, whole_numbers(np.random.default_rng(0), shape, FLOAT32, 50), **window)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_nan_and_infinities(sdk, name, dtype):
    rng = np.random.default_rng(0)
    x = rng.choice([np.nan, np.inf, -np.inf, 1], (2, 5, 8, 12), p=[0.05, 0.05, 0.8, 0.1])
    check_pooling(name, x.astype(dtype), kernel_size=(2, 5), stride=2, padding=1)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_the_greatest_numbers_do_not_overflow(session, name, dtype):
    x = np.full((1, 4, 4), finfo(dtype).max, dtype)
    np.testing.assert_array_equal(compute(session, name, x, kernel_size=4), x[:, :1, :1])


@pytest.mark.parametrize("shape", [(0, 2, 4, 4), (2, 0, 4, 4), (1, 1, 1, 1)], ids=str)
def test_empty_and_degenerate_shapes(sdk, name, shape):
    check_pooling(name, np.ones(shape, "f"), kernel_size=2, padding=1)


def test_the_largest_window_costs_nothing(session, name):
    most, x = 2**31 - 1, np.full((1, 3, 3), 5.0)
    y = compute(session, name, x, kernel_size=most, padding=most // 2)
    assert y.item() == pytest.approx(5 if name == "max_pool2d" else 45 / most**2, 1e-12, 0)


def check_against_differences(name, shape, window, dtype, order):
    # No two are near each other.
    size = np.prod(shape)
    x = (np.random.default_rng(0).permutation(size).reshape(shape) / 32 - 1).astype(dtype)
    bend, bend_right = (tensord.sin, np.sin) if order == 2 else (tensord.positive, np.positive)
    check_gradients(
        lambda array: bend(call_op(name, array, **window)[0]),
        lambda array: bend_right(getattr(windows, name)(array, **window)),
        x,
        order=order,
    )


OVERLAPPING = (1, 2, 5, 6), {"kernel_size": (3, 2), "stride": (2, 1), "padding": 1}


def test_gradients_of_gradients_agree_with_finite_differences(sdk, name):
    check_against_differences(name, *OVERLAPPING, FLOAT64, 2)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_gradients_agree_with_finite_differences(sdk, name, dtype):
    check_against_differences(name, *OVERLAPPING, dtype, 1)


@pytest.mark.parametrize(
    ("shape", "window", "words"),
    [
        ((4, 4), {"kernel_size": 2}, "x is float32[4,4]; it must be [batch, channels, height"),
        ((1, 0, 4), {"kernel_size": 2, "padding": 1}, "its height and width must be at least 1"),
        (
            (1, 4, 4),
            {"kernel_size": (5, 2)},
            "a 5x2 window does not fit float32[1,4,4], whose heig",
        ),
        ((1, 4, 4), {"kernel_size": 0}, "kernel_size must be from 1 to"),
        ((1, 4, 4), {"kernel_size": 2, "stride": (1, 0)}, "stride must be from 1 to"),
        (
            (1, 4, 4),
            {"kernel_size": 3, "padding": 2},
            "of 2 is more than half the kernel_size of 3",
        ),
        ((1, 4, 4), {"kernel_size": ()}, "kernel_size is []; it takes one number"),
    ],
)
def test_what_does_not_fit_is_named(session, name, shape, window, words):
    kind, message = refusal(session, name, np.ones(shape, "f"), **window)
    assert kind == pb.ERROR_KIND_VALUE
    assert words in message


@pytest.mark.long
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_agrees_with_pytorch(sdk, name, dtype):
    pytest.importorskip("torch")
    draw = partial(sample, np.random.default_rng(0), dtype)
    for shape, window in random_cases(20 + FLOATS.index(dtype), 60):
        # Rounded, so that some are equal.
        x = np.round(draw(shape) * 2).astype(dtype)
        dy = draw(getattr(windows, name)(x, **window).shape)
        ours = value_and_gradients(name, [x], dy, **window)
        theirs = windows.pytorchs_value_and_gradients(name, [x], dy, **window)
        for actual, expected in zip(ours, theirs, strict=True):
            assert_close(actual, expected, dtype, 16 if dtype.itemsize > 2 else 2)
