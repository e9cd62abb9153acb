"""Flat-field correction of one plane, by a background that is estimated on block means.

A cell is a square block of pixels. Cells are counted from the corner of the whole image, so a part
of an image gets the same bits as the whole does.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array, Mask, frozen, kernel_mask
from segment.filters.block_mean import Rescaling, channel_block_means, rescaled
from segment.filters.resize import LinearTaps, lerp, linear_taps, widen_rows
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.jit.compiler import kernel
from segment.jit.parts import claim, run_parts

_WILDEST = 8.0  # In ranges. A hot pixel counts for no more than this.
DIMMEST = 0.125  # Dimmer light than this share of the usual would only give amplified noise.
_ROWS_PER_PART = 64
_GOLDEN = (5**0.5 - 1) / 2


class Tone(NamedTuple):
    """The correction of each channel, in shares of the value range."""

    levels: tuple[float, ...]  # Where the background is to lie
    slopes: tuple[float, ...]  # Contrast is divided by 1 + slope × (background − level).
    grain_starts: tuple[float, ...]  # Flattened values from a start to its end become the start.
    grain_ends: tuple[float, ...]


class CellPlane(NamedTuple):
    """One plane of an image, cut into cells. Values on cells are shares of the range."""

    rows: Array  # (height, width × channels)
    included: Mask  # Flat, or empty if all are
    n_channels: int
    side: int
    above: int  # How many rows and columns of the first cell lie outside the plane
    before: int
    low: Any  # These are float32 where that is fine enough, which is faster.
    span: Any

    @classmethod
    def of(cls, pixels: Pixels, plane: int, side: int, value_range: ValueRange) -> Self:
        """Return one plane of the pixels, in cells of `side`×`side`."""
        shape, (y, x) = pixels.grid.planes, pixels.grid.origin[-2:]
        rows = frozen(pixels.values.reshape(*shape[:2], -1)[plane])
        included = None if pixels.included is None else pixels.included.reshape(shape)[plane]
        above, before = int(y) % side, int(x) % side
        low, span = value_range.low, value_range.span
        is_coarse = rows.dtype.kind != "f" and span >= 1 and abs(low) + span <= 1 << 17
        low, span = np.array([low, span], np.float32 if is_coarse else np.float64)
        return cls(rows, kernel_mask(included), pixels.n_channels, side, above, before, low, span)

    @property
    def width(self) -> int:
        return int(self.rows.shape[1] // self.n_channels)

    @property
    def _rescaling(self) -> Rescaling:
        return Rescaling(self.low, np.float32(1) / self.span, np.float32(_WILDEST))

    def means(self, threads: int) -> Array:
        """Return the (channels, rows, columns) float32 means, NaN where no pixel is included."""
        shape = len(self.rows), self.width
        image, origin = self.rows.reshape(*shape, self.n_channels), (self.above, self.before)
        included = self.included.reshape(shape) if len(self.included) else None
        return channel_block_means(image, self.side, included, origin, threads, self._rescaling)

    def sample(self, most: int) -> tuple[Array, Array, Array]:
        """Return up to `most` included pixels as (channels, n), and each cell's row and column."""
        pixels = self.rows.reshape(-1, self.n_channels)
        places = np.flatnonzero(self.included) if len(self.included) else None
        count = len(pixels) if places is None else len(places)
        # Steps of the golden ratio fall in with no pattern of the image.
        chosen = (np.arange(min(most, count)) * _GOLDEN % 1 * count).astype(np.intp)
        chosen = chosen if places is None else places[chosen]
        shares = (pixels[chosen].T.astype(np.float64) - self.low) / self.span
        y, x = np.divmod(chosen, self.width)
        rows, columns = (y + self.above) // self.side, (x + self.before) // self.side
        return shares.clip(-_WILDEST, _WILDEST).astype(np.float32, order="C"), rows, columns

    def relight(self, background: Array, tone: Tone, result: Array, threads: int) -> None:
        """Fill `result` with the flattened rows.

        `background` is (channels, rows, columns) of cells, with one more cell on every side.
        """
        height, length = self.rows.shape
        down = linear_taps(background.shape[1], self.side, self.side + self.above, height)
        across = linear_taps(background.shape[2], self.side, self.side + self.before, self.width)
        light = np.tile(np.array(tone, np.float32), self.width)
        bounds = np.array([self.low, self.low + self.span])
        if is_whole := result.dtype.kind != "f":
            bounds = bounds.clip(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
        n_parts = -(-height // _ROWS_PER_PART)
        lines = list(np.empty((min(threads, n_parts), 2, length), np.float32))
        arguments = (
            self,
            self._rescaling,
            background,
            (down, across),
            light,
            bounds,
            is_whole,
            result,
        )
        run_parts(_relight, n_parts, threads, *arguments, private=lines)


@kernel
def _relight(
    queue: Array,
    cells: CellPlane,
    rescaling: Rescaling,
    background: Array,
    taps: tuple[LinearTaps, LinearTaps],
    light: Array,
    bounds: Array,
    is_whole: bool,
    result: Array,
    lines: Array,
) -> None:
    """Enlarge the background a row at a time, so that it never takes an image's worth of memory."""
    rows, (down, across) = cells.rows, taps
    lowest, highest = bounds[0], bounds[1]
    for part in claim(queue):
        top = part * _ROWS_PER_PART
        for y in range(top, min(top + _ROWS_PER_PART, len(rows))):
            upper, lower = widen_rows(background, down, across, y, y == top, lines)
            weight = down.weights[y]
            for at in range(rows.shape[1]):
                below = lerp(upper[at], lower[at], weight)
                level, slope = light[0, at], light[1, at]
                lit = max(np.float32(1) + slope * (below - level), np.float32(DIMMEST))
                share = level + (rescaled(rows[y, at], rescaling) - below) / lit
                start, end = light[2, at], light[3, at]
                share = start if (share - start) * (share - end) < 0 else share
                value = min(max(cells.low + share * cells.span, lowest), highest)
                result[y, at] = np.rint(value) if is_whole else value
