"""For ops whose error is small beside the whole result, but not beside each element."""

import numpy as np
from daemon.wire import OpFailed, pb

from .layouts import dense
from .numerics import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, finfo, is_tensor, part_of, sample

STANDARD = [FLOAT32, FLOAT64, COMPLEX64, COMPLEX128]
RESULT_COUNTS = {"slogdet": 2, "qr": 2, "svd": 3, "eigh": 2, "eig": 2}


def noise(dtype, shape, seed=0):
    return sample(np.random.default_rng(seed), dtype, shape)


def precise(x):
    return x.astype(COMPLEX128 if x.dtype.kind == "c" else FLOAT64)


def inexact(dtype):
    return FLOAT64 if np.dtype(dtype).kind in "biu" else np.dtype(dtype)


def complex_of(dtype):
    return COMPLEX128 if part_of(inexact(dtype)) == FLOAT64 else COMPLEX64


def compute(session, name, *operands, layout=dense, **attributes):
    """The op's result, or a list of them."""
    count = RESULT_COUNTS.get(name, 1)
    handles = [layout(session, x) if is_tensor(x) else x for x in operands]
    results = session.op(name, *handles, result_count=count, **attributes)
    outcomes = session.outcomes(results if count > 1 else [results])
    for outcome in outcomes:
        if isinstance(outcome, pb.Error):
            raise OpFailed(outcome)
    return outcomes if count > 1 else outcomes[0]


def refusal(session, name, *operands, **attributes):
    """The kind of the op's error, and its message."""
    try:
        results = compute(session, name, *operands, **attributes)
    except OpFailed as failed:
        return failed.error.kind, failed.error.message
    raise AssertionError(f"{name} must fail, but gave {results}")


def assert_close(actual, expected, dtype, epsilons=32):
    """No element is off by more than so many of the dtype's epsilon, times the greatest."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (dtype, expected.shape)
    greatest = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
    bound = epsilons * float(finfo(part_of(np.dtype(dtype))).eps) * greatest
    np.testing.assert_allclose(precise(actual), expected, rtol=0, atol=bound)
