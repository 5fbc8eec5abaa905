"""The table holds each draw equal to a reference Philox. This checks that reference and its use."""

import numpy as np
import pytest

from .normwise import refusal
from .numerics import FLOAT64, FLOATS, INTEGERS, assert_matches, cast
from .oracle import philox
from .table import Call, check_results

COVERS = ["random_permutation"]
COUNT = 200_000
DRAWS = {"random_uniform": {}, "random_normal": {}, "random_integers": {"high": 1000}}


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ([0] * 4, [0] * 2, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_the_reference_gives_random123s_known_answers(counter, key, answer):
    assert philox(counter, key) == answer


def test_the_first_draw_is_the_first_known_answer(session):
    x = session.get(session.op("random_uniform", shape=(), seed=0, dtype=FLOAT64))
    assert x == (0xE169C58D_6627E8D5 >> 11) / 2**53


@pytest.mark.parametrize("name", DRAWS)
def test_draws_equal_the_reference_across_tiles_and_tasks(session, name):
    check_results(
        session, [Call(name, [], {"shape": (3, 70_001), "seed": 2**64 - 1, **DRAWS[name]})]
    )


@pytest.mark.parametrize("name", DRAWS)
def test_an_element_depends_on_the_seed_and_its_position_alone(session, name):
    def draw(shape, seed=7):
        return session.op(name, shape=shape, seed=seed, **DRAWS[name])

    flat = session.get(draw(6000))
    assert_matches(session.get(draw((20, 30)), unoptimized=True), flat[:600].reshape(20, 30))
    assert_matches(session.get(session.op("transpose", draw((60, 100)))), flat.reshape(60, 100).T)
    for other in (8, 7 + 2**32):
        assert abs(np.corrcoef(flat, session.get(draw(6000, other)))[0, 1]) < 0.06


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_uniform_fills_its_half_open_range(session, dtype):
    draw = session.op("random_uniform", shape=COUNT, seed=1, low=2, high=6, dtype=dtype)
    x = cast(session.get(draw), FLOAT64)
    assert 2 <= x.min() < 2.01 and 5.95 < x.max() < 6
    np.testing.assert_allclose([x.mean(), x.var()], [4, 16 / 12], atol=0.03)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_normal_has_the_right_moments(session, dtype):
    draw = session.op("random_normal", shape=COUNT, seed=1, mean=1, std=2, dtype=dtype)
    z = (cast(session.get(draw), FLOAT64) - 1) / 2
    moments = np.array(
        [z.mean(), (z**2).mean(), (z**3).mean(), (z**4).mean(), z[1:] @ z[:-1] / COUNT]
    )
    standard_errors = np.sqrt(np.array([1, 2, 15, 96, 1]) / COUNT)
    assert np.all(np.abs(moments - [0, 1, 0, 3, 0]) < 4.5 * standard_errors)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_are_even_over_narrow_and_wide_ranges(session, dtype):
    limits = np.iinfo(dtype)
    widest = (limits.min, min(limits.max + 1, 2**63 - 1))
    for low, high in [(3, 11), widest]:
        draw = session.op("random_integers", shape=COUNT, seed=1, low=low, high=high, dtype=dtype)
        x = session.get(draw)
        assert low <= x.min() and x.max() < high
        counts = np.histogram(x.astype(FLOAT64), 8, (float(low), float(high)))[0]
        assert np.all(np.abs(counts - COUNT / 8) < 4.5 * np.sqrt(COUNT / 8))


@pytest.mark.parametrize("n", [0, 1, 7, 9001])
def test_a_permutation_has_each_number_once_and_follows_its_seed(session, n):
    first, again, other = (
        session.get(session.op("random_permutation", n=n, seed=seed)) for seed in (1, 1, 2)
    )
    assert_matches(np.sort(first), np.arange(n))
    assert_matches(again, first)
    assert n < 2 or first.tolist() != other.tolist()


def test_all_orders_are_as_likely(session):
    draws = [session.op("random_permutation", n=3, seed=seed) for seed in range(240)]
    _, counts = np.unique(session.get(session.op("stack", *draws)), axis=0, return_counts=True)
    assert len(counts) == 6 and np.all(np.abs(counts - 40) < 4 * np.sqrt(40 * 5 / 6))


def test_a_negative_length_is_refused(session):
    assert "n must not be negative" in refusal(session, "random_permutation", n=-1)[1]
