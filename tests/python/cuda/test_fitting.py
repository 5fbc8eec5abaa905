"""Fusion makes no kernel that a GPU has no room for."""

import re
from functools import partial, reduce

import numpy as np
import pytest

MEMORY = 256 << 10
# Three fit, and four do not.
LENGTH = 20_000


@pytest.fixture
def confined(start_rig):
    return start_rig("--device-memory", str(MEMORY)).open()


def arrays(count, length=LENGTH):
    return list(np.random.default_rng(0).standard_normal((count, length), np.float32))


def explain(session, result):
    """How many steps there are, and how many of them cannot fit."""
    text = session.explain(keep=[result]).text
    return len(re.findall("^step ", text, re.MULTILINE)), text.count("it cannot fit")


def total(session, terms):
    return reduce(partial(session.op, "add"), terms)


def test_a_sum_of_tensors_that_fit_two_at_a_time_stays_on_the_gpu(confined):
    terms = arrays(6)
    result = confined.get(total(confined, [confined.upload(x) for x in terms]))
    np.testing.assert_array_equal(result, reduce(np.add, terms), strict=True)
    assert confined.stats()["cpu_fallbacks"] == 0


def test_a_kernel_is_cut_no_more_than_it_must_be(confined):
    assert explain(confined, total(confined, arrays(6, 4000))) == (1, 0)
    assert explain(confined, total(confined, arrays(20, 4000))) == (2, 0)


@pytest.mark.parametrize("name", ["sum", "prod"])
def test_reductions_of_separate_tensors_are_separated(confined, name):
    rows = [confined.op(name, x.reshape(-1, 100), axis=1) for x in arrays(5)]
    assert explain(confined, total(confined, rows))[1] == 0


def test_the_parts_of_a_concat_and_the_value_of_an_update_count_together(confined):
    parts = [total(confined, arrays(6, 4000)) for _ in range(4)]
    assert explain(confined, confined.op("concat", *parts))[1] == 0
    base, *terms = arrays(7, 15_000)
    update = confined.op("slice_update", base, total(confined, terms), 0, sizes=15_000)
    assert explain(confined, update)[1] == 0


def test_what_is_larger_than_its_sources_is_never_stored(confined):
    (x,) = arrays(1, 40_000)
    outer = confined.op("subtract", x[:, None], x[:50])
    ratio = confined.op("divide", *(confined.op(name, outer, axis=1) for name in ("max", "sum")))
    assert explain(confined, ratio)[0] == 1


def test_of_large_tensors_only_the_ranges_count(confined):
    def window(x, start):
        return confined.op("abs", confined.op("slice", x, start, sizes=1000))

    wholes = arrays(4, 100_000)
    assert explain(confined, total(confined, [window(x, 5) for x in wholes])) == (1, 0)
    # One load would have to cover both.
    handle = confined.upload(wholes[0])
    assert explain(confined, total(confined, [window(handle, 5), window(handle, 90_000)]))[0] == 2


def test_explain_says_what_cannot_fit(confined):
    text = confined.explain(keep=[confined.op("sum", arrays(1, 100_000)[0])]).text
    assert "reduce kernel on cpu" in text
    assert f"it cannot fit: it needs 400004 bytes at once, and cuda:0 may use {MEMORY}" in text
