"""Sequence numbers, refusals, streams and cancellation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from .helpers import Stream, assert_works, record_products, wait_until_running
from .wire import Code, Handle, code_of, make_op, pb, refused, to_tensor, wait_until


def test_a_batch_needs_no_session_and_may_be_written_by_hand(start_client):
    client = start_client()
    batch = pb.Batch(
        inputs=[{"handle": 1, "tensor": {"dtype": "DTYPE_INT64", "shape": [2], "values": [3, 4]}}],
        ops=[make_op("multiply", [Handle(1), 2], [2]), make_op("add", [Handle(1), 2**60], [3])],
        fetch=[2, 3],
        describe=[2],
        fetch_values=True,
    )
    for _ in range(2):
        small, large, described = client.Execute(pb.ExecuteRequest(batch=batch)).result.outputs
        assert small.tensor.values == [6, 8] and not small.tensor.data
        assert large.tensor == to_tensor(np.array([3, 4]) + 2**60)
        assert described.type == pb.TensorType(dtype=pb.DTYPE_INT64, shape=[2])
    wait_until(lambda: client.stats()["live_bytes"] == client.stats()["live_handles"] == 0)


def test_a_sequence_number_runs_once(session):
    assert session.run(sequence=5).sequence == 5
    for stale in (5, 4, 1):
        with refused(Code.ALREADY_EXISTS, "reached 5"):
            session.run(sequence=stale)
    session.run(sequence=0)
    session.run(sequence=2**64 - 1)
    with refused(Code.ALREADY_EXISTS):
        session.run(sequence=6)


def test_streams_and_unary_calls_share_the_numbers(session):
    with Stream(session) as stream:
        session.run(sequence=2)
        assert code_of(stream.exchange(pb.Batch(sequence=2)).refusal) == Code.ALREADY_EXISTS
        assert code_of(stream.exchange(pb.Batch()).refusal) == Code.INVALID_ARGUMENT
        assert not stream.exchange(pb.Batch(sequence=3)).HasField("refusal")
    assert list(stream.answers) == []
    with refused(Code.ALREADY_EXISTS):
        session.run(sequence=3)


@pytest.mark.parametrize("streamed", [False, True], ids=["unary", "stream"])
@pytest.mark.parametrize(
    ("flaw", "code"),
    [
        ({"ops": [make_op("abs", [1], [0])]}, Code.INVALID_ARGUMENT),
        ({"ops": [make_op("abs", [1], [1])]}, Code.ALREADY_EXISTS),
        ({"ops": [make_op("abs", [1], [2])]}, Code.ALREADY_EXISTS),
        ({"ops": [make_op("top_k", [Handle(1)], [7, 7], k=1)]}, Code.ALREADY_EXISTS),
        ({"inputs": [{"handle": 0}]}, Code.INVALID_ARGUMENT),
        ({"inputs": [{"handle": 1}]}, Code.ALREADY_EXISTS),
        ({"inputs": [{"handle": 7}, {"handle": 7}]}, Code.ALREADY_EXISTS),
    ],
)
def test_a_refused_batch_changes_nothing(session, flaw, code, streamed):
    x = session.upload(np.arange(3))
    good = session.batch(keep=[session.op("put", x, 0, 9, replace=True)], release=[x], sequence=2)
    flawed = pb.Batch()
    flawed.MergeFrom(good)
    flawed.MergeFrom(pb.Batch(**flaw))
    with Stream(session) as stream:
        with session.counting() as grown:
            if streamed:
                answer = stream.exchange(flawed)
                assert (code_of(answer.refusal), answer.result) == (
                    code,
                    pb.BatchResult(sequence=2),
                )
            else:
                with refused(code):
                    session.execute(flawed)
        assert not any(grown.values())
        assert session.download(x).tolist() == [0, 1, 2]
        assert stream.exchange(good) == pb.ExecuteStreamResponse(result={"sequence": 2})
    assert session.download(2).tolist() == [9, 1, 2]


def test_a_released_handle_is_gone_and_may_be_used_again(session):
    x = session.upload(np.arange(3))
    session.run(release=[x, 0, 12345])
    assert code_of(session.error(x)) == Code.NOT_FOUND
    for handle in (x, 2**64 - 1):
        session.execute(pb.Batch(ops=[make_op("abs", [-4], [handle])], release=[777, 777]))
        assert session.download(handle) == 4
    session.execute(pb.Batch(release=[x, x]))
    assert session.stats()["live_handles"] == 1


def test_without_replace_a_failed_update_holds_its_error(session):
    x = session.upload(np.arange(3))
    y = session.op("put", x, 3, 0)
    (failure,) = session.run(keep=[y]).failures
    assert not failure.update_lost
    assert session.download(y) == failure.error
    # There is then no old value for a replacement to fall back on.
    assert session.error(session.op("put", y, 0, 0, replace=True)) == failure.error


def test_inputs_released_straight_after_an_unanswered_batch(session):
    values = np.arange(300_000)
    with Stream(session) as stream:
        for round_number in range(10):
            x = session.upload(values)
            slow = record_products(session, 2)[-1]
            y = session.op("sum", session.op("multiply", x, round_number))
            first = 2 + 3 * round_number
            stream.submit(session.batch(keep=[y], describe=[slow], sequence=first))
            stream.submit(session.batch(release=[x], sequence=first + 1))
            overwriter = session.op("full", shape=values.shape, fill_value=-1)
            stream.submit(session.batch(fetch=[y], describe=[overwriter], sequence=first + 2))
            *_, last = (next(stream.answers) for _ in range(3))
            assert session.read(last.result.outputs[0]) == values.sum() * round_number


def test_many_batches_in_flight_are_answered_in_order(session):
    x = session.upload(np.array(0))
    with Stream(session) as stream:
        for sequence in range(2, 502):
            x, old = session.op("add", x, 1), x
            slow = record_products(session, 1) if sequence % 50 == 0 else []
            options = {"keep": [x], "fetch": [x], "describe": slow, "release": [old]}
            stream.submit(session.batch(sequence=sequence, **options))
    results = [answer.result for answer in stream.answers]
    assert [result.sequence for result in results] == list(range(2, 502))
    assert [session.read(result.outputs[0]) for result in results] == list(range(1, 501))


def test_sessions_and_threads_at_once(client, session):
    shared = session.upload(np.arange(100_000))

    def work(number):
        mine = Handle(1000 + number)
        with client.open() as own:
            for step in range(40):
                ops = [
                    make_op("add", [shared, number], [mine]),
                    make_op("max", [mine], [mine + 99]),
                ]
                batch = pb.Batch(ops=ops, fetch=[mine + 99], release=[mine, mine + 99])
                assert session.read(session.execute(batch).outputs[0]) == 99_999 + number
                x = own.op("full", shape=70_000, fill_value=number * step)
                assert own.get(own.op("sum", x), keep=[x] * (step % 2)) == 70_000 * number * step

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


def test_cancelling_fails_the_ops_that_have_not_run_and_keeps_the_rest(session):
    x = session.upload(np.arange(3.0))
    products = record_products(session, 60_000)
    y = session.op("put", x, 0, session.op("sum", products[-1]), replace=True)
    batch = session.batch(keep=[products[0], products[-1], y], release=[x])
    call = session.client.Execute.future(session.request(batch))
    wait_until_running(session)
    call.cancel()
    assert code_of(session.download(products[-1])) == Code.CANCELLED
    assert (session.download(products[0]) == 1 / 512).all()
    assert session.download(y).tolist() == [0, 1, 2]
    assert_works(session)


def test_closing_a_session_ends_its_work_while_others_go_on(start_client):
    client = start_client("--threads", 1)
    busy = client.open()
    batch = busy.batch(fetch=record_products(busy, 60_000)[-1:])
    call = client.Execute.future(busy.request(batch))
    wait_until_running(busy)
    with client.open() as other:
        assert (other.get(record_products(other, 2)[-1]) == 1 / 512).all()
    assert not call.done()
    busy.close()
    assert call.exception() or "session lost" in call.result().result.outputs[0].error.message
    assert client.stats()["live_bytes"] == 0


def test_a_batch_that_was_read_runs_even_if_its_stream_is_lost(session):
    last = record_products(session, 60)[-1]
    with Stream(session) as stream:
        stream.submit(session.batch(keep=[last], sequence=2))
        wait_until_running(session)
        stream.answers.cancel()
    assert (session.download(last) == 1 / 512).all()
