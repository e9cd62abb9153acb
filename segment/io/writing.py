"""Writers of files, the lock on a file, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from segment.errors import SegmentError
from segment.locks import file_lock

Writer = Callable[[BinaryIO], object]
Files = Iterator[tuple[str, Writer]]
"""A name and a writer for each file. What they hold is only made when the writers are called."""


class FolderWriter(NamedTuple):
    """The writer of a Zarr, which is a folder. It is owned and replaced whole, as one file is."""

    fill: Callable[[Path], object]  # It is given the folder, which does not exist yet.


_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r", "\n"
_NEGATIVE_NUMBER = r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


def lock_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.segment-lock")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait for the lock on `path`, and hold it. Any draft of it is then a killed run's."""
    with explaining_errors(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(lock_of(path)) as is_free:
        if not is_free:
            raise SegmentError(f"another run is still writing {path}; end it, or use -o")
        yield


def write_whole(path: Path, write: Writer) -> None:
    """Write a file under a hidden name, and then rename it. The caller is its `sole_writer`."""
    draft = path.with_name(f".{path.name}.segment-draft")
    with explaining_errors(path):
        try:
            draft.unlink(missing_ok=True)
            with draft.open("xb") as file:
                write(file)
            with asking_to_close(path):
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def explaining_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a message that names `path` and says what to do."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise SegmentError(f"cannot write {path}: {cause}; choose another place with -o") from error


@contextmanager
def asking_to_close(path: Path) -> Iterator[None]:
    """Explain a refusal to touch `path`. On Windows, a program that has a file open causes one."""
    try:
        yield
    except PermissionError as error:
        cause = "it is open in another program, or protected"
        problem = f"{cause if sys.platform == 'win32' else error.strerror}; close {path.name}"
        raise SegmentError(f"cannot replace {path}: {problem}, or choose another place") from error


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
    if not (isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)):
        return cell
    # A number that was read from another table is a string too.
    return cell if re.fullmatch(_NEGATIVE_NUMBER, cell) else f"'{cell}"
