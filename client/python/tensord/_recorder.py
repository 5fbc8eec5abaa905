"""Records ops, and sends them in batches."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from . import _protocol as pb
from . import _wire
from ._dtypes import BY_CODE, Scalar, TensorType, tensor_type
from ._errors import ResourceExhaustedError, from_daemon
from ._rules import OperandType, Registry

if TYPE_CHECKING:
    from ._stream import BatchStream

MAX_PENDING_OPS = 1 << 15
MAX_PENDING_BYTES = 8 << 20
MAX_UNANSWERED_BATCHES = 3
MAX_INLINE_BYTES = 1 << 20
MAX_CACHE_ENTRIES = 4096
# Left free for the temporaries of one call, and so that a full session can still be read.
SPARE_HANDLES = 1 << 14

Item = TypeVar("Item")


class Value:
    """An immutable tensor on the daemon, released with the last reference to it."""

    __slots__ = ("handle", "recorder", "type")

    def __init__(self, recorder: Recorder, type: TensorType) -> None:
        self.recorder = recorder
        self.handle = next(recorder.handles)
        self.type = type

    def __del__(self) -> None:
        # This runs on any thread, between any two bytecodes, so it takes no lock.
        self.recorder.released.append(self.handle)


Operand: TypeAlias = Value | Scalar


class Form(NamedTuple):
    """All that an op's name, attributes and operand types decide."""

    template: bytes
    result_types: Sequence[TensorType]


