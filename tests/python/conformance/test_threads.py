import numpy as np

from .layouts import LAYOUTS
from .numerics import assert_matches, sample


def rounded_results(session):
    """Work that is large enough to be shared, and whose bits depend on the order of its steps."""
    rng, results = np.random.default_rng(0), []
    for dtype in ("float32", "float64"):
        for shape in [(1100, 1030), (140_000, 8), (2, 600_000)]:
            x = session.input(sample(rng, dtype, shape))
            for name in ("sum", "var", "argmax"):
                results += [session.op(name, x, axis=axes) for axes in [(0,), (1,), (0, 1)]]
            results += [session.op("softmax", x, axis=axis) for axis in (0, 1)]
            results += session.op("top_k", x, k=2, result_count=2)
        for shapes in [
            ((700, 900), (900, 650)),
            ((1, 2000), (2000, 900)),
            ((9, 50_000), (50_000,)),
        ]:
            a, b = (sample(rng, dtype, shape) for shape in shapes)
            results += [session.op("matmul", layout(session, a), b) for layout in LAYOUTS[:2]]
        noise = session.op("random_normal", shape=500_000, seed=1, dtype=np.dtype(dtype))
        indices = session.op("random_integers", shape=500_000, seed=2, high=99)
        results += [noise, session.op("put", np.zeros(99, dtype), indices, noise)]
        results.append(session.op("scatter_add", np.zeros(99, dtype), noise, indices))
    return session.outcomes(results)


def test_bits_do_not_depend_on_which_thread_comes_first(start_client):
    """On the CPU the thread count varies, and on a GPU the order of blocks and warps."""

    def run(number):
        return rounded_results(start_client("--threads", number, FAKE_CUDA_SEED=number).open())

    first = run(1)
    for number in (2, 5):
        for place, (result, expected) in enumerate(zip(run(number), first, strict=True)):
            assert_matches(result, expected, f"result {place} of the run with {number}")
