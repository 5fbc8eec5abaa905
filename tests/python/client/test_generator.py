"""`tensord.random`, against SciPy's distributions and NumPy's shapes."""

import collections
import itertools

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted
from scipy import stats

import tensord

pytestmark = pytest.mark.usefixtures("session")

COUNT = 20_000
UNLIKELY = 1e-4
P = [0.5, 0.0, 0.3, 0.2]
GRID = np.arange(12).reshape(3, 4)


@pytest.fixture
def rng():
    return tensord.random.default_rng(0)


def assert_frequencies(drawn, expected):
    counts = collections.Counter(drawn)
    assert counts.keys() == expected.keys()
    wanted = [share * len(drawn) for share in expected.values()]
    assert stats.chisquare([counts[key] for key in expected], wanted).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("name", "arguments", "distribution"),
    [
        ("random", (), stats.uniform()),
        ("uniform", (-2, 3), stats.uniform(-2, 5)),
        ("uniform", ([-2], np.float64(3)), stats.uniform(-2, 5)),
        ("standard_normal", (), stats.norm()),
        ("normal", (5, 0.5), stats.norm(5, 0.5)),
        ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
        ("exponential", (3,), stats.expon(scale=3)),
    ],
)
def test_distributions(rng, name, arguments, distribution):
    x = getattr(rng, name)(*arguments, size=COUNT)
    assert x.dtype is tensord.float32
    assert stats.kstest(np.asarray(x), distribution.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random(),
        lambda rng: rng.random((2, 0)),
        lambda rng: rng.normal([1, 2], [[1], [2], [3]]),
        lambda rng: rng.normal(np.ones(2), 1, (4, 2)),
        lambda rng: rng.integers(5),
        lambda rng: rng.permutation(0),
        lambda rng: rng.permutation(GRID, axis=1),
        lambda rng: rng.choice(5),
        lambda rng: rng.choice(0, 0),
        lambda rng: rng.choice(GRID, (2, 5), axis=1),
        lambda rng: rng.choice(GRID, replace=False),
        lambda rng: rng.choice([5, 6, 7, 8], (1, 2), False, P),
        lambda rng: rng.choice(4, p=P),
    ],
)
def test_shapes_are_numpys(rng, draw):
    assert np.asarray(draw(rng)).shape == np.shape(draw(np.random.default_rng(0)))


def test_array_parameters_apply_to_each_element(rng):
    x = rng.normal(tensord.asarray(np.array([0.1, 100])), [0, 2], (COUNT, 2))
    assert_same(x[:, 0], np.full(COUNT, 0.1))
    assert stats.kstest(np.asarray(x[:, 1]), stats.norm(100, 2).cdf).pvalue > UNLIKELY


def test_integers_and_choices_have_their_frequencies(rng):
    thirds = dict.fromkeys([-1, 0, 1], 1 / 3)
    assert_frequencies(rng.integers(-1, 2, COUNT).tolist(), thirds)
    assert_frequencies(rng.integers(-1, 1, COUNT, "int8", endpoint=True).tolist(), thirds)
    assert_frequencies(rng.choice([-1, 0, 1], COUNT).tolist(), thirds)
    assert_frequencies(rng.choice(4, COUNT, p=P).tolist(), {0: 0.5, 2: 0.3, 3: 0.2})


def test_draws_without_replacement_have_their_frequencies(rng):
    orders = tensord.asarray([rng.permutation(3) for _ in range(300)]).tolist()
    assert_frequencies(
        [*map(tuple, orders)], dict.fromkeys(itertools.permutations(range(3)), 1 / 6)
    )
    pairs = [tuple(rng.choice(4, 2, False, P).tolist()) for _ in range(300)]
    expected = {(i, j): P[i] * P[j] / (1 - P[i]) for i, j in itertools.permutations([0, 2, 3], 2)}
    assert_frequencies(pairs, expected)
    assert len(set(rng.choice(1000, 900, replace=False).tolist())) == 900


def test_shuffle_moves_whole_rows_of_a_view_in_place(rng):
    host = np.arange(100).reshape(50, 2)
    x = tensord.asarray(host)
    rng.shuffle(x[10:])
    rows = x.tolist()
    assert rows[:10] == host[:10].tolist()
    assert rows != sorted(rows) == host.tolist()


def test_a_seed_repeats_a_sequence_of_different_draws(daemon):
    def draws(seed):
        tensord.random.seed(seed)
        module, rng = tensord.random, tensord.random.default_rng(seed)
        shuffled = tensord.arange(50)
        module.shuffle(shuffled)
        arrays = [module.rand(50), module.random(50), module.uniform((50,)), module.randn(50)]
        arrays += module.standard_normal(50), module.normal(size=50), module.exponential(1, 50)
        arrays += module.randint(50, size=50), module.integers((50,), 50), module.choice(50, 50)
        arrays += module.permutation(50), shuffled, rng.lognormal(size=50)
        return [tuple(x.tolist()) for x in arrays]

    first = draws(7)
    with connect(daemon):
        assert draws(7) == first
    others = draws(8) + draws(None) + draws(None)
    assert len({*first, *others}) == 4 * len(first)


def test_draws_cost_no_transfer_and_stay_with_their_parameters(session, daemon, rng):
    x = tensord.ones(1000)
    moved = counted(session, lambda: tensord.eval(rng.permutation(x), rng.choice(x, 1000)))
    assert (moved["bytes_uploaded"], moved["bytes_downloaded"]) == (0, 0)
    with connect(daemon):
        bound = tensord.random.default_rng(session=session)
        tensord.eval(x + rng.normal(x) + rng.permutation(x) + bound.random(1000))


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda rng: rng.normal(0, -1), "must not be negative"),
        (lambda rng: rng.normal([1, 2], size=3), "broadcast"),
        (lambda rng: rng.random(-1), "negative"),
        (lambda rng: rng.choice(0), "cannot take 1 of 0"),
        (lambda rng: rng.choice(3, 4, replace=False), "4 of 3 entries without replacement"),
        (lambda rng: rng.choice(3, p=P), r"shape \(3,\)"),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), "adds up to 1.1"),
        (lambda rng: rng.choice(2, p=[np.nan, 1]), "adds up to nan"),
        (lambda rng: rng.choice(2, p=[1.5, -0.5]), "negative entry"),
        (lambda rng: rng.choice(4, 4, False, P), "only 3 of p"),
    ],
)
def test_what_numpy_refuses_is_refused(rng, draw, words):
    with pytest.raises(ValueError):
        draw(np.random.default_rng(0))
    with pytest.raises(tensord.InvalidValueError, match=words):
        draw(rng)


def test_bad_seeds_and_shuffles_are_named(rng):
    for call in lambda: tensord.random.seed(-1), lambda: tensord.random.default_rng(0.5):
        with pytest.raises(tensord.Error, match="seed must be"):
            call()
    with pytest.raises(tensord.InvalidTypeError, match="try permutation"):
        rng.shuffle([1, 2])
