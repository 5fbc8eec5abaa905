"""A session's statistics: work by device, the summary, and counting again from 0."""

import json
import re
import time

import numpy as np
import pytest
from client_helpers import connect, metric

import tensord

HELD = {"live_bytes", "live_handles", "program_bytes"}


def work_on_the_cpu():
    x = tensord.asarray(np.ones(1000, np.float32), device="cpu")
    assert float(tensord.loop(5, lambda y: y * y + y / y - y, x)[0]) == 1
    return x


def test_ops_count_where_they_ran_fused_or_not(daemon):
    for optimize in True, False:
        with connect(daemon, optimize=optimize) as session:
            x = tensord.asarray(np.ones(4, np.float32), device="cpu")
            tensord.eval(tensord.tanh(x * 2 + 1).reshape(2, 2))
            assert session.stats()["devices"]["cpu"]["ops"] == 3
            session.reset_stats()
            tensord.eval(tensord.loop(100, lambda y: tensord.tanh(y * y), x))
            assert session.stats()["devices"]["cpu"]["ops"] == 200


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_a_devices_time_lies_within_the_wait_for_it(start_daemon, stand_in, device):
    daemon = start_daemon("--device", "cuda", env=stand_in)
    with connect(daemon, device=device) as session:
        x = tensord.asarray(np.ones(4, np.float32))
        tensord.eval(x + x)
        time.sleep(0.05)  # Idleness must not count.
        session.reset_stats()
        start = time.perf_counter()
        for _ in range(3):
            y = x + x
            session.flush()
        tensord.eval(y)
        devices = session.stats()["devices"]
        waited = time.perf_counter() - start
    assert [*devices] == ["cuda:0", "cuda:1", "cpu"]
    work = devices.pop(device)
    assert work["ops"] == 3
    assert 0 < work["seconds"] < waited
    assert all(idle == {"ops": 0, "seconds": 0} for idle in devices.values())
    assert metric(daemon, "tensord_device_ops_total") == 4
    assert metric(daemon, "tensord_device_seconds_total") > work["seconds"]


def test_a_reset_keeps_what_is_held_and_the_daemons_totals(start_daemon):
    daemon = start_daemon()
    with connect(daemon) as session:
        x = work_on_the_cpu()
        before = session.stats()
        assert all(before[name] for name in [*HELD, "round_trips", "bytes_uploaded", "ops"])
        session.reset_stats()
        after = session.stats()
        counts = {name: n for name, n in after.items() if isinstance(n, int) and n}
        assert counts == {name: before[name] for name in HELD}
        assert all(work == {"ops": 0, "seconds": 0} for work in after["devices"].values())
        assert metric(daemon, "tensord_ops_total") == before["ops"]

        tensord.eval(x + 1)
        del x
        after = session.stats()
        assert (after["ops"], after["round_trips"], after["live_bytes"]) == (1, 1, 0)


def test_a_reset_first_runs_what_is_recorded(session):
    x = tensord.ones(4) + 1
    session.reset_stats()
    assert np.asarray(x).tolist() == [2] * 4
    assert session.stats()["ops"] == 0


def test_it_is_a_dict_that_subtracts(session):
    x = work_on_the_cpu()
    before = session.stats()
    y = x + 1
    change = session.stats() - before
    assert (change["ops"], change["round_trips"], change["live_bytes"]) == (1, 0, y.nbytes)
    assert change["devices"]["cpu"]["ops"] == 1
    assert change["oracle_threshold"] == before["oracle_threshold"] == pytest.approx(0.7)
    assert json.loads(json.dumps(change)) == change


def test_the_summary_shows_every_line_with_its_figures(session):
    x = work_on_the_cpu()
    stats = session.stats()
    lines = dict(re.split("  +", line) for line in str(stats).splitlines())
    assert lines["requests"] == f"round trips 1, batches {stats['batches']}, ops 2, failed 0"
    assert re.fullmatch(rf"ops {stats['devices']['cpu']['ops']}, time [\d.]+ ms", lines["cpu"])
    assert lines["memory"].startswith(f"live {x.nbytes / 1024:.1f} KiB")
    assert lines["network"] == "uploaded 3.9 KiB, downloaded 4 B"
    assert lines["to GPU"] == lines["from GPU"] == "copies 0, size 0 B"
    assert lines["kernels"].endswith("CPU fallbacks 0, loops replaced 0")
    assert lines["spilling"] == "spills 0, copied out 0 B, loaded 0 B"
    assert lines["loads"] == "on demand 0, prefetched 0, used 0, wasted 0"
    assert lines["oracle"].endswith("predictions 0, hits 0")
    assert lines["pattern"] == "unknown, confidence 0.00, threshold 0.70"
