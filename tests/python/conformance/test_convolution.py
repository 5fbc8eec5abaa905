import itertools
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from daemon.wire import BFLOAT16, MIB, pb

import tensord

from . import windows
from .gradients import call_op, check_gradients
from .layouts import LAYOUTS, broadcast
from .normwise import assert_close, compute, refusal
from .numerics import FLOAT16, FLOAT32, FLOAT64, FLOATS, assert_matches, round_to, sample
from .windows import value_and_gradients, whole_numbers

COVERS = GRADIENTS = ["conv2d"]


class Case(NamedTuple):
    x: tuple
    weight: tuple
    attributes: dict

    def __str__(self):
        return f"{self.x} {self.weight} {self.attributes}"


def case(x, outputs, taps, **attributes):
    weight = (outputs, x[1] // attributes.get("groups", 1), *windows.pair(taps))
    return Case(x, weight, attributes)


def random_cases(seed, count, channels=(1, 2, 3, 9, 20), longest=9):
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    for _ in range(count):
        taps, stride, dilation, padding = pair(1, 4), pair(1, 4), pair(1, 3), pair(0, 3)
        least = np.maximum((np.array(taps) - 1) * dilation + 1 - 2 * np.array(padding), 1)
        sides = (least + pair(0, longest)).tolist()
        groups, inputs, outputs = rng.choice(channels, 3).tolist()
        groups = groups if inputs * outputs < 10 else min(groups, 2)
        x = (int(rng.integers(1, 4)), groups * inputs, *sides)
        window = {"stride": stride, "padding": padding, "dilation": dilation}
        yield case(x, groups * outputs, taps, groups=groups, **window)


def check_exactly(case, dtype=FLOAT32, place=tensord.asarray):
    """The result and both gradients."""
    rng = np.random.default_rng(0)
    x, weight = (whole_numbers(rng, shape, dtype) for shape in case[:2])
    y = windows.conv2d(x, weight, **case.attributes)
    dy = whole_numbers(rng, y.shape, dtype)
    expected = [y, *windows.conv2d_gradients(x, weight, dy, **case.attributes)]
    actual = value_and_gradients("conv2d", [x, weight], dy, place, **case.attributes)
    for name, ours, right in zip(["y", "dx", "dweight"], actual, expected, strict=True):
        np.testing.assert_array_equal(
            ours, round_to(right, dtype), f"{name} of {case}", strict=True
        )


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "case",
    [
        case((3, 9, 7, 6), 10, 3, padding=1),
        case((2, 18, 9, 8), 20, (3, 2), stride=(2, 3), padding=(2, 1), dilation=(3, 2), groups=2),
        case((2, 40, 6, 7), 9, 1, stride=2),
        case((5, 6, 13, 11), 12, (3, 4), stride=(2, 1), padding=1, groups=6),
    ],
    ids=str,
)
def test_the_result_and_its_gradients(sdk, case):
    check_exactly(case)


@pytest.mark.sanitize
@pytest.mark.parametrize("channels", [(50, 100), (100, 50)], ids=str)
def test_channels_that_fill_the_larger_tiles_of_a_gpu(sdk, channels):
    inputs, outputs = channels
    check_exactly(case((5, inputs, 9, 10), outputs, (2, 1)))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_geometries(sdk, dtype):
    for case in random_cases(FLOATS.index(dtype), 30):
        check_exactly(case, dtype)


def test_gradients_of_strided_operands(sdk):
    for case in random_cases(5, 20):
        check_exactly(case, place=windows.backwards_and_transposed)


@pytest.mark.large
@pytest.mark.parametrize(
    "case",
    [
        case((64, 16, 8, 8), 32, 3, padding=1),
        case((2, 3, 150, 141), 64, 7, stride=2, padding=3),
        case((3, 130, 15, 14), 290, 3, padding=1),
        case((3, 300, 21, 20), 70, 1, stride=2),
        case((4, 37, 40, 35), 37, 3, padding=1, groups=37),
        case((2, 640, 9, 9), 64, 3, groups=32),
        case((2, 3, 70, 70), 40, 16, stride=16),
        case((1, 2, 1, 5000), 9, (1, 700)),
        case((1, 8, 40, 40), 8, 3, padding=30, dilation=30),
    ],
    ids=str,
)
def test_work_that_is_split_into_blocks(sdk, case):
    check_exactly(case)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_bias_and_every_pair_of_layouts(session, dtype):
    rng = np.random.default_rng(0)
    layouts = itertools.product(LAYOUTS, repeat=2)
    for case, (first, second) in zip(random_cases(6, 25), layouts, strict=True):
        x, weight = (sample(rng, dtype, shape) for shape in case[:2])
        bias = sample(rng, dtype, len(weight))
        operands = first(session, x), second(session, weight), first(session, bias)
        y = session.get(session.op("conv2d", *operands, **case.attributes))
        assert_close(y, windows.conv2d(x, weight, bias, **case.attributes), dtype, 4)


