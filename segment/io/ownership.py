"""The one rule for replacing files: only what we wrote and is unchanged since, and all or none.

A manifest holds the checksum of each file that was written with it. New files are drafted in a
hidden folder. The old ones are then moved into that folder, the new ones out of it, and last the
manifest is replaced. Until that last rename, everything can be moved back: at once after an error
or Ctrl-C, or by the next run if this one is killed. A Zarr's folder counts as one file.
"""

import json
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path, PurePosixPath
from typing import Any

from segment.errors import SegmentError
from segment.io.writing import (
    FolderWriter,
    Writer,
    asking_to_close,
    explaining_errors,
    lock_of,
    sole_writer,
)
from segment.notices import notify, report_progress

_READ_BYTES = 1 << 20


class OwnFiles:
    """The files that one manifest lists. Their names are relative to its folder, with slashes."""

    def __init__(self, manifest: Path) -> None:
        self._path, self._folder = manifest, manifest.parent
        self._drafts = manifest.with_name(f".{manifest.name}.segment-drafts")
        self._next_manifest = self._drafts / "manifest"

    def manifest(self) -> dict[str, Any]:
        """Return the manifest, or that of a first run that is not over, or else nothing."""
        return _read_json(self._path) or _read_json(self._next_manifest)

    def listed(self) -> set[str]:
        """Return the listed files that exist."""
        names = self._names_in(self.manifest())
        return {name for name in names if _is_file_or_zarr(self._folder / name)}

    def is_as_written(self) -> bool:
        """Return whether the last run finished, and its manifest and files are all unchanged."""
        manifest = self.manifest()
        return (
            not os.path.lexists(lock_of(self._path))
            and manifest.pop("checksum", None) == _json_checksum(manifest)
            and self.unchanged() == self._names_in(manifest)
        )

    def unchanged(self) -> set[str]:
        """Return the listed files that are as they were written."""
        manifest, names = self.manifest(), self.listed()
        if not isinstance(checksums := manifest.get("checksums"), dict):
            return self._unchanged_since_0_3(manifest, names)
        return {name for name in names if checksum_of(self._folder / name) == checksums.get(name)}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and undo what a killed one or this one leaves half done."""
        try:
            with sole_writer(self._path), explaining_errors(self._folder):
                self._settle()
                try:
                    yield
                finally:
                    self._settle()
        finally:
            _remove_if_empty([self._folder])

    def replace(
        self,
        files: Mapping[str, Writer | FolderWriter],
        entries: Mapping[str, Any],
        threads: int = 1,
        inputs: Collection[Path] = (),
    ) -> None:
        """Put `files` in the place of all the listed ones. The caller holds `locked`.

        `entries` go into the manifest. `inputs` are the files and folders that were read, which
        stay even if we wrote them.
        """
        self._drafts.mkdir(parents=True, exist_ok=True)
        checksums = self._write_drafts(files, threads)
        listed = self.listed()
        # An empty file, as a power cut leaves them, holds nothing to lose.
        empty = {name for name in listed if _is_empty_file(self._folder / name)}
        kept = dict.fromkeys(listed - self.unchanged() - empty, "has changed since we wrote it")
        read = set(map(_real_name, inputs))
        for name in listed:
            if read & {_real_name(self._folder / name), _real_name((self._folder / name).parent)}:
                kept[name] = "is an input"
        old = listed - kept.keys()
        for name in sorted(files.keys() - old):
            if os.path.lexists(path := self._folder / name):
                reason = f"{kept[name]}, so it is" if name in kept else "is"
                problem = f"{path} {reason} not ours to replace"
                raise SegmentError(f"{problem}; move it, or choose another folder")

        self._next_manifest.write_bytes(_manifest_text(entries, checksums))
        # All old files go first, so the folder never holds parts of two results.
        for name in sorted(old):
            self._hide(name, "old")
        for name in files:
            self._show(name, "new")
        with asking_to_close(self._path):
            self._next_manifest.replace(self._path)
        for name, reason in sorted(kept.items()):
            notify(f"{self._folder / name} {reason}, so it is kept; it is no part of this result")

    def adopt(self, names: Iterable[str]) -> None:
        """List existing files that are known to be ours. The caller holds `locked`."""
        checksums = {name: checksum_of(self._folder / name) for name in names}
        self._path.write_bytes(_manifest_text({}, checksums))

    def _write_drafts(
        self, files: Mapping[str, Writer | FolderWriter], threads: int
    ) -> dict[str, int | None]:
        """Write each file into the hidden folder, and return their checksums."""

        def write(name: str) -> int | None:
            draft = self._hidden(name, "new")
            with explaining_errors(self._folder / name):
                if isinstance(writer := files[name], FolderWriter):
                    writer.fill(draft)
                else:
                    with draft.open("wb") as file:
                        writer(file)
            return checksum_of(draft)

        checksums, context, pool = {}, copy_context(), ThreadPoolExecutor(threads)
        try:
            in_threads = pool.map if threads > 1 else map
            written = in_threads(lambda name: context.copy().run(write, name), files)
            for done, (name, checksum) in enumerate(zip(files, written, strict=True), 1):
                checksums[name] = checksum
                report_progress("files", done, len(files))
        finally:
            pool.shutdown(cancel_futures=True)
        return checksums

    def _settle(self) -> None:
        """Move everything back unless the manifest was replaced, and remove the hidden folder.

        This may be interrupted anywhere, and done again.
        """
        if self._drafts.is_symlink():
            self._drafts.unlink()
        if not self._drafts.is_dir():
            return
        if unfinished := _read_json(self._next_manifest):
            checksums = unfinished.get("checksums", {})
            for name in self._names_in(unfinished):
                is_shown = not self._hidden(name, "new").exists()
                if is_shown and checksum_of(self._folder / name) == checksums.get(name, -1):
                    self._hide(name, "new")
            for name in self._names_in(_read_json(self._path)):
                aside, path = self._hidden(name, "old"), self._folder / name
                if os.path.lexists(aside) and not os.path.lexists(path):
                    self._show(name, "old")
        self._next_manifest.unlink(missing_ok=True)
        hidden = list(self._drafts.iterdir())
        names = self._names_in({"files": [path.stem.replace("%", "/") for path in hidden]})
        _remove_if_empty((self._folder / name).parent for name in names)
        for path in hidden:
            with suppress(OSError):  # NFS keeps a file for as long as a viewer has it open.
                _remove(path)
        _remove_if_empty([self._drafts])

    def _hide(self, name: str, age: str) -> None:
        with asking_to_close(path := self._folder / name):
            path.rename(self._hidden(name, age))

    def _show(self, name: str, age: str) -> None:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        with asking_to_close(path):
            self._hidden(name, age).rename(path)

    def _hidden(self, name: str, age: str) -> Path:
        """Return where the "old" or "new" file of a name waits. It has no image's suffix."""
        return self._drafts / f"{name.replace('/', '%')}.{age}"

    def _names_in(self, manifest: Mapping[str, Any]) -> set[str]:
        """Return a manifest's files. It can come from anywhere, so those outside are left out."""
        names, root = manifest.get("files"), os.path.realpath(self._folder)
        inside = set()
        for name in names if isinstance(names, list) else ():
            with suppress(TypeError, ValueError):  # Not a name that a file can have
                path = PurePosixPath(name)
                is_hidden = any(part.startswith(".") for part in path.parts)
                parent = Path(os.path.realpath((self._folder / path).parent))
                if not (is_hidden or path.is_absolute()) and parent.is_relative_to(root):
                    inside.add(str(path))
        return inside - {self._path.name}

    def _unchanged_since_0_3(self, manifest: dict[str, Any], names: set[str]) -> set[str]:
        """Return the unchanged files of a manifest that has one checksum for all, or none.

        If that checksum fails, any file may be the changed one. Only where it cannot be checked do
        times decide, since the manifest was written last.
        """
        expected = manifest.pop("checksum", None)
        checksum: int | None = _json_checksum(manifest)
        for name in sorted(names):
            checksum = checksum_of(self._folder / name, checksum or 0)
        if not names or checksum == expected:
            return names
        if expected is not None and names == self._names_in(manifest):
            return set()
        written = self._path.stat().st_mtime_ns
        return {name for name in names if (self._folder / name).stat().st_mtime_ns <= written}


