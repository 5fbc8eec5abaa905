"""Makes the array's binary operators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _array, _carried, _host, _operands, _wire, _writes
from ._dtypes import Shape
from ._lane import Value, tracing
from ._origins import stamped
from ._recorder import literal_class

if TYPE_CHECKING:
    from ._array import Array, ArrayLike

Operator: TypeAlias = "Callable[[Array, ArrayLike], Array]"


def forms(name: str, symbol: str) -> tuple[Operator, Operator, Operator]:
    """The plain, reflected and in-place ones."""
    return binary(name), binary(name, reflected=True), _in_place(name, symbol)


def binary(name: str, reflected: bool = False) -> Operator:
    """The short cut of `apply`, unrolled."""

    def method(self: Array, other: Any, /) -> Array:
        kind: Any = type(other)
        if kind is float:
            piece = _wire.pack_float(other)
        elif (kind is int and -(2**63) <= other < 2**63) or kind is bool or kind is complex:
            kind, piece = literal_class(other), _wire.literal(other)[1]
        elif kind is not _array.Array:
            if not isinstance(other, np.number) or tracing.trace:
                return in_full(self, other)
            kind = _array.Array
            other = kind(_host.upload_scalar(self._recorder, other, self._type.device))
        value = self._value or self._read()
        lane = value.lane
        if kind is _array.Array:
            peer = other._value or other._read()
            kind, piece = peer.type if peer.lane is lane else None, peer.handle
        recorder = lane.recorder
        form = recorder.forms.get(
            (name, kind, value.type) if reflected else (name, value.type, kind)
        )
        if form is None or lane is not recorder.current.lane or len(lane.pending) >= lane.room:
            if type(other) is _array.Array and other._value is None:  # A view is read but once.
                other = _array.Array(peer)
            return in_full(self if self._value else _array.Array(value), other)
        result = Value(lane, form.result_types[0])
        first, second = (piece, value.handle) if reflected else (value.handle, piece)
        lane.pending.append(stamped(form.template % (first, second, result.handle)))
        result.batch = lane.batch
        return _array.Array(result)

    def in_full(self: Array, other: Any) -> Array:
        if not _operands.is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        operands = (other, self) if reflected else (self, other)
        if (trace := tracing.trace) is None:
            return _array.apply(name, operands)
        if all(map(_carried.is_number, operands)):
            result = _carried.operate(name, *operands)
        else:
            result = _array.apply(name, operands)
        trace.offsets.note(name, operands, result)
        return result

    return method


def _in_place(name: str, symbol: str) -> Operator:
    compute = binary(name)
    advice = f"; for a new array, write `x = x {symbol} y` in place of `x {symbol}= y`"

    def method(self: Array, other: Any, /) -> Array:
        if type(self) is _array.Carried:
            return compute(self, other)
        if not isinstance(other, (int, _array.Array)) and type(other) is not float:
            if not _operands.is_operand(other):
                return NotImplemented  # type: ignore[no-any-return]
            if isinstance(other, _operands.HOST_ARRAYS):  # Once, however often it is computed.
                (uploaded,) = _operands.convert(self._recorder, (other,), (self,))
                assert isinstance(uploaded, Value)
                other = _array.Array(uploaded)
        while True:  # As in `_writes.update`, with a short cut for a base of the current stream.
            old = (tracing.trace is None and self._value) or self._stored
            result = compute(self, other)
            new = result._value or result._stored
            is_plain = old is self._value and new.type is old.type and new.lane is old.lane
            if is_plain and new.type.is_known:
                with old.lane.recorder.scheduler.lock:
                    if old is self._value:
                        self._value = _overwritten(old, new)
                        del old, new, result  # Released in this batch, they let it be in place.
                        return self
            elif _writes.store_result(name, self, result, old.handle, advice):
                return self

    return method


def _overwritten(old: Value, new: Value) -> Value:
    """Records the update that stores `new` in all of `old`. Both are of the current stream."""
    template, starts = _overwriting(old.type.shape)
    lane = old.lane
    result = Value(lane, old.type)
    lane.pending.append(stamped(template % (old.handle, new.handle, *starts, result.handle)))
    result.batch = lane.batch
    return result


@functools.lru_cache(maxsize=1024)
def _overwriting(shape: Shape) -> tuple[bytes, tuple[bytes, ...]]:
    tags = (_wire.HANDLE, _wire.HANDLE, *[_wire.INT] * len(shape))
    template = _wire.op_template("slice_update", tags, _wire.attribute("sizes", shape), 1, 1)
    return template, (_wire.literal(0)[1],) * len(shape)
