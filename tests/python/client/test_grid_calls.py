"""What the client checks and knows of a grid op, without the daemon."""

import itertools
import random

import numpy as np
import pytest
from client_helpers import connect, counted

import tensord
from tensord import _wire, grid
from tensord.grid._ops import SIGNATURES

ROWS = [[0, 1, 0], [2, 0, 0]]
TURNED = [[2, 0], [0, 1], [0, 0]]
ITEMS = {
    "int": 2,
    "vec": {"vec": [2, 3]},
    "grid": {"grid": ROWS},
    "cells": {"cells": [[0, 0], [20, 9]]},
    "obj": {"obj": [[0, 0, 1], [9, 30, 2]]},
    "objs": {"objs": [[[0, 0, 1]], [[40, 40, 2]]]},
}
GROWING = [one for one in SIGNATURES if getattr(grid, one.name).__kwdefaults__]


@pytest.fixture
def g(session):
    return grid.from_json([ROWS, TURNED])


def daemons_shapes(batches):
    values = [x._rows._stored for x in batches]
    outputs = values[0].lane.recorder.scheduler.exchange(
        values, lambda: b"".join(_wire.describe(one.handle) for one in values)
    )
    return [tuple(one.type.shape) for one in outputs]


def calls_of(signature, count):
    """With each kind that each parameter takes, as a batch, and for a number as a plain value."""
    choices = []
    for parameter in signature.parameters:
        choices.append([grid.from_json([ITEMS[kind]] * count, kind) for kind in parameter.kinds])
        choices[-1] += [ITEMS[kind] for kind in parameter.kinds if kind in ("int", "vec")]
    function = getattr(grid, signature.name)
    capacities = [None, 200, 10**30] if function.__kwdefaults__ else [None]
    for *arguments, capacity in itertools.product(*choices, capacities):
        try:
            yield function(*arguments, **({"capacity": capacity} if capacity else {}))
        except tensord.InvalidTypeError as error:
            assert "of the same kind" in str(error)


@pytest.mark.parametrize("count", [0, 32, 33])
def test_the_client_knows_each_results_type_or_says_that_it_does_not(session, count):
    results = [(one.name, x) for one in SIGNATURES for x in calls_of(one, count)]
    g = grid.from_json([ROWS] * count)
    for factor in -1, 5, 6, 22, 23, 2**31 - 1:
        results += ("upscale", grid.upscale(g, factor)), ("canvas", grid.canvas(1, (factor, 300)))
    parts = grid.explode(grid.objects(g, 5))
    results += [("collect", parts.collect(parts.members, capacity=one)) for one in (None, 1)]
    results += [("concat", grid.concat(g, grid.upscale(g, 2))), ("take", grid.take(g, 0))]
    assert session.stats()["round_trips"] == 0
    assert {name for name, _ in results} >= {one.name for one in SIGNATURES}

    unknown = set()
    for (name, x), shape in zip(results, daemons_shapes([x for _, x in results]), strict=True):
        count_claimed, words = x._rows._type.shape
        assert (count_claimed, shape[1] % 32 // 4) == (shape[0], list(ITEMS).index(x.kind) + 1), (
            name
        )
        assert words in (shape[1], -1), name
        unknown |= {name} if words == -1 else set()
    assert unknown == ({"canvas", "collect", "combine", "upscale"} if count > 32 else set())


def chains(seed, starts):
    """Random calls, each on any earlier results, so that rooms of all sizes meet."""
    rng, pool = random.Random(seed), list(starts)

    def argument(parameter):
        kind = rng.choice(parameter.kinds)
        if kind == "int" and rng.random() < 0.7:
            return rng.randrange(4)
        if kind == "vec" and rng.random() < 0.7:
            return rng.randrange(-1, 99), rng.randrange(-1, 99)
        return rng.choice([x for x in pool if x.kind == kind])

    while len(pool) < 250:
        signature = rng.choice(rng.choice([SIGNATURES, SIGNATURES, GROWING]))
        is_capped = signature in GROWING and rng.random() < 0.3
        options = {"capacity": rng.randrange(1, 9000)} if is_capped else {}
        try:
            pool.append(
                getattr(grid, signature.name)(*map(argument, signature.parameters), **options)
            )
        except tensord.InvalidTypeError as error:
            assert "of the same kind" in str(error)
    return pool


