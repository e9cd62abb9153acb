"""The objects in a selection: their label image, region properties and outlines."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.colors.names import COLOR_WORDS
from segment.colors.notation import parse_color
from segment.colors.palettes import label_colors
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.io.pictures import png
from segment.measure.calipers import caliper_sizes
from segment.measure.components import ConnectedComponents, label_components, object_runs
from segment.measure.perimeters import crofton_perimeters
from segment.measure.properties import (
    Sums,
    max_by_label,
    mean_by_label,
    measure_shapes,
    sum_by_label,
)
from segment.measure.small_components import merge_small
from segment.measure.watershed import split_touching
from segment.notices import counted
from segment.options import ObjectOptions
from segment.plot.render import with_background
from segment.results.labelled import LabelledImage
from segment.results.outlines import Drawing
from segment.results.pictures import side_by_side
from segment.results.selection import Selection, selection_name
from segment.results.statistics import channel_names, size_columns

_LOW_SIDES, _HIGH_SIDES = ("left", "top", "front"), ("right", "bottom", "back")
_N_COLORS = 255


class Objects:
    """The connected components of a selection, as `Segmentation.objects` returns them.

    Attributes
    ----------
    labels : unsigned integers, of the image's shape without its channels
        Ids from 1 to `len(objects)`, in raster order; 0 is the background.
    """

    def __init__(
        self, labelled: LabelledImage, selection: Selection, options: ObjectOptions
    ) -> None:
        self._labelled = labelled
        self._pixels = labelled.image.whole("objects").without_lone_slice()
        self._ids, self._class_ids = selection.ids, [part.ids for part in selection.classes]
        masks = [part.mask for part in selection.classes] or [selection.mask]
        masks = [mask.reshape(self._pixels.grid.shape) for mask in masks]
        flat = replace(labelled, image=self._pixels)
        self._labels, self._count = _label_objects(masks, flat, options)
        self.labels = self._labels.reshape(labelled.labels.shape)

    def __len__(self) -> int:
        return self._count

    @property
    def sizes(self) -> Array:
        """The number of pixels in each object."""
        return self._sums.counts

    @cached_property
    def palette(self) -> Array:
        """(ids + 1, 3) uint8: each id's colour, random unless it has a class; row 0 is black."""
        if not self._class_ids:
            return with_background(np.resize(label_colors(_N_COLORS, 0), (len(self), 3)))
        colors = self._labelled.palette.copy()
        for number, name in self._labelled.classes.names.items():
            if name in COLOR_WORDS:
                colors[number] = parse_color(name, "find")
        return with_background(colors[self._main_ids])

    def stats(self) -> dict[str, Array]:
        """Return the columns of objects.csv, with a row for each object.

        They are id, pixels, area or volume with its unit if the spacing is known, the centroid and
        bounding box in pixels, t, diameter, the shape descriptors, each channel's mean, sum and
        maximum, edge, and class.
        """
        grid, sums, runs = self._pixels.grid, self._sums, object_runs(self._labels)
        sizes, bases = grid.sizes(self._labels, sums.counts), grid.bases(sums.centroids)
        shapes = measure_shapes(runs, grid.shape, len(self), bases)
        lengths, widths = caliper_sizes(runs, grid.shape, shapes, bases).T
        columns = {
            "id": np.arange(1, len(self) + 1),
            "pixels": sums.counts,
            **size_columns(sizes, grid),
            **dict(zip(grid.coordinates, sums.centroids.T, strict=True)),
            **({"t": shapes.times} if "t" in grid.axes else {}),
            **dict(zip(_LOW_SIDES, shapes.lows.T, strict=False)),
            **dict(zip(_HIGH_SIDES, shapes.highs.T, strict=False)),
            "diameter": _diameters(sizes, grid),
            "length": lengths,
            "width": widths,
            **_axis_columns(shapes.covariances),
        }
        if "z" not in grid.axes:
            perimeters = crofton_perimeters(self._labels, runs, sums.counts, grid.basis, bases)
            columns |= _outline_columns(perimeters, sizes)
        return columns | {
            **_channel_columns(self._pixels, sums, runs),
            "edge": _touches_edge(self._labels, len(self), self._pixels)[1:],
            "class": self._labelled.legend.names[self._main_ids - 1],
        }

    def to_geojson(self) -> str:
        """Return the text of outlines.geojson, with each object's id on its feature."""
        return self._drawing().to_geojson()

    def to_svg(self) -> str:
        """Return the text of outlines.svg, with a group for each object."""
        return self._drawing().to_svg()

    def _drawing(self) -> Drawing:
        colors, legend = self._labelled.display.show(self._sums.means), self._labelled.legend
        names = [selection_name(self._ids, legend)] * len(self)
        if self._class_ids:
            names = legend.names[self._main_ids - 1].tolist()
        return Drawing(self._pixels, self._labels, names, colors, "detection", self._labels)

    @cached_property
    def _main_ids(self) -> Array:
        """The selected id that most of each object's pixels have."""
        if len(self._ids) == 1:
            return np.full(len(self), self._ids[0])
        return _commonest(self.labels, len(self), self._labelled.labels, self._ids)

    @cached_property
    def _sums(self) -> Sums:
        pixels = self._pixels
        return sum_by_label(
            pixels.values, self._labels, pixels.grid, len(self), self._labelled.threads
        )

    def _repr_png_(self) -> bytes:
        name = counted(len(self), "object")
        return png(side_by_side(self._labelled, self.labels, self.palette, name))

    def __repr__(self) -> str:
        return f"<{len(self):,} Objects in {self._pixels.grid} pixels>"


