"""The report on one image, in words."""

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from segment.cli.console import aligned, printable, swatch
from segment.cli.methods import Report
from segment.notices import counted

_MOST_LISTED = 16


class Wording(NamedTuple):
    """How a command speaks of its kind of result."""

    in_full: Callable[[Report], str]  # For a run on one image
    in_one_line: Callable[[Report, Path], str]  # For each of several, with its result folder
    fate_of_excluded: str
    show_refusal: str  # For --show with several images


def cluster_table(clusters: list[dict[str, Any]]) -> str:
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
    names = ["name", *(printable(row["name"]) for row in clusters)]
    return "\n".join(f"{line}  {name}" for line, name in zip(lines, names, strict=True))


def _labels_in_full(report: Report) -> str:
    table = cluster_table(_over_all_times(report["clusters"]))
    return f"{table}\n\n{_selection(report['selected'])}" if "selected" in report else table


def _labels_in_one_line(report: Report, folder: Path) -> str:
    clusters = _over_all_times(report["clusters"])
    line = f"{counted(len(clusters), 'id')} in {printable(folder)}"
    if "selected" in report:
        line += f"; {_selection(report['selected'])}"
    if sys.stdout.isatty():
        line += "  " + "".join(swatch(row["color"]) for row in clusters[:_MOST_LISTED])
    return line


def _cutout_in_full(report: Report) -> str:
    return f"kept {_coverage(report['selected'])}"


def _cutout_in_one_line(report: Report, folder: Path) -> str:
    return f"a cut-out in {printable(folder)}; {_cutout_in_full(report)}"


def _over_all_times(clusters: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A time series has rows for each time point, which clusters.csv keeps apart."""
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
    return f"{line}, {counted(selected['objects'], 'object')}" if "objects" in selected else line


def _listed(ids: list[int]) -> str:
    if len(ids) > _MOST_LISTED:
        return counted(len(ids), "id")
    return f"id{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}" if ids else "nothing"


def _coverage(selected: dict[str, Any]) -> str:
    line = f"{counted(selected['pixels'], 'pixel')}, {selected['percent']:.2f}%"
    for name, power in ("area", "²"), ("volume", "³"):
        if name in selected:
            size, unit = selected[name], selected["unit"]
            line += printable(f", {size:,.6g} {unit}{power}" if unit else f", {name} {size:,.6g}")
    return line


OF_LABELS = Wording(
    _labels_in_full,
    _labels_in_one_line,
    "with label 0",
    "takes one image file; use --figure for several",
)
OF_CUTOUTS = Wording(_cutout_in_full, _cutout_in_one_line, "and dropped", "takes one image file")