def test_broadcast_operands(session):
    rng = np.random.default_rng(0)
    for core in [(1, 9, 1, 3), (9, 1, 3, 1), (1, 1, 1, 1)]:
        x = np.broadcast_to(whole_numbers(rng, core, FLOAT32), (9, 9, 3, 3))
        y = compute(session, "conv2d", x, x, layout=broadcast, padding=1)
        np.testing.assert_array_equal(y, windows.conv2d(x, x, padding=1))


def test_one_image_needs_no_batch_axis_and_dtypes_are_promoted(session):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, np.uint8, (2, 5, 5)), sample(rng, FLOAT64, (3, 2, 2, 2))
    assert_close(compute(session, "conv2d", x, weight), windows.conv2d(x[None], weight)[0], FLOAT64)


@pytest.mark.parametrize(
    "case",
    [
        case((0, 2, 4, 4), 3, 3),
        case((2, 0, 4, 4), 3, 3),
        case((2, 2, 4, 4), 0, 3),
        case((2, 2, 0, 4), 3, 2, padding=1),
        case((1, 1, 1, 1), 1, 1),
        case((2, 9, 1, 1), 9, 5, padding=2, stride=3),
        case((1, 9, 2, 2), 9, 1, padding=2, stride=5),
    ],
    ids=str,
)
def test_empty_and_degenerate_shapes(sdk, case):
    check_exactly(case)


@pytest.mark.parametrize("channels", [1, 9])
def test_the_largest_attributes_cost_nothing(sdk, channels):
    most = 2**31 - 1
    rng = np.random.default_rng(0)
    x, weight = (whole_numbers(rng, (n, channels, 3, 3), FLOAT32) for n in (2, channels))
    dy = whole_numbers(rng, (2, channels, 1, 1), FLOAT32)
    window = dict.fromkeys(["stride", "padding", "dilation"], most)
    y, dx, dw = value_and_gradients("conv2d", [x, weight], dy, **window)
    # The middle tap is on the corner, and the others are on padding.
    corner, middle, dy = x[..., 0, 0], weight[..., 1, 1], dy[..., 0, 0]
    np.testing.assert_array_equal(y[..., 0, 0], corner @ middle.T)
    np.testing.assert_array_equal(
        dx, np.pad((dy @ middle)[..., None, None], 2 * [(0, 0)] + 2 * [(0, 2)])
    )
    np.testing.assert_array_equal(dw, windows.padded((dy.T @ corner)[..., None, None], 1))


@pytest.mark.parametrize("groups", [1, 10])
def test_a_nan_reaches_only_what_it_is_a_term_of(sdk, groups):
    rng = np.random.default_rng(0)
    window = {"stride": 2, "padding": 1, "groups": groups}
    shapes = (2, 10, 7, 7), (10, 10 // groups, 3, 3), (2, 10, 4, 4)
    x, weight, dy = (whole_numbers(rng, shape, FLOAT32) for shape in shapes)
    x[1, 9, 6, 6] = dy[0, 3, 1, 2] = np.nan
    expected = [
        windows.conv2d(x, weight, **window),
        *windows.conv2d_gradients(x, weight, dy, **window),
    ]
    actual = value_and_gradients("conv2d", [x, weight], dy, **window)
    for ours, right in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, right)


def check_against_differences(case, dtype, order):
    rng = np.random.default_rng(0)
    operands = [sample(rng, dtype, shape) for shape in (*case[:2], case.weight[:1])]
    # A product's second derivative is constant. A sine's is not.
    bend, bend_right = (tensord.sin, np.sin) if order == 2 else (tensord.positive, np.positive)
    check_gradients(
        lambda *arrays: bend(call_op("conv2d", *arrays, **case.attributes)[0]),
        lambda *arrays: bend_right(windows.conv2d(*arrays, **case.attributes)),
        *operands,
        order=order,
        context=str(case),
    )


def test_gradients_of_gradients_agree_with_finite_differences(sdk):
    strided = case((2, 4, 4, 3), 2, 2, stride=(2, 1), padding=1, dilation=(1, 2), groups=2)
    check_against_differences(strided, FLOAT64, 2)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_gradients_agree_with_finite_differences(sdk, dtype):
    for case in random_cases(7 + FLOATS.index(dtype), 2, channels=(1, 2, 8), longest=2):
        check_against_differences(case, dtype, 1)


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)
def test_16_bit_floats_add_up_in_float32(session, dtype):
    ones = np.ones((1, 512, 4, 4), dtype)
    assert compute(session, "conv2d", ones, ones).item() == 8192


@pytest.mark.large
def test_millions_of_terms_add_up_accurately(sdk):
    x, weight = np.full((4, 1, 1000, 1000), 0.1, "f"), np.ones((1, 1, 1, 1), "f")
    _, _, dw = value_and_gradients("conv2d", [x, weight], x)
    np.testing.assert_allclose(dw, 4e6 * float(x.flat[0]) ** 2, 1e-4)


