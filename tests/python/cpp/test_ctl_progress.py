"""tensorctl on a terminal."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
import threading
import time

import psutil
import pytest

from .helpers import (
    STEP,
    with_programs,
)


def relay_slowly(listener, port):
    """Passes one connection on to a loopback port, at 20 MB/s at most."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
                time.sleep(len(data) / 20e6)
            sink.shutdown(socket.SHUT_WR)

    with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
        back = threading.Thread(target=pump, args=(far, near), daemon=True)
        back.start()
        pump(near, far)
        back.join()


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_transfer_shows_a_bar_only_on_a_terminal(bin_dir, daemon, tmp_path, terminal):
    ops = [{"op": "ones", "attrs": {"shape": [3_000_000]}, "out": "y"}]
    (tmp_path / "batch.json").write_text(json.dumps({"ops": ops}))
    ours, theirs = pty.openpty() if terminal else os.pipe()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = int(daemon.address.rpartition(":")[2])
        threading.Thread(target=relay_slowly, args=(listener, port), daemon=True).start()
        env = {**daemon.env, "TENSORD_ADDRESS": f"127.0.0.1:{listener.getsockname()[1]}"}
        command = [bin_dir / "tensorctl", "run", "batch.json", "--out", "y=y.npy"]
        subprocess.run(command, env=env, stderr=theirs, check=True, timeout=120)
    os.write(theirs, b"end")
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert (b"download y [=" in shown) if terminal else (shown == b"end")


def test_a_loop_shows_its_progress_and_ends_with_ctrl_c(bin_dir, start_daemon, tmp_path):
    daemon = start_daemon()
    attributes = {"body": "step", "count": 10**15, "reported": 1}
    op = {"op": "loop", "args": [0], "attrs": attributes, "out": "y"}
    (tmp_path / "batch.json").write_text(with_programs([{**STEP, "results": ["b", "b"]}], op))
    ours, theirs = pty.openpty()
    command = [bin_dir / "tensorctl", "run", "batch.json"]
    with subprocess.Popen(command, env=daemon.env, stderr=theirs) as process:
        shown = os.read(ours, 1 << 16) if select.select([ours], [], [], 60)[0] else b""
        process.send_signal(signal.SIGINT)
    os.close(ours)
    os.close(theirs)
    assert re.search(rb"loop \[ +\] \d+ of 1000000000000000  \d", shown)
    assert process.returncode == -signal.SIGINT

    def work():
        return psutil.Process(daemon.process.pid).cpu_times().user

    def is_idle():
        before = work()
        time.sleep(0.2)
        return work() == before

    assert any(is_idle() for _ in range(100))
