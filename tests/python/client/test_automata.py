"""What an Automaton does with its layers. The conformance tests check the ops' numbers."""

import copy
import gc
import re

import numpy as np
import pytest
from client_helpers import assert_same, connect, counted
from conformance.automata import draw_bits, draw_model, in_dtype, resident

import tensord
from bench.logic import models, oracle
from tensord import logic, nn, optim

pytestmark = pytest.mark.usefixtures("session")

MODEL, STATE = draw_model(), draw_bits(2, 4, 5, 3)
LAST = MODEL.update[-1]
# Function 15 - g is the negation of g, so these logits turn every output over.
NEGATED = LAST[0][:, ::-1].copy()
OPPOSITE = MODEL.with_logits([*MODEL.logits[:-1], NEGATED])


def assert_runs_as(model, result, steps=1, hard=False):
    expected = oracle.run(model, STATE, steps, hard)
    assert models.varying(expected) > 0
    np.testing.assert_allclose(np.asarray(result).astype(float), expected, rtol=0, atol=1e-4)


def on_host(automaton):
    parts = automaton.perception, automaton.update
    return oracle.Model(*[[tuple(map(np.asarray, one)) for one in part] for part in parts])


def loss_of(automaton, steps=2):
    return ((automaton.run(STATE, steps) - 0.25) ** 2).sum()


@pytest.mark.parametrize(
    "convert",
    [
        lambda logits, wires: (logits.astype(np.float64), wires.astype(np.uint64)),
        lambda logits, wires: (logits.astype(">f4"), wires.astype(np.float64)),
        lambda logits, wires: [logits.tolist(), wires.tolist()],
        lambda logits, wires: (tensord.asarray(logits), wires.astype(np.int8)),
        lambda logits, wires: (tensord.asarray(logits.T).T, tensord.asarray(wires, tensord.uint8)),
    ],
)
def test_layers_in_any_form(convert):
    perception, update = ((convert(*layer) for layer in part) for part in MODEL[:2])
    assert_runs_as(MODEL, logic.Automaton(perception, update)(STATE.tolist()))


def test_integer_logits_become_parameters():
    whole = in_dtype(MODEL, np.int16)
    automaton = logic.Automaton(*whole)
    assert [x.dtype for x in automaton.parameters().values()] == [tensord.float32] * 5
    assert_runs_as(whole, automaton.run(STATE))


