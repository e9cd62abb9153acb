"""An image in memory: its numbers, its grid, which pixels count, and their range."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from segment.arrays import Array, Mask
from segment.data.grid import Grid
from segment.data.ranges import ValueRange
from segment.io.raster import GeoTags

Value = TypeVar("Value")

_STRIP_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class Pixels:
    """`Chunks` has `whole`, `map` and `collect` too, so code that uses those serves both."""

    values: Array  # (*grid.shape, C), in C order and of a type that kernels take
    grid: Grid
    storage: str
    included: Mask | None = None  # Of the grid's shape, or None if every pixel is
    alpha: Array | None = None  # Of the grid's shape, uint8
    geotags: GeoTags = ()

    @property
    def n_channels(self) -> int:
        return int(self.values.shape[-1])

    @property
    def rows(self) -> Array:
        """The values with a row for each pixel."""
        return self.values.reshape(-1, self.n_channels)

    @cached_property
    def count(self) -> int:
        return self.grid.size if self.included is None else int(np.count_nonzero(self.included))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest included values; for bytes, those of the type."""
        if self.storage == "uint8":
            return 0.0, 255.0
        lowest, highest = np.inf, -np.inf
        for part in self._strips():
            strip = self.rows[part]
            if self.included is not None:
                strip = strip.compress(self.included.reshape(-1)[part], axis=0)
            if strip.size:
                lowest, highest = min(lowest, strip.min()), max(highest, strip.max())
        return float(lowest), float(highest)

    @cached_property
    def range(self) -> ValueRange:
        return ValueRange.of(self.storage, *self.extremes)

    @cached_property
    def as_bytes(self) -> Array | None:
        """The 8-bit picture that these values are a scaled copy of, if they are one."""
        if self.range.low != 0 or self.range.span not in (1, 255, 65535):
            return None
        factor = 255 / self.range.span
        rounding = 2 * np.finfo(np.result_type(self.values, np.float32)).eps
        levels = np.empty(self.rows.shape, np.uint8)
        for part in self._strips():
            strip = self.rows[part]
            if self.included is not None:
                strip = np.where(self.included.reshape(-1, 1)[part], strip, 0)
            if strip.dtype == np.uint16 and factor != 1:
                levels[part] = high = strip >> 8
                is_exact = np.array_equal(high * 257, strip)
            else:
                scaled = strip * factor
                levels[part] = whole = np.rint(scaled)
                is_exact = bool((np.abs(scaled - whole) <= rounding * whole).all())
            if not is_exact:
                return None
        return levels.reshape(self.values.shape)

    def every(self, step: int) -> "Pixels":
        """Every `step`-th pixel of every `step`-th row."""
        included = None if self.included is None else self.included[..., ::step, ::step].copy()
        values = np.ascontiguousarray(self.values[..., ::step, ::step, :])
        return Pixels(values, self.grid.every(step), self.storage, included)

    def whole(self, wanted_by: str) -> Self:
        """All the pixels at once."""
        return self

    def map(self, function: Callable[[Self, int], Array], threads: int, like: Array) -> Any:
        """`function(pixels, threads)`, which gives for each pixel an item such as `like`."""
        return function(self, threads)

    def collect(self, function: Callable[..., Value], threads: int, *arrays: Any) -> list[Value]:
        """`function(pixels, *arrays, threads)` for each part, of which there is one."""
        return [function(self, *arrays, threads)]

    def _strips(self) -> Iterator[slice]:
        """Runs of pixels that are short enough to stay in the cache."""
        step = max(1, _STRIP_VALUES // self.n_channels)
        return (slice(first, first + step) for first in range(0, self.grid.size, step))
