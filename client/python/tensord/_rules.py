"""Works out an op's result types from what `ListOps` publishes, with no round trip."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from . import _attributes, _byte_rules, _gate_rules, _shapes
from . import _protocol as pb
from ._dtypes import (
    BY_CODE,
    DEFAULTS,
    UNKNOWN,
    DType,
    Scalar,
    TensorType,
    bool_,
    fits,
    int64,
    tensor_type,
)
from ._errors import Error, InvalidTypeError, InvalidValueError
from ._wire import Attribute

OperandType: TypeAlias = TensorType | Scalar

_NEEDS = {
    pb.OPERAND_KIND_MASK: ("b", "bool"),
    pb.OPERAND_KIND_INDEX: ("iu", "integer"),
    pb.OPERAND_KIND_POSITION: ("iu", "Python integers"),
}


def _dtype_of(operand: OperandType) -> DType:
    return operand.dtype if isinstance(operand, TensorType) else DEFAULTS[type(operand)]


def _is_constant(given: object) -> bool:
    if isinstance(given, tuple):
        return all(type(one) is int for one in given)
    return given is None or isinstance(given, (int, float, str, DType, type, _attributes.LongInts))


class Promotions:
    def __init__(self, registry: pb.ListOpsResponse) -> None:
        self._pairs = {(row.left, row.right): row.result for row in registry.promotions}
        self._literals = {row.dtype: row for row in registry.literal_promotions}

    def promote(self, operands: Sequence[OperandType]) -> DType:
        dtypes = [operand.dtype for operand in operands if isinstance(operand, TensorType)]
        literals = {type(operand) for operand in operands}
        if not dtypes:
            return DEFAULTS[
                next((kind for kind in (complex, float, int) if kind in literals), bool)
            ]
        code = bool_.code
        for dtype in sorted(dtypes, key=lambda dtype: dtype.kind not in "fc"):
            code = self._pairs[code, dtype.code]
        if int in literals:
            code = self._literals[code].with_int
        if float in literals:
            code = self._literals[code].with_float
        if complex in literals:
            code = self._literals[code].with_complex
        return BY_CODE[code]


class OpRules:
    """What the registry says of one op."""

    def __init__(self, info: pb.OpInfo, promotions: Promotions, limits: pb.Limits) -> None:
        self._info = info
        self._promotions = promotions
        self._max_operands = limits.max_operands_per_op
        self._shape_rule = _shapes.RULES.get(info.shape_rule)
        self._dtype_rules = {rule.promoted: rule.result for rule in info.dtype_rules}
        self._converters = {one.name: _attributes.converter_of(one) for one in info.attributes}
        self._required = [one.name for one in info.attributes if one.required]
        self._defaults = {
            one.name: _attributes.default_of(one)
            for one in info.attributes
            if one.HasField("default_value")
        }
        self._scalars = [
            one.name for one in info.attributes if one.kind == pb.ATTRIBUTE_KIND_SCALAR
        ]
        # The kinds of operand at which an integer's value can change the shape of a result.
        self._sizing = {pb.OPERAND_KIND_POSITION}
        if self._shape_rule is None and info.shape_rule not in _byte_rules.RULES:
            self._sizing.add(pb.OPERAND_KIND_INDEX)
        self.takes_optional = any(one.optional for one in info.operands)
        self.picks_dtype = not info.operands and "dtype" in self._converters

    def attributes(self, given: Mapping[str, Any]) -> dict[str, Attribute]:
        """Each as its declared type. None leaves out a dtype, or one with no default."""
        try:
            return {
                name: self._converters[name](name, value)
                for name, value in given.items()
                if value is not None or (name in self._defaults and name != "dtype")
            }
        except KeyError as name:
            raise InvalidTypeError(f"{self._info.name}: has no attribute {name}") from None
        except Error as error:
            raise type(error)(f"{self._info.name}: {error}") from None

    def are_keys(self, given: Mapping[str, Any]) -> bool:
        """Whether attributes that equal these, and have their types, are sure to mean the same."""
        for name in self._scalars:
            number = given.get(name)
            if isinstance(number, complex) or (isinstance(number, float) and number == 0):
                return False  # A zero equals that of the other sign.
        return all(map(_is_constant, given.values()))

    def reads_literals(self, operands: Sequence[OperandType]) -> bool:
        """Whether the result types depend on more than the classes of the literals."""
        return any(
            isinstance(operand, int) and self._kind_at(place) in self._sizing
            for place, operand in enumerate(operands)
        )

    def promotes(self, place: int) -> bool:
        return self._kind_at(place) == pb.OPERAND_KIND_PROMOTED

    def keeps(self, dtype: DType) -> bool:
        """Whether operands that are promoted to `dtype` give a result of it."""
        return self._dtype_rules.get(dtype.code) == dtype.code

    def lone_float(self, operands: Sequence[OperandType]) -> int | None:
        """The place of a literal that gives 32-bit floats only because it meets no tensor."""
        promoted = [(place, one) for place, one in enumerate(operands) if self.promotes(place)]
        if any(isinstance(operand, TensorType) for _, operand in promoted):
            return None
        return next((place for place, one in promoted if isinstance(one, (float, complex))), None)

    def result_types(
        self, operands: Sequence[OperandType], attributes: Mapping[str, Attribute]
    ) -> list[TensorType] | None:
        """None where only the daemon can tell."""
        try:
            return self._result_types(operands, {**self._defaults, **attributes})
        except Error as error:
            raise type(error)(f"{self._info.name}: {error}") from None

    def _result_types(
        self, operands: Sequence[OperandType], attributes: Mapping[str, Any]
    ) -> list[TensorType] | None:
        if self._info.shape_rule == pb.SHAPE_RULE_GATE_TABLES:
            is_allowed = len(operands) <= self._max_operands
            return _gate_rules.tables(operands, attributes["perception"]) if is_allowed else None
        kinds = self._operand_kinds(operands)
        for name in self._required:
            if name not in attributes:
                raise InvalidTypeError(f"needs {name}")
        if self._info.shape_rule in _byte_rules.RULES:
            return _byte_rules.results(self._info, operands, attributes)
        if self._shape_rule is None or not self._info.result_count:
            return None

        promoted, own, shapes, positions = [], [], [], []
        assigned = [attributes["fill_value"]] if "fill_value" in attributes else []
        for kind, operand in zip(kinds, operands, strict=True):
            if kind == pb.OPERAND_KIND_POSITION and isinstance(operand, int):
                positions.append(operand)
                continue
            shapes.append(operand.shape if isinstance(operand, TensorType) else ())
            if kind == pb.OPERAND_KIND_PROMOTED:
                promoted.append(operand)
            elif kind == pb.OPERAND_KIND_ASSIGNED:
                assigned.append(operand)
            elif kind == pb.OPERAND_KIND_OWN:
                own.append(operand)
        if not promoted and not attributes.keys() & {"dtype", "fill_value"}:
            return None

        # Most ops refuse a number that the result's dtype cannot hold, but not all.
        dtype = self._result_dtype(promoted, attributes)
        cast = assigned + own + (promoted if "dtype" in attributes else [])
        if dtype.kind != "c" and any(_dtype_of(one).kind == "c" for one in cast):
            return None
        masks = own if self._info.shape_rule == pb.SHAPE_RULE_ATTENTION else []
        if any(_dtype_of(mask).kind not in "bf" for mask in masks):
            return None
        meets_tensor = any(isinstance(operand, TensorType) for operand in promoted)
        for number in (number for number in promoted + assigned if isinstance(number, int)):
            if not (fits(number, dtype) and (meets_tensor or fits(number, int64))):
                return None
        if (shape := self._shape_rule(_shapes.Call(shapes, positions, attributes))) is None:
            return None
        _shapes.checked(tuple(1 if side == UNKNOWN else side for side in shape))
        if self._info.shape_rule == pb.SHAPE_RULE_TOP_K:
            return [tensor_type(dtype, shape), tensor_type(int64, shape)]
        return [tensor_type(dtype, shape)] * self._info.result_count

    def _kind_at(self, place: int) -> int:
        specs = self._info.operands
        return specs[min(place, len(specs) - 1)].kind if specs else pb.OPERAND_KIND_UNSPECIFIED

    def _operand_kinds(self, operands: Sequence[OperandType]) -> list[int]:
        specs = list(self._info.operands)
        if len(operands) > self._max_operands:
            raise InvalidValueError(
                f"got {len(operands)} operands; the limit is {self._max_operands}"
            )
        if specs and specs[-1].variadic:
            rest = specs.pop()
            specs += [rest] * max(len(operands) - len(specs), 0 if specs else 1)
        elif self.takes_optional and len(operands) < len(specs):
            specs.pop()
        if len(operands) != len(specs):
            raise InvalidTypeError(f"takes {len(specs)} operands, but got {len(operands)}")
        for spec, operand in zip(specs, operands, strict=True):
            allowed, wanted = _NEEDS.get(spec.kind, ("biufc", ""))
            misplaced = spec.kind == pb.OPERAND_KIND_POSITION and isinstance(operand, TensorType)
            if misplaced or _dtype_of(operand).kind not in allowed:
                raise InvalidTypeError(f"{spec.name} must be {wanted}, but got {operand}")
        return [spec.kind for spec in specs]

    def _result_dtype(self, promoted: list[OperandType], attributes: Mapping[str, Any]) -> DType:
        asked: DType | None = attributes.get("dtype")
        if promoted:
            dtype = self._promotions.promote(promoted)
        else:
            dtype = asked or DEFAULTS[type(attributes["fill_value"])]
        if dtype.code not in self._dtype_rules:
            taken = ", ".join(BY_CODE[code].name for code in self._dtype_rules if code in BY_CODE)
            raise InvalidTypeError(f"does not take {dtype}, only {taken}")
        return asked or BY_CODE[self._dtype_rules[dtype.code]]


class Registry(dict[str, OpRules]):
    """A daemon's ops by name, each read when it is first used."""

    def __init__(self, listed: pb.ListOpsResponse, limits: pb.Limits) -> None:
        self.infos = {info.name: info for info in listed.ops}
        self.promotions = Promotions(listed)
        self._limits = limits

    def __missing__(self, name: str) -> OpRules:
        if name not in self.infos:
            raise Error(f"this daemon has no op {name!r}; it may be older than the client")
        rules = self[name] = OpRules(self.infos[name], self.promotions, self._limits)
        return rules
