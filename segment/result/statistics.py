"""The table of clusters: what `stats()` gives and clusters.csv holds."""

import math
from typing import Any

import numpy as np

from segment.arrays import Array
from segment.data.opening import Image
from segment.labels.sums import Sums
from segment.result.selection import Legend
from segment.view.colors import to_hex

_CHANNEL_NAMES = {1: ["gray"], 3: ["red", "green", "blue"]}


def columns_of(sums: Sums, image: Image, legend: Legend) -> dict[str, Array]:
    return {
        "id": np.arange(1, len(legend.names) + 1),
        "color": np.array(to_hex(legend.colors)),
        "pixels": sums.counts,
        "percent": 100 * sums.counts / max(sums.counts.sum(), 1),
        **dict(zip(image.grid.coordinates, sums.centroids.T, strict=True)),
        **dict(zip(channel_names(image), sums.means.T, strict=True)),
        "name": legend.names,
    }


def channel_names(image: Image) -> list[str]:
    """Picked bands keep their numbers."""
    if image.bands is None and image.n_channels in _CHANNEL_NAMES:
        return _CHANNEL_NAMES[image.n_channels]
    return [f"band{number}" for number in image.bands or range(1, image.n_channels + 1)]


def rows_of(columns: dict[str, Array]) -> list[dict[str, Any]]:
    """The same as plain rows, with None for NaN and no more digits than mean anything."""
    cells = (map(tidy, column.tolist()) for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def tidy(cell: object) -> object:
    if not isinstance(cell, float):
        return cell
    return None if math.isnan(cell) else float(f"{cell:.10g}")
