"""Logic gates, their networks and their automata against NumPy in float64."""

import itertools

import numpy as np
import pytest
from daemon.wire import BFLOAT16

import tensord
from bench.logic import models, oracle
from bench.logic.models import CHECKERBOARD, LIFE, Architecture

from .automata import (
    GRIDS,
    assert_within,
    attributes_of,
    automaton_of,
    changing_cells,
    draw_bits,
    draw_model,
    draw_reals,
    resident,
    run,
    tables_of,
    too_wide,
)
from .gradients import call_op
from .layouts import LAYOUTS, broadcast
from .normwise import compute
from .numerics import FLOAT16, FLOAT32, FLOAT64, INTEGERS, assert_matches

COVERS = ["gate_layer", "pack_gates", "run_gates", "run_automaton", "window_wires", "gate_wires"]

# A 16-bit result is rounded once.
LAYER_TOLERANCES = {FLOAT16: 3e-4, BFLOAT16: 2e-3, FLOAT32: 1e-5, FLOAT64: 1e-14}
STEP_TOLERANCES = LAYER_TOLERANCES | {FLOAT32: 1e-4, FLOAT64: 1e-12}
EVERY_FLOAT = pytest.mark.parametrize("dtype", STEP_TOLERANCES, ids=str)
BOTH_EDGES = pytest.mark.parametrize("periodic", [False, True], ids=["zeros", "periodic"])


def draw_layer(inputs, *shape, dtype=FLOAT32):
    rng = np.random.default_rng(0)
    logits = models.lively_logits(rng, shape, lead=5).astype(dtype)
    return logits, models.arbitrary_wires(rng, inputs, shape[-1])


def gate_layer(*operands, hard=False):
    return np.asarray(tensord.logic.gate_layer(*map(tensord.asarray, operands), hard=hard))


def check_layer(x, logits, wires):
    for hard in (False, True):
        expected = oracle.gate_layer(x, logits, wires, hard)
        actual = gate_layer(x, logits, wires, hard=hard)
        assert_within(actual, expected, x.dtype, LAYER_TOLERANCES[x.dtype])


def check_steps(model, state, steps=1, **draws):
    """Soft gates come close. Hard ones do too, and are exact on bits."""
    changing = changing_cells(state, steps, **draws) if draws else None
    is_bits = np.isin(state, [0, 1]).all()
    for hard in (False, True):
        tolerance = 0 if hard and is_bits else STEP_TOLERANCES[state.dtype]
        expected = oracle.run(model, state, steps, hard, changing)
        assert_within(run(model, state, steps, hard, **draws), expected, state.dtype, tolerance)


def permutation(count, seed):
    return np.asarray(*call_op("random_permutation", n=count, seed=seed))


def cost(sdk, work):
    """How much each counter grows until its result is complete."""
    tensord.eval()
    before = sdk.stats()
    tensord.eval(work())
    return sdk.stats() - before


@pytest.mark.sanitize
def test_a_layer(sdk):
    check_layer(draw_reals(35, 11), *draw_layer(11, 19))


@EVERY_FLOAT
def test_a_layer_on_any_batch_shape(sdk, dtype):
    for batch, (inputs, gates) in itertools.product(GRIDS, [(1, 3), (2, 67), (131, 1)]):
        x = draw_reals(*batch, inputs, dtype=dtype)
        check_layer(x, *draw_layer(inputs, gates, dtype=dtype))


def test_a_layer_on_one_row_and_on_none(sdk):
    for shape in [(5,), (0, 5), (2, 0, 5)]:
        operands = draw_reals(*shape), *draw_layer(5, 7)
        expected = oracle.gate_layer(*operands).astype(FLOAT32)
        np.testing.assert_allclose(gate_layer(*operands), expected, 0, 1e-5, strict=True)


def test_kernels_of_logits_broadcast_with_the_inputs(sdk):
    for shape in [(6, 1, 9), (6, 4, 9), (9,)]:
        check_layer(draw_reals(*shape), *draw_layer(9, 4, 7))


@pytest.mark.long_on_gpu
def test_a_layer_too_wide_to_fuse(sdk):
    check_layer(draw_reals(3, 2**16 + 1), *draw_layer(2**16 + 1, 7))


