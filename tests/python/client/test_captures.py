"""Nothing that a traced function captures goes stale. The oracle is the function, untraced."""

import argparse
import collections
import contextvars
import dataclasses
import functools
import itertools
import logging
import operator
import os
import random
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from client_helpers import assert_same, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")

FACTOR = None
WAYS = []


def way(make):
    """`make()` gives a function that reads a value, and one that rebinds that value."""
    WAYS.append(pytest.param(make, id=make.__name__))
    return make


class Plain:
    def read(self):
        return self.value

    @property
    def shown(self):
        return self.value

    def __call__(self):
        return self.value

    def __getitem__(self, _):
        return self.value

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.value)


def on_attribute(owner, read):
    return read, functools.partial(setattr, owner, "value")


def on_item(container, key, read):
    return read, functools.partial(container.__setitem__, key)


@way
def cell():
    value = None

    def put(new):
        nonlocal value
        value = new

    return lambda: value, put


def helper():
    return sum([FACTOR for _ in range(1)])


@way
def global_in_a_helper():
    return on_item(globals(), "FACTOR", lambda: helper())


@way
def global_by_its_name():
    module = types.ModuleType("settings")
    exec("def read(): return globals()['val' + 'ue']", vars(module))
    return on_attribute(module, module.read)


@way
def module_imported_inside():
    def read():
        from test_captures import FACTOR

        return FACTOR

    return read, functools.partial(setattr, sys.modules[__name__], "FACTOR")


@way
def default():
    def read(value=None):
        return value

    return read, lambda new: setattr(read, "__defaults__", (new,))


@way
def keyword_default():
    def read(*, value=None):
        return value

    return on_item(read.__kwdefaults__, "value", read)


@way
def attribute():
    return on_attribute(owner := Plain(), lambda: owner.value)


@way
def method():
    return on_attribute(owner := Plain(), owner.read)


@way
def a_property():
    return on_attribute(owner := Plain(), lambda: owner.shown)


@way
def special_methods():
    return on_attribute(owner := Plain(), lambda: owner[0] + owner())


@way
def computed_attribute():
    return on_attribute(owner := Plain(), lambda: getattr(owner, "VALUE".lower()))


@way
def either_of_two():
    owner, other = Plain(), Plain()
    return on_attribute(owner, lambda: (owner if other else other).value)


@way
def replaced_dict():
    owner = Plain()
    return lambda: owner.value, lambda new: setattr(owner, "__dict__", {"value": new})


@way
def class_attribute_through_super():
    class Base:
        def read(self):
            return self.value

    class Derived(Base):
        def read(self):
            return super().read()

    return on_attribute(Base, Derived().read)


@way
def instance_shadows_its_class():
    class Defaults:
        value = 1.0

    owner = Defaults()
    return lambda: owner.value, lambda new: type(new) is float or setattr(owner, "value", new)


@way
def subclass_shadows_its_base():
    class Defaults:
        value = 2.0

    class Derived(Defaults):
        pass

    owner = Derived()
    return lambda: owner.value, lambda new: type(new) is float or setattr(Derived, "value", new)


@way
def metaclass():
    class Meta(type):
        value = None

    class Settings(metaclass=Meta):
        pass

    return on_attribute(Meta, lambda: Settings.value)


@way
def named_like_a_module_of_pythons():
    module = types.ModuleType("profile")
    module.__file__ = __file__
    exec("def read(): return value", vars(module))
    return on_attribute(module, module.read)


@way
def attribute_getter():
    owner, get = Plain(), operator.attrgetter("unnamed")
    return lambda: get(owner), functools.partial(setattr, owner, "unnamed")


@way
def view_of_a_dict():
    values = (table := {}).values()
    return on_item(table, "key", lambda: sum(values))


@way
def special_method_of_a_builtin():
    walk = (values := [None]).__iter__
    return on_item(values, 0, lambda: sum(walk()))


@way
def array_of_objects():
    table = np.empty(1, object)
    table[0] = inner = [None]
    return on_item(inner, 0, lambda: table[0][0])


@way
def replaced_method():
    class Patched:
        pass

    owner = Patched()
    return lambda: owner.get(), lambda new: setattr(Patched, "get", lambda _: new)


