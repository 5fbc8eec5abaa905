"""Times contenders in turns, so that the machine's drift reaches them alike, and checks them."""

import importlib.util
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .contenders import Contender
from .process import Failure, Process
from .work import Array, Problem

WARM_UP_ROUNDS = 1
# Thread pools spin for a while after their last call, on the cores that the next contender needs.
REST_SECONDS = 0.08

# Is shown each result that was right.
Observer = Callable[[Contender, Array], None]


@dataclass(frozen=True)
class Pace:
    # Each contender's turns, and the length of one.
    rounds: int
    seconds: float


class Arena:
    """One work's inputs, as files, and the processes that run it."""

    def __init__(
        self, name: str, work: Problem, stack: ExitStack, observe: Observer | None = None
    ) -> None:
        self._name, self._work, self._stack, self._observe = name, work, stack, observe
        self._directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        self._inputs = self._work.inputs()
        self._expected = self._work.expected(self._inputs)
        self._paths = [str(self._directory / f"{i}.npy") for i in range(len(self._inputs))]
        for path, array in zip(self._paths, self._inputs, strict=True):
            np.save(path, array)

    def enter(self, contender: Contender) -> "Entry":
        """The contender goes on to make its first call."""
        if contender.absent:
            raise Failure(f"missing: {contender.absent}")
        if contender.module and importlib.util.find_spec(contender.module) is None:
            raise Failure(f"missing: {contender.module} is not installed")
        home = Path(tempfile.mkdtemp(dir=self._directory))
        environment, server = dict(contender.environment), None
        if contender.server:
            server = self._stack.enter_context(Process(contender.server, home, environment))
            environment["BENCH_ADDRESS"] = environment["TENSORD_ADDRESS"] = server.read_address()
            server.require_loopback()
        result = home / "result.npy"
        command = [*contender.worker, contender.case or self._name, str(result), *self._paths]
        worker = self._stack.enter_context(Process(command, home, environment))
        return Entry(worker, server, lambda: self._check(contender, result))

    def _check(self, contender: Contender, path: Path) -> None:
        result = np.load(path)
        path.unlink()
        expected = contender.expected(*self._inputs) if contender.expected else self._expected
        if not self._work.agrees(result, np.asarray(expected)):
            raise Failure("failed: its result differs from NumPy's")
        if self._observe:
            self._observe(contender, result)


class Entry:
    """A contender that is running."""

    def __init__(self, worker: Process, server: Process | None, check: Callable[[], None]) -> None:
        self._worker, self._check = worker, check
        self.server = server

    def check_first_call(self) -> None:
        self._worker.ask("0")
        self._worker.require_loopback()
        self.check()

    def time_calls(self, seconds: float) -> list[float]:
        time.sleep(REST_SECONDS)
        return [float(word) for word in self._worker.ask(str(seconds)).split()]

    def check(self) -> None:
        """Compares the last call's result with NumPy's."""
        self._worker.ask("save")
        self._check()


def race(
    work_name: str,
    work: Problem,
    contenders: Sequence[Contender],
    pace: Pace,
    together: bool = False,
    observe: Observer | None = None,
) -> dict[str, float | str]:
    """By name, each contender's median seconds a call, or why it has none."""
    entries: dict[str, Entry] = {}
    times: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    failures: dict[str, str] = {}

    @contextmanager
    def may_fail(name: str) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            failures[name] = str(failure)
            entries.pop(name, None)

    with ExitStack() as stack:
        arena = Arena(work_name, work, stack, observe)
        for group in [contenders] if together else [[one] for one in contenders]:
            for contender in group:
                with may_fail(contender.name):
                    entries[contender.name] = arena.enter(contender)
            for name in [contender.name for contender in group if contender.name in entries]:
                with may_fail(name):
                    entries[name].check_first_call()
        for index in range(WARM_UP_ROUNDS + pace.rounds):
            for name, entry in list(entries.items()):
                with may_fail(name):
                    calls = entry.time_calls(pace.seconds)
                    if index >= WARM_UP_ROUNDS:
                        times[name] += calls
        for name, entry in list(entries.items()):
            with may_fail(name):
                entry.check()
    return {name: failures.get(name) or statistics.median(times[name]) for name in times}
