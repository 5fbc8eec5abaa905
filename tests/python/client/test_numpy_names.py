"""NumPy's own spellings: each line runs once with NumPy as `xp`, and once with tensord."""

import re

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted

import tensord
from tensord._numpy_names import _SPELLINGS

pytestmark = pytest.mark.usefixtures("session")

VALUES = {
    "v": np.array([0.5, -0.25, 0.125, 0.7]),
    "x": np.sin(np.arange(12.0) ** 2).reshape(3, 4),
    "t": np.cos(np.arange(24.0) ** 2).reshape(2, 3, 4),
    "c": np.exp(1j * np.arange(12.0) ** 2).reshape(4, 3),
    "i": np.array([3, 0, 3, 1, 7]),
    "u": np.array([1, 200, 3], np.uint8),
    "odd": np.array([[np.nan, 2, np.inf], [2, -np.inf, 1], [0, np.nan, np.nan]]),
}

EXPRESSIONS = """
    xp.array(x); xp.array([1, 2], float); isinstance(x, xp.ndarray); xp.zeros(2, xp.bool_)
    xp.concatenate([x, x], 1); xp.concatenate([x, [0.1]], None); xp.identity(3, int)
    xp.vstack([v, x]); xp.vstack([v[0], 0.1]); xp.vstack(t); xp.hstack([x, x]); xp.hstack([v, 0.1])
    xp.dot(v, v); xp.dot(x, v); xp.dot(0.1, x); xp.dot([0.1, 0.2, 0.3], t); xp.outer(x, i)
    xp.trace(x); xp.trace(t, 1); xp.diag(x, 1); xp.diag(i); xp.diag(odd[0], 2); xp.diag(v, -3)
    xp.diag(v[:0]); xp.diag(u > 2, 1); xp.cumsum(x); xp.cumsum(u, 0, xp.uint8); xp.cumprod(x, 1)
    xp.power(x, 2); xp.absolute(c); xp.arccos(v); xp.arcsin(v); xp.arctan(v); xp.arctan2(v, x)
    xp.arccosh(v + 2); xp.arcsinh(v); xp.arctanh(v)
    xp.unique(i); xp.unique(i, return_counts=True); xp.unique(odd); xp.unique(v, True, True, True)
    xp.unique(odd.ravel(), True, True, True); xp.unique(v[:0], True, True, True)
    xp.isclose(v, v + 4e-6); xp.isclose(odd, odd.T); xp.isclose(odd, odd, equal_nan=True)
    xp.isclose(u, u[::-1], 0, 2); xp.isclose(v, 0.7, 0, 0); xp.isclose(1, odd); xp.isclose(c, 1)
    xp.allclose(x, x + 1e-9); xp.allclose(x, v); xp.allclose(u > 2, [False, True, True])
    xp.array_equal(v, v[None]); xp.array_equal(v, [0.5, -0.25, 0.125, 0.7])
    xp.array_equal(odd, odd); xp.array_equal(odd, odd, True); xp.array_equal(i, i, True)
    xp.median(x); xp.median(i); xp.median(u[:2]); xp.median(odd, 1); xp.median(t, -2, keepdims=True)
    xp.median(x, keepdims=True); xp.median(v[0]); xp.median(x[x > 0])
    xp.linalg.norm(t); xp.linalg.norm(i, 1); xp.linalg.norm(x, 2); xp.linalg.norm(c, 'nuc')
    xp.linalg.norm(x, axis=1); xp.linalg.norm(t, 1, (2, 0), True); xp.linalg.norm(v[0])
    xp.linalg.norm(x, keepdims=True); xp.linalg.norm(v, -xp.inf); xp.linalg.norm(t, axis=(0, 1))
    xp.fft.fft2(t); xp.fft.ifft2(c, (2, 5)); xp.fft.rfft2(t, axes=(0, 1)); xp.fft.irfft2(c)
    xp.fft.fft(v, 8); xp.fft.irfft(c, 4, 0, 'ortho'); xp.fft.fftn(x, (2, 2), (1, 0))
    xp.fft.fftshift(x, 1); xp.linalg.svd(x, False).Vh.shape; xp.linalg.qr(c, 'complete').Q.shape
    xp.zeros(3, int); xp.ones_like(x, bool); xp.full_like(i, 2, float); xp.asarray(x, xp.float32)
    xp.sum(x, 0); xp.prod(u, 0, xp.uint8); xp.mean(x, 1); xp.max(t, (0, 2)); xp.argmax(x, 1)
    xp.any(x > 0, 0); xp.count_nonzero(x, 1); xp.stack([x, x], 1); xp.roll(x, 1, 0); xp.triu(x, 1)
    xp.repeat(x, 2, 0); xp.take(x, [1], 1); xp.take(x, []); xp.diff(x, 1, 0); xp.tensordot(x, v, 1)
    xp.take_along_axis(x, xp.argsort(x, 0), 0); xp.searchsorted(xp.sort(i), 3, 'right')
    xp.std(x, ddof=1); xp.var(x, 0, ddof=1); xp.round(x, 2); xp.round(i * 7, -1)
    xp.sort(x, axis=None); xp.argsort(x, None); xp.where(i, 1, i); xp.where([0, 1e-60, 2, 0], v, 0)
    x.astype(dtype=xp.float32); xp.float32(1.5); xp.int8(i); float(xp.finfo(xp.float32).tiny)
    xp.linspace(0, 1).shape; xp.full(2, 1, float); xp.eye(2, 3, 1, int); xp.arange(0, 4, 2, float)
    np.result_type(x, u); xp.clip(i, 0.5, 2.5); xp.clip(i, 0.2, 0.8); xp.clip(u, -1, 300)
    xp.clip(0.1, v, None); xp.clip(i[:4], v, 2); xp.broadcast_arrays(x, 0.1)
    xp.clip(odd, 0.5, 1); xp.broadcast_arrays([0.1], v, 2)
"""

