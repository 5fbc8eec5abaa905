"""What a full GPU copies, and when, by the stand-in's trace."""

import random

import numpy as np
import pytest
from daemon.wire import pb, wait_until

import tensord

from .shuffles import (
    MATRIX_BYTES,
    ROWS,
    SIDE,
    assert_hold,
    chain,
    product,
    room_for,
    shuffles,
    upload_to_host,
)

SLOTS = 8


@pytest.fixture
def rig(start_rig):
    flags = ["--device", "cuda:0", "--device-memory", room_for(SLOTS)]
    return start_rig(*flags, env={"TENSORD_PREDICTOR": "off"})


def train(form, weights, x, steps=3):
    weights, x = [tensord.asarray(w) for w in weights], tensord.asarray(x)

    def loss_of(weights):
        y = x
        for w in weights:
            y = tensord.tanh(y @ w)
        return y.sum()

    def step(weights):
        gradients = tensord.grad(loss_of)(weights)
        return [w - 0.01 * g for w, g in zip(weights, gradients, strict=True)]

    def step_in_place(weights):
        for w, g in zip(weights, tensord.grad(loss_of)(weights), strict=True):
            w -= 0.01 * g
        return weights

    if form == "loop":
        weights = tensord.loop(steps, step, weights)
    else:
        run = (
            step if form == "ops" else tensord.compile(step if form == "program" else step_in_place)
        )
        for _ in range(steps):
            weights = run(weights)
            tensord.eval(*weights)
    return np.stack([np.asarray(w) for w in weights])


def train_by_hand(weights, x, steps=3):
    weights = weights.astype(np.float64)
    for _ in range(steps):
        ys = [x]
        for w in weights:
            ys.append(np.tanh(ys[-1] @ w))
        gradient = np.ones_like(x)
        for w, y, below in zip(weights[::-1], ys[:0:-1], ys[-2::-1], strict=True):
            gradient = gradient * (1 - y * y)
            change, gradient = below.T @ gradient, gradient @ w.T
            w -= 0.01 * change
    return weights


@pytest.mark.parametrize("form", ["ops", "program", "in-place", "loop"])
def test_training_on_four_times_the_memory_gives_the_same_bits(start_rig, form):
    rng, depth, side = np.random.default_rng(0), 16, 48
    weights = np.linalg.qr(rng.standard_normal((depth, side, side)))[0].astype(np.float32, "C")
    x = rng.standard_normal((side, side), np.float32) / 4
    # Every weight, and every activation, which is as large, is alive when the gradient starts.
    limit = 2 * weights.nbytes // 4
    with start_rig("--device", "cuda:0").connect():
        roomy = train(form, weights, x)
    np.testing.assert_allclose(roomy, train_by_hand(weights, x), atol=1e-4)

    rig = start_rig("--device", "cuda:0", "--device-memory", limit)
    with rig.connect() as session:
        assert train(form, weights, x).tobytes() == roomy.tobytes()
        stats = session.stats()
    assert stats["cpu_fallbacks"] == 0
    assert stats["bytes_spilled"] > 3 * limit
    assert max(rig.holdings()) <= limit
    rig.await_no_memory_in_use()


def fewest_loads(order, slots):
    """Belady's: from an empty memory, always evict what is needed last."""
    held, loads = set(), 0
    for now, wanted in enumerate(order):
        if wanted not in held:
            if len(held) == slots:
                future = [*order[now:], *held]
                held.remove(max(held, key=future.index))
            held.add(wanted)
            loads += 1
    return loads


def test_the_simulator_on_a_textbook_case():
    assert fewest_loads([7, 0, 1, 2, 0, 3, 0, 4, 2, 3, 0, 3, 2, 1, 2, 0, 1, 7, 0, 1], 3) == 9


ORDERS = {
    "cyclic": lambda count: [*range(count)] * 6,
    "there-and-back": lambda count: [*range(count), *reversed(range(count))] * 3,
    "random": lambda count: random.Random(count).choices(range(count), k=6 * count),
}
COUNTS = [SLOTS + 1, SLOTS + 2, 2 * SLOTS, 4 * SLOTS]


