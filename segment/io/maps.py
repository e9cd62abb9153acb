"""Telling whether a file is a map, from its GeoTIFF tags and the sidecar files beside it.

What they mean is left to GDAL, in `gdal.py`, which is only imported for a map.
"""

import math
from pathlib import Path

import numpy as np

from segment.arrays import Array, in_every_channel
from segment.io.raster import Geometry, GeoTags, Raster
from segment.io.suffixes import sidecars_of


def read_map(
    path: Path,
    values: Array,
    tags: GeoTags = (),
    orientation: object = 1,
    jp2: bytes | None = None,
) -> tuple[Geometry, Array | None]:
    """Return an image's place on the Earth, and the (C,) nodata of its bands if any has one.

    `values` are the upright (..., H, W, C) image, which was turned by `orientation`. The position
    is in `tags`, in the boxes of the JPEG 2000 file `jp2`, or in sidecars. A band without nodata
    has NaN.
    """
    sidecars = sidecars_of(path)
    sidecars.pop("msk", None)  # It is an image, which GDAL would open in any format, even VRT.
    if not (tags or jp2 or sidecars):
        return Geometry(), None
    from segment.io.gdal import read_georeference

    return read_georeference(values, tags, jp2, sidecars, orientation)


def with_nodata(raster: Raster, nodata: Array | None) -> Raster:
    """Return the raster with the (C,) nodata of its bands, as one value if they share it."""
    if nodata is None:
        return raster
    values = raster.values
    if (nodata == nodata[0]).all():
        return raster._replace(nodata=_as_stored(float(nodata[0]), values))
    is_nodata = values == nodata.astype(np.result_type(values, np.float32))
    is_picture = values.dtype == np.uint8
    missing = in_every_channel(is_nodata) if is_picture else ~in_every_channel(~is_nodata)
    return raster._replace(missing=missing if raster.missing is None else missing | raster.missing)


def _as_stored(nodata: float, values: Array) -> float:
    """Return the value that stands for nodata. A float's limit is often written rounded."""
    if values.dtype.kind == "f" and abs(nodata) > 0.99999 * float(np.finfo(values.dtype).max):
        extreme = float((np.fmax if nodata > 0 else np.fmin).reduce(values, axis=None))
        if math.isclose(extreme, nodata, rel_tol=1e-5):
            return extreme
    return nodata
