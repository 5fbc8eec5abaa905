"""Sessions across exits, kills, restarts, forks, interrupts and silence."""

import contextlib
import select
import socket
import subprocess
import threading
import time

import psutil
import pytest
from client_helpers import assert_same, connect, eventually, metric, python_command, run_python

import tensord


class Proxy:
    """Forwards loopback connections to a daemon, and cuts `cuts_left` of those that stay silent."""

    def __init__(self, daemon, idle_seconds=0.4):
        host, port = daemon.address.split(":")
        self.connections = self.cuts_left = 0
        self.refusing = False
        self._target = host, int(port)
        self._idle_seconds = idle_seconds
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            for _ in range(10_000):
                client, _ = self._listener.accept()
                threading.Thread(target=self._forward, args=(client,), daemon=True).start()

    def _forward(self, client):
        self.connections += 1
        heard = time.monotonic()
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            while not self.refusing:
                for end in select.select([client, server], [], [], 0.02)[0]:
                    if not (data := end.recv(2**16)):
                        return
                    (server if end is client else client).sendall(data)
                    heard = time.monotonic()
                if self.cuts_left and time.monotonic() - heard > self._idle_seconds:
                    self.cuts_left -= 1
                    return


@contextlib.contextmanager
def waiting_client(script, env):
    """A client that has run `script` and printed a line, and is killed when the block ends."""
    command = python_command(f"{script}; input()")
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as client:
        try:
            yield client.stdout.readline()
        finally:
            client.kill()


def test_a_clean_exit_frees_the_session_at_once(start_daemon):
    daemon = start_daemon()
    done = run_python("x = tensord.asarray(np.ones(2**20)); y = x + 1", daemon.env)
    assert done.stderr == ""
    eventually(lambda: metric(daemon, "tensord_live_bytes") == 0)  # The lease is ten minutes.


@pytest.mark.parametrize("size", [2**22, pytest.param(2**30, marks=pytest.mark.long)])
def test_a_killed_client_is_freed_when_its_lease_ends(start_daemon, size):
    daemon = start_daemon("--lease", "500ms")
    script = f"x = tensord.asarray(np.ones({size}, np.uint8)); print(flush=True)"
    with waiting_client(script, daemon.env):
        assert metric(daemon, "tensord_live_bytes") >= size
    eventually(lambda: metric(daemon, "tensord_live_bytes") == 0)


def test_a_private_daemon_ends_with_a_killed_client(daemon):
    script = "import psutil; tensord.local(); print(psutil.Process().children()[0].pid, flush=True)"
    with waiting_client(script, daemon.env) as pid:
        private = psutil.Process(int(pid))

    def ended():
        try:
            return private.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(ended)


@pytest.mark.parametrize("same_token", [True, False])
@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_a_handle_from_before_a_restart_is_session_lost(start_daemon, end, same_token):
    first = start_daemon()
    with connect(first):
        old = tensord.asarray([1])
        tensord.eval(old)
        getattr(first.process, end)()
        first.process.wait()
        env = {"TENSORD_TOKEN": first.token} if same_token else {}
        with connect(start_daemon("--listen", first.address, env=env)):
            new = tensord.asarray([2])  # With the same handle as `old`.
            tensord.eval(new)
            for use in lambda: int(old), lambda: old + old:
                with pytest.raises(tensord.SessionLostError, match="session lost"):
                    use()
            assert_same(new, [2])


def slow_work():
    x = tensord.random.uniform((1024, 1024), seed=0)
    for _ in range(2000):
        x = tensord.tanh(x @ x)
    return x


def test_a_daemon_that_dies_during_a_wait_is_out_of_reach(start_daemon):
    daemon = start_daemon()
    with connect(daemon, reconnect_timeout=0.1):
        threading.Timer(0.2, daemon.process.kill).start()
        with pytest.raises(tensord.UnavailableError, match="is it running"):
            tensord.eval(slow_work())
    daemon.process.wait()


def test_closing_ends_another_threads_wait(start_daemon):
    with connect(start_daemon()) as session:
        threading.Timer(0.2, session.close).start()
        with pytest.raises(tensord.SessionLostError, match="closed"):
            tensord.eval(slow_work())


def test_an_interrupted_wait_loses_nothing(start_daemon):
    daemon = start_daemon()
    script = f"""
        import os, signal
        x = tensord.asarray([1, 2])
        tensord.eval(x)
        os.kill({daemon.process.pid}, signal.SIGSTOP)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            x += 10
            y = x * 2
            int(y[0])
        except KeyboardInterrupt:
            print("interrupted")
        finally:
            os.kill({daemon.process.pid}, signal.SIGCONT)
        print(np.asarray(x), np.asarray(y))
    """
    assert run_python(script, daemon.env).stdout == "interrupted\n[11 12] [22 24]\n"


def test_interrupts_at_any_moment_neither_drop_nor_repeat_work(daemon):
    script = """
        import random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x, rng, interrupts = tensord.asarray(0), random.Random(0), 0
        for _ in range(500):
            count = int(x)
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 6e-4))
                for _ in range(20):  # Python drops an interrupt that lands in __del__.
                    x += 1
                    count += 1
                    tensord.eval(x)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupts += 1
            assert int(x) in (count, count + 1)
        print(interrupts)
    """
    assert int(run_python(script, daemon.env).stdout) > 100


