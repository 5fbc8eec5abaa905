"""The planner's savings must not cost memory."""

import numpy as np
from daemon.wire import MIB

from .numerics import assert_matches

ELEMENTS = MIB // 4


def test_a_running_total_does_not_keep_all_its_terms_alive(start_confined):
    session = start_confined("8MiB").open()
    row, total = session.input(np.ones((1, 512), "f")), session.op("zeros", shape=[512, 512])
    for i in range(40):
        total = session.op("add", total, session.op("matmul", np.full((512, 1), i, "f"), row))
    assert_matches(session.get(total), np.full((512, 512), 780, "f"))


def test_reads_between_updates_leave_them_in_place(session):
    first = x = session.upload(np.ones(ELEMENTS, "f"))
    total = session.op("zeros", shape=[1])
    for i in range(40):
        total = session.op("add", total, session.op("slice", x, i, sizes=[1]))
        x = session.op("slice_update", x, 0.0, i, sizes=[1], replace=True)
    with session.counting() as grown:
        assert not session.run(keep=[total, x], release=[first]).failures
    assert grown["allocated_bytes"] < 1000
    assert session.get(total) == 40
    assert_matches(session.get(x), (np.arange(ELEMENTS) >= 40).astype("f"))


def test_a_put_that_reads_its_target_is_in_place(session):
    expected = np.arange(ELEMENTS, dtype="f")
    first, indices = session.upload(expected), np.array([1, 0])
    raised = session.op("add", session.op("take", first, indices[::-1]), 5.0)
    x = session.op("put", first, indices, raised, replace=True)
    x = session.op("put", x, indices, session.op("slice", x, 0, sizes=[2]), replace=True)
    with session.counting() as grown:
        assert not session.run(keep=[x], release=[first]).failures
    assert grown["allocated_bytes"] < 1000
    expected[:2] = 5, 6
    assert_matches(session.get(x), expected)


def test_slices_of_slices_do_not_hold_the_first_buffer(session):
    size = ELEMENTS
    x = session.upload(np.ones(size, "f"))
    while size > 1:
        size //= 2
        whole, x = x, session.op("slice", x, 0, sizes=[size])
        session.run(keep=[x], release=[whole])
        assert session.stats()["live_bytes"] <= 2 * 4 * size
