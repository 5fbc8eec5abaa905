"""Where the daemon is, and the channel to it."""

import ipaddress
import os
import re

import grpc

from ._errors import InvalidValueError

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
        given = str(text).strip()
        if given.startswith("unix:/"):
            self._locate_socket(given.removeprefix("unix:"))
        else:
            self._locate_host(given)

    def _locate_host(self, text: str) -> None:
        match = _ADDRESS.fullmatch(text.lower())
        self._port = int(match["port"] or DEFAULT_PORT) if match else 0
        if not match or not 0 < self._port < 65536 or match[0].isdigit():
            raise InvalidValueError(
                f"the address must be HOST:PORT, [IPV6]:PORT or unix:/PATH, not {text!r}"
            )
        if _DEVICE.fullmatch(match[0]):
            raise InvalidValueError(f"{text!r} is a device, not an address: pass it as device=")
        self._name = match["ipv6"] or match["name"]
        # The resolver has no say in where a token meant for this machine goes.
        host = "127.0.0.1" if self._name == "localhost" else self._name
        try:
            ip = ipaddress.ip_address(host)
        except ValueError:
            self._scheme, self.is_local = "dns:///", False
        else:
            self._scheme, self.is_local, host = f"ipv{ip.version}:", ip.is_loopback, str(ip)
        self.address = f"[{host}]:{self._port}" if ":" in host else f"{host}:{self._port}"

    def _locate_socket(self, given: str) -> None:
        # With its links resolved, so that a token meant for one socket cannot be led to another.
        path = os.path.realpath(given) if given.isprintable() else given
        if len(os.fsencode(path)) > 107 or not path.isprintable() or set(path) & set(" %?#,"):
            raise InvalidValueError(
                f"a socket's path has up to 107 bytes, and no space or %?#, unlike {path!r}"
            )
        self._name, self._scheme, self.is_local = "localhost", "", True
        self.address = f"unix:{path}"

    def open_channel(self, tls: grpc.ChannelCredentials | None) -> grpc.Channel:
        options = _CHANNEL_OPTIONS.copy()
        if self.is_local:
            options.append(("grpc.enable_http_proxy", 0))
        if tls is None:
            return grpc.insecure_channel(self._scheme + self.address, options)
        if self._name == "localhost":
            options.append(("grpc.ssl_target_name_override", self._name))
        return grpc.secure_channel(self._scheme + self.address, tls, options)
