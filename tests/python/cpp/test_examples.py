"""The C++ examples, against NumPy."""

import re

import numpy as np
import pytest
import safetensors.numpy
from sklearn.datasets import load_digits

import tensord

from .helpers import X


def neighbours(output):
    lines = [re.findall(r"(\d+) \((.*?)\)", line) for line in output.splitlines()[:-1]]
    table = np.array(lines, float)
    return table[..., 0].astype(int), table[..., 1]


@pytest.mark.parametrize(("dtype", "offset"), [("u1", 0), (">i4", 0), ("f2", 0), ("f8", 1e12)])
def test_nearest_neighbors(call, dtype, offset):
    data = (np.random.default_rng(1).random((307, 20)) * 250 + offset).astype(dtype)
    np.save("points.npy", np.asfortranarray(data[:300]))
    np.save("queries.npy", data[300:])
    output = call("nearest_neighbors", "points.npy", "queries.npy", "-k", "4").stdout
    exact = np.linalg.norm(data[300:, None].astype(float) - data[:300], axis=-1)
    rows, distances = neighbours(output)
    np.testing.assert_array_equal(rows, np.argsort(exact)[:, :4])
    np.testing.assert_allclose(distances, np.sort(exact)[:, :4], rtol=1e-5)
    assert f"round trips: 1, bytes up: {data.nbytes}," in output


def test_nearest_neighbors_defaults_and_mistakes(call):
    rows, distances = neighbours(call("nearest_neighbors", "x.npy").stdout)
    assert rows.tolist() == [[0, 1], [1, 0]]
    assert distances[:, 0].tolist() == [0, 0]
    for queries, message in [(X[0], "matrix"), (X.T, "3 columns"), (X * np.nan, "NaN")]:
        np.save("queries.npy", queries)
        assert message in call("nearest_neighbors", "x.npy", "queries.npy", status=1).stderr
    assert "usage" in call("nearest_neighbors", "x.npy", "-k", "0", status=2).stderr


@pytest.mark.parametrize("marker", [1e9, 1e20, 3.4e38])
def test_one_far_point_does_not_disturb_the_search(call, marker):
    points = np.random.default_rng(0).normal(size=(200, 3))
    points[-1] = marker
    np.save("points.npy", points)
    rows, _ = neighbours(call("nearest_neighbors", "points.npy").stdout)
    exact = np.linalg.norm(points[:5, None] - points, axis=-1)
    np.testing.assert_array_equal(rows, np.argsort(exact)[:, :5])


def epochs(output):
    """A row for each: its number, loss, accuracy and round trips."""
    return np.array([re.findall(r"[\d.]+", line) for line in output.splitlines()], float)


def test_train_mlp_learns_spirals_at_one_round_trip_per_epoch(call):
    _, losses, accuracies, round_trips = epochs(call("train_mlp").stdout).T
    assert losses[-1] < losses[0] / 10
    assert accuracies[-1] >= 0.98
    assert round_trips[1:].tolist() == [1] * 19


def test_train_mlp_shares_its_checkpoint_with_python(call, daemon):
    images, labels = load_digits(return_X_y=True)
    np.save("images.npy", images)
    np.save("labels.npy", labels.astype("u1"))
    words = "train_mlp", "images.npy", "labels.npy", "--checkpoint", "mlp.safetensors"
    assert epochs(call(*words).stdout)[-1, 2] >= 0.95
    saved = safetensors.numpy.load_file("mlp.safetensors")
    x = (images - saved["mean"]) / saved["scale"]
    for layer in "first", "second":
        x = np.maximum(x @ saved[f"{layer}.weight"].T + saved[f"{layer}.bias"], 0)
    assert (
        np.mean(np.argmax(x @ saved["output.weight"].T + saved["output.bias"], 1) == labels) > 0.98
    )

    with tensord.connect(daemon.address, token=daemon.token):
        layers = {
            name: tensord.nn.Linear(64, width)
            for name, width in {"first": 64, "second": 64, "output": 10}.items()
        }
        model = {"mean": tensord.zeros(64), "scale": tensord.zeros(64), **layers}
        optimizer = tensord.optim.AdamW(layers)
        tensord.nn.load_checkpoint("mlp.safetensors", model, optimizer)
        optimizer.steps -= optimizer.steps // 10
        tensord.nn.save_checkpoint("mlp.safetensors", model, optimizer)
    numbers, losses, _, _ = epochs(call(*words).stdout).T
    assert numbers.tolist() == [19, 20]
    assert losses[0] < 0.01


def test_train_mlp_names_mistakes(call):
    np.save("rows.npy", np.ones((5, 2)))
    for labels, message in [(np.ones(5), "integer label"), (-np.ones(5, int), "label -1")]:
        np.save("labels.npy", labels)
        assert message in call("train_mlp", "rows.npy", "labels.npy", status=1).stderr
    assert "usage" in call("train_mlp", "rows.npy", status=2).stderr