@pytest.mark.parametrize(
    ("count", "in_program"), [(1, False), (32, False), (70, False), (1, True), (33, True)]
)
def test_the_client_foresees_the_rooms_along_random_chains(session, count, in_program):
    starts = [grid.from_json([item] * count) for item in ITEMS.values()]
    results = (tensord.compile(chains) if in_program else chains)(count, starts)
    claimed = [x._rows._type.shape for x in results]
    assert session.stats()["round_trips"] == 0
    known = [(a, b) for a, b in zip(claimed, daemons_shapes(results), strict=True) if a[1] != -1]
    assert [a for a, _ in known] == [b for _, b in known]
    assert (len(known) == len(results)) == (in_program or count <= 32)
    assert len({words for (_, words), _ in known}) > 15


def test_a_run_of_items_uploads_nothing(session):
    x = grid.from_json([1, None, 3, 4])
    sent = session.stats()["bytes_uploaded"]
    parts = x[1:3], x[-1], x[-2:], x[[1, -2]]
    assert session.stats()["bytes_uploaded"] == sent
    assert grid.fetch(*parts, x[[-1, 0]]) == [[None, 3], [4], [3, 4], [None, 3], [4, 1]]
    assert session.stats()["round_trips"] == 1


def test_every_spelling_of_an_argument(g):
    expected = [{"grid": [[1, 0]]}, {"grid": [[0]]}]
    for start in (0, 1), [0, 1], np.int8([0, 1]), (np.int64(0), 1), {"vec": [0, 1]}, grid.vec(0, 1):
        assert grid.crop(g, start, (1, 2)).to_json() == expected
    for color in 1, np.uint8(1), grid.from_json([1]):
        assert grid.ofcolor(g, color).to_json() == [{"cells": [[0, 1]]}, {"cells": [[1, 1]]}]
    for rows in ROWS, np.array(ROWS), {"grid": ROWS}:
        assert grid.equal(g, rows).to_json() == [1, 0]
    assert grid.equal([[1, 2], [3, 4]], ((1, 2), (3, 4))).to_json() == [1]
    assert grid.branch(False, 1, 2).to_json() == [2]
    assert grid.add((1, 2), 3).to_json() == [{"vec": [4, 5]}]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda g: grid.merge(g), TypeError, "merge: s must be of the kind objs, but got grid"),
        (lambda g: grid.fill(g, 1, g), TypeError, "fill: p must be of the kind cells or obj"),
        (lambda g: grid.rot90(3), TypeError, "rot90: g must be of the kind grid, but got int"),
        (lambda g: grid.rot90(None), TypeError, "rot90: g: .* got None"),
        (lambda g: grid.rot90("grid"), TypeError, "rot90: g: .* got 'grid'"),
        (lambda g: grid.rot90([[1], []]), ValueError, "rot90: g: the grid is ragged"),
        (lambda g: grid.rot90(tensord.ones(3)), TypeError, "rot90: g: .*from_tensor"),
        (
            lambda g: grid.replace(g, 1, 10),
            ValueError,
            "replace: k2 must be from 0 to 9, but got 10",
        ),
        (lambda g: grid.replace(g, -1, 1), ValueError, "replace: k1 must be from 0 to 9"),
        (lambda g: grid.replace(g, 1, 1.0), TypeError, "replace: k2: expected an int, but got 1.0"),
        (lambda g: grid.replace(g, 1, True), TypeError, "replace: k2: .* got True"),
        (lambda g: grid.replace(g, 1, (1, 1)), TypeError, "replace: k2 .* int, but got vec"),
        (lambda g: grid.objects(g, 8), ValueError, "objects: mode must be from 0 to 7"),
        (lambda g: grid.half(g, "up"), ValueError, "half: side must be one of 'top', .* got 'up'"),
        (lambda g: grid.argmax(grid.partition(g), len), ValueError, "argmax: key must be one of"),
        (lambda g: grid.crop(g, (1, 1), (1, 1.0)), TypeError, "crop: dims: .* got 1.0"),
        (lambda g: grid.crop(g, (1, 1, 1), (1, 1)), ValueError, "crop: start: a vec is"),
        (lambda g: grid.crop(g, 1, (1, 1)), TypeError, "crop: start .* vec, but got int"),
        (lambda g: grid.upscale(g, 2**31), ValueError, "upscale: n: .* 32 bits"),
        (lambda g: grid.upscale(g, 2, capacity=0), ValueError, "upscale: capacity .* at least 1"),
        (lambda g: grid.upscale(g, 2, capacity=(3, 3)), TypeError, "upscale: capacity"),
        (
            lambda g: grid.combine(ITEMS["obj"], ITEMS["cells"]),
            TypeError,
            "combine: y .* same kind",
        ),
        (lambda g: grid.branch(1, g, 2), TypeError, "branch: b .* same kind"),
        (lambda g: grid.hconcat(g, grid.from_json([ROWS] * 3)), ValueError, "hconcat: .* 2 .* 3"),
        (lambda g: grid.concat(g, 1), TypeError, "concat: batch 1 must be of the kind grid"),
        (lambda g: grid.explode(g), TypeError, "explode: s must be of the kind objs"),
        (lambda g: grid.mapply(grid.size, grid.partition(g)), TypeError, "collect: patches"),
        (lambda g: grid.mapply(grid.shift, grid.partition(g[0]), g), ValueError, "spread: x has 2"),
    ],
)
def test_a_bad_call_raises_at_its_line(session, g, call, error, words):
    grid.replace(g, 1, 1), grid.crop(g, (1, 1), (1, 1))  # Forms that a careless key would find.
    with pytest.raises(error, match=f"^{words}") as raised:
        call(g)
    assert isinstance(raised.value, tensord.Error)
    assert session.stats()["round_trips"] == 0


