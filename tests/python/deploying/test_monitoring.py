"""The metrics, the alerts and the dashboard, under a real Prometheus."""

import json
import re
import urllib.error
import urllib.parse

import numpy as np
import pytest
import yaml
from daemon.helpers import fetch
from daemon.wire import wait_until

import tensord
from bench.process import adapted, free_address

from .helpers import DEPLOY, run

ALERTS = DEPLOY / "prometheus" / "alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((DEPLOY / "grafana" / "tensord.json").read_text())


def test_prometheus_answers_every_query_of_the_dashboard(
    needs, site, start_node, start_server, tmp_path
):
    needs("prometheus")
    with (site / "tensord.toml").open("a") as config:
        line = run("tensorctl", "token", "--out", "alice.token")
        config.write(f'[tenants.alice]\nmemory = "1GiB"\n{line}')
    daemon, address = start_node(), free_address()
    shipped = (DEPLOY / "prometheus" / "prometheus.yml").read_text()
    own = {"tensord:9447": daemon.metrics_address, "15s": "250ms", "alerts.yml": ALERTS}
    (tmp_path / "prometheus.yml").write_text(adapted(shipped, own))
    flags = f"--web.listen-address={address}", "--storage.tsdb.path=data", "--log.level=warn"
    start_server("prometheus", "--config.file=prometheus.yml", *flags)

    def values(query):
        query = query.replace("$instance", ".*").replace("$__rate_interval", "1m")
        answer = fetch(address, "/api/v1/query?" + urllib.parse.urlencode({"query": query}))
        return [float(series["value"][1]) for series in json.loads(answer)["data"]["result"]]

    def has_seen_work():
        assert float(tensord.asarray(np.ones(1000)).sum()) == 1000
        try:
            return any(values('rate(tensord_batches_total{outcome="ok"}[1m])'))
        except urllib.error.URLError:  # It is starting.
            return False

    with tensord.connect(daemon.address, ca=site / "ca.pem", token_file="alice.token"):
        wait_until(has_seen_work)
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                found = values(target["expr"])
                assert found and np.isfinite(found).all(), target
        for name in re.findall(r"tensord_\w+", ALERTS.read_text()):
            assert values(name), name
        assert (values("tensord_device_up"), values("ALERTS")) == ([1], [])
        text = fetch(daemon.metrics_address, "/metrics")
    assert f'tensord_build_info{{version="{tensord.__version__}"}} 1' in text
    run("promtool", "check", "metrics", input=text)


def batches(ok, failed):
    name = "tensord_batches_total"
    return {(name, 'outcome="ok"'): f"0+{ok}x30", (name, 'outcome="failed"'): f"0+{failed}x30"}


def waits(slow):
    counts = {"1": 100 - slow, "10": 100, "+Inf": 100}
    name = "tensord_batch_queue_seconds_bucket"
    return {(name, f'le="{bound}"'): f"0+{count}x30" for bound, count in counts.items()}


def share(used, limit, label, part, whole=100):
    return {(used, label): f"{part}x30", (limit, label): f"{whole}x30"}


TENANT = "tensord_tenant_memory_bytes", "tensord_tenant_memory_quota_bytes", 'tenant="a"'
DEVICE = "tensord_used_bytes", "tensord_memory_limit_bytes"
# For each alert, series of a sample a minute that set it off, and then some that come close.
HISTORIES = {
    "TensordDown": [{("up", ""): "1x20 0x10"}, {("up", ""): "1x28 0 0"}],
    "TensordRestarting": [
        {("tensord_start_time_seconds", ""): "1x10 2x10 3x10"},
        {("tensord_start_time_seconds", ""): "1x10 2x20"},
    ],
    "TensordDeviceLost": [
        {("tensord_device_up", 'device="cuda:0"'): "1x20 0 1x9"},
        {("tensord_device_up", 'device="cuda:0"'): "0 1x30"},
    ],
    "TensordBatchesFailing": [batches(800, 200), batches(950, 50), batches(1, 1)],
    "TensordQueueing": [waits(20), waits(5)],
    "TensordTenantNearQuota": [share(*TENANT, 95), share(*TENANT, 85), share(*TENANT, 95, 0)],
    "TensordHostMemoryFull": [
        share(*DEVICE, 'device="cpu"', 95),
        share(*DEVICE, 'device="cpu"', 85),
        share(*DEVICE, 'device="cuda:0"', 100),
    ],
    "TensordThrashing": [
        {("tensord_loaded_bytes_total", ""): "0+120000000000x30"},
        {("tensord_loaded_bytes_total", ""): "0+30000000000x30"},
    ],
}


@pytest.mark.parametrize("alert", [rule["alert"] for rule in RULES])
def test_an_alert_fires_when_it_should_and_only_then(needs, tmp_path, alert):
    needs("promtool")
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})'
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f'{name}{{job="tensord", instance="node", {label}}}', "values": values}
                for (name, label), values in history.items()
            ],
            "promql_expr_test": [
                {"expr": firing, "eval_time": "30m", "exp_samples": [{"value": 1}] * (number == 0)}
            ],
        }
        for number, history in enumerate(HISTORIES[alert])
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    run("promtool", "test", "rules", "tests.yml")
