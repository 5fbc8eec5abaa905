"""Arrays to and from other libraries: DLPack, buffers and nested sequences."""

import array
import collections
import ctypes
import gc
import sys

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


class Foreign:
    """Shows nothing of an array but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


class Legacy(Foreign):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)], ids=str)
def test_dlpack_in_and_out(dtype, shape):
    host = np.array(np.random.default_rng(0).integers(0, 100, shape), dtype)
    for producer in host, Foreign(host), Legacy(host):
        assert_same(tensord.from_dlpack(producer), host)
    x = tensord.asarray(host)
    for producer in x, Legacy(x):
        np.testing.assert_array_equal(np.from_dlpack(producer), host, strict=True)


def test_dlpack_copies_in_both_directions():
    host = GRID.copy()
    x = tensord.from_dlpack(Foreign(host[::-1, ::2]))
    host[:] = 0
    exported = np.from_dlpack(x.T, device="cpu", copy=True)
    gc.collect()
    np.testing.assert_array_equal(exported, GRID[::-1, ::2].T)
    exported[:] = -1
    assert_same(x, GRID[::-1, ::2])
    assert x.__dlpack_device__() == host.__dlpack_device__()


def test_dlpack_keeps_no_reference_to_the_producer():
    host = GRID.copy()
    before = sys.getrefcount(host)
    tensord.from_dlpack(Foreign(host))
    assert sys.getrefcount(host) == before


def test_a_capsule_has_the_version_asked_for_and_says_that_it_is_a_copy():
    x = tensord.ones(2)
    for version in None, (0, 8):
        assert '"dltensor"' in repr(x.__dlpack__(max_version=version))
    pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for version in (1, 0), (2, 0):
        capsule = x.__dlpack__(max_version=version, dl_device=(1, 0))
        assert pointer(capsule, b"dltensor_versioned")[3] == 2  # The flags.


def test_bfloat16_keeps_its_dtype_through_dlpack():
    x = tensord.asarray([1.5, -3.140625], dtype=tensord.bfloat16)
    for producer in Foreign(x), Legacy(x):
        y = tensord.from_dlpack(producer)
        assert y.dtype is tensord.bfloat16
        assert np.asarray(y).tolist() == [1.5, -3.140625]


def test_from_dlpack_of_our_own_array_moves_no_bytes(session):
    x = tensord.zeros(2)
    shared, copied = tensord.from_dlpack(x, copy=False), tensord.from_dlpack(x, copy=True)
    x += 1
    assert session.stats()["bytes_downloaded"] == 0
    assert_same(shared, np.ones(2, np.float32))
    assert_same(copied, np.zeros(2, np.float32))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: x.__dlpack__(copy=False), BufferError, "must be copied"),
        (lambda x: x.__dlpack__(dl_device=(2, 0)), BufferError, "ask for the CPU"),
        (lambda x: x.__dlpack__(stream=1), ValueError, "stream must be None"),
        (lambda x: tensord.from_dlpack(GRID, copy=False), BufferError, "must be copied"),
        (lambda x: tensord.from_dlpack([1]), AttributeError, "use tensord.asarray"),
    ],
)
def test_what_dlpack_cannot_do_is_refused(call, kind, words):
    with pytest.raises(kind, match=words) as raised:
        call(tensord.ones(2))
    assert isinstance(raised.value, tensord.Error)


@pytest.mark.long
def test_pytorch_as_a_peer():
    torch = pytest.importorskip("torch")
    for name in "bool", "uint8", "int64", "float16", "bfloat16", "float32", "complex64":
        theirs = torch.arange(6).reshape(2, 3).to(getattr(torch, name)).T
        ours = tensord.from_dlpack(theirs)
        assert (ours.dtype, ours.shape) == (name, (3, 2))
        np.testing.assert_array_equal(np.asarray(ours), theirs.tolist())
        torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=0, atol=0)
    assert_same(tensord.asarray(torch.ones(2)), np.ones(2, np.float32))
    with pytest.raises(tensord.InvalidTypeError, match="from_dlpack"):
        tensord.asarray(torch.ones(2, dtype=torch.bfloat16))
    with pytest.raises(tensord.ExchangeError, match="a dtype that tensord has"):
        tensord.from_dlpack(torch.ones(2).to(torch.float8_e5m2))
    with pytest.raises(BufferError, match="detach"):
        tensord.from_dlpack(torch.ones(2, requires_grad=True))


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (0.1 + 2j, None, np.complex64),
        ([[True, 2], [0.1, 1j]], None, np.complex64),
        ([2**70, 1j], None, np.complex64),
        ([0.1 + 2j, 3], "complex128", np.complex128),
        ([0.1], "complex128", np.complex128),
        ([1j, 0j], "bool", np.bool_),
        (np.complex128(0.1j), None, np.complex128),
        ((GRID * (1 + 2j)).astype(">c16")[::-1].T, None, np.complex128),
        (collections.deque([np.int8(1), np.int8(2)]), None, np.int8),
        (array.array("h", [1, -2]), None, np.int16),
        (bytearray(b"ab"), None, np.uint8),
        (memoryview(GRID)[::2], None, np.float32),
        ((ctypes.c_double.__ctype_be__ * 2)(0.1, 2), None, np.float64),
    ],
)
def test_asarray_takes_what_numpy_does(data, dtype, expected):
    assert_same(tensord.asarray(data, dtype=dtype), np.asarray(data, expected))


def test_bytes_are_a_buffer():
    assert_same(tensord.asarray(b"ab\0"), np.array([97, 98, 0], np.uint8))


def test_complex_numbers_follow_the_sessions_dtype(daemon):
    with connect(daemon, dtype="float64"):
        assert_same(tensord.asarray([0.1j]), [0.1j])


@pytest.mark.parametrize(
    "nest",
    [
        lambda x: [x],
        lambda x: (x[0], x[2]),
        lambda x: [[x[0, 0], x[1, 1]], [x[2, 2], x[3, 3]]],
        lambda x: [x[0, :2], np.array([0.1, 2])],
        lambda x: [[x[0, 0], True], np.ones(2, np.int8)],
        lambda x: [(x > 3)[0, 5], 7],
        lambda x: [x[:0], x[:0]],
        lambda x: [x[1, 1]] * 1100,
    ],
)
@pytest.mark.parametrize("dtype", [None, "int16"])
def test_lists_of_arrays_are_joined_on_the_daemon(session, nest, dtype):
    x = tensord.asarray(GRID)
    joined = tensord.asarray(nest(x), dtype=dtype)
    x += 1
    assert session.stats()["bytes_downloaded"] == 0
    assert_same(joined, np.asarray(nest(GRID), dtype))


def test_python_floats_beside_arrays_keep_their_digits():
    for dtype, expected in ("f4", "f4"), ("f8", "f8"), ("i4", "f8"):
        joined = tensord.asarray([tensord.ones((), dtype=dtype), 0.1])
        assert_same(joined, np.array([1, 0.1], expected))


def test_a_list_of_arrays_stays_in_their_session(daemon):
    x = tensord.ones(())
    with connect(daemon):
        assert_same(tensord.asarray([x, x]) + x, np.full(2, 2, np.float32))
        with pytest.raises(tensord.InvalidValueError, match="different sessions"):
            tensord.asarray([x, tensord.ones(())])


@pytest.mark.parametrize("size", [1, 2**17, 2**17 + 1, 2**20])
@pytest.mark.parametrize(
    "take",
    [
        tensord.asarray,
        lambda host: tensord.asarray(host, dtype="float32"),
        lambda host: tensord.asarray(memoryview(host)),
        lambda host: tensord.from_dlpack(Foreign(host)),
        lambda host: tensord.ones(1) * host,
    ],
    ids=["asarray", "cast", "buffer", "dlpack", "operand"],
)
def test_changing_the_source_never_changes_the_tensor(take, size):
    host = np.ones(size)
    x = take(host)
    host[:] = 2
    assert float(tensord.sum(x)) == size


@pytest.mark.parametrize(("size", "round_trips"), [(10, 1), (2**20, 2)])
def test_a_length_that_depends_on_data_costs_no_round_trip(session, size, round_trips):
    x = tensord.asarray(np.arange(size))
    assert counted(session, lambda: np.asarray(x[x > 2]))["round_trips"] == round_trips
    np.testing.assert_array_equal(np.asarray(x[x > 2]), np.arange(3, size), strict=True)
