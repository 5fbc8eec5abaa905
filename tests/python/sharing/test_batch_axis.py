"""Published functions with a batch axis: many clients' calls run as one."""

import numpy as np
import pytest
from daemon.wire import wait_until

import tensord as td

RNG = np.random.default_rng(0)
ENTRIES = RNG.standard_normal((5, 4, 6), np.float32)
TABLE = RNG.standard_normal((50, 512), np.float32)
TURN = np.linalg.qr(RNG.standard_normal((512, 512)))[0].astype(np.float32)


@pytest.fixture
def shared(start_shared):
    """Alice shares "turn", which takes long enough for calls to gather behind it."""
    shared = start_shared(alice={}, bob={})
    with shared.connect("alice") as session:
        table, turn = td.asarray(TABLE), td.asarray(TURN)

        def turned(rows):
            matrix = turn
            for _ in range(7):
                matrix = matrix @ turn
            return table[rows] @ matrix

        session.publish("turn", turned, arguments=(np.array([0]),), shared=True, batch_axis=0)
    return shared


def turned(rows):
    return TABLE[rows] @ np.linalg.matrix_power(TURN.astype(np.float64), 8)


def callers(shared, tenants):
    sessions = [shared.connect(tenant) for tenant in tenants]
    return [(session, session.lookup("turn", owner="alice")) for session in sessions]


def call_together(callers, arguments):
    results = [turn(np.array(rows)) for (_, turn), rows in zip(callers, arguments, strict=True)]
    for session, _ in callers:
        session.flush()
    return results


def merged_calls(shared):
    return shared.client("default").stats()["merged_calls"]


def test_calls_that_wait_together_run_as_one_and_each_session_holds_its_own_part(shared):
    clients = callers(shared, ["bob"] * 8)
    arguments = [list(range(first, first + 1 + first % 3)) for first in range(8)]

    def have_merged():
        results = call_together(clients, arguments)
        for (session, _), rows, result in zip(clients, arguments, results, strict=True):
            np.testing.assert_allclose(np.asarray(result), turned(rows), atol=1e-4)
            assert session.stats()["live_bytes"] == len(rows) * 512 * 4
        return merged_calls(shared) >= 7

    wait_until(have_merged)


def test_a_call_that_is_alone_runs_at_once_and_tenants_never_merge(shared):
    clients = callers(shared, ["alice", "bob", "default"])
    for _ in range(5):
        for rows, result in enumerate(call_together(clients, [[0], [1], [2]])):
            np.testing.assert_allclose(np.asarray(result), turned([rows]), atol=1e-4)
    assert merged_calls(shared) == 0


def test_a_bad_index_fails_only_its_caller(shared):
    clients = callers(shared, ["bob"] * 6)
    for bad in range(6):
        results = call_together(clients, [[777 if i == bad else i] for i in range(6)])
        for i, result in enumerate(results):
            if i == bad:
                with pytest.raises(IndexError, match="777"):
                    np.asarray(result)
            else:
                np.testing.assert_allclose(np.asarray(result), turned([i]), atol=1e-4)


def test_a_caller_that_leaves_takes_no_other_with_it(shared):
    for leaving in range(4):
        clients = callers(shared, ["bob"] * 4)
        results = call_together(clients, [[i] for i in range(4)])
        clients[leaving][0].close()
        for i in {0, 1, 2, 3} - {leaving}:
            np.testing.assert_allclose(np.asarray(results[i]), turned([i]), atol=1e-4)


def test_a_call_may_stand_among_other_ops_and_calls(shared):
    ((session, turn),) = callers(shared, ["bob"])
    first = turn(td.arange(3) + 1)
    with session.create_stream():
        second = turn(td.argmax(first[:, :50], axis=1))
    expected = turned([1, 2, 3])
    total = expected + turned(expected[:, :50].argmax(1))
    np.testing.assert_allclose(np.asarray(first + second), total, atol=1e-4)
    many = np.arange(200) % 50
    np.testing.assert_allclose(np.asarray(turn(many)), turned(many), atol=1e-4)


def test_another_axis_and_two_arguments_survive_a_restart(start_shared, tmp_path):
    first = start_shared("--state-dir", tmp_path, alice={})
    x, y = ENTRIES, ENTRIES[0, :2, :4]
    first.connect("alice").publish(
        "f", lambda x, y: x * td.sum(y), arguments=(x, y), persist=True, batch_axis=1
    )
    first.opened.close()
    first.stop()
    second = start_shared("--state-dir", tmp_path, alice={})
    function = second.connect("alice").lookup("f")
    assert (function.info.batch_axis, function.info.results) == (1, ((td.float32, (5, 1, 6)),))
    np.testing.assert_allclose(function(x, y), x * y.sum(0)[:, None], rtol=1e-5)
    assert "batched on axis 1" in second.ctl("alice", "ls")
    with pytest.raises(
        ValueError, match=r"argument 1 .* must be float32\[2,4\], but got .*\[2,3\]"
    ):
        function(x, y[:, :3])


@pytest.mark.parametrize(
    ("function", "axis", "complaint"),
    [
        (lambda x: x[0], 0, r"result 0 .* is float32\[4,6\] for one entry"),
        (lambda x: x, 3, "argument 0 .* needs a side of 1 on the batch axis, 3"),
        (lambda x: x, -1, "counts from the first axis"),
        (lambda x: x + td.random.normal(x.shape), 0, "draws random numbers"),
    ],
)
def test_a_function_that_cannot_be_batched_is_refused(start_shared, function, axis, complaint):
    session = start_shared(alice={}).connect("alice")
    with pytest.raises(ValueError, match=complaint):
        session.publish("f", function, arguments=(ENTRIES,), batch_axis=axis)
    assert session.names() == []
