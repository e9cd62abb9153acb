"""A call of the library on another thread, which can be watched and cancelled."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from segment.notices import Listener, listening


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it must pass through code that handles failures."""


class Job:
    """The worker only writes plain attributes, which the interface reads when it likes."""

    def __init__(self, work: Callable[[], Any], executor: Executor) -> None:
        self.notices: list[str] = []
        self.progress = "working", 0, 0  # The task, how much of it is done, and of how much
        self._is_cancelled = False
        self.future = executor.submit(self._run, work)

    def cancel(self) -> None:
        """The work stops when it next reports its progress."""
        self._is_cancelled = True
        self.future.cancel()

    def _run(self, work: Callable[[], Any]) -> Any:
        with listening(Listener(self.notices.append, self._report, self._compiling)):
            return work()

    def _report(self, task: str, done: int, total: int) -> None:
        if self._is_cancelled:
            raise Cancelled
        self.progress = task, done, total

    def _compiling(self) -> None:
        self._report("compiling; later runs skip this", 0, 0)
