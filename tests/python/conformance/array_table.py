"""Rows for the ops of array_oracle.py. A draw takes a Draw and a tensor, as Draw's own do."""

import numpy as np

from . import array_oracle as oracle
from .draw import Draw
from .numerics import BOOL, INT64, INTEGERS
from .oracle import wide
from .table import TABLE, Call, Row

# The count of results that depends on the operands.
VARIADIC = 0


def alike(draw, x):
    return [x], draw.some(dtype=draw.dtype_near(x))


def full_like(draw, x):
    return [x], {**alike(draw, x)[1], "fill_value": draw.choice([0, 1, 3, True, 100])}


def eye(draw, x):
    options = draw.some(n_cols=draw.randint(0, 9), k=draw.randint(-4, 4), dtype=x.dtype)
    return [], {"n_rows": x.shape[0] if x.ndim else 1, **options}


def linspace(draw, x):
    # Whole steps of a power of two, so that one result is right.
    start, count, endpoint = draw.choice([0, 2.5, 8]), x.size % 50, draw.chance(0.5)
    step = draw.choice([0.25, 2, *[0.5j] * (x.dtype.kind == "c")])
    ends = {"start": start, "stop": start + step * (count - endpoint), "endpoint": endpoint}
    return [], {**ends, "num": count, **draw.some(dtype=x.dtype)}


def triangle(draw, x):
    return [x], draw.some(k=draw.randint(-3, 3))


def meshgrid(draw, x):
    others = [draw.tensor(draw.dtype_near(x), (draw.randint(0, 3),)) for _ in range(2)]
    return [x, *others[: draw.randint(0, 2)]], draw.some(indexing=draw.choice(["xy", "ij"]))


def broadcast_arrays(draw, x):
    others = [draw.tensor(draw.dtype_near(x), draw.within(x.shape)) for _ in range(2)]
    return draw.sample([x, *others], draw.randint(1, 3)), {}


def some_axes(draw, x):
    return draw.axes(x, draw.randint(0, x.ndim))


def permute_dims(draw, x):
    return [x], {"axes": draw.axes(x, x.ndim)}


def moveaxis(draw, x):
    source = some_axes(draw, x)
    return [x], {"source": source, "destination": draw.axes(x, len(source))}


def expand_dims(draw, x):
    count = draw.randint(1, 2)
    return [x], {"axis": draw.axes(np.empty([0] * (x.ndim + count)), count)}


def over_axes(draw, x):
    return [x], draw.some(axis=some_axes(draw, x))


def roll(draw, x):
    if x.ndim == 0 or draw.chance(0.3):
        return [x], {"shift": draw.randint(-70, 70)}
    axes = [draw.axis(x) for _ in range(draw.randint(1, 3))]
    return [x], {"shift": [draw.randint(-9, 9) for _ in axes][: draw.choice([1, 3])], "axis": axes}


def tile(draw, x):
    return [x], {"repetitions": [draw.choice([0, 1, 2, 2, 3]) for _ in range(draw.randint(0, 3))]}


def repeat(draw, x):
    options = draw.some(axis=draw.axis(x))
    side = x.shape[options["axis"]] if options and x.ndim else x.size
    counts = draw.numbers.integers(0, 4, draw.choice([side, side, 1, ()]))
    return [x, draw.choice([2, np.asarray(counts).astype(draw.choice(INTEGERS))])], options


def stack(draw, x):
    others = [draw.tensor(draw.dtype_near(x), x.shape) for _ in range(draw.randint(0, 2))]
    return [x, *others], draw.some(axis=draw.randint(-x.ndim - 1, x.ndim))


def cumulate(draw, x):
    options = draw.some(dtype=draw.dtype_near(x), include_initial=draw.chance(0.5))
    return [x], options | ({"axis": draw.axis(x)} if draw.chance(0.85) else {})


def diff(draw, x):
    return [x], draw.some(axis=draw.axis(x), n=draw.randint(0, 3))


def sort(draw, x):
    return [x], draw.some(axis=draw.axis(x), descending=draw.chance(0.7), stable=draw.chance(0.3))


def searchsorted(draw, x):
    haystack = np.concatenate([draw.tensor(x.dtype, (draw.randint(0, 40),)), x.ravel()[::3]])
    order = np.argsort(wide(haystack))
    operands = [haystack, x, order] if draw.chance(0.3) else [haystack[order], x]
    return operands, draw.some(side=draw.choice(["left", "right"]))


def isin(draw, x):
    other = draw.choice([x.ravel()[::3].copy(), draw.partner(x, (draw.randint(0, 9),))])
    return draw.sample([x, other], 2), draw.some(invert=True)


def positions(draw, side, shape):
    return np.asarray(draw.numbers.integers(-side, max(side, 1), shape), INT64)


def take_along_axis(draw, x):
    axis = draw.axis(x)
    shape = [1 if draw.chance(0.2) else side for side in x.shape]
    if shape:
        shape[axis] = draw.randint(0, 6) * (x.shape[axis] > 0)
    return [x, positions(draw, x.shape[axis] if shape else 1, shape)], {"axis": axis}


