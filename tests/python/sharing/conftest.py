"""A daemon with tenants. The raw protocol is in `daemon.wire`."""

import hashlib
import json
import secrets
import signal
import subprocess
from contextlib import ExitStack

import pytest
from daemon.wire import Client, wait_until

import tensord


def hashed(token):
    return "sha256:" + hashlib.sha256(token.encode()).hexdigest()


class Shared:
    """A daemon as `start_daemon` gives it, with `tokens` by tenant and the path of its `config`.

    The token of "default" is the operator's.
    """

    def __init__(self, start_daemon, config, flags, env, tenants):
        self.config = config
        self.tokens = {}
        self.opened = ExitStack()
        self.write_config(**tenants)
        self.daemon = start_daemon("--config", config, *flags, env=env)
        self.tokens["default"] = self.daemon.token

    def __getattr__(self, name):
        return getattr(self.daemon, name)

    def write_config(self, preamble="", /, **tenants):
        """A tenant keeps its token from one config to the next, unless its table has `tokens`."""
        lines = [preamble]
        for name, table in tenants.items():
            if name != "default":
                token = self.tokens.setdefault(name, secrets.token_hex(16))
                table = {"tokens": [hashed(token)], **table}
            lines += [f"[tenants.{name}]"]
            lines += [f"{key} = {json.dumps(value)}" for key, value in table.items()]
        self.config.write_text("\n".join(lines) + "\n")

    def reload(self):
        """Sends SIGHUP, and gives what the daemon logs about it."""
        before = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "reloaded" in self.log()[before:])
        return self.log()[before:]

    def connect(self, name, **options):
        """An SDK session of that tenant, which ends with the test."""
        session = tensord.connect(self.address, token=self.tokens[name], **options)
        return self.opened.enter_context(session)

    def ctl(self, name, *words, status=0, cwd=None):
        """What tensorctl prints as that tenant, or its error."""
        env = {**self.env, "TENSORD_TOKEN": self.tokens[name]}
        command = ["tensorctl", *words]
        done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, timeout=60)
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).decode()

    def client(self, name):
        """A raw client of that tenant, which ends with the test."""
        metadata = [("authorization", f"Bearer {self.tokens[name]}")]
        return self.opened.enter_context(Client(self, metadata))


@pytest.fixture
def start_shared(start_daemon, tmp_path_factory):
    """`start_shared(*flags, env=..., alice={"memory": "64MiB"}, bob={})` gives a `Shared`."""
    with ExitStack() as clients:

        def start(*flags, env=None, **tenants):
            config = tmp_path_factory.mktemp("config") / "tensord.toml"
            env = {"TENSORD_LOG_LEVEL": "info", **(env or {})}
            shared = Shared(start_daemon, config, flags, env, tenants)
            clients.enter_context(shared.opened)
            return shared

        yield start
