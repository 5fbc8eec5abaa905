"""What the planner saves, as the counters and Explain show it."""

import re

import numpy as np
import pytest
from daemon.wire import MIB

from .numerics import FLOAT32, assert_matches, sample
from .table import Call

X = sample(np.random.default_rng(0), FLOAT32, (64, 1024))


def cost(session, **options):
    """Runs what has been recorded, and gives (launches, bytes allocated)."""
    with session.counting() as grown:
        assert not session.run(**options).failures
    return grown["kernel_launches"], grown["allocated_bytes"]


def long_expression(session, a, b, c):
    op = session.op
    wave = op("tanh", op("add", op("multiply", a, b), c))
    bell = op("exp", op("multiply", op("negative", a), a))
    return op("add", op("multiply", wave, bell), op("multiply", 0.5, b))


def test_2000_ops_take_one_round_trip(session):
    x = session.input(np.zeros(4))
    for _ in range(2000):
        x = session.op("add", x, 1)
    with session.counting() as grown:
        (output,) = session.run(fetch=[x]).outputs
    assert (grown["batches"], grown["ops"], grown["live_bytes"]) == (1, 2000, 0)
    assert_matches(session.read(output), np.full(4, 2000.0))


def test_the_long_expression_is_one_launch_and_allocates_only_its_result(session):
    a, b, c = X, X[::-1], X[:, ::-1]
    handles = [session.upload(x) for x in (a, b, c)]
    fused = long_expression(session, *handles)
    assert cost(session, keep=[fused]) == (1, X.nbytes)
    unfused = long_expression(session, *handles)
    assert cost(session, keep=[unfused], unoptimized=True) == (9, 9 * X.nbytes)
    assert_matches(session.get(fused), session.get(unfused))
    expected = np.tanh(a * b + c) * np.exp(-a * a) + 0.5 * b
    np.testing.assert_allclose(session.get(fused), expected, atol=1e-6)


def test_the_daemons_switch_turns_fusion_off(start_client):
    session = start_client("--no-optimize").open()
    result = long_expression(session, *[session.upload(X)] * 3)
    assert cost(session, keep=[result])[0] == 9


def test_an_op_that_nothing_needs_is_not_run(session):
    x = session.upload(X)
    session.op("matmul", session.op("exp", x), session.op("transpose", x))
    assert cost(session) == (0, 0)
    session.op("exp", x)
    assert "dropped as unused: 0 exp" in session.explain().text


def test_equal_ops_are_run_once(session):
    x = session.upload(X)
    twins = [session.op("exp", x), session.op("exp", x)]
    assert "shared with an equal op: 1 exp" in session.explain(keep=twins).text
    first, second = session.op("exp", x), session.op("exp", x)
    assert cost(session, keep=[first, second]) == (1, X.nbytes)
    # They share a buffer, so neither may be overwritten.
    session.run(keep=[session.op("negative", first)], release=[first])
    Call("exp", [X]).verify([session.get(second)])


def test_constants_that_only_compare_equal_are_not_shared(session):
    x = session.input(np.ones(1, FLOAT32))
    results = session.outcomes([session.op("divide", x, zero) for zero in (0.0, -0.0)])
    assert np.concatenate(results).tolist() == [np.inf, -np.inf]


@pytest.mark.parametrize("name", ["softmax", "var", "std", "sum", "argmax"])
def test_a_chain_fuses_into_what_reduces_its_rows(session, name):
    result = session.op(name, session.op("multiply", session.upload(X), 2), axis=1)
    spent = cost(session, keep=[result])
    value = session.get(result)
    assert spent == (1, value.nbytes)
    Call(name, [X * 2], {"axis": 1}).verify([value])


def test_views_are_free(session):
    x = session.upload(X)
    views = [session.op("transpose", x), session.op("reshape", x, shape=(-1, 8))]
    assert cost(session, keep=views) == (0, 0)


def test_a_small_slice_does_not_keep_a_large_buffer_alive(session):
    x = session.upload(X)
    session.run(keep=[session.op("slice", x, 3, 0, sizes=(1, 1024))], release=[x])
    assert session.stats()["live_bytes"] == X[3].nbytes


def test_a_released_operand_lends_its_buffer(session):
    x = session.upload(X)
    y = session.op("add", x, 1)
    assert cost(session, keep=[y], release=[x]) == (1, 0)
    assert_matches(session.get(y), X + 1)


