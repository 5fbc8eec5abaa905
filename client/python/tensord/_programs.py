"""The programs that a session has on the daemon, and the bound on them."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Generic, TypeVar

from . import _wire
from ._errors import ResourceExhaustedError
from ._lane import Lane, Value

if TYPE_CHECKING:
    from ._scheduler import Scheduler

MAX_KEPT = 512
MAX_CONSTANT_BYTES = 1 << 30
# The daemon's form of a program takes several times the bytes of its text.
_TEXT_SHARE = 1 / 16

Item = TypeVar("Item")

_clock = itertools.count()


class Program(Value):
    """Its handle is borrowed and released as a tensor's is."""

    def __init__(self, lane: Lane, size: int, callees: Collection[Program]) -> None:
        self.lane = lane
        self.handle = next(lane.handles)
        self.callees = callees  # So that the same function gives the same text again.
        self.depth: int = 1 + max((one.depth for one in callees), default=0)
        self.size: int = size + sum(one.size for one in callees)


class _Kept(Generic[Item]):
    def __init__(
        self, shelf: Shelf[Item], key: Hashable, item: Item, size: int, constant_bytes: int
    ) -> None:
        self.shelf = weakref.ref(shelf)
        self.key = key
        self.item = item
        self.size = size
        self.constant_bytes = constant_bytes
        self.used = next(_clock)


class Shelf(dict[Hashable, _Kept[Item]]):
    """Things that hold programs. They go with the shelf, or when their session needs the room."""

    def find(self, key: Hashable) -> Item | None:
        if (kept := self.get(key)) is None:
            return None
        kept.used = next(_clock)
        return kept.item


class Programs:
    """Safe among threads."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._limits = scheduler.connection.opened.limits
        self._by_text = weakref.WeakValueDictionary[bytes, Program]()
        self._kept: weakref.WeakSet[_Kept[object]] = weakref.WeakSet()
        self._recent: Shelf[Program] = Shelf()

    def define(self, lane: Lane, text: bytes, callees: Collection[Program]) -> Program:
        """One that is there already serves again, with all that the daemon has planned for it."""
        if len(text) > (most := self._limits.max_message_bytes // 2):
            raise ResourceExhaustedError(
                f"a program of {len(text)} bytes is over the limit of {most}; "
                "use tensord.loop for a long Python loop"
            )
        self._scheduler.make_room(lane)
        with self._scheduler.lock:
            if (program := self._by_text.get(text)) is None:
                program = Program(lane, len(text), callees)
                entry = _wire.program_entry(program.handle, text)
                self._scheduler.append(lane, entry, callees, (program,))
                self._by_text[text] = program
        return program

    def keep_awhile(self, program: Program) -> None:
        """For a function that is traced at every call."""
        if self._recent.find(program) is None:
            self.keep(self._recent, program, program, program.size)

    def keep(
        self, shelf: Shelf[Item], key: Hashable, item: Item, size: int, constant_bytes: int = 0
    ) -> None:
        """Shelves `item`, and drops as many of the longest unused as the bounds ask for."""
        room = (
            MAX_KEPT,
            self._limits.max_program_bytes_per_session * _TEXT_SHARE,
            MAX_CONSTANT_BYTES,
        )
        with self._scheduler.lock:
            shelf[key] = newest = _Kept(shelf, key, item, size, constant_bytes)
            self._kept.add(newest)  # type: ignore[arg-type]
            for kept in sorted(self._kept, key=operator.attrgetter("used"), reverse=True):
                room = room[0] - 1, room[1] - kept.size, room[2] - kept.constant_bytes
                if min(room) < 0 and kept is not newest and (home := kept.shelf()) is not None:
                    home.pop(kept.key, None)
