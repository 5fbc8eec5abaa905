"""Fixtures for tests that run against a real daemon."""

import os
import secrets
import select
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Daemon:
    address: str
    metrics_address: str
    token: str | None
    process: subprocess.Popen
    env: dict[str, str]  # With this environment, a child process's client finds the daemon.

    def stop(self):
        self.process.stdin.close()
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.process.stdout.close()


def launch(bin_dir, *flags, env=None):
    """Starts a daemon on free loopback ports. None as a value in `env` unsets the variable."""
    # Defaults go in the environment, so that a test's flags override them.
    env = {
        **os.environ,
        "TENSORD_LISTEN": "127.0.0.1:0",
        "TENSORD_METRICS_LISTEN": "127.0.0.1:0",
        "TENSORD_LOG_LEVEL": "warn",
        "TENSORD_TOKEN": secrets.token_hex(16),
        **(env or {}),
    }
    env = {name: str(value) for name, value in env.items() if value is not None}
    process = subprocess.Popen(
        [bin_dir / "tensord", "--exit-with-stdin", *map(str, flags)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=env,
        text=True,
    )
    line = process.stdout.readline() if select.select([process.stdout], [], [], 30)[0] else ""
    if not line.startswith("tensord ready "):
        process.kill()
        process.communicate()
        pytest.fail(f"the daemon did not start: status {process.returncode}, output {line!r}")
    ready = dict(word.split("=", 1) for word in line.split()[2:])
    env["TENSORD_ADDRESS"] = ready["grpc"]
    return Daemon(ready["grpc"], ready["metrics"], env.get("TENSORD_TOKEN"), process, env)


@pytest.fixture(scope="session")
def bin_dir():
    """The directory that holds tensord and tensorctl."""
    return Path(os.environ.get("TENSORD_BIN_DIR", ROOT / "build" / "bin")).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_environment(bin_dir, tmp_path_factory):
    """Keeps tests away from the user's home directory, settings and own daemon."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TENSORD_", "XDG_")) and name != "TENSORD_BIN_DIR":
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("PATH", str(bin_dir), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def daemon(bin_dir, _private_environment):
    """One daemon, shared by every test that needs no flags and leaves it running."""
    started = launch(bin_dir)
    yield started
    started.stop()


@pytest.fixture
def start_daemon(bin_dir):
    """`start_daemon(*flags, env=...)` starts a daemon that ends with the test."""
    started = []

    def start(*flags, env=None):
        started.append(launch(bin_dir, *flags, env=env))
        return started[-1]

    yield start
    for one in started:
        one.stop()


@pytest.fixture
def session(daemon):
    """A new session on the shared daemon, which is the default session during the test."""
    import tensord  # Tests of the raw protocol run without the client.

    with tensord.connect(daemon.address, token=daemon.token) as opened:
        yield opened
