import itertools
import os
from contextlib import ExitStack, contextmanager

import pytest
from daemon.wire import Client, pb

import tensord


class Rig:
    """A daemon on lavapipe, with the switches of tests/vulkan/README.md."""

    def __init__(self, client, faults):
        self.client, self.daemon, self._faults = client, client.daemon, faults

    @property
    def info(self):
        return self.client.GetInfo(pb.GetInfoRequest())

    def connect(self, **options):
        return tensord.connect(self.daemon.address, token=self.daemon.token, **options)

    @contextmanager
    def faulty(self, fault):
        (self._faults / fault).touch()
        try:
            yield
        finally:
            (self._faults / fault).unlink()


@pytest.fixture
def start_rig(lavapipe, start_daemon, tmp_path):
    """`start_rig(*flags, disguise="", drivers=1, env=...)`, by default with `--device vulkan`."""
    numbers = itertools.count()
    with ExitStack() as clients:

        def start(*flags, disguise="", drivers=1, env=None):
            directory = tmp_path / f"rig{next(numbers)}"
            directory.mkdir()
            manifests = [directory / f"driver{number}.json" for number in range(drivers)]
            for manifest in manifests:
                manifest.write_text(lavapipe["VK_DRIVER_FILES"].read_text())
            settings = {
                "TENSORD_DEVICE": "vulkan",
                "TENSORD_PLACEMENT_COSTS": "typical",
                "VK_DRIVER_FILES": os.pathsep.join(map(str, manifests)) or directory / "none.json",
                "DISGUISE": disguise,
                "DISGUISE_FAULTS": directory,
            }
            daemon = start_daemon(*flags, env=lavapipe | settings | (env or {}))
            return Rig(clients.enter_context(Client(daemon)), directory)

        yield start


@pytest.fixture
def rig(start_rig):
    return start_rig()
