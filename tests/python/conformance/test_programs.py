"""Seeded random programs."""

import random

import numpy as np
import pytest
from daemon.wire import Code, code_of, pb

from .numerics import DTYPES, FLOAT32, FLOAT64, INT64, assert_matches
from .programs import (
    THEMES,
    UPDATES,
    VIEWS,
    Generator,
    in_batches,
    listing,
    observed,
    run,
)
from .verify import verify_program

SMALL_SHAPES = [(7,), (4, 4), (3, 5), (2, 3, 4), (9, 1, 8), (2, 2, 3, 2), (16, 33), (8, 64)]
LARGE_SHAPES = [(513,), (3, 2049), (2050, 9), (2, 16385), (130, 130), (5, 40, 103)]


def seeds(quick, long):
    """Groups of seeds, one test each."""
    params = [
        pytest.param((start, quick), marks=[pytest.mark.long] * (start >= quick), id=str(start))
        for start in range(0, long, 10)
    ]
    return pytest.mark.parametrize("group", params, indirect=True)


@pytest.fixture
def group(request, device):
    start, quick = request.param
    if device.is_gpu and start >= quick:
        pytest.skip("a GPU compiles some twenty kernels for each program, so it takes fewer seeds")
    return range(start, start + 10)


def generate(seed, shapes=None, **options):
    rng = random.Random(seed)
    large = shapes is None and seed % 5 == 0
    shape = rng.choice(shapes or (LARGE_SHAPES if large else SMALL_SHAPES))
    length = rng.choice([5, 15, 30] if large else [4, 12, 40, 40, 100, 300])
    dtypes = rng.choice([DTYPES, [FLOAT32], [FLOAT64, INT64], rng.sample(DTYPES, 3)])
    return Generator(seed, dtypes, **options).generate(length, shape, rng.choice(THEMES))


@seeds(quick=120, long=2000)
def test_fused_equals_unfused_equals_numpy(client, group):
    for seed in group:
        assert not verify_program(client, generate(seed), seed).failures


@seeds(quick=60, long=1000)
def test_a_stray_index_fails_the_same_ops_fused_and_unfused(client, group):
    references = [verify_program(client, generate(seed, stray=0.5), seed) for seed in group]
    assert any(reference.failures for reference in references)


SMOOTH = [
    *["add", "subtract", "multiply", "negative", "abs", "maximum", "minimum", "sin", "cos", "tanh"],
    *["exp", "sum", "mean", "std", "min", "max", "matmul", "softmax", "concat", "take", "copy"],
    *VIEWS,
    *UPDATES,
]


@seeds(quick=40, long=400)
def test_whole_smooth_programs_agree_with_numpy_in_float64(client, group):
    def bounded(x):
        return x.dtype == FLOAT64 and np.all(np.abs(x) < 20)

    for seed in group:
        generator = Generator(seed, [FLOAT64], special=0, accept=bounded)
        steps = generator.generate(80, SMALL_SHAPES[seed % len(SMALL_SHAPES)], SMOOTH)
        model = {id(x): x for step in steps for x in step.results}
        for key, value in run(client, in_batches(steps, seed)).values.items():
            np.testing.assert_allclose(value, model[key], 0, 1e-10, err_msg=f"seed {seed}")


@seeds(quick=30, long=400)
@pytest.mark.parametrize("unoptimized", [False, True], ids=["fused", "unfused"])
def test_short_of_memory_each_value_is_right_or_says_so(client, start_confined, group, unoptimized):
    """Which ops fail depends on the plan, since fusing saves memory. Nothing else may."""
    tight, exhausted = start_confined("128KiB"), 0
    at_first = tight.stats()["live_bytes"]
    for seed in group:
        steps = generate(seed, shapes=[(32, 64), (6, 20, 30), (5000,)])
        text, names = listing(steps)
        print(f"seed {seed}\n{text}")
        parts = in_batches(steps, seed)
        expected = run(client, observed(parts), unoptimized=True).values
        outcome = run(tight, parts, unoptimized)
        for step in steps:
            first = step.defines()[0]
            if step.replace and first in outcome.failures:
                expected[first] = expected.get(step.reads()[0])
            elif any(expected.get(key) is None for key in step.reads()):
                expected.update(dict.fromkeys(step.defines()))
            for key in {*step.defines()} & {*outcome.values}:
                value, context = outcome.values[key], f"seed {seed}, {names[key]}"
                if isinstance(value, pb.Error):
                    assert code_of(value) == Code.RESOURCE_EXHAUSTED, context
                    exhausted += 1
                elif expected.get(key) is not None:
                    assert_matches(value, expected[key], context)
            if step.replace and first in outcome.failures:
                # What follows went on with the old value, and so has no reference.
                expected[first] = None
    assert exhausted > 0
    assert tight.stats()["live_bytes"] == at_first
