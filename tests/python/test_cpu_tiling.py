"""Arrays large enough that the CPU walks them in patches, by whole rows or past the cache."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tensord


def numbers(shape, dtype):
    x = np.random.default_rng(0).integers(-50, 50, shape).astype(dtype)
    return x + 1j * x[::-1] if x.dtype.kind == "c" else x


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64", "complex128"])
def test_transposes_with_ragged_edges(session, dtype):
    for shape in [(131, 259), (3, 9001), (9001, 5), (256, 128)]:
        x, y = numbers(shape, dtype), numbers(shape[::-1], dtype)
        a, b = tensord.asarray(x), tensord.asarray(y)
        assert_array_equal(np.asarray(a.T + b), x.T + y)
        assert_array_equal(np.asarray(a[::-1, ::-1].T - b), x[::-1, ::-1].T - y)
        a.T[1:] = b[1:] * 2
        x.T[1:] = y[1:] * 2
        assert_array_equal(np.asarray(a), x)


def test_every_permutation_of_four_axes(session):
    x = numbers((5, 67, 3, 130), "int32")
    a = tensord.asarray(x)
    for axes in itertools.permutations(range(4)):
        assert_array_equal(np.asarray(tensord.permute_dims(a, axes) * 3), x.transpose(axes) * 3)


def test_a_transposed_output_too_large_for_the_cache(session):
    x = numbers((2051, 2053), "float32")
    assert_array_equal(np.asarray(tensord.asarray(x).T.reshape(-1)), x.T.reshape(-1))


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_gathers_of_rows_and_of_their_neighbours(session, dtype):
    rng = np.random.default_rng(1)
    x = numbers((7, 40, 3, 37), dtype)
    a = tensord.asarray(x)
    for axis, side in enumerate(x.shape):
        indices = rng.integers(-side, side, 51)
        taken = tensord.take(a, tensord.asarray(indices), axis=axis)
        assert_array_equal(np.asarray(taken), x.take(indices, axis))
    # One index for each innermost row, which is shorter than the run of memory that it lies in.
    indices = rng.integers(0, 40, (7, 51, 3, 1))
    taken = tensord.take_along_axis(a, tensord.asarray(indices), axis=1)
    assert_array_equal(np.asarray(taken), np.take_along_axis(x, indices, 1))


@pytest.mark.parametrize("shape", [(1301, 300), (70, 4099), (30_001, 9)])
def test_sums_and_counts_of_a_window(session, shape):
    x = numbers(shape, "float32")
    a, mask = tensord.asarray(x), tensord.asarray(x > 0)
    for axis in (0, 1, None):
        assert_array_equal(np.asarray(a[1:, 1:].sum(axis=axis)), x[1:, 1:].sum(axis))
        assert_array_equal(np.asarray(mask[1:, 1:].sum(axis=axis)), (x[1:, 1:] > 0).sum(axis))
        assert_array_equal(np.asarray((a < 7).sum(axis=axis)), (x < 7).sum(axis))
