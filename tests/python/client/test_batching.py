"""What goes in one round trip, and when memory is freed."""

import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from client_helpers import assert_same, connect, counted

import tensord
from tensord._scheduler import MAX_PENDING_OPS

pytestmark = pytest.mark.usefixtures("session")


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def chain(x, length):
    for _ in range(length):
        x = x + 1
    return x


@pytest.mark.parametrize("length", [2000, 10_000])
def test_a_long_chain_is_one_round_trip(session, length):
    def work():
        assert_same(chain(tensord.asarray([0, 1]), length), [length, length + 1])

    used = counted(session, work)
    assert (used["round_trips"], used["batches"] <= 2, used["ops"]) == (1, True, length)


def test_the_long_expression_is_one_launch_and_one_allocation(session):
    a, b, c = (tensord.random.normal(size=2**16, seed=seed) for seed in range(3))
    used = counted(
        session, lambda: tensord.eval(tensord.tanh(a * b + c) * tensord.exp(-a * a) + 0.5 * b)
    )
    assert (used["kernel_launches"], used["allocations"], used["round_trips"]) == (1, 1, 1)
    assert used["bytes_downloaded"] == 0


def test_optimize_false_runs_each_op_alone(daemon):
    with tensord.connect(daemon.address, token=daemon.token, optimize=False) as session:
        x = tensord.asarray([1.0, 2.0])
        assert (
            counted(session, lambda: assert_same(chain(x, 5), np.float32([6, 7])))[
                "kernel_launches"
            ]
            >= 5
        )


def test_each_wait_is_counted(session):
    def trips(work):
        return counted(session, work)["round_trips"]

    assert trips(session.stats) == 0
    assert trips(lambda: tensord.asarray([1.0]) * 2) == 0
    assert trips(lambda: tensord.arange(7)) == 1
    assert trips(lambda: tensord.arange(7)) == 0
    assert trips(lambda: tensord.asarray(np.ones(2**20))) == 1
    assert trips(lambda: np.asarray(tensord.ones(2**20))) == 2
    assert trips(tensord.eval) == 1


def test_eval_takes_more_arrays_than_one_batch_describes():
    x = tensord.asarray([1.0])
    with pytest.raises(IndexError):
        tensord.eval(*[x] * 5000, x[tensord.asarray([1])])


def test_explain_shows_pending_work_without_running_it(session):
    x = tensord.asarray([1.0, 2.0])
    tensord.eval(x)
    launches = session.stats()["kernel_launches"]
    y = tensord.tanh(x * 2)
    assert "tanh" in tensord.explain(y)
    assert "tanh" in tensord.explain()
    assert tensord.explain(y, format="graphviz").startswith("digraph")
    del y
    assert session.stats()["kernel_launches"] == launches


@pytest.mark.parametrize("evaluated", [False, True])
def test_300_000_chained_ops(session, evaluated):
    y = chain(tensord.asarray([0]), 300_000)
    if evaluated:
        assert_same(y, [300_000])
    del y
    stats = session.stats()
    assert (stats["ops"], stats["live_handles"]) == (300_000, 0)


def test_a_loop_that_never_reads_stays_bounded(session):
    total, host = tensord.zeros(2**17), np.ones(2**17, np.float32)
    tracemalloc.start()
    for _ in range(300):  # 150 MiB in all.
        total = total + host
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 2**20
    assert_same(total, host * 300)


def test_a_loop_that_never_reads_fits_a_small_daemon(start_daemon):
    with connect(start_daemon("--host-memory", "16MiB")):
        x = tensord.ones(2**16)
        for _ in range(300):  # Each makes over 1 MiB of temporaries.
            x[x > 0] += 1
            x = tensord.flip(x).copy()
        assert_same(x, np.full(2**16, 301, np.float32))


