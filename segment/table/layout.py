"""Finding a table's shape from its first rows: the separator, any title, and the header."""

import csv
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from segment.errors import InputError
from segment.notices import notify
from segment.table.numbers import is_missing, is_number, read_number

Rows = list[list[str]]

_ID_HEADER = re.compile(
    r"(?i:(row[ _]?)?(index|idx|id)|row([ _]?(no|number|names?))?|n[or]\.|#|unnamed: 0|.*[ _.-]id|id[ _.-].*)"
    r"|.*[a-z](Id|ID)"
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
    """The separator that splits the body into rows with the most numbers; " " is any blank space."""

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
    best = max(
        " " if decimal == "," and not any('"' in line for line in lines) else ", ", key=merit
    )
    return best if merit(best) else "\t"


def find_layout(rows: Rows, has_header: bool | None, separator: str = "") -> Layout:
    body = _body(rows)
    if not body:
        raise InputError("the table is empty")
    width = Counter(map(len, body)).most_common(1)[0][0]
    padded = [row + [""] * (width - len(row)) for row in rows]
    numeric = [
        column
        for column in range(width)
        if _is_numeric([row[column] for row in body if column < len(row)])
    ]
    if not numeric:
        raise InputError("no column holds numbers")

    def count(row: int, kind: str) -> int:
        cells = [padded[row][column] for column in numeric if not is_missing(padded[row][column])]
        return sum(is_number(cell) == (kind == "numbers") for cell in cells)

    half = len(numeric) / 2
    filled = [row for row in range(len(rows)) if any(rows[row])]
    clean = (row for row in filled if count(row, "numbers") >= half and not count(row, "words"))
    first = next(clean, filled[-1])
    above = [row for row in filled if row < first and sum(map(bool, rows[row])) > width / 2]
    if width == 2 and not above and has_header is not False and first and len(rows[first - 1]) == 1:
        if separator == "," and not any("." in cell for row in body for cell in row):
            raise InputError(
                "one name heads rows that have a comma; pass --decimal , or --no-header"
            )
        above = [first - 1]
    worded = [row for row in above if count(row, "words") >= half and not count(row, "numbers")]

    if has_header is False:
        return Layout(None, min([first, *(row for row in above if row not in worded)]), width)
    if worded:
        header = worded[-1]
        is_under_names = header - 1 in worded and all(padded[header - 1][1:width])
        # Words right under a full row of names are units or bad cells, unless spaces cut up a title.
        if is_under_names and (separator != " " or _are_units(rows[header])):
            header -= 1
        has_units = header + 1 < first and _are_units(rows[header + 1])
        return Layout(_names(rows[header], width), header + 1 + has_units, width)
    header = above[0] if above else first
    if has_header is None and not is_id_header(padded[header][0]):
        words = [
            padded[header][column] for column in numeric if not is_number(padded[header][column])
        ]
        if any(not is_missing(word) for word in words):
            word = next(word for word in words if not is_missing(word))
            raise InputError(
                f"line {header + 1} has {word!r} among numbers, in column {padded[header].index(word) + 1}; "
                "pass --header if the line names the columns, or correct the cell"
            )
        if not _counts_columns(
            [[padded[row][column] for column in numeric] for row in filled if row >= header]
        ):
            return Layout(None, header, width)
        notify(f"took line {header + 1} as the header; pass --no-header if it is data")
    return Layout(_names(rows[header], width), header + 1, width)


def _body(rows: Rows) -> Rows:
    """The later rows, which are past any title."""
    filled = [row for row in rows if any(row)]
    return filled[min(len(filled) // 2, 30) :]


def _is_numeric(cells: list[str]) -> bool:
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
