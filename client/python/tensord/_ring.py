"""A transfer's way through memory that is shared with a daemon on this machine."""

from __future__ import annotations

import contextlib
import mmap
import os
import socket
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._connection import Sink, Source

HEADER = "tensord-ring"
# Below this, setting one up takes longer than it saves.
LEAST_BYTES = 16 << 20
SLOT_BYTES = 1 << 20
# Then chunks take over, and their call finds out what has become of the daemon.
STALL_SECONDS = 2.0

# Is told of each piece's bytes, and says whether to go on.
Advance = Callable[[int], bool]


class BrokenRingError(Exception):
    """The transfer must go on in chunks."""


class OutOfReachError(BrokenRingError):
    """So must all others: the daemon is in another network namespace, or behind a tunnel."""


def send(offer: str, data: Source, start: int, advance: Advance) -> None:
    with _joined(offer) as ring:
        pieces = range(start, len(data), SLOT_BYTES)
        for index in range(len(pieces) + ring.slots):
            if index >= ring.slots:
                ring.await_bell()
            if index < len(pieces):
                piece = data[pieces[index] : pieces[index] + SLOT_BYTES]
                ring.slot(index, len(piece))[:] = piece
                ring.ring_bell()
                if not advance(len(piece)):
                    raise BrokenRingError


def receive(offer: str, into: Sink, start: int, advance: Advance) -> None:
    """The bytes are good only if the call then succeeds."""
    with _joined(offer) as ring:
        for index, at in enumerate(range(start, len(into), SLOT_BYTES)):
            ring.await_bell()
            piece = ring.slot(index, min(SLOT_BYTES, len(into) - at))
            into[at : at + len(piece)] = piece
            ring.ring_bell()
            if not advance(len(piece)):
                raise BrokenRingError


class _Ring:
    def __init__(self, bells: socket.socket, memory: mmap.mmap) -> None:
        self._bells, self._memory = bells, memoryview(memory)
        self.slots = len(memory) // SLOT_BYTES

    def slot(self, index: int, size: int) -> memoryview:
        start = index % self.slots * SLOT_BYTES
        return self._memory[start : start + size]

    def await_bell(self) -> None:
        with contextlib.suppress(OSError):
            if self._bells.recv(1):
                return
        raise BrokenRingError

    def ring_bell(self) -> None:
        try:
            self._bells.sendall(b"\0", socket.MSG_NOSIGNAL)
        except OSError:
            raise BrokenRingError from None


@contextlib.contextmanager
def _joined(offer: str) -> Iterator[_Ring]:
    with contextlib.ExitStack() as opened:
        try:
            name, ticket, proof = offer.encode().split()
            bells = opened.enter_context(socket.socket(socket.AF_UNIX))
            bells.settimeout(STALL_SECONDS)
            bells.connect(b"\0tensord-" + name)
            bells.sendall(ticket, socket.MSG_NOSIGNAL)
            shown, descriptors, _, _ = socket.recv_fds(bells, len(proof), 1)
            for descriptor in descriptors:
                opened.callback(os.close, descriptor)
            if shown != proof or not descriptors:
                raise BrokenRingError
            memory = mmap.mmap(descriptors[0], 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        except (TimeoutError, ConnectionResetError):
            raise BrokenRingError from None
        except OSError:
            raise OutOfReachError from None
        yield _Ring(bells, memory)
