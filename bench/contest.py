"""Times contenders in turns, so that the machine's drift reaches them alike, and checks them."""

import importlib.util
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .contenders import Contender
from .process import Failure, Process
from .work import WORK, Array, Problem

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
        for name, text in contender.files.items():
            (home / name).write_text(text)
        if contender.server:
            server = self._stack.enter_context(Process(contender.server, home, environment))
            environment["BENCH_ADDRESS"] = environment["TENSORD_ADDRESS"] = server.read_address()
            server.require_loopback()
        return self._start_worker(contender, server, environment, home)

    def join(self, contender: Contender, other: "Entry", changes: Mapping[str, str]) -> "Entry":
        """A further worker on the other's server, with these changes to its environment."""
        home = Path(tempfile.mkdtemp(dir=self._directory))
        return self._start_worker(contender, other.server, {**other.environment, **changes}, home)

    def _start_worker(
        self, contender: Contender, server: Process | None, environment: dict[str, str], home: Path
    ) -> "Entry":
        result = home / "result.npy"
        command = [*contender.worker, contender.case or self._name, str(result), *self._paths]
        worker = self._stack.enter_context(Process(command, home, environment))
        return Entry(worker, server, environment, lambda: self._check(contender, result))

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

    def __init__(
        self,
        worker: Process,
        server: Process | None,
        environment: Mapping[str, str],
        check: Callable[[], None],
    ) -> None:
        self._worker, self._check = worker, check
        self.server, self.environment = server, environment
        # Keeps the server busy while this one is timed.
        self.neighbour: Entry | None = None

    def check_first_call(self) -> None:
        self._worker.ask("0")
        self._worker.require_loopback()
        self.check()

    def time_calls(self, seconds: float) -> list[float]:
        if self.neighbour:
            self.neighbour.start_calls(REST_SECONDS + seconds)
        time.sleep(REST_SECONDS)
        self.start_calls(seconds)
        times = self.await_calls()
        if self.neighbour:
            self.neighbour.await_calls()
        return times

    def start_calls(self, seconds: float) -> None:
        self._worker.tell(str(seconds))

    def await_calls(self) -> list[float]:
        return [float(word) for word in self._worker.read_line().split()]

    def check(self) -> None:
        """Compares the last call's result with NumPy's."""
        self._worker.ask("save")
        self._check()
        if self.neighbour:
            self.neighbour.check()


def race(
    work_name: str,
    work: Problem,
    contenders: Sequence[Contender],
    pace: Pace,
    together: bool = False,
    observe: Observer | None = None,
    beside: str | None = None,
    quantile: float = 0.5,
) -> dict[str, float | str]:
    """By name, that quantile of each contender's seconds a call, or why it has none.

    `beside` names the work that a neighbour gives each server meanwhile.
    """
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
        if beside:
            neighbours = Arena(beside, WORK[beside], stack)
            for contender in [one for one in contenders if one.name in entries]:
                with may_fail(contender.name):
                    entry = entries[contender.name]
                    entry.neighbour = neighbours.join(contender, entry, contender.neighbour)
                    entry.neighbour.check_first_call()
        for index in range(WARM_UP_ROUNDS + pace.rounds):
            for name, entry in list(entries.items()):
                with may_fail(name):
                    calls = entry.time_calls(pace.seconds)
                    if index >= WARM_UP_ROUNDS:
                        times[name] += calls
        for name, entry in list(entries.items()):
            with may_fail(name):
                entry.check()
    return {name: failures.get(name) or float(np.quantile(times[name], quantile)) for name in times}