@pytest.mark.parametrize(
    ("source", "memory"),
    [
        *[(one, "1GiB") for one in ("operand", "from_dlpack", "load", "upload_async")],
        *[(one, size) for one in ("asarray", "other stream") for size in ("32MiB", "1GiB")],
    ],
)
def test_uploads_do_not_outrun_the_work_on_them(start_daemon, tmp_path, memory, source):
    host = np.ones((768, 768), np.float32)
    np.save(tmp_path / "x.npy", host)
    with connect(start_daemon("--host-memory", memory)) as session:
        stream = session.create_stream()
        upload = {
            "asarray": lambda: tensord.asarray(host),
            "operand": lambda: host,
            "from_dlpack": lambda: tensord.from_dlpack(host),
            "load": lambda: tensord.load(tmp_path / "x.npy"),
            "upload_async": lambda: session.upload_async(host),
            "other stream": lambda: stream.upload_async(host),
        }[source]
        identity, total, most = tensord.eye(768), tensord.zeros(host.shape), 0
        for _ in range(25):  # Keeps the daemon busy while the loop begins.
            identity = identity @ identity
        session.flush()
        for _ in range(28):
            total += upload() @ identity
            most = max(most, session.devices()[-1].memory_used_bytes)
        assert_same(total, host * 28)
        assert most < 20 * host.nbytes


@pytest.mark.parametrize(
    "make",
    [
        lambda xp, x, i: xp.roll(x, i - 9),
        lambda xp, x, i: xp.linspace(-i, i / 2, 3, dtype=xp.float64),
        lambda xp, x, i: xp.full(2, -i / 2, dtype=xp.float64),
        lambda xp, x, i: xp.full_like(x, i / 2),
        lambda xp, x, i: xp.tril(x, k=i - 9) + xp.triu(x, k=i - 9),
        lambda xp, x, i: xp.eye(3, k=i - 9, dtype=xp.float64),
    ],
)
def test_a_number_that_decides_no_type_moves_for_free(session, make):
    host = np.arange(9.0).reshape(3, 3)
    x = tensord.asarray(host)
    make(tensord, x, 0)
    forms = len(session._recorder.forms)

    def loop():
        for i in range(1, 20):
            assert_same(make(tensord, x, i), make(np, host, i))

    assert counted(session, loop)["round_trips"] == 19
    assert len(session._recorder.forms) == forms


def test_seeds_do_not_fill_the_cache(session):
    draws = [tensord.random.normal(0, 1 + seed, 2, seed=seed) for seed in range(100)]
    assert len(session._recorder.forms) == 1
    assert_same(draws[7], np.asarray(tensord.random.normal(0, np.float64(8), 2, seed=7)))


def test_a_loop_of_small_ops_flushes_by_itself(session):
    x, lane = tensord.zeros(4), session._scheduler.lanes[0]
    for _ in range(MAX_PENDING_OPS):
        x += tensord.sum(x * 0, axis=0) + 1
        assert len(lane.pending) <= MAX_PENDING_OPS + 1
    assert len(lane.released) <= 2 * MAX_PENDING_OPS
    assert session.stats()["live_handles"] == 1
    assert_same(x, np.full(4, MAX_PENDING_OPS, np.float32))


def test_a_loop_of_large_ops_flushes_before_the_message_is_too_long(session, monkeypatch):
    monkeypatch.setattr(session._scheduler, "max_pending_bytes", 1 << 16)
    parts = [tensord.ones(1)] * 1000  # An op on them takes about 11 KB.
    assert counted(session, lambda: [tensord.concat(parts) for _ in range(30)])["batches"] >= 5


def test_what_the_client_remembers_is_bounded(session, monkeypatch):
    monkeypatch.setattr("tensord._cache.MAX_CACHE_BYTES", 64 << 10)
    recorder = session._recorder
    for size in range(300):
        tensord.arange(size) + 1
    assert max(len(recorder.forms), len(recorder._inferred)) <= 64
    x = tensord.ones(1)
    for count in range(1000, 1010):
        tensord.concat([x] * count)
    assert len(recorder.forms) <= 2


def test_a_loop_of_failing_writes_keeps_few_of_them(session):
    x, outside = tensord.zeros(2), tensord.asarray([2])
    for _ in range(1100):
        x[outside] = 1
    with pytest.raises(IndexError, match="the first of 1000 or more failures"):
        tensord.eval(x)
    assert not x.any()


