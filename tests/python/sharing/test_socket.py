"""A Unix socket as the listener."""

import socket
import stat
import tempfile
from pathlib import Path

import pytest

from .credentials import issue, try_python, try_tensorctl


@pytest.fixture
def path():
    """pytest's own directories may be too deep for a socket."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory).resolve() / "Daemon.sock"


def test_local_clients_find_the_token_by_any_spelling_of_the_path(start_daemon, path):
    link = path.parent / "link"
    link.symlink_to(path.parent)
    daemon = start_daemon("--listen", f"unix:{link / path.name}", env={"TENSORD_TOKEN": None})
    assert daemon.address == f"unix:{path}"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for attempt in try_python, try_tensorctl:
        for address in daemon.address, f"unix://{link / path.name}":
            assert attempt(address) == "ok"
        assert "cannot reach" in attempt(f"unix:{path}.other")
        assert "107 bytes" in attempt(f"unix:{path}{'x' * 100}")
    assert "refused the token" in try_python(daemon.address, token="wrong")
    daemon.stop()
    assert not path.exists()


def test_a_group_may_be_let_in_and_tls_may_be_used(start_daemon, path, tmp_path):
    ca = issue(tmp_path, "ca")
    cert, key = issue(tmp_path, "server", ca)
    flags = ["--socket-mode", "0660", "--tls-cert", cert, "--tls-key", key]
    daemon = start_daemon("--listen", f"unix:{path}", *flags, env={"TENSORD_TOKEN": None})
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert try_python(daemon.address, ca=ca.cert) == "ok"
    assert try_tensorctl(daemon.address, ca=ca.cert) == "ok"


def test_only_a_dead_socket_is_replaced(start_daemon, complaint, path):
    flags = ["--listen", f"unix:{path}"]
    first = start_daemon(*flags, env={"TENSORD_TOKEN": None})
    assert "another tensord" in complaint(*flags)
    assert try_python(first.address) == "ok"
    first.process.kill()
    first.process.wait()
    assert path.is_socket()
    second = start_daemon(*flags, env={"TENSORD_TOKEN": None})
    assert try_python(second.address) == "ok"
    second.stop()

    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(path))
        other.listen()
        assert "another program" in complaint(*flags)
    path.unlink()
    path.write_text("precious")
    assert "no socket" in complaint(*flags) and path.read_text() == "precious"


def test_a_bad_path_or_mode_is_named(complaint, path):
    for address in "unix:relative", f"unix:{path} x", f"unix:{path}{'x' * 100}", f"unix:{path}/":
        assert "absolute path" in complaint("--listen", address)
    assert "No such file" in complaint("--listen", f"unix:{path}/absent")
    assert "660" in complaint("--listen", f"unix:{path}", "--socket-mode", "777")
    assert "HOST:PORT" in complaint("--metrics-listen", f"unix:{path}")
