"""When spilling, compiling or launching fails, nothing is lost."""

import numpy as np
import pytest
from conformance.programs import THEMES, Generator, in_batches, listing, observed, run
from conformance.verify import assert_same
from daemon.helpers import Stream
from daemon.wire import MIB, Code, code_of, pb, refused, wait_until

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


def born_on_the_gpu(session, matrices):
    """Their squares, of which the host has no copy."""
    handles = []
    for x in matrices:
        uploaded = session.upload(x)
        handles.append(session.op("matmul", uploaded, uploaded))
        assert not session.run(keep=handles, release=[uploaded]).failures
    return handles, [x @ x for x in matrices]


@pytest.mark.parametrize("switch", ["fail-compile", "fail-launch"])
def test_a_kernel_that_the_gpu_refuses_runs_on_the_cpu_unless_it_is_pinned(rig, switch):
    x = np.arange(1 << 18)
    automatic, pinned = rig.open("auto"), rig.open()
    on_auto, on_gpu = automatic.upload(x), pinned.upload(x)
    with rig.switched(switch):
        updated = automatic.op("add", on_auto, 1)
        assert not automatic.run(keep=[updated], release=[on_auto]).failures
        assert code_of(pinned.error(pinned.op("add", on_gpu, 1))) == Code.INTERNAL
    assert_hold(automatic, [updated], [x + 1])
    assert_hold(pinned, [on_gpu], [x])
    assert (automatic.stats()["cpu_fallbacks"], pinned.stats()["cpu_fallbacks"]) == (1, 0)
    assert "on the CPU" in rig.daemon.log()


def test_so_does_a_product_amid_others_that_it_takes(rig):
    session = rig.open("auto")
    x = np.roll(np.eye(512, dtype=np.float32), 1, 0)
    handle = session.upload(x)
    rig.set("fail-launch-once")
    assert (session.get(chain(session, handle, [handle] * 2)) == x @ x @ x).all()
    assert session.stats()["cpu_fallbacks"] == 1


