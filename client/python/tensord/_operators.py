"""Makes the array's binary operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _array, _operands, _wire, _writes
from ._lane import Value
from ._origins import stamped
from ._recorder import literal_class

if TYPE_CHECKING:
    from ._array import Array, ArrayLike

Operator: TypeAlias = "Callable[[Array, ArrayLike], Array]"


def forms(name: str) -> tuple[Operator, Operator, Operator]:
    """The plain, reflected and in-place ones."""
    return binary(name), binary(name, reflected=True), _in_place(name)


def binary(name: str, reflected: bool = False) -> Operator:
    """The short cut of `apply`, unrolled."""

    def method(self: Array, other: Any, /) -> Array:
        value = self._value
        if value is not None:
            lane = value.lane
            kind: Any = type(other)
            if kind is float:
                piece = _wire.pack_float(other)
            elif kind is _array.Array and (peer := other._value) and peer.lane is lane:
                kind, piece = peer.type, peer.handle
            elif kind is int and -(2**63) <= other < 2**63:
                kind, piece = literal_class(other), _wire.literal(other)[1]
            else:
                kind, piece = None, b""
            key = (name, kind, value.type) if reflected else (name, value.type, kind)
            recorder = lane.recorder
            form = recorder.forms.get(key)
            if form is not None and lane is recorder.current.lane and len(lane.pending) < lane.room:
                result = Value(lane, form.result_types[0])
                first, second = (piece, value.handle) if reflected else (value.handle, piece)
                lane.pending.append(stamped(form.template % (first, second, result.handle)))
                result.batch = lane.batch
                return _array.Array(result)
        if not _operands.is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        return _array.apply(name, (other, self) if reflected else (self, other))

    return method


def _in_place(name: str) -> Operator:
    compute = binary(name)

    def method(self: Array, other: Any, /) -> Array:
        recorder = self._recorder
        recorder.make_room()
        if isinstance(other, _operands.HOST_ARRAYS):  # An upload may wait, so it precedes the lock.
            (uploaded,) = _operands.convert(recorder, (other,), (self,))
            assert isinstance(uploaded, Value)
            other = _array.Array(uploaded)
        with recorder.scheduler.lock:
            result = compute(self, other)
            if result is NotImplemented:
                return NotImplemented  # type: ignore[no-any-return]
            _writes.store_result(name, self, result)
            del result  # Released in the same batch, it is never stored.
        return self

    return method
