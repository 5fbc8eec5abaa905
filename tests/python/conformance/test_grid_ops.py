"""The grid ops that work item by item, against the published vectors and a brute-force oracle."""

import gzip
import json
import random
from collections import defaultdict
from functools import partial
from itertools import product

import pytest

import tensord
from bench.grid import oracle
from bench.grid.oracle import CHOICES, KEYS, OPS
from bench.grid.values import Cells, Grid, Obj, Objs, Vec, decode, encode, kind_of
from tensord import grid

from .devices import long_on_gpu
from .grids import (
    FORMS,
    KINDS,
    SMALL,
    assert_items,
    batch,
    call_sdk,
    check,
    checkerboard,
    comb,
    draw_cases,
    draw_grids,
    kinds_of,
    noise,
    spiral,
    with_cost,
)

COVERS = [f"grid_{name}" for name in OPS]

# One kernel serves every op, so a GPU's short run takes all but the largest.
pytestmark = pytest.mark.sanitize

DOT = Obj([(0, 0, 7)])


@pytest.fixture(scope="module")
def vectors(outside_data):
    with gzip.open(outside_data / "grid" / "vectors.jsonl.gz") as lines:
        cases = [*map(json.loads, lines)]
    text = (outside_data / "grid" / "ops.md").read_text().splitlines()
    examples = [json.loads(line) for line in text if line.startswith('{"op"')]
    assert (len(cases), len(examples)) == (3349, 18)
    return cases + examples


def test_the_oracle_agrees_with_the_published_vectors(vectors):
    for case in vectors:
        assert encode(oracle.apply(case["op"], *map(decode, case["args"]))) == case.get("expect")


def check_vectors(groups, operands_of):
    """An op may refuse a whole group in which every case must fail."""
    accepted = []
    for cases in groups:
        try:
            accepted.append((cases, call_sdk(cases[0]["op"], *operands_of(cases))))
        except tensord.Error:
            assert all(case.get("expect_error") for case in cases), cases[0]
    results = grid.fetch(*[result for _, result in accepted])
    for (cases, _), actual in zip(accepted, results, strict=True):
        assert_items(actual, [decode(case.get("expect")) for case in cases], cases[0]["op"])


def test_the_published_vectors_with_plain_values(sdk, vectors):
    check_vectors([[case] for case in vectors], lambda cases: cases[0]["args"])


def test_the_published_vectors_in_batches(sdk, vectors):
    def operands_of(cases):
        columns = zip(*[case["args"] for case in cases], strict=True)
        return [one[0] if isinstance(one[0], str) else grid.from_json(one) for one in columns]

    groups = defaultdict(list)
    for case in vectors:
        kinds = [one if isinstance(one, str) else kind_of(decode(one)) for one in case["args"]]
        groups[case["op"], *kinds].append(case)
    check_vectors(groups.values(), operands_of)


def test_the_oracle_has_every_form_that_the_registry_lists(registry):
    def meanings(takes):
        named = {(*choices,): word for word, choices in CHOICES.items()}
        return [named[(*takes,)]] if (*takes,) in named else takes

    assert {*COVERS} == {name for name, info in registry.items() if info.step_code}
    for name, op in OPS.items():
        info = registry[f"grid_{name}"]
        listed = [*(meanings(operand.takes) for operand in info.operands), info.gives]
        assert [*map(set, listed)] == [*map(set, zip(*op.forms, strict=True))], name


@pytest.mark.parametrize("name", OPS)
def test_random_items_of_each_kind(sdk, name):
    for form in OPS[name].forms:
        cases = draw_cases(form[:-1], seed=name) + draw_cases(form[:-1], seed=0)
        expected = check(name, cases, kinds_of(form))
        assert len({*expected} - {None}) > 1, f"the cases of {form} are too dull"


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5))
def test_many_more_random_items(sdk, seed):
    rng = random.Random(seed)
    shapes = [(rng.randint(1, 40), rng.randint(1, 40)) for _ in range(40)] + SMALL * 3
    for name, form in FORMS:
        check(name, draw_cases(form[:-1], shapes, seed=f"{name} {seed}"), kinds_of(form))


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 256), (256, 1), (2, 129), (255, 2)],
        [(32, 32), (31, 33), (33, 32)],
        long_on_gpu([(64, 65), (65, 64)]),
        pytest.param([(256, 256), (255, 129)], marks=[pytest.mark.long, pytest.mark.large]),
    ],
    ids=["thin", "32", "64", "256"],
)
def test_every_op_where_a_fast_path_ends(sdk, shapes):
    for name, form in FORMS:
        if {*form} - {"int", "vec"}:
            check(name, draw_cases(form[:-1], shapes, seed=name), kinds_of(form))


@pytest.mark.parametrize(
    "shape",
    [
        *[(1, 1), (1, 256), (9, 9), (32, 32), (33, 32), (11, 65)],
        *map(long_on_gpu, [(256, 1), (32, 33), (11, 64)]),
        pytest.param((65, 64), marks=pytest.mark.long),
        pytest.param((256, 256), marks=[pytest.mark.long, pytest.mark.large]),
    ],
    ids=str,
)
def test_objects_in_every_mode(sdk, shape):
    rng = random.Random(0)
    grids = [pattern(*shape) for pattern in (spiral, checkerboard, comb)]
    grids += [noise(rng, *shape, palette) for palette in ([4], [0, 0, 0, 1, 2], [5, 6])]
    check("objects", [*product(grids, range(8))])


