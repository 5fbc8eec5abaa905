"""Many clients on one full GPU."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemon.helpers import Feed, Stream
from daemon.wire import MIB, Code, code_of, pb, wait_until

from .shuffles import (
    ROWS,
    assert_hold,
    chain,
    product,
    room_for,
    shuffles,
    upload_to_host,
)

SLOTS = 6


def test_uploads_and_downloads_go_on_while_a_batch_waits_for_its_loads(start_rig):
    rig = start_rig("--device", "cuda:0", "--device-memory", room_for(SLOTS))
    session = rig.open()
    matrices, large = shuffles(2 * SLOTS), np.arange(MIB // 2)
    handles = upload_to_host(session, matrices, SLOTS)
    rig.forget()
    with rig.switched("hold-uploads"):
        result = chain(session, ROWS, handles)
        call = rig.client.Execute.future(session.request(session.batch(fetch=[result])))
        rig.await_call("copy")
        assert_hold(session, [*handles, session.upload(large)], [*matrices, large])
        assert not call.done()
    assert (session.read(call.result().result.outputs[0]) == product(ROWS, matrices)).all()


@pytest.mark.parametrize("copied_out", [False, True])
def test_a_tensor_may_be_spilled_in_the_middle_of_its_upload(start_rig, copied_out):
    rig = start_rig("--device", "cuda:0", "--device-memory", room_for(SLOTS))
    session = rig.open()
    tall, (matrix,) = np.vstack(shuffles(SLOTS - 1)), shuffles(1, seed=1)
    handle, other = session.new_handle(), session.upload(matrix)
    first, *rest = [pb.UploadRequest(chunk=part.tobytes()) for part in np.split(tall, 4)]
    rig.forget()
    with Feed(session.header(handle, pb.DTYPE_FLOAT32, tall.shape), first) as feed:
        upload = rig.client.Upload.future(feed)
        rig.await_call("copy")
        with rig.switched("hold-downloads"):
            square = session.op("matmul", other, other)
            call = rig.client.Execute.future(session.request(session.batch(keep=[square])))
            wait_until(lambda: rig.copied("download") == tall.nbytes)
            if not copied_out:
                feed.send(rest.pop(0))
                wait_until(lambda: session.stats()["spills"] == 1)
        assert not call.result().result.failures
        for chunk in rest:
            feed.send(chunk)
    upload.result()
    assert_hold(session, [handle, square], [tall, matrix @ matrix])


@pytest.mark.parametrize("held", ["hold-uploads", "hold-downloads", "hold-kernels"])
def test_a_session_may_close_in_the_middle_of_its_copies(start_rig, held):
    rig = start_rig("--device", "cuda:0", "--device-memory", room_for(SLOTS))
    session = rig.open()
    handles = [session.upload(x) for x in shuffles(2 * SLOTS)]
    squares = [session.op("matmul", x, x) for x in handles]
    rig.forget()
    with rig.switched(held):
        call = rig.client.Execute.future(session.request(session.batch(keep=squares)))
        wait_until(
            lambda: rig.trace("product") if held == "hold-kernels" else rig.copies(held[5:-1])
        )
        closing = rig.start_closing(session)
    closing.result()
    assert call.code() == Code.NOT_FOUND
    rig.await_no_memory_in_use()


def test_a_batch_that_waits_for_the_compiler_keeps_no_other_from_its_room(start_rig):
    rig = start_rig("--device", "cuda:0", "--device-memory", room_for(SLOTS))
    waiting, other = rig.open(), rig.open()
    matrices = shuffles(SLOTS - 2)
    own, others = ([session.upload(x) for x in matrices] for session in (waiting, other))
    body = waiting.program(lambda x: waiting.op("add", x, x))
    doubled = waiting.op("call", chain(waiting, ROWS, own), program=body)
    with rig.switched("hold-compiles"):
        rig.forget()
        call = rig.client.Execute.future(waiting.request(waiting.batch(fetch=[doubled])))
        rig.await_call("compile")
        square = other.op("matmul", *others[:2])
        rig.client.Execute(other.request(other.batch(keep=[square])), timeout=10)
    assert_hold(other, [square], [matrices[0] @ matrices[1]])
    assert (waiting.read(call.result().result.outputs[0]) == 2 * product(ROWS, matrices)).all()


def result_of(stream):
    return next(answer.result for answer in stream.answers if not answer.HasField("progress"))


def multiply_on_two_streams(session, rng, handles, matrices):
    expected = {}
    with Stream(session) as stream:
        for sequence in range(2, 6):
            first, *rest = rng.choices(range(len(handles)), k=5)
            result = chain(session, handles[first], [handles[i] for i in rest])
            stream.submit(session.batch(sequence=sequence, stream=sequence % 2, fetch=[result]))
            expected[sequence] = product(matrices[first], [matrices[i] for i in rest])
        while expected:
            result = result_of(stream)
            assert (session.read(result.outputs[0]) == expected.pop(result.sequence)).all()


def cancel_a_loop(session, rng, handles, matrices):
    body = session.program(lambda x, *rest: chain(session, x, rest), rest=len(handles) - 1)
    updated = session.op("loop", *handles, body=body, count=10**9, replace=1)
    launches = session.stats()["kernel_launches"] + rng.randrange(12)
    with Stream(session) as stream:
        stream.submit(session.batch(sequence=2, keep=[updated], release=handles[:1]))
        wait_until(lambda: session.stats()["kernel_launches"] > launches)
        session.client.CancelLoops(pb.CancelLoopsRequest(session=session.id, sequence=2))
        failures = result_of(stream).failures
    assert [code_of(failure.error) for failure in failures] == [Code.CANCELLED]
    assert_hold(session, [updated, *handles[1:]], matrices)


def leave_a_batch_running(session, rng, handles, _):
    result = chain(session, handles[0], handles * 20)
    call = session.client.Execute.future(session.request(session.batch(keep=[result])))
    wait_until(lambda: session.stats()["kernel_launches"] > 0)
    if rng.random() < 0.5:
        call.cancel()


def visit(rig, seed, visits):
    rng = random.Random(seed)
    for number in range(visits):
        with rig.open(rng.choice(["cuda:0", "cuda:0", "auto"])) as session:
            matrices = shuffles(5, rng.randrange(100))
            handles = [session.upload(x) for x in matrices]
            errands = [multiply_on_two_streams, cancel_a_loop, leave_a_batch_running]
            errands[(seed + number) % len(errands)](session, rng, handles, matrices)


@pytest.mark.parametrize(
    ("seed", "visits"), [(1, 3), *(pytest.param(n, 20, marks=pytest.mark.long) for n in (2, 3, 4))]
)
def test_sessions_and_streams_all_finish_and_leave_nothing(start_rig, seed, visits):
    flags = ["--device", "cuda:0", "--device-memory", room_for(SLOTS)]
    rig = start_rig(*flags, env={"FAKE_CUDA_SEED": seed})
    with ThreadPoolExecutor() as threads:
        for done in [threads.submit(visit, rig, 10 * seed + i, visits) for i in range(4)]:
            done.result()
    stats = rig.client.stats()
    assert stats["spills"] > 0 == stats["cpu_fallbacks"]
    rig.await_no_memory_in_use()
    if visits > 3:  # Spare memory is kept for five seconds.
        wait_until(lambda: rig.holdings()[-1] == rig.holdings("pin", "unpin")[-1] == 0)
