"""Each label's pixel count, and the sums of its coordinates and values."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.data.grid import Grid
from segment.jit.compiler import kernel
from segment.jit.parts import claim, run_parts

_MAX_PARTS = 16
_PIXELS_PER_PART = 1 << 17
_COPIES = 4  # Neighbours mostly share a label; adding to separate copies spares them the wait.
_COUNT, _X, _Y, _Z, _VALUES = range(5)


class Sums(NamedTuple):
    """A row for each id from 1."""

    counts: Array
    positions: Floats  # (ids, coordinates), in the whole image
    values: Floats  # (ids, channels)

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.sum(column, axis=0) for column in zip(*parts, strict=True)))

    @property
    def centroids(self) -> Floats:
        """NaN for an id with no pixels, as are the means."""
        return self._averaged(self.positions)

    @property
    def means(self) -> Floats:
        return self._averaged(self.values)

    def _averaged(self, sums: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return sums / self.counts[:, None]


def sum_by_label(values: Array, labels: Array, grid: Grid, n_ids: int, threads: int) -> Sums:
    n_parts = max(1, min(_MAX_PARTS, labels.size // max(_PIXELS_PER_PART, 64 * n_ids)))
    sums = np.zeros((n_parts, _COPIES, n_ids + 1, _VALUES + values.shape[-1]))
    rows = frozen(labels).reshape(-1, grid.shape[-1])
    image = frozen(values).reshape(*rows.shape, -1)
    run_parts(_sum, n_parts, threads, image, rows, grid.shape[-2], grid.depth, sums)
    # Id 0 is left out first, because excluded pixels may hold NaN or infinity.
    table = sums[:, :, 1:].sum(axis=(0, 1))
    offsets = grid.offsets(grid.coordinates)
    positions = table[:, _X : _X + len(offsets)] + table[:, _COUNT, None] * offsets
    return Sums(table[:, _COUNT].astype(np.int64), positions, table[:, _VALUES:])


def mean_by_label(values: Array, labels: Array, n_ids: int, threads: int) -> Floats:
    rows = labels.reshape(-1, labels.shape[-1])
    return sum_by_label(values, rows, Grid.of(rows.shape), n_ids, threads).means


@kernel
def _sum(queue: Array, values: Array, labels: Array, height: int, depth: int, sums: Floats) -> None:
    n_rows, width, n_channels = values.shape
    for part in claim(queue):
        copies = sums[np.uint64(part)]
        for number in range(part * n_rows // len(sums), (part + 1) * n_rows // len(sums)):
            row, y, z = np.uint64(number), number % height, number // height % depth
            for x in range(width):
                own = copies[x & (_COPIES - 1), labels[row, x]]
                own[_COUNT] += 1
                own[_X] += x
                own[_Y] += y
                if z:
                    own[_Z] += z
                if n_channels == 3:  # A constant count lets the usual case be unrolled.
                    for channel in range(3):
                        own[_VALUES + channel] += values[row, x, channel]
                else:
                    for channel in range(n_channels):
                        own[_VALUES + channel] += values[row, x, channel]
