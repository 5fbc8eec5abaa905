"""Which side of `auto` runs each step. The stand-in is slow, so the daemons are told the costs.

Most of the work is products, for which the GPU compiles nothing.
"""

import random
import re
from functools import partial

import numpy as np
import pytest
from conformance import test_attention, test_convolution, test_matmul, test_pooling
from conformance.numerics import FLOAT16, FLOAT64
from conformance.programs import Generator, in_batches, listing, observed, run
from conformance.test_programs import SMALL_SHAPES, SMOOTH, generate
from conformance.verify import verify_each_op
from daemon.wire import BFLOAT16

import tensord

from .shuffles import SIDE, assert_hold, chain, product, room_for, shuffles

# A product of two shuffles takes the CPU 20 us and the GPU 1 us, and each is 34 us on the bus.
MID_SIZED = (
    "cpu-launch=0,cpu-memory=1e15,cpu-products=2e11,gpu-launch=1us,gpu-memory=1e15,"
    "gpu-products=1e15,gpu-wait=10us,bus-latency=0,bus-bandwidth=3e9"
)
# The GPU starts any kernel a little sooner, and is ahead until a few bytes must cross.
SPLITTING = "cpu-launch=1us,gpu-launch=0.9us,gpu-wait=0,bus-latency=0,bus-bandwidth=3e8"
SQUARE = np.arange(SIDE * SIDE, dtype=np.float32).reshape(SIDE, SIDE)
SMALL = np.linspace(-1, 1, 100, dtype=np.float32)


@pytest.fixture
def start_auto(start_rig):
    def start(costs, *flags):
        rig = start_rig("--device", "auto", "--placement-costs", costs, *flags)
        return rig, rig.client.open()

    return start


def places(explanation):
    return re.findall(r"^step \d+: .* on (\S+)", explanation.text, re.MULTILINE)


def reasons(explanation):
    return re.findall(r"why there: (.*)", explanation.text)


def gpu_work(rig):
    return rig.trace("copy", "launch", "product", "graph_launch", "compile")


def on_gpu(session, matrix):
    """A handle on `auto`, of a tensor that the GPU alone has."""
    made = session.op("matmul", matrix, np.eye(matrix.shape[1], dtype="f4"), device="cuda:0")
    handle = session.op("to_device", made, device="auto")
    session.run(keep=[handle])
    return handle


@pytest.mark.parametrize("length", [3, 3000])
def test_a_chain_of_small_ops_on_host_data_leaves_the_gpu_alone(start_auto, length):
    rig, session = start_auto("typical")
    x, expected = session.upload(SMALL), SMALL
    for _ in range(2):
        for _ in range(length):
            x = session.op("add", session.op("tanh", x), SMALL)
            expected = np.tanh(expected) + SMALL
        np.testing.assert_allclose(session.get(x, keep=[x]), expected, atol=1e-5)
    assert session.device == "auto"
    assert gpu_work(rig) == []
    assert session.stats()["copies_to_gpu"] == session.stats()["cpu_fallbacks"] == 0


def test_a_named_device_keeps_its_work_whatever_that_costs(start_auto):
    rig, _ = start_auto(MID_SIZED)
    tiny, large = np.eye(2, dtype=np.float32), shuffles(1) * 20
    for device, x, matrices in [("cuda:0", tiny, [tiny]), ("cpu", SQUARE, large)]:
        session = rig.open(device)
        plan = session.explain(fetch=[chain(session, x, matrices)])
        assert {*places(plan)} == {device}
        assert {*reasons(plan)} == {"it is pinned there"}
        rig.forget()
        np.testing.assert_array_equal(
            session.get(chain(session, x, matrices)), product(x, matrices)
        )
        assert len(rig.trace("product")) == (device == "cuda:0")


@pytest.mark.parametrize(("length", "place"), [(1, "cpu"), (3, "cpu"), (12, "cuda:0")])
def test_a_long_chain_goes_over_where_no_single_product_would(start_auto, length, place):
    rig, session = start_auto(MID_SIZED)
    (weight,) = shuffles(1)

    def record():
        return chain(session, SQUARE, [session.input(weight)] * length)

    assert places(session.explain(fetch=[record()])) == [place] * length
    np.testing.assert_array_equal(session.get(record()), product(SQUARE, [weight] * length))
    assert len(rig.trace("product")) == (length if place == "cuda:0" else 0)


