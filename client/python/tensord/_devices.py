"""A daemon's devices, and what a name for one means."""

import reprlib
from collections.abc import Sequence

from . import _protocol as pb
from ._errors import InvalidTypeError, InvalidValueError

AUTO = "auto"


class Device(str):
    """A device's name, such as "cuda:0", with what the daemon said of it.

    On "auto" the daemon chooses between a GPU and the CPU, and the figures are that GPU's.
    """

    description: str
    memory_limit_bytes: int
    # By all tenants, as of the latest `connect` or `devices()`. Only an admin is told.
    memory_used_bytes: int | None

    @property
    def kind(self) -> str:
        """Such as "cuda", "cpu" or "auto"."""
        return self.partition(":")[0]


def device_name(given: object) -> str:
    """As the daemon spells it."""
    if not isinstance(given, str):
        raise InvalidTypeError(
            f"a device is a name such as 'cpu' or 'cuda:0', not {reprlib.repr(given)}"
        )
    return given.strip().lower()


class Devices(dict[str, Device]):
    """The devices that a session may use, by name: the daemon's, and with a GPU then "auto"."""

    def __init__(self, opened: pb.OpenSessionResponse) -> None:
        self.default = opened.device
        self._auto_gpu = opened.auto_gpu
        self.refresh(opened.devices)

    def refresh(self, infos: Sequence[pb.DeviceInfo]) -> None:
        for info in infos:
            self._add(info.name, info.description, info)
        for info in infos:
            if info.name == self._auto_gpu:
                self._add(AUTO, f"{info.name} or the CPU, for each step", info)

    def resolve(self, given: str | None) -> str:
        """A full name. None means the session's device, and a bare kind the one it works on."""
        if given is None:
            return self.default
        name = device_name(given)
        if name == AUTO:
            return AUTO if self._auto_gpu else "cpu"
        for candidate in (self._auto_gpu if self.default == AUTO else self.default, *self):
            if name in (candidate, self[candidate].kind):
                return candidate
        raise InvalidValueError(
            f"the daemon has no device {reprlib.repr(name)}; use one of {', '.join(self)}"
        )

    def _add(self, name: str, description: str, memory: pb.DeviceInfo) -> None:
        self[name] = device = Device(name)
        device.description = description
        device.memory_limit_bytes = memory.memory_limit_bytes
        is_told = memory.HasField("memory_used_bytes")
        device.memory_used_bytes = memory.memory_used_bytes if is_told else None


def can_meet(device: str, other: str) -> bool:
    return device == other or AUTO in (device, other)


def common_device(op: str, device: str, *others: str) -> str:
    """Where arrays on these devices meet. Those on "auto" join the rest."""
    for other in others:
        if not can_meet(device, other):
            raise InvalidValueError(
                f"{op}: the arrays are on {device} and {other}, but must share a device; "
                f"move one, as in x.to_device({device!r})"
            )
        if device == AUTO:
            device = other
    return device
