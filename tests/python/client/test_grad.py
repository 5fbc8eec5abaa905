"""What `grad` does with arguments, trees and writes. The conformance tests check each op's rule."""

import numpy as np
import pytest
from client_helpers import assert_same, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")

X = np.array([1.0, 2.0, 3.0])


class Scale(tensord.Node):
    def __init__(self):
        self.weight, self.eps = tensord.asarray(X), 0.5
        self.mean, self.batches = tensord.zeros((), tensord.float64), tensord.zeros((), int)

    def __call__(self, x):
        y = x * self.weight + self.eps
        self.mean += y.mean()
        self.batches += 1
        return y.sum()


def test_gradients_are_trees_like_the_arguments():
    def loss(params, x, scale, *, power):
        return (params["w"][0] * x**power).sum() * scale + params["b"]

    params = {"w": [X, None], "b": 1.0, "unused": tensord.ones(2)}
    value, grads = tensord.value_and_grad(loss)(params, X, 2, power=2)
    assert float(value) == 73 and list(grads) == list(params) and grads["w"][1] is None
    assert_same(grads["w"][0], 2 * X**2)
    assert_same(grads["b"], np.float32(1))
    assert_same(grads["unused"], np.zeros(2, np.float32))
    by_scale, by_x = tensord.grad(loss, argnums=(-1, 1))(params, X, 2.0, power=2)
    assert float(by_scale) == 36
    assert_same(by_x, 4 * X**2)


def test_aux_and_second_order():
    def cube(x):
        return (x**3).sum(), {"x": x, "double": x * 2, "note": "text"}

    x = tensord.asarray(X)
    grads, aux = tensord.grad(cube, has_aux=True)(x)
    assert aux["x"] is x and aux["note"] == "text"
    assert_same(aux["double"], 2 * X)
    np.testing.assert_allclose(grads, 3 * X**2)
    assert float(tensord.grad(tensord.grad(lambda x: x * x * x))(2.0)) == 12


def test_each_way_to_an_array_has_its_own_part():
    x = tensord.asarray(X)
    assert_same(tensord.grad(lambda y: (y * x).sum())(x), X)
    first, second = tensord.grad(lambda pair: (pair[0] + 2 * pair[1]).sum())([x, x])
    assert (first.tolist(), second.tolist()) == ([1] * 3, [2] * 3)
    assert_same(tensord.grad(lambda y: (y * tensord.stop_gradient({"y": y})["y"]).sum())(x), X)
    assert_same(tensord.grad(lambda y: (y * y).sum())(x[::-1]), 2 * X[::-1])


@pytest.mark.parametrize("wrap", [lambda f: f, tensord.compile])
def test_a_node_keeps_its_settings_and_takes_its_writes(wrap):
    model, gradient = Scale(), wrap(tensord.grad(lambda model, x: model(x)))
    for _ in range(2):
        grads = gradient(model, X)
    assert (type(grads), grads.eps, grads.batches) == (Scale, 0.5, None)
    assert_same(grads.weight, X)
    assert int(model.batches) == 2 and float(model.mean) == pytest.approx(2 * (X * X + 0.5).mean())


def test_a_dict_whose_items_are_its_attributes():
    class Bunch(dict):
        def __init__(self, **items):
            super().__init__(**items)
            self.__dict__ = self

    gradient = tensord.grad(lambda params: (params.w * params["w"]).sum())
    for function in gradient, tensord.compile(gradient):
        assert_same(function(Bunch(w=tensord.asarray(X))).w, 2 * X)


def test_a_model_that_is_read_past_its_copy_is_refused():
    model = Scale()
    model.apply = lambda x: (x * model.weight).sum()
    for loss in lambda net: model.apply(X), lambda net: net.apply(X) + net.weight.sum():
        for wrap in lambda f: f, tensord.compile:
            with pytest.raises(tensord.TraceError, match=r"reads net\.weight through the caller's"):
                wrap(tensord.grad(loss))(model)
    online, frozen = models = [Scale(), Scale()]
    grads = tensord.grad(lambda nets: (nets[0].weight * frozen.weight * online.weight).sum())(
        models
    )
    assert (grads[0].weight.tolist(), grads[1].weight.tolist()) == ([1, 4, 9], [0, 0, 0])


@pytest.mark.parametrize("recompute", [False, True])
def test_through_loops(recompute):
    def power(x):
        step = tensord.recompute(lambda y: y * x) if recompute else lambda y: y * x
        return tensord.loop(9, step, tensord.ones_like(x), recompute=recompute).sum()

    def products(xs):
        return tensord.scan(lambda s, x: (s * x, s * x), 1.0, xs, recompute=recompute)[1].sum()

    assert_same(tensord.grad(power)(X), 9 * X**8)
    assert_same(tensord.grad(products)(X), np.array([1 + 2 + 6, 1 + 3, 2.0]))


def test_training_is_one_round_trip(session):
    rng = np.random.default_rng(0)
    xs, ys = rng.normal(size=(5, 8, 3)), rng.normal(size=(5, 8))
    w, expected = tensord.zeros(3, tensord.float64), np.zeros(3)

    def step(_, batch):
        loss, g = tensord.value_and_grad(lambda w, x, y: ((x @ w - y) ** 2).mean())(w, *batch)
        w[...] -= 0.1 * g
        return None, loss

    epoch = tensord.compile(lambda: tensord.scan(step, None, (xs, ys))[1])
    assert counted(session, lambda: [np.asarray(epoch()) for _ in range(3)])["round_trips"] == 3
    for x, y in [*zip(xs, ys, strict=True)] * 3:
        expected -= 0.1 * 2 * x.T @ (x @ expected - y) / 8
    np.testing.assert_allclose(w, expected)


def test_bad_arguments_are_named():
    def total(params):
        return params["w"].sum()

    cases = [
        (total, {}, {"w": X, "n": np.arange(2)}, TypeError, r"params\['n'\] is int64\[2\]"),
        (total, {}, {"w": X, "n": 2}, TypeError, r"params\['n'\] is int"),
        (total, {}, {"w": total}, TypeError, "is function.*derive its class from tensord.Node"),
        (total, {}, {}, ValueError, "no floating array"),
        (total, {"argnums": 1}, X, ValueError, "argnums has 1, but total got 1"),
        (total, {"argnums": (0, -1)}, X, ValueError, "twice"),
        (total, {"has_aux": True}, {"w": X}, TypeError, r"must return \(value, aux\)"),
        (tensord.exp, {}, X, ValueError, r"exp gives float64\[3\]; sum or average"),
        (tensord.argmax, {}, X, TypeError, r"argmax gives int64\[\]"),
        (lambda x: (x.sum(), x), {}, X, TypeError, "gives a tuple; see has_aux"),
        (lambda x: None, {}, X, TypeError, "gives None"),
    ]
    for function, options, argument, error, message in cases:
        with pytest.raises(error, match=message):
            tensord.grad(function, **options)(argument)


def test_an_op_with_no_gradient_is_named_and_nothing_is_written():
    calls = tensord.zeros(())

    def halve(x):
        calls[...] += 1
        return tensord.while_loop(lambda x: x > 1, lambda x: x / 2, x)

    with pytest.raises(tensord.Error, match=r"while_loop.*gradient|gradient.*while_loop"):
        float(tensord.grad(halve)(5.0))
    assert float(calls) == 0
