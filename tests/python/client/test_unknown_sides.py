"""Arrays whose shape depends on data stay lazy until someone needs that shape."""

import numpy as np
import pytest
from client_helpers import assert_same, counted

import tensord

HOST = np.array([[3.0, -1.0, 4.0], [-1.0, 5.0, -9.0], [2.0, 6.0, 5.0], [-3.0, 5.0, 8.0]])


def trips(session, work):
    return counted(session, work)["round_trips"]


@pytest.mark.parametrize(
    "program",
    [
        "y = x[x > 0]",
        "y = x[x > 99]",
        "y = x[x > 0] * x[x > 0] + 1",
        "v = x[x > 0]; y = v[v < 5]",
        "v = x[x > 0]; y = (v - v.mean()).max()",
        "v = x[x > 0]; v *= v; v[v > 20] = 0; y = v",
        "y = x[x[:, 0] > 0] @ x.T",
        "v = x[x[:, 0] > 0]; y = v.T @ v",
        "y = x[x[:, 0] > 0][:, [2, 0]]",
        "y = x[x > 0][:, None] * x[0]",
        "y = x[x > 0].reshape(-1, 1) * x[0]",
        "y = x[x[:, 0] > 0].flatten()",
        "y = x[x[:, 0] > 0][:, x[0] > 0]",
        "y = xp.concat([x[x > 0], x[0]])",
        "x[x > 0] += 1; y = x",
        "x[x > 0] -= x[x > 0] / 2; y = x",
        "x[x[:, 0] > 0, 1:] = 0; y = x",
        "x[x[:, 0] > 0, [1, 2]] *= 2; y = x",
        "x[0, 1:] = x[x > 5]; y = x",
    ],
)
def test_one_round_trip(session, program):
    ours, theirs = {"x": tensord.asarray(HOST), "xp": tensord}, {"x": HOST.copy(), "xp": np}
    exec(program, theirs)

    def work():
        exec(program, ours)
        assert float(ours["y"].sum()) == pytest.approx(theirs["y"].sum())

    assert trips(session, work) == 1
    assert ours["y"].shape == theirs["y"].shape
    np.testing.assert_allclose(np.asarray(ours["y"]), theirs["y"])


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, x: x[xp.nonzero(x > 0)],
        lambda xp, x: xp.unique_values(x),
        lambda xp, x: xp.unique_counts(x)[1] * 2,
    ],
)
def test_an_op_that_the_daemon_types_is_asked_about_once(session, compute):
    x = tensord.asarray(HOST)
    compute(tensord, x)

    def work():
        assert float(compute(tensord, x).sum()) == compute(np, HOST).sum()

    assert trips(session, work) == 1


@pytest.mark.parametrize("read", [np.asarray, float, bool, tensord.Array.item])
def test_a_download_needs_no_shape_first(session, read):
    x = tensord.asarray(HOST)
    assert trips(session, lambda: read(x[x > 7][None].T)) == 1
    assert read(x[x > 7]) == read(tensord.asarray(8.0))


@pytest.mark.parametrize("read", [len, np.shape, np.size, lambda y: y.nbytes, lambda y: y.T.shape])
def test_a_shape_waits_once(session, read):
    x = tensord.asarray(HOST)
    y = x[x[:, 0] > 0]
    flipped = y.T
    assert trips(session, lambda: (y.ndim, y.dtype, y.device, y.itemsize, len(flipped))) == 0
    assert trips(session, lambda: read(y)) == 1
    assert trips(session, lambda: (y.shape, flipped.shape, (y + 1).shape, y[1:].shape)) == 0
    assert read(y) == read(HOST[HOST[:, 0] > 0])


def test_a_mask_from_the_host_needs_no_wait(session):
    x = tensord.asarray(HOST)
    assert (x[HOST > 0].shape, x[HOST[:, 0] > 0, [0, 1]].shape) == ((8,), (2,))
    assert session.stats()["round_trips"] == 0


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, y: y[1:],
        lambda xp, y: y[-1],
        lambda xp, y: y.reshape(2, -1),
        lambda xp, y: xp.flip(y),
        lambda xp, y: xp.diff(y),
        lambda xp, y: xp.tile(y, (2,)),
        lambda xp, y: y[y > 7].squeeze(),
        lambda xp, y: xp.asarray([float(v) for v in y], dtype=y.dtype),
    ],
)
def test_what_needs_the_size_waits_for_it(session, compute):
    x = tensord.asarray(HOST)
    assert_same(compute(tensord, x[x > 0]), compute(np, HOST[HOST > 0]))


def test_a_view_made_before_the_size_is_known_aliases(session):
    def write(x):
        y = x[x[:, 0] > 0]
        view = y.T[None]
        y += 1
        view[0, 1] = 7
        return y, view

    for ours, theirs in zip(write(tensord.asarray(HOST)), write(HOST), strict=True):
        assert_same(ours, theirs)


def test_sides_that_turn_out_not_to_fit_fail_late(session):
    x = tensord.asarray(HOST)
    with pytest.raises(ValueError, match="broadcast"):
        len(x[x > 0] + x[x < 0])
    one = x[x > 7]
    one += x[0]  # The sum has three elements.
    with pytest.raises(ValueError, match="keeps the old value"):
        tensord.eval(one)
    assert_same(one, [8.0])
    with pytest.raises(ValueError, match=r"cannot broadcast \(\?, 3\) with \(2,\)"):
        x[x[:, 0] > 0] + x[0, :2]
