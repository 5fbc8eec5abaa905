"""Which loops the daemon replaces, and at what cost. conformance/loops.py has the kinds of loop."""

import math
import operator
import random

import numpy as np
import pytest
from client_helpers import assert_same, connect
from conformance.loops import IDIOMS, SIZE, TooLong, check, for_range, strlen, texts

import tensord

pytestmark = pytest.mark.usefixtures("session")

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.ne]


@pytest.fixture(scope="module")
def plain_daemon(launch):
    with launch("--no-optimize") as started:
        yield started


def test_an_unoptimized_loop_runs_every_iteration(plain_daemon):
    with connect(plain_daemon) as plain:
        counts = check(plain, IDIOMS["fill"], texts())
        assert counts["loops_replaced"] == 0 and counts["kernel_launches"] > 200
        assert "replaced" not in tensord.explain(tensord.loop(99, lambda i: i + 1, 0))


def test_a_bad_index_has_the_words_of_the_plain_loop(daemon, plain_daemon):
    messages = []
    for one in (daemon, plain_daemon):
        with connect(one), pytest.raises(IndexError, match="index 300") as raised:
            x = tensord.ones(SIZE)
            tensord.eval(tensord.while_loop(lambda i, x=x: x[i] != 0, lambda i: i + 1, 0))
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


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
    form = draw.choice(["count", "bound", "search", "break"])
    stop = np.array(start + step * count).astype(counter)[()]

    def case(xp, *own):
        def body(state):
            i, total, last, goes_on = state
            one = first(own, i)
            stored = {"fill": 9, "copy": one, "total": total.astype(dtype), "last": last}
            if kind != "none":
                own[0][target(i)] = one + second(own, i) if kind == "map" else stored[kind]
            following = i + step if step > 0 else i - -step
            if form == "break":
                goes_on = (i != stop) & (tested(own, i) != 0)
                following = xp.where(goes_on, following, i)
            return following, total + one.astype(np.int16), one, goes_on

        def cond(state):
            if form == "break":
                return state[3]
            bounded = state[0] != stop
            return bounded if form == "bound" else bounded & (tested(own, state[0]) != 0)

        state = xp.asarray(counter(start % 256 if counter is np.uint8 else start))
        state = state, np.int16(0), dtype(0), True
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
