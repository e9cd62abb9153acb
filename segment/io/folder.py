"""A result folder. Its manifest lists the only files that may ever be replaced or removed."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from segment.errors import SegmentError
from segment.io.suffixes import is_image_name
from segment.io.writing import (
    Writer,
    discard_draft,
    draft_of,
    lock_of,
    remove_left_drafts,
    replace_file,
    sole_writer,
    text_writer,
    write_draft,
)
from segment.notices import report_progress

MANIFEST = "segment-manifest.json"
_READ_BYTES = 1 << 20


class ResultFolder:
    """Make it before reading `source`, so that a change from then on outdates the result."""

    def __init__(self, path: Path, source: Path | None = None) -> None:
        self.path = path
        self.source = source  # None for a result that a program saves
        self._stamp = stamp(source)

    def is_own(self) -> bool:
        return self._manifest().get("input") == self._source_name

    def is_commands(self) -> bool:
        """Whether a command made this folder. A program may save into one that holds inputs too."""
        return self._manifest().get("input") is not None

    def finished_report(self, options: Mapping[str, Any]) -> dict[str, Any] | None:
        """An earlier run's report, if it had this input and these options, and is as written."""
        if os.path.lexists(lock_of(self.path / MANIFEST)):  # Its run was killed, or is not over.
            return None
        manifest = self._manifest()
        checksum = manifest.pop("checksum", None)
        if manifest.get("options") != options or manifest.get("stamp") != self._stamp:
            return None
        with suppress(OSError):
            if checksum == self._checksum(manifest, self.listed()):
                return manifest.get("report")
        return None

    def write(
        self,
        files: Mapping[str, Writer],
        options: Mapping[str, Any],
        report: Mapping[str, Any],
        threads: int = 1,
    ) -> None:
        """Replace the last result. It stays as it was unless every new file could be written."""
        manifest = {"input": self._source_name, "stamp": self._stamp, "options": options}
        try:
            with sole_writer(self.path / MANIFEST):
                self._remove_left_drafts()
                self._replace(files, manifest, report, threads)
        except OSError as error:
            raise SegmentError(f"cannot write in {self.path}: {error.strerror}") from error
        finally:
            _remove_if_empty([self.path])

    def _replace(
        self,
        files: Mapping[str, Writer],
        manifest: dict[str, Any],
        report: Mapping[str, Any],
        threads: int,
    ) -> None:
        if self.source and self.is_commands() and not self.is_own():
            raise SegmentError(f"another run took {self.path} for another input; run again")
        old = self.listed()
        for name in files.keys() - old:
            if os.path.lexists(self.path / name):
                raise SegmentError(f"{self.path / name} is not ours to replace; move it or use -o")
        try:
            self._write_drafts(files, threads)
            # Listed before they exist, so that a killed run leaves nothing unaccounted for.
            self._write_manifest({**manifest, "files": sorted(old | files.keys())})
            # Stale names go first: through a link, or in other capitals, one may mean a new file.
            for name in old - files.keys():
                (self.path / name).unlink(missing_ok=True)
            for name in files:
                draft_of(self.path / name).replace(self.path / name)
            manifest = {**manifest, "files": sorted(files), "report": report}
            self._write_manifest({**manifest, "checksum": self._checksum(manifest, files)})
        finally:
            for name in files:
                discard_draft(self.path / name)
            _remove_if_empty({(self.path / name).parent for name in old | files.keys()})

    def _remove_left_drafts(self) -> None:
        """In subfolders too, whatever the killed run wrote, unless they are others' results."""
        remove_left_drafts(self.path)
        with os.scandir(self.path) as entries:
            folders = [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
        for folder in folders:
            signs = folder / MANIFEST, lock_of(folder / MANIFEST)
            if not any(map(os.path.lexists, signs)) and remove_left_drafts(folder):
                _remove_if_empty([folder])

    def _write_drafts(self, files: Mapping[str, Writer], threads: int) -> None:
        if threads == 1:
            for done, (name, write) in enumerate(files.items(), 1):
                write_draft(self.path / name, write)
                report_progress("files", done, len(files))
            return
        pool = ThreadPoolExecutor(threads)
        try:
            jobs = [
                pool.submit(copy_context().run, write_draft, self.path / name, write)
                for name, write in files.items()
            ]
            for done, job in enumerate(jobs, 1):
                job.result()
                report_progress("files", done, len(jobs))
        finally:
            pool.shutdown(cancel_futures=True)

    def listed(self) -> set[str]:
        """The listed files that exist. A manifest can come from anywhere, so none is outside."""
        names = self._manifest().get("files")
        if not isinstance(names, list):
            return set()
        root = os.path.realpath(self.path)
        paths = (PurePosixPath(name) for name in names if isinstance(name, str))
        return {
            str(path)
            for path in paths
            if not (path.is_absolute() or str(path) == MANIFEST)
            and not any(part.startswith(".") for part in path.parts)
            and os.path.isfile(file := self.path / path)  # noqa: PTH113, for names no file can have
            and Path(os.path.realpath(file.parent)).is_relative_to(root)
        }

    def _checksum(self, manifest: Mapping[str, Any], names: Iterable[str]) -> int:
        checksum = zlib.crc32(json.dumps(manifest).encode())
        for name in sorted(names):
            with (self.path / name).open("rb") as file:
                while data := file.read(_READ_BYTES):
                    checksum = zlib.crc32(data, checksum)
        return checksum

    @cached_property
    def _source_name(self) -> str | None:
        """Relative, so that it tells nothing of the machine and survives moving both together."""
        if self.source is None:
            return None
        source = os.path.realpath(self.source)
        with suppress(ValueError):  # On another drive
            source = os.path.relpath(source, os.path.realpath(self.path))
        return Path(source).as_posix()

    def _manifest(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError, RecursionError):
            return {}

    def _write_manifest(self, manifest: Mapping[str, Any]) -> None:
        replace_file(self.path / MANIFEST, text_writer(json.dumps(manifest) + "\n"))


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def stamp(path: Path | None) -> list[int]:
    """What changes when a file does, or any slice in a folder: size and time."""
    try:
        if path and path.is_dir():
            slices = [stamp(file) for file in path.iterdir() if is_image_name(file.name)]
            return [len(slices), *map(sum, zip(*filter(None, slices), strict=True))]
        status = path.stat() if path else None
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns] if status else []
