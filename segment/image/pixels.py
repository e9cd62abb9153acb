"""An image in memory: its values, its grid, which pixels are included, and their range."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from segment.arrays import Array, Mask, in_every_channel, strips
from segment.image.grid import Grid, View
from segment.image.ranges import WHITES, Bounds, Extrema, RangeStatistics, ValueRange
from segment.io.raster import Geometry

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Pixels:
    """An image in memory, or one chunk of a larger image.

    `Chunks` also has `range`, `with_halo`, `whole`, `map` and `collect`, so code that uses only
    those works on both.
    """

    values: Array  # (*grid.shape, C), in C order and of a type that kernels take
    grid: Grid
    storage: str
    included: Mask | None = None  # Of the grid's shape, or None if every pixel is
    alpha: Array | None = None  # Of the grid's shape, uint8
    bands: tuple[int, ...] | None = None  # The number of each channel, unless all were read
    white: float | None = None  # If the file says that it is a picture
    stated_range: Bounds | None = None
    geometry: Geometry = Geometry()
    threads: int = 1  # For computing the range statistics
    core: View | None = None  # In a chunk with a halo, the part that is not halo
    inputs: tuple[Path, ...] = ()  # The files that it, its mask and its marks were read from
    _byte_copies: dict[float, Array | None] = field(default_factory=dict, init=False)

    @property
    def n_channels(self) -> int:
        return int(self.values.shape[-1])

    @property
    def rows(self) -> Array:
        """The values as a (pixels, C) array."""
        return self.values.reshape(-1, self.n_channels)

    @cached_property
    def count(self) -> int:
        """The number of included pixels."""
        return self.grid.size if self.included is None else int(np.count_nonzero(self.included))

    @cached_property
    def range_statistics(self) -> RangeStatistics:
        if self.storage == "uint8":
            return RangeStatistics.of_bytes(self.n_channels, self.stated_range)
        extrema = Extrema.of(self.values, self.included, self.count, self.threads)
        whites = WHITES[self.storage] if self.n_channels == 3 else ()
        exact = frozenset(white for white in whites if self.as_bytes(white) is not None)
        return RangeStatistics(
            self.storage, self.n_channels, self.white, self.stated_range, extrema, exact
        )

    @property
    def range(self) -> ValueRange:
        return self.range_statistics.range

    def as_bytes(self, white: float) -> Array | None:
        """Return the values as uint8 if they are 8-bit levels scaled to `white`, or else None."""
        if white not in self._byte_copies:
            self._byte_copies[white] = self._byte_copy(white)
        return self._byte_copies[white]

    def without_hot(self) -> Self:
        """Return the same image with its hot pixels excluded."""
        if not (bounds := self.range_statistics.hot_beyond):
            return self
        (low, high), rows = np.array(bounds), self.rows
        included = np.ones(self.grid.shape, bool) if self.included is None else self.included.copy()
        for part in strips(*rows.shape):
            included.ravel()[part] &= in_every_channel((low <= rows[part]) & (rows[part] <= high))
        return replace(self, included=included)

    def in_color(self) -> Self:
        """Return a grey image as RGB, with three equal channels."""
        return replace(self, values=self.values.repeat(3, axis=-1), bands=None)

    def without_lone_slice(self) -> Self:
        """Return a whole image without its z axis if that has one slice, as a file is read."""
        grid = self.grid
        if "z" not in grid.axes or grid.depth > 1:
            return self
        shape, spacing = (*grid.shape[:-3], *grid.shape[-2:]), grid.spacing[-2:]
        axes = grid.axes.replace("z", "")
        flat = Grid.of(shape, axes, None if grid.unit is None else spacing, grid.unit)
        return replace(
            self,
            values=self.values.reshape(*shape, -1),
            grid=replace(flat, cosines=grid.cosines, ground=grid.ground),
            included=None if self.included is None else self.included.reshape(shape),
            alpha=None if self.alpha is None else self.alpha.reshape(shape),
        )

    def sliced(self, view: View, contiguous: bool = True) -> Self:
        """Return a part of the image, whose pixels keep their positions in the whole.

        Kernels need `contiguous` values, which may take a copy.
        """
        if (grid := self.grid.sliced(view)) == self.grid:
            return self
        return replace(
            self,
            values=np.ascontiguousarray(self.values[view]) if contiguous else self.values[view],
            grid=grid,
            core=None,
            included=None if self.included is None else self.included[view].copy(),
            alpha=None if self.alpha is None else self.alpha[view],
        )

    def with_halo(self, halo_of: Callable[[Grid], Sequence[int]]) -> Self:
        """Return the image itself, since it is not in chunks and so needs no halo."""
        return self

    def without_halo(self) -> Self:
        """Return the core of a chunk, or the image itself if it has no halo."""
        return self if self.core is None else self.sliced(self.core)

    def whole(self, wanted_by: str) -> Self:
        """Return the image itself. `Chunks` raises an error here, which names `wanted_by`."""
        return self

    def map(self, function: Callable[[Self, int], Array], threads: int, like: Array) -> Any:
        """Return `function(self, threads)`, an array with an item like `like` for each pixel."""
        return function(self, threads)

    def collect(self, function: Callable[..., Value], threads: int, *arrays: Any) -> list[Value]:
        """Return `function(self, *arrays, threads)` in a list, as the result of the only chunk."""
        return [function(self, *arrays, threads)]

    def _byte_copy(self, white: float) -> Array | None:
        rows = self.rows
        rounding = 2 * np.finfo(np.result_type(rows, np.float32)).eps
        levels = np.empty(rows.shape, np.uint8)
        # Most deep images are no such copy, which their first few pixels show.
        for part in slice(64), *strips(*rows.shape):
            strip, target = rows[part], levels[part]
            if self.included is not None:
                strip = np.where(self.included.reshape(-1, 1)[part], strip, 0)
            if strip.dtype == np.uint16 and white == 65535:
                target[:] = high = strip >> 8
                is_exact = np.array_equal(high * 257, strip)
            else:
                with np.errstate(over="ignore", invalid="ignore"):
                    scaled = strip * np.result_type(strip, np.float32).type(255 / white)
                    target[:] = np.rint(scaled)
                    is_exact = bool((np.abs(scaled - target) <= rounding * target).all())
            if not is_exact:
                return None
        return levels.reshape(self.values.shape)
