"""The future of a download in the background."""

from concurrent.futures import Future
from typing import TypeVar

from ._latch import Latch

Result = TypeVar("Result")


class TransferFuture(Future[Result]):
    """Ctrl-C can leave a future's lock held, so neither a wait for it nor a sync needs that."""

    _value: Result

    def __init__(self) -> None:
        super().__init__()
        self.ended = Latch()  # Opens before the callbacks run, which may sync.
        self._error: BaseException | None = None
        self.set_running_or_notify_cancel()

    def set_result(self, result: Result) -> None:
        self._value = result
        self.ended.open()
        super().set_result(result)

    def set_exception(self, exception: BaseException | None) -> None:
        self._error = exception
        self.ended.open()
        super().set_exception(exception)

    def done(self) -> bool:
        return self.ended.is_open

    def running(self) -> bool:
        return not self.ended.is_open

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self.ended.wait(timeout):
            raise TimeoutError(f"the download has not ended after {timeout} seconds; it goes on")
        return self._error

    def result(self, timeout: float | None = None) -> Result:
        if self.exception(timeout) is None:
            return self._value
        try:
            raise self._error  # type: ignore[misc]
        finally:
            del self  # The traceback would make a cycle, which keeps the caller's arrays alive.
