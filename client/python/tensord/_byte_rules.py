"""The rules of the byte ops. They know every good call, and leave the rest to the daemon."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _protocol as pb
from . import _shapes
from ._dtypes import BY_CODE, UNKNOWN, Scalar, TensorType, fits, int64, tensor_type, uint8, uint64

RULES = (pb.SHAPE_RULE_BYTES, pb.SHAPE_RULE_BYTES_SUM)


def _is_buffer(spec: pb.OperandInfo) -> bool:
    return spec.kind != pb.OPERAND_KIND_INDEX and spec.name != "value"


def _suits(spec: pb.OperandInfo, operand: TensorType | Scalar) -> bool:
    if isinstance(operand, TensorType):
        return operand.dtype is uint8 if _is_buffer(spec) else operand.dtype.kind != "c"
    if _is_buffer(spec) or isinstance(operand, complex):
        return False
    return isinstance(operand, float) or fits(operand, uint8 if spec.name == "value" else int64)


def results(
    op: pb.OpInfo, operands: Sequence[TensorType | Scalar], given: Mapping[str, Any]
) -> list[TensorType] | None:
    specs = list(zip(op.operands, operands, strict=True))
    if not all(_suits(spec, operand) for spec, operand in specs):
        return None
    dtype = given.get("dtype")
    if dtype is not None and dtype.kind not in "iuf":
        return None
    tensors = [(spec, one) for spec, one in specs if isinstance(one, TensorType)]
    shape = _shapes.broadcast(*(one.shape for spec, one in tensors if not _is_buffer(spec)))
    _shapes.checked(tuple(1 if side == UNKNOWN else side for side in shape))
    if op.update:
        return [tensor_type(uint8, tensors[0][1].shape)]
    if dtype is None:
        dtype = BY_CODE[op.dtype_rules[0].result]
    elif op.shape_rule == pb.SHAPE_RULE_BYTES_SUM:
        dtype = {"i": int64, "u": uint64}.get(dtype.kind, dtype)
    return [tensor_type(dtype, shape)]
