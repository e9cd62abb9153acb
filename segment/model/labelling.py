"""From a model's centres to the ids of an image's pixels."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from segment.arrays import Array, consecutive_ids
from segment.data.opening import Image
from segment.data.pixels import Pixels
from segment.features.layouts import Tiles
from segment.model.sweep import can_sweep, sweep

if TYPE_CHECKING:
    from segment.model.model import Model


def label_image(model: Model, image: Image, threads: int) -> Array:
    """The labels of an image in memory, or the Dask array of those of a chunked one."""
    space = model.space.adapted_to(image)
    adapted = model if space is model.space else replace(model, space=space)
    an_id = np.array(0, np.min_scalar_type(len(model.centers)))
    labels: Array = image.map(partial(label_pixels, adapted), threads, an_id)
    return labels


def label_pixels(model: Model, pixels: Pixels, threads: int) -> Array:
    """The labels of pixels whose values are stored as the model expects."""
    ids = consecutive_ids(len(model.centers))
    if pixels.count == 0:
        return np.zeros(pixels.grid.shape, ids.dtype)
    if can_sweep(model.space, len(ids)):
        return sweep(pixels, model.space, model.centers, model.tie_order, threads)
    tiles = Tiles(pixels, model.space, threads)
    return tiles.label(model.centers[model.tie_order], ids[model.tie_order])
