"""Command buffers and barriers, faults, spilling, and copies between devices."""

import numpy as np
import pytest
from cuda.test_spilling import train, train_by_hand
from daemon.helpers import NOT_SERVING, Stream, assert_works, health
from daemon.wire import MIB, Code, OpFailed, code_of, refused, wait_until

import tensord


def growth_of(rig, work):
    before = rig.client.stats()
    work()
    return {name: count - before.get(name, 0) for name, count in rig.client.stats().items()}


def test_a_batch_is_one_command_buffer_with_barriers_only_between_dependents(rig):
    with rig.connect():
        matrices = [tensord.asarray(np.full((8, 8), n, np.float32)) for n in range(6)]
        tensord.eval(*matrices)
        apart = growth_of(rig, lambda: tensord.eval(*[x @ x for x in matrices]))
        chained = growth_of(rig, lambda: tensord.eval(matrices[0] @ matrices[1] @ matrices[2]))
    counters = ["kernel_launches", "command_buffers", "barriers"]
    assert [apart[name] for name in counters] == [6, 1, 0]
    assert [chained[name] for name in counters] == [2, 1, 1]


def test_a_long_kernel_takes_several_submissions_and_so_escapes_a_drivers_watchdog(rig):
    """It has three times the work that one may have."""
    rng = np.random.default_rng(0)
    left, right = rng.integers(-3, 4, (2, 1536, 2731)).astype(np.float32)
    with rig.connect():
        x, y = tensord.asarray(left), tensord.asarray(right)
        tensord.eval(x, y)
        product = x @ y.T
        growth = growth_of(rig, lambda: tensord.eval(product))
        np.testing.assert_array_equal(np.asarray(product), left @ right.T)
    assert growth["kernel_launches"] == 1 and 3 <= growth["command_buffers"] <= 4


def test_the_checks_would_notice_a_missing_barrier(rig):
    with rig.client.open() as session:
        x = np.arange(6.0).reshape(2, 3)
        with rig.faulty("no-barriers"):
            assert session.get(session.op("add", x, 7)).tolist() != (x + 7).tolist()
        assert session.get(session.op("add", x, 1)).tolist() == (x + 1).tolist()
    assert "hazard" in rig.daemon.log().lower()
    rig.daemon.log_file.write_text("")


def test_a_lost_device_reaches_every_waiter_and_the_supervisor(rig):
    lost = "device lost: vulkan:0 failed"
    running, idle = rig.client.open(), rig.client.open(device="cpu")
    with Stream(running) as busy, Stream(idle) as quiet, rig.faulty("lost"):
        busy.submit(running.batch(sequence=2, keep=[running.op("add", np.arange(3), 1)]))
        refusal = next(busy.answers).refusal
        assert (code_of(refusal), refusal.message[: len(lost)]) == (Code.DATA_LOSS, lost)
        wait_until(lambda: health(rig.client) == NOT_SERVING)
        for wait in [quiet.answers.next, rig.client.open]:
            with refused(Code.DATA_LOSS, lost):
                wait()
    assert rig.daemon.process.wait(30) == 1


def test_a_refused_submission_fails_its_batch_alone(rig):
    with rig.client.open() as session:
        kept = session.upload(np.arange(5))
        with rig.faulty("refuse-submissions"), pytest.raises(OpFailed, match="vkQueueSubmit"):
            session.get(session.op("add", kept, 1))
        assert session.download(kept).tolist() == [*range(5)]
        assert_works(session)


def test_when_another_program_has_filled_the_gpu_the_cpu_does_the_work(rig):
    with rig.connect() as session, rig.faulty("out-of-memory"):
        x = tensord.arange(2 * MIB) + 1
        np.testing.assert_array_equal(np.asarray(x), np.arange(2 * MIB) + 1)
        assert session.stats()["cpu_fallbacks"] == 1


@pytest.mark.parametrize(("form", "side"), [("ops", 48), ("in-place", 136), ("loop", 48)])
def test_training_on_four_times_the_memory_gives_the_same_bits(start_rig, form, side):
    """The larger weights spill to pinned memory."""
    rng = np.random.default_rng(0)
    weights = np.linalg.qr(rng.standard_normal((16, side, side)))[0].astype(np.float32, "C")
    x = rng.standard_normal((side, side), np.float32) / 4
    with start_rig().connect():
        roomy = train(form, weights, x)
    np.testing.assert_allclose(roomy, train_by_hand(weights, x), atol=1e-4)
    limit = 2 * weights.nbytes // 4
    with start_rig("--device-memory", limit).connect() as session:
        assert train(form, weights, x).tobytes() == roomy.tobytes()
        assert session.stats()["cpu_fallbacks"] == 0
        assert session.stats()["bytes_spilled"] > 3 * limit


@pytest.mark.parametrize("other", ["vulkan:1", "cuda:0"])
def test_devices_that_cannot_reach_each_other_copy_and_spill(start_rig, request, other):
    env = request.getfixturevalue("stand_in") if other == "cuda:0" else {}
    flags = ["--device", f"vulkan:0,{other}", "--device-memory", "24MiB"]
    values = np.random.default_rng(0).integers(0, 256, (6, 9 * MIB + 5), np.uint8)
    with start_rig(*flags, drivers=2, env=env).connect(device="vulkan:0") as session:
        # Each device's spills leave pinned memory in the host's pool, where the other finds it.
        for first, second in [("vulkan:0", other), (other, "vulkan:0")]:
            moved = [tensord.asarray(row, device=first).to_device(second) for row in values]
            tensord.eval(*moved)
            for array, row in zip(moved, values, strict=True):
                assert array.device == second
                assert np.asarray(array.to_device(first)).tobytes() == row.tobytes()
        assert session.stats()["spills"] > 0
