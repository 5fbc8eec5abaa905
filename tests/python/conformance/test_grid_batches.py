"""The ops that move items between batches, and to and from tensors."""

import random

import numpy as np
import pytest

import tensord
from bench.grid import oracle
from bench.grid.values import Cells, Grid, Obj, Objs, Vec, encode, members
from tensord import grid

from .devices import long_on_gpu
from .grids import (
    KINDS,
    assert_items,
    batch,
    call_sdk,
    checkerboard,
    draw_grids,
    draw_values,
    noise,
    with_cost,
)
from .numerics import INTEGERS, assert_matches

NAMES = ["explode", "collect", "take", "concat", "compact", "from_tensor", "to_tensor", "labels"]
COVERS = [f"grid_{name}" for name in [*NAMES, "ok"]]

pytestmark = pytest.mark.sanitize
EVERY_KIND = pytest.mark.parametrize("kind", KINDS)


def united(patches, kind):
    whole = None if None in patches else oracle.union(patches, kind)
    return whole if whole is not None and oracle.is_within_limits(whole) else None


@pytest.mark.parametrize(
    "sets",
    [[None, Objs(), *draw_values("objs"), None], *map(long_on_gpu, [[], [Objs()], [None]])],
    ids=["many", "none", "empty", "failed"],
)
def test_exploding_gives_the_members_in_order_and_collecting_merges_them(sdk, sets):
    parts = grid.explode(batch(sets, "objs"))
    owned = [(o, place) for place, s in enumerate(sets) for o in members(s or Objs())]
    assert_items(parts.members.to_json(), [o for o, _ in owned])
    assert parts.owners.to_json() == [place for _, place in owned]
    assert_items(parts.collect(parts.members).to_json(), [oracle.apply("merge", s) for s in sets])


@pytest.mark.large
def test_exploding_65536_members(sdk):
    board = batch([checkerboard(256, 256)])
    parts = grid.explode(grid.objects(board, 4))
    assert_matches(
        np.asarray(grid.ulcorner(parts.members).to_tensor()) @ [256, 1], np.arange(2**16)
    )
    assert grid.equal(parts.collect(parts.members), grid.asobject(board)).to_json() == [1]


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda call, o, k: call("delta", o), Cells),
        # Members meet, in different colours.
        (lambda call, o, k: call("normalize", o), Obj),
        # Some members fail, and some land too far from the others.
        (lambda call, o, k: call("recolor", call("add", call("size", o), k), o), Obj),
        (
            lambda call, o, k: call(
                "shift", o, call("vec", 0, call("multiply", call("color", o), 50))
            ),
            Obj,
        ),
    ],
    ids=["delta", "normalize", "recolor", "shift"],
)
def test_a_function_of_each_member_and_of_its_grids_value(sdk, function, kind):
    def on_batches(o, k):
        return function(call_sdk, o, k)

    sets, ints = draw_values("objs"), draw_values("int")
    expected = [
        None if s is None else united([function(oracle.apply, o, k) for o in s], kind)
        for s, k in zip(sets, ints, strict=True)
    ]
    assert_items(grid.mapply(on_batches, batch(sets), batch(ints)).to_json(), expected)


def test_one_patch_stands_for_every_member_and_a_capacity_bounds_the_union(sdk):
    dots = [Objs(Obj([(0, c, 1)]) for c in columns) for columns in [(), (0, 127), (0, 128)]]
    parts, patch = grid.explode(batch(dots)), Cells([(4, 4)])
    assert_items(parts.collect(encode(patch)).to_json(), [Cells(), patch, patch])
    tight = parts.collect(parts.members, capacity=128)
    assert_items(tight.to_json(), [Obj(), oracle.merge(dots[1]), None])


@EVERY_KIND
def test_taking_items(sdk, kind):
    for values in (draw_values(kind), draw_values(kind)[-1:], []):
        count = len(values)
        positions = [*range(count + 1, -count - 3, -1), None, 2**31 - 1, -(2**31)]
        expected = [values[n] if n in range(-count, count) else None for n in positions]
        assert_items(grid.take(batch(values, kind), batch(positions)).to_json(), expected)


@EVERY_KIND
def test_joining_batches_of_any_count_and_capacity(sdk, kind):
    rng, values = random.Random(0), draw_values(kind)
    for count in (2, 3, 4, 10, 29):
        parts = [rng.sample(values, rng.choice([0, 1, 1, 5])) for _ in range(count)]
        joined = grid.concat(*[batch(part, kind) for part in parts])
        assert_items(joined.to_json(), [value for part in parts for value in part])


