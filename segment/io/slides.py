"""Reading a whole-slide TIFF, such as an SVS, by its tiles."""

import weakref
from pathlib import Path

import numpy as np
import tifffile
import zarr

from segment.arrays import Array
from segment.errors import InputError
from segment.io.ngff import read_part
from segment.io.raster import DecodeOptions, Geometry, Raster
from segment.io.stored import SLIDE, Part, StoredImage, whole_tiles
from segment.io.tiff import calibrated, with_meaning
from segment.io.tiff_pages import check_segments, main_series, roles_of
from segment.notices import quietly


class Slide(StoredImage):
    """The full resolution of a tiled TIFF, with the values that `read_tiff` would give."""

    kind = SLIDE

    def __init__(self, path: Path, options: DecodeOptions) -> None:
        super().__init__(path, options)
        file = tifffile.TiffFile(path)
        weakref.finalize(self, file.close)
        with quietly():  # Its other images are its thumbnail and the photos of its glass.
            series = main_series(file, options.max_pixels)
        check_segments(series, options.max_pixels)
        self._series, self._options, page = series, options, series.keyframe
        if page.tags.valueof("Orientation", 1) != 1:
            raise InputError("a slide whose orientation tag turns it is not read; save it upright")
        self._array = zarr.open_array(series.aszarr(level=0), mode="r")
        self._roles = roles = roles_of(series, options)
        axes = "".join(axis for axis in "tzyx" if axis in roles)
        self._order = [i for role in "tzyxc-" for i, own in enumerate(roles) if own == role]
        kept = self._order[: len(axes)]
        self.geometry = calibrated(Geometry(axes), file, page, 1)

        pixel = self._raster((slice(0, 1),) * len(axes))
        self.has_alpha, self.white = pixel.alpha is not None, pixel.white
        self.shape = *(series.shape[axis] for axis in kept), pixel.values.shape[-1] + self.has_alpha
        self.dtype = pixel.values.dtype
        tile = [self._array.chunks[axis] for axis in kept]
        self.chunk_shape = whole_tiles(tile, self.shape, axes, options.max_pixels)

    def read(self, part: Part) -> Array:
        with quietly():  # The first pixel has given any notice.
            values, alpha, *_ = self._raster(part)
        return values if alpha is None else np.concatenate([values, alpha[..., None]], axis=-1)

    def _raster(self, part: Part) -> Raster:
        index = [slice(0, length) for length in self._series.shape]
        for axis, along in zip(self._order, part, strict=False):
            index[axis] = along
        values = read_part(self._array, tuple(index), is_tiff=True).transpose(self._order)
        values = values.reshape(*values.shape[: len(part)], -1)
        return with_meaning(
            Raster(values), self._series, self._roles, self._options._replace(threads=1)
        )
