"""Making arrays, reading them, and operators."""

import copy
import operator
import pickle

import ml_dtypes
import numpy as np
import pytest
from client_helpers import assert_same, connect

import tensord

pytestmark = pytest.mark.usefixtures("session")

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0), (5, 7)], ids=str)
def test_arrays_come_back_as_they_went(dtype, shape):
    host = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    x = tensord.asarray(host)
    assert x.dtype is getattr(tensord, dtype.name)
    assert (x.ndim, x.size) == (host.ndim, host.size)
    assert_same(x, host)


@pytest.mark.parametrize("size", [2**20 - 1, 2**20, 2**20 + 1, 2**21, 2**21 + 1, 5 * 2**20 + 3])
def test_sizes_around_the_inline_and_chunk_limits(size):
    host = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    x = tensord.asarray(host)
    assert_same(x, host)
    assert_same(x[::-1], host[::-1])


@pytest.mark.parametrize(
    "host",
    [
        np.asfortranarray(GRID),
        GRID[::-2, 1::3],
        GRID.astype(">f8"),
        GRID.astype(">i2").T,
        np.broadcast_to(GRID[0], (3, 6)),
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1),
    ],
    ids=["fortran", "strided", "big-endian", "big-endian-transposed", "broadcast", "unaligned"],
)
def test_any_layout_and_byte_order(host):
    assert_same(tensord.asarray(host), host.astype(host.dtype.newbyteorder("=")))


@pytest.mark.parametrize("size", [8, 2**19])
def test_asarray_copies(size):
    host = np.ones(size)
    x = tensord.asarray(host)
    host[:] = 2
    np.asarray(x)[:] = 3
    assert_same(x, np.ones(size))


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (1.5, None, np.float32),
        ([1, 2.5], None, np.float32),
        ([], None, np.float32),
        ([[1], [2]], None, np.int64),
        (range(3), None, np.int64),
        (True, None, np.bool_),
        (2**63, None, np.uint64),
        (np.float64(0.1), None, np.float64),
        ([np.ones(2), np.ones(2)], None, np.float64),
        ([0.1], tensord.float64, np.float64),
        ([2**70], np.float64, np.float64),
        ([2**63 + 1, 1], "uint64", np.uint64),
        (np.arange(3), np.dtype("float16"), np.float16),
    ],
)
def test_default_and_given_dtypes(data, dtype, expected):
    assert_same(tensord.asarray(data, dtype=dtype), np.asarray(data, expected))


def test_bfloat16_downloads_as_float32():
    host = np.array([1.0, 1.00390625, 3.14159, -np.inf], np.float32)
    rounded = host.astype(ml_dtypes.bfloat16)
    for x in tensord.asarray(host, dtype=tensord.bfloat16), tensord.asarray(rounded):
        assert x.dtype is tensord.bfloat16
        np.testing.assert_array_equal(np.asarray(x), rounded.astype(np.float32), strict=True)
        assert float(x[2]) == 3.140625


def test_dtypes_equal_numpys():
    assert tensord.float32 == np.float32 == tensord.float32
    assert np.dtype("int8") == tensord.int8
    assert tensord.float32 != np.float64
    assert tensord.bfloat16 != np.uint16
    assert pickle.loads(pickle.dumps(tensord.bool)) is tensord.bool


