"""The room of an op's results, as the daemon works it out in server/ops/grid/operations.cc."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._dtypes import UNKNOWN
from .._errors import InvalidValueError
from ._layout import MAX_AREA, Kind, room_for

# The daemon measures what is needed only where the worst case would be above both.
_SMALL_ROOM = 4096
_LITTLE_MEMORY = 2 << 20


class Extent(NamedTuple):
    """What is known of an operand before anything runs."""

    kind: Kind
    items: int = 1
    room: int = 0
    number: tuple[int, int] | None = None  # Of a literal.


def common_count(op: str, counts: Sequence[int]) -> int:
    known = list(dict.fromkeys(one for one in counts if one not in (1, UNKNOWN)))
    if len(known) > 1:
        raise InvalidValueError(
            f"{op}: cannot pair a batch of {known[0]} items with one of {known[1]}"
        )
    return known[0] if known else UNKNOWN if UNKNOWN in counts else 1


def greatest(rooms: Sequence[int]) -> int:
    return UNKNOWN if UNKNOWN in rooms else max(rooms)


def of_result(
    op: str, operands: Sequence[Extent], count: int, capacity: int | None, in_program: bool
) -> int:
    cells = _growth(op, operands)
    if cells is None:
        if op == "branch":
            return greatest([one.room for one in operands[1:]])
        return operands[1 if op in ("subgrid", "recolor") else 0].room
    if cells == UNKNOWN:
        return UNKNOWN
    room = room_for(cells)
    if capacity is not None:
        return min(room, room_for(capacity))
    is_little = count != UNKNOWN and count * room <= _LITTLE_MEMORY
    return room if in_program or is_little or room <= _SMALL_ROOM else UNKNOWN


def _growth(op: str, operands: Sequence[Extent]) -> int | None:
    """The cells that a result may need, for an op that can outgrow its operands."""
    first, last = operands[0], operands[-1]
    match op, last.number:
        case "hconcat" | "vconcat", _:
            return UNKNOWN if UNKNOWN in (first.room, last.room) else first.room + last.room
        case "upscale", (int(factor), _):
            return UNKNOWN if first.room == UNKNOWN else first.room * max(factor, 0) ** 2
        case "canvas", (int(height), int(width)):
            return max(height, 0) * max(width, 0)
        case "upscale" | "canvas" | "combine" | "collect", _:
            return MAX_AREA
    return None
