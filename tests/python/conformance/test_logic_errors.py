"""A bad network is refused, with the name of the layer at fault."""

import re

import numpy as np
import pytest
from daemon.wire import pb

import tensord
from bench.logic import oracle

from .automata import (
    assert_within,
    attributes_of,
    draw_bits,
    draw_model,
    resident,
    run,
    tables_of,
    too_wide,
)
from .normwise import refusal
from .numerics import FLOAT32

MODEL, STATE = draw_model(), draw_bits(2, 2, 3, 3)
# The name of each of its layers, and the number of its inputs.
LAYERS = [
    ("perception layer 0", 9),
    ("perception layer 1", 11),
    ("update layer 0", 33),
    ("update layer 1", 13),
    ("update layer 2", 6),
]


def raises(kind, words):
    return pytest.raises(kind, match=re.escape(words), check=lambda e: isinstance(e, tensord.Error))


def changed(model, position, change):
    layers = model.layers
    layers[position] = change(*layers[position])
    return model.with_layers(layers)


def miswired(model, position, wire, side=1, dtype=np.int32):
    def change(logits, wires):
        wires = wires.astype(dtype)
        wires[-1, side] = wire
        return logits, wires

    return changed(model, position, change)


def stray(position, wire):
    name, inputs = LAYERS[position]
    return f"{name} has a wire to input {wire}, but its inputs are 0 to {inputs - 1}"


@pytest.mark.sanitize
@pytest.mark.parametrize("position", range(len(LAYERS)))
def test_a_wire_out_of_range(sdk, position):
    for side, wire in [(0, LAYERS[position][1]), (1, -1), (1, 2**31 - 1), (0, -(2**31))]:
        with raises(IndexError, stray(position, wire)):
            run(miswired(MODEL, position, wire, side), STATE, steps=1 + 2 * side)
    assert_within(run(MODEL, STATE), oracle.run(MODEL, STATE), FLOAT32, 1e-4)


@pytest.mark.parametrize("position", [1, 2, 4])
def test_a_wire_out_of_range_in_a_model_too_wide_to_fuse(sdk, position):
    with raises(IndexError, stray(position, -1)):
        run(miswired(too_wide(MODEL), position, -1), STATE[:1, :1])


@pytest.mark.parametrize(
    ("wire", "dtype"),
    [(1 << 16, "i4"), (1 << 32, "i8"), (-(1 << 32), "i8"), (2**32 - 1, "u4"), (1 << 63, "u8")],
)
def test_a_wire_does_not_wrap_into_range(sdk, wire, dtype):
    model = miswired(MODEL, 3, wire, dtype=dtype)
    with raises(IndexError, "update layer 1 has a wire to input"):
        run(model, STATE, hard=True)
    with raises(IndexError, "the layer has a wire to input"):
        np.asarray(tensord.logic.gate_layer(tensord.ones((2, 13)), *resident(model).update[1]))


@pytest.mark.parametrize("steps", [1, 3])
def test_a_wire_out_of_range_fails_the_gradient_too(sdk, steps):
    model = resident(miswired(MODEL, 3, 13))

    def loss(logits):
        automaton = tensord.logic.Automaton(*model.with_logits(logits))
        return tensord.sum(automaton.run(tensord.asarray(STATE), steps))

    with raises(IndexError, stray(3, 13)):
        np.asarray(tensord.grad(loss)(model.logits)[0])


def test_a_wire_out_of_range_in_a_module_alone(sdk):
    with raises(IndexError, stray(1, 11)):
        perception = resident(miswired(MODEL, 1, 11)).perception
        np.asarray(tensord.logic.perceive(tensord.asarray(STATE), perception))
    with raises(IndexError, stray(4, 6)):
        update = resident(miswired(MODEL, 4, 6)).update
        np.asarray(tensord.logic.update(tensord.ones((4, 33)), update))


def test_widths_that_do_not_chain(sdk):
    model = changed(MODEL, 2, lambda logits, wires: (logits[:12], wires[:12]))
    with raises(IndexError, "update layer 1 has a wire to input 12, but its inputs are 0 to 11"):
        run(model, STATE)


@pytest.mark.parametrize("channels", [1, 4])
def test_a_state_with_other_channels(sdk, channels):
    words = f"update layer 2, the last, gives 3 channels, but the state has {channels}"
    with raises(ValueError, words):
        run(MODEL, draw_bits(1, 4, 4, channels))


def test_too_few_features(sdk):
    with raises(IndexError, "update layer 0 has a wire to input 32, but its inputs are 0 to 31"):
        np.asarray(tensord.logic.update(tensord.ones((4, 32)), resident(MODEL).update))