@pytest.mark.parametrize("logits", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64"])
def test_the_state_keeps_its_dtype(logits, dtype):
    automaton, state = logic.Automaton(*in_dtype(MODEL, logits)), STATE.astype(dtype)
    expected = oracle.run(MODEL, STATE, 3, hard=True).astype(dtype)
    assert_same(automaton.run(state, 3, hard=True), expected)
    assert_same(tensord.compile(automaton.run)(state, 3, True), expected)
    assert automaton.run(state).dtype == (dtype if "float" in dtype else logits)


def test_the_modules_alone_take_bits_and_host_layers():
    features = logic.perceive(STATE.astype(np.int64), MODEL.perception)
    assert features.dtype is tensord.float32
    assert_runs_as(MODEL, logic.update(features, MODEL.update))
    *hidden, (logits, wires) = MODEL.update
    x = logic.update(features, hidden)
    assert_runs_as(MODEL, logic.gate_layer(x, logits.tolist(), wires.tolist()))


def test_a_first_run_is_one_round_trip(session):
    cost = counted(session, lambda: np.asarray(logic.Automaton(*MODEL).run(STATE, 100)))
    assert cost["round_trips"] == 1


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("logits", [np.float32, np.float64])
def test_a_warm_step_is_one_op_and_one_launch(session, hard, logits):
    automaton, state = logic.Automaton(*in_dtype(MODEL, logits)), tensord.asarray(STATE)
    automaton.run(state, hard=hard)
    cost = counted(session, lambda: tensord.eval(automaton.run(state, hard=hard)))
    assert (cost["ops"], cost["kernel_launches"], cost["bytes_uploaded"]) == (1, 1, 0)


def test_hard_bits_go_through_the_circuit(session):
    automaton, bits = logic.Automaton(*MODEL), tensord.asarray(STATE == 1)
    assert automaton.circuit() is automaton.circuit()
    cost = counted(session, lambda: np.asarray(automaton.run(bits, 200, hard=True)))
    assert (cost["ops"], cost["round_trips"]) == (1, 1)
    assert cost["kernel_launches"] < 10


@pytest.mark.long
def test_hard_bits_run_on_a_model_too_large_for_a_circuit():
    logits = tensord.broadcast_to(tensord.asarray(np.eye(16)[12]), (2**17 + 1, 8, 16))
    wires = np.full((8, 2), 4)
    automaton = logic.Automaton([(logits, wires)], [(np.eye(16)[[3]], [[1, 1]])])
    assert_same(automaton.run([[[True]]], hard=True), [[[False]]])


def write(automaton):
    automaton.update[-1].logits[...] = NEGATED


def write_rows(automaton):
    for row, logits in zip(automaton.update[-1].logits, NEGATED, strict=True):
        row += logits - row


def write_in_a_program(automaton):
    tensord.compile(write)(automaton)


def replace_an_entry(automaton):
    automaton.update[-1] = tuple(map(tensord.asarray, OPPOSITE.update[-1]))


def replace_with_numpy(automaton):
    automaton.update[-1] = OPPOSITE.update[-1]


def replace_the_list(automaton):
    automaton.update = resident(OPPOSITE).update


def append_a_layer(automaton):
    negation = 40 * np.eye(16, dtype=np.float32)[[12] * 3], np.stack([np.arange(3)] * 2, 1)
    automaton.update.append(logic.Layer(*map(tensord.asarray, negation)))


def load(automaton):
    automaton.load_state_dict(logic.Automaton(*OPPOSITE).state_dict())


@pytest.mark.parametrize(
    "change",
    [
        *(write, write_rows, write_in_a_program, load),
        *(replace_an_entry, replace_with_numpy, replace_the_list, append_a_layer),
    ],
)
def test_every_kind_of_run_follows_a_change(change):
    automaton = logic.Automaton(*MODEL)
    compiled = tensord.compile(lambda state: automaton.run(state))
    for model in MODEL, OPPOSITE:
        assert_runs_as(model, automaton.run(STATE))
        assert_runs_as(model, automaton.run(STATE.astype(np.float64)))
        assert_runs_as(model, automaton.run(STATE, hard=True), hard=True)
        assert_runs_as(model, automaton.run(STATE == 1, hard=True), hard=True)
        assert_runs_as(model, compiled(STATE))
        assert_runs_as(model, tensord.loop(2, automaton.run, STATE), steps=2)
        if model is MODEL:
            change(automaton)


def test_it_follows_its_wires_its_edges_and_the_bases_of_views():
    both = tensord.asarray(np.stack([LAST[0], NEGATED]))
    wires = tensord.asarray(LAST[1])
    automaton = logic.Automaton(MODEL.perception, [*MODEL.update[:-1], (both[0], wires)])

    def assert_is(model):
        assert_runs_as(model, automaton.run(STATE))
        assert_runs_as(model, automaton.run(STATE == 1, hard=True), hard=True)

    assert_is(MODEL)
    automaton.update[-1] = both[1], wires
    assert_is(OPPOSITE)
    both[1] = LAST[0]
    assert_is(MODEL)
    automaton.periodic = True
    assert_is(MODEL._replace(periodic=True))
    wires[...] = LAST[1][::-1]
    assert_is(
        MODEL.with_layers([*MODEL.layers[:-1], (LAST[0], LAST[1][::-1])])._replace(periodic=True)
    )


def test_copies_are_on_their_own():
    automaton = logic.Automaton(*MODEL)
    copies = copy.deepcopy(automaton), automaton.astype(tensord.float64)
    write(automaton)
    assert_runs_as(OPPOSITE, automaton.run(STATE))
    for one in copies:
        assert_runs_as(MODEL, one.run(STATE))


def test_it_frees_all_that_it_kept(session):
    automaton = logic.Automaton(*MODEL)
    tensord.eval(automaton.run(STATE.astype(np.float64), hard=True), automaton.run(STATE))
    gc.disable()
    try:
        del automaton
        assert session.stats()["live_bytes"] == 0
    finally:
        gc.enable()


def test_host_operands_join_the_session_of_the_layers(daemon):
    automaton = logic.Automaton(*MODEL)
    with connect(daemon):
        assert_runs_as(MODEL, automaton.run(STATE))
        assert_runs_as(MODEL, logic.Automaton(MODEL.perception, automaton.update).run(STATE))


def through_an_argument(automaton):
    return tensord.grad(loss_of)(automaton).parameters().values()


def built_inside(automaton):
    def loss(logits):
        return loss_of(logic.Automaton(*MODEL.with_logits(logits)))

    return tensord.grad(loss)(list(automaton.parameters().values()))


def compiled(automaton):
    return tensord.compile(tensord.grad(loss_of))(automaton).parameters().values()


def step_by_step(automaton):
    def loss(automaton):
        return ((automaton.run(automaton.run(STATE)) - 0.25) ** 2).sum()

    return tensord.grad(loss)(automaton).parameters().values()


def through_nested_loops(automaton):
    def loss(automaton):
        last = tensord.loop(2, lambda state: tensord.loop(1, automaton.run, state), STATE)
        return ((last - 0.25) ** 2).sum()

    return tensord.grad(loss)(automaton).parameters().values()


@pytest.mark.parametrize(
    "gradients", [through_an_argument, built_inside, compiled, step_by_step, through_nested_loops]
)
def test_a_kept_fold_cuts_no_gradient(gradients):
    model = MODEL.with_logits([logits / 4 for logits in MODEL.logits])
    automaton, rng = logic.Automaton(*model), np.random.default_rng(0)
    before = np.asarray(automaton.run(STATE))
    found = list(map(np.asarray, gradients(automaton)))

    def moved(place, by):
        logits = [z + by if at == place else z for at, z in enumerate(model.logits)]
        return ((oracle.run(model.with_logits(logits), STATE, 2) - 0.25) ** 2).sum()

    for place, gradient in enumerate(found):
        nudge = 1e-5 * rng.standard_normal(gradient.shape)
        change = (moved(place, nudge) - moved(place, -nudge)) / 2
        assert (gradient * nudge).sum() == pytest.approx(change, rel=1e-2)
    assert len(found) == 5
    assert_same(automaton.run(STATE), before)


@pytest.mark.parametrize("hard", [False, True])
def test_a_loop_that_leaves_the_logits_alone_folds_before_it_starts(session, hard):
    automaton, state = logic.Automaton(*MODEL), tensord.asarray(STATE)

    def loop(count):
        return tensord.loop(count, lambda state: automaton.run(state, hard=hard), state)

    def launches(run, count):
        return counted(session, lambda: tensord.eval(run(count)))["kernel_launches"]

    for run in loop, tensord.compile(loop):
        assert_runs_as(MODEL, run(3), 3, hard)
        assert launches(run, 13) - launches(run, 3) == 10


def test_training_joins_the_wires_once():
    automaton = logic.Automaton(*MODEL)
    optimizer = optim.SGD(automaton, 0.1)
    tensord.eval()
    tensord.loop(2, lambda _: optimizer.step(tensord.grad(loss_of)(automaton)), None)
    plan = tensord.explain()
    assert "-> float32[54,4]" in plan
    assert "-> int32[38,2]" not in plan[plan.index("each iteration") :]


def test_a_gradient_for_the_state_alone_uses_the_kept_fold():
    automaton = logic.Automaton(*MODEL)
    tensord.eval()
    gradient = tensord.grad(lambda state: automaton.run(state).sum())(STATE)
    assert "float32[54,4]" not in tensord.explain()
    write(automaton)
    opposite = tensord.grad(lambda state: automaton.run(state).sum())(STATE)
    np.testing.assert_allclose(np.asarray(gradient), -np.asarray(opposite), atol=1e-4)
    assert float(abs(gradient).max()) > 0.5


def test_a_gradient_refuses_a_function_that_runs_the_callers_automaton():
    automaton = logic.Automaton(*MODEL)
    with pytest.raises(tensord.TraceError, match="through the caller's object"):
        tensord.grad(lambda _: loss_of(automaton))(automaton)


def turn_over(logits):
    logits[...] = logits[:, ::-1]


@pytest.mark.parametrize("how", ["captured", "carried", "inside", "nested"])
def test_a_loop_that_writes_the_logits_folds_in_each_iteration(how):
    automaton = logic.Automaton(*MODEL)
    logits = automaton.update[-1].logits

    def body(carried, _):
        one = carried if how == "inside" else automaton
        y = tensord.loop(1, one.run, STATE) if how == "nested" else one.run(STATE)
        turn_over(carried if how == "carried" else one.update[-1].logits)
        return carried, y

    start = {"carried": logits, "inside": automaton}.get(how)
    _, results = tensord.scan(body, start, length=3)
    for result, model in zip(results, (MODEL, OPPOSITE, MODEL), strict=True):
        assert_runs_as(model, result)
    assert_runs_as(OPPOSITE, automaton.run(STATE))


def test_a_trace_follows_its_own_writes():
    automaton = logic.Automaton(*MODEL)

    @tensord.compile
    def around():
        before = automaton.run(STATE)
        turn_over(automaton.update[-1].logits)
        return before, automaton.run(STATE)

    for model, result in zip((MODEL, OPPOSITE, OPPOSITE, MODEL), around() + around(), strict=True):
        assert_runs_as(model, result)


def test_a_condition_and_a_body_each_fold_for_themselves():
    def cond(carried):
        automaton, state, count = carried
        return (automaton.run(state).sum() >= 0) & (count < 2)

    def body(carried):
        automaton, state, count = carried
        return automaton, automaton.run(state), count + 1

    assert_runs_as(MODEL, tensord.while_loop(cond, body, (logic.Automaton(*MODEL), STATE, 0))[1], 2)


def test_a_circuit_needs_values():
    automaton = logic.Automaton(*MODEL)
    with pytest.raises(tensord.TraceError, match="cannot extract a circuit while tracing"):
        tensord.compile(automaton.circuit)()


def test_it_trains_and_resumes_as_a_module(tmp_path):
    def start(seed):
        automaton = logic.build_automaton(3, 2, [8, 4], [16, 8, 4], seed=seed)
        return automaton, optim.AdamW(automaton, lr=0.3)

    def train(automaton, optimizer):
        def step(state):
            optimizer.step(optim.clip_by_value(tensord.grad(loss_of)(automaton), 100))
            return state

        tensord.loop(30, step, None)
        assert_same(automaton.run(STATE), np.asarray(copy.deepcopy(automaton).run(STATE)))
        return float(loss_of(automaton))

    first, second = start(seed=0), start(seed=1)
    assert list(first[0].parameters())[1:3] == ["perception.1.logits", "update.0.logits"]
    assert float(loss_of(first[0])) > 5 * train(*first)
    nn.save_checkpoint(tmp_path / "run.safetensors", *first)
    nn.load_checkpoint(tmp_path / "run.safetensors", *second)
    assert train(*first) == train(*second)


def test_only_an_asynchronous_run_draws(session):
    automaton = logic.Automaton(*MODEL)
    start = tensord.random.get_state()
    automaton.run(STATE)
    assert tensord.random.get_state() == start
    drawn = tensord.compile(lambda: automaton.run(STATE, rate=0.5))
    assert (drawn() != drawn()).any()
    forms = len(session._recorder.forms)
    for seed in range(20):
        floats, bits = (automaton.run(x, 3, True, rate=0.5, seed=seed) for x in (STATE, STATE == 1))
        assert_same(bits, np.asarray(floats) == 1)
    assert len(session._recorder.forms) - forms < 20


def with_layer(position, layer):
    layers = MODEL.layers
    layers[position] = layer
    return MODEL.with_layers(layers)


WINDOW = MODEL.perception[0]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (
            with_layer(0, (WINDOW[0], WINDOW[1] * 0 + 9)),
            IndexError,
            "perception layer 0 has a wire",
        ),
        (
            with_layer(4, (LAST[0], LAST[1] * 0 - 1)),
            IndexError,
            "update layer 2 has a wire to input -1",
        ),
        (with_layer(4, (LAST[0], LAST[1] + 2.0**32)), IndexError, "to input 42949672"),
        (with_layer(3, (LAST[0][:1], LAST[1][:1])), IndexError, "its inputs are 0 to 0"),
        (with_layer(4, (LAST[0][:1], LAST[1][:1])), IndexError, "update layer 2, the last, gives"),
        (with_layer(4, (LAST[0], LAST[1] + 0.5)), TypeError, "update layer 2: the wires must be"),
        (with_layer(4, LAST[::-1]), TypeError, "update layer 2: the wires must be integers"),
        (with_layer(0, (WINDOW[0] * 1j, WINDOW[1])), TypeError, "perception layer 0: the logits"),
        (with_layer(2, ([[1], []], LAST[1])), ValueError, "update layer 0: cannot make an array"),
        (with_layer(4, (LAST[0][:, :4], LAST[1])), ValueError, "update layer 2 needs 16 logits"),
        (with_layer(1, LAST[0]), TypeError, "perception layer 1 must be a pair (logits, wires)"),
        ((None, MODEL.update), TypeError, "perception must be a list of (logits, wires), not None"),
        ((MODEL.perception, []), ValueError, "at least one update layer"),
        ((*MODEL[:2], "yes"), TypeError, "periodic must be True or False"),
    ],
)
def test_bad_layers_raise_at_the_line(arguments, error, words):
    with pytest.raises(error, match=re.escape(words)) as raised:
        logic.Automaton(*arguments)
    assert isinstance(raised.value, tensord.Error)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: a.run(STATE[..., :2]), "update layer 2, the last, gives 3 channels"),
        (lambda a: a.run(STATE[..., :2] == 1, hard=True), "update layer 2, the last, gives 3"),
        (lambda a: a.run(STATE[0, 0]), "the state must be [batch, height, width, channels]"),
        (lambda a: a.run(STATE * 1j), "does not take complex64"),
        (lambda a: a.run(STATE, -1), "steps must not be negative"),
        (lambda a: a.run(STATE, 1.5), "steps must be an integer"),
        (lambda a: a.run(STATE, rate=60), "rate must be from 0 to 1"),
        (lambda a: a.update.append(3) or a.run(STATE), "update layer 3 must be a pair"),
        (lambda a: logic.update(STATE, MODEL.update), "update layer 0 has a wire"),
        (lambda a: logic.update(1.0, MODEL.update), "update layer 0 needs an axis"),
        (lambda a: logic.perceive(STATE, []), "at least one layer"),
        (lambda a: logic.gate_layer([0.0], *LAST), "the layer has a wire"),
    ],
)
def test_a_bad_call_raises_at_the_line(call, words):
    with pytest.raises(tensord.Error, match=re.escape(words)):
        call(logic.Automaton(*MODEL))


