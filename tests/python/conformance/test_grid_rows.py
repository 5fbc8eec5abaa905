"""The bytes of batches, and what the daemon makes of those that no SDK would send."""

import re

import numpy as np
import pytest
from daemon.wire import pb

from bench.grid import oracle
from bench.grid.values import Grid

from .devices import DEVICES, DeviceClient, long_on_gpu
from .grid_rows import STEP_WORDS, assert_rows, caller, code_of, pack, row_words, split
from .grids import FORMS, KINDS, SMALL, draw_cases, draw_grids, draw_values, kinds_of
from .layouts import LAYOUTS, broadcast

pytestmark = pytest.mark.sanitize

DIRT = 0x5A5A5A5A


def every_form(session, operands_of):
    """Records each op on the rows that `operands_of(form)` gives."""
    results = []
    for name, form in FORMS:
        capacity = {"capacity": 6144} if name in ("upscale", "canvas", "combine") else {}
        results.append(caller(session)(name, *operands_of(form), **capacity))
    return results


def in_dirty_buffers(session, record):
    """Runs it again, once the pool's buffers of its results' sizes are full of DIRT."""
    shapes = [result.shape for result in session.outcomes(record())]
    dirty = [session.upload(np.full(shape, DIRT, "i4")) for shape in shapes]
    session.run(release=dirty)
    return session.outcomes(record())


def packed_cases(form):
    columns = zip(*draw_cases(form[:-1], SMALL[::3]), strict=True)
    return [*map(pack, columns, kinds_of(form))]


def test_every_byte_is_as_the_layout_says_even_in_a_reused_buffer(session):
    operands = {form: packed_cases(form) for _, form in FORMS}
    results = in_dirty_buffers(session, lambda: every_form(session, operands.get))
    for (name, form), rows in zip(FORMS, results, strict=True):
        expected = [oracle.apply(name, *case) for case in draw_cases(form[:-1], SMALL[::3])]
        assert_rows(rows, expected, (name, form))


def test_bytes_are_the_same_on_any_device_and_with_any_threads(start_client, start_daemon):
    def run(client):
        session = client.open()
        return session.outcomes(every_form(session, operands.get))

    operands = {form: packed_cases(form) for _, form in FORMS}
    with DeviceClient(start_daemon("--threads", 1), DEVICES["cpu"]) as alone:
        expected = run(alone)
    results = run(start_client("--threads", 5, FAKE_CUDA_SEED=5))
    for about, result, rows in zip(FORMS, results, expected, strict=True):
        assert result.tobytes() == rows.tobytes(), about


def off_by_one_word(session, x):
    flat = session.op("slice", np.append(np.int32(DIRT), x), 1, sizes=x.size)
    return session.op("reshape", flat, shape=x.shape)


@pytest.mark.parametrize("layout", [off_by_one_word, *map(long_on_gpu, LAYOUTS[1:])])
def test_rows_of_any_layout(session, layout):
    grids = draw_grids(5)
    sets = caller(session)("objects", layout(session, pack(grids, "grid")), 5)
    assert_rows(session.get(sets), [oracle.objects(g, 5) for g in grids])


@pytest.mark.long_on_gpu
def test_rows_that_are_broadcast_or_constant(session):
    (g,), call = draw_grids(1), caller(session)
    rows = np.broadcast_to(pack([g], "grid"), (5, row_words("grid", 384)))
    assert_rows(session.get(call("rot90", broadcast(session, rows))), [oracle.rot90(g)] * 5)
    zeros = session.op("zeros", shape=rows.shape, dtype="int32")
    assert_rows(session.get(call("rot90", zeros)), [None] * 5)


