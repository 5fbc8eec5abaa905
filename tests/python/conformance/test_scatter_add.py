"""scatter_add where many values meet. The table has its shapes, dtypes and errors."""

import math

import numpy as np
import pytest
from daemon.wire import pb

from .array_table import ArrayCall
from .layouts import LAYOUTS
from .numerics import FLOAT32, FLOAT64, assert_matches, sample
from .table import check_results


def check_skewed(session, dtype, shape, axis, count, layout=None):
    """Runs of every length: half of the indices are equal, and most of the others are not."""
    rng = np.random.default_rng(0)
    indices = np.where(rng.random(count) < 0.5, 1, rng.integers(-shape[axis], shape[axis], count))
    x = sample(rng, dtype, shape)
    value = sample(rng, dtype, np.take(x, indices, axis).shape, special=0.5 / count / x.size)
    check_results(session, [ArrayCall("scatter_add", [x, value, indices], {"axis": axis})], layout)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "shape", "axis", "count"),
    [
        ("float32", (50, 9), 0, 300),
        ("bfloat16", (50, 9), 0, 300),
        ("float64", (900,), 0, 2000),
        ("float64", (9000,), 0, 200),
        ("int8", (3, 40), 1, 100),
    ],
    ids=str,
)
def test_runs_across_pieces(session, dtype, shape, axis, count):
    check_skewed(session, dtype, shape, axis, count)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", range(3))
def test_any_axis_and_layout(session, layout, axis):
    check_skewed(session, FLOAT32, (6, 5, 7), axis, 70, layout)


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "count"), [((300_000,), 100_000), ((90, 1030), 300), ((50_000, 3), 100_000)], ids=str
)
def test_runs_across_tasks(session, shape, count):
    check_skewed(session, FLOAT32, shape, 0, count)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("side", [1, 10_000])
def test_small_values_are_not_lost_beside_a_large_one(session, dtype, side):
    values = np.array([1, *[np.finfo(dtype).eps / 4] * 4096], dtype)
    total = session.op("scatter_add", np.zeros(side, dtype), values, np.zeros(values.size, int))
    assert session.get(total)[0] == math.fsum(values)


def test_a_tensor_is_added_to_itself_as_it_was(session):
    x = np.arange(6.0)
    handle = session.input(x)
    result = session.get(session.op("scatter_add", handle, handle, np.array([1, 2, 3, 4, 5, 5])))
    assert_matches(result, np.array([0.0, 1, 3, 5, 7, 14]))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_stray_index_leaves_what_it_replaces(session, dtype):
    x = np.arange(4).astype(dtype)
    result = session.op("scatter_add", x, 1, np.array([0, 0, 4]), replace=1)
    (failure,) = session.run(keep=[result]).failures
    assert failure.error.kind == pb.ERROR_KIND_INDEX
    assert_matches(session.download(result), x)


def test_it_writes_in_place(session):
    x = session.upload(np.zeros((1000, 8), FLOAT32))
    result = session.op("scatter_add", x, np.ones((3, 8), FLOAT32), np.array([5, 7, 5]))
    steps = session.explain(keep=[result], release=[x]).text.split("\nstep ")
    assert "scatter_add kernel" in steps[-1]
    assert "overwrites" in steps[-1]
