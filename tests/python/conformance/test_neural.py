"""The ops for neural networks, but for convolution, pooling and attention: forward and backward."""

import functools

import numpy as np
import pytest

import tensord
from tensord import nn, optim

from . import neural_oracle
from .gradients import call_op, check_gradients, is_inexact
from .numerics import FLOAT32, FLOAT64, FLOATS, finfo, is_tensor


class Positive(tuple):
    """The shape of an operand that must be. A plain tuple is that of any floats."""


def case(name, *operands, **attributes):
    return name, operands, attributes


LABELS = np.array([4, 0, -100, 2, 2, 1])
TOKENS = np.array([[0, 3, 3], [1, 0, 3]], np.int16)
LSTM_OPERANDS = (4, 2, 3), (2, 2), (2, 2), (8, 3), (8, 2)
ADAM_OPERANDS = (3, 4), (3, 4), Positive((3, 4)), (3, 4)
CASES = [
    case("relu", (3, 7)),
    case("sigmoid", (3, 7)),
    case("silu", (3, 7)),
    case("softplus", (3, 7)),
    case("gelu", (3, 7)),
    case("gelu", (3, 7), approximate="tanh"),
    case("softmax", (3, 7)),
    case("softmax", (3, 4, 2), axis=1),
    case("log_softmax", (3, 7)),
    case("log_softmax", (3, 4), axis=0),
    case("linear", (2, 3, 5), (4, 5), (4,)),
    case("linear", (5,), (4, 5)),
    case("embedding", TOKENS, (5, 3)),
    case("embedding", np.array(2, np.uint8), (5, 3)),
    case("lstm", *LSTM_OPERANDS, (8,)),
    case("lstm", *LSTM_OPERANDS, reverse=True),
    case("layer_norm", (3, 7), (7,), (7,)),
    case("layer_norm", (2, 3, 4), 1.0, axis=1, eps=0.1),
    case("rms_norm", (3, 7), (7,), eps=1e-6),
    case("rms_norm", (2, 3, 4), axis=-2, eps=0.1),
    case("batch_norm", (4, 3, 2, 2), (3,), Positive((3,)), (3,), (3,), training=True),
    case("batch_norm", (5, 3), (3,), Positive((3,)), 1.0, training=True, momentum=0.7),
    case("batch_norm", (2, 3, 4), (3,), Positive((3,)), (3,), (3,)),
    case("cross_entropy", (6, 5), LABELS),
    case("cross_entropy", (6, 5), LABELS, reduction="sum", label_smoothing=0.2),
    case("cross_entropy", (2, 4, 3), TOKENS, reduction="none", ignore_index=1),
    case("cross_entropy", (2, 3, 4), TOKENS.astype(np.uint8), axis=-1, label_smoothing=1.0),
    case("cross_entropy", (5,), np.array(3)),
    case("mse_loss", (3, 4), (3, 4)),
    case("mse_loss", (3, 4), (3, 4), reduction="none"),
    case("mse_loss", (), (), reduction="sum"),
    case("sgd_update", (3, 4), (3, 4), (3, 4), 0.25),
    case("sgd_update", (5,), (5,), (5,), (), momentum=0.5, nesterov=True, weight_decay=0.1),
    case("adam_update", *ADAM_OPERANDS, 0.25, np.array(3), weight_decay=0.1, decoupled=True),
    case("adam_update", *ADAM_OPERANDS, (), 1, beta1=0.5, beta2=0.75, eps=0.1, weight_decay=0.1),
    case("adam_update", *ADAM_OPERANDS, 0.25, 10**6),
    case("adam_update", *ADAM_OPERANDS, 0.25, 1, beta1=0.0, beta2=1 - 1e-9),
]
COVERS = GRADIENTS = sorted({name for name, *_ in CASES} | {"dropout"})
CROSS_SECTION = ["gelu", "layer_norm", "cross_entropy"]


def each(cases):
    ids = [name for name, *_ in cases]
    return pytest.mark.parametrize(("name", "specs", "attributes"), cases, ids=ids)


