import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from .helpers import ROOT, run


@pytest.fixture(autouse=True)
def _in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def needs(monkeypatch):
    """`needs(program)` skips the test unless that is installed."""
    places = [str(ROOT / ".venv" / "tools" / "bin"), os.environ["PATH"], "/usr/sbin"]
    monkeypatch.setenv("PATH", os.pathsep.join(places))

    def check(program):
        if not shutil.which(program):
            pytest.skip(f"it needs {program}")

    return check


@pytest.fixture
def build_dir(bin_dir):
    if not (bin_dir.parent / "CMakeCache.txt").exists():
        pytest.skip("the binaries are not in a CMake build tree")
    return bin_dir.parent


@pytest.fixture
def start_server():
    """`start_server(*command)` runs a program until the test ends."""
    with ExitStack() as servers:

        def start(*command):
            process = servers.enter_context(subprocess.Popen([*map(str, command)]))
            servers.callback(process.kill)
            return process

        yield start


@pytest.fixture
def site(tmp_path):
    """A directory as `tensorctl init` leaves it."""
    run("tensorctl", "init", "site")
    return tmp_path / "site"


@pytest.fixture
def start_node(site, start_daemon):
    """`start_node(*flags, env=...)` starts a daemon with the site's config."""

    def start(*flags, env=None):
        env = {"TENSORD_TOKEN": None, "TENSORD_LOG_LEVEL": "info", **(env or {})}
        return start_daemon("--config", site / "tensord.toml", *flags, env=env)

    return start
