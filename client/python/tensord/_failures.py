"""Whom a failed write concerns: its thread, and whoever reads what followed from it."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from . import _protocol as pb
from . import _wire
from ._errors import Error
from ._lane import MAX_FAILURES, Failure, Lane

if TYPE_CHECKING:
    from ._batch_stream import Ticket

_CONTEXT = "a write failed, and its array keeps the old value: "


class LostWrites:
    """Follows each through the later ops, until it is raised. One thread gives it the answers.

    A batch is parsed only while there is one to follow, so recording pays nothing for this.
    """

    def __init__(self, decode: Callable[[pb.Error, str], Error]) -> None:
        self._decode = decode
        self._lanes: set[Lane] = set()  # That may hold some.
        self._missing: dict[int, frozenset[Failure]] = {}  # From each live value, by its handle.

    def missing_from(self, handles: Iterable[_wire.Handle]) -> frozenset[Failure]:
        numbers = map(_wire.handle_number, handles)
        return frozenset[Failure]().union(*[self._missing.get(number, ()) for number in numbers])

    def take(self, ticket: Ticket, failures: Sequence[pb.Failure]) -> None:
        """Adds the writes that a batch lost to its lane's failures."""
        lost = [failure for failure in failures if failure.update_lost]
        if not lost and not any(lane.failures for lane in self._lanes):
            self._lanes.clear()
            self._missing.clear()
            return
        self._lanes.add(ticket.lane)
        batch = pb.Batch.FromString(b"".join(ticket.parts))
        found = self._file(ticket, batch, lost)
        unraised = {failure for lane in self._lanes for failure in lane.failures.copy()}
        missing = self._missing
        for position, op in enumerate(batch.ops):
            sets = {missing[one.handle] for one in op.operands if one.handle in missing}
            if position in found:
                sets.add(frozenset([found[position]]))
            if sets:
                first, *rest = sets
                writes = first.union(*rest) & unraised if rest else first
                missing.update(dict.fromkeys(op.results, writes))
        for handle in batch.release:
            missing.pop(handle, None)

    def _file(
        self, ticket: Ticket, batch: pb.Batch, lost: Sequence[pb.Failure]
    ) -> dict[int, Failure]:
        """One failure for each cause and thread, by the positions of its updates."""
        kept, found = ticket.lane.failures, {}
        counts = collections.Counter(failure.writer for failure in kept.copy())
        for cause in lost:
            by_writer = {}
            for position in (one for one in cause.ops if batch.ops[one].replace):
                writer = ticket.origins.thread(position)
                if writer not in by_writer and counts[writer] < MAX_FAILURES:
                    error = self._decode(cause.error, _CONTEXT)
                    by_writer[writer] = Failure(error, ticket.sequence, writer)
                    counts[writer] += 1
                if writer in by_writer:
                    found[position] = by_writer[writer]
            kept.extend(by_writer.values())
        return found
