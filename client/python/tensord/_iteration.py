"""Iterates over a vector, so that `for v in x: float(v)` does not cost a round trip an element."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _array
from ._dtypes import Scalar

if TYPE_CHECKING:
    from ._array import Array

FIRST_BLOCK = 1 << 10
LARGEST_BLOCK = 1 << 16


class _Block:
    """A copy of some elements, downloaded whole when the first is read."""

    def __init__(self, elements: Array) -> None:
        self.elements = elements.copy()
        self._numbers: list[Scalar] = []

    def item(self, index: int) -> Scalar:
        self._numbers = self._numbers or self.elements.tolist()
        return self._numbers[index]


def elements(x: Array) -> Iterator[Array]:
    """Each is a copy of the element as it is when its turn comes, as in NumPy."""
    position, size = 0, FIRST_BLOCK
    while position < len(x):
        version = x._stored.handle
        block = _Block(x[position : position + size])
        size = min(8 * size, LARGEST_BLOCK)
        for index in range(len(block.elements)):
            element = _array.apply("gather", (block.elements, index))
            element._stored.item = functools.partial(block.item, index)
            position += 1
            yield element
            if x._stored.handle != version:  # The loop writes to x, and may do so every time.
                size = 1
                break