def record_as(form, session, handles, order, passes):
    """ROWS times the matrices in that order, so many times over."""
    if form == "batch":
        return chain(session, ROWS, [handles[i] for i in order * passes])
    body = session.program(
        lambda x, *matrices: chain(session, x, [matrices[i] for i in order]), rest=len(handles)
    )
    if form == "loop":
        return session.op("loop", ROWS, *handles, body=body, count=passes)
    x = ROWS
    for _ in range(passes):
        x = session.op("call", x, *handles, program=body)
    return x


@pytest.mark.parametrize("pattern", ORDERS)
@pytest.mark.parametrize(
    ("form", "passes"), [("call", 1), ("loop", 6), pytest.param("batch", 1, marks=pytest.mark.long)]
)
def test_a_program_loads_at_most_a_tenth_more_than_it_must(rig, form, passes, pattern):
    ratios = {}
    for count in COUNTS:
        order, matrices = ORDERS[pattern](count), shuffles(count)
        order = order[: 2 * count] if form == "loop" else order
        with rig.open() as session:
            handles = upload_to_host(session, matrices, SLOTS)
            rig.forget()
            result = session.get(record_as(form, session, handles, order, passes))
            assert (result == product(ROWS, [matrices[i] for i in order * passes])).all()
            loads = rig.copied("upload") // MATRIX_BYTES
            stats = session.stats()
        assert (stats["bytes_loaded"], stats["cpu_fallbacks"]) == (loads * MATRIX_BYTES, 0)
        ratios[count] = loads / fewest_loads(order * passes, SLOTS)
        rig.await_no_memory_in_use()
    assert all(1 <= ratio <= 1.1 for ratio in ratios.values()), ratios


def test_an_unchanged_tensor_is_copied_out_once(rig):
    session = rig.open()
    matrices = shuffles(3 * SLOTS)
    uploads = [session.upload(x) for x in matrices]
    # These are born on the GPU, with no copy on the host.
    squares = [session.op("matmul", x, x) for x in uploads]
    session.run(keep=squares, release=uploads)
    rig.forget()
    copied_out = session.stats()["bytes_spilled"]
    for _ in range(4):
        result = session.get(chain(session, ROWS, squares))
        assert (result == product(ROWS, [x @ x for x in matrices])).all()
    assert rig.copied("upload") >= 4 * 2 * SLOTS * MATRIX_BYTES
    spilled = sum(copy["bytes"] == MATRIX_BYTES for copy in rig.copies("download"))
    assert spilled <= SLOTS
    assert session.stats()["bytes_spilled"] - copied_out == spilled * MATRIX_BYTES


def test_a_little_room_costs_one_copy_however_many_small_tensors_there_are(rig):
    session = rig.open()
    matrices = shuffles(SLOTS)
    handles = [session.upload(x) for x in matrices]
    session.run(keep=[session.input(np.float32([i])) for i in range(300)])
    rows = np.vstack([ROWS] * 2)
    assert (session.get(chain(session, rows, handles[-1:])) == rows @ matrices[-1]).all()
    assert session.stats()["bytes_spilled"] == MATRIX_BYTES


def test_a_tensor_that_was_written_in_place_is_copied_out_again(rig):
    session = rig.open()
    matrices = shuffles(2 * SLOTS)
    handles = upload_to_host(session, matrices, SLOTS)
    for row in range(3):
        for i, x in enumerate(matrices):
            x[row] = i
            region = {"sizes": [1, SIDE], "replace": True}
            old, handles[i] = (
                handles[i],
                session.op("slice_update", handles[i], i, row, 0, **region),
            )
            assert not session.run(keep=[handles[i]], release=[old]).failures
    assert_hold(session, handles, matrices)


