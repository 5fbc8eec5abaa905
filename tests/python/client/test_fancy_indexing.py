"""Keys with index arrays and masks, for reading and for writing, held equal to NumPy's."""

import random

import numpy as np
import pytest
from client_helpers import assert_same, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")

VIEWS = {
    "base": lambda x: x,
    "slice": lambda x: x[1:, ::-2],
    "transpose": lambda x: x.T,
    "added axis": lambda x: x[1, None, :, 1:],
    "reshape": lambda x: x.reshape(6, -1, 5),
    "reshaped slice": lambda x: x[::-1, 1:].reshape(3, -1)[:, 3::2],
    "no axes": lambda x: x[1, 2, 3, 4, ...],
    "empty": lambda x: x[:, :0],
    "real parts": lambda x: x.real[1:],
    "imaginary parts": lambda x: x.T.imag,
    "selection": lambda x: x[x[:, 0, 0, 0] != 120],
}


class Keys:
    """Draws keys in NumPy's terms. Most are valid, since their arrays share one length."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(self.rng.getrandbits(32))

    def draw(self, shape):
        rng, items, axis = self.rng, [], 0
        self.length = rng.choice([0, 1, 1, 2, 2, 3, 3])
        self.is_crowded = rng.random() < 0.7
        skips = rng.random() < 0.3
        while axis < len(shape) and rng.random() < 0.9:
            if skips and rng.random() < 0.4:
                items.append(...)
                axis, skips = rng.randint(axis, len(shape)), False
                continue
            item, count = self.item(shape[axis:])
            items.append(item)
            axis += count
        for extra in None, True, np.array(rng.random() < 0.7):
            if rng.random() < 0.12:
                items.insert(rng.randint(0, len(items)), extra)
        return tuple(items)

    def item(self, sides):
        rng, side = self.rng, sides[0]
        kind = rng.choice(["whole", "slice", "integer", "array", "array", "mask", "mask"])
        if kind == "mask":
            shape = sides[: rng.choice([1, 1, 2, 3])]
            order = self.numbers.permutation(int(np.prod(shape))).reshape(shape)
            trues = self.length if self.is_crowded else rng.randint(0, order.size)
            return order < trues, len(shape)
        if kind == "array" and side:
            shape = rng.choice([(self.length,), (self.length,), (2, 1), (1,), (), (2, 1, 1)])
            dtype = rng.choice([np.int64, np.int64, np.int8, np.uint16, np.uint64])
            low = 0 if np.dtype(dtype).kind == "u" else -side
            return self.numbers.integers(low, side, shape, dtype), 1
        if kind == "integer" and side:
            return rng.randrange(-side, side), 1
        if kind == "slice":
            return slice(rng.choice([None, 1, -2]), None, rng.choice([None, 2, -1])), 1
        return slice(None), 1

    def respelled(self, key):
        """With each array as one of the daemon's, of unknown size or not, as NumPy's or a list."""

        def spell(item):
            if not isinstance(item, np.ndarray):
                return item
            way = self.rng.choice(["daemon", "daemon", "unknown", "numpy", "list"])
            # An empty mask fits any axis, but only if it is known to be empty.
            if way == "unknown" and item.ndim and (item.size or item.dtype != bool):
                return tensord.asarray(item)[tensord.ones(len(item), dtype=tensord.bool)]
            if way == "list" and item.size:
                return item.tolist()
            return item if way == "numpy" else tensord.asarray(item)

        items = tuple(map(spell, key))
        return items[0] if len(items) == 1 and self.rng.random() < 0.8 else items

    def value(self, shape):
        rng = self.rng
        if rng.random() < 0.25:
            return rng.randint(-999, -1)
        sides = [rng.choice([1, side, side]) for side in shape[rng.randint(0, len(shape)) :]]
        sides = shape if rng.random() < 0.4 else sides
        return self.numbers.integers(-999, 0, sides)


@pytest.mark.parametrize("rounds", [100, pytest.param(1500, marks=pytest.mark.long)])
@pytest.mark.parametrize("view", VIEWS)
def test_random_keys(view, rounds):
    keys = Keys(view)
    whole = np.arange(360).reshape(3, 4, 6, 5) * (1 - 2j if "parts" in view else 1)
    base = tensord.asarray(whole)
    valid = 0
    for _ in range(rounds):
        host, x = VIEWS[view](whole), VIEWS[view](base)
        key = keys.draw(host.shape)
        try:
            expected = host[key]
        except IndexError:
            with pytest.raises((IndexError, ValueError)):  # Found late, it is the latter.
                tensord.eval(x[keys.respelled(key)])
            continue
        valid += 1
        assert_same(x[keys.respelled(key)], expected, key)
        x, value = VIEWS[view](base), keys.value(expected.shape)
        remote = keys.respelled((value,)) if np.ndim(value) else value
        remote = remote[0] if isinstance(remote, tuple) else remote
        if keys.rng.random() < 0.3:
            x[keys.respelled(key)] += remote
            host[key] += value
        else:
            x[keys.respelled(key)] = remote
            host[key] = value
        assert_same(x, host, (key, np.shape(value)))
        assert_same(base, whole, (key, np.shape(value)))
    assert valid > rounds // 2


@pytest.mark.parametrize(
    "key",
    [
        "True",
        "False",
        "np.True_, 1",
        "[[True, False, True, True]] * 3",
        "np.zeros(0, bool)",
        "xp.zeros((3, 0), dtype=bool)",
        "[], []",
        "range(2), (1, 3)",
        "[xp.argmax(x[:, 0]), 0]",
        "xp.nonzero(x > 4)",
        "np.ix_([0, 2], [1, 3])",
        "[0, 1], ..., [2, 3]",
        "None, [0, 1], ..., 2",
    ],
)
def test_keys_as_people_write_them(key):
    host = np.arange(12).reshape(3, 4)
    x = tensord.asarray(host)
    ours, theirs = {"x": x, "xp": tensord, "np": np}, {"x": host, "xp": np, "np": np}
    assert_same(eval(f"x[{key}]", ours), eval(f"x[{key}]", theirs))
    exec(f"x[{key}] = -1", ours)
    exec(f"x[{key}] = -1", theirs)
    assert_same(x, host)


@pytest.mark.parametrize(
    "write",
    [
        "x[[3, 5], [7, 9]] = 1",
        "x[[3, 5], 7] = 1",
        "x[[3, -5], 2:9] += 1",
        "x[1:, ::-1][[3, -5], [7, 9]] = 1",
        "x.T[[3, 5]] = 1",
        "x.reshape(-1)[1:][[3, -5]] = 1",
        "x[1:].reshape(-1)[5:9] = 1",
        "x[xp.argmin(x[0]), 5] = 1",
        "x.imag[3] = 1",
        "x.real[[3, 5], 7] = 1",
    ],
)
def test_a_write_costs_what_it_touches(session, write):
    host = np.zeros((512, 512), np.complex64 if ".real" in write or ".imag" in write else "f4")
    x = tensord.asarray(host)
    used = counted(session, lambda: exec(write, {"x": x, "xp": tensord}))
    exec(write, {"x": host, "xp": np})
    assert (used["round_trips"], used["allocated_bytes"] < host.nbytes // 16) == (0, True)
    assert_same(x, host)


@pytest.mark.parametrize("index", [9, -10])
def test_an_index_outside_a_view_does_not_reach_its_base(index):
    x = tensord.zeros((12, 12), dtype=tensord.int8)
    x[1:10, 1:10][tensord.asarray([0, index]), [0, 0]] = 1
    with pytest.raises(IndexError, match="keeps the old value"):
        tensord.eval(x)
    assert not x.any()


@pytest.mark.parametrize("key", [np.array(1), (np.array(1), ...), (slice(None), np.array(-1))])
def test_a_numpy_array_with_no_axes_gives_a_copy_and_takes_a_write(session, key):
    def run(x):
        part = x[key]
        part += 10
        x[key] *= 2
        return x, part

    host = np.arange(6).reshape(2, 3)
    ours = run(tensord.asarray(host))
    assert session.stats()["round_trips"] == 0
    for actual, expected in zip(ours, run(host), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "bool", "complex64"])
def test_single_elements_are_read_and_written_as_in_numpy(session, dtype):
    def run(x):
        x[0, -1], x[-1, 0], x[1][1] = 255.9, -0.5, 7
        x[0, 0], x[1, 2] = x[1, 1], x[0, 0]
        return x

    host = np.arange(6).reshape(2, 3).astype(dtype)
    assert_same(run(tensord.asarray(host)), run(host))
