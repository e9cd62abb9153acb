"""Flat-field correction of planes, by a background that is estimated on block means.

A cell is a square block of pixels. Cells are counted from the corner of the whole image, so a part
of an image gets the same bits as the whole does.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.filters.block_mean import Rescaling, channel_block_means, rescaled
from segment.filters.resize import LinearTaps, lerp, linear_taps, widen_rows
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.jit.compiler import kernel
from segment.jit.parts import claim, run_parts
from segment.measure.thresholds import sample_indices

_WILDEST = 8.0  # In ranges. A hot pixel counts for no more than this.
DIMMEST = 0.125  # Dimmer light than this share of the usual would only give amplified noise.
_DARKEST = 0.05  # A background below this share of the range says little about the light.
_ROWS_PER_PART = 64


class Tone(NamedTuple):
    """The correction of each channel, in shares of the value range."""

    levels: tuple[float, ...]  # Where the background is to lie
    slopes: tuple[float, ...]  # Contrast is divided by 1 + slope × (background − level).
    grain_starts: tuple[float, ...]  # Flattened values from a start to its end become the start.
    grain_ends: tuple[float, ...]


def contrast_slope(proportion: float, level: float) -> float:
    """Return the slope of a `Tone`, for a channel whose background is at `level`.

    The `proportion` is 1 if the background is light, which scales contrast, and 0 if it only adds.
    """
    return proportion / max(level, _DARKEST)


class CellPlanes(NamedTuple):
    """Some planes of an image, cut into cells. Values on cells are shares of the range."""

    rows: Array  # (planes, height, width × channels)
    included: Mask | None  # (planes, height, width)
    n_channels: int
    side: int
    above: int  # How many rows and columns of the first cell lie outside a plane
    before: int
    low: Any  # These are float32 where that is fine enough, which is faster.
    span: Any

    @classmethod
    def of(
        cls, pixels: Pixels, planes: slice | list[int], side: int, value_range: ValueRange
    ) -> Self:
        """Return some planes of the pixels, in cells of `side`×`side`."""
        shape, (y, x) = pixels.grid.planes, pixels.grid.origin[-2:]
        rows = frozen(pixels.values.reshape(*shape[:2], -1)[planes])
        included = None if pixels.included is None else pixels.included.reshape(shape)[planes]
        above, before = int(y) % side, int(x) % side
        low, span = value_range.low, value_range.span
        is_coarse = rows.dtype.kind != "f" and span >= 1 and abs(low) + span <= 1 << 17
        low, span = np.array([low, span], np.float32 if is_coarse else np.float64)
        return cls(rows, included, pixels.n_channels, side, above, before, low, span)

    @property
    def shape(self) -> tuple[int, int, int]:
        n_planes, height, length = self.rows.shape
        return n_planes, height, length // self.n_channels

    @property
    def rescaling(self) -> Rescaling:
        return Rescaling(self.low, np.float32(1) / self.span, np.float32(_WILDEST))

    def means(self, threads: int) -> Array:
        """Return the (planes, channels, rows, columns) float32 means, NaN where no pixel counts."""
        rows, included, above = self.rows, self.included, self.above
        n_planes, height, width = self.shape
        below = -(above + height) % self.side
        if (
            n_planes > 1 and above + below
        ):  # The planes are taken as one, so each needs whole cells.
            padding, above = ((0, 0), (above, below), (0, 0)), 0
            included = np.ones(self.shape, bool) if included is None else included
            rows, included = np.pad(rows, padding), np.pad(included, padding)
        image, origin = rows.reshape(-1, width, self.n_channels), (above, self.before)
        included = None if included is None else included.reshape(-1, width)
        means = channel_block_means(image, self.side, included, origin, threads, self.rescaling)
        return means.reshape(self.n_channels, n_planes, -1, means.shape[-1]).swapaxes(0, 1)

    def sample(self, background: Array, most: int) -> tuple[Array, Array]:
        """Return up to `most` included pixels, and the `background` of each, as (channels, n)."""
        pixels = self.rows.reshape(-1, self.n_channels)
        places = None if self.included is None else np.flatnonzero(self.included)
        chosen = sample_indices(len(pixels if places is None else places), most)
        chosen = chosen if places is None else places[chosen]
        shares = (pixels[chosen].T.astype(np.float64) - self.low) / self.span
        plane, y, x = np.unravel_index(chosen, self.shape)
        rows, columns = (y + self.above) // self.side + 1, (x + self.before) // self.side + 1
        return shares.clip(-_WILDEST, _WILDEST), background[plane, :, rows, columns].T

    def relight(self, background: Array, tone: Tone, result: Array, threads: int) -> None:
        """Fill `result` with the flattened rows.

        `background` is (planes, channels, rows, columns) of cells, with one more on every side.
        """
        n_planes, height, width = self.shape
        down = linear_taps(background.shape[2], self.side, self.side + self.above, height)
        across = linear_taps(background.shape[3], self.side, self.side + self.before, width)
        light = np.tile(np.array(tone, np.float32), width)
        bounds = np.array([self.low, self.low + self.span])
        if is_whole := result.dtype.kind != "f":
            bounds = bounds.clip(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
        n_parts = n_planes * -(-height // _ROWS_PER_PART)
        lines = list(np.empty((min(threads, n_parts), 2, self.rows.shape[2]), np.float32))
        image = _Source(self.rows, self.rescaling, self.span)
        arguments = image, background, (down, across), light, bounds, is_whole, result
        run_parts(_relight, n_parts, threads, *arguments, private=lines)


class _Source(NamedTuple):
    rows: Array
    rescaling: Rescaling
    span: Any


@kernel
def _relight(
    queue: Array,
    image: _Source,
    background: Array,
    taps: tuple[LinearTaps, LinearTaps],
    light: Array,
    bounds: Array,
    is_whole: bool,
    result: Array,
    lines: Array,
) -> None:
    """Enlarge the background a row at a time, so that it never takes an image's worth of memory."""
    rescaling, (down, across) = image.rescaling, taps
    lowest, highest = bounds[0], bounds[1]
    for part in claim(queue):
        strip, plane = divmod(part, len(result))
        top, rows, flat = strip * _ROWS_PER_PART, image.rows[plane], result[plane]
        for y in range(top, min(top + _ROWS_PER_PART, len(rows))):
            upper, lower = widen_rows(background[plane], down, across, y, y == top, lines)
            weight = down.weights[y]
            for at in range(rows.shape[1]):
                below = lerp(upper[at], lower[at], weight)
                level, slope = light[0, at], light[1, at]
                lit = max(np.float32(1) + slope * (below - level), np.float32(DIMMEST))
                share = level + (rescaled(rows[y, at], rescaling) - below) / lit
                start, end = light[2, at], light[3, at]
                share = start if (share - start) * (share - end) < 0 else share
                value = min(max(rescaling.low + share * image.span, lowest), highest)
                flat[y, at] = np.rint(value) if is_whole else value
