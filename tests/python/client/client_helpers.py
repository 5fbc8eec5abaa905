import contextlib
import os
import pty
import subprocess
import sys
import termios
import textwrap
import time

import numpy as np
from daemon.helpers import scrape

import tensord


def assert_same(actual, expected, note=""):
    """The daemon's elements, dtype and shape are NumPy's, and so is what the client claims."""
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), note
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True, err_msg=str(note))


def assert_on(x, device):
    """The client says so, and so does the daemon."""
    value = x._stored
    (output,) = x._recorder.scheduler.exchange(
        [value], lambda: tensord._wire.describe(value.handle)
    )
    assert (x.device, output.device) == (device, device)


def counted(session, work):
    """By how much `work()` moves each counter."""
    before = session.stats()
    work()
    return session.stats() - before


def metric(daemon, name):
    series, _ = scrape(daemon)
    values = [value for key, value in series.items() if key.partition("{")[0] == name]
    assert values, f"no metric {name}"
    return sum(values)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def python_command(script):
    return [sys.executable, "-c", "import numpy as np, tensord\n" + textwrap.dedent(script)]


def run_python(script, env):
    done = subprocess.run(
        python_command(script), env=env, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done


def connect(daemon, **options):
    return tensord.connect(daemon.address, token=daemon.token, **options)


def shown(work, ends=pty.openpty, columns=80):
    """What `work()` writes to a standard error that is a terminal, or a pipe."""
    reading, writing = ends()
    if os.isatty(writing):
        termios.tcsetwinsize(writing, (24, columns))
    with open(writing, "w") as stream, contextlib.redirect_stderr(stream):
        work()
    output = b""
    with open(reading, "rb", buffering=0) as source, contextlib.suppress(OSError):
        while data := source.read(4096):
            output += data
    return output.decode()