def forge(rng, kind, room, count=24):
    """Random bytes, under headers that are ever nearer to making sense."""
    words = row_words(kind, room)
    rows = rng.integers(0, 256, (count, 4 * words), "u1")
    rows[rows == DIRT % 256] = 0
    rows[::2, 16:] = rng.choice([0, 0, 0, 1, 2, 10, 127, 128, 255], rows[::2, 16:].shape)
    rows = rows.view("<i4")
    for row in rows[2:]:
        height = rng.choice([0, 1, 1, 2, 2, 8, 16, 16, 32, 33, 128, 257, 65535])
        width = np.clip(room // max(height, 1), 1, 256) + rng.choice([0, 0, 0, -1, 1])
        members = rng.choice([0, 1, 2, 5, 17, min(height * width, room), room + 1])
        row[0] = code_of(kind if rng.random() < 0.9 else rng.choice(KINDS)) + 256 * members
        row[1] = height + 65536 * width
        row[2:4] = rng.choice([0, 0, 0, 0, 1, 1, 2, 3, -1, 32760, 2**31 - 1, -(2**31)], 2)
    return rows


@pytest.mark.parametrize("room", [128, long_on_gpu(0), 1152])
def test_forged_rows_give_well_formed_ones_that_show_no_old_memory(session, room):
    def record():
        rng, call = np.random.default_rng(room), caller(session)
        pairs = {
            kind: [session.input(forge(rng, kind, size)) for size in (room, 128, room)]
            for kind in KINDS
        }
        results = every_form(
            session, lambda form: [pairs[kind][i] for i, kind in enumerate(kinds_of(form))]
        )
        for kind in KINDS:
            results += [call("concat", *pairs[kind]), call("take", pairs[kind][0], pairs["int"][0])]
        results += [call("compact", pairs[kind][0]) for kind in KINDS[2:]]
        members, owners = call("explode", pairs["objs"][0], result_count=2)
        stray = call("take", pairs["obj"][0], owners)
        collected = [call("collect", x, pairs["objs"][0]) for x in (members, stray)]
        return [*results, members, owners, *collected]

    for place, rows in enumerate(in_dirty_buffers(session, record)):
        assert DIRT not in rows, FORMS[place : place + 1]
        for row in rows:
            split(row)


def test_forged_rows_become_tensors_or_errors(session):
    rng, call = np.random.default_rng(0), caller(session)
    for kind, name in [("grid", "to_tensor"), ("objs", "labels")]:
        rows = forge(rng, kind, 128)
        assert "is larger than" in session.error(call(name, rows, shape=(3, 3))).message
        # Sides that are within the limit, but whose cells are past the row's end.
        rows[:, 1] = 40 + 65536 * 50
        assert session.get(call(name, rows)).shape == (len(rows), 40, 50)


def test_forged_tables_on_forged_rows_give_booleans(session):
    rng, call = np.random.default_rng(0), caller(session)
    table = rng.integers(-(2**31), 2**31, (100, 5, STEP_WORDS), "i4")
    table[10:, :, 0] = rng.integers(-1, 68, (90, 5))
    table[10:20, :, 0] = rng.integers(255, 266, (10, 5))
    table[20:, :, 1::3] = rng.choice([0, 1, 1, 2, 3, 3, 3, 3, 3, 4, 6], (80, 5, 3))
    table[30:, :, 2::3] = rng.choice([-1, 0, 0, 0, 0, 1, 1, 2, 3, 5, 6], (70, 5, 3))
    table[30:, :, 3::3] %= 5
    results = [
        call("score", table, forge(rng, kind, 256, 8), forge(rng, kind, 128, 8), capacity=capacity)
        for kind in KINDS
        for capacity in (128, 256)
    ]
    for result in session.outcomes(results):
        assert result.shape == (100, 8) and result.view("u1").max() <= 1


GRIDS = pack(draw_grids(3), "grid")
SETS = pack([oracle.objects(Grid.of([[1, 2]]), 4)] * 2, "objs")
CELLS, OBJ = (pack(draw_values(kind)[:3], kind) for kind in ("cells", "obj"))
TABLE = np.zeros((2, 1, STEP_WORDS), "i4")
TYPE, VALUE = pb.ERROR_KIND_TYPE, pb.ERROR_KIND_VALUE
NO_BATCHES = [GRIDS.astype("i8"), GRIDS[0], GRIDS[:, 1:], GRIDS[:, :0], GRIDS[:, :32]]
NO_BATCHES += [np.zeros((1, words), "i4") for words in (28, 36, 56, row_words("grid", 2**16 + 128))]
REFUSALS = [
    *[("rot90", [x], {}, TYPE, "g is .* no batch of items") for x in NO_BATCHES],
    ("rot90", [SETS], {}, TYPE, "g must be of the kind grid, but got objs"),
    ("shift", [GRIDS, 1j], {}, TYPE, "p must be of the kind cells or obj, but got grid"),
    ("shift", [CELLS, 1], {}, TYPE, "offset must be of the kind vec, but got int"),
    ("half", [GRIDS, GRIDS], {}, TYPE, "side must be of the kind int, but got grid"),
    ("combine", [CELLS, OBJ], {}, TYPE, "one kind, but got cells and obj"),
    ("branch", [1, 1, 1j], {}, TYPE, "one kind, but got int and vec"),
    ("concat", [GRIDS, GRIDS, OBJ], {}, TYPE, "one kind, but got grid and obj"),
    ("concat", [], {}, TYPE, "at least 1"),
    ("upscale", [GRIDS, 2.0], {}, TYPE, "n cannot be the float"),
    ("add", [2**31, 0], {}, VALUE, "a must be whole and fit in 32 bits, but got 2147483648"),
    ("add", [0, 2**64 - 1], {}, VALUE, "b must be whole and fit in 32 bits"),
    ("shift", [CELLS, 0.5j], {}, VALUE, "offset must be whole"),
    ("shift", [CELLS, complex("nan")], {}, VALUE, "offset must be whole"),
    ("ofcolor", [GRIDS, 10], {}, VALUE, "k must be from 0 to 9, but got 10"),
    ("objects", [GRIDS, -1], {}, VALUE, "mode must be from 0 to 7, but got -1"),
    ("argmax", [SETS, 9], {}, VALUE, "key must be from 0 to 8, but got 9"),
    ("hconcat", [GRIDS, GRIDS[:2]], {}, VALUE, "a batch of 3 items with one of 2"),
    ("hconcat", [GRIDS[:0], GRIDS], {}, VALUE, "a batch of 0 items with one of 3"),
    ("canvas", [0, 1j], {"capacity": 0}, VALUE, "capacity must be at least 1, but got 0"),
    ("collect", [OBJ, SETS], {}, VALUE, "the sets have 4 members, but there are 3 patches"),
    ("collect", [OBJ, SETS[:0]], {}, VALUE, "the sets have 0 members, but there are 3 patches"),
    ("match", [GRIDS, GRIDS, GRIDS[:2]], {}, VALUE, "candidate 1 has 2 items, but there are 3"),
    ("score", [TABLE, GRIDS, GRIDS[:1]], {}, VALUE, "inputs has 3 items, but there are 1"),
    ("score", [TABLE[0], 1, 1], {}, VALUE, r"must be int32 \[candidates, steps, 10\]"),
    ("score", [TABLE[..., 1:], 1, 1], {}, VALUE, "must be int32"),
    ("score", [TABLE.astype("i8"), 1, 1], {}, VALUE, "must be int32"),
    ("score", [TABLE.repeat(257, 1), 1, 1], {}, VALUE, "257 steps; the limit is 256"),
    ("from_tensor", [np.ones((2, 3), "i4")], {}, VALUE, "takes grids"),
    ("from_tensor", [np.ones((2, 2), "i4")] * 2, {}, VALUE, "takes grids"),
    ("from_tensor", [np.ones((1, 1, 1), "f4")], {}, TYPE, "float32"),
    ("from_tensor", [np.ones((2, 0, 3), "i4")], {}, VALUE, "sides must be from 1 to 256"),
    ("from_tensor", [np.ones((1, 1, 257), "i4")], {}, VALUE, "sides must be from 1 to 256"),
    ("from_tensor", [np.ones((2, 1, 1), "i4"), np.ones(2, "i4")], {}, VALUE, r"must be \[2,2\]"),
    ("to_tensor", [GRIDS], {"shape": (9,)}, VALUE, "a height and a width"),
    ("to_tensor", [GRIDS], {"shape": (9, -1)}, VALUE, "a height and a width"),
    ("to_tensor", [GRIDS], {"shape": (0, 0)}, VALUE, "is larger than 0 by 0"),
    ("to_tensor", [1], {"shape": (9, 9)}, VALUE, "takes no shape"),
]


def test_a_refusal_names_the_op_and_the_cause(session):
    call = caller(session)
    results = [call(name, *operands, **attributes) for name, operands, attributes, *_ in REFUSALS]
    for (name, *_, kind, words), error in zip(REFUSALS, session.outcomes(results), strict=True):
        assert isinstance(error, pb.Error), words
        assert re.search(f"grid_{name}.*{words}", error.message) and error.kind == kind, error
