"""What a network of logic gates asks of the driver."""

import numpy as np
import pytest
from daemon.wire import pb

CHANNELS = 2
KERNELS = 3
PERCEPTION = [8, 2]
STATE = np.random.default_rng(0).random((1, 3, 5, CHANNELS), np.float32)


def draw_tables(update):
    """The coefficients of gates that nearly pass on their first input, and random wires."""
    rng = np.random.default_rng(1)
    features = CHANNELS * (1 + KERNELS * PERCEPTION[-1])
    inputs = [9, *PERCEPTION[:-1], features, *update[:-1]]
    layers = zip(inputs, PERCEPTION + update, strict=True)
    wires = np.concatenate([rng.integers(0, n, (gates, 2), np.int32) for n, gates in layers])
    noise = rng.uniform(0, 0.02, (KERNELS * sum(PERCEPTION) + sum(update), 4))
    return (noise + np.array([0, 0.94, 0, 0])).astype(np.float32), wires


def run(session, state, tables, update, **options):
    layers = {"perception": PERCEPTION, "kernels": KERNELS, "update": update}
    return session.op("run_automaton", state, *tables, **layers, seed=5, **options)


def gradients(session, state, tables, update):
    def loss(state, coefficients, wires):
        return session.op("sum", run(session, state, (coefficients, wires), update))

    program = session.program(loss)
    return session.op("value_and_grad", state, *tables, program=program, count=2, result_count=3)[
        1:
    ]


def kernels_of(rig):
    return [call["kernel"] for call in rig.trace("launch")]


@pytest.mark.parametrize("rate", [1.0, 0.6])
def test_a_step_is_one_launch_and_a_run_replays_with_no_copies(rig, rate):
    session, update = rig.open(), [16, CHANNELS]
    state, *tables = map(session.upload, [STATE, *draw_tables(update)])
    rig.forget()
    session.run(keep=[run(session, state, tables, update, rate=rate)])
    assert kernels_of(rig) == ["gates"]

    rig.forget()
    for _ in range(4):
        session.run(keep=[run(session, state, tables, update, rate=rate, steps=100)])
    replayed = sum(call["nodes"] for call in rig.trace("graph_launch"))
    assert replayed >= 100
    assert replayed + kernels_of(rig).count("gates") == 400
    # The error slot is cleared for each run, and read at its end and four times a second.
    copies = rig.trace("copy")
    assert len(copies) < 100
    assert max(copy["bytes"] for copy in copies) < STATE.nbytes


def test_gradients_repeat_in_whatever_order_threads_run(start_rig):
    update = [40, CHANNELS]
    state = np.random.default_rng(2).random((2, 9, 11, CHANNELS), np.float32)
    found = []
    for seed in ["1", "2"]:
        rig = start_rig(env={"FAKE_CUDA_SEED": seed})
        session = rig.open()
        found.append(session.outcomes(gradients(session, state, draw_tables(update), update)))
        assert kernels_of(rig).count("gates_pull_back") == 1
    for first, second in zip(*found, strict=True):
        assert first.std() > 0
        assert first.tobytes() == second.tobytes()


def test_the_first_layer_with_a_stray_wire_is_named(rig):
    session, update = rig.open(), [300, 300, CHANNELS]
    coefficients, wires = draw_tables(update)
    second_update = sum(PERCEPTION) + update[0]
    wires[second_update + np.array([0, 299, 300]), 1] = [300, 1 << 30, -1]
    tables = coefficients, wires
    results = [run(session, STATE, tables, update), *gradients(session, STATE, tables, update)]
    for error in session.outcomes(results):
        assert error.kind == pb.ERROR_KIND_INDEX
        assert f"update layer 1 has a wire to input {1 << 30}," in error.message


@pytest.mark.parametrize("architecture", ["75", "90"])
def test_the_widest_layers_fuse_whatever_shared_memory_there_is(start_rig, architecture):
    rig, update = start_rig(env={"FAKE_CUDA_ARCH": architecture}), [4096, 4096, CHANNELS]
    gpu, cpu = rig.open(), rig.open("cpu")
    result, expected = (on.get(run(on, STATE, draw_tables(update), update)) for on in (gpu, cpu))
    assert kernels_of(rig).count("gates") == 1
    assert expected.std() > 0.1
    np.testing.assert_allclose(result, expected, atol=1e-6)
