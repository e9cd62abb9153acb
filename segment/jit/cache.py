"""Machine code on disk: a checksum, then an object file. Trouble here only costs a compile."""

import hashlib
import os
import shutil
import stat
import sys
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from segment.jit.fingerprint import PACKAGE
from segment.locks import file_lock

_FOLDER = "segment-kernels"
_CHECKSUM_BYTES = 32
_GENERATIONS = 4  # Several installations may share a cache.


def read(key: str) -> bytes | None:
    for root in _roots():
        with suppress(OSError), (root / f"{key}.bin").open("rb") as file:
            if _is_trusted(os.fstat(file.fileno())):
                checksum, code = file.read(_CHECKSUM_BYTES), file.read()
                if checksum == _checksum(key, code):
                    return code
    return None


def write(key: str, code: bytes) -> None:
    if not (place := _writable_place(key)):
        return
    draft = place.with_suffix(f".{os.urandom(8).hex()}")
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
            file.write(_checksum(key, code) + code)
        draft.replace(place.with_suffix(".bin"))
        _prune(place.parent)
    except OSError:
        with suppress(OSError):
            draft.unlink()


def claimed(key: str) -> AbstractContextManager[object]:
    """Wait until no other process is making the code for `key`, and keep them waiting."""
    place = _writable_place(key)
    return file_lock(place.with_suffix(".lock")) if place else nullcontext()


def _checksum(key: str, code: bytes) -> bytes:
    """It covers the key, so a sound file under another's name fails too."""
    return hashlib.sha256(key.encode() + code).digest()


def _is_trusted(file: os.stat_result) -> bool:
    """Whether only those could have written the file who could change the package too."""
    if sys.platform == "win32":
        return True
    package = PACKAGE.stat()
    is_exposed = file.st_mode & ~package.st_mode & stat.S_IWOTH
    return file.st_uid in (0, os.geteuid(), package.st_uid) and not is_exposed


def _roots() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, _FOLDER)]
    roots = [PACKAGE / "__pycache__" / _FOLDER]
    with suppress(RuntimeError):  # The user has no home.
        roots.append(_user_cache() / _FOLDER)
    return roots


def _user_cache() -> Path:
    variable, default = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", ".cache"))
    chosen = Path(os.environ.get(variable, ""))
    return chosen if chosen.is_absolute() else Path.home() / default


def _writable_place(key: str) -> Path | None:
    for root in _roots():
        place = root / key
        with suppress(OSError):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.with_suffix(".lock").touch()  # os.access is unreliable on Windows and on NFS.
            return place
    return None


def _prune(current: Path) -> None:
    """Remove the code of other sources and versions, but for those written to most recently."""
    others = [path for path in current.parent.glob("[0-9a-f]" * 32) if path != current]
    others.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    for path in others[_GENERATIONS - 1 :]:
        shutil.rmtree(path, ignore_errors=True)
