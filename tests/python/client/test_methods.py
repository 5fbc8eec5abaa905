"""NumPy's methods, and NumPy's own functions when they are given a tensord array."""

import numpy as np
import pytest
from client_helpers import assert_same, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")

INTEGERS = np.random.default_rng(0).permutation(24).reshape(2, 3, 4).astype(np.int32) - 9
HOSTS = [INTEGERS, INTEGERS / 8, (INTEGERS + 0.5j * INTEGERS[::-1]).astype(np.complex64)]

ANY_DTYPE = """
    x.sum(); x.sum(1); x.sum((0, -1), keepdims=True); x[0].prod(0); x.mean(); x.mean(axis=1)
    x.all(); x.any(0); x.cumsum(); x.cumsum(1); x[0].cumprod(0); x[0, 0, 0].cumsum()
    x.reshape(4, 6); x.reshape((-1, 2)); x.reshape(24); x.reshape(4, 6, order='F'); x.ravel()
    x.T.ravel(); x.ravel('F'); x.flatten(); x.transpose(); x.transpose(1, 0, 2)
    x.transpose((2, 0, 1)); x[:1, :, 1:2].squeeze(); x[:1, :1].squeeze(1); x.swapaxes(0, -1)
    x.astype(np.complex128); x.astype(bool); x.copy(); x.round(); x.round(1); x.conj()
    x.conjugate(); x.real; x.imag; x.dot(np.int8(2)); x.dot(x[0, 0]); x.dot(x[0].T); x.dot(x.mT)
    x.nonzero()[1]; x.take([5, -1]); x.take([[1]], 2); x.repeat(2); x.repeat([1, 0, 2], 1)
    x.diagonal(); x.diagonal(1, 2, 1); x.diagonal(-9); x.trace(1, 1, 2)
    np.sum(x); np.sum(x, axis=0, keepdims=True); np.mean(x); np.prod(x[0], 1); np.any(x)
    np.cumsum(x, 1); np.reshape(x, (6, 4)); np.transpose(x); np.squeeze(x); np.round(x, 2)
    np.swapaxes(x, 0, 1); np.take(x, [1]); np.real(x); np.nonzero(x)[0]
    np.abs(x); np.negative(x); np.add(x, 1); np.power(x, 2); np.matmul(host[0], x.mT)
    host * x; host[0, 0, 1] * x; host[0, 0, 1] == x; x * 1j; (2 - 1j) - x
"""
ORDERED = """
    x.var(); x.var(1, ddof=1); x.std(); x.std((0, 1), keepdims=True); x.min(); x.max(1)
    x.argmin(); x.argmax(1, keepdims=True); x.sum(dtype='f4'); x.mean(0, np.float32)
    x.argsort(); x.argsort(0, kind='stable'); x.argsort(None); x.clip(-1, 1); x.clip(0.5)
    x.clip(max=x[0]); x.clip(-(2**40), 2**40); x.round(-1); divmod(x, 4)[0]; divmod(7, x + 10)[1]
    x.ravel()[x.argsort(None)].searchsorted([0, 1], side='right')
    np.std(x, ddof=1); np.var(x, 0); np.min(x); np.max(x, axis=1); np.argmax(x); np.argsort(x)
    np.clip(x, 0, 1); np.maximum(x, host[0]); np.arctan(x / 2); host[0, 0, 1] < x
    divmod(host, x + 10)[0]; np.ptp(x); np.add.reduce(x)
"""


def expressions(text):
    return [one.strip() for line in text.strip().splitlines() for one in line.split(";")]


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.dtype.name)
def test_results_are_numpys_and_stay_on_the_daemon(session, host):
    x = tensord.asarray(host)
    texts = expressions(ANY_DTYPE) + ([] if host.dtype.kind == "c" else expressions(ORDERED))
    results = [eval(text, {"x": x, "host": host, "np": np}) for text in texts]
    assert session.stats()["bytes_downloaded"] == 0
    for text, actual in zip(texts, results, strict=True):
        expected = eval(text, {"x": host, "host": host, "np": np})
        assert isinstance(actual, tensord.Array), text
        np.testing.assert_allclose(np.asarray(actual), expected, 1e-5, err_msg=text, strict=True)


