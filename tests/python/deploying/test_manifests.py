"""The Helm chart and the Compose file, as far as can be told with no cluster and no engine."""

import json
import os
import re

import kubernetes_validate
import pytest
import yaml

import tensord

from .helpers import DEPLOY, run

CHART = DEPLOY / "helm" / "tensord"


def render(*settings):
    flags = [f"--set={setting}" for setting in settings]
    run("helm", "lint", "--strict", CHART, *flags)
    objects = yaml.safe_load_all(run("helm", "template", "gpu", CHART, *flags))
    return {each["kind"]: each for each in objects if each}


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["plaintext=true", "drainSeconds=300", "replicas=3", "serviceMonitor.enabled=true"],
        ["runtimeClassName=nvidia", "state.storageClass=fast", "image.pullSecrets[0].name=a"],
    ],
)
def test_the_chart_fits_the_schemas_and_its_drain_fits_the_grace_period(needs, settings):
    needs("helm")
    objects = render(*settings)
    for kind in "Service", "StatefulSet":
        assert kubernetes_validate.validate(objects[kind], "1.33", strict=True)
    pod = objects["StatefulSet"]["spec"]["template"]
    (drain,) = re.findall(r"--drain=(\d+)s", json.dumps(pod))
    assert int(drain) + 5 <= pod["spec"]["terminationGracePeriodSeconds"]
    assert objects["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    if monitor := objects.get("ServiceMonitor"):
        assert (
            monitor["spec"]["selector"]["matchLabels"] == objects["Service"]["metadata"]["labels"]
        )


def test_a_mistyped_value_is_refused(needs):
    needs("helm")
    assert "replica" in run("helm", "template", CHART, "--set=replica=2", status=1)


def test_a_daemon_starts_with_the_pods_arguments_and_passes_its_probe(
    needs, site, start_daemon, tmp_path
):
    needs("helm")
    (container,) = render("device=cpu")["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    secrets = {
        "config/tensord.toml": "tensord.toml",
        "tls/tls.crt": "cert.pem",
        "tls/tls.key": "key.pem",
        "tls/ca.crt": "ca.pem",
    }
    for mounted, name in secrets.items():
        (tmp_path / mounted).parent.mkdir(exist_ok=True)
        (site / name).rename(tmp_path / mounted)

    def here(words):
        return [word.replace("/run/tensord", str(tmp_path)) for word in words]

    daemon = start_daemon(*here(container["args"]))
    run(*here(container["readinessProbe"]["exec"]["command"]), "--address", daemon.address)


def test_compose_has_no_default_password_and_no_port_open_to_the_world(needs):
    needs("docker-compose")
    command = "docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format=json"
    assert "GRAFANA_PASSWORD" in run(*command, status=1)
    services = json.loads(run(*command, env=os.environ | {"GRAFANA_PASSWORD": "x"}))["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 2
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    assert all(os.path.exists(mount["source"]) for mount in mounts if mount["type"] == "bind")


def test_there_is_one_version(daemon):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    versions = [run(program, "--version").split()[-1] for program in ("tensord", "tensorctl")]
    versions += [json.loads(run("tensorctl", "info", "--json", env=daemon.env))["version"]]
    assert {*versions, chart["version"], chart["appVersion"]} == {tensord.__version__}
