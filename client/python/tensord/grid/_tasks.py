"""ARC tasks, and the files that they come in."""

from __future__ import annotations

import contextlib
import dataclasses
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from .. import _files
from .._attributes import as_choice
from .._errors import Error, FileFormatError, InvalidValueError
from .._files.disk import reading, without_repeats
from .._session import Session
from ._batch import Batch
from ._encoding import parse_grid, shown
from ._tensors import from_json

__all__ = ["Pair", "Task", "load_task", "load_tasks"]

Rows: TypeAlias = list[list[int]]

MAX_FILE_BYTES = 500_000_000
_SUFFIX = re.compile(r"(\.json)?(\.gz)?$", re.IGNORECASE)
_KAGGLE = re.compile(r"(?:arc-agi_)?(.*?)[-_]?(challenges|solutions)", re.IGNORECASE)


class Pair(NamedTuple):
    input: Rows
    output: Rows | None  # None for a test pair whose answer is not known.


@dataclasses.dataclass(frozen=True)
class Task:
    """Plain data, which belongs to no session."""

    id: str
    train: list[Pair] = dataclasses.field(repr=False)
    test: list[Pair] = dataclasses.field(repr=False)
    split: str = ""  # The part of a collection that it came from, such as "eval".

    def batches(
        self,
        part: Literal["train", "test", "all"] = "train",
        *,
        device: str | None = None,
        session: Session | None = None,
    ) -> tuple[Batch, Batch]:
        """The inputs and the outputs of those pairs. An unknown output is a failed item."""
        parts = {"train": self.train, "test": self.test, "all": self.train + self.test}
        pairs = parts[as_choice(tuple(parts), "part", part)]
        return (
            from_json([one.input for one in pairs], "grid", device=device, session=session),
            from_json([one.output for one in pairs], "grid", device=device, session=session),
        )


def load_tasks(
    path: _files.Path, /, *, split: str | None = None, solutions: _files.Path | None = None
) -> list[Task]:
    """The tasks of a JSON file, which may be gzipped, or of all such files under a directory.

    A file holds one task, tasks by their ids, or splits of those by their names. `split` keeps one
    split, or one subdirectory. `solutions` is a file with the test outputs of each id; for
    Kaggle's `*_challenges.json`, it is by default the `*_solutions.json` beside it.
    """
    root = Path(_files.name_of(path))
    tasks = list(_tasks_under(root)) if root.is_dir() else _tasks_of(root, "", solutions is None)
    if not tasks:
        raise FileFormatError(f"{str(root)!r} holds no task")
    if split is not None:
        as_choice(list(dict.fromkeys(one.split for one in tasks)), "split", split)
        tasks = [one for one in tasks if one.split == split]
    return tasks if solutions is None else _solved(tasks, Path(_files.name_of(solutions)))


def load_task(
    path: _files.Path,
    /,
    id: str | None = None,
    *,
    split: str | None = None,
    solutions: _files.Path | None = None,
) -> Task:
    """The only task that `load_tasks` finds, or the only one with this id."""
    tasks = load_tasks(path, split=split, solutions=solutions)
    found = [one for one in tasks if id in (None, one.id)]
    if len(found) == 1:
        return found[0]
    if id is None:
        fault = f"{len(found)} tasks; give an id, or use load_tasks"
    elif found:
        fault = f"the task {id!r} in each of the splits {shown([one.split for one in found])}"
    else:
        fault = f"no task {shown(id)}"
    raise InvalidValueError(f"{_files.name_of(path)!r} holds {fault}")


def _tasks_under(root: Path) -> Iterator[Task]:
    """Leaves out hidden files, and those of Kaggle's that hold no tasks."""

    def refuse(error: OSError) -> None:
        raise error

    seen: set[Path] = set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(one for one in folders if not one.startswith("."))
        split = "/".join(Path(folder).relative_to(root).parts)
        for name in sorted(names):
            is_json = name.lower().endswith((".json", ".json.gz")) and not name.startswith(".")
            file = Path(folder, name)
            if is_json and not _stem(file).lower().endswith(("solutions", "submission")):
                yield from _tasks_of(file, split, finds_solutions=True)


