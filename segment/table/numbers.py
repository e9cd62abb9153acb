"""Numbers as people type them: with decimal commas, grouped digits, currency and per cent signs."""

import re
from typing import NamedTuple

MISSING = frozenset(
    {"", "-", "–", "—", "--", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none"}
)

_GROUPERS = " \u00a0\u202f\u2009'\u2019"
_TO_ASCII = {0xFF00 + n: 0x20 + n for n in range(1, 95)} | {ord("−"): ord("-")}  # Full-width forms
_CURRENCY = "[$€£¥₹]"
_DECORATED = re.compile(
    rf"(\(?)([-+]?)\s*{_CURRENCY}?\s*([-+]?)(.*?)\s*({_CURRENCY}|%|-)?(\)?)", re.DOTALL
)


def _pattern(decimal: str, grouper: str) -> re.Pattern[str]:
    whole = (
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouper}{_GROUPERS}]\d{{2,3}})*[{grouper}{_GROUPERS}]\d{{3}})"
    )
    return re.compile(
        rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?)"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class Readings(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma; None if it has none."""

    point: float | None
    comma: float | None

    @property
    def is_number(self) -> bool:
        return self != (None, None)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def read_number(cell: str) -> Readings:
    parts = _DECORATED.fullmatch(cell.strip().lstrip("'").translate(_TO_ASCII))
    assert parts is not None  # Every part is optional.
    opening, sign, late_sign, digits, unit, closing = parts.groups()
    if bool(opening) != bool(closing):
        return Readings(None, None)
    is_negative = opening or "-" in (sign, late_sign, unit)

    def value(decimal: str) -> float | None:
        if not _PATTERNS[decimal].fullmatch(digits):
            return None
        plain = re.sub(f"[{_GROUPERS}{'.' if decimal == ',' else ','}]", "", digits).replace(
            ",", "."
        )
        return float(plain) * (-1 if is_negative else 1) / (100 if unit == "%" else 1)

    return Readings(value("."), value(","))


def is_number(cell: str) -> bool:
    return read_number(cell).is_number
