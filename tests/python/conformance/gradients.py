"""Holds the daemon's gradients against float64 central differences of an oracle in NumPy.

A test asks for the fixture `sdk`, which makes the device under test the SDK's default.
"""

import numpy as np

import tensord
from tensord._array import record

from .numerics import FLOAT64, INEXACT, is_tensor, part_of

# As a share of the greatest element of a gradient.
TOLERANCES = {"float16": 1e-2, "bfloat16": 6e-2, "float32": 2e-5, "float64": 1e-6}
# By order. Each is about where rounding and truncation cost the same.
STEPS = {1: 1e-6, 2: 3e-5}
# A larger operand is checked at so many elements, and in as many random directions.
MOST_DIRECTIONS = 200
SOME_DIRECTIONS = 8


def call_op(name, *operands, **attributes):
    """The results of any op of the registry, with nothing of the SDK's own in between."""
    return [tensord.Array(value) for value in record(name, operands, attributes)]


def is_inexact(x):
    return is_tensor(x) and x.dtype in INEXACT


def check_gradients(function, oracle, *operands, order=1, tolerance=None, context=""):
    """Asserts that `function`, of the SDK's arrays, has the gradients that `oracle` shows.

    Both take the operands, and give an array or a sequence of them. Each floating or complex array
    among the operands is checked, and the oracle gets it in double precision. Order 2 checks the
    gradient of the gradient. No operand may lie within STEPS of a kink.
    """
    rng = np.random.default_rng(0)
    moving = tuple(i for i, x in enumerate(operands) if is_inexact(x))
    assert moving, f"{context}: there is nothing to differentiate"
    point = [_in_double_precision(operands[i]) for i in moving]
    arrays = [tensord.asarray(x) if is_tensor(x) else x for x in operands]
    step = STEPS[order]

    def of_moving(apply, given):
        def applied(*moved):
            merged = dict(enumerate(given)) | dict(zip(moving, moved, strict=True))
            results = apply(*merged.values())
            return results if isinstance(results, tuple | list) else [results]

        return applied

    function, oracle = of_moving(function, arrays), of_moving(oracle, operands)
    weights = [_weights(rng, np.asarray(y)) for y in oracle(*point)]
    loss, terms = _loss(function, weights), _terms(oracle, weights)
    noise = 4 * np.finfo(FLOAT64).eps * np.abs(terms(*point)).sum() / step**order
    argnums = tuple(range(len(moving)))
    if order == 2:
        along = [np.asarray(_weights(rng, x) / 4) for x in point]
        loss, terms = _loss(tensord.grad(loss, argnums), along), _slope(terms, along, step)

    gradients = tensord.grad(loss, argnums)(*(arrays[i] for i in moving))
    if tolerance is None:
        tolerance = max(TOLERANCES[str(part_of(operands[i].dtype))] for i in moving) * order**3
    slopes = []
    for at, (i, gradient) in enumerate(zip(moving, gradients, strict=True)):
        assert (gradient.dtype, gradient.shape) == (arrays[i].dtype, arrays[i].shape), context
        slopes.append(_slopes(rng, _in_double_precision(gradient), terms, point, at, step))
    # What cancels to nothing keeps the rounding errors of its terms.
    least = 0.01 * max(np.abs(expected).max(initial=0.1) for _, expected in slopes)
    for i, (actual, expected) in zip(moving, slopes, strict=True):
        assert np.isfinite(expected).all(), f"{context}: the oracle has no gradient here"
        allowed = tolerance * np.abs(expected).max(initial=least) + noise
        np.testing.assert_allclose(actual, expected, 0, allowed, err_msg=f"{context}, operand {i}")


def _in_double_precision(x):
    x = np.asarray(x)
    return x.astype(np.complex128 if np.iscomplexobj(x) else FLOAT64)


def _weights(rng, like):
    """Random factors for its elements, which every floating dtype holds exactly."""
    if like.dtype.kind in "biu":
        return None
    real, imag = rng.integers(32, 128, (2, *like.shape)) * rng.choice([-1, 1], (2, *like.shape))
    return np.asarray((real + 1j * imag if np.iscomplexobj(like) else real) / 64)


def _loss(function, weights):
    """The real scalar that weighs the function's results."""
    factors = [w if w is None else tensord.asarray(np.asarray(w.conj())) for w in weights]

    def loss(*operands):
        pairs = [(y, w) for y, w in zip(function(*operands), factors, strict=True) if w is not None]
        assert [y.shape for y, _ in pairs] == [w.shape for _, w in pairs]
        return sum(tensord.sum(tensord.real(y * w)) for y, w in pairs)

    return loss


def _terms(oracle, weights):
    """What that scalar adds up. Their differences lose less to rounding than those of the sum."""

    def terms(*operands):
        pairs = zip(oracle(*operands), weights, strict=True)
        return np.concatenate([np.ravel((y * w.conj()).real) for y, w in pairs if w is not None])

    return terms


def _slope(terms, directions, step):
    def slope(*point):
        ahead, behind = (
            terms(*(np.asarray(x + by * d) for x, d in zip(point, directions, strict=True)))
            for by in (step, -step)
        )
        return (ahead - behind) / (2 * step)

    return slope


def _directions(rng, x):
    units = [1, 1j] if np.iscomplexobj(x) else [1]
    places = range(x.size)
    if x.size * len(units) > MOST_DIRECTIONS:
        places = [0, x.size - 1, *rng.integers(x.size, size=SOME_DIRECTIONS)]
        yield from (_weights(rng, x) / np.sqrt(x.size) for _ in range(SOME_DIRECTIONS))
    for place in places:
        yield from (unit * (np.arange(x.size) == place).reshape(x.shape) for unit in units)


def _slopes(rng, gradient, terms, point, at, step):
    """As the gradient for one operand has them, and as the oracle does, in some directions."""
    actual, expected = [], []
    for direction in _directions(rng, point[at]):
        directions = [direction if i == at else 0 for i in range(len(point))]
        actual.append(np.vdot(direction, gradient).real)
        expected.append(_slope(terms, directions, step)(*point).sum())
    return np.array(actual, FLOAT64), np.array(expected, FLOAT64)
