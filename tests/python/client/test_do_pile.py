"""The do_pile front end, against the oracle's calls one at a time."""

import re
import subprocess
import sys

import do_pile
import numpy as np
import pytest
from pile import Pile
from pile_generator import generate

from bench.grid.programs import comparable, run_pile
from tensord import grid

CORNER = ((1, 0, 0), (0, 0, 0), (0, 2, 2))
BLANK = ((0, 0), (0, 0))  # It has no foreground, and nothing inside its border.


@pytest.fixture
def env(session):
    return Pile()


def costs(session, env):
    return env.transfers["uploads"], env.transfers["downloads"], session.stats()["round_trips"]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 9))]
)
def test_a_generated_program_takes_one_upload_and_one_download(session, env, seed):
    rng = np.random.default_rng(seed)
    grids = [rng.choice([0, 0, 0, 1, 2, 3], shape).tolist() for shape in ((5, 6), (1, 7), (8, 8))]
    source = generate(2000, seed)
    before = costs(session, env)
    (inputs,) = env.upload(grids)
    results = env.load(source)["program"](inputs)
    assert env.transfers["downloads"] == 0
    values = env.read(*(result.t for result in results))
    uploads, downloads, trips = np.subtract(costs(session, env), before)
    assert (uploads, downloads) == (1, 1) and trips == 1
    sent = session.stats()["bytes_uploaded"]
    grid.from_json(grids)
    assert session.stats()["bytes_uploaded"] == 2 * sent  # Nothing else went up.

    flags = env.read(*(result.ok for result in results))
    for place, rows in enumerate(grids):
        expected = run_pile(source, rows)
        assert 0.2 < expected.count(None) / len(expected) < 0.8
        assert comparable([items[place] for items in values]) == expected
        assert [items[place] for items in flags] == [one is not None for one in expected]


def test_plain_python_gets_the_same_by_waiting(env):
    """Here `and` is Python's own, and the grid a plain value."""
    source, names = generate(300, 0), {"env": env, **env.functions}
    exec(source, names)
    results = names["program"](CORNER)
    expected = run_pile(source, CORNER)
    assert comparable([result.t.get() for result in results]) == expected
    assert [bool(result.ok) for result in results] == [one is not None for one in expected]
    assert env.transfers["uploads"] == 1


def test_results_act_as_plain_values(env):
    turned = env.do_pile(1, [grid.rot180, CORNER])
    failed = env.do_pile(2, [grid.trim, BLANK], True)
    assert turned.ok and turned.t == ((2, 2, 0), (0, 0, 0), (0, 0, 1)) and turned.t != CORNER
    assert not failed.ok and failed.t != BLANK and failed.t.get() is None
    assert [turned.ok, failed.ok, turned.ok & failed.ok, True & turned.ok] == [1, 0, 0, 1]
    assert (len(turned.t), turned.t[0], list(turned.t)[1]) == (3, (2, 2, 0), (0, 0, 0))
    assert "abcd"[env.do_pile(3, (grid.size, turned)).t] == "d"


def test_results_print_as_plain_values(env):
    size = env.do_pile(1, (grid.size, CORNER))
    assert f"{size.t} {size.ok} {env.do_pile(2, None)}" == "3 True Result(ok=False, t=None)"


@pytest.mark.parametrize("spelled", [list, lambda g: list(map(list, g)), np.array])
def test_a_grid_is_the_same_in_any_spelling(env, spelled):
    rows = spelled(CORNER)
    mirrored = [env.do_pile(n, (grid.hmirror, rows)) for n in range(3)]
    assert env.transfers["uploads"] == 1
    assert mirrored[0].t == spelled(CORNER[::-1]) and mirrored[0].t != rows
    assert env.do_pile(3, (grid.hmirror, env.do_pile(4, (spelled, mirrored[1].t)).t)).t == CORNER
    assert env.do_pile(5, (type, rows)).t.get() is type(rows)
    rows[0] = rows[1]
    assert env.do_pile(6, (grid.leastcolor, rows)).t == 2


def test_a_tuple_may_hold_results(env):
    (grids,) = env.upload([CORNER, BLANK])
    side, inner = env.do_pile(1, (grid.size, grids)), env.do_pile(2, (grid.trim, grids))
    strip = env.do_pile(3, (grid.canvas, 7, (1, side.t)))
    assert env.transfers["downloads"] == 0
    shown = env.do_pile(4, (str, (side.t, inner.t)))
    assert env.read(strip, shown) == [[((7, 7, 7),), ((7, 7),)], ["(3, ((0,),))", None]]


def test_a_flag_by_its_keyword_does_not_wait(env):
    t1, t2 = env.do_pile(1, (grid.trim, CORNER)), env.do_pile(2, (grid.trim, BLANK))
    t3 = env.load("t3 = do_pile(3, (size, t1.t), ok=t1.ok and t2.ok)", t1=t1, t2=t2)["t3"]
    assert env.transfers["downloads"] == 0
    assert not t3.ok


