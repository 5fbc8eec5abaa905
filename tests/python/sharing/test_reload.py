"""SIGHUP."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
import numpy as np
import pytest
from daemon.helpers import Feed, Stream, assert_works, field
from daemon.wire import MIB, Client, Code, pb, refused, wait_until

import tensord as td

from .conftest import hashed


def holder_of(shared, token):
    return shared.opened.enter_context(Client(shared, [("authorization", f"Bearer {token}")]))


def test_a_revoked_tokens_calls_end_and_its_tenants_other_calls_go_on(start_shared):
    shared = start_shared(alice={"tokens": [hashed("old"), hashed("new")]})
    old, new, admin = holder_of(shared, "old"), holder_of(shared, "new"), shared.client("default")
    session, other = old.open(), new.open()
    large = session.op("full", shape=(16 * MIB,), fill_value=1.0)
    session.run(keep=[large])
    header = session.header(session.new_handle(), pb.DTYPE_UINT8, [MIB])
    header.header.reserve = True
    reflection = old.channel.stream_stream(
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
    )
    with (
        Stream(session) as batches,
        Stream(other) as unaffected,
        Feed(header) as chunks,
        Feed(field(7, "*")) as questions,
    ):
        upload = old.Upload.future(chunks)
        upload.initial_metadata()
        # It is far larger than the window, and is read no further for now.
        download = old.Download(pb.DownloadRequest(session=session.id, handle=large))
        answers = reflection(questions, metadata=old.metadata, timeout=30)
        next(download), next(download), next(answers)

        shared.write_config(alice={"tokens": [hashed("new")]})
        shared.reload()
        # The session is still the tenant's, and the stalled download holds its tensor no longer.
        session.client = new
        session.run(release=[large])
        wait_until(lambda: admin.stats()["live_bytes"] == 0)
        for rest in batches.answers, download, answers:
            with refused(Code.UNAUTHENTICATED, "revoked"):
                list(rest)
        with refused(Code.UNAUTHENTICATED, "revoked"):
            upload.result()
        assert unaffected.exchange(pb.Batch(sequence=2)).result.sequence == 2
    with refused(Code.UNAUTHENTICATED):
        old.open()
    assert_works(session)


def test_calls_that_race_with_revocations_are_right_or_refused_and_leave_nothing(start_shared):
    shared = start_shared(alice={}, bob={})
    alice, done = shared.client("alice"), Event()

    def work():
        for _ in range(100_000):
            if done.is_set():
                return
            try:
                with alice.open() as session, Stream(session):
                    assert session.download(session.upload(np.arange(3))).tolist() == [0, 1, 2]
                    assert_works(session)
            except grpc.RpcError as error:
                assert error.code() in (Code.UNAUTHENTICATED, Code.NOT_FOUND), error.details()

    with ThreadPoolExecutor() as pool, Stream(shared.client("bob").open()) as bystander:
        workers = [pool.submit(work) for _ in range(3)]
        try:
            for tenants in [{"alice": {}, "bob": {}}, {"bob": {}}] * 20:
                shared.write_config(**tenants)
                shared.reload()
        finally:
            done.set()
        for worker in workers:
            worker.result()
        assert bystander.exchange(pb.Batch(sequence=2)).result.sequence == 2
    admin = shared.client("default")
    wait_until(lambda: {"sessions": 1, "live_bytes": 0}.items() <= admin.stats().items())


def test_a_token_that_moves_to_another_tenant_keeps_nothing(start_shared):
    shared = start_shared(alice={}, bob={})
    session = shared.client("alice").open()
    with Stream(session) as stream:
        shared.write_config(alice={"tokens": []}, bob={"tokens": [hashed(shared.tokens["alice"])]})
        shared.reload()
        with refused(Code.UNAUTHENTICATED):
            next(stream.answers)
    with refused(Code.NOT_FOUND):
        session.stats()


def test_a_removed_tenants_sessions_are_closed_and_a_new_tenant_is_served(start_shared):
    shared = start_shared(alice={}, bob={})
    admin, idle, staying = (
        shared.client("default"),
        *(shared.client(n).open() for n in ("alice", "bob")),
    )
    idle.upload(np.ones(1000))
    shared.connect("alice")
    x = td.arange(5)
    assert int(td.sum(x)) == 10

    shared.write_config(bob={}, carol={})
    assert "not reloaded" not in shared.reload()
    assert admin.stats()["sessions"] == 1
    wait_until(lambda: admin.stats()["live_bytes"] == 0)
    with pytest.raises(td.SessionLostError, match="token"):
        int(td.sum(x))
    assert_works(staying)
    assert_works(shared.client("carol").open())

    shared.write_config(alice={})
    shared.reload()
    with refused(Code.NOT_FOUND):
        idle.stats()
    assert_works(idle.client.open())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[tenants.bob]\nwieght = 2", 'tensord.toml:2: "wieght"'),
        ("[tenants.bob", "tensord.toml:1: "),
        ("tls-cert = 'a'\ntls-key = 'b'", "takes a restart"),
        (None, "tensord.toml"),
    ],
)
def test_a_bad_reload_keeps_the_old_settings_and_says_why(start_shared, text, words):
    shared = start_shared(alice={})
    with Stream(shared.client("alice").open()) as stream:
        shared.config.unlink() if text is None else shared.config.write_text(text)
        logged = shared.reload()
        assert "not reloaded" in logged and words in logged
        assert stream.exchange(pb.Batch(sequence=2)).result.sequence == 2
    assert_works(shared.client("alice").open())


def test_a_setting_that_a_reload_does_not_apply_is_named(start_shared):
    shared = start_shared()
    shared.write_config(f"max-sessions = 9\nlease = '10m'\nadmin-tokens = ['{hashed('more')}']")
    logged = shared.reload()
    assert "max-sessions has changed" in logged and logged.count("restart") == 1
    info = holder_of(shared, "more").GetInfo(pb.GetInfoRequest())
    assert info.limits.max_sessions == 4096 and info.devices[0].HasField("memory_used_bytes")


def test_the_operators_token_follows_the_file(start_shared, tmp_path):
    shared = start_shared(env={"TENSORD_TOKEN": None, "XDG_STATE_HOME": tmp_path})
    (file,) = tmp_path.rglob("*.token")
    made = holder_of(shared, file.read_text().strip())
    shared.reload()
    assert_works(made.open())

    shared.write_config("token = 'given'")
    shared.reload()
    given = holder_of(shared, "given")
    assert_works(given.open())
    assert not file.exists()

    shared.write_config()
    shared.reload()
    assert_works(holder_of(shared, file.read_text().strip()).open())
    for stale in made, given:
        with refused(Code.UNAUTHENTICATED):
            stale.open()
