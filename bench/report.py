"""The outcomes as Markdown or JSON, with the machine that gave them."""

import dataclasses
import importlib.metadata
import json
import platform
import re
from pathlib import Path

from .outcome import Outcome, Reading
from .process import CORES

PACKAGES = ("numpy", "torch", "jax", "distributed", "grpcio")
COLUMNS = ("Row", "Work", "tensord", "Peers", "Limit", "Ratio", "Target", "Met")


def _cpu() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        try:
            versions[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            versions[package] = "missing"
    return versions


def _amount(reading: Reading, unit: str) -> str:
    if isinstance(reading, str):
        return f"({reading})"
    if unit == "bytes":
        return f"{reading / 2**20:.0f} MiB"
    if reading < 1e-3:
        return f"{reading * 1e6:.0f} µs"
    return f"{reading * 1e3:.{2 if reading < 0.01 else 1}f} ms"


def _line(cells: tuple[str, ...]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def markdown_head() -> str:
    versions = ", ".join(f"{name} {version}" for name, version in _versions().items())
    machine = f"{_cpu()}, {CORES} cores; {versions}. Medians, checked against NumPy."
    return "\n".join([machine, "", _line(COLUMNS), _line(("---",) * len(COLUMNS))])


def markdown_row(outcome: Outcome) -> str:
    def listed(readings: dict[str, Reading]) -> str:
        return "; ".join(f"{name} {_amount(r, outcome.unit)}" for name, r in readings.items())

    ratio = ""
    if outcome.ratio is not None:
        quantity = f"the {outcome.ratio_of} of " if outcome.ratio_of else ""
        ratio = f"{outcome.ratio:.2f}x {quantity}{outcome.ratio_to}"
    verdict = {True: "yes", False: "**no**", None: "unknown"}[outcome.met]
    return _line(
        (
            outcome.row,
            outcome.title,
            _amount(outcome.tensord, outcome.unit),
            listed(outcome.peers),
            listed(outcome.limits),
            ratio,
            outcome.target or "",
            verdict if outcome.target else "",
        )
    )


def as_json(outcomes: list[Outcome]) -> str:
    rows = [dataclasses.asdict(outcome) for outcome in outcomes]
    report = {"cpu": _cpu(), "cores": CORES, "versions": _versions(), "rows": rows}
    return json.dumps(report, indent=2)