def test_conversions_to_python():
    x = tensord.asarray([[2.75, 0.0]])
    assert (float(x[0, 0]), int(x[0, 0]), bool(x[0, 0]), bool(x[0, 1])) == (2.75, 2, True, False)
    assert int(tensord.asarray(2**64 - 1)) == 2**64 - 1
    assert "abc"[tensord.asarray(1)] == "b"
    assert [float(element) for element in x[0]] == [2.75, 0.0]
    assert f"{x[0, 0]:.1e}" == "2.8e+00"
    assert len(x) == 1
    assert np.asarray(x, dtype=np.float64).dtype == np.float64


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"]
ARITHMETIC += ["lshift", "rshift"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


@pytest.mark.parametrize("name", [*ARITHMETIC, *COMPARISONS, "matmul"])
def test_operators_take_anything_on_either_side(name):
    apply = getattr(operator, f"__{name}__")
    a, b = np.random.default_rng(1).integers(1, 6, (2, 3, 3), np.int32)
    x = tensord.asarray(a)
    others = [b, b.tolist()]
    if name != "matmul":
        others += [3, True, np.int64(2), np.array(2, np.int8)]
    if name not in ("matmul", "and", "or", "xor", "pow", "lshift", "rshift"):
        others += [2.5, np.float32(2), np.float64(2)]
    for _ in range(2):  # The second time, the op is remembered.
        assert_same(apply(x, tensord.asarray(b)), apply(a, b))
        for other in others:
            assert_same(apply(x, other), apply(a, other), other)
            assert_same(apply(other, x), apply(other, a), other)


@pytest.mark.parametrize("name", [*ARITHMETIC, "matmul"])
def test_in_place_operators_change_every_name(name):
    apply = getattr(operator, f"__i{name}__")
    a, b = np.random.default_rng(2).integers(1, 6, (2, 3, 3))
    a = a.astype(np.float32 if name == "truediv" else np.int32)
    x = tensord.asarray(a)
    assert apply(x, b) is x
    assert_same(x, apply(a, b))


@pytest.mark.parametrize("apply", [operator.neg, operator.pos, operator.abs, operator.invert])
def test_unary_operators(apply):
    host = np.arange(-3, 3)
    assert_same(apply(tensord.asarray(host)), apply(host))


def test_literals_keep_their_exact_value():
    x = tensord.asarray(np.ones(1))
    for number in 0.0, -0.0, 0.1, 1, True, 2**40, -(2**63), 2**63, 2**70, float("inf"):
        for _ in range(2):
            assert np.asarray(x * number).tobytes() == np.float64(number).tobytes()
    for number in 0.0, -0.0, 1.0, 1, True, 37, 2**63:  # 37 is the byte of "%".
        expected = np.asarray(tensord.asarray([number]))
        assert np.asarray(tensord.full(1, number)).tobytes() == expected.tobytes()
    assert_same(x * [0.1], [0.1])


def test_complex_literals_keep_their_exact_value():
    x = tensord.zeros(1, dtype=tensord.complex128)
    for number in 0j, complex(0.0, -0.0), complex(-0.0, 0.1), complex(np.inf, 2**-1074):
        x[0] = number
        for made in x, tensord.full(1, number, dtype=x.dtype):
            assert np.asarray(made).tobytes() == np.complex128(number).tobytes()


def test_complex_numbers_take_the_precision_of_the_sessions_floats(daemon):
    with connect(daemon, dtype="float64"):
        assert_same(tensord.full(1, 0.1j), [0.1j])
        assert_same(tensord.add(0.1j, 1), 1 + 0.1j)
        assert_same(tensord.where(tensord.asarray([True]), 0.1, 1j), [0.1 + 0j])


def test_attributes_that_python_finds_equal_are_told_apart():
    x = tensord.ones((2, 2))
    tensord.sum(x, axis=1)
    with pytest.raises(TypeError, match="axis"):
        tensord.sum(x, axis=1.0)


def test_copies_are_independent():
    x = tensord.asarray([1, 2])
    copies = [copy.copy(x), copy.deepcopy(x), +x, tensord.copy(x), tensord.astype(x, x.dtype)]
    copies += [tensord.asarray(x, copy=True), tensord.reshape(x, 2, copy=True)]
    assert tensord.asarray(x) is x
    assert tensord.astype(x, np.int64, copy=False) is x
    x[0] = 5
    for duplicate in copies:
        assert_same(duplicate, [1, 2])


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.zeros(3, dtype=xp.int8),
        lambda xp, x: xp.ones((2, 3), dtype=np.float64),
        lambda xp, x: xp.full([2], 7),
        lambda xp, x: xp.arange(5),
        lambda xp, x: xp.arange(2, 11, 3, dtype=xp.uint8),
        lambda xp, x: xp.concat([x, x[:1]]),
        lambda xp, x: xp.concat((x, GRID), axis=-1),
        lambda xp, x: xp.concat([x, x.T], axis=None),
        lambda xp, x: xp.permute_dims(x, (1, 0)),
        lambda xp, x: xp.transpose(x),
        lambda xp, x: xp.reshape(x, (2, -1, 3)).mT,
        lambda xp, x: xp.broadcast_to(x[1], (2, 6)),
        lambda xp, x: xp.flip(x),
        lambda xp, x: xp.flip(x, axis=-1),
        lambda xp, x: xp.astype(x, xp.int16),
        lambda xp, x: xp.take(x, [[0, -1]], axis=1),
        lambda xp, x: xp.take(x, [7]),
        lambda xp, x: xp.take(x, [], axis=0),
        lambda xp, x: xp.sum(x, axis=(0,), keepdims=True),
        lambda xp, x: xp.var(x, axis=1, correction=1),
        lambda xp, x: xp.argmax(x),
        lambda xp, x: xp.where(x > 3, x, 0.5),
    ],
)
def test_functions_are_called_as_numpys_are(call):
    assert_same(call(tensord, tensord.asarray(GRID)), call(np, GRID))


