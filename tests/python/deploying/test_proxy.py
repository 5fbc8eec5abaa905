"""Two daemons behind a real HAProxy, with the configuration that we ship."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from daemon.helpers import scrape
from daemon.wire import wait_until

import tensord
from bench.process import adapted, free_address

from .helpers import DEPLOY, run


class Cluster(ExitStack):
    def __init__(self, site, start_node, start_server):
        super().__init__()
        self._site, self._start_server = site, start_server
        self.nodes = [start_node("--host-memory", "32MiB") for _ in range(2)]
        self.address = free_address()
        access = "--ca", site / "ca.pem", "--token-file", site / "admin.token"
        self.ctl = "tensorctl", "--address", self.address, *access
        both = site / "tensord.pem"
        both.write_text((site / "cert.pem").read_text() + (site / "key.pem").read_text())
        own = {
            "bind :7447": f"bind {self.address}",
            "127.0.0.1:7446": free_address(),
            "/etc/haproxy/tensord.pem": both,
            "/etc/tensord/ca.pem": site / "ca.pem",
            "node1.example:7447": self.nodes[0].address,
            "node2.example:7447": self.nodes[1].address,
            "inter 1s": "inter 100ms",
            "global\n": "global\n    maxconn 400\n    stats socket unix@s\n",
        }
        shipped = (DEPLOY / "haproxy" / "haproxy.cfg").read_text()
        (site / "haproxy.cfg").write_text(adapted(shipped, own))
        self.proxy = self.start_proxy()
        self.await_checks("L7OK", "L7OK")

    def start_proxy(self, *flags):
        return self._start_server("haproxy", "-db", "-f", self._site / "haproxy.cfg", *flags)

    def ask(self, command):
        with socket.socket(socket.AF_UNIX) as proxy:
            if proxy.connect_ex("s") != 0:
                return ""
            proxy.sendall(f"{command}\n".encode())
            return proxy.makefile().read()

    def await_checks(self, *words):
        def is_so():
            rows = [row for row in self.ask("show stat").split("\n") if ",node" in row]
            return rows and all(f",{word}," in row for word, row in zip(words, rows, strict=True))

        wait_until(is_so)

    def open(self, numbers):
        """For each number, an array that holds it, in a session of its own."""
        access = {"ca": self._site / "ca.pem", "token_file": self._site / "admin.token"}
        arrays = {}
        for number in numbers:
            self.enter_context(tensord.connect(self.address, **access))
            arrays[number] = tensord.asarray(np.full(80_000, number, np.int32))
            tensord.eval(arrays[number])
        return arrays

    def sessions_on(self, node):
        return scrape(node)[0]["tensord_sessions"]


def lost_among(arrays):
    """The others must be whole, to a batch and to a download."""
    lost = set()
    for number, x in arrays.items():
        try:
            assert (int(x.max()), set(np.asarray(x)[::999])) == (number, {number})
        except tensord.SessionLostError as error:
            assert "session lost" in str(error)
            lost.add(number)
    return lost


@pytest.fixture
def cluster(needs, site, start_node, start_server):
    needs("haproxy")
    with Cluster(site, start_node, start_server) as started:
        yield started


def test_a_daemon_that_drains_gets_no_new_sessions(cluster, site):
    leaving, staying = cluster.nodes
    access = {"ca": site / "ca.pem", "token_file": site / "admin.token"}
    with tensord.connect(leaving.address, **access) as session:
        x = tensord.full((512, 512), 1 / 512)
        for _ in range(5000):
            x = x @ x
        session.flush()
        wait_until(lambda: scrape(leaving)[0]["tensord_kernel_launches_total"] > 3)
        leaving.process.terminate()
        cluster.await_checks("DOWN", "UP")
        assert lost_among(cluster.open(range(10))) == set()
        assert (cluster.sessions_on(staying), leaving.process.poll()) == (10, None)
        leaving.process.kill()
        leaving.process.wait()


def test_sessions_spread_and_stay_and_a_death_takes_only_its_own(cluster, start_node):
    arrays = cluster.open(range(50))
    doomed, survivor = cluster.nodes
    counts = [cluster.sessions_on(node) for node in cluster.nodes]
    assert sum(counts) == 50 and min(counts) >= 5
    assert lost_among(arrays) == set()

    doomed.process.kill()
    doomed.process.wait()
    later = cluster.open(range(50, 70))
    assert len(lost_among(arrays)) == counts[0]
    assert cluster.sessions_on(survivor) == counts[1] + 20

    # Half of the later ones hash to the daemon that comes back.
    cluster.await_checks("DOWN", "UP")
    back = start_node("--listen", doomed.address)
    cluster.await_checks("UP", "UP")
    assert lost_among(later) == set()
    # For its first ten seconds, a proxy waits to be told the table and does not pass it on.
    wait_until(lambda: "resync_timeout=<PAST>" in cluster.ask("show peers"))
    successor = cluster.start_proxy("-sf", cluster.proxy.pid)
    wait_until(lambda: f"Pid: {successor.pid}" in cluster.ask("show info"))
    wait_until(lambda: "used:70" in cluster.ask("show table daemons"))
    cluster.proxy.kill()
    assert lost_among(later) == set()
    assert lost_among(cluster.open(range(70, 100))) == set()
    assert cluster.sessions_on(back) > 0


def test_an_upload_that_is_refused_says_why_in_both_sdks(cluster):
    cluster.open([0])
    np.save("large.npy", large := np.zeros(33 << 20, np.uint8))
    with pytest.raises(tensord.ResourceExhaustedError):
        tensord.eval(tensord.asarray(large))
    assert "out of memory" in run(*cluster.ctl, "put", "large", "large.npy", status=1)


def test_a_cpp_client_hears_that_its_session_is_lost(cluster, tmp_path):
    program = {"name": "f", "params": ["a"], "results": ["b"]}
    program["ops"] = [{"op": "sin", "args": ["a"], "out": "b"}]
    endless = {"op": "loop", "args": [1.0], "attrs": {"body": "f", "count": 10**15}, "out": "y"}
    (tmp_path / "batch.json").write_text(json.dumps({"programs": [program], "ops": [endless]}))

    def busy_nodes():
        return [node for node in cluster.nodes if scrape(node)[0]["tensord_kernel_launches_total"]]

    with ThreadPoolExecutor() as background:
        complaint = background.submit(run, *cluster.ctl, "run", "batch.json", status=3)
        wait_until(busy_nodes)
        (doomed,) = busy_nodes()
        doomed.process.kill()
        doomed.process.wait()
        assert "session lost" in complaint.result()
