"""A result folder. Its manifest lists the only files that may ever be replaced or removed."""

import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from segment.errors import SegmentError
from segment.io.writing import (
    Writer,
    discard_draft,
    draft_of,
    remove_left_drafts,
    text_writer,
    write_draft,
    write_whole,
)
from segment.notices import report_progress

MANIFEST = "segment-manifest.json"


class ResultFolder(NamedTuple):
    path: Path
    source: Path | None = None  # None for a result that a program saves

    def is_own(self) -> bool:
        return self._manifest().get("input") == self._source_name()

    def is_commands(self) -> bool:
        """Whether a command made this folder. A program may save into one that holds inputs too."""
        return self._manifest().get("input") is not None

    def finished_report(self, options: Mapping[str, Any]) -> dict[str, Any] | None:
        """An earlier run's report, if it had this input and these options, and is all there."""
        manifest = self._manifest()
        is_same = manifest.get("options") == options and manifest.get("stamp") == stamp(self.source)
        is_whole = all((self.path / name).is_file() for name in self.listed())
        return manifest.get("report") if is_same and is_whole else None

    def write(
        self,
        files: Mapping[str, Writer],
        options: Mapping[str, Any],
        report: Mapping[str, Any],
        threads: int = 1,
    ) -> None:
        """Replace the last result. It stays as it was unless every new file could be written."""
        is_new = not self.path.exists()
        old = set() if is_new else self.listed()
        for name in () if is_new else files.keys() - old:
            if os.path.lexists(self.path / name):
                raise SegmentError(f"{self.path / name} is not ours to replace; move it or use -o")
        manifest = {"input": self._source_name(), "stamp": stamp(self.source), "options": options}
        try:
            if not is_new:
                for folder in self._folders(old | files.keys()):
                    remove_left_drafts(folder)
            self._write_drafts(files, threads)
            # Listed before they exist, so that a killed run leaves nothing unaccounted for.
            self._write_manifest({**manifest, "files": sorted(old | files.keys())})
            for name in files:
                draft_of(self.path / name).replace(self.path / name)
            for name in old - files.keys():
                (self.path / name).unlink(missing_ok=True)
            self._write_manifest({**manifest, "files": sorted(files), "report": report})
        except OSError as error:
            raise SegmentError(f"cannot write in {self.path}: {error.strerror}") from error
        finally:
            for name in files:
                discard_draft(self.path / name)
            for folder in sorted(self._folders(old | files.keys()), reverse=True):
                with suppress(OSError):  # Only an empty one can go.
                    folder.rmdir()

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

    def _folders(self, names: set[str]) -> set[Path]:
        return {(self.path / name).parent for name in names}

    def listed(self) -> set[str]:
        """A manifest can come from anywhere, so names that lead out of the folder do not count."""
        names, root = self._manifest().get("files"), self.path.resolve()
        return {
            name
            for name in (names if isinstance(names, list) else [])
            if isinstance(name, str)
            and ".." not in PurePosixPath(name).parts
            and (self.path / name).parent.resolve().is_relative_to(root)
        }

    def _source_name(self) -> str | None:
        """Relative, so that it tells nothing of the machine and survives moving both together."""
        if self.source is None:
            return None
        try:
            return Path(os.path.relpath(self.source.resolve(), self.path.resolve())).as_posix()
        except ValueError:  # On another drive
            return self.source.resolve().as_posix()

    def _manifest(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / MANIFEST).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _write_manifest(self, manifest: Mapping[str, Any]) -> None:
        write_whole(self.path / MANIFEST, text_writer(json.dumps(manifest) + "\n"))


def stamp(path: Path | None) -> list[int]:
    """What changes when a file does: its size and time."""
    try:
        status = path.stat() if path else None
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns] if status else []