def class_counts(objects: Objects) -> list[int]:
    """Return the number of objects in each of the selection's classes."""
    return [int(np.isin(objects._main_ids, ids).sum()) for ids in objects._class_ids]


def _by_time(array: Array, grid: Grid) -> Array:
    """Return the array with a leading time axis, which has length 1 if the grid has none."""
    return array if "t" in grid.axes else array[None]


def _spatial_spacing(grid: Grid) -> tuple[float, ...]:
    return grid.spacing[-len(grid.coordinates) :]


def _label_objects(
    masks: Sequence[Mask], labelled: LabelledImage, options: ObjectOptions
) -> tuple[Array, int]:
    """Return the label image of the wanted objects in disjoint masks, and their number.

    Ids run on across time points.
    """
    pixels = labelled.image.whole("objects")
    grid, (least, most), count, by_time = pixels.grid, options.diameters, 0, []
    for time in range(len(_by_time(pixels.values, grid))):
        parts = [_by_time(mask, grid)[time] for mask in masks]
        if options.split:
            parts = [_split(mask, time, labelled, options) for mask in parts]
        components = ConnectedComponents(_combined(parts), corners=True)
        diameters = _diameters(_component_sizes(components, grid), grid)
        is_kept = (components.labels != 0) & (components.sizes >= labelled.min_size)
        labels, count = components.numbered(
            is_kept & (least <= diameters) & (diameters <= most), count
        )
        by_time.append(labels)
    labels = np.stack(by_time) if "t" in grid.axes else by_time[0]
    if options.edge:
        return labels, count
    is_inside = ~_touches_edge(labels, count, pixels)
    is_inside[0] = False
    count = int(is_inside.sum())
    return (np.cumsum(is_inside) * is_inside).astype(np.min_scalar_type(count))[labels], count


def _split(mask: Mask, time: int, labelled: LabelledImage, options: ObjectOptions) -> Array:
    """Return labels that differ between the touching objects in the mask of one time point."""
    pixels = labelled.image.whole("objects")
    grid = pixels.grid
    values = _by_time(pixels.values, grid)[time]
    included = None if pixels.included is None else _by_time(pixels.included, grid)[time]
    least, most = options.diameters
    radius = math.sqrt(least * most) / 2 if 0 < least * most < math.inf else None
    spacing = _spatial_spacing(grid)
    parts = split_touching(mask, values, included, spacing, radius, least / 2, labelled.threads)
    if labelled.min_size <= 1:
        return parts
    parts, count = label_components(parts)
    means = mean_by_label(values, parts, count, labelled.threads)
    return merge_small(parts, labelled.min_size, values, means)