def test_large_work_goes_to_the_gpu_and_its_results_stay(start_auto):
    rig, session = start_auto("typical")
    matrices = shuffles(6)
    large = chain(session, SQUARE, matrices)
    session.run(keep=[large])
    assert len(rig.trace("product")) == 6

    def record():
        return session.op("matmul", session.op("slice", large, 0, 0, sizes=(1, 2)), SMALL[:2, None])

    plan = session.explain(fetch=[record()])
    assert (places(plan), reasons(plan)) == (["cuda:0"], [f"handle {large} is on the GPU"])
    small = session.get(record())
    np.testing.assert_allclose(small, product(SQUARE, matrices)[:1, :2] @ SMALL[:2, None], 1e-6)
    assert rig.copied("download") == small.nbytes


def test_a_tensor_that_is_resident_crosses_sooner_and_once(start_auto):
    rig, session = start_auto(MID_SIZED + ",gpu-wait=0")
    (weight,) = shuffles(1)
    kept = session.upload(weight)
    for operand, products in [(session.input(weight), 0), (kept, 1), (kept, 1)]:
        session.run(keep=[session.op("matmul", operand, operand)])
        assert len(rig.trace("product")) == products
        rig.forget()
    assert session.stats()["bytes_to_gpu"] == weight.nbytes


@pytest.mark.parametrize("stored", [False, True])
def test_state_moves_to_the_gpu_though_no_single_step_pays_for_that(start_auto, stored):
    rig, session = start_auto(MID_SIZED)
    (expected,) = shuffles(1)
    state = session.upload(expected)
    square = session.program(lambda x: session.op("matmul", x, x))
    for _ in range(6):
        old = state
        state = session.op("call", old, program=square) if stored else chain(session, old, [old])
        with session.counting() as last_step:
            session.run(keep=[state, square], release=[old])
        expected = expected @ expected
    assert len(rig.trace("product", "graph_launch")) >= 6
    assert (rig.copied("upload"), rig.copied("download")) == (expected.nbytes, 0)
    assert last_step["plan_cache_misses"] == 0
    assert_hold(session, [state], [expected])


def test_what_is_created_starts_on_the_side_that_suits_its_size(start_auto):
    _, session = start_auto("typical")
    for side, place in [(10, "cpu"), (4096, "cuda:0")]:
        made = session.op("zeros", shape=(side, side), dtype="float32")
        assert places(session.explain(keep=[made])) == [place]


def test_scalars_are_made_on_the_host_and_cross_in_one_copy(start_auto):
    rig, session = start_auto("typical")
    x = on_gpu(session, np.ones((4, 1), np.float32))
    rig.forget()
    numbers = [np.full((1, 1), number, np.float32) for number in range(1, 9)]

    def record():
        y = x
        for number in numbers:
            y = session.op("matmul", y, session.op("sqrt", session.op("square", number)))
        return y

    assert places(session.explain(fetch=[record()])) == ["cpu"] * 8 + ["cuda:0"] * 8
    np.testing.assert_array_equal(session.get(record()), np.full((4, 1), 40320))
    assert len(rig.copies("upload")) == len(rig.copies("download")) == 1
    assert rig.trace("compile") == []


def test_a_small_result_of_a_routine_or_a_program_stays_on_the_host(start_auto):
    rig, session = start_auto("typical")
    matrix = np.array([[4.0, 1.0], [1.0, 3.0]])
    doubled = session.op("call", matrix, program=session.program(lambda x: session.op("add", x, x)))
    result = session.op("negative", session.op("inv", doubled))
    np.testing.assert_allclose(session.get(result), -np.linalg.inv(2 * matrix))
    assert gpu_work(rig) == []


def test_one_batch_has_a_plan_for_each_place_of_its_inputs(start_auto):
    rig, session = start_auto("typical")
    matrix = np.arange(4, dtype=np.float32).reshape(2, 2)
    operands = [session.upload(matrix), on_gpu(session, matrix)]
    square = session.program(lambda x: session.op("matmul", x, x))
    for record in [
        lambda x: session.op("matmul", x, x),
        partial(session.op, "call", program=square),
    ]:
        for batch in [[0], [1], [0], [0, 1, 0]]:
            rig.forget()
            for result in session.outcomes([record(operands[i]) for i in batch]):
                np.testing.assert_array_equal(result, matrix @ matrix)
            assert len(rig.trace("product")) == (1 in batch)


