"""Declaring options as the fields of a dataclass, and checking and parsing their values."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from numbers import Integral, Real
from typing import Any, TypeVar, cast

from segment.errors import OptionError

Options = TypeVar("Options")

UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]"  # Control codes and undecodable bytes
_LONGEST_NAME = 200


def option(default: Any, flag: str, kind: object, help: str) -> Any:
    """Return a dataclass field for an option, from which its flag is also made.

    `kind` is a key of `_KINDS` in cli/flags.py, or a tuple of the allowed words.
    """
    return field(default=default, metadata={"flag": flag, "kind": kind, "help": help})


def gather(group: type[Options], values: Mapping[str, Any]) -> Options:
    """Return an instance of the option class `group`, from those `values` that are its fields."""
    names = group.__dataclass_fields__  # type: ignore[attr-defined]
    return group(**{name: value for name, value in values.items() if name in names})


def require_whole(name: str, value: object, least: int, most: float = math.inf) -> None:
    is_whole = isinstance(value, int | Integral) and not isinstance(value, bool)
    if not (is_whole and least <= int(cast(int, value)) <= most):
        span = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise OptionError(name, f"must be a whole number {span}, not {value!r}")


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(name, f"must be one of {', '.join(choices)}, not {value!r}")


def require_name(name: object) -> None:
    """Raise an error unless `name` can name an id. --select must not read it as an id or point."""
    if not (isinstance(name, str) and name.strip() and len(name) <= _LONGEST_NAME):
        problem = f"takes names of 1 to {_LONGEST_NAME} characters, not {name!r:.60}"
        raise OptionError("merge", problem)
    if re.search(UNPRINTABLE, name):
        raise OptionError("merge", f"takes names of printable characters, not {name!r}")
    if re.fullmatch(r"-?\d+|@.*", name.strip()):
        raise OptionError("merge", f"cannot use the name {name!r}, which reads as an id or a point")


def merge_groups(items: Sequence[str]) -> dict[str, list[int]]:
    """Return the ids of each name, from texts such as "crop=2,3"."""
    groups: dict[str, list[int]] = {}
    for item in items:
        name, sign, listed = item.rpartition("=")
        if not (sign and (ids := spanned_numbers(listed))):
            raise OptionError("merge", f"takes a name and ids, as in crop=2,3, not {item!r}")
        require_name(name)
        groups.setdefault(name.strip(), []).extend(ids)
    return groups


def require_amount(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < 1e100):
        raise OptionError(name, f"must be a finite number of 0 or more, under 1e100, not {value!r}")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) else [value]


def as_numbers(value: Any) -> list[float]:
    """Return the floats in a number, a sequence or comma-separated text, or [] if it is invalid."""
    try:
        return list(map(float, value.split(",") if isinstance(value, str) else as_list(value)))
    except (TypeError, ValueError, OverflowError):
        return []


def spanned_numbers(text: str) -> list[int]:
    """Return the integers in a list with ranges, such as "30,20,10-12", or [] if it is invalid."""
    numbers: list[int] = []
    for item in text.split(","):
        if not (span := re.fullmatch(r"\s*(\d{1,5})(?:-(\d{1,5}))?\s*", item)):
            return []
        first, last = int(span[1]), int(span[2] or span[1])
        numbers += range(first, last + 1) if first <= last else range(first, last - 1, -1)
    return numbers
