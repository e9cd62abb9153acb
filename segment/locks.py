"""A lock between processes, or threads, that the system frees if its holder dies.

`filelock` would leave its file in each result folder on Unix, and its import would slow every run.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PATIENCE_SECONDS = 120  # The holder may have been suspended.
_POLL_SECONDS = 0.01
_REMOVAL_POLLS = 50

if sys.platform == "win32":
    import msvcrt

    def _open(path: Path) -> int:
        # While the last holder removes the file, it is refused as one in a protected folder is.
        for _ in range(_REMOVAL_POLLS):
            with suppress(PermissionError):
                return os.open(path, os.O_WRONLY | os.O_CREAT)
            time.sleep(_POLL_SECONDS)
        raise PermissionError(path)

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release(descriptor: int, path: Path) -> None:
        os.close(descriptor)
        with suppress(OSError):  # It stays if the next holder has opened it.
            path.unlink()

else:
    import fcntl

    def _open(path: Path) -> int:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)

    def _try_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(descriptor: int, path: Path) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


@contextmanager
def file_lock(path: Path) -> Iterator[bool]:
    """Hold an exclusive lock, and yield True; or yield False if another holder never let go.

    The file at `path` exists only meanwhile. Where nothing can be locked, it yields True at once.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with ExitStack() as held:
        while not (is_free := _take(path, held)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        yield is_free


def _take(path: Path, held: ExitStack) -> bool:
    """Try once to lock `path` until `held` closes, and return False if another holds it."""
    try:
        descriptor = _open(path)
    except OSError:  # No one can lock here.
        return True
    try:
        _try_lock(descriptor)
        # The last holder may have removed the file since it was opened.
        is_taken = os.path.samestat(os.fstat(descriptor), path.stat())
    except (BlockingIOError, PermissionError, FileNotFoundError):
        is_taken = False
    except OSError:  # The file system has no locks.
        is_taken = True
    if is_taken:
        held.callback(_release, descriptor, path)
    else:
        os.close(descriptor)
    return is_taken
