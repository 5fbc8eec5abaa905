"""The outcomes as Markdown or JSON, with the machine that gave them."""

import dataclasses
import importlib.metadata
import json
import platform
import re
from collections.abc import Iterable
from pathlib import Path

from .outcome import Comparison, Outcome, Reading
from .process import CORES

PACKAGES = ("numpy", "scipy", "torch", "jax", "distributed", "grpcio")
COLUMNS = ("Row", "Work", "tensord", "Peers", "Limit", "Ratio", "Target", "Met")
VERDICTS = {True: "yes", False: "**no**", None: "unknown"}


def _cpu() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def versions(packages: Iterable[str]) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in packages:
        try:
            found[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            found[package] = "missing"
    return found


def amount(reading: Reading, outcome: Outcome) -> str:
    if isinstance(reading, str):
        return f"({reading})"
    if outcome.unit == "bytes":
        return f"{reading / 2**20:.0f} MiB"
    if outcome.unit == "fraction":
        return f"{reading:.1%}"
    if outcome.unit == "count":
        return f"{reading:g}"
    if reading < 1e-6:
        time = f"{reading * 1e9:.0f} ns"
    elif reading < 1e-3:
        time = f"{reading * 1e6:.{1 if reading < 1e-5 else 0}f} µs"
    else:
        time = f"{reading * 1e3:.{2 if reading < 0.01 else 1}f} ms"
    if outcome.volume is None:
        return time
    rate = outcome.volume.amount / reading
    return f"{time} ({rate:.{0 if rate >= 100 else 1}f} {outcome.volume.rate_unit})"


def ours(outcome: Outcome) -> str:
    return "; ".join(filter(None, (amount(outcome.tensord, outcome), outcome.remark)))


def listed(readings: dict[str, Reading], outcome: Outcome) -> str:
    return "; ".join(f"{name} {amount(reading, outcome)}" for name, reading in readings.items())


def ratio(comparison: Comparison) -> str:
    if comparison.ratio is None:
        return "none"
    quantity = f"the {comparison.ratio_of} of " if comparison.ratio_of else ""
    return f"{comparison.ratio:.3g}x {quantity}{comparison.ratio_to}"


def _line(cells: tuple[str, ...]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def processors(device: str | None = None) -> str:
    return ", ".join(filter(None, (device, _cpu(), f"{CORES} cores")))


def markdown_head(device: str | None = None) -> str:
    packages = ", ".join(f"{name} {version}" for name, version in versions(PACKAGES).items())
    machine = f"{processors(device)}; {packages}. Medians, checked against NumPy."
    return "\n".join([machine, "", _line(COLUMNS), _line(("---",) * len(COLUMNS))])


def markdown_row(outcome: Outcome) -> str:
    judged = [(c.target, c.met) for c in outcome.comparisons if c.target]
    return _line(
        (
            outcome.row,
            outcome.title,
            ours(outcome),
            listed(outcome.peers, outcome),
            listed(outcome.limits, outcome),
            "; ".join(map(ratio, outcome.comparisons)),
            "; ".join(target for target, _ in judged),
            "; ".join(VERDICTS[met] for _, met in judged),
        )
    )


def as_json(outcomes: list[Outcome]) -> str:
    rows = [dataclasses.asdict(outcome) for outcome in outcomes]
    report = {"cpu": _cpu(), "cores": CORES, "versions": versions(PACKAGES), "rows": rows}
    return json.dumps(report, indent=2)
