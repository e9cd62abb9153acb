"""Drawing label images."""

from typing import Any

import numpy as np

from segment.arrays import Array, frozen
from segment.data.chunks import is_dask_array
from segment.jit.compiler import kernel
from segment.jit.parts import claim, run_parts

_ROWS_PER_PART = 64
_TINT = 90  # Of 256
_PIXELS_PER_LINE_WIDTH = 1500


def with_background(colors: Array) -> Array:
    """A palette that ids index: black for 0, and then `colors`."""
    palette = np.zeros((len(colors) + 1, 3), np.uint8)
    palette[1:] = colors
    return palette


def fill(labels: Any, palette: Array, threads: int = 1) -> Array:
    """Each label in its colour. Labels in a Dask array give a Dask array."""
    if is_dask_array(labels):
        meta = np.empty((0,) * (labels.ndim + 1), np.uint8)
        shape = {"new_axis": labels.ndim, "chunks": (*labels.chunks, (3,)), "meta": meta}
        lazy: Array = labels.map_blocks(fill, palette=palette, **shape)
        return lazy
    rows = frozen(labels).reshape(-1, labels.shape[-1])
    image = np.empty((*rows.shape, 3), np.uint8)
    run_parts(_fill, -(-len(rows) // _ROWS_PER_PART), threads, rows, frozen(palette), image)
    return image.reshape(*labels.shape, 3)


def overlay(photo: Array, labels: Array, palette: Array, threads: int) -> Array:
    """The photo with each cluster tinted and outlined in its colour."""
    if labels.ndim > 2:
        planes = zip(photo, labels, strict=True)
        return np.stack([overlay(*plane, palette, threads) for plane in planes])
    image = np.empty(photo.shape, np.uint8)
    line = 1 + max(labels.shape) // _PIXELS_PER_LINE_WIDTH
    arguments = frozen(photo), frozen(labels), frozen(palette), line, image
    run_parts(_overlay, -(-len(labels) // _ROWS_PER_PART), threads, *arguments)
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


@kernel
def _overlay(
    queue: Array, photo: Array, labels: Array, palette: Array, line: int, image: Array
) -> None:
    height, width = labels.shape
    for part in claim(queue):
        for row in range(part * _ROWS_PER_PART, min((part + 1) * _ROWS_PER_PART, height)):
            y = np.uint64(row)
            above, below = np.uint64(max(row - line, 0)), np.uint64(min(row + line, height - 1))
            for x in range(width):
                left, right = np.uint64(max(x - line, 0)), np.uint64(min(x + line, width - 1))
                label = labels[y, x]
                is_edge = (labels[y, left] != label) | (labels[y, right] != label)
                is_edge |= (labels[above, x] != label) | (labels[below, x] != label)
                tint = (label != 0) * (_TINT + is_edge * (256 - _TINT))
                for channel in range(3):
                    mixed = photo[y, x, channel] * (256 - tint) + palette[label, channel] * tint
                    image[y, x, channel] = mixed >> 8
