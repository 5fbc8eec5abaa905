"""Measures a row and judges it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .contenders import Contender
from .contest import Pace, race
from .process import Failure
from .rows import Gauge, Race, Target, Volume
from .work import Array, Problem

# A number, or why there is none.
Reading = float | str


@dataclass
class Comparison:
    target: str | None = None
    # tensord's figure over that of `ratio_to`. A race compares "time" or "speed".
    ratio: float | None = None
    ratio_of: str | None = None
    ratio_to: str | None = None
    # None if there is no target, or too few readings to say.
    met: bool | None = None


@dataclass
class Outcome:
    row: str
    title: str
    unit: str
    tensord: Reading
    comparisons: list[Comparison]
    peers: dict[str, Reading] = field(default_factory=dict)
    limits: dict[str, Reading] = field(default_factory=dict)
    volume: Volume | None = None
    remark: str = ""

    @classmethod
    def from_json(cls, row: dict[str, Any]) -> "Outcome":
        outcome = cls(**row)
        outcome.comparisons = [Comparison(**comparison) for comparison in row["comparisons"]]
        outcome.volume = row["volume"] and Volume(**row["volume"])
        return outcome


def run_gauge(name: str, gauge: Gauge) -> Outcome:
    try:
        value = gauge.measure()
    except Failure as failure:
        return Outcome(name, gauge.title, gauge.unit, str(failure), [Comparison(gauge.target)])
    ratio = value / gauge.amount
    comparison = Comparison(gauge.target, ratio, None, gauge.amount_name, ratio <= gauge.bound)
    return Outcome(name, gauge.title, gauge.unit, value, [comparison])


def compare(ours: Reading, rivals: dict[str, Reading], target: Target | None) -> Comparison:
    """With the fastest of the rivals."""
    text = target.text if target else None
    timed = [(time, rival) for rival, time in rivals.items() if not isinstance(time, str)]
    if isinstance(ours, str) or not timed:
        return Comparison(text)
    best, rival = min(timed)
    if target is None:
        return Comparison(None, ours / best, "time", rival)
    if target.of_speed:
        comparison = Comparison(text, best / ours, "speed", rival, best / ours >= target.bound)
    else:
        comparison = Comparison(text, ours / best, "time", rival, ours / best <= target.bound)
    if comparison.met and len(timed) < len(rivals):
        comparison.met = None  # A rival that did not run might have been the fastest.
    return comparison


def compare_rate(ours: Reading, volume: Volume, least: float) -> Comparison:
    text = f"at least {least:g} {volume.rate_unit}"
    if isinstance(ours, str):
        return Comparison(text)
    ratio = volume.amount / ours / least
    return Comparison(text, ratio, None, "the bound", ratio >= 1)


def run_race(name: str, row: Race, work: Problem, pace: Pace, with_peers: bool = True) -> Outcome:
    contenders = [row.tensord, *row.limits, *(row.peers if with_peers else ())]
    readings: dict[str, Reading] = {peer.name: "skipped" for peer in row.peers}
    volume, remark = row.volume, ""

    def observe(contender: Contender, result: Array) -> None:
        nonlocal volume, remark
        if row.tally and contender is row.tensord:
            volume, remark = row.tally(result)

    pace = Pace(min(pace.rounds, row.most_rounds or pace.rounds), row.turn_seconds or pace.seconds)
    readings |= race(
        row.work, work, contenders, pace, row.starts_together, observe, row.beside, row.quantile
    )

    def of(some: Iterable[Contender]) -> dict[str, Reading]:
        return {contender.name: readings[contender.name] for contender in some}

    ours, peers, limits = readings[row.tensord.name], of(row.peers), of(row.limits)
    comparisons = [compare(ours, of(target.against), target) for target in row.targets]
    comparisons = comparisons or [compare(ours, peers or limits, None)]
    if row.volume and row.volume.least_rate:
        comparisons.append(compare_rate(ours, row.volume, row.volume.least_rate))
    return Outcome(name, row.title, "seconds", ours, comparisons, peers, limits, volume, remark)
