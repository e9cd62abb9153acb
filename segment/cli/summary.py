"""The tables with rows from every image of a run: summary.csv, selected.csv and objects.csv."""

import csv
import fnmatch
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, count, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from segment.cli.task import Report
from segment.errors import SegmentError
from segment.io.folder import MANIFEST, ResultFolder
from segment.io.ownership import OwnFiles
from segment.io.writing import Writer, csv_writer

Rows = Iterable[dict[str, Any]]

TABLES_MANIFEST = "segment-tables.json"
_ROWS_PER_LINE = 1000  # Rows in each line of a spool file


class _TableKind(NamedTuple):
    name: str
    header_start: str  # The first columns, which a table with no rows has too
    rows_of: Callable[[Report, Path], Rows | None]  # None if a report has no part in the table

    def file_names(self) -> Iterator[str]:
        """Yield the table's name, and then those that it takes if a user's file has that."""
        endings = chain([""], (f"-{number}" for number in count(2)))
        return (f"{self.name}{ending}.csv" for ending in endings)


def _cluster_rows(report: Report, folder: Path) -> Rows | None:
    return report.get("clusters")


def _selection_rows(report: Report, folder: Path) -> Rows | None:
    if not (selected := report.get("selected")):
        return None
    row = {"ids": (), **selected}  # A cut-out has none.
    for shares in row.pop("classes", ()):
        row |= {f"{key}_{shares['name']}": cell for key, cell in shares.items() if key != "name"}
    return [row | {"ids": " ".join(map(str, row["ids"]))}]


def _object_rows(report: Report, folder: Path) -> Rows | None:
    """Return the rows of an image's objects.csv. They can be too many to send in its report."""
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
    _TableKind("summary", "id,color,pixels,percent", _cluster_rows),
    _TableKind("selected", "ids,pixels,percent", _selection_rows),
    _TableKind("objects", "id,pixels", _object_rows),
)


class SummaryTables(ExitStack):
    """The tables of a run, which together replace those of the last run into `root`.

    Rows wait in temporary files, because the columns are known only after the last image.
    """

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root, self._files = root, OwnFiles(root / TABLES_MANIFEST)
        self._are_old_outdated = False
        if not self._files.manifest() and (unlisted := _tables_of_0_3(root)):
            with self._files.locked():
                self._files.adopt(unlisted)
        self._tables = [
            _SpooledTable(kind, self.enter_context(TemporaryFile("w+")))  # noqa: SIM115
            for kind in _KINDS
        ]
        self.callback(self._remove_outdated)

    def add(self, name: str, report: Report, folder: Path) -> None:
        self._are_old_outdated = True
        for table in self._tables:
            table.add(name, report, folder)

    def write(self) -> list[Path]:
        """Write the tables that any image had a part in, and return their paths."""
        with self._files.locked():
            self._are_old_outdated, ours = False, self._files.unchanged()

            def is_free(name: str) -> bool:
                return name in ours or not os.path.lexists(self._root / name)

            writers = {
                next(filter(is_free, table.kind.file_names())): table.writer()
                for table in self._tables
                if table.is_used
            }
            # Cut-outs have no clusters, so they outdate no table of clusters.
            summary = self._tables[0]
            kept = [] if summary.is_used else sorted(fnmatch.filter(ours, f"{summary.kind.name}*"))
            self._files.replace(writers | {name: _copier(self._root / name) for name in kept}, {})
        return [self._root / name for name in writers]

    def _remove_outdated(self) -> None:
        """Remove the last run's tables if this one stops early, as its results contradict them."""
        if self._are_old_outdated and self._files.listed():
            with suppress(SegmentError), self._files.locked():
                self._files.replace({}, {})


class _SpooledTable:
    """One table, whose rows are spooled to a temporary file as lines of JSON."""

    def __init__(self, kind: _TableKind, spool: IO[str]) -> None:
        self.kind, self._spool = kind, spool
        self.is_used = False
        self._columns: dict[str, None] = {}

    def add(self, name: str, report: Report, folder: Path) -> None:
        if (given := self.kind.rows_of(report, folder)) is None:
            return
        self.is_used, left = True, iter(given)
        while rows := list(islice(left, _ROWS_PER_LINE)):
            self._columns |= dict.fromkeys(rows[0])
            print(json.dumps([name, rows]), file=self._spool)

    def writer(self) -> Writer:
        self._spool.seek(0)
        seen = self._columns or self.kind.header_start.split(",")
        columns = sorted(seen, key=lambda column: column == "name")  # The name stays last.
        rows = (
            [name, *map(row.get, columns)]
            for name, rows in map(json.loads, self._spool)
            for row in rows
        )
        return csv_writer(["input", *columns], rows)


def _copier(path: Path) -> Writer:
    return lambda file: file.write(path.read_bytes())


def _tables_of_0_3(root: Path) -> list[str]:
    """Return the names of the tables that a release without their manifest left in `root`."""
    return [
        path.name
        for kind in _KINDS
        for path in chain(root.glob(f"{kind.name}.csv"), root.glob(f"{kind.name}-[0-9]*.csv"))
        if _repeats_results(path, kind)
    ]


def _repeats_results(path: Path, kind: _TableKind) -> bool:
    """Return whether a table has no column or row but those of the result folders beside it."""

    def key(row: dict[str, Any]) -> int:
        cells = {name: cell for name, cell in row.items() if cell not in (None, "")}
        return hash(frozenset((name, str(cell).lstrip("'")) for name, cell in cells.items()))

    with (
        suppress(OSError, ValueError, csv.Error),
        path.open(encoding="utf-8", newline="") as file,
    ):
        table = csv.DictReader(file)
        if not ",".join(header := table.fieldnames or ()).startswith(f"input,{kind.header_start}"):
            return False
        columns, keys = {"input", *kind.header_start.split(",")}, set()
        for manifest in path.parent.rglob(MANIFEST):
            report = ResultFolder(manifest.parent).files.manifest().get("report", {})
            with suppress(SegmentError, AttributeError, TypeError):  # A damaged result
                for row in kind.rows_of(report, manifest.parent) or ():
                    columns.update(row)
                    keys.add(key(row))
        return columns >= set(header) and all(key(row | {"input": ""}) in keys for row in table)
    return False
