"""Reading a text table or a workbook into columns of cells. Only this file imports pandas."""

import io
import re
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import charset_normalizer
import numpy as np
import pandas
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from segment.arrays import Array
from segment.errors import InputError, OptionError
from segment.notices import notify
from segment.options import TableOptions
from segment.table.layout import (
    HEAD_ROWS,
    TableLayout,
    find_layout,
    find_separator,
    holds_numbers,
    split_rows,
)
from segment.table.numbers import MISSING, StoredNumber, is_number

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

_ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_MAGIC = _ZIP_MAGIC, b"\xd0\xcf\x11\xe0"
MAX_BYTES = 2 << 30
_MOST_BLANK_ROWS = 1000
_ROW_NUMBER = re.compile(rb'row r="(\d{1,7})"')
_REFERENCE = re.compile(rb'(<[^<>]* r="[A-Z]*)(\d{1,7})"')
# zipfile raises all of these for damage, and RuntimeError for a password or an unknown method.
_DAMAGE = CalamineError, BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError


class Sheet(NamedTuple):
    """The cells of a table, by column."""

    names: list[str] | None
    columns: list[Array]  # float64 where every cell is a plain number or empty, and otherwise str
    lines: Array  # Of each row in the file, from 1


class TableFile:
    """A table file whose layout is known, and whose cells can be read."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(
                    "the file is over the limit of 2 GiB; use segment.kmeans on an array"
                )
            data = path.read_bytes()
        except OSError as error:
            raise InputError(error.strerror or str(error)) from error
        self._text, self._separator, self._decimal = "", "", options.decimal
        self._worksheet = None
        lines: Sequence[int] = range(1, HEAD_ROWS + 1)
        if data.startswith(WORKBOOK_MAGIC):
            self._worksheet = read_worksheet(data, options.sheet)
            head, lines = self._worksheet.head(), self._worksheet.lines
        elif options.sheet is not None:
            raise OptionError("sheet", "is for workbooks, and this is a text file")
        else:
            self._text = _decoded(data)
            texts = list(islice(io.StringIO(self._text), HEAD_ROWS))
            self._separator = find_separator(texts, options.decimal)
            head = split_rows(texts, self._separator)
        self.layout: TableLayout = find_layout(head, lines, options.header, self._separator)
        self._widest = max(map(len, head))

    def read(self, as_text: int | None) -> Sheet:
        """Return the rows of data, without blank rows and footers. Column `as_text` stays text."""
        names, first_row, width = self.layout
        if self._worksheet:
            columns = self._worksheet.columns(first_row)
            lines = np.array(self._worksheet.lines[first_row:])
        else:
            columns = [_cells(cells) for _, cells in self._parse(as_text).items()]
            lines = np.arange(len(columns[0])) + first_row + 1
        filled = np.array(
            [cells != "" if cells.dtype == object else ~np.isnan(cells) for cells in columns]
        )
        width = max(width, len(names or ()))
        if filled[width:].any():
            line = lines[filled[width:].any(axis=0).argmax()]
            raise InputError(
                f"line {line} has more than {width} cells; quote any that holds the separator"
            )
        rows = np.flatnonzero(filled.any(axis=0))
        rows = rows[: len(rows) - _count_footers(columns, filled, rows, lines)]
        if not len(rows):
            raise InputError("the table has no rows")
        return Sheet(names, [cells[rows] for cells in columns[:width]], lines[rows])

    def _parse(self, as_text: int | None) -> Any:
        """Return the text's rows of data as a pandas DataFrame, with one spare column."""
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
        """Return the decimal mark if it is certain, so that pandas can parse numbers quickly."""
        if self._separator == ",":
            has_commas = '"' in self._text and re.search(r'"[^",]*\d,\d[^"]*"', self._text)
            return None if has_commas or self._decimal == "," else "."
        if "," not in self._text:
            return None if self._decimal == "," else "."
        is_no_grouping = self._decimal == "," or re.search(r"\d,(\d\d?|\d{4,})\b", self._text)
        return "," if is_no_grouping and "." not in self._text and self._decimal != "." else None


def _decoded(data: bytes) -> str:
    """Return UTF-8, UTF-16 or Windows-1252 bytes as text with Unix line endings."""
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=np.inf)
    # Tables are too unlike prose for the library's own ranking, and valid UTF-8 is no accident.
    text = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if text is None:
        raise InputError("this is not text or a workbook; save it as CSV in UTF-8, or as xlsx")
    return str(text).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _cells(series: Any) -> Array:
    """Return a pandas column as float64 if it is numeric, and otherwise as stripped strings."""
    if series.dtype.kind in "iuf":
        return np.asarray(series, np.float64)
    return np.asarray(series.astype(object).fillna("").map(str).str.strip(), object)