def test_a_spilled_tensor_counts_as_on_the_gpu(start_auto):
    _, session = start_auto("gpu-launch=1s", "--device-memory", str(room_for(6)))
    handles = [on_gpu(session, matrix) for matrix in shuffles(8)]
    assert session.stats()["spills"] > 0
    for handle in handles:
        assert places(session.explain(fetch=[session.op("abs", handle)])) == ["cuda:0"]


def test_work_that_the_host_has_no_room_for_goes_to_the_gpu(start_auto):
    rig, session = start_auto("gpu-launch=1s", "--host-memory", "4MiB")
    matrices = shuffles(3)
    for place in ["cpu", "cuda:0"]:
        plan = session.explain(fetch=[chain(session, SQUARE, matrices)])
        assert places(plan) == [place] * 3
        result = session.get(chain(session, SQUARE, matrices))
        np.testing.assert_array_equal(result, product(SQUARE, matrices))
        if place == "cpu":
            rig.open("cpu").upload(np.zeros(4 << 20, np.uint8))
    assert reasons(plan)[0] == "the host is short of memory"


@pytest.mark.parametrize(("count", "place"), [(2, "cpu"), (20, "cuda:0")])
def test_the_iterations_of_a_loop_share_its_crossing(start_auto, count, place):
    rig, session = start_auto(MID_SIZED + ",gpu-wait=40us")
    (weight,) = shuffles(1)

    def record():
        body = session.program(lambda x, w: [session.op("matmul", x, w), w])
        return session.op("loop", SQUARE, weight, body=body, count=count, result_count=2)[0]

    assert places(session.explain(fetch=[record()])) == ["auto", place]
    np.testing.assert_array_equal(session.get(record()), product(SQUARE, [weight] * count))
    assert rig.copied("upload") == (2 * SQUARE.nbytes if place == "cuda:0" else 0)


def test_a_loop_whose_state_reaches_the_gpu_never_brings_it_back(start_auto):
    rig, session = start_auto("typical")
    swap = np.float32([[0, 1], [1, 0]])
    body = session.program(lambda a, b: [b, session.op("matmul", a, a)])
    state = [2 * swap, on_gpu(session, swap)]
    rig.forget()
    result = session.op("loop", *state, body=body, count=6, result_count=2)[0]
    np.testing.assert_array_equal(session.get(result), 256 * np.eye(2))
    assert (rig.copied("upload"), rig.copied("download")) == (swap.nbytes, swap.nbytes)


def test_a_small_scan_stays_on_the_host_however_much_it_stacks(start_auto):
    rig, session = start_auto("typical")
    body = session.program(lambda x: [session.op("add", x, 1), x])
    rows = session.op("scan", SMALL.round(), body=body, carried=1, count=500, result_count=2)[1]
    np.testing.assert_array_equal(session.get(rows), SMALL.round() + np.arange(500)[:, None])
    assert gpu_work(rig) == []


def test_attention_finds_its_statistics_where_it_finds_its_gradients(start_auto):
    _, session = start_auto("typical")
    x = np.ones((4, 4), np.float32)

    def loss(query, factor):
        attended = session.op("attention", query, query, query)
        return session.op("sum", session.op("multiply", attended, factor))

    program = session.program(loss)
    operands = [x, on_gpu(session, x)]
    results = session.op("value_and_grad", *operands, program=program, result_count=2)
    text = session.explain(fetch=results).text
    assert re.findall(r"attention kernel on (\S+) -> float32\[4,2\]", text) == ["cuda:0"]
    assert re.findall(r"attention kernel on (\S+)", text).count("cpu") == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_host_runs_the_kernels_that_only_a_gpus_plan_has(start_auto):
    """A graph for the CPU widens 16-bit floats itself, and gives a mask the query's dtype."""
    rig, session = start_auto("gpu-launch=1s")
    test_matmul.test_vectors_batches_and_empty_sides(session, BFLOAT16)
    test_matmul.test_every_pair_of_layouts(session, "float16")
    test_convolution.test_a_bias_and_every_pair_of_layouts(session, FLOAT16)
    for kind in [FLOAT16, FLOAT64]:
        test_attention.test_masks_of_every_shape(session, kind)
    with rig.connect() as sdk:
        test_attention.test_gradients(sdk, FLOAT16)
        test_convolution.test_random_geometries(sdk, BFLOAT16)
        for name in test_pooling.COVERS:
            test_pooling.test_random_geometries(sdk, name, FLOAT16)
    assert gpu_work(rig) == []