def test_top_k_and_softmax():
    values, indices = tensord.top_k(tensord.asarray([[1, 9, 4], [7, 2, 8]]), 2)
    assert_same(values, [[9, 4], [8, 7]])
    assert_same(indices, [[1, 2], [2, 0]])
    expected = np.exp(GRID) / np.exp(GRID).sum(axis=0)
    np.testing.assert_allclose(np.asarray(tensord.nn.softmax(GRID, axis=0)), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("draw", "low", "high"),
    [
        (lambda **seed: tensord.random.uniform(2, 3, 500, **seed), 2, 3),
        (lambda **seed: tensord.random.normal((500,), loc=50, scale=2, **seed), 30, 70),
        (lambda **seed: tensord.random.integers((500,), 9, **seed), 0, 9),
        (lambda **seed: tensord.random.integers(-4, -1, 500, **seed), -4, -1),
    ],
)
def test_random_numbers_repeat_only_with_a_seed(draw, low, high):
    seeded = np.asarray(draw(seed=2**64 - 1))
    assert low <= seeded.min() < seeded.max() < high
    assert_same(draw(seed=2**64 - 1), seeded)
    assert not np.array_equal(np.asarray(draw()), np.asarray(draw()))


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp: xp.asarray([1700000001]) - [1700000000.5],
        lambda xp: xp.add(np.ones(1), [0.1]),
        lambda xp: xp.concat([np.ones(1), [0.1]]),
        lambda xp: xp.sum([0.1], dtype="f8"),
        lambda xp: xp.arange(np.float64(1.7e9), np.float64(1.7e9 + 3)),
        lambda xp: xp.full(3, np.float64(0.1)),
        lambda xp: xp.full(3, np.uint8(7)),
        lambda xp: xp.asarray([0, np.float64(1700000001.5)]),
    ],
)
def test_no_number_is_rounded_through_float32_on_its_way_in(compute):
    assert_same(compute(tensord), compute(np))


def test_large_integers_are_exact_or_refused():
    assert np.asarray(tensord.asarray([2**63 + 1, 1])).tolist() == [2**63 + 1, 1]
    with pytest.raises(tensord.IntegerOverflowError):
        tensord.asarray([2**63 + 1, -1])
    with pytest.raises(tensord.IntegerOverflowError):
        tensord.ones(1) * 10**400


def test_a_computed_integer_indexes_a_view():
    def write(xp):
        x = xp.zeros((3, 2), dtype="f4")
        one = xp.argmax(xp.asarray([0, 9]))
        x[one][0] = 5
        x[one + 1, one] = 7
        for k in xp.arange(2):
            row = x[k]
            row += 1
        return x

    assert_same(write(tensord), write(np))


def test_a_dtype_equals_its_other_spellings():
    dtype = tensord.zeros(1).dtype
    assert dtype == "float32" and dtype != "float64" and dtype != "nonsense"
    assert dtype in {np.dtype("f4")}
    assert np.zeros(1, dtype).dtype == np.float32


def test_membership_looks_at_every_element():
    x = tensord.asarray([[1, 2], [3, 4]])
    assert 3 in x and 5 not in x


def test_none_is_no_axis_for_softmax():
    with pytest.raises(tensord.InvalidTypeError, match="axis"):
        tensord.nn.softmax(tensord.ones((2, 2)), axis=None)
