"""The Dockerfile's steps, each stage in a bare Debian root that stands for its base image."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from daemon.wire import wait_until

import tensord

from .helpers import ROOT, run

pytestmark = pytest.mark.long
TOOLKIT = Path("/usr/local/cuda")


class Stage:
    def __init__(self, root, base):
        self.root, self.directory, self.settings = root, "/", {}
        self.env = {"PATH": f"{TOOLKIT}/bin:/usr/sbin:/usr/bin"}
        self.mounts = {"/proc": "/proc", "/dev": "/dev", "/sys": "/sys"}
        if "-devel-" in base:
            self.mounts[TOOLKIT] = TOOLKIT

    def command(self, *words, mounts=None, user="0:0"):
        """The mounts end with it."""
        script = ""
        for source, target in (self.mounts | (mounts or {})).items():
            script += f"mount --rbind --mkdir {source} {self.root}{target} && "
        enter = "chroot", f"--userspec={user}", self.root, "env", "-i", "-C", self.directory
        variables = [f"{name}={value}" for name, value in self.env.items()]
        namespace = "unshare", "--mount", "sh", "-c", script + 'exec "$@"', "sh"
        return [*namespace, *enter, *variables, *words]

    def follow(self, instruction, text, stages):
        if instruction == "WORKDIR":
            self.directory = text
        elif instruction == "ENV":
            self.env |= dict(pair.split("=") for pair in text.split())
        elif instruction == "COPY":
            source, target = text.split()
            for name in run("git", "ls-files", source, cwd=ROOT).splitlines():
                place = self.root / self.directory[1:] / target
                place /= name if source == "." else Path(name).name
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, place)
        elif instruction == "RUN":
            mounts = {}
            if found := re.match(r"--mount=from=(\w+),source=(\S+),target=(\S+)", text):
                mounts, text = {f"{stages[found[1]].root}{found[2]}": found[3]}, text[found.end() :]
            subprocess.run(self.command("sh", "-c", text, mounts=mounts), check=True)
        else:
            self.settings[instruction] = text

    def as_container(self, setting, *words):
        """Its ENTRYPOINT or its HEALTHCHECK."""
        program = json.loads(re.search(r"\[.*", self.settings[setting])[0])
        return self.command(*program, *words, user=self.settings["USER"])


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    if os.geteuid() != 0 or not shutil.which("debootstrap") or not TOOLKIT.exists():
        pytest.skip("it needs root, debootstrap and the CUDA toolkit")
    roots = tmp_path_factory.mktemp("roots")
    run("debootstrap", "--variant=minbase", "trixie", roots / "bare")
    stages = {}
    dockerfile = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    for instruction, text in re.findall(r"^(?!ARG)([A-Z]+) (.*)", dockerfile, re.M):
        if instruction == "FROM":
            base, _, name = text.split()
            run("cp", "-a", roots / "bare", roots / name)
            stage = stages[name] = Stage(roots / name, base)
        else:
            stage.follow(instruction, text, stages)
    return stages


def prepare(image):
    """Gives the command that starts its daemon, on loopback."""
    assert not [*image.root.glob("etc/tensord/*"), *image.root.glob("usr/bin/g++")]
    run(*image.command("tensorctl", "init", "/etc/tensord", user=image.settings["USER"]))
    flags = "--listen=127.0.0.1:7447", "--metrics-listen=127.0.0.1:0"
    return image.as_container("ENTRYPOINT", *json.loads(image.settings["CMD"]), *flags)


def test_the_vulkan_image_serves_as_its_user_and_is_healthy(stages, start_server):
    image = stages["vulkan"]
    start, health = prepare(image), image.as_container("HEALTHCHECK")
    assert subprocess.run(health).returncode != 0
    start_server(*start, "--device=vulkan")
    wait_until(lambda: subprocess.run(health).returncode == 0)
    config = image.root / "etc" / "tensord"
    access = {"ca": config / "ca.pem", "token_file": config / "admin.token"}
    with tensord.connect("127.0.0.1:7447", **access) as session:
        assert (int(tensord.arange(4).sum()), session.device) == (6, "vulkan:0")


def test_the_cuda_image_has_nvidias_libraries_and_names_a_forgotten_gpu(stages):
    image = stages["cuda"]
    known = run(*image.command("ldconfig", "-p"))
    assert all(f"lib{name}.so.13" in known for name in ["nvrtc", "nvrtc-builtins", "cublasLt"])
    assert "--gpus" in run(*prepare(image), status=1)
