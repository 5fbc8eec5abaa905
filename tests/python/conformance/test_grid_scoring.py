"""Candidates against pairs, as ordinary ops and from a table."""

import random
from functools import cache, partial

import numpy as np
import pytest

from bench.grid import oracle
from bench.grid.oracle import OPS
from bench.grid.values import Grid, Vec, kind_of
from tensord import grid

from .devices import long_on_gpu
from .grid_rows import EARLIER_STEP, STEP_WORDS, caller, pack, table_of
from .grids import (
    KINDS,
    Earlier,
    Program,
    Step,
    batch,
    call_sdk,
    checkerboard,
    draw_grids,
    draw_number,
    draw_values,
    run,
)

COVERS = ["grid_match", "grid_score"]

pytestmark = pytest.mark.sanitize

GRIDS = draw_grids(3)
INPUT = Earlier(0)


def result_of(steps, x, call=oracle.apply):
    return run(steps, x, call)[-1]


def matches(results, outputs):
    """`results` has a row for each candidate."""
    return [
        [a is not None and type(a) is type(b) and a == b for a, b in zip(row, outputs, strict=True)]
        for row in results
    ]


@cache
def tree():
    """Candidates, and their results. Each extends, repeats or stops short of the one before."""
    rng = random.Random(0)
    program, candidates, results = Program(rng, GRIDS), [], []
    for _ in range(300):
        kept = max(len(program.steps) - rng.choice([0, 0, 1, 1, 1, 2, 5]), 0)
        program.cut(kept).grow(min(kept + rng.choice([0, 1, 1, 2, 3]), 9))
        candidates.append([*program.steps])
        results.append(program.expected[-1])
    return candidates, results


def pairs_for(results, kind, count=8):
    """The positions of inputs, and for each an output that some candidate gives."""
    found = [(i, x) for row in results for i, x in enumerate(row) if kind_of(x) == kind]
    return zip(*random.Random(0).sample(found, count), strict=True)


@pytest.mark.parametrize("kind", [one if one == "grid" else long_on_gpu(one) for one in KINDS])
def test_both_ways_of_scoring_agree_with_the_oracle(sdk, kind):
    candidates, results = tree()
    positions, outputs = pairs_for(results, kind)
    inputs = batch([*(GRIDS[i] for i in positions), None, GRIDS[0]])
    outputs = [*outputs, outputs[0], None]
    expected = matches([[*(row[i] for i in positions), None, row[0]] for row in results], outputs)
    functions = [partial(result_of, steps, call=call_sdk) for steps in candidates]
    for given in (grid.Candidates(functions), functions[:60]):
        scores = np.asarray(grid.score(given, inputs, batch(outputs)))
        assert scores.tolist() == expected[: len(given)]


def test_until_miss_drops_a_candidate_at_its_first_miss(sdk):
    candidates, results = tree()
    functions = [partial(result_of, steps, call=call_sdk) for steps in candidates]
    # A failed output is a miss, though the pair after it would match.
    wanted = next(row for row in results[20:] if all(isinstance(x, Grid) for x in row))
    positions, outputs = [0, 1, 2, 0, 1], [*wanted, None, wanted[1]]
    every = matches([[row[i] for i in positions] for row in results], outputs)
    expected = np.logical_and.accumulate(every, 1)
    assert expected[:, 2].any() and (expected != every).any()
    for given in (grid.Candidates(functions), functions[:60]):
        scores = grid.score(given, batch(GRIDS)[positions], batch(outputs), until_miss=True)
        assert np.asarray(scores).tolist() == expected[: len(given)].tolist()


def score(session, table, inputs, outputs, **attributes):
    rows = [pack(values, kind_of(values[-1])) for values in (inputs, outputs)]
    return session.get(caller(session)("score", table, *rows, **attributes)).tolist()


