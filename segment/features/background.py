"""The feature group of `flatten`: a flat-field correction whose light is read from the image.

The background is a grey closing or opening, and each pixel becomes one common level plus its
top-hat (Meyer, 1979), which is divided by the light that falls there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from segment.arrays import Array
from segment.features.groups import FeatureGroup, halo_in_plane
from segment.features.illumination import DIMMEST, CellPlanes, Tone, contrast_slope
from segment.features.pixelwise import Color
from segment.features.tophat import background_of
from segment.features.window import RADIUS, background_level, choose_window
from segment.filters.blur import box_blur
from segment.filters.morphology import OverhangingSquare
from segment.filters.pca import principal_axes
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.options import ImageOptions, thread_count
from segment.threads import for_each

_MAX_CELL, MAX_RADIUS = 1 << 16, 40
_MAX_NUMBER = 100.0
_SMALL = 1 << 18  # In pixels. A larger image has no need of a window of under 27.
_JUDGED_PLANES, _JUDGED_CELLS, _JUDGED_VALUES = 3, 1 << 17, 1 << 23
_BATCH_VALUES = 1 << 19  # Small planes are filtered together, up to this many values.
_SAMPLED = 1 << 12
_CONTRARY = 0.2  # The share of the strongest channel's contrast that gives another its own polarity
_GRAINY = 0.35  # The share of the variance that grain has to hold to rival the objects
_SIGMAS_PER_MEDIAN = 1.4826  # A Gaussian's standard deviation, over its median deviation


@dataclass(frozen=True)
class Lighting(FeatureGroup):
    """How to flatten. The tuples have an item for each channel, in shares of the range."""

    option = "flatten"

    cell: int  # The side of a cell, in pixels
    radius: int  # Of the window, in cells. With 0, the image is left as it is.
    mixed: bool  # Whether objects stand out both ways
    darker: tuple[bool, ...]  # Whether most objects are darker than the background
    levels: tuple[float, ...]  # These are the fields of `Tone`.
    slopes: tuple[float, ...]
    grain_starts: tuple[float, ...]
    grain_ends: tuple[float, ...]
    follows_steps: bool = False  # Models of version 2 blur the background across a step.

    def __post_init__(self) -> None:
        sizes = (1, self.cell, _MAX_CELL), (0, self.radius, MAX_RADIUS)
        if not all(type(size) is int and least <= size <= most for least, size, most in sizes):
            raise ValueError("bad size of flattening")
        flags = self.mixed, self.follows_steps, *self.darker
        if not self.darker or not all(type(flag) is bool for flag in flags):
            raise ValueError("bad polarity of flattening")
        for numbers in self._tone:
            is_tame = all(abs(number) <= _MAX_NUMBER for number in numbers)
            if len(numbers) != len(self.darker) or not is_tame:
                raise ValueError("bad levels of flattening")

    @classmethod
    def fit(cls, options: ImageOptions, pixels: Pixels, grid: Grid, color: Color) -> Self:
        asked = [sign for sign, word in ((-1, "dark"), (1, "bright")) if word in options.find_words]
        return cls.of(pixels, thread_count(options.threads), color.range, asked or (-1, 1))

    @classmethod
    def of(
        cls,
        pixels: Pixels,
        threads: int,
        value_range: ValueRange | None = None,
        signs: Sequence[int] = (-1, 1),
    ) -> Self:
        """Return the correction of an image whose objects may be dark (-1) or bright (1).

        `value_range` is the one that it will be flattened in, if not its own.
        """
        value_range, planes = value_range or pixels.range, _judged_planes(pixels)

        finest = _finest_cell(pixels)
        cells = CellPlanes.of(pixels, planes, finest, value_range)
        means = cells.means(threads)
        weights = _contrast_weights(means)
        is_contrary = weights < -_CONTRARY * weights.max()
        signal = np.einsum("pcyx,c->pyx", means, weights)
        window = choose_window(signal, signs, is_light=not is_contrary.any())
        zeros = (0.0,) * pixels.n_channels
        if window is None:
            return cls(1, 0, False, (True,) * len(zeros), zeros, zeros, zeros, zeros, True)

        cell, radius = _cell_and_radius(finest * RADIUS * 2**window.octave, finest)
        darker = tuple((is_contrary == (window.sign > 0)).tolist())
        levels = tuple(
            background_level(means[:, n], -1 if is_darker else 1)
            for n, is_darker in enumerate(darker)
        )
        slopes = tuple(contrast_slope(window.proportion, level) for level in levels)
        # Beside a step the background errs away from the objects, which must make no cluster.
        ends = tuple(_MAX_NUMBER if is_darker else -_MAX_NUMBER for is_darker in darker)
        ends = levels if window.is_mixed else ends
        lighting = cls(cell, radius, window.is_mixed, darker, levels, slopes, levels, ends, True)
        if not window.is_sparse:
            return lighting
        if cell != finest:
            cells = CellPlanes.of(pixels, planes, cell, value_range)
            means = cells.means(threads)
        return lighting._with_grain(
            *cells.sample(lighting._background(means, threads), _SAMPLED), weights
        )

    @property
    def file_version(self) -> int:
        return 3 if self.follows_steps else 2

    def to_section(self) -> dict[str, Any]:
        section = super().to_section()
        if not self.follows_steps:
            del section["follows_steps"]
        return section

    def halo(self, grid: Grid) -> tuple[int, ...]:
        once = 2 * self.radius + _blur_radius(self.radius) + 2
        return halo_in_plane(grid, self.cell * once * (1 + self.mixed) if self.radius else 0)

    def correct(self, pixels: Pixels, value_range: ValueRange, threads: int) -> Pixels:
        if not self.radius:
            return pixels
        lighting, n_planes = self.for_channels(pixels.n_channels), pixels.grid.planes[0]
        values = np.empty_like(pixels.values)
        results = values.reshape(*pixels.grid.planes[:2], -1)
        size = max(1, _BATCH_VALUES // results[0].size)
        firsts = range(0, n_planes, size)
        threads_each = max(1, threads // len(firsts))

        def flatten(first: int) -> None:
            batch = slice(first, first + size)
            cells = CellPlanes.of(pixels, batch, self.cell, value_range)
            background = lighting._background(cells.means(threads_each), threads_each)
            cells.relight(background, lighting._tone, results[batch], threads_each)

        for_each(flatten, firsts, threads)
        return replace(pixels, values=values)

    def for_channels(self, count: int) -> Self:
        """Return the correction for grey in place of colour, or the reverse, from the averages."""
        if count == len(self.darker):
            return self
        tone = Tone(*((sum(numbers) / len(numbers),) * count for numbers in self._tone))
        darker = (2 * sum(self.darker) >= len(self.darker),) * count
        return replace(self, darker=darker, **tone._asdict())

    @property
    def _tone(self) -> Tone:
        return Tone(self.levels, self.slopes, self.grain_starts, self.grain_ends)

    @property
    def _signs(self) -> Array:
        return np.where(self.darker, np.float32(-1), np.float32(1))

    def _background(self, means: Array, threads: int) -> Array:
        """Return the background of (planes, channels, h, w) cells, with a margin of one cell."""
        n_planes, n_channels, height, width = means.shape
        signs = self._signs[:, None, None]
        signal = np.multiply(signs, means, order="C").reshape(-1, height, width)
        if not self.follows_steps:
            square = OverhangingSquare(signal, self.radius, threads)
            opened = square.opening(signal)
            opened = square.closing(opened) if self.mixed else opened
            background = box_blur(opened, _blur_radius(self.radius), 1, threads)
        else:
            background = background_of(signal, self.radius, threads)
            if self.mixed:
                inverted = np.where(np.isnan(signal), signal, -background[:, 1:-1, 1:-1])
                background = -background_of(inverted, self.radius, threads)
        background = background.reshape(n_planes, n_channels, height + 2, width + 2)
        background *= signs
        return background

    def _with_grain(self, values: Array, below: Array, weights: Array) -> Self:
        """Return the correction that also levels the half of the grain that is unlike the objects.

        Where objects are few and the background is rough, k-means would sooner halve the background
        than find them. Otherwise the correction is returned as it is. `values` are (channels, n)
        pixels, and `below` is their background.
        """
        levels, slopes = np.array([self.levels, self.slopes], np.float32)[..., None]
        contrasts = (values - below) / np.maximum(1 + slopes * (below - levels), DIMMEST)
        middles = _medians(contrasts)
        deviations = contrasts - middles[:, None]
        towards = (self._signs * np.abs(weights)) @ deviations
        if (_SIGMAS_PER_MEDIAN * _medians(np.abs(towards))) ** 2 <= _GRAINY * towards.var():
            return self
        starts = np.clip(levels[:, 0] + middles, -_MAX_NUMBER, _MAX_NUMBER)
        return replace(self, grain_starts=tuple(starts.tolist()))


def _medians(rows: Array) -> Array:
    return np.sort(rows)[..., rows.shape[-1] // 2]


def _judged_planes(pixels: Pixels) -> slice | list[int]:
    """Return a few planes, spread evenly over those that include any pixel."""
    planes = np.arange(pixels.grid.planes[0])
    if len(planes) <= _JUDGED_PLANES:
        return slice(None)
    if pixels.included is not None and pixels.count:
        planes = planes[pixels.included.reshape(len(planes), -1).any(axis=1)]
    count = min(_JUDGED_PLANES, len(planes))
    return [int(planes[(2 * n + 1) * len(planes) // (2 * count)]) for n in range(count)]


def _finest_cell(pixels: Pixels) -> int:
    n_pixels = min(pixels.grid.planes[0], _JUDGED_PLANES) * math.prod(pixels.grid.shape[-2:])
    most = min(_JUDGED_CELLS, _JUDGED_VALUES / pixels.n_channels)
    return max(2 if n_pixels < _SMALL else 3, math.ceil(math.sqrt(n_pixels / most)))


def _cell_and_radius(reach: int, finest: int) -> tuple[int, int]:
    """Return the side of a cell and the radius in cells, for a window that reaches so many pixels.

    A wider window gets both larger cells, which are less noisy, and more, which fit closer.
    """
    cell = max(finest, round(math.sqrt(2 * reach / RADIUS)), math.ceil(reach / MAX_RADIUS))
    return cell, round(reach / cell)


def _blur_radius(radius: int) -> int:
    return max(1, radius // 4)


def _contrast_weights(means: Array) -> Array:
    """Return the mixture of channels that has most contrast, in (planes, channels, h, w) cells.

    It is the first principal component of their gradients. The weights' magnitudes add up to 1.
    """
    if means.shape[1] == 1:
        return np.ones(1, np.float32)
    rows = means[:, :, :: 1 + means[:, 0].size // _SAMPLED]
    steps = np.moveaxis(rows[..., 2:] - rows[..., :-2], 1, -1).reshape(-1, means.shape[1])
    first = principal_axes(steps[~np.isnan(steps[:, 0])].astype(np.float64), 1)[:, 0]
    return np.asarray(first / math.copysign(np.abs(first).sum(), first.sum()), np.float32)
