from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from daemon.helpers import NOT_SERVING, SERVING, Stream, assert_works, field, health
from daemon.test_streams import HeldUpload
from daemon.wire import MIB, Code, code_of, pb, refused, wait_until

LOST = "device lost: cuda:0 failed"


def test_a_fatal_error_reaches_every_waiter_and_the_supervisor(rig):
    running, idle, reading = rig.open(), rig.open("cpu"), rig.open()
    large = reading.upload(np.zeros(3 * MIB, np.uint8))
    watch = rig.client.channel.unary_stream("/grpc.health.v1.Health/Watch")(
        field(1, ""), timeout=60
    )
    assert next(watch) == SERVING
    rig.forget()
    with ThreadPoolExecutor() as threads, Stream(running) as busy, Stream(idle) as quiet:
        with rig.switched("hold-kernels"), rig.switched("hold-downloads"):
            download = threads.submit(reading.download, large)
            rig.await_call("copy")
            result = running.op("add", np.arange(3), 1)
            busy.submit(running.batch(sequence=2, keep=[result]))
            rig.await_call("launch")
            dependent = running.op("add", result, 1)
            queued = rig.client.Execute.future(running.request(running.batch(keep=[dependent])))
            wait_until(lambda: running.stats()["live_handles"] == 2)
            rig.set("fatal")

        refusal = next(busy.answers).refusal
        assert (code_of(refusal), refusal.message[: len(LOST)]) == (Code.DATA_LOSS, LOST)
        assert "CUDA_ERROR_ILLEGAL_ADDRESS" in refusal.message
        assert next(watch) == health(rig.client) == NOT_SERVING
        waits = [queued.result, download.result, busy.answers.next, quiet.answers.next, rig.open]
        for wait in waits:
            with refused(Code.DATA_LOSS, LOST):
                wait()
    assert rig.daemon.process.wait(30) == 1
    assert LOST in rig.daemon.log()


def test_so_does_one_in_an_upload(rig):
    session = rig.open()
    rig.set("fatal")
    with pytest.raises(grpc.RpcError) as caught:
        session.upload(np.zeros(8 * MIB, np.uint8))
    assert caught.value.code() == Code.DATA_LOSS
    assert rig.daemon.process.wait(30) == 1


def test_and_those_who_wait_for_an_upload_that_is_idle(rig):
    session, other = rig.open(), rig.open()
    with HeldUpload(session, 100):
        waiting = rig.client.Execute.future(session.request(pb.Batch(fetch=[100], release=[100])))
        wait_until(lambda: session.stats()["live_handles"] == 0)
        rig.set("fatal")
        for wait in [lambda: assert_works(other), waiting.result]:
            with refused(Code.DATA_LOSS, LOST):
                wait()
    assert rig.daemon.process.wait(30) == 1


def test_one_refused_allocation_is_tried_again(rig):
    rig.set("out-of-memory-once")
    assert_works(rig.open())
    assert "injected" in rig.daemon.log()


def test_when_another_program_has_filled_the_gpu_the_cpu_does_the_work(rig):
    session = rig.open()
    x = session.upload(np.arange(1000))
    with rig.switched("out-of-memory"):
        updated = session.op("slice_update", x, 7, 0, sizes=[1], replace=True)
        total = session.op("add", x, 1)
        assert not session.run(keep=[updated, total]).failures
        assert session.stats()["cpu_fallbacks"] == 2
        assert "ran on the CPU: out of memory on cuda:0" in rig.daemon.log()
        assert session.download(session.upload(np.arange(5))).tolist() == [*range(5)]
        assert session.download(updated).tolist() == [7, *range(1, 1000)]
        assert session.download(total).tolist() == [*range(1, 1001)]
    assert_works(session)


def test_memory_that_the_gpu_is_still_using_is_waited_for(start_rig):
    """Each temporary has a new size, so none can be reused, and together they pass the limit."""
    session = start_rig("--device-memory", "64KiB").open()
    length = 3900
    x = session.input(np.arange(length))
    for size in range(length - 1, length - 30, -1):
        x = session.op("add", session.op("slice", x, 1, sizes=[size]), 1)
    np.testing.assert_array_equal(session.get(x), np.arange(29, length) + 29)


def test_a_large_temporary_is_reused_while_the_gpu_is_behind(start_rig):
    rig = start_rig("--device-memory", "1MiB")
    session = rig.open()
    values = np.arange(25_000)
    x = session.upload(values)
    for _ in range(8):
        x = session.op("add", session.op("slice", x, 24_999, sizes=[25_000], steps=[-1]), 1)
    rig.forget()
    with rig.switched("hold-kernels"):
        call = rig.client.Execute.future(session.request(session.batch(keep=[x])))
        rig.await_call("record")
        assert (len(rig.trace("launch")), len(rig.trace("allocate"))) == (8, 2)
    assert not call.result().result.failures
    np.testing.assert_array_equal(session.download(x), values + 8)


def test_an_idle_daemon_gives_its_memory_back(rig):
    session = rig.open()
    session.execute(pb.Batch(release=[session.upload(np.zeros(MIB, np.uint8))]))
    assert rig.await_call("free")["bytes"] == MIB
