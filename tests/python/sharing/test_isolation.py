"""What one tenant can learn of another, or do to it. The calls are those that reflection lists."""

import re
from pathlib import Path

import grpc
import numpy as np
import pytest
from daemon.helpers import SERVING, assert_works, field, health, reflect, scrape, values_at
from daemon.wire import SERVICE, Client, Code, code_of, pb, refused
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .conftest import hashed

PROTOS = Path(__file__).parents[3] / "proto"
SECRET = np.arange(1000) * 7919


def reflected_methods(client):
    """All but health's."""
    names = {name.decode() for name in values_at(reflect(client, field(7, "*")), 6, 1, 1)}
    names.remove("grpc.health.v1.Health")
    pool, files = descriptor_pool.DescriptorPool(), {}

    def load(file):
        for imported in file.dependency:
            load(files[imported])
        pool.Add(file)

    for name in names:
        found = values_at(reflect(client, field(4, name)), 4, 1)
        found = [*map(descriptor_pb2.FileDescriptorProto.FromString, found)]
        files.update({file.name: file for file in found})
        load(found[0])
    return [method for name in sorted(names) for method in pool.FindServiceByName(name).methods]


def aim(message, session, handle, depth=2):
    """Sets each field that names a session or a handle. Says whether one named a session."""
    aimed = False
    for each in message.DESCRIPTOR.fields:
        if each.is_repeated:
            continue
        if each.name == "session" and each.type == each.TYPE_STRING:
            message.session, aimed = session, True
        elif each.name == "handle":
            message.handle = handle
        elif each.message_type and depth and "session" in each.message_type.fields_by_name:
            aimed |= aim(getattr(message, each.name), session, handle, depth - 1)
    return aimed


def request_for(method, session, handle=1):
    request = message_factory.GetMessageClass(method.input_type)()
    return request, aim(request, session, handle)


def outcome(client, method, request):
    """The call's code, and all that it said. On the wire, every call is a pair of streams."""
    invoke = client.channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    call = invoke(iter([request.SerializeToString()]), metadata=client.metadata, timeout=30)
    try:
        return Code.OK, b"".join(call)
    except grpc.RpcError as error:
        return error.code(), error.details().encode()


@pytest.fixture
def shared(start_shared):
    return start_shared("--log-level", "debug", alice={}, bob={})


def test_reflection_lists_every_call_of_the_protocol(shared):
    texts = [path.read_text() for path in PROTOS.rglob("*.proto")]
    declared = [name for text in texts for name in re.findall(r"^ *rpc (\w+)", text, re.M)]
    assert sorted(each.name for each in reflected_methods(shared.client("bob"))) == sorted(declared)


def test_every_call_but_health_refuses_a_bad_token_and_no_token_is_logged(shared):
    alice = shared.client("alice")
    token, session, methods = shared.tokens["alice"], alice.open(), reflected_methods(alice)
    wrong = ["", token[:-1], token + "0", token.upper(), hashed(token), hashed(token)[7:]]
    headers = [[], [("authorization", token)], [("authorization", f"Basic {token}")]]
    headers += [[("authorization", f"Bearer {text}".strip())] for text in wrong]
    for metadata in headers:
        with Client(shared, metadata) as stranger:
            for method in methods:
                code, said = outcome(stranger, method, request_for(method, session.id)[0])
                assert code == Code.UNAUTHENTICATED, (method.name, metadata)
                assert token[:-1].encode() not in said
            with refused(Code.UNAUTHENTICATED):
                reflect(stranger, field(7, "*"))
            assert health(stranger) == SERVING
    assert_works(session)

    shared.reload()
    shared.config.write_text(f'[tenants.alice]\ntokens = ["{token}"]')
    assert "not reloaded" in shared.reload()
    shown = shared.log() + str(scrape(shared))
    assert not any(secret[:16] in shown for secret in [*shared.tokens.values(), session.id])


