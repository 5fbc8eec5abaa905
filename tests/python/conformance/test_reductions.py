"""Reductions and softmax, on both sides of every size at which a back end changes its method."""

import itertools

import numpy as np
import pytest

from .layouts import LAYOUTS, broadcast
from .numerics import COMPLEXES, DTYPES, FLOAT32, FLOAT64, FLOATS, assert_matches, sample
from .table import Call, check_results

REDUCTIONS = ["sum", "mean", "var", "std", "min", "max", "argmin", "argmax"]
EXTREMES = REDUCTIONS[4:]
# Vector widths, tiles, bands of rows, and the longest row that a kernel holds whole.
LENGTHS = [1, 2, 7, 8, 9, 15, 16, 17, 63, 64, 65, 511, 512, 513, 1023, 1024, 1025, 2047, 2048]
LENGTHS += [2049, 4097, 16383, 16384, 16385]


def axis_subsets(rank):
    return [axes for n in range(rank + 1) for axes in itertools.combinations(range(rank), n)]


def on_axes(x, subsets, names=REDUCTIONS):
    return [Call(name, [x], {"axis": axes}) for name in names for axes in subsets]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_subset_of_axes(session, layout):
    rng = np.random.default_rng(0)
    for dtype in DTYPES:
        x = sample(rng, dtype, (3, 9, 2, 10), special=0.003)
        names = REDUCTIONS[:4] if dtype in COMPLEXES else REDUCTIONS
        check_results(session, on_axes(x, axis_subsets(4), names), layout)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_broadcast_inputs(session, dtype):
    rng, shape = np.random.default_rng(0), (9, 3, 300)
    for repeated in axis_subsets(3):
        core = sample(rng, dtype, [1 if i in repeated else side for i, side in enumerate(shape)])
        check_results(session, on_axes(np.broadcast_to(core, shape), axis_subsets(3)), broadcast)


@pytest.mark.parametrize("length", LENGTHS)
def test_lengths_at_the_boundaries(session, length):
    rng = np.random.default_rng(length)
    cases = itertools.product([1, 3, 9], ["float32", "float64", "int8"])
    for (other, dtype), layout in zip(cases, itertools.cycle(LAYOUTS)):
        x = sample(rng, dtype, (other, length))
        calls = on_axes(x, [(0,), (1,), (0, 1)], ["sum", "var", "max", "argmin"])
        calls += [Call("softmax", [x], {"axis": axis}) for axis in (0, 1) if x.dtype in FLOATS]
        check_results(session, calls, layout)


@pytest.mark.parametrize(
    "shape", [(1_200_001,), (3, 400_003), (150_001, 8), (1025, 1030), (20, 3000, 19)], ids=str
)
def test_work_that_is_split_into_tasks(session, shape):
    rng = np.random.default_rng(0)
    for dtype, layout in [("float32", LAYOUTS[0]), ("int32", LAYOUTS[1])]:
        x = sample(rng, dtype, shape)
        subsets = axis_subsets(len(shape))[1:]
        check_results(session, on_axes(x, subsets, ["sum", "min", "argmax"]), layout)


@pytest.mark.parametrize("layout", LAYOUTS[:3])
@pytest.mark.parametrize("length", [5, 70, 2048, 5000, 140_000])
def test_the_first_extreme_or_nan_wins_wherever_it_lies(session, length, layout):
    places = [0, 1, 3, length // 3, length // 2, length - 3, length - 2, length - 1]
    for dtype, mark in [("f4", np.nan), ("f8", np.nan), ("f4", np.inf), ("f2", -1), ("i1", -128)]:
        x = np.zeros((len(places) + 1, length), dtype)
        for row, place in enumerate(places):
            x[row, [place, (place + length) // 2, -1]] = mark
        check_results(session, on_axes(x, [(1,), (0, 1)], EXTREMES), layout)


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_rows_that_hold_only_the_identity(session, layout):
    for value in [np.float32("inf"), np.float64("-inf"), np.int64(-(2**63)), np.uint8(255)]:
        for length in (3, 3000):
            check_results(session, on_axes(np.full((9, length), value), [(1,)], EXTREMES), layout)


@pytest.mark.parametrize("values", [[np.nan, 1.0], [1.0, np.nan]], ids=str)
def test_max_with_a_nan_is_nan_as_a_constant_uploaded_and_fused(session, values):
    x = np.array(values, FLOAT32)
    constant = session.op("concat", *(session.op("full", shape=1, fill_value=v) for v in values))
    fused = session.op("add", session.op("multiply", x, 2), 1)
    results = [session.op("max", source) for source in (constant, session.upload(x), fused)]
    results.append(session.op("maximum", *values))
    assert np.isnan(session.outcomes(results)).all()


@pytest.mark.parametrize("stored", [False, True], ids=["constant", "stored"])
def test_twenty_million_ones_add_up(session, stored):
    ones = session.op("ones", shape=(20_000_000, 2))
    if stored:
        session.run(keep=[ones])
    sums = [session.op("sum", ones, axis=0), session.op("sum", ones), session.op("mean", ones)]
    for result, expected in zip(session.outcomes(sums), [[2e7, 2e7], 4e7, 1], strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("shape", [(1_000_000, 1), (500_000, 2), (125_000, 8)], ids=str)
def test_long_sums_do_not_drift(session, shape, dtype):
    """Adding 0.1 again and again rounds the same way each time."""
    check_results(session, on_axes(np.full(shape, 0.1, dtype), [(0,)], ["sum"]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_variance_and_softmax_far_from_zero(session, dtype):
    offset = {2: 100, 4: 1e4, 8: 1e9}[dtype.itemsize]
    x = (np.random.default_rng(0).standard_normal((5, 700)) + offset).astype(dtype)
    check_results(session, [*on_axes(x, [(0,), (1,)], ["var", "std"]), Call("softmax", [x])])


def test_softmax_gives_masked_elements_exactly_zero(session):
    x = np.array([[0, -np.inf, 0, -np.inf]], FLOAT32)
    assert_matches(session.get(session.op("softmax", x)), np.array([[0.5, 0, 0.5, 0]], FLOAT32))


@pytest.mark.long
@pytest.mark.large
def test_more_than_two_to_the_31_elements(start_confined):
    session, size = start_confined("5GiB").open(), 2**31 + 7
    ones = session.op("ones", shape=size, dtype=np.uint8)
    session.run(keep=[ones])
    threes = session.op("add", session.op("add", ones, ones), 1)
    assert not session.run(keep=[threes], release=[ones]).failures
    assert session.get(session.op("slice", threes, size - 1, sizes=1)).tolist() == [3]
    assert session.get(session.op("sum", threes)) == 3 * size
    marked = session.op("put", threes, size - 2, 9)
    assert session.get(session.op("argmax", marked), keep=[marked], release=[threes]) == size - 2
    assert session.get(session.op("take", marked, np.array([-2, 2**31]))).tolist() == [9, 3]
