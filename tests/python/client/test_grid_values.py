"""Plain values into batches and back, and indexing."""

import json
import random

import numpy as np
import pytest
from client_helpers import counted

import tensord
from tensord import grid

pytestmark = pytest.mark.usefixtures("session")

ROWS = [[0, 1, 2], [3, 4, 9]]
VALUES = {
    "int": [0, -(2**31), None, 2**31 - 1],
    "vec": [{"vec": [-(2**31), 2**31 - 1]}, None, {"vec": [0, 0]}],
    "grid": [{"grid": ROWS}, None, {"grid": [[7]]}, {"grid": [[5] * 256] * 256}],
    "cells": [None, {"cells": []}, {"cells": [[-32768, 32512], [-32513, 32767]]}],
    "obj": [{"obj": [[-1, 5, 0], [0, -3, 9]]}, {"obj": []}, None],
    "objs": [{"objs": [[[0, 2, 1], [2, 0, 0]], [[1, 1, 9]]]}, {"objs": []}, None],
}


@pytest.mark.parametrize("kind", VALUES)
def test_values_come_back_as_plain_json(kind):
    values = VALUES[kind]
    x = grid.from_json(iter(values))
    assert (x.kind, len(x)) == (kind, len(values))
    assert np.asarray(x.ok).tolist() == [one is not None for one in values]
    for one in x, grid.concat(x, x)[: len(x)]:  # As uploaded, and as the daemon writes them.
        assert json.dumps(one.to_json()) == json.dumps(values)


@pytest.mark.parametrize("kind", VALUES)
def test_no_items_and_only_failed_ones(kind):
    none, failed = grid.from_json([], kind), grid.from_json([None, None], kind)
    assert (none.kind, failed.kind) == (kind, kind)
    assert grid.fetch(none, failed) == [[], [None, None]]
    assert grid.fetch(none) == [[]]


def test_every_spelling_of_a_grid():
    spellings = [
        ROWS,
        tuple(map(tuple, ROWS)),
        np.array(ROWS, ">i2"),
        np.asfortranarray(ROWS),
        np.array(ROWS, object),
        list(np.array(ROWS)),
        [[np.uint64(one) for one in row] for row in ROWS],
        {"grid": np.array(ROWS, np.uint8)},
    ]
    assert grid.from_json(spellings).to_json() == [{"grid": ROWS}] * len(spellings)
    assert grid.from_json(np.array([ROWS] * 2)).to_json() == [{"grid": ROWS}] * 2


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (np.arange(2), None, [0, 1]),
        ([(1, 2), np.int8([3, 4])], "vec", [{"vec": [1, 2]}, {"vec": [3, 4]}]),
        (
            [{(1, 1), (0, 3)}, [[0, 0], [0, 0]]],
            "cells",
            [{"cells": [[0, 3], [1, 1]]}, {"cells": [[0, 0]]}],
        ),
        ([np.uint8([[200, 0, 1], [0, 0, 2]])], "obj", [{"obj": [[0, 0, 2], [200, 0, 1]]}]),
    ],
)
def test_bare_values_of_other_kinds(values, kind, expected):
    assert grid.from_json(values, kind).to_json() == expected