@pytest.mark.parametrize("other", ["bob", "default"])
def test_to_every_call_another_tenants_session_is_one_that_does_not_exist(shared, other):
    owner, stranger = shared.client("alice").open(), shared.client(other)
    handle = owner.upload(SECRET)
    before, tried = owner.stats(), set()
    invented = owner.id[::-1]
    for method in reflected_methods(stranger):
        request, names_a_session = request_for(method, owner.id, handle)
        if not names_a_session:
            continue
        code, said = outcome(stranger, method, request)
        expected = outcome(stranger, method, request_for(method, invented, handle)[0])
        assert (code, said.replace(owner.id.encode(), invented.encode())) == expected, method.name
        if method.containing_service.full_name == SERVICE.full_name:
            assert code == Code.NOT_FOUND, method.name
        assert code != Code.OK, method.name
        tried.add(method.name)
    assert {"CloseSession", "ExecuteStream", "Upload", "Download", "GetStats"} <= tried
    assert owner.stats() == before
    assert (owner.download(handle) == SECRET).all()


def test_no_call_shows_another_tenant_or_its_sessions(shared):
    owner, bob = shared.client("alice").open(), shared.client("bob")
    handle = owner.upload(SECRET)
    for method in reflected_methods(bob):
        for session in ("", bob.open().id):
            _, said = outcome(bob, method, request_for(method, session, handle)[0])
            for private in (b"alice", owner.id[:12].encode(), SECRET[1:4].tobytes()):
                assert private not in said, method.name
    assert (owner.download(handle) == SECRET).all()


def test_a_handle_means_nothing_in_another_tenants_session(shared):
    owner, thief = shared.client("alice").open(), shared.client("bob").open()
    x = owner.upload(SECRET)
    double = owner.program(lambda a: owner.op("add", a, a))
    owner.run()
    for _ in range(10):  # Its own handles are then not those.
        thief.new_handle()
    assert code_of(thief.download(x)) == Code.NOT_FOUND
    assert code_of(thief.error(thief.op("copy", x))) == Code.NOT_FOUND
    assert code_of(thief.error(thief.op("call", np.ones(1), program=double))) == Code.NOT_FOUND
    thief.run(release=[x, double])
    thief.upload(np.zeros_like(SECRET), x)
    assert (owner.get(owner.op("call", x, program=double)) == 2 * SECRET).all()


def test_one_session_id_says_nothing_of_the_next(shared):
    bob = shared.client("bob")
    ids = [np.frombuffer(bytes.fromhex(bob.open().id), np.uint8) for _ in range(200)]
    bits = np.unpackbits(ids, axis=1)
    # Each bit flips half of the time, give or take eight standard deviations.
    flips = (bits[1:] != bits[:-1]).mean(axis=0)
    assert len(flips) >= 128 and (abs(flips - 0.5) < 0.3).all()


def test_totals_and_info_show_a_tenant_nothing_of_the_others(shared):
    alice, bob, admin = map(shared.client, ["alice", "bob", "default"])
    bob.open().upload(np.ones(10))

    def seen_by_bob():
        opened = bob.OpenSession(pb.OpenSessionRequest())
        bob.CloseSession(pb.CloseSessionRequest(session=opened.session))
        return (
            [*opened.devices],
            bob.GetInfo(pb.GetInfoRequest()),
            bob.GetStats(pb.GetStatsRequest()),
        )

    before = seen_by_bob()
    for session in alice.open(), alice.open():
        session.upload(SECRET)
        assert_works(session)
    assert seen_by_bob() == before
    assert [client.stats()["sessions"] for client in (alice, bob, admin)] == [2, 1, 3]
    assert [client.stats()["live_bytes"] for client in (alice, bob, admin)] == [16000, 80, 16080]
    assert shared.connect("bob").devices()[-1].memory_used_bytes is None
    assert shared.connect("default").devices()[-1].memory_used_bytes >= 16080


def test_a_tenant_cannot_take_the_sessions_that_are_kept_for_the_others(start_shared):
    shared = start_shared("--max-sessions", 12, alice={}, bob={})
    alice, bob, admin = map(shared.client, ["alice", "bob", "default"])

    def fill(client, count):
        sessions = [client.open() for _ in range(count)]
        with refused(Code.RESOURCE_EXHAUSTED, f"has {count} sessions open"):
            client.open()
        return sessions

    greedy = fill(alice, 8)
    fill(bob, 2)
    fill(admin, 2)
    greedy[0].close()
    assert_works(bob.open())
