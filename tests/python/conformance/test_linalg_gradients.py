"""The gradients of the linalg and fft families."""

from functools import partial

import numpy as np
import pytest

import tensord

from . import test_fft
from .gradients import call_op, check_gradients
from .numerics import COMPLEX64, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, sample

pytestmark = pytest.mark.falls_back

SQUARES = [(3, 3), (2, 1, 2, 2), (1, 1), (0, 2, 2)]
MATRICES = [(4, 2), (2, 2, 3), *SQUARES]


def op(name, **attributes):
    return lambda xp, *x: getattr(xp.linalg, name)(*x, **attributes)


def dominant(xp, x):
    """Positive definite, whichever triangle is read."""
    return x + 6 * xp.eye(x.shape[-1], dtype=x.dtype)


def projections(xp, vectors):
    """One for each column, which unlike the column has no arbitrary phase."""
    return vectors[..., :, None, :] * xp.conj(vectors[..., None, :, :])


def rest_of(xp, q, count):
    """The projection onto the columns that complete a square factor."""
    return xp.sum(projections(xp, q[..., count:]), axis=-1)


def qr(xp, x, mode):
    (q, r), k = xp.linalg.qr(x, mode=mode), min(x.shape[-2:])
    return q[..., :k], r, rest_of(xp, q, k)


def svd(xp, x, full):
    (u, s, vh), k = xp.linalg.svd(x, full_matrices=full), min(x.shape[-2:])
    pairs = u[..., :, None, :k] * vh.mT[..., None, :, :k]
    return s, pairs, projections(xp, u[..., :k]), rest_of(xp, u, k), rest_of(xp, vh.mT, k)


def eigh(xp, x):
    values, vectors = xp.linalg.eigh(x)
    return values, projections(xp, vectors)


def eig(xp, x):
    """Sums over the eigenvalues, whose order is arbitrary."""
    values, vectors = xp.linalg.eig(x)
    return xp.sum(projections(xp, vectors) * values[..., None, None, :], axis=-1) + 0j


def eigvals(xp, x):
    return xp.sum(xp.exp(xp.linalg.eigvals(x) * 1j), axis=-1)


def cholesky(xp, x, upper):
    return xp.linalg.cholesky(dominant(xp, x), upper=upper)


def solve(xp, a, b):
    return xp.linalg.solve(dominant(xp, a), b)


def matrix_power(xp, x, n):
    return xp.linalg.matrix_power(x / 2 + dominant(xp, 0 * x) / 4, n)


def matrix_norm(xp, x):
    orders = ["fro", "nuc", 1, 2, np.inf, -1, -2, -np.inf]
    return [xp.linalg.matrix_norm(x, ord=order) for order in orders]


def vector_norm(xp, x):
    orders = [1, 2, 3, 0.5, -1, np.inf, -np.inf]
    x = x + xp.sign(x) / 4  # Low orders are steep near 0.
    return [xp.linalg.vector_norm(x, axis=-1, ord=order) for order in orders]


# The op, a function of a namespace and the operands, and some shapes for the first or for all.
CASES = [
    *[("cholesky", partial(cholesky, upper=upper), SQUARES) for upper in (False, True)],
    ("inv", lambda xp, x: xp.linalg.inv(dominant(xp, x)), SQUARES),
    ("solve", solve, [[(3, 3), (2, 3, 2)], [(2, 3, 3), (3,)], [(2, 1, 2, 2), (3, 2, 1)]]),
    ("det", op("det"), SQUARES),
    ("slogdet", op("slogdet"), SQUARES),
    *[("qr", partial(qr, mode=mode), MATRICES) for mode in ("reduced", "complete")],
    *[("svd", partial(svd, full=full), MATRICES) for full in (False, True)],
    ("svdvals", op("svdvals"), MATRICES),
    ("eigh", eigh, SQUARES),
    ("eigvalsh", op("eigvalsh"), SQUARES),
    ("eig", eig, SQUARES),
    ("eigvals", eigvals, SQUARES),
    ("pinv", op("pinv"), MATRICES),
    ("pinv", op("pinv", rtol=0.6), [(4, 3), (2, 3, 4)]),
    *[("matrix_power", partial(matrix_power, n=n), SQUARES) for n in (5, 0, -2)],
    ("matrix_norm", matrix_norm, MATRICES),
    ("vector_norm", vector_norm, MATRICES),
    ("matrix_transpose", op("matrix_transpose"), MATRICES),
    ("diagonal", op("diagonal", offset=1), MATRICES),
    ("trace", op("trace", offset=-1), MATRICES),
    ("tensordot", op("tensordot", axes=([-1, 0], [1, 2])), [[(3, 2, 2), (2, 2, 3)]]),
    ("vecdot", op("vecdot"), [[(2, 1, 4), (3, 4)]]),
    ("cross", op("cross"), [[(2, 1, 3), (2, 3)]]),
    ("outer", op("outer"), [[(4,), (3,)]]),
]
TRANSFORMS = [*test_fft.ONE_AXIS, *test_fft.MANY_AXES]
GRADIENTS = [*(name for name, *_ in CASES), *TRANSFORMS, "fftshift", "ifftshift"]


