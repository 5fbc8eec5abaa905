"""The ops that LAPACK runs: against NumPy where the result is unique, else by reconstruction."""

import itertools

import numpy as np
import pytest
from daemon.wire import BFLOAT16, OpFailed, pb

from .layouts import LAYOUTS, broadcast, dense
from .normwise import (
    STANDARD,
    assert_close,
    complex_of,
    compute,
    inexact,
    noise,
    precise,
    refusal,
)
from .numerics import COMPLEX64, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, assert_matches, part_of

pytestmark = pytest.mark.falls_back

SQUARE = [(1, 1), (2, 2), (7, 7), (3, 5, 5), (2, 1, 3, 3), (70, 70), (0, 0), (2, 0, 0), (0, 3, 3)]
OBLONG = [(6, 4), (4, 6), (1, 5), (5, 1), (2, 3, 7), (90, 33), (33, 90), (0, 3), (2, 3, 0)]


def adjoint(x):
    return precise(x).conj().mT


def identity(x, side):
    return np.broadcast_to(np.eye(side), (*x.shape[:-2], side, side))


def invertible(x):
    """Well conditioned, and with its large elements off the diagonal, so that rows get swapped."""
    n = x.shape[-1]
    size = 4 * np.abs(precise(x)).max(initial=1) * n**0.5
    return (precise(x) / size + np.eye(n)[::-1]).astype(x.dtype)


def assert_orthonormal(columns, dtype):
    assert columns.dtype == dtype
    product = (adjoint(columns) @ precise(columns)).astype(dtype)
    assert_close(product, identity(columns, columns.shape[-1]), dtype)


def check_cholesky(run, x, dtype):
    factor = precise(invertible(x))
    x = (factor @ adjoint(factor)).astype(x.dtype)
    for upper, triangle in [(False, np.tril), (True, np.triu)]:
        actual = run("cholesky", triangle(x), upper=upper)
        assert_close(actual, np.linalg.cholesky(precise(x), upper=upper), dtype)
        assert_matches(actual, triangle(actual))


def check_inv(run, x, dtype):
    x = invertible(x)
    assert_close(run("inv", x), np.linalg.inv(precise(x)), dtype)


def check_solve(run, x, dtype):
    a = invertible(x)
    assert_close(run("solve", a, x), np.linalg.solve(precise(a), precise(x)), dtype)


def check_det(run, x, dtype):
    x = invertible(x)
    assert_close(run("det", x), np.linalg.det(precise(x)), dtype)


def check_slogdet(run, x, dtype):
    x = invertible(x) * x.dtype.type(2)
    (sign, log), expected = run("slogdet", x), np.linalg.slogdet(precise(x))
    assert_close(sign, expected.sign, dtype)
    assert_close(log, expected.logabsdet, part_of(dtype))


def check_qr(run, x, dtype):
    for mode in ("reduced", "complete"):
        q, r = run("qr", x, mode=mode)
        assert [q.shape, r.shape] == [part.shape for part in np.linalg.qr(precise(x), mode)]
        assert_orthonormal(q, dtype)
        assert_matches(r, np.triu(r).astype(dtype))
        assert_close((precise(q) @ precise(r)).astype(dtype), precise(x), dtype)


def check_svd(run, x, dtype):
    for full in (False, True):
        u, s, vh = run("svd", x, full_matrices=full)
        expected = np.linalg.svd(precise(x), full)
        assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
        assert_close(s, expected.S, part_of(dtype))
        assert_orthonormal(u, dtype)
        assert_orthonormal(vh.mT, dtype)
        k = s.shape[-1]
        product = precise(u)[..., :k] * precise(s)[..., None, :] @ precise(vh)[..., :k, :]
        assert_close(product.astype(dtype), precise(x), dtype, 64)


def check_svdvals(run, x, dtype):
    assert_close(run("svdvals", x), np.linalg.svdvals(precise(x)), part_of(dtype))


def check_eigh(run, x, dtype):
    values, vectors = run("eigh", x)
    assert_close(values, np.linalg.eigvalsh(precise(x)), part_of(dtype))
    assert_orthonormal(vectors, dtype)
    below = np.tril(precise(x), -1)
    hermitian = below + adjoint(below) + precise(x).real * np.eye(x.shape[-1])
    product = precise(vectors) * precise(values)[..., None, :] @ adjoint(vectors)
    assert_close(product.astype(dtype), hermitian, dtype, 64)


def check_eigvalsh(run, x, dtype):
    assert_close(run("eigvalsh", x), np.linalg.eigvalsh(precise(x)), part_of(dtype))


def assert_eigenvalues(values, x, dtype):
    """Their order is free, so they are sorted along a line on which no two are likely to tie."""

    def ordered(z):
        return np.take_along_axis(z, np.argsort(z.real + 0.37 * z.imag), -1)

    assert_close(ordered(values), ordered(np.linalg.eigvals(precise(x))), complex_of(dtype), 256)


