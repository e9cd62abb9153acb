"""Drawing label images."""

import math
from typing import Any

import numpy as np

from segment.arrays import Array, frozen
from segment.colors.palettes import unlike_neighbors
from segment.image.chunks import is_dask_array
from segment.jit.compiler import kernel
from segment.jit.parts import claim, run_parts

_ROWS_PER_PART = 64
# Neighbours and room for numbers are found in a sketch: the labels, thinned to about this side,
_SKETCH_SIDE = 400
_SKETCH_CELLS_PER_ID = 10  # or so that an average id is still this many cells across.
_MOST_COMPARED_PLANES = 16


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


def overlay(
    photo: Array, labels: Array, palette: Array, threads: int, numbered: bool = False
) -> Array:
    """The photo with each id lightly tinted and outlined, and with its number on it if asked.

    An id has its colour in `palette`, unless a neighbour's is too like it. Id 0 is left as it is.
    """
    from segment.plot.numbers import write_ids
    from segment.plot.outlines import draw_outlines

    side = max(_SKETCH_SIDE, _SKETCH_CELLS_PER_ID * math.sqrt(len(palette)))
    step = max(1, round(math.sqrt(math.prod(labels.shape[-2:])) / side))
    sketch = labels[..., ::step, ::step]
    planes = sketch.reshape(-1, *sketch.shape[-2:])
    colors = unlike_neighbors(palette, planes[:: -(-len(planes) // _MOST_COMPARED_PLANES)])
    image = np.empty(photo.shape, np.uint8)
    for plane in np.ndindex(labels.shape[:-2]):
        draw_outlines(image[plane], photo[plane], labels[plane], colors, threads)
        if numbered:
            write_ids(image[plane], frozen(sketch[plane]), step, colors)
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
