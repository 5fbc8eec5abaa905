"""The batch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._array import Array
from .._devices import Device
from .._dtypes import UNKNOWN
from .._errors import InvalidTypeError
from .._tree import Node
from . import _layout
from ._layout import Kind

Plain: TypeAlias = Mapping[str, Any] | Sequence[Any] | NDArray[Any]
IntLike: TypeAlias = "Batch | int | np.integer[Any]"
VecLike: TypeAlias = "Batch | Plain"
BatchLike: TypeAlias = "Batch | Plain | int | np.integer[Any]"


class Batch(Node):
    """Items of one kind on the daemon, any of which may have failed. It never changes.

    Make one with `from_json` or `from_tensor`. It is a tree, so it can pass through `compile` and
    be a loop's state.
    """

    def __init__(self, kind: Kind, rows: Array) -> None:
        self._kind = kind
        self._rows = rows

    @property
    def kind(self) -> Kind:
        return self._kind

    @property
    def device(self) -> Device:
        return self._rows.device

    @property
    def ok(self) -> Array:
        """Booleans: the items that have not failed."""
        return _tensors.ok(self)

    def to_json(self) -> list[Any]:
        """Runs the work, and gives the items as `from_json` takes them."""
        return _fetch.fetch(self)[0]

    def to_tensor(self, fill: int = -1, shape: Sequence[int] | None = None) -> Array:
        """int32 [n] for ints and [n, 2] for vecs, and for the rest int8 [n, height, width].

        That has each box at its top left, in `shape` or else the least that holds all. Failed
        items, and places with no cell, get `fill`.
        """
        return _tensors.to_tensor(self, fill, shape)

    def to_device(self, device: str, /) -> Batch:
        return _tensors.to_device(self, device)

    def __len__(self) -> int:
        """Waits, once, if that depends on data."""
        return len(self._rows)

    def __getitem__(self, key: slice | Array | IntLike | Sequence[int] | NDArray[Any]) -> Batch:
        """A batch of the items at a position, a slice, several positions or a mask."""
        return _selection.index(self, key)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> NoReturn:
        raise InvalidTypeError(
            "a batch is neither true nor false; use grid.branch, or read .ok or .to_json()"
        )

    def __eq__(self, other: object) -> bool:
        if other is None or isinstance(other, str):
            return False
        raise InvalidTypeError("== cannot compare a batch's items; use grid.equal, or .to_json()")

    __hash__ = object.__hash__

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise InvalidTypeError("a batch is no array; use .to_tensor() or .to_json()")

    def __repr__(self) -> str:
        count = "?" if (side := self._rows._type.shape[0]) == UNKNOWN else side
        return f"<tensord.grid.Batch: {count} of the kind {self._kind} on {self.device}>"

    @property
    def _count(self) -> int:
        return self._rows._stored.type.shape[0]

    @property
    def _room(self) -> int:
        return _layout.room_of(self._kind, self._rows._stored.type.shape[1])


from . import _fetch, _selection, _tensors  # noqa: E402 (They need the class.)
