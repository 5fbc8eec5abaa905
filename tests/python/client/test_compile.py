"""`tensord.compile`: signatures, trees, writes, and what a trace refuses."""

import collections
import copy
import dataclasses
import gc
import threading

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted

import tensord
from tensord import _programs

pytestmark = pytest.mark.usefixtures("session")

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Scaled:
    x: object
    factor: float


class Affine(tensord.Node):
    def __init__(self, weight, bias):
        self.weight, self.bias, self.doubles = weight, bias, False

    @tensord.compile
    def __call__(self, x):
        y = x * self.weight + self.bias
        return y * 2 if self.doubles else y


def floats(*shape, start=0):
    return np.arange(start, start + np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def test_a_call_is_one_op_and_one_round_trip(session):
    @tensord.compile
    def chain(x):
        for _ in range(500):
            x = x * 1 + 1
        return x

    x = tensord.asarray(floats(4))
    assert_same(chain(x), floats(4) + 500)
    counts = counted(session, lambda: assert_same(chain(x), floats(4) + 500))
    assert (counts["ops"], counts["round_trips"], counts["program_bytes"]) == (1, 1, 0)


def test_traced_once_for_each_signature():
    traces = []

    @tensord.compile
    def scale(x, factor=2, *, name="a"):
        traces.append(name)
        return x * factor

    calls = [
        (floats(3), 2),
        (floats(4), 2),
        (floats(3).astype(np.float64), 2),
        (np.arange(3), 1),
        (np.arange(3), True),
        (floats(3), 0.0),
        (floats(3), -0.0),
    ]
    for _ in range(2):
        for x, factor in calls:
            assert np.asarray(scale(tensord.asarray(x), factor)).tobytes() == (x * factor).tobytes()
            assert_same(scale(x + 1, factor), (x + 1) * factor)
    assert len(traces) == len(calls)
    assert_same(scale(floats(3), 2, name="b"), floats(3) * 2)
    assert traces[len(calls) :] == ["b"]


def test_trees_go_in_and_come_out():
    @tensord.compile
    def mix(tree, *rest, **named):
        total = tree["pair"].left + tree["list"][1][0] + rest[0].x * rest[0].factor + named["z"]
        ordered = collections.OrderedDict(b=total, a=None)
        return {"sum": Pair(total, [total * 2, "text", 3]), "again": Scaled(ordered, 0.5)}

    for start in 0, 5:
        x = floats(3, start=start)
        tree = {"pair": Pair(tensord.asarray(x), None), "list": [(), (x, "unused")]}
        result = mix(tree, Scaled(x, 3.0), z=np.float32(start))
        total, (double, *others) = result["sum"]
        assert_same(total, 5 * x + start)
        assert_same(double, 10 * x + 2 * start)
        assert others == ["text", 3] and type(result["sum"]) is Pair
        assert list(result["again"].x) == ["b", "a"] and result["again"].x["b"] is total


def test_methods_and_callable_objects():
    class Shifter:
        def __init__(self, by):
            self.by = by

        def __call__(self, x):
            return x + self.by

        @tensord.compile
        def twice(self, x):
            return self(self(x))

    x = floats(3)
    first, second = Shifter(1), Shifter(tensord.asarray(x))
    for _ in range(2):
        assert_same(first.twice(x), x + 2)
        assert_same(second.twice(x), 3 * x)
        assert_same(tensord.compile(second)(x), 2 * x)
        assert_same(tensord.compile(first.__call__)(x), x + 1)
    layer = Affine(tensord.asarray(x), 1.0)
    assert_same(layer(x), x * x + 1)
    layer.doubles = True
    assert_same(layer(x), 2 * x * x + 2)
    assert_same(tensord.compile(tensord.negative)(x), -x)
    assert Shifter.twice.__name__ == "twice"


def test_a_copy_of_an_object_has_its_own_compiled_method():
    class Model:
        def __init__(self):
            self.weight, self.total = tensord.ones(2), tensord.compile(self.add_up)

        def add_up(self):
            return self.weight.sum()

    first = Model()
    assert float(first.total()) == 2
    second = copy.deepcopy(first)
    second.weight += 1
    assert (float(first.total()), float(second.total())) == (2, 4)


def writes(a, b, index):
    a += 1
    b[1:] = a[:-1] * 2
    a.T[0] -= b[0, 0]
    b[index] = 7
    b[0, 1] = -1
    a[a > 4] = 4
    a[np.array([True, False, True])] *= 3
    row = a[1]
    row *= 2
    b.sort()
    return a + b


@pytest.mark.parametrize("how", ["given", "captured", "views", "twice", "both"])
def test_writes_act_as_they_do_in_numpy(how):
    def run(namespace, wrap):
        whole, other = namespace.asarray(floats(2, 3, 4)), namespace.asarray(floats(4, 3))
        a, b = namespace.asarray(floats(3, 4)), namespace.asarray(floats(3, 4, start=2))
        index = namespace.asarray([2])
        function, arguments = {
            "given": (writes, (a, b, index)),
            "captured": (lambda: writes(whole[0], whole[1], index), ()),
            "views": (writes, (whole[1], other.T, index)),
            "twice": (writes, (a, a, index)),
            "both": (lambda x: writes(x, a, index), (a,)),
        }[how]
        function = wrap(function)
        return [function(*arguments) for _ in range(3)] + [whole, other, a, b]

    for actual, expected in zip(run(tensord, tensord.compile), run(np, lambda f: f), strict=True):
        assert_same(actual, expected)


def test_a_trace_with_one_array_twice_does_not_serve_two():
    @tensord.compile
    def bump(a, b):
        a += 1
        return b * 1

    x, y = tensord.zeros(()), tensord.zeros(())
    assert [float(bump(x, x)), float(bump(x, y)), float(bump(y, y))] == [1, 0, 1]


def test_a_returned_input_is_the_callers_array():
    w, x = tensord.zeros(2), tensord.ones(2)
    both = tensord.compile(lambda x: (x, w, x + w))
    assert [one is other for one, other in zip(both(x), (x, w, x), strict=True)] == [1, 1, 0]


def test_a_returned_object_is_the_callers_too():
    def reader(w):
        return lambda: w

    step = tensord.compile(lambda state: {"x": state["x"] + state["read"](), "read": state["read"]})
    for w in 1, 2:
        read = reader(tensord.asarray(w))
        state = step({"x": np.int64(0), "read": read})
        assert state["read"] is read and int(step(state)["x"]) == 2 * w


def test_a_numpy_string_is_a_setting():
    scale = tensord.compile(lambda x, mode: x * len(mode))
    assert [int(scale(np.int64(1), mode)) for mode in np.array(["a", "bc"])] == [1, 2]


def test_an_array_made_inside_starts_afresh():
    @tensord.compile
    def gather(x):
        small, large = tensord.asarray([1.0, 2.0]), tensord.asarray(np.ones(1 << 19, np.float32))
        small += x
        large += x[0]
        return small, large[-1]

    for _ in range(2):
        small, last = gather(floats(2, start=1))
        assert_same(small, np.float32([2, 4]))
        assert float(last) == 2


def test_a_write_is_made_in_place(session):
    w, g = tensord.zeros(1 << 18), tensord.ones(1 << 18)

    @tensord.compile
    def step():
        w[...] -= 0.5 * g

    counts = counted(session, lambda: [step() for _ in range(20)])
    assert abs(counts["live_bytes"]) < 1024 and counts["round_trips"] == 0
    assert float(w[-1]) == -10


def test_a_moving_window_is_traced_once():
    traces = []

    @tensord.compile
    def double(window):
        traces.append(window.shape)
        window *= 2

    x = tensord.asarray(floats(8))
    for start in range(6):
        double(x[start : start + 3])
    assert_same(x, floats(8) * np.float32([2, 4, 8, 8, 8, 8, 4, 2]))
    assert traces == [(3,)]


def test_overlapping_views_and_read_only_ones_are_refused():
    @tensord.compile
    def add(target, source):
        target += source

    x = tensord.asarray(floats(2, 3))
    with pytest.raises(tensord.TraceError, match=r"writes to target, which shares .* with source"):
        add(x[0], x[1])
    with pytest.raises(tensord.TraceError, match=r"writes to target, which shares .* with source"):
        add(x, x[1])
    with pytest.raises(ValueError, match="writes to target, a read-only view"):
        add(tensord.broadcast_to(x[0], (2, 3)), floats(3))
    assert_same(x, floats(2, 3))


def test_rebinding_inside_an_argument_is_refused_unless_it_is_returned():
    def step(layers):
        layers[0].weight = layers[0].weight + 1
        return layers

    layers = [Affine(tensord.zeros(2), 0)]
    with pytest.raises(tensord.TraceError, match=r"rebinds model\[0\]\.weight"):
        tensord.compile(lambda model: step(model) and None)(layers)
    assert_same(tensord.compile(step)(layers)[0].weight, np.ones(2, np.float32))
    assert_same(layers[0].weight, np.zeros(2, np.float32))


def test_a_failed_call_leaves_what_it_writes():
    count, table = tensord.zeros(()), tensord.asarray(floats(4))

    @tensord.compile
    def look_up(index, row):
        count[...] += 1
        row += 1
        table[0] = 9
        return table[index]

    rows = tensord.zeros((2, 2))
    failed = look_up(np.array([4]), rows[0])
    with pytest.raises(IndexError, match=r"keeps the old value.*test_compile\.py"):
        tensord.sync()
    with pytest.raises(IndexError):
        tensord.eval(failed)
    assert (float(count), float(table[0]), float(rows.sum())) == (0, 0, 0)
    assert_same(look_up(np.array([0]), rows[0]), np.float32([9]))
    assert (float(count), float(rows.sum())) == (1, 2)


READS = [
    bool,
    float,
    int,
    np.asarray,
    tensord.eval,
    lambda x: x.item(),
    lambda x: f"{x:.2f}",
    lambda x: range(x),
    lambda x: np.zeros(9)[x],
    lambda x: [float(one) for one in x[None]],
    lambda x: tensord.default_session().download_async(x),
]


@pytest.mark.parametrize("read", READS)
def test_reading_while_tracing_is_an_error(read):
    captured = tensord.asarray(1)
    for function in lambda x: read(x + 1), read, lambda _: read(captured):
        with pytest.raises(tensord.TraceError, match="cannot read an array while tracing"):
            tensord.compile(function)(tensord.asarray(2))
    assert int(captured + 1) == 2


@pytest.mark.parametrize(
    "function", [lambda x: x[x > 0], tensord.nonzero, tensord.unique_values, lambda x: x.repeat(x)]
)
def test_a_shape_that_depends_on_data_is_an_error(function):
    x = tensord.asarray([1, 0, 2])
    function(x)
    with pytest.raises(tensord.TraceError, match="depends on data"):
        tensord.compile(function)(x)


def test_arrays_whose_sides_were_unknown_can_be_passed_and_captured():
    x = tensord.asarray(floats(5))
    captured = x[x > 2]
    add = tensord.compile(lambda y: y + captured.sum())
    assert_same(add(x[x > 1]), floats(3, start=9))
    assert_same(add(x[x > 0]), floats(4, start=8))


def test_a_traced_index_takes_a_row():
    x = floats(3, 2)
    row = tensord.compile(lambda x, i: x[i] + x[i, 1])
    for i in range(3):
        assert_same(row(x, np.int64(i)), x[i] + x[i, 1])


def test_a_traced_array_shows_its_type_and_is_dead_afterwards():
    leaked, shown = [], []

    @tensord.compile
    def leak(x):
        leaked.extend([x, x * 2])
        shown.extend([str(x), repr(x[0])])

    leak(floats(2, 3))
    assert shown[0] == "Array(<traced>, shape=(2, 3), dtype=float32, device='cpu')"
    assert "shape=(3,)" in shown[1] and repr(leaked[1]) == shown[0]
    real = tensord.zeros((2, 3))
    uses = [
        np.asarray,
        lambda x: x + 1,
        lambda x: real + x,
        lambda x: x.fill(0),
        lambda x: real.__iadd__(x),
        tensord.compile(tensord.exp),
        lambda x: tensord.compile(lambda: x)(),
    ]
    for x in leaked:
        for use in uses:
            with pytest.raises(tensord.TraceError, match="after that trace"):
                use(x)
    assert float(real.sum()) == 0


def test_an_exception_leaves_arrays_and_generators():
    w, rng = tensord.zeros(3), tensord.random.default_rng(1)
    states = rng.state, tensord.random.get_state()

    def fail(x):
        x += rng.normal(size=3)
        w[...] = tensord.random.rand(3)
        raise KeyError("mine")

    x = tensord.zeros(3)
    for run in tensord.compile(fail), tensord.grad(fail), lambda x: tensord.loop(2, fail, x):
        with pytest.raises(KeyError, match="mine"):
            run(x)
    assert (rng.state, tensord.random.get_state()) == states
    assert_same(w + x, np.zeros(3, np.float32))


def test_other_threads_are_unaffected_by_a_trace():
    w, seen = tensord.zeros(()), []

    def elsewhere(x):
        w[...] += 10
        seen.append(float(w))
        try:
            x + 1
        except tensord.TraceError:
            seen.append("refused")

    @tensord.compile
    def step():
        w[...] += 1
        thread = threading.Thread(target=elsewhere, args=(w * 2,))
        thread.start()
        thread.join()

    step()
    assert seen == [10, "refused"] and float(w) == 11


def test_threads_and_streams_share_a_function(session):
    count = tensord.zeros((), tensord.int64)

    @tensord.compile
    def add(x):
        count[...] += x

    def work():
        with session.create_stream():
            for _ in range(50):
                add(np.int64(2))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert int(count) == 400
    with pytest.raises(tensord.TraceError, match="one stream"):
        tensord.compile(lambda stream: stream.__enter__())(session.create_stream())


def test_a_function_serves_several_sessions(daemon):
    pad = tensord.compile(lambda x: x + tensord.ones(2))
    first = tensord.zeros(2)
    with connect(daemon, dtype="float64"):
        second = tensord.zeros(2)
        assert_same(pad(first), np.ones(2, np.float32))
        assert_same(pad(second), np.ones(2))
        add = tensord.compile(tensord.add)
        add(first, first + 1)
        for function in add, lambda x, y: tensord.compile(lambda x: x + y)(x):
            with pytest.raises(ValueError, match="different sessions"):
                function(first, tensord.zeros(2, tensord.float32))


def test_nesting_and_its_limit():
    def nested(depth):
        function = tensord.negative
        for _ in range(depth):
            function = tensord.compile(lambda x, inner=function: inner(x) + 1)
        return function

    assert_same(nested(32)(floats(2)), 32 - floats(2))
    with pytest.raises(tensord.ResourceExhaustedError, match="nested 33 deep; the limit is 32"):
        nested(33)(floats(2))
    inner = nested(32)
    inner(floats(2))
    with pytest.raises(tensord.ResourceExhaustedError, match="nested 33 deep"):
        tensord.loop(1, inner, floats(2))


def test_an_inner_function_sees_the_outer_ones_writes():
    w = tensord.zeros(())

    @tensord.compile
    def inner(x):
        x += 1
        return w * 1

    outer = tensord.compile(lambda x, y: (inner(x), inner(y), inner(w)))
    assert [float(one) for one in outer(w, tensord.zeros(()))] == [1, 1, 2]
    assert [float(one) for one in outer(tensord.zeros(()), w)] == [2, 3, 4]


def test_programs_and_constants_are_released(session):
    before = session.stats()
    add = tensord.compile(lambda x: tensord.compile(tensord.exp)(x) + np.ones(1000, np.float32))
    gc.disable()
    try:
        tensord.eval(add(floats(1)))
        assert session.stats()["program_bytes"] > before["program_bytes"]
        del add
        after = session.stats()
    finally:
        gc.enable()
    assert [after[key] - before[key] for key in ("program_bytes", "live_bytes")] == [0, 0]


def test_a_method_does_not_keep_its_object(session):
    class Model:
        def __init__(self):
            self.weight = tensord.ones(1000)

        @tensord.compile
        def total(self):
            return self.weight.sum()

    counts = counted(session, lambda: float(Model().total()))
    assert counts["live_bytes"] == 0


def test_the_cache_is_bounded_and_keeps_what_is_used(session, monkeypatch):
    monkeypatch.setattr(_programs, "MAX_KEPT", 8)
    traces = []

    @tensord.compile
    def total(x):
        traces.append(len(x))
        return x.sum()

    def run(sizes):
        for size in sizes:
            assert float(total(np.ones(size))) == size and float(total(np.ones(1))) == 1

    run(range(2, 12))
    assert counted(session, lambda: run(range(12, 40)))["program_bytes"] == 0
    assert traces.count(1) == 1


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="compile takes a function, not int"):
        tensord.compile(3)
    first = tensord.compile(lambda tree: tree["a"][0])
    with pytest.raises(TypeError, match=r"tree\['a'\]\[1\]: .*dtype"):
        first({"a": [floats(1), np.array(["text"])]})
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'tree'"):
        first()
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="contains itself"):
        first(endless)
    with pytest.raises(tensord.ResourceExhaustedError, match=r"4097 arrays.*limit"):
        first({"a": [np.int8(0)] * 4097})


