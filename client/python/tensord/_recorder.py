"""Checks ops, works out their results, and records them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _protocol as pb
from . import _wire
from ._cache import Cache
from ._devices import Devices, common_device
from ._dtypes import BY_CODE, DType, Scalar, TensorType, complex_of, float32, tensor_type
from ._lane import Operand, Value
from ._loop_progress import Course
from ._programs import Programs
from ._rules import OperandType, OpRules, Registry
from ._scheduler import Scheduler
from ._transfers import Transfers

if TYPE_CHECKING:
    from ._batch_stream import BatchStream

derived_template = functools.lru_cache(maxsize=1024)(_wire.op_template)

# Numbers that move from call to call, and whose values decide nothing about a result's type. They
# have holes in a template, as literal operands do.
_FREE_ATTRIBUTES = {
    "dropout": ("seed",),
    "eye": ("k",),
    "full": ("fill_value",),
    "full_like": ("fill_value",),
    "gate_wires": ("seed",),
    "linspace": ("start", "stop"),
    "random_integers": ("seed",),
    "random_normal": ("seed", "mean", "std"),
    "random_uniform": ("seed", "low", "high"),
    "roll": ("shift",),
    "run_automaton": ("seed",),
    "run_circuit": ("seed",),
    "tril": ("k",),
    "triu": ("k",),
    "window_wires": ("seed",),
}

# Ops that loop over their attribute `steps`.
_STEPPING = ("run_automaton", "run_circuit")


@dataclasses.dataclass(slots=True)
class Form:
    """All that an op's name, attributes and operand types decide."""

    template: bytes
    result_types: Sequence[TensorType]
    course: Course | None  # If the op is a loop.


