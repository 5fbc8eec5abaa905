"""The package as users install it: into a new environment, with no compiler and no protoc."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from deploying.helpers import run

import tensord

pytestmark = pytest.mark.long

SOURCE = Path(__file__).resolve().parents[3] / "client" / "python"
PROGRAM = Path(__file__).with_name("user_program.py")
DECLARED = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A copy of the working tree's package, committed where the project has it."""
    root = tmp_path_factory.mktemp("repository")
    ignored = shutil.ignore_patterns("__pycache__", "*.egg-info", "build")
    shutil.copytree(SOURCE, root / "client" / "python", ignore=ignored)
    git = "git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@localhost"
    for command in ["init"], ["add", "."], ["commit", "-m", "The package"]:
        run(*git, *command)
    return root


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # It makes the sdist, and the wheel from that.
    run(sys.executable, "-m", "build", "--outdir", folder, repository / "client/python")
    return folder / f"tensord-{tensord.__version__}-py3-none-any.whl"


@pytest.fixture
def works_with(daemon, tmp_path):
    """Installs its arguments, and runs the program. Returns the environment's Python."""

    def install_and_run(*requirements):
        python = tmp_path / "venv" / "bin" / "python"
        run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
        pip = sys.executable, "-m", "pip", "--python", python
        binaries = "--only-binary", "grpcio,numpy,protobuf"
        run(*pip, "install", "--no-compile", *binaries, *requirements, env=without_path(os.environ))
        shutil.copy(PROGRAM, tmp_path)
        command, env = (python, "-W", "error", PROGRAM.name), without_path(daemon.env)
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=env)
        assert (done.returncode, done.stdout, done.stderr) == (
            0,
            "Array([0, 1], shape=(2,), dtype=int64, device='cpu')\n",
            "",
        )
        return python

    return install_and_run


def without_path(env):
    return {name: value for name, value in env.items() if name != "PYTHONPATH"}


def test_the_wheel_with_the_oldest_dependencies(works_with, wheel):
    works_with(wheel, *(requirement.replace(">=", "==") for requirement in DECLARED))


def test_the_wheel_with_the_newest_dependencies_is_typed(works_with, wheel, tmp_path):
    python = works_with(wheel)
    mypy = sys.executable, "-m", "mypy", "--strict", "--python-executable", python
    run(*mypy, PROGRAM.name, cwd=tmp_path, env=without_path(os.environ))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs(works_with, wheel, repository, tmp_path, source):
    url = f"git+{repository.as_uri()}#subdirectory=client/python"
    python = works_with(wheel if source == "wheel" else url, "scikit-learn")
    demo = shutil.copy(SOURCE.parents[1] / "examples" / "digits.py", tmp_path)
    assert "agree." in run(python, demo, cwd=tmp_path, env=without_path(os.environ))
