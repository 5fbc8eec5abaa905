"""The products and norms of the linalg family, against NumPy."""

import itertools

import numpy as np
import pytest
from daemon.wire import pb

from .layouts import LAYOUTS, broadcast
from .normwise import STANDARD, assert_close, compute, inexact, noise, precise, refusal
from .numerics import DTYPES, FLOAT16, FLOAT32, FLOAT64, assert_matches, part_of
from .oracle import NUMBERS

COVERS = [
    *["tensordot", "vecdot", "cross", "outer", "matrix_power", "matrix_transpose", "diagonal"],
    *["trace", "vector_norm", "matrix_norm"],
]
STACKS = [(1, 1), (4, 4), (3, 5), (5, 3), (2, 1, 3, 4), (0, 3), (3, 0), (0, 2, 2)]
PRODUCTS = [
    ("tensordot", (3, 4, 5), (4, 5, 2), {}),
    ("tensordot", (3, 4), (4,), {"axes": 1}),
    ("tensordot", (3, 2), (4,), {"axes": 0}),
    ("tensordot", (), (), {"axes": 0}),
    ("tensordot", (3, 0), (0, 2), {"axes": 1}),
    ("tensordot", (3, 4, 5), (2, 5, 3), {"axes1": [-1, 0], "axes2": [1, 2]}),
    ("tensordot", (3,), (2,), {"axes1": [], "axes2": []}),
    ("vecdot", (7,), (7,), {}),
    ("vecdot", (2, 1, 7), (3, 7), {}),
    ("vecdot", (2, 7, 1), (7, 3), {"axis": -2}),
    ("vecdot", (7, 2), (7, 4, 2), {"axis": 0}),
    ("vecdot", (3, 0), (0,), {}),
    ("cross", (3,), (3,), {}),
    ("cross", (4, 1, 3), (5, 3), {}),
    ("cross", (2, 3, 4), (3, 1), {"axis": -2}),
    ("cross", (0, 3), (3,), {}),
    ("outer", (4,), (3,), {}),
    ("outer", (0,), (3,), {}),
]


def check_product(session, name, x1, x2, attributes, **options):
    actual = compute(session, name, x1, x2, **attributes, **options)
    if "axes1" in attributes:
        attributes = {"axes": (attributes["axes1"], attributes["axes2"])}
    oracle = getattr(np.linalg, name)
    if x1.dtype.kind in "iu":
        assert_matches(actual, np.asarray(oracle(x1, x2, **attributes)))
    else:
        assert_close(actual, oracle(precise(x1), precise(x2), **attributes), x1.dtype, 8)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_products(session, dtype):
    for name, left, right, attributes in PRODUCTS:
        check_product(session, name, noise(dtype, left), noise(dtype, right, 1), attributes)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_products_of_any_layout(session, layout):
    for (name, left, right, attributes), dtype in zip(PRODUCTS, itertools.cycle(STANDARD)):
        x1, x2 = noise(dtype, left), noise(dtype, right, 1)
        if x1.size > 1 and x2.size > 1:
            check_product(session, name, x1, x2, attributes, layout=layout)


@pytest.mark.parametrize("name", ["tensordot", "vecdot", "cross"])
def test_products_of_broadcast_operands(session, name):
    x1, x2 = (np.broadcast_to(noise(FLOAT64, core), (3, 3, 3)) for core in [(3, 1, 3), (1, 3, 1)])
    check_product(session, name, x1, x2, {}, layout=broadcast)


@pytest.mark.sanitize
def test_vecdot_conjugates_the_first_operand(session):
    assert compute(session, "vecdot", np.array([1j, 2j, 3j]), np.array([1, 2j, 3])) == 4 - 10j


def test_vecdot_adds_16_bit_floats_up_in_float32(session):
    x1, x2 = np.array([300, 300, 1], FLOAT16), np.array([300, -300, 1], FLOAT16)
    assert_matches(compute(session, "vecdot", x1, x2), np.array(1, FLOAT16))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_transposes_and_diagonals(session, dtype):
    for shape, layout in zip(STACKS, itertools.cycle(LAYOUTS)):
        x = noise(dtype, shape)
        layout = layout if x.size else LAYOUTS[0]
        assert_matches(compute(session, "matrix_transpose", x, layout=layout), x.mT.copy())
        for offset in (0, 1, -2, 4, -5):
            diagonal = np.linalg.diagonal(x, offset=offset).copy()
            assert_matches(compute(session, "diagonal", x, offset=offset, layout=layout), diagonal)
            trace = compute(session, "trace", x, offset=offset, layout=layout)
            if dtype.kind in "biu":
                assert_matches(trace, np.asarray(diagonal.sum(-1)))
            else:
                assert_close(trace, precise(diagonal).sum(-1), dtype, 1)


@pytest.mark.parametrize("offset", [-(2**63), 2**63 - 1])
def test_a_diagonal_far_outside_is_empty(session, offset):
    assert compute(session, "diagonal", np.ones((2, 3, 3)), offset=offset).shape == (2, 0)


@pytest.mark.sanitize
def test_trace_adds_up_in_the_dtype_given(session):
    x = np.full((3, 3), 100, "int8")
    assert_matches(compute(session, "trace", x, dtype=FLOAT32), np.array(300, FLOAT32))


