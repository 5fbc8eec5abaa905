"""A dictionary that forgets."""

from collections.abc import Hashable
from typing import TypeVar

Item = TypeVar("Item")

MAX_CACHE_BYTES = 8 << 20
ENTRY_BYTES = 1 << 10  # About what Python spends on the objects of a small entry.


class Cache(dict[Hashable, Item]):
    """Starts afresh when it is full, so that a hit costs one look-up and no bookkeeping."""

    _bytes = 0

    def remember(self, key: Hashable, item: Item, parts: int) -> None:
        """`parts` counts the operands, results and listed numbers, with which the entry grows."""
        if self._bytes >= MAX_CACHE_BYTES:
            self.clear()
            self._bytes = 0
        self._bytes += ENTRY_BYTES + 64 * parts
        self[key] = item
