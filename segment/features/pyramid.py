"""A mean pyramid of part of some planes, and the directional contrast of each of its octaves.

The contrasts are the mean absolute first and second differences within square cells. To the last
bit, those of a cell depend only on its own pixels and on those of the cells next to it.
"""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Mask
from segment.image.ranges import ValueRange
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, Lanes, absolute, as_lanes, load, store, where

N_CONTRASTS = 8
"""For each octave: first and then second differences, across, down, down-right and down-left."""

_MAX_MAGNITUDE = 1e4  # Values are clipped to so many ranges, so that no hot pixel overflows a sum.


class Octave(NamedTuple):
    """One level of the pyramid: whole cells, and a halo one cell wide.

    Pixels that are excluded or outside the image are NaN. The planes lie one below another, each
    with its own halo, so that many small ones take a single call of each kernel.
    """

    rows: Array  # float32 on 0..1, channels interleaved, and with room for a vector after each row
    n_planes: int
    width: int
    n_channels: int
    cell: int  # A cell's side, in this octave's pixels

    @classmethod
    def blank(cls, n_planes: int, height: int, width: int, n_channels: int, cell: int) -> Self:
        """Return an octave of this size in which every pixel is NaN."""
        rows = np.full((n_planes * height, (width + 1) * n_channels + WIDTH), np.nan, np.float32)
        return cls(rows, n_planes, width, n_channels, cell)

    @property
    def values(self) -> Array:
        """Return a (planes, height, width, channels) view of the pixels."""
        used = self.rows[:, : self.width * self.n_channels]
        return used.reshape(self.n_planes, -1, self.width, self.n_channels)

    @property
    def core(self) -> Array:
        """Return a (planes, height, width, channels) view of the pixels inside the halo."""
        return self.values[:, self.cell : -self.cell, self.cell : -self.cell]

    def paste(
        self, values: Array, included: Mask | None, top: int, left: int, value_range: ValueRange
    ) -> None:
        """Copy (planes, h, w, channels) `values` to `top` and `left`, scaled to 0..1."""
        target = self.values[:, top : top + values.shape[1], left : left + values.shape[2]]
        real = np.promote_types(values.dtype, np.float32).type
        with np.errstate(over="ignore", invalid="ignore"):  # Excluded pixels may hold anything.
            shifted = values - real(value_range.low) if value_range.low else values
            np.multiply(shifted, real(1 / value_range.span), out=target, casting="same_kind")
        if values.dtype != np.uint8:
            target.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=target)
        if included is not None:
            target[~included] = np.nan

    def halved(self) -> "Octave":
        """Return the next octave, whose pixels are the means of blocks of 2×2."""
        n_planes, height, width, n_channels = self.values.shape
        half = Octave.blank(n_planes, height // 2, width // 2, n_channels, self.cell // 2)
        _halve(self, np.empty(self.rows.shape[1], np.float32), half)
        return half

    def contrasts(self, channels: Array) -> Array:
        """Return the (planes, rows, columns, N_CONTRASTS) contrasts of the cells inside the halo.

        Each is averaged over the cell's pixels and the given `channels`.
        """
        n_rows, n_columns = (length // self.cell - 2 for length in self.values.shape[1:3])
        contrasts = np.empty((self.n_planes * n_rows, n_columns, N_CONTRASTS), np.float32)
        sums = np.empty((N_CONTRASTS + 1, self.rows.shape[1]), np.float32)
        _mean_contrasts(self, channels, sums, contrasts)
        return contrasts.reshape(self.n_planes, n_rows, n_columns, N_CONTRASTS)


@inline
def _or_zero(values: Lanes) -> Lanes:
    return where(values == values, values, 0)


@inline
def _is_present(values: Lanes) -> Lanes:
    return where(values == values, as_lanes(1, np.float32), 0)


@kernel
def _halve(octave: Octave, means: Array, half: Octave) -> None:
    """Fill `half` with the mean of the pixels that are not NaN in each block of 2×2.

    `filters.block_mean` adds them in another order, and saved models rely on this one's rounding.
    """
    depth = octave.n_channels
    for y in range(len(half.rows)):
        for at in range(0, octave.width * depth, WIDTH):
            summed = count = as_lanes(0, np.float32)
            for corner in range(4):
                values = load(octave.rows, (2 * y + corner // 2, at + corner % 2 * depth))
                summed, count = summed + _or_zero(values), count + _is_present(values)
            store(means, at, summed / count)
        for channel in range(depth):
            for x in range(half.width):
                mean = means[np.uint64(2 * x * depth + channel)]
                half.rows[np.uint64(y), np.uint64(x * depth + channel)] = mean


@kernel
def _mean_contrasts(octave: Octave, channels: Array, sums: Array, contrasts: Array) -> None:
    """Fill `contrasts` a row of cells at a time, by summing down the columns and then across."""
    cell, depth = octave.cell, octave.n_channels
    for row in range(len(contrasts)):
        plane = row // (len(contrasts) // octave.n_planes)
        for at in range(cell * depth, (octave.width - cell) * depth, WIDTH):
            _sum_down(octave, (row + 2 * plane + 1) * cell, at, sums)
        for column in range(contrasts.shape[1]):
            left = (column + 1) * cell
            share = np.float32(1) / max(
                np.float32(1), _sum_across(octave, channels, sums[-1], left)
            )
            for kind in range(N_CONTRASTS):
                summed = _sum_across(octave, channels, sums[np.uint64(kind)], left)
                contrasts[np.uint64(row), np.uint64(column), kind] = summed * share


@inline
def _sum_down(octave: Octave, top: int, at: int, sums: Array) -> None:
    """Fill 64 columns of `sums` with each contrast and the pixel count, over a cell's rows."""
    rows, depth = octave.rows, octave.n_channels
    for direction, (down, across) in enumerate(((0, 1), (1, 0), (1, 1), (1, -1))):
        gradients = curvatures = as_lanes(0, np.float32)
        for y in range(top, top + octave.cell):
            own = load(rows, (y, at))
            ahead = _or_zero(load(rows, (y + down, at + across * depth)) - own)
            behind = _or_zero(load(rows, (y - down, at - across * depth)) - own)
            gradients += absolute(ahead - behind)
            curvatures += absolute(ahead + behind)
        store(sums, (direction, at), gradients)
        store(sums, (direction + N_CONTRASTS // 2, at), curvatures)
    count = as_lanes(0, np.float32)
    for y in range(top, top + octave.cell):
        count += _is_present(load(rows, (y, at)))
    store(sums, (N_CONTRASTS, at), count)


@inline
def _sum_across(octave: Octave, channels: Array, sums: Array, left: int) -> np.float32:
    """Return the total of the column `sums` over `channels`, for the cell that starts at `left`."""
    summed = np.float32(0)
    for x in range(left, left + octave.cell):
        for channel in channels:
            summed += sums[np.uint64(x * octave.n_channels + channel)]
    return summed
