"""A replaced loop on every device. client/test_loop_idioms.py has the kinds of loop."""

import numpy as np
import pytest

import tensord


def test_a_search_a_copy_and_a_sum_replace_one_loop(sdk):
    text = np.random.default_rng(0).integers(1, 256, 40_000).astype(np.uint8)
    text[30_000] = 0
    x, y = tensord.asarray(text), tensord.zeros(text.size, dtype=tensord.uint8)

    def body(state):
        i, total = state
        y[i] = x[i]
        return i + 1, total + x[i]

    length, total = tensord.while_loop(lambda s: x[s[0]] != 0, body, (0, np.int64(0)))
    assert (int(length), int(total)) == (30_000, text[:30_000].sum())
    np.testing.assert_array_equal(np.asarray(y), np.pad(text[:30_000], (0, 10_000)))
    assert sdk.stats()["loops_replaced"] == 1


def test_a_loop_that_fails_after_a_leap_keeps_the_old_values(sdk):
    x = tensord.arange(100)

    def body(i):
        x[i] = x[i - 3]
        return i + 1

    with pytest.raises(IndexError, match="index 100"):
        tensord.eval(tensord.loop(98, body, 3), x)
    assert x.tolist() == list(range(100))
    tensord.loop(97, body, 3)
    assert x.tolist() == [i % 3 for i in range(100)]
