"""Evening out the lighting: the ground is brought to one level, and its things along with it."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from segment.arrays import Array
from segment.features.granulometry import RADIUS, describe_foreground
from segment.features.groups import FeatureGroup, halo_in_plane
from segment.features.illumination import CellPlane, Tone
from segment.features.pixelwise import Color
from segment.features.tone import shades_and_hues, tone_of
from segment.filters.blur import box_blur
from segment.filters.morphology import OverhangingSquare
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.options import ImageOptions, thread_count
from segment.threads import for_each

_MAX_CELL, _MAX_RADIUS = 1 << 16, 40
_MAX_NUMBER = 100.0
_SMALL = 1 << 18  # In pixels. A larger image has no need of a window of under 27.
_JUDGED_PLANES = 3
_JUDGED_CELLS = 1 << 19
_JUDGED_VALUES = 1 << 23
_ROOM = 1.1  # By which the window is wider than the one that just removed the things


@dataclass(frozen=True)
class Lighting(FeatureGroup):
    """How to flatten. The tuples have an item for each channel, in shares of the range."""

    option = "flatten"
    file_version = 2

    cell: int  # The side of a cell, in pixels
    radius: int  # Of the window, in cells
    mixed: bool  # Whether things stand out both ways
    darker: tuple[bool, ...]  # Whether most things are darker than the ground
    levels: tuple[float, ...]  # These are the fields of `Tone`.
    slopes: tuple[float, ...]
    grain_starts: tuple[float, ...]
    grain_ends: tuple[float, ...]

    def __post_init__(self) -> None:
        sizes = (self.cell, _MAX_CELL), (self.radius, _MAX_RADIUS)
        if not all(type(size) is int and 1 <= size <= most for size, most in sizes):
            raise ValueError("bad size of flattening")
        if not self.darker or not all(type(flag) is bool for flag in (self.mixed, *self.darker)):
            raise ValueError("bad polarity of flattening")
        for numbers in self._tone:
            is_tame = all(abs(number) <= _MAX_NUMBER for number in numbers)
            if len(numbers) != len(self.darker) or not is_tame:
                raise ValueError("bad levels of flattening")

    @classmethod
    def fit(cls, options: ImageOptions, pixels: Pixels, grid: Grid, color: Color) -> Self:
        return cls.of(pixels, thread_count(options.threads), color.range)

    @classmethod
    def of(cls, pixels: Pixels, threads: int, value_range: ValueRange | None = None) -> Self:
        """ICL an image. `value_range` is the one that it will be flattened in, if not its own."""
        value_range, planes = value_range or pixels.range, _judged_planes(pixels)

        def cut(side: int) -> list[CellPlane]:
            return [CellPlane.of(pixels, plane, side, value_range) for plane in planes]

        def means_of(side: int) -> Array:
            return np.stack([cells.means(threads) for cells in cut(side)], axis=1)

        finest = _finest_cell(pixels, len(planes))
        means = means_of(finest)
        weights, shades, hues = shades_and_hues(means)
        things = describe_foreground(shades, hues)
        cell, radius = _window(things.octave, finest)
        darker = tuple(bool(weight >= 0) == things.are_darker for weight in weights)

        means = means if cell == finest else means_of(cell)
        ground = _ground(means, radius, darker, things.are_mixed, threads)
        tone = tone_of(cut(cell), means, ground, np.abs(weights), darker, radius)
        return cls(cell, radius, things.are_mixed, darker, *tone)

    def halo(self, grid: Grid) -> tuple[int, ...]:
        n_slides = 4 if self.mixed else 2
        width = self.cell * (n_slides * self.radius + _blur_radius(self.radius) + 2)
        return halo_in_plane(grid, width)

    def correct(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        lighting, n_planes = self._for_channels(pixels.n_channels), pixels.grid.planes[0]
        values = np.empty_like(pixels.values)
        planes = values.reshape(*pixels.grid.planes[:2], -1)
        threads_each = max(1, threads // n_planes)

        def flatten(plane: int) -> None:
            cells = CellPlane.of(pixels, plane, self.cell, value_range)
            means = cells.means(threads_each)[:, None]
            ground = _ground(means, self.radius, lighting.darker, self.mixed, threads_each)
            cells.relight(ground[:, 0], lighting._tone, planes[plane], threads_each)

        for_each(flatten, range(n_planes), threads)
        return replace(pixels, values=values)

    @property
    def _tone(self) -> Tone:
        return Tone(self.levels, self.slopes, self.grain_starts, self.grain_ends)

    def _for_channels(self, count: int) -> Self:
        """Grey and colour images can share a fit, and then every channel gets the average."""
        if count == len(self.darker):
            return self
        averages = ((sum(numbers) / len(numbers),) * count for numbers in self._tone)
        darker = (2 * sum(self.darker) >= len(self.darker),) * count
        return type(self)(self.cell, self.radius, self.mixed, darker, *averages)


def _judged_planes(pixels: Pixels) -> list[int]:
    """A few planes, spread evenly over those that include any pixel."""
    planes = np.arange(pixels.grid.planes[0])
    if pixels.included is not None and pixels.count:
        planes = planes[pixels.included.reshape(len(planes), -1).any(axis=1)]
    count = min(_JUDGED_PLANES, len(planes))
    return [int(planes[(2 * n + 1) * len(planes) // (2 * count)]) for n in range(count)]


def _finest_cell(pixels: Pixels, n_planes: int) -> int:
    n_pixels = n_planes * math.prod(pixels.grid.shape[-2:])
    most = min(_JUDGED_CELLS, _JUDGED_VALUES / pixels.n_channels)
    return max(2 if n_pixels < _SMALL else 3, math.ceil(math.sqrt(n_pixels / most)))


def _window(octave: int, finest: int) -> tuple[int, int]:
    """The side of a cell, and the radius in cells.

    A wider window gets both larger cells, which are less noisy, and more, which fit closer.
    """
    width = (2 * RADIUS + 1) * finest * (_ROOM * 2**octave if octave else 1)
    cell = max(finest, round(math.sqrt(width / RADIUS)), math.ceil(width / (2 * _MAX_RADIUS)))
    return cell, int(width / cell / 2)


def _blur_radius(radius: int) -> int:
    return max(1, radius // 4)


def _ground(
    means: Array, radius: int, darker: tuple[bool, ...], mixed: bool, threads: int
) -> Array:
    """The smooth ground of each channel, with one more cell all around."""
    windows = OverhangingSquare(means[0], radius)
    *pile, height, width = means.shape
    ground = np.empty((*pile, height + 2, width + 2), np.float32)

    def estimate(channel: int) -> None:
        bare = windows.background(means[channel], darker[channel])
        bare = windows.background(bare, not darker[channel]) if mixed else bare
        ground[channel] = box_blur(bare, _blur_radius(radius), 1)

    for_each(estimate, range(len(means)), threads)
    return ground