@pytest.mark.parametrize(
    ("position", "change", "words"),
    [
        (0, lambda z, w: (z[0], w), "needs logits [kernels,gates,16]"),
        (1, lambda z, w: (z[:1], w), "needs logits [2,5,16]"),
        (2, lambda z, w: (z[None], w), "needs logits [13,16]"),
        (2, lambda z, w: (z[:, :15], w), "needs 16 logits for each gate"),
        (3, lambda z, w: (z, w[:5]), "has logits for 6 gates, so it needs wires [6,2]"),
        (3, lambda z, w: (z, w.T), "has logits for 6 gates, so it needs wires [6,2]"),
        (3, lambda z, w: (z[:0], w[:0]), "has no gates"),
    ],
)
def test_a_malformed_layer(sdk, position, change, words):
    with raises(ValueError, f"{LAYERS[position][0]} {words}"):
        run(changed(MODEL, position, change), STATE)


def test_operands_that_are_no_layers(session):
    logits, wires = MODEL.update[0]
    for last, words in [
        ([logits], "has logits but no wires"),
        ([logits, wires * 1.0], "needs floating logits and integer wires"),
        ([wires, logits], "needs floating logits and integer wires"),
    ]:
        error = session.error(session.op("pack_gates", logits, wires, *last, result_count=2)[0])
        assert error.kind == pb.ERROR_KIND_TYPE and f"update layer 1 {words}" in error.message


@pytest.mark.parametrize(
    ("state", "options", "words"),
    [
        (STATE[0, 0], {}, "the state must be [batch, height, width, channels]"),
        (STATE[..., :0], {}, "perception layer 0 gets 0 channels"),
        (STATE, {"steps": -1}, "steps must not be negative"),
        *((STATE, {"rate": rate}, "rate must be from 0 to 1") for rate in (-0.1, 1.5, np.nan)),
    ],
)
def test_a_bad_run(sdk, state, options, words):
    with raises(ValueError, words):
        run(MODEL, state, **options)


@pytest.mark.parametrize(
    ("inputs", "gates", "words"),
    [
        (1, 1, "inputs must be from 2 to"),
        (1 << 40, 1 << 40, "inputs must be from 2 to"),
        (9, 4, "a layer on 9 inputs needs from 5 to 36 gates, but got 4"),
        (9, 37, "a layer on 9 inputs needs from 5 to 36 gates, but got 37"),
    ],
)
def test_a_wiring_that_does_not_exist(sdk, inputs, gates, words):
    with raises(ValueError, words):
        np.asarray(tensord.logic.gate_wires(inputs, gates))


@pytest.mark.parametrize("name", ["run_gates", "run_automaton"])
class TestForgedTables:
    def test_every_wire_is_checked(self, session, name):
        coefficients, wires = tables_of(MODEL)
        positions = np.repeat(range(len(LAYERS)), [len(each) for _, each in MODEL.layers])
        for row, side in np.ndindex(wires.shape):
            forged = wires.copy()
            forged[row, side] = inputs = LAYERS[positions[row]][1]
            kind, text = refusal(session, name, STATE, coefficients, forged, **attributes_of(MODEL))
            assert kind == pb.ERROR_KIND_INDEX and stray(positions[row], inputs) in text

    def test_widths_that_cut_the_tables_elsewhere(self, session, name):
        attributes = attributes_of(MODEL) | {"update": [2, 17, 3]}
        kind, text = refusal(session, name, STATE, *tables_of(MODEL), **attributes)
        assert kind == pb.ERROR_KIND_INDEX and "update layer 1 has a wire to input" in text

    @pytest.mark.parametrize(
        ("forged", "words"),
        [
            ({"kernels": 3}, "need coefficients of shape [70,4]"),
            ({"kernels": 1, "perception": [22, 10]}, "need wires of shape [54,2]"),
            ({"kernels": 0}, "kernels must be at least 1"),
            ({"kernels": 1 << 62}, "perception layer 0 gives more than"),
            ({"update": [19, 0, 3]}, "update layer 1 has 0 gates"),
            ({"update": [20, -1, 3]}, "update layer 1 has -1 gates"),
            ({"perception": [7, 1 << 62]}, f"perception layer 1 has {1 << 62} gates"),
            ({"update": [1] * 3000}, "update has 3000 layers"),
            ({"perception": [], "update": []}, "at least one layer"),
        ],
    )
    def test_attributes_that_do_not_fit(self, session, name, forged, words):
        attributes = attributes_of(MODEL) | forged
        kind, text = refusal(session, name, STATE, *tables_of(MODEL), **attributes)
        assert kind == pb.ERROR_KIND_VALUE and words in text
