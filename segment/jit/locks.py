"""The locks that keep threads and processes from compiling the same kernel."""

import concurrent.futures.thread  # noqa: F401, so that its fork hooks and logging's precede ours
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PATIENCE_SECONDS = 120  # The holder may have been suspended.
_POLL_SECONDS = 0.01

PROCESS_LOCK = threading.RLock()
"""Held to load or compile anything. numba and LLVM serve one thread at a time anyway."""

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # A child does not inherit it.

    # A fork waits for a compile, or its child would find numba's locks taken for good. Later hooks
    # run first, so this waits before logging takes its own lock, which the compile needs.
    os.register_at_fork(
        before=PROCESS_LOCK.acquire,
        after_in_parent=PROCESS_LOCK.release,
        after_in_child=PROCESS_LOCK.release,
    )


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """Keep other processes out, if that is possible. The system frees the lock if this one dies."""
    with ExitStack() as stack:
        with suppress(OSError):  # Without a lock, work is only done twice.
            _wait_for(stack.enter_context(path.open("ab")).fileno())
        yield


def _wait_for(descriptor: int) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return _try_lock(descriptor)
        except (BlockingIOError, PermissionError):
            time.sleep(_POLL_SECONDS)
    return None
