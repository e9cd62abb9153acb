"""Making image files with unusual tags, and reading them as the package does."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import tifffile

from segment.io.images import read_image
from segment.io.raster import DecodeOptions


def raster(path, max_pixels=10**8, **reading):
    return read_image(Path(path), DecodeOptions(max_pixels, **reading))


def tiff(path, values, **options):
    tifffile.imwrite(path, values, **options)
    return path


def written(path, data):
    path.write_bytes(data)
    return path


def png_with(values, **chunks):
    plain = bytes(imagecodecs.png_encode(values))
    bodies = [kind.encode() + data for kind, data in chunks.items()]
    extra = (struct.pack(f">I{len(b)}sI", len(b) - 4, b, zlib.crc32(b)) for b in bodies)
    return plain[:33] + b"".join(extra) + plain[33:]


def map_tags(keys=None, scale=(10.0, 20.0, 0.0), nodata=None):
    """For UTM zone 33N, unless `keys` says otherwise."""
    keys = keys or {1024: 1, 3072: 32633}
    table = [1, 1, 0, len(keys), *(n for key in keys for n in (key, 0, 1, keys[key]))]
    tags = [(33550, 12, 3, scale), (33922, 12, 6, (0, 0, 0, 5e5, 4e6, 0))]
    return [*tags, (34735, 3, len(table), table), *([(42113, 2, 0, nodata)] if nodata else [])]
