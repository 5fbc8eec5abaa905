"""Each layer, loss and optimiser against PyTorch's. Weights cross in checkpoints, both ways."""

import numpy as np
import pytest

import tensord
from tensord import nn, optim
from tensord._tree import leaves

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("session")]


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture
def twins(torch, tmp_path):
    """`twins(build)` gives our float64 model and PyTorch's, with equal and unusual weights."""
    from safetensors.torch import load_file, save_file

    def make(build):
        ours, theirs = build(nn).astype(tensord.float64), build(torch.nn).double()
        path = tmp_path / "model.safetensors"
        if not theirs.state_dict():
            assert not ours.state_dict()
            return ours, theirs
        nn.save_checkpoint(path, ours)
        theirs.load_state_dict(load_file(path))
        with torch.no_grad():
            for x in theirs.parameters():
                x += torch.randn_like(x) / 10
        save_file(theirs.state_dict(), path)
        nn.load_checkpoint(path, ours)
        return ours, theirs

    return make


def assert_close(ours, theirs, name=""):
    np.testing.assert_allclose(np.asarray(ours), theirs.detach(), 1e-9, 1e-11, err_msg=name)


def assert_same_state(ours, theirs):
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    for name, x in theirs.state_dict().items():
        assert_close(ours.state_dict()[name], x, name)


def compare(torch, ours, theirs, inputs, our_call=None, their_call=None):
    """Outputs, the gradients of parameters and inputs, and the buffers afterwards."""
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=x) if isinstance(x, tuple) else x for x in inputs]
    tensors = [torch.tensor(x, requires_grad=x.dtype == float) for x in inputs]
    expected = leaves((their_call or type(theirs).__call__)(theirs, *tensors))
    weights = [np.asarray(rng.normal(size=y.shape)) for y in expected]
    theirs.zero_grad()
    sum((y * torch.tensor(w)).sum() for y, w in zip(expected, weights, strict=True)).backward()

    def loss(model, floats):
        arrays = [floats.get(i, tensord.asarray(x)) for i, x in enumerate(inputs)]
        outputs = leaves((our_call or type(model).__call__)(model, *arrays))
        return sum((y * w).sum() for y, w in zip(outputs, weights, strict=True)), outputs

    floats = {i: tensord.asarray(x) for i, x in enumerate(inputs) if x.dtype == float}
    (_, outputs), (grads, slopes) = tensord.value_and_grad(loss, (0, 1), has_aux=True)(ours, floats)
    for y, wanted in zip(outputs, expected, strict=True):
        assert_close(y, wanted)
    for i, slope in slopes.items():
        assert_close(slope, tensors[i].grad, f"input {i}")
    assert grads.parameters().keys() == dict(theirs.named_parameters()).keys()
    for name, x in theirs.named_parameters():
        assert_close(grads.parameters()[name], x.grad, name)
    assert_same_state(ours, theirs)


IMAGES = (3, 4, 9, 8)
LAYERS = {
    "Linear": (lambda m: m.Linear(5, 3), (2, 4, 5)),
    "Linear, no bias": (lambda m: m.Linear(5, 3, False), (5,)),
    "Conv2d": (lambda m: m.Conv2d(4, 5, 3), IMAGES),
    "Conv2d, all set": (lambda m: m.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), 2, 2, False), IMAGES),
    "MaxPool2d": (lambda m: m.MaxPool2d(2), IMAGES),
    "MaxPool2d, overlapping": (lambda m: m.MaxPool2d(3, (2, 1), 1), IMAGES),
    "AvgPool2d": (lambda m: m.AvgPool2d((3, 2), 2, 1), IMAGES),
    "Embedding": (lambda m: m.Embedding(5, 3, -2), np.array([[0, 3, 3], [4, 0, 1]])),
    "LayerNorm": (lambda m: m.LayerNorm((4, 5)), (2, 4, 5)),
    "LayerNorm, no bias": (lambda m: m.LayerNorm(5, 0.1, bias=False), (4, 5)),
    "LayerNorm, bare": (lambda m: m.LayerNorm(5, elementwise_affine=False), (4, 5)),
    "RMSNorm": (lambda m: m.RMSNorm(5), (2, 4, 5)),
    "BatchNorm1d": (lambda m: m.BatchNorm1d(4, 0.01, 0.3, False), (6, 4)),
    "BatchNorm2d": (lambda m: m.BatchNorm2d(4), IMAGES),
    "LSTM": (lambda m: m.LSTM(3, 4), (5, 2, 3)),
    "LSTM, deep": (lambda m: m.LSTM(3, 4, 2, False, True, bidirectional=True), (2, 5, 3)),
    "Flatten": (lambda m: m.Flatten(1, 2), IMAGES),
    "GELU, tanh": (lambda m: m.GELU("tanh"), (50,)),
    **{
        name: (lambda m, name=name: getattr(m, name)(), (50,))
        for name in ["GELU", "ReLU", "SiLU", "Sigmoid", "Tanh"]
    },
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(torch, twins, name):
    build, x = LAYERS[name]
    ours, theirs = twins(build)
    compare(torch, ours, theirs, [x])
    compare(torch, ours.eval(), theirs.eval(), [x])