WRITES = [
    "xp.put(v, i[:2], 9.0)",
    "xp.put(x, [[0, 5], [-1, 7]], [0.1, 0.2, 0.3])",
    "xp.put(x.T, [1, 2], v)",
    "xp.put(x[:, ::2], 3, 0.1)",
    "xp.put(t[:, ::-1], [-24, 23, 13, 13], v)",
    "x = xp.array(v[0]); xp.put(x, -1, 4)",
    "xp.put(i, [True, True], 2.7)",
    "xp.put(v, [], 1); xp.put(v, [0], [])",
    "xp.array(x)[0] = 9",
    "x = x.copy(order='F'); x.ravel(order='F')[1] = 9",
    "x = x.astype(xp.float32, order='F'); x.T.reshape(-1)[1] = 9",
    "x = x.copy(order='F'); x.ravel()[1] = 9",
    "np.add(v, 1, out=x)",
    "np.add(1, 1, out=v)",
]


def variables(xp):
    return {"xp": xp, "np": np} | {name: xp.array(value) for name, value in VALUES.items()}


def assert_close(ours, theirs):
    if isinstance(theirs, (tuple, list)):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    elif isinstance(theirs, (np.ndarray, np.generic)):
        assert isinstance(ours, tensord.Array)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-12, atol=1e-13)
    else:
        assert (type(ours), ours) == (type(theirs), theirs)


@pytest.mark.parametrize("code", re.split(r";\s|\n\s*", EXPRESSIONS.strip()))
def test_an_expression_gives_what_numpy_does(code):
    assert_close(eval(code, variables(tensord)), eval(code, variables(np)))


@pytest.mark.parametrize("code", WRITES)
def test_a_write_changes_what_numpys_does(code):
    ours, theirs = variables(tensord), variables(np)
    exec(code, ours)
    exec(code, theirs)
    for name in VALUES:
        assert_same(ours[name], theirs[name], name)


@pytest.mark.parametrize(
    "arguments",
    ["x.T, v", "c, x.T", "x, v[:3]", "x[[0, 1, 0]].T, v", "x.T, v, 0.9", "i[:, None], i"],
)
def test_least_squares_are_numpys(arguments):
    x, residuals, rank, s = eval(f"xp.linalg.lstsq({arguments})", variables(tensord))
    a, b, rcond, *_ = *eval(arguments, variables(np)), None
    theirs = np.linalg.lstsq(a, b, rcond)
    assert_close((x, residuals, int(rank), s), (*theirs[:2], int(theirs[2]), theirs[3]))