class Recorder:
    """The ops of one session. Each goes to the calling thread's current lane.

    The key of a form is flat: the op's name; each operand's type or `literal_class`; what
    `add_attributes` adds; and `replace` and `device`, if either is set. The short cuts in `apply`
    and the operators build the same keys.
    """

    def __init__(self, batches: BatchStream, optimize: bool, default_float: DType) -> None:
        self.connection = connection = batches.connection
        self.devices = Devices(connection.opened)
        self.default_float = default_float
        self.forms: Cache[Form] = Cache()
        self.scheduler = Scheduler(self, batches, optimize)
        self.current = self.scheduler.current
        self.transfers = Transfers(self.scheduler)
        self.programs = Programs(self.scheduler)
        self._registry = Registry(connection.registry, connection.opened.limits)
        self._inferred: Cache[list[TensorType]] = Cache()

    def make_room(self) -> None:
        """Call before recording, without the scheduler's lock."""
        self.scheduler.make_room(self.current.lane)

    def has_op(self, name: str) -> bool:
        return name in self._registry.infos

    def rules(self, name: str) -> OpRules:
        return self._registry[name]

    def promote(self, operands: Sequence[OperandType]) -> DType:
        """The dtype in which an op would take these."""
        dtype = self._registry.promotions.promote(operands)
        meet_tensor = any(isinstance(operand, TensorType) for operand in operands)
        return dtype if meet_tensor else self._in_own_precision(dtype)

    def record(
        self,
        name: str,
        operands: Sequence[Operand],
        attributes: Mapping[str, Any] | None = None,
        replace: int = 0,
        device: str | None = None,
    ) -> list[Value]:
        """Checks an op and records it. An attribute that is None is left out.

        It runs on `device`, which is a full name, or else where its operands are. The first
        `replace` results hold as many first operands if it fails, and so stay where those are.
        """
        lane = self.current.lane
        if lane.is_trace and not (device or any(isinstance(one, Value) for one in operands)):
            device = self.devices.default  # It would go where the program runs.
        if self.default_float is not float32:
            operands = self._with_default_float(name, operands, device)
        classes: list[object] = [name]
        pieces: list[bytes] = []
        for operand in operands:
            if isinstance(operand, Value):
                classes.append(operand.type)
                pieces.append(operand.handle)
            else:
                classes.append(literal_class(operand))
                pieces.append(_wire.literal(operand)[1])
        if attributes:
            add_attributes(classes, pieces, name, attributes)
        key = (*classes, replace, device) if replace or device else tuple(classes)
        try:
            form = self.forms.get(key)
        except TypeError:  # An attribute is a list or an array.
            form = None
        if form is None:
            form = self._find_form(key, name, operands, attributes or {}, replace, device)

        results = []
        for result_type in form.result_types:
            results.append(result := Value(lane, result_type))
            pieces.append(result.handle)
        encoded = form.template % tuple(pieces)
        if form.course is None:
            self.scheduler.append(lane, encoded, operands, results)
        else:
            with self.scheduler.lock:
                lane.add_loops(encoded, (form.course,))
                self.scheduler.append(lane, encoded, operands, results)
        if len(results) > 2:  # The room allows for two handles an op.
            lane.room -= len(results) // 2
        return results

    def record_unchecked(
        self,
        name: str,
        operands: Sequence[Operand],
        attributes: bytes,
        *result_types: TensorType,
        replace: int = 0,
    ) -> list[Value]:
        """Records an op that the client itself derived, and so knows to be valid."""
        lane = self.current.lane
        tags, pieces, results = [], [], []
        for operand in operands:
            if isinstance(operand, Value):
                tag, piece = _wire.HANDLE, operand.handle
            else:
                tag, piece = _wire.literal(operand)
            tags.append(tag)
            pieces.append(piece)
        for result_type in result_types:
            results.append(result := Value(lane, result_type))
            pieces.append(result.handle)
        template = derived_template(name, tuple(tags), attributes, len(results), replace)
        self.scheduler.append(lane, template % tuple(pieces), operands, results)
        return results

    def moved(self, value: Value, device: str) -> Value:
        """Itself, if it is there."""
        if value.type.device == device:
            return value
        placement, type = _wire.placement(device), value.type.on(device)
        return self.record_unchecked("to_device", (value,), placement, type)[0]

    def infer(
        self, name: str, operands: Sequence[OperandType], attributes: bytes
    ) -> list[TensorType]:
        """Asks the daemon for an op's result types, unless it has been asked already."""
        op = [_wire.field(1, name.encode()), attributes]
        types = {}
        for handle, operand in enumerate(operands, 1):
            if isinstance(operand, TensorType):
                types[handle] = operand.to_message()
                op.append(_wire.field(2, _wire.HANDLE + _wire.varint(handle)))
            else:
                op.append(_wire.field(2, b"".join(_wire.literal(operand))))
        request = _wire.field(1, b"".join(op))
        request += pb.InferRequest(types=types).SerializeToString(deterministic=True)
        results = self._inferred.get(request)
        if results is None:
            self.scheduler.round_trips += 1
            answer = self.connection.call("Infer", request, pb.InferResponse)
            if answer.HasField("error"):
                raise self.connection.decode(answer.error)
            results = [tensor_type(BY_CODE[one.dtype], tuple(one.shape)) for one in answer.results]
            self._inferred.remember(request, results, len(operands) + len(results))
        return results

    def _in_own_precision(self, default: DType) -> DType:
        """The session's default dtype in place of the daemon's."""
        floats = self.default_float
        return {"f": floats, "c": complex_of(floats)}.get(default.kind, default)

    def _with_default_float(
        self, name: str, operands: Sequence[Operand], device: str | None
    ) -> Sequence[Operand]:
        """Gives the session's precision to a literal that the daemon would take in 32 bits."""
        place = self._registry[name].lone_float(types := _types(operands))
        if place is None:
            return operands
        filling = {"shape": (), "fill_value": operands[place]}
        filled = self.record("full", (), filling, device=device or self._device_of(name, types))
        return [*operands[:place], *filled, *operands[place + 1 :]]

    def _device_of(self, name: str, operands: Sequence[OperandType]) -> str:
        devices = [operand.device for operand in operands if isinstance(operand, TensorType)]
        return common_device(name, *devices) if devices else self.devices.default

    def _find_form(
        self,
        key: tuple[object, ...],
        name: str,
        operands: Sequence[Operand],
        given: Mapping[str, Any],
        replace: int,
        device: str | None,
    ) -> Form:
        """Under a second key, which holds the attributes encoded, and so takes any."""
        rules = self._registry[name]
        attributes = rules.attributes(given)
        free = {one: given[one] for one in given if _is_free(name, one, given[one])}
        classes = [*key[: 1 + len(operands)], _encoded(attributes, free), replace, device]
        add_attributes(classes, [], name, free)
        exact_key = tuple(classes)
        if form := self.forms.get(exact_key):
            return form
        form = self._make_form(name, operands, attributes, free, replace, device)
        # An operand that was measured meanwhile no longer has the type in the key.
        types = _types(operands)
        measured = any(
            isinstance(now, TensorType) and now is not before
            for now, before in zip(types, key[1:], strict=False)
        )
        if not (measured or rules.reads_literals(types)):
            fixed = {one: given[one] for one in given if one not in free}
            best_key = key if rules.are_keys(fixed) else exact_key
            numbers = sum(len(one) for one in attributes.values() if isinstance(one, tuple))
            self.forms.remember(best_key, form, len(operands) + len(form.result_types) + numbers)
        return form

    def _make_form(
        self,
        name: str,
        operands: Sequence[Operand],
        attributes: dict[str, _wire.Attribute],
        free: Mapping[str, Scalar],
        replace: int,
        device: str | None,
    ) -> Form:
        home = device or self._device_of(name, _types(operands))
        if replace and isinstance(old := operands[0], Value) and old.type.device != home:
            home = device = old.type.device  # Said outright: a program's ops replace nothing.
        results = self._result_types(name, operands, attributes)
        if self._registry[name].picks_dtype and "dtype" not in attributes:
            wanted = self._in_own_precision(results[0].dtype)
            if wanted is not results[0].dtype:
                attributes["dtype"] = wanted
                results = self._result_types(name, operands, attributes)
        encoded = _encoded(attributes, free) + (_wire.placement(device) if device else b"")
        tags = [
            _wire.HANDLE if isinstance(one, Value) else _wire.literal(one)[0] for one in operands
        ]
        holes = [(one, _wire.literal(number)[0]) for one, number in free.items()]
        template = _wire.op_template(name, tuple(tags), encoded, len(results), replace, holes)
        types = [tensor_type(one.dtype, one.shape, home) for one in results]
        steps = attributes.get("steps") if name in _STEPPING else None
        course = Course(steps, ()) if isinstance(steps, int) and steps > 1 else None
        return Form(template, types, course)

    def _result_types(
        self, name: str, operands: Sequence[Operand], attributes: Mapping[str, _wire.Attribute]
    ) -> list[TensorType]:
        results = self._registry[name].result_types(_types(operands), attributes)
        if results is None:
            self.scheduler.measure(operands)
            results = self.infer(name, _types(operands), _encoded(attributes))
        return results


