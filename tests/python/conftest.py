"""Fixtures for tests that run against a real daemon.

A test fails if a daemon broke a rule of the stand-in driver or of Vulkan's validation layer,
crashed, or exited with an error that the test did not wait for. What the daemons logged meanwhile
is shown with any failure.
"""

import fnmatch
import os
import secrets
import select
import shlex
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL, SIGTERM

import pytest

import tensord

ROOT = Path(__file__).resolve().parents[2]
# The stand-in is slow to compile, so a run with no long test may ask it for this many kernels.
KERNEL_BUDGET = 600
OWN_SETTINGS = ("TENSORD_BIN_DIR", "TENSORD_TEST_DATA")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "stand-in", "stand-in-auto", "cuda", "cuda-auto", "lavapipe", "vulkan"],
        help="the one device to test. cuda and vulkan are the machine's own GPU, and -auto lets "
        "the daemon place each step. By default cpu, stand-in, lavapipe, and a few tests on "
        "stand-in-auto",
    )
    parser.addoption(
        "--launcher",
        type=shlex.split,
        default=[],
        metavar="COMMAND",
        help="what to run each daemon with a GPU under, such as compute-sanitizer",
    )


def pytest_sessionstart():
    # A shell's background job inherits an ignored Ctrl-C, and tests of interrupts would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Daemon:
    process: subprocess.Popen
    env: dict[str, str]  # With this environment, a child process's client finds the daemon.
    token: str | None
    log_file: Path
    patience: float  # Seconds to start, and to stop.
    address: str = ""
    metrics_address: str = ""
    _checked: int = 0  # How much of the log.

    def log(self):
        """All that it has written to standard error."""
        return self.log_file.read_text(errors="replace")

    def wait_until_ready(self):
        output = self.process.stdout
        line = output.readline() if select.select([output], [], [], self.patience)[0] else ""
        if not line.startswith("tensord ready "):
            self.process.kill()
            self.process.communicate()
            pytest.fail(f"the daemon did not start: status {self.process.returncode}\n{self.log()}")
        ready = dict(word.split("=", 1) for word in line.split()[2:])
        self.address, self.metrics_address = ready["grpc"], ready["metrics"]
        self.env["TENSORD_ADDRESS"] = self.address

    def check(self):
        """Hands the log's new lines to pytest's capture, and fails on a violation among them."""
        news = self.log()[self._checked :]
        self._checked += len(news)
        print(news, end="")
        for line in news.splitlines():
            if "fake-cuda: VIOLATION" in line or "Vulkan complains" in line:
                pytest.fail(line)

    def stop(self):
        if self.process.stdout.closed:
            return
        expected = [0] if self.process.returncode is None else [0, 1, -SIGKILL, -SIGTERM]
        self.process.stdin.close()
        try:
            status = self.process.wait(self.patience)
        finally:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()
            self.check()
        if status not in expected:
            pytest.fail(f"the daemon exited with status {status}")


@pytest.fixture(scope="session")
def bin_dir():
    """The directory that holds tensord and tensorctl."""
    return Path(os.environ.get("TENSORD_BIN_DIR", ROOT / "build" / "bin")).resolve()


@pytest.fixture(scope="session")
def outside_data():
    """The directory of published data that is not ours to ship."""
    path = os.environ.get("TENSORD_TEST_DATA")
    if not path or not Path(path).is_dir():
        pytest.skip("it needs published data, in the directory that TENSORD_TEST_DATA names")
    return Path(path).resolve()