def test_a_step_of_any_op_on_operands_of_any_kind(session, registry):
    """The start gives a value of each kind. Each candidate then ends in a different step."""
    start = [
        Step("objects", (INPUT, 5)),
        Step("argmax", (Earlier(1), 0)),
        Step("delta", (Earlier(2),)),
        Step("shape", (Earlier(2),)),
        Step("color", (Earlier(2),)),
    ]
    rng, candidates = random.Random(0), []
    for name, op in OPS.items():
        for _ in range(12):
            operands = [
                draw_number(rng, word)
                if word not in KINDS and rng.random() < 0.7
                else Earlier(rng.randrange(6))
                for word in op.forms[0][:-1]
            ]
            last = Step(name, tuple(operands))
            # It equals itself unless it has failed.
            candidates.append([*start, last, Step("equal", (Earlier(6), Earlier(6)))])
    registers = run(start, GRIDS[0], oracle.apply)
    assert {*map(kind_of, registers)} == {*KINDS}
    results = [[result_of(steps, GRIDS[0])] for steps in candidates]
    assert score(session, table_of(candidates, registry), GRIDS[:1], [1]) == matches(results, [1])


@pytest.mark.parametrize("kind", KINDS)
def test_a_candidate_with_no_steps_gives_its_input(session, kind):
    values = draw_values(kind)[-8:]
    inputs, outputs = (pack(some, kind) for some in (values, [*values[:4], *values[:4]]))
    for steps in (0, 2):
        scores = caller(session)("score", np.zeros((2, steps, STEP_WORDS), "i4"), inputs, outputs)
        assert session.get(scores).tolist() == matches([values] * 2, values[:4] * 2)


def test_a_step_that_gave_up_on_a_wrong_size_is_run_again_for_the_next(session, registry):
    turn = [Step("rot90", (Earlier(number),)) for number in range(4)]
    candidates = [turn[:count] for count in (1, 2, 1, 3, 4, 3, 0, 2, 2)]
    g = checkerboard(2, 5)
    scores = score(session, table_of(candidates, registry), [g], [oracle.rot180(g)])
    assert scores == [[len(steps) == 2] for steps in candidates]


def test_a_malformed_step_fails_its_candidate_alone(session, registry):
    twice = [Step("rot180", (INPUT,)), Step("rot180", (Earlier(1),))]
    flaws = [(0, 0, code) for code in (-1, 66, 256, 262, 2**31 - 1)]
    flaws += [(1, 1, kind) for kind in (-1, 0, 1, 4, 256 + EARLIER_STEP)]
    # A step cannot read itself or a later one, though the candidate before left a value there.
    flaws += [(0, 2, 1), (0, 2, 2), (1, 2, 2), (1, 2, -1), (1, 2, 2**31 - 1)]
    table = table_of([twice] * (2 * len(flaws) + 1), registry)
    for steps, (step, word, number) in zip(table[1::2], flaws, strict=True):
        steps[step, word] = number
    assert score(session, table, GRIDS, GRIDS) == [[n % 2 == 0] * 3 for n in range(len(table))]


def test_a_capacity_bounds_the_steps_but_not_the_input(session, registry):
    def there_and_back(n):
        return [Step("upscale", (INPUT, n)), Step("downscale", (Earlier(1), n))]

    table = table_of([*map(there_and_back, (1, 2, 3, 32, 33))], registry)
    g = [checkerboard(4, 8)]
    assert np.ravel(score(session, table, g, g)).tolist() == [1, 1, 1, 1, 0]
    assert np.ravel(score(session, table, g, g, capacity=128)).tolist() == [1, 1, 0, 0, 0]
    large = checkerboard(19, 20)
    corner = table_of([[Step("crop", (INPUT, Vec(0, 0), Vec(4, 8)))]], registry)
    assert score(session, corner, [large], g, capacity=128) == [[True]]


def test_256_steps_and_one_input_for_every_pair(session, registry):
    steps = [Step("add", (Earlier(number), 1)) for number in range(256)]
    table = table_of([steps, steps[:255]], registry)
    assert score(session, table, [0], [256, 255], capacity=1) == [[True, False], [False, True]]


def test_no_candidates_and_no_pairs(sdk):
    some, none = batch(GRIDS), batch([], "grid")
    for wrap in (grid.Candidates, list):
        assert np.asarray(grid.score(wrap([]), some, some)).shape == (0, 3)
        assert np.asarray(grid.score(wrap([grid.rot90]), none, none)).shape == (1, 0)
