"""What a device cannot do exactly runs on the CPU and is counted, and nothing else does."""

import numpy as np
import pytest
from conformance import test_cross_section as cross_section
from conformance.draw import Draw
from conformance.elementwise import FUNCTIONS
from conformance.numerics import FLOAT32, FLOAT64, FLOATS, sample
from conformance.table import TABLE, Call, check_results
from daemon.wire import DTYPE_OF_CODE, pb

import tensord

TRANSCENDENTAL = {*FUNCTIONS, "erf", "atan2", "hypot", "logaddexp", "pow", "softmax"} - {"sqrt"}
# Their formulas have one, or do for some dtypes.
BUILT_ON_THEM = {"random_normal"}


def fallbacks_in_plan(session, call):
    return session.explain(keep=call.record(session)).text.count("vulkan:0 lacks")


def test_of_the_tables_ops_only_float64_transcendentals_leave_the_device(rig):
    rules = {op.name: op.dtype_rules for op in rig.client.ListOps(pb.ListOpsRequest()).ops}
    left = set()
    with rig.client.open() as session, np.errstate(all="ignore"):
        for name, row in TABLE.items():
            for dtype in {DTYPE_OF_CODE[rule.promoted] for rule in rules[name]}:
                draw = Draw(name, [dtype])
                call = Call(name, *row.draw(draw, draw.tensor(dtype, (3, 5))))
                if isinstance(call.expect(), tuple) and fallbacks_in_plan(session, call):
                    left.add((name, str(dtype)))
                session.batch()
    # A function of a wide integer is a float64.
    integers = {"int32", "int64", "uint32", "uint64"}
    assert {dtype for _, dtype in left} == {"float64", "complex128", *integers}
    assert {name for name, dtype in left if dtype == "float64"} - BUILT_ON_THEM == TRANSCENDENTAL
    assert {name for name, dtype in left if dtype in integers} <= TRANSCENDENTAL


@pytest.mark.parametrize("device", ["vulkan:0", "auto"])
def test_a_gap_in_the_middle_of_a_batch_or_a_loop_is_counted_and_explained(start_rig, device):
    rig = start_rig("--device", "vulkan", "--log-level", "info")
    values = np.random.default_rng(0).normal(size=(40, 40)) / 6
    with rig.connect(device=device) as session:
        x = tensord.asarray(values)
        y = tensord.exp(x @ x) @ x
        assert "on cpu" in (plan := tensord.explain(y))
        assert plan.count("vulkan:0 lacks float64 transcendentals") == 1
        np.testing.assert_allclose(np.asarray(y), np.exp(values @ values) @ values, atol=1e-13)
        assert (session.stats()["cpu_fallbacks"], y.device) == (1, device)

        expected = values
        for _ in range(3):
            expected = np.tanh(expected @ expected)
        looped = tensord.loop(3, lambda z: tensord.tanh(z @ z), x)
        np.testing.assert_allclose(np.asarray(looped), expected, atol=1e-13)
        assert session.stats()["cpu_fallbacks"] == 4
    assert "ran on the CPU, since its device lacks it" in rig.daemon.log()


def calls():
    def of(dtype, shape=(5, 70)):
        return sample(np.random.default_rng(0), np.dtype(dtype), shape)

    return {
        "float32": Call("multiply", [of(FLOAT32), of(FLOAT32)[::-1]]),
        "float32 sum": Call("sum", [of(FLOAT32, (70_001,))]),
        "float32 product": Call("matmul", [of(FLOAT32, (20, 5000)), of(FLOAT32, (5000, 20))]),
        "float32 sine": Call("sin", [of(FLOAT32)]),
        "float16": Call("add", [of("f2"), of("f2")]),
        "float64": Call("divide", [of(FLOAT64), of(FLOAT64)[::-1]]),
        "int8": Call("add", [of("i1"), of("i1")]),
        "int16": Call("add", [of("i2"), of("i2")]),
        "int64": Call("floor_divide", [of("i8"), of("i8")[::-1]]),
        "index": Call("take", [of("i4"), np.array([4, -1, 0])], {"axis": 0}),
    }


ON_FLOATS = {name for name in calls() if name.startswith(("float32", "float16"))}


@pytest.mark.parametrize(
    ("disguise", "on_cpu"),
    [
        ("few-groups", set()),
        ("no-float64", {"float64"}),
        ("no-bytes", {"int8"}),
        ("no-shorts", {"int16", "float16"}),
        ("no-atomics", {"index"}),
        ("no-special-values", ON_FLOATS),
    ],
)
def test_a_device_that_lacks_a_feature_gives_the_same_answers(start_rig, disguise, on_cpu):
    left = set()
    with start_rig(disguise=disguise).client.open() as session, np.errstate(all="ignore"):
        for name, call in calls().items():
            with session.counting() as growth:
                check_results(session, [call])
            left |= {name} if growth["cpu_fallbacks"] else set()
    assert left == on_cpu


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if dtype != FLOAT64], ids=str)
def test_no_op_on_narrower_floats_needs_float64(start_rig, dtype):
    with start_rig(disguise="no-float64").client.open() as session, np.errstate(all="ignore"):
        cross_section.test_every_elementwise_op_on_special_values(session, dtype)
        assert session.stats()["cpu_fallbacks"] == 0


def test_without_float64_sums_carry_their_errors_and_products_take_the_cpu(start_rig):
    with start_rig(disguise="no-float64").connect() as session:
        terms = np.array([1e8, *[1.0] * 100_000, -1e8], np.float32)
        x = tensord.asarray(terms)
        assert float(x.sum()) == 100_000
        np.testing.assert_array_equal(
            np.asarray(tensord.cumulative_sum(x)), np.cumsum(terms, dtype=float).astype(np.float32)
        )
        assert session.stats()["cpu_fallbacks"] == 0
        factors = tensord.asarray(np.float32([2**100, 2**100, 2.0**-100, 2.0**-99]))
        assert (float(factors.prod()), session.stats()["cpu_fallbacks"]) == (2, 1)


def test_a_tensor_past_the_largest_allocation_is_computed_on_the_cpu(start_rig):
    with start_rig(disguise="small-allocations").connect() as session:
        small = tensord.arange(1000) * 2
        assert int(small.sum()) == 999_000
        assert session.stats()["cpu_fallbacks"] == 0
        large = tensord.arange(1 << 18) * 2
        np.testing.assert_array_equal(np.asarray(large), np.arange(1 << 18) * 2)
        assert (session.stats()["cpu_fallbacks"], session.stats()["spills"]) == (1, 0)
