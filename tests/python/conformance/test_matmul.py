import itertools

import numpy as np
import pytest

from .layouts import LAYOUTS, broadcast
from .numerics import FLOAT16, FLOAT32, FLOAT64, assert_matches, sample
from .oracle import NUMBERS
from .table import Call, check, check_results

SHAPES = [
    *[((5,), (5,)), ((5,), (5, 3)), ((3, 5), (5,)), ((2, 3, 5), (5,)), ((5,), (2, 5, 3))],
    *[((1, 1), (1, 1)), ((7, 1), (1, 9)), ((1, 70), (70, 1)), ((1, 33), (33, 65))],
    *[((65, 33), (33, 1)), ((17, 31), (31, 33)), ((4, 6, 5), (5, 7)), ((6, 5), (4, 5, 7))],
    *[((4, 1, 5), (5, 7)), ((2, 1, 3, 5), (4, 5, 2)), ((2, 3, 4, 5), (2, 1, 5, 6))],
]
EMPTY = [((3, 0), (0, 4)), ((0,), (0,)), ((0, 3), (3, 4)), ((2, 3), (3, 0)), ((0, 2, 3), (3, 2))]


def products(dtype, shapes, special=0.0):
    rng = np.random.default_rng(0)
    return [Call("matmul", [sample(rng, dtype, s, special) for s in pair]) for pair in shapes]


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_vectors_batches_and_empty_sides(session, dtype):
    check_results(session, products(dtype, SHAPES + EMPTY) + products(dtype, SHAPES, special=0.05))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
def test_every_pair_of_layouts(session, dtype):
    for pair in itertools.product(LAYOUTS, repeat=2):
        layouts = itertools.cycle(pair)
        check_results(session, products(dtype, SHAPES), lambda s, x, each=layouts: next(each)(s, x))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_broadcast_operands(session, dtype):
    rng = np.random.default_rng(0)
    cores = itertools.product([1, 3], [1, 6], [1, 6])
    operands = [np.broadcast_to(sample(rng, dtype, core), (3, 6, 6)) for core in cores]
    pairs = itertools.product(operands, repeat=2)
    check_results(session, [Call("matmul", pair) for pair in pairs], broadcast)


def test_sides_that_do_not_fit_are_refused(session):
    shapes = [((2, 3), (2, 3)), ((3,), (4,)), ((2, 2, 3), (3, 3, 2)), ((), (3,))]
    assert not check(session, products("float32", shapes))


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_zero_times_infinity_is_nan_in_products_of_any_size(session, dtype):
    for m, n in [(1, 1), (1, 40), (40, 1), (40, 40)]:
        zeros, infinite = np.zeros((m, 9), dtype), np.full((9, n), np.inf, dtype)
        calls = [Call("matmul", [zeros, infinite]), Call("matmul", [infinite.T, zeros.T])]
        check_results(session, calls)


def test_16_bit_floats_add_up_in_float32(session):
    ones = np.ones(5000, FLOAT16)
    assert session.get(session.op("matmul", ones, ones)) == 5000


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((523, 301), (301, 515)),
        ((1100, 20), (20, 1090)),
        ((1, 700), (700, 2100)),
        ((2100, 700), (700,)),
        ((3, 40_000), (40_000, 2)),
        ((5, 210, 100), (100, 230)),
        ((3000, 4, 6), (3000, 6, 3)),
    ],
    ids=str,
)
def test_products_that_are_split_into_blocks(session, shapes, dtype):
    # Small whole numbers add up exactly in any order.
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(FLOAT64) for shape in shapes)
    for layout in LAYOUTS[:2]:
        product = session.op("matmul", *(layout(session, x.astype(dtype)) for x in (a, b)))
        np.testing.assert_array_equal(session.get(product), (a @ b).astype(dtype), strict=True)


def test_float32_keeps_all_its_digits(session):
    """A back end that rounded operands to TF32 or bfloat16 would not."""
    x = sample(np.random.default_rng(0), FLOAT32, (256, 256))
    assert_matches(session.get(session.op("matmul", x, np.eye(256, dtype=FLOAT32))), x)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 3), (3, 1), (2, 2)])
def test_millions_of_terms_add_up_accurately(session, m, n):
    k, tenth = 4_000_001, np.float32(0.1)
    a, b = (session.op("full", shape=shape, fill_value=0.1) for shape in ([m, k], [k, n]))
    np.testing.assert_allclose(session.get(session.op("matmul", a, b)), k * float(tenth) ** 2, 1e-4)
