"""The GPU benchmarks, each row in a process of its own."""

import json
import sys
from collections.abc import Iterator, Sequence

from bench import report
from bench.outcome import Outcome

from .section import Command, Context
from .table import Row, Verdict


def judge(outcome: Outcome, on_real_gpu: bool) -> Row:
    """tensord's row. Only a target that was met, or a right result with no target, passes."""
    if isinstance(outcome.tensord, str):
        is_missing = outcome.tensord.startswith("missing")
        return Row(outcome.row, Verdict.SKIPPED if is_missing else Verdict.FAIL, outcome.tensord)
    if not on_real_gpu:
        return Row(outcome.row, Verdict.SKIPPED, "right result; no speed verdict when emulated")

    words = {True: "met", False: "MISSED", None: "not judged, for want of a rival"}
    parts = [report.ours(outcome)]
    for comparison in outcome.comparisons:
        ratio = "" if comparison.ratio is None else report.ratio(comparison)
        judged = f"({comparison.target}: {words[comparison.met]})" if comparison.target else ""
        parts.append(f"{ratio} {judged}".strip())
    for name, reading in (outcome.limits | outcome.peers).items():
        if not isinstance(reading, str):
            parts.append(f"{name} {report.amount(reading, outcome)}")
    met = {comparison.met for comparison in outcome.comparisons if comparison.target}
    verdict = Verdict.FAIL if False in met else Verdict.SKIPPED if None in met else Verdict.PASS
    return Row(outcome.row, verdict, "; ".join(filter(None, parts)))


def absentees(outcome: Outcome) -> Iterator[Row]:
    """A row for each other contender that has no time."""
    for name, reading in (outcome.limits | outcome.peers).items():
        if isinstance(reading, str) and reading.startswith("missing"):
            yield Row(name, Verdict.SKIPPED, reading)
        elif isinstance(reading, str):
            yield Row(f"{outcome.row}: {name}", Verdict.FAIL, reading)


def _measure(context: Context, name: str) -> Outcome | str:
    """Or why there is no outcome."""
    if not context.seconds_left:
        return f"not run: {context.late}"
    result = context.log(name).with_suffix(".json")
    command = Command(name, [sys.executable, "-m", "bench.gpu", name, f"--save={result}"])
    (status,) = context.run([command])
    if status is None:
        return context.late
    if not result.exists():
        return f"its status was {status}: {context.last_words(name)}"
    return Outcome.from_json(json.loads(result.read_text())["rows"][0])


def benchmarks(context: Context, names: Sequence[str]) -> Iterator[Row]:
    shown = set()
    for name in names:
        outcome = _measure(context, name)
        if isinstance(outcome, str):
            yield Row(name, Verdict.FAIL, outcome)
            continue
        yield judge(outcome, context.card.is_real)
        for row in absentees(outcome):
            if row not in shown:
                shown.add(row)
                yield row
