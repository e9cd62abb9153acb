"""From a table file to the numbers to cluster: choosing columns, and dropping incomplete rows."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.errors import InputError, OptionError
from segment.notices import notify
from segment.options import TableOptions
from segment.table.layout import is_date_header, is_id_header
from segment.table.numbers import common_unit, is_missing, is_number, read_number, without_unit
from segment.table.sheet import Sheet, TableFile

_RECORD_NUMBERS = 50
_SAMPLED_CELLS = 2000
_NO_CLASS = "", "NA", "N/A", "n/a", "#N/A", "?", "NaN", "nan", "NULL"


@dataclass(frozen=True, eq=False)
class Table:
    """The numeric columns and complete rows of a table, and what was left out."""

    names: list[str]  # Of the columns in use
    values: Floats  # The rows that have a number in all of them
    is_whole: Mask  # For every row of the file
    emptiest: str  # The column in use that has the most gaps
    left_out: list[tuple[str, str]]  # Each other column's name, and why
    classes: Array | None  # For the rows in `values`, as text; "" where unknown


def read_table(path: Path, options: TableOptions) -> Table:
    """Return the numbers to cluster from a text table or a workbook, with any known classes."""
    references = " ".join([*options.columns, *options.ignore, options.classes or ""])
    if options.header is None and re.search(r"[^\d\s,-]", references):
        options = replace(options, header=True)  # Names imply a header.
    source = TableFile(path, options)
    headers = source.layout.names or [""] * source.layout.width
    names = [name or f"column {number}" for number, name in enumerate(headers, 1)]
    wanted = set(_find_columns("columns", options.columns, names))
    ignored = set(_find_columns("ignore", options.ignore, names))
    classes = _find_columns("classes", [options.classes] if options.classes else [], names)
    if len(classes) > 1:
        raise OptionError("classes", "takes one column")
    sheet = source.read(classes[0] if classes else None)
    columns = list(map(_Column, sheet.columns))

    def reason_to_leave_out(index: int) -> str:
        if index in classes:
            return "the classes"
        if index in ignored or (wanted and index not in wanted):
            return "as asked"
        return "" if wanted else _reason_to_skip(columns[index], index, sheet.names)

    reasons = list(map(reason_to_leave_out, range(len(columns))))
    used = [index for index, reason in enumerate(reasons) if not reason]
    if not used:
        raise InputError("no column of numbers is left to cluster")
    marks = {columns[index].decimal for index in used} - {None}
    shared = marks.pop() if len(marks) == 1 else None
    values = np.empty((len(sheet.lines), len(used)))
    for place, index in enumerate(used):
        decimal = options.decimal or columns[index].decimal or shared
        values[:, place] = columns[index].numbers(decimal, names[index], sheet)

    is_whole: Mask = np.asarray(~np.isnan(values).any(axis=1))
    emptiest = names[used[np.isnan(values).sum(axis=0).argmax()]]
    if not is_whole.any():
        raise InputError(f"every row has an empty cell; try --ignore {emptiest!r}")
    described = zip(names, headers, reasons, strict=False)
    return Table(
        [names[index] for index in used],
        values[is_whole],
        is_whole,
        emptiest,
        [(name, why) for name, header, why in described if why and (header or why != "empty")],
        _class_names(sheet.columns[classes[0]][is_whole]) if classes else None,
    )


def _reason_to_skip(column: "_Column", index: int, headers: list[str] | None) -> str:
    """Return why a column is not clustered unless it is asked for, or "" if it is clustered."""
    header = headers[index] if headers else ""
    if is_id_header(header):
        return "an id"
    if is_date_header(header):
        return "a date"
    if column.is_text:
        return "text"
    if not column.is_present.any():
        return "empty"
    if not header and 4 * column.is_present.sum() <= len(column.cells):
        return "nearly empty"
    if index == 0 and not header and column.counts_rows(1 if headers else _RECORD_NUMBERS):
        if headers:
            return "an index"
        raise InputError(
            "column 1 looks like record numbers, and there is no header to say; "
            "pass --ignore 1, or list the columns to use with --columns"
        )
    return ""


class _Column:
    """The cells of one column, as float64 or as text that is parsed on demand."""

    def __init__(self, cells: Array) -> None:
        self.cells = cells

    @cached_property
    def _readings(self) -> tuple[Floats, Floats, Mask]:
        """Each cell's value with a decimal point, that with a comma, and whether it is filled.

        A cell that is not a number has the value NaN.
        """
        if self.cells.dtype != object:
            return self.cells, self.cells, ~np.isnan(self.cells)
        known = {
            cell: (*read_number(without_unit(cell, self._unit)), not is_missing(cell))
            for cell in set(self.cells)
        }
        point, comma, is_present = np.array([known[cell] for cell in self.cells], float).T
        return point, comma, is_present > 0

    @cached_property
    def _sampled(self) -> list[str]:
        present = [cell for cell in self.cells if not is_missing(cell)]
        return present[:: 1 + len(present) // _SAMPLED_CELLS]

    @cached_property
    def _unit(self) -> str:
        return common_unit(self._sampled)

    @property
    def is_present(self) -> Mask:
        return self._readings[2]

    @property
    def is_text(self) -> bool:
        """Whether most cells are words. A few words among numbers are mistakes instead."""
        if self.cells.dtype != object:
            return False
        return not self._unit and 2 * sum(map(is_number, self._sampled)) < len(self._sampled)

    @property
    def decimal(self) -> str | None:
        """The decimal mark with which more cells are numbers, or None if it makes no difference."""
        point, comma, _ = self._readings
        lead = int(np.isnan(comma).sum()) - int(np.isnan(point).sum())
        return "." if lead > 0 else "," if lead < 0 else None

    def counts_rows(self, least: int) -> bool:
        """Return whether it looks like row numbers: `least` or more integers, nearly all unique."""
        numbers = self._readings[0][self.is_present]
        is_whole = np.array_equal(numbers, numbers.round())
        return is_whole and len(np.unique(numbers)) >= max(0.9 * len(numbers), least)

    def numbers(self, decimal: str | None, name: str, sheet: Sheet) -> Floats:
        """Return the (rows,) values, with NaN for empty cells. Any other non-number is an error."""

        def refuse(rows: Mask, problem: str) -> None:
            if rows.any():
                row = int(rows.argmax())
                column = name if sheet.names is None else f"column {name!r}"
                where = f"row {row + 1} (line {sheet.lines[row]}), {column}"
                raise InputError(f"{where}: {str(self.cells[row])!r} {problem}")

        point, comma, is_present = self._readings
        values = comma if decimal == "," else point
        kind = f"number in {self._unit}" if self.cells.dtype == object and self._unit else "number"
        refuse(is_present & ~np.isfinite(values), f"is not a {kind}; correct it, or use --ignore")
        if decimal is None:  # 1.234 is then taken as it stands, but 1,234 has no usual reading.
            refuse(abs(comma) < abs(point), "is ambiguous; pass --decimal , or --decimal .")
        return values


def _find_columns(option: str, items: Sequence[str], names: list[str]) -> list[int]:
    """Return the indices of the columns given by names, numbers from 1, or ranges such as 3-32."""
    found: list[int] = []
    folded = list(map(_folded, names))
    for item in items:
        for part in [item] if item in names else map(str.strip, item.split(",")):
            same = [index for index, name in enumerate(names) if name == part]
            same = same or [index for index, name in enumerate(folded) if name == _folded(part)]
            span = re.fullmatch(r"(\d+)(?:-(\d+))?", part)
            if len(same) > 1:
                raise OptionError(
                    option, f"names {part!r}, which heads several columns; use a number"
                )
            if same:
                found += same
            elif span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= len(names):
                found += range(int(span[1]) - 1, int(span[2] or span[1]))
            else:
                some = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
                raise OptionError(
                    option, f"has no column {part!r} to take; the {len(names)} are {some}"
                )
    return found


def _class_names(cells: Array) -> Array:
    """Return each row's class as text, or "" if unknown.

    Spellings that differ only in case, spacing or Unicode form become the commonest of them.
    """
    if cells.dtype != object:
        cells = np.array(["" if np.isnan(cell) else f"{cell:.15g}" for cell in cells], object)
    spellings = defaultdict(list)
    for cell, _ in Counter(cells).most_common():
        if cell not in _NO_CLASS:
            spellings[_folded(cell)].append(cell)
    if not spellings:
        raise InputError("the column of classes is empty")
    if mixed := [same for same in spellings.values() if len(same) > 1]:
        others = f", and likewise for {len(mixed) - 1:,} more" * (len(mixed) > 1)
        notify(f"took {' and '.join(map(repr, mixed[0][:2]))} as one class{others}")
    commonest = {cell: same[0] for same in spellings.values() for cell in same}
    return np.array([commonest.get(cell, "") for cell in cells], object)


def _folded(name: str) -> str:
    """Return a name with its case, spacing and Unicode form normalised."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("\0", " ").split())


def class_order(name: str) -> tuple[float, str]:
    """Return a sort key by which class 2 comes before class 10, and both before words."""
    number = read_number(name).point
    return np.inf if number is None else number, name
