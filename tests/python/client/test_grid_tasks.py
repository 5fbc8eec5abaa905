"""ARC task files, as people have them."""

import gzip
import json

import pytest

import tensord
from tensord import grid
from tensord.grid import Pair, Task

A, B, C = [[1, 2]], [[3], [4]], [[0]]
SOLVED = {"train": [{"input": A, "output": B}], "test": [{"input": B, "output": C}]}
OPEN = {"train": SOLVED["train"], "test": [{"input": B}]}
TEXT = json.dumps(SOLVED, indent=1)


def solved(id, split=""):
    return Task(id, [Pair(A, B)], [Pair(B, C)], split)


def unsolved(id, split=""):
    return Task(id, [Pair(A, B)], [Pair(B, None)], split)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", SOLVED | {"name": "ignored"}),
        ("a.JSON", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.json", TEXT.encode("utf-16")),
        ("a.json", TEXT.replace("3", "3.0").replace("output", " Output").encode()),
        ("a.json.gz", gzip.compress(TEXT.encode())),
        ("a", gzip.compress(TEXT.encode())),
        ("all.json", {"a": SOLVED}),
    ],
    ids=lambda _: "",
)
def test_one_task(tmp_path, name, content):
    task = grid.load_task(write(tmp_path / name, content))
    assert task == solved("a")
    assert json.dumps(task.train) == json.dumps([[A, B]])


def test_a_directory_and_its_subdirectories(tmp_path):
    for name in "training/b.json", "training/a.json", "evaluation/more/a.json", "c.json":
        write(tmp_path / name, SOLVED)
    for name in "README.md", "training/._a.json", ".git/x.json":
        write(tmp_path / name, b"no task")
    (tmp_path / "training" / "again").symlink_to(tmp_path)
    training = [solved("a", "training"), solved("b", "training")]
    assert grid.load_tasks(tmp_path) == [solved("c"), solved("a", "evaluation/more"), *training]
    assert grid.load_tasks(str(tmp_path), split="training") == training
    assert grid.load_task(tmp_path, "a", split="training") == training[0]
    for id, words in (None, "4 tasks"), ("a", "each of the splits"), ("z", "no task 'z'"):
        with pytest.raises(tensord.InvalidValueError, match=words):
            grid.load_task(tmp_path, id)


def test_splits_in_one_file_as_arckit_has_them(tmp_path):
    path = write(tmp_path / "arc.json", {"train": {"b": SOLVED, "a": OPEN}, "eval": {"c": SOLVED}})
    assert grid.load_tasks(path) == [
        unsolved("a", "train"),
        solved("b", "train"),
        solved("c", "eval"),
    ]
    with pytest.raises(ValueError, match="one of 'train', 'eval', but got 'training'"):
        grid.load_tasks(path, split="training")


def test_kaggles_layout(tmp_path):
    training = write(tmp_path / "arc-agi_training_challenges.json", {"a": OPEN})
    answers = write(tmp_path / "arc-agi_training_solutions.json", {"a": [C]})
    test = write(tmp_path / "arc-agi_test_challenges.json", {"a": OPEN})
    write(tmp_path / "sample_submission.json", {"a": [{"attempt_1": C, "attempt_2": C}]})
    assert grid.load_tasks(tmp_path) == [unsolved("a", "test"), solved("a", "training")]
    assert grid.load_tasks(training) == [solved("a", "training")]
    assert grid.load_tasks(test, solutions=answers) == [solved("a", "test")]


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"b": [C]}, "task 'a': there is no solution"),
        ({"a": [C, C]}, "task 'a': expected a list of 1 test outputs"),
        ({"a": [[[10]]]}, "task 'a': test pair 0: the colour at"),
        ({"a": [A]}, "task 'a': test pair 0 has another output"),
        ([C], "must hold the test outputs"),
    ],
)
def test_bad_solutions_name_their_file(tmp_path, answers, words):
    with pytest.raises(tensord.FileFormatError, match=f"answers.json' .*{words}"):
        grid.load_tasks(
            write(tmp_path / "a.json", SOLVED), solutions=write(tmp_path / "answers.json", answers)
        )


def with_test(pair):
    return {"b": SOLVED, "c": SOLVED | {"test": [{"input": A}, pair]}}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_test({"input": [[1], []]}), "task 'c': test pair 1: input: the grid is ragged"),
        (with_test({"input": A, "output": [[1.5]]}), "test pair 1: output: the colour .* 1.5"),
        (with_test({"input": A, "output": []}), "test pair 1: output: a grid needs 1 to 256 rows"),
        (with_test({"output": A}), "task 'c': test pair 1: lacks the field 'input'"),
        (with_test(A), "test pair 1: expected an object with input"),
        (SOLVED | {"train": OPEN["test"]}, "task 'a': train pair 0: lacks the field 'output'"),
        (SOLVED | {"test": None}, "test must be a list of pairs"),
        ({"train": SOLVED["train"]}, "lacks the field 'test'"),
        ({"b": SOLVED, "c": {}}, "task 'c': lacks the field 'train'"),
        ({"b": [C]}, "task 'b': expected an object with train and test"),
        (A, "expected an object with train and test"),
        (f'{{"b": {TEXT}, "b": {TEXT}}}'.encode(), "field 'b' more than once"),
        (b"", "is not JSON"),
        (TEXT[:-9].encode(), "is not JSON: .* line"),
        (b"[" * 100_000, "is not JSON"),
        (gzip.compress(TEXT.encode())[:-9], "damaged gzip"),
    ],
    ids=lambda _: "",
)
def test_an_error_names_the_file_the_task_and_the_pair(tmp_path, content, words):
    with pytest.raises(tensord.FileFormatError, match=f"a.json' .*{words}"):
        grid.load_tasks(write(tmp_path / "a.json", content).parent)


def test_nothing_and_too_much(tmp_path, monkeypatch):
    with pytest.raises(tensord.FileFormatError, match="holds no task"):
        grid.load_tasks(tmp_path)
    with pytest.raises(FileNotFoundError):
        grid.load_tasks(tmp_path / "missing")
    monkeypatch.setattr("tensord.grid._tasks.MAX_FILE_BYTES", 1000)
    with pytest.raises(tensord.FileFormatError, match="more than 1000 bytes"):
        grid.load_tasks(write(tmp_path / "a.json.gz", gzip.compress(b" " * 1001)))


def test_a_tasks_batches(session):
    a, b = {"grid": A}, {"grid": B}
    task = unsolved("a")
    assert grid.fetch(*task.batches()) == [[a], [b]]
    assert grid.fetch(*task.batches("test")) == [[b], [None]]
    assert grid.fetch(*task.batches("all")) == [[a, b], [b, None]]


def test_the_published_training_tasks(outside_data):
    tasks = grid.load_tasks(outside_data / "grid" / "training-grids.json.gz")
    assert (len(tasks), sum(len(one.train + one.test) for one in tasks)) == (400, 1718)
