"""The outlines of clusters, a selection or objects, as GeoJSON and SVG."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.colors.notation import to_hex
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.io.svg import Group, path_data, polygon_data, svg_text
from segment.io.units import symbol_of
from segment.io.vector import (
    Feature,
    geojson_text,
    polygon_texts,
    properties_text,
    qupath_classes,
)
from segment.measure.components import label_components
from segment.measure.contours import Outlines, trace
from segment.measure.coverage import covered, enlarged, subpixel_labels
from segment.measure.curves import Curves, smooth_outlines
from segment.measure.properties import mean_by_label
from segment.results.labelled import LabelledImage
from segment.results.selection import Selection, selection_name

# Limits on the total outline length, in pixel sides. Either makes a file of 100 MB or more.
_MAX_GEOJSON_SIDES, _MAX_SVG_SIDES = 10_000_000, 5_000_000
_TRAP_CELLS = 96  # Along the longer side. Traps hide hairlines down to about as many pixels.
_ZOOM, _MAX_ZOOMED_PIXELS = 2, 16_000_000  # A larger picture is fine enough as it is.
_PAGE_UNITS = "mm", "cm", "in"


class Drawing(NamedTuple):
    """Labels to outline, with the name and colour of each id from 1."""

    pixels: Pixels
    labels: Array
    names: Sequence[str]
    colors: Array
    kind: str = "annotation"  # QuPath's object type: "detection" suits many small objects.
    objects: Array | None = None  # A label image of objects, if each is to be one feature
    blends: Array | None = None  # (H, W, 3) uint8: the picture, if its edges blend the `colors`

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
        n_ids, (labels, zoom) = len(self.names), self._shapes()
        outlines = trace(labels, _MAX_SVG_SIDES, every_step=True)
        first_rings = _first_rings(outlines, n_ids)
        curves, is_seam = smooth_outlines(labels, outlines)
        curves = curves._replace(segments=curves.segments / zoom)
        paths, seams = path_data(*curves, first_rings), _seams(curves, is_seam, first_rings)
        traps = _traps(labels, zoom, n_ids) if is_seam.any() else seams
        colors = to_hex(self.colors)
        # The id with the longest outline is the likeliest to lie beside any gap.
        lengths = np.diff(outlines.ring_starts[first_rings])
        ground = colors[lengths.argmax()] if labels.all() else None
        groups = map(Group, range(1, n_ids + 1), self.names, colors, paths, seams, traps)
        used = [group for group in groups if group.name]  # A gap among the ids has no name.
        return svg_text(used, self.labels.shape[-2:], _page_size(self.pixels.grid), ground)

    def _shapes(self) -> tuple[Array, int]:
        """Return the (y, x) labels to trace as curves, and how many times they are enlarged."""
        plane, alpha = self.pixels.grid.middle, self.pixels.alpha
        labels, zoom = self.labels[plane], 1
        alpha = None if alpha is None else alpha[plane]
        if self.blends is not None and labels.size * _ZOOM**2 <= _MAX_ZOOMED_PIXELS:
            labels, zoom = subpixel_labels(labels, self.blends, self.colors, _ZOOM), _ZOOM
            alpha = None if alpha is None else enlarged(alpha, zoom)
        if alpha is None:
            return labels, zoom
        included = None if self.pixels.included is None or zoom > 1 else self.pixels.included[plane]
        return labels * covered(alpha, included), zoom


def draw_clusters(labelled: LabelledImage) -> Drawing:
    """Return the drawing of all ids, in their mean colours."""
    pixels, legend = labelled.image.whole("an outline"), labelled.legend
    blends = labelled.photo(1, pixels.grid.middle) if labelled.has_blended_edges else None
    return Drawing(pixels, labelled.labels, legend.names.tolist(), legend.colors, blends=blends)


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


def _first_rings(outlines: Outlines, n_ids: int) -> Array:
    """Return the (n_ids + 1,) index of each id's first ring, and then the number of rings."""
    firsts: Array = outlines.component_starts[np.searchsorted(outlines.labels, range(1, n_ids + 2))]
    return firsts


def _seams(curves: Curves, is_seam: Mask, first_rings: Array) -> list[str]:
    """Return the path data of each id's borders with higher ids."""
    is_first = np.diff(is_seam, prepend=False)
    is_first[curves.ring_starts[:-1]] = True
    firsts = np.flatnonzero(is_first & is_seam)
    starts = np.append(np.flatnonzero(is_first[is_seam]), is_seam.sum())
    cuts = np.searchsorted(firsts, curves.ring_starts[first_rings])
    return path_data(curves.segments[is_seam], curves.is_line[is_seam], starts, cuts, False)


def _traps(labels: Array, zoom: int, n_ids: int) -> list[str]:
    """Return the path data of each id in a coarse grey erosion of the (y, x) labels.

    So a border lies well inside the lower of its two ids, and nothing reaches an excluded pixel.
    """
    cell = zoom * -(-max(labels.shape) // (zoom * _TRAP_CELLS))
    lowest = labels
    for _ in range(2):
        rows = np.array(
            [lowest[top : top + cell].min(axis=0) for top in range(0, len(lowest), cell)]
        )
        padded = np.pad(rows, [(1, 1), (0, 0)], "edge")
        lowest = np.minimum.reduce([padded[:-2], rows, padded[2:]]).T
    outlines = trace(lowest, _MAX_SVG_SIDES)
    points = np.minimum(outlines.points * cell, labels.shape[::-1]) // zoom
    return polygon_data(points, outlines.ring_starts, _first_rings(outlines, n_ids))


def _page_size(grid: Grid) -> list[str]:
    """Return the SVG's height and width: physical if the unit is mm, cm or in, else in pixels."""
    spacing = np.array(grid.spacing[-2:])
    unit = symbol if (symbol := symbol_of(grid.unit)) in _PAGE_UNITS else ""
    lengths = grid.shape[-2:] * (spacing if unit else spacing / spacing.min())
    return [f"{length:.10g}{unit}" for length in lengths]
