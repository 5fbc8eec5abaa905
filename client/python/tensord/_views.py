"""Views: which elements of its base an array shows, and the ops that read and write them.

A view lives in the client alone. Each use records its ops afresh and releases their results, so
it always sees the base's latest value, and holds no handle that would stop a write in place.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from . import _wire
from ._dtypes import Shape
from ._lane import Operand, Value
from ._recorder import derived_template


class Step(NamedTuple):
    """An op that a view needs, encoded but for its handles."""

    template: bytes
    starts: tuple[bytes, ...]
    shape: Shape

    def record(self, source: Value) -> Value:
        scheduler = source.lane.recorder.scheduler
        lane = scheduler.current.lane
        result = Value(lane, source.type.with_shape(self.shape))
        encoded = self.template % (source.handle, *self.starts, result.handle)
        scheduler.append(lane, encoded, (source,), (result,))
        return result


class View(NamedTuple):
    """A strided region of a source, with its axes reordered, dropped or added.

    The source is the base, or else the view `parent`, given the shape `source` by the op `via`.
    Slices and transposes fold into one View; only those ops add a link. A view of a whole base
    that only rearranges its axes may have an unknown side.
    """

    parent: View | None
    source: Shape
    strides: Shape  # Of the source, in elements, were the base laid out in row-major order.
    via: Literal["reshape", "broadcast_to", "diagonal"]
    read_only: bool
    # The region, on each axis of the source.
    starts: Shape
    sizes: Shape
    steps: Shape
    # For each axis of the view, the source's axis; None for an added one, whose side is 1.
    axes: tuple[int | None, ...]

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def whole(shape: Shape) -> View:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        region = (0,) * len(shape), shape, (1,) * len(shape)
        return View(None, shape, strides, "reshape", False, *region, tuple(range(len(shape))))

    @property
    def shape(self) -> Shape:
        return tuple([1 if axis is None else self.sizes[axis] for axis in self.axes])

    @property
    def own_strides(self) -> Shape:
        """For each of the view's axes, as `strides` are for the source's."""
        return tuple(
            0 if axis is None or self.sizes[axis] == 1 else self.strides[axis] * self.steps[axis]
            for axis in self.axes
        )

    @property
    def offset(self) -> int:
        """Of its first element, in the units of `strides`."""
        return sum(sum(map(operator.mul, view.starts, view.strides)) for view in self._chain())

    @property
    def is_contiguous(self) -> bool:
        return 0 in self.sizes or self.own_strides == View.whole(self.shape).own_strides

    @property
    def extent(self) -> int:
        """How many elements of the base `write` stores."""
        return math.prod(self._chain()[0].sizes)

    def select(self, index: Sequence[int | range | None]) -> View:
        """`index` has an int or a range, within bounds, for each axis, and None to add one."""
        starts, sizes, steps = list(self.starts), list(self.sizes), list(self.steps)
        axes: list[int | None] = []
        old_axes = iter(self.axes)
        for item in index:
            if isinstance(item, range) and not item:
                shape = tuple(1 if i is None else len(i) for i in index if not isinstance(i, int))
                return self._emptied(shape)
            axis = None if item is None else next(old_axes)
            if axis is not None and isinstance(item, int):
                starts[axis] += item * steps[axis]
                sizes[axis], steps[axis] = 1, 1
            elif axis is not None and isinstance(item, range):
                starts[axis] += item.start * steps[axis]
                sizes[axis] = len(item)
                steps[axis] = steps[axis] * item.step if len(item) > 1 else 1
            if not isinstance(item, int):
                axes.append(axis)
        return View(*self[:5], tuple(starts), tuple(sizes), tuple(steps), tuple(axes))

    @staticmethod
    def rows(shape: Shape, index: int | range) -> View:
        """A short cut of `select`, for a row of a whole base, or for two or more."""
        whole = View.whole(shape)
        if isinstance(index, int):
            start, size, step, axes = index, 1, 1, whole.axes[1:]
        else:
            start, size, step, axes = index.start, len(index), index.step, whole.axes
        region = (start, *whole.starts[1:]), (size, *shape[1:]), (step, *whole.steps[1:])
        return View._make((*whole[:5], *region, axes))

    def rearrange(self, order: Sequence[int | None]) -> View:
        """With the given axes. None adds one, and any that are left out must have sides of 1."""
        return View(*self[:8], tuple([None if axis is None else self.axes[axis] for axis in order]))

    def broadcast(self, shape: Shape) -> View:
        strides = (0,) * (len(shape) - len(self.axes)) + self.own_strides
        return View(self, shape, strides, "broadcast_to", True, *View.whole(shape)[5:])

    def diagonal(self) -> View:
        """Of the last two axes, which have equal sides."""
        *outer, down, across = self.own_strides
        shape = self.shape[:-1]
        return View(self, shape, (*outer, down + across), "diagonal", True, *View.whole(shape)[5:])

    def reshape(self, shape: Shape) -> View | None:
        """None where NumPy would copy, since no strides give that shape."""
        if 0 in shape:
            return self._emptied(shape)
        long_axes = [axis for axis in self.axes if axis is not None and self.sizes[axis] != 1]
        if [self.sizes[axis] for axis in long_axes] == [side for side in shape if side != 1]:
            axes = tuple(None if side == 1 else long_axes.pop(0) for side in shape)
            return View(*self[:8], axes)
        strides = _restride(self.shape, self.own_strides, shape)
        if strides is None:
            return None
        only_reshapes = self._covers_source() and self._order() is None and self.via == "reshape"
        parent = self.parent if only_reshapes else self
        return View(parent, shape, strides, "reshape", self.read_only, *View.whole(shape)[5:])

    def read(self, base: Value) -> Value:
        return _follow(_reading(self, base.type.shape), base)

    def write(self, base: Value, operand: Operand) -> Value:
        """The base's next value: `operand`, which must broadcast to the view, written into it."""
        if 0 in self.sizes:
            return base
        chain = self._chain()
        sources = [reshaped(base, chain[0].source)]
        for outer, inner in itertools.pairwise(chain):
            sources.append(reshaped(_follow(outer._region_steps(), sources[-1]), inner.source))
        for view in reversed(chain):
            # A failure on the way reaches the outermost update, which then keeps the old value.
            updated = view._write_region(sources.pop(), operand, replace=view.parent is None)
            shape = base.type.shape if view.parent is None else view.parent.shape
            operand = updated = reshaped(updated, shape)
        return updated

    def _emptied(self, shape: Shape) -> View:
        return View.whole(shape)._replace(read_only=self.read_only)

    def _chain(self) -> list[View]:
        chain = [self]
        while chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        return chain[::-1]

    def _covers_source(self) -> bool:
        return self.sizes == self.source and -1 not in self.steps

    def _order(self) -> list[int] | None:
        """The source's long axes in the view's order, or None if that is their own order."""
        order = [axis for axis in self.axes if axis is not None and self.sizes[axis] != 1]
        return None if order == sorted(order) else order

    def _region_steps(self) -> Iterator[Step]:
        """From the source to the view."""
        shape = self.sizes
        if not self._covers_source():
            yield _step("slice", _region(shape, self.steps), shape, self.starts)
        if order := self._order():
            order += [axis for axis in range(len(self.source)) if axis not in order]
            yield (transposing := _transposing(shape, tuple(order)))
            shape = transposing.shape
        if shape != self.shape:
            yield _shaping("reshape", self.shape)

    def _write_region(self, source: Value, operand: Operand, replace: bool) -> Value:
        if isinstance(operand, Value) and operand.type.shape:
            given = operand.type.shape
            sides = dict(zip(reversed(self.axes), reversed(given), strict=False))
            aligned = tuple(sides.get(axis, 1) for axis in range(len(self.source)))
            if order := self._order():
                operand = reshaped(operand, tuple(aligned[axis] for axis in order))
                back = tuple(map(order.index, sorted(order)))
                operand = _transposing(operand.type.shape, back).record(operand)
            operand = reshaped(operand, aligned)
        operands, region = (source, operand, *self.starts), _region(self.sizes, self.steps)
        return source.lane.recorder.record_unchecked(
            "slice_update", operands, region, source.type, replace=replace
        )[0]


