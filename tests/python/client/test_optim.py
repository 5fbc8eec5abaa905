"""Optimisers, schedules and clipping."""

import functools

import numpy as np
import pytest
from client_helpers import assert_same, counted
from conformance import neural_oracle

import tensord
from tensord import nn, optim

pytestmark = pytest.mark.usefixtures("session")

START = np.array([[1.0, -2.0, 0.5], [3.0, 0.25, -1.0]])


def sgd(**settings):
    return lambda w, slots, g, lr, _: neural_oracle.sgd_update(w, slots[0], g, lr, **settings)


def adam(**settings):
    return lambda w, slots, *rest: neural_oracle.adam_update(w, *slots, *rest, **settings)


def one_by_one(count, step):
    for _ in range(count):
        step()


RUNNERS = {
    "plain": one_by_one,
    "compiled": lambda count, step: one_by_one(count, tensord.compile(step)),
    "loop": lambda count, step: tensord.loop(count, lambda _: step(), None),
}
NESTEROV = {"momentum": 0.8, "nesterov": True, "weight_decay": 0.1}


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("kind", "settings", "oracle"),
    [
        (optim.SGD, {"weight_decay": 0.1}, sgd(momentum=0, weight_decay=0.1)),
        (optim.SGD, NESTEROV, sgd(**NESTEROV)),
        (optim.Adam, {"betas": (0.5, 0.7), "eps": 0.1}, adam(beta1=0.5, beta2=0.7, eps=0.1)),
        (optim.AdamW, {}, adam(weight_decay=0.01, decoupled=True)),
    ],
)
def test_steps_follow_the_formulas_and_the_schedule(kind, settings, oracle, runner):
    # One is an array of its own, and the other a view.
    tree = {"w": tensord.asarray(START), "v": [tensord.asarray(START.T.copy()).T], "n": 3}
    optimizer = kind(tree, optim.exponential_decay(0.1, 0.5), **settings)
    RUNNERS[runner](
        4, lambda: optimizer.step({"v": [tensord.sin(tree["v"][0])], "w": tensord.sin(tree["w"])})
    )
    w, slots = START, (0, 0)
    for done in range(4):
        w, *slots = oracle(w, slots, np.sin(w), 0.1 * 0.5**done, done + 1)
    np.testing.assert_allclose([np.asarray(tree["w"]), np.asarray(tree["v"][0])], [w, w], 1e-12)
    assert int(optimizer.steps) == 4


def test_a_new_rate_takes_effect_in_a_compiled_step():
    w = tensord.zeros(())
    optimizer = optim.SGD([w], 1.0)
    step = tensord.compile(lambda: optimizer.step([tensord.ones(())]))
    step()
    optimizer.lr = tensord.asarray(10.0)
    step()
    optimizer.lr[...] = 100
    step()
    assert float(w) == -111


def test_a_step_needs_no_round_trip(session):
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(5)))
    optimizer, grads = optim.Adam(model), model.astype(tensord.float32)
    optimizer.step(grads)
    tensord.eval(optimizer.steps)
    used = counted(session, lambda: (optimizer.step(grads), tensord.eval(optimizer.steps)))
    assert used["round_trips"] == 1


def test_tied_weights_take_one_step_by_the_sum_of_their_gradients():
    w = tensord.ones(2)
    tree = {"a": w, "b": w}
    optimizer = optim.SGD(tree, 1.0, momentum=0.9)
    optimizer.step(tensord.grad(lambda tree: tensord.sum(2 * tree["a"] + 3 * tree["b"]))(tree))
    assert np.asarray(w).tolist() == [-4, -4]
    assert [*optimizer.state_dict()] == ["steps", "momentum_buffer/a"]


class Tied(nn.Module):
    def __init__(self):
        self.first = self.second = tensord.ones(2)


def tied_loss(model):
    return tensord.sum(model.first * np.float32([4, -1]) + model.second * np.float32([-1, 5]))