def _tasks_of(file: Path, split: str, finds_solutions: bool) -> list[Task]:
    kaggle = _KAGGLE.fullmatch(_stem(file))
    split = kaggle[1] or split if kaggle else split
    with _files.blaming(str(file)):
        found = _read(file)
        if not isinstance(found, dict) or _is_task(found):
            return [_task(_stem(file), found, split)]
        has_splits = all(_has_only_objects(one) for one in found.values())
        splits = found if has_splits else {split: found}
        tasks = [_task(id, part[id], name) for name, part in splits.items() for id in sorted(part)]
    if kaggle and finds_solutions:
        stem = _stem(file)[: kaggle.start(2)] + "solutions"
        for answers in file.with_name(f"{stem}.json"), file.with_name(f"{stem}.json.gz"):
            if answers.exists():
                return _solved(tasks, answers)
    return tasks


def _stem(file: Path) -> str:
    return _SUFFIX.sub("", file.name)


def _read(path: Path) -> Any:
    try:
        with reading(str(path)) as file:
            is_packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            text = (gzip.GzipFile(fileobj=file) if is_packed else file).read(MAX_FILE_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FileFormatError(f"is a damaged gzip file: {error}") from None
    if len(text) > MAX_FILE_BYTES:
        raise FileFormatError(f"holds more than {MAX_FILE_BYTES} bytes; split it into several")
    try:
        return json.loads(text, object_pairs_hook=without_repeats, parse_float=_number)
    except FileFormatError:
        raise
    except (RecursionError, ValueError) as error:
        raise FileFormatError(f"is not JSON: {error}") from None


def _number(text: str) -> float:
    """JSON has one kind of number, so 7.0 is 7."""
    return int(number) if (number := float(text)).is_integer() else number


def _plain(key: str) -> str:
    return key.strip().lower()


def _is_task(found: dict[str, Any]) -> bool:
    """In a collection, "train" may name a split."""
    return any(_plain(key) in ("train", "test") and type(x) is not dict for key, x in found.items())


def _has_only_objects(found: object) -> bool:
    return isinstance(found, dict) and all(isinstance(one, dict) for one in found.values())


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise FileFormatError(f"{place}: {error}") from None


def _fields(found: object, *needed: str) -> dict[str, Any]:
    if not isinstance(found, dict):
        raise FileFormatError(f"expected an object with {' and '.join(needed)}, not {shown(found)}")
    fields = without_repeats([(_plain(key), value) for key, value in found.items()])
    for name in needed:
        if name not in fields:
            raise FileFormatError(f"lacks the field {name!r}; it has {shown(list(found))}")
    return fields


def _task(id: str, found: object, split: str) -> Task:
    with _at(f"in task {id!r}"):
        fields = _fields(found, "train", "test")
        return Task(id, _pairs("train", fields["train"]), _pairs("test", fields["test"]), split)


def _pairs(part: str, found: object) -> list[Pair]:
    if not isinstance(found, list):
        raise FileFormatError(f"{part} must be a list of pairs, not {shown(found)}")
    pairs = []
    for place, one in enumerate(found):
        with _at(f"{part} pair {place}"):
            fields = _fields(one, "input", *["output"] * (part == "train"))
            pairs.append(pair := Pair(fields["input"], fields.get("output")))
            _check_grid("input", pair.input)
            if part == "train" or pair.output is not None:
                _check_grid("output", pair.output)
    return pairs


def _check_grid(name: str, rows: object) -> None:
    with _at(name):
        parse_grid(rows)


def _solved(tasks: list[Task], file: Path) -> list[Task]:
    with _files.blaming(str(file)):
        if not isinstance(answers := _read(file), dict):
            raise FileFormatError(f"must hold the test outputs of each id, not {shown(answers)}")
        return [_with_outputs(task, answers.get(task.id)) for task in tasks]


def _with_outputs(task: Task, outputs: object) -> Task:
    with _at(f"in task {task.id!r}"):
        if outputs is None:
            raise FileFormatError("there is no solution")
        if not isinstance(outputs, list) or len(outputs) != len(task.test):
            raise FileFormatError(
                f"expected a list of {len(task.test)} test outputs, not {shown(outputs)}"
            )
        test = []
        for place, (pair, output) in enumerate(zip(task.test, outputs, strict=True)):
            _check_grid(f"test pair {place}", output)
            if pair.output not in (None, output):
                raise FileFormatError(f"test pair {place} has another output in the task's file")
            test.append(Pair(pair.input, output))
        return dataclasses.replace(task, test=test)
