"""Running one function over many inputs on any `concurrent.futures.Executor`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import Any, Generic, NamedTuple, TypeVar

from segment.errors import SegmentError, SetupError
from segment.notices import listener, listening

Value = TypeVar("Value")


class Outcome(NamedTuple, Generic[Value]):
    """A task's result or error, and its notices, which a worker cannot show itself."""

    value: Value | SegmentError
    notices: list[str]


def attempt(function: Callable[..., Value], *arguments: Any) -> Outcome[Value]:
    """Return the outcome of a call. Only what would end every other task too is raised."""
    notices: list[str] = []
    try:
        with listening(listener()._replace(notice=notices.append)):
            return Outcome(function(*arguments), notices)
    except (SetupError, CancelledError):
        raise
    except Exception as error:
        return Outcome(as_failure(error), notices)


def as_failure(error: Exception) -> SegmentError:
    """Return any exception as one line, in a type that can be sent between processes."""
    if isinstance(error, SegmentError):
        return error
    if isinstance(error, MemoryError):
        return SegmentError("not enough memory; try a smaller input, or fewer --jobs")
    return SegmentError(str(error) if isinstance(error, OSError) else f"unexpected {error!r}")


def run_in_order(
    function: Callable[..., Value],
    calls: Iterable[tuple[Any, ...]],
    executor: Executor,
    in_flight: int,
) -> Iterator[Outcome[Value]]:
    """Yield the outcome of each call in turn, with at most `in_flight` of them held at once."""
    pending: deque[Future[Outcome[Value]]] = deque()
    try:
        for arguments in calls:
            pending.append(executor.submit(attempt, function, *arguments))
            if len(pending) >= in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
