"""`segment fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from segment.cli import flags
from segment.cli.console import Console, announce_compiling
from segment.cli.reports import cluster_table
from segment.errors import OptionError, SegmentError
from segment.fields import gather, merge_groups
from segment.notices import counted
from segment.options import ImageOptions, OutputOptions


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

    --marks takes one file for one image, or a folder of files that are named as their images are.
    """
    from segment.api.many import fit_stream
    from segment.cli.inputs import find_images
    from segment.cli.pairing import pair_marks
    from segment.cli.workers import workers_for
    from segment.io.suffixes import is_image_name
    from segment.model.classes import Merge
    from segment.model.file import check_replaceable, write_model
    from segment.plot.content import Legend
    from segment.results.statistics import legend_rows

    options, groups = gather(ImageOptions, values), merge_groups(values["merge"])
    check_replaceable(output)
    if is_image_name(output.name):
        raise click.UsageError("-o takes a model's name, such as model.json; fit writes no image.")
    found, problems = find_images(inputs, stack)
    for problem in problems:
        console.error(problem)
    failed = []

    def pass_over(name: str, error: SegmentError) -> None:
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
    paths = [path.absolute() if dask else path for path in paths]
    with workers_for(len(paths), jobs, dask, options.threads, announce_compiling) as workers:
        model, _, _, sizes = fit_stream(
            paths, options, workers.executor, workers.in_flight, pass_over
        )
    if groups:
        merge = Merge.of(model.classes, groups)
        model, sizes = model.merged(merge, sizes), merge.summed(sizes)
    write_model(output, model)
    console.close()
    legend = Legend.of(model.classes, model.colors, sizes.round().astype(int))
    console.result(cluster_table(legend_rows(legend)))
    console.notice(f"wrote {output}, from {counted(len(paths) - len(failed), 'image')}")
    return int(bool(failed or problems))
