"""The ops that build, rearrange, scan, sort and select."""

import itertools

import numpy as np
import pytest
from daemon.wire import DTYPE_CODES, Handle, make_op, pb

from .array_table import ARRAY_TABLE, ArrayCall
from .draw import Draw
from .layouts import LAYOUTS
from .numerics import DTYPES, INEXACT, assert_matches, is_tensor, sample, special_values
from .table import check, check_results
from .test_cross_section import gives_elements, nth

COVERS = [*ARRAY_TABLE]
SHAPES = [(), (1,), (67,), (4, 5), (2, 1, 9), (3, 2, 2, 3), (0,), (0, 3), (3, 0)]
SORTS = [
    {"descending": down, "stable": stable} for down in (False, True) for stable in (False, True)
]


def draw_calls(name, dtype, shapes):
    draw = Draw(f"{name} {dtype}")
    tensors = [draw.tensor(dtype, shape) for shape in shapes]
    return [ArrayCall(name, *ARRAY_TABLE[name].draw(draw, x)) for x in tensors]


@pytest.mark.sanitize
@pytest.mark.parametrize("name", ARRAY_TABLE)
def test_every_op(session, registry, name):
    """The ops take the dtypes and the layouts in turn."""
    number = COVERS.index(name)
    assert registry[name].result_count == ARRAY_TABLE[name].result_count
    calls = draw_calls(name, nth(DTYPES, number), [(5, 7), (6, 1)] * 20)
    check_results(session, [next(filter(gives_elements, calls))], nth(LAYOUTS, number))


@pytest.mark.parametrize("name", ARRAY_TABLE)
def test_every_dtype_and_shape(session, name):
    for dtype in DTYPES:
        passed = check(session, draw_calls(name, dtype, SHAPES * 2))
        assert passed or (name, dtype.name) == ("scatter_add", "bool")


@pytest.mark.parametrize("name", ARRAY_TABLE)
def test_operands_of_any_layout(session, name):
    for layout, dtype in zip(LAYOUTS[1:], map(np.dtype, ["u1", "f4", "i8", "c16"]), strict=True):
        assert check(session, draw_calls(name, dtype, [(9, 17), (3, 1, 5)] * 4), layout)


@pytest.mark.parametrize("name", ARRAY_TABLE)
def test_infer_claims_no_side_that_the_data_changes(client, name):
    for call in draw_calls(name, np.dtype("i2"), SHAPES * 6):
        if isinstance(expected := call.expect(), Exception):
            continue
        tensors = {Handle(i + 1): x for i, x in enumerate(call.operands) if is_tensor(x)}
        operands = [Handle(i + 1) if is_tensor(x) else x for i, x in enumerate(call.operands)]
        types = {
            key: {"dtype": DTYPE_CODES[x.dtype], "shape": x.shape} for key, x in tensors.items()
        }
        op = make_op(name, operands, **call.attributes)
        results = client.Infer(pb.InferRequest(op=op, types=types)).results
        for told, result in zip(results, expected, strict=True):
            sides = zip(told.shape, np.shape(getattr(result, "value", result)), strict=True)
            assert all(side in (-1, actual) for side, actual in sides), str(call)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_order_of_special_values(session, dtype):
    x = np.random.default_rng(0).permutation(np.tile(special_values(dtype), 3))
    ordered = ArrayCall("sort", [x]).expect()[0]
    calls = [ArrayCall(name, [x], options) for name in ("sort", "argsort") for options in SORTS]
    calls += [ArrayCall("searchsorted", [ordered, x], {"side": s}) for s in ("left", "right")]
    calls += [ArrayCall(name, [x]) for name in ("unique_counts", "unique_all")]
    check_results(session, [*calls, ArrayCall("isin", [x, x[:9].copy()])])


@pytest.mark.large
@pytest.mark.parametrize("shape", [(300_001,), (3, 70_001), (20_011, 7)], ids=str)
@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_long_rows_and_many_rows(session, dtype, shape):
    x = sample(np.random.default_rng(0), dtype, shape)
    calls = [ArrayCall(name, [x]) for name in ("nonzero", "unique_all")]
    for name, axis in itertools.product(["cumulative_sum", "argsort"], range(len(shape))):
        calls.append(ArrayCall(name, [x], {"axis": axis}))
    calls += [ArrayCall("sort", [x], {"stable": False}), ArrayCall("masked_select", [x, x > 0])]
    check_results(session, calls)


