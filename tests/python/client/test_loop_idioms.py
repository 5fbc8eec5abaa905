"""Loops that the daemon replaces, against the same loops in NumPy and on a daemon that does not."""

import functools
import math
import operator
import random
import types

import numpy as np
import pytest
from client_helpers import assert_same, connect

import tensord

pytestmark = pytest.mark.usefixtures("session")

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.ne]
SIZE = 300


class TooLong(Exception):
    pass


def numpy_while(cond, body, state):
    for _ in range(1500):
        if not cond(state):
            return state
        state = body(state)
    raise TooLong


def numpy_scan(body, state, xs, reverse=False):
    ys = []
    for x in xs[::-1] if reverse else xs:
        state, y = body(state, x)
        ys.append(y)
    return state, np.array(ys[::-1] if reverse else ys)


# What a case uses of tensord, in NumPy.
MODEL = types.SimpleNamespace(
    asarray=lambda x: np.array(x)[()],
    where=lambda *operands: np.where(*operands)[()],
    minimum=np.minimum,
    maximum=np.maximum,
    loop=lambda n, body, state: functools.reduce(lambda s, _: body(s), range(n), state),
    while_loop=numpy_while,
    scan=numpy_scan,
)


@pytest.fixture(scope="module")
def plain_daemon(launch):
    with launch("--no-optimize") as started:
        yield started


def leaves(tree):
    return [leaf for part in tree for leaf in leaves(part)] if type(tree) is tuple else [tree]


def outcome(xp, case, arrays):
    """The results of `case(xp, *arrays)` and then the arrays, or IndexError and the arrays."""
    own = [xp.asarray(x) for x in arrays]
    try:
        with np.errstate(over="ignore"):
            results = leaves(case(xp, *own))
        if xp is tensord:
            tensord.eval(*results, *own)
    except IndexError:
        results, own = [IndexError], own if xp is tensord else arrays
    return [x if x is IndexError else np.asarray(x) for x in (*results, *own)]


def check(session, case, arrays, note=""):
    """Gives by how much the case moves the session's counters."""
    expected, before = outcome(MODEL, case, arrays), session.stats()
    actual = outcome(tensord, case, arrays)
    assert len(actual) == len(expected), note
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True, err_msg=str(note))
    return session.stats() - before


def texts():
    """Two strings that first differ at 150, and end at 200."""
    x = np.random.default_rng(0).integers(1, 256, SIZE).astype(np.uint8)
    x[200] = 0
    y = x.copy()
    y[150] ^= 0x80
    return x, y


def for_range(xp, start, stop, step, statement):
    def body(i):
        statement(i)
        return i + step

    return xp.while_loop(lambda i: i < stop if step > 0 else i > stop, body, start)


def assigning(target, source, start=0, stop=200, step=1):
    """`x[target(i)] = source(i, x, y)`."""

    def case(xp, x, y):
        return for_range(xp, start, stop, step, lambda i: x.__setitem__(target(i), source(i, x, y)))

    return case


def fill_a_fixed_count(xp, x, y):
    def body(i):
        x[i] = y[3]
        i += 1
        return i

    return xp.loop(250, body, xp.asarray(np.int32(7)))


def copy_as_a_value(xp, x, y):
    def body(state):
        i, j, old = state
        new = old.copy()
        new[i] = y[j]
        return i + 1, j - 2, new

    return xp.while_loop(lambda s: s[0] != 120, body, (20, 299, x))


def copy_between_views(xp, x, y):
    target, source = x[40:], x[:250:2]
    return for_range(xp, 0, 20, 1, lambda i: target.__setitem__(i, source[i]))


def fill_a_column(xp, x, y):
    matrix = x.reshape(100, 3)
    return for_range(xp, 0, 100, 1, lambda i: matrix.__setitem__((i, 2), matrix[i, 0]))


def fill_each_row(xp, x, y):
    matrix = x.reshape(2, 150)

    def fill(row):
        for_range(xp, 0, 140, 1, lambda column: matrix.__setitem__((row, column), y[row]))

    return for_range(xp, 0, 2, 1, fill)


