"""A loopback proxy in front of a daemon, which breaks its connections."""

import contextlib
import random
import socket
import threading
import time

# What becomes of a connection's two ends.
WAYS = (
    "closed",
    "half-open",  # The daemon hears nothing, and believes in it still.
    "late",  # The same, but then it gets the bytes that were on their way.
    "daemon first",  # The client believes in it for a moment.
)
MOMENT = 0.02
MOST_CONNECTIONS = 100_000


def hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Wire:
    """One connection. It is cut once `budget` bytes have left the end `counted`."""

    def __init__(self, proxy, client):
        self.proxy, self.client = proxy, client
        self.daemon = socket.create_connection(proxy.target)
        self.counted = self.budget = self.way = None
        self.is_cut = False
        self.dropped = threading.Event()
        for end in self.client, self.daemon:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def serve(self):
        with self.client, self.daemon:
            back = threading.Thread(target=self.pump, args=(self.daemon, self.client), daemon=True)
            back.start()
            self.pump(self.client, self.daemon)
            back.join()
            self.dropped.wait()
        self.proxy.wires.discard(self)

    def pump(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 18)) and not self.is_cut:
                if source is self.counted:
                    if len(data) > self.budget:
                        sink.sendall(data[: self.budget])
                        return self.cut(self.way, data[self.budget :] * (sink is self.daemon))
                    self.budget -= len(data)
                self.proxy.bytes_carried += len(data)
                sink.sendall(data)
        if not self.is_cut:
            self.is_cut = True
            self.drop()

    def cut(self, way, on_its_way=b""):
        if self.is_cut:
            return
        self.is_cut = True
        self.proxy.cuts.append(way)
        if way == "silent":
            return
        if way == "daemon first":
            hang_up(self.daemon)
            time.sleep(MOMENT)
        hang_up(self.client)
        if way == "late":
            threading.Timer(MOMENT, self.drop, (on_its_way,)).start()
        elif way != "half-open":
            self.drop()

    def drop(self, last_words=b""):
        with contextlib.suppress(OSError):
            self.daemon.send(last_words, socket.MSG_DONTWAIT)
        hang_up(self.client)
        hang_up(self.daemon)
        self.dropped.set()


class Proxy:
    """It has the `address` and the `token` that a daemon would."""

    def __init__(self, daemon, seed=0):
        host, port = daemon.address.split(":")
        self.target, self.token = (host, int(port)), daemon.token
        self.cuts = []  # The way of each.
        self.wires = set()
        self.bytes_carried = 0
        self.refusing = False
        self._most_bytes = None
        self._random = random.Random(seed)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        hang_up(self._listener)
        self._listener.close()
        for wire in self.wires.copy():
            wire.drop()

    def cut(self, way="closed"):
        """Now. With "silent", neither end hears anything again."""
        for wire in self.wires.copy():
            wire.cut(way)

    def cut_within(self, most_bytes):
        """Each connection, at a random byte in a random direction; with None, no more."""
        self._most_bytes = most_bytes
        for wire in self.wires.copy():
            self._doom(wire)

    def drop_half_open(self):
        """As the daemon's pings would in time."""
        for wire in self.wires.copy():
            if wire.is_cut:
                wire.drop()

    def _doom(self, wire):
        wire.counted = None
        if self._most_bytes is not None:
            wire.budget = self._random.randrange(self._most_bytes)
            wire.way = self._random.choice(WAYS)
            wire.counted = self._random.choice([wire.client, wire.daemon])

    def _accept(self):
        with contextlib.suppress(OSError):
            for _ in range(MOST_CONNECTIONS):
                client, _ = self._listener.accept()
                try:
                    if self.refusing:
                        raise ConnectionRefusedError
                    wire = Wire(self, client)
                except OSError:
                    client.close()
                    continue
                self._doom(wire)
                self.wires.add(wire)
                threading.Thread(target=wire.serve, daemon=True).start()