def check_eig(run, x, dtype):
    values, vectors = run("eig", x)
    assert_eigenvalues(values, x, dtype)
    assert_close(vectors * values[..., None, :], precise(x) @ vectors, complex_of(dtype), 128)
    assert_close(np.linalg.vector_norm(vectors, axis=-2), np.ones(x.shape[:-1]), values.real.dtype)


def check_eigvals(run, x, dtype):
    assert_eigenvalues(run("eigvals", x), x, dtype)


def check_pinv(run, x, dtype):
    assert_close(run("pinv", x), np.linalg.pinv(precise(x)), dtype, 512)


def check_matrix_rank(run, x, _dtype):
    x = x.copy()
    x[..., -1:, :] = x[..., :1, :]
    expected = np.linalg.matrix_rank(precise(x)) if x.size else np.zeros(x.shape[:-2], int)
    assert_matches(run("matrix_rank", x), np.asarray(expected))


OF_SQUARES = [check_cholesky, check_inv, check_solve, check_det, check_slogdet]
OF_SQUARES += [check_eigh, check_eigvalsh, check_eig, check_eigvals]
OF_ANY = [check_qr, check_svd, check_svdvals, check_pinv, check_matrix_rank]
CHECKS = {check.__name__.removeprefix("check_"): check for check in OF_SQUARES + OF_ANY}
COVERS = [*CHECKS]


def check(session, name, x, layout=dense):
    def run(*arguments, **attributes):
        return compute(session, *arguments, layout=layout, **attributes)

    CHECKS[name](run, x, inexact(x.dtype))


def run_on_itself(session, name, x):
    return compute(session, name, *[x] * (2 if name == "solve" else 1))


@pytest.mark.parametrize("dtype", STANDARD, ids=str)
@pytest.mark.parametrize("name", CHECKS)
def test_stacks_and_empty_sides(session, name, dtype):
    for shape in SQUARE + (OBLONG if CHECKS[name] in OF_ANY else []):
        check(session, name, noise(dtype, shape))


@pytest.mark.parametrize("name", CHECKS)
def test_any_layout(session, name):
    for layout, dtype in zip(LAYOUTS[1:], STANDARD, strict=True):
        check(session, name, noise(dtype, (2, 5, 5)), layout)
    if CHECKS[name] in OF_ANY[:-1]:
        check(session, name, np.broadcast_to(noise(FLOAT64, (1, 4, 3)), (2, 4, 3)), broadcast)


@pytest.mark.parametrize("name", CHECKS)
def test_16_bit_floats_keep_their_dtype(session, name):
    for dtype in (FLOAT16, BFLOAT16):
        check(session, name, noise(dtype, (2, 4, 4)))


@pytest.mark.parametrize("name", CHECKS)
def test_integers_and_booleans_become_float64(session, name):
    for x in (np.array([[5, 1], [1, 3]], "int8"), np.eye(3, dtype=bool)):
        actual, expected = (run_on_itself(session, name, each) for each in (x, precise(x)))
        if not isinstance(actual, list):
            actual, expected = [actual], [expected]
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair)


@pytest.mark.sanitize
@pytest.mark.parametrize(("name", "dtype"), [("solve", FLOAT32), ("eigh", COMPLEX64)], ids=str)
def test_a_gpu_session_falls_back_and_counts_it(session, device, name, dtype):
    with session.counting() as growth:
        check(session, name, noise(dtype, (2, 4, 4)))
    assert growth["cpu_fallbacks"] == device.is_gpu


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *[((4, 4), (4,)), ((2, 3, 4, 4), (4,)), ((4, 4), (2, 3, 4, 5)), ((1, 1, 4, 4), (3, 4, 2))],
        *[((2, 1, 4, 4), (3, 4, 2)), ((4, 4, 4), (4, 4)), ((4, 4), (4, 0)), ((2, 5, 5), (5, 1100))],
    ],
    ids=str,
)
def test_solve_broadcasts_and_promotes(session, left, right):
    a, b = invertible(noise(FLOAT64, left)), noise(COMPLEX64, right)
    assert_close(compute(session, "solve", a, b), np.linalg.solve(a, b), COMPLEX128)


def test_an_inverse_of_several_bands(session):
    check(session, "inv", noise(FLOAT32, (530, 530)))


@pytest.mark.parametrize("name", ["pinv", "matrix_rank"])
def test_rtol_is_a_number_or_one_for_each_matrix(session, name):
    x = np.stack([np.diag([4.0, 1, 1e-3, 0])] * 3)
    for rtol in (0.0, 0.01, 0.25, np.array([1e-6, 0.1, 2], FLOAT32)):
        expected = getattr(np.linalg, name)(x, rtol=rtol)
        np.testing.assert_allclose(compute(session, name, x, rtol), expected, 1e-14, strict=True)


