"""The network's view of a photo: an embedding for each of about 800 patches, whatever its size."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from segment.arrays import Array, Mask
from segment.errors import InputError
from segment.filters.block_mean import downscale
from segment.image.grid import Grid
from segment.image.ranges import ValueRange
from segment.image.rgb import Display
from segment.semantic.transformer import MEAN_COLOR, PATCH_SIDE, forward
from segment.semantic.weights import load_weights

_N_PATCHES = 800  # The time grows faster than their number.
_LEAST_ATTENTION = 0.05  # Of the mean; a floor under the logarithm


class Patches(NamedTuple):
    """The features of the h×w patches that tile a picture, or those at some points of it."""

    embeddings: Array  # (h, w, 3, 384): at layers 6, 9 and 12, each of unit length
    attention: Array  # (h, w, 6): the log of each head's attention from the class token; 0 if even

    def at(self, y: Array, x: Array) -> "Patches":
        """Return the (n, ...) features at (n,) points, given as shares of the height and width."""
        embeddings, attention = (_interpolated(planes, y, x) for planes in self)
        return Patches(unit_length(embeddings), attention)


def unit_length(vectors: Array) -> Array:
    """Return the vectors along the last axis scaled to a length of 1, unless they are 0."""
    return np.asarray(vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-12)[..., None])


def require_picture(grid: Grid, n_channels: int) -> None:
    """Raise InputError unless each plane of an image is a grey or colour picture."""
    if "z" in grid.axes:
        raise InputError(
            "semantic is for pictures, and this is a volume; leave it out, or pass one slice"
        )
    if n_channels not in (1, 3):
        raise InputError(
            f"semantic is for grey or colour pictures, and this has {n_channels} bands; "
            "leave it out, or pick red, green and blue with --bands"
        )


def patches_of(
    photo: Array, included: Mask | None, value_range: ValueRange, threads: int
) -> Patches:
    """Return the patches of an (H, W, 1 or 3) photo. Excluded pixels count as plain grey."""
    height, width = photo.shape[:2]
    n_rows = min(max(round(math.sqrt(_N_PATCHES * height / width)), 1), _N_PATCHES)
    size = round(_N_PATCHES / n_rows) * PATCH_SIDE, n_rows * PATCH_SIDE
    step = max(min(width // size[0], height // size[1]) // 2, 1)
    if step > 1:
        photo, included = downscale(photo, step, included, threads)
    picture = Display(value_range).show(photo)
    if included is not None:
        picture = np.where(included[..., None], picture, (255 * MEAN_COLOR).astype(np.uint8))
    extent = 0, 0, width / step, height / step
    small = Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC, extent)
    return _patches(small.tobytes(), n_rows, threads)


@lru_cache(maxsize=2)
def _patches(picture: bytes, n_rows: int, threads: int) -> Patches:
    """Return the patches of a resized picture. Frames and windows ask for them again and again."""
    colors = np.frombuffer(picture, np.uint8).reshape(n_rows * PATCH_SIDE, -1, 3)
    tokens, attention = forward(load_weights(), colors, threads)
    n_layers, _, n_channels = tokens.shape
    embeddings = unit_length(tokens[:, 1:].swapaxes(0, 1)).reshape(n_rows, -1, n_layers, n_channels)
    attention = np.log(attention / attention.mean(axis=1, keepdims=True) + _LEAST_ATTENTION)
    return Patches(embeddings, attention.T.reshape(n_rows, -1, len(attention)))


def _interpolated(planes: Array, y: Array, x: Array) -> Array:
    """Return (n, ...) bilinear samples of (h, w, ...) `planes`, at shares of their extent."""
    result = np.zeros((len(y), *planes.shape[2:]), np.float32)
    for rows, down in _taps(y, planes.shape[0]):
        for columns, across in _taps(x, planes.shape[1]):
            result += (planes[rows, columns].T * (down * across)).T
    return result


def _taps(shares: Array, count: int) -> list[tuple[Array, Array]]:
    """Return the index and the weight of the patch before each point, and of the one after it."""
    places = (shares * count - 0.5).clip(0, count - 1)
    before = places.astype(np.intp)
    weights = (places - before).astype(np.float32)
    return [(before, 1 - weights), (np.minimum(before + 1, count - 1), weights)]