@pytest.mark.parametrize("host", HOSTS, ids=lambda host: host.dtype.name)
def test_python_values(host):
    x = tensord.asarray(host)
    for text in expressions("""
        x.tolist(); x[0, 0, 0].tolist(); x[:, :0].tolist(); x[1, 1, 1:2].item(); x.item(-7)
        x.item(1, 2, 3); x.item((0, 1, 2)); complex(x[1, 1, 1]); x.itemsize; x.nbytes
        round(x.real[0, 0, 1]); 'text' in x[0, 0].tolist()
    """):
        assert repr(eval(text, {"x": x})) == repr(eval(text, {"x": host})), text


@pytest.mark.parametrize(
    "program",
    [
        "x.sort()",
        "x.sort(0, kind='stable')",
        "x[1].T.sort()",
        "x.fill(3)",
        "x[0].fill(x.max())",
        "x.sum(0, out=x[1])",
        "np.clip(x, 0, 1, out=x)",
        "np.add(x[0], 1, out=x[1])",
        "np.negative(host[0], out=x[1])",
        "host += x",
        "host[0] *= x[1]",
        "host[:, :, :3] @= x[:, :, 1:]",
        "np.sum(x, axis=0, out=host[0])",
    ],
)
def test_writes(program):
    ours = {"x": tensord.asarray(HOSTS[1]), "host": HOSTS[1].copy(), "np": np}
    theirs = {"x": HOSTS[1].copy(), "host": HOSTS[1].copy(), "np": np}
    host = ours["host"]
    exec(program, ours)
    exec(program, theirs)
    assert_same(ours["x"], theirs["x"])
    assert ours["host"] is host
    assert_same(host, theirs["host"])


@pytest.mark.parametrize(
    ("program", "kind", "words"),
    [
        ("np.add.outer(x, x)", TypeError, "add.outer does not run on the daemon"),
        ("np.cbrt(x)", TypeError, "cbrt does not run on the daemon"),
        ("np.add(x, 1, where=True)", TypeError, "with where="),
        ("x.ravel('K')", ValueError, "order must be one of 'C', 'F'"),
        ("x.sort(kind='bogo')", ValueError, "kind must be one of"),
        ("x[0, 0].searchsorted(1, side='middle')", ValueError, "'left', 'right'"),
        ("x.item()", ValueError, "single element"),
        ("x.fill([1, 2, 3, 4])", ValueError, "one value"),
        ("x.sum(0, out=x)", ValueError, "cannot store"),
        ("float(x[0, 0, 0] * 1j)", TypeError, "not a real number"),
        ("x[0] = 1j", TypeError, "complex"),
        ("x[[0]] = x[0] * 1j", TypeError, "complex"),
        ("x *= 1j", TypeError, "cannot store"),
        ("x.imag = 1", TypeError, "no imaginary part"),
        ("x.__array_namespace__(api_version='2020.10')", ValueError, "2025.12"),
    ],
)
def test_refusals(program, kind, words):
    x = tensord.asarray(INTEGERS)
    with pytest.raises(kind, match=words) as raised:
        exec(program, {"x": x, "np": np})
    assert isinstance(raised.value, tensord.Error)
    assert_same(x, INTEGERS)


def test_the_namespace_is_the_package():
    x = tensord.ones(1)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2025.12") is tensord


def test_iterating_downloads_blocks(session):
    host = np.arange(10_000.0)
    x = tensord.asarray(host)

    def work():
        assert [float(v) for v in x[::-1]] == host[::-1].tolist()

    assert counted(session, work)["round_trips"] == 3
    assert counted(session, lambda: sum(x[:50]))["bytes_downloaded"] == 0


def test_iterating_sees_the_loops_writes():
    def run(x):
        seen = []
        for index, v in enumerate(x):
            if index % 3 == 0:
                x[index:] += 10
            if index % 4 == 0:
                v += 100
            seen.append(v)
        return [*map(int, seen), *map(int, x)]

    assert run(tensord.asarray(np.arange(20))) == run(np.arange(20))