def gradient_in_a_scan(model):
    _, rows = tensord.scan(lambda m, _: (m, tensord.grad(tied_loss)(m)), model, length=1)
    return {name: row[0] for name, row in rows.parameters().items()}


@pytest.mark.parametrize(
    "gradient",
    [tensord.grad(tied_loss), tensord.compile(tensord.grad(tied_loss)), gradient_in_a_scan],
)
@pytest.mark.parametrize(
    ("clip", "limit", "wanted"),
    [(optim.clip_by_norm, 2.5, [1.5, 2]), (optim.clip_by_value, 3.5, [3, 3.5])],
)
def test_a_modules_tied_weights_are_clipped_as_one(gradient, clip, limit, wanted):
    model = Tied()
    assert [*model.parameters()] == ["first"]
    grads = gradient(model)
    assert float(optim.global_norm(grads)) == 5
    for parameters in model, model.parameters():
        model.first[...] = 0
        optim.SGD(parameters, 1.0).step(clip(grads, limit))
        assert np.asarray(-model.second).tolist() == wanted
    with pytest.raises(ValueError, match=r"'second'.*first name"):
        optim.SGD({"second": model.second}, 1.0).step(grads)


def test_one_model_as_two_arguments_has_two_gradients():
    model = Tied()
    grads = tensord.grad(lambda a, b: tied_loss(a) + 2 * tied_loss(b), (0, 1))(model, model)
    assert [np.asarray(one.first).tolist() for one in grads] == [[3, 4], [6, 8]]


def test_a_parameter_that_is_left_out_is_frozen():
    model = nn.Linear(2, 1)
    before = np.asarray(model.weight), np.asarray(model.bias)
    grads = tensord.grad(lambda model: model(tensord.ones(2)).sum())(model)
    optim.SGD({"bias": model.bias}, 1.0).step(grads)
    assert_same(model.weight, before[0])
    assert_same(model.bias, before[1] - 1)


def test_a_schedule_of_ones_own_sees_what_it_captured_change():
    w, rates = tensord.zeros(()), {"now": 1.0}
    optimizer = optim.SGD(w, lambda step: rates["now"] * (step + 1))
    optimizer.step(tensord.ones(()))
    rates["now"] = 10.0
    optimizer.step(tensord.ones(()))
    assert float(w) == -21


def test_an_optimiser_that_is_dropped_frees_its_state(session):
    w = tensord.ones(1 << 16)
    optimizer = optim.Adam(w)
    optimizer.step(tensord.ones_like(w))
    session.sync()
    assert session.stats()["live_bytes"] >= 3 * w.nbytes
    del optimizer
    session.sync()
    assert session.stats()["live_bytes"] < 2 * w.nbytes


