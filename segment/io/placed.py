"""Label files that other programs lay exactly over the input."""

from functools import partial
from typing import BinaryIO

from segment.arrays import Array
from segment.io.raster import Geometry
from segment.io.writing import Writer


def placed_labels(labels: Array, geometry: Geometry, palette: Array) -> dict[str, Writer]:
    """A writer for each such file, by name; there are none for an ordinary photo."""
    if not geometry.geotags:
        return {}
    return {"labels.tif": partial(_write_geotiff, labels, geometry)}


def _write_geotiff(labels: Array, geometry: Geometry, file: BinaryIO) -> None:
    import tifffile

    nodata = 42113, 2, 0, "0"
    tags = [(*tag, True) for tag in (*geometry.geotags, nodata)]
    tifffile.imwrite(file, labels, compression="zlib", metadata=None, extratags=tags)


def stack_suffix(geometry: Geometry) -> str:
    return ".tif"


def write_stack(file: BinaryIO, values: Array, geometry: Geometry) -> None:
    import tifffile

    tifffile.imwrite(file, values)
