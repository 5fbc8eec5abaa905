"""A large launch of float32 ops runs as native code, and must give the interpreter's bits."""

import numpy as np
import pytest

import tensord as td

# Above the size from which a launch is assembled; a piece is below it.
SIZE, PIECE = 40_003, 20_000
EDGES = [0, 1e-45, 1e-38, 1e-20, 1, 4, 10, 64, 87.4, 88.8, 103.9, 200, 3e38, np.inf, np.nan]

# Each takes a namespace, and three operands of which it may ignore some.
EXACT = [
    lambda xp, a, b, c: a + b,
    lambda xp, a, b, c: a - b,
    lambda xp, a, b, c: a * b,
    lambda xp, a, b, c: a / b,
    lambda xp, a, b, c: 0.75 - a,
    lambda xp, a, b, c: -a,
    lambda xp, a, b, c: xp.sqrt(xp.abs(a)),
    lambda xp, a, b, c: xp.maximum(a, b) + 0.0,
    lambda xp, a, b, c: xp.minimum(a, 2.0),
    lambda xp, a, b, c: xp.where(a < b, c, a),
    lambda xp, a, b, c: xp.where(a >= 0.5, 1.0, c),
    lambda xp, a, b, c: xp.where(a == b, b, c),
    lambda xp, a, b, c: xp.where(a != c, b, c),
    lambda xp, a, b, c: xp.floor(a),  # It has no native form.
]
ROUNDED = [
    lambda xp, a, b, c: xp.exp(a),
    lambda xp, a, b, c: xp.tanh(a),
    lambda xp, a, b, c: xp.erf(a),
]


def operands(rng, shape):
    edges = np.array([*EDGES, *np.negative(EDGES)], np.float32)
    ordinary = rng.standard_normal((3, *shape), np.float32) * 3
    return np.where(rng.random(ordinary.shape) < 0.05, rng.choice(edges, ordinary.shape), ordinary)


def random_formula(rng, steps):
    choices = rng.choice(len(steps), rng.integers(1, 60))
    program = [(steps[step], -rng.geometric(0.3, 3)) for step in choices]

    def formula(xp, *values):
        for step, places in program:
            values += (step(xp, *(values[max(place, -len(values))] for place in places)),)
        return sum(values[-9::2], values[-1])

    return formula


def assert_same_bits(actual, expected):
    bits = (np.where(np.isnan(x), np.nan, x).view(np.uint32) for x in (actual, expected))
    np.testing.assert_array_equal(*bits, strict=True)


def whole(formula, inputs):
    return np.asarray(formula(td, *map(td.asarray, inputs)))


def in_pieces(formula, inputs, rows=PIECE):
    starts = range(0, inputs.shape[1], rows)
    return np.concatenate([whole(formula, inputs[:, at : at + rows]) for at in starts])


@pytest.mark.parametrize("seed", range(25))
def test_random_formulas(session, seed):
    rng = np.random.default_rng(seed)
    inputs = operands(rng, (SIZE + seed,))
    exact, mixed = random_formula(rng, EXACT), random_formula(rng, EXACT + ROUNDED * 2)
    with np.errstate(all="ignore"):
        assert_same_bits(whole(exact, inputs), exact(np, *inputs))
    assert_same_bits(whole(mixed, inputs), in_pieces(mixed, inputs))


def test_more_values_at_once_than_there_are_registers(session):
    def formula(xp, total, *others):
        for a, b, c in zip(*[iter(others)] * 3, strict=True):
            total = xp.where(a < b, c, total)
        return total

    inputs = np.random.default_rng(0).standard_normal((37, SIZE), np.float32)
    assert_same_bits(whole(formula, inputs), formula(np, *inputs))


@pytest.mark.parametrize("function", ROUNDED)
def test_functions_across_all_floats(session, function):
    floats = np.arange(0, 1 << 32, 8191).astype(np.uint32).view(np.float32)
    inputs = np.stack([floats] * 3)
    assert_same_bits(whole(function, inputs), in_pieces(function, inputs))


@pytest.mark.parametrize("columns", [7, 255, 256, 1001])
def test_rows_that_read_their_own_reductions(session, columns):
    def formula(xp, a, b, c):
        top = xp.max(a, axis=1, keepdims=True)
        weights = xp.exp(a - top) * xp.where(top < b, b, top)
        return (weights - c) / xp.min(weights, axis=1, keepdims=True) + top

    inputs = np.random.default_rng(0).standard_normal((3, SIZE // columns, columns), np.float32)
    assert_same_bits(whole(formula, inputs), in_pieces(formula, inputs, PIECE // columns))


@pytest.mark.parametrize("columns", [2048, 2051])
def test_an_output_that_is_streamed_past_the_cache(session, columns):
    x = np.random.default_rng(0).standard_normal((2100, columns), np.float32)
    resident = td.asarray(x)
    assert_same_bits(np.asarray(resident[1:] * 3 - resident[:-1]), x[1:] * 3 - x[:-1])
    shifted = resident - td.max(resident, axis=1, keepdims=True)
    assert_same_bits(np.asarray(shifted), x - x.max(1, keepdims=True))