def drawn(specs, dtype):
    rng = np.random.default_rng(0)

    def draw(spec):
        if not isinstance(spec, tuple):
            return spec
        x = rng.uniform(0.5, 2, spec) if isinstance(spec, Positive) else rng.normal(0, 1.5, spec)
        return np.asarray(x).astype(dtype)

    return list(map(draw, specs))


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def check_values(name, operands, attributes, dtype):
    wide = [x.astype(FLOAT64) if is_inexact(x) else x for x in operands]
    expected = listed(getattr(neural_oracle, name)(*wide, **attributes))
    arrays = [tensord.asarray(x) if is_tensor(x) else x for x in operands]
    # A 16-bit result is rounded just a few times, as all else happens in float32.
    eps = float(finfo(dtype).eps) * (2 if dtype.itemsize == 2 else 16)
    for actual, value in zip(call_op(name, *arrays, **attributes), expected, strict=True):
        assert (actual.dtype.name, actual.shape) == (dtype.name, np.shape(value))
        slack = eps * np.abs(value).max(initial=0)
        np.testing.assert_allclose(np.asarray(actual, FLOAT64), value, 0, slack)


def check_slopes(name, operands, attributes, order=1):
    # Training moves the running statistics by numbers that it passes no gradient to.
    count = 1 if attributes.get("training") else None
    oracle = functools.partial(getattr(neural_oracle, name), **attributes)
    check_gradients(
        lambda *arrays: call_op(name, *arrays, **attributes)[:count],
        lambda *arrays: listed(oracle(*arrays))[:count],
        *operands,
        order=order,
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@each(CASES)
def test_values_and_gradients(sdk, name, specs, attributes, dtype):
    check_values(name, drawn(specs, dtype), attributes, dtype)
    check_slopes(name, drawn(specs, dtype), attributes)


@each(CASES)
def test_second_order_gradients(sdk, name, specs, attributes):
    check_slopes(name, drawn(specs, FLOAT64), attributes, order=2)


@pytest.mark.sanitize
@each([next(one for one in CASES if one[0] == name) for name in CROSS_SECTION])
def test_a_cross_section(sdk, name, specs, attributes):
    check_values(name, drawn(specs, FLOAT32), attributes, FLOAT32)
    check_slopes(name, drawn(specs, FLOAT32), attributes)


@pytest.mark.parametrize(
    ("name", "specs", "attributes"),
    [
        case("linear", (0, 5), (4, 5), (4,)),
        case("linear", (2, 0), (4, 0), (4,)),
        case("embedding", np.zeros((0, 2), int), (5, 3)),
        case("layer_norm", (0, 7), (7,), (7,)),
        case("cross_entropy", (0, 5), np.zeros(0, int), reduction="sum"),
        case("lstm", (0, 2, 3), *LSTM_OPERANDS[1:]),
        case("adam_update", (0,), (0,), (0,), (0,), 0.1, 1),
    ],
)
def test_empty_tensors(sdk, name, specs, attributes):
    check_values(name, drawn(specs, FLOAT32), attributes, FLOAT32)


def with_slopes(function, x):
    """Its values, and the gradient of their sum."""
    x = tensord.asarray(x)
    return np.asarray(function(x)), np.asarray(tensord.grad(lambda x: function(x).sum())(x))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "function", [nn.relu, nn.silu, nn.gelu, functools.partial(nn.gelu, approximate="tanh")]
)
def test_ramps_reach_their_limits(sdk, function, dtype):
    large = np.array([1000, 60_000, float(finfo(dtype).max), np.inf])
    y, slopes = with_slopes(function, np.array([*large, *-large, np.nan]).astype(dtype))
    np.testing.assert_array_equal(y.astype(FLOAT64), [*large.astype(dtype), 0, 0, 0, 0, np.nan])
    assert slopes[:-1].tolist() == [1] * 4 + [0] * 4


def test_sigmoid_keeps_its_small_values_and_has_no_nan(sdk):
    x = np.array([-np.inf, -1e30, -200, -80, -20, 0, 200, np.inf], FLOAT32)
    y, slopes = with_slopes(nn.sigmoid, x)
    expected = neural_oracle.sigmoid(x.astype(FLOAT64))
    np.testing.assert_allclose(y, expected, 1e-6, 1e-44)
    np.testing.assert_allclose(slopes, expected * (1 - expected), 1e-6, 1e-44)


def test_relu_takes_integers_and_has_no_slope_at_zero(sdk):
    assert np.asarray(nn.relu(np.array([-128, 0, 5], np.int8))).tolist() == [0, 0, 5]
    assert with_slopes(nn.relu, np.array([0.0, -0.0], FLOAT32))[1].tolist() == [0, 0]