def add_attributes(
    key: list[object], pieces: list[bytes], op: str, attributes: Mapping[str, Any]
) -> None:
    """Adds them to a form's key as they were given, with their types, since 2 equals 2.0."""
    for name, given in attributes.items():
        if op in _FREE_ATTRIBUTES and _is_free(op, name, given):
            tag, piece = _wire.literal(given)
            key += name, (tag, literal_class(given) if name == "fill_value" else None)
            pieces.append(piece)
        else:
            key += name, given, type(given)
            if isinstance(given, tuple):
                key += map(type, given)


def _is_free(op: str, name: str, given: Any) -> bool:
    is_literal = type(given) is float or (type(given) is int and -(2**63) <= given < 2**64)
    return is_literal and name in _FREE_ATTRIBUTES.get(op, ())


def literal_class(number: Scalar) -> object:
    """Literals of one class give the same result types, and fit the same dtypes."""
    if type(number) is not int:
        return type(number)
    return number.bit_length() if number >= 0 else ~(~number).bit_length()


def _types(operands: Sequence[Operand]) -> list[OperandType]:
    return [operand.type if isinstance(operand, Value) else operand for operand in operands]


def _encoded(attributes: Mapping[str, _wire.Attribute], but: Container[str] = ()) -> bytes:
    return b"".join(_wire.attribute(*one) for one in attributes.items() if one[0] not in but)
