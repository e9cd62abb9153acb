"""Choosing a workbook's sheet, and reading the rows of it that are not blank."""

import io
import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from segment.arrays import Array
from segment.errors import InputError, OptionError
from segment.notices import notify
from segment.table.layout import HEAD_ROWS, holds_numbers
from segment.table.numbers import StoredNumber

_ZIP_MAGIC = b"PK\x03\x04"
WORKBOOK_MAGIC = _ZIP_MAGIC, b"\xd0\xcf\x11\xe0"
MAX_BYTES = 2 << 30
_MOST_BLANK_ROWS = 1000
_ROW_NUMBER = re.compile(rb'row r="(\d{1,7})"')
_REFERENCE = re.compile(rb'(<[^<>]* r="[A-Z]*)(\d{1,7})"')
# zipfile raises all of these for damage, and RuntimeError for a password or an unknown method.
_DAMAGE = CalamineError, BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError


class Worksheet(NamedTuple):
    rows: list[list[Any]]
    lines: list[int]  # Each row's number as the spreadsheet shows it

    def head(self) -> list[list[str]]:
        return [list(map(_spelling, row)) for row in self.rows[:HEAD_ROWS]]

    def columns(self, first_row: int) -> list[Array]:
        return list(map(_column, zip(*self.rows[first_row:], strict=True)))


def read_worksheet(data: bytes, wanted: str | None) -> Worksheet:
    """The sheet with this name or number, or else the first visible one that holds numbers."""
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
        return _read(book, choices[wanted.casefold()], lines)
    for name in visible:
        sheet = _read(book, name, lines)
        if len(sheet.rows) > 1 and holds_numbers(sheet.head()):
            if len(visible) > 1:
                notify(f"used the sheet {name!r}; --sheet chooses among {listed}")
            return sheet
    raise InputError("no visible sheet holds rows of numbers; name one with --sheet")


def _read(book: CalamineWorkbook, name: str, lines: Sequence[int]) -> Worksheet:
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
    """The workbook without its long runs of blank rows, and the true number of each row left.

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
    if all(type(cell) in (float, int) or cell == "" for cell in cells):
        return np.array([np.nan if cell == "" else cell for cell in cells], np.float64)
    return np.array(list(map(_spelling, cells)), object)


def _spelling(cell: object) -> str:
    if type(cell) in (float, int):
        return StoredNumber(str(cell).removesuffix(".0"))  # Which it never had on screen
    return str(cell).strip()
