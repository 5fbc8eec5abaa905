"""Checks that tensord is right and fast on this node's GPU, and prints one table last.

Each section takes under eight minutes. The exit status is 1 if any row failed.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from bench import report
from bench.gpu.node import Card, find_cards
from bench.gpu.rows import GROUPS
from bench.process import ROOT, Failure

from . import suite
from .benchmarks import benchmarks
from .section import DEADLINE_SECONDS, Context, Section
from .table import Row, Verdict, render

PACKAGES = ("numpy", "scipy", "grpcio", "torch", "triton", "jax", "cupy-cuda13x")


def _benchmarks(group: str, summary: str) -> Section:
    return Section(summary, partial(benchmarks, names=GROUPS[group]))


SECTIONS = {
    "conformance": Section("every op and dtype, against NumPy", suite.conformance),
    "sanitizer": Section("a part of that under compute-sanitizer's four tools", suite.sanitizer),
    "bench-kernels": _benchmarks("kernels", "copies, fused elementwise kernels and sums"),
    "bench-layers": _benchmarks("layers", "softmax, top 10 and products"),
    "bench-calls": _benchmarks("calls", "a replayed batch, transfers and the compile pause"),
    "bench-networks": _benchmarks("networks", "training steps, MiniLM, attention and convolution"),
    "bench-logic": _benchmarks("logic", "logic-gate automata: soft, in training, and hard"),
    "bench-grids": _benchmarks("grids", "ARC grids: objects, the search and a generated program"),
    "bench-memory": _benchmarks("memory", "spilling, placement and the byte kernels"),
    "vulkan": Section("the short tests, through Vulkan", suite.vulkan),
    "bench-vulkan": _benchmarks("vulkan", "fused kernels and sums through Vulkan, beside CUDA"),
}


def _parse_options() -> argparse.Namespace:
    listing = [f"  {name:<15} {section.summary}" for name, section in SECTIONS.items()]
    parser = argparse.ArgumentParser(
        prog="./check",
        description=__doc__,
        epilog="\n".join(["sections:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="by default, all of them")
    parser.add_argument(
        "--logs", type=Path, metavar="DIR", help="where to make the logs' directory"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]!r}; there are {', '.join(SECTIONS)}")
    try:
        if options.logs:
            options.logs.mkdir(parents=True, exist_ok=True)
        options.logs = Path(tempfile.mkdtemp(prefix="tensord-check-", dir=options.logs)).absolute()
    except OSError as error:
        parser.error(f"cannot make a directory for the logs: {error}")
    return options


def _driver_version() -> str:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).partition("\n")[0]
    except (OSError, subprocess.SubprocessError):
        return "unknown, as nvidia-smi did not run"


def _find_cards() -> list[Card]:
    """CUDA's, or else Vulkan's real ones. Raises the Failure of CUDA."""
    try:
        return find_cards("cuda")
    except Failure:
        with suppress(Failure):
            if cards := [card for card in find_cards("vulkan") if card.is_real]:
                return cards
        raise


def _check(names: Sequence[str], logs: Path, facts: dict[str, str]) -> Iterator[tuple[str, Row]]:
    try:
        cards = _find_cards()
    except Failure as failure:
        yield "node", Row("daemon", Verdict.FAIL, str(failure))
        for name in names:
            yield name, Row("all", Verdict.SKIPPED, "the daemon does not start on a GPU")
        return
    facts["GPU"] = "; ".join(f"{card.name} {card.description}" for card in cards)
    if cards[0].is_real:
        facts["Driver"] = _driver_version()
    else:
        facts["Driver"] = "an emulator, so this run says nothing about a real GPU"
    yield "node", Row("daemon", Verdict.PASS, f"starts on {', '.join(c.name for c in cards)}")
    for name in names:
        if cards[0].kind != "cuda" and name != "vulkan":
            yield name, Row("all", Verdict.SKIPPED, "it needs CUDA")
            continue
        print(f"{name}: running", flush=True)
        for row in SECTIONS[name].rows(Context(cards[0], ROOT, logs, DEADLINE_SECONDS)):
            print(f"{name}: {row.name}: {row.verdict.value}", flush=True)
            yield name, row


def main() -> int:
    options = _parse_options()
    packages = ", ".join(f"{name} {found}" for name, found in report.versions(PACKAGES).items())
    facts = {"GPU": "none", "Driver": "unknown", "Python": packages, "Logs": str(options.logs)}
    rows: list[tuple[str, Row]] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # What a killed process leaves behind, and the peers' caches, go with this directory.
        os.environ.update(TMPDIR=scratch, CUPY_CACHE_DIR=scratch, TRITON_CACHE_DIR=scratch)
        try:
            rows.extend(_check([*dict.fromkeys(options.sections or SECTIONS)], options.logs, facts))
        except KeyboardInterrupt:
            rows.append(("node", Row("check", Verdict.FAIL, "interrupted")))
    table = render(facts, rows)
    (options.logs / "table.txt").write_text(table + "\n")
    print(f"\n{table}")
    return int(any(row.verdict is Verdict.FAIL for _, row in rows))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    sys.exit(main())