@pytest.mark.parametrize("kind", KINDS[2:])
def test_compacting_keeps_the_items_in_less_memory(sdk, kind):
    values = draw_values(kind)[:30]
    large = {"grid": checkerboard(99, 99), "cells": Cells([(0, 0), (98, 98)])}
    large["obj"] = oracle.recolor(1, large["cells"])
    large["objs"] = Objs([large["obj"]])
    roomy = batch([*values, large[kind]])[:-1]
    compacted, spent = with_cost(sdk, lambda: grid.compact(roomy))
    assert_items(compacted.to_json(), values)
    assert 0 < spent["live_bytes"] < len(values) * 512


def padded(planes, shape, fill, dtype):
    whole = np.full((len(planes), *shape), fill, dtype)
    for frame, plane in zip(whole, planes, strict=True):
        for (r, c), number in plane.items():
            frame[r, c] = number
    return whole


def plane_of(value, labels=False):
    """The number at each position, counted from the top left of its box."""
    if not value:
        return {}
    whole = oracle.asobject(value) if isinstance(value, Grid) else value
    parts = members(whole) if isinstance(whole, Objs) else [whole]
    top, left = oracle.ulcorner(oracle.merge(parts))
    return {
        (r - top, c - left): number if labels else sum(k)
        for number, part in enumerate(parts)
        for r, c, *k in part
    }


@pytest.mark.parametrize("kind", KINDS[2:])
def test_boxes_as_a_tensor(sdk, kind):
    values = [None, *draw_values(kind)]
    x, planes = batch(values), [*map(plane_of, values)]
    least = np.max([place for plane in planes for place in plane], 0) + 1
    assert_matches(np.asarray(x.to_tensor()), padded(planes, least, -1, "i1"))
    assert_matches(np.asarray(x.to_tensor(77, (14, 300))), padded(planes, (14, 300), 77, "i1"))
    assert np.asarray(x.ok).tolist() == [value is not None for value in values]


def test_labels_as_a_tensor(sdk):
    sets = [None, *draw_values("objs"), oracle.objects(checkerboard(19, 31), 4)]
    expected = padded([plane_of(s, labels=True) for s in sets], (19, 31), -1, "i4")
    assert_matches(np.asarray(grid.labels(batch(sets))), expected)
    # A set that came from a grid has that grid's box.
    found = grid.labels(grid.objects([[0, 0, 0], [0, 7, 0], [0, 0, 7]], 5), fill=-9)
    assert np.asarray(found).tolist() == [[[-9, -9, -9], [-9, 0, -9], [-9, -9, 1]]]


def test_numbers_to_and_from_tensors(sdk):
    ints = np.array([0, -1, 2**31 - 1, -(2**31), 7, 8])
    assert grid.from_tensor(ints).to_json() == ints.tolist()
    assert_items(grid.from_tensor(ints.reshape(3, 2)).to_json(), [*map(Vec, ints[::2], ints[1::2])])
    assert_matches(np.asarray(batch([5, None, -3]).to_tensor()), np.array([5, -1, -3], "i4"))
    vecs = batch([None, Vec(2**31 - 1, -4)]).to_tensor(fill=9)
    assert_matches(np.asarray(vecs), np.array([[9, 9], [2**31 - 1, -4]], "i4"))


@pytest.mark.parametrize(
    "frame", [(3, 5), *map(long_on_gpu, [(1, 1), (16, 8), (1, 256), (256, 1), (43, 3)])], ids=str
)
def test_grids_from_a_tensor(sdk, frame):
    rng = random.Random(0)
    grids = [noise(rng, *frame) for _ in range(9)]
    x = np.array(grids)
    assert_items(grid.from_tensor(x).to_json(), grids)
    sizes = [Vec(*frame), *(Vec(*(rng.randint(1, side) for side in frame)) for _ in range(8))]
    # What lies outside a grid is not looked at.
    for plane, (height, width) in zip(x, sizes, strict=True):
        plane[height:] = plane[:, width:] = -77
    expected = [oracle.crop(g, Vec(0, 0), size) for g, size in zip(grids, sizes, strict=True)]
    assert_items(grid.from_tensor(x, np.array(sizes)).to_json(), expected)


@pytest.mark.long_on_gpu
def test_failed_grids_survive_a_trip_through_tensors(sdk):
    values = [None, checkerboard(2, 3), None, checkerboard(4, 1)]
    grids = batch(values)
    back = grid.from_tensor(grids.to_tensor(), grid.shape(grids).to_tensor())
    assert_items(back.to_json(), values)
    assert np.array_equal(back._rows, grids._rows)


@pytest.mark.large
def test_the_largest_grids_through_a_tensor(sdk):
    x = np.random.default_rng(0).integers(0, 10, (2, 256, 256), "i1")
    assert_matches(np.asarray(grid.rot90(grid.from_tensor(x)).to_tensor()), np.rot90(x, -1, (1, 2)))


