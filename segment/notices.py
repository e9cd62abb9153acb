"""How running code tells its caller about notices and progress, without printing."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from segment.errors import SegmentWarning


def _warn(message: str) -> None:
    """Issue a warning that points at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("segment."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SegmentWarning, stacklevel=level)


def _ignore(*_: object) -> None:
    pass


class Listener(NamedTuple):
    """Receives notices, progress as (task, done, total), and word that a kernel is compiling."""

    notice: Callable[[str], None] = _warn
    progress: Callable[[str, int, int], None] = _ignore
    compiling: Callable[[], None] = _ignore


_LIBRARY_LISTENER = Listener()
# warnings.catch_warnings is not safe across threads; a context variable is.
_listener = ContextVar("listener", default=_LIBRARY_LISTENER)


def listener() -> Listener:
    return _listener.get()


def notify(message: str) -> None:
    """Pass a notice to the listener. In the library, it becomes a `SegmentWarning`."""
    listener().notice(message)


def report_progress(task: str, done: int, total: int) -> None:
    listener().progress(task, done, total)


def listen(new: Listener) -> None:
    """Set this thread's listener permanently."""
    _listener.set(new)


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    """Use another listener within a `with` block."""
    token = _listener.set(new)
    try:
        yield
    finally:
        _listener.reset(token)


def quietly() -> AbstractContextManager[None]:
    """Return a context that drops notices, for internal work that the user did not ask for."""
    return listening(listener()._replace(notice=_ignore))


def counted(count: int, noun: str) -> str:
    """Return a count with its noun: '1 cluster', '1,200 clusters'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
