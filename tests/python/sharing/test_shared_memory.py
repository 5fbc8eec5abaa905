"""Transfers through a ring: the SDKs' use of one, and what a client can do to its own."""

import contextlib
import fcntl
import mmap
import os
import socket
import subprocess

import numpy as np
import psutil
import pytest
from daemon.helpers import Feed, assert_works
from daemon.wire import MIB, Client, Code, pb, refused, wait_until

import tensord
from tensord import _ring

from .proxy import Proxy

DATA = np.random.default_rng(0).integers(0, 256, 21 * MIB + 12345, np.uint8)


@pytest.fixture
def raw(daemon):
    with Client(daemon) as client, client.open() as session:
        yield session


class RingUpload(Feed):
    """Of DATA, to handle 1."""

    def __init__(self, session, id=1):
        request = session.header(id, pb.DTYPE_UINT8, DATA.shape)
        request.header.MergeFrom(pb.UploadHeader(id=id, attempt=1, ring=True))
        super().__init__(request)
        self.call = session.client.Upload.future(self)
        self.offer = dict(self.call.initial_metadata()).get("tensord-ring")


def knock(offer, ticket=None):
    """The socket, and the descriptors that came."""
    name, own_ticket, _ = offer.split()
    bells = socket.socket(socket.AF_UNIX)
    bells.settimeout(60)
    bells.connect(f"\0tensord-{name}")
    bells.sendall((ticket or own_ticket).encode())
    return bells, socket.recv_fds(bells, 32, 1)[1]


def round_trip_in_python(peer, _):
    with tensord.connect(peer.address, token=peer.token) as session:
        x, later = tensord.asarray(DATA), session.upload_async(DATA)
        np.testing.assert_array_equal(np.asarray(x ^ 1), DATA ^ 1)
        np.testing.assert_array_equal(session.download_async(later).result(), DATA)


def round_trip_in_cpp(peer, directory):
    np.save(directory / "in.npy", DATA)
    env = {**os.environ, "TENSORD_ADDRESS": peer.address, "TENSORD_TOKEN": peer.token}
    for words in ["put", "ring", "in.npy"], ["get", "ring", "out.npy"], ["rm", "ring"]:
        subprocess.run(["tensorctl", *words], env=env, cwd=directory, check=True, timeout=60)
    np.testing.assert_array_equal(np.load(directory / "out.npy"), DATA)


@pytest.mark.parametrize("round_trip", [round_trip_in_python, round_trip_in_cpp])
@pytest.mark.parametrize("shares", [True, False])
def test_the_sdks_send_no_tensor_over_the_network_if_they_need_not(
    start_daemon, tmp_path, round_trip, shares
):
    with Proxy(start_daemon(*([] if shares else ["--no-shared-memory"]))) as proxy:
        round_trip(proxy, tmp_path)
    assert proxy.bytes_carried < MIB if shares else proxy.bytes_carried > 2 * DATA.nbytes


def test_a_ring_serves_a_gpu_and_files(start_daemon, stand_in, tmp_path):
    with Proxy(start_daemon("--device", "cuda", env=stand_in)) as proxy:
        np.save(tmp_path / "in.npy", DATA)
        with tensord.connect(proxy.address, token=proxy.token):
            tensord.save(tmp_path / "out.npy", tensord.load(tmp_path / "in.npy"))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), DATA)
    assert proxy.bytes_carried < MIB


@pytest.mark.parametrize("bells", [0, 7, 21])
def test_a_ring_that_breaks_gives_way_to_chunks(daemon, monkeypatch, bells):
    ring_bell = _ring._Ring.ring_bell

    def hang_up_in_time(ring):
        ring.rung = getattr(ring, "rung", 0) + 1
        if ring.rung > bells:
            ring._bells.shutdown(socket.SHUT_RDWR)
        ring_bell(ring)

    monkeypatch.setattr(_ring._Ring, "ring_bell", hang_up_in_time)
    round_trip_in_python(daemon, None)


def test_a_socket_that_is_out_of_reach_is_tried_once(daemon, monkeypatch):
    offers, joined = [], _ring._joined

    def join_elsewhere(offer):
        offers.append(offer)
        return joined("not-" + offer)

    monkeypatch.setattr(_ring, "_joined", join_elsewhere)
    with tensord.connect(daemon.address, token=daemon.token):
        np.testing.assert_array_equal(np.asarray(tensord.asarray(DATA)), DATA)
    assert len(offers) == 1


def test_a_client_cannot_resize_its_memory_and_may_free_it(raw):
    with RingUpload(raw) as upload:
        bells, (memory,) = knock(upload.offer)
        with bells:
            for size in 0, 8 * MIB:
                with pytest.raises(PermissionError):
                    os.ftruncate(memory, size)
            with pytest.raises(PermissionError):
                fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
            with mmap.mmap(memory, 0) as mapped:
                mapped[:] = b"\1" * len(mapped)
                mapped.madvise(mmap.MADV_REMOVE)
            os.close(memory)
            for _ in range(22):
                bells.sendall(b"\0")
                assert bells.recv(1)
    upload.call.result()
    assert not raw.download(1).any()


def test_a_ring_opens_to_its_own_ticket_alone(raw):
    with RingUpload(raw, 1) as first, RingUpload(raw, 2) as second:
        bells, descriptors = knock(first.offer, second.offer.split()[1])
        bells.close()
        assert not descriptors
        _ring.send(first.offer, DATA.data, 0, lambda _: True)
    first.call.result()
    np.testing.assert_array_equal(raw.download(1), DATA)


def test_rings_are_limited_and_leave_nothing_behind(start_daemon):
    daemon = start_daemon()
    process = psutil.Process(daemon.process.pid)
    with Client(daemon) as client, client.open() as session:
        assert_works(session)
        descriptors = process.num_fds()
        with contextlib.ExitStack() as calls:
            uploads = [calls.enter_context(RingUpload(session, id)) for id in range(11, 28)]
            assert [upload.offer is None for upload in uploads] == [False] * 16 + [True]
            bells, (memory,) = knock(uploads[0].offer)
        with bells, refused(Code.FAILED_PRECONDITION, "broke off"):
            uploads[0].call.result()
        assert os.fstat(memory).st_blocks == 0
        os.close(memory)
        wait_until(lambda: process.num_fds() == descriptors)
        wait_until(lambda: session.stats()["queued_bytes"] == 0)
