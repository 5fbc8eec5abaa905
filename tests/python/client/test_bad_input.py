"""Each common mistake gives one short error that says what to do, with nothing chained to it."""

import asyncio
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from client_helpers import connect

import tensord

USES = {
    "read": lambda x, path: np.asarray(x),
    "eval": lambda x, path: tensord.eval(x),
    "fetch": lambda x, path: asyncio.run(tensord.fetch(x)),
    "upload": lambda x, path: x + np.ones(2**18),
    "dlpack": lambda x, path: np.from_dlpack(x),
    "save": lambda x, path: tensord.save(path / "x.npy", x),
}


def assert_refused(call, kind, words):
    """On the main thread and on another, which reach gRPC by different ways."""
    with ThreadPoolExecutor(1) as pool:
        for attempt in call, lambda: pool.submit(call).result():
            with pytest.raises(kind, match=words) as raised:
                attempt()
            assert isinstance(raised.value, tensord.Error)
            assert len(str(raised.value)) < 300 and "\n" not in str(raised.value)
            report = "".join(traceback.format_exception(raised.value))
            assert report.count("Traceback") == 1 and "grpc" not in report.split("\n")[-2]


def endless_list():
    rows = []
    rows += rows, rows
    return rows


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda x: np.array(["2020"], "M8[Y]"), TypeError, "M8.*use one of bool"),
        (lambda x: np.ones(2, np.longdouble), TypeError, "not a supported dtype; use one of"),
        (lambda x: np.ones(2, "f4,f4"), TypeError, "not a supported dtype"),
        (lambda x: ["a"], TypeError, "not a supported dtype"),
        (lambda x: [1, None], TypeError, "NoneType .* pass numbers"),
        (lambda x: {1, 2}, TypeError, "set .* pass numbers"),
        (lambda x: iter([1]), TypeError, "iterator .* pass numbers"),
        (lambda x: [np.ma.masked_equal([1, 2], 1)], TypeError, "filled"),
        (lambda x: [[1], [2, 3]], ValueError, "ragged .* same length"),
        (lambda x: [1, [2]], ValueError, "ragged"),
        (lambda x: [np.ones(2), np.ones(3)], ValueError, "ragged"),
        (lambda x: [x, x[1:]], ValueError, "ragged"),
        (lambda x: [x, 1], ValueError, "ragged"),
        (lambda x: endless_list(), ValueError, "nested too deep"),
    ],
)
def test_what_makes_no_array(session, make, kind, words):
    x = tensord.ones(2)
    assert_refused(lambda: tensord.asarray(make(x)), kind, words)


def test_numbers_that_their_dtype_cannot_hold(session):
    assert_refused(lambda: tensord.asarray([1j], dtype="float32"), TypeError, r"\.real")
    assert_refused(lambda: tensord.asarray([-1.5], dtype="uint8"), OverflowError, "does not fit")
    assert_refused(lambda: tensord.asarray([np.nan], dtype="int8"), ValueError, "NaN")


def test_arrays_of_two_sessions(session, daemon):
    x = tensord.ones(2)
    with connect(daemon):
        y = tensord.ones(2)
        for mix in lambda: x + y, lambda: tensord.concat([x, y]), lambda: x[y > 0]:
            assert_refused(mix, ValueError, "different sessions; move one with np.asarray")
    assert_refused(lambda: tensord.ones(2, session="gpu-box"), TypeError, "tensord.connect")


@pytest.mark.parametrize("use", USES)
def test_a_closed_session(session, use, tmp_path):
    x = tensord.ones(1)
    session.close()
    assert_refused(lambda: USES[use](x, tmp_path), tensord.SessionLostError, "closed.*connect")
    assert not list(tmp_path.iterdir())


def test_a_daemon_that_goes_down(start_daemon, tmp_path):
    daemon = start_daemon()
    with connect(daemon, reconnect_timeout=0.02):
        x = tensord.ones(1)
        tensord.eval(x)
        daemon.process.kill()
        daemon.process.wait()
        for use in USES.values():
            assert_refused(partial(use, x, tmp_path), ConnectionError, "is it running")
    assert_refused(lambda: connect(daemon), ConnectionError, f"{daemon.address}.*is it running")


def test_a_wrong_token(daemon):
    with_token = partial(tensord.connect, daemon.address)
    assert_refused(lambda: with_token(token="wrong"), PermissionError, "ask its operator for one")
    assert_refused(lambda: with_token(token=b"bytes"), TypeError, "must be a str")
    assert_refused(with_token, PermissionError, "pass token= .* or set TENSORD_TOKEN")


def test_a_singular_matrix_raises_numpys_error(session):
    inverse = tensord.linalg.inv(tensord.zeros((2, 2)))
    with pytest.raises(np.linalg.LinAlgError, match="singular") as raised:
        np.asarray(inverse)
    assert isinstance(raised.value, tensord.LinAlgError)
