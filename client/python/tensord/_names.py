"""Arrays and functions that are published under a name."""

from __future__ import annotations

import dataclasses
import datetime
import itertools
from collections.abc import Sequence
from typing import Any, TypeVar

from google.protobuf.message import Message

from . import _host, _wire
from . import _protocol as pb
from ._array import Array
from ._attributes import as_bool, as_text
from ._dtypes import BY_CODE, DType, Shape, tensor_type
from ._errors import (
    NOT_FOUND,
    TWO_SESSIONS,
    InvalidTypeError,
    InvalidValueError,
    NameNotFoundError,
    TraceError,
)
from ._lane import Value, tracing
from ._published_function import PublishedFunction, trace_closure
from ._recorder import Recorder

_Response = TypeVar("_Response", bound=Message)
# With one, a call that is repeated after a cut takes effect once.
_call_ids = itertools.count(1)


@dataclasses.dataclass(frozen=True, slots=True)
class NameInfo:
    """One version of a name. It has a dtype and a shape, a signature, or an error."""

    owner: str
    name: str
    version: int
    published: datetime.datetime
    shared: bool
    persistent: bool
    pinned: bool
    device: str  # Empty for a function with no arrays.
    nbytes: int
    dtype: DType | None
    shape: Shape | None
    parameters: tuple[tuple[DType, Shape], ...] | None
    results: tuple[tuple[DType, Shape], ...] | None
    batch_axis: int | None  # With one, those types are for one entry.
    error: str | None  # Why the daemon could not load its file.


def publish(
    recorder: Recorder,
    name: str,
    x: Any,
    persist: bool,
    shared: bool,
    pin: bool,
    arguments: Sequence[Any] | None,
    batch_axis: int | None,
) -> NameInfo:
    _refuse_trace("publish")
    request = pb.PublishRequest(
        session=recorder.connection.session,
        id=next(_call_ids),
        name=as_text("a name", name),
        persist=as_bool("persist", persist),
        shared=as_bool("shared", shared),
        pin=as_bool("pin", pin),
    )
    value: Value
    if callable(x):
        value, bound = trace_closure(recorder, x, arguments, batch_axis)
        recorder.scheduler.evaluate(bound)
        recorder.scheduler.settle([value.lane])
    elif arguments is not None or batch_axis is not None:
        option = "batch_axis" if arguments is None else "arguments"
        raise InvalidTypeError(f"only a function takes {option}=, not a {type(x).__name__}")
    else:
        value, bound = _value_of(recorder, x), []
        recorder.scheduler.evaluate([value])
    request.MergeFrom(pb.PublishRequest(handle=_number(value), bound=list(map(_number, bound))))
    response = _call(recorder, "Publish", request, pb.PublishResponse)
    if response.HasField("error"):
        raise recorder.connection.decode(response.error)
    return _info(response.info)


def lookup(recorder: Recorder, name: str, owner: str | None) -> Array | PublishedFunction:
    _refuse_trace("look up a name")
    wanted = pb.NameLookup(
        name=as_text("a name", name), owner="" if owner is None else as_text("an owner", owner)
    )
    recorder.make_room()
    value = Value(recorder.current.lane, tensor_type(recorder.default_float, ()))
    value.batch, wanted.handle = 0, _number(value)
    request = pb.LookupRequest(
        session=recorder.connection.session, id=next(_call_ids), lookup=wanted
    )
    response = _call(recorder, "Lookup", request, pb.LookupResponse)
    _check_found(recorder, response)
    info = response.info
    if info.HasField("program"):
        return PublishedFunction(value, _info(info), info.program)
    value.type = tensor_type(*_type(info.tensor), info.device)
    return Array(value)


def list_all(recorder: Recorder) -> list[NameInfo]:
    names: list[NameInfo] = []
    request = pb.ListNamesRequest()
    while True:
        page = _call(recorder, "ListNames", request, pb.ListNamesResponse)
        names += map(_info, page.names)
        if not (page.has_more and page.names):
            return names
        request = pb.ListNamesRequest(after_owner=names[-1].owner, after_name=names[-1].name)


def unpublish(recorder: Recorder, name: str) -> None:
    _refuse_trace("delete a name")
    request = pb.UnpublishRequest(
        session=recorder.connection.session, id=next(_call_ids), name=as_text("a name", name)
    )
    _check_found(recorder, _call(recorder, "Unpublish", request, pb.UnpublishResponse))


def _call(recorder: Recorder, method: str, request: Message, answer: type[_Response]) -> _Response:
    recorder.scheduler.round_trips += 1
    return recorder.connection.call(f"NameService/{method}", request.SerializeToString(), answer)


def _check_found(recorder: Recorder, response: pb.LookupResponse | pb.UnpublishResponse) -> None:
    if response.error.code == NOT_FOUND:
        raise NameNotFoundError(response.error.message)
    if response.HasField("error"):
        raise recorder.connection.decode(response.error)


def _refuse_trace(action: str) -> None:
    if tracing.trace is not None:
        raise TraceError(f"cannot {action} while tracing; do that before, or after")


def _value_of(recorder: Recorder, x: object) -> Value:
    if not isinstance(x, Array):
        return _host.upload(recorder, x, recorder.devices.default)
    if x._recorder is not recorder:
        raise InvalidValueError(TWO_SESSIONS)
    return x._read()


def _number(value: Value) -> int:
    return _wire.handle_number(value.handle)


def _type(message: pb.TensorType) -> tuple[DType, Shape]:
    return BY_CODE[message.dtype], tuple(message.shape)


def _info(message: pb.NameInfo) -> NameInfo:
    dtype, shape = _type(message.tensor) if message.HasField("tensor") else (None, None)
    is_program = message.HasField("program")
    return NameInfo(
        owner=message.owner,
        name=message.name,
        version=message.version,
        published=datetime.datetime.fromtimestamp(message.published_unix_ms / 1000, datetime.UTC),
        shared=message.shared,
        persistent=message.persistent,
        pinned=message.pinned,
        device=message.device,
        nbytes=message.bytes,
        dtype=dtype,
        shape=shape,
        parameters=tuple(map(_type, message.program.parameters)) if is_program else None,
        results=tuple(map(_type, message.program.results)) if is_program else None,
        batch_axis=message.program.batching.axis if message.program.HasField("batching") else None,
        error=message.error.message or None,
    )
