"""The gradient of each op that has a row in a table, and what holds at kinks and singularities."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from daemon.wire import DTYPE_OF_CODE

import tensord

from .array_table import ArrayCall
from .draw import Draw
from .gradients import call_op, check_gradients, is_inexact
from .numerics import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, HALVES, INEXACT, Near, is_tensor

INF, NAN = float("inf"), float("nan")
# No program holds these, since the shapes of their results depend on data.
REFUSED = ["unique_values", "unique_counts", "unique_inverse", "unique_all", "masked_select"]
# These give no floats, or take none.
WITHOUT_FLOATS = """
    zeros ones empty full arange eye linspace random_uniform random_normal random_integers
    equal not_equal less less_equal greater greater_equal isnan isinf isfinite signbit
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor
    bitwise_invert bitwise_left_shift bitwise_right_shift
    argmin argmax all any count_nonzero argsort searchsorted isin nonzero
""".split()  # noqa: SIM905
GRADIENTS = [name for name in ArrayCall.table if name not in REFUSED + WITHOUT_FLOATS]


def test_every_op_from_floats_to_floats_is_checked_or_refused(registry):
    files = Path(__file__).parent.glob("test_*.py")
    modules = [importlib.import_module(f".{file.stem}", __package__) for file in files]
    checked = {name for module in modules for name in getattr(module, "GRADIENTS", [])}

    def may_give_floats(info):
        rules = {DTYPE_OF_CODE[rule.promoted]: rule.result for rule in info.dtype_rules}
        if info.family == "grid":
            return False
        return not rules or (FLOAT64 in rules and DTYPE_OF_CODE[rules[FLOAT64]] in INEXACT)

    wanted = {name for name, info in registry.items() if info.operands and may_give_floats(info)}
    assert wanted - checked == {*REFUSED, "custom_kernel"}  # Whose own tests see it refused.


class SmoothDraw(Draw):
    """Its floats do not tie. Their sizes lie in one interval, and they may have either sign."""

    def __init__(self, seed, dtypes, interval, signs):
        super().__init__(seed, dtypes, special=0)
        self.interval, self.signs = interval, signs

    def tensor(self, dtype, shape):
        if dtype not in INEXACT:
            return super().tensor(dtype, shape)
        sizes = self.numbers.uniform(*self.interval, (2, *shape))
        real, imag = sizes * self.numbers.choice(self.signs, sizes.shape)
        return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)

    def literal(self):
        return self.choice([2, 3, -1, 0.5, 1.5])


def precise_results(call):
    return [np.asarray(x.value if isinstance(x, Near) else x) for x in call.expect()]


def check_call(call, **options):
    check_gradients(
        lambda *operands: call_op(call.name, *operands, **call.attributes),
        lambda *operands: precise_results(call._replace(operands=operands)),
        *call.operands,
        context=str(call),
        **options,
    )


def has_gradient(call):
    if isinstance(call.expect(), Exception) or not any(map(is_inexact, call.operands)):
        return False
    # A value or a count for each entry would make a shape depend on data.
    if call.name in ("masked_update", "repeat") and is_tensor(call.operands[-1]):
        return (
            call.name == "masked_update" and call.operands[-1].size == 1 and is_far_from_poles(call)
        )
    return is_far_from_poles(call)


def is_far_from_poles(call):
    results = precise_results(call)
    return results and all(np.all(np.abs(x) < 30) for x in results)


def draw_calls(name, dtypes, shapes):
    """A call for each shape of the first operand that allows one."""
    for shape in shapes:
        for attempt in range(30):
            domain = [((0.2, 2), [-1, 1]), ((0.1, 0.9), [1]), ((1.1, 3), [1])][attempt % 3]
            draw = SmoothDraw(f"{name} {shape} {attempt}", dtypes, *domain)
            x = draw.tensor(dtypes[0], shape)
            if has_gradient(call := ArrayCall(name, *ArrayCall.table[name].draw(draw, x))):
                yield call
                break


def takes(registry, name, dtype):
    return dtype in [DTYPE_OF_CODE[rule.promoted] for rule in registry[name].dtype_rules]


@pytest.mark.parametrize("name", GRADIENTS)
def test_every_op(sdk, registry, name):
    calls = [*draw_calls(name, [FLOAT64], [(2, 3), (5,), (0, 2)])]
    assert calls
    if takes(registry, name, COMPLEX128):
        calls += draw_calls(name, [COMPLEX128, FLOAT64], [(2, 2)])
    for call in calls:
        check_call(call)


@pytest.mark.parametrize("name", GRADIENTS)
def test_every_op_to_the_second_order(sdk, name):
    (call,) = draw_calls(name, [FLOAT64], [(2, 3)])
    check_call(call, order=2)


@pytest.mark.long
@pytest.mark.large
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", GRADIENTS)
def test_every_op_in_many_shapes(sdk, registry, name, order):
    shapes = [(), (1,), (7,), (3, 0), (3, 4), (4, 1), (2, 1, 3), (2, 3, 2), (2, 2, 1, 3)]
    for dtypes in [[FLOAT64], [COMPLEX128, FLOAT64]][: 1 + takes(registry, name, COMPLEX128)]:
        for call in draw_calls(name, dtypes, shapes):
            check_call(call, order=order)


@pytest.mark.parametrize(
    "dtype",
    [
        HALVES[1],
        *(pytest.param(x, marks=pytest.mark.long) for x in (HALVES[0], FLOAT32, COMPLEX64)),
    ],
    ids=str,
)
def test_every_op_in_less_precision(sdk, registry, dtype):
    # Such floats tie, and lie on steps. A dtype as an attribute would round in the oracle too.
    kinked = {"floor", "ceil", "trunc", "round", "floor_divide", "remainder", "astype", "nextafter"}
    for name in GRADIENTS:
        if name not in kinked and takes(registry, name, dtype):
            for call in draw_calls(name, [dtype], [(2, 2)]):
                attributes = {key: x for key, x in call.attributes.items() if key != "dtype"}
                check_call(call._replace(attributes=attributes))


@pytest.mark.parametrize("name", REFUSED)
def test_a_shape_that_depends_on_data_is_refused(sdk, name):
    x = tensord.arange(3.0)
    others = [x > 0] * (name == "masked_select")
    with pytest.raises(tensord.Error, match="depends on data"):
        np.asarray(tensord.grad(lambda x: tensord.sum(call_op(name, x, *others)[0]))(x))


def gradients_of_sum(function, *operands):
    arrays = [tensord.asarray(np.asarray(x) * 1.0) for x in operands]
    total = tensord.grad(lambda *x: tensord.sum(tensord.real(function(*x))), (*range(len(arrays)),))
    return [np.asarray(gradient) for gradient in total(*arrays)]


# A function, its operands, and the gradients of the sum of its results.
EDGES = {
    "abs": (tensord.abs, [[0, -0.0, -2]], [[0, 0, -1]]),
    "complex abs": (tensord.abs, [[0j, 3 + 4j]], [[0, 0.6 + 0.8j]]),
    "sign": (tensord.sign, [[0, NAN, 2]], [[0, 0, 0]]),
    "complex sign": (tensord.sign, [[0j, 2j]], [[0, 0.5]]),
    "maximum": (tensord.maximum, [[1, 2, NAN], [1, 3, 0]], [[0.5, 0, 1], [0.5, 1, 1]]),
    "minimum": (tensord.minimum, [[1, 2, -INF], [1, 3, -INF]], [[0.5, 1, 0.5], [0.5, 0, 0.5]]),
    "clip": (
        tensord.clip,
        [[0, 1, 2], [0, 0, 3], [1, 1, 1]],
        [[0.5, 0.5, 0], [0.5, 0, 0], [0, 0.5, 1]],
    ),
    "max": (
        lambda x: tensord.max(x, axis=1),
        [[[3, 1, 3], [1, NAN, NAN]]],
        [[[0.5, 0, 0.5], [0, 0.5, 0.5]]],
    ),
    "min": (tensord.min, [[-INF, 1, -INF]], [[0.5, 0, 0.5]]),
    "sort": (lambda x: tensord.sort(x, stable=False)[:2], [[1, 1, 0, 1]], [[1, 0, 1, 0]]),
    "pow": (tensord.pow, [[0] * 4, [0, 1, 2, 0.5]], [[0, 1, 0, INF], [0] * 4]),
    "complex pow": (tensord.pow, [[0j] * 3, [0j, 1, 2]], [[0, 1, 0], [0] * 3]),
    "negative base": (lambda x: x**3, [[-2]], [[12]]),
    "hypot": (tensord.hypot, [[0, 3e200], [0, 4e200]], [[0, 0.6], [0, 0.8]]),
    "atan2": (tensord.atan2, [[0, 3e200], [0, 4e200]], [[0, 16e-202], [0, -12e-202]]),
    "logaddexp": (
        tensord.logaddexp,
        [[1e300, -INF, -INF, 0], [1e300, -INF, 0, 700]],
        [[0.5, 0.5, 0, np.exp(-700)], [0.5, 0.5, 1, 1]],
    ),
    "expm1": (tensord.expm1, [[-100]], [[np.exp(-100)]]),
    "asinh": (tensord.asinh, [[1e200]], [[1e-200]]),
    "copysign": (tensord.copysign, [[0, 2, -2], [1, -0.0, -1]], [[0, -1, 1], [0] * 3]),
    "floor_divide": (tensord.floor_divide, [[1, INF], [0, 2]], [[0, 0], [0, 0]]),
    "complex sin": (tensord.sin, [[0j, 1]], [[1, np.cos(1)]]),
    "complex asin": (tensord.asin, [[0j, 0.6]], [[1, 1.25]]),
    "std": (tensord.std, [[2, 2, 2]], [[0, 0, 0]]),
    "2-norm": (tensord.linalg.vector_norm, [[0, 0]], [[0, 0]]),
    "3-norm": (lambda x: tensord.linalg.vector_norm(x, ord=3), [[0j, 0j]], [[0, 0]]),
    "half-norm": (lambda x: tensord.linalg.vector_norm(x, ord=0.5), [[0, 4]], [[0, 1]]),
    "where": (lambda x: tensord.where(x > 0, tensord.log(x), x), [[-1, 2]], [[1, 0.5]]),
    "guarded where": (
        lambda x: tensord.where(x > 0, tensord.sqrt(tensord.where(x > 0, x, 1.0)), 0.0),
        [[-1, 0, 4]],
        [[0, 0, 0.25]],
    ),
    "sqrt": (tensord.sqrt, [[0]], [[INF]]),
    "prod": (tensord.prod, [[0, 1e200, 1e200]], [[INF, 0, 0]]),
    "cumulative_prod": (tensord.cumulative_prod, [[0, 0, 1e200, 1e200]], [[1, 0, 0, 0]]),
}


@pytest.mark.parametrize("name", EDGES)
def test_at_an_edge(sdk, name):
    function, operands, expected = EDGES[name]
    np.testing.assert_allclose(gradients_of_sum(function, *operands), expected, 1e-13)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dtype", [FLOAT64, COMPLEX128], ids=str)
def test_products_with_zeros(sdk, dtype, order):
    x = np.array([[2, 0, 3, 1, 2], [0, 2, 0, 3, 1], [1, 2, 3, 2, 0], [0, 0, 0, 1, 2]], dtype)
    for name in ("prod", "cumulative_prod"):
        check_call(ArrayCall(name, [x], {"axis": 1}), order=order)


def test_kinks_that_cancel_have_second_gradients(sdk):
    check_call(ArrayCall("logaddexp", [np.array([1.0, 900]), np.array([1.0, 0])]), order=2)
    check_call(ArrayCall("pow", [np.array([0.0, 0, 0]), np.array([1, 2, 4])]), order=2)
    check_call(ArrayCall("pow", [np.array([2.0]), np.array([0.0])]), order=2)


def test_many_lines_of_indices_into_one_line_need_no_copies_of_it(sdk):
    x, indices = tensord.zeros((1, 1 << 18)), np.arange(1 << 18).reshape(-1, 1) // 2
    gradient = tensord.grad(lambda x: tensord.sum(tensord.take_along_axis(x, indices, axis=1)))(x)
    np.testing.assert_array_equal(gradient, np.repeat([[2, 0]], 1 << 17, 1))


def test_a_batch_needs_no_copies_of_the_gradient_for_its_weights(start_confined):
    daemon = start_confined("4MiB").daemon
    with tensord.connect(daemon.address, token=daemon.token):
        x, w = tensord.ones((512, 1, 128)), tensord.ones((128, 128))
        assert np.all(np.asarray(tensord.grad(lambda w: tensord.sum(x @ w))(w)) == 512)


def mixture(xp, x, y, indices):
    """Each kind of primitive, in few kernels."""
    unary = [xp.exp, xp.log, xp.sqrt, xp.sin, xp.tan, xp.tanh, xp.asin, xp.asinh, xp.atanh, xp.abs]
    binary = [xp.multiply, xp.divide, xp.pow, xp.atan2, xp.hypot, xp.maximum, xp.remainder]
    written = xp.asarray(x, copy=True)
    written[indices] = xp.flip(xp.take(y, indices, axis=0), axis=1)
    return (
        sum(f(x) for f in unary) + sum(f(x, y) for f in binary),
        xp.max(x, axis=0),
        xp.concat([x, y]) @ xp.cumulative_sum(y, axis=1).T,
        written,
    )


@pytest.mark.sanitize
def test_each_kind_of_primitive(sdk):
    x, y = np.random.default_rng(0).uniform(0.1, 0.9, (2, 4, 3))
    functions = (lambda *operands, xp=xp: mixture(xp, *operands) for xp in (tensord, np))
    check_gradients(*functions, x, y, np.array([2, 0, 2]))
