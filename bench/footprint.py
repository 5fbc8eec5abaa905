"""What a fresh daemon costs."""

import statistics
import time
from contextlib import ExitStack

from .contenders import sdk
from .contest import Arena
from .process import DAEMON, ROOT, Process
from .work import WORK


def start_seconds() -> float:
    times = []
    for _ in range(11):
        start = time.perf_counter()
        with Process(DAEMON, ROOT) as daemon:
            daemon.read_address()
            times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def idle_bytes() -> float:
    with Process(DAEMON, ROOT) as daemon:
        daemon.read_address()
        time.sleep(1)
        return daemon.memory_bytes("VmRSS")


def transfer_peak_bytes() -> float:
    """Over several uploads, each released before the next, and a download."""
    with ExitStack() as stack:
        entry = Arena("upload", WORK["upload"], stack).enter(sdk())
        entry.check_first_call()
        entry.time_calls(0.5)
        entry.check()
        assert entry.server is not None
        return entry.server.memory_bytes("VmHWM")