def test_draws_are_fresh_and_repeat_after_a_seed():
    rng = tensord.random.default_rng(3)

    @tensord.compile
    def draw():
        fixed = tensord.random.normal((4,), seed=1), tensord.random.default_rng(2).random(4)
        fresh = tensord.random.rand(4), tensord.random.rand(4), rng.normal(tensord.zeros(4))
        return tensord.stack([*fixed, *fresh, tensord.random.permutation(99)[:4] * 1.0])

    def run():
        return np.stack([np.asarray(draw()) for _ in range(3)])

    tensord.random.seed(5)
    state = rng.state
    first = run()
    assert (first[:, 0] == np.asarray(tensord.random.normal((4,), seed=1))).all()
    assert (first[:, 1] == np.asarray(tensord.random.default_rng(2).random(4))).all()
    assert len(np.unique(first[:, 2:].reshape(-1, 4), axis=0)) == 12
    tensord.random.seed(5)
    rng.state = state
    assert (run() == first).all()
    with pytest.raises(tensord.TraceError, match="generator's state"):
        tensord.compile(lambda: tensord.random.seed(1))()


def test_shuffling_and_weighted_choice_in_a_program():
    x = tensord.arange(50)

    @tensord.compile
    def mix(p):
        tensord.random.shuffle(x)
        return tensord.random.choice(3, size=20, p=p)

    orders = []
    for _ in range(2):
        assert_same(mix(np.array([0, 1.0, 0])), np.ones(20, np.int64))
        orders.append(x.tolist())
    assert orders[0] != orders[1] and sorted(orders[1]) == list(range(50))
