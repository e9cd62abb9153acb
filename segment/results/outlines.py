"""The outlines of clusters, a selection or objects, as GeoJSON and SVG."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.colors.notation import to_hex
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.io.units import symbol_of
from segment.io.vector import (
    Feature,
    Group,
    geojson_text,
    path_data,
    polygon_texts,
    properties_text,
    qupath_classes,
    svg_text,
)
from segment.measure.components import label_components
from segment.measure.contours import Outlines, trace
from segment.measure.curves import smooth_outlines
from segment.measure.properties import mean_by_label
from segment.results.labelled import LabelledImage
from segment.results.selection import Selection, selection_name

# Limits on the total outline length, in pixel sides. Either makes a file of 100 MB or more.
_MAX_GEOJSON_SIDES, _MAX_SVG_SIDES = 10_000_000, 5_000_000
_PAGE_UNITS = "mm", "cm", "in"


class Drawing(NamedTuple):
    """Labels to outline, with the name and colour of each id from 1."""

    pixels: Pixels
    labels: Array
    names: Sequence[str]
    colors: Array
    kind: str = "annotation"  # QuPath's object type: "detection" suits many small objects.
    objects: Array | None = None  # A label image of objects, if each is to be one feature

    def to_geojson(self) -> str:
        """Return GeoJSON text with a feature for each object or component, in every plane.

        A valid polygon cannot narrow to a point, so an object that does is a MultiPolygon.
        """
        traced = self.labels if self.objects is None else self.objects
        outlines, geometry = trace(traced, _MAX_GEOJSON_SIDES), self.pixels.geometry
        grid, colors = self.pixels.grid, self.colors.tolist()
        planes = [
            dict(zip(grid.axes, index, strict=False)) for index in np.ndindex(grid.shape[:-2])
        ]
        classes = qupath_classes(self.names, are_distinct=self.kind == "annotation")

        @cache
        def properties(label: int) -> str:
            row = label - 1
            return properties_text(label, self.names[row], classes[row], colors[row], self.kind)

        starts = outlines.ring_starts, outlines.component_starts
        polygons = polygon_texts(outlines.points, *starts, geometry.transform)
        firsts = np.arange(len(polygons))
        if self.objects is not None:
            keys = outlines.labels.astype(np.int64) * len(planes) + outlines.planes
            firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        # A polygon starts at the top left corner of one of its pixels.
        x, y = outlines.points[outlines.ring_starts[outlines.component_starts[firsts]]].T
        ids = self.labels.reshape(grid.planes)[outlines.planes[firsts], y, x]
        features = map(
            Feature,
            (polygons[first:end] for first, end in pairwise([*firsts.tolist(), len(polygons)])),
            map(properties, ids.tolist()),
            np.add.reduceat(_areas(outlines, grid), firsts).tolist(),
            (planes[number] for number in outlines.planes[firsts].tolist()),
        )
        return geojson_text(features, geometry, "px" if grid.unit is None else grid.unit)

    def to_svg(self) -> str:
        """Return SVG text with a group of smoothed shapes for each id, in the middle plane."""
        grid, ids = self.pixels.grid, range(1, len(self.names) + 1)
        labels = self.labels[grid.middle]
        outlines = trace(labels, _MAX_SVG_SIDES, every_step=True)
        first_rings = outlines.component_starts[np.searchsorted(outlines.labels, [*ids, ids.stop])]
        paths = path_data(*smooth_outlines(labels, outlines), first_rings)
        colors = to_hex(self.colors)
        # Anti-aliasing leaves hairline gaps between shapes. They are backed with the colour of the
        # id with the longest outline, which is the likeliest to lie beside any gap.
        lengths = np.diff(outlines.ring_starts[first_rings])
        backing = colors[lengths.argmax()] if labels.all() else None
        groups = map(Group, ids, self.names, colors, paths)
        used = (group for group in groups if group.name)  # A gap among the ids has no name.
        return svg_text(used, labels.shape, _page_size(grid), backing)


def draw_clusters(labelled: LabelledImage) -> Drawing:
    """Return the drawing of all ids, in their mean colours."""
    pixels, legend = labelled.image.whole("an outline"), labelled.legend
    return Drawing(pixels, labelled.labels, legend.names.tolist(), legend.colors)


def draw_selection(labelled: LabelledImage, selection: Selection) -> Drawing:
    """Return the drawing of a selection as id 1, in its mean colour."""
    pixels, labels = labelled.image.whole("an outline"), selection.mask.view(np.uint8)
    colors = labelled.display.show(mean_by_label(pixels.values, labels, 1, labelled.threads))
    objects = pixels.grid.at_each_time(lambda mask: label_components(mask)[0], labels)
    name = selection_name(selection.ids, labelled.legend)
    return Drawing(pixels, labels, [name], colors, objects=objects)


def _areas(outlines: Outlines, grid: Grid) -> Floats:
    """Return the area of each polygon, in the grid's unit."""
    counts = np.zeros(outlines.numbers.max(initial=0), np.int64)
    counts[outlines.numbers - 1] = outlines.sizes
    return grid.areas(outlines.components, counts).take(outlines.numbers - 1)


def _page_size(grid: Grid) -> list[str]:
    """Return the SVG's height and width: physical if the unit is mm, cm or in, else in pixels."""
    spacing = np.array(grid.spacing[-2:])
    unit = symbol if (symbol := symbol_of(grid.unit)) in _PAGE_UNITS else ""
    lengths = grid.shape[-2:] * (spacing if unit else spacing / spacing.min())
    return [f"{length:.10g}{unit}" for length in lengths]
