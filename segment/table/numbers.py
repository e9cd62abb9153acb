"""Parsing numbers as people type them: decimal commas, grouped digits, currency signs and units."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

MISSING = frozenset(
    {"", "-", "–", "—", "--", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none"}
)

UNIT = re.compile(
    r"[$€£%°]|°[CF]|USD|EUR|GBP|units?|years|days|min|h|in|ft|lb|oz|px|ppm"
    r"|[kcmµμunM]?([mgslLVAWJNK]|Hz|Pa|mol)[²³23]?(/\w+)?"
)
# Any word may be a unit after a space. Without one, 4th and 12b are more likely names.
_WITH_UNIT = re.compile(rf"(.*?\d)(?:\s*({UNIT.pattern})|\s+((?:[^\W\d]|[°℃℉‰])[^\s,;|]*))")
_GROUPERS = " \u00a0\u202f\u2009'\u2019"
_TO_ASCII = {0xFF00 + n: 0x20 + n for n in range(1, 95)} | {ord("−"): ord("-")}  # Full-width forms
_CURRENCY = "[$€£¥₹]"
_DECORATED = re.compile(
    rf"(\(?)([-+]?)\s*{_CURRENCY}?\s*([-+]?)(.*?)\s*({_CURRENCY}|%|-)?(\)?)", re.DOTALL
)


def _pattern(decimal: str, grouper: str) -> re.Pattern[str]:
    """Return the pattern of an unsigned number with this decimal mark and thousands separator."""
    whole = (
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouper}{_GROUPERS}]\d{{2,3}})*[{grouper}{_GROUPERS}]\d{{3}})"
    )
    return re.compile(
        rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?)"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class StoredNumber(str):
    """The text of a cell that a workbook stores as a number, so its decimal mark is certain."""


class Readings(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma; None if it has none."""

    point: float | None
    comma: float | None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def read_number(cell: str) -> Readings:
    """Return a cell's value under either decimal mark. "(5)" and "5-" are −5, and "5%" is 0.05."""
    if isinstance(cell, StoredNumber):
        return Readings(float(cell), float(cell))
    parts = _DECORATED.fullmatch(cell.strip().lstrip("'").translate(_TO_ASCII))
    assert parts is not None  # Every part is optional.
    opening, sign, late_sign, digits, unit, closing = parts.groups()
    if bool(opening) != bool(closing):
        return Readings(None, None)
    is_negative = opening or "-" in (sign, late_sign, unit)

    def value(decimal: str) -> float | None:
        if not _PATTERNS[decimal].fullmatch(digits):
            return None
        plain = re.sub(rf"[^\w+\-{decimal}]", "", digits).replace(",", ".")  # Without groupers
        return float(plain) * (-1 if is_negative else 1) / (100 if unit == "%" else 1)

    return Readings(value("."), value(","))


def is_number(cell: str) -> bool:
    return read_number(cell) != Readings(None, None)


def split_unit(cell: str) -> tuple[str, str]:
    """Return '1.5 cm' as ('1.5', 'cm'). A cell that is no number with a unit gives (cell, '')."""
    parts = _WITH_UNIT.fullmatch(cell) if len(cell) < 50 else None
    if not parts or is_number(cell) or not is_number(parts[1]):
        return cell, ""
    return parts[1], cell[parts.end(1) :].strip()


def common_unit(cells: Iterable[str]) -> str:
    """Return the unit that most of a column's cells end in, or "" if there is none.

    One cell alone cannot tell: '400 nm' above plain numbers is a column's name.
    """
    units = Counter(split_unit(cell)[1] for cell in cells if not is_missing(cell))
    return next((unit for unit, count in units.items() if 2 * count > units.total()), "")


def without_unit(cell: str, unit: str) -> str:
    """Return the cell without `unit`, if it ends in that."""
    return split_unit(cell)[0] if unit and split_unit(cell)[1] == unit else cell
