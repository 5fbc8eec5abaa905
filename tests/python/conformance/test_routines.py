"""How routines use the host's threads and memory, for a session of any device."""

from contextlib import ExitStack

import pytest
from daemon.wire import MIB, Client, Code, code_of, wait_until

from .normwise import compute, noise
from .numerics import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, assert_matches


@pytest.fixture
def start_session(launch):
    with ExitStack() as stack:

        def start(*flags):
            daemon = stack.enter_context(launch("--device", "cpu", *flags))
            return stack.enter_context(Client(daemon)).open()

        yield start


def test_bits_do_not_depend_on_the_thread_count(start_session):
    sessions = [start_session("--threads", threads) for threads in ("1", "4")]
    cases = [("fft", (2000, 77)), ("fft", (3, 7 * 2**13)), ("fft", 40_009), ("pinv", (500, 9, 7))]
    for name, shape in cases:
        x = noise(COMPLEX128, shape)
        assert_matches(*(compute(session, name, x) for session in sessions))


def test_threads_do_not_share_the_buffers_of_openblas(start_session):
    session = start_session("--threads", "4")
    x = noise(FLOAT64, (8, 8))
    for name, count in [("inv", 1), ("matmul", 2)]:
        stack = session.op("broadcast_to", x, shape=[100_000, 8, 8])
        each, one = (session.op(name, *[operand] * count) for operand in (stack, x))
        assert session.get(session.op("all", session.op("equal", each, one)))


@pytest.mark.parametrize(("name", "first"), [("svdvals", 1024), ("rfft", MIB)])
def test_the_workspace_is_charged(start_session, name, first):
    """The larger operand and its result fit, but not with their copies in double precision."""
    session = start_session("--host-memory", "28MiB" if name == "rfft" else "24MiB")

    def record(size):
        shape = [size // 2, 2] if name == "svdvals" else [size]
        return session.op(name, session.op("ones", shape=shape, dtype=FLOAT32))

    assert code_of(session.error(record(2 * MIB))) == Code.RESOURCE_EXHAUSTED
    assert session.get(record(MIB))[0] == first


def test_cancelling_stops_between_matrices(start_session):
    session = start_session("--threads", "1")
    stack = session.op("broadcast_to", noise(COMPLEX64, (300, 300)), shape=[400, 300, 300])
    batch = session.batch(keep=session.op("eig", stack, result_count=2))
    call = session.client.Execute.future(session.request(batch))
    wait_until(lambda: session.stats()["kernel_launches"] >= 2)
    call.cancel()
    wait_until(lambda: session.stats()["live_bytes"] == 0)


def test_a_batch_of_many_transforms_does_not_hold_the_tables_of_all(start_session):
    session = start_session()
    x = session.op("ones", shape=32_768, dtype=COMPLEX64)
    for _ in range(300):
        x = session.op("ifft", session.op("fft", x))
    assert session.get(session.op("sum", x)) == 32_768
    # The plan pays for what it holds, and each table has 512 KiB.
    assert session.client.stats()["plan_cache_bytes"] in range(1, 8 * MIB)