def test_nothing_waits_after_exploding(session, g):
    parts = grid.explode(grid.objects(g, 5))
    moved = grid.shift(parts.members, parts.spread(grid.shape(g)))
    drawn = grid.compact(grid.hconcat(grid.subgrid(parts.members, parts.spread(g)), [[9]]))
    both = grid.concat(drawn, grid.from_tensor(drawn.to_tensor()))[-1]
    arrays = both.ok, grid.labels(parts.sets), grid.score([moved], moved, moved, until_miss=True)
    collected = parts.collect(moved)
    assert repr(moved) == "<tensord.grid.Batch: ? of the kind obj on cpu>"
    assert session.stats()["round_trips"] == 0
    assert grid.fetch(both, collected) == [
        [{"grid": [[1, 9]]}],
        [{"obj": [[2, 4, 1], [3, 3, 2]]}, {"obj": [[3, 2, 2], [4, 3, 1]]}],
    ]
    assert np.asarray(arrays[2]).tolist() == [[True] * 4]
    assert len(moved) == 4


def test_spreading_pairs_counts_that_depend_on_data(g):
    def colors(rows):
        return grid.color(grid.explode(grid.objects(rows, 5)).members)

    parts = grid.explode(grid.objects(g, 5))
    assert parts.spread(colors([[0, 0, 7]])).to_json() == [7] * 4
    assert parts.spread(colors(ROWS)).to_json() == [1, 1, 2, 2]
    with pytest.raises(ValueError, match="cannot pair a batch of 2 items with one of 4"):
        parts.spread(colors(g)).to_json()


def test_2000_ops_with_every_result_kept_are_one_batch(session):
    rng = random.Random(0)
    grids = np.random.default_rng(0).integers(0, 4, (5, 12, 12))
    got = []

    def run():
        pool = [grid.from_json(grids)]
        while len(pool) <= 2000:
            pool.append(grid.switch(rng.choice(pool[:30]), rng.randrange(4), rng.randrange(4)))
        got.extend(grid.fetch(*pool))

    moved = counted(session, run)
    assert (moved["round_trips"], moved["batches"] <= 2) == (2, True)
    assert moved["bytes_uploaded"] == 5 * (48 + 256)
    assert moved["kernel_launches"] < 50
    rng, expected = random.Random(0), [grids]
    for _ in range(2000):
        x, a, b = rng.choice(expected[:30]), rng.randrange(4), rng.randrange(4)
        expected.append(np.where(x == a, b, np.where(x == b, a, x)))
    assert got == [[{"grid": one} for one in x.tolist()] for x in expected]


