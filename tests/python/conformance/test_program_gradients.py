"""Gradients of whole programs: random ones, and those with loops."""

from functools import partial

import numpy as np
import pytest

import tensord

from .array_table import ArrayCall
from .gradients import call_op, check_gradients, is_inexact
from .numerics import FLOAT64, is_tensor
from .programs import UPDATES, VIEWS, Generator, Step, listing
from .test_gradients import precise_results

COVERS = ["value_and_grad", "stop_gradient"]
GRADIENTS = ["call", "loop", "scan", "while_loop", *COVERS]
SMOOTH = [
    *["add", "subtract", "multiply", "divide", "where", "sin", "tanh", "exp", "matmul", "softmax"],
    *["sum", "mean", "var", "prod", "cumulative_sum", "cumulative_prod", "concat", "stack", "tile"],
    *["take", "take_along_axis", "gather", "scatter", "scatter_add", "roll", *VIEWS, *UPDATES],
]
# The longer steps of the second order would cross a kink now and then.
OPS = {1: [*SMOOTH, "abs", "maximum", "max", "std", "sort", "top_k"], 2: SMOOTH}


class ArrayGenerator(Generator):
    call = ArrayCall

    def literal(self):
        """None is 0 or is drawn twice, so none puts a value on a kink."""
        return 0.5 + self.random()

    def add(self, name, operands, attributes):
        """Some rows draw indices of their own."""
        known = {key for step in self.steps for key in step.defines()}
        self.steps += [Step([x]) for x in operands if is_tensor(x) and id(x) not in known]
        return super().add(name, operands, attributes)


def interpret(steps, apply, *inputs):
    """The results that nothing reads."""
    given, values = iter(inputs), {}
    for step in steps:
        if step.call:
            operands = [values[id(x)] if is_tensor(x) else x for x in step.call.operands]
            results = apply(step.call._replace(operands=operands))
        else:
            results = [next(given)]
        values.update(zip(step.defines(), results, strict=True))
    read = {key for step in steps for key in step.reads()}
    return [value for key, value in values.items() if key not in read]


def check_random_program(seed, order):
    def bounded(x):
        return x.dtype == FLOAT64 and np.all(np.abs(x) < 20)

    generator = ArrayGenerator(seed, [FLOAT64], special=0, accept=bounded)
    steps = generator.generate(20, [(4,), (2, 3), (2, 1, 2)][seed % 3], OPS[order])
    print(f"seed {seed}\n{listing(steps)[0]}")

    def on_daemon(call):
        return call_op(call.name, *call.operands, **call.attributes)

    def in_numpy(call):
        return [x.astype(FLOAT64) if x.dtype.kind == "f" else x for x in precise_results(call)]

    # As one vector, whose gradient is checked in some directions if it is long.
    inputs = [step.results[0] for step in steps if not step.call]
    floats = [x for x in inputs if is_inexact(x)]
    ends = dict(zip(map(id, floats), np.cumsum([x.size for x in floats]).tolist(), strict=True))

    def run(apply, vector):
        def part(x):
            return vector[ends[id(x)] - x.size : ends[id(x)]].reshape(x.shape)

        return interpret(steps, apply, *(part(x) if is_inexact(x) else x for x in inputs))

    vector = np.concatenate([x.ravel() for x in floats])
    check_gradients(partial(run, on_daemon), partial(run, in_numpy), vector, order=order)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_program(sdk, seed):
    check_random_program(seed, order=1 + (seed >= 8))


@pytest.mark.long
@pytest.mark.large
@pytest.mark.parametrize("start", range(10, 400, 30))
def test_many_random_programs(sdk, start):
    for seed in range(start, start + 30):
        check_random_program(seed, order=1 + (seed % 4 == 0))


class Unrolled:
    """NumPy, with the SDK's programs and loops in plain Python."""

    def __getattr__(self, name):
        return getattr(np, name)

    def compile(self, function):
        return function

    recompute = compile

    def loop(self, count, body, state, recompute=False):
        for _ in range(count):
            state = body(state)
        return state

    def scan(self, body, state, xs, reverse=False, recompute=False):
        ys = [None] * len(xs)
        for i in range(len(xs))[:: -1 if reverse else 1]:
            state, ys[i] = body(state, xs[i])
        return state, np.stack(ys)


def captured_weights(xp, x, w, recompute):
    return xp.loop(7, lambda h: xp.tanh(h @ w), x, recompute=recompute)


def no_iterations(xp, x, w, recompute):
    return xp.loop(0, lambda h: h @ w, x * x, recompute=recompute)


def states_that_trade_places(xp, x, w, recompute):
    """The first reaches the result only by way of the others, and one starts as a constant."""
    state = (x, xp.ones_like(x), x @ w)
    return xp.loop(5, lambda s: (s[2], xp.sin(s[0]), s[1] * s[2]), state, recompute=recompute)[1]


def integer_state(xp, x, w, recompute):
    def body(state):
        i, h = state
        return (i + 2) % 3, xp.sin(h) * xp.take(w, i, axis=0)

    return xp.loop(6, body, (xp.asarray([1]), x), recompute=recompute)[1]


