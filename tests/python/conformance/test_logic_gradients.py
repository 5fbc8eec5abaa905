"""The gradients of logic gates, for the state and for every layer's logits."""

import numpy as np
import pytest

import tensord
from bench.logic import models, oracle
from bench.logic.models import CHECKERBOARD, LIFE, Architecture

from .automata import (
    GRIDS,
    SMALL,
    automaton_of,
    changing_cells,
    draw_bits,
    draw_model,
    draw_reals,
    in_dtype,
    resident,
    too_wide,
)
from .gradients import check_gradients
from .numerics import FLOAT16, FLOAT32, FLOAT64, assert_matches

GRADIENTS = ["gate_layer", "pack_gates", "run_gates", "run_automaton"]

BOTH_EDGES = pytest.mark.parametrize("periodic", [False, True], ids=["zeros", "periodic"])
BOTH_ORDERS = pytest.mark.parametrize("order", [1, 2])


def undecided(architecture=SMALL, dtype=FLOAT64, periodic=False):
    """A model whose gates are not yet so sure that their logits' gradients vanish."""
    model = draw_model(architecture, dtype, periodic)
    return model.with_logits([0.625 * logits for logits in model.logits])


def check_model(model, x, function, reference, **options):
    """Both functions take a model and x."""
    on_device = resident(model)
    assert models.varying(reference(model, x)) > 0
    check_gradients(
        lambda x, *logits: function(on_device.with_logits(logits), x),
        lambda x, *logits: reference(model.with_logits(logits), x),
        x,
        *model.logits,
        context=f"on {x.shape}",
        **options,
    )


def check_steps(model, state, steps=1, hard=False, order=1, **draws):
    changing = changing_cells(state, steps, **draws) if draws else None
    check_model(
        model,
        state,
        lambda model, x: tensord.logic.Automaton(*model).run(x, steps, hard, **draws),
        lambda model, x: oracle.run(model, x, steps, hard, changing),
        order=order,
    )


def gradients_of(model, state, steps, **draws):
    """Of a loss like training's: for the state, and then for each layer."""
    on_device = resident(model)

    def loss(state, logits):
        last = tensord.logic.Automaton(*on_device.with_logits(logits)).run(state, steps, **draws)
        return tensord.sum((last[..., 0] - 1) ** 2)

    for_state, for_logits = tensord.grad(loss, (0, 1))(tensord.asarray(state), on_device.logits)
    return [np.asarray(gradient) for gradient in (for_state, *for_logits)]


def assert_all_close(gradients, expected, tolerance):
    """As a share of the greatest element of each."""
    for actual, wanted in zip(gradients, expected, strict=True):
        assert np.abs(wanted).max() > 1e-5
        np.testing.assert_allclose(actual, wanted, 0, tolerance * np.abs(wanted).max())


@BOTH_ORDERS
@pytest.mark.parametrize("kernels", [(), (2,)], ids=str)
def test_a_layer(sdk, order, kernels):
    rng = np.random.default_rng(0)
    logits, wires = rng.normal(size=(*kernels, 7, 16)), models.arbitrary_wires(rng, 5, 7)
    on_device = tensord.asarray(wires)
    check_gradients(
        lambda x, logits: tensord.logic.gate_layer(x, logits, on_device),
        lambda x, logits: oracle.gate_layer(x, logits, wires),
        draw_reals(3, 1, 5, dtype=FLOAT64),
        logits,
        order=order,
    )


@pytest.mark.sanitize
def test_a_cross_section(sdk):
    for grid in GRIDS:
        check_steps(undecided(dtype=FLOAT32, periodic=grid[0] > 1), draw_reals(*grid, 3))
    check_steps(undecided(dtype=FLOAT32), draw_reals(2, 4, 5, 3), steps=3, rate=0.6, seed=7)


@BOTH_EDGES
@pytest.mark.parametrize("grid", [(9, 1, 1), (2, 1, 5), (2, 5, 1), (3, 2, 2), (2, 5, 7)], ids=str)
def test_a_step_where_windows_meet_the_edges(sdk, grid, periodic):
    check_steps(undecided(periodic=periodic), draw_reals(*grid, 3, dtype=FLOAT64))


@BOTH_ORDERS
@pytest.mark.parametrize("draws", [{}, {"rate": 0.6, "seed": 7}], ids=["all", "some"])
def test_several_steps(sdk, order, draws):
    model = draw_model(dtype=FLOAT64, periodic=bool(draws) == (order == 1))
    check_steps(model, draw_bits(2, 3, 5, 3, dtype=FLOAT64), 4 - order, order=order, **draws)


def test_half_precision(sdk):
    check_steps(undecided(dtype=FLOAT16), draw_reals(2, 5, 7, 3, dtype=FLOAT16))


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture(1, 1, (1,), ()),
        Architecture(5, 1, (33, 2, 17), (67, 3)),
        Architecture(2, 37, (8, 3), (31,)),
        Architecture(19, 3, (4,), (300,)),
        Architecture(4, 1, (), (9,)),
    ],
    ids=str,
)
def test_odd_architectures(sdk, architecture):
    state = draw_reals(2, 3, 4, architecture.channels, dtype=FLOAT64)
    check_steps(undecided(architecture, periodic=True), state)