def test_huge_and_masked_logits_give_finite_losses_and_gradients(sdk):
    x = np.array([[1e30, -1e30, 0], [-np.inf, 5, 5], [np.nan, np.inf, 0]], FLOAT32)
    target = tensord.asarray([1, 2, -100])
    losses, slopes = with_slopes(lambda x: nn.cross_entropy(x, target, reduction="none"), x)
    np.testing.assert_allclose(losses, [2e30, np.log(2), 0], 1e-6)
    np.testing.assert_allclose(slopes, [[1, -1, 0], [0, 0.5, -0.5], [0, 0, 0]], 1e-6)
    _, slopes = with_slopes(lambda x: nn.softmax(x)[:, 1], x[:2])
    np.testing.assert_allclose(slopes, [[0, 0, 0], [0, 0.25, -0.25]], 1e-6)


def test_the_mean_of_no_loss_is_nan_but_spoils_no_gradient(sdk):
    target = tensord.asarray([-100, -100])
    loss, slopes = with_slopes(lambda x: nn.cross_entropy(x, target), np.ones((2, 3), FLOAT32))
    assert np.isnan(loss) and not slopes.any()


def test_norms_bear_a_large_mean_and_a_constant_row(sdk):
    x = np.array([[1e6, 1e6 + 1, 1e6 + 2, 1e6 + 3], [7, 7, 7, 7]], FLOAT32)
    check_values("layer_norm", [x, 1.0], {}, FLOAT32)
    check_values("batch_norm", [x.T, x[1, :2], x[1, :2], 1.0], {"training": True}, FLOAT32)
    assert np.isfinite(with_slopes(lambda x: nn.layer_norm(x, 4) ** 3, x)[1]).all()
    y, slopes = with_slopes(lambda x: nn.rms_norm(x, 4), np.zeros(4, FLOAT32))
    assert not y.any()
    np.testing.assert_allclose(slopes, np.finfo(FLOAT32).eps ** -0.5, 1e-6)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
def test_a_class_or_a_token_out_of_range_is_named(sdk, dtype):
    x = tensord.ones((2, 5))
    for index in [5, 127] + [-1, -5, -6, -128] * (dtype != "uint64"):
        indices = tensord.asarray(np.array([0, index], dtype))
        for result in (
            nn.cross_entropy(x, indices),
            tensord.grad(nn.cross_entropy)(x, indices),
            nn.embedding(indices, x.T),
        ):
            with pytest.raises(IndexError, match=f"index {index} is out of range .* of 5 elements"):
                np.asarray(result)


@pytest.mark.parametrize("padding", [3, -1])
def test_the_padding_row_gets_no_gradient(sdk, padding):
    weight = np.arange(8, dtype=FLOAT32).reshape(4, 2)
    y, slopes = with_slopes(lambda w: nn.embedding(TOKENS, w, padding), weight)
    np.testing.assert_array_equal(y, weight[TOKENS])
    assert slopes[:, 0].tolist() == [2, 1, 0, 0]


@pytest.mark.parametrize("p", [0.0, 0.1, 0.75, 1.0])
def test_dropout_drops_its_share_and_passes_gradients_to_the_rest(sdk, p):
    x = np.linspace(1, 2, 20_000, dtype=FLOAT32)
    y, slopes = with_slopes(lambda x: call_op("dropout", x, p=p, seed=7)[0], x)
    kept = y != 0
    assert abs(kept.mean() - (1 - p)) <= 4 * np.sqrt(p * (1 - p) / x.size)
    np.testing.assert_allclose(y[kept] * (1 - p), x[kept], 1e-6)
    np.testing.assert_allclose(slopes, y / x, 1e-6)
    assert np.array_equal(np.asarray(nn.dropout(x, p, seed=8)), y) == (p in (0, 1))


def test_dropout_zeroes_what_it_drops_even_if_that_is_infinite(sdk):
    y = np.asarray(nn.dropout(tensord.full(100, np.inf), seed=1))
    assert {*y.tolist()} == {0, np.inf}


