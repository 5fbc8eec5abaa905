"""take, put, slices and top_k."""

import numpy as np
import pytest
from daemon.wire import pb

from .layouts import LAYOUTS
from .numerics import FLOAT32, INTEGERS, assert_matches, sample
from .oracle import ORDERED
from .table import Call, check, check_results


@pytest.mark.parametrize("dtype", ORDERED, ids=str)
def test_top_k_with_ties_and_nan(session, dtype):
    rng = np.random.default_rng(0)
    for length, layout in zip([1, 16, 65, 700, 3000], LAYOUTS, strict=True):
        x = sample(rng, dtype, (4, length), special=0.3)
        x[1], x[2], x[3] = np.sort(x[0]), np.sort(x[0])[::-1], x[0, 0]
        sizes = {0, 1, min(10, length), length // 2, length}
        calls = [Call("top_k", [x], {"k": k}) for k in sizes]
        check_results(session, [*calls, Call("top_k", [x], {"k": 3, "axis": 0})], layout)


@pytest.mark.parametrize("shape", [(300_000,), (3000, 100)], ids=str)
def test_top_k_of_many(session, shape):
    x = sample(np.random.default_rng(0), FLOAT32, shape, special=1e-4)
    check_results(session, [Call("top_k", [x], {"k": 10})])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_indices_of_every_dtype_are_checked_to_their_extremes(session, dtype):
    x, limits = np.arange(15.0).reshape(5, 3), np.iinfo(dtype)
    for index in [0, 4, -1, -5, 5, -6, limits.max, limits.max - 1, limits.min]:
        if index >= limits.min:
            indices = np.array([1, index, 2], dtype)
            calls = [Call("take", [x, indices]), Call("put", [x, indices, -1.0])]
            calls += [Call("take", [x, index]), Call("put", [x, index, -1.0])]
            assert len(check(session, calls)) == (4 if -5 <= index < 5 else 0)


@pytest.mark.parametrize("place", [0, 511, 512, 700_000, -1])
def test_one_stray_index_among_many_is_found(session, place):
    indices = np.zeros(1_000_003, np.int8)
    indices[place] = 3
    x = np.ones(3, FLOAT32)
    results = [session.op("sum", session.op("take", x, indices)), session.op("put", x, indices, 2)]
    for error in session.outcomes(results):
        assert error.kind == pb.ERROR_KIND_INDEX
        assert "index 3 " in error.message


def test_a_real_tensor_takes_no_complex_value(session):
    x = np.ones(3)
    for value in (1j, np.ones(1, "c8")):
        calls = [Call("put", [x, 0, value]), Call("slice_update", [x, value, 0], {"sizes": [1]})]
        assert not check(session, calls)


def test_of_equal_indices_the_last_wins(session):
    indices = np.random.default_rng(0).integers(0, 50, 1_500_000, np.int8)
    expected = np.zeros(50, np.int64)
    np.maximum.at(expected, indices, np.arange(indices.size))
    order = session.op("arange", start=0, stop=indices.size)
    assert_matches(session.get(session.op("put", expected * 0, indices, order)), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_take_and_put_across_tiles(session, layout):
    rng = np.random.default_rng(0)
    x = sample(rng, FLOAT32, (30, 7, 530))
    for axis, side in enumerate(x.shape):
        indices = rng.integers(-side, side, (2, side // 2 + 1))
        value = sample(rng, FLOAT32, np.take(x, indices, axis).shape)
        calls = [("take", [x, indices]), ("put", [x, indices, value])]
        check_results(session, [Call(*call, {"axis": axis}) for call in calls], layout)


def shift(session, x, shape):
    sizes = (shape[0] - 1, shape[1])
    head = session.op("slice", x, 0, 0, sizes=sizes)
    return session.op("slice_update", x, head, 1, 0, sizes=sizes, replace=True)


def add_flipped(session, x, shape):
    flipped = session.op("slice", x, shape[0] - 1, shape[1] - 1, sizes=shape, steps=(-1, -1))
    return session.op("add", x, flipped)


def add_first_row(session, x, shape):
    return session.op("add", x, session.op("slice", x, 0, 0, sizes=(1, shape[1])))


def reverse_by_take(session, x, shape):
    return session.op("take", x, np.arange(shape[0])[::-1])


def reverse_by_put(session, x, shape):
    return session.op("put", x, np.arange(shape[0])[::-1], x, replace=True)


def subtract_peak(session, x, shape):
    return session.op("subtract", x, session.op("max", x, axis=1, keepdims=True))


OVERLAPS = {
    shift: lambda x: np.concatenate([x[:1], x[:-1]]),
    add_flipped: lambda x: x + np.flip(x),
    add_first_row: lambda x: x + x[:1],
    reverse_by_take: lambda x: x[::-1],
    reverse_by_put: lambda x: x[::-1],
    subtract_peak: lambda x: x - x.max(1, keepdims=True),
}


@pytest.mark.parametrize("shape", [(4, 8), (1024, 2048)], ids=str)
@pytest.mark.parametrize("step", OVERLAPS)
def test_a_result_that_replaces_what_it_reads(session, step, shape):
    expected = np.random.default_rng(0).integers(0, 1000, shape, np.int32)
    x = session.upload(expected)
    for _ in range(5):
        x, old = step(session, x, shape), x
        expected = OVERLAPS[step](expected)
        assert_matches(session.get(x, keep=[x], release=[old]), expected)
