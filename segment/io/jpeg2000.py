"""Reading JPEG 2000, in which many satellite images and orthophotos come."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from segment.errors import InputError
from segment.io.maps import geotags_of, map_geometry
from segment.io.profiles import to_srgb
from segment.io.raster import (
    TRUNCATED,
    DecodeOptions,
    GeoTags,
    Raster,
    check_size,
    looks_like_alpha,
    split_alpha,
)

_CODESTREAM = b"\xff\x4f\xff\x51"
_GEOTIFF_BOX = b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_LEAST_TILE_BYTES = 14


def read_jpeg2000(path: Path, options: DecodeOptions) -> Raster:
    data = path.read_bytes()
    box = 0 if data.startswith(_CODESTREAM) else max(data.find(b"jp2c" + _CODESTREAM), 0)
    start = data.find(_CODESTREAM, box)
    if start < 0 or data.find(b"\xff\xd9", start) < 0:
        raise InputError(TRUNCATED)
    right, bottom, left, top, tile_width, tile_height, _, _, bands, depth = struct.unpack_from(
        ">8IHB", data, start + 8
    )
    height, width = bottom - top, right - left
    check_size((height, width), options.max_pixels, bands)
    if (height // tile_height) * (width // tile_width) * _LEAST_TILE_BYTES > len(data):
        raise InputError(TRUNCATED)  # The decoder would reserve memory for every tile.
    values = np.atleast_3d(
        imagecodecs.jpeg2k_decode(data, planar=False, numthreads=options.threads)
    )

    alpha, white = None, None
    # Writers tag any fourth band as alpha, so its values decide and not its tag.
    if values.shape[2] in (2, 4) and options.alpha is None and looks_like_alpha(values[..., -1]):
        values, alpha = split_alpha(values)
    geometry = map_geometry(_geotags(data), path, values.shape)
    if values.shape[2] == 3 and depth < 16 and not (geometry.geotags or options.as_stored):
        values, white = to_srgb(values, "rgb", None, options.threads, 2 ** (depth + 1) - 1)
    style = data.find(b"\xff\x52", start + 4 + int.from_bytes(data[start + 4 : start + 6]))
    is_lossy = data[style + 13] == 0  # The irreversible wavelet
    return Raster(values, alpha, white=white, geometry=geometry, is_lossy=is_lossy)


def _geotags(data: bytes) -> GeoTags:
    """Return the GeoTIFF tags of a GeoJP2 file, which embeds them in a TIFF of one pixel."""
    if (start := data.find(_GEOTIFF_BOX)) < 0:
        return ()
    end = start - 4 + int.from_bytes(data[start - 4 : start])
    with tifffile.TiffFile(io.BytesIO(data[start + len(_GEOTIFF_BOX) : end])) as file:
        return geotags_of(file.pages.first)
