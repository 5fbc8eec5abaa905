"""TLS and mutual TLS, and where both SDKs find their credentials."""

import shutil
from types import SimpleNamespace

import pytest

import tensord as td

from .credentials import issue, openssl, try_python, try_tensorctl

UNTRUSTED = "trust the other's certificate"
both_sdks = pytest.mark.parametrize("attempt", [try_python, try_tensorctl])


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Two authorities, and a server and a client of each."""
    directory, sides = tmp_path_factory.mktemp("pki"), {}
    for side in "ours", "theirs":
        ca = issue(directory, side)
        server, client = (issue(directory, f"{side}-{role}", ca) for role in ("server", "client"))
        sides[side] = SimpleNamespace(ca=ca.cert, issuer=ca, server=server, client=client)
    return SimpleNamespace(**sides)


def serving(side):
    return [
        "--tls-cert",
        side.server.cert,
        "--tls-key",
        side.server.key,
        "--tls-client-ca",
        side.ca,
    ]


@pytest.fixture(scope="module")
def mutual(launch, pki):
    with launch(*serving(pki.ours)) as daemon:
        yield daemon


@pytest.fixture
def files(mutual, pki, tmp_path):
    """All that a client of `mutual` needs, by argument. The token is as Windows saves it."""
    (tmp_path / "token").write_bytes(f"\ufeff{mutual.token}\r\n".encode())
    return {"token_file": tmp_path / "token", "ca": pki.ours.ca, **pki.ours.client.as_client()}


@both_sdks
def test_mutual_tls_needs_both_certificates_and_the_token(mutual, pki, files, attempt):
    assert attempt(mutual.address, **files) == "ok"
    for change, words in [
        ({"client_cert": None, "client_key": None}, UNTRUSTED),
        (pki.theirs.client.as_client(), UNTRUSTED),
        ({"ca": pki.theirs.ca}, UNTRUSTED),
        ({"token_file": None}, "needs a token"),
    ]:
        assert words in attempt(mutual.address, **files | change)
    assert "without TLS" in attempt(mutual.address, token_file=files["token_file"])


@both_sdks
def test_an_argument_beats_the_environment_which_beats_the_file(
    mutual, files, attempt, monkeypatch, tmp_path
):
    config = tmp_path / "client.toml"
    monkeypatch.setenv("TENSORD_CLIENT_CONFIG", str(config))
    monkeypatch.setenv("HOME", str(tmp_path))
    lines = [f"address = '{mutual.address}'"]
    for start, (name, path) in zip(["", "~/", "./", f"{tmp_path}/"], files.items(), strict=True):
        shutil.copy(path, tmp_path / f"my {name}")
        lines.append(f"{name.replace('_', '-')} = '{start}my {name}'")
    config.write_text("\n".join(lines))
    assert attempt() == "ok"

    for name, path in files.items():
        monkeypatch.setenv(f"TENSORD_{name.upper()}", "absent")
        assert "absent" in attempt()
        assert attempt(**{name: path}) == "ok"
        monkeypatch.setenv(f"TENSORD_{name.upper()}", str(path))
    config.write_text("")
    assert attempt(mutual.address) == "ok"

    monkeypatch.setenv("TENSORD_TOKEN", "wrong")
    assert "refused the token" in attempt(mutual.address)
    assert attempt(mutual.address, token_file=files["token_file"]) == "ok"


@both_sdks
def test_the_files_credentials_go_only_to_the_daemon_that_it_names(
    mutual, daemon, pki, attempt, monkeypatch, tmp_path
):
    (tmp_path / "token").write_text(daemon.token)
    config = tmp_path / "client.toml"
    monkeypatch.setenv("TENSORD_CLIENT_CONFIG", str(config))
    config.write_text(f"address = '{mutual.address}'\ntoken-file = 'token'\nca = '{pki.ours.ca}'")
    assert "needs a token" in attempt(daemon.address)
    config.write_text(f"token-file = 'token'\nca = '{pki.ours.ca}'")
    assert attempt(daemon.address, plaintext=True) == "ok"


def test_a_private_daemon_needs_none_of_them(files, monkeypatch):
    for name, path in files.items():
        monkeypatch.setenv(f"TENSORD_{name.upper()}", str(path))
    with td.local():
        assert int(td.sum(td.arange(4))) == 6


@both_sdks
def test_bad_credentials_are_named_and_not_shown(mutual, pki, files, attempt, tmp_path):
    empty, lines, locked = (tmp_path / name for name in ("empty", "lines", "locked"))
    empty.write_text("\n")
    lines.write_text("secret\nsecret")
    openssl("pkey -aes128 -passout pass:word -in", files["client_key"], "-out", locked)
    for change, words in [
        ({"token_file": empty}, "empty"),
        ({"token_file": lines}, "one line"),
        ({"token_file": tmp_path}, str(tmp_path)),
        ({"client_key": None}, "go together"),
        ({"client_cert": files["client_key"]}, "PEM certificate"),
        ({"client_key": pki.theirs.client.key}, "does not hold the key"),
        ({"client_key": locked}, "passphrase"),
        ({"plaintext": True}, "plaintext"),
    ]:
        said = attempt(mutual.address, **files | change)
        assert words in said and "secret" not in said


def test_the_daemon_says_what_is_wrong_with_its_certificates(complaint, pki, tmp_path):
    ours = pki.ours
    cut, locked, expired = (tmp_path / name for name in ("cut", "locked", "expired"))
    cut.write_text(ours.ca.read_text() + pki.theirs.ca.read_text()[:200])
    openssl("pkey -aes128 -passout pass:word -in", ours.server.key, "-out", locked)
    openssl("x509 -days 0 -in", ours.server.cert, "-signkey", ours.server.key, "-out", expired)
    weak = issue(tmp_path, "weak", ours.issuer, key="rsa:512")
    for flag, path, words in [
        ("tls-cert", "absent", "missing"),
        ("tls-cert", ours.server.key, "no PEM certificate"),
        ("tls-cert", expired, "expired"),
        ("tls-cert", weak.cert, "too weak"),
        ("tls-key", locked, "passphrase"),
        ("tls-key", ours.client.key, "not the key"),
        ("tls-client-ca", cut, "cut short"),
        ("tls-client-ca", "absent", "missing"),
    ]:
        said = complaint(*serving(ours), f"--{flag}", path)
        assert f"{flag}: {path} " in said and words in said
    assert "--tls-cert" in complaint("--tls-client-ca", ours.ca)


def test_a_reload_replaces_the_certificates_all_at_once_or_not_at_all(start_shared, pki, tmp_path):
    def install(cert, key, ca):
        for name, path in {"cert": cert, "key": key, "client-ca": ca}.items():
            (tmp_path / name).write_bytes(
                b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
            )

    def attempt(trusting, showing):
        options = {"ca": trusting.ca, **showing.client.as_client()}
        return try_python(shared.address, token=shared.token, **options)

    ours, theirs = pki.ours, pki.theirs
    install(*ours.server, ours.ca)
    flags = [f"--tls-{name}={tmp_path / name}" for name in ("cert", "key", "client-ca")]
    shared = start_shared(*flags, alice={})
    earlier = shared.connect("alice", ca=ours.ca, **ours.client.as_client())
    x = td.arange(5, session=earlier)

    install(theirs.server.cert, ours.server.key, theirs.ca)
    shared.write_config()
    assert "not the key" in shared.reload()
    assert attempt(ours, ours) == "ok" and int(td.sum(x)) == 10

    install(*theirs.server, theirs.ca)
    shared.write_config(alice={})
    assert "not reloaded" not in shared.reload()
    assert attempt(theirs, theirs) == "ok"
    assert UNTRUSTED in attempt(ours, theirs) and UNTRUSTED in attempt(theirs, ours)
    assert int(td.sum(x)) == 10
