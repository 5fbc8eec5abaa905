"""Measures a row and judges it."""

from dataclasses import dataclass, field

from .contest import race
from .process import Failure
from .rows import Gauge, Race

# A number, or why there is none.
Reading = float | str


@dataclass
class Outcome:
    row: str
    title: str
    unit: str
    tensord: Reading
    peers: dict[str, Reading] = field(default_factory=dict)
    limits: dict[str, Reading] = field(default_factory=dict)
    # tensord's figure over that of `ratio_to`. A race compares "time" or "speed".
    ratio: float | None = None
    ratio_of: str | None = None
    ratio_to: str | None = None
    target: str | None = None
    # None if there is no target, or too few readings to say.
    met: bool | None = None


def run_gauge(name: str, gauge: Gauge) -> Outcome:
    try:
        value = gauge.measure()
    except Failure as failure:
        return Outcome(name, gauge.title, gauge.unit, str(failure), target=gauge.target)
    ratio = value / gauge.amount
    return Outcome(
        name,
        gauge.title,
        gauge.unit,
        value,
        ratio=ratio,
        ratio_to=gauge.amount_name,
        target=gauge.target,
        met=ratio < gauge.bound,
    )


def run_race(name: str, row: Race, seconds: float, with_peers: bool) -> Outcome:
    contenders = [row.tensord, *row.limits, *(row.peers if with_peers else ())]
    readings: dict[str, Reading] = {peer.name: "skipped" for peer in row.peers}
    readings |= race(row.work, contenders, seconds)
    ours, target = readings[row.tensord.name], row.target
    outcome = Outcome(
        name,
        row.title,
        "seconds",
        ours,
        {peer.name: readings[peer.name] for peer in row.peers},
        {limit.name: readings[limit.name] for limit in row.limits},
        target=target.text if target else None,
    )
    rivals = [(readings[c.name], c.name) for c in (target.against if target else row.peers)]
    timed = [(time, rival) for time, rival in rivals if not isinstance(time, str)]
    if isinstance(ours, str) or not timed:
        return outcome
    best, outcome.ratio_to = min(timed)
    if target and target.of_speed:
        outcome.ratio, outcome.ratio_of = best / ours, "speed"
        met = outcome.ratio >= target.bound
    else:
        outcome.ratio, outcome.ratio_of = ours / best, "time"
        met = target is not None and outcome.ratio <= target.bound
    # A rival that did not run might have been the fastest.
    if target and (not met or len(timed) == len(rivals)):
        outcome.met = met
    return outcome
