"""Finding a table's shape from its first rows: the separator, any title, and the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from segment.errors import InputError
from segment.notices import notify
from segment.table.numbers import is_missing, is_number, read_number

Rows = list[list[str]]

_ID_HEADER = re.compile(
    r"(?i:(row[ _]?)?(index|idx|id)|row([ _]?(no|number|names?))?|n[or]\.|#|unnamed: 0)"
    r"|(?i:.*[ _.-]id|id[ _.-].*)|.*[a-z](Id|ID)"
)
_DATE_HEADER = re.compile(r"(.*[ _])?(date|datetime|timestamp)", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[$€£%°]|°[CF]|USD|EUR|GBP|units?|years|days|min|h|in|ft|lb|ppm"
    r"|[kcmµunM]?([mgslLVAWJNK]|Hz|Pa|mol)[²³23]?(/\w+)?"
)


class Layout(NamedTuple):
    names: list[str] | None
    first_row: int  # Of the data, counted from 0 among all rows
    width: int


def is_id_header(name: str) -> bool:
    return bool(_ID_HEADER.fullmatch(name))


def is_date_header(name: str) -> bool:
    return bool(_DATE_HEADER.fullmatch(name))


def split_rows(lines: list[str], separator: str) -> Rows:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error as error:
        raise InputError(f"this is not a table of text ({error})") from error


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that splits the body into the most numbers; " " is any blank space."""

    def merit(separator: str) -> float:
        body = _body(split_rows(lines, separator))
        if not body or sum(len(row) > 1 for row in body) <= len(body) / 2:
            return 0
        cells = [cell for row in body[:40] for cell in row[:100] if cell]
        return sum(map(is_number, cells)) / len(cells)

    # These three are rare inside cells. Commas and spaces are not, so they have to compete.
    for separator in ";\t|":
        if merit(separator):
            return separator
    commas_are_decimal = decimal == "," and not any('"' in line for line in lines)
    best = " " if commas_are_decimal else max(", ", key=merit)
    return best if merit(best) else "\t"


def find_layout(rows: Rows, has_header: bool | None, separator: str = "") -> Layout:
    head = _Head(rows)
    first, width = head.first_clean_row, head.width
    # A title fills few of the columns.
    above = [row for row in head.filled if row < first and sum(map(bool, rows[row])) > width / 2]
    if width == 2 and not above and has_header is not False and first and len(rows[first - 1]) == 1:
        if separator == "," and not any("." in cell for row in rows[first:] for cell in row):
            raise InputError("one name heads rows with a comma; pass --decimal , or --no-header")
        above = [first - 1]
    worded = [row for row in above if head.has_only_words(row)]

    if has_header is False:
        return Layout(None, min([first, *(row for row in above if row not in worded)]), width)
    if worded:
        header = worded[-1]
        is_under_names = header - 1 in worded and all(head.rows[header - 1][1:width])
        # Words right under a full row of names are units or bad cells, unless those are a title's.
        if is_under_names and (separator != " " or _are_units(rows[header])):
            header -= 1
        has_units = header + 1 < first and _are_units(rows[header + 1])
        return Layout(_names(rows[header], width), header + 1 + has_units, width)
    top = above[0] if above else first
    if has_header or head.is_numbered_header(top):
        return Layout(_names(rows[top], width), top + 1, width)
    return Layout(None, top, width)


class _Head:
    """The first rows of a table, judged by the columns that hold numbers further down."""

    def __init__(self, rows: Rows) -> None:
        if not (body := _body(rows)):
            raise InputError("the table is empty")
        self.width = Counter(map(len, body)).most_common(1)[0][0]
        self.rows = [row + [""] * (self.width - len(row)) for row in rows]
        self.filled = [number for number, row in enumerate(rows) if any(row)]
        columns = zip(*_body(self.rows), strict=False)
        self._numeric = [number for number, cells in enumerate(columns) if _is_numeric(cells)]
        if not self._numeric:
            raise InputError("no column holds numbers")
        self.first_clean_row = next(filter(self._has_only_numbers, self.filled), self.filled[-1])

    def has_only_words(self, row: int) -> bool:
        numbers, words = self._split(row)
        return not numbers and 2 * len(words) >= len(self._numeric)

    def is_numbered_header(self, row: int) -> bool:
        """Whether a row with numbers in it names the columns all the same."""
        later = [number for number in self.filled if number > row]
        if is_id_header(self.rows[row][0]) and not any(
            is_id_header(self.rows[n][0]) for n in later
        ):
            return True
        if words := self._split(row)[1]:
            column = self.rows[row].index(words[0]) + 1
            raise InputError(
                f"line {row + 1} has {words[0]!r} among numbers, in column {column}; "
                "pass --header if the line names the columns, or correct the cell"
            )
        if is_header := _counts_columns([self._cells(number) for number in (row, *later)]):
            notify(f"took line {row + 1} as the header; pass --no-header if it is data")
        return is_header

    def _has_only_numbers(self, row: int) -> bool:
        numbers, words = self._split(row)
        return not words and 2 * len(numbers) >= len(self._numeric)

    def _split(self, row: int) -> tuple[list[str], list[str]]:
        cells = [cell for cell in self._cells(row) if not is_missing(cell)]
        return list(filter(is_number, cells)), list(filterfalse(is_number, cells))

    def _cells(self, row: int) -> list[str]:
        return [self.rows[row][column] for column in self._numeric]


def _body(rows: Rows) -> Rows:
    """The later rows, which are past any title."""
    filled = [row for row in rows if any(row)]
    return filled[min(len(filled) // 2, 30) :]


def _is_numeric(cells: Iterable[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)][:20]
    return bool(present) and 2 * sum(map(is_number, present)) >= len(present)


def _are_units(row: list[str]) -> bool:
    cells = [cell for cell in row if not is_missing(cell)]
    return bool(cells) and all(map(_UNIT.fullmatch, cells))


def _counts_columns(rows: Rows) -> bool:
    """Whether the first row runs 0, 1, 2 or 2020, 2021, 2022 over data that is nothing like it."""
    values = np.array([[read_number(cell).point for cell in row[:50]] for row in rows[:50]], float)
    values = values[:, 1:] if np.isnan(values[0, 0]) else values  # The blank over an index
    first, rest = values[0], values[1:][~np.isnan(values[1:])]
    if len(first) < 2 or not rest.size or not all(re.fullmatch(r"\d*", cell) for cell in rows[0]):
        return False
    steps = np.diff(first)
    if not (steps[0] > 0 and (steps == steps[0]).all()):
        return False
    if first[0] >= 1800 and first[-1] <= 2200:
        return not ((rest >= 1800) & (rest <= 2200)).all()
    return bool((len(first) > 3 or (first[0], steps[0]) == (0, 1)) and (rest % 1 != 0).mean() > 0.5)


def _names(row: list[str], width: int) -> list[str]:
    names = (
        row[1:] if row[0] == "#" and len(row) > width else [re.sub(r"^#\s+", "", row[0]), *row[1:]]
    )
    if len(names) == width - 1:  # R writes no name over its row names.
        names = ["", *names]
    return [" ".join(name.split()) for name in names] + [""] * (width - len(names))
