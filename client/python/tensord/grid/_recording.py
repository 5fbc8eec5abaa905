"""Checks the grid ops and records them. It types their results itself, and so never waits."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _host, _wire
from .._array import Array
from .._attributes import as_int
from .._devices import common_device
from .._dtypes import TensorType, int32
from .._errors import TWO_SESSIONS, InvalidValueError, TraceError
from .._lane import Operand, Value
from .._recorder import Form, Recorder
from .._session import recorder_of
from . import _encoding, _layout, _room
from ._batch import Batch
from ._encoding import Item
from ._layout import NUMBERS, Kind
from ._room import Extent
from ._signatures import Parameter, Signature
from ._steps import drafting


class Home(NamedTuple):
    """Where an op runs."""

    recorder: Recorder
    device: str

    @classmethod
    def of(cls, op: str, arguments: Iterable[object]) -> Home:
        """That of the batches and arrays among the arguments, or else the default."""
        if drafting.draft is not None:
            raise drafting.draft.refusal(f"{op} works across items, so it cannot be a step")
        held = (one._rows if isinstance(one, Batch) else one for one in arguments)
        arrays = [one for one in held if isinstance(one, Array)]
        if not arrays:
            return cls(recorder := recorder_of(None), recorder.devices.default)
        recorder = arrays[0]._recorder
        if any(other._recorder is not recorder for other in arrays):
            raise InvalidValueError(f"{op}: {TWO_SESSIONS}")
        return cls(recorder, common_device(op, *[one._type.device for one in arrays]))

    def upload(self, kind: Kind, items: Sequence[Item | None]) -> Batch:
        rows = _host.upload_bits(self.recorder, _encoding.rows_of(kind, items), int32, self.device)
        return Batch(kind, Array(rows))

    def batch(self, parameter: Parameter, given: object) -> Batch:
        """An argument, checked, with a plain value as a batch of one."""
        if isinstance(given, Batch):
            parameter.check(given.kind)
            return given
        item = parameter.item(given)
        return self.upload(item.kind, [item])

    def record(
        self,
        op: str,
        operands: Sequence[Batch | Array | int],
        *results: TensorType,
        **attributes: _wire.Attribute | None,
    ) -> list[Array]:
        """An op of the registry whose arguments have been checked."""
        self.recorder.rules(op)  # An older daemon lacks it.
        if self.recorder.current.lane.is_trace and not all(one.is_known for one in results):
            raise TraceError(
                f"{op}: the size of its result depends on data, which none in a program may; "
                "call it outside, or give to_tensor and labels a shape"
            )
        self.recorder.make_room()
        arrays = [one._rows if isinstance(one, Batch) else one for one in operands]
        values: list[Operand] = [one._read() if isinstance(one, Array) else one for one in arrays]
        encoded = _encoded(attributes)
        return list(map(Array, self.recorder.record_unchecked(op, values, encoded, *results)))


@dataclasses.dataclass(slots=True)
class _ItemForm(Form):
    kind: Kind
    literals: list[bytes | None]  # For each operand; None for a batch.


def apply(signature: Signature, *arguments: Any, capacity: int | None = None) -> Batch:
    """An op in which each item of the result follows from the same item of each argument."""
    if (draft := drafting.draft) is not None:
        return draft.step(signature, arguments, capacity)
    if capacity is not None:
        capacity = as_capacity(signature.name, capacity)
    key: list[object] = [signature, capacity]
    values: list[Value] = []
    for given in arguments:
        cls = type(given)
        if cls is Batch:
            values.append(value := given._rows._read())
            key += given._kind, value.type
        elif cls is int or cls is str or _encoding.is_exact_pair(given):
            key.append(given)
        else:
            return apply(signature, *_simplified(signature, arguments), capacity=capacity)
    recorder = values[0].lane.recorder if values else recorder_of(None)
    for value in values:
        if value.lane.recorder is not recorder:
            raise InvalidValueError(f"{signature.name}: {TWO_SESSIONS}")
    lane = recorder.current.lane
    recorder.scheduler.make_room(lane)
    key.append(lane.is_trace)
    form = recorder.forms.get(whole := tuple(key))
    if not isinstance(form, _ItemForm):
        form = _make_form(recorder, signature, arguments, values, capacity)
        recorder.forms.remember(whole, form, 1)
    result = Value(lane, form.result_types[0])
    rest = iter(values)
    encoded = form.template % (*[one or next(rest).handle for one in form.literals], result.handle)
    recorder.scheduler.append(lane, encoded, values, (result,))
    return Batch(form.kind, Array(result))


def as_capacity(op: str, given: object) -> int | None:
    if given is None:
        return None
    if (cells := as_int(f"{op}: capacity", given)) < 1:
        raise InvalidValueError(f"{op}: capacity must be at least 1, but got {cells}")
    return min(cells, _layout.MAX_AREA)


def _simplified(signature: Signature, arguments: Sequence[object]) -> list[object]:
    """Each as an int, a tuple of two, or a batch."""
    home = Home.of(signature.name, [one for one in arguments if isinstance(one, Batch)])
    simple: list[object] = []
    for parameter, given in zip(signature.parameters, arguments, strict=True):
        if isinstance(given, Batch):
            simple.append(given)
        elif (item := parameter.item(given)).kind in NUMBERS:
            simple.append(item.row if item.kind == "int" else (item.row, item.column))
        else:
            simple.append(home.upload(item.kind, [item]))
    return simple


def _make_form(
    recorder: Recorder,
    signature: Signature,
    arguments: Sequence[object],
    values: Sequence[Value],
    capacity: int | None,
) -> _ItemForm:
    op = signature.name
    extents: list[Extent] = []
    tags, pieces = [], []
    for parameter, given in zip(signature.parameters, arguments, strict=True):
        if isinstance(given, Batch):
            extents.append(Extent(given.kind, given._count, given._room))
            tag, piece = _wire.HANDLE, None
        else:
            item = parameter.item(given)
            extents.append(Extent(item.kind, number=(item.row, item.column)))
            tag, piece = _wire.literal(item.row if item.kind == "int" else complex(*item[1:3]))
        tags.append(tag)
        pieces.append(piece)
    kind = signature.result_kind([one.kind for one in extents])
    count = _room.common_count(op, [one.items for one in extents])
    room = _room.of_result(op, extents, count, capacity, recorder.current.lane.is_trace)
    device = common_device(op, *[one.type.device for one in values] or [recorder.devices.default])

    recorder.rules(f"grid_{op}")  # An older daemon lacks it.
    attributes = _encoded({"capacity": capacity}) + (b"" if values else _wire.placement(device))
    template = _wire.op_template(f"grid_{op}", tuple(tags), attributes, 1, 0)
    rows = _layout.rows_type(kind, count, room, device)
    return _ItemForm(template, [rows], course=None, kind=kind, literals=pieces)


def _encoded(attributes: Mapping[str, _wire.Attribute | None]) -> bytes:
    return b"".join(
        _wire.attribute(name, value) for name, value in attributes.items() if value is not None
    )
