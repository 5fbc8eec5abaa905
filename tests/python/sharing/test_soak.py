"""Many sessions of several tenants for a long time, with killed clients and bad requests."""

import contextlib
import itertools
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import grpc
import psutil
import pytest
from daemon.helpers import memory_of
from daemon.test_garbage import Garbage
from daemon.wire import Code, wait_until

TENANTS = ["alice", "bob", "carol"]
HELD = ["sessions", "live_bytes", "live_handles", "program_bytes", "queued_bytes"]


def soak(shared, log, clients, sessions_each, seconds):
    """Gives the number of jobs that were checked, and the most sessions that were open."""
    seeds, draw, end = itertools.count(), random.Random(0), time.monotonic() + seconds

    def start(tenant):
        script, left = Path(__file__).with_name("soak_client.py"), int(end - time.monotonic())
        return subprocess.Popen(
            [sys.executable, script, *map(str, [next(seeds), sessions_each, max(left, 1)])],
            env={**shared.env, "TENSORD_TOKEN": shared.tokens[tenant]},
            stdout=output,
        )

    running, most = [], 0
    admin, vandal = shared.client("default"), shared.client("mallory")
    with log.open("w") as output, vandal.open() as session:
        try:
            running += [start(TENANTS[i % 3]) for i in range(clients)]
            while time.monotonic() < end - 5:
                time.sleep(3)
                most = max(most, admin.stats()["sessions"])
                try:
                    session.execute(Garbage(next(seeds), vandal).batch())
                except grpc.RpcError as refusal:
                    assert refusal.code() in (Code.INVALID_ARGUMENT, Code.ALREADY_EXISTS)
                assert not any(client.poll() for client in running)
                victim = draw.randrange(clients)
                running[victim].kill()
                running[victim].wait()
                running[victim] = start(TENANTS[victim % 3])
            assert [client.wait(300) for client in running] == [0] * clients
        finally:
            for client in running:
                client.kill()
                client.wait()
    for tenant in TENANTS:
        with shared.connect(tenant) as session:
            for name in session.names():
                session.unpublish(name.name)
    shared.opened.close()
    return log.stat().st_size, most


@pytest.mark.long
def test_200_sessions_for_10_minutes_leave_nothing(start_shared, tmp_path):
    shared = start_shared(**{name: {"memory": "3GiB"} for name in [*TENANTS, "mallory"]})
    process = psutil.Process(shared.process.pid)

    def is_idle():
        with shared.client("default") as admin:
            return not any(map(admin.stats().get, HELD))

    def footprint():
        """Without gRPC's executor, which grows to two threads a core and keeps them."""
        names = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/comm")]
        executor = names.count("default-executo\n")
        assert executor <= 2 * os.cpu_count()
        return len(names) - executor, process.num_fds()

    assert is_idle()
    time.sleep(1)
    threads, descriptors = footprint()
    jobs, most = soak(shared, tmp_path / "jobs", clients=20, sessions_each=10, seconds=600)
    assert jobs > 10_000 and most >= 200
    wait_until(is_idle)
    wait_until(lambda: not any(memory_of(shared, name) for name in shared.tokens))
    with contextlib.suppress(AssertionError):
        wait_until(lambda: footprint() == (threads, descriptors))
    print(f"{jobs} jobs, {most} sessions; threads and descriptors were {threads, descriptors}")
    assert footprint() == (threads, descriptors)
