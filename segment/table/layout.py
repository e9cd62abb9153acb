"""Detecting a table's layout from its first rows: the separator, any title, and the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice, zip_longest
from typing import NamedTuple

import numpy as np

from segment.errors import InputError
from segment.notices import notify
from segment.table.numbers import (
    UNIT,
    common_unit,
    is_missing,
    is_number,
    read_number,
    without_unit,
)

Rows = list[list[str]]

HEAD_ROWS = 200
_SAMPLED_CELLS = 4000
_ID_HEADER = re.compile(
    r"(?i:(row[ _]?)?(index|idx|id)|row([ _]?(no|number|names?))?|n[or]\.|#|unnamed: 0)"
    r"|(?i:.*[ _.-]id|id[ _.-].*)|.*[a-z](Id|ID)"
)
_DATE_HEADER = re.compile(r"(.*[ _])?(date|datetime|timestamp)", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_COMMA_OUTSIDE_NUMBER = re.compile(r"\D,|,\D")


class TableLayout(NamedTuple):
    names: list[str] | None
    first_row: int  # Of the data, counted from 0 among all rows
    width: int


def is_id_header(name: str) -> bool:
    return bool(_ID_HEADER.fullmatch(name))


def is_date_header(name: str) -> bool:
    return bool(_DATE_HEADER.fullmatch(name))


def split_rows(lines: list[str], separator: str) -> Rows:
    """Return the lines as rows of stripped cells. A separator of " " means any whitespace."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error as error:
        raise InputError(f"this is not a table of text ({error})") from error


def find_separator(lines: list[str], decimal: str | None) -> str:
    """Return the separator that splits the body into the most numbers; " " is any whitespace."""

    def score(separator: str) -> float:
        try:
            body = _body(split_rows(lines, separator))
        except InputError:  # With the wrong separator, a long line is one overlong cell.
            return 0
        if not body or sum(len(row) > 1 for row in body) <= len(body) / 2:
            return 0
        return _share_of_numbers(body)

    # These three are rare inside cells. Commas and spaces are not, so they have to compete.
    for separator in ";\t|":
        if score(separator):
            return separator
    commas_are_decimal = decimal == "," and not any('"' in line for line in lines)
    body = [line for (line,) in _body([[line.strip()] for line in lines])]
    commas = 0 if commas_are_decimal else score(",")
    if commas and all(map(_COMMA_OUTSIDE_NUMBER.search, body)):
        return ","
    # The space in '1.5 cm' separates nothing.
    spaces = 0 if UNIT.fullmatch(common_unit(body)) else score(" ")
    return " " if spaces > commas else "," if commas else "\t"


def holds_numbers(rows: Rows) -> bool:
    return _share_of_numbers(_body(rows)) > 0


def find_layout(
    rows: Rows, lines: Sequence[int], has_header: bool | None, separator: str = ""
) -> TableLayout:
    """Return the column names, the first row of data and the width, from a table's first rows.

    `lines` has each row's line number, for messages. If `has_header` is None, it is detected.
    """
    head = _Head(rows, lines)
    first, width = head.first_clean_row, head.width
    # A title fills few of the columns.
    above = [
        row for row in head.filled if row < first and sum(map(bool, rows[row])) > head.n_used / 2
    ]
    if width == 2 and not above and has_header is not False and first and len(rows[first - 1]) == 1:
        if separator == "," and not any("." in cell for row in rows[first:] for cell in row):
            raise InputError("one name heads rows with a comma; pass --decimal , or --no-header")
        above = [first - 1]
    worded = [row for row in above if head.has_only_words(row)]

    if has_header is False:
        return TableLayout(None, min([first, *(row for row in above if row not in worded)]), width)
    if worded:
        header = worded[-1]
        is_under_names = header - 1 in worded and head.is_full(header - 1)
        # Words right under a full row of names are units or bad cells, unless those are a title's.
        if is_under_names and (separator != " " or _are_units(rows[header])):
            header -= 1
        has_units = header + 1 < first and _are_units(rows[header + 1])
        return TableLayout(_names(rows[header], width), header + 1 + has_units, width)
    top = above[0] if above else first
    if has_header or head.is_numbered_header(top):
        return TableLayout(_names(rows[top], width), top + 1, width)
    return TableLayout(None, top, width)


