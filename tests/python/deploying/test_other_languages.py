"""Clients with no SDK, and the code of the README and the tutorial."""

import os
import re
import sys

import pytest

from bench.process import adapted

from .helpers import ROOT, build_with_sdk, run


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_the_protocol_passes_buf_lint(needs):
    needs("buf")
    run("buf", "lint", ROOT / "proto")


def test_the_go_example_as_the_docs_build_it(needs, daemon, tmp_path):
    needs("protoc-gen-go-grpc")
    for name in "proto", "examples":
        (tmp_path / name).symlink_to(ROOT / name)
    (script,) = [text for text in blocks("docs/protocol.md", "sh") if "go run" in text]
    output = run("bash", "-ec", script, env=daemon.env | {"PWD": str(tmp_path)})
    assert output == "2000 sums: [0 2000 4000] ... 3998000\n"


def test_the_grpcurl_example(needs, daemon):
    needs("grpcurl")
    output = run(ROOT / "examples" / "grpcurl.sh", env=daemon.env | {"PATH": os.environ["PATH"]})
    assert output.split() == ["101", "104", "109", "116"]


def test_the_readme_has_no_block_that_is_not_tried_here():
    assert re.findall(r"^```(\w+)", (ROOT / "README.md").read_text(), re.M) == [
        *("sh", "python", "python", "cpp", "sh")
    ]


def test_the_readmes_targets_exist():
    """One is this test's own run, and client/test_demo.py has the other's work."""
    for target in re.findall(r"^make (\w+)", blocks("README.md", "sh")[0], re.M):
        assert "cmake --build" in run("make", "--dry-run", target, cwd=ROOT)


def test_the_readmes_python(daemon):
    lines = run(sys.executable, "-c", "".join(blocks("README.md", "python")), env=daemon.env)
    *indices, round_trips, loss = lines.splitlines()
    assert (len(indices), round_trips) == (4, "1") and float(loss) < 0.1


def test_the_tutorial_prints_what_it_says(start_daemon):
    program = "".join(blocks("docs/tutorial.md", "python"))
    printed = run(sys.executable, "-c", program, env=start_daemon().env).splitlines()
    assert printed == re.findall(r"^print.*  # (.*)", program, re.M)


def test_the_readmes_cpp_builds_against_the_installed_sdk(build_dir, daemon, tmp_path):
    if re.search("TENSORD_SANITIZE:STRING=.", (build_dir / "CMakeCache.txt").read_text()):
        pytest.skip("the SDK needs its sanitizers")
    run("cmake", "--install", build_dir, "--component", "sdk", "--prefix", "sdk")
    program = build_with_sdk(*blocks("README.md", "cpp"), tmp_path / "sdk", tmp_path)
    shares = [float(word) for word in re.findall(r"0\.\d+", run(program, env=daemon.env))]
    assert len(shares) == 4 and 2 / 3 <= shares[0] + shares[1] < 1


def test_the_readmes_grpcurl(needs, start_daemon):
    needs("grpcurl")
    daemon = start_daemon(env={"TENSORD_TOKEN": None})
    command = adapted(blocks("README.md", "sh")[1], {"127.0.0.1:7447": daemon.address})
    assert re.findall(r"0\.\d{3}", run("bash", "-ec", command)) == ["0.090", "0.244", "0.665"]
