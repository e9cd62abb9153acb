"""What the commands print: reports on standard output, notices and progress on standard error."""

import io
import os
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from segment.cli.task import Report
from segment.keywords import UNPRINTABLE
from segment.notices import Listener, counted

NO_CACHE = "no cache can be written, so set NUMBA_CACHE_DIR to a folder that can"
_QUIET_SECONDS = 1.0
_MAX_LISTED = 16  # Ids or swatches in one line


def printable(text: object) -> str:
    """Return `text` with control codes escaped, so that it cannot move the cursor or end a line."""
    return re.sub(UNPRINTABLE, lambda match: ascii(match[0])[1:-1], str(text))


def shell_line(words: Sequence[str]) -> str:
    """Return a command that the user's shell splits into these words, and that is safe to print."""
    import shlex
    from subprocess import list2cmdline

    def quoted(word: str) -> str:
        if not re.search(UNPRINTABLE, word):
            return shlex.quote(word)
        return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"

    return (
        printable(list2cmdline(words)) if sys.platform == "win32" else " ".join(map(quoted, words))
    )


def configure_encoding() -> None:
    """Make redirected output UTF-8, and escape the characters that a terminal cannot show."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def swatch(color: str) -> str:
    """Return two spaces in a hex colour. click keeps the colour only on a terminal."""
    red, green, blue = bytes.fromhex(color[1:])
    return "  " if os.environ.get("NO_COLOR") else click.style("  ", bg=(red, green, blue))


def aligned(rows: Iterable[Sequence[object]], left: int = 0) -> str:
    """Return `rows` as a text table. The first `left` columns align left, the others right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [
        max(len(click.unstyle(cell)) for cell in column) for column in zip(*cells, strict=True)
    ]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - len(click.unstyle(cell)))
        return cell + gap if index < left else gap + cell

    return "\n".join("  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in cells)


def announce_compiling() -> None:
    """Print the notice about compiling from a worker process, which has no `Console`."""
    Console().compiling()


class Console:
    """Prints lines from any thread, above a progress bar that appears after a second of work."""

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
                from segment.jit import ahead, cache

                ahead.start_helper()
                later = "later runs skip this" if cache.is_writable() else NO_CACHE
                self.notice(f"compiling what this job needs, for a few seconds; {later}")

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


class ReportFormat(NamedTuple):
    """How a command puts the report on one image into words."""

    in_full: Callable[[Report], str]  # For a run on one image
    in_one_line: Callable[[Report, Path], str]  # For each of several, with its result folder
    excluded_note: str  # What became of the excluded pixels


def cluster_table(clusters: list[dict[str, Any]], classes: Container[str]) -> str:
    """Return the printed table of ids, colours, sizes and names. `classes` get no shade."""
    from segment.colors.names import shade_names
    from segment.colors.notation import parse_colors

    rows = [
        (
            row["id"],
            swatch(row["color"]),
            row["color"],
            f"{row['pixels']:,}",
            f"{row['percent']:.2f}",
        )
        for row in clusters
    ]
    lines = aligned([("id", "", "color  ", "pixels", "percent"), *rows]).splitlines()
    colors = parse_colors([row["color"] for row in clusters])
    shades = shade_names([row["name"] for row in clusters], colors, classes)
    names = ["name", *map(printable, shades)]
    return "\n".join(f"{line}  {name}" for line, name in zip(lines, names, strict=True))


def _labels_in_full(report: Report) -> str:
    table = cluster_table(_summed_over_time(report["clusters"]), report.get("classes", ()))
    return f"{table}\n\n{_selection(report['selected'])}" if "selected" in report else table


def _labels_in_one_line(report: Report, folder: Path) -> str:
    clusters = _summed_over_time(report["clusters"])
    line = f"{counted(len(clusters), 'id')} in {printable(folder)}"
    if "selected" in report:
        line += f"; {_selection(report['selected'])}"
    if sys.stdout.isatty():
        line += "  " + "".join(swatch(row["color"]) for row in clusters[:_MAX_LISTED])
    return line


def _cutout_in_full(report: Report) -> str:
    return f"kept {_coverage(report['selected'])}"


def _cutout_in_one_line(report: Report, folder: Path) -> str:
    return f"a cut-out in {printable(folder)}; {_cutout_in_full(report)}"


def _summed_over_time(clusters: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return one row for each id, adding up the rows that a time series has for each time point."""
    counts = Counter[int]()
    for row in clusters:
        counts[row["id"]] += row["pixels"]
    total = max(counts.total(), 1)
    return [
        row | {"pixels": counts[row["id"]], "percent": 100 * counts[row["id"]] / total}
        for row in clusters[: len(counts)]
    ]


def _selection(selected: dict[str, Any]) -> str:
    line = f"selected {_listed(selected['ids'])}: {_coverage(selected)}"
    if "objects" in selected:
        line += f", {counted(selected['objects'], 'object')}"
    return "; ".join([line, *map(_class_share, selected.get("classes", ()))])


def _class_share(shares: dict[str, Any]) -> str:
    """Return a class's share of a selection, as in "brown: 41.2% by area, 37.5% by count (12)"."""
    if shares["area_percent"] is None:
        return f"{shares['name']}: none"
    text = f"{shares['name']}: {shares['area_percent']:.1f}% by area"
    if shares.get("count_percent") is not None:
        text += f", {shares['count_percent']:.1f}% by count ({shares['objects']:,})"
    return text


def _listed(ids: list[int]) -> str:
    if len(ids) > _MAX_LISTED:
        return counted(len(ids), "id")
    return f"id{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}" if ids else "nothing"


def _coverage(selected: dict[str, Any]) -> str:
    """Return a selection's size in words: pixels, percent, and any real area or volume."""
    line = f"{counted(selected['pixels'], 'pixel')}, {selected['percent']:.2f}%"
    for name, power in ("area", "²"), ("volume", "³"):
        if name in selected:
            size, unit = selected[name], selected["unit"]
            amount = f"{size:,.0f}" if 1e5 <= size < 1e18 else f"{size:,.6g}"
            line += printable(f", {amount} {unit}{power}" if unit else f", {name} {amount}")
    return line


LABELS_FORMAT = ReportFormat(_labels_in_full, _labels_in_one_line, "with label 0")
CUTOUT_FORMAT = ReportFormat(_cutout_in_full, _cutout_in_one_line, "and dropped")