def test_wires_of_any_integer_dtype(sdk):
    logits, wires = draw_layer(11, 19)
    model = draw_model()
    for dtype in INTEGERS:
        check_layer(draw_reals(9, 11), logits, wires.astype(dtype))
        layers = [(logits, wires.astype(dtype)) for logits, wires in model.layers]
        check_steps(model.with_layers(layers), draw_bits(1, 5, 7, 3))


def test_the_sixteen_functions_by_name(sdk):
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], FLOAT32)
    a, b = x.T == 1
    first = [a & ~a, a & b, a & ~b, a, ~a & b, b, a ^ b, a | b]
    expected = np.stack([*first, *(~answers for answers in reversed(first))], 1)
    logits, wires = np.eye(16, dtype=FLOAT32), np.tile([0, 1], (16, 1))
    np.testing.assert_array_equal(gate_layer(x, logits, wires, hard=True), expected)
    np.testing.assert_array_equal(gate_layer(x, 1e30 * logits, wires), expected)


def test_the_lowest_function_wins_a_tie(sdk):
    pairs = np.array([*itertools.combinations(range(16), 2)])
    logits = np.vstack([np.eye(16)[pairs].sum(1), np.zeros(16)]).astype(FLOAT32)
    x, wires = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], FLOAT32), np.tile([0, 1], (121, 1))
    layers = [(tensord.asarray(logits), tensord.asarray(wires))]
    network = tensord.logic.update(tensord.asarray(x), layers, hard=True)
    for answers in (gate_layer(x, logits, wires, hard=True), np.asarray(network)):
        assert ([8, 4, 2, 1] @ answers).tolist() == [*pairs[:, 0], 0]


def test_a_logit_of_minus_infinity_rules_its_function_out(sdk):
    logits, wires = draw_layer(11, 19)
    logits[:, ::3] = -np.inf
    check_layer(draw_reals(9, 11), logits, wires)


@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_the_tables_of_a_network(session, hard):
    model = draw_model()
    for layout in LAYOUTS:
        operands = [layout(session, x) for layer in model.layers for x in layer]
        tables = session.op("pack_gates", *operands, perception=2, hard=hard, result_count=2)
        (coefficients, wires), expected = session.outcomes(tables), tables_of(model, hard)
        np.testing.assert_allclose(coefficients, expected[0], 0, 0 if hard else 1e-6, strict=True)
        assert_matches(wires, expected[1])


@pytest.mark.sanitize
@BOTH_EDGES
def test_a_step_on_each_size_of_grid(sdk, periodic):
    model = draw_model(periodic=periodic)
    for grid in GRIDS:
        check_steps(model, draw_bits(*grid, 3))
    check_steps(model, draw_reals(2, 4, 5, 3))


@EVERY_FLOAT
@BOTH_EDGES
def test_several_steps_on_thin_and_wide_grids(sdk, dtype, periodic):
    model = draw_model(dtype=dtype, periodic=periodic)
    for grid in [(2, 1, 70), (2, 70, 1), (5, 2, 2), (1, 3, 300), (2, 16, 16), (6, 7), (2, 3, 4, 5)]:
        check_steps(model, draw_bits(*grid, 3, dtype=dtype), steps=3)


@BOTH_EDGES
def test_one_cell_alone(sdk, periodic):
    model, states = draw_model(periodic=periodic), draw_reals(9, 1, 1, 3)
    results = np.concatenate([run(model, state[None]) for state in states])
    assert_within(results, oracle.run(model, states), FLOAT32, 1e-4)


def test_no_cells_and_no_steps(sdk):
    model = draw_model(periodic=True)
    for grid, steps in itertools.product([(0, 4, 5), (2, 0, 5), (2, 4, 0)], [1, 3]):
        assert_matches(run(model, draw_bits(*grid, 3), steps), draw_bits(*grid, 3))
    assert_matches(run(model, draw_reals(1, 4, 5, 3), 0), draw_reals(1, 4, 5, 3))
    state = tensord.zeros((0, 4, 5, 3))
    assert tensord.logic.perceive(state, resident(model).perception).shape == (0, 4, 5, 33)


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture(1, 1, (1,), ()),
        Architecture(2, 3, (5,), (1,)),
        Architecture(5, 1, (33, 2, 17), (67, 3, 129)),
        Architecture(1, 37, (8, 3), (31, 31)),
        Architecture(19, 5, (9, 1), (300, 41)),
        Architecture(67, 2, (3,), (70,)),
        Architecture(4, 1, (), (9,)),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_odd_architectures(sdk, architecture, dtype):
    for periodic in (False, True):
        state = draw_bits(2, 5, 7, architecture.channels, dtype=dtype)
        check_steps(draw_model(architecture, dtype, periodic), state)


