"""The table of clusters: what `stats()` gives and clusters.csv holds."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from segment.arrays import Array, Mask, strips
from segment.colors.notation import to_hex
from segment.image.chunks import Image
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.measure.properties import Sums, sum_by_label
from segment.plot.content import Legend

_CHANNEL_NAMES = {1: ["gray"], 3: ["red", "green", "blue"]}


def sum_by_time(image: Image, labels: Array, n_ids: int, threads: int) -> list[Sums]:
    """The sums of each time point. An image with no time has one."""
    by_time = defaultdict(list)
    for part in image.collect(partial(_sums_of_part, n_ids), threads, labels):
        for time, sums in part.items():
            by_time[time].append(sums)
    return [Sums.total(by_time[time]) for time in sorted(by_time)]


def _sums_of_part(n_ids: int, pixels: Pixels, labels: Array, threads: int) -> dict[int, Sums]:
    grid = pixels.grid
    if "t" not in grid.axes:
        return {0: sum_by_label(pixels.values, labels, grid, n_ids, threads)}
    moments = enumerate(zip(pixels.values, labels, strict=True), int(grid.origin[0]))
    return {time: sum_by_label(*moment, grid, n_ids, threads) for time, moment in moments}


def columns_of(by_time: list[Sums], image: Image, legend: Legend) -> dict[str, Array]:
    tables = [_columns_at(time, sums, image, legend) for time, sums in enumerate(by_time)]
    rows = legend.ids - 1
    return {name: np.concatenate([table[name][rows] for table in tables]) for name in tables[0]}


def legend_rows(legend: Legend) -> list[dict[str, Any]]:
    """The part of the table that needs no image."""
    columns = {**_share_columns(legend.colors, legend.counts), "name": legend.names}
    return rows_of({name: column[legend.ids - 1] for name, column in columns.items()})


def _share_columns(colors: Array, counts: Array) -> dict[str, Array]:
    return {
        "id": np.arange(1, len(counts) + 1),
        "color": np.array(to_hex(colors)),
        "pixels": counts,
        "percent": 100 * counts / max(counts.sum(), 1),
    }


def _columns_at(time: int, sums: Sums, image: Image, legend: Legend) -> dict[str, Array]:
    grid, n_ids = image.grid, len(legend.names)
    return {
        **_share_columns(legend.colors, sums.counts),
        **dict(zip(grid.coordinates, sums.centroids.T, strict=True)),
        **({"t": np.full(n_ids, time)} if "t" in grid.axes else {}),
        **dict(zip(channel_names(image), sums.means.T, strict=True)),
        **real_sizes(sums.counts, grid),
        "name": legend.names,
    }


def coverage(mask: Mask, pixels: Pixels) -> dict[str, object]:
    """How much of the image a selection or a cut-out takes, for a report."""
    count = int(np.count_nonzero(mask))
    sizes = {name: _tidy(size.item()) for name, size in real_sizes(count, pixels.grid).items()}
    return {"pixels": count, "percent": _tidy(100 * count / pixels.count), **sizes}


def real_sizes(counts: Any, grid: Grid) -> dict[str, Array]:
    """The area or volume of so many pixels, and its unit of length, if the spacing is known."""
    if grid.unit is None:
        return {}
    sizes = np.multiply(counts, grid.pixel_size)
    return {
        "volume" if "z" in grid.axes else "area": sizes,
        "unit": np.full(sizes.shape, grid.unit),
    }


def channel_names(image: Image) -> list[str]:
    """Picked bands keep their numbers."""
    if image.bands is None and image.n_channels in _CHANNEL_NAMES:
        return _CHANNEL_NAMES[image.n_channels]
    return [f"band{number}" for number in image.bands or range(1, image.n_channels + 1)]


def rows_of(columns: dict[str, Array]) -> list[dict[str, Any]]:
    """A table as plain rows, with None for NaN and no more digits than mean anything."""
    return [dict(zip(columns, row, strict=True)) for row in cells_of(columns)]


def cells_of(columns: dict[str, Array]) -> Iterator[tuple[object, ...]]:
    """The same without the names, and made only as they are needed."""
    for part in strips(len(columns["id"]), len(columns)):
        cells = (map(_tidy, column[part].tolist()) for column in columns.values())
        yield from zip(*cells, strict=True)


def _tidy(cell: object) -> object:
    if not isinstance(cell, float):
        return cell
    return None if math.isnan(cell) else float(f"{cell:.10g}")
