"""Streams, and transfers in the background. Work is kept waiting by holding back an upload."""

import gc
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted, eventually, run_python

import tensord
from tensord import _connection, _upload

LARGE = 2**20  # As float32, too many elements for a batch or its answer.
PATIENCE = 20

pytestmark = pytest.mark.usefixtures("session")


class Gate:
    """Stops the calls of a function while it is shut. One that stays shut fails the test."""

    def __init__(self, monkeypatch, owner, name):
        self._open = threading.Event()
        self._open.set()
        self.open, self.shut = self._open.set, self._open.clear
        self.timed_out = False
        function = getattr(owner, name)

        def gated(*arguments):
            self.timed_out |= not self._open.wait(PATIENCE)
            return function(*arguments)

        monkeypatch.setattr(owner, name, gated)

    def __enter__(self):
        self.shut()

    def __exit__(self, *exception):
        self.open()
        assert not self.timed_out, "something waited for the transfer that was held back"


@pytest.fixture
def held_uploads(monkeypatch):
    return Gate(monkeypatch, _upload, "_chunks")


@pytest.fixture
def held_downloads(monkeypatch):
    return Gate(monkeypatch, _connection.Connection, "download")


def filled(value, size=LARGE):
    return np.full(size, value, np.float32)


def sum_of_upload(stream):
    return tensord.sum(stream.upload_async(filled(1)))


def assert_nothing_is_left(session):
    stats = session.stats()
    assert (stats["live_handles"], stats["live_bytes"]) == (0, 0)


def test_leaving_a_block_sends_one_fused_batch_and_waits_for_nothing(session):
    x, stream = tensord.asarray([1.0]), tensord.create_stream()

    def work():
        with stream:
            y = (x + 1) * (x + 2)
        assert not session._scheduler.lanes[1].pending
        return y

    results = []
    used = counted(session, lambda: results.append(work()))
    assert (used["round_trips"], used["batches"], used["kernel_launches"]) == (0, 1, 1)
    assert float(results[0]) == 6


def test_flush_sends_without_waiting(session, held_uploads):
    with held_uploads:
        total = sum_of_upload(session)
        session.flush()
        assert session._scheduler._batches.unanswered()
    assert float(total) == LARGE


@pytest.mark.parametrize("stuck_on_default", [False, True])
def test_nothing_waits_for_another_streams_work(session, held_uploads, stuck_on_default):
    stuck, free = tensord.create_stream(), tensord.create_stream()
    old = tensord.arange(LARGE)
    with stuck:
        older = old + 1
    with held_uploads:
        if stuck_on_default:
            total = sum_of_upload(session)
            session.flush()
        else:
            with stuck:
                total = sum_of_upload(stuck)
        for step in range(20):  # More batches than the daemon reads ahead.
            with free:
                y = old[:3] + step
            free.sync()
            tensord.eval(y)
            assert_same(y[1:], [step + 1, step + 2])
        assert_same(older, np.arange(LARGE) + 1)
        assert_same(session.download_async(older[::-1]).result(), np.arange(LARGE, 0, -1))
        with free:
            assert_same(old, np.arange(LARGE))
    assert float(total) == LARGE


def test_one_threads_wait_blocks_no_other(session, held_uploads):
    weights = tensord.asarray([2.0])

    def stuck():
        with tensord.create_stream() as stream:
            total = sum_of_upload(stream) * weights
            for _ in range(10):  # Until it must wait for the daemon.
                total += 1
                session.flush()
            return float(total)

    with ThreadPoolExecutor(1) as pool, held_uploads:
        waiting = pool.submit(stuck)
        eventually(lambda: len(session._scheduler._batches.unanswered()) >= 3)
        for step in range(20):
            x = weights + step
            x += 1
            assert float(x) == step + 3
    assert waiting.result() == 2 * LARGE + 10


def test_a_write_on_another_stream_is_in_place(session):
    x, stream = tensord.asarray(filled(1)), tensord.create_stream()

    def write():
        with stream:
            x[0] = 5

    assert counted(session, write)["allocated_bytes"] < x.nbytes
    assert float(tensord.sum(x)) == LARGE + 4


def test_a_release_waits_for_unsent_ops_of_every_stream(session):
    maker, user, sender = (tensord.create_stream() for _ in range(3))
    with maker:
        x = tensord.asarray([1])
    with user:
        y = x + 1
        with maker:
            del x
            assert int(tensord.asarray(0)) == 0
        z = y + 1
        del y
        with sender:
            assert int(tensord.asarray(0)) == 0
    assert int(z) == 3
    del z
    assert_nothing_is_left(session)


