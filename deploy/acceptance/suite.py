"""The conformance suite on the GPU, plain and under compute-sanitizer."""

import json
import os
import re
import shlex
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.gpu.node import daemon_environment, through_vulkan, toolkits
from bench.process import CORES

from .section import Command, Context
from .table import Row, Verdict

SUITES = ("tests/python/conformance", "tests/python/cuda")
# Each has a daemon, which compiles on a core of its own.
PROCESSES = min(CORES, 12)
# It compiles thousands of kernels one after another, which would outlast the deadline.
TOO_SLOW = (
    "tests/python/conformance/test_caches.py"
    "::test_different_expressions_keep_the_caches_within_their_limits[cuda-True]"
)
NO_TESTS_COLLECTED = 5
SANITIZER_TOOLS = {
    # The suite runs out of memory on purpose.
    "memcheck": ("--report-api-errors", "no"),
    "racecheck": (),
    # A copy takes the padding between small tensors along.
    "initcheck": ("--check-api-memory-access", "no"),
    "synccheck": (),
}


@dataclass(frozen=True)
class Result:
    # "passed", "failed", "skipped", or "planned" for a test that never ended.
    outcome: str
    message: str


class PytestRun:
    """The tests that a marker expression selects, dealt out to several processes."""

    def __init__(
        self,
        context: Context,
        name: str,
        markers: str,
        count: int,
        launcher: Sequence[str] = (),
        device: str = "cuda",
    ) -> None:
        self._context = context
        # A test may start a second daemon beside the shared one.
        share = f"TENSORD_DEVICE_MEMORY={context.card.memory_bytes // (2 * PROCESSES)}"
        # With the daemon's own 32 work queues each, the driver refuses about the sixteenth context.
        queues = "CUDA_DEVICE_MAX_CONNECTIONS=4"
        suites = SUITES if device == "cuda" else SUITES[:1]
        self.commands = [
            Command(
                f"{name}-{index}",
                [
                    *(sys.executable, "-m", "pytest", *suites, "-m", markers, "--device", device),
                    f"--launcher={shlex.join(['env', share, queues, *launcher])}",
                    *("-p", f"{__package__}.shard", f"--shard={index}/{count}"),
                    f"--shard-record={self._record(f'{name}-{index}')}",
                    *("-p", "no:cacheprovider", "--continue-on-collection-errors", "--tb=short"),
                    *("--deselect", TOO_SLOW, "--verbose"),
                ],
            )
            for index in range(count)
        ]

    def _record(self, name: str) -> Path:
        return self._context.log(name).with_suffix(".jsonl")

    def _read(self, command: Command) -> dict[str, Result]:
        results: dict[str, Result] = {}
        record = self._record(command.name)
        for line in record.read_text().split("\n")[:-1] if record.exists() else ():
            test, outcome, message = json.loads(line)
            if test not in results or results[test].outcome != "failed":
                results[test] = Result(outcome, message)
        return results

    def results(self, statuses: Mapping[str, int | None]) -> dict[str, Result]:
        """By test. A process that ended badly with no test to blame counts as a failed one."""
        merged: dict[str, Result] = {}
        for command in self.commands:
            status, results = statuses[command.name], self._read(command)
            cause = self._context.late
            if status is not None:
                cause = f"pytest's status was {status}: {self._context.last_words(command.name)}"
            for test, result in results.items():
                merged[test] = Result("planned", cause) if result.outcome == "planned" else result
            explained = any(result.outcome in ("failed", "planned") for result in results.values())
            if status not in (0, NO_TESTS_COLLECTED) and not explained:
                merged[f"pytest::{command.name}"] = Result("failed", cause)
        return merged or {"pytest::collection": Result("failed", "no test was selected")}


def run_together(context: Context, runs: Sequence[PytestRun]) -> list[dict[str, Result]]:
    commands = [command for run in runs for command in run.commands]
    # The host's own plugins have no part in this.
    environment = daemon_environment() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    statuses = context.run(commands, environment)
    by_name = {command.name: status for command, status in zip(commands, statuses, strict=True)}
    return [run.results(by_name) for run in runs]


