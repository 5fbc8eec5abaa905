"""The search example, against the same search by brute force."""

import json
import re
import subprocess
import sys

import arc_programs
import arc_search
import numpy as np
import pytest
from PIL import Image

from bench.grid.programs import run_candidate
from bench.grid.values import Grid
from tensord import grid

RNG = np.random.default_rng(0)
GRIDS = [RNG.integers(0, 4, shape).tolist() for shape in ((6, 4), (3, 4), (4, 6), (5, 5))]


def pairs_of(text, grids):
    return [{"input": rows, "output": run_candidate(text, rows)} for rows in grids]


def task_of(text, test_text=None):
    return {"train": pairs_of(text, GRIDS[:3]), "test": pairs_of(test_text or text, GRIDS[3:])}


def gives(text, pairs):
    return all(run_candidate(text, rows) == Grid.of(wanted) for rows, wanted in pairs)


def run_example(*arguments):
    command = [sys.executable, arc_search.__file__, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def verdicts(done):
    assert done.returncode == 0, done.stderr
    lines = re.findall(r"^(\S+)  (solved|wrong|untested) +(.+)$", done.stdout, re.MULTILINE)
    return {name: (verdict, text) for name, verdict, text in lines}


def test_only_a_program_that_passes_the_test_pairs_solves_a_task(tmp_path):
    tasks = {
        "two-steps": task_of("replace(rot90(x), 1, 7)"),
        "misleading": task_of("hmirror(x)", "vmirror(x)"),
        "unanswered": task_of("rot180(x)") | {"test": [{"input": GRIDS[3]}]},
        "untaught": task_of("rot180(x)") | {"train": []},
        "too-hard": task_of("fill(x, 9, shift(ofcolor(x, 1), (1, 2)))"),
    }
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    done = run_example(tmp_path / "tasks.json", "--depth=2", "--out", tmp_path / "new/a.png")
    assert verdicts(done) == {
        "two-steps": ("solved", "replace(rot90(x), 1, 7)"),
        "misleading": ("wrong", "hmirror(x)"),
        "unanswered": ("untested", "rot180(x)"),
    }
    assert "Solved 1 of 5 tasks" in done.stdout
    assert re.search(r"candidates in .* a second", done.stdout)
    with Image.open(tmp_path / "new/a.png") as picture:
        drawn = {color for _, color in picture.getcolors(1 << 16)}
    assert [tuple(color) in drawn for color in arc_search.PALETTE[7:]] == [True, False, False]


def test_a_missing_file_is_named(tmp_path):
    done = run_example(tmp_path / "absent.json")
    assert done.returncode == 1
    assert "absent.json" in done.stderr and "Traceback" not in done.stderr


def test_it_finds_what_the_oracle_finds_first(session):
    tasks = [task for task in arc_programs.training_tasks() if np.size(task.train[0].input) <= 9]
    table = arc_programs.candidates(1)
    texts = list(map(str, table))
    findings = list(arc_programs.search(session, table, tasks))
    assert [finding.task for finding in findings] == tasks
    for task, program, is_solved in findings:
        first = next((text for text in texts if gives(text, task.train)), None)
        assert (program and str(program)) == first
        assert is_solved == (first is not None and gives(first, task.test))
    assert sum(finding.is_solved for finding in findings) >= 5


def test_a_task_costs_the_transfer_of_its_grids_and_three_numbers(session):
    table = arc_programs.candidates(2)
    task = grid.Task("", [grid.Pair(GRIDS[0], GRIDS[0])], [])
    list(arc_programs.search(session, table, [task]))
    before = session.stats()
    list(arc_programs.search(session, table, [task]))
    assert session.stats()["bytes_to_device"] - before["bytes_to_device"] < 1000
    assert session.stats()["bytes_from_device"] - before["bytes_from_device"] == 24


@pytest.mark.long
def test_the_whole_search(tmp_path):
    found = verdicts(run_example("--out", tmp_path / "solved.png"))
    tasks = {task.id: task for task in arc_programs.training_tasks()}
    assert len(tasks) == 400
    for name, (verdict, text) in found.items():
        assert gives(text, tasks[name].train)
        assert gives(text, tasks[name].test) == (verdict == "solved")
    assert sum(verdict == "solved" for verdict, _ in found.values()) >= 52
