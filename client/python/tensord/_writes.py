"""Writes to an array: each records the update that gives its base a next value."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _array, _host, _indexing, _operands, _shapes, _wire
from ._devices import common_device
from ._dtypes import UNKNOWN, Shape, fits, int64
from ._errors import IntegerOverflowError, InvalidTypeError, InvalidValueError
from ._lane import Operand, Value, tracing
from ._views import View, reshaped, write_element

if TYPE_CHECKING:
    from ._array import Array, ArrayLike
    from ._indexing import Picks

_KINDS = "buifc"  # A result may be cast within a kind, or to a later one.
# Storing an element at a position of its own costs about as much as this many in a region.
_SCATTER_COST = 4


def write(x: Array, key: Any, source: ArrayLike, /) -> None:
    recorder = x._recorder
    recorder.make_room()
    if type(source) in (int, float) and (position := _indexing.element_of(x, key)):
        number = _number_for(x, source)
        with recorder.scheduler.lock:
            x._base._value = write_element(x._stored, number, position)
        return
    target, picks = _indexing.select(x, key)
    if picks is not None:
        _store(target, _assignable(target, source, picks.shape), picks)
        row = (trace := tracing.trace) and trace.rows.get(id(source))
        if trace and row and row.base is x._base:  # As at the end of `x[i] += 1`.
            trace.rows[id(source)] = row._replace(value=row.copy._stored)
    elif not _is_same_view(source, target):  # As at the end of `x[1:] += 1`.
        _store(target, _assignable(target, source, target.shape))


def update(name: str, x: Array, compute: Callable[[], Array]) -> None:
    """Stores in x what `compute` makes of it, as one step among threads.

    Computing may wait, so it takes no lock, and starts again if another write came between.
    """
    while True:
        version = x._stored.handle
        if store_result(name, x, compute(), version):
            return


def store_result(
    name: str, x: Array, result: Array, version: _wire.Handle | None = None, advice: str = ""
) -> bool:
    """Stores in x what the op `name` gave, if that has x's shape and no later kind of dtype."""
    value, type = result._read(), x._type
    narrows = _KINDS.index(value.type.dtype.kind) > _KINDS.index(type.dtype.kind)
    if narrows or not _shapes.agree(value.type.shape, type.shape):
        error = InvalidTypeError if narrows else InvalidValueError
        raise error(f"{name}: cannot store {value.type} in {type}{advice}")
    if x._value is not None and not type.is_known:
        # Unlike a slice, a scatter with no indices needs no sizes.
        return _store(x, value, _indexing.Picks(0, [], False, type.shape), version)
    return _store(x, _assignable(x, result, x.shape), None, version)


def _is_same_view(source: object, target: Array) -> bool:
    if not isinstance(source, _array.Array) or source._value is not None:
        return False
    ours, theirs = target._link, source._link
    is_same = ours.base is theirs.base and (ours.view, ours.part) == (theirs.view, theirs.part)
    return is_same and not ours.view.read_only


def _assignable(x: Array, source: ArrayLike, shape: Shape) -> Operand:
    """`source`, checked to fit entries of x that have `shape`."""
    recorder = x._recorder
    if isinstance(source, (list, tuple, range)):
        operand: Operand = _host.upload(recorder, source, x._type.device, x.dtype)
    elif isinstance(source, (float, np.floating)) and x.dtype.kind in "iu":
        operand = float(source)
    else:
        (operand,) = _operands.convert(recorder, (source,), (x,))
    is_complex = operand.type.dtype.kind == "c" if isinstance(operand, Value) else False
    if (is_complex or type(operand) is complex) and x.dtype.kind not in "bc":
        raise InvalidTypeError(f"cannot write complex numbers to {x._type}; take a part first")
    if not isinstance(operand, Value):
        return _number_for(x, operand)

    given = operand.type.shape
    # Reshapes align it with its target, and one finds a single unknown side, if no other is 0.
    if len(given) > len(shape) or given.count(UNKNOWN) > 1 or 0 in given + shape:
        recorder.scheduler.measure([operand])
        given = operand.type.shape
    while len(given) > len(shape) and given[0] == 1:
        given = given[1:]
    _shapes.broadcast_to(given, shape)
    return reshaped(operand, given)