def test_batches_pass_through_programs_with_no_wait(session, g):
    many = grid.concat(*[g] * 20)
    table = grid.Candidates([grid.rot90, grid.trim])

    @tensord.compile
    def mark(x):
        marks = grid.combine(grid.ofcolor(x, 1), {"cells": [[0, 0]]})
        return grid.hconcat(grid.fill(x, 7, marks), grid.canvas(5, (9, 1))), marks.ok

    @tensord.compile
    def judge(x):
        return grid.score(table, g, x)

    results = [mark(many), mark(grid.rot180(grid.rot180(many)))]
    turned = tensord.loop(5, grid.rot90, g)
    verdicts = judge(turned)
    assert session.stats()["round_trips"] == 0
    for marked, ok in results:
        assert marked[0].to_json() == [{"grid": [[7, 7, 0, 5], [2, 0, 0, 5]]}]
        assert ok.all()
    assert turned[0].to_json() == [{"grid": TURNED}]
    assert verdicts.tolist() == [[True, True], [False, False]]


def test_a_program_follows_what_it_captures(g):
    table = grid.Candidates([grid.rot90, grid.trim, grid.hmirror])
    x, step, task = g[0], table[0], grid.Task("a", [grid.Pair(ROWS, ROWS)], [])
    compiled = tensord.compile(lambda: (step(x), task.batches()[0]))
    assert grid.fetch(*compiled()) == [[{"grid": TURNED}], [{"grid": ROWS}]]
    x = grid.from_json([[[1, 2]]])
    assert compiled()[0].to_json() == [{"grid": [[1], [2]]}]
    step = table[2]
    assert compiled()[0].to_json() == [{"grid": [[1, 2]]}]
    task = grid.Task("a", [grid.Pair(TURNED, ROWS)], [])
    assert compiled()[1].to_json() == [{"grid": TURNED}]


def test_a_program_takes_a_batch_whose_count_depended_on_data(g):
    parts = grid.explode(grid.objects(g, 5))
    assert tensord.compile(lambda: grid.color(parts.members[::-1]))().to_json() == [1, 2, 2, 1]
    merged = tensord.compile(parts.collect)(parts.members)
    assert grid.equal(merged, grid.merge(parts.sets)).to_json() == [1, 1]


@pytest.mark.parametrize(
    "body", [grid.explode, grid.compact, grid.labels, grid.Batch.to_tensor, grid.Batch.to_json]
)
def test_what_a_program_cannot_do(g, body):
    with pytest.raises(tensord.TraceError, match=r"depends on data|cannot read"):
        tensord.compile(body)(grid.partition(g))


def test_eval_runs_a_batch_and_raises_its_error(session):
    tensord.eval(grid.from_tensor([ROWS]))
    with pytest.raises(ValueError, match=r"item 1 has a colour.*test_grid_calls\.py"):
        tensord.eval(grid.rot90(grid.from_tensor([[[1]], [[10]]])))


def test_ops_follow_their_batches_to_a_session_and_a_stream(daemon, session, g):
    with connect(daemon) as other:
        mine = grid.from_json([ROWS], session=session)
        with session.create_stream():
            same = grid.equal(grid.rot90(mine), TURNED)
        foreign = grid.from_json([1])
        assert grid.fetch(same, grid.size(mine), foreign) == [[1], [2], [1]]
        assert other.stats()["ops"] == 0
        for call in grid.ofcolor, grid.take:
            with pytest.raises(ValueError, match="different sessions"):
                call(mine, foreign)


def test_ops_follow_their_batches_to_a_device(start_daemon, stand_in):
    with connect(start_daemon("--device", "cuda", env=stand_in)) as session:
        here, there = grid.from_json([ROWS], device="cpu"), grid.from_json([ROWS])
        same = grid.equal(grid.rot90(here), TURNED)
        verdicts = grid.score(grid.Candidates([grid.rot90]), there.to_device("cpu"), TURNED)
        with pytest.raises(ValueError, match="hconcat: the arrays are on cpu and cuda"):
            grid.hconcat(here, there)
        assert (same.device, verdicts.device, session.stats()["round_trips"]) == ("cpu", "cpu", 0)
        assert grid.fetch(same, there) == [[1], [{"grid": ROWS}]]
        assert verdicts.tolist() == [[True]]