@way
def slot():
    class Slotted:
        __slots__ = ("value",)

    return on_attribute(owner := Slotted(), lambda: owner.value)


@way
def forwarded():
    class Proxy:
        def __getattr__(self, name):
            return self._fields[name]

    owner = Proxy()
    owner._fields = {}
    return on_item(owner._fields, "value", lambda: owner.value)


@way
def function_attribute():
    def read():
        return read.value

    return on_attribute(read, read)


@way
def namespaces():
    outer = types.SimpleNamespace(inner=argparse.Namespace())
    return on_attribute(outer.inner, lambda: (lambda options: options.inner.value)(outer))


@way
def thread_local():
    return on_attribute(owner := threading.local(), lambda: owner.value)


@way
def weak_reference():
    reference = weakref.ref(owner := Plain())
    return on_attribute(owner, lambda: reference().value)


@way
def weak_proxy():
    proxy = weakref.proxy(owner := Plain())
    return on_attribute(owner, lambda: proxy.read())


@way
def constructor():
    settings = {}

    class Made:
        def __init__(self):
            self.value = settings["value"]

    return on_item(settings, "value", lambda: Made().value)


@way
def context_variable():
    variable = contextvars.ContextVar("value")
    return variable.get, variable.set


@way
def constant_item():
    settings = {"layers": [None, None]}
    return on_item(settings["layers"], 1, lambda: settings["layers"][-1])


@way
def every_item():
    table = collections.OrderedDict(a=1)
    return on_item(table, "b", lambda: sum(table.values()))


@way
def growing_list():
    values = []
    return lambda: values[len(values) - 1], values.append


@way
def a_deque():
    values = collections.deque(maxlen=1)
    return lambda: values[0], values.append


@way
def mappings():
    inner = {}
    chained = collections.ChainMap(types.MappingProxyType(inner))
    return on_item(inner, "key", lambda: chained["key"])


@way
def a_partial():
    read = functools.partial(lambda value: value, value=None)
    return on_item(read.keywords, "value", read)


@way
def dataclass_as_a_whole():
    owner = dataclasses.make_dataclass("Settings", ["unnamed"])(None)
    return lambda: sum(tensord._tree.leaves(owner)), functools.partial(setattr, owner, "unnamed")


@way
def inside_other_transforms():
    read, put = cell()
    inner = tensord.recompute(tensord.compile(lambda x: x * read()))
    return lambda: tensord.grad(inner)(1.0), put


@pytest.mark.parametrize("make", WAYS)
def test_a_rebinding_is_seen(make):
    read, put = make()
    traces = []

    def scale(x):
        traces.append(1)
        return x * read()

    compiled, x = tensord.compile(scale), tensord.asarray([1.0, 2.0])
    values = [2.0, 3, 4, np.float32(5), np.full((), 6, np.float32), tensord.asarray(7.0)]
    for value in [*values, tensord.asarray(8.0), 9]:
        put(value)
        expected = np.asarray(scale(x))
        assert_same(compiled(x), expected)
        traces.clear()
        assert_same(compiled(x), expected)
        assert not traces


def test_a_rebinding_to_arrays_of_the_same_types_needs_no_trace():
    traces = []
    params = {"w": tensord.ones(2), "b": [tensord.zeros(2)]}

    @tensord.compile
    def predict(x):
        traces.append(1)
        return sum(tensord._tree.leaves(params)) * x

    for step in range(1, 4):
        assert_same(predict(np.float32(2)), np.full(2, 4 * step - 2, np.float32))
        params = {"w": params["w"] + 1, "b": [params["b"][0] + 1]}
    assert len(traces) == 1


def test_a_write_in_place_is_seen_with_no_trace(session):
    w = tensord.zeros((2, 2))
    row = w[1]
    total = tensord.compile(lambda: w.sum() + row.sum())
    assert float(total()) == 0
    w[1] = 3
    assert counted(session, lambda: assert_same(total(), np.float32(12)))["program_bytes"] == 0
    row = w[0]
    assert float(total()) == 6


def test_two_names_for_one_array_may_part():
    a = b = tensord.zeros(())

    @tensord.compile
    def step():
        a[...] += 1
        return b * 1

    assert float(step()) == 1
    b = tensord.zeros(())
    assert (float(step()), float(a)) == (0, 2)