def _number_for(x: Array, number: Any) -> Operand:
    """As in NumPy, an integer dtype takes only a number that it can hold, once truncated."""
    dtype = x._type.dtype
    if dtype.kind not in "iu":
        return number if type(number) is float else _operands.convert(x._recorder, [number], [x])[0]
    if number != number:
        raise InvalidValueError(f"cannot write NaN to {x._type}")
    if abs(number) == math.inf or not fits(whole := int(number), dtype):
        raise IntegerOverflowError(f"{reprlib.repr(number)} does not fit in {dtype}")
    return whole


def _store(
    x: Array, operand: Operand, picks: Picks | None = None, version: _wire.Handle | None = None
) -> bool:
    """False, with nothing stored, if `version` is no longer the handle of the base's value."""
    base, lock = x._base, x._recorder.scheduler.lock
    operand = _beside(x, operand)
    if picks is not None:
        picks = picks._replace(indices=[_beside(x, one) for one in picks.indices])
    if x._value is not None and picks is not None:
        with lock:
            if is_current := version in (None, base._stored.handle):
                base._value = picks.write(base._stored, operand, replace=True)
        return is_current
    view = x._as_view()
    if view.read_only:
        raise InvalidValueError(
            "cannot write to a read-only view, such as a broadcast array or a diagonal; "
            "copy it first"
        )
    positions = _positions(x, view, picks) if _is_sparse(view, picks) else None
    with lock:
        if version not in (None, base._stored.handle):
            return False
        if x._part is not None:
            operand = _with_other_part(x, operand, picks)
        if positions is not None:
            base._value = _scattered(base._stored, operand, positions)
        elif picks is not None:
            operand = picks.write(view.read(base._stored), operand, replace=False)
            base._value = view.write(base._stored, operand)
        else:
            base._value = view.write(base._stored, operand)
        del operand  # Released in the same batch, it is never stored.
    return True


def _beside(x: Array, operand: Operand) -> Operand:
    """A write never moves its array, not even one on "auto"."""
    if not isinstance(operand, Value) or operand.type.device == (device := x._type.device):
        return operand
    common_device("write", device, operand.type.device)
    return x._recorder.moved(operand, device)


def _with_other_part(x: Array, operand: Operand, picks: Picks | None) -> Value:
    """Complex numbers, with `operand` as the part that x shows and the other as it is."""
    record, old = x._recorder.record, x._link.view.read(x._stored)
    if picks is not None:
        old = picks.read(old)
    if isinstance(operand, Value):
        (operand,) = record("astype", (operand,), {"dtype": x.dtype})
    if x._part == "real":
        return record("complex", (operand, *record("imag", (old,))))[0]
    return record("complex", (*record("real", (old,)), operand))[0]


def _is_sparse(view: View, picks: Picks | None) -> bool:
    """Whether a write touches few of the elements that going through the view would store."""
    if picks is None:
        return view.parent is not None and 0 < math.prod(view.shape) * _SCATTER_COST <= view.extent
    if picks.is_mask or UNKNOWN in picks.shape:
        return False
    return 0 < math.prod(picks.shape) * _SCATTER_COST <= view.extent


def _scattered(base: Value, operand: Operand, positions: Operand) -> Value:
    operands = (reshaped(base, (base.type.size,)), operand, positions)
    (flat,) = base.lane.recorder.record("scatter", operands, replace=True)
    return reshaped(flat, base.type.shape)


def _positions(x: Array, view: View, picks: Picks | None) -> Operand:
    """Of the entries, in the base's row-major order."""
    first, indices = (0, []) if picks is None else (picks.axis, picks.indices)
    rank = len(view.axes if picks is None else picks.shape)
    end = first + len(indices)
    total: Array | int = view.offset
    for axis, (side, stride) in enumerate(zip(view.shape, view.own_strides, strict=True)):
        if first <= axis < end:
            line, axes_after = _checked(x, indices[axis - first], side), len(view.axes) - end
        else:
            line = _indexing.counting(x, side)
            axes_after = (rank if axis < first else len(view.axes)) - axis - 1
        total = line[(..., *[None] * axes_after)] * stride + total
    return total if isinstance(total, int) else total._read()


def _checked(x: Array, indices: Operand, side: int) -> Array:
    """`indices` counted from 0, which fails if one lies outside an axis of `side`."""
    zero = _indexing.counting(x, 1)
    zeros = View.whole((1,)).broadcast((side,)).read(zero._stored)
    record = x._recorder.record
    (check,) = record("gather", (zeros, indices))
    (wide,) = record("astype", (indices,), {"dtype": int64})
    return _array.Array(wide) % side + _array.Array(check)
