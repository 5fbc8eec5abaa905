"""Work that would take days, and needs next to no memory, ends when its client does."""

import numpy as np
import pytest

from .helpers import assert_works
from .wire import pb, wait_until


def endless_sum(session):
    return session.op("sum", session.op("ones", shape=[2**48]))


def endless_top_k(session):
    many = session.op("broadcast_to", np.ones(1, "f"), shape=[2**48])
    return session.op("top_k", many, k=1, result_count=2)[1]


def endless_convolution(session):
    one = np.ones(1, "f")
    x, weight = (session.op("broadcast_to", one, shape=[1, 1, n, n]) for n in (4000, 500))
    return session.op("conv2d", x, weight)


def endless_pooling(session):
    x = session.op("broadcast_to", np.ones(1, "f"), shape=[1, 4000, 4000])
    return session.op("max_pool2d", x, kernel_size=2000, stride=1)


def endless_put(session):
    indices = session.op("zeros", shape=[2**20], dtype="int64")
    return session.op("put", session.op("zeros", shape=[1, 2**20]), indices, 1.0)


def endless_attention(session):
    keys = session.op("broadcast_to", np.ones(1, "f"), shape=[2**44, 4])
    return session.op("attention", np.ones((4, 4), "f"), keys, keys)


@pytest.mark.parametrize(
    "record",
    [
        endless_sum,
        endless_top_k,
        endless_put,
        endless_attention,
        endless_convolution,
        endless_pooling,
    ],
)
def test_cancelling_frees_the_only_worker(start_client, record):
    session = start_client("--threads", "1").open()
    call = session.client.Execute.future(session.request(session.batch(keep=[record(session)])))
    launches = {endless_put: 4}.get(record, 1)
    wait_until(lambda: session.stats()["kernel_launches"] >= launches)
    call.cancel()
    assert_works(session)


def test_the_lease_starts_when_the_stream_is_lost_not_when_its_work_ends(start_client):
    client = start_client("--threads", "1")
    session = client.open(lease_ms=1000)
    batch = session.batch(keep=[endless_sum(session)], sequence=1)
    call = client.ExecuteStream(iter([pb.ExecuteStreamRequest(session=session.id, batch=batch)]))
    wait_until(lambda: session.stats()["kernel_launches"] == 1)
    call.cancel()
    wait_until(lambda: client.stats()["sessions"] == client.stats()["live_bytes"] == 0)
