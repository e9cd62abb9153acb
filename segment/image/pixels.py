"""An image as the package holds it: H×W×C numbers, which of them count, and their scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.io.raster import GeoTags


class Scale(NamedTuple):
    """How raw values become features: `(value - low) / span`."""

    depth: str  # "uint8", "integer" or "float": the kind of data that the scale was made for
    low: float
    span: float

    @property
    def is_nominal(self) -> bool:
        """Whether this is one of a picture's two usual ranges: bytes, or 0..1."""
        return self.depth == "uint8" or self[1:] == (0, 1)

    @classmethod
    def of(cls, depth: str, lowest: float, highest: float) -> "Scale":
        if lowest < 0:
            return cls(depth, lowest, highest - lowest or 1.0)
        if depth == "float" and highest <= 1:
            return cls(depth, 0.0, 1.0)
        return cls(
            depth, 0.0, float(2 ** min(max(8, int(np.ceil(highest)).bit_length()), 1023) - 1)
        )


@dataclass(frozen=True, eq=False)
class Pixels:
    values: Array  # (H, W, C), in C order and of a type that kernels take
    depth: str
    included: Mask | None = None  # (H, W), or None if every pixel is
    alpha: Array | None = None  # (H, W) uint8
    geotags: GeoTags = ()

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def n_channels(self) -> int:
        return int(self.values.shape[2])

    @cached_property
    def count(self) -> int:
        whole = self.shape[0] * self.shape[1]
        return whole if self.included is None else int(np.count_nonzero(self.included))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest included values; for bytes, those of the type."""
        if self.depth == "uint8":
            return 0.0, 255.0
        lowest, highest = np.inf, -np.inf
        for rows in self._strips():
            strip = self.values[rows].reshape(-1, self.n_channels)
            if self.included is not None:
                strip = strip.compress(self.included[rows].ravel(), axis=0)
            if strip.size:
                lowest, highest = min(lowest, strip.min()), max(highest, strip.max())
        return float(lowest), float(highest)

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.depth, *self.extremes)

    @cached_property
    def as_bytes(self) -> Array | None:
        """The 8-bit picture that these values are a scaled copy of, if they are one."""
        if self.scale.low != 0 or self.scale.span not in (1, 255, 65535):
            return None
        factor = 255 / self.scale.span
        rounding = 2 * np.finfo(np.result_type(self.values, np.float32)).eps
        narrow = np.empty(self.values.shape, np.uint8)
        for rows in self._strips():
            strip = self.values[rows]
            if self.included is not None:
                strip = np.where(self.included[rows, :, None], strip, 0)
            if strip.dtype == np.uint16 and factor != 1:
                narrow[rows] = high = strip >> 8
                is_exact = np.array_equal(high * 257, strip)
            else:
                scaled = strip * factor
                narrow[rows] = whole = np.rint(scaled)
                is_exact = bool((np.abs(scaled - whole) <= rounding * whole).all())
            if not is_exact:
                return None
        return narrow

    def _strips(self) -> Iterator[slice]:
        """Runs of rows that are small enough to stay in the cache."""
        step = max(1, (1 << 16) // self.values[0].size)
        return (slice(top, top + step) for top in range(0, len(self.values), step))

    def every(self, step: int) -> "Pixels":
        """Every `step`-th pixel of every `step`-th row."""
        included = None if self.included is None else self.included[::step, ::step].copy()
        return Pixels(np.ascontiguousarray(self.values[::step, ::step]), self.depth, included)
