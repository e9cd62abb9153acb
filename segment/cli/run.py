"""Carrying out an image command: from inputs to result folders, with a report on each."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from segment.cli.console import Console, announce_compiling, printable
from segment.cli.inputs import Input, find_images, result_folders
from segment.cli.methods import Report
from segment.cli.recipe import Recipe
from segment.cli.reports import Wording
from segment.errors import InputError, OptionError, SegmentError
from segment.notices import counted, listening
from segment.tasks import as_failure, run_in_order


@dataclass(frozen=True)
class Invocation:
    """The arguments that every image command has, and its way of reporting."""

    wording: Wording
    inputs: tuple[Path, ...]
    output: Path
    show: bool
    as_json: bool
    jobs: int | None
    dask: str | None
    stack: bool = False

    @cached_property
    def found(self) -> tuple[list[Input], list[InputError]]:
        """The images, and what could not be searched."""
        return find_images(self.inputs, self.stack)

    def start(self, console: Console, recipe: Recipe, model: Path | None = None) -> int:
        """Do the work, and give the exit status."""
        if model:
            from segment.results.clustering import load_model

            recipe = replace(recipe, model=load_model(model))
        inputs, problems = self.found
        is_single = len(inputs) == 1 and set(self.inputs) == {inputs[0].path} and not self.dask
        if self.show and not is_single:
            raise OptionError("show", self.wording.show_refusal)
        for problem in problems:
            console.error(problem)
        also_read = [path for path in (*recipe.option_files.values(), model) if path]
        folders = result_folders(inputs, self.output, recipe.method.ending, also_read)
        jobs = [(item.path, folder) for item, folder in zip(inputs, folders, strict=True)]
        if is_single:
            return self._one(console, recipe, *jobs[0])
        n_done = self._many(console, recipe, jobs) if jobs else 0
        return 0 if jobs and n_done == len(jobs) and not problems else 1

    def _one(self, console: Console, recipe: Recipe, source: Path, folder: Path) -> int:
        def name_and_notify(text: str) -> None:
            console.notice(f"{source}: {text}")

        try:
            with listening(console.listener._replace(notice=name_and_notify)):
                if self.show:
                    report, open_window = recipe.deliver(source, folder, source.name)
                else:
                    report, open_window = recipe.process(source, folder), None
        except OptionError:
            raise
        except Exception as error:
            raise SegmentError(f"{source}: {as_failure(error)}") from error
        console.close()
        console.result(_json(source, report) if self.as_json else self.wording.in_full(report))
        if report["excluded"]:
            excluded = counted(report["excluded"], "pixel")
            name_and_notify(f"{excluded} excluded, {self.wording.fate_of_excluded}")
        console.notice(f"results are in {folder}")
        if open_window:
            open_window()
        return 0

    def _many(self, console: Console, recipe: Recipe, jobs: list[tuple[Path, Path]]) -> int:
        """Gives the number of images that were done."""
        from segment.cli.summary import Summaries
        from segment.cli.workers import workers_for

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
                    console.result(self._one_line(source, folder, report))
                console.progress("images", seen, len(jobs))
            console.close()
            if n_done:
                path = ", ".join(map(str, summaries.write(self.output)))
                console.notice(f"{n_done:,} of {counted(len(jobs), 'image')} done; see {path}")
        return n_done

    def _one_line(self, source: Path, folder: Path, report: Report) -> str:
        if self.as_json:
            return _json(source, report)
        return f"{printable(source)}: {self.wording.in_one_line(report, folder)}"


def _json(source: Path, report: Report) -> str:
    return json.dumps({"input": str(source), **report})
