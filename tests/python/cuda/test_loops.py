"""What a stored loop asks of the driver, and what it leaves when the driver says no."""

import numpy as np
import pytest
from daemon.helpers import Stream
from daemon.wire import Code, code_of, pb, wait_until

X = np.arange(8, dtype=np.float32)


def launches(session, count):
    """A body that takes so many kernels if nothing is fused."""

    def body(x):
        for _ in range(count):
            x = session.op("add", x, 1.0)
        return x

    return session.program(body)


@pytest.mark.parametrize(("kernels", "count", "legs"), [(5, 130, 1), (390, 8, 2)])
def test_the_legs_of_a_loop_repeat(rig, kernels, count, legs):
    session = rig.open()
    result = session.op("loop", X, body=launches(session, kernels), count=count)
    assert (session.get(result, unoptimized=True) == X + kernels * count).all()
    replays = [call["nodes"] for call in rig.trace("graph_launch")]
    assert len(set(replays)) == legs
    assert sum(replays) > kernels * count / 2


def test_the_checks_in_and_around_an_inner_loop_cost_no_wait(rig):
    session = rig.open()
    follow = session.program(lambda i, table: session.op("take", table, i))

    def body(i, table):
        return session.op("loop", session.op("take", table, i), table, body=follow, count=2)

    options = {"body": session.program(body), "count": 100}
    for _ in range(2):  # The first compiles.
        rig.forget()
        assert session.get(session.op("loop", 0, np.roll(np.arange(7), -1), **options)) == 300 % 7
    # The loop also looks four times a second.
    assert len(rig.trace("record")) < 100


@pytest.mark.parametrize("device", ["cuda:1", "cpu"])
def test_rows_stay_on_their_device_when_a_loop_is_cut_into_blocks(rig, device):
    session = rig.open()
    body = session.program(lambda row: session.op("add", row, 1.0, device=device))

    def total(x):
        rows = session.op("scan", x, body=body, carried=0, scanned=1, recompute=True)
        return [session.op("sum", rows), rows]

    x = X[:4]
    results = session.op("value_and_grad", x, program=session.program(total), result_count=3)
    outputs = session.run(keep=results, describe=results).outputs
    assert [output.device for output in outputs] == [device, device, "cuda:0"]
    assert [session.download(y).tolist() for y in results] == [10, [1, 2, 3, 4], [1] * 4]


def test_a_loop_that_is_cancelled_while_it_compiles_asks_for_no_more_kernels(rig):
    session = rig.open()
    x = session.upload(X)
    for name in ["negative", "abs", "square"]:
        body = session.program(lambda x: session.op(name, x))  # noqa: B023 (It runs at once.)
        x = session.op("loop", x, body=body, count=2, replace=1)
    with Stream(session) as stream:
        with rig.switched("hold-compiles"):
            stream.submit(session.batch(fetch=[x], sequence=2))
            wait_until(lambda: session.stats()["kernel_compiles"] > 0)
            rig.client.CancelLoops(pb.CancelLoopsRequest(session=session.id, sequence=2))
        result = next(stream.answers).result
    assert [code_of(failure.error) for failure in result.failures] == [Code.CANCELLED] * 3
    assert session.read(result.outputs[0]).tolist() == X.tolist()
    assert session.stats()["kernel_compiles"] == 1
