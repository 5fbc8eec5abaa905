"""Indexing, views and writes, held equal to NumPy's."""

import random

import numpy as np
import pytest
from client_helpers import assert_same, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")


def random_slice(rng, side):
    if rng.random() < 0.5:
        return slice(None, None, rng.choice([1, 1, -1, 2]))
    start, stop = sorted(rng.randint(-1, side + 2) for _ in range(2))
    step = rng.choice([None, 1, 2, 3, -1, -2, 2**70])
    return slice(stop, start, step) if step in (-1, -2) else slice(start, stop, step)


def random_key(rng, shape, with_array=False):
    items = [
        rng.randrange(-side, side) if side and rng.random() < 0.25 else random_slice(rng, side)
        for side in shape
    ]
    start = rng.randint(0, len(items))
    stop = rng.randint(start, len(items))
    if with_array:
        axis = rng.randrange(len(shape))
        indices = np.array(rng.sample(range(shape[axis]), rng.randint(0, shape[axis])), np.int32)
        indices -= rng.choice([0, shape[axis]])
        items[axis] = indices.reshape(rng.choice([(-1,), (1, -1), (-1, 1)]))
    if not (with_array and start <= axis < stop) and rng.random() < 0.4:
        items[start:stop] = [] if stop == len(items) and rng.random() < 0.5 else [...]
    if rng.random() < 0.3:
        items.insert(rng.randint(0, len(items)), None)
    return tuple(items)


def random_shape_of(rng, size):
    shape = []
    for _ in range(rng.randint(0, 3)):
        shape.append(rng.choice([side for side in range(1, 13) if size % side == 0]))
        size //= shape[-1]
    return (*shape, size)


def random_view_function(rng, host):
    calls = ["xp.real(x)", "xp.imag(x)", "xp.squeeze(x)", "xp.ravel(x)", "xp.expand_dims(x, -1)"]
    if host.ndim > 1:
        first, second = rng.sample(range(-host.ndim, 0), 2)
        calls += [
            f"xp.moveaxis(x, {first}, {second})",
            f"xp.swapaxes(x, {first}, {second})",
            f"xp.flip(x, {first})",
            f"xp.diagonal(x, {rng.randint(-2, 2)}, {first}, {second})",
            f"xp.expand_dims(x, ({first}, {second}))",
            "xp.matrix_transpose(x)",
        ]
        calls += [f"xp.unstack(x, axis={first})[-1]"] * (host.shape[first] > 0)
    return rng.choice(calls)


def random_step(rng, host):
    """A function that derives an array from another, in either library."""
    kinds = ["index", "index", "index", "permute", "reshape", "reshape", "broadcast", "named"]
    kind = rng.choice([*kinds, "named"])
    if kind == "named":
        text = random_view_function(rng, host)
        return text, lambda xp, x: eval(text, {"xp": xp, "x": x})
    if kind == "index":
        key = random_key(rng, host.shape)
        return f"[{key}]", lambda xp, x: x[key]
    if kind == "permute":
        axes = rng.sample(range(host.ndim), host.ndim)
        return f"permute{axes}", lambda xp, x: xp.permute_dims(x, axes)
    if kind == "broadcast" and host.size < 200:
        shape = (2, *(rng.randint(1, 2) if side == 1 else side for side in host.shape))
        return f"broadcast{shape}", lambda xp, x: xp.broadcast_to(x, shape)
    shape = random_shape_of(rng, host.size)
    return f"reshape{shape}", lambda xp, x: xp.reshape(x, shape)


def random_value(rng, shape):
    if rng.random() < 0.25:
        return rng.randint(-999, -1)
    sides = [rng.choice([1, side, side]) for side in shape[rng.randint(0, len(shape)) :]]
    return -np.arange(np.prod(sides, dtype=int)).reshape(sides) - rng.randint(1, 999)


@pytest.mark.parametrize("seed", range(150))
def test_random_views_and_writes(seed):
    rng = random.Random(seed)
    shape = rng.choice([(24,), (4, 6), (6, 4, 4), (2, 3, 4, 2), (1, 12, 1)])
    host = np.arange(np.prod(shape)).reshape(shape) * rng.choice([1, 1, 1 - 2j])
    pairs, history = [(tensord.asarray(host), host)], [shape]
    for _ in range(25):
        which = rng.choice([-1, rng.randrange(len(pairs))])
        x, host = pairs[which]
        action = rng.choice(["derive", "derive", "derive", "assign", "add", "take", "put"])
        if action == "derive":
            name, step = random_step(rng, host)
            history.append((which, name))
            derived = np.asarray(step(np, host))
            pairs.append((step(tensord, x), derived))
            continue
        with_array = action in ("take", "put") and host.ndim > 0
        key = random_key(rng, host.shape, with_array)
        value = random_value(rng, host[key].shape)
        history.append((which, action, key, np.shape(value)))
        if action == "take":
            assert_same(x[key], host[key], history)
        elif not host.flags.writeable:
            with pytest.raises(ValueError, match="broadcast array"):
                x[key] = value
        elif action == "add":
            x[key] += value
            host[key] += value
        else:
            x[key] = value
            host[key] = value
    for x, host in pairs:
        assert_same(x, host, history)


