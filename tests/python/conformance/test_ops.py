"""Every op of the table on every dtype, and the rules of promotion and casting."""

import itertools

import numpy as np
import pytest
from daemon.wire import DTYPE_CODES, DTYPE_OF_CODE, pb

from .draw import Draw
from .layouts import LAYOUTS
from .numerics import (
    BOOL,
    COMPLEXES,
    DTYPES,
    EXACT,
    FLOAT32,
    FLOAT64,
    FLOATS,
    HALVES,
    INTEGERS,
    assert_matches,
    exact,
    promote,
    special_values,
)
from .oracle import ORDERED, REALS
from .table import BINARY, TABLE, UNARY, Call, check, check_results

SHAPES = [(), (1,), (67,), (4, 5), (2, 1, 9), (3, 2, 2, 3)]
EMPTY_SHAPES = [(0,), (0, 3), (3, 0)]


def draw_calls(name, dtype, shapes, repeats):
    draw = Draw(f"{name} {dtype}")
    tensors = [draw.tensor(dtype, shape) for shape in shapes * repeats]
    return [Call(name, *TABLE[name].draw(draw, x)) for x in tensors]


@pytest.mark.parametrize("name", TABLE)
def test_every_dtype(session, registry, name):
    taken = {DTYPE_OF_CODE[rule.promoted] for rule in registry[name].dtype_rules}
    for dtype in DTYPES:
        passed = check(session, draw_calls(name, dtype, SHAPES, 4))
        assert passed or dtype not in taken, f"no call on {dtype} gave a result"


@pytest.mark.parametrize("name", TABLE)
def test_operands_of_any_layout(session, name):
    for layout, dtype in itertools.product(
        LAYOUTS[1:], map(np.dtype, ["u1", "i2", "f4", "f8", "c16"])
    ):
        check(session, draw_calls(name, dtype, [(9, 17), (3, 4, 5)], 2), layout)


@pytest.mark.parametrize("name", TABLE)
def test_empty_tensors_give_numpys_result_or_error(session, name):
    for dtype in DTYPES:
        check(session, draw_calls(name, dtype, EMPTY_SHAPES, 4))


@pytest.mark.parametrize("shape", EMPTY_SHAPES, ids=str)
def test_empty_tensors_upload_and_download(session, shape):
    for dtype in DTYPES:
        x = np.zeros(shape, dtype)
        assert_matches(session.download(session.upload(x)), x)


@pytest.mark.parametrize("name", UNARY)
def test_special_values(session, name):
    # Repeated, so that each value meets both the vector loop and its tail.
    assert check(session, [Call(name, [np.tile(special_values(dtype), 7)]) for dtype in DTYPES])


@pytest.mark.parametrize("name", BINARY)
def test_special_values_of_every_pair_of_dtypes(session, name):
    pairs = itertools.product(map(special_values, DTYPES), repeat=2)
    assert check(session, [Call(name, [left[:, None], right]) for left, right in pairs])


@pytest.mark.parametrize("name", BINARY)
def test_literals_on_either_side(session, name):
    literals = [True, 0, 2, -1, 127, 128, 256, -129, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
    literals += [2**64 - 1, 0.5, 2.0, 0.1, -0.0, 1e-40, 1e300, float("inf"), float("nan")]
    literals += [1j, 3 + 0j, complex(-0.0, float("inf"))]
    pairs = list(itertools.product(map(special_values, DTYPES), literals))
    assert check(session, [Call(name, [x, literal]) for x, literal in pairs])
    assert check(session, [Call(name, [literal, x]) for x, literal in pairs])
    assert check(
        session, [Call(name, pair) for pair in itertools.product([True, 3, 0.1, 2j], repeat=2)]
    )


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_bounds_of_any_dtype_and_size_leave_clip_in_its_dtype(session, dtype):
    x = special_values(dtype)[:, None]
    bounds = [*map(special_values, ORDERED), True, 3, -300, 2**64 - 1, 2.5, -2.5, 1e300, np.nan]
    calls = [Call("clip", [x, bound, np.inf]) for bound in bounds]
    check_results(session, calls + [Call("clip", [x, -np.inf, bound]) for bound in bounds])
    assert not check(session, [Call("clip", [x, 1j, 2]), Call("clip", [x, 1, np.ones(1, "c8")])])


def test_promotion_of_three_dtypes_in_any_order(session):
    triples = itertools.product([np.ones(1, dtype) for dtype in DTYPES], repeat=3)
    check_results(session, [Call("concat", triple) for triple in triples])


def test_the_published_promotions_are_numpys(client):
    catalog = client.ListOps(pb.ListOpsRequest())
    tensors = {code: np.ones(1, dtype) for code, dtype in DTYPE_OF_CODE.items()}
    assert {(row.left, row.right): row.result for row in catalog.promotions} == {
        (a, b): DTYPE_CODES[promote(tensors[a], tensors[b])] for a in tensors for b in tensors
    }
    rows = catalog.literal_promotions
    assert {row.dtype: [row.with_int, row.with_float, row.with_complex] for row in rows} == {
        code: [DTYPE_CODES[promote(x, literal)] for literal in (1, 1.0, 1j)]
        for code, x in tensors.items()
    }


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_cast(session, source):
    random_bits = np.random.default_rng(0).bytes(4096 * source.itemsize)
    values = [special_values(source), np.frombuffer(random_bits, source)[: 4096 * (source != BOOL)]]
    if source in FLOATS:  # Both sides of each integer dtype's limits.
        limits = np.array(
            [sign * 2.0**n for n in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
        )
        near = [limits + step for step in (-1, -0.5, 0, 0.5, 1)]
        near += [limits * (1 + step) for step in (2**-23, -(2**-24), 2**-52, -(2**-53))]
        values.append(np.concatenate(near).astype(source))
    x = np.concatenate(values)
    passed = check(session, [Call("astype", [x], {"dtype": target}) for target in DTYPES])
    assert len(passed) == len([BOOL, *COMPLEXES] if source in COMPLEXES else DTYPES)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_casts_to_16_bits_round_once(session, half):
    """Just beside a tie, rounding first to a wider float lands on the tie, and then goes wrong."""
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    grid = np.unique(exact(every[np.isfinite(every)]))
    ties = (grid[:-1] + grid[1:]) / 2
    sources = [every]
    for dtype in (FLOAT32, FLOAT64):
        x = ties.astype(dtype)
        sources += [x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)]
    for dtype in INTEGERS:
        inside = ties[(ties > EXACT(np.iinfo(dtype).min)) & (ties < EXACT(np.iinfo(dtype).max))]
        sources += [inside.astype(dtype) + 1, inside.astype(dtype) - 1]
    calls = [Call("astype", [x], {"dtype": half}) for x in sources]
    check_results(session, calls + [Call("astype", [every], {"dtype": to}) for to in DTYPES])


def test_any_byte_but_zero_is_true(session):
    x = np.array([0, 1, 2, 128, 255], np.uint8).view(BOOL)
    for send in (session.upload, session.input):
        handle = send(x)
        results = [session.op("sum", handle), session.op("bitwise_invert", handle)]
        total, inverse = session.outcomes(results)
        assert total == 4
        assert inverse.view(np.uint8).tolist() == [1, 0, 0, 0, 0]


def test_arange_at_the_ends_of_int64(session):
    most = 2**63 - 1
    ranges = [(most - 3, most, 1), (-most - 1, most, 2**62), (most, -most, -most), (5, 5, 1)]
    fields = ["start", "stop", "step"]
    check_results(session, [Call("arange", [], dict(zip(fields, r, strict=True))) for r in ranges])
