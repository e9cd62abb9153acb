"""The geometry of an image: its axes, the size of its pixels, and where it lies in a larger one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, TypeAlias

import numpy as np

from segment.arrays import Array
from segment.errors import InputError
from segment.io.raster import Geometry
from segment.io.units import ratio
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
        """The area of a pixel, or the volume of a voxel."""
        return math.prod(self.spacing)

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
    if options.spacing is not None or options.z_spacing or options.unit:
        spacing = _spacing(geometry, options)
        geometry = geometry._replace(spacing=spacing, unit=options.unit or geometry.unit)
    return geometry, Grid.of(shape, geometry.axes, geometry.spacing, geometry.unit)


def _spacing(geometry: Geometry, options: PixelOptions) -> tuple[float, ...]:
    """Return the spacing along each axis but time: the user's, or else the file's, or else 1."""
    axes = geometry.axes.removeprefix("t")
    if stated := options.pixel_lengths:
        if len(stated) not in (1, len(axes), len(geometry.axes)):
            raise InputError(
                f"spacing has {len(stated)} numbers, but the axes are {', '.join(axes)}"
            )
        lengths = (stated * len(axes))[-len(axes) :]
    elif geometry.spacing:
        lengths = tuple(
            length * _factor(geometry.unit, options.unit) for length in geometry.spacing
        )
    elif options.unit:
        raise InputError("the image does not give the size of a pixel, so a unit needs a spacing")
    else:
        lengths = (1.0,) * len(axes)
    return (options.z_spacing, *lengths[1:]) if options.z_spacing and "z" in axes else lengths


def _factor(own: str | None, wanted: str | None) -> float:
    """Return the factor that converts lengths from the unit `own` to the unit `wanted`."""
    factor = ratio(own, wanted) if own and wanted else 1.0
    if factor is None:
        raise InputError(f"cannot convert {own} to {wanted}; give the spacing in {wanted} too")
    return factor