def random_program(rng, session, streams, shared, steps):
    """Runs the same steps on the daemon, among nested streams, and in NumPy."""
    pairs = [(tensord.asarray(host), host) for host in (np.arange(4) + n for n in range(3))]
    pairs += [(shared + 0, np.arange(4))]
    downloads = []

    def step(depth):
        (x, a), (y, b) = rng.choice(pairs), rng.choice(pairs)
        place, owner = rng.randrange(len(pairs)), rng.choice([session, *streams])
        match rng.randrange(10):
            case 0 | 1 | 2 if depth < 3:
                with rng.choice(streams):
                    for _ in range(rng.randrange(5)):
                        step(depth + 1)
            case 3:
                x += y
                a += b
            case 4:
                x[1:], a[1:] = y[:0:-1], b[:0:-1].copy()
            case 5:
                assert_same(x[::-1], a[::-1])
            case 6:
                downloads.append((owner.download_async(x), a.copy()))
            case 7:
                pairs[place] = owner.upload_async(a), a.copy()
            case _:
                pairs[place] = x * 3 - y + shared, a * 3 - b + np.arange(4)

    for _ in range(steps):
        step(0)
    for x, expected in pairs + [(future.result(), host) for future, host in downloads]:
        assert_same(x, expected)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_results_are_those_of_program_order(session, seed, threads):
    streams, shared = [tensord.create_stream() for _ in range(3)], tensord.arange(4)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(threads) as pool:
            rngs = [random.Random(f"{seed} {thread}") for thread in range(threads)]
            for run in [
                pool.submit(random_program, r, session, streams, shared, 200) for r in rngs
            ]:
                run.result()
    finally:
        sys.setswitchinterval(interval)
    session.sync()
    gc.collect()
    assert session.stats()["live_handles"] == 1


def test_a_failed_write_is_raised_once_by_a_sync_that_covers_it(session):
    failing, other = tensord.create_stream(), tensord.create_stream()
    x = tensord.asarray([1, 2])
    for wait in failing.sync, session.sync, tensord.sync, lambda: np.asarray(x):
        with failing:
            x[tensord.asarray([5])] = 0
            held = x[tensord.asarray([5])]  # Its failure stays behind its handle.
        other.sync()
        with pytest.raises(IndexError, match="a write failed"):
            wait()
        wait()
    with pytest.raises(IndexError, match="gather"):
        session.download_async(held).result()
    assert_same(x, [1, 2])


@pytest.mark.parametrize("size", [2, LARGE])
def test_a_failed_write_fails_the_next_download_and_no_earlier_one(session, held_uploads, size):
    stream, x = tensord.create_stream(), tensord.zeros(size)
    with held_uploads, stream:
        x += sum_of_upload(stream)  # All the answers then come at once.
        before = stream.download_async(x)
        x[tensord.asarray([size])] = 0
        after = stream.download_async(x)
    assert (before.result() == LARGE).all()
    with pytest.raises(IndexError, match="a write failed"):
        after.result()
    session.sync()
    assert_same(x, filled(LARGE, size))


def test_stream_numbers_are_reused_and_run_out(session):
    streams = [tensord.create_stream() for _ in range(31)]
    for stream in streams:
        with stream:
            x = tensord.asarray([1]) + 1
    assert int(x) == 2  # With no idle stream to read it on.
    with pytest.raises(tensord.ResourceExhaustedError, match=r"31 streams.*close one"):
        tensord.create_stream()
    streams[0].close()
    streams[0].close()
    del streams[1]
    with tensord.create_stream(), tensord.create_stream() as last:
        assert int(x + 1) == 3
    for use in streams[0].sync, streams[0].__enter__, lambda: streams[0].download_async(x):
        with pytest.raises(ValueError, match="stream is closed"):
            use()
    last.sync()


def test_bad_arguments_of_transfers_are_named(session, daemon):
    x, stream = tensord.ones(1), tensord.create_stream()
    with pytest.raises(TypeError, match="NumPy array"):
        stream.upload_async(x)
    with pytest.raises(TypeError, match="tensord array"):
        stream.download_async(filled(1))
    with connect(daemon) as other, pytest.raises(ValueError, match="another session"):
        other.download_async(x)


@pytest.mark.parametrize("size", [0, 6, 2 * LARGE])
@pytest.mark.parametrize("layout", [np.asarray, np.transpose, lambda a: a.astype(">f4")])
def test_transfers_carry_the_value_at_the_call(session, held_uploads, size, layout):
    host = layout(np.arange(size, dtype=np.float32).reshape(2, -1 if size else 0))
    expected = host.astype(np.float32)
    with held_uploads:
        x = session.upload_async(host)
        host[...] = -1
        before = session.download_async(x)
        x += 1
        after = session.download_async(x.T)
        del x
    session.sync()
    assert_same(before.result(0), expected)
    assert_same(after.result(0), expected.T + 1)
    assert_nothing_is_left(session)


def test_bfloat16_downloads_as_float32(session):
    x = tensord.full(2 * LARGE, 1.5, dtype=tensord.bfloat16)
    assert_same(session.download_async(x).result(), filled(1.5, 2 * LARGE))


def test_copy_false_borrows_the_array_until_a_sync(session, held_uploads):
    stream, host = tensord.create_stream(), filled(1)
    with held_uploads:
        x = stream.upload_async(host, copy=False)
        host[:] = 2  # Shows that there is no snapshot.
    stream.sync()
    host[:] = 3
    assert_same(x, filled(2))
    assert session.stats()["round_trips"] == 4  # Two of them for the download.


