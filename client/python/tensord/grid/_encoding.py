"""Checks plain values, and lays them out as rows."""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import Error, InvalidTypeError, InvalidValueError, ResourceExhaustedError
from . import _layout
from ._layout import ABSENT, COLORS, KINDS, MAX_SIDE, Kind

_SEQUENCES = (list, tuple, np.ndarray)
_COLOR_BYTES = bytes(range(COLORS))


class Item(NamedTuple):
    kind: Kind
    row: int = 0  # Or a number's first part.
    column: int = 0
    height: int = 0
    width: int = 0
    members: int = 0
    body: bytes = b""


def is_int(given: object) -> bool:
    return _is_int_type(type(given))


def is_sequence(given: object) -> bool:
    return isinstance(given, _SEQUENCES) and getattr(given, "ndim", 1) > 0


def is_pair(given: Any) -> bool:
    """Whether it could only be meant as a vec."""
    return is_sequence(given) and len(given) == 2 and not any(map(is_sequence, given))


def is_exact_pair(given: Any) -> bool:
    """Whether it is a vec that can be a cache's key, where 1.0 and True would pass for 1."""
    return type(given) is tuple and len(given) == 2 and type(given[0]) is type(given[1]) is int


def shown(given: object) -> str:
    """With no wait for the daemon, which an Array's repr would be."""
    if hasattr(given, "_recorder"):
        return "a tensord array (from_tensor makes a batch of one)"
    if hasattr(given, "_kind"):
        return "a batch"
    return reprlib.repr(given.tolist() if isinstance(given, np.generic) else given)


def parse(value: Any, kind: Kind | None = None) -> Item:
    """A value that does not name its kind is of this one, or else an int or a grid."""
    if isinstance(value, dict):
        if len(value) != 1 or (kind := next(iter(value))) not in KINDS:
            raise InvalidValueError(
                f"a dict must have one key, of {', '.join(KINDS)}, but has {shown(list(value))}"
            )
        value = value[kind]
    elif is_int(value):
        kind = "int"
    elif kind is None and not is_sequence(value):
        raise InvalidTypeError(
            f"expected an int, a list of rows or a dict such as {{'obj': [...]}}, "
            f"but got {shown(value)}"
        )
    match kind:
        case "int":
            return Item("int", number := _number(value), number)
        case "vec":
            if not is_pair(value):
                raise InvalidValueError(f"a vec is [row, column], but got {shown(value)}")
            return Item("vec", _number(value[0]), _number(value[1]))
        case "grid" | None:
            return parse_grid(value)
        case "objs":
            members = [_collection("a member", one) for one in _collection("an objs", value)]
            return _patch("objs", list(chain.from_iterable(members)), list(map(len, members)))
        case _:
            return _patch(kind, _collection(f"a {kind} value", value))


def parse_grid(rows: Any) -> Item:
    if not is_sequence(rows):
        raise InvalidTypeError(f"a grid is a list of rows, but got {shown(rows)}")
    _check_side(height := len(rows), "rows")
    if not ({list, tuple}.issuperset(map(type, rows)) or all(map(is_sequence, rows))):
        stray = next(row for row in rows if not is_sequence(row))
        raise InvalidTypeError(
            f"a grid is a list of rows, but this has {shown(stray)} for a row "
            "(one grid makes a batch as [rows], and a vec is {'vec': [row, column]})"
        )
    width = len(rows[0])
    if len(set(map(len, rows))) > 1:
        odd = next(place for place, row in enumerate(rows) if len(row) != width)
        raise InvalidValueError(
            f"the grid is ragged: row 0 has {width} cells, and row {odd} has {len(rows[odd])}"
        )
    _check_side(width, "columns")
    cells = list(chain.from_iterable(rows.tolist() if isinstance(rows, np.ndarray) else rows))
    body = _color_bytes(cells)
    if body is None:
        place = next(place for place, one in enumerate(cells) if _color_bytes([one]) is None)
        raise _bad_color(cells[place], *divmod(place, width))
    return Item("grid", 0, 0, height, width, 0, body)


def parse_all(values: Iterable[Any], kind: Kind | None) -> tuple[Kind, list[Item | None]]:
    """With nothing to tell by, the kind is grid."""
    items: list[Item | None] = []
    common, source = kind, "the batch"
    for place, value in enumerate(values):
        try:
            item = None if value is None else parse(value, kind)
        except Error as error:
            raise type(error)(f"item {place}: {error}") from None
        if item and common is None:
            common, source = item.kind, f"item {place}"
        elif item and item.kind != common:
            raise InvalidTypeError(
                f"item {place} is of the kind {item.kind}, but {source} is of the kind {common}"
            )
        items.append(item)
    return common or "grid", items


def rows_of(kind: Kind, items: Sequence[Item | None]) -> NDArray[np.int32]:
    room = _layout.room_for(max((one.height * one.width for one in items if one), default=0))
    words, start = _layout.row_words(kind, room), _layout.HEADER.itemsize
    try:
        rows = np.zeros((len(items), words), "<i4")
    except MemoryError:
        raise ResourceExhaustedError(
            f"this process has no memory for {len(items)} items with room for {room} cells each"
        ) from None
    code = _layout.CODES[kind]
    rows.view(np.uint8)[:, :start].view(_layout.HEADER)[:, 0] = [
        (code | one.members << _layout.COUNT_SHIFT, one.height, one.width, one.row, one.column)
        if one
        else (0, 0, 0, 0, 0)
        for one in items
    ]
    memory = rows.reshape(-1).view(np.uint8).data
    for first, one in zip(range(start, rows.nbytes + start, 4 * words), items, strict=True):
        if one and one.body:
            memory[first : first + len(one.body)] = one.body
    return rows


