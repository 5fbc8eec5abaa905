"""`loop`, `while_loop` and `scan`, against the same loops in Python and NumPy."""

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")


def python_loop(n, body, state):
    for _ in range(n):
        state = body(state)
    return state


class Cell(tensord.Node):
    def __init__(self, x):
        self.x, self.step, self.name = x, 2, "cell"


@pytest.mark.parametrize("n", [0, 1, 7])
def test_a_tree_is_carried(n):
    def body(state):
        (a, b), cell = state["pair"], state["cell"]
        cell.x = cell.x + cell.step
        return {"cell": cell, "none": None, "pair": (b, a + b), "reset": 1}

    def start():
        pair = np.array([0, 1]), np.array([1, 1])
        return {"pair": pair, "none": None, "cell": Cell(np.float32([1, 2])), "reset": np.int8(5)}

    actual, expected = tensord.loop(n, body, start()), python_loop(n, body, start())
    assert list(actual) == list(start()) and actual["cell"].step == 2
    assert_same(actual["pair"][1], expected["pair"][1])
    assert_same(actual["cell"].x, expected["cell"].x)
    assert_same(actual["reset"], np.int8(expected["reset"]))


def test_a_number_takes_the_dtype_that_it_meets():
    x = tensord.asarray(np.float64(0.1))
    count, total = tensord.loop(3, lambda s: (s[0] + 1, s[1] + x), (0, 0))
    assert_same(count, np.int64(3))
    assert_same(total, np.float64(0.1) + 0.1 + 0.1)
    assert_same(tensord.loop(1, lambda s: s + x, 0.1), np.float64(0.2))


def test_a_long_loop_is_one_round_trip_and_holds_no_memory(session):
    x = tensord.zeros(1000)

    def run():
        assert float(tensord.loop(5000, lambda x: x + 1, x)[0]) == 5000

    run()
    counts = counted(session, run)
    assert (counts["round_trips"], counts["program_bytes"], counts["live_bytes"]) == (1, 0, 0)


def test_writes_act_as_they_do_in_numpy():
    def run(namespace, loop):
        w, v, start = (namespace.asarray([1, 2, 3]) for _ in range(3))
        history, constant = namespace.zeros((4, 3), dtype=int), namespace.asarray(2)

        def body(state):
            i, same, moved, own, kept = state
            w[1:] += w[:-1]  # The state has this one too.
            own += same * kept
            history[i] = own + start
            return i + 1, same, moved + start, own, kept

        last = loop(4, body, (0, w, start, v, constant))
        assert last[1] is w and last[3] is v and last[4] is constant
        return *last, start, history

    for actual, expected in zip(run(tensord, tensord.loop), run(np, python_loop), strict=True):
        assert_same(actual, expected)


def test_a_state_that_moves_is_a_copy():
    def body(state):
        old, new = state
        new[...] = old + 1
        return new, old

    a, b = tensord.zeros(2, int), tensord.zeros(2, int)
    assert [x.tolist() for x in tensord.loop(5, body, (a, b))] == [[5, 5], [4, 4]]
    assert a.tolist() == b.tolist() == [0, 0]
    with pytest.raises(tensord.TraceError, match="shares its elements"):
        tensord.loop(5, body, (a, a))


