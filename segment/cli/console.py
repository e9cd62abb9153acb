"""All that the commands print. Results go to standard output, and the rest to standard error."""

import io
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

import click

from segment.fields import UNPRINTABLE
from segment.notices import Listener

COMPILING = "compiling what this job needs, for a few seconds; later runs skip this"
_QUIET_SECONDS = 1.0


def printable(text: object) -> str:
    """A name that cannot move the cursor or break the line."""
    return re.sub(UNPRINTABLE, lambda match: ascii(match[0])[1:-1], str(text))


def print_any_name() -> None:
    """Redirected output is UTF-8, and a terminal gets escapes for what it cannot show."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def swatch(color: str) -> str:
    """Two coloured spaces; click takes the colour out again unless it prints to a terminal."""
    red, green, blue = bytes.fromhex(color[1:])
    return "  " if os.environ.get("NO_COLOR") else click.style("  ", bg=(red, green, blue))


def aligned(rows: Iterable[Sequence[object]], left: int = 0) -> str:
    """Columns aligned to the right, apart from the first `left` of them."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [
        max(len(click.unstyle(cell)) for cell in column) for column in zip(*cells, strict=True)
    ]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - len(click.unstyle(cell)))
        return cell + gap if index < left else gap + cell

    return "\n".join("  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in cells)


def announce_compiling() -> None:
    """For a worker process, which has no console of its own."""
    Console().compiling()


class Console:
    """Lines of output, and below them a progress bar once the work has taken a second."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._lock = threading.RLock()
        self._bar: Any = None
        self._has_announced = False
        self.listener = Listener(self.notice, self.progress, self.compiling)

    def result(self, text: str) -> None:
        self._print(text, err=False)

    def notice(self, text: object) -> None:
        self._print(f"segment: {printable(text)}", err=True)

    def error(self, text: object) -> None:
        self.notice(f"error: {text}")

    def compiling(self) -> None:
        with self._lock:
            if not self._has_announced:
                self._has_announced = True
                self.notice(COMPILING)

    def progress(self, task: str, done: int, total: int) -> None:
        if time.monotonic() - self._started < _QUIET_SECONDS or not sys.stderr.isatty():
            return
        with self._lock:
            if self._bar is None or self._bar.desc != task:
                from tqdm import tqdm

                self.close()
                tqdm.monitor_interval = 0  # Its thread would be in the way of forking workers.
                self._bar = tqdm(desc=task, total=total or None, initial=done, leave=False, unit="")
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _print(self, text: str, err: bool) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            click.echo(text, err=err)
