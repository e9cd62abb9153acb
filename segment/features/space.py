"""The feature space: the one place where pixels become features, in tiles or in a list."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cluster.blocks import Blocks, pack, points_of, row_blocks, unpack
from segment.cluster.samples import Samples
from segment.cluster.tiling import Tiling
from segment.errors import InputError
from segment.features.groups import FeatureGroup, FeatureGroups, stacked
from segment.features.pixelwise import Color, Position
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import BYTES, WHITES, ValueRange
from segment.options import ImageOptions

SHARES = Grid.of((1, 1, 1))
"""The grid of positions that are given as fractions of the image's longest side."""


@dataclass(frozen=True)
class FeatureSpace:
    """All that it takes to turn pixels into the same features again.

    The columns are the colour, the groups' channels, and the position. Methods that take pixels
    or values take those of the `prepared` image.
    """

    color: Color
    position: Position  # Last, because blocks do not store it
    deviations: tuple[float, ...]  # What standardizing divides each feature by
    groups: FeatureGroups = FeatureGroups()

    @classmethod
    def choose(
        cls,
        options: ImageOptions,
        n_channels: int,
        value_range: ValueRange,
        bands: tuple[int, ...] | None,
        coordinates: str,
        groups: FeatureGroups,
    ) -> Self:
        """Return the features that the options pick of an image with these bands and axes."""
        color = Color.choose(options, n_channels, value_range, bands, coordinates)
        position = Position.choose(options, n_channels, coordinates)
        if not (color or position):
            raise InputError("a grey image has no a or b; pick l")
        if any(group.replaces_color for group in groups):
            color = replace(color, channels=())
        n_features = len(color) + groups.n_channels + len(position)
        return cls(color, position, (1.0,) * n_features, groups)

    @property
    def stride(self) -> int:
        """The side, in the image's pixels, of the cell that one sample stands for."""
        return self.groups.stride

    @property
    def n_prepared_channels(self) -> int:
        return self.color.n_channels + self.groups.n_channels

    @property
    def is_color_alone(self) -> bool:
        """Whether a pixel's features follow from its own values."""
        return not (self.position or self.groups.n_channels)

    @property
    def clusters_every_channel(self) -> bool:
        """Whether the features start with all the `compact` channels, unconverted."""
        return self.color.is_plain or (not self.color and self.groups.n_channels > 0)

    @property
    def of_color(self) -> Self:
        """The space of the colour features alone."""
        deviations = self.deviations[: len(self.color)]
        return type(self)(self.color, Position("", 0.0), deviations)

    def units(self, grid: Grid) -> tuple[Floats, Floats]:
        """Return the (d,) offsets and divisors. A feature is (raw − offset) / divisor."""
        offsets, divisors = _joined_units([self.color, *self.groups, self.position], grid)
        return offsets, divisors * self.deviations

    @property
    def channel_units(self) -> tuple[Floats, Floats]:
        """The offset and the divisor that bring each prepared channel to about 0..1."""
        (_, low, span), count = self.color.range, self.color.n_channels
        offsets, divisors = _joined_units(self.groups, SHARES)
        return np.append([low] * count, offsets), np.append([span] * count, divisors)

    def standardized(self, samples: Samples) -> Self:
        """Return the space in which each channel of the samples has unit variance.

        Positions are divided by the deviation of an average channel, so they keep their weight.
        """
        n_channels = len(self.deviations) - len(self.position)
        of_channels, typical = samples.deviations()[:n_channels], 1.0
        if (of_channels != 1).any():
            typical = float(np.sqrt(samples.moments.variance[:n_channels].mean()))
        return replace(self, deviations=(*of_channels.tolist(), *[typical] * len(self.position)))

    def adapted_to(self, image: Image) -> Self:
        """Return the same features for another image, which may be stored in another range."""
        if "z" in self.position.coordinates and "z" not in image.grid.axes:
            raise InputError("the model was fitted on position in a volume, and this image is flat")
        color = self.color.adapted_to(image)
        groups = self.groups.adapted_to(image, color.range)
        is_same = color is self.color and groups is self.groups
        return self if is_same else replace(self, color=color, groups=groups)

    def prepared(self, pixels: Pixels, threads: int) -> Pixels:
        """Return the image as the groups correct it, with their channels after its own."""
        return self.groups.prepared(pixels, self.color.range, threads)

    def compact(self, pixels: Pixels) -> tuple[Array, Self]:
        """Return the values in the least memory that gives the same features, and their space.

        An 8-bit picture in a wider type becomes bytes. If only groups are clustered, the image's
        own channels are left out.
        """
        if self.groups.n_channels:
            if self.color:
                return pixels.values, self
            added = stacked([pixels.values[..., self.color.n_channels :]])
            return added, replace(self, color=replace(self.color, n_channels=0))
        _, low, white = self.color.range
        is_picture = low == 0 and white in WHITES.get(pixels.storage, ())
        if not is_picture or (levels := pixels.as_bytes(white)) is None:
            return pixels.values, self
        return levels, replace(self, color=replace(self.color, range=BYTES))

    def tiled(self, values: Array, tiling: Tiling) -> Blocks:
        """Return the features of an image's (*shape, C) `values`, in the blocks of a tiling."""
        stored = self._stored(partial(tiling.cut, values), tiling.threads)
        return tiling.blocks(stored, self.position.coordinates, *self.units(tiling.grid))

    def listed(
        self,
        values: Array,
        positions: Array | None = None,
        grid: Grid = SHARES,
        weights: Floats | None = None,
        threads: int = 1,
    ) -> Blocks:
        """Return as blocks the features of (n, C) `values`, at (n, coordinates) `positions`."""
        stored = self._stored(partial(pack, values, threads=threads), threads)
        if positions is not None and self.position:
            packed = pack(positions.astype(np.float64, copy=False), range(len(self.position)))
            stored = np.concatenate([stored, packed], axis=1)
        return row_blocks(stored, len(values), *self.units(grid), weights)

    def features(
        self, values: Array, positions: Sequence[Array], grid: Grid, included: Mask | None
    ) -> Array:
        """Return the (d, *shape) float32 features of (*shape, C) `values`; 0 where excluded.

        `positions` has an array for each coordinate, which broadcasts to that shape.
        """
        shape, rows = values.shape[:-1], values.reshape(-1, values.shape[-1])
        if self.color.is_lab:
            stored = unpack(self.color.blocks(partial(pack, rows), 1), len(rows))
            colors = list(stored.reshape(len(stored), *shape))
        else:
            colors = [values[..., channel] for channel in self.color.channels]
        added = np.moveaxis(values[..., self.color.n_channels :], -1, 0)
        columns = *colors, *added, *positions
        features = np.empty((len(columns), *shape), np.float32)
        for feature, raw, offset, divisor in zip(features, columns, *self.units(grid), strict=True):
            real = np.promote_types(raw.dtype, np.float32).type
            with np.errstate(over="ignore", invalid="ignore"):  # Excluded pixels may hold anything.
                np.multiply(raw - real(offset), real(1 / divisor), out=feature)
        if included is not None and not included.all():
            np.copyto(features, 0, where=~included)
        return features

    def planes(self, pixels: Pixels) -> Array:
        """Return the (d, *shape) float32 features of every pixel."""
        grid, indices = pixels.grid, np.indices(pixels.grid.shape, sparse=True)
        positions = [indices[grid.axes.index(letter)] for letter in self.position.coordinates]
        return self.features(pixels.values, positions, grid, pixels.included)

    def points(self, values: Array, positions: Array, grid: Grid) -> Floats:
        """Return the (n, d) features of (n, C) `values`, at (n, coordinates) `positions`."""
        return points_of(self.listed(values, positions, grid), np.arange(len(values)))

    def values_at(self, centers: Floats, elsewhere: Floats) -> Floats:
        """Return the (k, C) image values of `centers`, with `elsewhere`'s unclustered channels."""
        offset, divisor = (unit[: len(self.color)] for unit in self.units(SHARES))
        return self.color.values_of(centers[:, : len(self.color)] * divisor + offset, elsewhere)

    def _stored(self, cut: Callable[[Sequence[int]], Array], threads: int) -> Array:
        """Return the (blocks, columns, 64) raw values of all the features but position."""
        added = range(self.color.n_channels, self.n_prepared_channels)
        if not added:
            return self.color.blocks(cut, threads)
        if self.color.is_lab and self.color:
            return np.concatenate([self.color.blocks(cut, threads), cut(added)], axis=1)
        return cut([*self.color.channels, *added])


def _joined_units(
    parts: Iterable[Color | FeatureGroup | Position], grid: Grid
) -> tuple[Floats, Floats]:
    offsets, divisors = [], []
    for part in parts:
        offset, divisor = part.units(grid)
        offsets += offset
        divisors += divisor
    return np.array(offsets), np.array(divisors)
