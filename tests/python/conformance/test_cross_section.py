"""Every op, dtype, layout and skeleton, and some programs, in few kernels."""

import importlib
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from daemon.wire import DTYPE_OF_CODE

from .devices import long_on_gpu
from .draw import Draw
from .elementwise import FUNCTIONS
from .layouts import LAYOUTS, broadcast
from .numerics import COMPLEXES, DTYPES, FLOAT32, FLOATS, INT64, sample, special_values
from .programs import THEMES, Generator
from .table import BINARY, TABLE, UNARY, Call, check, check_results
from .verify import verify_program


def test_every_op_of_the_registry_has_a_row_or_a_file_that_covers_it(registry):
    files = Path(__file__).parent.glob("test_*.py")
    modules = [importlib.import_module(f".{file.stem}", __package__) for file in files]
    covered = {name for module in modules for name in getattr(module, "COVERS", [])}
    assert {*registry} == {*TABLE, *covered}
    assert all(registry[name].result_count == row.result_count for name, row in TABLE.items())


def nth(items, number):
    return items[number % len(items)]


@pytest.mark.parametrize("name", [name for name in TABLE if name not in UNARY + BINARY])
def test_every_op(session, registry, name):
    """The ops take the dtypes and the layouts in turn. Those left out share kernels below."""
    number, draw = [*TABLE].index(name), Draw(name)
    taken = [DTYPE_OF_CODE[rule.promoted] for rule in registry[name].dtype_rules]
    x = draw.tensor(nth(taken or DTYPES, number), (9, 17))
    calls = (Call(name, *TABLE[name].draw(draw, x)) for _ in range(100))
    call = next(call for call in calls if gives_elements(call))
    check_results(session, [call], nth(LAYOUTS, number))


def gives_elements(call):
    expected = call.expect()
    return isinstance(expected, tuple) and np.size(getattr(expected[0], "value", expected[0])) > 1


def check_fused(session, calls):
    """Checks elementwise calls on vectors of one length, with one kernel for each result dtype.

    Every call runs on a stack of copies of its operands, and gives one row of a common result.
    """
    groups = defaultdict(list)
    for call in calls:
        if isinstance(expected := call.expect(), tuple):
            groups[expected[0].dtype].append(call)
    assert groups
    for group in groups.values():
        operands = {id(x): x for call in group for x in call.operands}
        stacks = {key: session.input(np.tile(x, (len(group), 1))) for key, x in operands.items()}
        rows = session.input(np.indices((len(group), group[0].operands[0].size), np.int8)[0])
        merged = False
        for row, call in enumerate(group):
            (result,) = call.record(session, [stacks[id(x)] for x in call.operands])
            merged = session.op("where", session.op("equal", rows, row), result, merged)
        for call, values in zip(group, session.get(merged), strict=True):
            call.verify([values])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_elementwise_op_on_special_values(session, dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2))
    unary = [name for name in UNARY if name not in FUNCTIONS or dtype not in COMPLEXES]
    calls = [Call(name, [x]) for name in unary] + [Call(name, [x, y]) for name in BINARY]
    check_fused(session, calls)


@pytest.mark.parametrize("number", range(4))
def test_every_function_of_special_complex_numbers(session, number):
    """Their formulas are long, so a kernel holds only a few. The dtypes take turns."""
    z = special_values(nth(COMPLEXES, number))
    check_fused(session, [Call(name, [z]) for name in [*FUNCTIONS][number::4]])


def test_every_cast_of_special_values(session):
    sources = [np.resize(special_values(dtype), 67) for dtype in DTYPES]
    check_fused(session, [Call("astype", [x], {"dtype": to}) for x in sources for to in DTYPES])


@pytest.mark.parametrize("wide", ["int32", "int64"])
def test_a_widened_integer_keeps_its_sign_in_the_same_kernel(session, wide):
    """A compiler that narrows the comparison with 0 again may get that wrong."""
    narrow = np.array([-3, 2, -1], "int32" if wide == "int64" else "int8")
    x = session.op("astype", narrow, dtype=np.dtype(wide))
    taken = session.op("take", np.arange(11), session.op("astype", narrow, dtype=INT64), axis=0)
    halved = session.op("floor_divide", session.op("astype", narrow, dtype=np.dtype(wide)), 2)
    results = session.outcomes([session.op("abs", x), halved, taken])
    assert [result.tolist() for result in results] == [[3, 2, 1], [-2, 1, -1], [8, 2, 10]]


@pytest.mark.parametrize("layout", [*LAYOUTS, broadcast])
def test_every_layout_across_tiles(session, layout):
    rng = np.random.default_rng(0)
    for shape, dtype in [((33, 128), FLOAT32), ((3, 5, 171), "int8"), ((9, 67), "complex128")]:
        x, y = sample(rng, dtype, shape), sample(rng, dtype, (*shape[:-1], 1))
        check_results(session, [Call("subtract", [x, np.broadcast_to(y, shape)])], layout)


