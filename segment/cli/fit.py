"""`segment fit`."""

from pathlib import Path
from typing import Any

import click

from segment.cli import flags
from segment.cli.console import Console, announce_compiling
from segment.errors import OptionError, SegmentError
from segment.notices import counted
from segment.options import ImageOptions, gather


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
    """
    import numpy as np

    from segment.arrays import consecutive_ids
    from segment.batch.inputs import find_images
    from segment.batch.workers import workers_for
    from segment.cli.run import cluster_table
    from segment.io.suffixes import is_image_name
    from segment.methods.many import fit_stream
    from segment.model.file import check_replaceable
    from segment.result.statistics import rows_of
    from segment.view.color_names import color_names
    from segment.view.colors import to_hex

    options = gather(ImageOptions, values)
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

    paths = [item.path.absolute() if dask else item.path for item in found]
    with workers_for(len(paths), jobs, dask, options.threads, announce_compiling) as workers:
        model, history, *_ = fit_stream(
            paths, options, workers.executor, workers.in_flight, pass_over
        )
    model.save(output)

    columns = {
        "id": consecutive_ids(len(model.centers)),
        "color": np.array(to_hex(model.colors)),
        "pixels": history.sizes.round().astype(int),
        "percent": 100 * history.sizes / history.sizes.sum(),
        "name": color_names(model.colors),
    }
    console.close()
    console.result(cluster_table(rows_of(columns)))
    console.notice(f"wrote {output}, from {counted(len(paths) - len(failed), 'image')}")
    return int(bool(failed or problems))
