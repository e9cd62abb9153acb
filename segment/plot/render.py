"""Label images as colour pictures: filled from a palette, or tinted and outlined over the image.

An outline is a dark seam, with a band of each side's colour along it, as on a political map. A
pixel's nearness to a boundary is estimated by counting the points on a ring around it that have
another label, which also anti-aliases the lines.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from segment.arrays import Array, frozen
from segment.image.chunks import is_dask_array
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts
from segment.measure.properties import mean_by_label
from segment.plot.recoloring import unlike_neighbors

_ROWS_PER_PART = 64

# Neighbouring ids, and room for their numbers, are found in labels subsampled to about this side,
_COARSE_SIDE = 400
_COARSE_PIXELS_PER_ID = 10  # or less so, to keep an average id this many pixels across.
_MAX_COMPARED_PLANES = 16

_TINT, _BAND, _SEAM = 38, 255, 215  # Opacities, out of 256
_BANDS_PER_DIAGONAL = 190
_BANDS_PER_COMPONENT = 9  # Bands are narrower where they would fill the connected components.

# Outlines fade where boundaries are dense. Density is measured on the finer of these two grids,
_CELLS_PER_DIAGONAL, _CELLS_PER_ID = 700, 16
_DENSITY_WINDOW = 12  # in squares of this many cells a side.
_FADE_START, _FADE_END = 0.2, 0.45  # Fractions of the cells that lie on a boundary
_MIN_OPACITY = 0.25
_EXTRA_TINT = 80  # The tint's opacity grows by up to this much as the outlines fade.


def with_background(colors: Array) -> Array:
    """Return the (n + 1, 3) palette that ids index: black for 0, then the (n, 3) `colors`."""
    palette = np.zeros((len(colors) + 1, 3), np.uint8)
    palette[1:] = colors
    return palette


def mean_colors(photo: Array, labels: Array, otherwise: Array) -> Array:
    """Return the (n, 3) mean of an RGB photo under each id from 1, or else `otherwise`."""
    means = mean_by_label(photo, labels, len(otherwise), 1)
    return np.where(np.isnan(means), otherwise, means.round()).astype(np.uint8)


def fill(labels: Any, palette: Array, threads: int = 1) -> Array:
    """Return `palette[labels]` as uint8 with a last axis of RGB. It is lazy for a Dask array."""
    if is_dask_array(labels):
        meta = np.empty((0,) * (labels.ndim + 1), np.uint8)
        shape = {"new_axis": labels.ndim, "chunks": (*labels.chunks, (3,)), "meta": meta}
        lazy: Array = labels.map_blocks(fill, palette=palette, **shape)
        return lazy
    rows = frozen(labels).reshape(-1, labels.shape[-1])
    image = np.empty((*rows.shape, 3), np.uint8)
    run_parts(_fill, -(-len(rows) // _ROWS_PER_PART), threads, rows, frozen(palette), image)
    return image.reshape(*labels.shape, 3)


def overlay(
    photo: Array,
    labels: Array,
    palette: Array,
    threads: int,
    numbered: bool = False,
    is_steady: bool = False,
) -> Array:
    """Return the (..., H, W, 3) photo with each id tinted, outlined and optionally numbered.

    An id has its colour in `palette`, unless a neighbour's is too similar; with `is_steady`, as for
    the frames of a video, it always has. Id 0 is left as it is.
    """
    from segment.plot.numbers import write_ids

    side = max(_COARSE_SIDE, _COARSE_PIXELS_PER_ID * math.sqrt(len(palette)))
    step = max(1, round(math.sqrt(math.prod(labels.shape[-2:])) / side))
    coarse = labels[..., ::step, ::step]
    planes = coarse.reshape(-1, *coarse.shape[-2:])
    compared = planes[:: -(-len(planes) // _MAX_COMPARED_PLANES)]
    colors = palette if is_steady else unlike_neighbors(palette, compared)
    image, diagonal = np.empty(photo.shape, np.uint8), _apparent_diagonal(*labels.shape[-2:])
    for plane in np.ndindex(labels.shape[:-2]):
        _draw_outlines(image[plane], photo[plane], labels[plane], colors, threads)
        if numbered:
            write_ids(image[plane], frozen(coarse[plane]), step, colors, diagonal)
    return image


@kernel
def _fill(queue: Array, labels: Array, palette: Array, image: Array) -> None:
    for part in claim(queue):
        for row in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, len(labels))):
            y = np.uint64(row)
            for x in range(labels.shape[1]):
                label = labels[y, x]
                for channel in range(3):
                    image[y, x, channel] = palette[label, channel]


class _Ring(NamedTuple):
    """The points around a pixel at which labels are compared with its own."""

    offsets: Array  # (points, 2): rows and columns from the pixel
    gain: int  # The opacity that each point with another label adds


def _draw_outlines(image: Array, photo: Array, labels: Array, colors: Array, threads: int) -> None:
    """Fill the (H, W, 3) `image` with one plane of `photo`, tinted and outlined."""
    diagonal = _apparent_diagonal(*labels.shape)
    id_width = math.sqrt(labels.size / len(colors))
    cell = max(1, round(min(diagonal / _CELLS_PER_DIAGONAL, id_width / _CELLS_PER_ID)))
    on_boundary = _boundaries(labels[::cell, ::cell])
    component_width = 2 * cell / max(np.count_nonzero(on_boundary) / on_boundary.size, 1e-6)
    if len(colors) > 2:  # The background makes objects no wider. A lone mask has to stand out.
        component_width *= np.count_nonzero(labels[::cell, ::cell]) / on_boundary.size
    width = max(1, min(diagonal / _BANDS_PER_DIAGONAL, component_width / _BANDS_PER_COMPONENT))
    opacities = _outline_opacities(on_boundary)
    if cell > 1:
        opacities = opacities.repeat(cell, axis=1)

    n_parts = -(-len(labels) // _ROWS_PER_PART)
    scratch = np.empty((n_parts, 2, labels.shape[1]), np.uint8)
    inputs = frozen(photo), frozen(labels), frozen(colors), frozen(opacities)
    run_parts(
        _blend,
        n_parts,
        threads,
        *inputs,
        cell,
        _band_ring(width),
        _seam_ring(width),
        scratch,
        image,
    )


def _apparent_diagonal(height: int, width: int) -> float:
    """Return the length that lines and numbers scale with: the diagonal, less for thin images."""
    return math.sqrt(math.hypot(height, width) * math.sqrt(2 * height * width))


def _boundaries(labels: Array) -> Array:
    """Return the mask of pixels whose label differs from that above or to the left."""
    on_boundary = np.zeros(labels.shape, bool)
    on_boundary[1:] = labels[1:] != labels[:-1]
    on_boundary[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return on_boundary


def _outline_opacities(on_boundary: Array) -> Array:
    """Return each cell's uint8 outline opacity. Dense outlines would hide the photo, and fade."""
    densities = Image.fromarray(on_boundary * np.uint8(255)).reduce(_DENSITY_WINDOW)
    opacities = np.interp(
        np.asarray(densities) / 255, (_FADE_START, _FADE_END), (255, 255 * _MIN_OPACITY)
    )
    coarse = Image.fromarray(opacities.astype(np.uint8))
    return np.asarray(coarse.resize(on_boundary.shape[::-1], Image.Resampling.BILINEAR))


