"""Which Vulkan devices a daemon opens, and what it says of the others."""

import numpy as np
import pytest
from daemon.helpers import assert_works, scrape

import tensord

# On a machine that has a real one too.
NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}


def names(rig):
    return " ".join(device.name for device in rig.info.devices)


def reasons(rig):
    return {passed.name: passed.reason for passed in rig.info.passed_over}


@pytest.mark.parametrize(
    ("wish", "drivers", "opened"),
    [
        ("auto", "software", "cpu"),
        ("auto", "integrated", "vulkan:0 cpu"),
        ("auto", "software,discrete,integrated", "vulkan:0 cpu"),
        ("auto", "discrete,software,discrete", "vulkan:0 vulkan:1 cpu"),
        ("vulkan", "software", "vulkan:0 cpu"),
        ("vulkan", "software,integrated", "vulkan:0 cpu"),
        ("vulkan:1", "software,discrete", "vulkan:1 cpu"),
    ],
)
def test_the_best_grade_is_taken_and_software_only_by_name(start_rig, wish, drivers, opened):
    rig = start_rig("--device", wish, disguise=drivers, drivers=drivers.count(",") + 1, env=NO_CUDA)
    assert names(rig) == opened
    in_software = ["software" in device.description for device in rig.info.devices]
    assert any(in_software) == ((wish, drivers) == ("vulkan", "software") or wish == "vulkan:1")
    with rig.client.open() as session:
        is_automatic = wish == "auto" and opened != "cpu"
        assert session.device == ("auto" if is_automatic else opened.split()[0])
        assert_works(session)


def test_what_is_passed_over_has_a_reason(start_rig):
    rig = start_rig("--device", "auto", disguise="discrete,integrated", drivers=3, env=NO_CUDA)
    assert "a lesser GPU" in reasons(rig)["vulkan:1"]
    assert reasons(rig)["vulkan:2"] == "a software driver, which takes --device vulkan:2"


def test_a_card_with_two_drivers_is_opened_once(start_rig):
    assert names(start_rig(disguise="discrete,discrete,one-card", drivers=2)) == "vulkan:0 cpu"


def test_a_gpu_that_promises_nothing_of_subnormals_is_not_trusted_with_them(start_rig):
    assert "subnormals by integers" in start_rig(disguise="discrete").info.devices[0].description


def test_auto_prefers_cuda(start_rig, stand_in):
    assert names(start_rig("--device", "auto", disguise="discrete", env=stand_in)) == (
        "cuda:0 cuda:1 cpu"
    )


def test_with_no_driver_or_no_loader_auto_takes_the_cpu(start_rig, tmp_path):
    rig = start_rig("--device", "auto", drivers=0, env=NO_CUDA)
    assert (names(rig), reasons(rig)["vulkan"]) == ("cpu", "no Vulkan driver is installed")
    (tmp_path / "libvulkan.so.1").write_text("not a library")
    rig = start_rig("--device", "auto", env=NO_CUDA | {"LD_LIBRARY_PATH": tmp_path})
    assert names(rig) == "cpu"
    assert "there is no Vulkan loader" in reasons(rig)["vulkan"]


def test_a_named_device_that_cannot_serve_stops_the_daemon(complaint, lavapipe):
    env = {name: str(value) for name, value in lavapipe.items()}
    assert "lacks bufferDeviceAddress" in complaint(
        "--device", "vulkan", **env, DISGUISE="no-addresses"
    )
    assert "the last is vulkan:0" in complaint("--device", "vulkan:1", **env)


def test_its_memory_is_in_the_metrics_and_counts_against_a_limit(start_rig):
    rig = start_rig("--device-memory", "64MiB")
    assert rig.info.devices[0].memory_limit_bytes == 64 << 20
    with rig.connect():
        x = tensord.asarray(np.zeros(1 << 20, np.uint8))
        tensord.eval(x)
        assert scrape(rig.daemon)[0]['tensord_used_bytes{device="vulkan:0"}'] == 1 << 20


def test_a_second_daemon_finds_its_pipelines_on_disk(start_rig, tmp_path):
    def disk_hits():
        rig = start_rig("--kernel-cache", tmp_path / "kernels")
        at_start = rig.client.stats()["disk_cache_hits"]
        with rig.client.open() as session:
            assert_works(session)
        return rig.client.stats()["disk_cache_hits"] - at_start

    assert [disk_hits(), disk_hits()] == [0, 1]
    for entry in (tmp_path / "kernels").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [disk_hits(), disk_hits()] == [0, 1]


def test_a_custom_kernel_is_refused(start_rig):
    with start_rig("--custom-kernels").client.open() as session:
        options = {"shape": [1], "grid": [1], "block": [1], "source": "__global__ void f() {}"}
        signature = "f(int64[]) -> int32[]"
        result = session.op("custom_kernel", np.arange(3), signature=signature, **options)
        assert "needs a CUDA device, but is on vulkan:0" in session.error(result).message
