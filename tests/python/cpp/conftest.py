"""Runs the C++ programs, each test in a directory of its own that holds x.npy."""

import json
import subprocess

import numpy as np
import pytest

from .helpers import X


@pytest.fixture(autouse=True)
def _in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.fixture
def call(bin_dir, daemon):
    def call(program, *words, status=0, **env):
        done = subprocess.run(
            [bin_dir / program, *words],
            env={**daemon.env, **env},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        assert (done.stderr == "") == (status == 0), done.stderr
        return done

    return call


@pytest.fixture
def ctl(call):
    return lambda *words, **options: call("tensorctl", *words, **options)


@pytest.fixture
def run(ctl, tmp_path):
    def run(ops, *words, command="run", **options):
        text = ops if isinstance(ops, str) else json.dumps({"ops": ops})
        (tmp_path / "batch.json").write_text(text, encoding="utf-8")
        return ctl(command, "batch.json", *words, **options)

    return run
