"""Hard circuits, against a NumPy oracle that keeps a byte for each cell and simplifies nothing."""

import json
from typing import NamedTuple

import numpy as np
import pytest

import tensord

from .gradients import call_op
from .layouts import LAYOUTS
from .normwise import compute
from .numerics import FLOATS

COVERS = ["extract_circuit", "run_circuit"]
GRADIENTS = ["run_circuit"]

PASS_A, XOR, NOT_A = 3, 6, 12
# By function, then by 2a + b.
TRUTH = (np.arange(16)[:, None] >> np.arange(3, -1, -1) & 1).astype(np.uint8)


class Circuit(NamedTuple):
    gates: list
    outputs: list

    @property
    def attributes(self):
        return {"gates": tuple(np.ravel(self.gates).tolist()), "outputs": tuple(self.outputs)}

    def run(self, state, steps=1, **more):
        attributes = self.attributes | {"steps": steps} | more
        return call_op("run_circuit", tensord.asarray(state), **attributes)[0]

    def expected(self, state, steps=1, periodic=False, rate=1.0, seed=None):
        changing = np.ones((steps, *state.shape[:-1]), bool)
        if rate < 1:
            draws = tensord.random.uniform(changing.shape, seed=seed)
            changing = np.asarray(draws) < np.float32(rate)
        cells = state.astype(np.uint8)
        for changes in changing:
            signals = windows(cells, periodic)
            for function, a, b in self.gates:
                signals.append(function >> (3 - 2 * signals[a] - signals[b]) & 1)
            following = np.stack([signals[output] for output in self.outputs], -1)
            cells = np.where(changes[..., None], following, cells)
        return cells.astype(state.dtype)

    def check(self, state, steps=1, **more):
        """Returns the last state."""
        expected = self.expected(state, steps, **more)
        np.testing.assert_array_equal(
            np.asarray(self.run(state, steps, **more)),
            expected,
            f"{state.shape}, {steps} steps, {more}",
            strict=True,
        )
        return expected


def windows(cells, periodic):
    """The nine signals of each channel in turn."""
    height, width, channels = cells.shape[-3:]
    margins = [(0, 0)] * (cells.ndim - 3) + [(1, 1), (1, 1), (0, 0)]
    padded = np.pad(cells, margins, "wrap" if periodic else "constant")
    return [
        padded[..., y : y + height, x : x + width, channel]
        for channel, y, x in np.ndindex(channels, 3, 3)
    ]


def noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape) < 0.5


def random_circuit(rng, channels, count):
    """Of any functions, so constants, repeats and dead gates abound."""
    inputs = 9 * channels
    gates = [
        [int(rng.integers(16)), *rng.integers(0, inputs + i, 2).tolist()] for i in range(count)
    ]
    return Circuit(gates, rng.integers(0, inputs + count, channels).tolist())


def restless_circuit(seed, channels, count):
    """Each output adds up every gate and a window, so noise stays noise and any error spreads."""
    gates = random_circuit(np.random.default_rng(seed), channels, count).gates
    inputs, outputs = 9 * channels, []
    for channel in range(channels):
        total, *terms = range(9 * channel, 9 * channel + 9)
        for term in [*terms, *range(inputs + channel, inputs + count, channels)]:
            gates.append([XOR, total, term])
            total = inputs + len(gates) - 1
        outputs.append(total)
    return Circuit(gates, outputs)


RESTLESS = restless_circuit(0, channels=2, count=12)
EDGES = pytest.mark.parametrize("periodic", [False, True], ids=["zeros", "periodic"])


@pytest.mark.sanitize
@EDGES
def test_each_way_to_divide_the_grids(sdk, periodic):
    """Several in a block; one; bands of rows; bands of words; both. Some take several passes."""
    cases = [(30, 1, 1, 2), (7, 3, 3, 3), (2, 17, 33, 5), (1, 300, 40, 40), (1, 2, 9000, 35)]
    for *shape, steps in [*cases, (2, 70, 257, 19)]:
        last = RESTLESS.check(noise((*shape, 2)), steps, periodic=periodic)
        assert 0 < last.mean() < 1


@EDGES
def test_widths_around_words_and_vectors(sdk, periodic):
    for width in [1, 2, 31, 32, 33, 63, 64, 65, 95, 96, 127, 128, 129, 511, 512, 513, 1025]:
        for height in [1, 2, 5]:
            RESTLESS.check(noise((2, height, width, 2)), 3, periodic=periodic)