class Recorder:
    """The work of one session that has not been sent.

    Recording takes no lock: it is one `append`. An op is appended before its operands can die, so
    a batch that takes the releases first and the ops second never releases a handle too early.
    """

    def __init__(self, stream: BatchStream, optimize: bool) -> None:
        self.connection = connection = stream.connection
        self.handles = _wire.handles()
        self.pending: list[bytes] = []  # Encoded inputs and ops.
        self.released: list[_wire.Handle] = []
        self.forms: dict[Hashable, Form] = {}
        self.round_trips = 0
        self.bytes_uploaded = 0
        self.bytes_downloaded = 0
        # Held to send, to wait, and to rebind an array, so no batch ends in the middle of a write.
        self.lock = threading.RLock()

        limits = connection.opened.limits
        self._max_ops = min(MAX_PENDING_OPS, limits.max_ops_per_batch // 2)
        self._last_usable_handle = limits.max_handles_per_session - SPARE_HANDLES
        self.max_pending = self._max_ops  # Less, once handles run short.
        self._max_pending_bytes = min(MAX_PENDING_BYTES, limits.max_message_bytes // 4)
        self._max_outputs = limits.max_outputs_per_batch
        self._max_fetch_bytes = limits.max_fetch_bytes
        self._pending_bytes = 0
        self._options = b"" if optimize else _wire.UNOPTIMIZED
        self._registry = Registry(connection.registry, limits)
        self._inferred: dict[Hashable, list[TensorType]] = {}
        self._stream = stream

    def make_room(self) -> None:
        """Call before recording. Keeps batches within the limits, so that none is refused."""
        self.connection.check()
        if len(self.pending) >= self.max_pending or self._pending_bytes >= self._max_pending_bytes:
            with self.lock:
                self._flush()
                if self.max_pending <= 0:
                    raise ResourceExhaustedError(
                        "the session holds as many arrays as the daemon allows; delete some"
                    )

    def record(
        self,
        name: str,
        operands: Sequence[Operand],
        attributes: Mapping[str, Any] | None = None,
        replace: bool = False,
    ) -> list[Value]:
        """Checks an op and records it. An attribute that is None is left out."""
        key: list[object] = [name]
        pieces = []
        for operand in operands:
            if isinstance(operand, Value):
                key.append(operand.type)
                pieces.append(operand.handle)
            else:
                key.append(literal_class(operand))
                pieces.append(_wire.literal(operand)[1])
        checked = self._registry[name].attributes(attributes) if attributes else {}
        encoded = b"".join(map(_wire.attribute, checked, checked.values()))
        if encoded or replace:
            key += encoded, replace

        form = self.forms.get(tuple(key))
        if form is None:
            form = self._make_form(name, operands, checked, encoded, replace)
            if not self._registry[name].reads_literals:
                _remember(self.forms, tuple(key), form)
        results = []
        for type in form.result_types:
            results.append(result := Value(self, type))
            pieces.append(result.handle)
        self._append(form.template % tuple(pieces))
        return results

    def record_unchecked(
        self,
        name: str,
        operands: Sequence[Operand],
        attributes: bytes,
        result_type: TensorType,
        replace: bool = False,
    ) -> Value:
        """Records an op that the client itself derived, and so knows to be valid."""
        tags, pieces = zip(*map(_encode, operands), strict=True)
        result = Value(self, result_type)
        template = _wire.op_template(name, tags, attributes, 1, replace)
        self._append(template % (*pieces, result.handle))
        return result

    def upload(self, type: TensorType, data: memoryview) -> Value:
        """`data` may change as soon as this returns."""
        self.make_room()
        value = Value(self, type)
        if type.nbytes <= MAX_INLINE_BYTES:
            self._append(_wire.input_entry(value.handle, type, data))
        else:
            self._upload_large(value, data)
        self.bytes_uploaded += type.nbytes
        return value

    def download(self, read: Callable[[], Value], into: memoryview) -> None:
        """Copies out the value that `read` gives. If that is a temporary, it is never stored."""
        self.connection.check()
        with self.lock:
            if len(into) <= self._max_fetch_bytes:
                into[:] = self._exchange(_wire.fetch(read().handle))[0].tensor.data
                self.bytes_downloaded += len(into)
                return
            value = read()
            self._exchange(_wire.describe(value.handle))
            self.round_trips += 1
            self.bytes_downloaded += len(into)
        self.connection.download(value.handle, into)

    def evaluate(self, values: Sequence[Value]) -> None:
        """Runs all pending work, and raises the error that any of `values` holds."""
        with self.lock:
            for start in range(0, len(values) or 1, self._max_outputs):
                some = values[start : start + self._max_outputs]
                self._exchange(b"".join(_wire.describe(value.handle) for value in some))

    def settle(self) -> None:
        """Runs all pending work without counting the wait, and keeps failures for the next."""
        with self.lock:
            if self.pending or self.released:
                self._flush()
            self._stream.wait()

    def explain(self) -> pb.ExplainResponse:
        with self.lock:
            self._stream.wait()
            batch = _wire.release(self.released.copy()) + b"".join(self.pending) + self._options
            self.round_trips += 1
            request = self.connection.session_field + _wire.field(2, batch)
            return self.connection.call("Explain", request, pb.ExplainResponse)

    def _append(self, entry: bytes) -> None:
        self.pending.append(entry)
        self._pending_bytes += len(entry)

    def _submit(self, outputs: bytes = b"") -> None:
        """Sends all that is recorded. Ctrl-C at any point neither drops nor repeats any of it."""
        stream = self._stream
        stream.ensure_open()
        released = self.released.copy()
        entries = self.pending.copy()
        release_count, entry_count, sent = len(released), len(entries), stream.sent
        try:
            stream.send(b"".join([*entries, outputs, _wire.release(released), self._options]))
        finally:
            if stream.sent > sent:  # Other threads may have appended more.
                del self.released[:release_count], self.pending[:entry_count]
                self._pending_bytes = 0
                self._last_usable_handle += release_count + 1  # And the one spent below.
        handles_left = self._last_usable_handle - _wire.handle_number(next(self.handles))
        self.max_pending = min(self._max_ops, handles_left // 2)  # An op may have two results.

    def _flush(self) -> None:
        """Sends without waiting, unless the daemon has fallen behind."""
        if self._stream.unanswered >= MAX_UNANSWERED_BATCHES:
            self.round_trips += 1
            self._stream.wait(leaving=MAX_UNANSWERED_BATCHES - 1)
        self._submit()

    def _exchange(self, outputs: bytes) -> Sequence[pb.Output]:
        self._submit(outputs)
        self.round_trips += 1
        self._stream.wait()
        self._stream.report_failures()
        results = self._stream.last_result.outputs
        for output in results:
            if output.HasField("error"):
                raise from_daemon(output.error)
        return results

    def _upload_large(self, value: Value, data: memoryview) -> None:
        with self.lock:
            self._stream.ensure_open()
            if self.released:  # The upload may need their memory.
                self._flush()
            overtaking = self._stream.unanswered > 0
            self.round_trips += 1
        try:
            return self.connection.upload(value.handle, value.type, data)
        except ResourceExhaustedError:
            if not overtaking:
                raise
        with self.lock:
            self._stream.wait()
            self.round_trips += 2
        self.connection.upload(value.handle, value.type, data)

    def _make_form(
        self,
        name: str,
        operands: Sequence[Operand],
        attributes: Mapping[str, _wire.Attribute],
        encoded_attributes: bytes,
        replace: bool,
    ) -> Form:
        types = [operand.type if isinstance(operand, Value) else operand for operand in operands]
        results = self._registry[name].result_types(types, attributes)
        if results is None:
            results = self.infer(name, types, encoded_attributes)
        tags = tuple(_encode(operand)[0] for operand in operands)
        template = _wire.op_template(name, tags, encoded_attributes, len(results), replace)
        return Form(template, results)

    def infer(
        self, name: str, operands: Sequence[OperandType], attributes: bytes
    ) -> list[TensorType]:
        """Asks the daemon for an op's result types, unless it has been asked already."""
        op = _wire.field(1, name.encode()) + attributes
        types = {}
        for handle, operand in enumerate(operands, 1):
            if isinstance(operand, TensorType):
                types[handle] = operand.to_message()
                op += _wire.field(2, _wire.HANDLE + _wire.varint(handle))
            else:
                op += _wire.field(2, b"".join(_wire.literal(operand)))
        request = _wire.field(1, op)
        request += pb.InferRequest(types=types).SerializeToString(deterministic=True)
        results = self._inferred.get(request)
        if results is None:
            self.round_trips += 1
            answer = self.connection.call("Infer", request, pb.InferResponse)
            if answer.HasField("error"):
                raise from_daemon(answer.error)
            results = [tensor_type(BY_CODE[one.dtype], tuple(one.shape)) for one in answer.results]
            _remember(self._inferred, request, results)
        return results


def literal_class(number: Scalar) -> object:
    """Literals of one class give the same result types, and fit the same dtypes."""
    if type(number) is not int:
        return type(number)
    return number.bit_length() if number >= 0 else ~(~number).bit_length()


def _encode(operand: Operand) -> tuple[_wire.Tag, bytes]:
    return (_wire.HANDLE, operand.handle) if isinstance(operand, Value) else _wire.literal(operand)


def _remember(cache: dict[Hashable, Item], key: Hashable, item: Item) -> None:
    if len(cache) >= MAX_CACHE_ENTRIES:
        cache.clear()
    cache[key] = item
