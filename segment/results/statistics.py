"""Tables of measurements: the columns of clusters.csv, and plain rows for CSV and JSON."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from segment.arrays import Array, Mask, strips
from segment.colors.notation import to_hex
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.measure.properties import Sums
from segment.plot.content import Legend
from segment.results.labelled import LabelledImage

_CHANNEL_NAMES = {1: ["gray"], 3: ["red", "green", "blue"]}


def cluster_columns(labelled: LabelledImage) -> dict[str, Array]:
    """Return the columns of clusters.csv, with a row for each id at each time point."""
    tables = list(tables_by_time(labelled))
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def tables_by_time(labelled: LabelledImage) -> Iterator[dict[str, Array]]:
    """Yield the columns of clusters.csv for each time point."""
    has_time = "t" in labelled.image.grid.axes
    for time, sums in enumerate(labelled.sums_by_time):
        yield _columns_at(time if has_time else None, sums, labelled)


def total_columns(labelled: LabelledImage) -> dict[str, Array]:
    """Return the columns of clusters.csv over all time points together."""
    return _columns_at(None, labelled.sums, labelled)


def legend_rows(legend: Legend) -> list[dict[str, Any]]:
    """Return a row for each id, with those columns of clusters.csv that need no image."""
    columns = {**_share_columns(legend.colors, legend.counts), "name": legend.names}
    return rows_of({name: column[legend.ids - 1] for name, column in columns.items()})


def _share_columns(colors: Array, counts: Array) -> dict[str, Array]:
    return {
        "id": np.arange(1, len(counts) + 1),
        "color": np.array(to_hex(colors)),
        "pixels": counts,
        "percent": 100 * counts / max(counts.sum(), 1),
    }


def _columns_at(time: int | None, sums: Sums, labelled: LabelledImage) -> dict[str, Array]:
    """Return the columns for one time point or for all, with a row for each id in use."""
    image, legend = labelled.image, labelled.legend
    grid, n_ids = image.grid, len(legend.names)
    # Only a map's areas depend on where the labels lie, and slicing a Dask array is slow.
    labels = labelled.labels[time] if grid.ground and time is not None else labelled.labels
    columns = {
        **_share_columns(legend.colors, sums.counts),
        **dict(zip(grid.coordinates, sums.centroids.T, strict=True)),
        **({} if time is None else {"t": np.full(n_ids, time)}),
        **dict(zip(channel_names(image), sums.means.T, strict=True)),
        **size_columns(grid.sizes(labels, sums.counts), grid),
        "name": legend.names,
    }
    return {name: column[legend.ids - 1] for name, column in columns.items()}


def coverage(mask: Mask, count: int, n_included: int, grid: Grid) -> dict[str, object]:
    """Return the pixel count, percentage and physical size of a mask, for a report."""
    columns = size_columns(grid.sizes(mask.view(np.uint8), np.array([count])), grid)
    sizes = {name: _rounded(column.item()) for name, column in columns.items()}
    return {"pixels": count, "percent": _rounded(100 * count / n_included), **sizes}


def size_columns(sizes: Array, grid: Grid) -> dict[str, Array]:
    """Return the columns for (n,) areas or volumes and their unit, or none if there is no unit."""
    if grid.unit is None:
        return {}
    return {
        "volume" if "z" in grid.axes else "area": sizes,
        "unit": np.full(sizes.shape, grid.unit),
    }


def channel_names(image: Image) -> list[str]:
    """Return the channels' column names. Bands that were picked keep their numbers."""
    if image.bands is None and image.n_channels in _CHANNEL_NAMES:
        return _CHANNEL_NAMES[image.n_channels]
    return [f"band{number}" for number in image.bands or range(1, image.n_channels + 1)]


def rows_of(columns: dict[str, Array]) -> list[dict[str, Any]]:
    """Return a table as a list of dicts, with None for NaN and floats to 10 significant digits."""
    return [dict(zip(columns, row, strict=True)) for row in cells_of(columns)]


def cells_of(columns: dict[str, Array]) -> Iterator[tuple[object, ...]]:
    """Yield the values of `rows_of` as tuples, converting a few rows at a time."""
    for part in strips(len(columns["pixels"]), len(columns)):
        cells = (map(_rounded, column[part].tolist()) for column in columns.values())
        yield from zip(*cells, strict=True)


def _rounded(cell: object) -> object:
    if not isinstance(cell, float):
        return cell
    return None if math.isnan(cell) else float(f"{cell:.10g}")
