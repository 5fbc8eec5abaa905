"""A function on its way to a name, and as it comes back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _calls, _host, _seeds, _tree, _wire
from ._array import Array, ArrayLike
from ._attributes import as_int
from ._calls import NUMPY, Home
from ._devices import AUTO, common_device
from ._dtypes import TensorType, tensor_type
from ._errors import TWO_SESSIONS, InvalidTypeError, InvalidValueError, TraceError
from ._lane import Value, tracing
from ._programs import Program
from ._recorder import Recorder
from ._trace import Trace, name_of

if TYPE_CHECKING:
    from . import _protocol as pb
    from ._names import NameInfo

_OPERAND_BYTES = 3 + _wire.HANDLE_BYTES


def _with_entries(type: TensorType, axis: int | None, entries: int) -> TensorType:
    """A type that lacks the axis stays as it is, and is refused by whoever checks it."""
    if axis is None or axis >= len(type.shape):
        return type
    return type.with_shape((*type.shape[:axis], entries, *type.shape[axis + 1 :]))


def trace_closure(
    recorder: Recorder,
    function: Callable[..., Any],
    arguments: Sequence[Any] | None,
    batch_axis: int | None,
) -> tuple[Program, list[Value]]:
    """A program that takes the arrays among `arguments` and then the captured ones; and those."""
    title = name_of(function)
    if not isinstance(arguments, (tuple, list)):
        raise InvalidTypeError(
            f"{title} is traced for the types of its arguments, so publishing it needs a tuple of "
            "examples, as in arguments=(x,)"
        )
    axis = None if batch_axis is None else as_int("batch_axis", batch_axis)
    if axis is not None and not 0 <= axis < 1 << 32:
        raise InvalidValueError(f"batch_axis counts from the first axis, 0, but got {axis}")
    leaves = [
        Array(_host.upload(recorder, x, recorder.devices.default)) if isinstance(x, NUMPY) else x
        for x in _tree.leaves(arguments)
    ]
    with Trace(recorder, function).recording() as trace:

        def stand_in(x: Array) -> Array:
            one_entry = _with_entries(x._type.with_shape(x.shape), axis, 1)
            return trace.separate(x, one_entry).stand_in

        stand_ins = [stand_in(x) if isinstance(x, Array) else x for x in leaves]
        given = len(trace.inputs)
        result = function(*_tree.rebuild(arguments, stand_ins))
        trace.reports.clear()
        results = _calls.returned(trace, Home(()), result)
        if not results or not all(isinstance(x, Array) for x in results):
            other = next((x for x in results if not isinstance(x, Array)), result)
            raise InvalidTypeError(f"{title} must return only arrays, not {_calls.shown(other)}")
        if written := next((one for one in trace.inputs if one.is_written), None):
            raise TraceError(
                f"{title} writes to a {written.source._type} from outside, but a published "
                "function changes nothing; return the new value"
            )
        batching = b"" if axis is None else _wire.batching(axis, given)
        program = trace.finish(trace.inputs, [x._stored for x in results], batching=batching)
        captured = [one.source for one in trace.inputs[given:]]
    return program, [x._read() for x in captured]


class PublishedFunction:
    """One version of a published function, in one session. Safe among threads.

    It takes the arrays of its arguments in order, and gives an array, or a tuple of several.
    """

    def __init__(self, program: Value, info: NameInfo, signature: pb.ProgramSignature) -> None:
        self.info = info
        self._program = program
        self._parameters = [tensor_type(*one) for one in info.parameters or ()]
        self._signature = signature

    def __repr__(self) -> str:
        return f"<tensord.PublishedFunction {self.info.name!r}, version {self.info.version}>"

    def __call__(self, *arguments: ArrayLike) -> Any:
        name, recorder = self.info.name, self._program.lane.recorder
        if tracing.trace is not None:
            raise TraceError(f"cannot call the published function {name!r} while tracing")
        if len(arguments) != len(self._parameters):
            raise InvalidTypeError(
                f"{name!r} takes {len(self._parameters)} arguments, but got {len(arguments)}"
            )
        device = self.info.device
        if device in ("", AUTO):
            devices = [x._type.device for x in arguments if isinstance(x, Array)]
            device = common_device(name, *devices or [recorder.devices.default])
        arrays = [
            self._array(x, parameter.on(device))
            for x, parameter in zip(arguments, self._parameters, strict=True)
        ]
        axis = self.info.batch_axis
        entries = arrays[0].shape[axis] if axis is not None and axis < arrays[0].ndim else 1
        values = [self._checked(place, x, entries) for place, x in enumerate(arrays)]

        fixed = _wire.program_attribute("program", self._program.handle) + _wire.placement(device)
        if self._signature.draws and (seed := _seeds.shared.next()) is not None:
            fixed += _wire.attribute("seed", seed)
        recorder.make_room()
        lane = recorder.current.lane
        types = (tensor_type(*one, device) for one in self.info.results or ())
        results = [Value(lane, _with_entries(type, axis, entries)) for type in types]
        template = _wire.op_template("call", (_wire.HANDLE,) * len(values), fixed, len(results), 0)
        encoded = template % tuple(one.handle for one in (*values, *results))
        recorder.scheduler.append(lane, encoded, (*values, self._program), results)
        lane.room -= len(results) // 2  # The room allows for two handles an op.
        lane.pending_bytes += self._signature.bound * _OPERAND_BYTES  # The daemon adds those.
        return Array(results[0]) if len(results) == 1 else tuple(map(Array, results))

    def _array(self, x: object, wanted: TensorType) -> Array:
        recorder = self._program.lane.recorder
        if not isinstance(x, Array):
            dtype = None if isinstance(x, NUMPY) else wanted.dtype
            x = Array(_host.upload(recorder, x, wanted.device, dtype))
        if x._recorder is not recorder:
            raise InvalidValueError(TWO_SESSIONS)
        return x

    def _checked(self, place: int, x: Array, entries: int) -> Value:
        wanted = self._parameters[place]
        if place < self._signature.batching.parameters:
            wanted = _with_entries(wanted, self.info.batch_axis, entries)
        if (x.dtype, x.shape) != (wanted.dtype, wanted.shape):
            raise (InvalidValueError if x.dtype is wanted.dtype else InvalidTypeError)(
                f"argument {place} of {self.info.name!r} must be {wanted}, but got {x._type}"
            )
        return x._read()
