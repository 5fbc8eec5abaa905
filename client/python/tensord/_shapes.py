"""The shape rules of registry.proto. Each raises the kind of error that the daemon would.

An unknown side is taken to fit. If it turns out not to, the daemon fails the op.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from . import _gate_rules
from . import _protocol as pb
from ._dtypes import UNKNOWN, Shape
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


def agree(shape: Shape, other: Shape) -> bool:
    """Whether the two may turn out to be equal."""
    return len(shape) == len(other) and all(
        UNKNOWN in sides or sides[0] == sides[1] for sides in zip(shape, other, strict=True)
    )


def shown(shape: Shape) -> str:
    """An operand's shape, for a message."""
    return str(shape).replace(str(UNKNOWN), "?")


def axis_of(shape: Shape, axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise AxisError(f"axis {axis} is out of range for shape {shown(shape)}")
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
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, side in enumerate(shape, len(result) - len(shape)):
            if side != 1 and result[axis] in (1, UNKNOWN):
                result[axis] = side
            elif side not in (1, UNKNOWN, result[axis]):
                raise InvalidValueError(
                    f"cannot broadcast {' with '.join(map(shown, shapes))}: "
                    f"sides {result[axis]} and {side} differ, and neither is 1"
                )
    return tuple(result)


def broadcast_to(shape: Shape, target: Shape) -> Shape:
    if shape != target:
        last = target[-len(shape) :] if shape else ()
        stretched = (
            wanted if side == 1 else side for side, wanted in zip(shape, last, strict=False)
        )
        if len(shape) > len(target) or not agree(tuple(stretched), last):
            raise InvalidValueError(f"cannot broadcast {shown(shape)} to {shown(target)}")
    return target


def reshape(shape: Shape, target: Shape) -> Shape:
    size = math.prod(shape)
    result = target
    if target.count(-1) > 1:
        raise InvalidValueError(f"shape {target} has more than one -1")
    if UNKNOWN in shape:
        checked(tuple(1 if side == -1 else side for side in target))
        return target
    if -1 in target and (known := -math.prod(target)) > 0:
        result = tuple(size // known if side == -1 else side for side in target)
    if math.prod(result) != size or min(result, default=0) < 0:
        raise InvalidValueError(f"cannot reshape {shape}, with {size} elements, to {target}")
    return checked(result)


def permutation(shape: Shape, given: Shape | None) -> Shape:
    axes = axes_of(shape, given)
    if len(axes) != len(shape):
        raise InvalidValueError(f"axes {given} do not name each axis of shape {shown(shape)}")
    return axes[::-1] if given is None else axes


def splice(shape: Shape, axis: int, sides: Shape, count: int = 1) -> Shape:
    """`shape`, with `sides` in place of `count` axes from `axis` on."""
    return shape[:axis] + sides + shape[axis + count :]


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
            raise InvalidValueError(f"axis {axis} of shape {shown(shape)} is empty")
    return _reduce(call)


def _along_axis(call: Call) -> Shape:
    axis_of(call.shapes[0], call.attributes["axis"])
    return call.shapes[0]


def _matmul(call: Call) -> Shape:
    left, right = call.shapes
    refusal = f"cannot multiply {shown(left)} by {shown(right)}"
    if not left or not right:
        raise InvalidValueError(f"{refusal}: each needs at least one axis")
    if not agree(left[-1:], right[-2:][:1]):
        raise InvalidValueError(
            f"{refusal}: the left has {left[-1]} columns, so the right needs {left[-1]} rows"
        )
    return broadcast(left[:-2], right[:-2]) + left[-2:-1] + right[1:][-1:]


def _attention(call: Call) -> Shape:
    query, key, value, *mask = call.shapes
    refusal = (
        f"cannot attend with the query {shown(query)}, the key {shown(key)} "
        f"and the value {shown(value)}"
    )
    if min(map(len, (query, key, value))) < 2:
        raise InvalidValueError(f"{refusal}: each needs an axis of tokens and one of features")
    if not agree(query[-1:], key[-1:]):
        raise InvalidValueError(
            f"{refusal}: a query has {query[-1]} features, so a key needs {query[-1]}"
        )
    if not agree(key[-2:-1], value[-2:-1]):
        raise InvalidValueError(f"{refusal}: {key[-2]} keys need {key[-2]} values")
    queries = broadcast(query[:-2], key[:-2], value[:-2]) + query[-2:-1]
    scores = queries + key[-2:-1]
    try:
        broadcast_to(mask[0] if mask else (), scores)
    except InvalidValueError:
        raise InvalidValueError(
            f"the mask {shown(mask[0])} must broadcast to {shown(scores)}, "
            "which ends in queries and keys"
        ) from None
    return queries + value[-1:]


def _transpose(call: Call) -> Shape:
    shape = call.shapes[0]
    return tuple(shape[axis] for axis in permutation(shape, call.attributes.get("axes")))


def _broadcast_to(call: Call) -> Shape:
    return broadcast_to(call.shapes[0], checked(call.attributes["shape"]))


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
        last = start + (size - 1) * step
        if size and side != UNKNOWN and not (0 <= start < side and 0 <= last < side):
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
    joined = splice(first, axis, (UNKNOWN,))
    for shape in call.shapes:
        if not agree(shape, joined):
            raise InvalidValueError(
                f"cannot join {shown(first)} and {shown(shape)} along axis {axis}: "
                "their other sides must match"
            )
        joined = splice(tuple(map(max, shape, joined)), axis, (UNKNOWN,))
    sides = [shape[axis] for shape in call.shapes]
    return joined if UNKNOWN in sides else splice(joined, axis, (sum(sides),))


def _first_of(shape: Shape, axis: int, count: int) -> int:
    """The first of `count` consecutive axes, counted from 0."""
    first = axis if (axis, count) == (len(shape), 0) else axis_of(shape, axis)
    if first + count > len(shape):
        raise InvalidIndexError(f"shape {shown(shape)} lacks {count} axes from axis {first} on")
    return first


def _indexed(shape: Shape, axis: int, indices: Sequence[Shape], value: Shape = ()) -> Shape:
    axis = _first_of(shape, axis, len(indices)) if indices else 0
    sides = broadcast(*indices)
    if 0 in shape[axis : axis + len(indices)] and min(sides, default=1) > 0:
        raise InvalidIndexError(
            f"axis {shape.index(0, axis)} of shape {shown(shape)} is empty, so no index is in range"
        )
    return broadcast_to(value, splice(shape, axis, sides, len(indices)))


def _gather(call: Call) -> Shape:
    return _indexed(call.shapes[0], call.attributes["axis"], call.shapes[1:])


def _scatter(call: Call) -> Shape:
    shape, value, *indices = call.shapes
    _indexed(shape, call.attributes["axis"], indices, value)
    return shape


def _put(call: Call) -> Shape:
    shape, indices, value = call.shapes
    _indexed(shape, call.attributes["axis"], [indices], value)
    return shape


def _masked_select(call: Call) -> Shape:
    shape, mask = call.shapes[:2]
    axis = _first_of(shape, call.attributes["axis"], len(mask))
    if not agree(mask, shape[axis : axis + len(mask)]):
        raise InvalidIndexError(
            f"a mask of shape {shown(mask)} does not match shape {shown(shape)} from axis {axis} on"
        )
    return splice(shape, axis, (UNKNOWN,), len(mask))


def _masked_update(call: Call) -> Shape:
    broadcast_to(call.shapes[2], _masked_select(call))
    return call.shapes[0]


def _top_k(call: Call) -> Shape:
    shape, k = call.shapes[0], call.attributes["k"]
    axis = axis_of(shape, call.attributes["axis"])
    if k < 0 or UNKNOWN != shape[axis] < k:
        raise InvalidValueError(f"k is {k}, which does not fit axis {axis} of shape {shown(shape)}")
    return splice(shape, axis, (k,))


def _like_first(call: Call) -> Shape:
    first, *others = call.shapes
    if "axis" in call.attributes:
        axis_of(first, call.attributes["axis"])
    for other in others:
        broadcast_to(other, first)
    return first


def _linear(call: Call) -> Shape:
    x, weight, *bias = call.shapes
    if not x or not agree(weight, (UNKNOWN, x[-1])):
        raise InvalidValueError(
            f"cannot apply a weight of shape {shown(weight)} to {shown(x)}: "
            "the weight must be (out, in), and x (..., in)"
        )
    if bias and not agree(bias[0], weight[:1]):
        raise InvalidValueError(
            f"the bias must have the shape {shown(weight[:1])}, not {shown(bias[0])}"
        )
    return x[:-1] + weight[:1]


def _embedding(call: Call) -> Shape:
    indices, weight = call.shapes
    if len(weight) != 2:
        raise InvalidValueError(f"the weight must be a matrix, but has the shape {shown(weight)}")
    return _indexed(weight, 0, [indices])


def _loss(call: Call) -> Shape:
    x, target = call.shapes
    wanted = x
    if "ignore_index" in call.attributes:
        axis = axis_of(x, call.attributes.get("axis", int(len(x) > 1)))
        if x[axis] == 0:
            raise InvalidValueError(f"axis {axis} of shape {shown(x)} has no classes")
        wanted = splice(x, axis, ())
    if not agree(target, wanted):
        raise InvalidValueError(
            f"for x of shape {shown(x)} the target must have the shape {shown(wanted)}, "
            f"not {shown(target)}"
        )
    return target if call.attributes["reduction"] == "none" else ()


def _windows(call: Call) -> Shape | None:
    """None for a call that does not fit: there are many ways, and the daemon names each."""
    (x, *parameters), given = call.shapes, call.attributes
    if len(x) not in (3, 4):
        return None
    channels, window = x[-3], given.get("kernel_size")
    if pools := window is not None:
        fits = 0 not in x[-2:]
    else:
        (weight, *bias), groups = parameters, given["groups"]
        fits = (
            groups > 0
            and agree(weight, (UNKNOWN, max(channels // groups, UNKNOWN), UNKNOWN, UNKNOWN))
            and all(count == UNKNOWN or count % groups == 0 for count in (channels, weight[0]))
            and all(agree(one, weight[:1]) for one in bias)
        )
        channels, window = weight[0] if fits else 0, weight[2:]
    pairs = window, given.get("stride", window), given["padding"], given.get("dilation", (1,))
    if not fits or any(len(pair) not in (1, 2) for pair in pairs):
        return None
    sides = []
    for side, end in zip(x[-2:], (0, -1), strict=True):
        taps, stride, padding, dilation = (pair[end] for pair in pairs)
        if min(stride, padding + 1, dilation) < 1 or max(taps, stride, padding, dilation) >= 2**31:
            return None
        if taps == 0 or (pools and taps < 2 * padding):
            return None
        slack = side + 2 * padding - dilation * (taps - 1) - 1
        if (is_known := UNKNOWN not in (side, taps)) and slack < 0:
            return None
        sides.append(slack // stride + 1 if is_known else UNKNOWN)
    return (*x[:-3], channels, *sides)


RULES: dict[int, Callable[[Call], Shape | None]] = {
    pb.SHAPE_RULE_BROADCAST: lambda call: broadcast(*call.shapes),
    pb.SHAPE_RULE_CREATE: lambda call: checked(call.attributes["shape"]),
    pb.SHAPE_RULE_REDUCE: _reduce,
    pb.SHAPE_RULE_REDUCE_NONEMPTY: _reduce_nonempty,
    pb.SHAPE_RULE_ALONG_AXIS: _along_axis,
    pb.SHAPE_RULE_MATMUL: _matmul,
    pb.SHAPE_RULE_ATTENTION: _attention,
    pb.SHAPE_RULE_RESHAPE: lambda call: reshape(call.shapes[0], call.attributes["shape"]),
    pb.SHAPE_RULE_TRANSPOSE: _transpose,
    pb.SHAPE_RULE_BROADCAST_TO: _broadcast_to,
    pb.SHAPE_RULE_SLICE: _slice,
    pb.SHAPE_RULE_SLICE_UPDATE: _slice_update,
    pb.SHAPE_RULE_CONCAT: _concat,
    pb.SHAPE_RULE_TAKE: _gather,
    pb.SHAPE_RULE_PUT: _put,
    pb.SHAPE_RULE_TOP_K: _top_k,
    pb.SHAPE_RULE_GATHER: _gather,
    pb.SHAPE_RULE_SCATTER: _scatter,
    pb.SHAPE_RULE_MASKED_SELECT: _masked_select,
    pb.SHAPE_RULE_MASKED_UPDATE: _masked_update,
    pb.SHAPE_RULE_LIKE_FIRST: _like_first,
    pb.SHAPE_RULE_LINEAR: _linear,
    pb.SHAPE_RULE_EMBEDDING: _embedding,
    pb.SHAPE_RULE_LOSS: _loss,
    pb.SHAPE_RULE_WINDOWS: _windows,
    pb.SHAPE_RULE_GATE_NETWORK: lambda call: _gate_rules.network(call.shapes, call.attributes),
    pb.SHAPE_RULE_CIRCUIT: lambda call: _gate_rules.circuit(call.shapes, call.attributes),
}
