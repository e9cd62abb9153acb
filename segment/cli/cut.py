"""The command `segment cut`. It is kept apart because its options import NumPy."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import click

from segment.cli import flags
from segment.cli.console import CUTOUT_FORMAT, Console
from segment.cli.run import ImageRun, Jobs
from segment.cli.task import CUT, EDITED, ImageTask
from segment.cutout.hints import CutOptions, CutOutputs
from segment.errors import SegmentError
from segment.io.folder import ResultFolder
from segment.keywords import gather
from segment.notices import counted
from segment.tasks import attempt


@flags.command
@flags.inputs_argument
@click.option("--show", is_flag=True, help="Open a window in which to drag a box and paint.")
@flags.output_flag
@flags.json_flag
@flags.jobs_flag
@flags.dask_flag
@flags.resume_flag
@flags.flags_for(CutOptions, without=["min_size", "rng", "z_spacing"])
@flags.flags_for(CutOutputs)
@click.pass_obj
def cut(console: Console, /, **values: Any) -> int:
    """Cut an object out of a photo. Hints can be combined; with none, it takes the main subject.

    Writes cutout.png, with a soft edge, and selection.png into outputs/<name>-cut/. The cut-outs
    of a folder are also gathered in outputs/<folder>-cutouts/, with a contact sheet.

    \b
    Examples:
      segment cut photo.jpg --box 40,30,410,290          left, top, right, bottom
      segment cut photo.jpg --keep 200,150 --drop 20,20  points on the object and off it
      segment cut photo.jpg --marks strokes.png          strokes from a paint program
      segment cut photo.jpg --show                       drag a box, paint, and watch it update
      segment cut shop --crop 20 --background white      a folder of product photos
    """
    task = ImageTask(
        CUT, gather(CutOptions, values), gather(CutOutputs, values), resume=values["resume"]
    )
    hooks = {"report_format": CUTOUT_FORMAT, "show_many": _show_many}
    return gather(ImageRun, values | hooks).start(console, task)


def _show_many(task: ImageTask, jobs: Jobs) -> ImageTask:
    """Open the window on all the photos, and return a task that leaves those saved in it alone."""
    from imagecodecs import png_decode

    from segment.results.album import Album, Page
    from segment.results.cutout import Cutout, page_of, save_cutout

    edited = set[Path]()

    def open_page(index: int) -> Page:
        source, folder = jobs[index]
        results, settings = ResultFolder(folder, source), task.settings() | EDITED
        cutout, _ = attempt(task.segment, source)  # The run that follows prints any notices.
        if isinstance(cutout, SegmentError):
            raise cutout

        def save(cutout: Cutout) -> None:
            save_cutout(cutout, results, cast(CutOutputs, task.outputs), settings)
            edited.add(source.absolute())

        earlier = None
        if task.resume and results.finished_report(settings):
            earlier = png_decode((folder / "selection.png").read_bytes()) > 0
        return page_of(cast(Cutout, cutout), save, earlier)

    album = Album([str(source) for source, _ in jobs], open_page)
    album.show(counted(len(jobs), "photo"))
    album.save_changes()
    return replace(task, edited=frozenset(edited))