@pytest.mark.parametrize("architecture", [LIFE, CHECKERBOARD], ids=["life", "checkerboard"])
def test_the_published_architectures(sdk, architecture):
    model = models.lively(architecture, cells=9)
    for grid in [(20, 3, 3), (1, 17, 33)]:
        check_steps(model, draw_bits(*grid, architecture.channels))


def test_hard_gates_stay_exact_through_many_steps(sdk):
    model, state = draw_model(periodic=True), draw_bits(1, 9, 11, 3)
    expected = oracle.run(model, state, 101, hard=True)
    assert not np.array_equal(expected, oracle.run(model, state, 100, hard=True))
    assert_within(run(model, state, 101, hard=True), expected, FLOAT32, 0)


@BOTH_EDGES
@pytest.mark.parametrize("hard", [False, True], ids=["soft", "hard"])
def test_the_perception_and_the_update_alone(sdk, periodic, hard):
    model = draw_model(periodic=periodic)
    perception, update, _ = resident(model)
    for grid in GRIDS:
        state = draw_bits(*grid, 3)
        features = tensord.logic.perceive(tensord.asarray(state), perception, periodic, hard)
        expected = oracle.perceive(state, model.perception, periodic, hard)
        assert_within(np.asarray(features), expected, FLOAT32, 0 if hard else 1e-5)
    for batch in [(67,), (2, 3, 4, 5)]:
        x = draw_reals(*batch, 33)
        outputs = tensord.logic.update(tensord.asarray(x), update[:2], hard)
        assert_within(np.asarray(outputs), oracle.update(x, model.update[:2], hard), FLOAT32, 1e-5)


def test_operands_of_every_layout(session):
    model, state, layer = draw_model(periodic=True), draw_bits(2, 5, 7, 3), draw_layer(3, 7)
    cases = [(state, layout) for layout in LAYOUTS]
    for x, layout in [*cases, (np.broadcast_to(state[:1, :1], state.shape), broadcast)]:
        for name, more in [("run_gates", {}), ("run_automaton", {"steps": 2})]:
            attributes = attributes_of(model) | more
            result = compute(session, name, x, *tables_of(model), layout=layout, **attributes)
            assert_within(result, oracle.run(model, x, **more), FLOAT32, 1e-4)
        result = compute(session, "gate_layer", x, *layer, layout=layout)
        assert_within(result, oracle.gate_layer(x, *layer), FLOAT32, 1e-5)


def test_a_released_state_is_not_overwritten_while_its_neighbours_read_it(session):
    model, state = draw_model(periodic=True), draw_bits(1, 40, 70, 3)
    for steps in (1, 2):
        x = session.upload(state)
        y = session.op("run_automaton", x, *tables_of(model), steps=steps, **attributes_of(model))
        assert_within(session.get(y, release=[x]), oracle.run(model, state, steps), FLOAT32, 1e-4)


def test_a_nan_reaches_only_the_gates_that_read_it(sdk):
    model, state = draw_model(), draw_bits(3, 4, 5, 3)
    state[1, 0, 0] = state[1, 3, 4] = np.nan
    np.testing.assert_allclose(run(model, state), oracle.run(model, state), 0, 1e-4)


@pytest.mark.sanitize
def test_cells_change_where_a_uniform_draw_is_below_the_rate(sdk):
    check_steps(draw_model(), draw_bits(2, 5, 7, 3), steps=3, rate=0.6, seed=7)


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.5, 0.999, 1.0])
def test_every_rate(sdk, rate):
    for dtype, steps, seed in [(FLOAT32, 1, 0), (FLOAT64, 4, 2**64 - 1)]:
        model, state = draw_model(dtype=dtype, periodic=True), draw_bits(2, 17, 33, 3, dtype=dtype)
        check_steps(model, state, steps, rate=rate, seed=seed)


