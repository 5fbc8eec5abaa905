"""Published names in the state directory."""

import hashlib
import os
import random
import resource
import shutil
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from daemon.wire import BFLOAT16, DTYPE_CODES, MIB, Client, wait_until

import tensord as td

from .name_helpers import X, assert_same, call, file_of, listed

STORED = Path(__file__).with_name("format_1")
PREAMBLE = b'{"__metadata__":{"format":"tensord-name","format_version":"1","sha256":"'
CHECKSUM = slice(8 + len(PREAMBLE), 8 + len(PREAMBLE) + 64)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def restart(start_shared, state):
    """Stops the daemon before, and starts one on the same directory."""
    started = []

    def start(*flags, **tenants):
        if started:
            started[-1].opened.close()
            started[-1].stop()
        started.append(start_shared("--state-dir", state, *flags, **tenants))
        return started[-1]

    return start


def files_in(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_every_dtype_comes_back_and_safetensors_opens_its_file(restart, state):
    session = restart().connect("default")
    arrays = {
        f"{dtype} {shape}": (np.arange(np.prod(shape)) * (1 + 2j if dtype.kind == "c" else 1))
        .astype(dtype)
        .reshape(shape)
        for dtype in DTYPE_CODES
        for shape in [(2, 3)] + [(), (0, 5), (MIB // 3,)] * (dtype.kind in "bc")
    }
    for name, x in arrays.items():
        session.publish(name, x, persist=True, shared=x.ndim == 2)
    session.publish("passing", X)
    before = [info for info in session.names() if info.persistent]

    for name, x in arrays.items():
        data = file_of(state, name).read_bytes()
        assert data[8:].startswith(PREAMBLE)
        assert data[CHECKSUM].decode() == hashlib.sha256(data[CHECKSUM.stop :]).hexdigest()
        with safetensors.safe_open(file_of(state, name), "numpy") as file:
            assert file.metadata()["name"] == name
            stored = file.get_tensor("tensor")
        assert_same(stored, np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x)

    session = restart().connect("default")
    assert session.names() == before
    for name, x in arrays.items():
        back = session.lookup(name)
        assert str(back.dtype) == str(x.dtype)
        assert_same(np.asarray(back, x.dtype), x)
    assert session.publish(f"{BFLOAT16} (2, 3)", X).version == 2


def test_the_first_format_is_still_read(restart, state):
    shutil.copytree(STORED, state / "names" / "default")
    session = restart().connect("default")
    assert [(one.name, one.version, one.shared) for one in session.names()] == [
        ("affine", 1, False),
        ("phases/é", 2, True),
    ]
    assert_same(session.lookup("phases/é"), np.array([1, 1j, -0.5 - 2j]))
    assert_same(session.lookup("affine")(np.float32([1, 2])), np.float32([15, 22]))
    bound = safetensors.numpy.load_file(file_of(state, "affine"))["bound.0"]
    assert_same(bound, np.float32([[1, 2], [3, 4]]))


def test_a_name_is_never_a_path(restart, state, tmp_path):
    names = ["../../escape", str(tmp_path / "absolute"), ".", "a/b", "A/B", 'é "{}\\', "x" * 255]
    session = restart().connect("default")
    for place, name in enumerate(names):
        session.publish(name, X + place, persist=True)
    assert {*files_in(tmp_path)} == {state / "lock", *(file_of(state, name) for name in names)}
    assert stat.S_IMODE(file_of(state, ".").stat().st_mode) == 0o600
    session = restart().connect("default")
    for place, name in enumerate(names):
        assert_same(session.lookup(name), X + place)


def test_a_deleted_or_no_longer_persistent_name_does_not_come_back(restart, state):
    session = restart().connect("default")
    for name in "deleted", "replaced":
        session.publish(name, X, persist=True)
    session.unpublish("deleted")
    session.publish("replaced", X + 1)
    assert not files_in(state / "names")
    assert restart().connect("default").names() == []


def test_two_daemons_cannot_open_one_directory(restart, state, bin_dir, tmp_path):
    first = restart()
    (tmp_path / "link").symlink_to(state)
    command = [bin_dir / "tensord", "--exit-with-stdin", "--state-dir", tmp_path / "link"]
    second = subprocess.run(
        command, env=first.env, input="", capture_output=True, text=True, timeout=30
    )
    assert second.returncode != 0
    assert "another daemon has it open" in second.stderr
    first.connect("default").publish("x", X, persist=True)


def test_a_full_disk_fails_the_publish_and_keeps_the_earlier_version(restart, state):
    shared = restart()
    session = shared.connect("default")
    session.publish("x", X, persist=True)
    before = files_in(state)
    resource.prlimit(shared.process.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
    with pytest.raises(td.ResourceExhaustedError, match='publish "x": cannot write its file'):
        session.publish("x", td.ones(MIB), persist=True)
    assert files_in(state) == before
    assert_same(session.lookup("x"), X)
    session.sync()
    assert shared.client("default").stats()["live_bytes"] == X.nbytes
    assert_same(restart().connect("default").lookup("x"), X)


def test_the_disk_quota_counts_each_name_once_and_holds_after_a_restart(restart):
    tenants = {"alice": {"disk": "1MiB"}, "bob": {}}
    large = np.zeros(600_000, np.uint8)
    session = restart(**tenants).connect("alice")
    for _ in range(2):
        session.publish("a", large, persist=True)
    shared = restart(**tenants)
    session = shared.connect("alice")
    with pytest.raises(
        td.ResourceExhaustedError, match=r"take 600\d\d\d of a disk quota of 1048576"
    ):
        session.publish("b", large, persist=True)
    assert listed(session) == [("alice", "a")]
    shared.connect("bob").publish("b", np.tile(large, 2), persist=True)
    session.unpublish("a")
    session.publish("b", large, persist=True)


def test_every_damaged_file_is_reported_and_set_aside_and_the_rest_load(restart, state):
    session = restart().connect("default")
    size = file_of(state, session.publish("000", X, persist=True).name).stat().st_size
    version_digit = 8 + PREAMBLE.index(b'"1"') + 1

    def flip(at):
        return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]

    harms = [flip(at) for at in (*range(0, size, 11), size - 1, version_digit)]
    harms += [lambda data, end=end: data[:end] for end in (0, 7, 8, 100, size - 1)]
    harms += [lambda data: data + b"\0", lambda data: bytes(len(data))]
    harms += [lambda _: file_of(state, "000").read_bytes()]
    harms += [lambda _: safetensors.numpy.save({"tensor": X})]
    harms += [lambda _: (10**6).to_bytes(8, "little") + b"[" * 10**6]
    damaged = {}
    for number, harm in enumerate(harms, 1):
        path = file_of(state, session.publish(f"{number:03}", X, persist=True).name)
        damaged[path] = harm(path.read_bytes())
        path.write_bytes(damaged[path])
    file_of(state, "cut off").with_suffix(".draft").write_bytes(b"half")

    shared = restart()
    session = shared.connect("default")
    assert listed(session) == [("default", "000")]
    assert_same(session.lookup("000"), X)
    for path, data in damaged.items():
        assert f"{path} is damaged" in shared.log()
        assert [one.read_bytes() for one in path.parent.glob(f"{path.name}.damaged-*")] == [data]
    assert len(files_in(state / "names")) == len(damaged) + 1
    assert "damaged" not in restart().log()


def test_what_is_not_ours_to_read_is_left_untouched(restart, state):
    shared = restart(alice={})
    shared.connect("alice").publish("hers", X, persist=True, shared=True)
    shared.connect("default").publish("newer", X, persist=True)
    newer = file_of(state, "newer")
    newer.write_bytes(newer.read_bytes().replace(b'"format_version":"1"', b'"format_version":"2"'))
    newer.with_name("notes.txt").write_text("the operator's")
    os.mkfifo(file_of(state, "pipe"))
    before = files_in(state)

    shared = restart()
    session = shared.connect("default")
    assert session.names() == []
    assert "format version 2" in shared.log()
    assert "not a regular file" in shared.log()
    with pytest.raises(td.Error, match="does not replace, since it has format version 2"):
        session.publish("newer", X, persist=True)
    session.publish("newer", X)
    session.unpublish("newer")
    assert files_in(state) == before

    for _ in range(2):
        shared.write_config(alice={})
        shared.reload()
        wait_until(lambda: listed(session) == [("alice", "hers")])
        hers = session.lookup("hers", owner="alice")
        shared.write_config()
        shared.reload()
        wait_until(lambda: session.stats()["live_bytes"] == X.nbytes)
        assert session.names() == []
        assert_same(hers, X)
    assert files_in(state) == before


def test_a_file_that_finds_no_memory_is_kept_and_says_so(restart):
    session = restart().connect("default")
    session.publish("large", td.ones(MIB), persist=True)
    session.publish("small", X, persist=True)
    session = restart("--host-memory", "1MiB").connect("default")
    assert_same(session.lookup("small"), X)
    assert "could not load it" in session.names()[0].error
    with pytest.raises(td.Error, match="is on the disk, but"):
        session.lookup("large")
    assert float(td.sum(restart().connect("default").lookup("large"))) == MIB


def content(number):
    """It tells its number, and no part of it is like that of another."""
    rng = np.random.default_rng(number)
    return np.append(number, rng.integers(2**62, size=rng.integers(200_000)))


@pytest.mark.parametrize("rounds", [4, pytest.param(200, marks=pytest.mark.long)])
def test_a_kill_while_publishing_loses_nothing_acknowledged_and_tears_nothing(
    launch, state, rounds
):
    names = "a", "b", "c"
    acknowledged, attempted = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
    delays, caught_writing = random.Random(0), 0

    def publish_until_killed(client, name):
        session = client.open()
        with pytest.raises(grpc.RpcError) as end:
            for _ in range(1000):
                attempted[name] += 1
                handle = session.upload(content(attempted[name]))
                call(client, "Publish", session=session.id, name=name, handle=handle, persist=True)
                acknowledged[name] = attempted[name]
                session.run(release=[handle])
        assert end.value.code() == grpc.StatusCode.UNAVAILABLE

    def check(daemon):
        assert "damaged" not in daemon.log()
        assert not [*state.rglob("*.draft")]
        with td.connect(daemon.address, token=daemon.token) as session:
            for name in filter(acknowledged.get, names):
                x = np.asarray(session.lookup(name))
                assert acknowledged[name] <= x[0] <= attempted[name]
                assert_same(x, content(x[0]))

    def publish_and_kill(daemon):
        with Client(daemon) as client, ThreadPoolExecutor(len(names)) as pool:
            before = dict(acknowledged)
            publishers = [pool.submit(publish_until_killed, client, name) for name in names]
            try:
                wait_until(lambda: all(acknowledged[name] > before[name] for name in names))
                time.sleep(delays.uniform(0, 0.03))
            finally:
                daemon.process.kill()
                daemon.process.wait()
            for publisher in publishers:
                publisher.result()

    for _ in range(rounds):
        with launch("--state-dir", state) as daemon:
            check(daemon)
            publish_and_kill(daemon)
        caught_writing += any(state.rglob("*.draft"))
    with launch("--state-dir", state) as daemon:
        check(daemon)
    print(f"{caught_writing} of {rounds} kills came during a write; {acknowledged=}")
    assert caught_writing >= rounds // 20