def checksum_of(path: Path, checksum: int = 0) -> int | None:
    """Return a file's CRC-32, continued from `checksum`, or None if the file is not there.

    That of a folder is over the names and contents of all its files.
    """
    if path.is_dir():
        for inner in sorted(filter(Path.is_file, path.rglob("*")), key=Path.as_posix):
            name = os.fsencode(inner.relative_to(path).as_posix())
            checksum = checksum_of(inner, zlib.crc32(name, checksum)) or 0
        return checksum
    try:
        with asking_to_close(path), path.open("rb") as file:
            while data := file.read(_READ_BYTES):
                checksum = zlib.crc32(data, checksum)
    except FileNotFoundError:
        return None
    return checksum


def _is_file_or_zarr(path: Path) -> bool:
    return os.path.isfile(path) or (path.suffix == ".zarr" and os.path.isdir(path))  # noqa: PTH112, PTH113


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        import shutil

        shutil.rmtree(path)
    else:
        path.unlink()


def _manifest_text(entries: Mapping[str, Any], checksums: Mapping[str, int | None]) -> bytes:
    manifest = {**entries, "files": sorted(checksums), "checksums": dict(sorted(checksums.items()))}
    return json.dumps(manifest | {"checksum": _json_checksum(manifest)}).encode() + b"\n"


def _json_checksum(document: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(document).encode())


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def _real_name(path: Path) -> str:
    """Return the path with links resolved, as a file system that ignores case compares it."""
    return os.path.realpath(path).casefold()


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):
        with suppress(OSError):
            folder.rmdir()
