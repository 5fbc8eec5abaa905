"""The byte ops, against the C library and NumPy."""

import ctypes
import itertools
import math

import numpy as np
import pytest
from daemon.wire import MIB

import tensord
from tensord import mem

from .numerics import DTYPES, FLOATS, assert_matches

WRITERS = ["memset", "memcpy", "memmove"]
REDUCERS = ["array_sum", "array_min", "array_max"]
COVERS = [*WRITERS, "strlen", "strcmp", "memcmp", *REDUCERS]
TERMS = [dtype for dtype in DTYPES if dtype.kind in "iu" or dtype in FLOATS]
# Past each size at which a GPU divides a range further. MANY_TASKS is that for the CPU.
MANY_WARPS = 70_000
MANY_TASKS = 20 * MIB
SIZES = [1000, MANY_WARPS, pytest.param(MANY_TASKS, marks=pytest.mark.large)]

libc = ctypes.CDLL(None)
libc.strlen.restype = ctypes.c_size_t


def at(x, offset):
    return ctypes.c_void_p(x.ctypes.data + int(offset))


def letters(size, seed=0):
    """With no zero."""
    return np.random.default_rng(seed).integers(1, 256, size, np.uint8)


def c_write(name, dst, offsets, second, *amounts):
    """One range after another, each from the source as it was."""
    result = dst.copy()
    if name == "memset":
        for offset, value, n in np.broadcast(offsets, second, *amounts):
            libc.memset(at(result, offset), int(value), ctypes.c_size_t(n))
    else:
        for offset, source, n in np.broadcast(offsets, *amounts):
            libc.memmove(at(result, offset), at(second, source), ctypes.c_size_t(n))
    return result


def c_compare(a, a_offsets, b, b_offsets, lengths=None):
    """C promises only the sign."""
    pairs = np.broadcast(a_offsets, b_offsets, -1 if lengths is None else lengths)
    differences = []
    for i, j, n in pairs:
        if n < 0:
            sign = libc.strcmp(at(a, i), at(b, j))
            n = min(libc.strlen(at(a, i)), libc.strlen(at(b, j))) + 1
        else:
            sign = libc.memcmp(at(a, i), at(b, j), ctypes.c_size_t(n))
        first = np.argmax(a[i : i + n] != b[j : j + n]) if sign else 0
        differences.append(int(a[i + first]) - int(b[j + first]) if sign else 0)
        assert np.sign(differences[-1]) == np.sign(sign)
    return np.reshape(np.array(differences, np.int32), pairs.shape)


def check(result, expected):
    expected = np.asarray(expected)
    assert str(result.dtype) == str(expected.dtype)
    assert_matches(np.asarray(result).astype(expected.dtype), expected)