def test_while_loop():
    steps, limit = tensord.zeros((), int), tensord.asarray(1)

    def collatz(n):
        steps[...] += 1
        return tensord.where(n % 2 == 0, n // 2, 3 * n + 1)

    assert int(tensord.while_loop(lambda n: n > limit, collatz, 27)) == 1
    assert int(steps) == 111
    assert int(tensord.while_loop(lambda n: False, collatz, 5)) == 5


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(reverse):
    a, b = np.arange(12).reshape(4, 3), np.array([1, -1, 2, 3])

    def body(total, x):
        total = total * x["b"] + x["a"]
        return total, {"total": total, "more": [total.sum(), None, 1]}

    last, ys = tensord.scan(
        body, np.zeros(3, int), {"a": a, "b": tensord.asarray(b)}, None, reverse
    )
    total, totals = 0, np.zeros_like(a)
    for i in range(4)[:: -1 if reverse else 1]:
        total = totals[i] = total * b[i] + a[i]
    assert_same(last, total)
    assert_same(ys["total"], totals)
    assert_same(ys["more"][0], totals.sum(1))
    assert_same(ys["more"][2], np.ones(4, int))


def test_scan_with_no_xs_no_state_or_no_rows():
    last, ys = tensord.scan(lambda s, _: (s * 2, s), 1, length=4)
    assert (int(last), ys.tolist()) == (16, [1, 2, 4, 8])
    last, ys = tensord.scan(lambda _, x: (None, x * x), None, np.arange(3))
    assert (last, ys.tolist()) == (None, [0, 1, 4])
    last, ys = tensord.scan(lambda s, x: (s + x.sum(), x), 1, np.zeros((0, 2), int))
    assert (int(last), ys.shape) == (1, (0, 2))


def test_a_write_to_a_row_reaches_xs():
    def center(_, row):
        row -= row[0]
        return None, None

    xs = tensord.asarray([[1, 2], [5, 9]])
    tensord.scan(center, None, xs)
    assert xs.tolist() == [[0, 1], [0, 4]]


def test_they_nest_with_compile():
    calls = tensord.zeros((), int)

    @tensord.compile
    def increment(x):
        calls[...] += 1
        return x + 1

    def row(total, x):
        return tensord.while_loop(lambda s: s % 5 != 0, increment, total + x), total

    @tensord.compile
    def run(xs):
        return tensord.loop(2, lambda total: tensord.scan(row, total, xs)[0], 0)

    assert [int(run(np.array([1, 7]))), int(calls)] == [30, 14]
    assert [int(run(np.array([5, 4]))), int(calls)] == [20, 16]


def test_draws_are_fresh_in_every_iteration_and_resume():
    def run():
        return tensord.scan(lambda _, x: (None, tensord.random.rand(2)), None, length=20)[1]

    state = tensord.random.get_state()
    first, second = np.asarray(run()), np.asarray(run())
    assert len(np.unique([first, second], axis=1)[0]) == 20 and (first != second).all()
    tensord.random.set_state(state)
    assert_same(run(), first)

    @tensord.compile
    def seeded():
        rng = tensord.random.default_rng(1)
        return tensord.scan(lambda _, x: (None, rng.random()), None, length=5)[1]

    assert seeded().tolist() == seeded().tolist() and len(set(seeded().tolist())) == 5


X = np.zeros(3, np.float32)
MISFITS = [
    (lambda s: {"a": [s["a"][0][:2]]}, ValueError, r"state\['a'\]\[0\] from float32\[3\] into .*2"),
    (lambda s: {"a": [s["a"][0] > 0]}, TypeError, r"state\['a'\]\[0\] from float32\[3\] into bool"),
    (lambda s: {"a": [None]}, TypeError, r"state\['a'\]\[0\] from float32\[3\] into None"),
    (lambda s: {"a": tuple(s["a"])}, TypeError, r"state\['a'\] must be a list, but is a tuple"),
    (lambda s: {"a": s["a"] * 2}, ValueError, r"state\['a'\]\[1\] is not expected"),
    (lambda s: {"b": s["a"]}, ValueError, r"state\['a'\] is missing"),
    (lambda s: None, TypeError, "state must be a dict, but is None"),
]


@pytest.mark.parametrize(("body", "error", "message"), MISFITS)
def test_a_state_that_changes_is_named(body, error, message):
    for run in (
        lambda state: tensord.loop(2, body, state),
        lambda state: tensord.while_loop(lambda _: False, body, state),
        lambda state: tensord.scan(lambda s, _: (body(s), None), state, length=2),
    ):
        with pytest.raises(error, match=message):
            run({"a": [X]})


def test_bad_arguments_are_named():
    def same(x, *_):
        return x

    def grow(cell):
        cell.step += 1
        return cell

    def write(x):
        x += 1
        return True

    cases = [
        (lambda: tensord.loop(-1, same, X), ValueError, "n must be from 0"),
        (lambda: tensord.loop(1.5, same, X), TypeError, "n must be an integer"),
        (lambda: tensord.loop(1, X, same), TypeError, "loop takes a function"),
        (lambda: tensord.loop(1, same, X, timeout=0), ValueError, "timeout must be above 0"),
        (lambda: tensord.loop(1, grow, Cell(X)), ValueError, r"state\.step from 2 to 3"),
        (lambda: tensord.loop(1, lambda x: tensord.report(loss=x), X), ValueError, "loss must be"),
        (lambda: tensord.while_loop(same, same, X), TypeError, r"one bool.*float32\[3\]"),
        (lambda: tensord.while_loop(write, same, X), tensord.TraceError, "writes to state"),
        (lambda: tensord.scan(same, X), ValueError, "or a length"),
        (lambda: tensord.scan(same, X, X), TypeError, r"must return \(state, y\)"),
        (
            lambda: tensord.scan(same, X, [X, X[:2]]),
            ValueError,
            r"xs\[1\] has 2 rows.*xs\[0\] has 3",
        ),
        (lambda: tensord.scan(same, X, X, 4), ValueError, "xs has 3 rows, but length is 4"),
        (lambda: tensord.scan(same, X, [1, 2]), TypeError, r"xs\[0\] must be an array"),
    ]
    for call, error, message in cases:
        with pytest.raises(error, match=message):
            call()


def test_a_failed_or_late_loop_leaves_what_it_writes():
    seen = tensord.zeros(3)

    def mark(i):
        seen[i] = 1
        return i + 1

    last = tensord.loop(4, mark, 0)
    with pytest.raises(IndexError, match="keeps the old value"):
        tensord.sync()
    with pytest.raises(IndexError):
        int(last)
    with pytest.raises(TimeoutError) as caught:
        int(tensord.while_loop(lambda i: True, lambda i: mark(i) % 3, 0, timeout=0.05))
    assert caught.type is tensord.DeadlineExceededError
    assert seen.tolist() == [0, 0, 0]
    with pytest.raises(tensord.DeadlineExceededError):
        int(tensord.loop(10**15, lambda i: i, 0, timeout=0.05))


def test_programs_keep_to_their_devices(start_daemon, stand_in):
    with connect(start_daemon("--device", "cuda", env=stand_in), device="cpu", tf32=True):
        here, there = tensord.asarray([1, 2]), tensord.asarray([3, 4], device="cuda:1")

        @tensord.compile
        def cross(x):
            return x, x.to_device("cpu") + here + tensord.ones(2, int)

        same, total = cross(there)
        assert (same.device, total.device, total.tolist()) == ("cuda:1", "cpu", [5, 7])
        with pytest.raises(ValueError, match=r"state from int64\[2\] on cuda:1 into .* on cpu"):
            tensord.loop(2, lambda x: x.to_device("cpu"), there)
        with pytest.raises(ValueError, match=r"state\[0\] on cpu and state\[1\] on cuda:1"):
            tensord.loop(2, lambda s: (s[0] + 1, s[1] + 1), (here, there))


def _decay(s):
    i, x = s
    return i + 1, x * 0.5**i + i - x / (i + 1) + (i + 1) ** -1 + ((i > 0) + (i > 1))


def _clock(s):
    t, x = s
    t += 0.1
    return t, x + -t * abs(t - 1) + tensord.maximum(x, t)


def _lists(s):
    t, x = s
    return t + 0.5, x + (tensord.asarray([t, 1]) * tensord.full(2, t)).astype(x.dtype)


def _inner_loop(s):
    i, x = (
        tensord.loop(2, _decay, s) if isinstance(s[0], tensord.Array) else python_loop(2, _decay, s)
    )
    return i, x + i


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("wrap", [lambda f: f, tensord.compile, tensord.recompute])
@pytest.mark.parametrize("body", [_decay, _clock, _lists, _inner_loop])
def test_a_carried_number_acts_as_a_python_number(body, wrap, dtype):
    x = tensord.asarray([1, 2], dtype)
    number, actual = tensord.loop(3, wrap(body), (0, x))
    expected = python_loop(3, body, (0, x))
    assert_same(number, np.asarray(tensord.asarray(expected[0])))
    assert actual.dtype is x.dtype and actual.tolist() == expected[1].tolist()


def test_augmented_assignment_makes_a_new_number():
    def body(state, x):
        i, total = before, _ = state
        i += 1
        total += x
        return (i, total), before

    (_, total), befores = tensord.scan(body, (0, 0), np.float32([0.5, 1, 2]))
    assert_same(total, np.float32(3.5))
    assert_same(befores, np.arange(3))


def test_a_carried_number_is_not_wrapped_for_a_comparison():
    x = tensord.asarray([100], "int8")
    _, (below, total) = tensord.scan(lambda i, _: (i + 256, (x < i, x + i % 2)), 1, length=2)
    assert_same(below, np.array([[False], [True]]))
    assert total.dtype is tensord.int8


WINDOWS = [
    lambda i: slice(i, i + np.int64(2)),
    lambda i: slice(i * 2, (i + 1) * 2),
    lambda i: slice(i % 2 * 3, i % 2 * 3 + 3, 2),
    lambda i: slice(i + 3, i, -2),
    lambda i: slice(i, i - 0),
    lambda i: slice(i - 5, i - 3),
    lambda i: (0, slice(None), slice(i, 1 + i)),
    lambda i: (slice(i, i + 2), slice(1, None), slice(i, i + 3)),
    lambda i: (i, None, ..., slice(i, i + 2)),
]


@pytest.mark.parametrize("key", WINDOWS)
def test_a_window_moves_with_a_traced_start(key):
    x = np.arange(6 * 3 * 5).reshape(6, 3, 5)
    written = tensord.asarray(x)

    def body(_, i):
        written[key(i)] += i
        return None, written[key(i)]

    _, windows = tensord.scan(body, None, np.arange(3))
    for i in range(3):
        x[key(i)] += i
        assert_same(windows[i], x[key(i)])
    assert_same(written, x)


def test_a_window_has_a_gradient_and_must_lie_inside():
    def total(x):
        return tensord.loop(2, lambda s: (s[0] + 1, s[1] + x[s[0] : s[0] + 2].sum()), (0, 0))[1]

    assert tensord.grad(total)(np.ones(4)).tolist() == [1, 2, 1, 0]
    window = tensord.compile(lambda x, i: x[i : i + 2])
    assert window(np.arange(3), np.uint64(1)).tolist() == [1, 2]
    for start in 2, -1, -2, -4:
        with pytest.raises(IndexError):
            window(X, np.int64(start)).tolist()
    for open_ended in (lambda x, i: x[:i]), (lambda x, i: x[i : 2 * i]):
        with pytest.raises(tensord.TraceError, match="length of this slice"):
            tensord.compile(open_ended)(X, np.int64(1))


def test_a_write_to_a_traced_row_is_never_lost():
    x = tensord.zeros((2, 2))

    def chained(i):
        x[i][0] = 1
        return i + 1

    def named(i):
        window = x[i : i + 1]
        window += 1
        return i + 1

    for body in chained, named:
        with pytest.raises(
            tensord.TraceError, match=r"x\[i\] of a float32\[2,2\], which is a copy"
        ):
            tensord.loop(2, body, 0)


def test_a_count_may_be_traced():
    power = tensord.compile(lambda x, n: tensord.loop(n=n, body=lambda y: y * x, state=1))
    n = tensord.asarray(3)
    assert [int(power(np.int64(2), count)) for count in (n, n * 2, n * 0)] == [8, 64, 1]
    assert int(n) == 3
