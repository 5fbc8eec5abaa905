"""The ops that move items between batches."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._array import Array
from .._dtypes import UNKNOWN
from .._errors import InvalidIndexError, InvalidTypeError, InvalidValueError
from . import _encoding, _layout, _ops, _room, _tensors
from ._batch import Batch, BatchLike, IntLike
from ._encoding import Item
from ._layout import FIGURES, KINDS, Kind
from ._recording import Home, as_capacity
from ._signatures import Parameter

__all__ = ["Explosion", "compact", "concat", "explode", "mapply", "take"]

_T = TypeVar("_T")

# With the outputs of a match, this many stay under the daemon's limit for one op.
_MAX_OPERANDS = 4000


def take(x: BatchLike, positions: IntLike, /) -> Batch:
    """The items of x at these positions; from the end, if negative. One out of range fails."""
    home = Home.of("take", [x, positions])
    x = home.batch(Parameter("take", "x", KINDS), x)
    positions = home.batch(Parameter("take", "positions", ["int"]), positions)
    return _recorded(home, "take", [x, positions], x.kind, positions._count, x._room)


def concat(*batches: BatchLike) -> Batch:
    """The items of all the batches, which are of one kind, in order."""
    if not batches:
        raise InvalidValueError("concat: needs at least one batch")
    home = Home.of("concat", batches)
    parts: list[Batch] = []
    for place, given in enumerate(batches):
        kinds = [parts[0].kind] if parts else KINDS
        parts.append(home.batch(Parameter("concat", f"batch {place}", kinds), given))
    while len(parts) > 1:
        parts = [_joined(home, group) for group in groups_of(parts)]
    return parts[0]


def compact(x: BatchLike, /) -> Batch:
    """x, with no more capacity than its largest item needs."""
    home = Home.of("compact", [x])
    x = home.batch(Parameter("compact", "x", KINDS), x)
    return _recorded(home, "compact", [x], x.kind, x._count, UNKNOWN) if x.kind in FIGURES else x


@dataclasses.dataclass(frozen=True, eq=False)
class Explosion:
    """What `explode` gives."""

    sets: Batch
    members: Batch  # An obj for each member of each set, in order.
    owners: Batch  # For each member, the position of its set.

    def spread(self, x: BatchLike, /) -> Batch:
        """For each member, the item of x that belongs to its set. A single item serves all."""
        x = Home.of("spread", [self.sets, x]).batch(Parameter("spread", "x", KINDS), x)
        if x._count == 1:
            return x
        if UNKNOWN in (x._count, self.sets._count):
            # An op on both has the daemon check the counts, or repeat a single item.
            x = _ops.branch(_ops.size(self.sets), x, x)
        elif x._count != self.sets._count:
            raise InvalidValueError(
                f"spread: x has {x._count} items, but there are {self.sets._count} sets"
            )
        return take(x, self.owners)

    def collect(self, patches: BatchLike, /, *, capacity: int | None = None) -> Batch:
        """For each set, the union of the patches that stand for its members.

        It fails where the set or any of those has.
        """
        home = Home.of("collect", [self.sets, patches])
        patches = home.batch(Parameter("collect", "patches", ["cells", "obj"]), patches)
        count, capacity = self.sets._count, as_capacity("collect", capacity)
        in_program = home.recorder.current.lane.is_trace
        room = _room.of_result("collect", [_room.Extent("objs")], count, capacity, in_program)
        operands = [patches, self.sets]
        return _recorded(home, "collect", operands, patches.kind, count, room, capacity=capacity)


def explode(s: BatchLike, /) -> Explosion:
    """The members of all the sets as one batch, and the way back. A failed set has none."""
    home = Home.of("explode", [s])
    sets = home.batch(Parameter("explode", "s", ["objs"]), s)
    members, owners = home.record(
        "grid_explode",
        [sets],
        _layout.rows_type("obj", UNKNOWN, UNKNOWN, home.device),
        _layout.rows_type("int", UNKNOWN, 0, home.device),
    )
    return Explosion(sets, Batch("obj", members), Batch("int", owners))


def mapply(
    f: Callable[..., BatchLike], s: BatchLike, /, *per_grid: BatchLike, capacity: int | None = None
) -> Batch:
    """For each set, the union of `f(member, *per_grid)` over its members. It calls f once."""
    if not callable(f):
        raise InvalidTypeError(f"mapply: f must be a function, but got {_encoding.shown(f)}")
    parts = explode(s)
    return parts.collect(f(parts.members, *map(parts.spread, per_grid)), capacity=capacity)


def index(x: Batch, key: Any) -> Batch:
    """Host positions are checked here, unless the count depends on data. A run uploads nothing."""
    if isinstance(key, Batch):
        return take(x, key)
    if isinstance(key, Array):
        if key.ndim == 1 and key.dtype.kind == "b":
            return Batch(x.kind, x._rows[key])
        if key.ndim > 1 or key.dtype.kind not in "iu":
            raise InvalidIndexError(f"{key._type} cannot index a batch")
        return take(x, _tensors.from_tensor(key if key.ndim else key[None]))
    home = Home.of("indexing", [x])
    if _encoding.is_int(key) and x._count == UNKNOWN:
        return take(x, key)
    positions = positions_of(key, len(x))
    if len(positions) and x._room != UNKNOWN and (np.diff(positions % len(x)) == 1).all():
        rows = _layout.rows_type(x.kind, len(positions), x._room, home.device)
        corner = int(positions[0]) % len(x), 0
        return Batch(x.kind, *home.record("slice", [x, *corner], rows, sizes=rows.shape))
    return take(x, home.upload("int", [Item("int", one, one) for one in positions.tolist()]))


def positions_of(key: Any, count: int) -> NDArray[np.intp]:
    """For an int, a slice, ints or a mask."""
    try:
        if isinstance(key, slice):
            return np.arange(*key.indices(count))
        given = np.atleast_1d(key)
    except (TypeError, ValueError) as error:
        raise InvalidIndexError(f"{_encoding.shown(key)} cannot be an index: {error}") from None
    if given.dtype.kind == "b" and np.ndim(key) == 1:
        if len(given) != count:
            raise InvalidIndexError(f"a mask of {len(given)} cannot index {count} items")
        return np.flatnonzero(given)
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        raise InvalidIndexError(
            f"an index is an int, a slice, ints or a mask, but got {_encoding.shown(key)}"
        )
    for stray in given[(given < -count) | (given >= count)][:1]:
        raise InvalidIndexError(f"the index {stray} is out of range for {count} items")
    return given.astype(np.intp)


def groups_of(parts: Sequence[_T]) -> Iterator[Sequence[_T]]:
    return (parts[first : first + _MAX_OPERANDS] for first in range(0, len(parts), _MAX_OPERANDS))


def _joined(home: Home, parts: Sequence[Batch]) -> Batch:
    counts = [one._count for one in parts]
    count = UNKNOWN if UNKNOWN in counts else sum(counts)
    room = _room.greatest([one._room for one in parts])
    return _recorded(home, "concat", parts, parts[0].kind, count, room)


def _recorded(
    home: Home, op: str, operands: Sequence[Batch], kind: Kind, count: int, room: int, **given: Any
) -> Batch:
    rows = _layout.rows_type(kind, count, room, home.device)
    return Batch(kind, *home.record(f"grid_{op}", operands, rows, **given))
