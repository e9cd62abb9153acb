"""The commands `segment` itself, and its `regions`, `palette`, `fit` and `compile`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from segment.cli import flags
from segment.cli.console import LABELS_FORMAT, NO_CACHE, Console, announce_compiling, cluster_table
from segment.cli.inputs import find_images, pair_marks
from segment.cli.run import ImageRun
from segment.cli.task import KMEANS, PALETTE, REGIONS, ImageTask, Method
from segment.errors import OptionError, SegmentError
from segment.io.suffixes import is_image_name
from segment.keywords import gather, merge_groups
from segment.notices import counted
from segment.options import (
    FIND_WORDS,
    ImageOptions,
    OutputOptions,
    PaletteOptions,
    PixelOptions,
    RegionOptions,
)
from segment.version import __version__

_COLORS = {*FIND_WORDS, "gray"} - {"dark", "bright"}


def _run_flags(command: flags.Command) -> flags.Command:
    """Add the inputs, and the flags that `ImageRun` reads, to a command."""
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

    Writes labels.png, mean.png and clusters.csv into outputs/<name>/.

    \b
    Examples:
      segment photo.jpg                         8 clusters by colour
      segment photo.jpg -k 5 --features rgbxy   by colour and position
      segment photo.jpg --show                  watch the iterations
      segment plots/ --find green               measure plant cover
      segment cells.tif --find bright --objects --split     count nuclei
      segment page.jpg --flatten                clean up a photographed page

    \b
    Other commands, each with its own -h:
      segment cut photo.jpg                     cut out an object
      segment palette logo.png                  take a palette, or a logo's inks
      segment regions photo.jpg                 split it into connected regions
      segment table data.csv -k 3               cluster the rows of a table
      segment fit photos/ -o model.json         learn one set of clusters
      segment compile                           compile ahead of the first run
    """
    if model and (given := _fitting_flags(context)):
        raise OptionError(given[0], "is fixed by the model; leave it out, or fit again")
    run = _image_run(values)
    if values["marks"] and len(run.found[0]) > 1:
        way_out = "for several, run segment fit with --marks, and then give its --model"
        raise OptionError("marks", f"belong to one image; {way_out}")
    if not model and _selects_colors(context, values["select"]):
        values["find"] = values["select"]
    options = gather(ImageOptions, values)
    values["select"] = values["select"] or (_words_of(model) if model else options.find_words)
    task = _task(KMEANS, options, values)
    return run.start(context.obj, task, model)


@flags.command
@flags.flags_for(RegionOptions, OutputOptions, without=["probabilities", "overlay"])
@click.option("--overlay/--no-overlay", default=True, help="Write overlay.png.  [default: on]")
@_run_flags
@click.pass_obj
def regions(console: Console, /, **values: Any) -> int:
    """Split photos into connected regions, such as the sky, the dog and the grass.

    Writes overlay.png beside the files of `segment`, into outputs/<name>-regions/.

    \b
    Examples:
      segment regions photo.jpg                       let it choose how many
      segment regions photo.jpg -n 6 --select @90,40  cut out the region at a point
      segment regions photo.jpg --superpixels 500
    """
    task = _task(REGIONS, gather(RegionOptions, values), values)
    return _image_run(values).start(console, task)


@flags.command
@flags.flags_for(PaletteOptions, OutputOptions, without=["probabilities", "frames", "gif", "fps"])
@_run_flags
@click.pass_obj
def palette(console: Console, /, **values: Any) -> int:
    """Find the colours of pictures: the exact inks of flat artwork, or the swatches of a photo.

    Writes palette.png, palette.css and palette.gpl beside the files of `segment`, into
    outputs/<name>-palette/.

    \b
    Examples:
      segment palette photo.jpg         six swatches, with any vivid accent
      segment palette photos/ -k 4
      segment palette logo.png --svg    trace a logo in its own inks
    """
    task = _task(PALETTE, gather(PaletteOptions, values), values)
    return _image_run(values).start(console, task)


def _selects_colors(context: click.Context, items: Sequence[str]) -> bool:
    """Return whether --select has colour words alone, and no flag says how to cluster."""
    are_colors = bool(items) and all(item.strip().lower() in _COLORS for item in items)
    return are_colors and not context.params["merge"] and set(_fitting_flags(context)) <= {"rng"}


