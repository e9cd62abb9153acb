"""The table of clusters: what `stats()` gives and clusters.csv holds."""

import math
from typing import Any

import numpy as np

from segment.arrays import Array
from segment.data.grid import Grid
from segment.labels.sums import Sums

_CHANNEL_NAMES = {1: ["gray"], 3: ["red", "green", "blue"]}


def columns_of(sums: Sums, grid: Grid, colors: list[str]) -> dict[str, Array]:
    n_channels = sums.values.shape[1]
    bands = [f"band{number}" for number in range(1, n_channels + 1)]
    return {
        "id": np.arange(1, len(colors) + 1),
        "color": np.array(colors),
        "pixels": sums.counts,
        "percent": 100 * sums.counts / sums.counts.sum(),
        **dict(zip(grid.coordinates, sums.centroids.T, strict=True)),
        **dict(zip(_CHANNEL_NAMES.get(n_channels, bands), sums.means.T, strict=True)),
    }


def rows_of(columns: dict[str, Array]) -> list[dict[str, Any]]:
    """The same as plain rows, with None for NaN and no more digits than mean anything."""
    cells = (map(_tidy, column.tolist()) for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _tidy(cell: object) -> object:
    if not isinstance(cell, float):
        return cell
    return None if math.isnan(cell) else float(f"{cell:.10g}")