def _is_int_type(cls: type) -> bool:
    return cls is int or (issubclass(cls, (int, np.integer)) and cls is not bool)


def _number(given: Any) -> int:
    if not is_int(given):
        raise InvalidTypeError(f"expected an int, but got {shown(given)}")
    if not -(2**31) <= (number := int(given)) < 2**31:
        raise InvalidValueError(f"{_digits(number)} does not fit in 32 bits")
    return number


def _digits(number: int) -> str:
    """Python refuses to print a very long one."""
    return str(number) if abs(number) < 10**30 else f"a number of {number.bit_length()} bits"


def _check_side(side: int, name: str) -> None:
    if not 1 <= side <= MAX_SIDE:
        raise InvalidValueError(f"a grid needs 1 to {MAX_SIDE} {name}, but has {side}")


def _color_bytes(cells: list[Any]) -> bytes | None:
    """None unless all are colours."""
    if not all(map(_is_int_type, set(map(type, cells)))):
        return None
    try:
        body = bytes(cells)
    except ValueError:
        return None
    return None if body.translate(None, _COLOR_BYTES) else body


def _bad_color(given: Any, row: int, column: int) -> Error:
    error = InvalidValueError if is_int(given) else InvalidTypeError
    return error(
        f"the colour at ({row}, {column}) must be an int from 0 to 9, "
        f"but is {_digits(int(given)) if is_int(given) else shown(given)}"
    )


def _collection(name: str, given: Any) -> Collection[Any]:
    if is_sequence(given) or isinstance(given, (set, frozenset)):
        return given.tolist() if isinstance(given, np.ndarray) else given  # type: ignore[no-any-return]
    raise InvalidTypeError(f"{name} must be a list, but is {shown(given)}")


def _columns(cells: Collection[Any], width: int) -> NDArray[np.int64]:
    """The rows and columns of the cells, and then their colours if the width is 3."""
    are_lists = {list, tuple}.issuperset(map(type, cells)) or all(map(is_sequence, cells))
    if not are_lists or set(map(len, cells)) != {width}:
        stray = next(one for one in cells if not is_sequence(one) or len(one) != width)
        form = "[row, column]" if width == 2 else "[row, column, colour]"
        raise InvalidValueError(f"a cell must be {form}, but one is {shown(stray)}")
    flat = list(chain.from_iterable(cells))
    coordinates = flat[0::width] + flat[1::width]
    if not all(map(_is_int_type, set(map(type, coordinates)))):
        stray = next(one for one in coordinates if not is_int(one))
        raise InvalidTypeError(f"a coordinate must be an int, but one is {shown(stray)}")
    for extreme in int(min(coordinates)), int(max(coordinates)):
        if not -(2**15) <= extreme < 2**15:
            raise InvalidValueError(f"the coordinate {_digits(extreme)} does not fit in 16 bits")
    if width == 3 and _color_bytes(flat[2::3]) is None:
        row, column, color = next(one for one in cells if _color_bytes([one[2]]) is None)
        raise _bad_color(color, row, column)
    return np.array(flat, np.int64).reshape(-1, width).T


def _patch(kind: Kind, cells: Collection[Any], sizes: Sequence[int] = ()) -> Item:
    """Or a set, whose members have so many of the cells in turn."""
    if 0 in sizes:
        raise InvalidValueError(f"member {sizes.index(0)} is empty")
    if not cells:
        return Item(kind)
    rows, columns, *colors = _columns(cells, 2 if kind == "cells" else 3)
    top, left = int(rows.min()), int(columns.min())
    height, width = int(rows.max()) - top + 1, int(columns.max()) - left + 1
    if max(height, width) > MAX_SIDE:
        raise InvalidValueError(f"its box is {height} by {width}; the limit is {MAX_SIDE} a side")
    places = (rows - top) * width + (columns - left)

    def drawn(values: Any, background: NDArray[Any], clash: str) -> NDArray[Any]:
        background[places] = values
        for lost in np.flatnonzero(background[places] != values)[:1]:
            first, second = sorted((values[lost], background[places[lost]]))
            position = f"({rows[lost]}, {columns[lost]})"
            raise InvalidValueError(f"{clash} {first} and {second} are both at {position}")
        return background

    labels = b""
    if sizes:
        members = np.repeat(np.arange(len(sizes)), sizes)
        plane = drawn(members, np.zeros(height * width, np.int64), "members")
        firsts = np.minimum.reduceat(places, np.cumsum(sizes) - sizes)
        plane[places] = firsts.argsort().argsort()[members]
        labels = plane.astype(_layout.LABEL).tobytes()
    body = drawn(colors[0] if colors else 0, np.full(height * width, ABSENT, np.int8), "colours")
    padded = body.tobytes().ljust(_layout.label_offset(len(body)), b"\0")
    return Item(kind, top, left, height, width, len(sizes), padded + labels)
