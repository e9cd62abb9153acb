"""Tables with rows from every image of a run: summary.csv, selected.csv and objects.csv."""

import csv
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from segment.cli.methods import Report
from segment.errors import SegmentError
from segment.io.writing import csv_writer, write_whole

Rows = Iterable[dict[str, Any]]

_ROWS_PER_LINE = 1000  # Of a spool file


class _Kind(NamedTuple):
    name: str
    header_start: str  # It tells such a file from someone else's of that name.
    rows_of: Callable[[Report, Path], Rows | None]  # None if a report has no part in the table


def _cluster_rows(report: Report, folder: Path) -> Rows | None:
    return report.get("clusters")


def _selection_rows(report: Report, folder: Path) -> Rows | None:
    if not (selected := report.get("selected")):
        return None
    row = {"ids": (), **selected}  # A cut-out has none.
    return [row | {"ids": " ".join(map(str, row["ids"]))}]


def _object_rows(report: Report, folder: Path) -> Rows | None:
    """They can be too many for a report, so they are read back from the image's own table."""
    return _read_objects(folder) if "objects" in report.get("selected", ()) else None


def _read_objects(folder: Path) -> Iterator[dict[str, Any]]:
    path = folder / "objects.csv"
    try:
        with path.open(encoding="utf-8", newline="") as file:
            yield from csv.DictReader(file)
    except OSError as error:
        raise SegmentError(
            f"cannot read {path} for the table of all objects: {error.strerror}"
        ) from error


_KINDS = (
    _Kind("summary", "id,color,pixels,percent", _cluster_rows),
    _Kind("selected", "ids,pixels,percent", _selection_rows),
    _Kind("objects", "id,pixels", _object_rows),
)


class Summaries(ExitStack):
    """Rows wait in spool files, because the columns are only known once every image is seen."""

    def __init__(self) -> None:
        super().__init__()
        self._tables = [
            _Table(kind, self.enter_context(tempfile.TemporaryFile("w+")))  # noqa: SIM115
            for kind in _KINDS
        ]

    def add(self, name: str, report: Report, folder: Path) -> None:
        for table in self._tables:
            table.add(name, report, folder)

    def write(self, root: Path) -> list[Path]:
        return [path for table in self._tables if (path := table.write(root))]


class _Table:
    def __init__(self, kind: _Kind, spool: IO[str]) -> None:
        self._kind, self._spool = kind, spool
        self._columns: dict[str, None] = {}
        self._is_wanted = False

    def add(self, name: str, report: Report, folder: Path) -> None:
        if (given := self._kind.rows_of(report, folder)) is None:
            return
        self._is_wanted, left = True, iter(given)
        while rows := list(islice(left, _ROWS_PER_LINE)):
            self._columns |= dict.fromkeys(rows[0])
            print(json.dumps([name, rows]), file=self._spool)

    def write(self, root: Path) -> Path | None:
        """Write it, if it was asked for, under the first name that no one else's file has."""
        if not self._is_wanted:
            return None
        endings = chain([""], (f"-{number}" for number in count(2)))
        paths = (root / f"{self._kind.name}{ending}.csv" for ending in endings)
        path = next(filter(self._is_replaceable, paths))
        self._spool.seek(0)
        seen = self._columns or self._kind.header_start.split(",")
        columns = sorted(seen, key=lambda column: column == "name")  # The name stays last.
        rows = (
            [name, *map(row.get, columns)]
            for name, rows in map(json.loads, self._spool)
            for row in rows
        )
        write_whole(path, csv_writer(["input", *columns], rows))
        return path

    def _is_replaceable(self, path: Path) -> bool:
        if not path.is_file():
            return not path.exists()
        start = f"input,{self._kind.header_start}".encode()
        with path.open("rb") as file:
            return file.read(len(start)) == start
