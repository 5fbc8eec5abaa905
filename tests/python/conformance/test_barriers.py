"""Shapes that depend on data: the batch stops for the size, and goes on."""

import numpy as np
import pytest
from daemon.wire import DTYPE_CODES, MIB, Handle, make_op, pb

from .array_table import ArrayCall
from .devices import long_on_gpu
from .layouts import dense, transposed
from .numerics import INT64, assert_matches, is_tensor
from .programs import COMMON, Generator, Step
from .verify import verify_program

BOTH_WAYS = pytest.mark.parametrize("unoptimized", [False, True], ids=["fused", "unfused"])
X = np.array([3.0, -1.0, 4.0, -1.0, 5.0])


def positive(session, x):
    return session.op("masked_select", x, session.op("greater", x, 0))


@pytest.mark.sanitize
@pytest.mark.parametrize("unoptimized", [False, long_on_gpu(True)], ids=["fused", "unfused"])
def test_one_batch_goes_on_with_a_shape_that_it_has_measured(session, unoptimized):
    x = session.input(X)
    early = session.op("sum", x)
    total = session.op("add", session.op("sum", positive(session, x)), early)
    distinct = session.op("unique_values", x)
    result = session.run(fetch=[total, early], describe=[distinct], unoptimized=unoptimized)
    assert [session.read(output) for output in result.outputs[:2]] == [22, 10]
    assert result.outputs[2].type.shape == [4]
    stats = session.stats()
    assert (stats["batches"], stats["ops"], stats["live_bytes"]) == (1, 6, 0)


@pytest.mark.sanitize
@BOTH_WAYS
def test_a_failure_is_one_failure_on_both_sides_of_a_barrier(session, unoptimized):
    x = session.input(X)
    bad = session.op("take", x, np.array([0, 1, 2, 3, 9]))
    before = session.op("negative", bad)
    spoiled = positive(session, bad)
    good = positive(session, x)
    after = session.op("sum", before)
    misfit = session.op("add", good, np.ones(2))
    result = session.run(fetch=[spoiled, good, after, misfit], unoptimized=unoptimized)
    assert [(failure.error.op, failure.ops) for failure in result.failures] == [
        (0, [0, 1, 2, 3, 6]),
        (7, [7]),
    ]
    assert "op 7 (add): cannot broadcast [3] with [2]" in result.failures[1].error.message
    assert_matches(session.read(result.outputs[1]), X[X > 0])


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", [dense, transposed])
@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("masked_update", [np.eye(2, 3, dtype=bool), np.ones(3)]),
        ("scatter", [7.0, np.array([0, 1]), np.array([1, 3])]),
    ],
)
def test_an_update_that_turns_out_not_to_fit_leaves_the_old_value(session, name, operands, layout):
    values = np.arange(6.0).reshape(2, 3)
    x = layout(session, values)
    session.run(keep=[x])
    updated = session.op(name, x, *operands, replace=True)
    (failure,) = session.run(keep=[updated], release=[x]).failures
    assert failure.update_lost
    assert_matches(session.get(updated), values)


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("masked_update", [np.arange(512) < 2, np.ones((2, 1))]),
        ("masked_update", [np.arange(512) < 2, 1.0]),
        ("scatter", [7.0, np.array([0, 1]), np.array([1, 3])]),
    ],
)
def test_an_update_writes_in_place(session, name, operands):
    x = session.upload(np.zeros((512, 256)))
    with session.counting() as growth:
        updated = session.op(name, x, *operands, replace=True)
        assert not session.run(keep=[updated], release=[x]).failures
    assert growth["allocated_bytes"] < MIB / 10


def test_what_a_segment_no_longer_needs_is_freed(start_client):
    with start_client("--host-memory", "64MiB", "--device-memory", "64MiB").open() as session:
        x = session.op("ones", shape=4 * MIB, dtype=np.int8)
        for _ in range(40):
            x = session.op("masked_update", x, session.op("equal", x, 2), np.ones(0, np.int8))
        assert session.get(session.op("sum", x)) == 4 * MIB


def test_an_op_does_not_sort_again_after_its_barrier(session):
    x = np.arange(100)
    before = session.explain(keep=[session.op("unique_values", x)]).text
    with session.counting() as growth:
        session.run(keep=[session.op("unique_values", x)])
    # It only has to find the first of each run, and gather those.
    assert f"kernel launches: {growth['kernel_launches'] - 2}," in before


@pytest.mark.sanitize
def test_a_view_crosses_a_barrier_as_a_view(session):
    huge = session.op("broadcast_to", X, shape=[10**6, 10**6, 5])
    backwards = session.op("flip", session.op("negative", X))
    positive(session, session.input(X))
    row = session.op("slice", huge, 7, 7, 0, sizes=[1, 1, 5])
    updated = session.op("put", backwards, 0, 9.0, replace=True)
    assert_matches(session.get(session.op("add", row, updated)), np.array([[[12.0, 0, 0, 0, 2]]]))


@pytest.mark.large
def test_a_batch_of_nothing_but_barriers(session):
    x = session.input(X)
    for _ in range(20_000):
        x = positive(session, x)
    assert_matches(session.get(x), X[X > 0])


def test_infer_gives_an_unknown_side_as_minus_one(client):
    def infer(name, *operands):
        types = {1: {"dtype": DTYPE_CODES[INT64], "shape": [4, 5]}}
        types[2] = {"dtype": pb.DTYPE_BOOL, "shape": [4]}
        reply = client.Infer(pb.InferRequest(op=make_op(name, operands), types=types))
        return [list(result.shape) for result in reply.results]

    x, mask = Handle(1), Handle(2)
    assert infer("masked_select", x, mask) == [[-1, 5]]
    assert infer("masked_update", x, mask, x) == [[4, 5]]
    assert infer("unique_all", x) == [[-1], [-1], [4, 5], [-1]]
    assert infer("nonzero", x) == [[-1], [-1]]


def test_a_plan_is_shown_up_to_the_first_barrier(session):
    text = session.explain(keep=[positive(session, session.input(X))]).text
    assert "op 1 (masked_select) has a shape that depends on data" in text


class BarrierGenerator(Generator):
    call = ArrayCall

    def add(self, name, operands, attributes):
        """These draws make their indices and counts themselves."""
        known = {key for step in self.steps for key in step.defines()}
        self.steps += [Step([x]) for x in operands if is_tensor(x) and id(x) not in known]
        return super().add(name, operands, attributes)


@pytest.mark.parametrize("seed", range(30))
def test_random_programs(client, seed):
    """Of integers, so that the model and the daemon agree on every size."""
    names = ["masked_select", "masked_update", "unique_counts", "nonzero", "repeat", "scatter"]
    names += ["sort", "cumulative_sum", "roll", "flip"]
    dtypes = [*map(np.dtype, ["?", "i2", "i8"])]
    generator = BarrierGenerator(seed, dtypes, stray=0.1 * (seed % 2))
    verify_program(client, generator.generate(30, (6, 11), [*names, *COMMON]), seed)
