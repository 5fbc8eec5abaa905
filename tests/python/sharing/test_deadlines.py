"""A call that is cancelled or passes its deadline gives back its memory and its place."""

import numpy as np
import pytest
from daemon.helpers import Feed, assert_works
from daemon.test_endless_work import endless_sum
from daemon.wire import MIB, Client, Code, code_of, pb, wait_until

LARGE = 32 * MIB


class Ending:
    def __init__(self, code):
        self._code = code
        self.timeout = 1 if code == Code.DEADLINE_EXCEEDED else 300

    def end(self, call):
        if self._code == Code.CANCELLED:
            call.cancel()
        assert call.code() == self._code


@pytest.fixture(params=[Code.CANCELLED, Code.DEADLINE_EXCEEDED], ids=["cancel", "deadline"])
def ending(request):
    return Ending(request.param)


@pytest.fixture
def session(daemon):
    with Client(daemon) as client, client.open() as opened:
        yield opened


def send(session, timeout=300, **batch):
    return session.client.Execute.future(session.request(session.batch(**batch)), timeout=timeout)


def await_stat(session, name, value):
    wait_until(lambda: session.stats()[name] == value)


def large(session):
    x = session.op("add", session.op("arange", start=0, stop=LARGE // 8), 1)
    session.run(keep=[x])
    return x


def reserve(session, handle):
    """An upload's requests, which get no further than the header."""
    header = session.header(handle, pb.DTYPE_UINT8, [LARGE])
    header.header.reserve = True
    return Feed(header)


def test_a_running_batch(session, ending):
    x = large(session)
    total = session.op("add", x, endless_sum(session))
    call = send(session, ending.timeout, keep=[total], release=[x])
    await_stat(session, "kernel_launches", 2)
    ending.end(call)
    await_stat(session, "live_bytes", 0)
    assert code_of(session.download(total)) == Code.CANCELLED
    assert_works(session)


def test_a_batch_in_line_behind_endless_work(session, ending):
    x, counter = large(session), session.upload(np.arange(3))
    endless = send(session, keep=[endless_sum(session)])
    await_stat(session, "kernel_launches", 2)
    before = session.stats()

    total = session.op("sum", x)
    once = session.op("slice_update", counter, 7, 0, sizes=[1], replace=True)
    twice = session.op("slice_update", once, 8, 1, sizes=[1], replace=True)
    sent = session.input(np.ones(9))
    call = send(session, ending.timeout, keep=[total, twice, sent], release=[x, counter])
    await_stat(session, "live_handles", before["live_handles"] + 1)
    ending.end(call)
    await_stat(session, "live_bytes", before["live_bytes"] - LARGE)

    assert not endless.done()
    endless.cancel()
    assert session.get(twice).tolist() == [0, 1, 2]
    assert [code_of(session.error(handle)) for handle in (total, sent)] == [Code.CANCELLED] * 2


def test_a_batch_that_waits_for_an_upload_frees_its_stream(session, ending):
    x = session.new_handle()
    with reserve(session, x) as feed:
        upload = session.client.Upload.future(feed)
        upload.initial_metadata()
        call = send(session, ending.timeout, keep=[session.op("sum", x)])
        await_stat(session, "live_handles", 2)
        ending.end(call)
        assert_works(session)
        assert not upload.done()


def test_an_upload_fails_the_batches_that_wait_for_it(session, ending):
    x = session.new_handle()
    with reserve(session, x) as feed:
        feed.send(pb.UploadRequest(chunk=bytes(MIB)))
        upload = session.client.Upload.future(feed, timeout=ending.timeout)
        upload.initial_metadata()
        waiting = send(session, keep=[session.op("sum", x)])
        ending.end(upload)
        assert "the upload of handle" in waiting.result().result.failures[0].error.message
    assert session.stats()["live_bytes"] == 0


def test_a_download_that_is_not_read(session, ending):
    x = large(session)
    request = pb.DownloadRequest(session=session.id, handle=x)
    download = session.client.Download(request, timeout=ending.timeout)
    next(download)
    session.run(release=[x])
    ending.end(download)
    await_stat(session, "live_bytes", 0)


def test_a_download_and_an_explanation_that_wait_for_an_upload(session):
    x, pending = large(session), session.new_handle()
    with reserve(session, pending) as feed:
        upload = session.client.Upload.future(feed)
        upload.initial_metadata()
        explain = pb.ExplainRequest(session=session.id, batch=pb.Batch(fetch=[x, pending]))
        calls = [
            session.client.Download(
                pb.DownloadRequest(session=session.id, handle=pending), timeout=1
            ),
            session.client.Explain.future(explain, timeout=1),
        ]
        assert [call.code() for call in calls] == [Code.DEADLINE_EXCEEDED] * 2
        session.run(release=[x])
        await_stat(session, "live_bytes", LARGE)
        for _ in range(LARGE // MIB):
            feed.send(pb.UploadRequest(chunk=bytes(MIB)))
    upload.result()
    assert session.stats()["bytes_from_device"] == 0