def test_a_flag_is_an_argument_with_no_download(env):
    (grids,) = env.upload([CORNER, BLANK])
    inner = env.do_pile(1, (grid.trim, grids))
    chosen = env.do_pile(2, (grid.branch, inner.ok, 7, 8))
    assert env.transfers["downloads"] == 0
    assert env.read(chosen) == [[7, 8]]
    assert chosen.ok and not inner.ok
    with pytest.raises(ValueError, match="differs from grid to grid"):
        chosen.t.get()


@pytest.mark.parametrize("function", ["size", "identity", "client"])
def test_a_flag_fails_a_call_that_does_not_read_its_value(env, function):
    (grids,) = env.upload([CORNER, BLANK])
    inner, seen = env.do_pile(1, (grid.trim, grids)), []
    call = env.functions.get(function, lambda x: seen.append(x) or 1)
    result = env.do_pile(2, (call, grids), inner.ok)
    later = env.do_pile(3, (grid.equal, result.t, result.t))
    assert env.read(result.ok, later) == [[True, False], [1, None]]
    assert seen == [CORNER] * (function == "client")


def test_a_python_function_downloads_only_its_arguments(session, env):
    (grids,) = env.upload([CORNER, BLANK])
    large = env.do_pile(1, (grid.upscale, grids, 50))
    count = env.do_pile(2, (grid.size, env.do_pile(0, (grid.objects, large.t, 5)).t), large.ok)
    color = env.do_pile(3, (lambda n: 10 // n, count.t), count.ok & large.ok)
    assert session.stats()["bytes_from_device"] < 100
    canvas = env.do_pile(4, (grid.canvas, color.t, (1, 2)), color.ok)
    assert env.read(color, canvas) == [[5, None], [((5, 5),), None]]


def test_what_python_returns_goes_on_to_the_ops(env):
    (grids,) = env.upload([CORNER, BLANK])
    ones = env.do_pile(1, (lambda g: frozenset({(0, 1, 5)} if g[0][0] else ()), grids))
    painted = env.do_pile(2, (grid.paint, grids, ones.t))
    ragged = env.do_pile(3, (lambda g: (g[0], (0, 0)), grids))
    mirrored = env.do_pile(4, (grid.dmirror, ragged.t))
    assert env.read(painted, mirrored) == [[((1, 5, 0), *CORNER[1:]), BLANK], [None, BLANK]]


def test_a_function_is_a_value(env):
    names = env.load(
        """
def program(I):
    t1 = do_pile(1, [identity, rot90], True)
    t2 = do_pile(2, [chain, size, t1.t, trim], t1.ok)
    t3 = do_pile(3, [t2.t, I], t2.ok)
    t4 = do_pile(4, [rbind, cellwise, t3.t], True and t3.ok)
    return t3, t4
"""
    )
    (grids,) = env.upload([CORNER, BLANK])
    rows, bound = names["program"](grids)
    assert env.transfers["downloads"] == 0
    assert env.read(rows, bound.ok) == [[1, None], [True, False]]

    is_tall = env.do_pile(5, (grid.greater, env.do_pile(0, (grid.size, grids)).t, 2))
    either = env.do_pile(6, (grid.branch, is_tall.t, grid.trim, grid.shape))
    assert env.read(env.do_pile(7, (either.t, grids))) == [[((0,),), (2, 2)]]
    objs = env.do_pile(8, (grid.objects, grids, 5))
    sizes = env.do_pile(9, (lambda f, s: sorted(map(f, s)), grid.size, objs.t))
    assert env.read(sizes) == [[[1, 2], []]]


@pytest.mark.parametrize(
    ("call", "ok"),
    [
        ((grid.rot90, 3), True),
        ((grid.rot90,), True),
        ((grid.rot90, None), True),
        ((grid.rot90, ((1, 2), (3,))), True),
        ((grid.rot90, ((1, 10),)), True),
        ((grid.merge, frozenset({1, 2})), True),
        ((grid.replace, CORNER, 1, 10), True),
        ((grid.half, CORNER, "middle"), True),
        ((CORNER, 1), True),
        ((int, "x"), True),
        ((grid.rot90, CORNER), False),
        (None, True),
    ],
)
def test_a_bad_call_fails_itself_and_its_dependents(env, call, ok):
    result = env.do_pile(1, call, ok)
    assert not result.ok
    assert not env.do_pile(2, (str, result.t)).ok
    assert env.do_pile(3, (grid.rot90, CORNER)).ok


def test_the_example_prints_its_transfers():
    command = [sys.executable, do_pile.__file__]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert re.search(
        r"2,000 calls .*\n  uploads: 1, downloads: 1, round trips: [123],", done.stdout
    )
