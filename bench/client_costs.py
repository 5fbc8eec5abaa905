"""What the Python client costs its user. Each figure comes from a fresh interpreter."""

import compileall
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from .process import DAEMON, ROOT, Process

_IMPORT = """
import time
start = time.perf_counter()
import tensord
print(time.perf_counter() - start, flush=True)
input()
"""
_OPS_A_STEP = 8


def _importer() -> Process:
    compileall.compile_dir(ROOT / "client/python/tensord", quiet=1)  # As installing it does.
    return Process((sys.executable, "-c", _IMPORT), ROOT)


def import_seconds() -> float:
    times = []
    for _ in range(11):
        with _importer() as python:
            times.append(float(python.read_line()))
    return statistics.median(times[1:])


def import_bytes() -> float:
    """The whole interpreter's peak."""
    with _importer() as python:
        python.read_line()
        return python.memory_bytes("VmHWM")


def recording_seconds() -> float:
    return _in_a_client(_time_recording)


def round_trips_per_read() -> float:
    return _in_a_client(_count_round_trips)


def _in_a_client(measure: Callable[[Any], float]) -> float:
    with Process(DAEMON, ROOT) as daemon:
        environment = {"TENSORD_ADDRESS": daemon.read_address()}
        command = (sys.executable, "-m", __name__, measure.__name__)
        with Process(command, ROOT, environment) as client:
            return float(client.read_line())


def _time_recording(xp: Any) -> float:
    """Operators, numbers, functions and attributes, in runs of 1,000 ops that are then sent."""
    x, weight = xp.random.normal((8, 8), seed=1), xp.random.normal((8, 8), seed=2)
    times = []
    for _ in range(101):
        start = time.perf_counter()
        for _ in range(1000 // _OPS_A_STEP):
            hidden = xp.tanh(x @ weight + 1.0)
            x = x * 0.5 + xp.abs(hidden - xp.mean(hidden, axis=0))
        times.append((time.perf_counter() - start) / 1000)
        xp.eval(x)
    return statistics.median(times[1:])


def _count_round_trips(xp: Any) -> float:
    """The body has a moving window, a changing number and a size that depends on data."""
    session, reads = xp.connect(), 100
    data = xp.random.normal((reads + 64, 16), seed=1)

    def body(i: int) -> float:
        window = xp.cumulative_sum(xp.sort(data[i : i + 32], axis=1), axis=0) / (i + 1)
        return float(xp.sum(window[window > -1]))

    body(reads)
    before = session.stats()["round_trips"]
    for i in range(reads):
        body(i)
    return float(session.stats()["round_trips"] - before) / reads


if __name__ == "__main__":
    import tensord

    print(globals()[sys.argv[1]](tensord), flush=True)
