"""Which products go to cuBLASLt. The conformance suite checks many more results."""

import numpy as np
import pytest
from daemon.wire import BFLOAT16


def whole_numbers(shape, dtype):
    return np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)


def multiply(rig, left, right, dtype="float32"):
    """The (m, n, k, batches) of each call to the library."""
    a, b = whole_numbers(left, dtype), whole_numbers(right, dtype)
    session = rig.open()
    rig.forget()
    expected = (a.astype(float) @ b.astype(float)).astype(dtype)
    np.testing.assert_array_equal(session.get(session.op("matmul", a, b)), expected, strict=True)
    return [(call["n"], call["m"], call["k"], call["batches"]) for call in rig.trace("product")]


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16, "float32", "float64"], ids=str)
def test_every_float_is_multiplied_as_it_is(rig, dtype):
    assert multiply(rig, (5, 40), (40, 3), dtype) == [(5, 3, 40, 1)]
    assert rig.client.stats()["kernel_launches"] == 1


def test_a_batch_is_one_call(rig):
    assert multiply(rig, (2, 3, 5, 4), (2, 3, 4, 6)) == [(5, 6, 4, 6)]
    assert multiply(rig, (5, 4), (7, 4, 6)) == [(5, 6, 4, 7)]
    # With one matrix on the right, it is one tall product.
    assert multiply(rig, (2, 3, 5, 4), (4, 6)) == [(30, 6, 4, 1)]
    assert multiply(rig, (7, 1, 4), (4, 6)) == [(7, 6, 4, 1)]


def test_batch_axes_that_one_stride_cannot_walk_take_a_call_each(rig):
    assert multiply(rig, (2, 1, 5, 4), (3, 4, 6)) == [(5, 6, 4, 3)] * 2
    assert multiply(rig, (2, 1, 3, 5, 4), (4, 1, 4, 6)) == [(15, 6, 4, 4)] * 2

    # Attention, with heads that lie between the positions and the features.
    x, session = whole_numbers((2, 7, 3, 8), "float32"), rig.open()
    handle = session.input(x)
    q, k = (session.op("transpose", handle, axes=axes) for axes in [[0, 2, 1, 3], [0, 2, 3, 1]])
    rig.forget()
    expected = x.transpose(0, 2, 1, 3) @ x.transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(session.get(session.op("matmul", q, k)), expected)
    assert [call["batches"] for call in rig.trace("product", "launch")] == [3, 3]


def test_a_deep_float32_sum_goes_in_pieces(rig):
    depth = 3 * 65_536 + 5
    assert multiply(rig, (64, depth), (depth, 64)) == [(64, 64, 65_536, 1)] * 3 + [(64, 64, 5, 1)]


def test_the_rest_is_generated(rig):
    assert multiply(rig, (70_000, 2, 2), (70_000, 2, 2)) == []
    assert multiply(rig, (70_000,), (70_000,)) == []
    rig.set("fail-heuristic")
    assert multiply(rig, (20, 20), (20, 20)) == []


@pytest.mark.sanitize
def test_one_plan_serves_every_alignment(session):
    x = whole_numbers((40, 72), "float32")
    handle = session.upload(x)
    with session.counting() as growth:
        for start in range(5):
            part = session.op("slice", handle, 0, start, sizes=[40, 64])
            product = session.op("matmul", part, session.op("transpose", part))
            expected = x[:, start : start + 64] @ x[:, start : start + 64].T
            np.testing.assert_array_equal(session.get(product), expected)
    assert growth["kernel_compiles"] == 1
    assert session.client.stats()["library_products"] == 5


def worst_change(session, dtype="float32"):
    """In the numbers of a matrix that is multiplied by the identity, relative to their size."""
    x = np.random.default_rng(0).uniform(1, 2, (256, 256)).astype(dtype)
    product = session.get(session.op("matmul", x, np.eye(256, dtype=dtype)))
    return np.max(np.abs(product / x - 1))


def test_tf32_is_only_for_the_session_that_asks(session):
    assert worst_change(session) == 0
    with session.client.open(tf32=True) as asking:
        assert worst_change(asking) < 2**-10
        assert worst_change(asking, "float64") == worst_change(asking, "float16") == 0
    assert worst_change(session) == 0


def test_tf32_reaches_the_library(rig):
    assert worst_change(rig.client.open(tf32=True)) > 2**-12
