"""Checkpoints resume exactly, and one that cannot be written or read loses nothing."""

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from client_helpers import connect

import tensord
from tensord import nn, optim

pytestmark = pytest.mark.usefixtures("session")


class Run:
    def __init__(self, seed, kind=optim.AdamW, dtype=tensord.float32, **settings):
        tensord.random.seed(seed)
        layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 2)
        self.model = model = nn.Sequential(*layers).astype(dtype)
        self.optimizer = optimizer = kind(model, optim.cosine_decay(0.05, 20), **settings)
        x = tensord.random.normal((12, 3), seed=1).astype(dtype)

        def step(state, batch):
            optimizer.step(tensord.grad(lambda m: nn.cross_entropy(m(batch[0]), batch[1]))(model))
            return state, None

        labels = tensord.arange(12) % 2
        self.epoch = tensord.compile(
            lambda: tensord.scan(step, None, nn.batches(x, labels, size=4))
        )

    def state(self):
        arrays = self.model.state_dict() | self.optimizer.state_dict()
        bits = {name: np.asarray(x).tobytes() for name, x in arrays.items()}
        return bits, tensord.random.get_state()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


@pytest.mark.parametrize(
    "settings", [{}, {"kind": optim.SGD, "momentum": 0.9}, {"dtype": tensord.bfloat16}], ids=str
)
def test_a_run_resumes_bit_for_bit_in_another_session(daemon, path, settings):
    run = Run(1, **settings)
    run.epoch()
    nn.save_checkpoint(path, run.model, run.optimizer)
    saved = run.state()
    run.epoch()
    expected = run.state()
    assert expected[0]["0.weight"] != saved[0]["0.weight"]

    with connect(daemon):
        resumed = Run(2, **settings)
        resumed.epoch()  # What was compiled before the load must see it too.
        nn.load_checkpoint(path, resumed.model, resumed.optimizer)
        assert resumed.state() == saved
        resumed.epoch()
        assert resumed.state() == expected


def test_the_format(path):
    model = {"w": tensord.ones(2, dtype=tensord.float16)}
    tensord.random.set_state(2**64 - 1)
    nn.save_checkpoint(path, model, optim.Adam(model))
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() == {
            "format": "pt",
            "tensord.checkpoint": "1",
            "tensord.optimizer": "Adam",
            "tensord.random": "18446744073709551615",
        }
    assert {name: x.dtype.name for name, x in safetensors.numpy.load_file(path).items()} == {
        "w": "float16",
        "optimizer/steps": "int64",
        **{f"optimizer/{slot}/w": "float32" for slot in ("exp_avg", "exp_avg_sq", "master")},
    }


def test_a_model_alone_loads_from_a_whole_run_and_leaves_the_random_state(path):
    run = Run(1)
    nn.save_checkpoint(path, run.model, run.optimizer)
    model = Run(2).model.astype(tensord.float64)
    state = tensord.random.get_state()
    nn.load_checkpoint(path, model)
    assert bool(tensord.all(model[0].weight == run.model[0].weight))
    assert (model[0].weight.dtype, tensord.random.get_state()) == (tensord.float64, state)


def test_one_name_of_tied_weights_is_enough(path):
    safetensors.numpy.save_file({"b": np.array([1, 2], np.float32)}, path)
    w = tensord.zeros(2)
    nn.load_checkpoint(path, {"a": w, "b": w})
    assert np.asarray(w).tolist() == [1, 2]


def test_tied_weights_must_agree_in_the_file(path):
    w, first = tensord.zeros(2), np.array([1, np.nan], np.float32)
    safetensors.numpy.save_file({"a": first, "b": first + 1}, path)
    with pytest.raises(tensord.FileFormatError, match=r"'[ab]' and '[ab]' differ"):
        nn.load_checkpoint(path, {"a": w, "b": w})
    assert np.asarray(w).tolist() == [0, 0]
    safetensors.numpy.save_file({"a": first, "b": first.astype(np.float16)}, path)
    nn.load_checkpoint(path, {"a": w, "b": w})
    np.testing.assert_array_equal(w, first)


@pytest.mark.parametrize(
    ("tensors", "notes", "words"),
    [
        ({"3.bias": None}, {}, r"does not fit: missing: '3\.bias'"),
        ({"optimizer/exp_avg/3.bias": None}, {}, r"missing: 'optimizer/exp_avg/3\.bias'"),
        ({"4.bias": np.ones(2)}, {}, r"unexpected: '4\.bias'"),
        ({"3.weight": np.ones((8, 2))}, {}, r"'3\.weight' is float64\[8, 2\].* shape \[2, 8\]"),
        ({"3.bias": np.ones(1)}, {}, r"'3\.bias' is float64\[1\]"),
        ({"optimizer/steps": np.ones(())}, {}, "'optimizer/steps' is float64.* int64"),
        ({}, {"tensord.checkpoint": "2"}, "version '2'"),
        ({}, {"tensord.optimizer": "Adam"}, "'Adam', but the optimiser is 'AdamW'"),
        ({}, {"tensord.optimizer": None}, "holds no optimiser"),
        ({}, {"tensord.random": str(2**64)}, r"tensord\.random"),
    ],
)
def test_a_file_that_does_not_fit_names_the_culprit_and_changes_nothing(
    path, tensors, notes, words
):
    def changed(entries, changes):
        return {key: value for key, value in (entries | changes).items() if value is not None}

    other = Run(1)
    nn.save_checkpoint(path, other.model, other.optimizer)
    with safetensors.safe_open(path, "np") as file:
        notes = changed(file.metadata(), notes)
    safetensors.numpy.save_file(changed(safetensors.numpy.load_file(path), tensors), path, notes)
    run = Run(2)
    before = run.state()
    with pytest.raises(tensord.FileFormatError, match=f"run.safetensors' .*{words}"):
        nn.load_checkpoint(path, run.model, run.optimizer)
    assert run.state() == before


def test_a_failed_save_leaves_the_old_file(path):
    nn.save_checkpoint(path, [tensord.ones(2)])
    before = path.read_bytes()
    with pytest.raises(IndexError):
        nn.save_checkpoint(path, [tensord.zeros(2), tensord.ones(2)[tensord.asarray([5])]])
    assert path.read_bytes() == before and [*path.parent.iterdir()] == [path]


def test_mistakes_in_the_arguments(path):
    with pytest.raises(TypeError, match="must be a path"):
        nn.save_checkpoint(nn.Linear(1, 1), path)
    with pytest.raises(TypeError, match="holds no tensord array"):
        nn.save_checkpoint(path, nn.ReLU())
    with pytest.raises(ValueError, match=r"must end in \.safetensors"):
        nn.save_checkpoint(path.with_suffix(".pt"), nn.Linear(1, 1))
    with pytest.raises(ValueError, match=r"two arrays would have the name 'a\.b'"):
        nn.save_checkpoint(path, {"a": {"b": tensord.ones(1)}, "a.b": tensord.ones(1)})
    assert not [*path.parent.iterdir()]
