"""Square cells of pixels: their means, and the way back from a ground on cells to the pixels.

Cells are counted from the corner of the whole image, and every sum runs in one order, so a part of
an image gets the same bits as the whole does.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Array, Mask, frozen, kernel_mask
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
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

    def means(self, threads: int) -> Array:
        """(channels, rows, columns) of float32, with NaN in the cells that include no pixel."""
        (height, length), width = self.rows.shape, self.width
        shape = -(-(self.above + height) // self.side), -(-(self.before + width) // self.side)
        means = np.empty((self.n_channels, *shape), np.float32)
        threads = min(threads, 1 + height // _ROWS_PER_PART)
        lengths = length, width, shape[1], shape[1]
        sums = [tuple(np.empty(n, np.float32) for n in lengths) for _ in range(threads)]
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
        y, x = np.divmod(chosen, self.width)
        rows, columns = (y + self.above) // self.side, (x + self.before) // self.side
        return shares.clip(-_WILDEST, _WILDEST).astype(np.float32, order="C"), rows, columns

    def relight(self, ground: Array, tone: Tone, result: Array, threads: int) -> None:
        """Fill `result` with the flattened rows. `ground` has one more cell all around."""
        height, length = self.rows.shape
        # In halves of a pixel, from the middle of the first cell of `ground` to that of each pixel
        distances = 2 * (np.arange(self.width) + self.before) + 1 + self.side
        columns, rests = np.divmod(distances, 2 * self.side)
        across = columns.astype(np.uint32), (rests / (2 * self.side)).astype(np.float32)
        light = np.tile(np.array(tone, np.float32), self.width)
        bounds = np.array([self.low, self.low + self.span])
        if is_whole := result.dtype.kind != "f":
            bounds = bounds.clip(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
        n_parts = -(-height // _ROWS_PER_PART)
        lines = list(np.empty((min(threads, n_parts), 2, length), np.float32))
        arguments = self, ground, across, light, bounds, is_whole, result
        run_parts(_relight, n_parts, threads, *arguments, private=lines)


@inline
def _share(value: float, low: float, scale: float) -> np.float32:
    """NaN, which only an excluded pixel can be, becomes a number too."""
    share = np.float32((value - low) * scale)
    share = share if share > np.float32(-_WILDEST) else np.float32(-_WILDEST)
    return share if share < np.float32(_WILDEST) else np.float32(_WILDEST)


@inline
def _add_row(cells: CellPlane, y: int, sums: Array, counts: Array) -> None:
    rows, width, depth = cells.rows, len(counts), cells.n_channels
    scale = np.float32(1) / cells.span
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


@inline
def _clear(line: Array) -> None:
    for at in range(len(line)):
        line[at] = 0


@inline
def _add_across(cells: CellPlane, line: Array, first: int, depth: int, totals: Array) -> None:
    """Sum every `depth`-th number of `line`, from `first` on, by the cell that it lies in."""
    side, width = cells.side, len(line) // depth
    _clear(totals)
    for place in range(side):
        skipped = 1 if place < cells.before else 0
        x = place - cells.before + skipped * side
        for n in range((width - x + side - 1) // side):
            totals[np.uint64(skipped + n)] += line[np.uint64((x + n * side) * depth + first)]


@kernel
def _average(queue: Array, cells: CellPlane, means: Array, scratch: tuple[Array, ...]) -> None:
    sums, counts, totals, sizes = scratch
    for row in claim(queue):
        _clear(sums)
        _clear(counts)
        top = row * cells.side - cells.above
        for y in range(max(top, 0), min(top + cells.side, len(cells.rows))):
            _add_row(cells, y, sums, counts)
        _add_across(cells, counts, 0, 1, sizes)
        for channel in range(cells.n_channels):
            _add_across(cells, sums, channel, cells.n_channels, totals)
            for column in range(len(totals)):  # 0 / 0 is NaN.
                means[channel, row, column] = totals[column] / sizes[column]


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
    cells: CellPlane,
    ground: Array,
    across: tuple[Array, Array],
    light: Array,
    bounds: Array,
    is_whole: bool,
    result: Array,
    lines: Array,
) -> None:
    rows, side, scale = cells.rows, cells.side, np.float32(1) / cells.span
    lowest, highest = bounds[0], bounds[1]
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
