"""The protocol's rules for a call that takes over from another."""

import numpy as np
import pytest

from .helpers import Attempt, Feed
from .wire import MIB, Code, Handle, code_of, make_op, pb, refused, to_array, to_tensor, wait_until

VALUES = np.arange(4, dtype=np.int32)
DATA = VALUES.tobytes()


class Upload(Feed):
    """Of VALUES, to handle 1."""

    def __init__(self, session, attempt, id=5, reserve=False):
        request = session.header(1, pb.DTYPE_INT32, VALUES.shape)
        request.header.MergeFrom(pb.UploadHeader(id=id, attempt=attempt, reserve=reserve))
        super().__init__(request)
        self.call = session.client.Upload.future(self)
        self.received = dict(self.call.initial_metadata()).get("tensord-received")

    def finish(self, data=b""):
        self.send(pb.UploadRequest(chunk=data))
        self.send(None)
        return self.call.code()


def step(sequence, source, result, **fields):
    op = make_op("add", [Handle(source), 1], [result])
    return pb.Batch(sequence=sequence, ops=[op], fetch=[result], **fields)


def fetched(answer):
    (output,) = answer.result.outputs
    return to_array(output.tensor, output.tensor.data).tolist()


def cancel_upload(session, id=5):
    session.client.CancelUpload(pb.CancelUploadRequest(session=session.id, id=id))


def endless_loop(session):
    always = session.program(lambda x: session.op("equal", x, x))
    body = session.program(lambda x: session.op("add", x, 1))
    last = session.op("while_loop", 0, condition=always, body=body)
    return session.batch(sequence=1, progress=True, keep=[last])


