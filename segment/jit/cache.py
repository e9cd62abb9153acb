"""The kernel cache on disk. A file holds a checksum and its content; a failure costs a compile."""

import hashlib
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from segment.locks import file_lock

_PACKAGE = Path(__file__).parents[1]
_FOLDER = "segment-kernels"
_CHECKSUM_BYTES = 32
_MAX_FILES = 4096  # Several installations may share a cache.


def read(key: str, suffix: str = ".bin") -> bytes | None:
    """Return what was written under `key`, or None if it is missing, damaged or untrusted."""
    for root in _roots():
        path = root / (key + suffix)
        with suppress(OSError), path.open("rb") as file:
            if _is_trusted(os.fstat(file.fileno())):
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
                if checksum == _checksum(key, content):
                    with suppress(OSError):
                        os.utime(path)  # Pruning spares what was used last.
                    return content
    return None


def write(key: str, content: bytes, suffix: str = ".bin") -> None:
    """Store `content` atomically in the first cache folder that takes it, if any does."""
    for root in _roots():
        draft = root / f"{key}.{os.urandom(8).hex()}"
        try:
            root.mkdir(parents=True, exist_ok=True)
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
                file.write(_checksum(key, content) + content)
            draft.replace(root / (key + suffix))
        except OSError:
            with suppress(OSError):
                draft.unlink()
        else:
            _prune(root)
            return


def lock(key: str) -> AbstractContextManager[object]:
    """Return a lock between processes, so that only one of them compiles the code for `key`."""
    root = _writable_root()
    return file_lock(root / f"{key}.lock") if root else nullcontext()


def is_writable() -> bool:
    """Return whether compiled code can be kept for later runs."""
    return _writable_root() is not None


def _writable_root() -> Path | None:
    for root in _roots():
        probe = root / f"{os.urandom(8).hex()}.probe"
        with suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
            probe.touch()  # os.access is unreliable on Windows and on NFS.
            probe.unlink()
            return root
    return None


def _checksum(key: str, code: bytes) -> bytes:
    """Return a hash that covers the key too, so that a sound file under another name fails."""
    return hashlib.sha256(key.encode() + code).digest()


def _is_trusted(file: os.stat_result) -> bool:
    """Return whether only those could have written the file who could change the package too."""
    if sys.platform == "win32":
        return True
    package = _PACKAGE.stat()
    is_exposed = file.st_mode & ~package.st_mode & stat.S_IWOTH
    return file.st_uid in (0, os.geteuid(), package.st_uid) and not is_exposed


def _roots() -> Iterator[Path]:
    """Yield the cache folders, in order of preference."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, _FOLDER)
        return
    yield _PACKAGE / "__pycache__" / _FOLDER
    from platformdirs import user_cache_path  # Most warm runs never get here.

    with suppress(RuntimeError):  # The user has no home.
        yield user_cache_path(_FOLDER, appauthor=False, opinion=False)


def _prune(root: Path) -> None:
    """Remove the least recently used quarter of the files, once there are too many."""
    paths = list(root.glob("[0-9a-f]" * 32 + ".*"))
    if len(paths) <= _MAX_FILES:
        return
    last_used = {}
    for path in paths:
        with suppress(OSError):  # Another process may be pruning too.
            last_used[path] = path.stat().st_mtime_ns
    for path in sorted(last_used, key=last_used.__getitem__)[: -_MAX_FILES * 3 // 4]:
        with suppress(OSError):
            path.unlink()
