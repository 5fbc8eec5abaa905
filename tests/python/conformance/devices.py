"""The devices under test, and a client which holds the daemon to the one that it was given."""

from typing import NamedTuple

import pytest
from daemon.wire import Client, Session, pb


class Device(NamedTuple):
    name: str
    # The fixture that gives its daemon's environment.
    environment: str | None = None
    # The CPU does some kernels in its place. vulkan/test_gaps.py holds it to just those.
    has_gaps: bool = False

    @property
    def is_gpu(self):
        return self.name != "cpu"


DEVICES = {
    "cpu": Device("cpu"),
    "stand-in": Device("cuda:0", "stand_in"),
    "stand-in-auto": Device("auto", "stand_in"),
    "cuda": Device("cuda:0"),
    "cuda-auto": Device("auto"),
    "lavapipe": Device("vulkan:0", "lavapipe", has_gaps=True),
    "vulkan": Device("vulkan:0", has_gaps=True),
}


def long_on_gpu(*values, **options):
    """One case of a parametrized test."""
    return pytest.param(*values, marks=pytest.mark.long_on_gpu, **options)


class DeviceSession(Session):
    def execute(self, batch):
        """Also asks where each result lives. One that is released would be computed for that."""
        results = {handle for op in batch.ops for handle in op.results}
        asked = len(batch.fetch) + len(batch.describe)
        room = self.client.info.limits.max_outputs_per_batch - asked
        batch.describe.extend(sorted(results - {*batch.release})[:room])
        result = super().execute(batch)
        assert {each.device for each in result.outputs if each.HasField("type")} <= {self.device}
        del result.outputs[asked:]
        return result


class DeviceClient(Client):
    """On leaving, it asserts that no work or data went to another device, unless some may."""

    def __init__(self, daemon, device, falls_back=False):
        super().__init__(daemon)
        self._device, self._falls_back = device, falls_back
        self.info = self.GetInfo(pb.GetInfoRequest())
        self._at_first = self._sent_elsewhere()

    def _sent_elsewhere(self):
        totals = self.stats()
        fallbacks = 0 if self._device.has_gaps else totals["cpu_fallbacks"]
        return fallbacks, totals["bytes_between_devices"]

    @property
    def is_emulated(self):
        return "emulated" in self.info.devices[0].description

    def open(self):
        opened = super().open()
        assert opened.device == self._device.name
        return DeviceSession(self, opened.id, opened.device)

    def __exit__(self, *raised):
        with self.channel:
            at_last = self._sent_elsewhere()
        assert at_last == self._at_first or (self._falls_back and self._device.is_gpu)
