"""What finding takes from a small copy of each image: any dish, and how a time series fades."""

import math
from dataclasses import replace
from typing import NamedTuple, Self, cast
from weakref import WeakKeyDictionary

import numpy as np

from segment.arrays import Array, Floats
from segment.filters.block_mean import block_mean
from segment.filters.channels import weighted_sum
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.measure.dish import Dish, find_dish
from segment.notices import report_progress

_SIDE = 200  # The shorter side of the small copy is between this and twice as much.
_PEAK_SHARE = 0.001  # The pixels of a plane that stand for its objects' contrast
_MOST_EXAMPLES, _EXAMPLE_PIXELS = 7, 1 << 22
_PIXELS_AT_ONCE = 1 << 24
_surveys: WeakKeyDictionary[Image, dict[object, "Survey"]] = WeakKeyDictionary()


class Survey(NamedTuple):
    """It is made anew for each image, so it is no part of a model."""

    dish: Dish | None = None  # In the pixels of the whole image
    # (2, times): how dark and how bright the objects are, as shares of the most that they ever are
    contrasts: Floats | None = None

    @classmethod
    def of(cls, image: Image, value_range: ValueRange, channels: tuple[int, ...] | None) -> Self:
        """Return the survey of an image in memory or in chunks. It takes a pass, so it is kept."""
        known = _surveys.setdefault(image, {})
        if (value_range, channels) not in known:
            known[value_range, channels] = cls._measured(image, value_range, channels)
        return cast(Self, known[value_range, channels])

    @classmethod
    def _measured(
        cls, image: Image, value_range: ValueRange, channels: tuple[int, ...] | None
    ) -> Self:
        """Return the survey. It reads one slice of a volume, and a few time points at once."""
        grid = image.grid
        factor = max(1, min(grid.shape[-2:]) // _SIDE)
        step = -(-factor // 4)  # Means of a few pixels are enough against aliasing.
        view = list(grid.view(step))
        if "z" in grid.axes:
            view[-3] = slice(grid.depth // 2, grid.depth // 2 + 1)

        def small_copy(start: int, stop: int) -> Array:
            part = (slice(start, stop), *view[1:]) if "t" in grid.axes else tuple(view)
            small = brightness(image.sliced(part), value_range, channels, 1)
            return block_mean(small, factor // step) if factor > step else small

        n_times = grid.shape[0] if "t" in grid.axes else 1
        dish = find_dish(small_copy(n_times // 2, n_times // 2 + 1)[0])
        survey = cls(dish and dish.scaled(factor // step * step))
        if "t" not in grid.axes:
            return survey
        at_once, parts = max(1, _PIXELS_AT_ONCE // math.prod(grid.shape[-2:])), []
        for start in range(0, n_times, at_once):
            small = small_copy(start, start + at_once)
            survey.blank_outside(small, factor // step * step, (0, 0))
            parts.append(_peak_contrasts(small))
            report_progress("surveying", start + len(small), n_times)
        contrasts = np.hstack(parts)
        return cls(survey.dish, contrasts / contrasts.max(axis=1, keepdims=True).clip(1e-30))

    def fading(self, word: str, grid: Grid) -> float:
        """Return the share of their contrast that objects have left at the first time of `grid`."""
        if self.contrasts is None:
            return 1.0
        return float(self.contrasts[int(word == "bright"), int(grid.origin[0])])

    def blank_outside(self, planes: Array, factor: int, origin: tuple[int, int]) -> None:
        """Put NaN outside the dish, in planes that were reduced by `factor` from `origin` on."""
        if self.dish:
            y, x = (
                (np.arange(length) + first // factor + 0.5) * factor
                for length, first in zip(planes.shape[1:], origin, strict=True)
            )
            np.copyto(planes, np.nan, where=~self.dish.contains(x, y))


def brightness(
    pixels: Pixels, value_range: ValueRange, channels: tuple[int, ...] | None, sign: int
) -> Array:
    """Return the (planes, h, w) mean of some channels on 0..1, times `sign`; NaN if excluded."""
    count = pixels.n_channels
    weights = np.bincount(channels if channels and count > 1 else range(count), minlength=count)
    origin, scale = np.full(count, value_range.low), sign / value_range.span / weights.sum()
    mean = weighted_sum(pixels.values, origin, weights * scale, pixels.included, np.nan)
    return mean.reshape(pixels.grid.planes)


def example_planes(
    pixels: Pixels, value_range: ValueRange, channels: tuple[int, ...] | None
) -> Pixels:
    """Return the planes to fit on: the slices with most contrast, from the time with the most."""
    grid = pixels.grid
    if not grid.is_stack:
        return pixels
    small = pixels.sliced(grid.view(grid.step_for(2 * _SIDE)))
    contrasts = _peak_contrasts(brightness(small, value_range, channels, 1)).max(axis=0)
    contrasts = contrasts.reshape(-1, grid.depth)
    time = int(contrasts.max(axis=1).argmax())
    count = min(_MOST_EXAMPLES, grid.depth, 1 + _EXAMPLE_PIXELS * grid.planes[0] // grid.size)
    runs = np.array_split(np.arange(grid.depth), count)
    chosen = [time * grid.depth + run[contrasts[time, run].argmax()] for run in runs]
    shape, planes = (count, *grid.shape[-2:]), pixels.values.reshape(*grid.planes, -1)
    values = planes[chosen]
    if grid.is_deep and pixels.included is None:  # The search blurs across the slices too.
        first, last = time * grid.depth, (time + 1) * grid.depth - 1
        near = np.clip(np.add.outer([-1, 0, 1], chosen), first, last)
        values = planes[near].mean(axis=0, dtype=np.promote_types(planes.dtype, np.float32))
    return replace(
        pixels,
        values=values,
        grid=replace(Grid.of(shape), origin=(0, *grid.origin[-2:])),
        included=None if pixels.included is None else pixels.included.reshape(grid.planes)[chosen],
        alpha=None,
    )


def _peak_contrasts(planes: Array) -> Floats:
    """Return (2, planes): how far each one's darkest and brightest parts are from its median."""
    contrasts = np.zeros((2, len(planes)))
    for number, plane in enumerate(planes):
        values = np.sort(plane[~np.isnan(plane)])
        if len(values):
            rank, median = int(_PEAK_SHARE * len(values)), values[len(values) // 2]
            contrasts[:, number] = median - values[rank], values[-1 - rank] - median
    return contrasts
