"""Where the daemon is, which token it gets, and how the channel to it is secured."""

import ipaddress
import os
import re
import socket
from pathlib import Path

import grpc

from ._errors import AuthenticationError, InvalidTypeError, InvalidValueError

DEFAULT_PORT = 7447

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?")
_DEVICE = re.compile(r"(?:cuda|vulkan):[0-9]{1,2}")

_CHANNEL_OPTIONS: list[tuple[str, int | str]] = [
    # gRPC's own threads send these pings, so the session lives however busy Python is.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # A new session must not inherit another's connection, or its back-off.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", -1),
]


class Endpoint:
    def __init__(self, text: str) -> None:
        match = _ADDRESS.fullmatch(str(text).strip().lower())
        self._port = int(match["port"] or DEFAULT_PORT) if match else 0
        if not match or not 0 < self._port < 65536 or match[0].isdigit():
            raise InvalidValueError(f"the address must be HOST:PORT or [IPV6]:PORT, not {text!r}")
        if _DEVICE.fullmatch(match[0]):
            raise InvalidValueError(f"{text!r} is a device, not an address: pass it as device=")
        self._name = match["ipv6"] or match["name"]
        # The resolver has no say in where a token meant for this machine goes.
        host = "127.0.0.1" if self._name == "localhost" else self._name
        try:
            ip = ipaddress.ip_address(host)
        except ValueError:
            self._scheme, self.loopback = "dns:///", False
        else:
            self._scheme, self.loopback, host = f"ipv{ip.version}:", ip.is_loopback, str(ip)
        self.address = f"[{host}]:{self._port}" if ":" in host else f"{host}:{self._port}"

    def find_token(self, given: str | None) -> tuple[str, str]:
        """The token, which is empty if there is none, and what to say if the daemon refuses it."""
        if given is not None and not isinstance(given, str):
            raise InvalidTypeError(f"the token must be a str, not {type(given).__name__}")
        if given:
            token, source = given, "that was passed to connect"
        elif token := os.environ.get("TENSORD_TOKEN", ""):
            source = "in TENSORD_TOKEN"
        elif not self.loopback:
            return "", "needs a token: pass token= or set TENSORD_TOKEN"
        else:
            state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
            path = Path(state, "tensord", socket.gethostname(), f"{self.address}.token")
            try:
                token, source = path.read_text("latin-1"), f"in {path}"
            except OSError as error:
                return "", (
                    f"needs a token: pass token= or set TENSORD_TOKEN ({path}: {error.strerror})"
                )
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise AuthenticationError(f"the token {source} is not printable ASCII")
        return token, f"refused the token {source}; use the one that it was started with"

    def uses_tls(self, plaintext: bool, ca: object) -> bool:
        if plaintext and ca is not None:
            raise InvalidValueError("plaintext=True and ca= contradict each other; pass one")
        return ca is not None or not (plaintext or self.loopback)

    def open_channel(self, tls: bool, ca: str | os.PathLike[str] | None) -> grpc.Channel:
        options = _CHANNEL_OPTIONS.copy()
        if self.loopback:
            options.append(("grpc.enable_http_proxy", 0))
        if not tls:
            return grpc.insecure_channel(self._scheme + self.address, options)
        if self._name == "localhost":
            options.append(("grpc.ssl_target_name_override", self._name))
        credentials = grpc.ssl_channel_credentials(None if ca is None else _read_certificates(ca))
        return grpc.secure_channel(self._scheme + self.address, credentials, options)


def _read_certificates(path: str | os.PathLike[str]) -> bytes:
    try:
        pem = Path(path).read_bytes()
    except OSError as error:
        raise InvalidValueError(
            f"cannot read the CA file {str(path)!r}: {error.strerror}"
        ) from None
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        raise InvalidValueError(f"the CA file {str(path)!r} holds no PEM certificate")
    return pem
