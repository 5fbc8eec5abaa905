"""Calls that stay open, work that takes a while, and gRPC's standard services."""

import queue
import re
import urllib.request

import numpy as np
from google.protobuf import empty_pb2, unknown_fields

from .wire import pb, wait_until

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"  # HealthCheckResponse, on the wire.


class Feed:
    """The requests of a streaming call, supplied one at a time. Leaving it ends them."""

    def __init__(self, *first):
        self._queue = queue.SimpleQueue()
        self.send = self._queue.put
        for message in first:
            self.send(message)

    def __iter__(self):
        return self

    def __next__(self):
        if (message := self._queue.get()) is None:
            raise StopIteration
        return message

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.send(None)


class Stream(Feed):
    """An ExecuteStream that has answered batch 1, and so is known to be open."""

    def __init__(self, session):
        super().__init__(pb.ExecuteStreamRequest(session=session.id))
        self.answers = session.client.ExecuteStream(self)
        assert self.exchange(pb.Batch(sequence=1)).result.sequence == 1

    def submit(self, batch):
        self.send(pb.ExecuteStreamRequest(batch=batch))

    def exchange(self, batch):
        self.submit(batch)
        return next(self.answers)


class Attempt(Feed):
    """A resumable ExecuteStream."""

    def __init__(self, session, attempt, received=0):
        first = pb.ExecuteStreamRequest(session=session.id, attempt=attempt, received=received)
        super().__init__(first)
        self.answers = session.client.ExecuteStream(self)

    def __exit__(self, *_):
        self.answers.cancel()
        self.send(None)

    def hear(self):
        return next(self.answers)

    def exchange(self, batch, received=0):
        self.send(pb.ExecuteStreamRequest(batch=batch, received=received))
        return self.hear()


def record_products(session, count):
    """Products of a few milliseconds each. Gives them all; every element of each is 1/512."""
    x = session.op("full", shape=(512, 512), fill_value=1 / 512)
    products = [x]
    for _ in range(count):
        products.append(session.op("matmul", products[-1], x))
    return products[1:]


def wait_until_running(session):
    wait_until(lambda: session.stats()["kernel_launches"] > 3)


def assert_works(session):
    assert session.get(session.op("add", np.arange(3), 1)).tolist() == [1, 2, 3]


def field(number, text):
    """A short string as a field of a message."""
    return bytes([number << 3 | 2, len(text)]) + text.encode()


def values_at(message, *path):
    """The length-delimited values at a path of field numbers."""
    if not path:
        return [bytes(message)]
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    inner = [each.data for each in fields if each.field_number == path[0]]
    return [value for part in inner for value in values_at(part, *path[1:])]


def health(client, service=""):
    check = client.channel.unary_unary("/grpc.health.v1.Health/Check")
    return check(field(1, service), timeout=30)


def reflect(client, request, version="v1"):
    call = client.channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
    )
    (answer,) = call(iter([request]), metadata=client.metadata, timeout=30)
    return answer


def fetch(address, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}{path}", timeout=30) as response:
        return response.read().decode()


def scrape(daemon):
    """The value of each series, and the type of each family."""
    text = fetch(daemon.metrics_address, "/metrics")
    series = {
        name: float(value) for name, value in re.findall(r"^(tensord_\S+) (\S+)$", text, re.M)
    }
    return series, dict(re.findall(r"^# TYPE (tensord_\w+) (\w+)$", text, re.M))


def memory_of(daemon, tenant):
    """All that counts against its quota."""
    return scrape(daemon)[0][f'tensord_tenant_memory_bytes{{tenant="{tenant}"}}']
