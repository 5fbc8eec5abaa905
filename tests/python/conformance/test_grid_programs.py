"""Many grid ops in one batch: what they share, and what they must not."""

import random

import numpy as np
import pytest
from daemon.wire import Code, code_of, pb

from bench.grid import oracle
from bench.grid.values import Cells, Vec
from tensord import grid

from .grid_rows import assert_rows, caller, pack
from .grids import Program, assert_items, batch, call_sdk, draw_grids, run

pytestmark = pytest.mark.sanitize

GRIDS = draw_grids(5)
ROWS = pack(GRIDS, "grid", 128)
PAIRS = [(a, b) for a in range(10) for b in range(10)]


def draw_program(seed, length):
    return Program(random.Random(seed), draw_grids(5, seed)).grow(length)


def launches(session, **options):
    with session.counting() as grown:
        assert not session.run(**options).failures
    return grown["kernel_launches"]


@pytest.mark.parametrize(
    "seed", [0, *[pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 30)]]
)
def test_a_random_program_gives_the_same_bytes_with_shared_launches_as_without(session, seed):
    def results(**options):
        x = session.input(pack(program.expected[0], "grid", 128))
        return session.outcomes(run(program.steps, x, caller(session))[1:], **options)

    program = draw_program(seed, 150)
    shared, single = results(), results(unoptimized=True)
    for step, rows, other, expected in zip(
        program.steps, shared, single, program.expected[1:], strict=True
    ):
        assert_rows(rows, expected, step)
        assert rows.tobytes() == other.tobytes(), step


@pytest.mark.long_on_gpu
@pytest.mark.special_kernel
def test_2000_ops_take_one_upload_one_download_and_few_launches(sdk):
    program = draw_program("long", 2000)
    before = sdk.stats()
    _, *results = grid.fetch(*run(program.steps, batch(program.expected[0]), call_sdk))
    spent = sdk.stats() - before
    for step, actual, expected in zip(program.steps, results, program.expected[1:], strict=True):
        assert_items(actual, expected, step)
    assert spent["ops"] >= 2000 and spent["round_trips"] <= 3
    assert spent["kernel_launches"] < 400
    assert spent["bytes_uploaded"] == ROWS.nbytes
    assert spent["bytes_downloaded"] < 2000 * 2 * ROWS.nbytes
    # Only a few measurements cross the bus besides.
    crossing = spent["bytes_to_device"] + spent["bytes_from_device"]
    assert crossing - spent["bytes_uploaded"] - spent["bytes_downloaded"] < 1000


def test_equal_ops_run_once(session):
    def chain(x):
        return call("shift", call("merge", call("objects", call("rot90", x), 5)), Vec(1, 2))

    call, x = caller(session), session.upload(ROWS)
    twins = [chain(x) for _ in range(100)]
    with session.counting() as grown:
        assert launches(session, keep=twins) == 4
    assert grown["live_bytes"] < 2 * ROWS.nbytes


def test_a_reused_plan_tells_literals_apart_that_were_equal_before(session):
    call, x = caller(session), session.upload(ROWS)
    for colors in [(1, 1), (1, 2), (3, 3), (0, 9)]:
        results = session.outcomes([call("ofcolor", x, k) for k in colors])
        for rows, k in zip(results, colors, strict=True):
            assert_rows(rows, [oracle.ofcolor(g, k) for g in GRIDS])


@pytest.mark.special_kernel
def test_48_independent_ops_of_any_kind_share_a_launch(session):
    call, x = caller(session), session.upload(ROWS)

    def chains():
        firsts = (call("switch" if a % 2 else "replace", x, a, b) for a, b in PAIRS[:96])
        return [call("objects", g, place % 8) for place, g in enumerate(firsts)]

    assert "shares its launch with the next 47" in session.explain(keep=chains()).text
    assert launches(session, keep=chains()) == 4
    assert launches(session, keep=chains(), unoptimized=True) == 192


def check_neighbours(session, victim):
    """Gives the error of an op between others, which must not fail."""
    call, x = caller(session), session.upload(ROWS)
    before = [call("replace", x, a, b) for a, b in PAIRS[:10]]
    failed = victim(call, x)
    after = [call("replace", x, a, b) for a, b in PAIRS[10:20]]
    error, dependent, *others = session.outcomes([failed, call("size", failed), *before, *after])
    for rows, pair in zip(others, PAIRS, strict=False):
        assert_rows(rows, [oracle.replace(g, *pair) for g in GRIDS])
    assert isinstance(dependent, pb.Error)
    return error


def test_an_op_that_is_refused_fails_no_neighbour(session):
    assert (
        "must be from 0 to 9" in check_neighbours(session, lambda f, x: f("ofcolor", x, 10)).message
    )


def test_an_op_that_reads_a_failed_check_fails_no_neighbour(session):
    bad = np.full((1, 3, 5), 10)
    error = check_neighbours(session, lambda call, x: call("vconcat", x, call("from_tensor", bad)))
    assert "item 0 has a colour outside" in error.message


@pytest.mark.special_kernel
def test_an_op_that_lacks_memory_fails_no_neighbour(start_confined):
    def too_large(call, x):
        return call("canvas", pack([1] * 100, "int"), Vec(256, 256), capacity=2**16)

    error = check_neighbours(start_confined("4MiB").open(), too_large)
    assert code_of(error) == Code.RESOURCE_EXHAUSTED


@pytest.mark.large
@pytest.mark.special_kernel
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_thousands_of_chains_need_memory_only_for_a_few(start_confined, is_interrupted):
    """Each has 64 KiB in between. An ordinary op there keeps its steps out of others' launches."""
    session = start_confined("32MiB").open()
    call, dot = caller(session), session.upload(pack([Cells([(0, 0)])], "cells"))
    offsets, shapes = [Vec(*divmod(number, 50)) for number in range(2000)], []
    for offset in offsets:
        roomy = call("combine", dot, call("shift", dot, offset))
        shapes.append(call("shape", session.op("abs", roomy) if is_interrupted else roomy))
    assert_rows(session.get(call("concat", *shapes)), [oracle.add(v, 1) for v in offsets])
