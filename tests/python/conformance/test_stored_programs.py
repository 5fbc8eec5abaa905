"""Stored programs and loops, on the raw protocol."""

import numpy as np
import pytest
from daemon.wire import pb

pytestmark = pytest.mark.sanitize
COVERS = ["call", "loop", "scan", "while_loop"]
MIB = 1 << 20
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def values(session, handles, **options):
    return [outcome.tolist() for outcome in session.outcomes(handles, **options)]


def resident(session, *arrays):
    handles = [session.input(array) for array in arrays]
    session.run(keep=handles)
    return handles


@pytest.mark.parametrize("unoptimized", [False, True])
def test_results_may_be_arguments_views_constants_and_repeats(session, unoptimized):
    def mixed(x, unused):
        doubled = session.op("multiply", x, 2)
        return [doubled, x, session.op("transpose", x), session.op("ones", shape=[2]), doubled]

    stored_transposed = session.op("transpose", X.T.copy())
    results = session.op(
        "call", stored_transposed, 1, program=session.program(mixed), result_count=5
    )
    expected = [X * 2, X, X.T, np.ones(2), X * 2]
    assert values(session, results, unoptimized=unoptimized) == [x.tolist() for x in expected]


def test_calls_inside_a_program_fuse_and_a_second_call_plans_nothing(session):
    step = session.program(lambda x: session.op("add", x, 1))

    def chain(x):
        for _ in range(20):
            x = session.op("call", x, program=step)
        return x

    program = session.program(chain)
    assert (
        session.get(session.op("call", X, program=program), release=[step]).tolist()
        == (X + 20).tolist()
    )
    with session.counting() as growth:
        result = session.op("call", -X, program=program)
        (output,) = session.run(fetch=[result]).outputs
    assert session.read(output).tolist() == (20 - X).tolist()
    assert growth["kernel_launches"] == 1
    assert growth["kernel_compiles"] == 0
    assert growth["plan_cache_misses"] <= 1  # The batch around it.


@pytest.mark.parametrize("count", [0, 1, 2, 201])
def test_a_loop_whose_state_swaps_places(session, count):
    body = session.program(lambda a, b, step: [b, session.op("add", a, step)])
    a, b = X, -X
    results = session.op("loop", a, b, 0.5, body=body, count=count, result_count=2)
    for _ in range(count):
        a, b = b, a + 0.5
    assert values(session, results) == [a.tolist(), b.tolist()]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_scan_reads_and_stacks_rows(session, rows, reverse):
    xs = np.arange(3 * rows, dtype=np.float32).reshape(rows, 3)
    body = session.program(lambda total, x: [session.op("add", total, x), total, x])
    results = session.op(
        "scan", X[0], xs, body=body, carried=1, scanned=1, reverse=reverse, result_count=3
    )
    order = slice(None, None, -1 if reverse else 1)
    before = X[0] + (np.cumsum(xs[order], axis=0) - xs[order])[order]
    assert values(session, results) == [(X[0] + xs.sum(0)).tolist(), before.tolist(), xs.tolist()]


@pytest.mark.parametrize(("start", "steps"), [(1, 0), (6, 8), (27, 111)])
def test_while_loop_counts_collatz_steps(session, start, steps):
    def step(n, count):
        odd = session.op("equal", session.op("bitwise_and", n, 1), 1)
        up = session.op("add", session.op("multiply", n, 3), 1)
        down = session.op("bitwise_right_shift", n, 1)
        return [session.op("where", odd, up, down), session.op("add", count, 1)]

    condition = session.program(lambda n, count: session.op("not_equal", n, 1))
    body = session.program(step)
    results = session.op("while_loop", start, 0, condition=condition, body=body, result_count=2)
    assert values(session, results) == [1, steps]


def test_loops_nest(session):
    inner = session.program(lambda x: session.op("add", x, 1))
    outer = session.program(lambda x: session.op("loop", x, body=inner, count=7))
    assert session.get(session.op("loop", X, body=outer, count=9)).tolist() == (X + 63).tolist()


def test_a_loop_takes_no_more_memory_for_being_long(session):
    body = session.program(lambda x: session.op("add", x, 1))
    with session.counting() as growth:
        assert (
            session.get(session.op("loop", X, body=body, count=300)).tolist() == (X + 300).tolist()
        )
    assert growth["allocations"] <= 2