def test_determinants_at_the_edges(session):
    spread = np.diag([1e300, 1e300, -1e-300, 1e-300])
    assert_close(compute(session, "det", spread), -1, FLOAT64)
    assert compute(session, "det", np.eye(3) * -1e200) == -np.inf
    assert_close(compute(session, "slogdet", np.eye(3) * 1e200)[1], 600 * np.log(10), FLOAT64)
    for dtype in (FLOAT32, COMPLEX128):
        singular = np.ones((3, 3), dtype)
        assert compute(session, "det", singular) == 0
        assert compute(session, "slogdet", singular) == [0, -np.inf]


@pytest.mark.sanitize
def test_a_singular_matrix_fails_its_op_and_its_dependents_alone(session):
    x = session.input(np.ones((2, 2)))
    bad = session.op("matrix_transpose", session.op("inv", x))
    good = session.op("det", x)
    result = session.run(fetch=[bad, good])
    (failure,) = result.failures
    assert (failure.ops, failure.error.kind) == ([0, 1], pb.ERROR_KIND_LINALG)
    assert failure.error.message.endswith("(inv): the matrix is singular")
    assert session.read(result.outputs[1]) == 0


@pytest.mark.parametrize(
    ("name", "bad", "words"),
    [
        ("inv", 0, "is singular"),
        ("solve", 0, "is singular"),
        ("cholesky", -1, "is not positive definite"),
        ("svd", np.nan, "contains NaN"),
        ("pinv", np.nan, "contains NaN"),
        ("eigh", np.nan, "contains NaN"),
        ("eig", np.inf, "contains NaN or an infinity"),
    ],
)
def test_the_error_names_the_first_bad_matrix(session, name, bad, words):
    x = np.tile(np.eye(3, dtype=FLOAT32), (4, 900, 1, 1))
    x[1, 899, 2, 2] = x[2:, :, 2, 2] = bad
    with pytest.raises(OpFailed, match=rf"matrix \[1,899\] of the stack {words}$") as failed:
        run_on_itself(session, name, x)
    assert failed.value.error.kind == pb.ERROR_KIND_LINALG


@pytest.mark.parametrize("dtype", [FLOAT64, COMPLEX128], ids=str)
def test_what_is_not_finite_spreads_as_in_numpy(session, dtype):
    x = np.stack([np.array([[4, 1, 1], [1, 5, 2], [1, 2, 6]], dtype)] * 2)
    x[1, 2, 2] = np.nan
    for name in ("cholesky", "inv", "det"):
        np.testing.assert_allclose(compute(session, name, x), getattr(np.linalg, name)(x), 1e-14)
    np.testing.assert_allclose(compute(session, "qr", x)[1], np.linalg.qr(x).R, 1e-14)
    x[1, 2, 2] = np.inf
    for name in ("svdvals", "eigvalsh"):
        first, second = compute(session, name, x)
        assert_close(first, getattr(np.linalg, name)(x[0]), FLOAT64)
        assert np.isnan(second).all()
    x[:, 2, 2], x[:, 0, 2] = 6, np.nan
    assert_close(compute(session, "eigvalsh", x), np.linalg.eigvalsh(x), FLOAT64)


def test_no_value_makes_lapack_hang_or_crash(session):
    rng = np.random.default_rng(0)
    values = [np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324, 1e-300]
    for name, n, dtype in itertools.product(CHECKS, [2, 5, 40], [FLOAT64, COMPLEX128]):
        for choices, share in [(values, 0.02), (values[1:], 0.3), (values[3:], 0.5)]:
            x = noise(dtype, (n, n))
            parts = x.view(FLOAT64)
            chosen = rng.random(parts.shape) < share
            parts[chosen] = rng.choice(choices, chosen.sum())
            try:
                run_on_itself(session, name, x)
            except OpFailed as failed:
                assert failed.error.kind == pb.ERROR_KIND_LINALG


@pytest.mark.parametrize(
    ("name", "shapes", "kind", "words"),
    [
        ("inv", [(2, 3)], "LINALG", "needs square matrices"),
        ("eigh", [(3,)], "LINALG", "needs a matrix"),
        ("svd", [()], "LINALG", "needs a matrix"),
        ("solve", [(3, 3), (2,)], "VALUE", "[3] or [...,3,k]"),
        ("solve", [(3, 3), ()], "VALUE", "[3] or [...,3,k]"),
        ("solve", [(2, 3, 3), (4, 3, 1)], "VALUE", "cannot broadcast"),
        ("det", [(46341, 46341)], "VALUE", "2147483647 elements"),
        ("solve", [(46341, 46341), (46341,)], "VALUE", "2147483647 elements"),
        ("qr", [(2**25 + 1, 1)], "VALUE", "33554432 on a side"),
        ("svd", [(50_000, 1)], "VALUE", "shape [50000,50000] is too large"),
        ("svdvals", [(16385, 20_000)], "VALUE", "16384 on a matrix's shorter side"),
        ("eig", [(16385, 16385)], "VALUE", "16384 on a matrix's shorter side"),
    ],
)
def test_refusals(session, name, shapes, kind, words):
    found, message = refusal(session, name, *(session.op("ones", shape=s) for s in shapes))
    assert found == getattr(pb, f"ERROR_KIND_{kind}")
    assert words in message
