"""What an image's numbers mean. It is decided once for the whole, and then holds for any part."""

from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array, Mask, in_every_channel, is_masked_array, kernel_dtype
from segment.data.extent import Bounds
from segment.data.grid import Grid
from segment.data.pixels import Pixels
from segment.data.ranges import storage_of
from segment.errors import InputError
from segment.io.raster import Raster
from segment.notices import counted, notify
from segment.options import PixelOptions

_FAINTEST_ALPHA = 1 / 32  # Of the strongest; up to this, a pixel cannot be seen.


class Meaning(NamedTuple):
    bands: tuple[int, ...] | None  # From 1
    nodata: tuple[float, ...]
    is_picture: bool  # So that nodata in some of a pixel's bands is just a colour
    strongest_alpha: float
    stated_range: Bounds | None

    @classmethod
    def of(
        cls,
        options: PixelOptions,
        values: Any,
        alpha: Any,
        nodata: float | None = None,
        white: float | None = None,
    ) -> Self:
        """`values` and `alpha` are NumPy or Dask arrays. `nodata` and `white` are the file's."""
        bands, n_bands = options.band_numbers, values.shape[-1]
        if bands and max(bands) > n_bands:
            hint = " besides its alpha, which --no-alpha makes a band" * (alpha is not None)
            raise InputError(
                f"there is no band {max(bands)}: the image has {counted(n_bands, 'band')}{hint}"
            )
        return cls(
            None if bands == tuple(range(1, n_bands + 1)) else bands,
            tuple(value for value in (nodata, options.nodata) if value is not None),
            storage_of(values.dtype) == "uint8" or white is not None,
            0.0 if alpha is None else float(np.where(np.isfinite(alpha), alpha, 0).max()),
            options.range_ends,
        )

    def pixels(self, raster: Raster, grid: Grid, mask: Mask | None, threads: int) -> Pixels:
        values = self._picked(raster.values)
        keeps = [] if mask is None else [mask]
        if (present := self._present(values)) is not None:
            keeps.append(
                ~in_every_channel(~present) if self.is_picture else in_every_channel(present)
            )
        if values.dtype.kind == "f" and not (finite := np.isfinite(np.asarray(values))).all():
            keeps.append(in_every_channel(finite))
        if raster.alpha is not None:
            keeps.append(np.asarray(raster.alpha) > _FAINTEST_ALPHA * self.strongest_alpha)
        if raster.missing is not None:
            keeps.append(~raster.missing)
        included = np.logical_and.reduce(keeps) if keeps else None

        values = np.asarray(values)
        if values.dtype == bool:
            values = values.astype(np.uint8) * np.uint8(255)
        return Pixels(
            np.ascontiguousarray(values, kernel_dtype(values.dtype)),
            grid,
            storage_of(values.dtype),
            None if included is None or included.all() else included,
            None if raster.alpha is None else self._opacity(np.asarray(raster.alpha)),
            self.bands,
            raster.white,
            self.stated_range,
            raster.geometry,
            threads,
        )

    def _picked(self, values: Array) -> Array:
        return values if self.bands is None else values.take(np.subtract(self.bands, 1), axis=-1)

    def _present(self, values: Array) -> Mask | None:
        """Which values are neither masked nor nodata, unless none can be."""
        present = ~np.ma.getmaskarray(values) if is_masked_array(values) else None
        for nodata in self.nodata:
            with np.errstate(over="ignore"):  # A float32 limit, written with too few digits
                differs = np.asarray(values) != nodata
            present = differs if present is None else present & differs
        return present

    def _opacity(self, alpha: Array) -> Array:
        if alpha.dtype == np.uint8:
            return alpha
        is_unit = alpha.dtype.kind in "fb" and self.strongest_alpha <= 1
        opaque = 1 if is_unit else max(2 ** int(self.strongest_alpha).bit_length() - 1, 255)
        return np.asarray(np.ceil(np.nan_to_num(alpha / opaque).clip(0, 1) * 255), np.uint8)

    def filled_bands(self, values: Array) -> Mask:
        """Whether each picked band holds any data."""
        values = self._picked(values)
        holds, present = np.isfinite(np.asarray(values)), self._present(values)
        if present is not None and not self.is_picture:
            holds &= present
        return np.asarray(holds.reshape(-1, values.shape[-1]).any(axis=0))

    def with_bands(self, is_filled: Mask) -> Self:
        """Leave out the bands that hold nothing, which would exclude every pixel."""
        if is_filled.all() or not is_filled.any():
            return self
        numbers = np.array(self.bands or range(1, len(is_filled) + 1))
        blank = ", ".join(map(str, numbers[~is_filled]))
        notify(f"left out {counted(int((~is_filled).sum()), 'band')} with no data: {blank}")
        return self._replace(bands=tuple(numbers[is_filled].tolist()))