@pytest.mark.parametrize("name", [name for name in LAYERS if "Embedding" not in name])
def test_layers_start_with_weights_in_pytorchs_range(torch, name):
    build, _ = LAYERS[name]
    ours, theirs = ([build(m).state_dict() for _ in range(40)] for m in (nn, torch.nn))
    for key in theirs[0]:
        ranges = [np.ptp([np.asarray(one[key]) for one in side]) for side in (ours, theirs)]
        assert ranges[0] == pytest.approx(ranges[1], rel=0.2), key


def test_an_lstm_from_a_given_state(torch, twins):
    def call(model, x, h, c):
        return model(x, (h, c))

    ours, theirs = twins(lambda m: m.LSTM(3, 4, 2, bidirectional=True))
    compare(torch, ours, theirs, [(5, 2, 3), (4, 2, 4), (4, 2, 4)], call, call)


@pytest.mark.parametrize(("bias", "batch_first"), [(True, False), (False, True)])
def test_attention(torch, twins, bias, batch_first):
    ours, theirs = twins(lambda m: m.MultiheadAttention(6, 2, bias=bias, batch_first=batch_first))
    queries, keys = ((3, length, 6) if batch_first else (length, 3, 6) for length in (4, 5))
    later = torch.ones(4, 4, dtype=bool).triu(1)
    compare(
        *(torch, ours, theirs, [queries]),
        lambda model, x: model(x, causal=True),
        lambda model, x: model(x, x, x, attn_mask=later)[0],
    )
    compare(
        *(torch, ours, theirs, [queries, keys, keys, np.arange(5) < np.array([[5], [2], [3]])]),
        lambda model, q, k, v, seen: model(q, k, v, mask=seen[:, None, None]),
        lambda model, q, k, v, seen: model(q, k, v, key_padding_mask=~seen)[0],
    )


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    ("name", "inputs", "options"),
    [
        ("cross_entropy", [(4, 5), np.array([4, -100, 0, 2])], {"label_smoothing": 0.1}),
        ("cross_entropy", [(2, 4, 3), np.array([[0, 3, 3], [1, 0, 2]])], {"ignore_index": 0}),
        ("mse_loss", [(4, 5), (4, 5)], {}),
    ],
)
def test_losses(torch, name, inputs, options, reduction):
    calls = [
        lambda _, *arrays, m=m: getattr(m, name)(*arrays, reduction=reduction, **options)
        for m in (nn, torch.nn.functional)
    ]
    compare(torch, nn.Module(), torch.nn.Module(), inputs, *calls)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(torch, name):
    calls = [lambda _, x, m=m: getattr(m, name)(x, 1) for m in (nn, torch.nn.functional)]
    compare(torch, nn.Module(), torch.nn.Module(), [(3, 4, 2)], *calls)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.5, "nesterov": True}),
        ("Adam", {}),
        ("Adam", {"betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
        ("AdamW", {}),
    ],
)
def test_optimisers_with_a_schedule_and_clipping(torch, twins, name, settings):
    ours, theirs = twins(
        lambda m: m.Sequential(m.Linear(3, 8, False), m.BatchNorm1d(8), m.Tanh(), m.Linear(8, 4))
    )
    rng, steps = np.random.default_rng(0), 12
    x, y = rng.normal(size=(steps, 6, 3)), rng.integers(4, size=(steps, 6))

    their_optimizer = getattr(torch.optim, name)(theirs.parameters(), 0.05, **settings)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(their_optimizer, steps, 0.01)
    for batch, labels in zip(torch.tensor(x), torch.tensor(y), strict=True):
        their_optimizer.zero_grad()
        torch.nn.functional.cross_entropy(theirs(batch), labels).backward()
        torch.nn.utils.clip_grad_value_(theirs.parameters(), 0.1)
        # PyTorch divides by the norm plus this.
        norm = torch.nn.utils.get_total_norm([p.grad for p in theirs.parameters()])
        torch.nn.utils.clip_grads_with_norm_(theirs.parameters(), 0.5, norm - 1e-6)
        their_optimizer.step()
        schedule.step()

    optimizer = getattr(optim, name)(ours, optim.cosine_decay(0.05, steps, 0.01), **settings)

    def step(state, batch):
        grads = tensord.grad(lambda model: nn.cross_entropy(model(batch[0]), batch[1]))(ours)
        optimizer.step(optim.clip_by_norm(optim.clip_by_value(grads, 0.1), 0.5))
        return state, None

    tensord.scan(step, None, (x, y))
    assert_same_state(ours, theirs)
    for key, parameter in theirs.named_parameters():
        for slot, value in their_optimizer.state[parameter].items():
            if slot != "step":
                assert_close(optimizer.state_dict()[f"{slot}/{key}"], value, f"{slot}/{key}")


def test_pytorch_reads_the_bfloat16_model_of_a_whole_run(torch, tmp_path):
    from safetensors.torch import load_file

    ours, theirs = nn.Linear(3, 2).astype(tensord.bfloat16), torch.nn.Linear(3, 2)
    nn.save_checkpoint(path := tmp_path / "run.safetensors", ours, optim.Adam(ours))
    assert not theirs.load_state_dict(load_file(path), strict=False).missing_keys
    assert_close(ours.weight.astype(tensord.float32), theirs.weight)