def _words_of(model: Path) -> list[str]:
    """Return the names of the classes that a model finds, if it was fitted with --find."""
    from segment.model.file import read_model

    fitted = read_model(model)
    ids = fitted.classes.ids[: max(len(fitted.space.groups.classes) - 1, 0)].tolist()
    return [fitted.classes.names.get(number, str(number)) for number in dict.fromkeys(ids)]


def _fitting_flags(context: click.Context) -> list[str]:
    """Return the names of the options on the command line that only affect fitting."""
    still_free = {*vars(PixelOptions()), "threads"}
    return [
        name
        for name in vars(ImageOptions())
        if context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE
        and name not in still_free
    ]


def _task(
    method: Method, options: ImageOptions | RegionOptions | PaletteOptions, values: dict[str, Any]
) -> ImageTask:
    return ImageTask(method, options, gather(OutputOptions, values), resume=values["resume"])


def _image_run(values: dict[str, Any]) -> ImageRun:
    return gather(ImageRun, values | {"report_format": LABELS_FORMAT})


@flags.command
@flags.inputs_argument
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="model.json",
    help="The model file to write.  [default: model.json]",
)
@flags.stack_flag
@flags.jobs_flag
@flags.dask_flag
@flags.flags_for(ImageOptions, without=["min_size"])
@flags.flags_for(OutputOptions, without=vars(OutputOptions()).keys() - {"merge"})
@click.pass_obj
def fit(
    console: Console,
    /,
    inputs: tuple[Path, ...],
    output: Path,
    stack: bool,
    jobs: int | None,
    dask: str | None,
    **values: Any,
) -> int:
    """Learn one set of clusters from many images, so that an id means the same in all of them.

    \b
    Example:
      segment fit photos/ -k 6 -o model.json
      segment photos/ --model model.json

    --marks takes one file for one image, or a folder of files with the same names as the images.
    """
    from segment.api.many import fit_stream
    from segment.cli.workers import workers_for
    from segment.model.classes import Merge
    from segment.model.file import check_replaceable, write_model
    from segment.model.model import merged_model
    from segment.plot.content import Legend
    from segment.results.statistics import legend_rows
    from segment.semantic.weights import fetch_weights

    options, groups = gather(ImageOptions, values), merge_groups(values["merge"])
    check_replaceable(output)
    if is_image_name(output.name):
        raise click.UsageError("-o takes a model's name, such as model.json; fit writes no image.")
    found, problems = find_images(inputs, stack)
    for problem in problems:
        console.error(problem)
    failed = []

    def skip(name: str, error: SegmentError) -> None:
        if isinstance(error, OptionError):
            raise error
        failed.append(name)
        console.error(f"{name}: {error}")

    paths = [item.path for item in found]
    if options.marks and found:
        pairs = pair_marks(found, Path(options.marks))
        paths, options = list(pairs), replace(options, marks=list(pairs.values()))
        if (n_marked := sum(map(bool, options.marks))) < len(paths):
            console.notice(f"found marks for {n_marked:,} of {counted(len(paths), 'image')}")
    joined = {item.path: [path.absolute() for path in item.files] for item in found}
    sources = [joined[path] or (path.absolute() if dask else path) for path in paths]
    if paths and options.semantic and not dask:
        fetch_weights()  # Here, so that there is one notice and one bar for all workers
    with workers_for(len(paths), jobs, dask, options.threads, announce_compiling) as workers:
        fitted = fit_stream(sources, options, workers.executor, workers.in_flight, skip)
    model, sizes = fitted.model, fitted.sizes
    if groups:
        merge = Merge.of(model.classes, groups)
        model, sizes = merged_model(model, merge, sizes), merge.summed(sizes)
    write_model(output, model)
    console.close()
    legend = Legend.of(model.classes, model.colors, sizes.round().astype(int))
    console.result(cluster_table(legend_rows(legend), legend.given))
    console.notice(f"wrote {output}, from {counted(len(paths) - len(failed), 'image')}")
    return int(bool(failed or problems))


@click.command(context_settings=flags.CONTEXT)
@click.pass_obj
def compile_kernels(console: Console, /) -> int:
    """Compile what the usual jobs need, so that their first run is as quick as later ones.

    For container images and cluster workers: run it on the kind of processor that will do the work.
    The code is kept in the folder that NUMBA_CACHE_DIR names, or else beside the package or in your
    cache folder.
    """
    from segment.cli.warm_up import warm_up
    from segment.jit import cache

    if not cache.is_writable():
        raise SegmentError(NO_CACHE)
    warm_up()
    console.close()
    console.notice("the usual kernels are compiled")
    return 0