@pytest.mark.parametrize(
    ("shapes", "attributes", "words"),
    [
        ([(4, 4), (1, 1, 2, 2)], {}, "x is float32[4,4]; it must be [batch, channels, height"),
        ([(1, 1, 4, 4), (2, 2)], {}, "weight is float32[2,2]; it must be [out channels"),
        ([(1, 1, 4, 4), (1, 1, 0, 2)], {}, "a height and a width of at least 1"),
        (
            [(1, 3, 4, 4), (5, 2, 2, 2)],
            {},
            "x has 3 channels, so the weight's second side must be 3",
        ),
        ([(1, 4, 4, 4), (6, 4, 2, 2)], {"groups": 2}, "in 2 groups, so the weight's second side"),
        (
            [(1, 3, 4, 4), (4, 1, 2, 2)],
            {"groups": 2},
            "3 channels of float32[1,3,4,4] do not divide",
        ),
        (
            [(1, 4, 4, 4), (5, 2, 2, 2)],
            {"groups": 2},
            "5 channels of float32[5,2,2,2] do not divide",
        ),
        ([(1, 1, 4, 4), (1, 1, 2, 2)], {"groups": 0}, "groups must be at least 1, not 0"),
        ([(1, 1, 4, 4), (2, 1, 2, 2), (3,)], {}, "bias is float32[3]; for the weight"),
        (
            [(1, 1, 4, 4), (1, 1, 2, 5)],
            {},
            "a 2x5 window does not fit float32[1,1,4,4], whose width",
        ),
        ([(1, 1, 4, 4), (1, 1, 3, 3)], {"dilation": 2}, "window with dilation 2 does not fit"),
        ([(1, 1, 0, 4), (1, 1, 1, 1)], {}, "whose height is 0"),
        ([(1, 1, 4, 4), (1, 1, 2, 2)], {"stride": 0}, "stride must be from 1 to 2147483647, not 0"),
        ([(1, 1, 4, 4), (1, 1, 2, 2)], {"padding": (1, -1)}, "padding must be from 0 to"),
        ([(1, 1, 4, 4), (1, 1, 2, 2)], {"dilation": 2**62}, "dilation must be from 1 to"),
        ([(1, 1, 4, 4), (1, 1, 2, 2)], {"stride": (1, 1, 1)}, "stride is [1,1,1]; it takes one"),
        ([(9, 9, 4, 4), (9, 9, 2, 2)], {"padding": 2**31 - 1}, "elements"),
    ],
)
def test_what_does_not_fit_is_named(session, shapes, attributes, words):
    operands = [np.ones(shape, "f") for shape in shapes]
    kind, message = refusal(session, "conv2d", *operands, **attributes)
    assert kind == pb.ERROR_KIND_VALUE
    assert words in message


@pytest.mark.sanitize
def test_memory_does_not_grow_with_the_window(start_confined):
    """Unfolded, the larger window would take over twice what the daemon may use."""
    daemon = start_confined("1MiB", "--threads", "1").daemon
    x = (1, 1, 32, 32)
    assert 4 * np.prod(x) * 23**2 > 2 * MIB
    with tensord.connect(daemon.address, token=daemon.token):
        for taps in (3, 23):
            check_exactly(case(x, 8, taps, padding=taps // 2))


@pytest.mark.parametrize("groups", [1, 24])
def test_bits_do_not_depend_on_which_thread_comes_first(start_client, groups):
    rng = np.random.default_rng(0)
    shapes = (12, 24, 16, 16), (24, 24 // groups, 3, 3), (12, 24, 16, 16)
    x, weight, dy = (sample(rng, FLOAT32, shape) for shape in shapes)

    def run(number):
        daemon = start_client("--threads", number, FAKE_CUDA_SEED=number).daemon
        with tensord.connect(daemon.address, token=daemon.token):
            return value_and_gradients("conv2d", [x, weight], dy, padding=1, groups=groups)

    for result, expected in zip(run(3), run(1), strict=True):
        assert_matches(result, expected)


@pytest.mark.long
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_agrees_with_pytorch(sdk, dtype):
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    draw = partial(sample, rng, dtype)
    for case in random_cases(20 + FLOATS.index(dtype), 60):
        operands = [draw(case.x), draw(case.weight), draw(case.weight[:1])]
        dy = draw(windows.conv2d(*operands, **case.attributes).shape)
        ours = value_and_gradients("conv2d", operands, dy, **case.attributes)
        theirs = windows.pytorchs_value_and_gradients("conv2d", operands, dy, **case.attributes)
        for actual, expected in zip(ours, theirs, strict=True):
            assert_close(actual, expected, dtype, 16 if dtype.itemsize > 2 else 2)
