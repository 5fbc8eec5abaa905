"""Both SDKs go on after a cut, and say so when they cannot."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from daemon.wire import MIB, Client, wait_until

import tensord
from tensord import _endpoint

from .proxy import WAYS, Proxy

PATIENCE = 600  # Seconds, which only keep a failure from hanging.
long = pytest.mark.long


class Counter:
    """A run of counter.py or its twin."""

    def __init__(self, process):
        self.process = process
        assert self.ask("read")[:3] == [0, 0, 0]

    def tell(self, *words):
        print(*words, sep="\n", file=self.process.stdin, flush=True)

    def hear(self):
        """Its numbers, or its error."""
        line = self.process.stdout.readline()
        return [int(word) for word in line.split()] if line[:1].isdigit() else line

    def ask(self, word):
        self.tell(word)
        return self.hear()

    def stop(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED)


@pytest.fixture(params=["python", "cpp"])
def start_counter(request, bin_dir):
    script = [sys.executable, Path(__file__).with_name("counter.py")]
    command = script if request.param == "python" else [bin_dir / "counter_client"]
    with ExitStack() as running:

        def start(peer, lease_ms=600_000, timeout_ms=30_000):
            process = subprocess.Popen(
                [*command, str(lease_ms), str(timeout_ms)],
                env={**os.environ, "TENSORD_ADDRESS": peer.address, "TENSORD_TOKEN": peer.token},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            running.enter_context(process)
            running.callback(process.kill)
            watchdog = threading.Timer(PATIENCE, process.kill)
            watchdog.start()
            running.callback(watchdog.cancel)
            return Counter(process)

        yield start


@pytest.fixture
def proxy(daemon):
    with Proxy(daemon) as started:
        yield started


def connect(peer, **options):
    return tensord.connect(peer.address, token=peer.token, **options)


def sessions(daemon):
    with Client(daemon) as client:
        return client.stats()["sessions"]


@pytest.mark.parametrize("cuts", [40, pytest.param(1000, marks=long)])
def test_cuts_leave_a_counter_exact(start_counter, proxy, cuts):
    counter = start_counter(proxy)
    proxy.cut_within(4000)
    for bursts in range(1, 100 * cuts):
        assert counter.ask("burst")[:3] == [5 * bursts, bursts, bursts]
        if len(proxy.cuts) >= cuts:
            break
    assert len(proxy.cuts) >= cuts and set(proxy.cuts) == set(WAYS)


@pytest.mark.parametrize("cuts", [16, pytest.param(300, marks=long)])
def test_transfers_go_on_where_they_were_cut_and_leave_nothing(start_counter, proxy, cuts):
    counter = start_counter(proxy)
    held = counter.ask("read")[3]
    proxy.cut_within(4 * MIB)  # No connection lasts for a whole tensor.
    for transfers in range(1, cuts + 1):
        assert counter.ask("transfer")[:3] == [transfers, 0, 0]
        if len(proxy.cuts) >= cuts:
            break
    assert len(proxy.cuts) >= cuts
    proxy.cut_within(None)
    proxy.drop_half_open()
    wait_until(lambda: counter.ask("read")[3] == held)


def test_a_client_that_is_stopped_goes_on(start_counter, proxy):
    counter, each = start_counter(proxy), 8
    for turn, way in enumerate([None, "closed", "half-open"]):
        counter.tell(*["burst"] * each)
        counter.hear()
        counter.stop()
        if way:
            proxy.cut(way)
        counter.process.send_signal(signal.SIGCONT)
        for bursts in range(turn * each + 2, (turn + 1) * each + 1):
            assert counter.hear()[:3] == [5 * bursts, bursts, bursts]


@long
def test_a_client_that_sleeps_until_the_daemon_hangs_up_goes_on(start_counter, start_daemon):
    daemon = start_daemon()
    counter = start_counter(daemon, timeout_ms=5000)
    counter.tell(*["burst"] * 100)
    counter.hear()
    counter.stop()
    for _ in range(1200):
        if not any(one.raddr for one in psutil.Process(daemon.process.pid).net_connections()):
            break
        time.sleep(0.1)
    else:
        pytest.fail("the daemon's pings never noticed")
    counter.process.send_signal(signal.SIGCONT)
    for bursts in range(2, 101):
        assert counter.hear()[:3] == [5 * bursts, bursts, bursts]


@long
def test_a_connection_that_falls_silent_is_replaced(start_counter, proxy):
    counter = start_counter(proxy)
    proxy.cut("silent")
    assert counter.ask("burst")[:3] == [5, 1, 1]


def test_past_its_lease_a_client_finds_its_session_lost(start_counter, start_daemon):
    daemon = start_daemon()
    with Proxy(daemon) as proxy:
        counter = start_counter(proxy, lease_ms=300)
        counter.stop()
        proxy.cut()
        wait_until(lambda: sessions(daemon) == 0)
        counter.process.send_signal(signal.SIGCONT)
        assert counter.ask("add").startswith("session lost: its lease ran out")


def test_waits_give_up_on_a_daemon_out_of_reach_and_lose_nothing(start_counter, proxy):
    counter = start_counter(proxy, timeout_ms=200)
    proxy.refusing = True
    proxy.cut()
    for word in "add", "transfer":
        error = counter.ask(word)
        assert error.startswith("after trying for 0.2 s: cannot reach") and proxy.address in error
    proxy.refusing = False
    wait_until(lambda: isinstance(counter.ask("read"), list))
    assert counter.ask("add")[:3] == [2, 0, 0]
    wait_until(lambda: counter.ask("read")[3] < MIB)


def test_a_drain_is_not_waited_out(start_counter, start_daemon):
    daemon = start_daemon()
    counter = start_counter(daemon, timeout_ms=10**9)
    daemon.process.terminate()
    daemon.process.wait()
    error = counter.ask("add")
    assert error.startswith("session lost") and "shutting down" in error


def test_names_are_published_looked_up_and_deleted_once(daemon):
    with Proxy(daemon) as proxy, tensord.connect(proxy.address, token=proxy.token) as session:
        x = tensord.arange(3)
        tensord.eval(x)
        proxy.cut_within(1500)
        for _ in range(100):
            assert [session.publish("once", x).version for _ in range(2)] == [1, 2]
            assert int(session.lookup("once")[2]) == 2
            session.unpublish("once")
            if len(proxy.cuts) >= 40:
                break
        proxy.cut_within(None)
        assert len(proxy.cuts) >= 40


def test_a_revoked_token_is_not_tried_again(start_counter, start_shared):
    shared = start_shared(alice={})
    counter = start_counter(
        SimpleNamespace(address=shared.address, token=shared.tokens["alice"]), timeout_ms=10**9
    )
    shared.write_config(alice={"tokens": []})
    shared.reload()
    error = counter.ask("add")
    assert error.startswith("session lost") and "token" in error


def test_a_restart_during_a_wait_is_session_lost(start_counter, start_daemon):
    daemon = start_daemon()
    counter = start_counter(daemon, timeout_ms=10**9)
    daemon.process.kill()
    daemon.process.wait()
    counter.tell("add")
    start_daemon("--listen", daemon.address)  # With another token.
    assert counter.hear().startswith("session lost")


def test_a_private_daemons_death_is_not_waited_out():
    before = set(psutil.Process().children())
    with tensord.local(device="cpu"):
        (private,) = set(psutil.Process().children()) - before
        x = tensord.while_loop(lambda x: True, lambda x: x + 1, tensord.zeros(()))
        threading.Timer(0.1, private.kill).start()
        with pytest.raises(tensord.SessionLostError, match="private daemon was killed by signal 9"):
            float(x)


def test_a_loop_goes_on_through_a_cut_and_an_outage(proxy):
    class Enough(Exception):
        pass

    def on_progress(news):
        done.append(news.done)
        if len(done) == 1:
            proxy.cut("half-open")
        elif len(done) == 3:
            # Its cancellation has to wait for the daemon's return.
            proxy.refusing = True
            proxy.cut()
            wait_until(lambda: session._connection.outage.cause)
            raise Enough

    done = []
    with connect(proxy) as session:
        x = tensord.while_loop(lambda x: True, lambda x: x + 1, tensord.zeros(()))
        with pytest.raises(Enough), tensord.on_progress(on_progress):
            tensord.eval(x)
        proxy.refusing = False
        with pytest.raises(tensord.CancelledError):
            tensord.eval(x)
    assert done[0] < done[1] < done[2]


def test_ctrl_c_ends_a_wait_for_a_daemon_out_of_reach(proxy):
    host = np.ones(MIB)
    with connect(proxy, reconnect_timeout=float("inf")) as session:
        x = tensord.asarray(host)
        proxy.refusing = True
        proxy.cut()
        for wait in (
            lambda: float(x[0]),
            lambda: tensord.asarray(host),
            lambda: session.upload_async(host),
            session.devices,
        ):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()
        proxy.refusing = False
        assert float(tensord.sum(x)) == MIB
        wait_until(lambda: session.stats()["live_bytes"] == host.nbytes)


def test_pings_find_a_silent_connection(proxy, monkeypatch):
    hasty = {name: 200 for name, _ in _endpoint._CHANNEL_OPTIONS if "time" in name}
    options = [(name, hasty.get(name, value)) for name, value in _endpoint._CHANNEL_OPTIONS]
    monkeypatch.setattr(_endpoint, "_CHANNEL_OPTIONS", options)
    with connect(proxy):
        x = tensord.asarray(1)
        tensord.eval(x)
        proxy.cut("silent")
        assert int(x + 1) == 2


@pytest.mark.parametrize("bad", [0, -1, float("nan"), "30s", None])
def test_a_bad_reconnect_timeout_is_named(daemon, bad):
    with pytest.raises(tensord.InvalidValueError, match="reconnect_timeout must be a positive"):
        connect(daemon, reconnect_timeout=bad)