@pytest.mark.large
@EDGES
@pytest.mark.parametrize("threads", [1, 3])
def test_grids_that_take_several_tasks(start_client, periodic, threads):
    daemon = start_client("--threads", threads).daemon
    with tensord.connect(daemon.address, token=daemon.token):
        for *shape, steps in [(2, 71, 6001, 7), (3000, 5, 3, 4), (1, 13_200, 2, 9)]:
            RESTLESS.check(noise((*shape, 2)), steps, periodic=periodic)
        RESTLESS.check(noise((1, 131, 130, 2)), 27, periodic=periodic, rate=0.6, seed=1)


def test_random_circuits(sdk, client):
    rng = np.random.default_rng(0)
    for _ in range(10 if client.is_emulated else 100):
        channels = int(rng.integers(1, 5))
        circuit = random_circuit(rng, channels, int(rng.integers(0, 60)))
        circuit.check(noise((2, 9, 40, channels)), 2, periodic=bool(rng.integers(2)))


def test_every_function_of_three_inputs(sdk):
    """Each is a choice by signal 0 between two functions of the signals 1 and 5."""
    for first in range(0, 256, 32):
        gates = []
        for answers in range(first, first + 32):
            made = 9 * 32 + len(gates)
            gates += [[answers >> 4, 1, 5], [answers & 15, 1, 5], [1, 0, made], [4, 0, made + 1]]
            gates.append([7, made + 2, made + 3])
        Circuit(gates, [9 * 32 + 5 * i + 4 for i in range(32)]).check(noise((1, 9, 40, 32)))


@pytest.mark.parametrize(("channels", "count"), [(1, 300), (8, 400), (64, 100)])
def test_circuits_of_many_gates_and_channels(sdk, channels, count):
    restless_circuit(1, channels, count).check(noise((1, 30, 290, channels)), 3, periodic=True)


@pytest.mark.falls_back
@pytest.mark.parametrize(("channels", "count"), [(200, 0), (3, 12_000)])
def test_a_circuit_too_large_for_a_gpu_runs_on_the_host(sdk, channels, count):
    restless_circuit(2, channels, count).check(noise((1, 3, 33, channels)), rate=0.9, seed=3)


@pytest.mark.sanitize
def test_a_long_run_is_a_loop_of_few_launches(sdk):
    """The glide, one cell a step to the south-east, tells how many steps there were."""
    state = noise((1, 7, 11, 1))
    for steps in [0, 255, 256, 257, 512, 1300]:
        before = sdk.stats()["kernel_launches"]
        last = np.asarray(Circuit([], [0]).run(state, steps, periodic=True))
        np.testing.assert_array_equal(last, np.roll(state, (steps, steps), (1, 2)))
        assert sdk.stats()["kernel_launches"] - before <= 4 + steps // 256


def test_an_endless_run_stops_at_the_timeout_of_a_loop_around_it(sdk):
    state = tensord.asarray(noise((1, 4, 4, 2)))
    with pytest.raises(tensord.Error, match="timeout"):
        tensord.eval(tensord.loop(1, lambda x: RESTLESS.run(x, 2**62), state, timeout=0.1))


@pytest.mark.parametrize("steps", [1, 7, 256 + 3, 2 * 256 + 3])
def test_cells_change_where_a_uniform_draw_is_below_the_rate(sdk, steps):
    RESTLESS.check(noise((2, 4, 35, 2)), steps, periodic=True, rate=0.6, seed=5)


def test_rates_at_the_ends_and_without_a_seed(sdk):
    state, invert = noise((1, 40, 50, 1)), Circuit([[NOT_A, 4, 4]], [9])
    np.testing.assert_array_equal(invert.run(state, rate=0.0), state)
    first, second = (np.asarray(invert.run(state, rate=0.25)) != state for _ in range(2))
    assert abs(first.mean() - 0.25) < 0.06
    assert (first != second).any()


def test_a_compiled_function_draws_anew_at_each_call(sdk):
    state, invert = np.zeros((1, 9, 33, 1), bool), Circuit([[NOT_A, 4, 4]], [9])
    for steps in [1, 600]:
        run = tensord.compile(lambda x, steps=steps: invert.run(x, steps, rate=0.5))
        first, second = (np.asarray(run(tensord.asarray(state))) for _ in range(2))
        assert (first != second).any()


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, np.uint8, np.int64, np.uint64], ids=str)
def test_the_state_keeps_its_dtype(session, dtype):
    state = noise((1, 5, 37, 2)).astype(dtype)
    last = compute(session, "run_circuit", state, **RESTLESS.attributes)
    np.testing.assert_array_equal(last, RESTLESS.expected(state), strict=True)


