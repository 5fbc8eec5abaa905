"""From an empty directory to a tenant that computes over TLS."""

import json
import os
import signal
import socket
import ssl
import stat
import tomllib

import pytest
from daemon import helpers
from daemon.helpers import Stream, record_products, wait_until_running
from daemon.wire import Client, wait_until

import tensord

from .helpers import run


def test_a_second_tenant_computes_over_tls(site, start_node):
    daemon = start_node()
    admin = {**os.environ, "TENSORD_CLIENT_CONFIG": str(site / "client.toml")}
    client_config = site / "client.toml"
    client_config.write_text(client_config.read_text().replace("127.0.0.1:7447", daemon.address))
    assert run("tensorctl", "health", env=admin) == "serving\n"

    line = run("tensorctl", "token", "--out", "alice.token")
    with (site / "tensord.toml").open("a") as config:
        config.write(f"[tenants.alice]\n{line}")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in daemon.log())
    with tensord.connect(daemon.address, ca=site / "ca.pem", token_file="alice.token"):
        assert int(tensord.sum(tensord.arange(4))) == 6
        assert "alice" in run("tensorctl", "sessions", env=admin)
    with pytest.raises(tensord.UnavailableError):
        tensord.connect(daemon.address, token_file="alice.token")


def test_health_needs_no_token_and_fails_when_no_work_is_taken(start_daemon):
    daemon = start_daemon()
    health = "tensorctl", "health", "--address", daemon.address
    assert json.loads(run(*health, "--json")) == {"serving": True}
    with Client(daemon) as client:
        session = client.open()
        with Stream(session) as stream:
            stream.submit(session.batch(sequence=2, keep=record_products(session, 5000)[-1:]))
            wait_until_running(session)
            daemon.process.terminate()
            wait_until(lambda: helpers.health(client) == helpers.NOT_SERVING)
            assert "is stopping" in run(*health, status=3)
            daemon.process.kill()
            daemon.process.wait()
    assert "cannot reach" in run(*health, status=3)


def test_only_the_secrets_are_private_and_no_port_faces_the_world(site):
    private = {path.name for path in site.iterdir() if not path.stat().st_mode & stat.S_IROTH}
    assert private >= {"key.pem", "admin.token"}
    assert [path.name for path in site.iterdir() if "PRIVATE" in path.read_text()] == ["key.pem"]
    config = (site / "tensord.toml").read_text()
    assert (site / "admin.token").read_text().strip() not in config
    assert tomllib.loads(config)["listen"] == "127.0.0.1:7447"


def test_the_certificate_is_for_the_hosts_named_and_any_directory_will_do(start_daemon, tmp_path):
    site = tmp_path / 'a "b" \\ ü'
    run("tensorctl", "init", site, "--host", "*.gpu.example", "--host", "2001:db8::1")
    assert tomllib.loads((site / "tensord.toml").read_text())["listen"] == "0.0.0.0:7447"
    port = int(start_daemon("--config", site / "tensord.toml").address.rpartition(":")[2])
    context = ssl.create_default_context(cafile=site / "ca.pem")
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2"])

    def greet(name):
        with socket.create_connection(("127.0.0.1", port), 30) as plain:
            context.wrap_socket(plain, server_hostname=name).close()

    for name in "one.gpu.example", "2001:db8::1", "localhost":
        greet(name)
    with pytest.raises(ssl.SSLCertVerificationError):
        greet("gpu.example")


@pytest.mark.parametrize("host", ["", "gpu:7447", "a,DNS:b", "https://gpu", "two words", "*.gpu"])
def test_a_bad_host_is_named_and_nothing_is_written(tmp_path, host):
    assert f'"{host}"' in run("tensorctl", "init", "site", "--host", host, status=2)
    assert not (tmp_path / "site").exists()


def test_no_file_is_replaced_and_none_is_left_behind(tmp_path):
    (tmp_path / "tensord.toml").write_text("mine")
    assert "tensord.toml" in run("tensorctl", "init", ".", status=2)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"tensord.toml": "mine"}
