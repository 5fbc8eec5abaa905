"""How tables of candidates are built and combined."""

import itertools
import pickle

import numpy as np
import pytest
from client_helpers import connect, counted

import tensord
from tensord import grid
from tensord.grid import Candidates

ROWS = [[0, 1, 1], [2, 0, 0]]
STEPS = [
    grid.rot90,
    lambda x: x,
    lambda x: grid.hconcat(grid.hmirror(x), x),
    lambda x: grid.objects(x, 5),
    lambda s: grid.argmax(s, "size"),
    lambda p: grid.shift(p, (1, -1)),
    grid.hmirror,
]


def texts(candidates):
    return list(map(str, candidates))


def test_a_table_needs_no_daemon_and_prints_its_programs():
    def reuses(x):
        turned = grid.rot90(x)
        result = grid.cellwise(turned, grid.rot90(x), np.int8(3))
        grid.trim(result)
        return result

    table = Candidates([lambda x: x, reuses, lambda x: grid.canvas(grid.add(1, 2), [4, 5])])
    expected = ["x", "x1 = rot90(x); cellwise(x1, x1, 3)", "canvas(add(1, 2), (4, 5))"]
    assert texts(table) == texts(pickle.loads(pickle.dumps(table))) == expected
    assert texts(Candidates([STEPS[4]], "objs")) == ["argmax(x, 'size')"]


def test_a_product_is_the_chains_whose_kinds_fit():
    chains = []
    for a, b, c in itertools.product(STEPS, repeat=3):
        try:
            chains += texts(Candidates([lambda x, a=a, b=b, c=c: c(b(a(x)))]))
        except tensord.InvalidTypeError:
            continue
    assert 50 < len(chains) < len(STEPS) ** 3
    assert texts(Candidates.product(STEPS, iter(STEPS), STEPS)) == chains


