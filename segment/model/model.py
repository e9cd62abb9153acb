"""A model: clusters of pixels that can be applied to any image."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from segment.arrays import Array, Floats
from segment.features.space import FeatureSpace
from segment.fields import gather
from segment.image.chunks import Image, open_image
from segment.image.loading import ImageLike
from segment.keywords import suggesting
from segment.model.classes import Classes, Groups, Merge
from segment.model.clustering import Clustering
from segment.model.file import read_model, write_model
from segment.model.labelling import label_image
from segment.notices import counted
from segment.options import DEFAULT_MAX_PIXELS, ChannelAxis, PixelOptions, thread_count


def merged_model(model: Model, merge: Merge, sizes: Array) -> Model:
    """The centres stay. Mean colours are mixed by the `sizes` of the old ids."""
    return replace(
        model,
        colors=merge.averaged(model.colors, sizes).round().astype(np.uint8),
        label_colors=model.label_colors[merge.sources - 1],
        given_classes=merge.classes,
    )


if TYPE_CHECKING:
    from segment.mrf.smoothing import Smoothing


@dataclass(frozen=True, eq=False)
class Model:
    """Fitted clusters. The same colour gets the same id in every image that they are applied to.

    Attributes
    ----------
    centers : (k, d) float64
        In feature units; row i is id i + 1, or after marks or a merge, id `classes.ids[i]`.
    colors : (ids, 3) uint8
        Each id's mean colour in the images that it was fitted on.
    """

    space: FeatureSpace
    centers: Floats
    tie_order: Array = field(repr=False)  # Rows of `centers`; a tie goes to the one listed first
    colors: Array = field(repr=False)
    label_colors: Array = field(repr=False)
    has_fixed_colors: bool = field(repr=False)  # Draw `colors` in place of an image's own means
    smoothing: Smoothing | None = None
    given_classes: Classes | None = None  # By marks or a merge

    @property
    def classes(self) -> Classes:
        """The id of each centre, and the names that ids were given."""
        return self.given_classes or Classes.plain(len(self.centers))

    def merge(self, groups: Groups) -> Model:
        """The model with some ids joined and named, as `Segmentation.merge` does it.

        Parameters
        ----------
        groups : dict
            The id or ids for each name, such as {"crop": [2, 3], "soil": 1}.

        Returns
        -------
        Model
        """

        return merged_model(self, Merge.of(self.classes, groups), np.ones(len(self.colors)))

    @suggesting
    def apply(
        self,
        image: ImageLike,
        *,
        min_size: int = 0,
        mask: ImageLike | None = None,
        channel_axis: ChannelAxis = "auto",
        bands: str | Sequence[int] | None = None,
        value_range: str | Sequence[float] | None = None,
        nodata: float | None = None,
        spacing: float | Sequence[float] | None = None,
        unit: str | None = None,
        alpha: bool | None = None,
        max_pixels: int = DEFAULT_MAX_PIXELS,
        threads: int | None = None,
    ) -> Clustering:
        """Give each pixel the id of its nearest centre, with any flattening and votes of the fit.

        Parameters
        ----------
        image : array, Pillow image, path or Dask array
            An image, a volume (z, y, x) or a series of volumes (t, z, y, x), with or without
            channels. The path may be a folder of slices. It is never modified.
        min_size : int
            Give each patch under this many pixels to its most similar neighbour.
        mask : array, Pillow image or path, optional
            Use only the pixels where this is set. The others get label 0.
        channel_axis : int or None, optional
            The axis of the channels, or None for grey. Without it, an array must be H×W, or H×W×C
            with up to 16 channels.
        bands : sequence of int or str, optional
            Read only these bands, counted from 1 and in this order: [4, 3, 2] or "30,20,10-12".
        value_range : (low, high), optional
            The values that count as 0 and 1. By default a picture's nominal range, what a
            measurement holds, or a model's own.
        nodata : float, optional
            Exclude the pixels with this value.
        spacing : float or sequence of float, optional
            The size of a pixel, or its length along each axis in array order. By default the
            file's.
        unit : str, optional
            The unit of the spacing, such as "mm". Given alone, it converts the file's spacing.
        alpha : bool, optional
            Whether the last of 2 or 4 channels is transparency.
        max_pixels : int
            Refuse a file of more pixels or voxels than this.
        threads : int, optional
            All cores by default. It never changes the result.

        Returns
        -------
        Clustering
        """
        options, threads = gather(PixelOptions, locals()), thread_count(threads)
        return apply_model(
            self, open_image(image, reading_for(self, options), threads), options.min_size, threads
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON.

        Parameters
        ----------
        path : path
            An existing file is replaced only if it is a model too.
        """
        write_model(Path(path), self)

    def __repr__(self) -> str:
        ids, features = len(self.classes.used), self.centers.shape[1]
        return f"<Model of {counted(ids, 'id')} on {counted(features, 'feature')}>"


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` or `segment fit` wrote.

    Parameters
    ----------
    path : path
        The JSON file, from this release or any earlier one.

    Returns
    -------
    Model
    """
    return Model(**read_model(Path(path)))


def reading_for(model: Model, options: PixelOptions) -> PixelOptions:
    """An image is read with the model's bands, unless others are asked for."""
    bands = model.space.color.bands
    return replace(options, bands=bands) if bands and options.bands is None else options


def apply_model(model: Model, image: Image, min_size: int, threads: int) -> Clustering:
    if (image.n_channels, model.space.color.n_channels) == (1, 3):
        image = image.in_color()
    return Clustering(image, label_image(model, image, threads), model, threads, min_size)
