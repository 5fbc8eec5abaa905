"""Each thing that a client can make the daemon hold counts against its tenant's memory."""

import itertools
import re

import grpc
import numpy as np
import psutil
import pytest
from daemon.helpers import Attempt, assert_works, memory_of
from daemon.wire import MIB, code_of, pb, refused, wait_until

import tensord
from tensord import _wire

Code = grpc.StatusCode
QUOTA = 8 * MIB
HEADROOM = 64 * MIB
HELD = ("live_bytes", "live_handles", "program_bytes", "queued_bytes")


@pytest.fixture
def shared(start_shared):
    return start_shared(alice={"memory": "8MiB"}, bob={})


def figures(message):
    assert f"memory quota of alice, which is {QUOTA}" in message
    return {what: int(count) for count, what in re.findall(r"(\d+) in (\w+)", message)}


def mebibytes(count):
    return np.arange(count * MIB // 4, dtype=np.float32)


def assert_holds_nothing(client):
    wait_until(lambda: not any(client.stats()[name] for name in HELD))


def stall(session):
    """A handle whose upload has broken off, and for which batches therefore wait."""
    awaited = session.new_handle()
    header = session.header(awaited, pb.DTYPE_UINT8, [1])
    header.header.id = 1
    with refused(Code.FAILED_PRECONDITION, "broke off"):
        session.client.Upload(iter([header]))
    return awaited


def fill_headroom(session):
    """With replies that are never acknowledged, to the last few kilobytes."""
    parts = [session.upload(np.zeros(size, np.uint8)) for size in (MIB, 64 << 10, 8 << 10)]
    sequences = itertools.count(1)
    with Attempt(session, 1) as stream:
        for part in parts:
            for sequence in itertools.islice(sequences, 200):
                answer = stream.exchange(pb.Batch(sequence=sequence, fetch=[part]))
                if not any(output.HasField("tensor") for output in answer.result.outputs):
                    break


def test_an_upload_past_the_quota_gets_the_figures_and_nobody_else_notices(shared):
    alice, bob = shared.client("alice").open(), shared.client("bob").open()
    kept = alice.upload(mebibytes(5))
    with pytest.raises(grpc.RpcError) as caught:
        alice.upload(mebibytes(4))
    assert caught.value.code() == Code.RESOURCE_EXHAUSTED
    assert f"{4 * MIB} more bytes" in caught.value.details()
    assert figures(caught.value.details())["tensors"] == 5 * MIB
    np.testing.assert_array_equal(bob.download(bob.upload(mebibytes(20))), mebibytes(20))
    np.testing.assert_array_equal(alice.download(kept), mebibytes(5))
    alice.run(release=[kept])
    alice.upload(mebibytes(7))


@pytest.mark.parametrize("device", ["cpu", "cuda:0", "auto"])
def test_a_temporary_counts_on_every_device(start_shared, request, device):
    env = None if device == "cpu" else request.getfixturevalue("stand_in")
    flags = () if device == "cpu" else ("--device", "cuda")
    shared = start_shared(*flags, env=env, alice={"memory": "8MiB"})
    alice = shared.client("alice").open(device=device)

    def corner_of_product(side):
        ones = np.ones((side, 1), np.float32)
        product = alice.op("matmul", ones, ones.T)
        return alice.op("matmul", product, ones)

    error = alice.error(corner_of_product(2048))
    assert code_of(error) == Code.RESOURCE_EXHAUSTED
    assert f"{16 * MIB} more bytes" in error.message and figures(error.message)
    assert alice.stats()["cpu_fallbacks"] == 0
    assert (alice.get(corner_of_product(512)) == 512).all()
    assert_holds_nothing(alice.client)


def test_a_refusal_says_what_vanished_clients_hold(shared):
    vanished = shared.client("alice").open()
    vanished.upload(mebibytes(6))
    session = shared.connect("alice")
    with pytest.raises(tensord.Error) as caught:
        tensord.eval(tensord.asarray(mebibytes(3)))
    held = int(re.search(r"no client connected hold (\d+)", str(caught.value))[1])
    assert 6 * MIB <= held < 6 * MIB + 4096
    vanished.close()
    assert float(tensord.max(tensord.asarray(mebibytes(3)))) == mebibytes(3).max()
    session.close()


def test_programs_count(shared):
    alice = shared.client("alice").open()
    alice.upload(mebibytes(7))

    def long_chain(x):
        for _ in range(10_000):
            x = alice.op("negative", x)
        return x

    result = alice.op("call", np.float32([1]), program=alice.program(long_chain))
    error = alice.error(result)
    assert code_of(error) == Code.RESOURCE_EXHAUSTED and figures(error.message)


def test_handles_count_though_they_take_no_buffer(shared):
    alice = shared.client("alice").open()
    with refused(Code.RESOURCE_EXHAUSTED, "memory quota of alice"):
        for _ in range(50):
            results = [alice.new_handle() for _ in range(4096)]
            alice.execute(pb.Batch(ops=[pb.Op(name="no such op", results=results)]))
    assert QUOTA < 512 * alice.stats()["live_handles"] <= QUOTA + HEADROOM
    alice.execute(pb.Batch(release=range(1, alice.new_handle())))
    assert_works(alice)


def test_queued_batches_count(shared):
    alice = shared.client("alice").open()
    awaited, calls = stall(alice), []
    for _ in range(5):
        alice.input(pb.Tensor(dtype=pb.DTYPE_UINT8, shape=[20 * MIB], data=bytes(20 * MIB)))
        calls.append(alice.client.Execute.future(alice.request(alice.batch(describe=[awaited]))))
    wait_until(lambda: sum(call.done() for call in calls) == 2)
    for call in filter(lambda call: call.done(), calls):
        assert call.code() == Code.RESOURCE_EXHAUSTED
        assert figures(call.details())["queued"] >= 60 * MIB
    assert_works(shared.client("bob").open())
    alice.client.CancelUpload(pb.CancelUploadRequest(session=alice.id, id=1))
    wait_until(lambda: all(call.done() for call in calls))
    assert_holds_nothing(alice.client)


def test_replies_count_until_they_are_acknowledged(shared):
    alice = shared.client("alice").open()
    kept = alice.upload(mebibytes(2))
    with Attempt(alice, 1) as stream:

        def fetch(sequence, received):
            return stream.exchange(pb.Batch(sequence=sequence, fetch=[kept]), received)

        outputs = [fetch(sequence, 0).result.outputs[0] for sequence in range(1, 41)]
        taken = sum(output.HasField("tensor") for output in outputs)
        assert taken == (QUOTA + HEADROOM) // (2 * MIB) - 2
        assert figures(outputs[-1].error.message)["unread"] >= taken * 2 * MIB
        assert fetch(41, 40).result.outputs[0].tensor.data == mebibytes(2).tobytes()


def test_a_tenant_over_a_lowered_quota_can_read_and_free(start_shared):
    shared = start_shared(alice={})
    shared.connect("alice")
    large = tensord.asarray(mebibytes(80))
    tensord.eval(large)
    shared.write_config(alice={"memory": "8MiB"})
    shared.reload()
    np.testing.assert_array_equal(np.asarray(large), mebibytes(80))
    with pytest.raises(tensord.Error, match="memory quota of alice"):
        tensord.eval(tensord.asarray(mebibytes(1)) + 1)
    del large
    assert float(tensord.max(tensord.asarray(mebibytes(1)) + 1)) == mebibytes(1).max() + 1


def test_a_published_tensor_is_its_publishers(shared):
    shared.connect("bob").publish("large", mebibytes(20), shared=True)
    alice = shared.connect("alice")
    assert float(tensord.max(alice.lookup("large", owner="bob"))) == mebibytes(20).max()
    alice.publish("own", mebibytes(6))
    alice.close()
    with refused(Code.RESOURCE_EXHAUSTED, f"{6 * MIB} in tensors"):
        shared.client("alice").open().upload(mebibytes(3))


def test_a_profile_stops_at_the_quota_and_says_so(start_shared, tmp_path):
    shared = start_shared(alice={"memory": "1MiB"})
    session = shared.connect("alice")
    with session.profile(tmp_path / "trace.json"):
        tensord.eval(tensord.loop(20_000, tensord.cos, tensord.ones(2)))
        assert MIB / 2 < memory_of(shared, "alice") < MIB
    assert "without its last" in (tmp_path / "trace.json").read_text()


def test_a_tenant_frees_and_reads_whatever_a_vanished_client_left(shared):
    session = shared.connect("alice")
    small, large = tensord.asarray(mebibytes(3)), tensord.asarray(mebibytes(3))
    fill_headroom(shared.client("alice").open())
    del large
    with pytest.raises(tensord.Error, match="refused a batch"):
        tensord.eval(small[:5] + 1)
    np.testing.assert_array_equal(np.asarray(small), mebibytes(3))
    assert session.stats()["live_bytes"] == 3 * MIB


def test_a_waiting_call_keeps_no_copy_of_its_request(shared):
    alice = shared.client("alice").open()
    request = alice.request(pb.Batch(describe=[stall(alice)])).SerializeToString()
    padded = request + _wire.field(15, bytes(16 * MIB))  # A field that the daemon does not know.
    execute = alice.client.channel.unary_unary("/tensord.v1.TensorService/Execute")
    daemon, calls, sizes = psutil.Process(shared.process.pid), [], []
    for count in range(1, 41):
        calls.append(execute.future(padded, metadata=alice.client.metadata))
        wait_until(lambda count=count: alice.stats()["queued_batches"] == count)
        sizes.append(daemon.memory_info().rss)
    # A sanitizer keeps 256 MiB of what was freed.
    assert sizes[-1] - sizes[19] < 160 * MIB


def test_a_cancelled_batch_leaves_its_lookup_and_is_charged_until_its_turn(shared):
    shared.connect("alice").publish("x", np.arange(3))
    alice = shared.client("alice").open()
    awaited, found = stall(alice), alice.new_handle()
    first = alice.client.Execute.future(alice.request(pb.Batch(describe=[awaited])))
    wait_until(lambda: alice.stats()["queued_batches"] == 1)
    before = alice.stats()["queued_bytes"]
    lookup = pb.Batch(lookups=[{"handle": found, "name": "x"}])
    second = alice.client.Execute.future(alice.request(lookup))
    wait_until(lambda: alice.stats()["queued_batches"] == 2)
    second.cancel()
    wait_until(lambda: alice.stats()["queued_batches"] == 1)
    assert alice.stats()["queued_bytes"] > before
    assert alice.download(found).tolist() == [0, 1, 2]
    alice.client.CancelUpload(pb.CancelUploadRequest(session=alice.id, id=1))
    first.result()
    wait_until(lambda: alice.stats()["queued_bytes"] == 0)
