"""What the grid ops ask of the driver, and how a launch deals out their items."""

import itertools

import numpy as np
import pytest

import tensord
from tensord import grid

TINY = [[[1, 0, 2], [0, 3, 3]], [[4]], [[5, 5], [0, 6], [7, 0]]]
PAIR = [[0, 0, 1], [1, 1, 2]]


@pytest.fixture
def connected(rig):
    with tensord.connect(rig.daemon.address, token=rig.daemon.token):
        yield rig


def rows(*batches):
    return [batch._rows for batch in batches]


def resident(values):
    batch = grid.from_json(values)
    tensord.eval(*rows(batch))
    return batch


def checkerboard(height, width):
    return (np.indices((height, width)).sum(0) % 2).tolist()


def recolored(values, old, new):
    return [{"grid": np.where(np.equal(one, old), new, one).tolist()} for one in values]


def test_independent_ops_of_any_kind_are_one_launch(connected):
    x = resident(TINY)
    connected.forget()
    colors = list(itertools.product(range(4), range(9)))
    replaced = [grid.replace(x, old, new) for old, new in colors]
    others = [grid.rot90(x), grid.compress(x), grid.size(x), grid.ofcolor(x, 3)]
    tensord.eval(*rows(*replaced, *others, *[grid.objects(x, mode) for mode in range(8)]))
    (launch,) = connected.trace("launch", "graph_launch", "copy")
    assert (launch["kernel"], launch["blocks"], launch["threads"]) == ("grid", 48 * len(TINY), 32)
    assert grid.fetch(*replaced) == [recolored(TINY, *pair) for pair in colors]


def test_a_program_replays_with_new_numbers_and_copies_nothing(connected):
    x = resident(TINY)
    for color in range(1, 6):
        connected.forget()
        ends = [grid.replace(x, 0, color), grid.replace(x, 5, color)]
        for _ in range(20):
            ends = [grid.rot90(end) for end in ends]
        tensord.eval(*rows(*ends))
        calls = connected.trace("launch", "graph_launch", "copy")
        expected = [("launch", None)] * 21 if color == 1 else [("graph_launch", 21)]
        assert [(call["call"], call.get("nodes")) for call in calls] == expected
        assert grid.fetch(*ends) == [recolored(TINY, 0, color), recolored(TINY, 5, color)]


def test_sides_of_up_to_32_need_no_memory_but_their_results(connected):
    x = resident([checkerboard(32, 32)] * 2)
    connected.forget()
    sets = grid.objects(x, 4)
    same, last = grid.intersection(sets, sets), grid.nth(sets, "lowermost", -1)
    tensord.eval(*rows(sets, same, last))
    assert [call["blocks"] for call in connected.trace("launch")] == [2, 4]
    assert grid.fetch(grid.size(same), last) == [[1024] * 2, [{"obj": [[31, 31, 0]]}] * 2]


def test_roomy_rows_share_a_little_scratch_memory(connected):
    sets = grid.objects(resident([*TINY, np.eye(256, dtype=int).tolist()]), 4)
    tensord.eval(*rows(sets))
    connected.forget()
    largest = [grid.argmax(sets, key) for key in ("size", "width")]
    rest = grid.difference(sets, sets)
    tensord.eval(*rows(*largest, rest))
    assert len(connected.trace("launch")) == 1
    # One of the twelve items at a time may take five words for each cell.
    assert max(call["bytes"] for call in connected.trace("allocate")) < 2 * 20 * 256 * 256
    assert grid.fetch(grid.size(largest[0]), grid.size(rest)) == [[2, 1, 2, 255 * 128], [0] * 4]


@pytest.mark.parametrize("seed", [1, 2])
def test_small_and_large_items_and_a_score_give_the_cpus_bytes(start_rig, seed):
    """With one multiprocessor, each warp that has a slot takes several tasks of several jobs."""
    daemon = start_rig(env={"FAKE_CUDA_SEED": seed, "FAKE_CUDA_MULTIPROCESSORS": 1}).daemon
    rng = np.random.default_rng(seed)
    sides = [(32, 32), (33, 32), (1, 256), (256, 5), (65, 64), (2, 3), (41, 25)] * 2
    values = [rng.integers(0, 3, side).tolist() for side in sides]
    steps = [
        grid.rot90,
        grid.compress,
        lambda g: grid.cover(g, grid.nth(grid.objects(g, 7), "size", 1)),
    ]

    def run(device):
        with tensord.connect(daemon.address, device, token=daemon.token):
            x = grid.from_json(values)
            sets = [grid.objects(x, mode) for mode in (3, 4)]
            results = rows(*sets, grid.difference(*sets), grid.argmin(sets[1], "width"))
            results += rows(grid.delta(grid.ofcolor(x, 1)), grid.occurrences(x, {"obj": PAIR}))
            some = x[1:6:4]
            results.append(
                grid.score(grid.Candidates.product(*[steps] * 3), some, grid.rot180(some))
            )
            tensord.eval(*results)
            return [np.asarray(result) for result in results]

    for found, expected in zip(run("cuda"), run("cpu"), strict=True):
        assert expected.any()
        np.testing.assert_array_equal(found, expected, strict=True)
