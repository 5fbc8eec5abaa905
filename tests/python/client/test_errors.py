"""Bad input gives one short error, of NumPy's kind, and leaves the session usable."""

import pickle

import numpy as np
import pytest
from client_helpers import assert_same

import tensord

HOST = np.arange(6, dtype=np.uint8).reshape(2, 3)


@pytest.mark.parametrize(
    ("program", "kind", "words"),
    [
        ("x + x.T", ValueError, r"add: cannot broadcast \(2, 3\) with \(3, 2\)"),
        ("x @ x", ValueError, "matmul: .* 3 columns"),
        ("xp.sum(x, axis=2)", np.exceptions.AxisError, "sum: axis 2"),
        ("xp.sum(x, axis=1.0)", TypeError, "sum: axis must be an integer"),
        ("xp.max(x[:0])", ValueError, "empty"),
        ("xp.reshape(x, (4, -1))", ValueError, "cannot reshape"),
        ("xp.reshape(x.T, 6, copy=False)", ValueError, "copy"),
        ("xp.permute_dims(x, (0, 0))", ValueError, "twice"),
        ("xp.concat([])", ValueError, "at least one"),
        ("xp.concat([x, x.T])", ValueError, "cannot join"),
        ("xp.zeros((2, -1))", ValueError, "negative"),
        ("xp.zeros(2.5)", TypeError, "shape"),
        ("xp.zeros(2, dtype='nonsense')", TypeError, "nonsense"),
        ("(x > 1) - (x > 2)", TypeError, "subtract: does not take bool"),
        ("xp.asarray([[1], [2, 3]])", ValueError, "inhomogeneous"),
        ("xp.asarray([300], dtype=xp.uint8)", OverflowError, "300"),
        ("xp.asarray(2**64, dtype=xp.int64)", OverflowError, "too large"),
        ("x + 2**64", OverflowError, "65 bits"),
        ("x[2]", IndexError, "index 2 is out of range"),
        ("x[[0, 7]]", IndexError, "index 7 is out of range for axis 0 of 2"),
        ("x[:, np.array([[-4, 0]])]", IndexError, "index -4 is out of range for axis 1 of 3"),
        ("x.T[[0], None, range(3)] = 1", IndexError, "index 2 is out of range for axis 1"),
        ("x[[7]] = 1", IndexError, "index 7"),
        ("x[np.array(2)]", IndexError, "index 2"),
        ("x[1, 3]", IndexError, "index 3"),
        ("x.take([6])", IndexError, "index 6"),
        ("xp.take(x, np.array([3]), axis=-1)", IndexError, "index 3"),
        ("x[0, 0] = float('nan')", ValueError, "NaN"),
        ("x[0] = np.nan", ValueError, "NaN"),
        ("x[0, 0] = 1e30", OverflowError, "does not fit"),
        ("x[[0]] = -np.inf", OverflowError, "does not fit"),
        ("x.fill(1e30)", OverflowError, "does not fit"),
        ("x[0] = [1, np.nan, 2]", ValueError, "NaN"),
        ("x[0] = [np.int8(1), 300, 2]", OverflowError, "300"),
        ("x[0] = range(299, 302)", OverflowError, "299"),
        ("xp.asarray([range(-1, 2)], dtype=xp.uint8)", OverflowError, "-1"),
        ("xp.zeros((2, 3)); xp.zeros((2.0, 3.0))", TypeError, "shape"),
        ("x.sum(axis=(0,)); x.sum(axis=(0.0,))", TypeError, "axis"),
        ("n = (x > 0).sum(); n = n[None]; n /= 2", TypeError, "write `x = x / y`"),
        ("x[0, 0, 0]", IndexError, "too many"),
        ("x[..., ...]", IndexError, "ellipsis"),
        ("x[1.0]", IndexError, "cannot index"),
        ("x[[0.5]]", IndexError, "integer"),
        ("x[[True]]", IndexError, r"mask of shape \(1,\) does not match"),
        ("x[[0, 1], [0, 1, 2]]", IndexError, "do not fit together"),
        ("x[[[True] * 3] * 2] = [1, 2]", ValueError, "broadcast"),
        ("x['text']", IndexError, "cannot index"),
        ("x[[2**70]]", IndexError, "cannot index"),
        ("x[::0]", ValueError, "step"),
        ("x[0.5:]", TypeError, "slice"),
        ("x[0, -4] = 1", IndexError, "-4"),
        ("x[0] = [1, 2]", ValueError, "broadcast"),
        ("x[[0]] = [1, 2]", ValueError, "broadcast"),
        ("x[0] = 300", OverflowError, "300"),
        ("x += 0.5", TypeError, "cannot store"),
        ("v = x[0]; v += x", ValueError, "cannot store"),
        ("xp.broadcast_to(x, (2, 2, 3))[0] = 1", ValueError, "broadcast array"),
        ("x.diagonal()[0] = 1", ValueError, "diagonal"),
        ("x.imag[0] = 1", ValueError, "read-only"),
        ("xp.squeeze(x, 0)", ValueError, "not 1"),
        ("xp.expand_dims(x, 3)", IndexError, "axis 3"),
        ("xp.moveaxis(x, (0, 1), 0)", ValueError, "2 axes to 1"),
        ("bool(x)", ValueError, "ambiguous"),
        ("float(x)", TypeError, "single"),
        ("len(xp.asarray(1))", TypeError, "no axes"),
        ("x[0].mT", ValueError, "two axes"),
    ],
)
def test_errors_come_at_the_calling_line_as_in_numpy(session, program, kind, words):
    with pytest.raises(kind):
        exec(program, {"x": HOST.copy(), "xp": np, "np": np})
    x = tensord.asarray(HOST)
    with pytest.raises(kind, match=words) as raised:
        exec(program, {"x": x, "xp": tensord, "np": np})
    assert isinstance(raised.value, tensord.Error)
    assert session.stats()["round_trips"] == 0
    assert_same(x, HOST)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: tensord.asarray("text"), "not a supported dtype"),
        (lambda x: tensord.asarray([1, None]), "not a supported dtype"),
        (lambda x: tensord.asarray(np.ma.masked_equal(HOST, 1)), "mask"),
        (lambda x: tensord.exp("text"), "array or a number"),
        (lambda x: tensord.eval([x]), "list"),
        (lambda x: tensord.gather(x, *[0] * 5000), "limit is 4096"),
        (lambda x: x[(None,) * 31], "limit is 32"),
        (pickle.dumps, "np.asarray"),
    ],
)
def test_what_is_not_supported_is_named(session, call, words):
    with pytest.raises(tensord.Error, match=words):
        call(tensord.asarray(HOST))