def _combined(layers: Sequence[Array]) -> Array:
    """Return one image of disjoint label images or masks, in which no two share a label."""
    if len(layers) == 1:
        return layers[0]
    image, count = np.zeros(layers[0].shape, np.uint32), 0
    for layer in layers:
        labels, count = label_components(layer, count)
        image += labels
    return image


def _component_sizes(components: ConnectedComponents, grid: Grid) -> Floats:
    """Return the area or volume of each component. Only on a map does its place matter."""
    counts = components.sizes
    if not grid.ground:
        return np.asarray(counts * grid.pixel_size)
    return grid.sizes(components.paint(np.arange(1, len(counts) + 1, dtype=np.int32)), counts)


def _diameters(sizes: Floats, grid: Grid) -> Floats:
    """Return the diameters of the discs or balls of these areas or volumes."""
    n_axes = len(grid.coordinates)
    return np.asarray((2 * n_axes * sizes / math.pi) ** (1 / n_axes))


def _commonest(objects: Array, count: int, labels: Array, ids: list[int]) -> Array:
    """Return which of the `ids` in `labels` each of `count` objects has most of, or the lowest."""
    objects, labels = objects.ravel(), labels.ravel()
    is_start = np.append(True, (objects[1:] != objects[:-1]) | (labels[1:] != labels[:-1]))
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=len(labels)) * np.isin(labels[starts], ids)
    keys = objects[starts].astype(np.int64) << 32 | labels[starts]
    pairs, places = np.unique(keys, return_inverse=True)
    pairs = pairs[np.lexsort((-np.bincount(places, lengths), pairs >> 32))]
    return np.asarray(pairs[np.searchsorted(pairs >> 32, np.arange(1, count + 1))] & 0xFFFFFFFF)


def _channel_columns(pixels: Pixels, sums: Sums, runs: Array) -> dict[str, Array]:
    """Return each channel's mean, sum and maximum. Sums of whole numbers are written in full."""
    is_whole = pixels.values.dtype.kind != "f" and np.abs(sums.values).max(initial=0) < 2**53
    tables = {
        "": sums.means,
        "_sum": sums.values.astype(np.int64) if is_whole else sums.values,
        "_max": max_by_label(pixels.values, runs, len(sums.counts)),
    }
    return {
        name + suffix: column
        for suffix, table in tables.items()
        for name, column in zip(channel_names(pixels), table.T, strict=True)
    }


def _axis_columns(covariances: Floats) -> dict[str, Array]:
    """Return the axes and angle of the ellipses or ellipsoids with these (n, d, d) covariances."""
    n_axes = covariances.shape[-1]
    variances = np.linalg.eigvalsh(covariances).clip(0)
    smallest, largest = variances[:, 0], variances[:, -1]
    ratios = np.divide(smallest, largest, out=np.ones_like(largest), where=largest > 0)
    columns = {
        "major_axis": 2 * np.sqrt((n_axes + 2) * largest),
        "minor_axis": 2 * np.sqrt((n_axes + 2) * smallest),
        "eccentricity": np.sqrt(1 - ratios),
    }
    if n_axes == 2:  # Anticlockwise from the x axis as the image is shown, where y runs down
        (xx, xy), (_, yy) = covariances.T
        columns["angle"] = np.degrees(np.arctan2(-2 * xy, xx - yy) / 2).round(9) % 180
    return columns


def _outline_columns(perimeters: Floats, areas: Floats) -> dict[str, Array]:
    """Return perimeter and circularity, which is capped at 1: tiny perimeters come out short."""
    circularities = np.minimum(4 * math.pi * areas / perimeters**2, 1)
    return {"perimeter": perimeters, "circularity": circularities}


def _touches_edge(labels: Array, count: int, pixels: Pixels) -> Mask:
    """Return which ids from 0 have a pixel at the image's border, or beside an excluded pixel."""
    touches = np.zeros(count + 1, bool)
    for axis in range(-len(pixels.grid.coordinates), 0):
        lines = np.moveaxis(labels, axis, 0)
        touches[lines[[0, -1]]] = True
        if pixels.included is not None:
            included = np.moveaxis(pixels.included, axis, 0)
            is_border = included[1:] != included[:-1]
            touches[lines[1:][is_border]] = touches[lines[:-1][is_border]] = True
    return touches
