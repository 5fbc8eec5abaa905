"""Tenants and tokens in the daemon's config file."""

import json
import os
import stat
import subprocess

import pytest
from daemon.helpers import assert_works
from daemon.wire import Client, Code, refused

from .conftest import hashed

TOKEN = "9" * 32  # Without quotes it is a number, which the TOML parser would repeat.
HASH = hashed(TOKEN)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[tenants.a]\nmemroy = '1GiB'", 2, '"memroy" is not a setting of a tenant; there are'),
        ("[tenants.a]\n\nlease = '1m'", 3, "before the first table"),
        ("[tenant.a]\nweight = 1", 1, '"tenant" is not a setting'),
        ("[tenants.a.b]\nweight = 1", 1, '"b" is not a setting of a tenant'),
        ("[[tenants]]\nname = 'a'", 1, "[tenants.NAME]"),
        ("[tenants]\nweight = 1", 2, "[tenants.NAME]"),
        ("[tenants.a]\n[tenants.a]", 2, "redefine"),
        ("[tenants.a]\nweight = 0", 2, "from 1 to 1000"),
        ("[tenants.a]\nweight = 1.5", 2, "a whole number"),
        ("[tenants.a]\nweight = true", 2, "a whole number"),
        ("[tenants.a]\nmemory = 16", 2, "512MiB"),
        ("[tenants.a]\ndisk = ['1GiB']", 2, "with its unit"),
        ("[tenants.a]\ntokens = [1]", 2, "a list of quoted strings"),
        ("state-dir = true", 1, "a quoted string"),
        ("plaintext = 1", 1, "true or false"),
        ("tls-client-ca = ''", 1, "a PEM file"),
        ("listen = 'nowhere'", 1, "HOST:PORT"),  # Even though a variable overrides it.
        *[
            (f"\n[tenants.{json.dumps(name)}]", 2, "cannot name a tenant")
            for name in ["", "Alice", "../a", "a b", "-a", "é", 'a"}', "\x1b[2J\n", "a" * 64]
        ],
        (f"[tenants.a]\ntoken = '{TOKEN}'", 2, "there are tokens"),
        (f"[tenants.a]\ntokens = ['{hashed('x')}', '{TOKEN}']", 2, "item 2 is not"),
        (f"[tenants.a]\ntokens = ['sha256:{TOKEN}']", 2, "64 hexadecimal digits"),
        (f"[tenants.a]\ntokens = [{TOKEN}]", 2, "parsing"),
        (f"[tenants.a]\ntokens = ['{hashed('')}']", 2, "no text"),
        (f"admin-tokens = ['{TOKEN}']", 1, "never the tokens themselves"),
        (f"token = '{HASH}'", 1, "admin-tokens"),
        (f"[tenants.a]\ntokens = ['{HASH}']\n[tenants.b]\ntokens = ['{HASH}']", 4, "bad.toml:2"),
        (f"admin-tokens = ['{HASH}']\n[tenants.a]\ntokens = ['{HASH.upper()}']", 3, "twice"),
        (f"token = '{TOKEN}'\n[tenants.a]\ntokens = ['{HASH}']", 3, "bad.toml:1: token"),
        ("".join(f"[tenants.t{i}]\n" for i in range(1025)), 1, "the limit is 1024"),
    ],
    ids=lambda value: str(value)[:32],
)
def test_a_bad_file_is_refused_with_its_line_and_no_token(complaint, tmp_path, text, line, words):
    (tmp_path / "bad.toml").write_text(text)
    said = complaint("--config", "bad.toml")
    assert said.startswith(f"tensord: bad.toml:{line}: ") and words in said
    assert said[:-1].isprintable() and TOKEN[:12] not in said


def test_a_pipe_is_no_config_file(complaint, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "pipe" in complaint("--config", "pipe")


def test_a_file_as_people_type_it(start_daemon, tmp_path):
    a, b, c, admin = map(hashed, ["a", "b", "c", "admin"])
    text = f"""\ufeffadmin_tokens = "{admin}"
        tenants.{"c" * 63} = {{ tokens = ["{c}"], weight = "2", memory = 1_000_000 }}
        [ tenants . "team-1_a" ]  # Ünsere
        tokens = [
            " {a.upper()} ",  # A laptop
            '{b}',
        ]
        [tenants.locked]
        tokens = []"""
    (tmp_path / "typed.toml").write_bytes(text.replace("\n", "\r\n").encode())
    daemon = start_daemon("--config", tmp_path / "typed.toml")
    for token, sessions in [("a", 1), ("b", 2), ("c", 1), ("admin", 4)]:
        with Client(daemon, [("authorization", f"Bearer {token}")]) as client:
            assert_works(client.open())
            assert client.stats()["sessions"] == sessions


def test_tensorctl_makes_tokens_that_the_daemon_takes(bin_dir, start_daemon, tmp_path):
    def make(*words):
        command = [bin_dir / "tensorctl", "token", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=30)

    _, printed, _, _, printed_line = make().stdout.splitlines()
    file = tmp_path / "token"
    filed_line = make("--out", file).stdout
    again = make("--out", file)
    assert again.returncode == 2 and "exists" in again.stderr and again.stdout == ""
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    made = json.loads(make("--json").stdout)
    assert made["hash"] == hashed(made["token"])

    (tmp_path / "made.toml").write_text(f"[tenants.a]\n{printed_line}\n[tenants.b]\n{filed_line}")
    daemon = start_daemon("--config", tmp_path / "made.toml")
    for token in printed, file.read_text().strip():
        with Client(daemon, [("authorization", f"Bearer {token}")]) as client:
            assert_works(client.open())


def test_custom_kernels_allow_no_second_tenant(start_shared, complaint, tmp_path):
    (tmp_path / "two.toml").write_text("custom-kernels = true\n[tenants.alice]")
    assert "no tenant but default, and there is alice" in complaint("--config", "two.toml")

    shared = start_shared(env={"TENSORD_CUSTOM_KERNELS": "true"})
    shared.write_config(alice={})
    assert "no tenant but default" in shared.reload()
    with refused(Code.UNAUTHENTICATED):
        shared.client("alice").open()