@pytest.mark.parametrize("shape", [(4, 5, 2), (2, 3, 4, 5, 2), (0, 4, 5, 2), (1, 0, 5, 2)], ids=str)
def test_any_axes_before_the_grid_are_a_batch(sdk, shape):
    state = noise(shape)
    expected = RESTLESS.expected(state, 2) if state.size else state
    np.testing.assert_array_equal(np.asarray(RESTLESS.run(state, 2)), expected, strict=True)


def test_a_state_of_any_layout(session):
    state = noise((2, 3, 34, 2))
    for layout in LAYOUTS:
        last = compute(session, "run_circuit", state, layout=layout, **RESTLESS.attributes)
        np.testing.assert_array_equal(last, RESTLESS.expected(state), strict=True)


def test_a_circuit_is_flat_so_its_gradient_is_zero(sdk):
    state = tensord.asarray(noise((1, 3, 3, 2)).astype(np.float32))
    gradient = tensord.grad(lambda x: tensord.sum(RESTLESS.run(x, 600) + x))(state)
    np.testing.assert_array_equal(gradient, np.ones(state.shape))


@pytest.mark.parametrize(
    "value", [0.5, -1.0, np.nan, np.inf, np.int8(2), np.uint64(2**63)], ids=str
)
@pytest.mark.parametrize("steps", [0, 600])
def test_a_state_that_is_not_bits_is_refused(sdk, value, steps):
    state = noise((2, 3, 4, 2)).astype(np.asarray(value).dtype)
    state[1, 2, 0, 1] = value
    with pytest.raises(ValueError, match=r"only 0 and 1, but has another value at \[1,2,0,1\]"):
        np.asarray(RESTLESS.run(state, steps))


@pytest.mark.parametrize(
    ("gates", "outputs", "more", "message"),
    [
        ([[1, 0, 1], [16, 0, 1]], [9], {}, "gate 1 has the function 16"),
        ([[-1, 0, 1]], [9], {}, "gate 0 has the function -1"),
        ([[1, 0, 1], [1, 0, 10]], [9], {}, "gate 1 reads signal 10, .* are 0 to 9"),
        ([[1, -1, 1]], [9], {}, "gate 0 reads signal -1"),
        ([[1, 2**32, 1]], [9], {}, "gate 0 reads signal 4294967296"),
        ([[1, 0, 1]], [10], {}, "output 0 reads signal 10, .* are 0 to 9"),
        ([[1, 0]], [0], {}, "has 2 numbers"),
        ([], [], {}, "has 0 outputs"),
        ([], [0, 0], {}, "outputs for 2 channels, but the state has 1"),
        ([], [0], {"steps": -1}, "steps must not be negative"),
        ([], [0], {"rate": 1.5}, "rate must be from 0 to 1"),
    ],
)
def test_a_bad_circuit_is_refused(sdk, gates, outputs, more, message):
    with pytest.raises(tensord.Error, match=message):
        np.asarray(Circuit(gates, outputs).run(noise((1, 2, 2, 1)), **more))


def published(outside_data, name):
    fields = json.loads((outside_data / "logic" / f"{name}_circuit.json").read_text())
    return Circuit(fields["gates"], fields["outputs"])


def conway(cells):
    around = sum(windows(cells.astype(np.uint8), periodic=True))[..., None] - cells
    return (around == 3) | (cells & (around == 2))


@pytest.mark.sanitize
def test_the_published_life_circuit_is_conways_rule(sdk, outside_data):
    life = published(outside_data, "life")
    boards = (np.arange(512)[:, None] >> np.arange(9) & 1).astype(bool).reshape(512, 3, 3, 1)
    np.testing.assert_array_equal(life.run(boards, periodic=True), conway(boards))
    expected = first = noise((1, 128, 128, 1))
    for _ in range(300):
        expected = conway(expected)
    assert expected.any()
    np.testing.assert_array_equal(life.run(first, 300, periodic=True), expected)


