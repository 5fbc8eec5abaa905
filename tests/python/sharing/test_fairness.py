"""Who gets past whom. The shares themselves are tested by a false clock, in tests/server."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from cuda.conftest import Rig
from daemon import test_endless_work as endless
from daemon.wire import MIB, wait_until


def start(session, record):
    call = session.client.Execute.future(session.request(session.batch(keep=[record(session)])))
    wait_until(lambda: session.stats()["kernel_launches"] > 0)
    return call


def assert_gets_a_worker(session):
    assert session.get(session.op("sum", session.op("ones", shape=[4 * MIB]))) == 4 * MIB


def thread_count(daemon):
    """Of the daemon's own. gRPC names those that it starts."""
    count = 0
    for task in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        with suppress(OSError):
            count += (task / "comm").read_text() == "tensord\n"
    return count


@pytest.mark.parametrize(
    "record",
    [
        endless.endless_sum,
        endless.endless_top_k,
        endless.endless_attention,
        endless.endless_convolution,
        endless.endless_pooling,
    ],
)
def test_kernels_that_never_end_make_way_for_other_tenants_and_sessions(start_shared, record):
    shared = start_shared("--threads", 2, alice={}, bob={})
    alice = shared.client("alice")
    calls = [start(alice.open(), record) for _ in range(3)]
    assert_gets_a_worker(shared.client("bob").open())
    assert_gets_a_worker(alice.open())
    assert not any(call.done() for call in calls)
    for call in calls:
        call.cancel()
    wait_until(lambda: alice.stats()["live_bytes"] == 0)


def test_the_threads_of_paused_kernels_are_bounded_and_go_again(start_shared):
    shared = start_shared("--threads", 1, alice={}, bob={})
    alice = shared.client("alice")
    before = thread_count(shared)
    sessions = [alice.open() for _ in range(50)]
    calls = [
        alice.Execute.future(one.request(one.batch(keep=[endless.endless_sum(one)])))
        for one in sessions
    ]
    wait_until(lambda: sum(one.stats()["kernel_launches"] for one in sessions) == 36)
    assert_gets_a_worker(shared.client("bob").open())
    assert sum(one.stats()["kernel_launches"] for one in sessions) == 36
    assert before < thread_count(shared) <= before + 40
    for call in calls:
        call.cancel()
    wait_until(lambda: thread_count(shared) <= before)


def test_pausing_changes_no_bit(start_shared):
    shared = start_shared("--threads", 2, alice={}, bob={})
    x = np.random.default_rng(0).standard_normal((400, 5000), "f")

    def compute(session):
        a = session.input(x)
        square = session.op("matmul", a, session.op("permute_dims", a, axes=[1, 0]))
        flat = session.op("reshape", a, shape=[x.size])
        results = [square, session.op("inv", square)]
        results += [session.op(name, flat) for name in ("sum", "cumulative_sum", "sort")]
        return [outcome.tobytes() for outcome in session.outcomes(results)]

    expected = compute(shared.client("alice").open())
    sessions = [shared.client(name).open() for name in ("alice", "bob") * 3]
    call = start(shared.client("bob").open(), endless.endless_sum)
    with ThreadPoolExecutor(len(sessions)) as threads:
        assert all(results == expected for results in threads.map(compute, sessions))
    call.cancel()


@pytest.fixture
def start_gpu(start_shared, stand_in, tmp_path):
    """Gives a `Shared` on the stand-in, and its `Rig`."""
    (tmp_path / "trace").touch()
    switches = {"FAKE_CUDA_CONTROL": tmp_path, "FAKE_CUDA_TRACE": tmp_path / "trace"}

    def start(**tenants):
        shared = start_shared("--device", "cuda:0", env={**stand_in, **switches}, **tenants)
        return shared, Rig(shared.client("default"), tmp_path)

    return start


class Increment:
    """One leg on the GPU, of a session of its own."""

    def __init__(self, client):
        self.session = session = client.open()
        self._result = session.op("add", np.arange(3), 1)
        self._call = client.Execute.future(session.request(session.batch(fetch=[self._result])))
        wait_until(lambda: session.stats()["live_bytes"] > 0 or self._call.done())

    def has_launched(self):
        return self.session.stats()["kernel_launches"] == 1

    def launched(self):
        wait_until(self.has_launched)
        return self

    def check(self):
        assert self.session.read(self._call.result().result.outputs[0]).tolist() == [1, 2, 3]


def test_on_a_gpu_a_tenant_queues_four_legs_in_company_and_any_number_alone(start_gpu):
    shared, rig = start_gpu(alice={"weight": 1000}, bob={})
    alice, bob = shared.client("alice"), shared.client("bob")
    with rig.switched("hold-kernels"):
        alone = [Increment(alice).launched() for _ in range(6)]
    for leg in alone:
        leg.check()

    with rig.switched("hold-kernels"):
        legs = [Increment(client).launched() for client in (bob, alice, alice, alice, alice)]
        held = [Increment(alice) for _ in range(2)]
        legs.append(Increment(shared.client("default")).launched())
        assert not any(leg.has_launched() for leg in held)
    for leg in legs + held:
        leg.check()


def test_on_a_gpu_a_tenant_that_has_had_more_than_its_part_waits(start_gpu):
    shared, rig = start_gpu(alice={"weight": 1000}, bob={})
    alice, bob = shared.client("alice"), shared.client("bob")
    with rig.switched("hold-kernels"):
        legs = [Increment(client).launched() for client in (alice, bob)]
        time.sleep(0.05)  # At least this long, each has half of the GPU.
        held = Increment(bob)
        legs.append(Increment(alice).launched())
        assert not held.has_launched()
    for leg in [*legs, held]:
        leg.check()
