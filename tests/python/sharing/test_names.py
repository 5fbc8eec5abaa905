"""Published tensors in memory: who sees them, who pays, and that they never change."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from daemon.wire import MIB, Code, code_of, make_op, pb, refused

import tensord as td

from .name_helpers import X, assert_same, call, listed


@pytest.fixture
def shared(start_shared):
    return start_shared(alice={}, bob={}, carol={})


def live_bytes(shared):
    return shared.client("default").stats()["live_bytes"]


def test_a_name_outlives_its_session_and_is_stored_once(shared):
    data = np.random.default_rng(0).random(MIB // 2, np.float32)
    with shared.connect("alice") as session:
        info = session.publish("weights", td.asarray(data) * 2, shared=True)
    assert (info.owner, info.version, info.dtype, info.shape) == (
        "alice",
        1,
        td.float32,
        data.shape,
    )
    readers = [shared.connect(name) for name in ("alice", "bob", "bob", "carol")]
    arrays = [reader.lookup("weights", owner="alice") for reader in readers]
    for x in arrays:
        assert_same(x, data * 2)
    assert live_bytes(shared) == info.nbytes == data.nbytes
    assert [reader.stats()["live_bytes"] for reader in readers] == [0] * 4
    assert readers[1].names() == [info]


def test_views_failures_and_numpy_arrays_can_be_given(shared):
    session = shared.connect("alice")
    x = td.asarray(X)
    for given, expected in (x.T, X.T), (x[1:, ::-2], X[1:, ::-2]), (x[x > 8], X[X > 8]), (X, X):
        session.publish("x", given)
        assert_same(session.lookup("x"), expected)
    with pytest.raises(IndexError):
        session.publish("x", td.take(x, td.asarray([7]), axis=0))
    with pytest.raises(ValueError, match="different sessions"):
        shared.connect("alice").publish("x", x)
    with pytest.raises(td.Error, match="no --state-dir"):
        session.publish("x", x + 1, persist=True)
    assert_same(session.lookup("x"), X)
    assert session.names()[0].version == 4


def add_in_place(x):
    x += 1


def set_a_row(x):
    x[1] = 0


def scatter(x):
    x[td.asarray([0, 2])] = -1


def loop_in_place(x):
    x[...] = td.loop(3, lambda y: y + 1, x)


WRITES = [add_in_place, set_a_row, scatter, td.compile(add_in_place), loop_in_place]


def test_no_write_reaches_what_is_published(shared):
    publisher, reader = shared.connect("alice"), shared.connect("bob")
    publisher.publish("x", X, shared=True)
    for write in WRITES:
        # This is the session's only handle to it, and is released in the batch that writes it.
        x = reader.lookup("x", owner="alice")
        write(x)
        assert not np.array_equal(x, X)
        assert_same(reader.lookup("x", owner="alice") * 1, X)
        assert_same(publisher.lookup("x"), X)


def test_a_lookup_keeps_its_version_when_the_maker_writes_after_a_delete(shared):
    reader, publisher = shared.connect("bob"), shared.connect("alice")
    x = td.asarray(X)
    publisher.publish("x", x, shared=True)
    first, second = (reader.lookup("x", owner="alice") for _ in range(2))
    publisher.unpublish("x")
    x += 1
    first += 2
    for array, expected in (x, X + 1), (first, X + 2), (second, X):
        assert_same(array, expected)


def test_readers_see_whole_versions_in_order_while_a_name_is_swapped(shared):
    publisher = shared.connect("alice")
    publisher.publish("x", td.zeros(10_000), shared=True)
    first = publisher.lookup("x")

    def read(session):
        seen = []
        for _ in range(30):
            x = np.asarray(session.lookup("x", owner="alice"))
            assert (x == x[0]).all()
            seen.append(x[0])
        assert seen == sorted(seen)

    with ThreadPoolExecutor(2) as pool:
        readings = [pool.submit(read, shared.connect(name)) for name in ("bob", "carol")]
        for version in range(2, 40):
            assert publisher.publish("x", first + version, shared=True).version == version
        for reading in readings:
            reading.result()
    assert not np.asarray(first).any()


def test_a_deleted_version_is_charged_to_whoever_still_holds_it(shared):
    def charges():
        return [session.stats()["live_bytes"] for session in (alice, bob, carol)]

    bob, carol, alice = map(shared.connect, ("bob", "carol", "alice"))
    x = td.asarray(X)
    alice.publish("x", x, shared=True)
    assert (charges(), live_bytes(shared)) == ([0, 0, 0], X.nbytes)
    bobs = td.reshape(bob.lookup("x", owner="alice"), (12,))
    carols = carol.lookup("x", owner="alice")
    alice.publish("x", X[:0], shared=True)
    assert (charges(), live_bytes(shared)) == ([0, X.nbytes, 0], X.nbytes)
    del bobs
    assert charges() == [0, 0, X.nbytes]
    carol.publish("kept", carols)
    del carols
    assert (charges(), live_bytes(shared)) == ([0, 0, 0], X.nbytes)
    carol.unpublish("kept")
    assert charges() == [X.nbytes, 0, 0]
    del x
    assert (charges(), live_bytes(shared)) == ([0, 0, 0], 0)


def test_no_call_reads_frees_lists_or_guesses_another_tenants_name(shared):
    def attempts(tenant):
        """All that it can learn about "secret"."""
        client = shared.client(tenant)
        session = client.open()
        answers = [call(client, "ListNames"), call(client, "ListNames", after_owner="alice")]
        answers.append(call(client, "Unpublish", name="secret"))
        for owner in "", "alice":
            lookup = {"handle": 1, "name": "secret", "owner": owner}
            answers.append(call(client, "Lookup", session=session.id, lookup=lookup))
            batch = pb.Batch(lookups=[lookup], ops=[make_op("copy", [], [2])], fetch=[1])
            batch.ops[0].operands.add(handle=1)
            answers.append(client.Execute(pb.ExecuteRequest(batch=batch)))
            answers.append(client.Explain(pb.ExplainRequest(batch=batch)))
        return answers

    others = "bob", "default"
    before = [attempts(tenant) for tenant in others]
    alice = shared.connect("alice")
    alice.publish("secret", X, shared=True)
    assert [attempts(tenant) for tenant in others] != before
    alice.publish("secret", X)
    assert [attempts(tenant) for tenant in others] == before
    assert_same(alice.lookup("secret"), X)

    session = shared.client("alice").open()
    handle = session.upload(X)
    with refused(Code.NOT_FOUND, "session lost"):
        call(shared.client("bob"), "Publish", session=session.id, name="x", handle=handle)
    with refused(Code.NOT_FOUND, "session lost"):
        lookup = {"handle": 9, "name": "secret"}
        call(shared.client("bob"), "Lookup", session=session.id, lookup=lookup)


def test_no_tenant_can_shadow_replace_or_delete_a_shared_name(shared):
    alice, bob, carol = map(shared.connect, ("alice", "bob", "carol"))
    bob.publish("x", X + 1, shared=True)
    alice.publish("x", X, shared=True)
    bob.publish("alice/x", X + 2, shared=True)
    assert listed(carol) == [("alice", "x"), ("bob", "alice/x"), ("bob", "x")]
    with pytest.raises(td.NameNotFoundError, match="needs its owner"):
        carol.lookup("x")
    with pytest.raises(td.NameNotFoundError):
        carol.unpublish("x")
    assert_same(bob.lookup("x"), X + 1)
    bob.unpublish("x")
    assert_same(bob.lookup("x", owner="alice"), X)


def test_a_bad_name_or_handle_is_refused(shared):
    session = shared.connect("alice")
    for name, words in [
        ("", "1 to 255 bytes"),
        ("é" * 128, "this one has 256"),
        ("a\nb", r"a\\nb\" has a control"),
        ("\x1b[2J", "control"),
        ("\x9b2J", "control"),
        ("a\0", "control"),
        ("\udcff", "valid Unicode"),
    ]:
        for use in (lambda name: session.publish(name, X)), session.lookup, session.unpublish:
            with pytest.raises(td.InvalidValueError, match=words):
                use(name)
    with pytest.raises(td.InvalidTypeError, match="a name must be a str, but got array"):
        session.publish(X, "x")

    client = shared.client("alice")
    raw = client.open()
    missing = call(client, "Publish", session=raw.id, name="x", handle=5).error
    assert (code_of(missing), "handle 5 is not live" in missing.message) == (Code.NOT_FOUND, True)
    assert session.names() == []
    handle = raw.upload(X)
    call(client, "Publish", session=raw.id, name="x", handle=handle)
    with refused(Code.ALREADY_EXISTS):
        call(client, "Lookup", session=raw.id, lookup={"handle": handle, "name": "x"})
    with refused(Code.RESOURCE_EXHAUSTED, "4097 lookups in a batch"):
        raw.execute(pb.Batch(lookups=[{"handle": 9 + i, "name": "x"} for i in range(4097)]))


@pytest.mark.long
def test_the_most_names_are_listed_by_a_stock_client_and_one_more_is_refused(shared):
    client = shared.client("alice")
    raw = client.open()
    handle = raw.upload(X)
    names = [f"{number:0255}" for number in range(16_384)]
    for name in names:
        call(client, "Publish", session=raw.id, name=name, handle=handle, shared=True)
    with refused(Code.RESOURCE_EXHAUSTED, "16385 names of a tenant; the limit is 16384"):
        call(client, "Publish", session=raw.id, name="more", handle=handle)
    assert call(client, "Publish", session=raw.id, name=names[0], handle=handle, shared=True).info
    bob = shared.connect("bob")
    bob.publish("own", X)
    assert call(client, "ListNames").has_more
    assert [one.name for one in bob.names()] == [*names, "own"]


def test_tensorctl_puts_lists_gets_calls_and_deletes(shared, bin_dir, tmp_path):
    ctl = partial(shared.ctl, cwd=tmp_path)
    name = "a=b:../é \u202e{}"
    np.save(tmp_path / "x.npy", X)
    ctl("alice", "put", name, "x.npy", "--shared")
    (entry,) = json.loads(ctl("bob", "ls", "--json"))
    assert (entry["owner"], entry["name"], entry["shape"]) == ("alice", name, [3, 4])
    assert 's--   "a=b:../é \\u202e{}" float32[3,4]' in ctl("bob", "ls")
    ctl("bob", "get", name, "y.npy", "--owner", "alice")
    assert_same(np.load(tmp_path / "y.npy"), X)
    assert json.loads(ctl("alice", "get", name, "--json"))["outputs"][0]["values"] == X.tolist()

    shared.connect("alice").publish("f", lambda x: (x * 2, x.sum()), arguments=(X,))
    assert "(float32[3,4]) -> float32[3,4], float32[]" in ctl("alice", "ls")
    assert "66" in ctl("alice", "call", "f", "x.npy", "--out", "y.npy")
    assert_same(np.load(tmp_path / "y.npy"), X * 2)
    assert "takes 1 arguments, but got 0" in ctl("alice", "call", "f", status=1)
    assert "is a program, not a tensor" in ctl("alice", "get", "f", status=1)
    assert "must be UTF-8" in ctl("alice", "rm", b"caf\xe9", status=1)
    assert "\x1b" not in ctl("alice", "put", "\x1b[2J", "x.npy", status=1)
    assert "must end in .npy" in ctl("alice", "get", name, "y.txt", status=2)

    assert "nothing is published" in ctl("bob", "rm", name, status=1)
    ctl("alice", "rm", name)
    assert json.loads(ctl("bob", "ls", "--json")) == []
