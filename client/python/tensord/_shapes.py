"""The shape rules of registry.proto. Each raises the kind of error that the daemon would."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from . import _protocol as pb
from ._dtypes import Shape
from ._errors import AxisError, InvalidIndexError, InvalidValueError

MAX_RANK = 32
MAX_ELEMENTS = 2**48


class Call(NamedTuple):
    shapes: Sequence[Shape]  # Of the operands that are not positions.
    positions: Sequence[int]
    attributes: Mapping[str, Any]  # With defaults filled in.


def checked(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise InvalidValueError(f"a shape has {len(shape)} axes; the limit is {MAX_RANK}")
    if any(side < 0 for side in shape):
        raise InvalidValueError(f"shape {shape} has a negative side")
    if math.prod(side for side in shape if side) > MAX_ELEMENTS:
        raise InvalidValueError(f"shape {shape} is too large; the limit is 2^48 elements")
    return shape


def axis_of(shape: Shape, axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise AxisError(f"axis {axis} is out of range for shape {shape}")
    return axis % len(shape)


def axes_of(shape: Shape, given: Shape | None) -> Shape:
    """The given axes counted from 0, or all of them."""
    if given is None:
        return tuple(range(len(shape)))
    axes: Shape = ()
    for axis in (axis_of(shape, axis) for axis in given):
        if axis in axes:
            raise InvalidValueError(f"{given} names axis {axis} twice")
        axes += (axis,)
    return axes


def broadcast(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, side in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = side
            elif side not in (1, result[axis]):
                raise InvalidValueError(
                    f"cannot broadcast {' with '.join(map(str, shapes))}: "
                    f"sides {result[axis]} and {side} differ, and neither is 1"
                )
    return tuple(result)


def broadcast_to(shape: Shape, target: Shape) -> Shape:
    if shape != target and broadcast(shape, checked(target)) != target:
        raise InvalidValueError(f"cannot broadcast {shape} to {target}")
    return target


def reshape(shape: Shape, target: Shape) -> Shape:
    size = math.prod(shape)
    result = target
    if target.count(-1) > 1:
        raise InvalidValueError(f"shape {target} has more than one -1")
    if -1 in target and (known := -math.prod(target)) > 0:
        result = tuple(size // known if side == -1 else side for side in target)
    if math.prod(result) != size or min(result, default=0) < 0:
        raise InvalidValueError(f"cannot reshape {shape}, with {size} elements, to {target}")
    return checked(result)


def permutation(shape: Shape, given: Shape | None) -> Shape:
    axes = axes_of(shape, given)
    if len(axes) != len(shape):
        raise InvalidValueError(f"axes {given} do not name each axis of shape {shape}")
    return axes[::-1] if given is None else axes


def _splice(shape: Shape, axis: int, sides: Shape) -> Shape:
    return shape[:axis] + sides + shape[axis + 1 :]


def _reduce(call: Call) -> Shape:
    shape = call.shapes[0]
    axes = axes_of(shape, call.attributes.get("axis"))
    if call.attributes.get("keepdims"):
        return tuple(1 if axis in axes else side for axis, side in enumerate(shape))
    return tuple(side for axis, side in enumerate(shape) if axis not in axes)


def _reduce_nonempty(call: Call) -> Shape:
    shape = call.shapes[0]
    for axis in axes_of(shape, call.attributes.get("axis")):
        if shape[axis] == 0:
            raise InvalidValueError(f"axis {axis} of shape {shape} is empty")
    return _reduce(call)


def _along_axis(call: Call) -> Shape:
    axis_of(call.shapes[0], call.attributes["axis"])
    return call.shapes[0]


def _matmul(call: Call) -> Shape:
    left, right = call.shapes
    if not left or not right:
        raise InvalidValueError(f"cannot multiply {left} by {right}: each needs at least one axis")
    if left[-1] != right[-2:][0]:
        raise InvalidValueError(
            f"cannot multiply {left} by {right}: "
            f"the left has {left[-1]} columns, so the right needs {left[-1]} rows"
        )
    return broadcast(left[:-2], right[:-2]) + left[-2:-1] + right[1:][-1:]


def _transpose(call: Call) -> Shape:
    shape = call.shapes[0]
    return tuple(shape[axis] for axis in permutation(shape, call.attributes.get("axes")))


def _slice(call: Call) -> Shape:
    shape, starts = call.shapes[0], call.positions
    sizes: Shape = call.attributes["sizes"]
    steps: Shape = call.attributes.get("steps", (1,) * len(shape))
    if not len(shape) == len(starts) == len(sizes) == len(steps):
        raise InvalidValueError(
            f"shape {shape} needs {len(shape)} starts, sizes and steps, "
            f"but got {len(starts)}, {len(sizes)} and {len(steps)}"
        )
    checked(sizes)
    for axis, (side, start, size, step) in enumerate(zip(shape, starts, sizes, steps, strict=True)):
        if step == 0:
            raise InvalidValueError(f"the step on axis {axis} is 0")
        if size and not (0 <= start < side and 0 <= start + (size - 1) * step < side):
            raise InvalidIndexError(
                f"{size} elements from {start} in steps of {step} "
                f"do not fit axis {axis} of shape {shape}"
            )
    return sizes


def _slice_update(call: Call) -> Shape:
    broadcast_to(call.shapes[1], _slice(call))
    return call.shapes[0]


def _concat(call: Call) -> Shape:
    first = call.shapes[0]
    axis = axis_of(first, call.attributes["axis"])
    for shape in call.shapes:
        if len(shape) != len(first) or _splice(shape, axis, ()) != _splice(first, axis, ()):
            raise InvalidValueError(
                f"cannot join {first} and {shape} along axis {axis}: their other sides must match"
            )
    return _splice(first, axis, (sum(shape[axis] for shape in call.shapes),))


def _take(call: Call) -> Shape:
    shape, indices = call.shapes[:2]
    axis = axis_of(shape, call.attributes["axis"])
    taken = _splice(shape, axis, indices)
    for value in call.shapes[2:]:
        broadcast_to(value, taken)
    if shape[axis] == 0 and 0 not in indices:
        raise InvalidIndexError(f"axis {axis} of shape {shape} is empty, so no index is in range")
    return taken


def _put(call: Call) -> Shape:
    _take(call)
    return call.shapes[0]


def _top_k(call: Call) -> Shape:
    shape, k = call.shapes[0], call.attributes["k"]
    axis = axis_of(shape, call.attributes["axis"])
    if not 0 <= k <= shape[axis]:
        raise InvalidValueError(f"k is {k}, but axis {axis} of shape {shape} has {shape[axis]}")
    return _splice(shape, axis, (k,))


RULES: dict[int, Callable[[Call], Shape]] = {
    pb.SHAPE_RULE_BROADCAST: lambda call: broadcast(*call.shapes),
    pb.SHAPE_RULE_CREATE: lambda call: call.attributes["shape"],
    pb.SHAPE_RULE_REDUCE: _reduce,
    pb.SHAPE_RULE_REDUCE_NONEMPTY: _reduce_nonempty,
    pb.SHAPE_RULE_ALONG_AXIS: _along_axis,
    pb.SHAPE_RULE_MATMUL: _matmul,
    pb.SHAPE_RULE_RESHAPE: lambda call: reshape(call.shapes[0], call.attributes["shape"]),
    pb.SHAPE_RULE_TRANSPOSE: _transpose,
    pb.SHAPE_RULE_BROADCAST_TO: lambda call: broadcast_to(call.shapes[0], call.attributes["shape"]),
    pb.SHAPE_RULE_SLICE: _slice,
    pb.SHAPE_RULE_SLICE_UPDATE: _slice_update,
    pb.SHAPE_RULE_CONCAT: _concat,
    pb.SHAPE_RULE_TAKE: _take,
    pb.SHAPE_RULE_PUT: _put,
    pb.SHAPE_RULE_TOP_K: _top_k,
}
