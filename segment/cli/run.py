"""A run over a command's inputs: each image's task and report, and the summary tables of all."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from segment.cli.console import Console, ReportFormat, announce_compiling, printable
from segment.cli.inputs import Input, find_images, result_folders
from segment.cli.task import ImageTask, Report
from segment.errors import CompilerError, InputError, OptionError, SegmentError
from segment.io.writing import csv_writer, write_whole
from segment.notices import counted, listening
from segment.tasks import as_failure, run_in_order

Rows = Iterable[dict[str, Any]]

_ROWS_PER_LINE = 1000  # Rows in each line of a spool file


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
        is_single = len(inputs) == 1 and set(self.inputs) == {inputs[0].path} and not self.dask
        if self.show and not is_single:
            raise OptionError("show", self.report_format.show_error)
        for problem in problems:
            console.error(problem)
        also_read = [path for path in (*task.option_files.values(), model) if path]
        folders = result_folders(inputs, self.output, task.method.folder_suffix, also_read)
        jobs = [(item.path, folder) for item, folder in zip(inputs, folders, strict=True)]
        if is_single:
            return self._run_one(console, task, *jobs[0])
        n_done = self._run_many(console, task, jobs) if jobs else 0
        return 0 if jobs and n_done == len(jobs) and not problems else 1

    def _run_one(self, console: Console, task: ImageTask, source: Path, folder: Path) -> int:
        def name_and_notify(text: str) -> None:
            console.notice(f"{source}: {text}")

        try:
            with listening(console.listener._replace(notice=name_and_notify)):
                if self.show:
                    report, open_window = task.save(source, folder, source.name)
                else:
                    report, open_window = task.process(source, folder), None
        except (OptionError, CompilerError):
            raise
        except Exception as error:
            raise SegmentError(f"{source}: {as_failure(error)}") from error
        console.close()
        console.result(
            _json(source, report) if self.as_json else self.report_format.in_full(report)
        )
        if report["excluded"]:
            excluded = counted(report["excluded"], "pixel")
            name_and_notify(f"{excluded} excluded, {self.report_format.excluded_note}")
        console.notice(f"results are in {folder}")
        if open_window:
            open_window()
        return 0

    def _run_many(self, console: Console, task: ImageTask, jobs: list[tuple[Path, Path]]) -> int:
        """Process (source, folder) pairs on workers, and return how many succeeded."""
        from segment.cli.workers import workers_for

        n_done = 0
        with (
            SummaryTables() as summaries,
            workers_for(
                len(jobs), self.jobs, self.dask, task.options.threads, announce_compiling
            ) as workers,
        ):
            task = replace(task, options=replace(task.options, threads=workers.threads))
            # Workers elsewhere have their own working directory.
            calls = ((source.absolute(), folder.absolute()) for source, folder in jobs)
            outcomes = run_in_order(task.process, calls, workers.executor, workers.in_flight)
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
                    console.result(self._report_line(source, folder, report))
                console.progress("images", seen, len(jobs))
            console.close()
            if n_done:
                path = ", ".join(map(str, summaries.write(self.output)))
                console.notice(f"{n_done:,} of {counted(len(jobs), 'image')} done; see {path}")
        return n_done

    def _report_line(self, source: Path, folder: Path, report: Report) -> str:
        if self.as_json:
            return _json(source, report)
        return f"{printable(source)}: {self.report_format.in_one_line(report, folder)}"


def _json(source: Path, report: Report) -> str:
    return json.dumps({"input": str(source), **report})


class _TableKind(NamedTuple):
    """One of the tables with rows from every image: summary.csv, selected.csv or objects.csv."""

    name: str
    header_start: str  # Tells our table from a user's file of the same name
    rows_of: Callable[[Report, Path], Rows | None]  # None if a report has no part in the table


def _cluster_rows(report: Report, folder: Path) -> Rows | None:
    return report.get("clusters")


def _selection_rows(report: Report, folder: Path) -> Rows | None:
    if not (selected := report.get("selected")):
        return None
    row = {"ids": (), **selected}  # A cut-out has none.
    for shares in row.pop("classes", ()):
        row |= {f"{key}_{shares['name']}": cell for key, cell in shares.items() if key != "name"}
    return [row | {"ids": " ".join(map(str, row["ids"]))}]


def _object_rows(report: Report, folder: Path) -> Rows | None:
    """Return the rows of an image's objects.csv. They can be too many to send in its report."""
    return _read_objects(folder) if "objects" in report.get("selected", ()) else None


def _read_objects(folder: Path) -> Iterator[dict[str, Any]]:
    path = folder / "objects.csv"
    try:
        with path.open(encoding="utf-8", newline="") as file:
            yield from csv.DictReader(file)
    except OSError as error:
        raise SegmentError(
            f"cannot read {path} for the table of all objects: {error.strerror}"
        ) from error


_KINDS = (
    _TableKind("summary", "id,color,pixels,percent", _cluster_rows),
    _TableKind("selected", "ids,pixels,percent", _selection_rows),
    _TableKind("objects", "id,pixels", _object_rows),
)


class SummaryTables(ExitStack):
    """The summary tables of a run.

    Rows wait in temporary files, because the columns are known only after the last image.
    """

    def __init__(self) -> None:
        import tempfile  # A run on one image does not pay for this import.

        super().__init__()
        self._tables = [
            _SpooledTable(kind, self.enter_context(tempfile.TemporaryFile("w+")))  # noqa: SIM115
            for kind in _KINDS
        ]

    def add(self, name: str, report: Report, folder: Path) -> None:
        for table in self._tables:
            table.add(name, report, folder)

    def write(self, root: Path) -> list[Path]:
        """Write the tables that any image had a part in into `root`, and return their paths."""
        return [path for table in self._tables if (path := table.write(root))]


class _SpooledTable:
    """One summary table, whose rows are spooled to a temporary file as lines of JSON."""

    def __init__(self, kind: _TableKind, spool: IO[str]) -> None:
        self._kind, self._spool = kind, spool
        self._columns: dict[str, None] = {}
        self._is_used = False

    def add(self, name: str, report: Report, folder: Path) -> None:
        if (given := self._kind.rows_of(report, folder)) is None:
            return
        self._is_used, left = True, iter(given)
        while rows := list(islice(left, _ROWS_PER_LINE)):
            self._columns |= dict.fromkeys(rows[0])
            print(json.dumps([name, rows]), file=self._spool)

    def write(self, root: Path) -> Path | None:
        """Write the table, if it is used, and return its path. No user's file is replaced."""
        if not self._is_used:
            return None
        endings = chain([""], (f"-{number}" for number in count(2)))
        paths = (root / f"{self._kind.name}{ending}.csv" for ending in endings)
        path = next(filter(self._is_replaceable, paths))
        self._spool.seek(0)
        seen = self._columns or self._kind.header_start.split(",")
        columns = sorted(seen, key=lambda column: column == "name")  # The name stays last.
        rows = (
            [name, *map(row.get, columns)]
            for name, rows in map(json.loads, self._spool)
            for row in rows
        )
        write_whole(path, csv_writer(["input", *columns], rows))
        return path

    def _is_replaceable(self, path: Path) -> bool:
        if not path.is_file():
            return not path.exists()
        start = f"input,{self._kind.header_start}".encode()
        with path.open("rb") as file:
            return file.read(len(start)) == start
