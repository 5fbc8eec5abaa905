"""Modules and layers, as far as that needs no PyTorch. The long tests compare them with that."""

import numpy as np
import pytest
from client_helpers import assert_same, counted

import tensord
from tensord import nn, optim

pytestmark = pytest.mark.usefixtures("session")


class Tagger(nn.Module):
    def __init__(self):
        self.table = nn.Embedding(6, 4)
        self.blocks = [nn.Linear(4, 4, bias=False), {"norm": nn.BatchNorm1d(4)}]
        self.head = self.table.weight

    def forward(self, tokens):
        return nn.linear(self.blocks[1]["norm"](self.blocks[0](self.table(tokens))), self.head)


def copies(model):
    return {name: np.asarray(x) for name, x in model.state_dict().items()}


def test_arrays_have_pytorchs_names_and_buffers_are_no_parameters():
    model = Tagger()
    norm = [f"blocks.1.norm.{name}" for name in ("weight", "bias", *nn.BatchNorm1d.buffers)]
    assert [*model.state_dict()] == ["table.weight", "blocks.0.weight", *norm, "head"]
    assert [*model.parameters()] == ["table.weight", "blocks.0.weight", *norm[:2]]


def test_a_sequential_is_a_sequence_and_prints_without_waiting(session):
    model = nn.Sequential(nn.Linear(3, 2), tensord.tanh, nn.Flatten(0))
    assert (len(model), model[1], [*model.state_dict()]) == (
        3,
        tensord.tanh,
        ["0.weight", "0.bias"],
    )
    assert model(tensord.ones((5, 3))).shape == (10,)
    assert "0=Linear(weight=float32[2,3], bias=float32[2])" in repr(model)
    assert session.stats()["round_trips"] == 0


def test_a_slice_of_a_sequential_runs_the_same_layers():
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    x = tensord.ones(2)
    assert_same(model[2:](model[:2](x)), np.asarray(model(x)))


def test_buffers_add_to_those_of_a_base():
    class Scaled(nn.BatchNorm1d):
        buffers = ("scale",)

    model = Scaled(2)
    model.scale = tensord.ones(2)
    assert [*model.parameters()] == ["weight", "bias"]


def test_a_seed_fixes_the_initial_weights_which_fill_their_range():
    def weights(seed):
        tensord.random.seed(seed)
        return np.asarray(nn.Linear(100, 50).weight)

    assert np.array_equal(weights(1), weights(1)) and not np.array_equal(weights(1), weights(2))
    assert 0.099 < np.abs(weights(1)).max() <= np.float32(0.1)


def test_a_compiled_function_follows_train_and_eval_and_drops_anew():
    model, x = nn.Sequential(nn.Dropout(0.5)), tensord.ones(200)
    for run in (
        tensord.compile(lambda: model(x)),
        lambda: tensord.compile(nn.Module.__call__)(model, x),
    ):
        model.train()
        first, second = np.asarray(run()), np.asarray(run())
        assert {*first.tolist()} == {0, 2} and not np.array_equal(first, second)
        model.eval()
        assert_same(run(), np.ones(200, np.float32))


def test_batch_norm_moves_its_statistics_under_a_gradient_but_not_in_eval():
    norm, x = nn.BatchNorm1d(2, momentum=0.5), tensord.asarray([[1.0, 0.0], [3.0, 8.0]])
    gradient = tensord.compile(tensord.grad(lambda norm: norm(x).sum()))
    gradient(norm)
    gradient(norm)
    gradient(norm.eval())
    assert np.asarray(norm.running_mean).tolist() == [1.5, 3]
    assert np.asarray(norm.running_var).tolist() == [1.75, 24.25]
    assert int(norm.num_batches_tracked) == 2


def test_astype_copies_keeps_ties_and_leaves_statistics_wide():
    model = Tagger()
    half = model.astype(tensord.bfloat16)
    norm = half.blocks[1]["norm"]
    assert half.head is half.table.weight and model.head.dtype == tensord.float32
    assert {x.dtype for x in half.parameters().values()} == {tensord.bfloat16}
    assert (norm.running_var.dtype, norm.num_batches_tracked.dtype) == ("float32", "int64")
    assert half(tensord.asarray([0, 1, 5])).dtype == tensord.bfloat16


def test_load_state_dict_writes_in_place_or_not_at_all():
    model, other = Tagger(), copies(Tagger())
    before, head = copies(model), model.head
    for wrong, words in [
        ({"head": np.ones((4, 6))}, r"'head' is float64\[4, 6\].* \[6, 4\]"),
        ({"head": np.ones((6, 4), int)}, "'head' is int64.*float32"),
        ({"tail": np.ones(1)}, "unexpected: 'tail'"),
    ]:
        with pytest.raises(tensord.Error, match=words):
            model.load_state_dict(other | wrong)
    with pytest.raises(IndexError):
        model.load_state_dict(other | {"head": model.head[tensord.arange(6) + 1]})
    with pytest.raises(ValueError, match=r"missing: 'blocks\.0\.weight'.* and 1 more"):
        model.load_state_dict({"head": other["head"]})
    np.testing.assert_equal(copies(model), before)

    model.load_state_dict({"head": other["head"].astype(float), "tail": 1}, strict=False)
    assert_same(head, other["head"])
    model.load_state_dict(other)
    np.testing.assert_equal(copies(model), other)