def test_when_the_host_is_full_too_the_op_fails_and_every_tensor_can_be_read(start_rig):
    limits = ["--device-memory", room_for(4), "--host-memory", room_for(6)]
    rig = start_rig("--device", "cuda:0", *limits)
    with rig.open() as session:
        arrays = shuffles(2)
        handles = [session.upload(x) for x in arrays]
        handles += [session.op("transpose", x) for x in handles]
        arrays += [x.T for x in arrays]
        session.run(keep=handles)
        for _ in range(10):
            result = session.op("matmul", handles[-1], handles[0])
            if failures := session.run(keep=[result]).failures:
                break
            handles.append(result)
            arrays.append(arrays[-1] @ arrays[0])
        assert code_of(failures[0].error) == Code.RESOURCE_EXHAUSTED
        assert session.stats()["live_bytes"] >= 7 * MATRIX_BYTES

        region = {"sizes": [SIDE, SIDE], "replace": True}
        square = session.op("matmul", handles[-1], handles[0])
        updated = session.op("slice_update", handles[-1], square, 0, 0, **region)
        (failure,) = session.run(keep=[updated], release=[handles.pop()]).failures
        assert failure.update_lost
        ballast = []
        for size in [MATRIX_BYTES, MATRIX_BYTES // 8]:
            with refused(Code.RESOURCE_EXHAUSTED):
                for _ in range(10):
                    ballast.append(session.upload(np.zeros(size, np.uint8)))
        assert_hold(session, [*handles, updated], arrays)
        for fetched, array in zip(session.outcomes(handles), arrays, strict=False):
            np.testing.assert_array_equal(fetched, array)

        session.execute(pb.Batch(release=handles[4:] + ballast))
        assert (session.get(chain(session, ROWS, handles[:4])) == product(ROWS, arrays[:4])).all()
    rig.await_no_memory_in_use()


@pytest.mark.parametrize(("device", "dtype"), [("cuda:0", np.complex128), ("cpu", np.int16)])
def test_a_large_view_is_read_with_no_room_for_a_copy(start_rig, device, dtype):
    rig = start_rig("--device", "cuda:0", "--device-memory", "3MiB", "--host-memory", "3MiB")
    shape = (7, 800, 400 // np.dtype(dtype).itemsize)
    x = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    with rig.open(device) as session, rig.connect(device=device) as sdk:
        view = tensord.permute_dims(tensord.asarray(x), (2, 0, 1))
        tensord.eval(view)
        with refused(Code.RESOURCE_EXHAUSTED):
            for _ in range(30):
                session.upload(np.zeros(MIB // 4, np.uint8))
        np.testing.assert_array_equal(view, x.transpose(2, 0, 1), strict=True)
        assert sdk.stats()["kernel_launches"] == 0


@pytest.mark.parametrize("switch", ["fail-download", "fail-upload", "out-of-pinned-memory"])
def test_a_spill_or_a_load_that_fails_loses_nothing(start_rig, switch):
    rig = start_rig("--device", "cuda:0", "--device-memory", room_for(4))
    with rig.open() as session:
        handles, squares = born_on_the_gpu(session, shuffles(6))
        rows = session.upload(ROWS)
        with rig.switched(switch):
            results = [session.op("matmul", x, x) for x in handles]
            session.run(keep=results)
        assert f"injected {switch}" in rig.daemon.log()
        assert_hold(session, handles, squares)
        for result, x in zip(map(session.download, results), squares, strict=True):
            assert isinstance(result, pb.Error) or (result == x @ x).all()
        assert (session.get(chain(session, rows, handles)) == product(ROWS, squares)).all()
    rig.await_no_memory_in_use()


def test_nor_does_a_small_load_that_fails_among_the_kernels(start_rig):
    rig = start_rig("--device", "cuda:0", "--device-memory", MIB)
    session = rig.open()
    (matrix,) = shuffles(1)
    filler = session.upload(np.zeros(MIB, np.uint8))
    rows = session.upload(ROWS)
    session.execute(pb.Batch(release=[filler]))
    handle = session.upload(matrix)
    with rig.switched("fail-upload"):
        session.outcomes([session.op("matmul", rows, handle)])
    assert "injected" in rig.daemon.log()
    assert (session.get(session.op("matmul", rows, handle)) == ROWS @ matrix).all()


def test_nor_does_it_reach_the_batch_that_is_queued_behind(start_rig):
    limit = 140_000
    rig = start_rig("--device", "cuda:0", "--device-memory", limit)
    session = rig.open()
    # The larger is small enough to cross among the kernels, and too large to be loaded ahead.
    arrays = [np.arange(rows * 96, dtype=np.float32).reshape(rows, 96) % 7 for rows in (2, 96)]
    rows, filler = session.upload(arrays[0]), session.upload(np.zeros(limit - 20_000, np.uint8))
    matrix = session.upload(arrays[1])
    session.execute(pb.Batch(release=[filler]))
    with Stream(session) as stream:
        with rig.switched("hold-kernels"):
            rig.set("fail-upload-once")
            # The first product keeps the failure from being signalled.
            first = [session.op("matmul", rows, x) for x in (session.op("transpose", rows), matrix)]
            stream.submit(session.batch(sequence=2, keep=first))
            wait_until(lambda: "injected" in rig.daemon.log())
            plans = session.stats()["plan_cache_misses"]
            stream.submit(session.batch(sequence=3, fetch=[session.op("matmul", rows, matrix)]))
            wait_until(lambda: session.stats()["plan_cache_misses"] > plans)
        refusal, sound = next(stream.answers).result, next(stream.answers).result
    assert refusal.failures
    assert (session.read(sound.outputs[0]) == arrays[0] @ arrays[1]).all()


def test_the_host_drops_its_copies_of_one_gpus_tensors_for_anothers_spills(start_rig):
    rig = start_rig("--device-memory", room_for(6), "--host-memory", room_for(6))
    first, second = rig.open("cuda:0"), rig.open("cuda:1")
    matrices = shuffles(6)
    loaded = upload_to_host(first, matrices, 6)
    assert (first.get(chain(first, ROWS, loaded)) == product(ROWS, matrices)).all()
    handles = [second.upload(x) for x in matrices]
    assert (second.get(second.op("matmul", *handles[:2])) == matrices[0] @ matrices[1]).all()
    assert second.stats()["cpu_fallbacks"] == 0
    assert_hold(first, loaded, matrices)
    assert_hold(second, handles, matrices)


def record_at_random(session, rng, model):
    """Records a product, a view or an update. Gives what it defines, reads and should hold."""
    a, b = (list(model)[i] for i in rng.integers(len(model), size=2))
    kind, row = rng.integers(4), int(rng.integers(SIDE))
    if kind == 0:
        return session.op("transpose", a), [a], lambda x: x.T
    if kind == 1:
        region = {"sizes": [1, SIDE], "replace": True}
        cleared = session.op("slice_update", a, 0, row, 0, **region)
        return cleared, [a], lambda x: x * (np.arange(SIDE) != row)[:, None]
    return session.op("matmul", a, b), [a, b], np.matmul


def run_at_random(session, seed, model, batches):
    """Gives how many ops failed. `model` has what each live handle holds, and is kept so."""
    rng, failed = np.random.default_rng(seed), 0
    for _ in range(batches):
        ops = []
        for _ in range(rng.integers(1, 6)):
            ops.append(record_at_random(session, rng, model))
            model[ops[-1][0]] = None
        batch = session.batch(keep=model)
        failures = {i: f for f in session.execute(batch).failures for i in f.ops}
        for i, (result, operands, formula) in enumerate(ops):
            if i not in failures:
                model[result] = formula(*(model[x] for x in operands))
                continue
            assert code_of(failures[i].error) == Code.RESOURCE_EXHAUSTED, failures[i].error
            model[result] = model[operands[0]] if batch.ops[i].replace else None
        failed += len(failures)
        sound = [handle for handle, x in model.items() if x is not None]
        released = {*model} - {sound[i] for i in rng.permutation(len(sound))[:12]}
        session.execute(pb.Batch(release=released))
        for handle in released:
            del model[handle]
    return failed


@pytest.mark.parametrize("device", ["cuda:0", "auto"])
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.long) for n in range(2, 12))]
)
def test_random_programs_lose_nothing_to_allocations_that_fail(start_rig, device, seed):
    limits = ["--device-memory", room_for(4), "--host-memory", room_for(14)]
    rig = start_rig("--device", "cuda:0", *limits, env={"FAKE_CUDA_SEED": seed})
    with rig.open(device) as session:
        model = {session.upload(x): x for x in shuffles(8, seed)}
        for _ in range(4):
            with rig.switched("out-of-memory", 0.8), rig.switched("out-of-pinned-memory", 0.8):
                run_at_random(session, seed, model, batches=8)
            assert_hold(session, model, model.values())
    assert "injected" in rig.daemon.log()
    rig.await_no_memory_in_use()


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(12))
def test_nor_do_programs_of_every_op(start_rig, seed):
    """A step may run on the CPU, so they keep to integers, where the devices agree exactly."""
    integers = [np.dtype(np.int32), np.dtype(np.int64)]
    generator = Generator(seed, integers, accept=lambda x: x.dtype.kind in "biu")
    steps = generator.generate(60, [(32, 64), (6, 20, 30), (5000,)][seed % 3], THEMES[seed % 4])
    text, names = listing(steps)
    print(text)
    parts = in_batches(steps, seed)
    expected = run(start_rig("--device", "cpu").client, observed(parts), unoptimized=True).values
    rig = start_rig("--device", "cuda:0", "--device-memory", "128KiB", env={"FAKE_CUDA_SEED": seed})
    with rig.switched("out-of-memory", 0.7), rig.switched("out-of-pinned-memory", 0.3):
        outcome = run(rig.client, parts)
    assert not outcome.failures
    for key in outcome.values.keys() & expected.keys():
        assert_same(outcome.values[key], expected[key], names[key])
    rig.await_no_memory_in_use()
