"""The GPU bundle's `./check`: its verdicts, its deadline and its table, over a miniature suite."""

import os
import select
import sys
from pathlib import Path

import pytest

from bench.gpu.node import Card
from bench.outcome import Outcome, compare, compare_rate
from bench.process import ROOT
from bench.rows import Target, Volume
from deploy.acceptance import __main__ as check
from deploy.acceptance import benchmarks, suite
from deploy.acceptance.section import Command, Context, Section
from deploy.acceptance.table import Row, Verdict

PASS, FAIL, SKIPPED = Verdict
CARD = Card("cuda:0", "A card", 8 << 30)

CONFTEST = """
import shlex, subprocess, pytest

def pytest_addoption(parser):
    parser.addoption("--device")
    parser.addoption("--launcher")

@pytest.fixture
def launch(request):
    subprocess.run([*shlex.split(request.config.getoption("--launcher")), "true"])
"""


@pytest.fixture
def context(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(suite, "PROCESSES", 2)
    for directory in (*suite.SUITES, "logs"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "conftest.py").write_text(CONFTEST)
    return Context(CARD, tmp_path, tmp_path / "logs", 60)


def write_tests(context, **files):
    for name, text in files.items():
        Path(context.root, suite.SUITES[0], f"test_{name}.py").write_text(f"import pytest\n{text}")


def test_the_suite_goes_on_past_each_kind_of_failure(context):
    write_tests(
        context,
        a_broken="import nothing_of_this_name",
        b_wrong="def test_one(): assert 1 + 1 == 3\ndef test_two(): pass",
        c_teardown="def test_one(request): request.addfinalizer(lambda: 1 / 0)",
        d_skipped="def test_one(): pytest.skip('needs two cards')",
        e_right="@pytest.mark.parametrize('n', range(5))\ndef test_one(n): pass",
        f_crash="import os\ndef test_one(): os._exit(0)",
    )
    rows = {row.name: row for row in suite.conformance(context)}
    assert [row.verdict for row in rows.values()] == [FAIL, FAIL, FAIL, SKIPPED, PASS, FAIL]
    assert "nothing_of_this_name" in rows["a_broken"].detail
    assert rows["b_wrong"].detail.startswith("1 passed, 1 failed; test_one: assert")
    assert "ZeroDivisionError" in rows["c_teardown"].detail
    assert rows["d_skipped"].detail == "1 skipped: needs two cards"
    assert rows["e_right"].detail == "5 passed"
    assert rows["f_crash"].detail.startswith("1 not run; test_one")


def test_an_empty_suite_does_not_pass(context):
    assert [row.verdict for row in suite.conformance(context)] == [FAIL]


def test_the_deadline_ends_a_command_and_what_it_started(tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    context = Context(CARD, tmp_path, tmp_path, 1)
    slow, quick = ["sh", "-c", "sleep 60 >held & wait"], ["sh", "-c", "exit 3"]
    assert context.run([Command("slow", slow), Command("quick", quick)]) == [None, 3]
    assert select.select([held], [], [], 30)[0], "the pipe's writer lives on"
    os.close(held)
    assert list(benchmarks.benchmarks(context, ["fma"])) == [
        Row("fma", FAIL, "not run: the section's deadline of 1 s was hit")
    ]


def test_only_a_clean_report_from_the_sanitizer_passes(context, monkeypatch):
    program = context.root / "compute-sanitizer"
    program.write_text(
        """#!/bin/sh
        tool=$2
        while [ "$1" != --log-file ]; do shift; done
        case $tool in
          memcheck) echo "========= ERROR SUMMARY: 0 errors" ;;
          racecheck) echo "========= RACECHECK SUMMARY: 2 hazards displayed" ;;
          initcheck) echo "========= Error: Device not supported." ;;
          synccheck) echo "========= COMPUTE-SANITIZER" ;;
        esac >"$2"
        """
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(context.root), prepend=os.pathsep)
    write_tests(context, one="@pytest.mark.sanitize\ndef test_one(launch): pass")
    assert [row.verdict for row in suite.sanitizer(context)] == [PASS, FAIL, SKIPPED, FAIL]


@pytest.mark.parametrize(
    ("ours", "peer", "on_real_gpu", "verdicts"),
    [
        (1.0, 0.98, True, [PASS]),
        (1.0, 0.96, True, [FAIL]),
        (1.0, 0.96, False, [SKIPPED]),
        (1.0, 2.0, False, [SKIPPED]),
        (1.0, "missing: torch is not installed", True, [SKIPPED, SKIPPED]),
        (1.0, "failed: its result differs from NumPy's", True, [SKIPPED, FAIL]),
        ("failed: its result differs from NumPy's", 1.0, False, [FAIL]),
    ],
)
def test_a_benchmark_passes_only_by_meeting_its_target(ours, peer, on_real_gpu, verdicts):
    peers, target = {"PyTorch": peer}, Target("97%", (), 0.97, of_speed=True)
    outcome = Outcome("product", "", "seconds", ours, [compare(ours, peers, target)], peers)
    rows = [benchmarks.judge(outcome, on_real_gpu), *benchmarks.absentees(outcome)]
    assert [row.verdict for row in rows] == verdicts


@pytest.mark.parametrize(("ours", "verdict"), [(1.9, PASS), (2.1, FAIL), ("failed", FAIL)])
def test_a_rate_passes_only_above_its_bound(ours, verdict):
    volume = Volume(6, "G cells/s")
    outcome = Outcome("life", "", "seconds", ours, [compare_rate(ours, volume, 3)], volume=volume)
    assert benchmarks.judge(outcome, on_real_gpu=True).verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "status", "total"),
    [([], 1, "3 passed, 1 failed, 1 skipped"), (["last"], 0, "2 passed, 0 failed, 1 skipped")],
)
def test_the_table_comes_last_and_has_every_section(
    arguments, status, total, tmp_path, monkeypatch, capsys
):
    def broken(context):
        yield Row("early", PASS, "")
        raise RuntimeError("two\nlines")

    last = [Row("late", PASS, ""), Row("tool", SKIPPED, "not here")]
    sections = {"first": Section("", broken), "last": Section("", lambda context: last)}
    monkeypatch.setattr(check, "SECTIONS", sections)
    monkeypatch.setattr(check, "find_cards", lambda device: [Card("cuda:0", "Emulated", 1 << 30)])
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(sys, "argv", ["check", "--logs", str(tmp_path), *arguments])
    assert check.main() == status
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[-4:] == ["last late pass", "last tool skipped not here", "", total]
    assert ("first section FAIL stopped by RuntimeError: two lines" in lines) == bool(status)
    assert "GPU: cuda:0 Emulated" in lines
