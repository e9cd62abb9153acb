"""The command `segment table`, and the sections of its printed report."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segment.cli import flags
from segment.cli.console import Console, aligned, printable
from segment.errors import InputError
from segment.keywords import gather
from segment.notices import counted
from segment.options import ClusterOptions, TableOptions

if TYPE_CHECKING:
    from segment.plot.charts import RowPlot
    from segment.table.study import TableClustering

_MAX_OUTCOMES = 5
_NEAR_BASELINE = 0.05


@flags.command
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@flags.flags_for(ClusterOptions, TableOptions)
@click.option("--figure", is_flag=True, help="Write what --show shows as figure.png.")
@flags.show_flag
@flags.json_flag
@flags.output_flag
@click.pass_obj
def table(
    console: Console,
    /,
    file: Path,
    output: Path,
    figure: bool,
    show: bool,
    as_json: bool,
    **values: Any,
) -> int:
    """Cluster the rows of a CSV or similar text file, or of a workbook.

    Prints sizes and centres, and writes labels.csv and centers.csv into outputs/<name>/.

    \b
    Examples:
      segment table flowers.csv -k 3
      segment table flowers.xlsx -k auto --standardize --figure
      segment table wdbc.data -k 2 --ignore 1 --classes 2 --n-init 100
    """
    from segment.cli.inputs import file_input, result_folders
    from segment.io.folder import ResultFolder
    from segment.table.columns import read_table
    from segment.table.study import TableClustering

    options, reading = gather(ClusterOptions, values), gather(TableOptions, values)
    try:
        study = TableClustering(read_table(file, reading), options)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error

    files, report = study.files(), study.report()
    if figure or show:
        from segment.plot import canvas, charts

        plot = _plot(study, file.name, options.standardize)
    if figure:
        size = charts.ROW_PLOT_SIZE
        files["figure.png"] = lambda target: target.write(canvas.to_png(plot.draw, size))
    (folder,) = result_folders([file_input(file)], output)
    ResultFolder(folder, file).write(files, asdict(options) | asdict(reading), report)

    console.close()
    if as_json:
        for line in _columns(study):
            console.notice(line)
        console.result(json.dumps({"input": str(file), **report}))
    else:
        parts = (
            "\n".join(map(printable, _columns(study))),
            _centers(study),
            _classes(study),
            _strategies(study),
            _outcomes(study),
        )
        console.result("\n\n".join(filter(None, parts)))
    console.notice(f"results are in {folder}")
    if show:
        canvas.to_window(plot.draw, charts.ROW_PLOT_SIZE, file.name)
    return 0


def _plot(study: TableClustering, title: str, is_standardized: bool) -> RowPlot:
    from segment.plot.charts import RowPlot

    fit, data = study.fit, study.table
    names = [f"{name}, standardized" for name in data.names] if is_standardized else data.names
    return RowPlot(title, names, data.values / fit.scale, fit.labels, fit.path, data.classes)


def _columns(study: TableClustering) -> list[str]:
    """Return lines that say which rows and columns were used, and which were left out."""
    data = study.table
    size = f"{counted(len(data.values), 'row')} and {counted(len(data.names), 'column')}"
    lines = [f"Used {size}: {', '.join(data.names)}"]
    if data.left_out:
        lines.append(
            "Left out: " + ", ".join(f"{name} ({reason})" for name, reason in data.left_out)
        )
    if skipped := len(data.is_whole) - len(data.values):
        rows = counted(skipped, "row")
        lines.append(f"Skipped {rows} with an empty cell, most in {data.emptiest} (see --ignore)")
    return lines


def _centers(study: TableClustering) -> str:
    """Return the table of sizes and centres, transposed if it is wide, and how the fit ended."""
    fit = study.fit
    rows = [["cluster", "size", *map(printable, study.table.names)]] + [
        [str(number), f"{size:,}", *(f"{value:.6g}" for value in center)]
        for number, (size, center) in enumerate(
            zip(study.sizes, fit.centers * fit.scale, strict=True), 1
        )
    ]
    is_wide = len(rows[0]) > len(rows) + 4
    ending = "converged" if fit.converged else "stopped by --max-iter"
    centers = aligned(zip(*rows, strict=True), left=1) if is_wide else aligned(rows)
    iterations = counted(fit.n_iter, "iteration")
    return f"{centers}\n\nInertia {_inertia(fit.inertia)}; {ending} after {iterations}"


def _classes(study: TableClustering) -> str:
    """Return the confusion matrix and the accuracy, or nothing if there are no known classes."""
    if not (match := study.match):
        return ""
    header = ["class", *(f"cluster {label + 1}" for label in match.clusters), "error"]
    rows = [
        [printable(name), *counts, f"{error:.1%}"]
        for name, counts, error in zip(match.classes, match.confusion, match.errors, strict=True)
    ]
    verdict = f"Accuracy {match.accuracy:.2%}; "
    verdict += f"always guessing the largest class gives {match.baseline:.2%}"
    if match.accuracy < match.baseline + _NEAR_BASELINE:
        verdict += "\nSo the clusters do little or no better than chance"
    return f"{aligned([header, *rows], left=1)}\n\n{verdict}"


def _strategies(study: TableClustering) -> str:
    """Return the inertia of each starting strategy, if --init all compared them."""
    rows = [[name, _inertia(inertia)] for name, inertia in study.fit.rivals.items()]
    return aligned([["start", "inertia"], *rows], left=1) if rows else ""


def _outcomes(study: TableClustering) -> str:
    """Return a table of the commonest partitions that the starts converged to."""
    outcomes = study.outcomes
    n_starts = sum(outcome.n_starts for outcome in outcomes)
    if len(outcomes) == 1:
        return f"All {n_starts:,} starts gave the same outcome" if n_starts > 1 else ""
    best = min(outcomes, key=lambda outcome: outcome.inertia)
    shown = outcomes[:_MAX_OUTCOMES]
    rows = [["inertia", "accuracy" if study.match else "", "starts", "share", ""]] + [
        [
            _inertia(outcome.inertia),
            "" if outcome.accuracy is None else f"{outcome.accuracy:.2%}",
            f"{outcome.n_starts:,}",
            f"{outcome.n_starts / n_starts:.1%}",
            "kept" * (outcome is best),
        ]
        for outcome in shown + [best] * (best not in shown)
    ]
    heading = f"{n_starts:,} starts gave {len(outcomes):,} different outcomes; the commonest:"
    return f"{heading}\n{aligned(rows)}"


def _inertia(value: float) -> str:
    return f"{value:,.4f}" if 1 <= value < 1e12 else f"{value:.6g}"