def test_nothing_is_computed_on_the_host(session):
    names = variables(tensord)
    code = "xp.median(x), xp.unique(odd), xp.diag(v), xp.isclose(x, v), xp.put(x.T, i, v)"
    assert counted(session, lambda: eval(code, names))["bytes_downloaded"] == 0


@pytest.mark.parametrize(
    ("code", "error", "words"),
    [
        ("xp.put(np.ones(3), 0, 1)", TypeError, "in place, not a ndarray"),
        ("xp.put(x.T, [12], 1); float(x[0, 0])", IndexError, "index 4"),
        ("xp.put(xp.broadcast_to(v, (2, 4)), 0, 1)", ValueError, "read-only"),
        ("x.copy(order='bogus')", ValueError, "order must be one of"),
        ("x.astype(int, order='bogus')", ValueError, "order must be one of"),
        ("np.add(x, 1, out=v)", ValueError, "broadcast"),
        ("np.matmul(x, v, out=x.T)", ValueError, "cannot store"),
        ("xp.std(x, correction=1, ddof=1)", ValueError, "only one"),
        ("xp.diag(t)", ValueError, "a vector or a matrix"),
        ("xp.hstack([])", ValueError, "at least one"),
        ("xp.linalg.norm(t, 2)", ValueError, "one axis or two"),
        ("xp.linalg.lstsq(x, v)", np.linalg.LinAlgError, "as many rows"),
        ("xp.save('x.npy', np.ones(3))", TypeError, "not ndarray; use np.save"),
        ("xp.mod", AttributeError, r"write tensord.remainder\(x, y\)"),
        ("xp.einsum", AttributeError, "NumPy's alone"),
        ("xp.bogus", AttributeError, "no attribute 'bogus'$"),
        ("xp.random.normal(100)", TypeError, r"size=100\) or normal\(loc=100\)"),
        ("xp.random.uniform([4, 8], seed=1)", TypeError, "could be the shape"),
        ("xp.random.normal((4, 8), 2)", TypeError, "could be the shape"),
        ("xp.random.uniform((4, 8), high=9)", TypeError, "could be the shape"),
    ],
)
def test_a_mistake_is_named(code, error, words):
    with pytest.raises(error, match=words):
        exec(code, variables(tensord))


def test_each_suggested_spelling_exists():
    for name, spelling in _SPELLINGS.items():
        assert hasattr(np, name) and not hasattr(tensord, name)
        eval("tensord." + spelling.partition("(")[0])


def test_arrays_of_two_sessions_do_not_broadcast_together(daemon):
    x = tensord.ones(3)
    with connect(daemon), pytest.raises(ValueError, match="different sessions"):
        tensord.broadcast_arrays(x, tensord.ones(3))


@pytest.mark.parametrize(
    "call",
    [
        *("normal(0, 1, 4000)", "normal(10, 2, (2, 2000))", "normal(size=4000)"),
        *("normal(5, size=4000)", "normal((0, 9), (1, 2), size=(4000, 2))", "normal(7.0, 0)"),
        *("uniform(0, 1, 4000)", "uniform(3, high=5, size=4000)", "uniform([0, 4], 5, (4000, 2))"),
    ],
)
def test_a_draw_means_what_numpys_does(call):
    tensord.random.seed(0)
    ours = np.asarray(eval(f"tensord.random.{call}"))
    theirs = np.asarray(eval(f"np.random.default_rng(0).{call}"))
    assert ours.shape == theirs.shape
    np.testing.assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=0.15)


def test_a_tuple_that_comes_first_is_the_shape():
    random, shape = tensord.random, (4, 8)
    for short, full in [
        (random.normal(shape, seed=1), random.normal(0, 1, shape, seed=1)),
        (random.uniform(shape, seed=1), random.uniform(size=shape, seed=1)),
        (random.uniform(shape, low=2, high=3, seed=1), random.uniform(2, 3, shape, seed=1)),
        (random.integers(shape, 2, 9, seed=1), random.integers(2, 9, shape, seed=1)),
        (random.integers(shape, high=9, seed=1), random.integers(9, size=shape, seed=1)),
    ]:
        assert short.shape == shape
        assert_same(short, full)
