"""The .deb, unpacked outside the checkout."""

import subprocess

import numpy as np
import pytest

import tensord

from .helpers import ROOT, build_with_sdk, run

pytestmark = pytest.mark.long


def test_it_serves_and_its_sdk_builds_the_search_example(build_dir, tmp_path, monkeypatch):
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob(f"tensord_{tensord.__version__}_*.deb")
    assert "libgrpc++" in run("dpkg-deb", "--field", deb, "Depends")
    run("dpkg-deb", "--extract", deb, "root")
    usr = tmp_path / "root" / "usr"
    assert (usr / "share/tensord/proto/tensord/v1/service.proto").exists()
    unit = usr / "lib/systemd/system/tensord.service"
    unit.write_text(unit.read_text().replace("=tensord --", f"={usr}/bin/tensord --"))
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verdict.returncode == 0 and "tensord" not in verdict.stderr, verdict.stderr

    program = build_with_sdk((ROOT / "examples/nearest_neighbors.cc").read_text(), usr, tmp_path)
    np.save("points.npy", np.array([[0.0], [3.0], [10.0]]))
    monkeypatch.setenv("PATH", str(usr / "bin"))
    with tensord.local("--device", "cpu") as session:
        daemon = session._connection.private_daemon
        env = {"TENSORD_ADDRESS": daemon.address, "TENSORD_TOKEN": daemon.token}
        assert "0 (0) 1 (3)" in " ".join(run(program, "points.npy", env=env).split())
