"""Every test runs on every device. A back end joins the suite through one entry of DEVICES.

A GPU compiles each kernel that it meets, which the stand-in does slowly. So on a GPU the files of
CORE are the short run, and the part to run under compute-sanitizer. The other files are the full
matrix, and there every test of theirs is `long`, unless it is marked `sanitize`. A case that
would spend more of the short run's kernels than it is worth is marked `long_on_gpu`.

"auto" runs the plans and kernels of the other devices, so only the files of ON_AUTO run there
unless `--device` asks for it.
"""

from contextlib import ExitStack

import numpy as np
import pytest
from daemon.wire import Client, pb

import tensord

from .devices import DEVICES, DeviceClient

CORE = {"test_cross_section", "test_failures", "test_memory", "test_planner"}
ON_AUTO = {"test_failures", "test_planner"}
# That a daemon may be given.
LEAST_MEMORY = 64 << 10


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    chosen = metafunc.config.getoption("--device")
    test = metafunc.definition
    short = test.path.stem in CORE or test.get_closest_marker("sanitize")
    mark = pytest.mark.sanitize if short else pytest.mark.long
    defaults = ["cpu", "stand-in", "lavapipe", *["stand-in-auto"] * (test.path.stem in ON_AUTO)]
    devices = [
        pytest.param(DEVICES[name], id=name, marks=[mark] if DEVICES[name].is_gpu else [])
        for name in ([chosen] if chosen else defaults)
    ]
    metafunc.parametrize("device", devices, scope="session")


def pytest_itemcollected(item):
    if item.get_closest_marker("long_on_gpu") and item.callspec.params["device"].is_gpu:
        item.add_marker(pytest.mark.long)


@pytest.fixture(scope="session")
def _launch(request, device, launch):
    env = request.getfixturevalue(device.environment) if device.environment else {}
    return lambda *flags, **more: launch("--device", device.name, *flags, env=env | more)


class SharedDaemon(ExitStack):
    """Starts on first use, and again after it was closed."""

    def __init__(self, launch):
        super().__init__()
        self._launch, self._daemon = launch, None

    def get(self):
        if self._daemon is None:
            self._daemon = self.enter_context(self._launch())
            self.callback(setattr, self, "_daemon", None)
        return self._daemon


@pytest.fixture(scope="session")
def _shared_daemon(_launch):
    with SharedDaemon(_launch) as shared:
        yield shared


@pytest.fixture
def client(request, device, _shared_daemon):
    """A raw client of the daemon that most tests share. Its end fails one test, not the rest."""
    falls_back = request.node.get_closest_marker("falls_back") is not None
    try:
        with DeviceClient(_shared_daemon.get(), device, falls_back) as connected:
            yield connected
    except BaseException:
        _shared_daemon.close()
        raise


@pytest.fixture
def start_client(device, _launch):
    """`start_client(*flags, **env)` gives a client of a daemon of its own."""
    with ExitStack() as stack:

        def start(*flags, **env):
            daemon = stack.enter_context(_launch(*flags, **env))
            return stack.enter_context(DeviceClient(daemon, device))

        yield start


@pytest.fixture
def start_confined(device, start_client):
    """`start_confined(size, *flags)`: its device has so much memory, and nowhere to spill."""

    def start(size, *flags):
        if not device.is_gpu:
            return start_client("--host-memory", size, *flags)
        client = start_client("--device-memory", size, "--host-memory", LEAST_MEMORY, *flags)
        if device.name != "auto":  # Which needs some of the host's.
            Client.open(client, device="cpu").upload(np.zeros(LEAST_MEMORY, np.uint8))
        return client

    return start


@pytest.fixture
def session(client):
    """A raw session, in place of the SDK's: tests decide what each batch holds and releases."""
    with client.open() as opened:
        yield opened


@pytest.fixture
def sdk(client):
    """A session of the SDK on the device under test, which is the default one during the test."""
    with tensord.connect(client.daemon.address, token=client.daemon.token) as opened:
        yield opened


@pytest.fixture
def registry(client):
    return {info.name: info for info in client.ListOps(pb.ListOpsRequest()).ops}


@pytest.fixture(autouse=True)
def _skip_what_is_too_large(request):
    if request.node.get_closest_marker("large") and request.getfixturevalue("client").is_emulated:
        pytest.skip("too large for an emulated GPU")


@pytest.fixture(autouse=True)
def _skip_what_is_lacking(request):
    if (
        request.node.get_closest_marker("special_kernel")
        and request.getfixturevalue("device").has_gaps
    ):
        pytest.skip("the device has no such kernel")


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield
