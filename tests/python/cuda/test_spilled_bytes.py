"""The byte ops, on buffers that move between the GPU and the host."""

import numpy as np
import pytest

import tensord
from tensord import mem


@pytest.mark.parametrize("device", ["cuda:0", "auto"])
def test_byte_ops_follow_their_buffers(start_rig, device):
    """The last buffer alone is larger than the GPU's memory."""
    rig = start_rig("--device-memory", "256KiB")
    rng = np.random.default_rng(0)
    expected = [bytearray(rng.integers(1, 256, n, np.uint8)) for n in [70_000] * 5 + [300_000]]
    with rig.connect(device=device) as session:
        buffers = [tensord.asarray(np.array(one)) for one in expected]
        for turn in range(18):
            i, at = turn % len(buffers), 60_000 - 3000 * turn
            buffers[i] = mem.memset(buffers[i], at, 0, 1)
            buffers[i] = mem.memmove(buffers[i], 5, buffers[i], 0, mem.strlen(buffers[i], 9))
            buffers[i] = mem.memcpy(buffers[i], 1, buffers[i - 1], 7, 100)
            expected[i][at] = 0
            expected[i][5 : at - 4] = expected[i][: at - 9]
            expected[i][1:101] = expected[i - 1][7:107]
            tensord.eval(buffers[i])
            buffers[i] = mem.memset(buffers[i], np.array([0, len(expected[i])]), 0, 1)
            with pytest.raises(IndexError, match="keeps the old value"):
                tensord.eval(buffers[i])
        assert [np.asarray(one).tobytes() for one in buffers] == expected
        stats = session.stats()
    if device != "auto":
        assert stats["spills"] > 0
        assert stats["cpu_fallbacks"] > 0
