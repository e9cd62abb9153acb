import warnings
from pathlib import Path
from pkgutil import resolve_name

import click

from benchmarks import harness
from segment import SegmentWarning

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
# Each suite's function, and the folder that it takes. Only those that run need their peers.
SUITES = {
    "same-work": ("same_work:photos", "photos"),
    "inertia": ("same_work:inertia", "photos"),
    "palette": ("same_work:palette", "photos"),
    "tables": ("same_work:tables", None),
    "bands": ("same_work:bands", "data"),
    "fitting": ("features:fitting", "photos"),
    "features": ("features:others", "photos"),
    "command": ("commands:single", "photos"),
    "window": ("window:changes", "photos"),
    "growth": ("growth:features", "photos"),
    "batch": ("commands:batch", "bsds"),
    "dask": ("commands:dask_array", None),
    "volumes": ("volumes:same_work", None),
    "large-volumes": ("volumes:memory", None),
    "video": ("formats:video", None),
    "slides": ("formats:slides", None),
    "regions": ("regions:quality", "bsds"),
    "large-regions": ("regions:large", "photos"),
    "supervoxels": ("regions:supervoxels", None),
    "smooth": ("smoothing:quality", "data"),
    "texture": ("texture:quality", "data"),
    "flatten": ("lighting:pages", "data"),
    "flatten-blobs": ("lighting:blobs", None),
    "find": ("finding:quality", "data"),
    "find-speed": ("finding:speed", "data"),
    "find-constants": ("finding:constants", "data"),
    "marks": ("marks:quality", "data"),
    "cut": ("cutouts:quality", "data"),
    "products": ("products:quality", "data"),
    "semantic": ("semantic:quality", "data"),
    "large-cut": ("cutouts:large", "data"),
    "objects": ("measuring:objects", None),
    "split": ("measuring:splitting", "data"),
    "swatches": ("swatches:quality", "bsds"),
    "large-swatches": ("swatches:speed", "photos"),
    "outlines": ("measuring:outlines", "data"),
}


@click.command()
@click.argument("photos", type=FOLDER)
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--bsds", type=FOLDER, help="BSDS500, with images/ and groundTruth/ inside.")
@click.option("--data", type=FOLDER, help="The data sets that docs/benchmarks.md lists.")
def main(suites: tuple[str, ...], **folders: Path | None) -> None:
    """Race segment against its peers on a folder of PHOTOS. The default suite is same-work."""
    if not harness.photos_in(folders["photos"]):
        raise click.UsageError(f"{folders['photos']} holds no photos")
    for suite in suites:
        if (needed := SUITES[suite][1]) and not folders[needed]:
            raise click.UsageError(f"{suite} needs --{needed}")
    warnings.simplefilter("ignore", SegmentWarning)
    harness.describe_machine()
    for suite in suites or ["same-work"]:
        function, needed = SUITES[suite]
        resolve_name(f"benchmarks.{function}")(*[folders[needed]] if needed else [])


main()
