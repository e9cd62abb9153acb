"""Atomic file writes, and CSV that is safe to open in a spreadsheet.

A file is written under a hidden name, as a draft, and renamed once it is complete.
"""

import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from segment.errors import SegmentError
from segment.locks import file_lock

Writer = Callable[[BinaryIO], object]
Files = Iterator[tuple[str, Writer]]
"""A name and a writer for each file. What they hold is only made when the writers are called."""

_DRAFT_SUFFIX = ".segment-draft"
_LONE_SUFFIX = ".segment-lone-draft"  # For single files; a result's clean-up leaves these alone
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r", "\n"


def draft_of(path: Path, suffix: str = _DRAFT_SUFFIX) -> Path:
    """Return the hidden name that a file has while it is being written."""
    return path.with_name(f".{path.name}.{os.getpid()}{suffix}")


def lock_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.segment-lock")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait for the lock on `path`, and hold it. Any draft of it is then a killed run's."""
    with _explaining_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(lock_of(path)) as is_free:
        if not is_free:
            raise SegmentError(f"another run is still writing {path}; end it, or use -o")
        yield


def write_draft(path: Path, write: Writer, suffix: str = _DRAFT_SUFFIX) -> None:
    """Write the draft of `path`, and leave the file itself as it is."""
    with _explaining_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path, suffix).open("wb") as file:
            write(file)


def write_whole(path: Path, write: Writer) -> None:
    """Write a file atomically, under its lock."""
    with sole_writer(path):
        remove_left_drafts(path.parent, f".{path.name}.", _LONE_SUFFIX)
        replace_file(path, write, _LONE_SUFFIX)


def replace_file(path: Path, write: Writer, suffix: str = _DRAFT_SUFFIX) -> None:
    """Write a file atomically. The caller must be its `sole_writer` already."""
    try:
        write_draft(path, write, suffix)
        draft_of(path, suffix).replace(path)
    finally:
        discard_draft(path, suffix)


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a message that names `path` and says what to do."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise SegmentError(f"cannot write {path}: {cause}; choose another place with -o") from error


def discard_draft(path: Path, suffix: str = _DRAFT_SUFFIX) -> None:
    if os.path.lexists(draft := draft_of(path, suffix)):
        draft.unlink()


def remove_left_drafts(folder: Path, prefix: str = ".", suffix: str = _DRAFT_SUFFIX) -> bool:
    """Remove the drafts that a killed run left, and return whether there were any."""
    drafts = [path for path in folder.glob(f"*{suffix}") if path.name.startswith(prefix)]
    for draft in drafts:
        draft.unlink(missing_ok=True)
    return bool(drafts)


def bytes_writer(make: Callable[[], bytes]) -> Writer:
    return lambda file: file.write(make())


def text_writer(text: str) -> Writer:
    return lambda file: file.write(text.encode())


def csv_writer(header: Sequence[object], rows: Iterable[Iterable[object]]) -> Writer:
    """Return a writer of UTF-8 CSV. Text that would run as a formula gets a leading apostrophe."""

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
