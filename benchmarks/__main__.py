import warnings
from pathlib import Path

import click

from benchmarks import commands, features, harness, regions, same_work
from segment import SegmentWarning

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
ON_PHOTOS = {
    "same-work": same_work.photos,
    "inertia": same_work.inertia,
    "fitting": features.fitting,
    "features": features.others,
    "command": commands.single,
    "memory": commands.memory,
    "large-regions": regions.large,
}
ON_GENERATED_DATA = {"tables": same_work.tables, "dask": commands.dask_array}
ON_BSDS = {"regions": regions.quality, "batch": commands.batch}


@click.command()
@click.argument("photos", type=FOLDER)
@click.argument("suites", nargs=-1, type=click.Choice([*ON_PHOTOS, *ON_GENERATED_DATA, *ON_BSDS]))
@click.option("--bsds", type=FOLDER, help="BSDS500, with images/ and groundTruth/ inside.")
def main(photos: Path, suites: tuple[str, ...], bsds: Path | None) -> None:
    """Race segment against its peers on a folder of PHOTOS. The default suite is same-work."""
    if not harness.photos_in(photos):
        raise click.UsageError(f"{photos} holds no photos")
    if not bsds and ON_BSDS.keys() & suites:
        raise click.UsageError("regions and batch need --bsds")
    warnings.simplefilter("ignore", SegmentWarning)
    harness.describe_machine()
    for suite in suites or ["same-work"]:
        if suite in ON_GENERATED_DATA:
            ON_GENERATED_DATA[suite]()
        elif suite in ON_BSDS:
            ON_BSDS[suite](bsds)
        else:
            ON_PHOTOS[suite](photos)


main()
