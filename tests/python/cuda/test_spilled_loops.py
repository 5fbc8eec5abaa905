"""A replaced loop, on arrays that move between the GPU and the host."""

import numpy as np
import pytest

import tensord


def copy_and_sum(xp, to, text):
    def body(state):
        i, total = state
        to[i] = text[i]
        return i + 1, total + text[i]

    state = np.int64(0), np.int64(0)
    if xp is tensord:
        return tensord.while_loop(lambda state: text[state[0]] != 0, body, state)
    while text[state[0]] != 0:
        state = body(state)
    return state


@pytest.mark.parametrize("device", ["cuda:0", pytest.param("auto", marks=pytest.mark.long)])
def test_a_replaced_loop_follows_its_arrays(start_rig, device):
    """The last array alone is larger than the GPU's memory."""
    rig = start_rig("--device-memory", "256KiB")
    rng = np.random.default_rng(0)
    expected = [rng.integers(1, 256, n, np.uint8) for n in [70_000] * 5 + [300_000]]
    for one in expected:
        one[9000] = 0
    with rig.connect(device=device) as session:
        arrays = [tensord.asarray(one) for one in expected]
        for to, source in [(0, 1), (2, 3), (4, 5), (5, 0), (1, 2), (3, 4)]:
            ours = copy_and_sum(tensord, arrays[to], arrays[source])
            assert tuple(map(int, ours)) == copy_and_sum(np, expected[to], expected[source])
        stats = session.stats()
        for ours, theirs in zip(arrays, expected, strict=True):
            np.testing.assert_array_equal(np.asarray(ours), theirs)
    assert stats["loops_replaced"] == 6
    assert stats["kernel_launches"] < 100
    assert device == "auto" or stats["spills"] > 0
