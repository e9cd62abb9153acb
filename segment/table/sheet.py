"""Reading a text table or a workbook into columns of cells. Only this file imports pandas."""

import io
import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import numpy as np
import pandas
from python_calamine import CalamineError, CalamineWorkbook

from segment.arrays import Array
from segment.errors import InputError
from segment.notices import notify
from segment.table.layout import Layout, find_layout, find_separator, split_rows
from segment.table.numbers import MISSING, is_number

MAX_BYTES = 2 << 30
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_ROWS = 200
_WORKBOOK_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Sheet(NamedTuple):
    names: list[str] | None
    columns: list[Array]  # float64 where every cell is a plain number or empty, and otherwise str
    lines: Array  # Of each row in the file, from 1


class Source:
    """A table file whose layout is known, and whose cells can be read."""

    def __init__(self, path: Path, has_header: bool | None, decimal: str | None) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(
                    "the file is over the limit of 2 GiB; use segment.kmeans on an array"
                )
            data = path.read_bytes()
        except OSError as error:
            raise InputError(error.strerror or str(error)) from error
        self._rows, self._text, self._separator, self._decimal = [], "", "", decimal
        if data.startswith(_WORKBOOK_MAGIC):
            self._rows = _workbook_rows(data)
            head = [[str(cell).strip() for cell in row] for row in self._rows[:_HEAD_ROWS]]
        else:
            self._text = _decoded(data)
            lines = list(islice(io.StringIO(self._text), _HEAD_ROWS))
            self._separator = find_separator(lines, decimal)
            head = split_rows(lines, self._separator)
        self.layout: Layout = find_layout(head, has_header, self._separator)
        self._widest = max(map(len, head))

    def read(self, as_text: int | None) -> Sheet:
        """The rows that are not blank. Column `as_text` keeps its spelling, numbers or not."""
        names, first_row, width = self.layout
        frame = self._parse(as_text) if self._text else pandas.DataFrame(self._rows[first_row:])
        columns = [_cells(frame[name]) for name in frame]
        filled = np.array(
            [cells != "" if cells.dtype == object else ~np.isnan(cells) for cells in columns]
        )
        width = max(width, len(names or ()))
        if filled[width:].any():
            line = first_row + filled[width:].any(axis=0).argmax() + 1
            raise InputError(
                f"line {line} has more than {width} cells; quote any that holds the separator"
            )
        rows = np.flatnonzero(filled.any(axis=0))
        rows = rows[: len(rows) - _count_footers(columns, filled, rows, first_row)]
        if not len(rows):
            raise InputError("the table has no rows")
        return Sheet(names, [cells[rows] for cells in columns[:width]], rows + first_row + 1)

    def _parse(self, as_text: int | None) -> Any:
        decimal, columns = self._plain_decimal(), range(self._widest + 1)
        # Column 0 keeps its spelling of a gap, so that a row of them differs from a blank line.
        gaps = [form for word in MISSING for form in (word, word.upper(), word.title())] + ["NaN"]
        try:
            return pandas.read_csv(
                io.StringIO(self._text),
                sep=r"\s+" if self._separator == " " else self._separator,
                names=columns,
                skiprows=self.layout.first_row,
                skip_blank_lines=False,
                skipinitialspace=True,
                decimal=decimal or ".",
                dtype={column: str for column in columns if column == as_text or not decimal},
                keep_default_na=False,
                low_memory=False,  # Or one column may be read partly as numbers and partly as text
                na_values={column: [""] if column in (0, as_text) else gaps for column in columns},
            )
        except pandas.errors.EmptyDataError:
            raise InputError("the table has no rows") from None
        except pandas.errors.ParserError as error:
            raise InputError(
                f"the rows do not line up: {str(error).rpartition(': ')[2].strip()}"
            ) from error

    def _plain_decimal(self) -> str | None:
        """The decimal mark, if it is certain enough to let pandas read the numbers, for speed."""
        if self._separator == ",":
            has_commas = '"' in self._text and re.search(r'"[^",]*\d,\d[^"]*"', self._text)
            return None if has_commas or self._decimal == "," else "."
        if "," not in self._text:
            return None if self._decimal == "," else "."
        is_no_grouping = self._decimal == "," or re.search(r"\d,(\d\d?|\d{4,})\b", self._text)
        return "," if is_no_grouping and "." not in self._text and self._decimal != "." else None


def _decoded(data: bytes) -> str:
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=np.inf)
    # Tables are too unlike prose for the library's own ranking, and valid UTF-8 is no accident.
    text = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise InputError("this is not text or a workbook; save it as CSV in UTF-8, or as xlsx")
    return str(text).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _workbook_rows(data: bytes) -> list[list[Any]]:
    """The first sheet that holds numbers."""
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            if sum(any(is_number(str(cell)) for cell in row) for row in rows[:_HEAD_ROWS]) > 1:
                if len(book.sheet_names) > 1:
                    notify(f"the workbook has several sheets; only {name!r} is used")
                return [list(map(_workbook_cell, row)) for row in rows]
    except CalamineError as error:
        raise InputError(f"the workbook cannot be read ({error}); save it again") from error
    raise InputError("no sheet holds rows of numbers")


def _workbook_cell(cell: object) -> object:
    """Whole numbers without the '.0' that they never had on screen."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _cells(series: Any) -> Array:
    if series.dtype.kind in "iuf":
        return np.asarray(series, np.float64)
    return np.asarray(series.astype(object).fillna("").map(str).str.strip(), object)


def _count_footers(columns: list[Array], filled: Array, rows: Array, first_row: int) -> int:
    """How many of the last rows are totals, or notes set apart below the table."""
    count = 0
    for place in range(len(rows) - 1, max(len(rows) - 8, 0), -1):
        row = rows[place]
        label = next(cells[row] for cells, used in zip(columns, filled, strict=True) if used[row])
        if not isinstance(label, str) or is_number(label):
            break
        if _TOTAL.fullmatch(label) and not any(
            label in cells[:row] for cells in columns if cells.dtype == object
        ):
            notify(f"left out line {first_row + row + 1}, which holds totals")
            count = len(rows) - place
        elif filled[:, row].sum() > 1:
            break
        elif rows[place - 1] < row - 1 or label.startswith(("#", "```")):
            count = len(rows) - place
    return count