@pytest.mark.large
def test_a_running_sum_of_float32_does_not_stall(session):
    ones = session.op("ones", shape=20_000_000, dtype=np.float32)
    last = session.op("take", session.op("cumulative_sum", ones), -1)
    assert session.get(last) == 20_000_000


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_complex_product_does_not_overflow_where_no_running_product_does(session, dtype):
    x = np.array([0, *[2] * 3000], dtype)
    assert not session.get(session.op("cumulative_prod", x)).any()
    assert session.get(session.op("prod", x)) == 0
    assert np.isnan(session.get(session.op("prod", np.array([0, 1, np.inf], dtype))))
    far = np.array([1, 2.0**-100, 2.0**100, 2.0**60], dtype)
    assert session.get(session.op("prod", far)) == 2.0**60


def test_repeating_nothing_costs_nothing(session):
    repeated = session.op("repeat", np.ones((2, 0)), np.array([2**40, 1]), axis=0)
    assert session.run(describe=[repeated]).outputs[0].type.shape == [2**40 + 1, 0]


def test_a_few_elements_of_a_huge_view_cost_no_copy_of_it(session):
    row = session.op("arange", start=0, stop=10**6)
    view = session.op("transpose", session.op("broadcast_to", row, shape=[10**6, 10**6]))
    picked = session.op("gather", session.op("flip", view), np.array([0, 7]), np.array([[3], [-1]]))
    assert_matches(session.get(picked), np.array([[999_999, 999_992]] * 2))
    stray = session.op("gather", session.op("broadcast_to", 1, shape=[4, 4]), 0, np.array([4]))
    assert session.error(stray).kind == pb.ERROR_KIND_INDEX


def test_integers_that_promote_to_a_float_are_still_found_exactly(session):
    unsigned = np.array([2**63, 2**64 - 1, 2**62 + 1, 5], np.uint64)
    signed = np.array([-(2**63), -1, 2**62, 5], np.int64)
    pairs = [(unsigned, signed), (signed, unsigned), (signed.astype("i1"), 300), (unsigned, -1)]
    check_results(session, [ArrayCall("isin", pair) for pair in pairs])


@pytest.mark.parametrize("dtype", INEXACT, ids=str)
def test_linspace_has_exact_ends(session, dtype):
    x = session.get(session.op("linspace", start=0.1, stop=0.7, num=7, dtype=dtype))
    assert_matches(x[[0, -1]], np.array([0.1, 0.7]).astype(dtype))


def test_linspace_over_a_span_that_overflows(session):
    x = session.op("linspace", start=-1.5e308, stop=1.5e308, num=3, dtype=np.float64)
    assert_matches(session.get(x), np.array([-1.5e308, 0, 1.5e308]))


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "words"),
    [
        ("repeat", [np.ones(2), np.array([1, -3])], {}, "cannot repeat -3 times"),
        ("repeat", [np.ones(2), np.array([2**62, 2**62])], {}, "too large"),
        ("repeat", [np.ones(2), np.array([2**63, 1], np.uint64)], {}, "too large"),
        ("repeat", [np.ones(4), 2**62], {}, "too large"),
        ("tile", [np.ones((4, 4))], {"repetitions": [2**62, 2**62]}, "too large"),
        ("unstack", [np.ones(5000)], {}, "at most 4096 results"),
        ("diff", [np.ones(3)], {"n": 2**40}, "n must be from 0 to 4096"),
        ("searchsorted", [np.ones(2), 1], {"side": "middle"}, "one of left, right"),
        ("linspace", [], {"start": 0, "stop": 1, "num": -1}, "negative"),
        ("cumulative_sum", [np.ones((2, 2))], {}, "say which"),
    ],
)
def test_what_cannot_be_done_is_refused(session, name, operands, attributes, words):
    error = session.error(session.op(name, *operands, **attributes))
    assert error.kind == pb.ERROR_KIND_VALUE
    assert words in error.message