@BOTH_ORDERS
def test_the_perception_and_the_update_alone(sdk, order):
    model = undecided()
    check_model(
        model._replace(update=[]),
        draw_reals(2, 5, 7, 3, dtype=FLOAT64),
        lambda model, x: tensord.logic.perceive(x, model.perception, periodic=True),
        lambda model, x: oracle.perceive(x, model.perception, periodic=True),
        order=order,
    )
    check_model(
        model._replace(perception=[]),
        draw_reals(35, 33, dtype=FLOAT64),
        lambda model, x: tensord.logic.update(x, model.update),
        lambda model, x: oracle.update(x, model.update),
        order=order,
    )


def test_hard_gates_pass_a_gradient_to_the_state_and_none_to_their_logits(sdk):
    check_steps(undecided(), draw_reals(2, 5, 7, 3, dtype=FLOAT64), steps=2, hard=True)


def test_a_strided_state_and_a_strided_gradient(sdk):
    def through_views(xp, step):
        def function(model, x):
            y = step(model, xp.flip(xp.permute_dims(x, (0, 2, 1, 3)), axis=3)[:, ::2])
            return xp.permute_dims(xp.sum(y, axis=0), (1, 0, 2))

        return function

    check_model(
        undecided(),
        draw_reals(2, 5, 7, 3, dtype=FLOAT64),
        through_views(tensord, lambda model, x: tensord.logic.Automaton(*model).run(x)),
        through_views(np, oracle.run),
    )


def test_the_state_alone(sdk):
    model, state = undecided(), draw_reals(2, 5, 7, 3, dtype=FLOAT64)
    automaton = automaton_of(model)
    check_gradients(lambda x: automaton.run(x, 2), lambda x: oracle.run(model, x, 2), state)


def test_no_cells_give_the_logits_no_gradient(sdk):
    for_state, *for_logits = gradients_of(undecided(), np.zeros((0, 4, 5, 3)), steps=2)
    assert for_state.shape == (0, 4, 5, 3) and not any(each.any() for each in for_logits)


@pytest.mark.parametrize(
    ("architecture", "grid", "steps"),
    [(LIFE, (20, 3, 3), 1), (CHECKERBOARD, (2, 7, 9), 2)],
    ids=["life", "checkerboard"],
)
def test_the_published_architectures_in_both_precisions(sdk, architecture, grid, steps):
    single, state = models.lively(architecture, cells=9), draw_bits(*grid, architecture.channels)
    double = in_dtype(single, FLOAT64)
    precise = gradients_of(double, state.astype(FLOAT64), steps)
    # A softmax's gradient for a share that is all but 1 is a difference that float32 mostly loses.
    kept = [True, *(oracle.shares(logits) < 0.5 for logits in single.logits)]
    both = (map(np.multiply, each, kept) for each in (gradients_of(single, state, steps), precise))
    assert_all_close(*both, 1e-3)

    # One central difference moves everything at once.
    rng = np.random.default_rng(0)
    directions = [rng.normal(size=gradient.shape) for gradient in precise]

    def loss(by):
        x, *logits = (x + by * d for x, d in zip([state, *double.logits], directions, strict=True))
        return np.sum((oracle.run(double.with_logits(logits), x, steps)[..., 0] - 1) ** 2)

    slope = sum(map(np.vdot, precise, directions))
    assert slope == pytest.approx((loss(1e-7) - loss(-1e-7)) / 2e-7, rel=1e-6)


def test_a_model_too_wide_to_fuse_has_the_same_gradients(sdk):
    model, state = undecided(dtype=FLOAT32, periodic=True), draw_reals(1, 2, 3, 3)
    expected = gradients_of(model, state, 2, rate=0.6, seed=7)
    gradients = gradients_of(too_wide(model), state, 2, rate=0.6, seed=7)
    at = 1 + len(model.perception)
    gradients[at], unread = np.split(gradients[at], [len(expected[at])])
    assert not unread.any()
    assert_all_close(gradients, expected, 1e-4)


@pytest.mark.large
def test_many_steps_keep_their_states_and_no_activations(start_confined):
    """Those would take 900 MiB."""
    daemon = start_confined("32MiB", "--threads", 2).daemon
    model, state = models.untrained(CHECKERBOARD._replace(periodic=True)), draw_bits(2, 16, 16, 8)
    with tensord.connect(daemon.address, token=daemon.token):
        assert all(1e-4 < np.abs(each).max() < np.inf for each in gradients_of(model, state, 100))


def test_bits_do_not_depend_on_the_threads(start_client):
    """The work is large enough to be shared."""
    model = draw_model(SMALL._replace(hidden=(200, 40)))

    def results(number):
        client = start_client("--threads", number, FAKE_CUDA_SEED=number)
        state = draw_reals(2, 17 if client.is_emulated else 117, 33, 3)
        with tensord.connect(client.daemon.address, token=client.daemon.token):
            last = automaton_of(model).run(tensord.asarray(state), 2, rate=0.6, seed=7)
            return [np.asarray(last), *gradients_of(model, state, 2, rate=0.6, seed=7)]

    first = results(1)
    for number in (2, 5):
        for result, expected in zip(results(number), first, strict=True):
            assert_matches(result, expected, f"with {number}")
