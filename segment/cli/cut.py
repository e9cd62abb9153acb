"""The command `segment cut`. It is kept apart because its options import NumPy."""

from typing import Any

import click

from segment.cli import flags
from segment.cli.console import CUTOUT_FORMAT, Console
from segment.cli.run import ImageRun
from segment.cli.task import CUT, ImageTask
from segment.cutout.hints import CutOptions
from segment.keywords import gather
from segment.options import OutputOptions


@flags.command
@flags.inputs_argument
@click.option("--show", is_flag=True, help="Open a window in which to drag a box and paint.")
@flags.output_flag
@flags.json_flag
@flags.jobs_flag
@flags.dask_flag
@flags.resume_flag
@flags.flags_for(CutOptions, without=["min_size", "rng", "z_spacing"])
@click.pass_obj
def cut(console: Console, /, **values: Any) -> int:
    """Cut an object out of a photo. Hints can be combined; with none, it takes the main subject.

    Writes cutout.png, with a soft edge, and selection.png into outputs/<name>-cut/.

    \b
    Examples:
      segment cut photo.jpg --box 40,30,410,290          left, top, right, bottom
      segment cut photo.jpg --keep 200,150 --drop 20,20  points on the object and off it
      segment cut photo.jpg --marks strokes.png          strokes from a paint program
      segment cut photo.jpg --show                       drag a box, paint, and watch it update
    """
    task = ImageTask(CUT, gather(CutOptions, values), OutputOptions(), resume=values["resume"])
    return gather(ImageRun, values | {"report_format": CUTOUT_FORMAT}).start(console, task)
