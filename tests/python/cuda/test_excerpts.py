"""A step that touches a part of a spilled tensor moves that part alone."""

import numpy as np
import pytest
from daemon.wire import pb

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


@pytest.fixture
def confine(start_rig):
    """`confine(slots)` starts a rig whose GPU has room for so many matrices."""
    return lambda slots: start_rig(
        "--device", "cuda:0", "--device-memory", room_for(slots), env={"TENSORD_PREDICTOR": "off"}
    )


def matrix_of(session, stack, index):
    return session.op("slice", stack, index, 0, 0, sizes=[1, SIDE, SIDE])


def test_a_scan_of_many_stacks_that_do_not_fit_together_loads_each_row_once(confine):
    layers, count = 8, 12
    rig = confine(5 * layers)
    session = rig.open()
    stacks = np.stack(shuffles(count * layers)).reshape(count, layers, SIDE, SIDE)
    handles = upload_to_host(session, stacks, 5 * layers)
    body = session.program(lambda x, *matrices: chain(session, x, matrices), rest=count)
    result = session.op("scan", ROWS, *handles, body=body, carried=1, scanned=count)
    assert (session.get(result) == product(ROWS, np.concatenate(stacks.swapaxes(0, 1)))).all()
    assert session.stats()["bytes_loaded"] <= 1.1 * stacks.nbytes


@pytest.mark.parametrize("slots", [6, 20])
def test_a_scans_outputs_go_to_the_host_row_by_row(confine, slots):
    """Neither of the two fits, or each does alone."""
    rig = confine(slots)
    (matrix,) = shuffles(1)
    with rig.connect() as session:
        x = tensord.asarray(matrix)
        _, stacks = tensord.scan(lambda y, _: (y @ x, [y, y @ x]), x, length=12)
        powers = np.stack([np.linalg.matrix_power(matrix, n) for n in range(1, 14)])
        np.testing.assert_array_equal(stacks[0], powers[:-1])
        np.testing.assert_array_equal(stacks[1], powers[1:])
        stats = session.stats()
    assert stats["cpu_fallbacks"] == 0
    assert stats["bytes_loaded"] + stats["bytes_spilled"] <= 3 * 2 * 12 * MATRIX_BYTES


def test_a_tensor_that_fills_the_gpu_makes_way_for_work_on_its_parts(confine):
    session = confine(8).open()
    matrices = shuffles(8)
    stack = session.upload(np.stack(matrices))
    square = session.op("matmul", matrix_of(session, stack, 2), matrix_of(session, stack, 3))
    assert (session.get(square) == matrices[2] @ matrices[3]).all()
    assert session.stats()["cpu_fallbacks"] == 0
    assert_hold(session, [stack], [np.stack(matrices)])


def test_a_dataset_is_not_loaded_whole_for_each_step_that_then_needs_its_room(confine):
    session = confine(16).open()
    matrices, steps = shuffles(12), 12
    (dataset,) = upload_to_host(session, [np.stack(matrices)], 16)
    for step in range(steps):
        values = [session.op("matmul", *[matrix_of(session, dataset, step)] * 2)]
        values += [session.op("matmul", values[-1], values[0])]
        for _ in range(4):
            values += [session.op("matmul", values[-1], values[0])]
        assert not session.run(keep=values).failures
        assert (session.get(values[-1]) == np.linalg.matrix_power(matrices[step], 12)).all()
        session.execute(pb.Batch(release=values))
    assert session.stats()["bytes_loaded"] <= 2 * steps * MATRIX_BYTES


def test_a_tensor_whose_parts_are_read_again_and_again_comes_back(confine):
    session = confine(10).open()
    matrices = shuffles(4)
    for x in shuffles(10):
        session.upload(x)
    stack = session.upload(np.stack(matrices))
    for _ in range(4):
        with session.counting() as growth:
            result = chain(session, ROWS, [matrix_of(session, stack, i) for i in range(4)])
            assert (session.get(result) == product(ROWS, matrices)).all()
    assert growth["bytes_loaded"] == 0 < session.stats()["bytes_loaded"]


def random_slice(rng, side, most):
    step = int(rng.choice([1, 1, 2, -1, -3]))
    start, length = int(rng.integers(side)), int(rng.integers(most))
    stop = start + step * length
    return slice(start, stop if stop >= 0 else None, step)


@pytest.mark.long
@pytest.mark.parametrize("device", ["cuda:0", "auto"])
@pytest.mark.parametrize(("seed", "dtype"), [(1, np.int32), (2, np.uint8), (3, np.int64)])
def test_random_writes_to_parts_agree_with_numpy(start_rig, device, seed, dtype):
    rig = start_rig("--device-memory", "512KiB", env={"FAKE_CUDA_SEED": seed})
    rng = np.random.default_rng(seed)
    width = 1000 // np.dtype(dtype).itemsize
    model = [rng.integers(99, size=(n, width), dtype=dtype) for n in (20, 90, 120, 300, 490, 1200)]
    with rig.connect(device=device):
        arrays = [tensord.asarray(x) for x in model]
        for _ in range(300):
            to, source = rng.integers(len(model), size=2)
            rows = random_slice(rng, len(model[to]), 40)
            columns = random_slice(rng, width, width) if rng.random() < 0.3 else slice(None)
            row, fails = int(rng.integers(len(model[source]))), rng.random() < 0.1
            for xs in model, arrays:
                xs[to][rows, columns] += xs[source][row, columns]
            if fails:
                arrays[to][0] = arrays[source][0][tensord.full(width, width)]
                with pytest.raises(IndexError):
                    tensord.sync()
            elif rng.random() < 0.3:
                np.testing.assert_array_equal(arrays[to][rows], model[to][rows])
        for array, expected in zip(arrays, model, strict=True):
            np.testing.assert_array_equal(array, expected)
    rig.await_no_memory_in_use()
