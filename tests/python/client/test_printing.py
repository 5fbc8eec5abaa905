"""`repr` and `str`, with NumPy's as the oracle."""

import sys

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted, eventually

import tensord

pytestmark = pytest.mark.usefixtures("session")


def numbered(shape, dtype):
    return (np.arange(np.prod(shape, dtype=int)).reshape(shape) * 1.25 % 100).astype(dtype)


def test_repr_shows_values_shape_dtype_and_device():
    assert repr(tensord.asarray([[1.0, 2.5], [3.0, 4.0]])) == (
        "Array([[1. , 2.5],\n       [3. , 4. ]], shape=(2, 2), dtype=float32, device='cpu')"
    )
    assert repr(tensord.asarray(True)) == "Array(True, shape=(), dtype=bool, device='cpu')"
    assert repr(tensord.zeros((0, 3))) == "Array([], shape=(0, 3), dtype=float32, device='cpu')"
    assert repr(tensord.asarray([3.14159], dtype=tensord.bfloat16)) == (
        "Array([3.140625], shape=(1,), dtype=bfloat16, device='cpu')"
    )
    assert repr(tensord.arange(10**6)) == (
        "Array([     0,      1,      2, ..., 999997, 999998, 999999],\n"
        "      shape=(1000000,), dtype=int64, device='cpu')"
    )


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex64"])
@pytest.mark.parametrize(
    "shape", [(), (0,), (1000,), (1001,), (6, 200), (7, 200), (200, 8), (2, 9, 1, 70)], ids=str
)
def test_values_are_printed_as_numpy_prints_them(shape, dtype):
    host = numbered(shape, dtype)
    x = tensord.asarray(host)
    assert str(x) == f"{x}" == str(host)
    assert str(x.T) == str(host.T)
    assert repr(x).startswith(
        f"Array({np.array2string(host, None, None, None, ', ', 'Array(')}"[:70]
    )


@pytest.mark.parametrize(
    "options",
    [{"precision": 1}, {"edgeitems": 1}, {"edgeitems": 5}, {"threshold": 0}, {"threshold": 2000}],
    ids=str,
)
@pytest.mark.parametrize("shape", [(), (3, 4), (40, 40)], ids=str)
def test_numpys_print_options_apply(shape, options):
    host = numbered(shape, "float32")
    with np.printoptions(**options):
        assert str(tensord.asarray(host)) == str(host)


@pytest.mark.parametrize("show", [repr, str])
@pytest.mark.parametrize("shape", [(3, 3), (1000, 1000), (10**6, 10**6)], ids=str)
def test_only_the_edges_come_down_in_one_round_trip(session, show, shape):
    x = tensord.broadcast_to(tensord.ones(shape[1]) + 1, shape)
    moved = counted(session, lambda: show(x.T))
    assert moved["round_trips"] == 1
    assert 0 < moved["bytes_downloaded"] <= 7 * 7 * 4


def test_no_shape_or_option_downloads_a_large_array(session):
    many_axes, long = tensord.zeros((2,) * 20), tensord.zeros(10**6)
    assert repr(many_axes).startswith("Array(...,")
    with np.printoptions(threshold=sys.maxsize):
        assert str(long) == "[0. 0. 0. ... 0. 0. 0.]"
    assert session.stats()["bytes_downloaded"] == 7 * 4


def test_an_array_whose_length_depends_on_data():
    x = tensord.arange(5)
    assert repr(x[x > 2]) == "Array([3, 4], shape=(2,), dtype=int64, device='cpu')"


@pytest.mark.parametrize("show", [repr, str])
@pytest.mark.parametrize("size", [2, 2000])
def test_a_failed_array_shows_its_error(show, size):
    failed = tensord.take(tensord.ones((2, size)), tensord.asarray([2]), axis=0)
    assert show(failed).startswith("Array(<InvalidIndexError: ")
    assert f"shape=(1, {size}), dtype=float32, device='cpu')" in show(failed)
    assert "shape=(None,), dtype=float32" in show(failed[failed > 0])


@pytest.mark.parametrize("show", [repr, str])
def test_a_failed_write_is_shown_and_still_raised(show):
    x = tensord.asarray([1, 2])
    x[tensord.asarray([2])] = 7
    values, note = show(x).split("\n")[:2]
    assert "[1" in values and "a write failed" in note
    with pytest.raises(IndexError, match="a write failed"):
        np.asarray(x)
    assert_same(x, [1, 2])
    assert "failed" not in show(x)


@pytest.mark.parametrize("show", [repr, str])
def test_a_closed_session_is_shown(session, show):
    x = tensord.ones(3)
    arrays = x, x[1:], x[x > 0]
    session.close()
    for array in arrays:
        assert show(array).startswith("Array(<SessionLostError: the session is closed")


def test_a_daemon_that_is_down_is_shown_and_waited_for_only_once(start_daemon, monkeypatch):
    monkeypatch.setattr("tensord._outage.LASTING_SECONDS", 0.05)
    daemon = start_daemon()
    with connect(daemon, reconnect_timeout=3600) as session:
        x = tensord.ones(3)
        tensord.eval(x)
        daemon.process.kill()
        daemon.process.wait()
        eventually(lambda: session._connection.outage.is_lasting)
        assert repr(x).startswith("Array(<UnavailableError: cannot reach the daemon")
