"""Tables with rows from every image of a run: summary.csv and selected.csv."""

import json
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, NamedTuple

from segment.io.writing import csv_writer, write_whole

Rows = list[dict[str, Any]]


class _Kind(NamedTuple):
    name: str
    header: bytes  # How such a file starts, which tells it from someone else's of that name
    rows_of: Callable[[dict[str, Any]], Rows]


def _selection_rows(report: dict[str, Any]) -> Rows:
    if not (selected := report.get("selected")):
        return []
    return [selected | {"ids": " ".join(map(str, selected["ids"]))}]


_KINDS = (
    _Kind("summary", b"input,id,color,pixels,percent,", lambda report: report["clusters"]),
    _Kind("selected", b"input,ids,pixels,percent", _selection_rows),
)


class Summaries(ExitStack):
    """Rows wait in spool files, because the columns are only known once every image is seen."""

    def __init__(self) -> None:
        super().__init__()
        self._tables = [
            _Table(kind, self.enter_context(tempfile.TemporaryFile("w+")))  # noqa: SIM115
            for kind in _KINDS
        ]

    def add(self, name: str, report: dict[str, Any]) -> None:
        for table in self._tables:
            table.add(name, report)

    def write(self, root: Path) -> list[Path]:
        return [path for table in self._tables if (path := table.write(root))]


class _Table:
    def __init__(self, kind: _Kind, spool: IO[str]) -> None:
        self._kind, self._spool = kind, spool
        self._columns: dict[str, None] = {}

    def add(self, name: str, report: dict[str, Any]) -> None:
        if rows := self._kind.rows_of(report):
            self._columns |= dict.fromkeys(rows[0])
            print(json.dumps([name, rows]), file=self._spool)

    def write(self, root: Path) -> Path | None:
        """Write it, if it has rows, under the first name that no one else's file has."""
        if not self._columns:
            return None
        endings = chain([""], (f"-{number}" for number in count(2)))
        paths = (root / f"{self._kind.name}{ending}.csv" for ending in endings)
        path = next(filter(self._is_replaceable, paths))
        self._spool.seek(0)
        columns = sorted(self._columns, key=lambda column: column == "name")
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
        with path.open("rb") as file:
            return file.read(len(self._kind.header)) == self._kind.header
