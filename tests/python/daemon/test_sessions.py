"""Who may call, and how long a session lasts."""

import time

import grpc
import numpy as np
import pytest

from .helpers import SERVING, Feed, Stream, assert_works, field, health, reflect
from .wire import SERVICE, Client, Code, Session, code_of, pb, refused, wait_until

LEASE_MS = 600


def call(client, method, session_id):
    """Calls a method with a request that names the session, if it has such a field."""
    request = getattr(pb, method.input_type.name)()
    if method.name == "Upload":
        request = Session(client, session_id).header(9, pb.DTYPE_INT8, [0])
    elif "session" in method.input_type.fields_by_name:
        request.session = session_id
    answer = getattr(client, method.name)(iter([request]) if method.client_streaming else request)
    return list(answer) if method.server_streaming else answer


def assert_lost(client, session_id):
    for method in SERVICE.methods:
        if method.name == "Upload" or "session" in method.input_type.fields_by_name:
            with refused(Code.NOT_FOUND, "session lost"):
                call(client, method, session_id)


@pytest.mark.parametrize(
    "header",
    [None, "", "Bearer", "Bearer ", "Bearer wrong", "Bearer {token}x", "Bearer {most}", "{token}"],
)
def test_every_call_but_health_needs_the_token(daemon, session, header):
    value = (header or "").format(token=daemon.token, most=daemon.token[:-1])
    with Client(daemon, [] if header is None else [("authorization", value)]) as stranger:
        for method in SERVICE.methods:
            with refused(Code.UNAUTHENTICATED, "token"):
                call(stranger, method, session.id)
        for version in ("v1", "v1alpha"):
            with refused(Code.UNAUTHENTICATED, "token"):
                reflect(stranger, field(7, "*"), version)
        assert health(stranger) == SERVING
    assert session.stats()["live_handles"] == 0


def test_a_session_sees_only_its_own_handles(client, session):
    x = session.upload(np.arange(3))
    with client.open() as other:
        assert other.id != session.id and len(other.id) >= 32
        assert code_of(other.download(x)) == Code.NOT_FOUND
        other.run(release=[x])
        other.upload(np.zeros(9), x)
    assert session.download(x).tolist() == [0, 1, 2]


def test_closing_frees_everything_at_once(start_client):
    client = start_client()
    session = client.open()
    session.upload(np.ones(1000))
    with Stream(session) as stream:
        session.close()
        stats = client.stats()
        assert stats["live_bytes"] == stats["live_handles"] == stats["sessions"] == 0
        with refused(Code.NOT_FOUND, "session lost"):
            stream.exchange(pb.Batch(sequence=2))
    assert_lost(client, session.id)
    assert_lost(client, "never opened")


def test_a_session_from_before_a_restart_is_lost(start_client):
    before = start_client(env={"TENSORD_TOKEN": "the-same"})
    old = before.open()
    x = old.upload(np.arange(3))
    before.daemon.stop()
    after = start_client("--listen", before.daemon.address, env={"TENSORD_TOKEN": "the-same"})
    assert after.open().upload(np.zeros(3)) == x
    assert_lost(after, old.id)


def test_a_lease_is_the_daemons_unless_the_client_asks(start_client):
    client = start_client("--lease", f"{LEASE_MS}ms")
    assert client.OpenSession(pb.OpenSessionRequest()).lease_ms == LEASE_MS
    patient, brief = client.open(lease_ms=600_000), client.open()
    brief.upload(np.ones(1000))
    wait_until(lambda: client.stats()["live_bytes"] == 0)
    assert_lost(client, brief.id)
    assert_works(patient)


def test_calls_and_open_streams_hold_a_lease_off(start_client):
    client = start_client()
    pinged, used, streaming, uploading = (client.open(2 * LEASE_MS) for _ in range(4))
    with Stream(streaming) as stream, Feed(uploading.header(99, pb.DTYPE_INT8, [0])) as feed:
        upload = client.Upload.future(feed)
        # Each idle session that ends shows that a whole lease has gone by.
        for _ in range(2):
            client.open(2 * LEASE_MS)
            while client.stats()["sessions"] > 4:
                client.KeepAlive(pb.KeepAliveRequest(session=pinged.id))
                used.run()
                time.sleep(0.02)
        assert client.stats()["sessions"] == 4
        stream.answers.cancel()
    upload.result()
    for session in (pinged, used, streaming, uploading):
        assert_works(session)
    wait_until(lambda: client.stats()["sessions"] == 0)


def test_an_unknown_method_is_unimplemented(client):
    with pytest.raises(grpc.RpcError) as caught:
        client.channel.unary_unary(f"/{SERVICE.full_name}/Nothing")(b"", metadata=client.metadata)
    assert caught.value.code() == Code.UNIMPLEMENTED
