"""Values that must not fail, and failures that must not spread."""

import numpy as np
import pytest
from daemon.wire import MIB, Code, code_of, pb

from .devices import long_on_gpu
from .numerics import INTEGERS, assert_matches

BOTH_WAYS = pytest.mark.parametrize("unoptimized", [False, True], ids=["fused", "unfused"])


@pytest.mark.parametrize(
    "dtype", [x if x in ("uint8", "int64") else long_on_gpu(x) for x in INTEGERS], ids=str
)
def test_integer_division_by_zero_and_its_overflow(session, dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, 0, 7, limits.max] * 20, dtype)
    for zero in (0, np.zeros_like(x)):
        for name in ("floor_divide", "remainder"):
            assert_matches(session.get(session.op(name, x, zero)), np.zeros_like(x))
    if limits.min < 0:
        least = np.full(80, limits.min, dtype)
        for minus_one in (-1, np.full_like(least, -1)):
            assert_matches(session.get(session.op("floor_divide", least, minus_one)), least)
            assert_matches(session.get(session.op("remainder", least, minus_one)), least * 0)


@BOTH_WAYS
@pytest.mark.parametrize("index", [4, -5, 2**63 - 1])
@pytest.mark.parametrize("name", ["take", "put"])
def test_a_stray_index_fails_its_op_and_its_dependents_alone(session, name, index, unoptimized):
    values = np.arange(4.0)
    x, extra = session.upload(values), [9.0] * (name == "put")
    good = session.op(name, x, np.array([3, 2, 1, 0]), *extra)
    bad = session.op(name, x, np.array([0, index, 1, 2]), *extra)
    both = session.op("add", session.op("negative", good), session.op("negative", bad))
    apart = session.op("sum", x)
    result = session.run(fetch=[both, apart], keep=[both], unoptimized=unoptimized)
    (failure,) = result.failures
    assert (failure.ops, failure.error.op, failure.error.kind) == (
        [1, 3, 4],
        1,
        pb.ERROR_KIND_INDEX,
    )
    assert code_of(failure.error) == Code.OUT_OF_RANGE
    assert f"index {index} " in failure.error.message
    assert session.read(result.outputs[0]) == failure.error == session.download(both)
    assert session.read(result.outputs[1]) == 6
    assert_matches(session.get(x), values)


@BOTH_WAYS
def test_two_checks_in_one_kernel_each_name_their_own_op(session, unoptimized):
    x = session.input(np.arange(4.0))
    taken = [session.op("take", x, np.array([index])) for index in (7, 1, -8)]
    total = session.op("add", session.op("add", taken[0], taken[1]), taken[2])
    failures = session.run(fetch=[total], unoptimized=unoptimized).failures
    assert [(failure.error.op, failure.ops) for failure in failures] == [(0, [0, 3, 4]), (2, [2])]
    assert "index -8 " in failures[1].error.message


@pytest.mark.parametrize("unoptimized", [False, long_on_gpu(True)], ids=["fused", "unfused"])
@pytest.mark.parametrize("cause", ["shape", "index", "memory"])
def test_a_thousand_dependents_name_the_first_cause_once(session, cause, unoptimized):
    first = y = {
        "shape": lambda: session.op("add", np.ones(2), np.ones(3)),
        "index": lambda: session.op("take", np.ones(2), np.array([2])),
        "memory": lambda: session.op("random_uniform", shape=2**45, seed=0),
    }[cause]()
    for _ in range(1000):
        y = session.op("add", y, 1)
    result = session.run(sequence=5, keep=[first, y], unoptimized=unoptimized)
    (failure,) = result.failures
    assert failure.ops == list(range(1001))
    assert failure.error.message.startswith("op 0 (") and len(failure.error.message) < 200
    assert (failure.error.sequence, failure.error.op) == (5, 0)
    assert session.error(session.op("exp", y), sequence=6) == failure.error


@BOTH_WAYS
@pytest.mark.parametrize("cause", ["index", "value", "region", "shape", "handle"])
def test_a_failed_replacement_keeps_the_old_value_and_is_reported_once(session, cause, unoptimized):
    old = np.arange(3000.0)
    x, stray = session.upload(old), np.array([*range(1000), 3000])

    def update(name, *operands, **attributes):
        return session.op(name, x, *operands, replace=True, **attributes)

    y = {
        "index": lambda: update("put", stray, -1.0),
        "value": lambda: update("slice_update", session.op("take", -old, stray), 0, sizes=1001),
        "region": lambda: update("slice_update", -1.0, 2999, sizes=2),
        "shape": lambda: update("put", stray[:2], np.ones(3)),
        "handle": lambda: update("put", 0, session.new_handle()),
    }[cause]()
    after = session.op("put", y, 1, 5.0, replace=True)
    result = session.run(keep=[after], release=[x], unoptimized=unoptimized)
    (failure,) = result.failures
    assert failure.update_lost and failure.ops == ([0, 1] if cause == "value" else [0])
    old[1] = 5
    later = session.run(fetch=[after])
    assert not later.failures
    assert_matches(session.read(later.outputs[0]), old)


@BOTH_WAYS
def test_running_out_of_memory_fails_that_op_and_loses_nothing(start_confined, unoptimized):
    session = start_confined("5MiB").open()
    old = np.arange(3 * MIB // 8)
    x = session.upload(old)
    large = session.op("add", x, 1)
    dependent, apart = session.op("max", large), session.op("max", x)
    update = session.op("put", x, 0, -1, replace=True)
    result = session.run(keep=[large, dependent, apart, update], unoptimized=unoptimized)
    assert [(f.ops, f.update_lost) for f in result.failures] == [([0, 1], False), ([3], True)]
    assert {code_of(failure.error) for failure in result.failures} == {Code.RESOURCE_EXHAUSTED}
    assert session.get(apart) == old[-1]
    assert_matches(session.download(x), old)
    assert_matches(session.download(update), old)
    session.run(release=[x, update])
    assert session.get(session.op("sum", session.upload(old))) == old.sum()


@BOTH_WAYS
def test_a_check_is_made_even_beside_a_value_that_is_known_to_have_failed(session, unoptimized):
    x = session.input(np.arange(4.0))
    bad = session.op("put", x, np.array([9]), 0.0)
    updated = session.op("put", x, 0, 1.0, replace=True)  # Makes the daemon read the first check.
    total = session.op("add", bad, session.op("take", x, np.array([7, 0, 0, 0])))
    result = session.run(fetch=[total, updated], unoptimized=unoptimized)
    assert [list(failure.ops) for failure in result.failures] == [[0, 3], [2]]