def complex_state(xp, x, w, recompute):
    return xp.loop(3, lambda z: xp.exp(z @ w * 0.3j), x + 0j, recompute=recompute)


def recurrent(xp, x, w, recompute, reverse=False):
    def body(h, row):
        h = xp.tanh(h @ w + row)
        return h, h * row

    return xp.scan(body, w[0], x, reverse=reverse, recompute=recompute)


def reversed_outputs_alone(xp, x, w, recompute):
    return recurrent(xp, x, w, recompute, reverse=True)[1]


def nested(xp, x, w, recompute):
    def body(h, row):
        inner = xp.loop(3, lambda g: xp.sin(g @ w) + row, h, recompute=recompute)
        return inner, recurrent(xp, x * inner, w, False, reverse=True)[0]

    return xp.scan(body, x[0], x, recompute=recompute)


def one_after_another(xp, x, w, recompute):
    state, outputs = recurrent(xp, x, w, recompute)
    return captured_weights(xp, outputs, w * state, recompute) + outputs


def calls(xp, x, w, recompute):
    layer = (xp.recompute if recompute else xp.compile)(lambda h: (xp.tanh(h @ w), xp.sum(h)))
    h, total = layer(layer(x)[0])
    return xp.loop(2, lambda h: layer(h)[0], h) * total


LOOPS = [captured_weights, no_iterations, states_that_trade_places, integer_state, complex_state]
LOOPS += [recurrent, reversed_outputs_alone, nested, one_after_another, calls]


def check_loop(function, recompute, order=1):
    rng = np.random.default_rng(0)
    operands = rng.uniform(-1, 1, (5, 3)), rng.uniform(-1, 1, (3, 3))
    functions = (partial(function, xp, recompute=recompute) for xp in (tensord, Unrolled()))
    check_gradients(*functions, *operands, order=order)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("recompute", [False, True], ids=["kept", "recomputed"])
@pytest.mark.parametrize("function", LOOPS)
def test_through_loops(sdk, function, recompute, order):
    check_loop(function, recompute, order)


@pytest.mark.sanitize
def test_through_a_scan(sdk):
    check_loop(recurrent, recompute=False)


def test_a_gradient_inside_a_loop_has_a_gradient(sdk):
    def descend(xp, slope, x, rate):
        return xp.loop(4, lambda x: x - rate * slope(x), x)

    by_daemon = partial(descend, tensord, tensord.grad(lambda x: tensord.sum(tensord.sin(x))))
    check_gradients(by_daemon, partial(descend, Unrolled(), np.cos), np.arange(3.0), np.array(0.3))


@pytest.mark.parametrize("recompute", [False, True], ids=["kept", "recomputed"])
def test_the_way_back_sees_the_same_draws(sdk, recompute):
    def noise():
        return tensord.random.uniform((4,), low=0.5, high=1.5)

    def scaled(x):
        step = tensord.recompute(lambda h: h * noise())
        end = tensord.loop(11, lambda h: step(h) * noise(), x, recompute=recompute)
        return tensord.sum(end), end

    gradient, end = tensord.grad(scaled, has_aux=True)(tensord.ones(4))
    np.testing.assert_allclose(gradient, end, 1e-5)
    assert len({*np.asarray(end)}) == 4


def test_stop_gradient_makes_a_constant(sdk):
    def function(x):
        return tensord.sum(tensord.loop(3, lambda h: h * tensord.stop_gradient(x), x))

    np.testing.assert_array_equal(tensord.grad(function)(tensord.arange(3.0)), [0, 1, 8])


def test_a_while_loop_has_no_gradient_unless_none_is_needed(sdk):
    def doubled(x):
        return tensord.while_loop(lambda h: h < 10, lambda h: h * 2, x)

    with pytest.raises(tensord.Error, match="while_loop"):
        float(tensord.grad(doubled)(tensord.asarray(3.0)))
    assert tensord.grad(lambda x: x * doubled(tensord.stop_gradient(x)))(tensord.asarray(3.0)) == 12


@pytest.mark.parametrize("recompute", [False, True], ids=["kept", "recomputed"])
def test_kernels_grow_as_the_iterations_do(sdk, recompute):
    def launches(count):
        x, w = tensord.ones((count, 3)), tensord.eye(3)
        tensord.eval(x, w)
        before = sdk.stats()["kernel_launches"]
        tensord.eval(tensord.grad(lambda x: recurrent(tensord, x, w, recompute)[1].sum())(x))
        return sdk.stats()["kernel_launches"] - before

    assert 3 < launches(256) / launches(64) < 4.1


@pytest.mark.large
def test_memory_is_one_state_for_each_iteration_or_their_root(start_confined):
    daemon = start_confined("8MiB").daemon

    def gradient(count, recompute):
        def total(x):
            return tensord.sum(tensord.loop(count, tensord.sin, x, recompute=recompute))

        return np.asarray(tensord.grad(total)(tensord.zeros(16 << 10)))  # 64 KiB

    with tensord.connect(daemon.address, token=daemon.token):
        assert np.all(gradient(100, recompute=False) == 1)
        assert np.all(gradient(1600, recompute=True) == 1)
        with pytest.raises(tensord.ResourceExhaustedError):
            gradient(1600, recompute=False)
