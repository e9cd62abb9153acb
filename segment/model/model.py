"""A model: clusters of pixels that can be applied to any image."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from segment.arrays import Array, Floats
from segment.data.loading import ImageLike
from segment.data.opening import Image, open_image
from segment.features.space import FeatureSpace
from segment.model.clustering import Clustering
from segment.model.file import read_model, write_model
from segment.model.labelling import label_image
from segment.options import DEFAULT_MAX_PIXELS, PixelOptions, gather, thread_count


@dataclass(frozen=True, eq=False)
class Model:
    """Fitted clusters. The same colour gets the same id in every image that they are applied to.

    Attributes
    ----------
    centers : (k, d) float64
        In feature units; row i is id i + 1.
    colors : (k, 3) uint8
        Each cluster's mean colour in the images that it was fitted on.
    """

    space: FeatureSpace
    centers: Floats
    tie_order: Array = field(repr=False)  # Rows of `centers`; a tie goes to the one listed first
    colors: Array = field(repr=False)
    label_colors: Array = field(repr=False)
    has_fixed_colors: bool = field(repr=False)  # Draw `colors` in place of an image's own means

    def apply(
        self,
        image: ImageLike,
        *,
        min_size: int = 0,
        mask: ImageLike | None = None,
        alpha: bool | None = None,
        max_pixels: int = DEFAULT_MAX_PIXELS,
        threads: int | None = None,
    ) -> Clustering:
        """Give each pixel the id of its nearest centre.

        Parameters
        ----------
        image : array, Pillow image, path or Dask array
            H×W or H×W×C. It is never modified.
        min_size : int
            Give each patch under this many pixels to its most similar neighbour.
        mask : array, Pillow image or path, optional
            Use only the pixels where this is set. The others get label 0.
        alpha : bool, optional
            Whether the last of 2 or 4 channels is transparency.
        max_pixels : int
            Refuse a file of more pixels than this.
        threads : int, optional
            All cores by default. It never changes the result.

        Returns
        -------
        Clustering
        """
        options, threads = gather(PixelOptions, locals()), thread_count(threads)
        return apply_model(self, open_image(image, options, threads), options.min_size, threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON.

        Parameters
        ----------
        path : path
            An existing file is replaced only if it is a model too.
        """
        write_model(Path(path), self)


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


def apply_model(model: Model, image: Image, min_size: int, threads: int) -> Clustering:
    return Clustering(image, label_image(model, image, threads), model, threads, min_size)
