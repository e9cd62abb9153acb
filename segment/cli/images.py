"""The commands that segment images: `segment` and `segment regions`."""

from pathlib import Path
from typing import Any

import click

from segment.cli import flags
from segment.cli.console import Console
from segment.cli.methods import KMEANS, REGIONS, Method
from segment.cli.recipe import Recipe
from segment.cli.reports import OF_LABELS
from segment.cli.run import Invocation
from segment.errors import OptionError
from segment.fields import gather
from segment.options import ImageOptions, OutputOptions, PixelOptions, RegionOptions
from segment.version import __version__


def _run_flags(command: flags.Command) -> flags.Command:
    for flag in flags.resume_flag, flags.dask_flag, flags.jobs_flag, flags.stack_flag:
        command = flag(command)
    for flag in flags.output_flag, flags.json_flag, flags.show_flag:
        command = flag(command)
    return flags.inputs_argument(command)


@flags.command
@flags.flags_for(ImageOptions, OutputOptions)
@click.option("--model", type=flags.EXISTING_FILE, help="Apply the clusters from `segment fit`.")
@_run_flags
@click.version_option(__version__, "--version", message="segment %(version)s")
@click.pass_context
def images(context: click.Context, /, model: Path | None, **values: Any) -> int:
    """Segment images, or folders of them, by k-means on colour and position.

    Prints the clusters, and writes labels.png, mean.png and clusters.csv into outputs/<name>/.

    \b
    Examples:
      segment photo.jpg                          8 clusters by colour
      segment photo.jpg -k 5 --features rgbxy    by colour and position
      segment photo.jpg --gif --show             watch the iterations
      segment leaf.png -k auto --select green    cut out what is green
      segment photos/ --model model.json         the same ids in every image

    \b
    Other commands, each with its own --help:
      segment fit INPUT... -o model.json         learn one set of clusters from many images
      segment cut INPUT... --box L,T,R,B         cut an object out of a photo
      segment regions INPUT...                   split photos into connected regions
      segment table FILE -k K                    cluster the rows of a table
      segment compile                            compile ahead of the first run
    """
    if model:
        _refuse_fitting_flags(context)
    invocation = _invocation(values)
    if values["marks"] and len(invocation.found[0]) > 1:
        way_out = "for several, run segment fit with --marks, and then give its --model"
        raise OptionError("marks", f"belong to one image; {way_out}")
    recipe = _recipe(KMEANS, gather(ImageOptions, values), values)
    return invocation.start(context.obj, recipe, model)


@flags.command
@flags.flags_for(RegionOptions, OutputOptions, without=["probabilities"])
@_run_flags
@click.pass_obj
def regions(console: Console, /, **values: Any) -> int:
    """Split photos into connected regions, such as the sky, the dog and the grass.

    Writes the same files as `segment`, into outputs/<name>-regions/.

    \b
    Examples:
      segment regions photo.jpg --overlay            let it choose how many
      segment regions photo.jpg -n 6 --select @90,40  cut out the region at a point
      segment regions photo.jpg --superpixels 500
    """
    recipe = _recipe(REGIONS, gather(RegionOptions, values), values)
    return _invocation(values).start(console, recipe)


def _refuse_fitting_flags(context: click.Context) -> None:
    still_free = {*vars(PixelOptions()), "threads"}
    for name in vars(ImageOptions()):
        is_given = context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        if is_given and name not in still_free:
            raise OptionError(name, "is fixed by the model; leave it out, or fit again")


def _recipe(
    method: Method, options: ImageOptions | RegionOptions, values: dict[str, Any]
) -> Recipe:
    return Recipe(method, options, gather(OutputOptions, values), resume=values["resume"])


def _invocation(values: dict[str, Any]) -> Invocation:
    return gather(Invocation, values | {"wording": OF_LABELS})
