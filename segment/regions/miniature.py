"""A downscaled copy of an image, on which superpixels and edge cues are computed."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask
from segment.filters.block_mean import downscale
from segment.filters.blur import binomial_blur
from segment.regions.projection import OF_BYTES, Projection


class Miniature(NamedTuple):
    """A downscaled image, each of whose cells is the mean of `step`×`step` pixels."""

    step: int
    values: Array  # (h, w, C), in the image's own channels and type
    lab: Array  # (planes, h, w) float32; excluded cells are filled in from around them
    included: Mask | None
    projection: Projection = OF_BYTES  # From `values` to `lab`


def shrink(
    photo: Array,
    included: Mask | None,
    n_cells: float,
    threads: int,
    projection: Projection = OF_BYTES,
) -> Miniature:
    """Return the miniature of an (H, W, C) `photo` that has about `n_cells` included cells."""
    n_pixels = photo[..., 0].size if included is None else np.count_nonzero(included)
    step = max(1, min(round((n_pixels / n_cells) ** 0.5), min(photo.shape[:2])))
    if step > 1:
        photo, included = downscale(photo, step, included, threads)
    lab = projection.planes(photo, included, threads)
    if included is not None:
        weighted = binomial_blur(np.vstack([lab, included[None]], dtype=np.float32), 1, 1, 2, 4, 8)
        lab = np.where(included, lab, weighted[:-1] / np.maximum(weighted[-1], 1e-12))
    return Miniature(step, photo, lab, included, projection)