@pytest.mark.falls_back
@pytest.mark.parametrize("dtype", [*STANDARD, FLOAT16, np.dtype("int32")], ids=str)
def test_matrix_power(session, dtype):
    for shape, n in itertools.product([(3, 3), (2, 3, 3), (0, 0)], [0, 1, 2, 5, 6, -1, -3]):
        x = (precise(noise(dtype, shape)) / 4 + 2 * np.eye(shape[-1])).astype(dtype)
        actual = compute(session, "matrix_power", x, n=n)
        if dtype.kind == "i" and n >= 0:
            assert_matches(actual, np.linalg.matrix_power(x, n).copy())
        else:
            assert_close(actual, np.linalg.matrix_power(precise(x), n), inexact(dtype))


@pytest.mark.falls_back
@pytest.mark.parametrize("n", [2**63 - 1, -(2**63)])
def test_the_greatest_powers(session, n):
    turn = np.array([[0.0, -1], [1, 0]])
    expected = np.linalg.matrix_power(turn, n % 4)
    np.testing.assert_array_equal(compute(session, "matrix_power", turn, n=n), expected)


@pytest.mark.parametrize("dtype", [*STANDARD, FLOAT16, np.dtype("int8"), np.dtype("?")], ids=str)
def test_vector_norm(session, dtype):
    x = noise(dtype, (3, 4, 5))
    x[0, 0, 0] = 0
    choices = [{}, {"axis": 1}, {"axis": (2, 0), "keepdims": True}, {"axis": ()}]
    orders = [2, 1, 0, -1, -2, 3, 0.5, np.inf, -np.inf]
    layouts = itertools.cycle(LAYOUTS)
    for attributes, order in itertools.product(choices, orders):
        actual = compute(session, "vector_norm", x, ord=order, layout=next(layouts), **attributes)
        expected = np.linalg.vector_norm(precise(x), ord=order, **attributes)
        assert_close(actual, expected, part_of(inexact(dtype)), 8)


@pytest.mark.falls_back
@pytest.mark.parametrize("dtype", [*STANDARD, FLOAT16, np.dtype("int8")], ids=str)
def test_matrix_norm(session, dtype):
    orders = ["fro", "nuc", 1, 2, np.inf, -1, -2, -np.inf]
    keeps = itertools.cycle([False, True, True])
    for shape, order in itertools.product(STACKS, orders):
        x, keepdims = noise(dtype, shape), next(keeps)
        try:
            expected = np.linalg.matrix_norm(precise(x), ord=order, keepdims=keepdims)
        except ValueError:
            assert refusal(session, "matrix_norm", x, ord=str(order))[0] == pb.ERROR_KIND_VALUE
        else:
            actual = compute(session, "matrix_norm", x, ord=str(order), keepdims=keepdims)
            assert_close(actual, expected, part_of(inexact(dtype)))


def test_norms_of_special_values(session):
    for values, order in itertools.product(
        [[1, np.inf], [1, np.nan], [0.0, 0], []], [2, 1, 0, -1, 3, np.inf]
    ):
        x = np.array(values)
        expected = np.linalg.vector_norm(x, ord=order)
        assert_close(compute(session, "vector_norm", x, ord=order), expected, FLOAT64)


@pytest.mark.sanitize
@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_the_squares_of_float32_stay_in_range(session, scale):
    x = np.array([3 * scale, 4 * scale], FLOAT32)
    assert_close(compute(session, "vector_norm", x), 5 * scale, FLOAT32, 2)


@pytest.mark.parametrize(
    ("name", "shapes", "attributes", "kind", "words"),
    [
        ("tensordot", [(2, 3), (2, 3)], {"axes": 1}, "VALUE", "sides [3] of float64[2,3]"),
        ("tensordot", [(2,), (2, 2)], {}, "VALUE", "from 0 to 1"),
        ("tensordot", [(2,), (2,)], {"axes": -1}, "VALUE", "from 0 to 1"),
        ("tensordot", [(2,), (2,)], {"axes1": [0]}, "TYPE", "together"),
        ("tensordot", [(2,), (2,)], {"axes1": [0], "axes2": [1]}, "AXIS", "axis 1"),
        ("tensordot", [(2, 2), (2, 2)], {"axes1": [0, 0], "axes2": [0, 1]}, "VALUE", "twice"),
        ("vecdot", [(1,), (3,)], {}, "VALUE", "1 and 3 elements"),
        ("vecdot", [(2, 3), (4, 3)], {}, "VALUE", "cannot broadcast"),
        ("vecdot", [(), (3,)], {}, "AXIS", "axis -1"),
        ("cross", [(2,), (3,)], {}, "VALUE", "both need 3"),
        ("outer", [(2, 2), (2,)], {}, "VALUE", "two vectors"),
        ("matrix_power", [(2, 3)], {"n": 1}, "LINALG", "square"),
        ("matrix_transpose", [(3,)], {}, "LINALG", "needs a matrix"),
        ("trace", [()], {}, "LINALG", "needs a matrix"),
        ("matrix_norm", [(2, 2)], {"ord": "3"}, "VALUE", "one of fro, nuc"),
        ("vector_norm", [(0,)], {"ord": -np.inf}, "VALUE", "empty"),
    ],
)
def test_refusals(session, name, shapes, attributes, kind, words):
    found, message = refusal(session, name, *map(np.ones, shapes), **attributes)
    assert found == getattr(pb, f"ERROR_KIND_{kind}")
    assert words in message
