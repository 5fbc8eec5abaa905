"""What the tests of logic gates share."""

import numpy as np
from daemon.wire import BFLOAT16

import tensord
from bench.logic import models
from bench.logic.models import Architecture
from bench.logic.oracle import TRUTH, shares

from .numerics import FLOAT32

# No width is a multiple of a vector's, and the perception has several outputs.
SMALL = Architecture(channels=3, kernels=2, perception=(11, 5), hidden=(13, 6))
# The last two leave a ragged tile of cells, and rows that end within a vector.
GRIDS = [(9, 1, 1), (1, 3, 3), (1, 17, 33), (3, 5, 7)]


def draw_model(architecture=SMALL, dtype=FLOAT32, periodic=False):
    model = models.lively(architecture, models.arbitrary_wires, 9 if architecture == SMALL else 0)
    return in_dtype(model, dtype)._replace(periodic=periodic)


def in_dtype(model, dtype):
    return model.with_logits([logits.astype(dtype) for logits in model.logits])


def draw_bits(*shape, dtype=FLOAT32):
    return models.bits(np.random.default_rng(0), shape).astype(dtype)


def draw_reals(*shape, dtype=FLOAT32):
    """Near enough to 0 and 1 that a few layers do not wash them out."""
    return np.random.default_rng(0).beta(0.3, 0.3, shape).astype(dtype)


def resident(model):
    return model.with_layers([tuple(map(tensord.asarray, layer)) for layer in model.layers])


def automaton_of(model):
    return tensord.logic.Automaton(*resident(model))


def run(model, state, *arguments, **options):
    return np.asarray(automaton_of(model).run(tensord.asarray(state), *arguments, **options))


def changing_cells(state, steps, rate, seed):
    draws = tensord.random.uniform((steps, *state.shape[:-1]), seed=seed)
    return np.asarray(draws) < np.float32(rate)


def too_wide(model):
    """The same function, with more gates in the first update layer than any kernel has room for."""
    (logits, wires), *rest = model.update
    gates = 1 << 17
    wide = np.resize(logits, (gates, 16)), np.resize(wires, (gates, 2))
    return model._replace(update=[wide, *rest])


def attributes_of(model):
    """As the raw ops take its architecture."""
    return {
        "perception": [len(wires) for _, wires in model.perception],
        "update": [len(wires) for _, wires in model.update],
        "kernels": len(model.logits[0]),
        "periodic": model.periodic,
    }


def tables_of(model, hard=False):
    """What pack_gates must give, by the gates' values at the four corners."""
    logits = np.concatenate([each.reshape(-1, 16) for each in model.logits])
    neither, only_b, only_a, both = (shares(logits, hard) @ TRUTH).T
    terms = neither, only_a - neither, only_b - neither, both - only_a - only_b + neither
    wires = np.concatenate([wires for _, wires in model.layers], dtype=np.int32)
    return np.stack(terms, 1).astype(logits.dtype), wires


def assert_within(actual, expected, dtype, tolerance):
    """Of an oracle's result, which must vary for that to say anything."""
    assert models.varying(expected) > 0
    # The SDK gives NumPy a bfloat16 as float32.
    assert actual.dtype == (FLOAT32 if dtype == BFLOAT16 else dtype)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=tolerance)
