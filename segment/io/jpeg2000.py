"""Reading JPEG 2000, in which many satellite images and orthophotos come."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np

from segment.errors import InputError
from segment.io.maps import read_map, with_nodata
from segment.io.profiles import to_srgb
from segment.io.raster import (
    TRUNCATED,
    DecodeOptions,
    Raster,
    check_size,
    looks_like_alpha,
    split_alpha,
)

_CODESTREAM = b"\xff\x4f\xff\x51"
# The marks of GeoJP2 and GMLJP2
_MAP_BOXES = b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03"), b"gml.root-instance"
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

    is_map = any(mark in data for mark in _MAP_BOXES)
    geometry, nodata = read_map(path, values, jp2=data if is_map else None)
    raster = with_nodata(Raster(values, geometry=geometry), nodata)
    alpha, white = None, None
    # Writers tag any fourth band as alpha, so its values decide and not its tag.
    if values.shape[2] in (2, 4) and options.alpha is None and looks_like_alpha(values[..., -1]):
        values, alpha = split_alpha(values)
    is_measured = geometry.geotags or nodata is not None or options.as_stored
    if values.shape[2] == 3 and depth < 16 and not is_measured:
        values, white = to_srgb(values, "rgb", None, options.threads, 2 ** (depth + 1) - 1)
    style = data.find(b"\xff\x52", start + 4 + int.from_bytes(data[start + 4 : start + 6]))
    is_lossy = data[style + 13] == 0  # The irreversible wavelet
    return raster._replace(values=values, alpha=alpha, white=white, is_lossy=is_lossy)
