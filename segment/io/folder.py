"""A result folder. Its manifest says which input and options its files are from."""

import os
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from segment.errors import SegmentError
from segment.io.ownership import OwnFiles
from segment.io.suffixes import is_image_file, is_zarr, sidecars_of
from segment.io.writing import FolderWriter, Writer

MANIFEST = "segment-manifest.json"


class ResultFolder:
    """Make it before reading `source`, so that a change from then on outdates the result."""

    def __init__(self, path: Path, source: Path | None = None) -> None:
        self.path = path
        self.source = source  # None for a result that a program saves
        self.files = OwnFiles(path / MANIFEST)
        self._stamp = stamp(source)

    def is_own(self) -> bool:
        """Return whether the folder holds a result of this source."""
        return self.files.manifest().get("input") == self._source_name

    def is_commands(self) -> bool:
        """Return whether a command made the folder. A program may save into one with inputs too."""
        return self.files.manifest().get("input") is not None

    def finished_report(self, options: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return an earlier run's report, if it had this input and these options, and is whole."""
        manifest = self.files.manifest()
        is_same = manifest.get("options") == options and manifest.get("stamp") == self._stamp
        return manifest.get("report") if is_same and self.files.is_as_written() else None

    def write(
        self,
        files: Mapping[str, Writer | FolderWriter],
        options: Mapping[str, Any],
        report: Mapping[str, Any],
        threads: int = 1,
        inputs: Collection[Path] = (),
    ) -> None:
        """Replace the last result, whole or not at all. The `inputs` of this one are spared."""
        entries = {"input": self._source_name, "stamp": self._stamp, "options": options}
        with self.files.locked():
            if self.source and self.is_commands() and not self.is_own():
                raise SegmentError(f"another run took {self.path} for another input; run again")
            self.files.replace(files, entries | {"report": report}, threads, inputs)

    @cached_property
    def _source_name(self) -> str | None:
        """Relative, so that it tells nothing of the machine and survives moving both together."""
        if self.source is None:
            return None
        source = os.path.realpath(self.source)
        with suppress(ValueError):  # On another drive
            source = os.path.relpath(source, os.path.realpath(self.path))
        return Path(source).as_posix()


def stamp(path: Path | None) -> list[int]:
    """Return numbers that change with a file or its sidecars, or with a folder's images."""
    try:
        if path and is_zarr(path):
            files = sorted(file for file in path.rglob("*") if file.is_file())
            states = [(file.name, (s := file.stat()).st_size, s.st_mtime_ns) for file in files]
            return [len(states), zlib.crc32(ascii(states).encode())]
        if path and path.is_dir():
            slices = [(file.name, stamp(file)) for file in path.iterdir() if is_image_file(file)]
            return [len(slices), zlib.crc32(ascii(sorted(slices)).encode())]
        statuses = [file.stat() for file in (path, *sidecars_of(path).values())] if path else []
    except OSError:
        return []
    return [number for status in statuses for number in (status.st_size, status.st_mtime_ns)]