@pytest.mark.parametrize("call", ["np.asarray(x)", "tensord.asarray(host)", "tensord.devices()"])
def test_no_interrupt_can_land_where_grpc_holds_a_lock(daemon, call):
    script = f"""
        import threading
        host = np.ones(2**19)
        x = tensord.asarray(host)
        enter = threading.Condition.__enter__

        def interrupted_once_locked(condition):
            enter(condition)
            if threading.get_ident() == threading.main_thread().ident:
                raise KeyboardInterrupt

        threading.Condition.__enter__ = interrupted_once_locked
        {call}
        threading.Condition.__enter__ = enter
        print(int(tensord.sum(x)))
    """
    assert run_python(script, daemon.env).stdout == f"{2**19}\n"


def test_interrupted_transfers_stall_nothing_and_leave_nothing(daemon):
    script = """
        import random, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        session, host = tensord.connect(), np.ones(2**19)
        x, rng, interrupts = tensord.asarray(host), random.Random(0), 0
        for transfer in [lambda: np.asarray(x), lambda: tensord.asarray(host)] * 100:
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 3e-3))
                for _ in range(10):  # Python drops an interrupt that lands in __del__.
                    transfer()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupts += 1
        assert (np.asarray(x) == host).all()
        print(interrupts, session.stats()["live_handles"])
    """
    interrupts, handles = map(int, run_python(script, daemon.env).stdout.split())
    assert interrupts > 100
    assert handles < 5  # Beside x, those whose __del__ was interrupted.


@pytest.mark.long
def test_a_frozen_daemon_is_no_hang(start_daemon):
    daemon = start_daemon()
    with connect(daemon, reconnect_timeout=1):
        psutil.Process(daemon.process.pid).suspend()
        try:
            with pytest.raises(tensord.UnavailableError, match="cannot reach"):
                float(tensord.ones(1))
        finally:
            psutil.Process(daemon.process.pid).resume()
        assert float(tensord.ones(1)) == 1


@pytest.mark.parametrize("opening", ["tensord.connect()", "tensord.local()"])
def test_a_forked_child_raises_and_frees_nothing(daemon, opening):
    script = f"""
        import os, signal, sys
        with {opening} as session:
            x = tensord.asarray([1.0, 2.0])
            y = x + x
            tensord.eval(y)
            if (child := os.fork()) == 0:
                signal.alarm(5)
                uses = [lambda: x + x, lambda: float(y[0]), session.stats, tensord.connect]
                uses += session.sync, session.create_stream, lambda: session.download_async(x)
                for use in [*uses, lambda: tensord.ones(1)]:
                    try:
                        use()
                    except tensord.Error as error:
                        print("spawn" in str(error), end=" ", flush=True)
                del x, y
                sys.exit()
            print(os.waitpid(child, 0)[1], np.asarray(x + y), session.stats()["live_handles"])
    """
    assert run_python(script, daemon.env).stdout == "True " * 8 + "0 [3. 6.] 2\n"


def test_a_child_forked_before_any_connection_works(daemon):
    script = """
        import os
        if os.fork():
            os.wait()
        print(int(tensord.asarray(7)), flush=True)
    """
    assert run_python(script, daemon.env).stdout == "7\n7\n"


@pytest.mark.parametrize("seconds", [1, pytest.param(45, marks=pytest.mark.long)])
def test_a_session_outlives_its_lease_while_no_python_thread_can_run(daemon, seconds):
    script = f"""
        import ctypes
        tensord.connect(lease=0.2)
        x = tensord.asarray([5])
        tensord.eval(x)
        ctypes.PyDLL(None).sleep({seconds})  # Holds the interpreter's lock.
        print(int(x))
    """
    done = run_python(script, daemon.env)
    assert (done.stdout, done.stderr) == ("5\n", "")


def test_a_session_survives_a_proxy_that_cuts_idle_connections(daemon):
    with (
        contextlib.closing(Proxy(daemon)) as proxy,
        tensord.connect(proxy.address, token=daemon.token, lease=1),
    ):
        x = tensord.asarray([5])
        tensord.eval(x)
        proxy.cuts_left = 5  # Over two leases.
        eventually(lambda: proxy.connections > 5)
        assert_same(x + 1, [6])


@pytest.mark.long
def test_pings_keep_a_proxy_from_cutting(daemon):
    with (
        contextlib.closing(Proxy(daemon, idle_seconds=15)) as proxy,
        tensord.connect(proxy.address, token=daemon.token, lease=1),
    ):
        x = tensord.asarray([5])
        tensord.eval(x)
        proxy.cuts_left = 1
        time.sleep(55)
        assert_same(x, [5])
        assert proxy.connections == 1
    assert "too_many_pings" not in daemon.log()


def test_work_recorded_during_an_outage_runs_after_it(daemon):
    with (
        contextlib.closing(Proxy(daemon)) as proxy,
        tensord.connect(proxy.address, token=daemon.token, reconnect_timeout=1),
    ):
        x = tensord.asarray([5])
        tensord.eval(x)
        proxy.refusing = True
        eventually(lambda: proxy.connections > 1)  # The client has noticed, and tried again.
        x += 1
        with pytest.raises(tensord.UnavailableError):
            int(x)
        proxy.refusing = False
        assert int(x) == 6
