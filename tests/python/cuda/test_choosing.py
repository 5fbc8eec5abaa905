"""Which devices a daemon opens, and which of them a session gets."""

import os
import subprocess

import numpy as np
import pytest
from daemon.helpers import assert_works, scrape
from daemon.wire import MIB, Code, pb, refused


def info(rig):
    return rig.client.GetInfo(pb.GetInfoRequest())


def device_of_new_session(rig, wish=""):
    return rig.client.OpenSession(pb.OpenSessionRequest(device=wish)).device


@pytest.mark.parametrize(
    ("flag", "devices", "defaults"),
    [
        ("auto", "cuda:0 cuda:1 cpu", "cuda:0 cuda:1"),
        ("cuda", "cuda:0 cuda:1 cpu", "cuda:0 cuda:1"),
        ("cuda:1", "cuda:1 cpu", "cuda:1"),
        ("CUDA:1, cuda", "cuda:1 cuda:0 cpu", "cuda:1 cuda:0"),
        ("cpu,cuda:0", "cuda:0 cpu", "cpu"),
        ("cpu", "cpu", "cpu"),
    ],
)
def test_the_flag_names_the_devices_and_the_defaults(start_rig, flag, devices, defaults):
    rig = start_rig("--device", flag)
    found = info(rig).devices
    assert [device.name for device in found] == devices.split()
    assert [device.name for device in found if device.is_default] == defaults.split()
    assert all("emulated" in device.description for device in found[:-1])
    assert device_of_new_session(rig) == ("auto" if flag == "auto" else defaults.split()[0])


def without(library, stand_in, directory):
    """An environment in which the loader finds something broken under that name."""
    (directory / library).write_text("not a library")
    return {"LD_LIBRARY_PATH": f"{directory}{os.pathsep}{stand_in['LD_LIBRARY_PATH']}"}


@pytest.fixture(
    params=[
        ("libcuda.so.1", "no NVIDIA driver"),
        ("libnvrtc.so.13", "NVRTC is not installed"),
        ({"FAKE_CUDA_DEVICES": "0"}, "CUDA_ERROR_NO_DEVICE"),
        ({"FAKE_CUDA_DRIVER_VERSION": "12080"}, "for CUDA 12.8, and CUDA 13 needs release 580"),
        ({"FAKE_CUDA_ARCH": "70"}, "is sm_70, and CUDA 13 starts at sm_75"),
        ({"FAKE_CUDA_MEMORY": "1000000"}, "CUDA_ERROR_OUT_OF_MEMORY"),
    ],
    ids=lambda case: case[1],
)
def no_gpu(request, stand_in, tmp_path):
    """An environment with no usable GPU, and the words that say why."""
    fault, words = request.param
    if isinstance(fault, str):
        return without(fault, stand_in, tmp_path), words
    return {"LD_LIBRARY_PATH": str(stand_in["LD_LIBRARY_PATH"]), **fault}, words


def test_auto_takes_the_cpu_and_says_why(start_rig, no_gpu):
    env, words = no_gpu
    rig = start_rig("--device", "auto", "--log-level", "info", env=env)
    reasons = {passed.name: passed.reason for passed in info(rig).passed_over}
    assert words in reasons["cuda"]
    assert reasons["vulkan"] == "no Vulkan driver is installed"
    assert f"passed over cuda: {reasons['cuda']}" in rig.daemon.log()
    assert device_of_new_session(rig) == "cpu"
    with refused(Code.INVALID_ARGUMENT, words):
        device_of_new_session(rig, "cuda")


def refusal(bin_dir, device, env):
    ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
    ended = subprocess.run(
        [bin_dir / "tensord", "--exit-with-stdin", "--device", device, *ports],
        env={**os.environ, **env},
        input="",
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (ended.returncode, ended.stdout) == (1, "")
    return ended.stderr


def test_a_kind_that_is_named_and_missing_is_an_error(bin_dir, no_gpu):
    env, words = no_gpu
    assert words in refusal(bin_dir, "cuda", env)


@pytest.mark.parametrize("device", ["cuda:2", "cuda:0,cuda:2", "cpu,cuda:4000000000"])
def test_so_is_a_number(bin_dir, stand_in, device):
    assert "the last is cuda:1" in refusal(bin_dir, device, stand_in)


def test_a_session_gets_the_device_that_it_names_or_an_error(rig):
    assert [device_of_new_session(rig, wish) for wish in ["cuda:1", "cpu"]] == ["cuda:1", "cpu"]
    for wish in ["cuda:2", "vulkan", "cud", "cuda:"]:
        with refused(Code.INVALID_ARGUMENT, f'no device "{wish}": the daemon has cuda:0, cuda:1'):
            device_of_new_session(rig, wish)


def test_other_sessions_go_to_the_least_loaded(start_rig):
    rig = start_rig("--device-memory", "8MiB")
    assert [device_of_new_session(rig) for _ in range(4)] == ["cuda:0", "cuda:1"] * 2
    with rig.open("cuda:0") as heavy:
        heavy.upload(np.zeros(2 * MIB, np.uint8))
        assert {device_of_new_session(rig, wish) for wish in ["", "cuda"]} == {"cuda:1"}
        assert rig.client.OpenSession(pb.OpenSessionRequest(device="auto")).auto_gpu == "cuda:1"
        series, _ = scrape(rig.daemon)
        assert series['tensord_used_bytes{device="cuda:0"}'] == 2 * MIB
        assert series['tensord_memory_limit_bytes{device="cuda:1"}'] == 8 * MIB
    assert device_of_new_session(rig) == "cuda:0"


def test_products_work_without_cublaslt(start_rig, stand_in, tmp_path):
    rig = start_rig("--device", "cuda:0", env=without("libcublasLt.so.13", stand_in, tmp_path))
    assert "without cuBLASLt" in info(rig).devices[0].description
    assert "multiplies matrices without cuBLASLt" in rig.daemon.log()
    a = np.arange(70 * 50, dtype=np.float32).reshape(70, 50) % 7
    session = rig.open()
    np.testing.assert_array_equal(session.get(session.op("matmul", a, a.T.copy())), a @ a.T)
    assert rig.client.stats()["library_products"] == 0
    assert_works(session)
