"""The device under test, and where NVIDIA's libraries lie."""

import json
import os
import site
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..process import BIN_DIR, ROOT, Failure, Process, daemon_on


@dataclass(frozen=True)
class Card:
    # As the daemon names it, such as "cuda:0".
    name: str
    description: str
    memory_bytes: int

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]

    @property
    def is_real(self) -> bool:
        """Otherwise its times say nothing about a GPU."""
        return self.name != "cpu" and "emulated" not in self.description.lower()


def toolkits() -> list[Path]:
    """The directories that may hold CUDA 13, in order of preference."""
    installed = filter(None, (os.environ.get("CUDA_HOME"), "/usr/local/cuda"))
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    return [*map(Path, installed), *(Path(directory, "nvidia/cu13") for directory in packages)]


def daemon_environment() -> dict[str, str]:
    """Lets the daemon load NVRTC and cuBLASLt. It is not for the peers, which bring their own."""
    given = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    found = [
        str(directory)
        for toolkit in toolkits()
        for directory in (toolkit / "lib64", toolkit / "lib")
        if any((directory / name).exists() for name in ("libnvrtc.so.13", "libcublasLt.so.13"))
    ]
    # The daemons start in directories of their own.
    return {"LD_LIBRARY_PATH": os.pathsep.join(map(os.path.abspath, [*given, *found]))}


def ask_tensorctl(address: str, question: str) -> Any:
    command = (str(BIN_DIR / "tensorctl"), question, "--json")
    with Process(command, ROOT, {"TENSORD_ADDRESS": address}) as tensorctl:
        return json.loads(tensorctl.read_all())


def through_vulkan(card: Card) -> Card | str:
    """The same card as Vulkan shows it, or why it does not. An emulated one gets any driver."""
    try:
        found = find_cards("vulkan")
    except Failure as failure:
        return f"missing: with --device vulkan, the daemon {failure}"
    model = card.description.partition(",")[0]
    same = [each for each in found if each.description.startswith(model) or not card.is_real]
    return same[0] if same else f"missing: Vulkan shows no {model}, only {found[0].description}"


def find_cards(device: str) -> list[Card]:
    """What a daemon finds under a name such as "cuda" or "cuda:1". Raises Failure."""
    with Process(daemon_on(device, "--kernel-cache", "off"), ROOT, daemon_environment()) as daemon:
        devices = ask_tensorctl(daemon.read_address(), "info")["devices"]
    return [
        Card(found["name"], found["description"], found["memory_limit_bytes"])
        for found in devices
        if device in (found["name"], found["name"].partition(":")[0])
    ]
