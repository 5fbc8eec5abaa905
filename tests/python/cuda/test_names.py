"""Published tensors on a GPU: pinning, spilling and restarts."""

import numpy as np
import pytest

import tensord as td

KIB = 1 << 10
SMALL = "--device", "cuda:0", "--device-memory", "1MiB"


def filled(value, kib):
    return np.full(kib * KIB // 4, value, np.float32)


def crowd_out():
    """Makes more results than the GPU holds."""
    x = td.asarray(filled(0, 128))
    results = [x + step for step in range(1, 13)]
    td.eval(*results)
    return results


def bytes_loaded_by_reading(rig, x, value):
    rig.forget()
    assert (np.asarray(x + 1) == value + 1).all()
    return sum(copy["bytes"] for copy in rig.copies("upload") if copy["bytes"] > KIB)


def test_a_pinned_tensor_is_brought_in_and_never_spilled(start_rig):
    rig = start_rig(*SMALL)
    with rig.connect() as session:
        early, loose = td.asarray(filled(1, 192)), td.asarray(filled(2, 192))
        session.publish("loose", loose)
        crowd = crowd_out()
        assert session.publish("pinned", early, pin=True).pinned
    with rig.connect() as session:
        crowd = crowd_out()
        assert bytes_loaded_by_reading(rig, session.lookup("pinned"), 1) == 0
        assert bytes_loaded_by_reading(rig, session.lookup("loose"), 2) == 192 * KIB
        x = session.lookup("pinned")
        x += 1
        assert (np.asarray(x) == 2).all()
        del crowd, x
        for name in "pinned", "loose":
            assert (np.asarray(session.lookup(name)) == 1 + (name == "loose")).all()
            session.unpublish(name)
    rig.await_no_memory_in_use()


def test_pins_leave_half_of_the_gpu_and_a_swap_needs_no_second_share(start_rig):
    with start_rig(*SMALL).connect() as session:
        for value in range(3):
            session.publish("a", filled(value, 384), pin=True)
        with pytest.raises(td.ResourceExhaustedError, match="the limit is 524288, half"):
            session.publish("b", filled(0, 192), pin=True)
        assert [one.name for one in session.names()] == ["a"]
        # This does not fit beside the pinned one, and so runs on the CPU.
        assert (np.asarray(td.asarray(filled(1, 512)).copy() + 1) == 2).all()
        held = session.lookup("a")
        session.publish("a", held)
        session.publish("b", filled(0, 192), pin=True)


def test_names_come_back_pinned_and_also_on_a_daemon_with_no_gpu(start_rig, start_daemon, tmp_path):
    state = "--state-dir", tmp_path / "state"
    rig = start_rig(*SMALL, *state)
    with rig.connect() as session:
        w = td.asarray(filled(1, 192))
        session.publish("w", w, persist=True, pin=True)
        session.publish("f", lambda x: x + w + td.ones(w.shape), arguments=(w,), persist=True)
    rig.daemon.stop()

    rig = start_rig(*SMALL, *state)
    with rig.connect() as session:
        assert [(one.device, one.pinned) for one in session.names()] == [
            ("cuda:0", False),
            ("cuda:0", True),
        ]
        crowd = crowd_out()
        assert bytes_loaded_by_reading(rig, session.lookup("w"), 1) == 0
        del crowd
    rig.daemon.stop()

    daemon = start_daemon(*state)
    with td.connect(daemon.address, token=daemon.token) as session:
        assert (np.asarray(session.lookup("f")(session.lookup("w"))) == 3).all()
