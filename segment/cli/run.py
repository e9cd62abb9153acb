"""A run over a command's inputs: each image's task and report."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from segment.cli.console import Console, ReportFormat, announce_compiling, printable, shell_line
from segment.cli.flags import DEFAULT_OUTPUT, words_for
from segment.cli.inputs import Input, find_images, result_folders
from segment.cli.task import ImageTask, Report
from segment.errors import InputError, OptionError, SegmentError, SetupError
from segment.io.suffixes import is_stored_name
from segment.notices import counted, listening
from segment.tasks import Outcome, as_failure, attempt, run_in_order

if TYPE_CHECKING:
    from segment.cli.workers import Workers

Jobs = list[tuple[Path, Path]]
"""Each input, with its result folder."""


@dataclass(frozen=True)
class ImageRun:
    """The inputs of an image command, and the flags that say where and how to run it."""

    report_format: ReportFormat
    inputs: tuple[Path, ...]
    output: Path
    show: bool
    as_json: bool
    jobs: int | None
    dask: str | None
    stack: bool = False
    # The command's window on several inputs, if it has one. It returns the task that is left.
    show_many: Callable[[ImageTask, Jobs], ImageTask] | None = None

    @cached_property
    def found(self) -> tuple[list[Input], list[InputError]]:
        """The input images, and an error for each folder that could not be searched."""
        return find_images(self.inputs, self.stack)

    def start(self, console: Console, task: ImageTask, model: Path | None = None) -> int:
        """Run `task` on every input, applying any `model`, and return the exit status."""
        if model:
            from segment.results.clustering import load_model

            task = replace(task, model=load_model(model))
        inputs, problems = self.found
        joined = [path for item in inputs for path in item.files]
        task = replace(task, joined=tuple(path.absolute() for path in joined))
        is_named = len(inputs) == 1 and set(self.inputs) == {inputs[0].path, *joined}
        is_single = is_named and not self.dask
        if self.show and not (is_single or self.show_many):
            raise OptionError("show", "takes one image file; use --figure for several")
        for problem in problems:
            console.error(problem)
        if inputs and task.is_semantic and not self.dask:
            from segment.semantic.weights import fetch_weights

            fetch_weights()  # Here, so that there is one notice and one bar for all workers
        also_read = [path for path in (*task.option_files.values(), *joined, model) if path]
        folders = result_folders(inputs, self.output, task.method.folder_suffix, also_read)
        jobs = [(item.path, folder) for item, folder in zip(inputs, folders, strict=True)]
        if is_single:
            return self._run_one(console, task, *jobs[0])
        if self.show and self.show_many:
            task = self.show_many(task, jobs)
        n_done = self._run_many(console, task, jobs) if jobs else 0
        return 0 if jobs and n_done == len(jobs) and not problems else 1

    def _run_one(self, console: Console, task: ImageTask, source: Path, folder: Path) -> int:
        def name_and_notify(text: str) -> None:
            console.notice(f"{source}: {text}")

        def announce_refit(task: ImageTask, report: Report) -> None:
            console.close()
            console.result(self._full_report(source, report))
            console.notice(f"results are in {folder}; this command makes them again:")
            (console.notice if self.as_json else console.result)(self._command(task, source))

        try:
            with listening(console.listener._replace(notice=name_and_notify)):
                if self.show:
                    report, open_window = task.save(source, folder, source.name, announce_refit)
                else:
                    report, open_window = task.process(source, folder), None
        except (OptionError, SetupError):
            raise
        except Exception as error:
            raise SegmentError(f"{source}: {as_failure(error)}") from error
        console.close()
        console.result(self._full_report(source, report))
        if report["excluded"]:
            excluded = counted(report["excluded"], "pixel")
            name_and_notify(f"{excluded} excluded, {self.report_format.excluded_note}")
        console.notice(f"results are in {folder}")
        if open_window:
            open_window()
        return 0

    def _run_many(self, console: Console, task: ImageTask, jobs: Jobs) -> int:
        """Process (source, folder) pairs on workers, and return how many succeeded."""
        from segment.cli.summary import SummaryTables
        from segment.cli.workers import workers_for

        done: Jobs = []
        with (
            SummaryTables(self.output) as summaries,
            workers_for(
                len(jobs), self.jobs, self.dask, task.options.threads, announce_compiling
            ) as workers,
        ):
            outcomes = _outcomes(task, jobs, workers, bool(self.dask))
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
                    done.append((source, folder))
                    summaries.add(str(source), report, folder)
                    console.result(self._report_line(source, folder, report))
                console.progress("images", seen, len(jobs))
            console.close()
            if n_done := len(done):
                path = ", ".join(map(str, summaries.write()))
                console.notice(f"{n_done:,} of {counted(len(jobs), 'image')} done; see {path}")
        if task.picture:
            from segment.cli.gallery import gather_pictures

            if gallery := gather_pictures(task.picture, done, self.found[0], self.output):
                console.notice(f"each {task.picture} is also in {gallery}, with a contact sheet")
        return n_done

    def _command(self, task: ImageTask, source: Path) -> str:
        """Return the command that runs a k-means task on `source`, quoted for the shell."""
        # A bare word could be taken for a flag or a command.
        names = map(str, self.inputs if task.joined else [source])
        safe = (f"./{name}" if name.startswith("-") or name.isalpha() else name for name in names)
        words = ["segment", *safe, *["--stack"] * self.stack]
        words += words_for(task.options, task.outputs)
        if self.output != Path(DEFAULT_OUTPUT):
            words += ["-o", f"{self.output}/"]
        return shell_line(words)

    def _full_report(self, source: Path, report: Report) -> str:
        return _json(source, report) if self.as_json else self.report_format.in_full(report)

    def _report_line(self, source: Path, folder: Path, report: Report) -> str:
        if self.as_json:
            return _json(source, report)
        return f"{printable(source)}: {self.report_format.in_one_line(report, folder)}"


def _outcomes(
    task: ImageTask, jobs: Jobs, workers: "Workers", is_cluster: bool
) -> Iterator[Outcome[Report]]:
    """Yield the outcome of each job in turn.

    A worker takes a whole image. One that is read by chunks is run from here, since Dask shares
    out its chunks.
    """
    shared = replace(task, options=replace(task.options, threads=workers.threads))

    def has_chunks(job: tuple[Path, Path]) -> bool:
        if is_stored_name(job[0]) or not is_cluster:
            return is_stored_name(job[0])
        from segment.io.images import stored_kind

        # A pyramid may be named as any TIFF is, and would then have just one of the machines.
        kind, _ = attempt(stored_kind, job[0], task.options.max_pixels)
        return isinstance(kind, str)

    for is_chunked, group in groupby(jobs, has_chunks):
        # Workers elsewhere have their own working directory.
        calls = ((source.absolute(), folder.absolute()) for source, folder in group)
        if is_chunked:
            yield from (attempt(task.process, *call) for call in calls)
        else:
            yield from run_in_order(shared.process, calls, workers.executor, workers.in_flight)


def _json(source: Path, report: Report) -> str:
    return json.dumps({"input": str(source), **report})
