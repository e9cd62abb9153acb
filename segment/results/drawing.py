"""The outlines of clusters, a selection or objects, as GeoJSON and SVG."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from segment.arrays import Array
from segment.colors.notation import to_hex
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.io.vector import (
    Feature,
    Group,
    geojson_text,
    path_data,
    polygon_texts,
    properties_text,
    svg_text,
)
from segment.measure.contours import trace
from segment.measure.curves import smooth_outlines
from segment.measure.properties import mean_by_label
from segment.results.selection import Selection, selection_name

if TYPE_CHECKING:
    from segment.results.segmentation import Segmentation

# In sides of pixels. Either makes a file of 100 MB or more.
_MOST_GEOJSON_SIDES, _MOST_SVG_SIDES = 10_000_000, 5_000_000
_PAGE_UNITS = "mm", "cm", "in"


class Drawing(NamedTuple):
    """Labels to outline, with the name and colour of each id from 1."""

    pixels: Pixels
    labels: Array
    names: Sequence[str]
    colors: Array
    kind: str = "annotation"  # In QuPath, which keeps many small things as "detection"

    def to_geojson(self) -> str:
        """A polygon for each patch, in every plane."""
        outlines, tags = trace(self.labels, _MOST_GEOJSON_SIDES), self.pixels.geometry.geotags
        grid, colors = self.pixels.grid, self.colors.tolist()
        planes = [
            dict(zip(grid.axes, index, strict=False)) for index in np.ndindex(grid.shape[:-2])
        ]

        @cache
        def properties(label: int) -> str:
            return properties_text(label, self.names[label - 1], colors[label - 1], self.kind)

        features = map(
            Feature,
            polygon_texts(outlines.points, outlines.ring_starts, outlines.component_starts, tags),
            map(properties, outlines.labels.tolist()),
            (planes[number] for number in outlines.planes.tolist()),
        )
        return geojson_text(features, tags)

    def to_svg(self) -> str:
        """Of a stack, the middle slice."""
        grid, ids = self.pixels.grid, range(1, len(self.names) + 1)
        labels = self.labels[grid.middle]
        outlines = trace(labels, _MOST_SVG_SIDES, every_step=True)
        first_rings = outlines.component_starts[np.searchsorted(outlines.labels, [*ids, ids.stop])]
        paths = path_data(*smooth_outlines(labels, outlines), first_rings)
        colors = to_hex(self.colors)
        # The id with the longest outline is the likeliest to lie at any seam.
        lengths = np.diff(outlines.ring_starts[first_rings])
        backing = colors[lengths.argmax()] if labels.all() else None
        groups = map(Group, ids, self.names, colors, paths)
        used = (group for group in groups if group.name)  # A gap among the ids has no name.
        return svg_text(used, labels.shape, _page_size(grid), backing)


def draw_clusters(result: Segmentation) -> Drawing:
    pixels, legend = result.image.whole("an outline"), result.legend
    return Drawing(pixels, result.labels, legend.names.tolist(), legend.colors)


def draw_selection(result: Segmentation, selection: Selection) -> Drawing:
    """As one shape, with id 1."""
    pixels, labels = result.image.whole("an outline"), selection.mask.view(np.uint8)
    colors = result.display.show(mean_by_label(pixels.values, labels, 1, result.threads))
    return Drawing(pixels, labels, [selection_name(selection, result.legend)], colors)


def _page_size(grid: Grid) -> list[str]:
    """The true size, if it is in a unit of paper, and otherwise pixels in their true proportion."""
    spacing = np.array(grid.spacing[-2:])
    unit = grid.unit if grid.unit in _PAGE_UNITS else ""
    lengths = grid.shape[-2:] * (spacing if unit else spacing / spacing.min())
    return [f"{length:.10g}{unit}" for length in lengths]