@pytest.mark.parametrize(("grids", "side", "steps"), [(50, 16, 16), (50, 16, 21), (3, 64, 64)])
def test_the_published_checkerboard_grows_from_noise(sdk, outside_data, grids, side, steps):
    last = published(outside_data, "checkerboard").run(noise((grids, side, side, 8)), steps)
    rows, columns = np.indices((side, side))
    assert (np.asarray(last)[..., 0] == (rows // 2 + columns // 2) % 2).all()


class Network:
    """Layers of hard gates, as the tables of pack_gates."""

    def __init__(self, seed, kernels, perception, update):
        rng = np.random.default_rng(seed)
        self.shape = {"kernels": kernels, "perception": perception, "update": update}
        features = update[-1] * (1 + kernels * perception[-1] if perception else 1)
        inputs = [*[9, *perception][:-1], features, *update[:-1]]
        copies = [kernels] * len(perception) + [1] * len(update)
        widths = [*perception, *update]
        favoured = [*range(16), *[3, 5, 6, 9, 10, 12] * 3]
        functions = rng.choice(favoured, np.dot(copies, widths))
        t00, t01, t10, t11 = TRUTH[functions].T.astype(np.float32)
        self.coefficients = np.stack([t00, t10 - t00, t01 - t00, t00 - t01 - t10 + t11], -1)
        self.wires = np.concatenate(
            [rng.integers(0, n, (width, 2)) for n, width in zip(inputs, widths, strict=True)]
        )

    def _tables(self):
        return tensord.asarray(self.coefficients), tensord.asarray(self.wires)

    def extract(self):
        gates, outputs = map(np.asarray, call_op("extract_circuit", *self._tables(), **self.shape))
        assert (gates.dtype, gates.shape[1], outputs.dtype) == (np.int32, 3, np.int32)
        return Circuit(gates.tolist(), outputs.tolist())

    def run(self, state, **more):
        operands = tensord.asarray(state), *self._tables()
        return np.asarray(call_op("run_automaton", *operands, **self.shape, **more)[0])


def assert_is_pruned(circuit):
    inputs = 9 * len(circuit.outputs)
    read = {signal for _, *signals in circuit.gates for signal in signals}
    assert len({tuple(gate) for gate in circuit.gates}) == len(circuit.gates)
    for signal, (function, a, b) in enumerate(circuit.gates, inputs):
        if a == b or function in (0, PASS_A, 5, 10, NOT_A, 15):
            assert function in (0, NOT_A, 15)
            assert signal in circuit.outputs
            assert signal not in read
        assert signal in read or signal in circuit.outputs


@pytest.mark.falls_back
@pytest.mark.parametrize(
    "shape", [(1, (), (5, 3)), (1, (1,), (1,)), (4, (8, 4, 1), (9, 4, 1)), (3, (6, 2), (30, 9, 4))]
)
def test_an_extracted_circuit_is_the_hard_network(sdk, client, shape):
    varies = False
    for seed in range(2 if client.is_emulated else 20):
        network = Network(seed, *shape)
        circuit = network.extract()
        assert_is_pruned(circuit)
        state = noise((2, 6, 9, len(circuit.outputs))).astype(np.float32)
        for more in [{"periodic": True}, {"steps": 3, "rate": 0.6, "seed": seed}]:
            last = circuit.check(state, **more)
            np.testing.assert_array_equal(last, network.run(state, **more))
            varies |= "rate" not in more and np.ptp(last, axis=(0, 1, 2)).any()
    assert varies


@pytest.mark.falls_back
def test_a_network_that_only_passes_signals_on_has_no_gates(sdk):
    network = Network(0, 2, (8, 2), (16, 16, 3))
    network.coefficients[:] = [0, 1, 0, 0]
    assert network.extract().gates == []


@pytest.mark.falls_back
@pytest.mark.parametrize(
    ("table", "place", "value", "message"),
    [
        ("coefficients", (9, 1), 0.5, "gate 1 of perception layer 0 is not a Boolean function"),
        ("coefficients", (-1, 3), np.nan, "gate 2 of update layer 1 is not a Boolean function"),
        ("coefficients", (20, 0), 2, "gate 0 of update layer 0 is not a Boolean function"),
        ("wires", (0, 1), 9, "perception layer 0 has a wire to input 9"),
        ("wires", (10, 0), 15, "update layer 0 has a wire to input 15, but its inputs are 0 to 14"),
        ("wires", (-1, 0), -1, "update layer 1 has a wire to input -1"),
    ],
)
def test_a_bad_network_is_refused_by_its_layer(sdk, table, place, value, message):
    network = Network(0, 2, (8, 2), (16, 3))
    getattr(network, table)[place] = value
    with pytest.raises(tensord.Error, match=message):
        network.extract()


def test_a_network_past_the_limit_is_refused(sdk):
    with pytest.raises(ValueError, match="has 1101100 gates; the limit is 1048576"):
        Network(0, 1, (1000,), (1100,)).extract()
