"""Loops that the daemon replaces, against the same loops in Python."""

import numpy as np
import pytest

from .loops import IDIOMS, MODEL, assigning, check, outcome, texts


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_replaced(sdk, name):
    counts = check(sdk, IDIOMS[name], texts())
    assert counts["loops_replaced"] == (2 if name == "fill each row" else 1)
    assert counts["kernel_launches"] < 40


@pytest.mark.parametrize(
    "case",
    [
        assigning(lambda i: i, lambda i, x, y: 7, 0, 301),
        assigning(lambda i: i, lambda i, x, y: y[i + 101]),
        assigning(lambda i: i, lambda i, x, y: 7, 5, -302, -1),
        assigning(lambda i: i, lambda i, x, y: y[y[0].astype(np.int64) + 300]),
        lambda xp, x, y: xp.while_loop(lambda i: x[i] != 0, lambda i: i + 1, 201),
    ],
)
def test_an_index_out_of_range_fails_the_loop_and_loses_nothing(sdk, case):
    assert outcome(MODEL, case, texts())[0] is IndexError
    check(sdk, case, texts())
