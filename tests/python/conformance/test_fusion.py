"""Kernels at the planner's limits, and at the sizes where a back end changes how it stores."""

import functools

import numpy as np
import pytest

from .layouts import LAYOUTS
from .numerics import FLOAT32, assert_matches, sample
from .table import Call, check_results


@pytest.mark.parametrize("length", [*range(252, 259), *range(508, 516), 1500])
def test_chains_around_the_limit_on_instructions(session, length):
    expected = x = np.arange(600, dtype=np.uint32)
    y = x = session.input(x)
    for step in range(length):
        y = session.op("multiply", y, 3) if step % 2 else session.op("add", y, x)
        expected = expected * 3 if step % 2 else expected + np.arange(600, dtype=np.uint32)
    assert_matches(session.get(y), expected)


@pytest.mark.parametrize("count", [*range(60, 68), 200])
@pytest.mark.parametrize("source", ["tensors", "literals", "gathers"])
def test_sums_around_the_limit_on_operands(session, source, count):
    table = np.random.default_rng(0).integers(0, 1000, (count, 3, 200))
    if source == "tensors":
        terms, expected = [session.input(part) for part in table], table.sum(0)
    elif source == "literals":
        terms, expected = [table[0], *range(count)], table[0] + sum(range(count))
    else:
        whole = session.input(table)
        terms, expected = (
            [session.op("take", whole, np.array(i)) for i in range(count)],
            table.sum(0),
        )
    total = functools.reduce(functools.partial(session.op, "add"), terms)
    assert_matches(session.get(session.op("sum", total, axis=1)), expected.sum(1))


def test_many_values_alive_at_once(session):
    x = np.arange(1100)
    rising = [session.input(x)]
    for _ in range(200):
        rising.append(session.op("add", rising[-1], 1))
    total = functools.reduce(functools.partial(session.op, "add"), reversed(rising))
    assert_matches(session.get(total), 201 * x + sum(range(201)))


@pytest.mark.parametrize("shape", [(5, 7), (3, 513), (2, 16384), (2, 16385)], ids=str)
def test_many_row_reductions_in_a_chain(session, shape):
    expected = np.random.default_rng(0).integers(0, 99, shape)
    x = session.input(expected)
    for step in range(150):
        name = ["sum", "max", "argmin"][step % 3]
        x = session.op("bitwise_xor", x, session.op(name, x, axis=1, keepdims=True))
        expected = expected ^ getattr(np, name)(expected, axis=1, keepdims=True)
    assert_matches(session.get(x), expected)


def test_fusion_rounds_after_every_op(session):
    rng = np.random.default_rng(0)
    for dtype in ("float16", "bfloat16", "float32", "float64"):
        a, b, c = (sample(rng, dtype, 5000) for _ in range(3))
        assert_matches(session.get(session.op("add", session.op("multiply", a, b), c)), a * b + c)


@pytest.mark.parametrize("kept", [False, True], ids=["released", "kept"])
@pytest.mark.parametrize("shape", [(), (8,), (1, 8), (3, 1)], ids=str)
def test_a_constant_broadcasts_whether_or_not_it_is_stored(session, shape, kept):
    x, ones = np.arange(24, dtype=FLOAT32).reshape(3, 8), session.op("ones", shape=shape)
    assert_matches(session.get(session.op("add", ones, x), keep=[ones] * kept), x + 1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_elementwise_across_tiles(session, layout):
    rng = np.random.default_rng(0)
    for shape in [(511,), (512,), (513,), (3, 511), (513, 3), (2, 3, 171), (700, 601)]:
        x, y = sample(rng, FLOAT32, shape), sample(rng, "int8", shape)
        pairs = [(x, y), (x, y[..., :1]), (y, x[:1])]
        check_results(session, [Call("subtract", pair) for pair in pairs], layout)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("extra", [-1, 0, 37])
def test_results_around_16_mib(session, dtype, extra):
    size = (16 << 20) // np.dtype(dtype).itemsize + extra
    x = np.random.default_rng(0).integers(0, 100, size, np.uint8).astype(dtype)
    handle = session.upload(x)
    assert_matches(session.get(session.op("add", handle, 1)), x + 1)
    # These write from an address that is not aligned.
    joined = session.op("concat", x[:3], session.op("add", handle, 2))
    assert_matches(session.get(joined), np.concatenate([x[:3], x + 2]))
    tail = session.op("add", session.op("slice", handle, 1, sizes=size - 1), 3)
    x[1:] += 3
    updated = session.op("slice_update", handle, tail, 1, sizes=size - 1)
    assert_matches(session.get(updated, release=[handle]), x)


def test_the_greatest_rank_and_the_most_operands(session):
    shape = (2, 1, 1, 1) * 8
    x = np.arange(256).reshape(shape)
    calls = [
        Call("transpose", [x]),
        Call("add", [x, x.T[0]]),
        Call("sum", [x], {"axis": (0, 8, 31)}),
    ]
    check_results(session, [*calls, Call("concat", [np.array([i]) for i in range(4096)])])


@pytest.mark.parametrize("dtype", ["f2", "f4", "c8"])
def test_a_literal_takes_no_kernel_of_its_own(session, dtype):
    x = np.arange(9).astype(dtype)
    with session.counting() as growth:
        y = session.get(session.op("add", session.op("multiply", x, 0.5), 3))
    assert_matches(y, x * 0.5 + 3)
    assert growth["kernel_launches"] == 1
