"""Draws tensord's speed over that of each row's fastest peer."""

from pathlib import Path

from matplotlib import pyplot, ticker

from .outcome import Outcome, compare

AHEAD, BEHIND = "#2a7ab0", "#c8553d"


def draw(outcomes: list[Outcome], machine: str, path: Path) -> None:
    """A row with no peer is left out."""
    compared = [(outcome, compare(outcome.tensord, outcome.peers, None)) for outcome in outcomes]
    bars = [(outcome.row, 1 / it.ratio, it.ratio_to) for outcome, it in compared if it.ratio]
    if not bars:
        return
    rows, speeds, peers = zip(*bars, strict=True)
    # With the same figures, the same bytes.
    with pyplot.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        figure, axes = pyplot.subplots(figsize=(8, 1.2 + 0.2 * len(rows)), layout="constrained")
        colours = [AHEAD if speed >= 1 else BEHIND for speed in speeds]
        axes.barh(rows, [speed - 1 for speed in speeds], left=1, color=colours)
        for place, (speed, peer) in enumerate(zip(speeds, peers, strict=True)):
            axes.text(max(speed, 1) * 1.04, place, f"{speed:.3g}x {peer}", va="center")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        axes.set_xlim(min(*speeds, 1) / 1.5, max(*speeds, 1) * 8)
        axes.set_ylim(len(rows) - 0.3, -0.7)
        axes.set_title(f"tensord's speed over the fastest peer's\n{machine}", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