def check(function, *operands, **options):
    check_gradients(partial(function, tensord), partial(function, np), *operands, **options)


def check_shapes(function, shapes, dtype, **options):
    rng = np.random.default_rng(1)
    for each in shapes:
        operands = [sample(rng, dtype, x) for x in (each if isinstance(each, list) else [each])]
        check(function, *operands, context=f"{dtype} {each}", **options)


every_case = pytest.mark.parametrize(
    ("function", "shapes"), [pytest.param(*case, id=name) for name, *case in CASES]
)


@every_case
def test_linalg(sdk, function, shapes):
    check_shapes(function, shapes[:3], FLOAT64)
    check_shapes(function, shapes[:2], COMPLEX128)
    check_shapes(function, shapes[:1], FLOAT64, order=2)


@pytest.mark.long
@pytest.mark.large
@every_case
def test_linalg_in_every_shape_and_dtype(sdk, function, shapes):
    for dtype in (FLOAT64, COMPLEX128):
        check_shapes(function, shapes, dtype)
        check_shapes(function, shapes, dtype, order=2)
    for dtype in (FLOAT16, FLOAT32, COMPLEX64):
        check_shapes(function, shapes[:1], dtype)


@pytest.mark.parametrize("dtype", [FLOAT64, COMPLEX128], ids=str)
def test_a_singular_matrix_has_a_gradient_for_its_determinant(sdk, dtype):
    matrices = [np.arange(9).reshape(3, 3), np.ones((3, 3)), np.zeros((3, 3)), np.eye(3, k=1)]
    check(op("det"), np.array(matrices, dtype) * (1 + 2j if dtype == COMPLEX128 else 1))


def test_equal_singular_values_do_no_harm_where_no_vector_is_used(sdk):
    check(op("pinv"), np.eye(3, 2))
    check(op("det"), np.eye(3), order=2)
    check(lambda xp, x: xp.sum(xp.linalg.svd(x)[1]), np.eye(3))
    check(lambda xp, x: xp.sum(xp.exp(xp.linalg.eigh(x)[0])), np.eye(3))


def test_vectors_of_equal_values_have_no_finite_gradient(sdk):
    for name in ("eigh", "svd"):
        gradient = tensord.grad(lambda x, name=name: op(name)(tensord, x)[-1].sum())(tensord.eye(2))
        assert not np.isfinite(gradient).all()


def test_the_null_vector_of_a_wide_matrix(sdk):
    x = sample(np.random.default_rng(0), FLOAT64, (3, 4))
    check(lambda xp, x: xp.linalg.svd(x)[2][-1] ** 2, x)


def test_an_infinite_gradient_for_a_singular_matrix_is_an_error(sdk):
    with pytest.raises(tensord.linalg.LinAlgError, match="singular"):
        np.asarray(tensord.grad(lambda x: tensord.linalg.slogdet(x)[1])(tensord.ones((2, 2))))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_that_cuts_or_pads(sdk, name):
    rng = np.random.default_rng(0)
    for length, norm in zip([3, 4, 8], test_fft.NORMS, strict=True):
        attributes = {"n": length, "axis": 0}
        if name in test_fft.MANY_AXES:
            attributes = {"s": [3, length], "axes": [1, 0]}
        for dtype in test_fft.taken(name, [FLOAT64, COMPLEX128]):
            check_gradients(
                partial(call_op, name, **attributes, norm=norm),
                partial(getattr(np.fft, name), **attributes, norm=norm),
                sample(rng, dtype, (4, 2)),
            )


def test_shifts_and_transforms_to_the_second_order(sdk):
    def filtered(xp, x):
        spectrum = xp.fft.fftshift(xp.fft.rfft(x))
        return xp.fft.irfft(xp.fft.ifftshift(spectrum * xp.abs(spectrum)))

    check(filtered, sample(np.random.default_rng(0), FLOAT64, (3, 6)), order=2)
