"""Addresses, tokens, TLS and private daemons."""

import socket
import subprocess

import psutil
import pytest
from client_helpers import run_python

import tensord
from tensord._credentials import Credentials
from tensord._endpoint import Endpoint


@pytest.fixture
def closed_address():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def works(*address, **options):
    with tensord.connect(*address, **options):
        return float(tensord.ones(1) + 1) == 2


def is_short(raised):
    text = str(raised.value)
    return len(text) < 300 and "\n" not in text and raised.value.__cause__ is None


def test_with_no_call_the_environment_names_the_daemon(daemon):
    done = run_python("print(float(tensord.sum(tensord.ones(3))))", daemon.env)
    assert (done.stdout, done.stderr) == ("3.0\n", "")


def test_a_token_is_found_by_argument_then_environment_then_file(
    start_daemon, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    daemon = start_daemon(env={"TENSORD_TOKEN": None})
    assert works(daemon.address)
    assert works(f" {daemon.address.replace('127.0.0.1', 'LocalHost')}\n")

    monkeypatch.setenv("TENSORD_TOKEN", "wrong-token")
    with pytest.raises(tensord.AuthenticationError, match="refused the token in TENSORD_TOKEN"):
        tensord.connect(daemon.address)
    (token_file,) = tmp_path.rglob("*.token")
    assert works(daemon.address, token=token_file.read_text() + "\r\n")


def test_a_token_file_serves_its_own_daemon_alone(start_daemon, daemon):
    other = start_daemon(env={"TENSORD_TOKEN": None})
    assert works(other.address)
    with pytest.raises(tensord.AuthenticationError, match="needs a token"):
        tensord.connect(daemon.address)


@pytest.mark.parametrize("token", ["wrong-token", "wrong\ntoken", "wrong-tökén"])
def test_a_wrong_token_is_one_short_error_that_does_not_repeat_it(daemon, token):
    with pytest.raises(tensord.AuthenticationError) as raised:
        tensord.connect(daemon.address, token=token)
    assert is_short(raised)
    assert "wrong" not in str(raised.value)


def test_a_daemon_that_is_down_is_one_short_error(closed_address):
    with pytest.raises(tensord.UnavailableError, match=f"{closed_address}.*running") as raised:
        tensord.connect(closed_address)
    assert is_short(raised)


@pytest.mark.long
def test_a_peer_that_never_answers_is_no_hang():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(tensord.UnavailableError):
        tensord.connect(f"127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize(
    "address", ["http://127.0.0.1:1", "127.0.0.1:0", "127.0.0.1:65536", "::1:1", ":1", "7447"]
)
def test_a_malformed_address_is_named(address):
    with pytest.raises(ValueError, match="HOST:PORT"):
        tensord.connect(address)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lease": 0}, "lease"),
        ({"lease": "10m"}, "seconds"),
        ({"lease": 1e9}, "lease"),
        ({"ca": "no-such-file.pem"}, "no-such-file.pem"),
        ({"ca": __file__ + "x", "plaintext": True}, "contradict"),
    ],
)
def test_bad_options_are_named(daemon, options, words):
    with pytest.raises(ValueError, match=words):
        tensord.connect(daemon.address, token=daemon.token, **options)


@pytest.mark.parametrize("address", ["gpu.example:7447", "192.0.2.1", "[2001:db8::1]:1", "0.0.0.0"])
def test_beyond_loopback_tls_is_the_default_and_no_token_file_is_read(address):
    endpoint = Endpoint(address)  # Opens no connection.
    assert Credentials(endpoint, {}, plaintext=True).tls is None
    found = Credentials(endpoint, {})
    assert found.tls is not None and found.token == ""
    assert found.refusal == "needs a token: pass token= or token_file=, or set TENSORD_TOKEN"


def test_loopback_uses_no_proxy(daemon, closed_address):
    proxies = dict.fromkeys(["grpc_proxy", "https_proxy", "http_proxy"], f"http://{closed_address}")
    env = {**daemon.env, **proxies, "no_proxy": "", "no_grpc_proxy": ""}
    assert run_python("print(int(tensord.asarray(4)))", env).stdout == "4\n"


def make_certificate(directory, name):
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    subprocess.run(
        [*command.split(), *names, "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return certificate, key


def test_tls(start_daemon, tmp_path):
    certificate, key = make_certificate(tmp_path, "daemon")
    daemon = start_daemon("--tls-cert", certificate, "--tls-key", key)
    for host in "127.0.0.1", "localhost":
        assert works(daemon.address.replace("127.0.0.1", host), token=daemon.token, ca=certificate)
    for ca in make_certificate(tmp_path, "stranger")[0], None:
        with pytest.raises(tensord.UnavailableError, match="TLS") as raised:
            tensord.connect(daemon.address, token=daemon.token, ca=ca)
        assert is_short(raised)
    with pytest.raises(ValueError, match="no PEM certificate"):
        tensord.connect(daemon.address, ca=key)


def test_a_private_daemon_ends_with_its_session():
    before = set(psutil.Process().children())
    with tensord.local("--host-memory", "8MiB"):
        (child,) = set(psutil.Process().children()) - before
        assert float(tensord.ones(1) + 1) == 2
        with pytest.raises(MemoryError):
            tensord.eval(tensord.random.uniform(size=2**22))
    assert not child.is_running()


def test_a_private_daemon_that_cannot_start_says_why(monkeypatch, tmp_path):
    with pytest.raises(tensord.UnavailableError, match="before it was ready"):
        tensord.local("--no-such-flag")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tensord.UnavailableError, match="PATH"):
        tensord.local()


def test_a_device_in_place_of_the_address_is_not_taken_for_a_host():
    with pytest.raises(ValueError, match="pass it as device="):
        tensord.connect("cuda:1")