def test_a_scan_fills_its_stack_in_place_even_unoptimized(session):
    xs = np.arange(300, dtype=np.float32).reshape(100, 3)
    rows = session.op("scan", xs, body=session.program(lambda x: x), carried=0, scanned=1)
    with session.counting() as growth:
        assert session.get(rows, unoptimized=True).tolist() == xs.tolist()
    assert growth["allocated_bytes"] < 5 * xs.nbytes


def test_draws_are_fresh_and_follow_from_the_seed(session):
    def draw():
        return [session.op("random_uniform", shape=[4], **seed) for seed in ({}, {}, {"seed": 5})]

    program = session.program(draw)

    def scan(**seed):
        stacks = session.op("scan", body=program, carried=0, count=3, result_count=3, **seed)
        return np.array(session.outcomes(stacks))

    seeded, again, other, unseeded = scan(seed=1), scan(seed=1), scan(seed=2), scan()
    np.testing.assert_array_equal(seeded, again)
    fresh = np.array([seeded, other, unseeded, scan()])[:, :2]
    assert len(np.unique(fresh)) > fresh.size - 2
    fixed = session.get(session.op("random_uniform", shape=[4], seed=5))
    assert (np.array([seeded[2], other[2]]) == fixed).all()


def descend(session):
    """Reads a table, and then writes over its state."""

    def step(w, v, table, index):
        rate = session.op("sum", session.op("take", table, index))
        return [session.op("subtract", w, rate), session.op("add", v, rate)]

    return session.program(step)


