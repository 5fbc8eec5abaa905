"""The device "auto" as the SDK shows it: how it is named, and how it meets the others."""

import numpy as np
import pytest
from client_helpers import assert_on, assert_same, connect

import tensord

HOST = np.float32([1, 2, 3, 4])


@pytest.fixture(scope="module")
def automatic(launch, stand_in):
    with launch("--device", "auto", env=stand_in) as started:
        yield started


@pytest.fixture
def session(automatic):
    with connect(automatic) as opened:
        yield opened


@pytest.fixture(
    params=["cpu", *(pytest.param(gpu, marks=pytest.mark.long) for gpu in ("cuda:0", "cuda:1"))]
)
def pinned(request, session):
    return request.param


def assert_is(x, device, expected):
    assert_on(x, device)
    assert_same(x, expected)


def test_it_is_the_default_and_stands_for_a_gpu_and_the_cpu(session):
    x = tensord.asarray(HOST)
    assert_on(x, "auto")
    assert session.device == x.device.kind == "auto"
    assert "device='auto'" in repr(x)
    gpu, *_ = devices = session.devices()
    assert devices == ["cuda:0", "cuda:1", "cpu"]
    assert session.device.memory_limit_bytes == gpu.memory_limit_bytes
    info = tensord.__array_namespace_info__()
    assert (info.default_device(), info.devices()) == ("auto", (*devices, "auto"))
    assert info.dtypes(device=x.device) == info.dtypes()
    assert x.to_device("auto") is tensord.asarray(x, device="auto", copy=False) is x


def test_a_bare_kind_is_the_gpu_that_it_uses(automatic, session):
    with connect(automatic) as second:
        gpus = [tensord.asarray(HOST, device="cuda", session=s).device for s in (session, second)]
        assert gpus == ["cuda:0", "cuda:1"]
        assert "cuda:1" in second.device.description


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
def test_a_pinned_session_may_name_it(automatic, device):
    with connect(automatic, device=device) as session:
        assert session.device == device
        assert_is(tensord.asarray(HOST, device="auto"), "auto", HOST)


def test_an_op_runs_on_the_other_device(pinned):
    x, y = tensord.asarray(HOST), tensord.asarray(HOST * 10, device=pinned)
    indices = tensord.asarray([2, 0], device=pinned)
    for _ in range(2):  # The second time by the short cuts.
        assert_is(x + y, pinned, HOST * 11)
        assert_is(tensord.subtract(y, x), pinned, HOST * 9)
    assert_is(x[indices], pinned, HOST[[2, 0]])
    assert_is(tensord.concat([x, y]), pinned, np.concatenate([HOST, HOST * 10]))
    grids = [tensord.grid.from_json([[[1, 2]]], "grid", device=one) for one in ("auto", pinned)]
    assert_on(tensord.grid.hconcat(*grids)._rows, pinned)


def test_two_other_devices_still_do_not_meet(session):
    x, y, z = (tensord.asarray(HOST, device=one) for one in ("auto", "cpu", "cuda:0"))
    with pytest.raises(ValueError, match="on cpu and cuda:0"):
        tensord.concat([x, y, z])
    with pytest.raises(ValueError, match=r"on cpu and .* on cuda:0"):
        tensord.loop(2, lambda state: [one + 1 for one in state], [x, y, z])


WRITES = [
    "x += y",
    "x[1:] = y[:3]",
    "x[::-1] -= y",
    "x[indices] = y[:2]",
    "x[indices] = 7",
    "x[::-1][indices] = y[:2]",
    "x[y > 20] = 0",
    "np.add(x, y, out=x)",
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("traced", [False, True])
def test_a_write_never_moves_its_array(pinned, write, traced):
    exec(f"def run(x, y, indices): {write}", names := {"np": np})
    run, given = names["run"], (HOST * 10, np.int64([2, 0]))
    run(expected := HOST.copy(), *given)
    for own, other in ("auto", pinned), (pinned, "auto"):
        x = tensord.asarray(HOST, device=own)
        others = [tensord.asarray(one, device=other) for one in given]
        (tensord.compile(run) if traced else run)(x, *others)
        assert_is(x, own, expected)


def test_a_program_writes_arrays_on_both(pinned):
    @tensord.compile
    def step(first, second):
        first += second
        second += first
        return first * 2, first + second

    for own, other in ("auto", pinned), (pinned, "auto"):
        x, y = tensord.asarray(HOST, device=own), tensord.asarray(HOST * 10, device=other)
        doubled, total = step(x, y)
        assert_is(x, own, HOST * 11)
        assert_is(y, other, HOST * 21)
        assert_is(doubled, own, HOST * 22)
        assert_is(total, pinned, HOST * 32)


def test_a_program_that_fails_leaves_arrays_on_both(pinned):
    @tensord.compile
    def step(first, second, indices):
        first += 1
        second[indices] = first[:1]

    x, y = tensord.asarray(HOST), tensord.asarray(HOST, device=pinned)
    step(x, y, tensord.asarray([4]))
    with pytest.raises(IndexError):
        tensord.sync()
    assert_is(x, "auto", HOST)
    assert_is(y, pinned, HOST)


def test_a_loops_state_keeps_its_devices(pinned):
    captured = tensord.asarray(HOST, device=pinned)
    assert_is(tensord.loop(3, lambda x: x + captured, tensord.zeros(4)), "auto", HOST * 3)
    for devices in ("auto", pinned), (pinned, "auto"):
        state = [tensord.asarray(HOST, device=one) for one in devices]
        first, second = tensord.loop(4, lambda s: [s[1], s[0] + s[1]], state)
        assert_is(first, devices[0], HOST * 5)
        assert_is(second, devices[1], HOST * 8)
    total, sums = tensord.scan(lambda s, x: (s + x, s + x), tensord.zeros(()), captured)
    assert_is(total, "auto", HOST.sum())
    assert_is(sums, pinned, HOST.cumsum())


def test_gradients_and_optimisers_keep_the_devices_of_their_arrays(pinned):
    for devices in ("auto", pinned), (pinned, "auto"):
        weights = [tensord.asarray(HOST * k, device=one) for k, one in enumerate(devices, 1)]
        grads = tensord.grad(lambda w: (w[0] * w[1]).sum())(weights)
        assert_is(grads[0], devices[0], HOST * 2)
        assert_is(grads[1], devices[1], HOST)
        tensord.optim.SGD(weights, 0.5, momentum=0.5).step(grads[::-1])
        assert_is(weights[0], devices[0], HOST / 2)
        assert_is(weights[1], devices[1], HOST)


def test_a_checkpoint_loads_onto_the_models_device(pinned, tmp_path):
    path = tmp_path / "model.safetensors"
    for own, other in ("auto", pinned), (pinned, "auto"):
        saved, loaded = (tensord.nn.Linear(2, 2).to_device(one) for one in (own, other))
        tensord.nn.save_checkpoint(path, saved)
        tensord.nn.load_checkpoint(path, loaded)
        assert_is(loaded.weight, other, np.asarray(saved.weight))