@pytest.fixture(scope="session", autouse=True)
def _private_environment(bin_dir, pytestconfig, tmp_path_factory):
    """Keeps tests away from the user's home directory, settings and own daemon."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TENSORD_", "XDG_")) and name not in OWN_SETTINGS:
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        # A daemon on `auto` would take the machine's own GPU through Vulkan.
        if pytestconfig.getoption("--device") != "vulkan":
            patch.setenv("VK_DRIVER_FILES", os.devnull)
        patch.setenv("PATH", str(bin_dir), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def stand_in(bin_dir, request, tmp_path_factory):
    """The environment that gives a daemon two emulated GPUs, for `--device cuda`."""
    libraries = bin_dir.parent / "fake-cuda"
    if request.config.getoption("--device") not in (None, "stand-in", "stand-in-auto"):
        pytest.skip("it needs the stand-in CUDA driver")
    if not (libraries / "libcuda.so.1").exists():
        pytest.skip("the stand-in CUDA driver was not built")
    # Measuring it would take time, and show in its trace and in the daemon's counters.
    yield {"LD_LIBRARY_PATH": libraries, "TENSORD_PLACEMENT_COSTS": "typical"}
    if not any(item.get_closest_marker("long") for item in request.session.items):
        # Every daemon's kernel cache lies under here, and names its files by their content.
        root = tmp_path_factory.getbasetemp()
        if "PYTEST_XDIST_WORKER" in os.environ:
            root = root.parent
        folders = [files for path, _, files in os.walk(root) if "vulkan-kernels" not in path]
        names = [name for files in folders for name in files]
        count = len(set(fnmatch.filter(names, "kernel-" + "[0-9a-f]" * 64)))
        assert count <= KERNEL_BUDGET, f"the short run compiles {count} kernels: mark tests `long`"


@pytest.fixture(scope="session")
def lavapipe(bin_dir, request, tmp_path_factory):
    """The environment that gives a daemon Mesa's software driver alone, under validation.

    tests/vulkan/README.md describes the second layer.
    """
    if request.config.getoption("--device") not in (None, "lavapipe"):
        pytest.skip("it needs Mesa's lavapipe")
    (manifest,) = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    return {
        "TENSORD_KERNEL_CACHE": tmp_path_factory.mktemp("vulkan-kernels"),
        "LSAN_OPTIONS": f"suppressions={bin_dir.parent}/vulkan-layer/leaks.txt",
        "VK_DRIVER_FILES": manifest,
        "VK_ADD_LAYER_PATH": bin_dir.parent / "vulkan-layer",
        "VK_INSTANCE_LAYERS": "VK_LAYER_TENSORD_disguise:VK_LAYER_KHRONOS_validation",
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    }


@pytest.fixture(scope="session")
def any_gpu(request):
    """As `stand_in`, but with `--device cuda` it leaves the daemon the machine's own GPUs."""
    is_own = request.config.getoption("--device") in ("cuda", "cuda-auto")
    return {} if is_own else request.getfixturevalue("stand_in")


@pytest.fixture(scope="session")
def _running():
    return []


@pytest.fixture(autouse=True)
def _check_daemons(_running):
    yield
    for one in _running:
        one.check()


@pytest.fixture(scope="session")
def launch(bin_dir, pytestconfig, tmp_path_factory, _running, _private_environment):
    """`with launch(*flags, env=...)` runs a daemon on free loopback ports, by default on the CPU.

    None as a value in `env` unsets the variable.
    """
    launcher, program = pytestconfig.getoption("--launcher"), bin_dir / "tensord"

    @contextmanager
    def run(*flags, env=None):
        # Defaults go in the environment, so that a test's flags override them.
        env = {
            **os.environ,
            "TENSORD_DEVICE": "cpu",
            "TENSORD_LISTEN": "127.0.0.1:0",
            "TENSORD_METRICS_LISTEN": "127.0.0.1:0",
            "TENSORD_LOG_LEVEL": "warn",
            "TENSORD_TOKEN": secrets.token_hex(16),
            **(env or {}),
        }
        env = {name: str(value) for name, value in env.items() if value is not None}
        # compute-sanitizer fails a program that never calls CUDA.
        on_cpu = env.get("TENSORD_DEVICE") == "cpu" and "--device" not in flags
        log_file = tmp_path_factory.mktemp("daemon") / "log"
        with log_file.open("w") as log:
            process = subprocess.Popen(
                [*([] if on_cpu else launcher), program, "--exit-with-stdin", *map(str, flags)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=env,
                text=True,
            )
        daemon = Daemon(process, env, env.get("TENSORD_TOKEN"), log_file, 120 if launcher else 30)
        daemon.wait_until_ready()
        _running.append(daemon)
        try:
            yield daemon
        finally:
            _running.remove(daemon)
            daemon.stop()

    return run


@pytest.fixture(scope="session")
def daemon(launch, request):
    """One daemon, shared by every test that needs no flags and leaves it running.

    Its sessions are on the CPU, unless `--device` ends in -auto.
    """
    env = {}
    if request.config.getoption("--device") in ("stand-in-auto", "cuda-auto"):
        env = request.getfixturevalue("any_gpu") | {"TENSORD_DEVICE": "auto"}
    with launch(env=env) as started:
        yield started


@pytest.fixture
def start_daemon(launch):
    """`start_daemon(*flags, env=...)` starts a daemon that ends with the test."""
    with ExitStack() as daemons:
        yield lambda *flags, env=None: daemons.enter_context(launch(*flags, env=env))


@pytest.fixture
def complaint(bin_dir, tmp_path):
    """Runs a daemon that must not start, and gives what it says."""

    def run(*flags, **env):
        ports = {"TENSORD_LISTEN": "127.0.0.1:0", "TENSORD_METRICS_LISTEN": "127.0.0.1:0"}
        done = subprocess.run(
            [bin_dir / "tensord", "--exit-with-stdin", *flags],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=30,
            cwd=tmp_path,
            env={**os.environ, **ports, **env},
        )
        assert done.returncode > 0 and done.stdout == ""
        return done.stderr

    return run


@pytest.fixture
def session(daemon):
    """A new session on the shared daemon, which is the default session during the test."""
    with tensord.connect(daemon.address, token=daemon.token) as opened:
        yield opened
