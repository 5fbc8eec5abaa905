"""Each limit holds at its value, and refuses one more without changing anything."""

import numpy as np
import pytest

from .helpers import assert_works
from .wire import MIB, Code, Handle, make_op, pb, refused

LIMITS = pb.Limits(
    max_rank=32,
    max_ops_per_batch=65_536,
    max_operands_per_op=4096,
    max_outputs_per_batch=4096,
    max_handles_per_session=1 << 20,
    max_sessions=4096,
    max_message_bytes=32 * MIB,
    max_fetch_bytes=2 * MIB,
    max_lease_ms=24 * 3600 * 1000,
    max_streams=32,
    max_program_depth=32,
    max_program_bytes_per_session=256 * MIB,
)
ONE = pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[1], data=b"\x01")


def test_the_limits_are_published(client):
    opened = client.OpenSession(pb.OpenSessionRequest())
    client.CloseSession(pb.CloseSessionRequest(session=opened.session))
    assert opened.limits == client.GetInfo(pb.GetInfoRequest()).limits == LIMITS


def ops(count):
    chain = [make_op("abs", [Handle(i)], [i + 1]) for i in range(1, count + 1)]
    return pb.Batch(ops=chain, release=range(2, count + 1))


def inputs(count):
    return pb.Batch(inputs=[pb.Input(handle=i + 2, tensor=ONE) for i in range(count)])


def operands(count):
    return pb.Batch(ops=[make_op("concat", [Handle(1)] * count, [2])])


def outputs(count):
    return pb.Batch(fetch=[1] * (count - 100), describe=[1] * 100)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (ops, LIMITS.max_ops_per_batch),
        (inputs, LIMITS.max_ops_per_batch),
        (operands, LIMITS.max_operands_per_op),
        (outputs, LIMITS.max_outputs_per_batch),
    ],
)
def test_counts_in_a_batch(session, make, limit):
    session.upload(np.ones(1, np.uint8), 1)
    beyond, within = make(limit + 1), make(limit)
    beyond.release.append(1)
    beyond.sequence = within.sequence = 1
    with session.counting() as grown, refused(Code.RESOURCE_EXHAUSTED, f"the limit is {limit}"):
        session.execute(beyond)
    assert not any(grown.values())
    result = session.execute(within)
    assert not result.failures and not any(output.HasField("error") for output in result.outputs)


def test_rank(session):
    assert session.get(session.op("ones", shape=(1,) * 32)).ndim == 32
    assert "32" in session.error(session.op("ones", shape=(1,) * 33)).message
    deep = np.zeros((1,) * 17, np.int8)
    assert "the limit is 32" in session.error(session.op("take", deep, deep)).message


def test_handles_in_a_session(start_client):
    session, per_batch = start_client().open(), LIMITS.max_operands_per_op
    # The cheapest way to many handles: each result of a failed op holds its error.
    ranges = [range(i + 1, i + 1 + per_batch) for i in range(0, 1 << 20, per_batch)]
    session.execute(pb.Batch(ops=[make_op("none", [], results) for results in ranges]))
    assert session.stats()["live_handles"] == LIMITS.max_handles_per_session
    one_more = [make_op("abs", [-1], [2**40])]
    with refused(Code.RESOURCE_EXHAUSTED, "live handles"):
        session.execute(pb.Batch(ops=one_more))
    with refused(Code.RESOURCE_EXHAUSTED, "live handles"):
        session.upload(np.ones(1), 2**40)
    assert not session.execute(pb.Batch(ops=one_more, release=[1])).failures
    assert session.download(2**40) == 1


def test_sessions(start_client):
    client = start_client("--max-sessions", 2)
    first, second = client.open(), client.open()
    with refused(Code.RESOURCE_EXHAUSTED, "--max-sessions"):
        client.open()
    assert_works(second)
    first.close()
    assert_works(client.open())


def test_lease(client):
    client.open(LIMITS.max_lease_ms).close()
    for lease_ms in (LIMITS.max_lease_ms + 1, 2**63, 2**64 - 1):
        with refused(Code.INVALID_ARGUMENT, "lease"):
            client.open(lease_ms)


def test_message_size(session):
    def request_of(size):
        def holding(count):
            tensor = pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[count], data=bytes(count))
            return session.request(pb.Batch(inputs=[{"handle": 1, "tensor": tensor}]))

        request = holding(2 * size - holding(size).ByteSize())
        assert request.ByteSize() == size
        return request

    with refused(Code.RESOURCE_EXHAUSTED):
        session.client.Execute(request_of(LIMITS.max_message_bytes + 1))
    assert not session.client.Execute(request_of(LIMITS.max_message_bytes)).result.failures


@pytest.mark.parametrize("as_values", [False, True], ids=["data", "values"])
def test_fetched_bytes(session, as_values):
    def fetched(*sizes):
        handles = [session.op("ones", shape=size, dtype="uint8") for size in sizes]
        result = session.run(fetch=handles, fetch_values=as_values)
        return [output.WhichOneof("result") for output in result.outputs]

    assert fetched(2 * MIB) == ["tensor"]
    assert fetched(2 * MIB + 1) == ["type"]
    assert fetched(MIB, MIB + 1, MIB, 1) == ["tensor", "type", "tensor", "type"]


@pytest.mark.parametrize("as_values", [False, True], ids=["data", "values"])
def test_the_largest_result_fits_a_stock_client(session, as_values):
    sizes = [MIB // 7, 2 * MIB - MIB // 7]
    full = [session.op("ones", shape=size, dtype="uint8") for size in sizes]
    session.run(keep=full)
    count = LIMITS.max_ops_per_batch
    batch = pb.Batch(
        sequence=1_000_000,
        ops=[make_op("no such op" * 9, [], [10 + i]) for i in range(count)],
        fetch=[*full, *range(10, 10 + LIMITS.max_outputs_per_batch - 2)],
        fetch_values=as_values,
    )
    result = session.execute(batch)
    assert sum(len(failure.ops) for failure in result.failures) == count
    assert result.outputs[1].HasField("tensor") and "no such op" in result.outputs[2].error.message


def test_past_the_limit_on_primitives_every_op_fails_and_an_update_keeps_its_value(session):
    x = session.upload(np.arange(3))
    updated = session.op("slice_update", x, 7, 0, sizes=[1], replace=True)
    for seed in range(30_000):
        session.op("random_integers", shape=[1], seed=seed, high=10)
    (failure,) = session.run(keep=[updated], release=[x]).failures
    assert (len(failure.ops), failure.update_lost) == (30_001, True)
    assert "primitives and operands in a batch; the limit is 2097152" in failure.error.message
    assert session.download(updated).tolist() == [0, 1, 2]