def test_cells_and_members_may_come_in_any_order():
    rng = random.Random(0)
    sets = grid.objects(grid.from_json(np.random.default_rng(0).integers(0, 3, (20, 9, 7))), 4)
    ordered = sets.to_json()
    mixed = [[rng.sample(one, len(one)) for one in value["objs"]] for value in ordered]
    again = grid.from_json([rng.sample(one, len(one)) for one in mixed], "objs")
    assert grid.fetch(again, grid.equal(again, sets)) == [ordered, [1] * 20]


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        ([[1, 2], [3]], ValueError, "ragged: row 0 has 2 cells, and row 1 has 1"),
        ([], ValueError, "1 to 256 rows, but has 0"),
        ([[]], ValueError, "1 to 256 columns, but has 0"),
        (np.zeros((257, 1), int), ValueError, "rows, but has 257"),
        ([[0] * 257], ValueError, "columns, but has 257"),
        ([[0, 1], [10, 1]], ValueError, r"colour at \(1, 0\) .* is 10"),
        ([[0, -1]], ValueError, r"colour at \(0, 1\) .* is -1"),
        (np.array([[257]]), ValueError, "is 257"),
        ([[10**5000]], ValueError, "16610 bits"),
        ([[1.0]], TypeError, "is 1.0"),
        (np.ones((1, 1)), TypeError, "is 1.0"),
        ([[True]], TypeError, "is True"),
        (np.ones((1, 1), bool), TypeError, "is True"),
        ([["1"]], TypeError, "is '1'"),
        (np.ones((1, 1, 1), int), TypeError, r"is \[1\]"),
        ([1, 2], TypeError, "has 1 for a row"),
        (["12"], TypeError, "has '12' for a row"),
        (True, TypeError, "got True"),
        (1.5, TypeError, "got 1.5"),
        (2**31, ValueError, "32 bits"),
        ({"vec": [1, 2, 3]}, ValueError, r"\[row, column\]"),
        ({"vec": [1, 0.5]}, TypeError, "got 0.5"),
        ({"Grid": [[1]]}, ValueError, r"one key.*\['Grid'\]"),
        ({"input": ROWS, "output": ROWS}, ValueError, "one key"),
        ({"cells": 3}, TypeError, "must be a list"),
        ({"cells": [[0, 0, 1]]}, ValueError, r"must be \[row, column\]"),
        ({"cells": [[0, 0.0]]}, TypeError, "coordinate must be an int"),
        ({"cells": [[0, 32768]]}, ValueError, "32768 does not fit in 16 bits"),
        ({"cells": [[-(2**70), 0]]}, ValueError, "16 bits"),
        ({"cells": [[0, 0], [256, 1]]}, ValueError, "box is 257 by 2"),
        ({"obj": [[0, 0]]}, ValueError, r"must be \[row, column, colour\]"),
        ({"obj": [[4, 5, 10]]}, ValueError, r"colour at \(4, 5\)"),
        ({"obj": [[4, 5, 2], [4, 5, 1]]}, ValueError, r"colours 1 and 2 are both at \(4, 5\)"),
        ({"objs": [[[0, 0, 1]], [[0, 0, 1]]]}, ValueError, r"members 0 and 1 are both at \(0, 0\)"),
        ({"objs": [[[0, 0, 1]], []]}, ValueError, "member 1 is empty"),
        ({"objs": [[0, 0, 1]]}, ValueError, "a cell must be"),
    ],
    ids=lambda _: "",
)
def test_a_bad_value_names_its_item(value, error, words):
    with pytest.raises(error, match=f"^from_json: item 2: .*{words}") as raised:
        grid.from_json([None, None, value])
    assert isinstance(raised.value, tensord.Error)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: grid.from_json([None, ROWS, 3]), "item 2 is of the kind int, but item 1 .* grid"),
        (lambda: grid.from_json([{"obj": []}], "cells"), "item 0 is of the kind obj"),
        (lambda: grid.from_json([], "grids"), "kind must be one of"),
        (lambda: grid.from_json({"grid": ROWS}), "a list of values"),
        (lambda: grid.from_json(ROWS), r"one grid makes a batch as \[rows\]"),
        (lambda: grid.from_json(tensord.asarray([ROWS])), "from_tensor"),
        (lambda: grid.from_tensor(np.ones((1, 2, 2))), "x must be integers"),
        (lambda: grid.from_tensor(ROWS), r"got int64\[2,3\]"),
        (lambda: grid.from_tensor([ROWS], [1, 1]), r"sizes must be \[1,2\]"),
        (lambda: grid.from_tensor(np.ones((1, 0, 2), int)), "sides must be from 1"),
        (lambda: grid.from_json([ROWS]).to_tensor(fill=128), "fill must fit in int8"),
        (lambda: grid.from_json([ROWS]).to_tensor(shape=3), "a height and a width"),
        (lambda: grid.fetch([grid.from_json([1])]), "fetch takes batches"),
        (lambda: bool(grid.from_json([0])), "neither true nor false"),
        (lambda: grid.from_json([3]) == 3, "grid.equal"),
        (lambda: grid.from_json([3]) != grid.from_json([3]), "grid.equal"),
        (lambda: np.asarray(grid.from_json([3])), "to_tensor"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(tensord.Error, match=words):
        call()


def test_thousands_of_grids_take_one_upload(session):
    grids = np.random.default_rng(0).integers(0, 10, (2000, 30, 30))
    made = []
    moved = counted(session, lambda: made.append(grid.from_json(grids.tolist())))
    assert (moved["round_trips"], moved["bytes_uploaded"]) == (1, 2000 * (48 + 1024))
    np.testing.assert_array_equal(made[0].to_tensor(), grids)


def test_unused_room_is_not_downloaded(session):
    o = grid.from_json([{"obj": [[0, 0, 1]]}] * 20)
    both = grid.combine(o, grid.shift(o, (1, 1)))
    assert both._room == 256 * 256
    got = []
    moved = counted(session, lambda: got.extend(both.to_json()))
    assert got == [{"obj": [[0, 0, 1], [1, 1, 1]]}] * 20
    assert (moved["round_trips"], moved["bytes_downloaded"]) == (1, 20 * (80 + 128))


def test_fetching_batches_of_every_kind_and_of_unknown_counts_is_one_round_trip(session):
    batches = [grid.from_json(values) for values in VALUES.values()]
    parts = grid.explode(batches[-1])
    got = []
    moved = counted(
        session, lambda: got.extend(grid.fetch(parts.members, *batches, *batches, parts.owners))
    )
    members = [{"obj": one} for one in VALUES["objs"][0]["objs"]]
    assert got == [members, *VALUES.values(), *VALUES.values(), [0, 0]]
    assert moved["round_trips"] == 1


def test_fetching_more_batches_than_an_op_takes():
    x = grid.from_json([0, 1])
    sums = [grid.add(x, number) for number in range(4200)]
    assert grid.fetch(*sums) == [[number, number + 1] for number in range(4200)]


@pytest.mark.parametrize(
    "key",
    [2, -1, np.int8(1), slice(1, None), slice(None, None, -2), slice(9, 9), [3, -4, 3], []],
    ids=str,
)
def test_indexing_is_numpys(key):
    numbers = np.arange(10, 14)
    expected = np.atleast_1d(numbers[key]).tolist()
    assert grid.from_json(numbers)[key].to_json() == expected


def test_indexing_by_masks_arrays_and_batches():
    x = grid.from_json([10, None, 12])
    assert x[x.ok].to_json() == x[[True, False, True]].to_json() == [10, 12]
    assert (
        x[tensord.asarray([2, 7])].to_json() == x[grid.from_json([-1, 7])].to_json() == [12, None]
    )
    assert x[tensord.asarray(2)].to_json() == [12]
    assert grid.fetch(*x) == [[10], [None], [12]]
    for key in 3, -4, [0, 3], 1.0, "a", [[0]], [True], True, 2**70, tensord.ones(1):
        with pytest.raises(tensord.InvalidIndexError):
            x[key]
