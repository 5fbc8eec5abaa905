"""What tensorctl says of a daemon, and how it reaches one."""

import json
import re
import socket
import subprocess

import pytest

from .helpers import BAD_INPUT, COPY, DENIED, DOUBLE_AND_SUM, NO_DAEMON, TIMED_OUT, X


def test_info_ops_and_stats(ctl, daemon):
    info = json.loads(ctl("info", "--json").stdout)
    assert info["address"] == daemon.address
    assert info["limits"]["max_rank"] == 32
    assert info["devices"][-1]["name"] == "cpu"
    assert info["version"] in ctl("--address", daemon.address, "info", TENSORD_ADDRESS="").stdout

    ops = {op["name"]: op for op in json.loads(ctl("--json", "ops").stdout)}
    assert json.loads(ctl("ops", "top_k", "--json").stdout) == ops["top_k"]
    assert ops["sum"]["doc"] in ctl("ops", "sum").stdout
    listing = ctl("ops").stdout
    assert all(op["signature"] in listing for op in ops.values())
    assert '"summ"' in ctl("ops", "summ", status=BAD_INPUT).stderr

    stats = json.loads(ctl("stats", "--json").stdout)
    assert "live_bytes" in stats
    assert stats["devices"]["cpu"].keys() == {"ops", "seconds"}
    shown = ctl("stats").stdout
    assert "kernel_launches" in shown
    assert f"\ncpu       ops {stats['devices']['cpu']['ops']}, time " in shown


@pytest.fixture
def start_on_stand_in(stand_in, start_daemon):
    return lambda *flags, **env: start_daemon(*flags, env={**stand_in, **env})


def test_info_says_why_a_device_was_passed_over(ctl, start_on_stand_in):
    env = start_on_stand_in("--device", "auto", FAKE_CUDA_DEVICES=0).env
    info = json.loads(ctl("info", "--json", **env).stdout)
    assert [(device["name"], device["default"]) for device in info["devices"]] == [("cpu", True)]
    reason = {each["name"]: each["reason"] for each in info["passed_over"]}["cuda"]
    assert re.search(f"passed over cuda +{re.escape(reason)}", ctl("info", **env).stdout)


def test_auto_is_shown_and_used(ctl, run, start_on_stand_in):
    env = start_on_stand_in("--device", "auto").env
    assert json.loads(ctl("info", "--json", **env).stdout)["auto_is_default"]
    assert re.search("default device +auto", ctl("info", **env).stdout)
    ops = [
        {"op": "to_device", "args": ["x"], "device": "cpu", "out": "pinned"},
        {"op": "add", "args": ["x", "pinned"], "out": "y"},
    ]
    ran = json.loads(run(ops, "--in", "x=x.npy", "--json", **env).stdout)
    assert ran["outputs"][0]["values"] == (X + X).tolist()
    assert ran["stats"]["devices"]["cpu"]["ops"] == 1
    assert ran["stats"]["copies_to_gpu"] == 0
    assert ran["stats"]["patterns"]["unknown"]["sessions"] == 1


def test_devices_are_shown_and_chosen(ctl, run, start_on_stand_in, tmp_path):
    flags = ["--device", "cuda", "--device-memory", "64MiB"]
    gpus = start_on_stand_in(*flags, FAKE_CUDA_CONTROL=tmp_path)
    env = gpus.env
    shown = ctl("info", **env).stdout
    assert re.search(r"device cuda:1 \(default\) +.*; 0 B of 64\S* MiB used\ndevice cpu  ", shown)

    for device in ["cuda:1", "cpu"]:
        plan = run(DOUBLE_AND_SUM, "--in", "x=x.npy", "--device", device, command="explain", **env)
        assert set(re.findall(r"cuda:\d|cpu", plan.stdout)) == {device}
    assert "cuda:0" in run(COPY, "--in", "x=x.npy", "--device", "tpu", status=1, **env).stderr

    move = [{"op": "to_device", "args": ["x"], "device": "cuda:1", "out": "y"}]
    words = ["--in", "x=x.npy", "--device", "cuda:0", "--json"]
    moved = json.loads(run(move, *words, **env).stdout)
    assert moved["outputs"][0]["values"] == X.tolist()
    assert moved["stats"]["bytes_between_devices"] == X.nbytes

    (tmp_path / "fatal").touch()
    lost = json.loads(run(move, *words, status=NO_DAEMON, **env).stdout)
    assert lost["error"]["code"] == "DATA_LOSS"
    assert gpus.process.wait(30) == 1


def test_the_config_file_is_obeyed(ctl, run, daemon, tmp_path):
    config = tmp_path / "client.toml"
    env = {"TENSORD_CLIENT_CONFIG": str(config), "TENSORD_ADDRESS": ""}
    assert str(config) in ctl("info", status=BAD_INPUT, **env).stderr

    config.write_text(f"address = '{daemon.address}'\ndevice = 'tpu'\ndtype = 'float64'\n")
    ops = [{"op": "add", "args": [0.1, 0.2], "out": "y"}]
    assert 'client.toml", key "device"' in run(ops, status=BAD_INPUT, **env).stderr
    assert run(ops, "--device", "cpu", **env).stdout == f"y: float64[]\n{0.1 + 0.2}\n"


def test_exit_codes_tell_failures_apart(ctl, start_daemon):
    assert "TENSORD_TOKEN" in ctl("info", status=DENIED, TENSORD_TOKEN="wrong").stderr
    stopped = start_daemon()
    stopped.stop()
    down = ctl("stats", "--json", "--address", stopped.address, status=NO_DAEMON)
    assert stopped.address in down.stderr
    assert json.loads(down.stdout)["error"]["code"] == "UNAVAILABLE"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        ctl("info", "--address", address, "--timeout", "0.1", status=TIMED_OUT)
    for words in [[], ["frobnicate"], ["run"], ["info", "--address", "x"], ["info", "--timeout=0"]]:
        ctl(*words, status=BAD_INPUT)


def test_tls_needs_the_daemons_certificate(ctl, start_daemon):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    for name in ["ours", "other"]:
        files = f"-keyout {name}.key -out {name}.pem"
        subprocess.run(
            f"openssl {request} {names} {files}".split(), check=True, capture_output=True
        )
    secure = start_daemon("--tls-cert", "ours.pem", "--tls-key", "ours.key")
    ctl("info", "--ca", "ours.pem", **secure.env)
    by_name = secure.address.replace("127.0.0.1", "localhost")
    ctl("info", "--ca", "ours.pem", "--address", by_name, **secure.env)
    ctl("info", "--ca", "other.pem", status=NO_DAEMON, **secure.env)
    assert "without TLS" in ctl("info", status=NO_DAEMON, **secure.env).stderr