class _Head:
    """The first rows of a table, examined in the columns that hold numbers further down."""

    def __init__(self, rows: Rows, lines: Sequence[int]) -> None:
        if not (body := _body(rows)):
            raise InputError("the table is empty")
        self.width = Counter(map(len, body)).most_common(1)[0][0]
        self.lines = lines
        self.filled = [number for number, row in enumerate(rows) if any(row)]
        columns = list(zip_longest(*body, fillvalue=""))[: self.width]
        # A stray cell beside the table adds columns that are not the table's.
        self._used = [n for n, cells in enumerate(columns) if 4 * sum(map(bool, cells)) > len(body)]
        self.n_used = len(self._used)
        self.rows = [row + [""] * (self.width - len(row)) for row in rows]
        self._units = [common_unit(_first_present(cells)) for cells in columns]
        self._numeric = [n for n, cells in enumerate(columns) if _is_numeric(cells, self._units[n])]
        if not self._numeric:
            raise InputError("no column holds numbers")
        self.first_clean_row = next(filter(self._has_only_numbers, self.filled), self.filled[-1])

    def is_full(self, row: int) -> bool:
        """Return whether a row fills every column in use, except perhaps the first."""
        return all(self.rows[row][column] for column in self._used if column)

    def has_only_words(self, row: int) -> bool:
        numbers, words = self._split(row)
        return not numbers and 2 * len(words) >= len(self._numeric)

    def is_numbered_header(self, row: int) -> bool:
        """Return whether a row is the header even though it holds numbers."""
        later = [number for number in self.filled if number > row]
        has_id, *have_ids = (is_id_header(self.rows[number][0]) for number in (row, *later))
        if has_id and not any(have_ids):
            return True
        if words := self._split(row)[1]:
            column = self.rows[row].index(words[0]) + 1
            raise InputError(
                f"line {self.lines[row]} has {words[0]!r} among numbers, in column {column}; "
                "pass --header if the line names the columns, or correct the cell"
            )
        if is_header := _is_numeric_header([self._cells(number) for number in (row, *later)]):
            notify(f"took line {self.lines[row]} as the header; pass --no-header if it is data")
        return is_header

    def _has_only_numbers(self, row: int) -> bool:
        numbers, words = self._split(row)
        return not words and 2 * len(numbers) >= len(self._numeric)

    def _split(self, row: int) -> tuple[list[str], list[str]]:
        """Return the numbers and the words that a row has in the numeric columns."""
        cells = [cell for cell in self._cells(row) if not is_missing(cell)]
        return list(filter(is_number, cells)), list(filterfalse(is_number, cells))

    def _cells(self, row: int) -> list[str]:
        return [without_unit(self.rows[row][n], self._units[n]) for n in self._numeric]


def _body(rows: Rows) -> Rows:
    """Return the later non-blank rows, which are past any title."""
    filled = [row for row in rows if any(row)]
    return filled[min(len(filled) // 2, 30) :]


def _share_of_numbers(body: Rows) -> float:
    """Return the fraction of the filled cells that are numbers, in the first rows of the body."""
    rows = body[: 2 + _SAMPLED_CELLS // max(map(len, body))][:40]
    columns = [[cell for cell in cells if cell] for cells in zip_longest(*rows, fillvalue="")]
    n_numbers = sum(_count_numbers(cells, common_unit(cells)) for cells in columns)
    return n_numbers / sum(map(len, columns))


def _count_numbers(cells: list[str], unit: str) -> int:
    return sum(is_number(without_unit(cell, unit)) for cell in cells)


def _first_present(cells: Iterable[str]) -> list[str]:
    return list(islice(filterfalse(is_missing, cells), 20))


def _is_numeric(cells: Iterable[str], unit: str) -> bool:
    present = _first_present(cells)
    return bool(present) and 2 * _count_numbers(present, unit) >= len(present)


def _are_units(row: list[str]) -> bool:
    cells = [cell for cell in row if not is_missing(cell)]
    return bool(cells) and all(UNIT.fullmatch(cell) or _BRACKETED.fullmatch(cell) for cell in cells)


def _is_numeric_header(rows: Rows) -> bool:
    """Return whether the first row runs like 0, 1, 2 or 2020, 2021, 2022, over unlike data."""
    values = np.array([[read_number(cell).point for cell in row[:50]] for row in rows[:50]], float)
    values = values[:, 1:] if np.isnan(values[0, 0]) else values  # The blank over an index
    first, rest = values[0], values[1:][np.isfinite(values[1:])]
    are_whole = all(re.fullmatch(r"\d{0,15}", cell) for cell in rows[0])
    if len(first) < 2 or not rest.size or not are_whole:
        return False
    steps = np.diff(first)
    if not (steps[0] > 0 and (steps == steps[0]).all()):
        return False
    if first[0] >= 1800 and first[-1] <= 2200:
        return not ((rest >= 1800) & (rest <= 2200)).all()
    return bool((len(first) > 3 or (first[0], steps[0]) == (0, 1)) and (rest % 1 != 0).mean() > 0.5)


def _names(row: list[str], width: int) -> list[str]:
    """Return at least `width` column names from a header row, without any comment sign."""
    is_comment = row[0] == "#" and len(row) > width
    names = row[1:] if is_comment else [re.sub(r"^#\s+", "", row[0]), *row[1:]]
    if len(names) == width - 1:  # R writes no name over its row names.
        names = ["", *names]
    return [" ".join(name.split()) for name in names] + [""] * (width - len(names))