def test_a_later_attempt_takes_over_and_gets_what_was_not_received(session):
    session.upload(VALUES, handle=1)
    with Attempt(session, 1) as first:
        answers = [first.exchange(step(n, n, n + 1), received=n // 2) for n in (1, 2, 3)]
        with Attempt(session, 7, received=1) as second:
            assert second.hear().resumed.sequence == 3
            assert [second.hear(), second.hear()] == answers[1:]
            with refused(Code.ABORTED, "attempt 7 has taken over"):
                first.hear()
            for stale in 6, 7:
                with Attempt(session, stale) as late, refused(Code.ABORTED, "attempt 7"):
                    late.hear()
            assert fetched(second.exchange(step(4, 4, 5), received=3)) == [4, 5, 6, 7]
    assert session.stats()["ops"] == 4


def test_a_refused_batch_stays_refused(session):
    session.upload(VALUES, handle=1)
    redefining = pb.Batch(sequence=1, inputs=[{"handle": 1, "tensor": to_tensor(VALUES)}])
    with Attempt(session, 1) as first:
        refusal = first.exchange(redefining)
    assert "live already" in refusal.refusal.message
    session.run(release=[1])  # Now it could run.
    with Attempt(session, 2) as second:
        assert second.hear().resumed.sequence == 1
        assert second.hear() == refusal
        assert "has read up to 1" in second.exchange(redefining).refusal.message
    assert session.stats()["live_handles"] == 0


def test_a_count_of_answers_that_cannot_be_is_refused(session):
    with Attempt(session, 1) as first:
        first.exchange(pb.Batch(sequence=1))
        first.exchange(pb.Batch(sequence=2), received=1)
        with refused(Code.INVALID_ARGUMENT, "3 answers are said to be received, but 2"):
            first.exchange(pb.Batch(sequence=3), received=3)
    with Attempt(session, 2, received=3) as second, refused(Code.INVALID_ARGUMENT, "but 2"):
        second.hear()
    with Attempt(session, 2) as second, refused(Code.OUT_OF_RANGE, "the first 1 are forgotten"):
        second.hear()
    with Attempt(session, 2, received=2) as second:
        assert second.hear().resumed.sequence == 2


def test_answers_that_are_never_acknowledged_are_kept_up_to_the_limit(session):
    session.upload(np.zeros(2 * MIB, np.uint8), handle=1)
    with Attempt(session, 1) as first:
        for sequence in range(1, 131):
            assert first.exchange(pb.Batch(sequence=sequence, fetch=[1])).result.outputs
    with Attempt(session, 2, received=2) as second, refused(Code.OUT_OF_RANGE, "256 MiB"):
        second.hear()
    with Attempt(session, 2, received=3) as second:
        assert second.hear().resumed.sequence == 130
        assert second.hear().result.sequence == 4


@pytest.mark.parametrize("end", ["lease", "close"])
def test_a_loop_outlives_its_call_but_not_its_session(start_client, end):
    client = start_client()
    session = client.open(lease_ms=1000 if end == "lease" else 0)
    with Attempt(session, 1) as first:
        before = first.exchange(endless_loop(session)).progress.done
    with Attempt(session, 2) as second:
        assert second.hear().resumed.sequence == 1
        assert second.hear().progress.done > before > 0
    if end == "close":
        session.close()
    wait_until(lambda: client.stats()["sessions"] == client.stats()["program_bytes"] == 0)


def test_an_upload_goes_on_where_it_broke_off_and_ends_once(session):
    with Upload(session, 1, reserve=True) as first:
        assert first.received == "0"
        reader = session.client.Execute.future(session.request(step(0, 1, 2)))
        assert first.finish(DATA[:5]) == Code.FAILED_PRECONDITION
    with Upload(session, 2) as second, Upload(session, 3) as third:
        assert second.received == third.received == "5"
        assert second.call.code() == Code.CANCELLED
        with Upload(session, 2) as late:
            assert late.call.code() == Code.ABORTED
        assert third.finish(DATA[5:]) == Code.OK
    assert fetched(reader.result()) == [1, 2, 3, 4]
    cancel_upload(session)
    session.run(release=[1, 2])
    with Upload(session, 4) as repeated:
        assert (repeated.received, repeated.call.code()) == (None, Code.OK)
    assert session.stats()["live_handles"] == 0


@pytest.mark.parametrize("reserve", [False, True])
def test_a_cancelled_upload_gives_back_what_it_took(session, reserve):
    with Upload(session, 1, reserve=reserve) as first:
        first.finish(DATA[:5])
    assert session.stats()["live_bytes"] == len(DATA)
    cancel_upload(session)
    error = session.download(1)
    assert code_of(error) == (Code.CANCELLED if reserve else Code.NOT_FOUND)
    assert ("after 5 of its 16 bytes" in error.message) == reserve
    assert session.stats()["live_bytes"] == 0
    with Upload(session, 2) as second:
        assert second.call.code() == Code.CANCELLED


def test_a_cancellation_may_overtake_its_upload(session):
    cancel_upload(session)
    with Upload(session, 1) as late:
        assert late.call.code() == Code.CANCELLED
    assert session.stats()["live_handles"] == 0


def test_an_upload_that_waits_to_go_on_ends_with_its_session(start_client):
    client = start_client()
    session = client.open()
    with Upload(session, 1, reserve=True) as first:
        first.finish(DATA[:5])
    reader = client.Execute.future(session.request(step(0, 1, 2)))
    session.close()
    assert reader.code() == Code.NOT_FOUND
    wait_until(lambda: client.stats()["live_bytes"] == 0)


def test_a_download_starts_at_its_offset(session):
    def download(offset):
        request = pb.DownloadRequest(session=session.id, handle=1, offset=offset)
        return b"".join(message.chunk for message in session.client.Download(request))

    session.upload(VALUES, handle=1)
    assert [download(offset) for offset in (4, 16)] == [DATA[4:], b""]
    for offset in 2, 20, 2**64 - 4:
        with refused(Code.INVALID_ARGUMENT, f"no element of int32[4] starts at byte {offset}"):
            download(offset)
