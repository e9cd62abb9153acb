"""The objects in a selection: their label image, region properties and outlines."""

import math
from functools import cached_property

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.colors.palettes import label_colors
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.io.pictures import png
from segment.measure.components import label_components
from segment.measure.properties import Shapes, Sums, measure_shapes, sum_by_label
from segment.measure.watershed import split_touching
from segment.notices import counted
from segment.plot.render import with_background
from segment.results.labelled import LabelledImage
from segment.results.outlines import Drawing
from segment.results.pictures import side_by_side
from segment.results.selection import Selection, selection_name
from segment.results.statistics import channel_names, real_sizes

_LOW_SIDES, _HIGH_SIDES = ("left", "top", "front"), ("right", "bottom", "back")
_N_COLORS = 255


class Objects:
    """The connected components of a selection, as `Segmentation.objects` returns them.

    Attributes
    ----------
    labels : unsigned integers, of the image's shape without its channels
        Ids from 1 to `len(objects)`, in raster order; 0 is the background.
    """

    def __init__(self, labelled: LabelledImage, selection: Selection, split: bool) -> None:
        self._labelled, self._pixels = labelled, labelled.image.whole("objects")
        self._name = selection_name(selection, labelled.legend)
        self.labels, self._count = _label_objects(selection.mask, self._pixels, split)

    def __len__(self) -> int:
        return self._count

    @property
    def sizes(self) -> Array:
        """The number of pixels in each object."""
        return self._sums.counts

    @cached_property
    def palette(self) -> Array:
        """(ids + 1, 3) uint8: a random colour for each id; row 0 is black."""
        return with_background(np.resize(label_colors(_N_COLORS, 0), (len(self), 3)))

    def stats(self) -> dict[str, Array]:
        """Return the columns of objects.csv, with a row for each object.

        They are id, pixels, area or volume with its unit if the spacing is known, the centroid and
        bounding box in pixels, t, diameter, the shape descriptors, the channels' means, and edge.
        """
        grid, sums = self._pixels.grid, self._sums
        shapes = measure_shapes(_by_time(self.labels, grid), len(self), _spatial_spacing(grid))
        n_axes = len(grid.coordinates)
        sizes = sums.counts * grid.pixel_size
        return {
            "id": np.arange(1, len(self) + 1),
            "pixels": sums.counts,
            **real_sizes(sums.counts, grid),
            **dict(zip(grid.coordinates, sums.centroids.T, strict=True)),
            **({"t": shapes.times} if "t" in grid.axes else {}),
            **dict(zip(_LOW_SIDES, shapes.lows.T, strict=False)),
            **dict(zip(_HIGH_SIDES, shapes.highs.T, strict=False)),
            "diameter": (2 * n_axes * sizes / math.pi) ** (1 / n_axes),
            **_axis_columns(shapes.covariances),
            **({} if shapes.perimeters is None else _outline_columns(shapes.perimeters, sizes)),
            **dict(zip(channel_names(self._pixels), sums.means.T, strict=True)),
            "edge": _touches_edge(shapes, grid),
        }

    def to_geojson(self) -> str:
        """Return the text of outlines.geojson, with each object's id on its polygon."""
        return self._drawing().to_geojson()

    def to_svg(self) -> str:
        """Return the text of outlines.svg, with a group for each object."""
        return self._drawing().to_svg()

    def _drawing(self) -> Drawing:
        colors = self._labelled.display.show(self._sums.means)
        return Drawing(self._pixels, self.labels, [self._name] * len(self), colors, "detection")

    @cached_property
    def _sums(self) -> Sums:
        pixels = self._pixels
        return sum_by_label(
            pixels.values, self.labels, pixels.grid, len(self), self._labelled.threads
        )

    def _repr_png_(self) -> bytes:
        name = counted(len(self), "object")
        return png(side_by_side(self._labelled, self.labels, self.palette, name))

    def __repr__(self) -> str:
        return f"<{len(self):,} Objects in {self._pixels.grid} pixels>"


def _by_time(array: Array, grid: Grid) -> Array:
    """Return the array with a leading time axis, which has length 1 if the grid has none."""
    return array if "t" in grid.axes else array[None]


def _spatial_spacing(grid: Grid) -> tuple[float, ...]:
    return grid.spacing[-len(grid.coordinates) :]


def _label_objects(mask: Mask, pixels: Pixels, split: bool) -> tuple[Array, int]:
    """Return the objects' label image and their number. Ids run on across time points.

    With `split`, a watershed first separates the objects that touch.
    """
    grid, count, by_time = pixels.grid, 0, []
    for time, parts in enumerate(_by_time(mask, grid)):
        if split:
            values = _by_time(pixels.values, grid)[time]
            included = None if pixels.included is None else _by_time(pixels.included, grid)[time]
            parts = split_touching(parts, values, included, _spatial_spacing(grid))
        labels, count = label_components(parts, count)
        by_time.append(labels)
    return np.stack(by_time) if "t" in grid.axes else by_time[0], count


def _axis_columns(covariances: Floats) -> dict[str, Array]:
    """Return the axes and angle of the ellipses or ellipsoids with these (n, d, d) covariances."""
    n_axes = covariances.shape[-1]
    variances = np.linalg.eigvalsh(covariances).clip(0)
    smallest, largest = variances[:, 0], variances[:, -1]
    ratios = np.divide(smallest, largest, out=np.ones_like(largest), where=largest > 0)
    columns = {
        "length": 2 * np.sqrt((n_axes + 2) * largest),
        "width": 2 * np.sqrt((n_axes + 2) * smallest),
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


def _touches_edge(shapes: Shapes, grid: Grid) -> Mask:
    """Return the (n,) mask of objects whose bounding box touches the image's border."""
    lengths = grid.shape[::-1][: len(grid.coordinates)]
    return np.asarray(((shapes.lows == 0) | (shapes.highs == lengths)).any(axis=1))
