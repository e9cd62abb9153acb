"""Each label's pixel count, centroid and mean, and the table that reports them."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import kernel
from segment.jit.parts import claim, spread

_MAX_PARTS = 16
_PIXELS_PER_PART = 1 << 17
_COPIES = 4  # Neighbours mostly share a label; adding to separate copies spares them the wait.


class Sums(NamedTuple):
    table: Floats  # A row for each id from 1: the count, then the sums of x, y and the channels

    @property
    def counts(self) -> Array:
        return self.table[:, 0].astype(np.int64)

    @property
    def averages(self) -> Floats:
        """x, y and the channels; NaN for an id with no pixels."""
        with np.errstate(invalid="ignore"):
            return self.table[:, 1:] / self.table[:, :1]

    @property
    def means(self) -> Floats:
        return self.averages[:, 2:]

    def columns(self, colors: list[str]) -> dict[str, Array]:
        """The columns of clusters.csv."""
        n_channels = self.means.shape[1]
        bands = [f"band{number}" for number in range(1, n_channels + 1)]
        names = ["x", "y", *{1: ["gray"], 3: ["red", "green", "blue"]}.get(n_channels, bands)]
        return {
            "id": np.arange(1, len(colors) + 1),
            "color": np.array(colors),
            "pixels": self.counts,
            "percent": 100 * self.counts / self.counts.sum(),
            **dict(zip(names, self.averages.T, strict=True)),
        }


def sum_by_label(values: Array, labels: Array, n_ids: int, threads: int) -> Sums:
    n_parts = max(1, min(_MAX_PARTS, labels.size // max(_PIXELS_PER_PART, 64 * n_ids)))
    sums = np.zeros((n_parts, _COPIES, n_ids + 1, 3 + values.shape[2]))
    spread(_sum, n_parts, threads, frozen(values), frozen(labels), sums)
    # Id 0 is left out first, because excluded pixels may hold NaN or infinity.
    return Sums(sums[:, :, 1:].sum(axis=(0, 1)))


@kernel
def _sum(queue: Array, values: Array, labels: Array, sums: Floats) -> None:
    height, width, n_channels = values.shape
    for part in claim(queue):
        for y in range(part * height // len(sums), (part + 1) * height // len(sums)):
            for x in range(width):
                copy, label = x & (_COPIES - 1), labels[np.uint64(y), x]
                sums[np.uint64(part), copy, label, 0] += 1
                sums[np.uint64(part), copy, label, 1] += x
                sums[np.uint64(part), copy, label, 2] += y
                if n_channels == 3:
                    for channel in range(3):
                        sums[np.uint64(part), copy, label, 3 + channel] += values[
                            np.uint64(y), x, channel
                        ]
                else:
                    for channel in range(n_channels):
                        sums[np.uint64(part), copy, label, 3 + channel] += values[
                            np.uint64(y), x, channel
                        ]