def test_a_product_calls_a_function_for_each_level_and_not_for_each_candidate():
    calls = []
    steps = [lambda x, k=k: calls.append(k) or grid.replace(x, k // 10, k % 10) for k in range(60)]
    table = Candidates.product(steps, steps, steps)
    assert (len(table), len(calls)) == (60**3, 3 * 60)
    assert str(table[-2]) == "replace(replace(replace(x, 5, 9), 5, 9), 5, 8)"


def test_extending_joining_and_choosing():
    first = Candidates([grid.asobject, grid.rot90, grid.size])
    table = first + first.then([grid.subgrid, lambda k, x: grid.ofcolor(x, k)], with_input=True)
    assert texts(table[3:]) == ["subgrid(asobject(x), x)", "ofcolor(x, size(x))"]
    assert texts(table.giving("grid")) == texts(table[[1, 3]])
    assert texts(table[np.arange(5) == 4]) == [str(table[-1])]
    assert (
        len(first.then([])) == len(Candidates().then(STEPS)) == len(first.then([grid.merge])) == 0
    )
    with pytest.raises(IndexError):
        table[5]


@pytest.mark.parametrize("until_miss", [False, True])
def test_a_table_a_list_of_functions_and_a_list_of_batches_agree(session, until_miss):
    table = Candidates.product(STEPS, STEPS)
    inputs = grid.from_json([[[1, 1]], ROWS, [[3]], [[4]]])
    outputs = grid.from_json([[[1, 1]], ROWS[::-1], [[3]], None])
    results = [one(inputs) for one in table]
    expected = np.array(
        [
            [got == wanted is not None for got, wanted in zip(row, outputs.to_json(), strict=True)]
            for row in grid.fetch(*results)
        ]
    )
    assert len(np.unique(expected, axis=0)) >= 4
    if until_miss:
        expected = np.logical_and.accumulate(expected, axis=1)
    for candidates in table, list(table), results:
        np.testing.assert_array_equal(
            grid.score(candidates, inputs, outputs, until_miss), expected, strict=True
        )


def test_a_list_may_be_longer_than_an_op_takes(session):
    x = grid.from_json([0, 4100])
    matches = grid.score([lambda x, n=n: grid.add(x, n) for n in range(4200)], x, x[::-1])
    assert np.argwhere(np.asarray(matches)).tolist() == [[4100, 0]]


def test_a_table_is_uploaded_once_for_each_session(daemon):
    table = Candidates(STEPS[:3])
    for _ in range(2):
        with connect(daemon) as session:
            x = grid.from_json([ROWS])
            moved = [
                counted(session, lambda x=x: grid.score(table, x, x).tolist()) for _ in range(2)
            ]
            assert [one["bytes_uploaded"] for one in moved] == [3 * 2 * 40, 0]
            assert [one["round_trips"] for one in moved] == [1, 1]


def repeated(x, times):
    for _ in range(times):
        x = grid.rot90(x)
    return x


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: grid.hconcat(x, ROWS), "hconcat: b is .*, but a step can take only the input"),
        (lambda x: grid.hconcat(x, grid.from_json([ROWS])), "hconcat: b is a batch, but a step"),
        (lambda x: grid.mapply(grid.normalize, grid.partition(x)), "explode .* cannot be a step"),
        (lambda x: x[0], "indexing .* cannot be a step"),
        (lambda x: x.to_json(), "no items to count, read"),
        (lambda x: x if grid.size(x) else grid.trim(x), "neither true nor false"),
        (lambda x: grid.upscale(x, 2, capacity=128), "no capacity of its own"),
        (lambda x: grid.replace(x, 1, 10), "replace: k2 must be from 0 to 9"),
        (lambda x: grid.replace(x, 1, 1.0), "replace: k2: expected an int"),
        (lambda x: None, "must return its input or a step's result, not None"),
        (3, "is 3, not a function"),
    ],
)
def test_what_cannot_be_a_step_is_named(session, function, words):
    functions = [lambda x: grid.replace(x, 1, 1), function]
    for build in Candidates, Candidates.product:
        with pytest.raises(tensord.Error, match=f"^candidate 1: .*{words}"):
            build(functions)
    assert grid.size(ROWS).to_json() == [2]


def test_a_symbol_serves_only_its_own_candidate(session):
    kept = []
    with pytest.raises(tensord.TraceError, match="candidate 1: rot90: g comes from another"):
        Candidates([lambda x: kept.append(x) or grid.rot90(kept[0])] * 2)
    with pytest.raises(tensord.TraceError, match="after its function has returned"):
        grid.rot90(kept[0])


def test_limits_refuse_at_once():
    longest = Candidates([lambda x: repeated(x, 256)])
    for build in (
        lambda: longest.then([grid.trim]),
        lambda: Candidates([lambda x: repeated(x, 257)]),
    ):
        with pytest.raises(MemoryError, match="257 steps; the limit is 256"):
            build()
    with pytest.raises(MemoryError, match="64000000 candidates of 3 steps"):
        Candidates.product(*[[grid.rot90] * 400] * 3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: grid.score(Candidates(kind="obj"), x, x), "inputs must be of the kind obj"),
        (lambda x: grid.score(Candidates(), x, x[:2]), "inputs has 3 items, but there are 2"),
        (lambda x: grid.score([x, x[:2]], x, x), "candidate 1 has 2 items"),
        (lambda x: grid.score([lambda x: None], x, x), "candidate 0: .* got None"),
        (lambda x: grid.score(x, x, x), "must be Candidates or a list"),
        (lambda x: grid.score(grid.rot90, x, x), "must be Candidates or a list"),
        (lambda x: grid.score([x], x, x, capacity=128), "capacity is for Candidates"),
    ],
)
def test_a_bad_score_raises_at_its_line(session, call, words):
    with pytest.raises(tensord.Error, match=f"^score: .*{words}"):
        call(grid.from_json([ROWS] * 3))
