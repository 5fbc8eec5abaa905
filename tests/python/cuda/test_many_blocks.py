"""Rows that a GPU of full size cuts into more pieces than a block has threads."""

import numpy as np
import pytest

pytestmark = pytest.mark.long


@pytest.fixture
def large_gpu(start_rig):
    return start_rig(env={"FAKE_CUDA_MULTIPROCESSORS": "132"})


@pytest.mark.parametrize(
    ("name", "size", "dtype", "definition", "fewest_blocks"),
    [
        ("cumulative_sum", 5_000_001, np.int64, np.cumsum, 1025),
        ("argsort", 1_100_001, np.int32, lambda x: np.argsort(x, stable=True), 257),
        ("nonzero", 2_500_001, np.int8, np.flatnonzero, 257),
    ],
)
def test_one_long_row(large_gpu, name, size, dtype, definition, fewest_blocks):
    x = np.random.default_rng(0).integers(-70_000, 70_000, size).astype(dtype)
    session = large_gpu.open()
    np.testing.assert_array_equal(session.get(session.op(name, x)), definition(x), strict=True)
    kernels = {"scan_along", "radix_move", "nonzero_store"}
    blocks = [call["blocks"] for call in large_gpu.trace("launch") if call["kernel"] in kernels]
    assert min(blocks) >= fewest_blocks