def gather(draw, x):
    axis = draw.randrange(max(x.ndim, 1))
    sides = x.shape[axis : draw.randint(axis + 1, axis + 3)] or (1,)
    shape = draw.choice([(), (5,), (2, 3), (0,)])
    shapes = [draw.within(shape) for _ in sides] if all(sides) else [(0,)] * len(sides)
    return [x, *map(positions, [draw] * len(sides), sides, shapes)], {"axis": axis}


def scatter(draw, x):
    (_, *indices), options = gather(draw, x)
    shape = oracle.gather(x, *indices, **options).shape if x.ndim else ()
    return [x, draw.assigned(x, shape), *indices], options


def masked_select(draw, x):
    axis = draw.randint(0, x.ndim)
    return [x, draw.tensor(BOOL, x.shape[axis : draw.randint(axis, x.ndim + 1)])], {"axis": axis}


def masked_update(draw, x):
    operands, options = masked_select(draw, x)
    return [*operands, draw.assigned(x, oracle.masked_select(*operands, **options).shape)], options


def _numpys(function):
    """One that NumPy has as it is, but for a tuple in place of each list."""

    def apply(*operands, **attributes):
        given = {key: tuple(x) if isinstance(x, list) else x for key, x in attributes.items()}
        result = function(*operands, **given)
        return (
            tuple(result)
            if isinstance(result, tuple | list)
            else np.asarray(result, operands[0].dtype)
        )

    return apply


ARRAY_TABLE = {
    "zeros_like": Row(oracle.like(0), alike),
    "ones_like": Row(oracle.like(1), alike),
    "empty_like": Row(oracle.like(0), alike),
    "full_like": Row(oracle.full_like, full_like),
    "eye": Row(oracle.eye, eye),
    "linspace": Row(oracle.linspace, linspace),
    "tril": Row(oracle.triangle(np.tril), triangle),
    "triu": Row(oracle.triangle(np.triu), triangle),
    "meshgrid": Row(_numpys(np.meshgrid), meshgrid, VARIADIC),
    "broadcast_arrays": Row(_numpys(np.broadcast_arrays), broadcast_arrays, VARIADIC),
    "permute_dims": Row(np.permute_dims, permute_dims),
    "moveaxis": Row(np.moveaxis, moveaxis),
    "expand_dims": Row(np.expand_dims, expand_dims),
    "squeeze": Row(_numpys(np.squeeze), over_axes),
    "flip": Row(_numpys(np.flip), over_axes),
    "roll": Row(oracle.roll, roll),
    "tile": Row(lambda x, repetitions: np.tile(x, repetitions), tile),
    "repeat": Row(oracle.repeat, repeat),
    "stack": Row(oracle.stack, stack),
    "unstack": Row(oracle.unstack, Draw.along_axis, VARIADIC),
    "prod": Row(oracle.prod, Draw.sum),
    "all": Row(oracle.of_truths(np.all), Draw.reduce),
    "any": Row(oracle.of_truths(np.any), Draw.reduce),
    "count_nonzero": Row(oracle.of_truths(np.count_nonzero), Draw.reduce),
    "cumulative_sum": Row(oracle.cumulative_sum, cumulate),
    "cumulative_prod": Row(oracle.cumulative_prod, cumulate),
    "diff": Row(oracle.diff, diff),
    "sort": Row(oracle.sort, sort),
    "argsort": Row(oracle.argsort, sort),
    "searchsorted": Row(oracle.searchsorted, searchsorted),
    "isin": Row(oracle.isin, isin),
    "unique_values": Row(oracle.unique("values"), Draw.unary),
    "unique_counts": Row(oracle.unique("values", "counts"), Draw.unary, 2),
    "unique_inverse": Row(oracle.unique("values", "inverse"), Draw.unary, 2),
    "unique_all": Row(oracle.unique("values", "indices", "inverse", "counts"), Draw.unary, 4),
    "nonzero": Row(oracle.nonzero, Draw.unary, VARIADIC),
    "take_along_axis": Row(oracle.take_along_axis, take_along_axis),
    "gather": Row(oracle.gather, gather),
    "scatter": Row(oracle.scatter, scatter),
    "scatter_add": Row(oracle.scatter_add, scatter),
    "masked_select": Row(oracle.masked_select, masked_select),
    "masked_update": Row(oracle.masked_update, masked_update),
}


class ArrayCall(Call):
    table = TABLE | ARRAY_TABLE

    def record(self, session, operands=None, **options):
        if self.table[self.name].result_count != VARIADIC:
            return super().record(session, operands, **options)
        expected = self.expect()
        count = 1 if isinstance(expected, Exception) else len(expected)
        operands = self.operands if operands is None else operands
        results = session.op(self.name, *operands, result_count=count, **self.attributes, **options)
        return [results] if count == 1 else results
