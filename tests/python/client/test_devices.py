"""Where arrays live. Two GPUs come from the stand-in driver, where each kernel is dear."""

import pickle

import numpy as np
import pytest
from client_helpers import assert_on, assert_same, connect, counted

import tensord

HOST = np.float32([1, 2, 3, 4])
MAKERS = {
    "asarray": lambda **where: tensord.asarray(HOST, **where),
    "large": lambda **where: tensord.asarray(np.ones(2**19, np.float32), **where),
    "astype": lambda **where: tensord.astype(HOST, "float32", **where),
    "zeros": lambda **where: tensord.zeros(4, **where),
    "ones": lambda **where: tensord.ones(4, **where),
    "empty": lambda **where: tensord.empty(4, **where),
    "full": lambda **where: tensord.full(4, 2.0, **where),
    "arange": lambda **where: tensord.arange(4, **where),
    "uniform": lambda **where: tensord.random.uniform((4,), **where),
    "normal": lambda **where: tensord.random.normal((4,), **where),
    "integers": lambda **where: tensord.random.integers((4,), 9, **where),
    "upload_async": lambda **where: tensord.default_session().upload_async(HOST, **where),
    "reserved": lambda **where: tensord.default_session().upload_async(np.ones(2**18), **where),
}


@pytest.fixture
def gpus(start_daemon, stand_in):
    return start_daemon("--device", "cuda", env=stand_in)


@pytest.fixture
def on_second_gpu(gpus):
    with connect(gpus, device="cuda:1") as session:
        yield session


def test_a_device_is_its_name_with_figures(start_daemon):
    with connect(start_daemon("--device", "cpu", "--host-memory", "64MiB")) as session:
        x = tensord.asarray(np.ones(2**20))
        (cpu,) = tensord.devices()
        assert isinstance(cpu, tensord.Device)
        assert cpu == session.device == x.device == f"{cpu}" == cpu.kind == "cpu"
        assert cpu.description
        assert x.nbytes <= cpu.memory_used_bytes < cpu.memory_limit_bytes == 64 * 2**20
        assert pickle.loads(pickle.dumps(cpu)).description == cpu.description


def test_nbytes(session):
    x = tensord.zeros((3, 5), dtype=tensord.bfloat16)
    assert (x.nbytes, x[1:].nbytes, (x > 0).nbytes) == (30, 20, 15)


def test_an_array_that_is_there_already_is_not_copied(session):
    x = tensord.asarray(HOST)
    assert x.to_device(" CPU") is tensord.to_device(x, x.device) is x
    assert tensord.asarray(x, device="cpu", copy=False) is x
    assert tensord.astype(x, x.dtype, device="cpu", copy=False) is x


@pytest.mark.parametrize("make", [*MAKERS, "to_device"])
def test_an_unknown_device_raises_at_the_calling_line(session, make):
    make = MAKERS.get(make, lambda device: tensord.ones(1).to_device(device))
    with pytest.raises(tensord.InvalidValueError, match=r"no device 'cuda:9'; use one of .*cpu"):
        make(device="cuda:9")
    with pytest.raises(tensord.InvalidTypeError, match="a name such as"):
        make(device=0)


def test_with_no_gpu_auto_is_the_cpu(start_daemon):
    with connect(start_daemon("--device", "cpu"), device="auto") as session:
        assert session.device == "cpu"
        assert tensord.__array_namespace_info__().devices() == ("cpu",)
        for make in MAKERS.values():
            assert_on(x := make(device=" Auto"), "cpu")
        assert x.to_device("auto") is x


def test_a_session_on_a_missing_device_is_refused(daemon):
    with pytest.raises(tensord.InvalidValueError, match=r"cuda:9.*cpu"):
        connect(daemon, device="cuda:9")


def test_a_bare_kind_is_the_sessions_device_or_else_the_first(gpus):
    for own, cuda in ("cuda:1", "cuda:1"), ("cuda:0", "cuda:0"), ("cpu", "cuda:0"):
        with connect(gpus, device=own) as session:
            assert session.devices() == ["cuda:0", "cuda:1", "cpu"]
            assert session.device == own
            assert_on(tensord.asarray(HOST), own)
            assert_on(tensord.asarray(HOST, device="cuda"), cuda)
    with connect(gpus, device="cuda") as session:
        assert session.device.kind == "cuda"


def test_every_maker_takes_a_device(on_second_gpu):
    for make in MAKERS.values():
        assert_on(make(), "cuda:1")
        for device in "cuda:0", "cpu", "auto":
            assert_on(make(device=device), device)


def test_to_device_is_a_copy(on_second_gpu):
    stream = tensord.create_stream()
    for move in (
        lambda x, device: x.to_device(device),
        lambda x, device: x.to_device(device, stream=stream),
        tensord.to_device,
        lambda x, device: tensord.asarray(x, device=device),
        lambda x, device: tensord.astype(x, x.dtype, device=device, copy=False),
    ):
        for device in "cuda:0", "cpu", "auto":
            x = tensord.asarray(HOST)
            y = move(x, device)
            x[0] = 7
            y[1] = 8
            assert_on(y, device)
            assert_same(x, np.float32([7, 2, 3, 4]))
            assert_same(y, np.float32([1, 8, 3, 4]))
    assert_same(x[::-2].to_device("cpu"), np.float32([4, 2]))
    assert_on(tensord.to_device(HOST, "cuda:0"), "cuda:0")
    with pytest.raises(ValueError, match="copy=False"):
        tensord.asarray(x, device="cpu", copy=False)
    with pytest.raises(TypeError, match=r"tensord\.Stream"):
        x.to_device("cpu", stream=1)


def test_operands_on_two_devices_raise_at_the_calling_line(on_second_gpu):
    x, y = tensord.asarray(HOST), tensord.asarray(HOST, device="cpu")
    indices = tensord.asarray([0], device="cpu")
    x + x, y + y  # The short cut has seen these types.
    for program in [
        "x + y",
        "x += y",
        "x[:] = y",
        "x[[0, 1, 2, 3]] = y",
        "x[indices]",
        "x[indices] = 1",
        "tensord.concat([x, x, y[1:]])",
        "tensord.where(x > 0, y, 0)",
    ]:
        with pytest.raises(ValueError, match=r"on cuda:1 and cpu.*to_device\('cuda:1'\)"):
            exec(program, {"x": x, "y": y, "indices": indices, "tensord": tensord})
    assert on_second_gpu.stats()["round_trips"] == 0
    assert_same(x, HOST)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_what_comes_from_the_host_goes_to_the_arrays_that_it_meets(gpus, dtype):
    def work():
        x, indices = (tensord.asarray(one, device="cpu") for one in (HOST, [2, 0]))
        x[1:3] = np.float32([5, 6])
        x[[0]] = [9]
        x -= HOST
        now = np.float32([8, 3, 3, 0])
        for result, expected in [
            (HOST + x, HOST + now),
            (x[[3, 0]], now[[3, 0]]),
            (tensord.take(HOST, indices), HOST[[2, 0]]),
            (tensord.concat([HOST[None], x], axis=None), np.concatenate([HOST, now])),
            (tensord.where(x > 3, 1.0, 2), np.array([1, 2, 2, 2], dtype)),
        ]:
            assert_on(result, "cpu")
            assert_same(result, expected)

    with connect(gpus, device="cuda:0", dtype=dtype) as session:
        assert counted(session, work)["bytes_between_devices"] == 0
