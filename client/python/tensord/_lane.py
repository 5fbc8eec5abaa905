"""What the client holds for each of a session's streams, and the values that are made on one."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from ._dtypes import Scalar, TensorType
from ._errors import Error
from ._latch import Latch
from ._loop_progress import Course, Loops, listener
from ._origins import Entry
from ._wire import Handle

if TYPE_CHECKING:
    from ._recorder import Recorder
    from ._trace import Trace

MAX_FAILURES = 1000  # That a lane keeps for each thread, until a wait raises the first.


class Value:
    """An immutable tensor on the daemon, released with the last reference to it."""

    __slots__ = ("batch", "handle", "item", "lane", "type")
    # The lane's batch that makes it, or a later one; 0 if an upload does. Whoever appends its op
    # sets this afterwards, since another thread may cut a batch just before the append.
    batch: int
    # Set where the client can learn the single element more cheaply than by a download of its own.
    item: Callable[[], Scalar]

    def __init__(self, lane: Lane, type: TensorType) -> None:
        self.lane = lane
        self.handle = next(lane.handles)
        self.type = type  # Changes only when its unknown sides are learned.

    def __del__(self) -> None:
        # This runs on any thread, between any two bytecodes, so it takes no lock.
        try:  # noqa: SIM105 (`suppress` would cost as much as the op.)
            self.lane.released.append(self.handle)
        except AttributeError:  # Ctrl-C came during `__init__`.
            pass


Operand: TypeAlias = Value | Scalar


class Failure(NamedTuple):
    """A write or an upload that failed, or a batch that was refused."""

    error: Error
    sequence: float = math.inf  # Of the batch whose answer told of it, if one did.
    writer: threading.Thread | None = None  # Of a write.


class Transfer(NamedTuple):
    """An upload or a download in the background."""

    size: int
    thread: threading.Thread
    ended: Latch


class TransferList:
    """Safe among threads."""

    def __init__(self) -> None:
        self._transfers: dict[Transfer, None] = {}

    def add(self, transfer: Transfer) -> None:
        self._transfers[transfer] = None

    def under_way(self) -> list[Transfer]:
        """Oldest first."""
        for transfer in self._transfers.copy():
            if transfer.ended.is_open:
                self._transfers.pop(transfer, None)
        return list(self._transfers)


class Lane:
    """The work of one stream number. It lasts as long as the session; a `Stream` rents it."""

    def __init__(
        self, number: int, recorder: Recorder, handles: Iterator[Handle], room: int
    ) -> None:
        self.number = number
        self.recorder = recorder
        self.handles = handles  # The session's.
        self.is_trace = False
        self.rented = False
        self.thread = threading.get_ident()  # The one that entered it last.

        self.pending: list[Entry] = []  # Inputs and ops.
        self.pending_bytes = 0
        self.uploaded_bytes = 0  # Outside any batch, since its last one.
        self.room = room  # For this many of them: less as handles run short, and 0 once lost.
        self.batch = 1  # The one that is being recorded.
        self.last_sent = 0
        self.released: list[Handle] = []  # Of values that were made here.
        self.borrowed: set[Handle] = set()  # Made elsewhere, and read by a pending op.
        self.awaits: dict[Lane, int] = {}  # The last batch of each lane that makes one of those.
        self.loops: dict[bytes, Loops] = {}  # Of the pending ops that hold any.
        self.lenders: set[Lane] = set()  # Made to send for this lane's sake, perhaps too often.

        self.uploads = TransferList()
        self.downloads = TransferList()
        self.failures: list[Failure] = []  # Not yet raised.

    @property
    def transfers(self) -> list[Transfer]:
        return self.uploads.under_way() + self.downloads.under_way()

    def add_loops(self, op: bytes, courses: tuple[Course, ...]) -> None:
        """Lets a wait watch and stop them. Hold the scheduler's lock until the op is appended."""
        self.loops[op] = Loops(courses, listener.callback)


class CurrentLane(threading.local):
    """Where the calling thread's ops go."""

    def __init__(self, default: Lane) -> None:
        self.lane = default
        self.outer: list[Lane] = []  # Where they went before each `with stream:` that it is in.


class Tracing(threading.local):
    """The innermost function that the calling thread is tracing."""

    trace: Trace | None = None


tracing = Tracing()