# The skeleton, the op, the shapes of its operands, its attributes, and the dtypes to try. The sizes
# reach each way in which a GPU divides the work: a warp for a row, a block, and several passes.
WORK = [
    ("reduce", "sum", [(70, 9)], {"axis": 1}, ["bool", "float16"]),
    ("reduce", "sum", [(3, 700)], {"axis": 1}, ["int8", "bfloat16"]),
    ("reduce", "sum", [(70_001,)], {}, ["float32", "float64", "uint64"]),
    ("reduce", "sum", [(70, 33)], {"axis": 0}, ["uint8", "float32"]),
    ("reduce", "sum", [(9001, 8)], {"axis": 0}, ["int32", "float64", "complex64"]),
    ("reduce", "max", [(70, 9)], {"axis": 1}, ["uint16", "float64"]),
    ("reduce", "max", [(70_001,)], {}, ["int16", "float32"]),
    ("reduce", "min", [(9001, 8)], {"axis": 0}, ["uint32", "float16"]),
    ("reduce", "min", [(5, 6, 7, 8)], {"axis": (0, 2)}, ["bool", "int64"]),
    ("reduce", "argmax", [(70, 9)], {"axis": 1}, ["bool", "bfloat16"]),
    ("reduce", "argmax", [(70_001,)], {}, ["float32", "int64"]),
    ("reduce", "argmin", [(9001, 8)], {"axis": 0}, ["uint8", "float64"]),
    ("row", "softmax", [(70, 9)], {}, ["float16", "float32"]),
    ("row", "softmax", [(5, 700)], {}, ["bfloat16", "float32"]),
    ("row", "var", [(2, 16384)], {"axis": 1}, ["float32", "float64"]),
    ("matmul", "matmul", [(67, 33), (33, 65)], {}, [*map(str, FLOATS), "int8", "uint64"]),
    ("matmul", "matmul", [(2, 1, 9, 5), (3, 5, 7)], {}, ["float16", "float32"]),
    ("matmul", "matmul", [(20, 700), (700, 20)], {}, ["float32", "int32"]),
    ("matmul", "matmul", [(70_001,), (70_001, 2)], {}, ["float32", "int16"]),
    ("top_k", "top_k", [(7, 65)], {"k": 10}, ["uint8", "float16"]),
    ("top_k", "top_k", [(9001,)], {"k": 10}, ["float32", "int64"]),
    ("top_k", "top_k", [(3, 700)], {"k": 100}, ["int16", "float32"]),
    ("top_k", "top_k", [(9001,)], {"k": 3000}, ["float64"]),
]


@pytest.mark.parametrize(
    ("skeleton", "name", "shapes", "attributes", "dtype"),
    [(*work, dtype) for *work, dtypes in WORK for dtype in dtypes],
    ids=str,
)
def test_every_division_of_work(session, skeleton, name, shapes, attributes, dtype):
    rng = np.random.default_rng(0)
    operands = [sample(rng, dtype, shape, special=1 / np.prod(shape)) for shape in shapes]
    call = Call(name, operands, attributes)
    assert f"{skeleton} kernel" in session.explain(keep=call.record(session)).text
    check_results(session, [call])


@pytest.mark.parametrize(("axis", "layout"), [*enumerate(LAYOUTS[:3])])
def test_take_and_put_with_repeated_indices(session, axis, layout):
    rng = np.random.default_rng(0)
    x, indices = sample(rng, FLOAT32, (9, 7, 67)), rng.integers(-7, 7, (2, 20))
    value = sample(rng, FLOAT32, np.take(x, indices, axis).shape)
    calls = [("take", [x, indices]), ("put", [x, indices, value])]
    check_results(session, [Call(*call, {"axis": axis}) for call in calls], layout)


@pytest.mark.parametrize("name", TABLE)
def test_every_op_on_an_empty_tensor(session, name):
    draw = Draw(name, [FLOAT32])
    check(session, [Call(name, *TABLE[name].draw(draw, draw.tensor(FLOAT32, (0, 3))))])


@pytest.mark.parametrize("seed", [0, 6, 7, *map(long_on_gpu, range(1, 6))])
def test_a_random_program_fused_and_unfused(client, seed):
    dtypes = nth([[FLOAT32], [FLOAT32, INT64], random.Random(seed).sample(DTYPES, 2)], seed)
    generator = Generator(seed, dtypes, stray=0.5 * (seed >= 6))
    steps = generator.generate(14, nth([(3, 5), (16, 33), (2, 3, 4)], seed), nth(THEMES, seed))
    assert bool(verify_program(client, steps, seed).failures) == bool(generator.strays)
