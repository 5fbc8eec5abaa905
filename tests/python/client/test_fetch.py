"""`await tensord.fetch(x)`. A suspended daemon shows that the loop is never blocked."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from client_helpers import assert_same, eventually

import tensord
from tensord import _ring, _wire

pytestmark = pytest.mark.usefixtures("session")


@contextlib.contextmanager
def suspended(daemon):
    process = psutil.Process(daemon.process.pid)
    process.suspend()
    try:
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


def fetching_threads():
    return sum(thread.name == "tensord-fetch" for thread in threading.enumerate())


@pytest.mark.parametrize("size", [4, 2**20])
def test_fetch_gives_the_value_at_the_call(size):
    host = np.arange(size)
    x = tensord.asarray(host)

    async def main():
        fetches = [tensord.fetch(one) for one in (x, x[::-2], x[x > 1])]
        x[...] = 0
        return await asyncio.gather(*fetches)

    for got, wanted in zip(asyncio.run(main()), (host, host[::-2], host[2:]), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_many_fetches_block_nothing_and_take_few_threads(daemon):
    x = tensord.asarray([1, 2, 3])

    async def main():
        with suspended(daemon):
            tasks = [asyncio.create_task(tensord.fetch(x[x > 1] * i)) for i in range(100)]
            done, _ = await asyncio.wait(tasks, timeout=0.05)
            assert not done and fetching_threads() <= 4
        return [(await task).tolist() for task in tasks]

    eventually(lambda: not fetching_threads())
    assert asyncio.run(main()) == [[2 * i, 3 * i] for i in range(100)]


def test_a_cancelled_fetch_holds_up_no_exit_and_loses_no_failed_write(session, daemon):
    x = tensord.asarray([1, 2])
    x[tensord.asarray([2])] = 7
    with suspended(daemon), pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(tensord.fetch(x), 0.05))
    eventually(lambda: not fetching_threads())
    with pytest.raises(IndexError, match="a write failed"):
        asyncio.run(tensord.fetch(x))
    assert_same(x, [1, 2])


@pytest.mark.parametrize(
    ("size", "home", "step"), [(2**21, _wire, "chunk_of"), (2**22, _ring._Ring, "await_bell")]
)
def test_cancelling_stops_the_download(session, monkeypatch, size, home, step):
    take, chunks, cancelled = getattr(home, step), [], threading.Event()

    def held(source):
        chunks.append(None)
        cancelled.wait(20)
        return take(source)

    async def main():
        task = asyncio.create_task(tensord.fetch(tensord.ones(size)))
        await asyncio.to_thread(eventually, lambda: chunks)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    monkeypatch.setattr(home, step, held)
    asyncio.run(main())
    eventually(lambda: session.stats()["live_bytes"] == 0)
    assert len(chunks) == 1


def test_errors_come_from_the_await():
    failed = tensord.ones(2)[tensord.asarray([2])]
    with pytest.raises(tensord.InvalidIndexError):
        asyncio.run(tensord.fetch(failed))
    with pytest.raises(tensord.InvalidTypeError, match="not ndarray"):
        tensord.fetch(np.ones(2))


def test_threads_with_loops_of_their_own_share_a_session(session, tmp_path):
    shared = tensord.arange(2**19)

    def work(number):
        path, total = tmp_path / f"{number}.npy", tensord.zeros((), dtype="int64")
        for step in range(1, 6):
            x = shared + number
            total += x[1]
            tensord.save(path, x[x > 9])
            assert asyncio.run(tensord.fetch(tensord.load(path)))[0] == 10
            assert np.from_dlpack(x)[-1] == 2**19 - 1 + number
            assert str(total) == str(step * (1 + number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    eventually(lambda: session.stats()["live_handles"] == 1)