@pytest.mark.parametrize(
    "program",
    [
        "x[0][1] = 5",
        "v = x[1:]; v += 1",
        "x.T[0] = 1",
        "v = x[1]; x += 10; x[0] = v",
        "v = x[1]; v[0], v[1] = v[1], v[0]",
        "x[0], x[1] = x[1], x[0]",
        "element = x[0, 0]; x[0, 0] = 9; x[1, 1] = element",
        "v = x[0, 0, ...]; v += 7",
        "for row in x: row *= 2",
        "xp.reshape(x, -1)[5] = -1",
        "xp.reshape(x.T, -1)[5] = -1",
        "xp.reshape(x[1:], (2, -1)).T[::2] = [7, 8]",
        "xp.flip(x)[0, :2] = 0",
        "x[1] = [0.1, 0.2, 0.3, 0.4]",
        "x[1] = np.ones((1, 1, 4))",
        "x[[0, 2]] *= 3",
        "x[:, xp.asarray([3, 0])] = x[:, :2]",
        "x[xp.argmax(x[:, 0])] = 0",
        "x[np.int8(1), np.array(2)] = 4",
        "x[[]] = 1",
        "x[...] = x[::-1]",
        "x.real += 1",
        "xp.broadcast_arrays(x, x[0])[0][1] = 9",
        "x.T[x.T > 4] = 0",
        "x.flatten()[0] = 9",
    ],
)
def test_writes_as_people_write_them(program):
    host = np.arange(12.0).reshape(3, 4)
    x = tensord.asarray(host)
    exec(program, {"x": x, "xp": tensord, "np": np})
    exec(program, {"x": host, "xp": np, "np": np})
    assert_same(x, host)


@pytest.mark.parametrize("shape", [(4, 8), (1024, 2048)], ids=str)
def test_overlapping_reads_and_writes(shape):
    host = np.random.default_rng(0).integers(0, 100, shape).astype(np.float32)
    x = tensord.asarray(host)
    for _ in range(5):
        x[1:] = x[:-1]
        host[1:] = host[:-1]
        assert_same(x, host)
        x += tensord.flip(x)
        host += np.flip(host)
        assert_same(x, host)


def test_live_views_do_not_stop_a_write_in_place(session):
    x = tensord.asarray(np.zeros((512, 512), np.float32))
    kept = [x[1:], x.T, tensord.reshape(x, -1), x[3, 3]]
    for view in kept:
        np.asarray(view)

    def write():
        x[0] = 1
        kept[0][5, ::2] = 2
        kept[2][9] = 3
        x[[7, 8]] = 4

    assert counted(session, write)["allocated_bytes"] < 512 * 512
    assert session.stats()["live_handles"] == 2
    assert float(tensord.sum(x)) == 511 + 2 * 256 + 3 + 4 * 1024


def test_slices_of_slices_stay_one_slice(session):
    view = tensord.asarray(np.arange(5000))
    for _ in range(2000):
        view = tensord.reshape(view[1:], (-1, 1)).T[0]
    assert counted(session, lambda: assert_same(view, np.arange(2000, 5000)))["ops"] == 1


def write_out_of_range(x):
    x[tensord.asarray([0, 3])] = 9


def write_out_of_range_through_a_view(x):
    tensord.reshape(x[1:], -1)[::2][tensord.asarray([0, 4])] = 9


def add_a_failed_value(x):
    x += x[tensord.asarray([0, 1, -4])]


def assign_a_failed_value(x):
    x.T[1:] = x[tensord.asarray([3])].T[1:]


@pytest.mark.parametrize(
    "write",
    [
        write_out_of_range,
        write_out_of_range_through_a_view,
        add_a_failed_value,
        assign_a_failed_value,
    ],
)
def test_a_failed_write_raises_once_and_keeps_the_old_value(session, write):
    host = np.arange(12).reshape(3, 4)
    x = tensord.asarray(host)
    write(x)
    x[0, 0] = host[0, 0] = 100
    session.stats()  # Must not swallow the failure.
    with pytest.raises(IndexError, match="keeps the old value"):
        float(tensord.asarray(1.0))
    assert_same(x, host)


def test_a_write_with_no_memory_left_keeps_the_old_value(start_daemon):
    daemon = start_daemon("--host-memory", "16MiB")
    host = np.arange(10 * 2**18, dtype=np.int32)
    with tensord.connect(daemon.address, token=daemon.token):
        x = tensord.asarray(host)
        x += tensord.flip(x)  # Cannot be done in place, and a second 10 MiB does not fit.
        with pytest.raises(MemoryError, match="keeps the old value"):
            tensord.eval(x)
        assert_same(x, host)