@pytest.mark.parametrize(
    ("build", "architecture", "gates"),
    [
        (logic.life, models.LIFE, (240, 2303)),
        (logic.checkerboard, models.CHECKERBOARD, (224, 2816)),
        (
            lambda: logic.checkerboard(asynchronous=True),
            models.CHECKERBOARD._replace(hidden=(256,) * 14 + (128, 64, 32, 16, 8)),
            (224, 3840),
        ),
    ],
)
def test_the_published_models_are_where_training_starts(build, architecture, gates):
    automaton, expected = build(), models.untrained(architecture)
    built = on_host(automaton)
    assert automaton.periodic is expected.periodic
    assert tuple(sum(logits.size // 16 for logits, _ in part) for part in built[:2]) == gates
    for (logits, wires), wanted in zip(built.layers, expected.layers, strict=True):
        np.testing.assert_array_equal(logits, wanted[0], strict=True)
        assert sorted(wires.tolist()) == sorted(wanted[1].tolist())


def test_a_seed_decides_each_layers_wiring():
    seed = 2**60 + 5
    built = on_host(logic.build_automaton(2, 3, [8, 4], [13, 7, 4], seed=seed))
    assert_same(logic.window_wires(seed=5 * 4096), built.layers[0][1])
    for place, inputs in enumerate([8, 26, 13, 7, 4], 1):
        wires = built.layers[place][1]
        assert_same(logic.gate_wires(inputs, len(wires), seed=5 * 4096 + place), wires)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((1, 2, [9], [4]), "perception layer 0 has a gate for each of 8 neighbours, but got 9"),
        ((1, 2, [8, 3], [4]), "perception layer 1: gate_wires: a layer on 8 inputs needs from 4"),
        ((1, 2, [8, 4], [6]), "update layer 1: gate_wires: a layer on 6 inputs needs from 3"),
        ((0, 2, [8], [4]), "channels must be positive"),
        ((1, 2, [8], [4], False, -1), "seed must be from 0"),
    ],
)
def test_a_model_that_cannot_be_wired(arguments, words):
    with pytest.raises(tensord.InvalidValueError, match=re.escape(words)):
        logic.build_automaton(*arguments)


def test_too_many_layers():
    layer = tuple(map(tensord.asarray, (LAST[0], LAST[1] % 3)))
    with pytest.raises(tensord.InvalidValueError, match="there are 2049 layers; the limit is 2048"):
        logic.Automaton([], [layer] * 2049)


def test_a_fold_that_found_no_memory_is_tried_again(start_daemon):
    with connect(start_daemon("--host-memory", "32MiB")):
        gates = 1 << 16  # Their logits take 4 MiB.
        logits = tensord.broadcast_to(tensord.asarray(40 * np.eye(16)[12], "float32"), (gates, 16))
        layers = [(logits, tensord.zeros((gates, 2), "int32")), (logits[:1], [[0, 0]])]
        ballast = tensord.random.uniform((30 << 18,))
        tensord.eval(ballast)
        automaton = logic.Automaton([], layers)
        with pytest.raises(tensord.ResourceExhaustedError):
            tensord.eval(automaton.run([[[1.0]]]))
        del ballast
        assert automaton.run([[[1.0]]]).tolist() == [[[1.0]]]
