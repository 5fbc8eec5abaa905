"""`session.profile()`."""

import itertools
import json
import time
from collections import defaultdict

import numpy as np
import pytest
from daemon.helpers import memory_of
from daemon.wire import wait_until

import tensord

LARGE = np.arange(1 << 20, dtype=np.float32)


def tracks_of(path):
    """Checks that no two spans of a track overlap, which Perfetto would drop."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[names[event["tid"]]].append(event)
    for spans in tracks.values():
        assert spans[0]["ts"] >= 0 and all(span["dur"] >= 0 for span in spans)
        assert all(a["ts"] + a["dur"] < b["ts"] + 0.0005 for a, b in itertools.pairwise(spans))
    return tracks


def connect(daemon, **options):
    return tensord.connect(daemon.address, token=daemon.token, **options)


def test_it_shows_each_streams_waits_and_kernels_and_the_transfers(session, tmp_path):
    before = tensord.sin(tensord.ones(3))
    started = time.perf_counter()
    with session.profile(tmp_path / "trace.json"):
        x = tensord.asarray(LARGE)
        np.testing.assert_array_equal(np.asarray(x * 2 + 1), LARGE * 2 + 1)
        with session.create_stream():
            total = tensord.sum(x)
    took = (time.perf_counter() - started) * 1e6
    tensord.eval(tensord.cos(before), total)

    tracks = tracks_of(tmp_path / "trace.json")
    assert [span["name"] for span in tracks["stream 0: cpu"]] == ["multiply add"]
    assert [span["name"] for span in tracks["stream 1: cpu"]] == ["sum"]
    for direction in "uploads", "downloads":
        assert sum(span["args"]["bytes"] for span in tracks[direction]) == LARGE.nbytes
    wait, kernel = tracks["stream 1: queued"][0], tracks["stream 1: cpu"][0]
    assert wait["ts"] + wait["dur"] <= kernel["ts"] < kernel["ts"] + kernel["dur"] < took
    assert tracks["stream 1: planning"][0]["name"] == wait["name"]


def test_a_gpus_kernels_and_copies_each_have_a_span(start_daemon, stand_in, tmp_path):
    daemon = start_daemon("--device", "cuda", env=stand_in)
    with connect(daemon) as session, session.profile(tmp_path / "trace.json"):
        x = tensord.asarray(np.eye(4, dtype=np.float32) * 2)
        assert np.asarray(x @ x @ x)[0, 0] == 8
    spans = tracks_of(tmp_path / "trace.json")["stream 0: cuda:0"]
    assert [span["name"] for span in spans] == ["to the GPU", "matmul", "matmul", "from the GPU"]
    assert spans[-1]["args"]["bytes"] == 64


def test_a_long_profile_comes_whole_and_is_then_freed(start_daemon, tmp_path):
    daemon = start_daemon()
    with connect(daemon) as session:
        with session.profile(tmp_path / "trace.json"):
            result = float(tensord.loop(10_000, tensord.cos, tensord.ones(2))[0])
        wait_until(lambda: memory_of(daemon, "default") < 10_000)
    names = [span["name"] for span in tracks_of(tmp_path / "trace.json")["stream 0: cpu"]]
    assert names.count("cos") == 10_000
    assert result == pytest.approx(0.739085)


def test_a_block_that_raises_writes_nothing(session, tmp_path):
    with pytest.raises(KeyError), session.profile(tmp_path / "trace.json"):
        raise KeyError
    assert not [*tmp_path.iterdir()]