@pytest.mark.parametrize("dtype", [*map(long_on_gpu, [bool, *INTEGERS])], ids=str)
def test_tensors_of_any_integer_dtype_and_layout(sdk, dtype):
    x = np.random.default_rng(0).integers(0, 10, (4, 3, 2)).astype(dtype)
    turned = tensord.permute_dims(tensord.asarray(x), (2, 1, 0))
    sizes = np.array([[3, 4]] * 2, "u1" if dtype is bool else dtype)
    for grids in (grid.from_tensor(turned), grid.from_tensor(turned, sizes)):
        assert_matches(np.asarray(grids.to_tensor()), x.T.astype("i1"))
    assert grid.from_tensor(x[:, 0, 0]).to_json() == x[:, 0, 0].tolist()


@pytest.mark.long_on_gpu
def test_tensors_with_no_items_or_no_cells(sdk):
    for shape in [(0,), (0, 2), (0, 3, 4)]:
        assert grid.from_tensor(np.zeros(shape, int)).to_json() == []
    for values in ([], [None], [Obj(), None]):
        assert batch(values, "obj").to_tensor().shape == (len(values), 0, 0)


def spoiled(shape, at, number, dtype=np.int64):
    x = np.ones(shape, dtype)
    x[at] = number
    return x


@pytest.mark.parametrize(
    ("operands", "words"),
    [
        ([spoiled((4, 3, 5), (2, 1, 4), 10)], "item 2 has a colour outside 0 to 9"),
        ([spoiled((4, 3, 5), (0, 0, 0), -1)], "item 0 has a colour outside 0 to 9"),
        ([spoiled((4, 3, 5), (3, 2, 4), 2**32 + 1)], "item 3 has a colour outside 0 to 9"),
        ([spoiled(4, 1, 2**31)], "item 1 does not fit in 32 bits"),
        ([spoiled((4, 2), (3, 1), -(2**31) - 1)], "item 3 does not fit in 32 bits"),
        long_on_gpu([spoiled(4, 2, 2**64 - 1, "u8")], "item 2 does not fit in 32 bits"),
        *[
            (
                [np.ones((4, 3, 5), int), spoiled((4, 2), at, side)],
                "item 1 needs a size from 1 by 1 to 3 by 5",
            )
            for at, side in [
                ((1, 0), 4),
                ((1, 1), 6),
                ((1, 0), 0),
                ((1, 0), -1),
                ((1, 1), 2**48 + 1),
            ]
        ],
    ],
)
def test_a_bad_tensor_gives_an_error_that_names_the_item(sdk, operands, words):
    with pytest.raises(ValueError, match=words):
        grid.from_tensor(*operands).to_json()


def test_a_shape_that_is_too_small_gives_an_error_that_names_the_item(sdk):
    grids = batch([checkerboard(2, 2), None, checkerboard(2, 4), checkerboard(3, 1)])
    for shape, words in [((3, 3), "item 2 is larger than 3 by 3"), ((2, 4), "item 3 is larger")]:
        with pytest.raises(ValueError, match=words):
            np.asarray(grids.to_tensor(shape=shape))


def test_conversions_launch_few_kernels(sdk):
    x, sizes, ints = (tensord.asarray(np.ones(shape, int)) for shape in [(9, 3, 5), (9, 2), 9])
    grids = grid.from_tensor(x)
    for work, launches in [
        (lambda: grid.from_tensor(ints), 1),
        (lambda: grid.from_tensor(x), 1),
        (lambda: grid.from_tensor(x, sizes), 2),
        (lambda: grids.to_tensor(shape=(3, 5)), 2),
        (lambda: grids.to_tensor(), 3),
        (lambda: grids.ok, 1),
    ]:
        assert with_cost(sdk, work)[1]["kernel_launches"] == launches


def outline(call, g, factor):
    """With ops whose capacity depends on data."""
    largest = call("argmax", call("objects", g, 5), "size")
    both = call("combine", largest, call("shift", call("upscale", largest, factor), Vec(-1, 1)))
    return call("paint", call("canvas", call("mostcolor", g), call("shape", g)), both)


def test_a_stored_program_has_room_for_any_result_without_measuring(sdk):
    @tensord.compile
    def stored(g, factor):
        return outline(call_sdk, g, factor)

    for seed in range(2):
        grids, factors = draw_grids(40, seed), [1 + (seed + place) % 9 for place in range(40)]
        expected = [outline(oracle.apply, *case) for case in zip(grids, factors, strict=True)]
        assert_items(stored(batch(grids), batch(factors)).to_json(), expected)


def test_a_batch_as_the_state_of_a_loop(sdk):
    def step(call, g):
        fallen = call("move", g, call("argmin", call("objects", g, 5), "uppermost"), Vec(1, 0))
        return call("switch", call("rot90", fallen), call("leastcolor", g), 9)

    expected = draw_grids(12)
    result = tensord.loop(7, lambda g: step(call_sdk, g), batch(expected))
    for _ in range(7):
        expected = [step(oracle.apply, g) for g in expected]
    assert_items(result.to_json(), expected)
    assert any(expected)
