"""The rules of the byte ops. They know every good call, and leave the rest to the daemon."""

from collections.abc import Mapping, Sequence
from typing import Any

from . import _protocol as pb
from . import _shapes
from ._dtypes import BY_CODE, UNKNOWN, Scalar, TensorType, fits, int64, tensor_type, uint8, uint64

RULES = (pb.SHAPE_RULE_BYTES, pb.SHAPE_RULE_BYTES_SUM)


def results(
    op: pb.OpInfo, operands: Sequence[TensorType | Scalar], given: Mapping[str, Any]
) -> list[TensorType] | None:
    buffers, shapes = [], []
    for spec, operand in zip(op.operands, operands, strict=True):
        is_tensor = isinstance(operand, TensorType)
        if spec.kind != pb.OPERAND_KIND_INDEX and spec.name != "value":
            if not isinstance(operand, TensorType) or operand.dtype is not uint8:
                return None
            buffers.append(operand)
        elif isinstance(operand, TensorType) and operand.dtype.kind != "c":
            shapes.append(operand.shape)
        elif is_tensor or isinstance(operand, complex):
            return None
        elif isinstance(operand, int) and not fits(
            operand, uint8 if spec.name == "value" else int64
        ):
            return None
    dtype = given.get("dtype")
    if dtype is not None and dtype.kind not in "iuf":
        return None
    shape = _shapes.broadcast(*shapes)
    _shapes.checked(tuple(1 if side == UNKNOWN else side for side in shape))
    if op.update:
        return [tensor_type(uint8, buffers[0].shape)]
    if dtype is None:
        dtype = BY_CODE[op.dtype_rules[0].result]
    elif op.shape_rule == pb.SHAPE_RULE_BYTES_SUM:
        dtype = {"i": int64, "u": uint64}.get(dtype.kind, dtype)
    return [tensor_type(dtype, shape)]