def test_upload_compute_and_download_overlap(session, held_uploads, held_downloads):
    stream, futures = tensord.create_stream(), []

    def iterate():
        with stream:
            y = stream.upload_async(filled(len(futures))) * 2
            futures.append(stream.download_async(y))
        return y

    with held_downloads:
        iterate()
        second = iterate()
        tensord.eval(second)  # The second upload and kernel, during the first download.
        held_uploads.shut()
        iterate()
    with held_uploads:
        for future in futures[:2]:  # During the third upload.
            future.result(PATIENCE)
        assert not futures[2].done()
    for value, future in enumerate(futures):
        assert_same(future.result(), filled(2 * value))


@pytest.mark.parametrize("direction", ["up", "down"])
def test_transfers_do_not_pile_up(session, held_uploads, held_downloads, direction):
    host, started = filled(1), []
    x = tensord.asarray(host)
    start, argument = {"up": (session.upload_async, host), "down": (session.download_async, x)}[
        direction
    ]
    trips = session.stats()["round_trips"] + (4 if direction == "up" else 0)
    with ThreadPoolExecutor(1) as pool, held_uploads, held_downloads:
        loop = pool.submit(lambda: [started.append(start(argument)) for _ in range(12)])
        eventually(lambda: session._scheduler.round_trips > trips)  # It has begun to wait.
        assert len(started) == 4
    assert len(loop.result()) == 12


def test_a_pipeline_fits_in_little_memory(start_daemon):
    with connect(start_daemon("--host-memory", "14MiB")) as session:
        with pytest.raises(MemoryError):
            session.upload_async(filled(0, 4 * LARGE))
        totals = [
            session.download_async(tensord.sum(session.upload_async(filled(value))))
            for value in range(12)
        ]
        assert [total.result() for total in totals] == [value * LARGE for value in range(12)]


def test_an_upload_that_breaks_off_fails_its_array_and_the_next_sync(session, monkeypatch):
    chunks = _upload._chunks
    monkeypatch.setattr(_upload, "_chunks", lambda data, start: chunks(data[:-4], start))
    stream = tensord.create_stream()
    x = stream.upload_async(filled(1))
    with pytest.raises(tensord.Error, match="an upload failed"):
        stream.sync()
    session.sync()
    with pytest.raises(tensord.Error, match="bytes"):
        tensord.eval(x + 1)
    del x
    assert_nothing_is_left(session)


def test_a_stream_that_is_behind_does_not_hold_up_a_new_one(session, held_uploads):
    def stuck():
        total = sum_of_upload(session)
        for _ in range(10):
            total += 1
            session.flush()

    with ThreadPoolExecutor(1) as pool, held_uploads:
        waiting = pool.submit(stuck)
        eventually(lambda: session._scheduler.round_trips > 1)  # The reservation, and a wait.
        with tensord.create_stream():
            assert int(tensord.asarray(1) + 1) == 2
    waiting.result()


def test_a_callback_may_use_the_session(session):
    x, seen = tensord.asarray([1]), []

    def use(future):
        session.sync()
        seen.append(int(x) + int(session.download_async(x).result()[0]))

    for _ in range(8):
        session.download_async(x).add_done_callback(use)
    eventually(lambda: seen == [2] * 8)


def test_closing_fails_the_transfers_under_way(session, held_uploads):
    with held_uploads:
        future = session.download_async(session.upload_async(filled(1)) + 1)
        session.close()
    with pytest.raises(tensord.SessionLostError, match="closed"):
        future.result(0)


@pytest.mark.parametrize("ending", ["", "session.close()"])
def test_exiting_with_transfers_under_way_is_quiet(daemon, ending):
    script = f"""
        session, host = tensord.connect(), np.ones(2**23, np.float32)
        for stream in [tensord.create_stream() for _ in range(2)] * 3:
            with stream:
                stream.download_async(stream.upload_async(host, copy=False) + 1)
        {ending}
    """
    done = run_python(script, daemon.env)
    assert (done.stdout, done.stderr) == ("", "")


def test_a_future_times_out_and_serves_the_standard_library(session, held_downloads):
    with held_downloads:
        future = session.download_async(tensord.ones(LARGE))
        with pytest.raises(TimeoutError):
            future.result(timeout=0.01)
        assert future.running() and not future.cancel()
    assert list(as_completed([future], PATIENCE)) == [future]
    assert future.exception() is None and future.result(timeout=0).all()


def test_interrupts_at_any_moment_stall_no_stream_or_transfer(daemon):
    script = """
        import random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x, stream, host = tensord.asarray(0), tensord.create_stream(), np.ones(2**18)
        rng, interrupts = random.Random(0), 0
        for _ in range(200):
            count = int(x)
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 3e-3))
                for _ in range(10):  # Python drops an interrupt that lands in __del__.
                    with stream:
                        x += 1
                        count += 1
                    stream.download_async(x + 1)
                    stream.upload_async(host)
                    stream.sync()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupts += 1
            tensord.sync()
            assert int(x) in (count, count + 1)
        print(interrupts)
    """
    assert int(run_python(script, daemon.env).stdout) > 100
