"""Flags, the environment and the file; and the ways in which a daemon declines to start."""

import os

import pytest

from .wire import MIB, pb


def settings_of(client):
    info = client.GetInfo(pb.GetInfoRequest())
    return info.default_lease_ms, info.devices[0].memory_limit_bytes, info.limits.max_sessions


def test_a_flag_beats_the_environment_which_beats_the_file(start_client, tmp_path):
    file = tmp_path / "tensord.toml"
    file.write_text('lease = "1m"\nhost-memory = "1MiB"\nmax_sessions = 1\n')
    env = {"TENSORD_LEASE": "2m", "TENSORD_HOST_MEMORY": "2MiB"}
    client = start_client("--config", file, "--lease", "3m", env=env)
    assert settings_of(client) == (180_000, 2 * MIB, 1)
    assert settings_of(start_client(env={"TENSORD_CONFIG": file})) == (60_000, MIB, 1)


def test_the_defaults(client):
    lease_ms, memory, _ = settings_of(client)
    assert lease_ms == 600_000
    assert 0 < memory <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 0.75


@pytest.mark.parametrize(
    ("text", "size"),
    [("1.5GiB", 1536 * MIB), ("64 mib", 64 * MIB), ("2GB", 2 * 10**9), ("1048576", MIB)],
)
def test_sizes(start_client, text, size):
    assert settings_of(start_client("--host-memory", text))[1] == size


def test_a_file_as_windows_saves_it(start_client, tmp_path):
    file = tmp_path / "tensord.toml"
    file.write_bytes('\ufeff# Für uns\r\nlease = "1h30m"  \r\n\r\nmax-sessions = 7'.encode())
    assert settings_of(start_client("--config", file))[::2] == (5_400_000, 7)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("placement-costs", "gpu-lunch=3us", "gpu-launch=3.00us"),
        ("placement-costs", "gpu-launch=3", "gpu-launch to be a time"),
        ("placement-costs", "bus-bandwidth=nan", "bus-bandwidth to be an amount"),
        ("host-memory", "64", "512MiB"),
        ("host-memory", "64M", "512MiB"),
        ("host-memory", "1,5GiB", "1.5GiB"),
        ("host-memory", "nan", "512MiB"),
        ("lease", "10", "10m"),
        ("lease", "25h", "24h"),
        ("threads", "0", "from 1"),
        ("threads", "two", "whole number"),
        ("device", "gpu", "cuda"),
        ("metrics-listen", "9447", "HOST:PORT"),
        ("metrics-listen", "127.0.0.1:65536", "HOST:PORT"),
        ("log-level", "loud", "warn"),
    ],
)
def test_a_bad_value_is_named_with_its_origin_and_what_would_work(
    complaint, tmp_path, name, text, words
):
    variable = f"TENSORD_{name.upper().replace('-', '_')}"
    (tmp_path / "bad.toml").write_text(f'# Settings\n{name} = "{text}"\n')
    for origin, said in [
        (f"--{name}", complaint(f"--{name}", text)),
        (variable, complaint(**{variable: text})),
        (f"bad.toml:2: {name}", complaint("--config", "bad.toml", **{variable: ""})),
    ]:
        assert origin in said and f'"{text}"' in said and words in said
        assert said.count("\n") == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("threads = 1\nlease = 10m", "bad.toml:2: "),
        ("thread = 1", 'bad.toml:1: "thread" is not a setting'),
        ("[tensord]\nthreads = 1", '"tensord" is not a setting'),
        ("threads = 1.5", "whole number"),
        ("max-sessions = 1\nmax_sessions = 2", "twice"),
        ('"\\u001b[2J" = 1', "\\x1b"),
    ],
)
def test_a_bad_file_is_named_with_its_line(complaint, tmp_path, text, words):
    (tmp_path / "bad.toml").write_text(text)
    assert words in complaint("--config", "bad.toml")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--config", "missing.toml"], "missing.toml"),
        (["--config", "."], "directory"),
        (["--no-such-flag"], "--no-such-flag"),
        (["--token", "secret"], "--token"),
        (["--tls-cert", "cert.pem"], "--tls-key"),
        (["--tls-cert", "cert.pem", "--tls-key", "key.pem"], "cert.pem"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_it_says_why_it_does_not_start(complaint, flags, words):
    assert words in complaint(*flags)


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "192.0.2.1:0"])
def test_a_public_address_needs_tls_or_plaintext_said_outright(complaint, address):
    # With --list-ops, a daemon that wrongly took the address would still not listen on it.
    said = complaint("--listen", address, "--list-ops")
    assert address in said and "--tls-cert" in said and "--plaintext" in said


def test_a_bad_token_is_not_repeated(complaint):
    said = complaint(TENSORD_TOKEN="my secret")
    assert "TENSORD_TOKEN" in said and "secret" not in said


def test_a_busy_port_is_an_error(complaint, daemon):
    for flag, address in [
        ("--listen", daemon.address),
        ("--metrics-listen", daemon.metrics_address),
    ]:
        said = complaint(flag, address)
        assert address in said and "busy" in said
