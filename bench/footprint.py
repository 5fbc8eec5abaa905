"""What a fresh daemon costs."""

import statistics
import time
from contextlib import ExitStack

from .contenders import TENSORD_ARRAYS, Contender, sdk
from .contest import Arena
from .logic.work import AUTOMATA
from .process import DAEMON, ROOT, Process
from .work import WORK, Problem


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
    return _peak_bytes("upload", WORK["upload"], sdk())


def logic_training_peak_bytes() -> float:
    return _peak_bytes("logic-train", AUTOMATA["logic-train"], TENSORD_ARRAYS)


def _peak_bytes(name: str, work: Problem, contender: Contender) -> float:
    with ExitStack() as stack:
        entry = Arena(name, work, stack).enter(contender)
        entry.check_first_call()
        entry.time_calls(0.5)
        entry.check()
        assert entry.server is not None
        return entry.server.memory_bytes("VmHWM")
