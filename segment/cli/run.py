"""Carrying out an image command: from inputs to result folders, with a report on each."""

import json
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from segment.batch import Recipe
from segment.cli.console import Console, aligned, printable, swatch
from segment.errors import OptionError, SegmentError
from segment.notices import counted, listening
from segment.options import ImageOptions, OutputOptions, RegionOptions
from segment.output.folder import ResultFolder
from segment.output.inputs import find_images, result_folders
from segment.output.summary import Summary

_MOST_SWATCHES = 16


@dataclass(frozen=True)
class Run:
    inputs: tuple[Path, ...]
    output: Path
    show: bool
    as_json: bool
    jobs: int | None
    dask: str | None
    resume: bool

    def start(
        self,
        console: Console,
        options: ImageOptions | RegionOptions,
        outputs: OutputOptions,
        model: Path | None,
    ) -> int:
        """Do the work, and give the exit status."""
        recipe = Recipe(options, outputs, resume=self.resume)
        if model:
            from segment.image.model import load_model

            recipe = replace(recipe, model=load_model(model))
        inputs, problems = find_images(self.inputs)
        is_single = len(inputs) == 1 and not any(map(Path.is_dir, self.inputs)) and not self.dask
        if self.show and not is_single:
            raise OptionError("show", "takes one image file; use --figure for several")
        for problem in problems:
            console.error(problem)
        ending = "-regions" * isinstance(options, RegionOptions)
        also_read = [Path(path) for path in (options.mask, model) if path]
        folders = list(result_folders(inputs, self.output, ending, also_read))
        if is_single:
            return self._one(console, recipe, folders[0])
        return max(self._many(console, recipe, folders) if folders else 1, len(problems) > 0)

    def _one(self, console: Console, recipe: Recipe, folder: ResultFolder) -> int:
        def name_and_notify(text: str) -> None:
            console.notice(f"{folder.source}: {text}")

        result = None
        try:
            with listening(console.listener._replace(notice=name_and_notify)):
                if self.show:
                    result = recipe.segment(folder.source)
                    report = recipe.save(result, folder)
                else:
                    report = recipe.process(folder)
        except OptionError:
            raise
        except SegmentError as error:
            raise SegmentError(f"{folder.source}: {error}") from error
        console.close()
        console.result(_json(folder, report) if self.as_json else cluster_table(report["clusters"]))
        if report["excluded"]:
            name_and_notify(f"{counted(report['excluded'], 'pixel')} excluded, with label 0")
        console.notice(f"results are in {folder.path}")
        if result:
            from segment.plots.viewer import show

            show(result.story(folder.source.name))
        return 0

    def _many(self, console: Console, recipe: Recipe, folders: list[ResultFolder]) -> int:
        from segment.cli.workers import workers_for
        from segment.tasks import run_in_order

        n_done = 0
        with (
            tempfile.TemporaryFile("w+") as spool,
            workers_for(len(folders), self.jobs, self.dask, recipe.options.threads) as workers,
        ):
            summary = Summary(spool)
            recipe = replace(recipe, options=replace(recipe.options, threads=workers.threads))
            # Workers elsewhere have their own working directory.
            calls = ((ResultFolder(*map(Path.absolute, folder)),) for folder in folders)
            outcomes = run_in_order(recipe.process, calls, workers.executor, workers.in_flight)
            for seen, (folder, (report, notices)) in enumerate(
                zip(folders, outcomes, strict=True), 1
            ):
                for notice in notices:
                    console.notice(f"{folder.source}: {notice}")
                if isinstance(report, OptionError):
                    raise report
                if isinstance(report, SegmentError):
                    console.error(f"{folder.source}: {report}")
                else:
                    n_done += 1
                    summary.add(str(folder.source), report["clusters"])
                    console.result((_json if self.as_json else _one_line)(folder, report))
                console.progress("images", seen, len(folders))
            console.close()
            if n_done:
                path = summary.write(self.output)
                console.notice(f"{n_done:,} of {counted(len(folders), 'image')} done; see {path}")
        return int(n_done < len(folders))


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
    return aligned([("id", "", "color  ", "pixels", "percent"), *rows])


def _one_line(folder: ResultFolder, report: dict[str, Any]) -> str:
    clusters = report["clusters"]
    swatches = "".join(swatch(row["color"]) for row in clusters[:_MOST_SWATCHES])
    line = printable(f"{folder.source}: {counted(len(clusters), 'id')} in {folder.path}")
    return f"{line}  {swatches}" if sys.stdout.isatty() else line


def _json(folder: ResultFolder, report: dict[str, Any]) -> str:
    return json.dumps({"input": str(folder.source), **report})
