"""A call to time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    # Returns a new result, once it is complete.
    run: Callable[[], Any]
    # These take that result, and are not timed.
    read: Callable[[Any], Any] = field(default=lambda result: result)
    release: Callable[[Any], object] = field(default=lambda result: None)


class Timer:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.result = job.run()

    def time_calls(self, budget_seconds: float) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + budget_seconds
        while not times or time.perf_counter() < deadline:
            self._job.release(self.result)
            self.result = None
            start = time.perf_counter()
            self.result = self._job.run()
            times.append(time.perf_counter() - start)
        return times
