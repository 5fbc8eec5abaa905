"""Makes batches from plain values and from tensors, and tensors from batches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._array import Array, ArrayLike, as_array
from .._attributes import as_choice, as_int, as_ints
from .._dtypes import UNKNOWN, DType, bool_, fits, int8, int32, tensor_type
from .._errors import Error, InvalidTypeError, InvalidValueError
from .._session import Session, recorder_of
from . import _encoding, _layout
from ._batch import Batch, BatchLike
from ._layout import KINDS, MAX_SIDE, NUMBERS, Kind
from ._recording import Home
from ._signatures import Parameter

__all__ = ["from_json", "from_tensor", "labels"]


def from_json(
    values: Iterable[Any],
    /,
    kind: Kind | None = None,
    *,
    device: str | None = None,
    session: Session | None = None,
) -> Batch:
    """A batch with an item for each value, and a failed one for None. It takes one upload.

    A value is an int, or a dict such as `{"grid": rows}` or `{"obj": [[row, column, colour]]}`.
    The dict may be left off a grid, and off any value if `kind` is given.
    """
    if kind is not None:
        as_choice(KINDS, "from_json: kind", kind)
    is_iterable = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    if not is_iterable or isinstance(values, (Mapping, str, bytes, Array, Batch)):
        raise InvalidTypeError(f"from_json takes a list of values, not {_encoding.shown(values)}")
    try:
        kind, items = _encoding.parse_all(values, kind)
    except Error as error:
        raise type(error)(f"from_json: {error}") from None
    recorder = recorder_of(session)
    return Home(recorder, recorder.devices.resolve(device)).upload(kind, items)


def from_tensor(x: ArrayLike, /, sizes: ArrayLike | None = None) -> Batch:
    """A batch of int from [n], of vec from [n, 2], or of grid from [n, height, width].

    With `sizes`, [n, 2], each grid is that much of its top left, or has failed if its size is
    (-1, -1). A bad colour or size raises when a result is read.
    """
    x = as_array(x, sizes)
    operands = [x] if sizes is None else [x, as_array(sizes, x)]
    home = Home.of("from_tensor", operands)
    for name, one, allowed in zip(("x", "sizes"), operands, ("biu", "iu"), strict=False):
        if one.dtype.kind not in allowed:
            raise InvalidTypeError(f"from_tensor: {name} must be integers, but got {one._type}")
    kind: Kind
    match x._type.shape:
        case (count,) if sizes is None:
            kind, room = "int", 0
        case (count, side) if sizes is None and side in (2, UNKNOWN):
            kind, room = "vec", 0
        case (count, height, width):
            kind, room = "grid", _room_of_grids(x, height, width)
        case _:
            raise InvalidValueError(
                "from_tensor: takes grids [n,height,width], or with no sizes ints [n] or vecs "
                f"[n,2], but got {x._type}"
            )
    given = operands[-1]._type
    if sizes is not None and given.is_known and count != UNKNOWN and given.shape != (count, 2):
        raise InvalidValueError(f"from_tensor: sizes must be [{count},2], but got {given}")
    rows = _layout.rows_type(kind, count, room, home.device)
    return Batch(kind, *home.record("grid_from_tensor", operands, rows))


def labels(s: BatchLike, /, fill: int = -1, shape: Sequence[int] | None = None) -> Array:
    """As `s.to_tensor`, with the int32 number of each cell's member in place of its colour."""
    sets = Home.of("labels", [s]).batch(Parameter("labels", "s", ["objs"]), s)
    return _boxes("labels", sets, int32, fill, shape)


def to_tensor(x: Batch, fill: int, shape: Sequence[int] | None) -> Array:
    if x.kind not in NUMBERS:
        return _boxes("to_tensor", x, int8, fill, shape)
    if shape is not None:
        raise InvalidValueError(f"to_tensor: a batch of {x.kind} takes no shape")
    sides = () if x.kind == "int" else (2,)
    return _tensor("to_tensor", x, int32, sides, fill=_fill("to_tensor", fill, int32))


def ok(x: Batch) -> Array:
    return _tensor("ok", x, bool_, ())


def to_device(x: Batch, device: str) -> Batch:
    return Batch(x.kind, x._rows.to_device(device))


def _room_of_grids(x: Array, height: int, width: int) -> int:
    if any(side == 0 or side > MAX_SIDE for side in (height, width)):
        raise InvalidValueError(
            f"from_tensor: a grid's sides must be from 1 to {MAX_SIDE}, but got {x._type}"
        )
    return UNKNOWN if UNKNOWN in (height, width) else _layout.room_for(height * width)


def _fill(op: str, given: int, dtype: DType) -> int:
    if not fits(fill := as_int(f"{op}: fill", given), dtype):
        raise InvalidValueError(f"{op}: fill must fit in {dtype}, but got {fill}")
    return fill


def _boxes(op: str, x: Batch, dtype: DType, fill: int, shape: Sequence[int] | None) -> Array:
    frame = None if shape is None else as_ints(f"{op}: shape", shape)
    if frame is not None and (len(frame) != 2 or min(frame) < 0):
        raise InvalidValueError(f"{op}: shape must be a height and a width, but got {frame}")
    sides = frame or (UNKNOWN, UNKNOWN)
    return _tensor(op, x, dtype, sides, fill=_fill(op, fill, dtype), shape=frame)


def _tensor(op: str, x: Batch, dtype: DType, sides: Sequence[int], **attributes: Any) -> Array:
    home = Home.of(op, [x])
    result = tensor_type(dtype, (x._count, *sides), home.device)
    return home.record(f"grid_{op}", [x], result, **attributes)[0]
