"""The one place where pixels become features, whether they come in tiles or in a list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cluster.blocks import Blocks, pack, points_of, row_blocks, unpack
from segment.cluster.samples import Samples
from segment.cluster.tiling import Tiling
from segment.errors import InputError
from segment.features.color import Color
from segment.features.picking import picked_features
from segment.features.position import Position
from segment.features.preparing import Preparation
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import BYTES, WHITES, ValueRange
from segment.options import DEFAULT_POSITION_WEIGHT, ImageOptions

SHARES = Grid.of((1, 1, 1))
"""The grid of positions that are given as shares of the longest side."""


class FeatureGroup(Protocol):
    """Some neighbouring columns of the features. A model stores each group's fields."""

    def __len__(self) -> int: ...

    def units(self, grid: Grid) -> tuple[list[float], list[float]]:
        """The offset and the divisor of each column: a feature is (raw − offset) / divisor."""


@dataclass(frozen=True)
class FeatureSpace:
    """All that it takes to turn pixels into the same features again."""

    color: Color
    position: Position
    deviations: tuple[float, ...]  # What standardizing divides each feature by
    preparation: Preparation = Preparation()

    @classmethod
    def choose(
        cls,
        options: ImageOptions,
        n_channels: int,
        value_range: ValueRange,
        bands: tuple[int, ...] | None,
        coordinates: str,
        preparation: Preparation,
    ) -> Self:
        """The features that the options pick of an image with these bands and coordinates."""
        if options.color_space == "lab" and n_channels not in (1, 3):
            raise InputError(f"Lab needs a colour or grey image, and this has {n_channels} bands")
        channels, coordinates = picked_features(options, n_channels, coordinates)
        if not (channels or coordinates):
            raise InputError("a grey image has no a or b; pick l")
        weight = options.position_weight
        return cls(
            Color(n_channels, options.color_space, channels, value_range, bands),
            Position(coordinates, DEFAULT_POSITION_WEIGHT if weight is None else float(weight)),
            (1.0,) * (len(channels) + len(preparation.texture or ()) + len(coordinates)),
            preparation,
        )

    @property
    def groups(self) -> tuple[FeatureGroup, ...]:
        """In the order of the columns. Position is last, because blocks do not store it."""
        texture = self.preparation.texture
        return (self.color, texture, self.position) if texture else (self.color, self.position)

    @property
    def of_color(self) -> Self:
        """The colour features alone, of pixels that need no preparation."""
        deviations = self.deviations[: len(self.color)]
        return type(self)(self.color, Position("", 0.0), deviations)

    def units(self, grid: Grid) -> tuple[Floats, Floats]:
        offsets, divisors = [], []
        for group in filter(len, self.groups):
            offset, divisor = group.units(grid)
            offsets += offset
            divisors += divisor
        return np.array(offsets), np.multiply(divisors, self.deviations)

    def standardized(self, samples: Samples) -> Self:
        """Divide channels by their deviations, and positions by that of an average channel."""
        of_channels = samples.deviations()[: len(self.color)]
        typical = 1.0
        if (of_channels != 1).any():
            typical = float(np.sqrt(samples.moments.variance[: len(self.color)].mean()))
        return replace(self, deviations=(*of_channels.tolist(), *[typical] * len(self.position)))

    def adapted_to(self, image: Image) -> Self:
        if "z" in self.position.coordinates and "z" not in image.grid.axes:
            raise InputError("the model was fitted on position in a volume, and this image is flat")
        color = self.color.adapted_to(image)
        return self if color is self.color else replace(self, color=color)

    def prepared(self, pixels: Pixels, threads: int) -> Pixels:
        """The pixels that the methods below take."""
        return self.preparation.prepared(pixels, self.color.range, threads)

    def compact(self, pixels: Pixels) -> tuple[Array, Self]:
        """The values as bytes if that is all they are, which is faster; and the space for them."""
        _, low, white = self.color.range
        is_picture = low == 0 and white in WHITES.get(pixels.storage, ())
        if not is_picture or (levels := pixels.as_bytes(white)) is None:
            return pixels.values, self
        return levels, replace(self, color=replace(self.color, range=BYTES))

    def tiled(self, values: Array, tiling: Tiling) -> Blocks:
        """The features of an image's `values`, whose positions follow from the tiling."""
        stored = self.color.blocks(partial(tiling.cut, values), tiling.threads)
        return tiling.blocks(stored, self.position.coordinates, *self.units(tiling.grid))

    def listed(
        self,
        values: Array,
        positions: Array | None = None,
        grid: Grid = SHARES,
        weights: Floats | None = None,
        threads: int = 1,
    ) -> Blocks:
        """The features of (n, C) `values`, at (n, coordinates) `positions` on `grid`."""
        stored = self.color.blocks(partial(pack, values, threads=threads), threads)
        if positions is not None and self.position:
            packed = pack(positions.astype(np.float64, copy=False), range(len(self.position)))
            stored = np.concatenate([stored, packed], axis=1)
        return row_blocks(stored, len(values), *self.units(grid), weights)

    def features(
        self, values: Array, positions: Sequence[Array], grid: Grid, included: Mask | None
    ) -> Array:
        """(features, *shape) float32 of (*shape, C) `values`, and 0 at excluded pixels.

        `positions` has an array for each coordinate, which broadcasts to that shape.
        """
        shape, rows = values.shape[:-1], values.reshape(-1, values.shape[-1])
        if self.color.is_lab:
            stored = unpack(self.color.blocks(partial(pack, rows), 1), len(rows))
            colors = list(stored.reshape(len(stored), *shape))
        else:
            colors = [values[..., channel] for channel in self.color.channels]
        patterns = np.moveaxis(values[..., self.color.n_channels :], -1, 0)  # Only cells have any.
        columns = *colors, *patterns, *positions
        features = np.empty((len(columns), *shape), np.float32)
        for feature, raw, offset, divisor in zip(features, columns, *self.units(grid), strict=True):
            real = np.promote_types(raw.dtype, np.float32).type
            with np.errstate(over="ignore", invalid="ignore"):  # Excluded pixels may hold anything.
                np.multiply(raw - real(offset), real(1 / divisor), out=feature)
        if included is not None and not included.all():
            np.copyto(features, 0, where=~included)
        return features

    def planes(self, pixels: Pixels) -> Array:
        """The features of every pixel, as (features, *shape) float32."""
        grid, indices = pixels.grid, np.indices(pixels.grid.shape, sparse=True)
        positions = [indices[grid.axes.index(letter)] for letter in self.position.coordinates]
        return self.features(pixels.values, positions, grid, pixels.included)

    def points(self, values: Array, positions: Array, grid: Grid) -> Floats:
        """The features of a few pixels, a row each."""
        return points_of(self.listed(values, positions, grid), np.arange(len(values)))

    def values_at(self, centers: Floats, elsewhere: Floats) -> Floats:
        """The pixel values that `centers` stand for. Channels not picked are as in `elsewhere`."""
        offset, divisor = (unit[: len(self.color)] for unit in self.units(SHARES))
        return self.color.values_of(centers[:, : len(self.color)] * divisor + offset, elsewhere)
