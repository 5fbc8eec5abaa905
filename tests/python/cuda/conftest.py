import itertools
import json
from contextlib import ExitStack, contextmanager

import pytest
from daemon.helpers import scrape
from daemon.wire import Client, Session, pb, wait_until

import tensord


class Rig:
    """A daemon on the stand-in, with the stand-in's trace and switches."""

    def __init__(self, client, directory):
        self.client = client
        self.daemon = client.daemon
        self._directory = directory
        self._skipped = 0
        self.forget()

    def open(self, device="cuda:0"):
        opened = self.client.OpenSession(pb.OpenSessionRequest(device=device))
        return Session(self.client, opened.session)

    def connect(self, **options):
        """A session of the SDK."""
        return tensord.connect(self.daemon.address, token=self.daemon.token, **options)

    def start_closing(self, session):
        """Of the only session. Its work is cancelled once this returns."""
        closing = self.client.CloseSession.future(pb.CloseSessionRequest(session=session.id))
        wait_until(lambda: self.client.stats()["sessions"] == 0)
        return closing

    def trace(self, *calls):
        """The calls to the driver since `forget`: all, or those of the kinds named."""
        # The last line may be half written.
        lines = (self._directory / "trace").read_text().split("\n")[self._skipped : -1]
        return [call for call in map(json.loads, lines) if not calls or call["call"] in calls]

    def copies(self, direction):
        return [copy for copy in self.trace("copy") if copy["direction"] == direction]

    def copied(self, direction):
        return sum(copy["bytes"] for copy in self.copies(direction))

    def holdings(self, take="allocate", give="free"):
        """How many more bytes the daemon had of the driver, after each call that changed that."""
        calls = self.trace(take, give)
        changes = (call["bytes"] if call["call"] == take else -call["bytes"] for call in calls)
        return list(itertools.accumulate(changes, initial=0))

    def await_no_memory_in_use(self):
        def used():
            series, _ = scrape(self.daemon)
            return [value for name, value in series.items() if "tensord_used_bytes" in name]

        wait_until(lambda: set(used()) == {0})
        assert self.client.stats()["live_bytes"] == 0

    def forget(self):
        self._skipped += len(self.trace())

    def await_call(self, kind):
        wait_until(lambda: self.trace(kind))
        return self.trace(kind)[0]

    def set(self, switch, chance=""):
        """A failure happens every time, or with that probability."""
        draft = self._directory / "draft"
        draft.write_text(str(chance))
        draft.replace(self._directory / switch)

    def clear(self, switch):
        (self._directory / switch).unlink(missing_ok=True)

    @contextmanager
    def switched(self, switch, chance=""):
        self.set(switch, chance)
        try:
            yield
        finally:
            self.clear(switch)


@pytest.fixture
def start_rig(stand_in, start_daemon, tmp_path):
    """`start_rig(*flags, env=...)` starts one with no kernel cache on disk, unless a flag says."""
    numbers = itertools.count()
    with ExitStack() as clients:

        def start(*flags, env=None):
            directory = tmp_path / f"rig{next(numbers)}"
            directory.mkdir()
            (directory / "trace").touch()
            settings = {
                "TENSORD_DEVICE": "cuda",
                "TENSORD_KERNEL_CACHE": "off",
                "FAKE_CUDA_CONTROL": directory,
                "FAKE_CUDA_TRACE": directory / "trace",
            }
            daemon = start_daemon(*flags, env={**stand_in, **settings, **(env or {})})
            return Rig(clients.enter_context(Client(daemon)), directory)

        yield start


@pytest.fixture
def rig(start_rig):
    return start_rig()


@pytest.fixture
def session(any_gpu, start_daemon):
    """A raw session on a GPU, real or emulated, of a daemon of its own."""
    with Client(start_daemon("--device", "cuda", env=any_gpu)) as client, client.open() as opened:
        yield opened
