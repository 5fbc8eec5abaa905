from contextlib import ExitStack

import pytest

from .wire import Client


@pytest.fixture
def client(daemon):
    with Client(daemon) as connected:
        yield connected


@pytest.fixture
def start_client(start_daemon):
    """`start_client(*flags, env=...)` gives a client of a daemon of its own."""
    with ExitStack() as clients:
        yield lambda *flags, env=None: clients.enter_context(Client(start_daemon(*flags, env=env)))


@pytest.fixture
def session(client):
    """A raw session, in place of the SDK's."""
    with client.open() as opened:
        yield opened