@pytest.mark.parametrize("holder", [None, "handle", "view"])
@pytest.mark.parametrize("name", ["slice_update", "put"])
def test_an_update_is_in_place_unless_something_holds_the_old_value(session, name, holder):
    x = session.upload(X)
    view = session.op("transpose", x)
    session.run(keep=[view] if holder == "view" else [])
    if name == "put":
        y = session.op(name, x, 5, 7.0, replace=True)
    else:
        y = session.op(name, x, 7.0, 5, 0, sizes=(1, 1024), replace=True)
    allocated = cost(session, keep=[y], release=[] if holder == "handle" else [x])[1]
    assert (allocated >= X.nbytes) == (holder is not None)
    assert_matches(session.get(y), np.where(np.arange(64)[:, None] == 5, FLOAT32.type(7), X))
    if holder:
        assert_matches(session.get(view).T if holder == "view" else session.get(x), X)


def test_a_long_batch_needs_memory_only_for_what_is_alive(start_confined):
    session = start_confined("4MiB").open()
    x = session.op("ones", shape=MIB // 4)
    for _ in range(100):
        x = session.op("add", x, session.op("slice", x, MIB // 4 - 1, sizes=MIB // 4, steps=-1))
    assert_matches(session.get(x), np.full(MIB // 4, 2.0**100, FLOAT32))


def test_a_moving_window_reuses_its_plan(start_client):
    session = start_client().open()
    x = session.upload(X)
    with session.counting() as grown:
        for start in range(200, 400):
            window = session.op("slice", x, 0, start, sizes=(64, 16))
            result = session.get(session.op("negative", window))
            assert_matches(result, -X[:, start : start + 16])
    # The batch that only releases has a plan too.
    assert grown["plan_cache_misses"] <= 2
    assert grown["kernel_compiles"] == 1


def test_a_reused_plan_is_right_for_other_starts_and_scalars(session):
    """Equal starts allow a write in place, which a later batch must not inherit."""
    base = np.arange(3000)
    for source, target, gain, bias in [(5, 5, 2, 2), (5, 6, 2, 3), (6, 5, 5, 6), (0, 0, 1, 0)]:
        x = session.input(base)
        part = session.op("multiply", session.op("slice", x, source, sizes=2000), gain)
        y = session.op("slice_update", x, session.op("add", part, bias), target, sizes=2000)
        expected = base.copy()
        expected[target : target + 2000] = base[source : source + 2000] * gain + bias
        assert_matches(session.get(y), expected)


def test_kernels_that_share_a_narrow_input_each_widen_it(session):
    first, second, shared = np.random.default_rng(0).normal(size=(3, 64)).astype(np.float16)
    x, y, z = map(session.upload, (first, second, shared))
    results = [session.op("add", session.op("multiply", one, z), z) for one in (x, y)]
    with session.counting() as grown:
        outcomes = session.outcomes(results)
    assert grown["kernel_launches"] == 2
    for outcome, one in zip(outcomes, (first, second), strict=True):
        np.testing.assert_array_equal(outcome, one * shared + shared, strict=True)


def test_kernels_that_share_a_scaled_input_each_scale_it(session):
    first, second, shared = (session.upload(x) for x in (X, X[::-1], X[:, ::-1]))
    results = [long_expression(session, one, shared, shared) for one in (first, second)]
    assert cost(session, keep=results) == (2, 2 * X.nbytes)
    for result, one in zip(results, (first, second), strict=True):
        plain = long_expression(session, one, shared, shared)
        assert_matches(*session.outcomes([result, plain], unoptimized=True))


def test_explain_names_the_ops_of_each_kernel_and_runs_nothing(session, device):
    x = session.upload(X)
    product = session.op("matmul", session.op("tanh", x), session.op("transpose", x))
    result = session.op("softmax", session.op("add", product, 1))
    session.op("no\x1b[2J\nsuch op")
    with session.counting() as grown:
        text = session.explain(keep=[result], release=[x]).text
    assert grown["kernel_launches"] == grown["live_handles"] == 0
    assert re.findall(r"^  ops: (.*)", text, re.M) == ["0 tanh", "2 matmul", "3 add, 4 softmax"]
    places = re.findall(r"^step .* on (\S+) ->", text, re.M)
    allowed = (
        {each.name for each in session.client.info.devices}
        if device.name == "auto"
        else {device.name}
    )
    assert len(places) == 3 and {*places} <= allowed
    assert "failed: 5 " in text and "\x1b" not in text


@pytest.mark.parametrize("length", [3, 20_000])
def test_explain_gives_a_well_formed_graph_of_any_batch(session, length):
    x = session.upload(X)
    for _ in range(length):
        x = session.op("exp", x)
    first, _, *statements, last = session.explain(keep=[x], unoptimized=True).graphviz.splitlines()
    assert (first, last) == ("digraph plan {", "}")
    quoted = r'"(?:[^"\\]|\\.)*"'
    statement = rf"  {quoted}( -> {quoted}| \[shape=box, label={quoted}\])?;"
    assert all(re.fullmatch(statement, line) for line in statements)
    assert {'  "handle 1" -> "step 0";', '  "step 1" -> "step 2";'} <= {*statements}
