"""The geometry of an image: its axes, the size of its pixels, and where it lies in a larger one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, TypeAlias

import numpy as np

from segment.arrays import Array, Floats
from segment.io.ground import Ground
from segment.io.raster import Geometry
from segment.io.units import ratio, with_users_units
from segment.options import PixelOptions

View: TypeAlias = tuple[slice, ...]
"""A part of a grid: a slice for each of its axes."""

_NEAR_SLICES = 3  # Slices at most this many pixel widths apart are neighbours.


@dataclass(frozen=True)
class Grid:
    """The shape, axes and spacing of an image or of a part of one.

    Tuples here are in array order. Coordinates, wherever they are listed, run x, y, z.
    """

    shape: tuple[int, ...]
    axes: str  # "yx", "zyx", "tyx" or "tzyx"
    spacing: tuple[float, ...]  # 1 along t
    origin: tuple[float, ...]  # The index, in the whole image, of this grid's first pixel
    longest_side: float  # Of the whole image, in the units of `spacing`
    unit: str | None = None  # None if the spacing is unknown, and "" if only its unit is
    is_deep: bool = False  # Whether the whole has slices that are near enough to be neighbours
    cosines: tuple[float, float, float] = (0, 0, 0)  # Between x and y, x and z, and y and z
    ground: Ground | None = None  # Of a whole map, whose pixels differ in size

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        axes: str | None = None,
        spacing: Sequence[float] | None = None,
        unit: str | None = None,
    ) -> Self:
        """Return the grid of a whole image. `spacing` has an item for each axis but time."""
        axes = axes or "tzyx"[-len(shape) :]
        n_times = axes.count("t")
        lengths = (1.0,) * n_times + tuple(spacing or (1.0,) * (len(axes) - n_times))
        longest = max(map(math.prod, zip(shape[n_times:], lengths[n_times:], strict=True)))
        unit = (unit or "") if spacing else None
        is_deep = "z" in axes and shape[-3] > 1 and lengths[-3] <= _NEAR_SLICES * max(lengths[-2:])
        return cls(tuple(shape), axes, lengths, (0,) * len(axes), longest, unit, is_deep)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_stack(self) -> bool:
        return len(self.axes) > 2

    @property
    def coordinates(self) -> str:
        return "xyz" if "z" in self.axes else "xy"

    @property
    def depth(self) -> int:
        return self.shape[-3] if "z" in self.axes else 1

    @property
    def planes(self) -> tuple[int, int, int]:
        """The shape as kernels see it: the number of 2D planes, their height and their width."""
        return math.prod(self.shape[:-2]), self.shape[-2], self.shape[-1]

    @property
    def pixel_size(self) -> float:
        """The area of a pixel, or the volume of a voxel. In a map, that of the middle one."""
        return math.prod(self.basis.diagonal().tolist())

    @property
    def basis(self) -> Floats:
        """The upper triangular matrix whose columns are a step along x, y and any z."""
        n, (xy, xz, yz) = len(self.coordinates), self.cosines
        products = np.array([[1, xy, xz], [xy, 1, yz], [xz, yz, 1]], float)[:n, :n]
        return np.asarray(np.linalg.cholesky(products).T * self.spacing[::-1][:n])

    def bases(self, positions: Floats) -> Floats:
        """Return the (n, d, d) `basis` at each of the (n, d) positions, which varies over a map."""
        bases = np.tile(self.basis, (len(positions), 1, 1))
        if self.ground:
            local = self.ground.bases(positions[:, 0], positions[:, 1]) * self._per_metre
            is_on_earth = local[:, 1, 1] > 0
            bases[is_on_earth, :2, :2] = local[is_on_earth]
        return bases

    def areas(self, labels: Array, counts: Array) -> Floats:
        """Return the area of each id from 1, summed over the planes of `labels`.

        `counts` are the ids' numbers of pixels, which is all that it takes except on a map.
        """
        if self.ground:
            return self.ground.areas(labels, len(counts)) * self._per_metre**2
        return np.asarray(counts * self.basis.diagonal()[:2].prod())

    def sizes(self, labels: Array, counts: Array) -> Floats:
        """Return the `areas`, or the volumes if there is a z axis."""
        return np.asarray(self.areas(labels, counts) * self.basis.diagonal()[2:].prod())

    @property
    def _per_metre(self) -> float:
        return ratio("m", self.unit) or math.nan

    @property
    def middle(self) -> tuple[int, ...]:
        """The t and z index of the plane that pictures show. It is empty for a 2D image."""
        return tuple(length // 2 for length in self.shape[:-2])

    def offsets(self, coordinates: str) -> list[float]:
        """Return what to add to each of a pixel's `coordinates` for its position in the whole."""
        return [float(self.origin[self.axes.index(letter)]) for letter in coordinates]

    def pixels_per_side(self, coordinates: str) -> list[float]:
        """Return the length of the image's longest side, in pixels along each coordinate."""
        return [self.longest_side / self.spacing[self.axes.index(letter)] for letter in coordinates]

    def locate(self, indices: Array, coordinates: str) -> Array:
        """Return the (n, coordinates) positions of the pixels at these (n,) flat indices."""
        along = np.stack(np.unravel_index(indices, self.shape), axis=1)
        return along[:, [self.axes.index(letter) for letter in coordinates]]

    def view(self, step: int = 1, plane: Sequence[int] = ()) -> View:
        """Return the view of every `step`-th row and column, in one `plane` or else in all."""
        outer_axes = [slice(index, index + 1) for index in plane] or [slice(None)] * len(
            self.middle
        )
        return *outer_axes, slice(None, None, step), slice(None, None, step)

    def sliced(self, view: View) -> Self:
        """Return the grid of a part, whose pixels keep their positions in the whole."""
        parts = [range(length)[part] for length, part in zip(self.shape, view, strict=True)]
        return replace(
            self,
            shape=tuple(map(len, parts)),
            ground=self.ground if tuple(map(len, parts[-2:])) == self.shape[-2:] else None,
            spacing=tuple(a * part.step for a, part in zip(self.spacing, parts, strict=True)),
            origin=tuple(
                (a + part.start) / part.step for a, part in zip(self.origin, parts, strict=True)
            ),
        )

    def around(self, view: View, halo: Sequence[int]) -> tuple[View, View]:
        """Return `view` extended by a halo along each axis, and where `view` lies within that."""
        outer, inner = [], []
        for length, part, extra in zip(self.shape, view, halo, strict=True):
            start, stop, step = part.indices(length)
            first = max(start - extra, 0)
            outer.append(slice(first, min(stop + extra, length)))
            inner.append(slice(start - first, stop - first, step))
        return tuple(outer), tuple(inner)

    def tiles(self, sides: Sequence[int]) -> list[View]:
        """Return nearly equal tiles that cover the grid, at most `sides` long along each axis."""
        cuts = []
        for length, side in zip(self.shape, sides, strict=True):
            count = -(-length // side)
            cuts.append(
                [slice(n * length // count, (n + 1) * length // count) for n in range(count)]
            )
        return list(product(*cuts))

    def middle_part(self, most: int) -> View:
        """Return a central view of at most `most` pixels, with as much of each plane as fits."""
        side = math.isqrt(most)
        lengths, room = [], most
        for axis, length in reversed(list(zip(self.axes, self.shape, strict=True))):
            widest = max(side, room // self.shape[-2]) if axis == "x" else room
            lengths.append(max(1, min(length, widest)))
            room //= lengths[-1]
        pairs = zip(self.shape, reversed(lengths), strict=True)
        return tuple(slice((whole - part) // 2, (whole + part) // 2) for whole, part in pairs)

    def step_for(self, longest_side: int | None) -> int:
        """Return the smallest step at which a plane fits within `longest_side` pixels."""
        return -(-max(self.shape[-2:]) // longest_side) if longest_side else 1

    def at_each_time(self, function: Callable[..., Array], *arrays: Array) -> Array:
        """Return `function(*arrays)`, applied to each time point separately and then stacked."""
        if "t" not in self.axes:
            return function(*arrays)
        return np.stack([function(*parts) for parts in zip(*arrays, strict=True)])

    def __str__(self) -> str:
        return "×".join(f"{length:,}" for length in reversed(self.shape))


def calibrated(
    geometry: Geometry, shape: Sequence[int], options: PixelOptions
) -> tuple[Geometry, Grid]:
    """Return a file's geometry with the user's spacing and unit applied, and its grid."""
    geometry = with_users_units(geometry, options)
    grid = Grid.of(shape, geometry.axes, geometry.spacing, geometry.unit)
    return geometry, replace(grid, cosines=geometry.cosines, ground=geometry.ground)
