"""The token and the certificates for a daemon."""

import os
import socket
import ssl
from collections.abc import Mapping
from pathlib import Path

import grpc

from ._endpoint import Endpoint
from ._errors import AuthenticationError, InvalidTypeError, InvalidValueError

# As the config file calls them.
FILES = ("token-file", "ca", "client-cert", "client-key")

_HOW = "pass token= or token_file=, or set TENSORD_TOKEN"


class Credentials:
    """An argument beats the environment, which beats the config file. `files` are the arguments."""

    def __init__(
        self,
        endpoint: Endpoint,
        config: Mapping[str, str],
        token: str | None = None,
        plaintext: bool = False,
        **files: str | os.PathLike[str] | None,
    ) -> None:
        self._given = {name.replace("_", "-"): path for name, path in files.items() if path}
        for name, path in self._given.items():
            if not isinstance(path, str | os.PathLike):
                raise InvalidTypeError(f"{name} must be a path, not {type(path).__name__}")
        # The file's credentials are for the daemon that it names.
        is_another = "address" in config and Endpoint(config["address"]).address != endpoint.address
        self._config = {} if is_another else config
        if plaintext and self._given.keys() - {"token-file"}:
            raise InvalidValueError("plaintext=True and certificates contradict each other")
        self.tls = None if plaintext else self._find_certificates(endpoint)
        # It is empty if there is none. The other is what to say if the daemon refuses it.
        self.token, self.refusal = self._find_token(endpoint, token)

    def _choose(self, name: str) -> str | None:
        variable = "TENSORD_" + name.upper().replace("-", "_")
        path = self._given.get(name) or os.environ.get(variable) or self._config.get(name)
        return None if path is None else os.fspath(path)

    def _find_token(self, endpoint: Endpoint, token: str | None) -> tuple[str, str]:
        if token is not None and not isinstance(token, str):
            raise InvalidTypeError(f"the token must be a str, not {type(token).__name__}")
        if token and "token-file" in self._given:
            raise InvalidValueError("token= and token_file= contradict each other; pass one")
        if token:
            source = "that was passed to connect"
        elif "token-file" not in self._given and (token := os.environ.get("TENSORD_TOKEN")):
            source = "in TENSORD_TOKEN"
        elif named := self._choose("token-file"):
            token, source = _read("token", named).decode("utf-8-sig", "replace"), f"in {named}"
            if not token.strip():
                raise InvalidValueError(f"the token file {named!r} is empty")
        elif not endpoint.is_local:
            return "", f"needs a token: {_HOW}"
        else:
            state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
            path = Path(state, "tensord", socket.gethostname(), f"{endpoint.address}.token")
            try:
                token, source = path.read_text("latin-1"), f"in {path}"
            except OSError as error:
                return "", f"needs a token: {_HOW} ({path}: {error.strerror})"
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise AuthenticationError(f"the token {source} is not one line of printable ASCII")
        return token, f"refused the token {source}; ask its operator for one"

    def _find_certificates(self, endpoint: Endpoint) -> grpc.ChannelCredentials | None:
        ca, certificate, key = map(self._choose, ("ca", "client-cert", "client-key"))
        roots = _read_certificates("CA", ca) if ca else None
        if not (certificate or key):
            return grpc.ssl_channel_credentials(roots) if ca or not endpoint.is_local else None
        if not (certificate and key):
            raise InvalidValueError("a client certificate and its key go together")
        chain = _read_certificates("client certificate", certificate)
        secret = _read("client key", key)
        try:  # gRPC would only log it, and report a daemon that cannot be reached.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, key, password="")
        except ssl.SSLError:
            raise InvalidValueError(
                f"{key!r} does not hold the key of {certificate!r}, in PEM with no passphrase"
            ) from None
        return grpc.ssl_channel_credentials(roots, secret, chain)


def _read(kind: str, path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidValueError(f"cannot read the {kind} file {path!r}: {error.strerror}") from None


def _read_certificates(kind: str, path: str) -> bytes:
    pem = _read(kind, path)
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        raise InvalidValueError(f"the {kind} file {path!r} holds no PEM certificate")
    return pem
