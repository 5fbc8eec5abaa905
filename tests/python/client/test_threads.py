"""Who hears of a write that failed, and what one thread's write makes another wait for."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from client_helpers import assert_same, connect, eventually

import tensord
from tensord import _upload

pytestmark = pytest.mark.usefixtures("session")


@pytest.fixture
def elsewhere():
    """Runs a call on another thread, which stays alive."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda call, *arguments: pool.submit(call, *arguments).result()


def lose_write(x):
    x[tensord.asarray([7])] = 1


def raises_lost_write():
    return pytest.raises(IndexError, match=r"^a write failed")


def unrelated_read():
    assert float(tensord.ones(3).sum()) == 3


@pytest.mark.parametrize(
    "read", [unrelated_read, tensord.sync, lambda: asyncio.run(tensord.fetch(tensord.ones(1)))]
)
def test_the_writer_is_told_and_a_bystander_is_not(elsewhere, read):
    x = tensord.zeros(3)
    lose_write(x)
    elsewhere(unrelated_read)
    with raises_lost_write():
        read()
    assert not x.any()


@pytest.mark.parametrize(
    "read", [np.asarray, lambda x: x[1:].tolist(), lambda x: float((x + 1).sum()), tensord.eval]
)
def test_a_reader_of_what_followed_from_the_write_is_told(elsewhere, read):
    x = tensord.zeros(3)
    elsewhere(lose_write, x)
    unrelated_read()
    x += 1
    unrelated_read()
    with raises_lost_write():
        read(x)
    assert_same(x, np.ones(3, np.float32))


def test_two_writers_in_one_batch_each_hear_of_their_own(elsewhere):
    ours, theirs = tensord.zeros(3), tensord.zeros(3)
    failed = ours[tensord.asarray([7])]
    ours[:1] = failed
    elsewhere(theirs.__setitem__, slice(1), failed)
    with raises_lost_write():
        unrelated_read()
    with raises_lost_write():
        elsewhere(unrelated_read)
    tensord.sync()


def test_any_read_is_told_once_the_writer_has_ended():
    x = tensord.zeros(3)
    writer = threading.Thread(target=lose_write, args=(x,))
    writer.start()
    writer.join()
    with raises_lost_write():
        unrelated_read()


def test_closing_warns_if_nobody_was_told(daemon, elsewhere):
    with pytest.warns(RuntimeWarning, match="a write failed"), connect(daemon):
        x = tensord.zeros(3)
        elsewhere(lose_write, x)
        unrelated_read()


@pytest.mark.parametrize(
    "write", [lambda x: x.__iadd__(1), lambda x: x[1:].__imul__(2), tensord.Array.sort]
)
def test_a_write_that_waits_for_room_holds_up_no_other_stream(session, monkeypatch, write):
    go, chunks = threading.Event(), _upload._chunks
    monkeypatch.setattr(_upload, "_chunks", lambda *where: go.wait(10) and chunks(*where))

    def stuck():
        with tensord.create_stream() as stream:
            x = stream.upload_async(np.ones(2**19, np.float32))[:2].copy()
            for _ in range(3):
                x = x + 0
                session.flush()
            session._scheduler.current.lane.room = 0  # As if its batch were full.
            write(x)

    with ThreadPoolExecutor(2) as pool:
        waiting = pool.submit(stuck)
        try:
            eventually(lambda: session._scheduler.round_trips > 1)  # The reservation, and a wait.
            pool.submit(unrelated_read).result(5)
        finally:
            go.set()
    waiting.result()