def test_modes_keep_their_traces():
    model, traces = Plain(), []

    @tensord.compile
    def run(x):
        traces.append(1)
        return x * 2 if model.training else x + 0

    for step, model.training in enumerate([True, False] * 3):
        model.unread = step
        assert float(run(np.float32(1))) == 1 + model.training
    assert len(traces) == 2


def test_a_changed_numpy_array_is_seen_and_its_old_copy_freed(session):
    table, raw = np.zeros((1000, 2), np.float32)[:, 0], bytearray(1)
    total = tensord.compile(lambda x: (x + table).sum() + raw[0])

    def change():
        for step in range(1, 5):
            table[step] += 1
            raw[0] += 1
            assert float(total(np.float32(0))) == table.sum() + raw[0]

    change()
    assert counted(session, change)["live_bytes"] == 0


def test_a_mask_and_the_environment_are_seen(monkeypatch):
    table = np.ma.array([1.0, 2.0], mask=[False, False])
    scale = tensord.compile(lambda x: x * float(table.sum()) * int(os.getenv("FACTOR", "1")))
    assert float(scale(np.float32(1))) == 3
    table[0] = np.ma.masked
    assert float(scale(np.float32(1))) == 2
    monkeypatch.setenv("FACTOR", "5")
    assert float(scale(np.float32(1))) == 10


def changed_class():
    class Other(Plain):
        def read(self):
            return 3

    owner = Plain()
    owner.value = 2
    return lambda: owner.read(), lambda: setattr(owner, "__class__", Other)


def resized_array():
    table = np.zeros(2)
    return lambda: table.shape[0], lambda: table.resize(3, refcheck=False)


def set_event():
    event = threading.Event()
    return lambda: 2 + event.is_set(), event.set


def formatted_attribute():
    owner = Plain()
    owner.depth = 2
    return lambda: int("{.depth:d}".format(owner)), lambda: setattr(owner, "depth", 3)  # noqa: UP032


@pytest.mark.parametrize("make", [changed_class, resized_array, set_event, formatted_attribute])
def test_a_change_inside_an_object_is_seen(make):
    read, change = make()
    compiled, x = tensord.compile(lambda x: x * read()), tensord.ones(())
    assert [float(compiled(x)), float(compiled(x))] == [2, 2]
    change()
    assert float(compiled(x)) == 3


def test_equal_keys_of_other_types_are_another_signature():
    weigh = tensord.compile(lambda terms: sum(x * key for key, x in terms.items()))
    x = tensord.ones((), tensord.int32)
    assert [weigh({key: x}).dtype for key in (1, 1.0)] == [(x * key).dtype for key in (1, 1.0)]


def test_what_a_dict_holds_beside_its_items_is_seen():
    class Batch(collections.defaultdict):
        pass

    scale = tensord.compile(lambda batch: batch["x"] * batch.factor * batch.copy()["other"])
    for factor, default in (2, int), (2, lambda: 1), (3, lambda: 1):
        batch = Batch(default, x=np.float32(1))
        batch.factor = factor
        assert float(scale(batch)) == factor * default()


def test_a_count_is_followed_if_it_goes_elsewhere():
    source, target = Plain(), Plain()

    @tensord.compile
    def scale(x):
        target.count = source.count + 1
        return x * target.count

    for source.count in 1, 1, 2:
        assert float(scale(np.float32(1))) == source.count + 1


def test_only_what_is_read_counts():
    data, rows, traces = np.zeros((4, 2)), [1, 2], []

    class Model:
        def __init__(self):
            self.factor, self.steps = data.sum() + 1, 0

        def __call__(self, x):
            traces.append(1)
            return x * self.factor * len(data) * data.shape[1] * len(rows)

        def __repr__(self):
            return f"Model after {self.steps} steps"

    run = tensord.compile(model := Model())
    for model.steps in range(3):
        data[0], rows[0] = model.steps, model.steps
        assert float(run(np.float32(1))) == 16
    rows.append(3)
    assert (float(run(np.float32(1))), len(traces)) == (24, 2)