def summarize(name: str, results: Mapping[str, Result]) -> Row:
    counts = Counter(result.outcome for result in results.values())
    words = {"passed": "passed", "failed": "failed", "planned": "not run", "skipped": "skipped"}
    detail = ", ".join(
        f"{counts[outcome]} {words[outcome]}" for outcome in words if counts[outcome]
    )
    first = {
        result.outcome: (test, result.message) for test, result in reversed([*results.items()])
    }
    for outcome in ("planned", "failed"):
        if outcome in first:
            test, message = first[outcome]
            detail += f"; {test.rpartition('::')[2]}: {message}"
    if counts["failed"] or counts["planned"]:
        return Row(name, Verdict.FAIL, detail)
    if counts["skipped"]:
        detail += f": {first['skipped'][1]}"
    return Row(name, Verdict.PASS if counts["passed"] else Verdict.SKIPPED, detail)


def conformance(context: Context) -> Iterator[Row]:
    markers = "" if context.card.is_real else "not long"
    (results,) = run_together(context, [PytestRun(context, "conformance", markers, PROCESSES)])
    files: dict[str, dict[str, Result]] = defaultdict(dict)
    for test, result in results.items():
        files[Path(test.partition("::")[0]).stem.removeprefix("test_")][test] = result
    for name in sorted(files):
        yield summarize(name, files[name])


def vulkan(context: Context) -> Iterator[Row]:
    """The short part of the suite. The whole takes longer than a section may."""
    card = context.card if context.card.kind == "vulkan" else through_vulkan(context.card)
    if isinstance(card, str):
        yield Row("conformance", Verdict.SKIPPED, card)
        return
    run = PytestRun(context, "vulkan", "not long", PROCESSES, device="vulkan")
    row = summarize("conformance", *run_together(context, [run]))
    yield Row(row.name, row.verdict, f"{row.detail}; on {card.description}")


def _sanitizer_row(context: Context, tool: str, results: Mapping[str, Result]) -> Row:
    """The tool's own reports count too: a pass needs a clean one from each daemon."""
    row = summarize(tool, results)
    reports = {path: path.read_text(errors="replace") for path in context.logs.glob(f"{tool}.*")}
    if any("Device not supported" in text for text in reports.values()):
        return Row(tool, Verdict.SKIPPED, "compute-sanitizer does not support this device")
    for path, text in reports.items():
        summary = re.search(r"SUMMARY: ((\d+) .*)", text)
        if summary and int(summary[2]):
            return Row(tool, Verdict.FAIL, f"{summary[1]} in {path.name}; {row.detail}")
        if not summary and row.verdict is Verdict.PASS:
            return Row(tool, Verdict.FAIL, f"{path.name} has no summary; {row.detail}")
    if not reports and row.verdict is Verdict.PASS:
        return Row(tool, Verdict.FAIL, f"compute-sanitizer wrote no report; {row.detail}")
    return row


def sanitizer(context: Context) -> Iterator[Row]:
    places = [*os.get_exec_path(), *(str(toolkit / "bin") for toolkit in toolkits())]
    program = shutil.which("compute-sanitizer", path=os.pathsep.join(places))
    if program is None or not context.card.is_real:
        reason = "needs a real GPU" if program else "is not on PATH or in CUDA_HOME"
        for tool in SANITIZER_TOOLS:
            yield Row(tool, Verdict.SKIPPED, f"compute-sanitizer {reason}")
        return

    runs = []
    for tool, flags in SANITIZER_TOOLS.items():
        report = str(context.logs / tool).replace("%", "%%") + ".%p.txt"
        launcher = [program, "--tool", tool, *flags, "--error-exitcode", "1", "--log-file", report]
        launcher += ["--max-connections", str(4 * PROCESSES)]
        count = max(PROCESSES // len(SANITIZER_TOOLS), 1)
        runs.append(PytestRun(context, tool, "sanitize", count, launcher))
    for tool, results in zip(SANITIZER_TOOLS, run_together(context, runs), strict=True):
        yield _sanitizer_row(context, tool, results)
