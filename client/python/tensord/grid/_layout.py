"""How an item lies in a row of int32. kernels/grid/item.h is the daemon's side of this."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from .._dtypes import UNKNOWN, TensorType, int32, tensor_type

Kind: TypeAlias = Literal["int", "vec", "grid", "cells", "obj", "objs"]

KINDS: tuple[Kind, ...] = get_args(Kind)
NUMBERS = KINDS[:2]
FIGURES = KINDS[2:]
CODES = {kind: code for code, kind in enumerate(KINDS, 1)}  # A failed item has 0.

COLORS = 10
ABSENT = -1  # Where a patch's box has no cell.
MAX_SIDE = 256
MAX_AREA = MAX_SIDE**2
ROOM_STEP = 128

HEADER = np.dtype(
    [("tag", "<u4"), ("height", "<u2"), ("width", "<u2"), ("row", "<i4"), ("column", "<i4")]
)
COUNT_SHIFT = 8  # A tag is the kind's code, under the number of a set's members.
LABEL = np.dtype("<u2")


def room_for(cells: int) -> int:
    return -(-min(max(cells, 0), MAX_AREA) // ROOM_STEP) * ROOM_STEP


def label_offset(area: int) -> int:
    """In bytes, from the first cell."""
    return -(-area // 4) * 4


def row_words(kind: Kind, room: int) -> int:
    if kind in NUMBERS:
        return 4 * CODES[kind]
    return UNKNOWN if room == UNKNOWN else 4 * CODES[kind] + _cell_bytes(kind) * room // 4


def room_of(kind: Kind, words: int) -> int:
    return UNKNOWN if words == UNKNOWN else (words - 4 * CODES[kind]) * 4 // _cell_bytes(kind)


def rows_type(kind: Kind, count: int, room: int, device: str) -> TensorType:
    return tensor_type(int32, (count, row_words(kind, room)), device)


def _cell_bytes(kind: Kind) -> int:
    return 1 + LABEL.itemsize if kind == "objs" else 1
