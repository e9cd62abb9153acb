"""summary.csv: the clusters of every image of a run, in one table."""

import json
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

from segment.io.writing import csv_writer, remove_left_drafts, write_whole

_OWN_HEADER = b"input,id,color,pixels,percent,"


class Summary:
    """Rows wait in `spool`, because the columns are only known once every image has been seen."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self._columns: dict[str, None] = {}

    def add(self, name: str, rows: list[dict[str, Any]]) -> None:
        self._columns |= dict.fromkeys(rows[0])
        print(json.dumps([name, rows]), file=self._spool)

    def write(self, root: Path) -> Path:
        """Write it under the first name that no one else's file has."""
        names = chain(["summary.csv"], (f"summary-{number}.csv" for number in count(2)))
        path = next(root / name for name in names if _is_replaceable(root / name))
        remove_left_drafts(root, path.name)
        self._spool.seek(0)
        rows = (
            [name, *map(row.get, self._columns)]
            for name, rows in map(json.loads, self._spool)
            for row in rows
        )
        write_whole(path, csv_writer(["input", *self._columns], rows))
        return path


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.read(len(_OWN_HEADER)) == _OWN_HEADER