def swap(xp, x, y):
    def statement(i):
        x[i], y[i + 50] = y[i + 50], x[i]

    return for_range(xp, 0, 200, 1, statement)


def strlen(xp, x, y):
    return xp.while_loop(lambda i: x[i] != 0, lambda i: i + 1, 3)


def strcpy(xp, x, y):
    def body(state):
        i, c = state
        y[i + 9] = c
        return i + 1, x[i + 1]

    return xp.while_loop(lambda s: s[1] != 0, body, (0, x[0]))


def change_a_string(xp, x, y):
    def body(i):
        x[i] ^= 32
        return i + 1

    return xp.while_loop(lambda i: x[i] != 0, body, 0)


def strcmp(xp, x, y):
    i = xp.while_loop(lambda i: (x[i] == y[i]) & (x[i] != 0), lambda i: i + 1, 0)
    return i, x[i].astype(np.int32) - y[i]


def memcmp_with_a_flag(xp, x, y):
    def body(state):
        i, same = state
        return i + 1, same & (x[i] == y[i])

    return xp.while_loop(lambda s: s[1] & (s[0] < 280), body, (0, True))


def memcmp_with_a_difference(xp, x, y):
    def body(state):
        i = state[0]
        return i + 1, x[i].astype(np.int32) - y[i]

    return xp.while_loop(lambda s: (s[0] < 100) & (s[1] == 0), body, (0, np.int32(0)))


def statistics(xp, x, y):
    def body(state):
        i, total, wide, least, most, count, seen = state
        return (
            i + 1,
            total - x[i],
            x[i].astype(np.int64) * y[i] + wide,
            xp.minimum(least, x[i]),
            xp.maximum(y[i], most),
            xp.where(x[i] > 99, count + 1, count),
            seen | (x[i] == 0),
        )

    return xp.loop(190, body, (0, np.uint8(1), np.int64(5), x[0], np.uint8(0), np.int16(0), False))


def sum_up_to_a_limit(xp, x, y):
    def body(state):
        return state[0] + 1, state[1] + x[state[0]]

    return xp.while_loop(lambda s: s[1] < 20_000, body, (0, np.int32(0)))


def running_sums(xp, x, y):
    return xp.scan(lambda total, one: (total + one, total), np.uint32(0), x, reverse=True)