def test_random_products_on_both_sides_agree_with_numpy(start_auto):
    _, session = start_auto(MID_SIZED)
    seen = set()
    for seed in range(12):
        rng, matrices = random.Random(seed), shuffles(4, seed)
        values = [(session.upload(x), x) for x in matrices[:2]]
        for _ in range(3):
            pairs = [(rng.random(), rng.random()) for _ in range(rng.choice([1, 3, 6]))]

            def record(pairs=pairs, values=values, matrices=matrices):
                known = values + [(session.input(x), x) for x in matrices[2:]]
                for pair in pairs:
                    (a, x), (b, y) = (known[int(share**0.5 * len(known))] for share in pair)
                    known.append((session.op("matmul", a, b), x @ y))
                return known[-2:]

            seen.add(frozenset(places(session.explain(keep=[h for h, _ in record()]))))
            made = record()
            session.run(keep=[handle for handle, _ in made])
            values = values + made
        assert_hold(session, *zip(*values, strict=True))
    assert seen == {frozenset(each) for each in (["cpu"], ["cuda:0"], ["cpu", "cuda:0"])}


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("start", range(0, 40, 10))
def test_random_programs_on_both_sides_agree_with_numpy(start_auto, start):
    rig, _ = start_auto(SPLITTING)
    for seed in range(start, start + 10):
        if seed % 2:
            steps = generate(seed, SMALL_SHAPES, stray=0.2)[:30]
            outcome = run(rig.client, observed(in_batches(steps, seed)), unoptimized=True)
            verify_each_op(steps, outcome, listing(steps)[1])
            continue
        generator = Generator(seed, [FLOAT64], special=0, accept=is_bounded)
        steps = generator.generate(60, SMALL_SHAPES[seed // 2 % len(SMALL_SHAPES)], SMOOTH)
        model = {id(x): x for step in steps for x in step.results}
        for key, value in run(rig.client, in_batches(steps, seed)).values.items():
            np.testing.assert_allclose(value, model[key], 0, 1e-10, err_msg=f"seed {seed}")
    totals = rig.client.stats()
    assert 0.2 < len(rig.trace("launch", "product")) / totals["kernel_launches"] < 0.8
    assert totals["cpu_fallbacks"] == 0


def is_bounded(x):
    return x.dtype == FLOAT64 and np.all(np.abs(x) < 20)


def test_a_gpu_that_cannot_be_measured_is_taken_to_be_typical(start_rig, tmp_path):
    (tmp_path / "fail-upload").touch()
    settings = {"TENSORD_PLACEMENT_COSTS": None, "FAKE_CUDA_CONTROL": tmp_path}
    rig = start_rig("--device", "auto", "--log-level", "info", env=settings)
    assert "cuda:0 could not be measured" in rig.daemon.log()
    (tmp_path / "fail-upload").unlink()
    session, matrices = rig.client.open(), shuffles(6)
    result = session.get(chain(session, SQUARE, matrices))
    np.testing.assert_array_equal(result, product(SQUARE, matrices))
    assert len(rig.trace("product")) == 6


def test_the_costs_are_measured_and_logged_as_the_setting_takes_them(start_rig):
    measuring = {"TENSORD_PLACEMENT_COSTS": None}
    rig = start_rig("--device", "auto", "--log-level", "info", env=measuring)
    (costs,) = re.findall(r"measured cuda:0 .* --placement-costs (\S+)", rig.daemon.log())
    assert all(0 < float(each.removesuffix("us")) < 1e15 for each in re.findall("=([^,]+)", costs))
    assert rig.trace("compile") == []
    rig.forget()
    with rig.connect() as session:
        x, expected = tensord.asarray(SMALL), SMALL
        for _ in range(200):
            x, expected = tensord.sort(tensord.tanh(1 - x)), np.sort(np.tanh(1 - expected))
        np.testing.assert_allclose(np.asarray(x), expected, atol=1e-5)
        assert session.stats()["copies_to_gpu"] == 0
    assert gpu_work(rig) == []

    for flags in [
        ("--placement-costs", f" {costs.upper().replace(',', ' , ')},"),
        ("--device", "cpu"),
    ]:
        assert (
            "measured" not in start_rig("--log-level", "info", *flags, env=measuring).daemon.log()
        )