def test_a_repeated_loop_body_costs_one_round_trip_for_each_read(session):
    x = tensord.random.normal((8, 8), seed=0)

    def body(step):
        rate = 0.5 / (step + 1)
        row = tensord.sort(x[step % 8]).cumsum().clip(-rate, rate)
        x[tensord.nonzero(x > 1)] *= rate
        x[step % 8] = tensord.stack([row, row]).mean(0) + tensord.searchsorted(row, rate)
        return float(x[x > 0].sum() + tensord.random.uniform(()))

    body(0)
    assert counted(session, lambda: [body(step) for step in range(1, 21)])["round_trips"] == 20


def test_threads_write_through_views_of_one_array(session):
    z = tensord.zeros((4, 64), dtype=tensord.complex64)
    z = z[z.real[:, 0] == 0]  # Its first side is unknown, and the threads race to learn it.

    def work(number):
        part = (z.real, z.imag)[number % 2]
        view = part.T[number // 2 :: 2]
        for _ in range(40):
            view += 1
            view[[0, 1], [2, 3]] += 1
            view[view < 0] = -1
        return float(view.sum())

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(4))) == [40 * (128 + 2)] * 4
    finally:
        sys.setswitchinterval(interval)
    assert complex(z.sum()) == 80 * (128 + 2) * (1 + 1j)


def test_an_upload_can_use_memory_that_was_just_released(start_daemon):
    daemon = start_daemon("--host-memory", "16MiB")
    with tensord.connect(daemon.address, token=daemon.token):
        for value in range(5):
            x = tensord.asarray(np.full(12 * 2**20, value, np.uint8))
            assert int(x[-1]) == value
            del x


@pytest.mark.parametrize("rounds", [300, pytest.param(10_000, marks=pytest.mark.long)])
def test_nothing_leaks_with_the_cycle_collector_off(session, no_collector, rounds):
    def one_round(size):
        x = tensord.asarray(np.ones(size, np.float32))
        view = x[1:]
        view += 1
        assert np.asarray(x * 2)[-1] == 4
        try:
            float(x[tensord.asarray([size])])
        except IndexError:
            return
        pytest.fail("no error")

    def run(count):
        for number in range(count):
            one_round(2**20 if number % 50 == 0 else 2**14)
        stats = session.stats()
        assert (stats["live_bytes"], stats["live_handles"]) == (0, 0)
        return psutil.Process().memory_info().rss

    warm = run(100)
    assert run(rounds) - warm < 32 * 2**20


def test_threads_share_a_session(session):
    shared = tensord.zeros((4, 3), dtype=tensord.int64)
    counter = tensord.asarray(0)

    def work(row):
        for step in range(60):
            x = chain(tensord.asarray([row]), 300)
            shared[row] += x
            counter.__iadd__(1)
            if step % 3 == row % 3:
                assert int(x) == row + 300
        return x  # To be released by another thread.

    with ThreadPoolExecutor(4) as pool:
        assert [int(x) for x in pool.map(work, range(4))] == [300, 301, 302, 303]
    assert_same(shared, np.broadcast_to(60 * np.arange(300, 304)[:, None], (4, 3)))
    assert int(counter) == 240
    assert session.stats()["live_handles"] == 2


def test_each_thread_defaults_to_the_session_that_it_opened(daemon):
    def work(count):
        with tensord.connect(daemon.address, token=daemon.token) as own:
            for _ in range(count):
                assert float(tensord.ones(1) + tensord.ones(1)) == 2
            return own.stats()["round_trips"]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [30, 40, 50])) == [30, 40, 50]


@pytest.mark.long
def test_a_session_full_of_handles_refuses_more_and_loses_none():
    x, kept = tensord.asarray([1]), []
    with pytest.raises(MemoryError, match="delete some"):
        for _ in range(2**20):
            kept.append(x + 1)
    assert len(kept) > 10**6
    assert int(kept[-1]) == 2
    del kept[1000:]
    assert int(kept[-1] + x) == 3


@pytest.mark.long
def test_three_gibibytes_go_up_and_come_back_equal(session):
    values = np.arange(3 << 28, dtype=np.uint32)
    assert np.array_equal(np.asarray(tensord.asarray(values)), values)