@pytest.mark.parametrize("options", [{}, {"count": 3}], ids=["call", "loop"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_failed_program_leaves_what_it_replaces(session, options, transposed):
    w = session.op("transpose", X.T.copy()) if transposed else session.input(X)
    v = session.input(-X)
    session.run(keep=[w, v])
    name, role = ("loop", "body") if options else ("call", "program")
    options = {role: descend(session), "replace": 2, "result_count": 2, **options}
    table = np.array([1, 2], np.float32)

    failed = session.op(name, w, v, table, np.array([2]), **options)
    after = session.op(name, *failed, table, np.array([1]), **options)
    result = session.run(fetch=after, release=[w, v])
    (failure,) = result.failures
    assert (failure.ops, failure.update_lost) == ([0], True)
    assert failure.error.kind == pb.ERROR_KIND_INDEX
    assert "take: index 2 is out of range" in failure.error.message
    moved = 2 * options.get("count", 1)
    assert [session.read(x).tolist() for x in result.outputs] == [
        (X - moved).tolist(),
        (moved - X).tolist(),
    ]


def test_a_failed_argument_spares_the_others(session):
    w, v = resident(session, X, -X)
    bad = session.op("take", np.ones((2, 2), np.float32), np.array(9))
    results = session.op(
        "call", w, v, bad, np.array([0]), program=descend(session), replace=2, result_count=2
    )
    assert values(session, results, release=[w, v]) == [X.tolist(), (-X).tolist()]


def test_a_call_writes_over_what_it_replaces_unless_that_is_still_held(session):
    big = np.zeros(MIB // 16, np.float32)
    w, v = resident(session, big, big)
    options = {"program": descend(session), "replace": 2, "result_count": 2}
    for release, buffers in [([w], 1), (None, 0)]:
        with session.counting() as growth:
            old, (w, v) = (w, v), session.op("call", w, v, X[1], np.array([0]), **options)
            assert not session.run(keep=[w, v], release=release or old).failures
        assert growth["allocated_bytes"] // big.nbytes in ({1, 2} if buffers else {0})
        if release:
            assert not session.download(old[1]).any()
    assert (session.download(w) == -6).all()


def test_a_bad_index_in_one_iteration_fails_the_loop(session):
    body = session.program(
        lambda total, i, table: session.op("add", total, session.op("take", table, i))
    )
    indices = np.array([0, 1, 7, 1, 0] + [0] * 100)
    total = session.op("scan", 0.0, indices, X[0], body=body, carried=1, scanned=1)
    error = session.error(total)
    assert error.kind == pb.ERROR_KIND_INDEX
    assert "op 0 (scan): take: index 7" in error.message


def test_so_does_one_that_sends_an_inner_loop_astray(session):
    """The second iteration counts up to what the first has failed to read."""
    unequal = session.program(lambda n, goal: session.op("not_equal", n, goal))
    count = session.program(lambda n, goal: session.op("add", n, 1))

    def body(goal, table):
        reached = session.op("while_loop", 0, goal, condition=unequal, body=count)
        return session.op("take", table, reached)

    error = session.error(
        session.op("loop", 2, np.array([-1, 1]), body=session.program(body), count=2, timeout=30.0)
    )
    assert "take: index 2 is out of range" in error.message


def test_a_program_ends_at_its_first_failure(session):
    idle = session.program(lambda x: x)

    def doomed(x):
        huge = session.op("add", session.op("zeros", shape=[2**46]), 1.0)
        return [huge, session.op("loop", x, body=idle, count=2**62)]

    results = session.op("call", X, program=session.program(doomed), result_count=2)
    request = session.request(session.batch(fetch=results[1:]))
    (failure,) = session.client.Execute(request, timeout=10).result.failures
    assert "out of memory" in failure.error.message


@pytest.mark.parametrize("spare", [1, 2, 3, 4, 5])
def test_a_lack_of_memory_replaces_all_values_or_none(start_confined, spare):
    session = start_confined(f"{(2 + spare) * 64 + 32}KiB").open()
    zeros = np.zeros((128, 128), np.float32)
    w, v = session.op("transpose", zeros), session.input(zeros)
    session.run(keep=[w, v])
    both = session.program(lambda w, v: [session.op("add", x, 1) for x in (w, v)])
    results = session.op("call", w, v, program=both, replace=2, result_count=2)
    failed = bool(session.run(keep=results).failures)
    session.run(release=[w, v])
    assert [np.unique(session.download(x)).tolist() for x in results] == [[not failed]] * 2


def test_any_result_that_fails_keeps_the_others_from_replacing(session):
    def step(total, index):
        return [
            session.op("add", total, 1),
            session.op("take", session.op("ones", shape=[2]), index),
        ]

    options = {"program": session.program(step), "replace": 1, "result_count": 3}
    total, *others = session.op("value_and_grad", np.array(5, "f"), np.array(2), **options)
    result = session.run(fetch=[total], keep=others)
    assert result.failures[0].update_lost
    assert session.read(result.outputs[0]) == 5


@pytest.mark.parametrize("order", [(1, 2, 0), (0, 2, 1)], ids=str)
def test_values_in_any_order_are_replaced_again_and_again(session, order):
    start = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    a, b = session.op("permute_dims", start, axes=order), session.input(-start.transpose(order))
    swap = session.program(lambda a, b: [b, a])
    for keep in [False, True, False]:
        a, b = session.op("call", a, b, program=swap, replace=2, result_count=2)
        if keep:
            assert not session.run(keep=[a, b]).failures
    assert values(session, [b, a]) == [(x * start).transpose(order).tolist() for x in (1, -1)]


@pytest.mark.parametrize("count", [None, 0, 3])
def test_a_small_view_that_passes_through_holds_no_large_buffer(session, count):
    (large,) = resident(session, np.arange(4096, dtype=np.float32))
    same = session.program(lambda x: x)
    view = session.op("slice", large, 7, sizes=[2])
    if count is None:
        result = session.op("call", view, program=same)
    else:
        result = session.op("loop", view, body=same, count=count)
    session.run(keep=[result], release=[large])
    assert session.stats()["live_bytes"] < 4096
    assert session.download(result).tolist() == [7, 8]


def test_a_gradient_keeps_no_history_of_a_state_that_stays(session):
    body = session.program(lambda x, w: [session.op("multiply", x, w), w])

    def power(w):
        x, _ = session.op("loop", w, w, body=body, count=50, result_count=2)
        return session.op("sum", x)

    w = np.ones(1024, np.float32)
    _, gradient = session.op("value_and_grad", w, program=session.program(power), result_count=2)
    with session.counting() as growth:
        assert (session.get(gradient) == 51).all()
    one_history = 50 * w.nbytes
    assert growth["allocated_bytes"] < 1.5 * one_history
