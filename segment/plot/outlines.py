"""Tints and outlines over a photo, in the manner of a political map.

A border is a dark seam, with a band of each side's colour along it. A pixel learns how near a
border is from how many points on a ring around it have another label, which also smooths the lines.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from segment.arrays import Array, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_ROWS_PER_PART = 64
_TINT, _BAND, _SEAM = 38, 255, 215  # Opacities, of 256
_BANDS_PER_DIAGONAL = 190
_BANDS_PER_PATCH = 9  # Bands are narrower where they would fill the patches.
_CELLS_PER_DIAGONAL, _CELLS_PER_ID = 700, 16  # Specks are judged in cells as fine as either says.
_CELLS_PER_AREA = 12
_CLEAN, _SPECKLED = 0.2, 0.45  # Shares of cells on a border, between which outlines fade
_FAINTEST = 0.25
_TAKEOVER = 80  # The tint grows by this much as the outlines fade.


class _Ring(NamedTuple):
    offsets: Array  # (points, 2): down and across
    gain: int  # The opacity that each point with another label adds


def draw_outlines(image: Array, photo: Array, labels: Array, colors: Array, threads: int) -> None:
    """Fill `image` with one plane of `photo`, tinted and outlined."""
    diagonal = apparent_diagonal(labels)
    id_width = math.sqrt(labels.size / len(colors))
    cell = max(1, round(min(diagonal / _CELLS_PER_DIAGONAL, id_width / _CELLS_PER_ID)))
    on_border = _on_border(labels[::cell, ::cell])
    patch_width = 2 * cell / max(np.count_nonzero(on_border) / on_border.size, 1e-6)
    width = max(1, min(diagonal / _BANDS_PER_DIAGONAL, patch_width / _BANDS_PER_PATCH))
    strengths = _strengths(on_border)
    if cell > 1:
        strengths = strengths.repeat(cell, axis=1)

    n_parts = -(-len(labels) // _ROWS_PER_PART)
    scratch = np.empty((n_parts, 2, labels.shape[1]), np.uint8)
    inputs = frozen(photo), frozen(labels), frozen(colors), frozen(strengths)
    run_parts(_draw, n_parts, threads, *inputs, cell, _band(width), _seam(width), scratch, image)


def apparent_diagonal(image: Array) -> float:
    """What lines and numbers scale with: the diagonal, but less for a long thin image."""
    height, width = image.shape[:2]
    return math.sqrt(math.hypot(height, width) * math.sqrt(2 * height * width))


def _on_border(labels: Array) -> Array:
    on_border = np.zeros(labels.shape, bool)
    on_border[1:] = labels[1:] != labels[:-1]
    on_border[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return on_border


def _strengths(on_border: Array) -> Array:
    """The opacity of each cell's outlines. Among specks they would hide the photo, so they fade."""
    shares = Image.fromarray(on_border * np.uint8(255)).reduce(_CELLS_PER_AREA)
    strengths = np.interp(np.asarray(shares) / 255, (_CLEAN, _SPECKLED), (255, 255 * _FAINTEST))
    coarse = Image.fromarray(strengths.astype(np.uint8))
    return np.asarray(coarse.resize(on_border.shape[::-1], Image.Resampling.BILINEAR))


def _band(width: float) -> _Ring:
    if width < 1.5:
        return _Ring(_circle(1, 4), 180)
    return _Ring(_circle(width, 12), 86)


def _seam(width: float) -> _Ring:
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
def _count_others(labels: Array, y: int, offsets: Array, counts: Array) -> None:
    """For each pixel of row `y`, at how many of the offsets there is another label."""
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
def _to_weights(labels: Array, strengths: Array, band: _Ring, seam: _Ring, row: Array) -> None:
    """Turn a row's counts into how much of the colour is added, and how much of the photo goes."""
    for x in range(len(labels)):
        strength, is_included = strengths[x], np.uint8(labels[x] != 0)
        tint = _TINT + ((255 - strength) * _TAKEOVER >> 8)
        ink = max(min(row[0, x] * np.int16(band.gain), _BAND) * strength >> 8, tint) * is_included
        shade = (min(row[1, x] * np.int16(seam.gain), _SEAM) * strength >> 8) * is_included
        row[0, x] = ink * (256 - shade) >> 8
        row[1, x] = 256 - ((256 - ink) * (256 - shade) >> 8)


@kernel
def _draw(
    queue: Array,
    photo: Array,
    labels: Array,
    colors: Array,
    strengths: Array,
    cell: int,
    band: _Ring,
    seam: _Ring,
    scratch: Array,
    image: Array,
) -> None:
    height, width = labels.shape
    for part in claim(queue):
        weights = scratch[part]
        for row in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, height)):
            _count_others(labels, row, band.offsets, weights[0])
            _count_others(labels, row, seam.offsets, weights[1])
            _to_weights(labels[row], strengths[row // cell], band, seam, weights)
            y = np.uint64(row)
            for x in range(width):
                label, ink, kept = labels[y, x], weights[0, x], 256 - weights[1, x]
                for channel in range(3):
                    mixed = photo[y, x, channel] * kept + colors[label, channel] * ink
                    image[y, x, channel] = mixed >> 8
