"""Carrying out an image command: from inputs to result folders, with a report on each."""

import json
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from segment.batch.inputs import find_images, result_folders
from segment.batch.recipe import CUT, Recipe
from segment.cli.console import Console, aligned, announce_compiling, printable, swatch
from segment.errors import OptionError, SegmentError
from segment.notices import counted, listening
from segment.tasks import as_failure, run_in_order

_MOST_LISTED = 16


@dataclass(frozen=True)
class Invocation:
    """The arguments that every image command has."""

    inputs: tuple[Path, ...]
    output: Path
    show: bool
    as_json: bool
    stack: bool
    jobs: int | None
    dask: str | None

    def start(self, console: Console, recipe: Recipe, model: Path | None) -> int:
        """Do the work, and give the exit status."""
        if model:
            from segment.model.model import load_model

            recipe = replace(recipe, model=load_model(model))
        inputs, problems = find_images(self.inputs, self.stack)
        is_single = len(inputs) == 1 and set(self.inputs) == {inputs[0].path} and not self.dask
        if self.show and not is_single:
            way_out = "" if recipe.method is CUT else "; use --figure for several"
            raise OptionError("show", f"takes one image file{way_out}")
        for problem in problems:
            console.error(problem)
        also_read = [path for path in (*recipe.option_files.values(), model) if path]
        folders = result_folders(inputs, self.output, recipe.method.ending, also_read)
        jobs = [(item.path, folder) for item, folder in zip(inputs, folders, strict=True)]
        if is_single:
            return self._one(console, recipe, *jobs[0])
        return max(self._many(console, recipe, jobs) if jobs else 1, len(problems) > 0)

    def _one(self, console: Console, recipe: Recipe, source: Path, folder: Path) -> int:
        def name_and_notify(text: str) -> None:
            console.notice(f"{source}: {text}")

        result = None
        try:
            with listening(console.listener._replace(notice=name_and_notify)):
                if self.show and recipe.method is CUT:
                    report = recipe.edit(source, folder)
                elif self.show:
                    report, result = recipe.fill(source, folder)
                else:
                    report = recipe.process(source, folder)
        except OptionError:
            raise
        except Exception as error:
            raise SegmentError(f"{source}: {as_failure(error)}") from error
        console.close()
        console.result(_json(source, report) if self.as_json else _described(report))
        if report["excluded"]:
            fate = "with label 0" if report["clusters"] else "and dropped"
            name_and_notify(f"{counted(report['excluded'], 'pixel')} excluded, {fate}")
        console.notice(f"results are in {folder}")
        if result:
            result.show(source.name)
        return 0

    def _many(self, console: Console, recipe: Recipe, jobs: list[tuple[Path, Path]]) -> int:
        from segment.batch.summary import Summaries
        from segment.batch.workers import workers_for

        n_done = 0
        with (
            Summaries() as summaries,
            workers_for(
                len(jobs), self.jobs, self.dask, recipe.options.threads, announce_compiling
            ) as workers,
        ):
            recipe = replace(recipe, options=replace(recipe.options, threads=workers.threads))
            # Workers elsewhere have their own working directory.
            calls = ((source.absolute(), folder.absolute()) for source, folder in jobs)
            outcomes = run_in_order(recipe.process, calls, workers.executor, workers.in_flight)
            for seen, ((source, folder), (report, notices)) in enumerate(
                zip(jobs, outcomes, strict=True), 1
            ):
                for notice in notices:
                    console.notice(f"{source}: {notice}")
                if isinstance(report, OptionError):
                    raise report
                if isinstance(report, SegmentError):
                    console.error(f"{source}: {report}")
                else:
                    n_done += 1
                    summaries.add(str(source), report, folder)
                    line = (
                        _json(source, report) if self.as_json else _one_line(source, folder, report)
                    )
                    console.result(line)
                console.progress("images", seen, len(jobs))
            console.close()
            if n_done:
                path = ", ".join(map(str, summaries.write(self.output)))
                console.notice(f"{n_done:,} of {counted(len(jobs), 'image')} done; see {path}")
        return int(n_done < len(jobs))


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


def _described(report: dict[str, Any]) -> str:
    if not report["clusters"]:  # A cut-out
        return _selected(report)
    table = cluster_table(_over_all_times(report["clusters"]))
    return f"{table}\n\n{_selected(report)}" if "selected" in report else table


def _selected(report: dict[str, Any]) -> str:
    ids, count, percent = (report["selected"][name] for name in ("ids", "pixels", "percent"))
    which = f"id{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}" if ids else "no id"
    which = counted(len(ids), "id") if len(ids) > _MOST_LISTED else which
    what = f"selected {which}:" if report["clusters"] else "kept"
    line = f"{what} {counted(count, 'pixel')}, {percent:.2f}%"
    for name, power in ("area", "²"), ("volume", "³"):
        if name in report["selected"]:
            size, unit = report["selected"][name], report["selected"]["unit"]
            line += printable(f", {size:,.6g} {unit}{power}" if unit else f", {name} {size:,.6g}")
    if "objects" in report["selected"]:
        line += f", {counted(report['selected']['objects'], 'object')}"
    return line


def _one_line(source: Path, folder: Path, report: dict[str, Any]) -> str:
    clusters = _over_all_times(report["clusters"])
    swatches = "".join(swatch(row["color"]) for row in clusters[:_MOST_LISTED])
    made = counted(len(clusters), "id") if clusters else "a cut-out"
    line = printable(f"{source}: {made} in {folder}")
    line += f"; {_selected(report)}" if "selected" in report else ""
    return f"{line}  {swatches}" if sys.stdout.isatty() else line


def _json(source: Path, report: dict[str, Any]) -> str:
    return json.dumps({"input": str(source), **report})