def _band_ring(width: float) -> _Ring:
    """Return the ring that draws a coloured band `width` pixels wide inside each boundary."""
    if width < 1.5:
        return _Ring(_circle(1, 4), 180)
    return _Ring(_circle(width, 12), 86)


def _seam_ring(width: float) -> _Ring:
    """Return the ring that draws the dark line between two bands of this width."""
    if width < 1.5:  # It would leave no band.
        return _Ring(_circle(0, 4), 0)
    if width < 5:  # One pixel wide, so on one side of the border
        return _Ring(np.array([[0, 1], [1, 0]]), 200)
    return _Ring(_circle(width / 5, 8), 86)


def _circle(radius: float, n_points: int) -> Array:
    angles = np.arange(n_points) * (2 * np.pi / n_points)
    offsets = np.rint(radius * np.column_stack([np.sin(angles), np.cos(angles)]))
    return np.asarray(offsets, np.int64)


@inline
def _count_other_labels(labels: Array, y: int, offsets: Array, counts: Array) -> None:
    """Set `counts[x]` to the number of offsets from pixel (y, x) that have another label."""
    height, width = labels.shape
    for x in range(width):
        counts[x] = 0
    for point in range(len(offsets)):
        row, across = np.uint64(min(max(y + offsets[point, 0], 0), height - 1)), offsets[point, 1]
        here, there = max(-across, 0), max(across, 0)
        for n in range(width - abs(across)):  # Unsigned indices let this run on vectors.
            own, other = np.uint64(here + n), np.uint64(there + n)
            counts[own] += np.uint8(labels[np.uint64(y), own] != labels[row, other])


@inline
def _to_weights(labels: Array, opacities: Array, band: _Ring, seam: _Ring, row: Array) -> None:
    """Turn the (2, W) counts of band and seam into blending weights out of 256, in place.

    `row[0]` becomes the weight of the id's colour, and `row[1]` the weight that the photo loses.
    """
    for x in range(len(labels)):
        opacity, is_included = opacities[x], np.uint8(labels[x] != 0)
        tint = _TINT + ((255 - opacity) * _EXTRA_TINT >> 8)
        ink = max(min(row[0, x] * np.int16(band.gain), _BAND) * opacity >> 8, tint) * is_included
        shade = (min(row[1, x] * np.int16(seam.gain), _SEAM) * opacity >> 8) * is_included
        row[0, x] = ink * (256 - shade) >> 8
        row[1, x] = 256 - ((256 - ink) * (256 - shade) >> 8)


@kernel
def _blend(
    queue: Array,
    photo: Array,
    labels: Array,
    colors: Array,
    opacities: Array,
    cell: int,
    band: _Ring,
    seam: _Ring,
    scratch: Array,
    image: Array,
) -> None:
    """Write the photo, blended with tints and outlines, into `image`, in strips of rows."""
    height, width = labels.shape
    for part in claim(queue):
        weights = scratch[part]
        for row in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, height)):
            _count_other_labels(labels, row, band.offsets, weights[0])
            _count_other_labels(labels, row, seam.offsets, weights[1])
            _to_weights(labels[row], opacities[row // cell], band, seam, weights)
            y = np.uint64(row)
            for x in range(width):
                label, ink, kept = labels[y, x], weights[0, x], 256 - weights[1, x]
                for channel in range(3):
                    mixed = photo[y, x, channel] * kept + colors[label, channel] * ink
                    image[y, x, channel] = mixed >> 8