def test_buffers_are_not_decayed():
    norm = nn.BatchNorm1d(2).eval()
    optim.AdamW(norm, 0.1).step(tensord.grad(lambda norm: norm(tensord.ones((3, 2))).sum())(norm))
    assert np.asarray(norm.running_var).tolist() == [1, 1]
    assert np.asarray(norm.weight).max() < 0.95


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam])
def test_master_weights_keep_steps_that_bfloat16_would_lose_and_heed_a_write(kind):
    w = tensord.ones(3, dtype=tensord.bfloat16)
    optimizer = kind([w], 2**-12)
    run = functools.partial(tensord.loop, 64, lambda _: optimizer.step([tensord.ones_like(w)]))
    run(None)
    assert (w.dtype, float(w[0])) == (tensord.bfloat16, 1 - 2**-6)
    assert {x.dtype.name for x in optimizer.state_dict().values()} == {"int64", "float32"}
    w[1] = -1
    run(None)
    assert np.asarray(w.astype(tensord.float32)).tolist() == [1 - 2**-5, -1 - 2**-6, 1 - 2**-5]


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("dtype", [tensord.float32, tensord.bfloat16])
def test_a_failed_step_changes_nothing(session, dtype, runner):
    tree = [tensord.ones(5000, dtype=dtype), tensord.ones(2, dtype=dtype)]
    optimizer, index = optim.Adam(tree), tensord.asarray([0, 1])

    def step():  # Only the last gradient can fail.
        optimizer.step([tree[0] * 2, tensord.take(tree[1], index)])

    def state():
        return [np.asarray(x).tobytes() for x in (*tree, *optimizer.state_dict().values())]

    RUNNERS[runner](1, step)
    before = state()
    index[1] = 7
    with pytest.raises(IndexError, match="index 7"):
        RUNNERS[runner](1, step)
        session.sync()
    assert state() == before


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (optim.linear_decay(5, 4, final=1), [5, 4, 3, 2, 1, 1, 1]),
        (optim.cosine_decay(4, 3), [4, 3, 1, 0, 0, 0, 0]),
        (optim.step_decay(8, 3, 0.5), [8, 8, 8, 4, 4, 4, 2]),
        (optim.exponential_decay(1, 2), [1, 2, 4, 8, 16, 32, 64]),
        (optim.warmup(6, 3), [2, 4, 6, 6, 6, 6, 6]),
        (optim.warmup(optim.linear_decay(4, 4), 2), [2, 4, 4, 3, 2, 1, 0]),
    ],
)
def test_schedules(schedule, rates):
    np.testing.assert_allclose(np.asarray(schedule(tensord.arange(7))), rates, atol=1e-14)


@pytest.mark.parametrize("size", [0, 0.1, 1, 1e30])
def test_clipping_by_norm_scales_all_alike_and_never_up(size):
    grads = {"a": tensord.asarray([3.0 * size]), "b": (tensord.asarray([[-4.0 * size]]), None)}
    clipped = optim.clip_by_norm(grads, 2.5)
    assert float(optim.global_norm(grads)) == pytest.approx(5 * size)
    assert [float(clipped["a"]), float(clipped["b"][0])] == pytest.approx(
        np.array([3, -4]) * min(size, 0.5)
    )
    assert clipped["a"].dtype == tensord.float32


def test_clipping_by_value():
    (clipped,) = optim.clip_by_value([tensord.asarray(START)], 1)
    assert_same(clipped, START.clip(-1, 1))


def step_at(tree, lr):
    optimizer = optim.Adam(tree)
    optimizer.lr = lr
    optimizer.step({name: x * 2 for name, x in tree.items()})


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda w: optim.SGD(w, -0.1), "lr must be finite"),
        (lambda w: optim.SGD(w, 0.1, nesterov=True), "momentum"),
        (lambda w: optim.Adam(w, betas=(0.9, 1)), r"betas\[1\]"),
        (lambda w: optim.Adam(iter(w.values())), "holds no floating"),
        (lambda w: optim.Adam(w | {"host": np.ones(2)}), "'host' is a NumPy array"),
        (lambda w: optim.Adam(w).step({"v": w["w"]}), "no gradient for 'w'"),
        (lambda w: optim.Adam(w).step({"w": w["w"][0]}), r"'w' has the shape \(3,\)"),
        (lambda w: optim.Adam(w).step(w), "the parameter 'w' itself"),
        (lambda w: optim.Adam(w, betas=0.9), "betas must be two numbers"),
        (lambda w: optim.SGD(w, tensord.ones(3)), r"lr must be one real number.*\[3\]"),
        (lambda w: step_at(w, np.nan), "lr must be finite"),
        (lambda w: step_at(w, lambda _: tensord.ones(3)), "schedule's rate must be one"),
        (lambda w: step_at(w, lambda _: None), "schedule's rate must be"),
        (lambda w: optim.cosine_decay(0.1, 0), "steps must be positive"),
        (lambda w: optim.clip_by_norm(w, np.nan), "limit"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(tensord.Error, match=words):
        mistake({"w": tensord.asarray(START)})
