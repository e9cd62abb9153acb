"""Writing files whole or not at all, and tables in which text stays text."""

import csv
import io
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from segment.errors import SegmentError

Writer = Callable[[BinaryIO], object]

_DRAFT_SUFFIX = ".segment-draft"
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r", "\n"


def draft_of(path: Path) -> Path:
    """The hidden name that a file has while it is being written."""
    return path.with_name(f".{path.name}.{os.getpid()}{_DRAFT_SUFFIX}")


def write_draft(path: Path, write: Writer) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path).open("wb") as file:
            write(file)
    except OSError as error:
        cause = error.strerror or error
        raise SegmentError(f"cannot write {path}: {cause}; choose another place with -o") from error


def write_whole(path: Path, write: Writer) -> None:
    try:
        write_draft(path, write)
        draft_of(path).replace(path)
    finally:
        discard_draft(path)


def discard_draft(path: Path) -> None:
    if os.path.lexists(draft := draft_of(path)):
        draft.unlink()


def remove_left_drafts(folder: Path, name: str = "*") -> None:
    """Remove the drafts that a killed run left."""
    for draft in folder.glob(f".{name}.*{_DRAFT_SUFFIX}"):
        draft.unlink(missing_ok=True)


def text_writer(text: str) -> Writer:
    return lambda file: file.write(text.encode())


def csv_writer(header: Sequence[object], rows: Iterable[Iterable[object]]) -> Writer:
    """CSV in UTF-8. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def write(file: BinaryIO) -> None:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        table = csv.writer(text)
        table.writerow(map(_as_text, header))
        table.writerows(map(_as_text, row) for row in rows)
        text.detach()

    return write


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