def _count_footers(columns: list[Array], filled: Array, rows: Array, lines: Array) -> int:
    """Return how many of the last rows are totals, or notes set apart below the table."""
    count = 0
    for place in range(len(rows) - 1, max(len(rows) - 8, 0), -1):
        row = rows[place]
        label = next(cells[row] for cells, used in zip(columns, filled, strict=True) if used[row])
        if not isinstance(label, str) or is_number(label):
            break
        if _TOTAL.fullmatch(label) and not any(
            label in cells[:row] for cells in columns if cells.dtype == object
        ):
            notify(f"left out line {lines[row]}, which holds totals")
            count = len(rows) - place
        elif filled[:, row].sum() > 1:
            break
        elif lines[rows[place - 1]] < lines[row] - 1 or label.startswith(("#", "```")):
            count = len(rows) - place
    return count


class Worksheet(NamedTuple):
    """The non-blank rows of one sheet of a workbook."""

    rows: list[list[Any]]
    lines: list[int]  # Each row's number as the spreadsheet shows it

    def head(self) -> list[list[str]]:
        return [list(map(_cell_text, row)) for row in self.rows[:HEAD_ROWS]]

    def columns(self, first_row: int) -> list[Array]:
        return list(map(_column, zip(*self.rows[first_row:], strict=True)))


def read_worksheet(data: bytes, wanted: str | None) -> Worksheet:
    """Return the sheet with this name or number, or else the first visible one with numbers."""
    try:
        data, lines = _close_gaps(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    except _DAMAGE as error:
        raise _unreadable(error) from error
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    listed = ", ".join(map(repr, visible))
    if wanted is not None:
        choices = {str(number): name for number, name in enumerate(visible, 1)}
        choices |= {name.casefold(): name for name in book.sheet_names}
        if wanted.casefold() not in choices:
            raise OptionError("sheet", f"has no sheet {wanted!r} to take; there are {listed}")
        return _read_named_sheet(book, choices[wanted.casefold()], lines)
    for name in visible:
        sheet = _read_named_sheet(book, name, lines)
        if len(sheet.rows) > 1 and holds_numbers(sheet.head()):
            if len(visible) > 1:
                notify(f"used the sheet {name!r}; --sheet chooses among {listed}")
            return sheet
    raise InputError("no visible sheet holds rows of numbers; name one with --sheet")


def _read_named_sheet(book: CalamineWorkbook, name: str, lines: Sequence[int]) -> Worksheet:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        top = sheet.start[0] if sheet.start else 0
        filled = {
            lines[number]: row
            for number, row in enumerate(sheet.to_python(), top)
            if any(str(cell).strip() for cell in row)
        }
    except (CalamineError, ValueError, OverflowError, IndexError) as error:
        raise _unreadable(error) from error
    return Worksheet(list(filled.values()), list(filled))


def _close_gaps(data: bytes) -> tuple[bytes, Sequence[int]]:
    """Return the workbook without its long runs of blank rows, and each row's original number.

    Calamine allocates the rectangle around a sheet's cells: 830 MB for one stray at Z1048576.
    """
    every_row = range(1, 1 << 32)
    if not data.startswith(_ZIP_MAGIC):
        return data, every_row
    with ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
            raise ValueError("it unpacks to over 2 GiB")
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheets = [name for name in parts if re.search(r"worksheets/[^/]*\.xml$", name)]
    used = {int(number) for name in sheets for number in _ROW_NUMBER.findall(parts[name])}
    if max(used, default=0) <= len(used) + _MOST_BLANK_ROWS:
        return data, every_row
    for name in sheets:  # Writers may put a row's number after its other attributes.
        used.update(int(number) for _, number in _REFERENCE.findall(parts[name]))
    lines = sorted(used)
    closed = {line: number for number, line in enumerate(lines, 1)}
    for name in sheets:
        parts[name] = _REFERENCE.sub(lambda at: b'%s%d"' % (at[1], closed[int(at[2])]), parts[name])
    with ZipFile(target := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return target.getvalue(), lines


def _unreadable(error: Exception) -> InputError:
    cause = " ".join(str(error).split())  # It may quote lines of the file.
    return InputError(f"the workbook cannot be read ({cause}); save it again, or as CSV")


def _column(cells: tuple[Any, ...]) -> Array:
    """Return a worksheet's column as float64 if it has only numbers and blanks, or else as text."""
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
    return np.array(list(map(_cell_text, cells)), object)


def _cell_text(cell: object) -> str:
    if type(cell) in (float, int):
        return StoredNumber(str(cell).removesuffix(".0"))  # A spreadsheet shows 1.0 as 1.
    return str(cell).strip()