IDIOMS = {
    "fill": assigning(lambda i: i, lambda i, x, y: 7),
    "fill down": assigning(lambda i: i - 1, lambda i, x, y: 7, 300, 0, -1),
    "fill every third": assigning(lambda i: i, lambda i, x, y: 7, 2, 300, 3),
    "fill from the end": assigning(lambda i: -i, lambda i, x, y: 7, 1),
    "fill across zero": assigning(lambda i: i, lambda i, x, y: y[i], -3, 250),
    "fill a ring": assigning(lambda i: i % 250, lambda i, x, y: y[i % 250], 100, 700),
    "fill by windows": assigning(lambda i: slice(i, i + 1), lambda i, x, y: 7),
    "copy": assigning(lambda i: i + 5, lambda i, x, y: y[i + 60]),
    "copy reversed": assigning(lambda i: 299 - i, lambda i, x, y: y[i]),
    "move down": assigning(lambda i: i, lambda i, x, y: x[i + 3]),
    "move up": assigning(lambda i: i + 3, lambda i, x, y: x[i], 200, -1, -1),
    "repeat one": assigning(lambda i: i + 1, lambda i, x, y: x[i]),
    "repeat a pattern": assigning(lambda i: i + 7, lambda i, x, y: x[i]),
    "repeat a pattern down": assigning(lambda i: i, lambda i, x, y: x[i + 6], 290, 0, -2),
    "repeat the first": assigning(lambda i: i, lambda i, x, y: x[0], 1),
    "mirror": assigning(lambda i: 299 - i, lambda i, x, y: x[i], 0, 150),
    "feed back from afar": assigning(lambda i: i + 90, lambda i, x, y: x[i] * 3 + 1),
    "map": assigning(lambda i: i, lambda i, x, y: x[i] * y[i + 1] + 1),
    **{
        case.__name__.replace("_", " "): case
        for case in (
            *(fill_a_fixed_count, copy_as_a_value, copy_between_views, fill_a_column),
            *(fill_each_row, swap, strlen, strcpy, change_a_string, strcmp, memcmp_with_a_flag),
            *(memcmp_with_a_difference, statistics, sum_up_to_a_limit, running_sums),
        )
    },
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_is_replaced(session, name):
    counts = check(session, IDIOMS[name], texts())
    assert counts["loops_replaced"] == (2 if name == "fill each row" else 1)
    assert counts["kernel_launches"] < 40


def test_an_unoptimized_loop_runs_every_iteration(plain_daemon):
    with connect(plain_daemon) as plain:
        counts = check(plain, IDIOMS["fill"], texts())
        assert counts["loops_replaced"] == 0 and counts["kernel_launches"] > 200
        assert "replaced" not in tensord.explain(tensord.loop(99, lambda i: i + 1, 0))


def random_counters(draw):
    """A loop of counters that wrap, with a condition on one or two of them."""
    dtype, wide = draw.choice(INTEGERS), draw.choice(INTEGERS)
    limits = np.iinfo(dtype)

    def wrapped(number):
        return np.array(number % 2**64, np.uint64).astype(dtype)[()]

    edge = draw.choice([0, limits.min, limits.max, draw.randint(limits.min, limits.max)])
    step = draw.choice([1, -1, 2, -3, 4, 7, draw.randint(limits.min, limits.max)])
    start = edge - step * draw.randrange(100)
    stop = start + step * draw.randrange(200) + draw.choice([0, 0, 1, -1])
    numbers = [wrapped(one) for one in (start, step, stop, draw.choice([0, 0, 0, 1, -2]))]
    compare, widens, count = draw.choice(COMPARISONS), draw.random() < 0.3, draw.randrange(300)
    form = draw.choice(["count", "while", "while", "both", "either"])

    def case(xp, *arrays):
        def body(state):
            i, end, j, total, cubes, _ = state
            return i + arrays[1], end + numbers[3], j + 1, total - i.astype(wide), cubes + i * i, -i

        def cond(state):
            i, end, j = state[:3]
            test = compare(i.astype(wide), end.astype(wide)) if widens else compare(i, end)
            return {"both": test & (j < count), "either": test | ~(j >= count)}.get(form, test)

        state = arrays[0], arrays[2], 0, wide(0), dtype(1), dtype(0)
        return xp.loop(count, body, state) if form == "count" else xp.while_loop(cond, body, state)

    return case, numbers[:3]


def random_accesses(draw):
    """A loop that reads, writes and sums at indices that may overlap or leave their arrays."""
    dtype, counter = draw.choice([*INTEGERS, np.float32]), draw.choice(INTEGERS[1:])
    step, count = draw.choice([1, 1, 1, -1, -1, 2, -3]), draw.choice([0, 1, 15, 16, 40, 70, 95])
    start = draw.randrange(-20 if np.iinfo(counter).min else 0, 60) + max(0, -step * count)
    rng = np.random.default_rng(draw.getrandbits(32))
    arrays = [rng.integers(0, 60, SIZE).astype(dtype) for _ in range(2)]

    def place():
        factor = draw.choice([1, 1, 1, 1, 1, 1, -1, 2, 0])
        offset = draw.choice([0, 0, 1, 2, 5, 20, 33, 150, 240])
        return lambda i: i if (factor, offset) == (1, 0) else i.astype(np.int64) * factor + offset

    def load():
        which, at = draw.randrange(2), place()
        return lambda own, i: own[which][at(i)]

    first, second, tested, target = load(), load(), load(), place()
    kind = draw.choice(["fill", "copy", "copy", "map", "total", "last", "none"])
    form = draw.choice(["count", "bound", "search"])
    stop = np.array(start + step * count).astype(counter)[()]

    def case(xp, *own):
        def body(state):
            i, total, last = state
            one = first(own, i)
            stored = {"fill": 9, "copy": one, "total": total.astype(dtype), "last": last}
            if kind != "none":
                own[0][target(i)] = one + second(own, i) if kind == "map" else stored[kind]
            following = i + step if step > 0 else i - -step
            return following, total + one.astype(np.int16), one

        def cond(state):
            bounded = state[0] != stop
            return bounded if form == "bound" else bounded & (tested(own, state[0]) != 0)

        state = xp.asarray(counter(start % 256 if counter is np.uint8 else start))
        state = state, np.int16(0), dtype(0)
        return xp.loop(count, body, state) if form == "count" else xp.while_loop(cond, body, state)

    return case, arrays


@pytest.mark.parametrize("seeds", [80, pytest.param(5000, marks=pytest.mark.long)])
@pytest.mark.parametrize("generate", [random_counters, random_accesses])
def test_random_loops_give_what_plain_ones_do(session, plain_daemon, generate, seeds):
    replaced = 0
    for seed in range(seeds):
        case, arrays = generate(random.Random(seed))
        try:
            replaced += check(session, case, arrays, seed)["loops_replaced"]
        except TooLong:
            continue
        if seed % 4 == 0:
            with connect(plain_daemon) as plain:
                check(plain, case, arrays, seed)
    assert replaced > seeds / 5


def test_counters_have_a_closed_form(session):
    n = 10**12

    def body(state):
        left, i, total, squares, narrow = state
        return left - 1, i + 1, total + i, squares + i * i, narrow + 3

    def wrapped(number):
        return np.uint64(number % 2**64).astype(np.int64)

    state = tensord.while_loop(lambda s: s[0] > 0, body, (n, 0, 0, 0, np.uint8(1)))
    expected = 0, n, math.comb(n, 2), (n - 1) * n * (2 * n - 1) // 6
    for actual, number in zip(state, expected, strict=False):
        assert_same(actual, wrapped(number))
    assert_same(state[4], np.uint8((1 + 3 * n) % 256))
    assert session.stats()["loops_replaced"] == 1


def test_a_closed_form_reaches_the_ends_of_64_bits():
    def steps(cond, step, start):
        last, count = tensord.while_loop(
            lambda s: cond(s[0]), lambda s: (step(s[0]), s[1] + 1), (start, np.uint64(0))
        )
        return int(last), int(count)

    assert steps(lambda i: i > 0, lambda i: i - 1, np.uint64(2**64 - 1)) == (0, 2**64 - 1)
    assert steps(lambda i: i > 0, lambda i: i + 1, 1) == (-(2**63), 2**63 - 1)
    assert steps(lambda i: i != 1, lambda i: i + 3, 0) == (1, pow(3, -1, 2**64))
    assert int(tensord.loop(2**63 - 1, lambda i: i - 1, 0)) == 1 - 2**63


def test_a_traced_count_has_a_closed_form():
    tripled = tensord.compile(lambda n: tensord.loop(n, lambda total: total + 3, 0))
    assert [int(tripled(tensord.asarray(n))) for n in (10**15, 5, -1)] == [3 * 10**15, 15, 0]


@pytest.mark.parametrize(
    ("cond", "step", "start"),
    [
        (lambda i: i != 101, 2, 0),
        (lambda i: i < 5, 0, 0),
        (lambda i: i >= 0, 1, np.uint64(9)),
        (lambda i: i < 255, 2, np.uint8(0)),
        (lambda i: True, 1, 0),
    ],
)
def test_an_endless_loop_is_left_to_its_timeout(session, cond, step, start):
    with pytest.raises(tensord.DeadlineExceededError):
        int(tensord.while_loop(cond, lambda i: i + step, start, timeout=0.02))
    assert session.stats()["loops_replaced"] == 0


@pytest.mark.parametrize("cond", [lambda i: i % 2 < 2, lambda i: i.astype(np.int64) < 2**40])
def test_a_loop_that_leaps_for_ever_stops_too(cond):
    with pytest.raises(tensord.DeadlineExceededError):
        int(tensord.while_loop(cond, lambda i: i + 1, np.int32(0), timeout=0.02))


@pytest.mark.parametrize("size", [2**14 - 1, 2**14, 2**14 + 1, 2**14 + 2, 3_000_000])
def test_a_search_costs_a_few_launches_at_any_length(session, size):
    x = tensord.ones(4_000_000, dtype=tensord.uint8)
    x[size] = 0
    assert int(tensord.while_loop(lambda i: x[i] != 0, lambda i: i + 1, 0)) == size
    assert session.stats()["kernel_launches"] < 15


def test_a_long_sum_of_no_array_goes_in_pieces():
    n = 9_000_001
    _, total = tensord.loop(n, lambda s: (s[0] + 1, s[1] + (s[0] & 7)), (0, 0))
    assert int(total) == n // 8 * 28


@pytest.mark.parametrize(
    "case",
    [
        assigning(lambda i: i, lambda i, x, y: 7, 0, 301),
        assigning(lambda i: i, lambda i, x, y: y[i + 101]),
        assigning(lambda i: i, lambda i, x, y: 7, 5, -302, -1),
        assigning(lambda i: i, lambda i, x, y: y[y[0].astype(np.int64) + 300]),
        lambda xp, x, y: xp.while_loop(lambda i: x[i] != 0, lambda i: i + 1, 201),
    ],
)
def test_an_index_out_of_range_fails_the_loop_and_loses_nothing(session, case):
    assert outcome(MODEL, case, texts())[0] is IndexError
    check(session, case, texts())


def test_a_fill_needs_no_second_buffer(start_daemon):
    with connect(start_daemon("--host-memory", "24MiB")):
        x = tensord.zeros(16 << 20, dtype=tensord.uint8)
        tensord.eval(x)
        for_range(tensord, 1, x.size, 1, lambda i: x.__setitem__(i, 3))
        assert (int(x[0]), int(x[1]), int(x[-1])) == (0, 3, 3)


def test_a_leap_that_has_no_room_leaves_the_loop_to_run(start_daemon):
    """The running sums would take eight bytes for each byte."""
    with connect(start_daemon("--host-memory", "1MiB")) as small:
        x = tensord.ones(140_000, dtype=tensord.uint8)

        def body(state):
            i, total = state
            x[i] = total
            return i + 1, total + x[i + 1]

        tensord.loop(x.size - 1, body, (0, np.uint8(0)))
        assert_same(x[:-1], np.arange(x.size - 1).astype(np.uint8))
        assert small.stats()["kernel_launches"] > x.size


def test_another_holder_keeps_the_old_elements():
    x = tensord.arange(100)
    _, filled = tensord.loop(
        100, lambda s: (s[0] + 1, tensord.scatter(s[1], x[99 - s[0]], s[0])), (0, x)
    )
    assert_same(filled, np.arange(100)[::-1])
    assert_same(x, np.arange(100))


def test_a_gradient_passes_through_a_replaced_loop(session):
    weights = np.arange(60, dtype=np.float32)

    def repeated(x):
        x = x.copy()

        def body(i):
            x[i + 3] = x[i]
            return i + 1

        tensord.loop(57, body, 0)
        return (x * weights).sum()

    def squares(x):
        return (tensord.scan(lambda _, one: (None, one * one), None, x)[1] * weights).sum()

    x = np.linspace(1, 60, 60, dtype=np.float32)
    assert_same(tensord.grad(repeated)(x), np.pad(weights.reshape(-1, 3).sum(0), (0, 57)))
    assert_same(tensord.grad(squares)(x), 2 * x * weights)
    assert session.stats()["loops_replaced"] > 0


@pytest.mark.parametrize(
    "body",
    [
        lambda s, x: (s[0] + 1, s[1] + x[s[0]].astype(np.float32) / 3),
        lambda s, x: (s[0] + 1, s[1] * 3 + 1),
        lambda s, x: (x[s[0]].astype(np.int64), s[1]),
        lambda s, x: (s[0] + s[1].astype(np.int64), (s[1] + s[0]).astype(np.float32) * 0),
    ],
)
def test_any_other_loop_runs_as_it_is(session, body):
    def case(xp, x, y):
        return xp.loop(50, lambda state: body(state, x), (np.int64(0), np.float32(1)))

    assert check(session, case, texts())["loops_replaced"] == 0


def test_explain_says_what_replaces_a_loop():
    x, y = map(tensord.asarray, texts())
    assert "is replaced by a closed form and a search" in tensord.explain(strlen(tensord, x, y))
    assert "is replaced by a copy and a closed form" in tensord.explain(
        IDIOMS["copy"](tensord, x, y)
    )
