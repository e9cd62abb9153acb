"""Square cells of pixels: their means, and the way back from a ground on cells to the pixels.

Cells are counted from the corner of the whole image, and every sum runs in one order, so a part of
an image gets the same bits as the whole does.
"""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Mask, frozen, kernel_mask
from segment.data.pixels import Pixels
from segment.data.ranges import ValueRange
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_WILDEST = 8.0  # In ranges. A hot pixel counts for no more than this.
DIMMEST = 0.125  # Dimmer light than this share of the usual would only give amplified noise.
_ROWS_PER_PART = 64
_GOLDEN = (5**0.5 - 1) / 2


class Tone(NamedTuple):
    """What becomes of each channel, in shares of the range."""

    levels: tuple[float, ...]  # Where the ground is to lie
    slopes: tuple[float, ...]  # Contrast is divided by 1 + slope × (ground − level).
    grain_starts: tuple[float, ...]  # Flattened values from a start to its end become the start.
    grain_ends: tuple[float, ...]


class Cells(NamedTuple):
    """One plane of an image, cut into cells. Values on cells are shares of the range."""

    rows: Array  # (height, width × channels)
    included: Mask  # Flat, or empty if all are
    n_channels: int
    side: int
    above: int  # How many rows and columns of the first cell lie outside the plane
    before: int
    low: float
    span: float

    @classmethod
    def of(cls, pixels: Pixels, plane: int, side: int, value_range: ValueRange) -> Self:
        shape, (y, x) = pixels.grid.planes, pixels.grid.origin[-2:]
        rows = frozen(pixels.values.reshape(*shape[:2], -1)[plane])
        included = None if pixels.included is None else pixels.included.reshape(shape)[plane]
        placing = side, int(y) % side, int(x) % side
        scale = float(value_range.low), float(value_range.span)
        return cls(rows, kernel_mask(included), pixels.n_channels, *placing, *scale)

    def means(self, threads: int) -> Array:
        """(channels, rows, columns) of float32, with NaN in the cells that include no pixel."""
        height, length = self.rows.shape
        width = length // self.n_channels
        shape = -(-(self.above + height) // self.side), -(-(self.before + width) // self.side)
        means = np.empty((self.n_channels, *shape), np.float32)
        threads = min(threads, 1 + height // _ROWS_PER_PART)
        sums = [(np.empty(length, np.float32), np.empty(width, np.float32)) for _ in range(threads)]
        run_parts(_average, shape[0], threads, self, means, private=sums)
        return means

    def sample(self, most: int) -> tuple[Array, Array, Array]:
        """Some included pixels as (channels, n), and the row and column of each one's cell."""
        pixels = self.rows.reshape(-1, self.n_channels)
        places = np.flatnonzero(self.included) if len(self.included) else None
        count = len(pixels) if places is None else len(places)
        # Steps of the golden ratio fall in with no pattern of the image.
        chosen = (np.arange(min(most, count)) * _GOLDEN % 1 * count).astype(np.intp)
        chosen = chosen if places is None else places[chosen]
        shares = (pixels[chosen].T.astype(np.float64) - self.low) / self.span
        y, x = np.divmod(chosen, self.rows.shape[1] // self.n_channels)
        rows, columns = (y + self.above) // self.side, (x + self.before) // self.side
        return shares.clip(-_WILDEST, _WILDEST).astype(np.float32, order="C"), rows, columns

    def relight(self, ground: Array, tone: Tone, result: Array, threads: int) -> None:
        """Fill `result` with the flattened rows. `ground` has one more cell all around."""
        height, length = self.rows.shape
        width = length // self.n_channels
        # The middle of the first cell of `ground` is half a cell before the first of the means.
        columns, rests = np.divmod(
            2 * (np.arange(width) + self.before) + 1 + self.side, 2 * self.side
        )
        across = columns, (rests / (2 * self.side)).astype(np.float32)
        light = np.tile(np.array(tone, np.float32), width)
        bounds = self.low, self.low + self.span, 0.0
        if result.dtype.kind != "f":
            limits = np.iinfo(result.dtype)
            bounds = max(bounds[0], float(limits.min)), min(bounds[1], float(limits.max)), 1.0
        n_parts = -(-height // _ROWS_PER_PART)
        lines = list(np.empty((min(threads, n_parts), 2, length), np.float32))
        arguments = self, ground, across, light, bounds, result
        run_parts(_relight, n_parts, threads, *arguments, private=lines)


@inline
def _share(value: float, low: float, scale: float) -> np.float32:
    """NaN, which only an excluded pixel can be, becomes a number too."""
    share = np.float32((value - low) * scale)
    share = share if share > np.float32(-_WILDEST) else np.float32(-_WILDEST)
    return share if share < np.float32(_WILDEST) else np.float32(_WILDEST)


@inline
def _add_row(cells: Cells, y: int, sums: Array, counts: Array) -> None:
    rows, width, depth, scale = cells.rows, len(counts), cells.n_channels, 1 / cells.span
    if len(cells.included) == 0:
        for at in range(len(sums)):
            sums[at] += _share(rows[y, at], cells.low, scale)
        for x in range(width):
            counts[x] += np.float32(1)
        return
    for x in range(width):
        if cells.included[y * width + x]:
            counts[x] += np.float32(1)
            for at in range(x * depth, (x + 1) * depth):
                sums[at] += _share(rows[y, at], cells.low, scale)


@kernel
def _average(queue: Array, cells: Cells, means: Array, scratch: tuple[Array, Array]) -> None:
    sums, counts = scratch
    side, depth = cells.side, cells.n_channels
    for row in claim(queue):
        for at in range(len(sums)):
            sums[at] = 0
        for x in range(len(counts)):
            counts[x] = 0
        top = row * side - cells.above
        for y in range(max(top, 0), min(top + side, len(cells.rows))):
            _add_row(cells, y, sums, counts)
        for channel in range(depth):
            for column in range(means.shape[2]):
                left = column * side - cells.before
                total, count = np.float32(0), np.float32(0)
                for x in range(max(left, 0), min(left + side, len(counts))):
                    total += sums[np.uint64(x * depth + channel)]
                    count += counts[np.uint64(x)]
                means[channel, row, column] = total / count if count else np.nan


@inline
def _stretch(ground: Array, row: int, across: tuple[Array, Array], lines: Array) -> None:
    """Interpolate a row of cells to every column of pixels, into the line that its parity names."""
    columns, shares = across
    depth, line = len(ground), np.uint64(row & 1)
    for channel in range(depth):
        for x in range(len(columns)):
            left = ground[channel, np.uint64(row), np.uint64(columns[x])]
            right = ground[channel, np.uint64(row), np.uint64(columns[x] + 1)]
            lines[line, np.uint64(x * depth + channel)] = left + shares[x] * (right - left)


@kernel
def _relight(
    queue: Array,
    cells: Cells,
    ground: Array,
    across: tuple[Array, Array],
    light: Array,
    bounds: tuple[float, float, float],
    result: Array,
    lines: Array,
) -> None:
    rows, side, scale = cells.rows, cells.side, 1 / cells.span
    lowest, highest, is_whole = bounds
    for part in claim(queue):
        stretched = -1
        for y in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, len(rows))):
            row, rest = divmod(2 * (y + cells.above) + 1 + side, 2 * side)
            for needed in range(max(row, stretched + 1), row + 2):
                _stretch(ground, needed, across, lines)
            stretched = row + 1
            upper, lower = np.uint64(row & 1), np.uint64(stretched & 1)
            down = np.float32(rest / (2 * side))
            for at in range(rows.shape[1]):
                below = lines[upper, at] + down * (lines[lower, at] - lines[upper, at])
                level, slope = light[0, at], light[1, at]
                lit = max(np.float32(1) + slope * (below - level), np.float32(DIMMEST))
                share = level + (_share(rows[y, at], cells.low, scale) - below) / lit
                start, end = light[2, at], light[3, at]
                share = start if (share - start) * (share - end) < 0 else share
                value = min(max(cells.low + share * cells.span, lowest), highest)
                result[y, at] = np.rint(value) if is_whole else value
