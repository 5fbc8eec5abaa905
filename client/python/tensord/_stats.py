"""A session's counters, and how they print."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _protocol as pb
from ._progress import human_bytes

# The lines of the summary that follow those of the devices: a label for each counter.
_LINES = {
    "kernels": {
        "launches": "kernel_launches",
        "compiles": "kernel_compiles",
        "CPU fallbacks": "cpu_fallbacks",
        "loops replaced": "loops_replaced",
    },
    "memory": {"live": "live_bytes", "handles": "live_handles"},
    "network": {"uploaded": "bytes_to_device", "downloaded": "bytes_from_device"},
    "to GPU": {"copies": "copies_to_gpu", "size": "bytes_to_gpu"},
    "from GPU": {"copies": "copies_from_gpu", "size": "bytes_from_gpu"},
    "spilling": {"spills": "spills", "copied out": "bytes_spilled", "loaded": "bytes_loaded"},
    "loads": {
        "on demand": "demand_loads",
        "prefetched": "prefetches",
        "used": "prefetch_hits",
        "wasted": "wasted_prefetches",
    },
    "oracle": {
        "accesses": "oracle_accesses",
        "predictions": "oracle_predictions",
        "hits": "oracle_hits",
    },
}
_REQUESTS = {
    "round trips": "round_trips",
    "batches": "batches",
    "ops": "ops",
    "failed": "failed_ops",
}
_PATTERN = "{oracle_pattern}, confidence {oracle_confidence:.2f}, threshold {oracle_threshold:.2f}"


class Stats(dict[str, Any]):
    """What `Session.stats` gives. It prints as a summary, and `after - before` is the change.

    Beside the integers, it has `devices`, as in `{"cpu": {"ops": 3, "seconds": 2e-05}}`, and
    `oracle_pattern`, `oracle_confidence` and `oracle_threshold`.
    """

    def __sub__(self, earlier: Stats) -> Stats:
        """The oracle's pattern, confidence and threshold are the later ones."""
        counts = {name: n - earlier[name] for name, n in self.items() if isinstance(n, int)}
        devices = {
            device: {name: n - earlier["devices"][device][name] for name, n in work.items()}
            for device, work in self["devices"].items()
        }
        return Stats(self | counts, devices=devices)

    def __str__(self) -> str:
        lines = [("requests", self._listed(_REQUESTS))]
        for device, work in self["devices"].items():
            lines.append((device, f"ops {work['ops']}, time {work['seconds'] * 1000:.3f} ms"))
        lines += [(title, self._listed(counters)) for title, counters in _LINES.items()]
        if "oracle_pattern" in self:
            lines.append(("pattern", _PATTERN.format_map(self)))
        return "\n".join(f"{title:<9} {text}" for title, text in lines if text)

    def _listed(self, counters: Mapping[str, str]) -> str:
        return ", ".join(
            f"{label} {human_bytes(self[name]) if 'bytes' in name else self[name]}"
            for label, name in counters.items()
            if name in self
        )


def stats_of(answer: pb.GetStatsResponse, **clients_own: int) -> Stats:
    stats = Stats(clients_own | dict(sorted(answer.counters.items())))
    stats["devices"] = {
        work.device: {"ops": work.ops, "seconds": work.seconds} for work in answer.devices
    }
    for pattern in answer.patterns:
        stats["oracle_pattern"] = pattern.name
        stats["oracle_confidence"] = pattern.confidence
        stats["oracle_threshold"] = pattern.threshold
    return stats