def test_loads_run_ahead_of_the_kernels_on_a_stream_of_their_own(rig):
    session = rig.open()
    matrices = shuffles(2 * SLOTS)
    handles = upload_to_host(session, matrices, SLOTS)
    rig.forget()

    def loads():
        return [copy for copy in rig.copies("upload") if copy["bytes"] == MATRIX_BYTES]

    with rig.switched("hold-kernels"):
        result = chain(session, ROWS, handles)
        call = rig.client.Execute.future(session.request(session.batch(fetch=[result])))
        # No product can run, and yet loads go on.
        wait_until(lambda: len(loads()) > len(rig.trace("product")) > 1)
    assert (session.read(call.result().result.outputs[0]) == product(ROWS, matrices)).all()
    computing = {call["stream"] for call in rig.trace("product")}
    assert all(load["pinned"] and load["stream"] not in computing for load in loads())
    assert not [call for call in rig.trace("synchronize") if call["stream"] in computing]
    stats = session.stats()
    assert stats["prefetch_hits"] == stats["prefetches"] > SLOTS // 2
    assert stats["prefetches"] + stats["demand_loads"] == len(loads()) == len(matrices)


def test_reading_a_spilled_tensor_does_not_touch_the_gpu(rig):
    session = rig.open()
    matrices = shuffles(2)
    handles = upload_to_host(session, matrices, SLOTS)
    rig.forget()
    assert_hold(session, handles, matrices)
    assert (session.get(handles[0]) == matrices[0]).all()
    assert not rig.trace("copy")


@pytest.mark.parametrize("device", ["cuda:0", "auto"])
def test_an_op_too_large_for_the_gpu_runs_on_the_cpu(rig, device):
    session = rig.open(device)
    tall, (matrix,) = np.vstack(shuffles(SLOTS)), shuffles(1, seed=1)
    result = session.op("matmul", session.upload(tall), session.upload(matrix))
    (described,) = session.run(keep=[result], describe=[result]).outputs
    assert described.device == device
    assert_hold(session, [result], [tall @ matrix])
    assert not rig.trace("product")
    if device == "cuda:0":
        assert session.stats()["cpu_fallbacks"] == 1
        assert "on the CPU" in rig.daemon.log()


def test_two_views_of_one_tensor_take_its_room_once(rig):
    session = rig.open()
    tall = np.vstack(shuffles(SLOTS // 2 + 1))
    (handle,) = upload_to_host(session, [tall], SLOTS)
    transposed = session.op("transpose", handle)
    session.run(keep=[transposed])
    assert (session.get(session.op("matmul", transposed, handle)) == tall.T @ tall).all()
    assert session.stats()["cpu_fallbacks"] == 0
    assert session.stats()["bytes_loaded"] == tall.nbytes


@pytest.mark.parametrize("form", ["slices", "scan"])
def test_parts_of_a_dataset_larger_than_the_gpu_are_worked_on_there(rig, form):
    session = rig.open()
    matrices = shuffles(3 * SLOTS)
    dataset = session.upload(np.stack(matrices))
    rig.forget()
    if form == "scan":
        body = session.program(lambda x, matrix: session.op("matmul", x, matrix))
        result = session.op("scan", ROWS, dataset, body=body, carried=1, scanned=1)
    else:
        sizes = [1, SIDE, SIDE]
        parts = [session.op("slice", dataset, i, 0, 0, sizes=sizes) for i in range(len(matrices))]
        result = chain(session, ROWS, parts)
    assert (session.get(result) == product(ROWS, matrices)).all()
    assert session.stats()["cpu_fallbacks"] == 0
    assert rig.copied("upload") // MATRIX_BYTES == len(matrices)


@pytest.mark.parametrize("host_pools", [0, 1])
def test_a_spilled_tensor_goes_to_any_device(start_rig, host_pools):
    rig = start_rig("--device-memory", room_for(2), env={"FAKE_CUDA_HOST_POOLS": host_pools})
    with rig.open() as session:
        (matrix,) = shuffles(1)
        (handle,) = upload_to_host(session, [matrix], 2)
        assert rig.trace("pin")
        for device in ["cuda:1", "cpu", "auto"]:
            moved = session.op("to_device", handle, device=device)
            square = session.op("matmul", moved, moved, device=device)
            assert (session.get(square) == matrix @ matrix).all()
        session.execute(pb.Batch(release=[handle]))
    rig.await_no_memory_in_use()