def reshaped(value: Value, shape: Shape) -> Value:
    return value if value.type.shape == shape else _shaping("reshape", shape).record(value)


def write_element(base: Value, number: Operand, position: Shape) -> Value:
    """A short cut of `View.write`."""
    ones = (1,) * len(position)
    operands, region = (base, number, *position), _region(ones, ones)
    record = base.lane.recorder.record_unchecked
    return record("slice_update", operands, region, base.type, replace=True)[0]


def _follow(steps: Iterable[Step], value: Value) -> Value:
    for step in steps:
        value = step.record(value)
    return value


@functools.lru_cache(maxsize=1024)
def _reading(view: View, shape: Shape) -> list[Step]:
    """From a base of `shape` to the view."""
    if 0 in view.sizes:  # Nothing of the base is shown but its dtype, or its error.
        nothing = _step("slice", _region((0,), (1,)), (0,), (0,))
        return [_shaping("reshape", (math.prod(shape),)), nothing, _shaping("reshape", view.shape)]
    steps = []
    for link in view._chain():
        if link.via == "diagonal":
            steps.append(_step("diagonal", b"", link.source))
        elif link.source != shape:
            steps.append(_shaping(link.via, link.source))
        steps += link._region_steps()
        shape = link.shape
    return steps


def _step(op: str, attributes: bytes, shape: Shape, starts: Shape = ()) -> Step:
    tags = (_wire.HANDLE,) + (_wire.INT,) * len(starts)
    template = derived_template(op, tags, attributes, 1, False)
    return Step(template, tuple([_wire.literal(start)[1] for start in starts]), shape)


@functools.lru_cache(maxsize=1024)
def _shaping(op: str, shape: Shape) -> Step:
    return _step(op, _wire.attribute("shape", shape), shape)


def _transposing(shape: Shape, order: Shape) -> Step:
    return _step("transpose", _wire.attribute("axes", order), tuple(shape[axis] for axis in order))


@functools.lru_cache(maxsize=1024)
def _region(sizes: Shape, steps: Shape) -> bytes:
    return _wire.attribute("sizes", sizes) + _wire.attribute("steps", steps)


def _restride(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """The strides that show the same elements in the same order as `target`, if any do."""
    runs: list[tuple[int, int]] = []  # The length and stride of each evenly spaced run of axes.
    for side, stride in zip(shape, strides, strict=True):
        if side != 1:
            joins = bool(runs) and runs[-1][1] == side * stride
            runs.append((side * runs.pop()[0] if joins else side, stride))
    result = []
    left, stride = 1, 0
    for side in reversed(target):
        if left == 1 and side != 1:
            left, stride = runs.pop()
        if left % side:
            return None
        result.append(stride)
        left, stride = left // side, stride * side
    return tuple(reversed(result))
