"""What stays on the GPU, and what visits the CPU."""

import numpy as np
import pytest
from daemon.wire import pb

MATRIX = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 2.0]])


def evaluate(session, result):
    """Its value, its device, and how the session's counters grew."""
    with session.counting() as growth:
        (described,) = session.run(keep=[result], describe=[result]).outputs
    return session.download(result), described.device, growth


@pytest.mark.parametrize(
    ("name", "definition"),
    [("cholesky", np.linalg.cholesky), ("inv", np.linalg.inv), ("fft", np.fft.fft)],
)
def test_a_routine_is_a_fallback_whose_result_is_on_the_gpu(session, name, definition):
    x = MATRIX.astype(np.complex128) if name == "fft" else MATRIX
    value, device, growth = evaluate(session, session.op(name, x))
    np.testing.assert_allclose(value, definition(x), atol=1e-14, strict=True)
    assert device == session.device == "cuda:0"
    assert growth["cpu_fallbacks"] == 1
    assert growth["bytes_between_devices"] >= x.nbytes + value.nbytes


def test_a_singular_matrix_fails_only_what_depends_on_it(session):
    x = session.input(np.ones((3, 3)))
    results = [session.op("negative", session.op("inv", x)), session.op("negative", x)]
    failed, fine = session.outcomes(results)
    assert failed.kind == pb.ERROR_KIND_LINALG
    np.testing.assert_array_equal(fine, -np.ones((3, 3)))


def test_shapes_that_depend_on_data_bring_back_only_their_sizes(rig):
    session = rig.open()
    x = np.random.default_rng(0).integers(-40, 40, 3000, np.int32)
    handle = session.upload(x)
    rig.forget()
    positive = session.op("masked_select", handle, session.op("greater", handle, 0))
    result = session.op("cumulative_sum", session.op("unique_values", positive))
    with session.counting() as growth:
        (described,) = session.run(keep=[result], describe=[result]).outputs

    expected = np.cumsum(np.unique(x[x > 0]))
    assert (described.device, [*described.type.shape]) == ("cuda:0", [expected.size])
    assert growth["cpu_fallbacks"] == 0
    downloads = [copy for copy in rig.trace("copy") if copy["direction"] == "download"]
    assert sum(copy["bytes"] for copy in downloads) < expected.nbytes
    np.testing.assert_array_equal(session.download(result), expected, strict=True)


def test_a_transform_of_several_axes_crosses_the_bus_once_each_way(session):
    x = np.arange(24).reshape(2, 3, 4).astype(np.complex128)
    with session.counting() as growth:
        np.testing.assert_allclose(session.get(session.op("fftn", x)), np.fft.fftn(x), atol=1e-9)
    assert growth["bytes_between_devices"] == 2 * x.nbytes