def test_a_draw_that_equals_the_rate_is_not_below_it(sdk):
    state = draw_reals(1, 5, 7, 3)
    draws = np.asarray(tensord.random.uniform((1, 5, 7), seed=3))
    least = draws.min()
    for rate, count in [(least, 0), (np.nextafter(least, 1), 1)]:
        assert (run(draw_model(), state, rate=float(rate), seed=3) != state).any(-1).sum() == count


def test_runs_with_no_seed_differ(sdk):
    model, state = draw_model(), draw_reals(1, 17, 33, 3)
    first, second = ((run(model, state, rate=0.6) != state).any(-1) for _ in range(2))
    assert 0.4 < first.mean() < 0.8 and (first != second).mean() > 0.3


@BOTH_EDGES
def test_a_model_too_wide_to_fuse_gives_the_same_result(sdk, periodic):
    narrow, state = draw_model(periodic=periodic), draw_bits(2, 2, 3, 3)
    wide, x = automaton_of(too_wide(narrow)), tensord.asarray(state)
    for hard, options in [(False, {}), (True, {}), (False, {"steps": 2, "rate": 0.6, "seed": 7})]:
        result = np.asarray(wide.run(x, hard=hard, **options))
        expected = run(narrow, state, hard=hard, **options)
        assert_within(result, expected, FLOAT32, 0 if hard else 1e-5)
    assert cost(sdk, lambda: wide.run(x))["kernel_launches"] >= len(narrow.layers)


@pytest.mark.sanitize
@pytest.mark.parametrize("options", [{}, {"rate": 0.6, "seed": 1}], ids=["all", "some"])
def test_a_step_is_one_launch_and_a_run_one_round_trip_with_no_copies(sdk, options):
    automaton, state = automaton_of(draw_model()), tensord.asarray(draw_bits(1, 9, 11, 3))
    assert cost(sdk, lambda: automaton.run(state, 2, **options))["round_trips"] == 1
    # A loop that draws first stores its key.
    for steps, launches in [(1, 1), (100, 100 + bool(options))]:
        spent = cost(sdk, lambda: automaton.run(state, steps, **options))  # noqa: B023
        assert (spent["round_trips"], spent["ops"], spent["kernel_launches"]) == (1, 1, launches)
        # Only the check of the wires crosses the bus.
        assert spent["bytes_to_device"] + spent["bytes_from_device"] < state.nbytes


@pytest.mark.parametrize("architecture", [LIFE, CHECKERBOARD], ids=["life", "checkerboard"])
def test_the_published_architectures_are_fused(sdk, architecture):
    automaton = automaton_of(models.untrained(architecture))
    state = tensord.asarray(draw_bits(1, 3, 3, architecture.channels))
    tensord.eval(automaton.run(state))
    assert cost(sdk, lambda: automaton.run(state))["kernel_launches"] == 1


def test_the_wires_of_a_window(sdk):
    for seed in range(3):
        order = permutation(8, seed)
        expected = models.WINDOW_PAIRS[order]
        assert_matches(np.asarray(tensord.logic.window_wires(seed=seed)), expected)


def test_the_wires_of_a_layer_are_the_nearest_pairs_shuffled(sdk):
    sizes = [(n, gates) for n in range(2, 9) for gates in range((n + 1) // 2, n * (n - 1) // 2 + 1)]
    for seed, (inputs, gates) in enumerate([*sizes, (17, 128), (264, 256), (131, 131 * 65)]):
        order = permutation(gates, seed)
        wires = tensord.logic.gate_wires(inputs, gates, seed=seed)
        assert_matches(np.asarray(wires), models.nearest_pairs(inputs, gates)[order])


@pytest.mark.long
@pytest.mark.large
def test_the_wires_of_the_widest_layer(sdk):
    inputs = 1 << 24
    wires = np.asarray(tensord.logic.gate_wires(inputs, inputs + 9, seed=0)).astype(np.int64)
    expected = models.nearest_pairs(inputs, inputs + 9)
    assert_matches(*(np.sort(pairs @ [inputs, 1]) for pairs in (wires, expected)))