@pytest.mark.sanitize
@pytest.mark.parametrize("size", SIZES)
def test_one_range_at_any_alignment(sdk, size):
    rng = np.random.default_rng(size)
    expected, source = letters(size), letters(size + 5, 1)
    buf, src = tensord.asarray(expected), tensord.asarray(source)
    for turn, n in enumerate([size, size - 37, size // 2, 33, 1, 0]):
        offset, other = rng.integers(0, size - n + 1, 2).tolist()
        length = tensord.asarray(n) if turn % 2 else n
        held = buf if turn < 3 else None  # It cannot be written in place.
        buf = mem.memcpy(buf, offset, src, other, length)
        expected = c_write("memcpy", expected, offset, source, other, n)
        buf = mem.memset(buf, other, 200 + turn, n * 7 // 8)
        expected = c_write("memset", expected, other, 200 + turn, n * 7 // 8)
        check(buf, expected)
        del held


@pytest.mark.sanitize
@pytest.mark.parametrize("size", SIZES)
def test_a_move_onto_its_own_source(sdk, size):
    expected = letters(size)
    buf = tensord.asarray(expected)
    for distance in [0, 1, 16, 4095, 4097, 9001, 40_001, size // 3, size // 2 + 9]:
        for to, source in [(3, 3 + distance), (3 + distance, 3)][: 2 * (distance < size - 8)]:
            n = size - distance - 8
            expected = c_write("memmove", expected, to, expected, source, n)
            check(mem.memmove(buf, to, buf, source, n), expected)
            buf = mem.memmove(buf, to, buf, source, n)
            check(buf, expected)


@pytest.mark.sanitize
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("shuffled", [False, True])
def test_of_many_ranges_the_last_wins(sdk, size, shuffled):
    rng = np.random.default_rng(size)
    offsets = np.sort(rng.integers(0, size + 1, 70))
    lengths = rng.integers(0, np.diff(offsets, append=size) + 1)
    if shuffled:
        offsets = rng.permutation(offsets)
        lengths = np.minimum(3 * lengths, size - offsets)
    sources, values = rng.integers(0, size - lengths + 1), letters(70)
    old, other = letters(size), letters(size, 1)
    buf = tensord.asarray(old)
    check(
        mem.memset(buf, offsets, values, lengths), c_write("memset", old, offsets, values, lengths)
    )
    for src, host in [(other, other), (buf, old)]:
        result = mem.memmove(buf, offsets, src, sources, lengths)
        check(result, c_write("memmove", old, offsets, host, sources, lengths))
    check(buf, old)
    buf = mem.memset(buf, offsets, values, lengths)
    check(buf, c_write("memset", old, offsets, values, lengths))


@pytest.mark.sanitize
@pytest.mark.parametrize("size", SIZES)
def test_strings_of_any_length(sdk, size):
    a = letters(size)
    ends = [0, 2, 18, 60, size // 16, size // 15, size - 9]
    a[ends] = 0
    b = np.concatenate([letters(3), a])
    b[3 + size * 3 // 4] ^= 0x80 if a[size * 3 // 4] != 0x80 else 1
    offsets = np.array([0, 1, 3, 4, 19, 61, size // 16 + 1, size // 15 + 1, size // 2, size - 9])
    lengths = [libc.strlen(at(a, offset)) for offset in offsets]
    x, y = tensord.asarray(a), tensord.asarray(b)
    check(mem.strlen(x, offsets), np.int64(lengths))
    for i, j in [(offsets, offsets + 3), (offsets[:, None], offsets[::4] + 3), (size // 2, 4)]:
        pairs = [np.array(one) for one in np.broadcast_arrays(i, j)]
        check(mem.strcmp(x, pairs[0], y, pairs[1]), c_compare(a, i, b, j))
    for start in (size // 15 + 1, size * 3 // 4 + 1):
        check(mem.strlen(x, start), np.int64(size - 9 - start))
        check(mem.strcmp(y, start + 3, x, start), c_compare(b, start + 3, a, start))
    counts = np.array([0, 1, size * 3 // 4, size * 3 // 4 + 1, size])
    check(mem.memcmp(x, 0, y, 3, counts), c_compare(a, 0, b, 3, counts))


def test_a_string_ends_at_any_place_in_a_vector(sdk):
    lengths = np.arange(700)
    text = letters(lengths.sum() + len(lengths))
    ends = np.cumsum(lengths + 1) - 1
    text[ends] = 0
    other = text.copy()
    other[ends[1:] - 1] //= 2
    starts = ends - lengths
    check(mem.strlen(text, starts), lengths)
    check(mem.strcmp(text, starts, other, starts), c_compare(text, starts, other, starts))
    check(
        mem.memcmp(other, starts, text, starts, lengths),
        c_compare(other, starts, text, starts, lengths),
    )


def check_reduction(name, dtype, size):
    rng = np.random.default_rng(size)
    most = (size - 5) // dtype.itemsize
    # Whole numbers add up exactly in any order.
    terms = rng.integers(-3, 4, most).astype(dtype) if dtype in FLOATS else None
    data = letters(size)
    if terms is not None:
        terms[rng.integers(0, most, 2)] = -9, 9
        data[3 : 3 + terms.nbytes] = terms.view(np.uint8)
    terms = data[3 : 3 + most * dtype.itemsize].view(dtype)

    def expected(first, count):
        part = terms[first : first + count]
        if name != "array_sum":
            return getattr(np, name[-3:])(part)
        return dtype.type(part.sum(dtype=float)) if dtype in FLOATS else part.sum()

    buf, reduce = tensord.asarray(data), getattr(mem, name)
    check(reduce(buf, 3, most, dtype), expected(0, most))
    firsts = rng.integers(0, most, 40)
    counts = np.minimum(
        rng.choice([1, 2, 17, 1500, most], 40, p=[0.3, 0.3, 0.2, 0.17, 0.03]), most - firsts
    )
    many = reduce(buf, 3 + firsts * dtype.itemsize, counts, dtype)
    check(many, list(map(expected, firsts, counts)))


@pytest.mark.sanitize
@pytest.mark.parametrize("size", SIZES)
def test_unaligned_numbers(sdk, size):
    check_reduction("array_sum", np.dtype("int16"), size)
    check_reduction("array_min", np.dtype("float32"), size)


@pytest.mark.parametrize("dtype", TERMS, ids=str)
@pytest.mark.parametrize("name", REDUCERS)
def test_numbers_of_every_dtype(client, sdk, name, dtype):
    check_reduction(name, dtype, MANY_WARPS if client.is_emulated else MIB)


def test_sums_are_wide_and_nan_wins(sdk):
    tenths = np.full(20_000, 0.1, np.float32)
    total = mem.array_sum(tenths.view(np.uint8), 0, len(tenths), "float32")
    check(total, np.float32(tenths.sum(dtype=float)))
    cancelling = np.array([1e100, 1.0, -1e100] * 50)
    check(mem.array_sum(cancelling.view(np.uint8), 0, 150, "float64"), math.fsum(cancelling))
    check(mem.array_sum(b"", 0, 0, "float32"), np.float32(0))
    tenths[12_345] = np.nan
    for reduce in (mem.array_min, mem.array_max):
        check(reduce(tenths.view(np.uint8), 0, [12_345, 12_346], "f"), np.float32([0.1, np.nan]))


SIZE = 64
HUGE = 2**63 - 1
OUTSIDE = "is not inside {}, which has 64 bytes"
# Each takes the buffer, and what makes an amount of a number.
BAD_CALLS = [
    (
        lambda x, n: mem.memset(x, n(60), 1, n(5)),
        IndexError,
        "of 5 bytes at offset 60 " + OUTSIDE.format("buf"),
    ),
    (lambda x, n: mem.memset(x, n(-1), 1, n(2)), IndexError, "of 2 bytes at offset -1 "),
    (lambda x, n: mem.memset(x, n(65), 1, n(0)), IndexError, "of 0 bytes at offset 65 "),
    (lambda x, n: mem.memset(x, n(8), 1, n(-3)), IndexError, "of -3 bytes at offset 8 "),
    (lambda x, n: mem.memset(x, n(8), 1, n(2**40)), IndexError, f"of {2**40} bytes"),
    (lambda x, n: mem.memset(x, n(8), 1, n(HUGE)), IndexError, r"of \d{18}"),
    (lambda x, n: mem.memset(x, n(HUGE), 1, n(2)), IndexError, r"at offset \d{18}"),
    (lambda x, n: mem.memset(x, n(-HUGE - 1), 1, n(2)), IndexError, r"at offset -\d{18}"),
    (lambda x, n: mem.memset(x, [0, 63, 8], 1, n(2)), IndexError, "of 2 bytes at offset 63 "),
    (lambda x, n: mem.memmove(x, n(0), x, n(1), n(64)), IndexError, OUTSIDE.format("src")),
    (lambda x, n: mem.memcpy(x, n(1), bytes(99), n(0), n(64)), IndexError, OUTSIDE.format("dst")),
    (lambda x, n: mem.memcpy(x, n(0), b"", n(0), n(1)), IndexError, "src, which has 0 bytes"),
    (lambda x, n: mem.memcpy(x, n(0), x, n(9), n(10)), ValueError, "of 10 bytes start 9 apart"),
    (lambda x, n: mem.memcpy(x, n(7), x, n(7), n(1)), ValueError, "start 0 apart"),
    (lambda x, n: mem.strlen(x, n(11)), ValueError, "at offset 11 has no terminator in buf"),
    (lambda x, n: mem.strlen(x, n(64)), ValueError, "at offset 64 has no terminator"),
    (lambda x, n: mem.strlen(x, n(65)), IndexError, "string at offset 65 " + OUTSIDE.format("buf")),
    (lambda x, n: mem.strlen(x, [0, 12, 3]), ValueError, "at offset 12 has no terminator"),
    (lambda x, n: mem.strcmp(x, n(20), x, n(20)), ValueError, "at offset 20 has no terminator"),
    (lambda x, n: mem.strcmp(x, n(0), x, n(20)), ValueError, "20 has no terminator in b"),
    (lambda x, n: mem.strcmp(b"", n(0), x, n(0)), ValueError, "0 has no terminator in a"),
    (lambda x, n: mem.memcmp(x, n(0), x, n(1), n(64)), IndexError, OUTSIDE.format("b")),
    (
        lambda x, n: mem.array_sum(x, n(1), n(32), "int16"),
        IndexError,
        "of 32 int16 elements at offset 1 ",
    ),
    (lambda x, n: mem.array_sum(x, n(0), n(2**63 - 2), "int16"), IndexError, r"of \d{18}"),
    (lambda x, n: mem.array_min(x, n(4), n(0), "float32"), ValueError, "has no minimum"),
]


@pytest.mark.sanitize
@pytest.mark.parametrize("amount", [int, tensord.asarray], ids=["numbers", "tensors"])
def test_bad_ranges_are_refused_and_change_nothing(sdk, amount):
    data = letters(SIZE)
    data[10] = 0
    buf = tensord.asarray(data)
    for call, error, words in BAD_CALLS:
        with pytest.raises(error, match=words):
            tensord.eval(call(buf, amount))
    check(buf, data)


@pytest.mark.sanitize
def test_a_write_in_place_that_fails_keeps_the_old_bytes(sdk):
    data = letters(MANY_WARPS)
    buf = tensord.asarray(data)
    tensord.eval(buf)
    for offsets in (len(data) - 9, np.array(len(data) - 9), np.array([0, 500, len(data) - 9])):
        buf = mem.memset(buf, offsets, 0, 10)
        with pytest.raises(IndexError, match="keeps the old value"):
            tensord.eval(buf)
        check(buf, data)
        beside = mem.memset(buf, offsets, 0, 10)
        with pytest.raises(IndexError, match="keeps the old value"):
            tensord.eval(beside)
        check(beside, data)
    buf = mem.memset(buf, 0, 0, mem.strlen(buf, 0))
    with pytest.raises(ValueError, match="no terminator"):
        tensord.eval(buf)
    check(buf, data)


def test_other_bad_calls(sdk):
    buf = tensord.zeros(SIZE, dtype="uint8")
    with pytest.raises(TypeError, match=r"buf must be a uint8 tensor, but got i32\[4\]|int32\[4\]"):
        mem.strlen(tensord.zeros(4, dtype="int32"), 0)
    with pytest.raises(TypeError, match="src must be a uint8 tensor"):
        mem.memcpy(buf, 0, tensord.zeros(4), 0, 1)
    with pytest.raises(TypeError, match="offset must be integer"):
        mem.strlen(buf, 1.0)
    with pytest.raises(TypeError, match="integer or floating, but got bool"):
        mem.array_sum(buf, 0, 1, "bool")
    with pytest.raises(OverflowError, match="256"):
        mem.memset(buf, 0, 256, 1)
    with pytest.raises(ValueError, match="broadcast"):
        mem.memset(buf, [0, 1], 1, [1, 2, 3])
    with pytest.raises(IndexError, match="not inside"):
        tensord.eval(mem.strlen(buf, np.array([2**64 - 1], np.uint64)))
    with pytest.raises(ValueError, match=f"add up to {300 << 16} bytes; the limit is {17 * MIB}"):
        tensord.eval(mem.memset(bytes(1 << 16), [0] * 300, 1, 1 << 16))


def test_buffers_of_any_shape_and_layout(sdk):
    data = letters((6, 8))
    data[:, 5] = 0
    x = tensord.asarray(data)
    for ours, right in [(x, data), (x.T, data.T), (x[::-1, 1::2], data[::-1, 1::2])]:
        right = np.ascontiguousarray(right)
        check(mem.memmove(ours, 2, ours, 0, 9), c_write("memmove", right, 2, right, 0, 9))
        check(mem.strlen(ours, 1), np.int64(libc.strlen(at(right, 1))))
    check(mem.strlen(x, np.int8([[0], [8]]) + np.uint8([0, 2])), np.int64([[5, 3], [5, 3]]))
    # Neither is the tensor that it is written to.
    flat = data.ravel()
    x = tensord.asarray(flat)
    check(mem.memcpy(x, 0, x.copy(), 1, 9), c_write("memmove", flat, 0, flat, 1, 9))
    x = mem.memmove(x, 3, x[1:], 0, 30)
    check(x, c_write("memmove", flat, 3, flat, 1, 30))
    check(mem.memset(tensord.zeros((), dtype="uint8"), 0, 7, 1), np.uint8(7))


@pytest.mark.sanitize
def test_no_ranges_of_no_bytes_launch_nothing(sdk):
    check(mem.memset(b"", np.zeros(0, int), 1, 0), letters(0))
    assert sdk.stats()["kernel_launches"] == 0


@pytest.mark.parametrize("flags", [(), ("--no-optimize",)], ids=["in place", "copied"])
def test_no_bytes_and_no_ranges(start_client, flags):
    daemon = start_client(*flags).daemon
    amounts = [0, np.array(0), np.zeros(3, int), np.zeros((0, 2), int)]
    with tensord.connect(daemon.address, token=daemon.token):
        for size, offset, n in itertools.product([0, 5, MANY_WARPS], amounts, amounts[:2]):
            data, zeros = letters(size), np.zeros(np.shape(offset), np.int32)
            buf = tensord.asarray(data)
            check(mem.memset(buf, offset, 1, n), data)
            check(mem.memset(buf, 0, np.uint8(offset), n), data)
            check(mem.memcpy(buf, offset, b"", 0, n), data)
            buf = mem.memmove(buf, size, buf, offset, n)
            check(buf, data)
            check(mem.memcmp(buf, offset, buf, size, n), zeros)
            check(mem.array_sum(buf, offset, n, "int16"), np.int64(zeros))
            if zeros.size == 0:
                check(mem.strlen(buf, offset), np.int64(zeros))
                check(mem.strcmp(buf, offset, buf, 0), zeros)
                check(mem.array_min(buf, offset, n, "float32"), np.float32(zeros))
        with pytest.raises(IndexError, match="which has 0 bytes"):
            tensord.eval(mem.memset(b"", 0, 1, tensord.asarray(1)))


@pytest.mark.sanitize
def test_a_moving_offset_costs_no_copy_no_plan_and_no_question(sdk):
    expected = letters(MANY_WARPS)
    buf = tensord.asarray(expected)
    tensord.eval(buf)
    for turn in range(12):
        if turn == 1:
            before = sdk.stats()
        offset = 1000 + 3**turn % 60_000
        buf = mem.memset(buf, offset, 0, 5)
        buf = mem.memmove(buf, offset + 1, buf, offset, 600 + turn)
        expected = c_write("memset", expected, offset, 0, 5)
        expected = c_write("memmove", expected, offset + 1, expected, offset, 600 + turn)
        assert int(mem.strlen(buf, offset - 7)) == libc.strlen(at(expected, offset - 7))
    stats = sdk.stats() - before
    assert (stats["round_trips"], stats["plan_cache_misses"]) == (11, 0)
    assert stats["allocated_bytes"] < 11 * len(expected) // 4
    check(buf, expected)


def test_a_loop_walks_the_strings(sdk):
    words = [b"one", b"", b"three", b"x" * 5000]
    text = tensord.asarray(np.frombuffer(b"\0".join([*words, b""]), np.uint8))

    def append(state):
        joined, end, start = state
        n = mem.strlen(text, start)
        return mem.memcpy(joined, end, text, start, n), end + n, start + n + 1

    zero = tensord.asarray(0)
    start = tensord.zeros(5008, dtype="uint8"), zero, zero
    joined, _, _ = tensord.while_loop(lambda state: state[2] < text.size, append, start)
    assert np.asarray(joined).tobytes() == b"".join(words)
    with pytest.raises(ValueError, match="at offset 5012 has no terminator"):
        tensord.eval(*tensord.while_loop(lambda state: state[2] <= text.size, append, start))


@pytest.mark.long
@pytest.mark.large
def test_ranges_past_two_gibibytes(sdk):
    size = 2**31 + 7
    buf = mem.memset(tensord.zeros(size, dtype="uint8"), 1, 2, size - 3)
    buf = mem.memmove(buf, 0, buf, 1, size - 1)
    assert int(mem.strlen(buf, 0)) == size - 3
    assert int(mem.array_sum(buf, 0, size, "uint8")) == 2 * (size - 3)
    assert int(mem.memcmp(buf, 0, buf, 1, size - 1)) == 2
    with pytest.raises(IndexError, match=f"at offset {size - 1} is not inside"):
        tensord.eval(mem.memset(buf, tensord.asarray(size - 1), 0, 2))