def test_a_spiral_of_the_largest_size_is_two_long_members(sdk):
    (expected,) = check("objects", [(spiral(256, 256), 4)])
    assert len(expected) == 2 and min(map(len, expected)) > 32000


@pytest.mark.large
def test_a_set_of_65536_members(sdk):
    board = checkerboard(256, 256)
    s = grid.objects(batch([board]), 4)
    ones = grid.colorfilter(s, 1)
    sizes = [s, ones, grid.sizefilter(s, 1), grid.difference(s, ones), grid.intersection(s, s)]
    assert grid.concat(*map(grid.size, sizes)).to_json() == [2**16, 2**15, 2**16, 2**15, 2**16]
    assert grid.equal(grid.merge(s), grid.asobject(batch([board]))).to_json() == [1]
    assert (grid.labels(s) == tensord.arange(2**16).reshape(1, 256, 256)).all()
    # Sorted by column, member n is in row n % 256.
    picks = grid.nth(s, "leftmost", batch([0, 257, -2, 2**16, -(2**16)]))
    cells = [(0, 0, 0), (1, 1, 0), (254, 255, 1), None, (0, 0, 0)]
    assert_items(picks.to_json(), [cell and Obj([cell]) for cell in cells])
    assert grid.argmax(s, "position").to_json() == [{"obj": [[255, 255, 0]]}]


@pytest.mark.parametrize("key", KEYS)
def test_members_in_the_order_of_each_key(sdk, key):
    sets = [
        oracle.objects(noise(random.Random(0), 9, 12, [0, 0, 0, 1, 2]), mode) for mode in (1, 4)
    ]
    number = [*KEYS].index(key)
    check("nth", [(s, number, n) for s in sets for n in range(-len(s) - 1, len(s) + 1)])
    for name in ("argmax", "argmin"):
        expected = [oracle.apply(name, s, key) for s in sets]
        assert_items(call_sdk(name, batch(sets), key).to_json(), expected, name)


def test_members_are_the_same_only_if_all_their_cells_are(sdk):
    a, b, c, recolored = (0, 0, 1), (0, 1, 1), (0, 2, 1), (0, 1, 2)
    splits = [[], [[a]], [[a], [b]], [[a, b]], [[a, b], [c]], [[a], [b, c]], [[a, c], [b]]]
    sets = [Objs(map(Obj, split)) for split in [*splits, [[a, b, c]], [[a, recolored]]]]
    for name in ("intersection", "difference", "equal"):
        check(name, [*product(sets, repeat=2)])


def test_sets_are_equal_whatever_grid_they_came_from(sdk):
    grids = batch([Grid.of([[0, 0, 0], [0, 5, 0]]), Grid.of([[1, 1], [1, 5], [1, 1]])])
    s = grid.objects(grids, 5)
    assert grid.equal(s, s[::-1]).to_json() == [1, 1]
    assert grid.equal(s, {"objs": [[[1, 1, 5]]]}).to_json() == [1, 1]


def passes(name, *cases):
    return [value is not None for value in check(name, cases)]


def test_a_side_may_be_256_and_no_more(sdk):
    def plain(height, width):
        return oracle.canvas(1, Vec(height, width))

    far = [Obj([(255, 255, 1)]), Obj([(256, 0, 1)]), Obj([(0, -256, 1)]), Obj([(-255, 0, 1)])]
    assert passes("combine", *product([DOT], far)) == [True, False, False, True]
    assert passes("hconcat", *[(plain(2, 200), plain(1, n)) for n in (56, 57)]) == [True, False]
    assert passes("vconcat", *[(plain(200, 1), plain(n, 1)) for n in (56, 57)]) == [True, False]
    sides = [Vec(256, 1), Vec(1, 257), Vec(0, 1), Vec(-1, -1), Vec(2**16 + 1, 1), Vec(2**16, 2**16)]
    assert passes("canvas", *product([3], sides)) == [True] + [False] * 5
    factors = [128, 129, 0, -1, 2**16 + 1, 2**31 - 1]
    assert passes("upscale", *product([Obj([(0, 0, 1), (0, 1, 2)])], factors))[:2] == [True, False]
    assert passes("upscale", (Obj(), 2**31 - 1), (Obj(), 0)) == [True, False]