def test_counters_and_logs_cause_no_trace(caplog):
    calls, log, tallies = 0, [], {"calls": 0, "uses": 0, "factor": 2}

    class Layer(tensord.Node):
        def __call__(self, x):
            self.calls += 1
            self.uses = self.uses + 1
            return x

    layer = Layer()
    layer.calls = layer.uses = 0

    def body(x):
        nonlocal calls
        calls += 1
        tallies["calls"] += 1
        tallies["uses"] = tallies["uses"] + 1
        tallies["shape"] = x.shape
        log.append(x.shape)
        logging.getLogger("test").warning("tracing")
        print("tracing", file=sys.stderr)
        return layer(x) * tallies["factor"]

    compiled = tensord.compile(body)
    assert [float(compiled(np.float32(x))) for x in range(3)] == [0, 2, 4]
    assert float(tensord.loop(3, body, 1.0)) == 8
    assert [calls, tallies["calls"], len(log), layer.calls, len(caplog.records)] == [2] * 5


def test_a_side_effect_that_it_reads_happens_at_every_call():
    state = types.SimpleNamespace(sign=1, front=tensord.zeros(()), back=tensord.ones(()))

    @tensord.compile
    def flip(x):
        state.sign = -state.sign
        return x * state.sign

    @tensord.compile
    def swap():
        state.front, state.back = state.back, state.front
        return state.front * 1

    assert [float(flip(np.float32(1))) for _ in range(4)] == [-1, 1, -1, 1]
    assert [float(swap()) for _ in range(4)] == [1, 0, 1, 0]
    for function, name in (flip, "state.sign"), (lambda x: x + swap(), "state.(front|back)"):
        with pytest.raises(tensord.TraceError, match=f"changes `{name}`, which it also reads"):
            tensord.loop(3, function, 1.0)
    assert (state.sign, float(state.front)) == (1, 0)


def test_a_loop_may_fill_a_cache_but_not_act_on_its_first_iteration():
    class Lazy:
        is_first = True

        @functools.cached_property
        def table(self):
            return np.float32([1, 2])

        def step(self, x):
            was_first, self.is_first = self.is_first, False
            return x + was_first

    lazy = Lazy()
    assert_same(tensord.loop(3, lambda x: x + lazy.table, tensord.zeros(2)), np.float32([3, 6]))
    with pytest.raises(tensord.TraceError, match="is_first"):
        tensord.loop(3, lazy.step, 0)


def test_a_function_that_is_always_traced_warns_once():
    rate = 0.0
    captured, given = tensord.compile(lambda x: x * rate), tensord.compile(lambda x, lr: x * lr)
    with pytest.warns(RuntimeWarning) as caught:
        for rate in map(float, range(25)):
            assert float(captured(np.float32(1))) == float(given(np.float32(1), rate)) == rate
    assert [str(one.message).split("`")[1] for one in caught] == ["rate", "lr"]
    assert {one.filename for one in caught} == {__file__}


@pytest.mark.parametrize("run", [lambda f: tensord.compile(f)(0), lambda f: tensord.loop(2, f, 0)])
def test_what_a_program_cannot_repeat_is_refused(run):
    model = Plain()
    model.w = original = tensord.ones(2)
    batches, counter, rng = iter([1, 2]), itertools.count(), np.random.default_rng(0)

    def rebind(x):
        model.w = model.w - 1
        return x

    def rebind_and_fail(x):
        raise KeyError(rebind(x))

    with pytest.raises(tensord.TraceError, match=r"binds `model\.w` to a traced array"):
        run(rebind)
    with pytest.raises(KeyError):
        run(rebind_and_fail)
    assert model.w is original
    refused = {
        "iterator `batches`": lambda x: x + next(batches),
        "iterator `counter`": lambda x: x + sum(i for i, _ in zip(counter, "ab", strict=False)),
        "draws from `rng`": lambda x: x + int(rng.integers(9)),
        "draws from `np.random.randint`": lambda x: x + np.random.randint(9),
        "draws from `random.random`": lambda x: x + int(random.random()),
    }
    for message, function in refused.items():
        with pytest.raises(tensord.TraceError, match=message):
            run(function)
    assert next(batches) == 1


def test_an_array_from_where_nothing_can_follow_is_refused():
    mask = functools.cache(lambda: tensord.ones(2))
    mask()
    with pytest.raises(tensord.TraceError, match=r"uses a float32\[2\] .* cannot be followed"):
        tensord.compile(lambda x: x * mask())(np.float32(1))