def test_operators_leave_other_types_to_python(session):
    x = tensord.asarray(HOST)
    with pytest.raises(TypeError):
        x += "text"
    with pytest.raises(TypeError):
        x + "text"
    assert (x == None) is False  # noqa: E711


def test_a_literal_that_does_not_fit_is_refused_after_one_that_does(session):
    x = tensord.asarray(HOST)
    assert_same(x + 255, HOST + 255)
    for number in 256, -1:
        with pytest.raises(OverflowError, match=f"{number} does not fit"):
            x + number
    assert_same(x < 300, HOST < 300)
    assert_same(x / 256, HOST / 256)


@pytest.mark.parametrize("size", [4, 2**20])
def test_a_failure_stays_with_its_dependents_and_names_the_first_cause(session, size):
    x = tensord.ones((2, size))
    failed = x[tensord.asarray([2])]
    for _ in range(1000):
        failed = failed + 1
    assert float(tensord.sum(x)) == 2 * size
    for wait in np.asarray, tensord.eval, np.asarray:
        with pytest.raises(IndexError, match="gather") as raised:
            wait(failed)
        assert len(str(raised.value)) < 200


def test_running_out_of_memory_loses_nothing(start_daemon):
    daemon = start_daemon("--host-memory", "16MiB")
    with tensord.connect(daemon.address, token=daemon.token):
        x = tensord.asarray(HOST)
        with pytest.raises(MemoryError):
            tensord.eval(tensord.random.normal(size=2**23))
        with pytest.raises(MemoryError):
            tensord.asarray(np.ones(2**22))
        assert_same(x, HOST)


def test_arrays_of_two_sessions_do_not_mix(session, daemon):
    x = tensord.asarray([1.0])
    x + x
    with tensord.connect(daemon.address, token=daemon.token):
        y = tensord.asarray([2.0])
        for mix in lambda: x + y, lambda: x.__setitem__(0, y), lambda: x.__iadd__(y):
            with pytest.raises(ValueError, match="different sessions"):
                mix()
        assert float(x + np.float32(1)) == 2
        assert float(x + tensord.ones(1, session=session)) == 2
    assert float(x + tensord.ones(1)) == 2


def test_a_closed_session_says_so(session):
    x = tensord.asarray([1.0])
    x + x
    session.close()
    for use in lambda: x + x, lambda: float(x), lambda: tensord.eval(x), session.stats:
        with pytest.raises(tensord.SessionLostError, match="closed"):
            use()