def test_every_factor_of_scaling(sdk):
    rng = random.Random(0)
    factors = [*range(1, 18), 31, 51, 85]
    assert all(passes("upscale", *[(noise(rng, 1, 256 // n), n) for n in factors]))
    assert all(passes("downscale", *product([noise(rng, 9, 256)], [*factors, 256, 257, 2**31 - 1])))


def test_coordinates_have_16_bits(sdk):
    pair, most, least = Obj([(0, 0, 1), (0, 1, 2)]), 2**15 - 1, -(2**15)
    inside = [Vec(most, most - 1), Vec(least, least)]
    outside = [Vec(0, most), Vec(least - 1, 0), Vec(2**16, 0), Vec(2**31 - 1, -(2**31))]
    assert passes("shift", *product([pair], inside + outside)) == [True] * 2 + [False] * 4
    last, first = (oracle.shift(pair, offset) for offset in inside)
    assert passes("shift", (last, Vec(-65535, 0)), (last, Vec(2**31 - 1, 0))) == [True, False]
    for name in ("dmirror", "cmirror"):
        assert passes(name, (last,), (first,)) == [False, True]
    assert passes("upscale", (last, 2), (first, 2)) == [False, True]
    assert passes("combine", (last, first), (last, last), (Obj(), first)) == [False, True, True]
    for name in ("normalize", "delta", "ulcorner", "hmirror"):
        assert all(passes(name, (last,), (first,)))
    # What lands outside a grid is ignored, however far.
    g = checkerboard(2, 3)
    assert all(passes("move", *product([g], [pair, last], [*outside, oracle.negate(inside[0])])))
    assert passes("crop", *product([g], [Vec(1, 1), Vec(2**31 - 1, 0)], [Vec(2**31 - 1, 9)]))[0]


def test_numbers_have_32_bits(sdk):
    ints = [0, 1, -1, 2, -7, 46341, 2**16, -(2**15), 2**31 - 1, -(2**31)]
    vecs = [*map(Vec, ints, ints[::-1]), *map(Vec, ints, [1] * len(ints))]
    values = {"int": ints, "vec": vecs}
    for name, form in FORMS:
        if {*form} <= {*values}:
            check(name, [*product(*map(values.get, form[:-1]))])
    for v in vecs:
        assert grid.add(batch([0]), v).to_json() == [encode(v)]


def test_a_stated_capacity_fails_only_the_items_that_need_more(sdk):
    rows = [Grid.of([[1] * width]) for width in (1, 32, 33)]
    wide = [Grid.of([[1] * width]) for width in (1, 127, 128)]
    reach = [Obj([(1, column, 2)]) for column in (0, 63, 64)]
    for name, *columns in [
        ("upscale", rows, [2] * 3),
        ("hconcat", wide, [rows[0]] * 3),
        ("vconcat", *[[Grid.of([[1] * width]) for width in (1, 64, 65)]] * 2),
        ("canvas", [3] * 3, [Vec(1, 1), Vec(8, 16), Vec(3, 43)]),
        ("combine", [DOT] * 3, reach),
    ]:
        expected = [oracle.apply(name, *case) for case in zip(*columns, strict=True)]
        # It is rounded up to 128.
        for capacity, count in [(1, 2), (128, 2), (129, 3), (2**40, 3)]:
            result = getattr(grid, name)(*map(batch, columns), capacity=capacity)
            assert_items(result.to_json(), expected[:count] + [None] * (3 - count), name)


@pytest.mark.parametrize("largest", [3, 40])
def test_many_results_get_the_capacity_that_the_largest_needs(sdk, largest):
    count = 200
    sides = [1 + place % 3 for place in range(count - 3)] + [largest, 257, 0]
    for name, cases in [
        ("canvas", [(5, Vec(side, side)) for side in sides]),
        ("upscale", [(DOT, side) for side in sides]),
        ("combine", [(DOT, Obj([(side - 1, side - 1, 2)])) for side in sides]),
    ]:
        operands = [*map(batch, zip(*cases, strict=True))]
        result, spent = with_cost(sdk, partial(call_sdk, name, *operands))
        assert_items(result.to_json(), [oracle.apply(name, *case) for case in cases], name)
        assert 0 < spent["live_bytes"] <= count * (largest**2 + 256)
        del result


def test_one_item_or_a_plain_value_serves_every_item(sdk):
    grids, patch = draw_grids(5), Cells([(0, 0), (1, 2)])
    columns = [grids, [1, 2, None, 10, 3], [patch, Cells(), patch, patch, Cells([(2, 0)])]]
    for ways in product(["all", "one", "plain"], repeat=3):
        pairs = [*zip(columns, ways, strict=True)]
        operands = [
            encode(one[0]) if way == "plain" else batch(one if way == "all" else one[:1])
            for one, way in pairs
        ]
        count = 5 if "all" in ways else 1
        spread = [one if way == "all" else one[:1] * count for one, way in pairs]
        expected = [oracle.apply("fill", *case) for case in zip(*spread, strict=True)]
        assert_items(grid.fill(*operands).to_json(), expected, ways)


def test_no_items_and_only_failed_ones(sdk):
    for items in ([], [None], [None] * 3):
        batches = {kind: batch(items, kind) for kind in KINDS}
        results = [call_sdk(name, *map(batches.get, kinds_of(form))) for name, form in FORMS]
        assert [result.kind for result in results] == [form[-1] for _, form in FORMS]
        assert grid.fetch(*results) == [items] * len(FORMS)
    assert grid.paint(batch([], "grid"), encode(DOT)).to_json() == []
