"""From a table file to the numbers to cluster: which columns count, and which rows are whole."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.errors import InputError, OptionError
from segment.options import TableOptions
from segment.table.layout import is_date_header, is_id_header
from segment.table.numbers import is_missing, is_number, read_number
from segment.table.sheet import Sheet, Source

_RECORD_NUMBERS = 50
_NO_CLASS = "", "NA", "N/A", "?", "NaN"


@dataclass(frozen=True, eq=False)
class Table:
    names: list[str]  # Of the columns in use
    values: Floats  # The rows that have a number in all of them
    is_whole: Mask  # For every row of the file
    left_out: list[tuple[str, str]]  # Each other column's name, and why
    classes: Array | None  # For the rows in `values`, as text; "" where unknown


def read_table(path: Path, options: TableOptions) -> Table:
    source = Source(path, options.header, options.decimal)
    headers = source.layout.names or [""] * source.layout.width
    names = [name or f"column {number}" for number, name in enumerate(headers, 1)]
    wanted = _find("columns", options.columns, names)
    ignored = _find("ignore", options.ignore, names)
    class_column, *more = _find("classes", [options.classes] if options.classes else [], names) or [
        None
    ]
    if more:
        raise OptionError("classes", "takes one column")
    sheet = source.read(class_column)

    candidates: dict[int, _Column] = {}
    left_out = []
    for index, cells in enumerate(sheet.columns):
        if index == class_column:
            reason = "the classes"
        elif index in ignored or (wanted and index not in wanted):
            reason = "as asked"
        elif not wanted and is_id_header(headers[index]):
            reason = "an id"
        elif not wanted and is_date_header(headers[index]):
            reason = "a date"
        else:
            column = _Column.of(cells)
            reason = "text" if column.is_text and not wanted else "empty" if column.is_empty else ""
            if not (
                reason or wanted or headers[index] or index
            ) and column.looks_like_record_numbers(sheet.names is not None):
                if sheet.names is None:
                    raise InputError(
                        "column 1 looks like record numbers, and there is no header to say; "
                        "pass --ignore 1, or list the columns to use with --columns"
                    )
                reason = "an index"
            if not reason:
                candidates[index] = column
        if reason and (reason != "empty" or headers[index]):
            left_out.append((names[index], reason))
    if not candidates:
        raise InputError("no column of numbers is left to cluster")

    marks = {column.decimal for column in candidates.values()} - {None}
    shared = options.decimal or (marks.pop() if len(marks) == 1 else None)
    values = np.column_stack(
        [
            column.numbers(options.decimal or column.decimal or shared, names[index], sheet)
            for index, column in candidates.items()
        ]
    )
    is_whole = ~np.isnan(values).any(axis=1)
    if not is_whole.any():
        emptiest = names[list(candidates)[np.isnan(values).sum(axis=0).argmax()]]
        raise InputError(f"every row has an empty cell; try --ignore {emptiest!r}")
    classes = None if class_column is None else _class_names(sheet.columns[class_column][is_whole])
    return Table(
        [names[index] for index in candidates], values[is_whole], is_whole, left_out, classes
    )


class _Column(NamedTuple):
    cells: Array
    point: Floats  # Each cell's value if the decimal mark is a point, or NaN
    comma: Floats
    is_present: Mask

    @classmethod
    def of(cls, cells: Array) -> "_Column":
        if cells.dtype != object:
            return cls(cells, cells, cells, ~np.isnan(cells))
        known = {cell: (*read_number(cell), not is_missing(cell)) for cell in set(cells)}
        point, comma, is_present = np.array([known[cell] for cell in cells], float).T
        return cls(cells, point, comma, is_present > 0)

    @property
    def is_empty(self) -> bool:
        return not self.is_present.any()

    @property
    def is_text(self) -> bool:
        n_numbers = np.count_nonzero(~(np.isnan(self.point) & np.isnan(self.comma)))
        return bool(2 * n_numbers < np.count_nonzero(self.is_present))

    @property
    def decimal(self) -> str | None:
        """The mark with which more cells are numbers, if there is one."""
        lead = int(np.isnan(self.comma).sum()) - int(np.isnan(self.point).sum())
        return "." if lead > 0 else "," if lead < 0 else None

    def looks_like_record_numbers(self, has_header: bool) -> bool:
        numbers = self.point[~np.isnan(self.point)]
        least = max(0.9 * len(numbers), 1 if has_header else _RECORD_NUMBERS)
        return bool(np.array_equal(numbers, numbers.round()) and len(np.unique(numbers)) >= least)

    def numbers(self, decimal: str | None, name: str, sheet: Sheet) -> Floats:
        def refuse(rows: Mask, problem: str) -> None:
            if rows.any():
                row = int(rows.argmax())
                column = name if sheet.names is None else f"column {name!r}"
                where = f"row {row + 1} (line {sheet.lines[row]}), {column}"
                raise InputError(f"{where}: {str(self.cells[row])!r} {problem}")

        values = self.comma if decimal == "," else self.point
        refuse(
            self.is_present & ~np.isfinite(values),
            "is not a number; correct it, or --ignore the column",
        )
        if decimal is None:  # 1.234 is then taken as it stands, but 1,234 has no usual reading.
            refuse(
                abs(self.comma) < abs(self.point),
                "could have a decimal comma; pass --decimal , or --decimal .",
            )
        return values


def _find(option: str, items: Sequence[str], names: list[str]) -> list[int]:
    """The columns that a list of names, numbers from 1 and ranges such as 3-32 means."""
    found: list[int] = []
    for item in items:
        for part in [item] if item in names else map(str.strip, item.split(",")):
            same = [index for index, name in enumerate(names) if name == part]
            same = same or [
                index for index, name in enumerate(names) if name.casefold() == part.casefold()
            ]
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
    if cells.dtype != object:
        cells = np.array(["" if np.isnan(cell) else f"{cell:.15g}" for cell in cells], object)
    names = np.where(np.isin(cells, _NO_CLASS), "", cells)
    if not names.any():
        raise InputError("the column of classes is empty")
    return names


def class_order(name: str) -> tuple[float, str]:
    """Sorts class 2 before class 10, and both before words."""
    return (read_number(name).point or 0.0 if is_number(name) else np.inf), name
