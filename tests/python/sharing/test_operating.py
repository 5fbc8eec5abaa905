"""What an operator sees and does: tensorctl's admin commands, metrics by tenant, and JSON logs."""

import datetime
import json
import socket

import numpy as np
import pytest
from daemon.helpers import assert_works, scrape
from daemon.wire import MIB, Code, pb, refused, wait_until

import tensord


@pytest.fixture
def shared(start_shared):
    return start_shared(alice={"memory": "64MiB", "weight": 3}, bob={})


def test_sessions_and_top_show_who_holds_what(shared):
    away = shared.client("bob").open(lease_ms=3_600_000)
    away.upload(np.zeros(MIB, np.uint8))
    shared.connect("alice")
    x = tensord.zeros(3 * MIB, dtype=tensord.uint8)
    tensord.eval(x)

    first, second = json.loads(shared.ctl("default", "sessions", "--json"))
    assert (first["tenant"], first["number"], first["lease_left_ms"]) == ("alice", 2, None)
    assert 3 * MIB < first["memory_bytes"] < 3.1 * MIB and first["handles"] == 1
    assert (second["tenant"], second["memory_bytes"] // MIB) == ("bob", 1)
    assert 3_000_000 < second["lease_left_ms"] <= 3_600_000

    tenants = json.loads(shared.ctl("default", "top", "--json"))["tenants"]
    terms = [(one["name"], one["weight"], one["quota_bytes"], one["sessions"]) for one in tenants]
    assert terms == [("alice", 3, 64 * MIB, 1), ("bob", 1, None, 1), ("default", 1, None, 0)]
    text = shared.ctl("default", "top", "--count", "2", "--interval", "0.01")
    rows = [line.split() for line in text.splitlines() if line.startswith("alice")]
    held = ["alice", "3", "1", "3.0", "MiB", "64.0", "MiB", "0"]
    assert rows == [[*held, "-", "-"], [*held, "0", "0%"]]
    assert "away, 0:59:" in text and away.id not in text

    series, _ = scrape(shared)
    assert series['tensord_tenant_memory_bytes{tenant="alice"}'] == first["memory_bytes"]
    assert series['tensord_tenant_memory_quota_bytes{tenant="alice"}'] == 64 * MIB
    assert series['tensord_tenant_batches_total{tenant="alice"}'] == first["batches"] > 0
    assert series['tensord_tenant_sessions{tenant="bob"}'] == 1


def test_kill_stops_a_loop_and_frees_its_session_alone(shared):
    victim, neighbour = shared.client("alice").open(), shared.client("alice").open()
    step = victim.program(lambda x: victim.op("cos", x))
    endless = victim.op("loop", victim.upload(np.ones(1000)), body=step, count=10**15)
    call = victim.client.Execute.future(victim.request(victim.batch(fetch=[endless])))
    wait_until(lambda: scrape(shared)[0]['tensord_tenant_queued_batches{tenant="alice"}'] == 1)

    assert json.loads(shared.ctl("default", "kill", "1", "--json")) == {"killed": 1}
    assert call.code() == Code.NOT_FOUND and "session lost" in call.details()
    assert neighbour.client.stats()["live_bytes"] == 0
    assert_works(neighbour)
    assert "no open session has the number 1" in shared.ctl("default", "kill", "1", status=1)
    with refused(Code.NOT_FOUND):
        victim.execute(pb.Batch())


def test_only_an_admin_may(shared):
    session = shared.client("alice").open()
    for words in ["top"], ["sessions"], ["kill", "1"]:
        assert "needs an admin token" in shared.ctl("alice", *words, status=4)
    assert_works(session)


def test_every_line_of_a_json_log_is_an_object(start_shared):
    shared = start_shared("--log-format", "JSON", alice={})
    key = 'a "quoted" \\ key\x1b'
    shared.config.write_text(f"{json.dumps(key)} = 1")
    shared.reload()
    host, port = shared.address.split(":")
    with socket.create_connection((host, int(port))) as stranger:
        stranger.sendall(b"\xff not HTTP/2\r\n\r\n")
    shared.stop()
    entries = [json.loads(line) for line in shared.log().splitlines()]
    assert all([*entry] == ["time", "level", "message"] for entry in entries)
    time = datetime.datetime.fromisoformat(entries[0]["time"])
    assert abs(datetime.datetime.now(datetime.UTC) - time) < datetime.timedelta(minutes=20)
    (complaint,) = [entry for entry in entries if "not reloaded" in entry["message"]]
    assert complaint["level"] == "error" and "quoted" in complaint["message"]
