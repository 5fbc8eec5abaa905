"""What a session, a round trip and a gibibyte cost HAProxy, with TLS on both of its sides.

Run it as `python -m bench.proxy`. It counts the proxy's own CPU time, which other work on the
machine disturbs less than it does the clock.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import tensord

from .process import BIN_DIR, ROOT, Process, adapted, daemon_on, free_address, memory_bytes

SESSIONS = 200
ROUND_TRIPS = 20_000
GIBIBYTES = 2


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> float:
    return memory_bytes(pid) or 0


def start_proxy(site: Path, running: ExitStack) -> tuple[int, str]:
    """Its process and its address, before one daemon."""
    subprocess.run([BIN_DIR / "tensorctl", "init", site], check=True, capture_output=True)
    (site / "both.pem").write_text("".join((site / f).read_text() for f in ["cert.pem", "key.pem"]))
    daemon = Process(daemon_on("cpu", "--config", "tensord.toml", "--no-shared-memory"), site)
    address, config = free_address(), (ROOT / "deploy/haproxy/haproxy.cfg").read_text()
    own = {
        "bind :7447": f"bind {address}",
        "127.0.0.1:7446": free_address(),
        "/etc/haproxy/tensord.pem": "both.pem",
        "/etc/tensord/": "",
        "node1.example:7447": running.enter_context(daemon).read_address(),
        "server node2": "#",
    }
    (site / "haproxy.cfg").write_text(adapted(config, own))
    program = shutil.which("haproxy") or "/usr/sbin/haproxy"
    proxy = subprocess.Popen([program, "-db", "-n", "1000", "-f", "haproxy.cfg"], cwd=site)
    running.enter_context(proxy)
    running.callback(proxy.kill)
    time.sleep(1)
    return proxy.pid, address


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as running:
        site = Path(directory)
        pid, address = start_proxy(site, running)

        def each(count: int, work: Callable[[], object], measure: Callable[[int], float]) -> float:
            work()
            before = measure(pid)
            for _ in range(count):
                work()
            return (measure(pid) - before) / count

        def open_session() -> None:
            ca, token = site / "ca.pem", site / "admin.token"
            running.enter_context(tensord.connect(address, ca=ca, token_file=token))
            float(tensord.ones(()))

        print(f"A session: {each(SESSIONS, open_session, resident_bytes) / 1024:.0f} KiB")
        x, data = tensord.ones(()), np.ones(1 << 28, np.uint8)
        trip = each(ROUND_TRIPS, lambda: float(x + 1), cpu_seconds)
        print(f"A round trip: {trip * 1e6:.0f} µs")
        upload = each(4 * GIBIBYTES, lambda: tensord.eval(tensord.asarray(data)), cpu_seconds)
        print(f"A GiB uploaded: {4 * upload:.2f} s")


if __name__ == "__main__":
    main()
