"""Whole jobs in float32, with nothing left to the CPU, and sizes that a driver could trip over."""

import importlib.util

import numpy as np
import pytest
from conformance.automata import draw_bits, draw_model, run
from daemon.wire import MIB
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import tensord
from bench.logic import oracle
from bench.logic.models import CHECKERBOARD
from bench.process import ROOT
from tensord import mem, nn, optim


@pytest.fixture(params=["", "discrete,no-float64"], ids=["lavapipe", "as-a-gpu-without-float64"])
def on_vulkan(start_rig, request):
    with start_rig(disguise=request.param).connect() as session:
        yield session
        assert_all_on_vulkan(session)


@pytest.fixture
def on_lavapipe(rig):
    with rig.connect() as session:
        yield session
        assert_all_on_vulkan(session)


def assert_all_on_vulkan(session):
    stats = session.stats()
    assert stats["cpu_fallbacks"] == 0
    assert {name for name, work in stats["devices"].items() if work["ops"]} == {"vulkan:0"}


def test_the_demos_work(on_vulkan):
    spec = importlib.util.spec_from_file_location("digits", ROOT / "examples" / "digits.py")
    spec.loader.exec_module(demo := importlib.util.module_from_spec(spec))
    images, digits = load_digits(return_X_y=True)
    x = tensord.asarray(images.astype(np.float32))
    ours = demo.classify(x[:1500], tensord.asarray(digits[:1500]), x[1500:])
    theirs = KNeighborsClassifier(demo.NEIGHBOURS).fit(images[:1500], digits[:1500])
    np.testing.assert_array_equal(np.asarray(ours), theirs.predict(images[1500:]))

    clusters, inertia = demo.cluster(x, x[:10])
    theirs = KMeans(10, init=images[:10], n_init=1, tol=0).fit(images)
    np.testing.assert_array_equal(np.asarray(clusters), theirs.labels_)
    assert float(inertia) == pytest.approx(theirs.inertia_, 1e-6)


def losses_of_training(session):
    images, digits = load_digits(return_X_y=True)
    x = tensord.asarray(images[:64].reshape(-1, 1, 8, 8).astype(np.float32) / 16)
    labels = tensord.asarray(digits[:64])
    tensord.random.seed(1)
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 6, 3),
        nn.GELU(),
        nn.Flatten(),
        nn.Linear(24, 10),
    )
    # The first weights are drawn by way of float64, which a device may lack.
    tensord.eval(*model.parameters().values())
    session.reset_stats()
    optimizer = optim.Adam(model, lr=1e-2)

    @tensord.compile
    def step():
        loss, grads = tensord.value_and_grad(lambda m: nn.cross_entropy(m(x), labels))(model)
        optimizer.step(grads)
        return loss

    return [float(step()) for _ in range(6)]


def test_training_steps(on_vulkan):
    ours = losses_of_training(on_vulkan)
    with tensord.local("--device", "cpu") as on_cpu:
        np.testing.assert_allclose(ours, losses_of_training(on_cpu), rtol=1e-5)
    assert ours[-1] < ours[0]


def test_an_automatons_step_is_one_launch(on_vulkan):
    model, state = draw_model(CHECKERBOARD), draw_bits(1, 16, 16, 8)
    np.testing.assert_allclose(run(model, state), oracle.run(model, state, 1), atol=1e-4)
    launches = []
    for steps in (1, 4):
        before = on_vulkan.stats()["kernel_launches"]
        run(model, state, steps)
        launches.append(on_vulkan.stats()["kernel_launches"] - before)
    assert launches[1] - launches[0] == 3


def test_a_fused_expression_on_tensors_of_twice_the_buffer_range(on_lavapipe):
    """lavapipe binds at most 128 MiB, and dispatches at most 65,535 workgroups."""
    rng = np.random.default_rng(0)
    a, b, c = (rng.random(64 * MIB, np.float32) for _ in range(3))
    x, y, z = map(tensord.asarray, (a, b, c))
    tensord.eval(x, y, z)
    before = on_lavapipe.stats()["kernel_launches"]
    result = x * y + z[::-1]
    assert np.array_equal(np.asarray(result), a * b + c[::-1])
    assert on_lavapipe.stats()["kernel_launches"] == before + 1
    assert int(tensord.argmax(result)) == np.argmax(a * b + c[::-1])


def test_no_thread_loops_for_longer_than_lavapipe_lets_it(on_lavapipe):
    """It ends a thread's loops silently, after 65,535 turns. Enough rows leave each one whole."""
    n = 3_000_000
    values = np.random.default_rng(0).integers(0, 100, n, np.int32)
    x = tensord.asarray(values)
    columns = tensord.broadcast_to(x[:600_000, None], (600_000, 33)) + tensord.arange(33) * 0
    assert set(np.asarray(columns.sum(axis=0))) == {values[:600_000].sum()}
    exponents = np.int64(values[:20_000]) + (1 << 62)
    powers = 3 ** tensord.broadcast_to(tensord.asarray(exponents), (300, 20_000))
    assert set(np.asarray(powers.sum(axis=1))) == {(3**exponents).sum()}
    np.testing.assert_array_equal(np.asarray(tensord.cumulative_sum(x)), np.cumsum(values))
    left = values[: 17 * 70_000].reshape(1, 17, -1)
    stack = tensord.broadcast_to(tensord.asarray(left), (4, 17, 70_000))
    np.testing.assert_array_equal(np.asarray(stack @ stack.mT)[3], (left @ left.mT)[0])


def test_a_long_chain_of_functions_is_cut_into_kernels_that_compile_quickly(on_lavapipe):
    expected = np.linspace(0, 3, 100, dtype=np.float32)
    x = tensord.asarray(expected)
    for _ in range(512):
        x, expected = tensord.sin(x), np.sin(expected, dtype=float)
    np.testing.assert_allclose(np.asarray(x), expected, 1e-5)
    assert on_lavapipe.stats()["kernel_launches"] == 512 // 32


def test_many_ranges_in_any_order_of_a_large_buffer(on_lavapipe):
    rng, size, count = np.random.default_rng(0), 3 * MIB + 7, 70_000
    expected = rng.integers(1, 256, size, np.uint8)
    buffer = tensord.asarray(expected)
    lengths = np.where(rng.random(count) < 1e-3, 300_000, rng.integers(0, 40, count))
    offsets, fills = rng.integers(0, size - lengths), rng.integers(0, 256, count)
    for offset, fill, length in zip(offsets, fills, lengths, strict=True):
        expected[offset : offset + length] = fill
    filled = mem.memset(buffer, offsets, fills.astype(np.uint8), lengths)
    assert np.array_equal(np.asarray(filled), expected)
