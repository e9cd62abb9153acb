"""Semantic features as a feature group: a pretrained network's embedding of each cell.

Clustering such embeddings gives objects and their parts (Amir and others, 2021). They are brought
from patches to cells by joint bilateral upsampling (Kopf and others, 2007). Nothing is fitted to
the first image, so a channel means the same in every picture.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from PIL import Image

from segment.arrays import Array
from segment.errors import SegmentError
from segment.features.cells import CellImage, cell_grid, cell_means
from segment.features.groups import CellSettings, FeatureGroup
from segment.features.pixelwise import Color
from segment.filters.block_mean import downscale
from segment.filters.lab import to_lab
from segment.image.grid import Grid
from segment.image.pixels import Pixels
from segment.image.ranges import BYTES, ValueRange
from segment.image.rgb import Display
from segment.options import ImageOptions
from segment.semantic.discriminants import N_DISCRIMINANTS, checksum, discriminants
from segment.semantic.patches import patches_of, require_picture
from segment.semantic.transformer import one_blas_thread
from segment.semantic.weights import NETWORK, SHA256

_CELLS_PER_SIDE = 96
_SPATIAL_SIGMA, _COLOR_SIGMA = 1.5, 4.0  # In patches, and in Lab


@dataclass(frozen=True)
class Semantic(FeatureGroup):
    """The fields name what made the features, as centres mean nothing under any other."""

    option = "semantic"
    fit_reads_values = False
    cell_settings = CellSettings(details_per_side=8, smooth=0.5, cluster_spread=0.4)

    network: str = NETWORK
    sha256: str = SHA256
    discriminants: int = field(default_factory=checksum)

    def __post_init__(self) -> None:
        if (self.network, self.sha256, self.discriminants) != (NETWORK, SHA256, checksum()):
            raise SegmentError(
                f"the model was fitted on other semantic features, of {self.network!r:.60}, than "
                "this release has; upgrade segment, or fit it again"
            )

    @classmethod
    def fit(cls, options: ImageOptions, pixels: Pixels, grid: Grid, color: Color) -> Self:
        require_picture(grid, pixels.n_channels)
        return cls()

    @property
    def stride(self) -> int:
        """The least side of a cell. The network sees every photo at one size, so cells vary."""
        return 2

    def cell_side(self, grid: Grid) -> int:
        """Return the power of two that gives about the same cells at any resolution of a photo."""
        height, width = grid.shape[-2:]
        side = max(math.sqrt(height * width), height / 8, width / 8) / _CELLS_PER_SIDE
        return max(1 << max(round(math.log2(side)), 0), self.stride)

    @property
    def names(self) -> list[str]:
        return [f"semantic {n + 1}" for n in range(N_DISCRIMINANTS)]

    def halo(self, grid: Grid) -> tuple[int, ...]:
        """Return the size of a plane, since every patch attends to all the others."""
        return tuple(
            size * (axis in "yx") for axis, size in zip(grid.axes, grid.shape, strict=True)
        )

    def cells(self, pixels: Pixels, value_range: ValueRange, threads: int) -> CellImage:
        """Return the cells' means and discriminants, and the details. Each plane is a picture."""
        require_picture(pixels.grid, pixels.n_channels)
        side = self.cell_side(pixels.grid)
        details = _downscaled(pixels, self.detail_side(side), threads)
        means = cell_means(details, side // self.detail_side(side))
        guides = Display(value_range).show(means.values)
        channels = np.empty((*means.grid.shape, N_DISCRIMINANTS), np.float32)
        extent = pixels.grid.shape[-2] / side, pixels.grid.shape[-1] / side
        for plane in np.ndindex(pixels.grid.shape[:-2]):
            included = None if pixels.included is None else pixels.included[plane]
            patches = patches_of(pixels.values[plane], included, value_range, threads)
            channels[plane] = _upsampled(discriminants(patches.embeddings), guides[plane], extent)
        cells = replace(means, values=np.concatenate([means.values, channels], axis=-1))
        return CellImage.of(pixels, side, cells, details)


def _downscaled(pixels: Pixels, factor: int, threads: int) -> Pixels:
    """Return `cell_means` of whole planes, but in their own type, which is far quicker."""
    if factor == 1:
        return pixels
    grid = cell_grid(pixels.grid, factor)
    values = np.empty((*grid.shape, pixels.n_channels), pixels.values.dtype)
    included = None if pixels.included is None else np.empty(grid.shape, bool)
    for plane in np.ndindex(grid.shape[:-2]):
        mask = None if pixels.included is None else pixels.included[plane]
        values[plane], is_seen = downscale(pixels.values[plane], factor, mask, threads)
        if included is not None:
            included[plane] = is_seen
    return Pixels(values, grid, pixels.storage, included)


def _upsampled(patches: Array, guide: Array, extent: tuple[float, float]) -> Array:
    """Return (H, W, n) means of the (h, w, n) `patches` that are near each cell and of its colour.

    `guide` is the cells' (H, W, 3) sRGB. `extent` is the picture's height and width in cells.
    """
    shape = patches.shape[:2]
    small = Image.fromarray(guide).resize(shape[::-1], Image.Resampling.BOX, (0, 0, *extent[::-1]))
    of_cells = _coordinates(guide, np.divide(shape, extent))
    of_patches = _coordinates(np.asarray(small), np.ones(2))
    with one_blas_thread():
        weights = of_cells @ of_patches.T
        weights -= np.vecdot(of_patches, of_patches) / 2
        weights -= weights.max(axis=1, keepdims=True)
        np.exp(weights.clip(-30, out=weights), out=weights)  # Smaller numbers are slow.
        sums = weights @ patches.reshape(len(of_patches), -1)
    return np.asarray(sums / weights.sum(axis=1, keepdims=True)).reshape(*guide.shape[:2], -1)


def _coordinates(colors: Array, sides: Array) -> Array:
    """Return the (h × w, 5) place and colour of pixels, each of `sides` patches, in sigmas."""
    places = (np.indices(colors.shape[:2]).reshape(2, -1).T + 0.5) * sides
    lab = to_lab(colors.reshape(-1, 3), BYTES)
    return np.hstack([places / _SPATIAL_SIGMA, lab / _COLOR_SIGMA], dtype=np.float32)