def test_a_lenient_load_tells_what_it_left_and_must_load_something():
    model, weight = nn.Linear(2, 1), np.ones((1, 2))
    assert model.load_state_dict({"weight": weight, "ids": weight}, strict=False) == ["bias"]
    with pytest.raises(ValueError, match=r"unexpected: 'module\.weight'"):
        model.load_state_dict({"module.weight": weight}, strict=False)


def test_a_program_copies_one_model_into_another():
    model, follower = nn.Linear(2, 3), nn.Linear(2, 3)
    follow = tensord.compile(lambda: follower.load_state_dict(model.state_dict()))
    for _ in range(2):
        model.bias += 1
        follow()
        np.testing.assert_equal(copies(follower), copies(model))


def test_batches_keep_examples_together_and_are_shuffled_anew_in_a_program():
    x, y = tensord.arange(22.0).reshape(11, 2), tensord.arange(11)
    for cut in (plain := lambda: nn.batches(x, y, size=3)), tensord.compile(plain):
        orders = set()
        for _ in range(3):
            rows, labels = map(np.asarray, cut())
            assert rows.shape == (3, 3, 2) and len({*labels.ravel()}) == 9
            np.testing.assert_array_equal(rows[..., 0], 2 * labels)
            orders.add(labels.tobytes())
        assert len(orders) == 3
    assert_same(nn.batches(y, size=4, shuffle=False)[0], np.arange(8).reshape(2, 4))


def test_a_transformer_trains_without_asking_for_a_type(session):
    model = {
        "body": nn.Sequential(
            nn.Embedding(9, 8),
            nn.LayerNorm(8),
            nn.MultiheadAttention(8, 2, batch_first=True),
            nn.Dropout(0.1),
            nn.RMSNorm(8),
            nn.GELU(),
        ),
        "head": nn.Linear(8, 9),
    }
    optimizer, tokens = optim.AdamW(model, 0.03), tensord.asarray([[1, 2, 3], [8, 0, 4]])

    def loss_of(model):
        return nn.cross_entropy(model["head"](model["body"](tokens)), tokens, axis=-1)

    def step(_):
        optimizer.step(tensord.grad(loss_of)(model))

    def train():
        tensord.loop(150, step, None)
        model["body"].eval()
        assert float(loss_of(model)) < 0.2

    assert counted(session, train)["round_trips"] == 1


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: nn.Linear(0, 3), "in_features must be positive"),
        (lambda: nn.Conv2d(4, 6, 3, groups=4), "out_channels is 6"),
        (lambda: nn.MaxPool2d((1, 2, 3)), "kernel_size must be one number or two"),
        (lambda: nn.MultiheadAttention(10, 4), "4 heads"),
        (lambda: nn.Sequential([nn.ReLU()]), "layer 0 is a list"),
        (lambda: nn.LayerNorm(4)(tensord.ones((4, 3))), r"does not end in \(4,\)"),
        (lambda: nn.BatchNorm2d(3)(tensord.ones((4, 3))), "needs 4 axes"),
        (lambda: nn.batch_norm(tensord.ones((4, 3)), None, None), "running_mean"),
        (lambda: nn.LSTM(3, 2)(tensord.ones((4, 3))), "length, batch, 3 features"),
        (lambda: nn.LSTM(3, 2)(np.ones((4, 1, 5))), r"3 features.*\(4, 1, 5\)"),
        (lambda: nn.MultiheadAttention(4, 2)(tensord.ones((1, 2, 5))), "4 features"),
        (lambda: nn.MultiheadAttention(2, 1)(np.ones((3, 1, 2)), np.ones((3, 2, 2))), "axis 1"),
        (lambda: nn.Sequential(nn.ReLU(), nn.Linear(2, 1))(tensord.ones(3)), r"layer 1 .*Linear"),
        (lambda: nn.Linear(1, 1).load_state_dict("a.safetensors"), "load_checkpoint reads"),
        (lambda: nn.Linear(1, 1).load_state_dict({"bias": None}, strict=False), "'bias': "),
        (lambda: nn.Dropout("half")(tensord.ones(3)), "p must be"),
        (lambda: type("Masked", (nn.Module,), {"buffers": "mask"}), r"\('mask',\)"),
        (lambda: nn.LSTM(3, 2)(tensord.ones((4, 1, 3)), [tensord.ones((1, 2))] * 2), "state"),
        (lambda: nn.Dropout(-0.1).eval()(tensord.ones(3)), "p must be from 0 to 1"),
        (lambda: nn.Linear(2, 3).astype(tensord.int8), "floating"),
        (lambda: nn.batches(tensord.ones(4), tensord.ones(5), size=2), "one length"),
        (lambda: nn.batches(tensord.ones(4), size=5), "from 1 to 4"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(tensord.Error, match=words):
        mistake()