@pytest.mark.parametrize(
    ("name", "specs", "attributes", "words"),
    [
        (*case("linear", (2, 5), (5, 4)), "weight"),
        (*case("linear", (2, 5), (4, 5), (1,)), "bias"),
        (*case("embedding", TOKENS, (5,)), "matrix"),
        (*case("embedding", TOKENS, (5, 3), padding_index=5), "padding_index 5"),
        (*case("dropout", (3,), p=1.5, seed=1), "p must be from 0 to 1"),
        (*case("lstm", *LSTM_OPERANDS[:4], (8, 3)), r"weight_hh must have the shape \[8, ?2\]"),
        (*case("layer_norm", (3, 7), 1.0, eps=-1.0), "eps"),
        (*case("batch_norm", (4, 3), (4,), (3,), 1.0), "running_mean"),
        (*case("batch_norm", (1, 3), (3,), (3,), 1.0, training=True), "two or more"),
        (*case("cross_entropy", (5, 6), LABELS), "target"),
        (*case("cross_entropy", (6, 5), (6,)), "target must be integer"),
        (*case("cross_entropy", (6, 5), LABELS, label_smoothing=np.nan), "label_smoothing"),
        (*case("mse_loss", (3, 1), (3,)), "target"),
        (*case("adam_update", *ADAM_OPERANDS, 0.1, 1, beta2=1.0), "beta2"),
    ],
)
def test_a_mistake_is_named(sdk, name, specs, attributes, words):
    operands = [tensord.asarray(x) if is_tensor(x) else x for x in drawn(specs, FLOAT32)]
    with pytest.raises(tensord.Error, match=words):
        tensord.eval(*call_op(name, *operands, **attributes))


@pytest.mark.parametrize("culprit", [0, 1], ids=["gradient", "lr"])
def test_an_update_that_fails_keeps_every_old_value(session, culprit):
    state = [np.full(1 << 16, number, FLOAT32) for number in (3, 2, 1)]
    handles = [session.upload(x) for x in state]

    def step(index):
        halves = [0.5, 0.5]
        halves[culprit] = session.op("take", np.full(2, 0.5, FLOAT32), np.array([index]))
        results = session.op("adam_update", *handles, *halves, 1, result_count=3, replace=3)
        outcome = session.run(keep=results, release=handles)
        handles[:] = results
        return outcome.failures

    assert step(2)
    np.testing.assert_array_equal(session.outcomes(handles), state)
    assert not step(1)
    expected = neural_oracle.adam_update(*state, 0.5, 0.5, 1)
    np.testing.assert_allclose(session.outcomes(handles), expected, 1e-6)


def test_activations_and_norms_are_one_kernel_each(sdk):
    x, weight = tensord.ones((8, 64), dtype=tensord.bfloat16), tensord.ones(64, tensord.bfloat16)
    tensord.eval(x, weight)
    for function in (
        lambda x: nn.gelu(nn.silu(nn.dropout(x))),
        nn.log_softmax,
        lambda x: nn.layer_norm(x, 64, weight, weight),
        lambda x: nn.rms_norm(x, 64, weight),
    ):
        y = function(x)
        assert "kernel launches: 1," in tensord.explain(y)
        tensord.eval(y)


@pytest.mark.parametrize("dtype", [tensord.float32, tensord.bfloat16], ids=str)
def test_a_network_learns_and_resumes_on_the_device(sdk, dtype, tmp_path):
    tensord.random.seed(0)
    layers = nn.Linear(2, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2)
    model = nn.Sequential(*layers).astype(dtype)
    optimizer = optim.AdamW(model, optim.cosine_decay(0.05, 40))
    x = tensord.random.normal((64, 2)).astype(dtype)
    labels = (x[:, 0] * x[:, 1] > 0).astype(tensord.int64)

    def step(state, batch):
        grads = tensord.grad(lambda model: nn.cross_entropy(model(batch[0]), batch[1]))(model)
        optimizer.step(optim.clip_by_norm(grads, 1.0))
        return state, None

    def train():
        tensord.loop(
            10, lambda _: tensord.scan(step, None, nn.batches(x, labels, size=32))[0], None
        )
        return [np.asarray(array) for array in model.state_dict().values()]

    train()
    nn.save_checkpoint(path := tmp_path / "run.safetensors", model, optimizer)
    expected = train()
    nn.load_checkpoint(path, model, optimizer)
    np.testing.assert_equal(train(), expected)
    assert int((model.eval()(x).argmax(axis=1) == labels).sum()) >= 56
