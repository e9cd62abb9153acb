"""k-means on the pixels of one image."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from segment.api.live import refitter_for
from segment.arrays import Seed
from segment.image.chunks import Chunks, Image, open_image
from segment.image.loading import ImageLike
from segment.keywords import gather, public_api
from segment.model.labelling import label_image
from segment.model.training import fit_pixels
from segment.options import DEFAULT_MAX_PIXELS, ChannelAxis, Count, ImageOptions, thread_count
from segment.results.clustering import Clustering, with_refitter


@public_api
def segment_image(
    image: ImageLike,
    n_clusters: Count = None,
    *,
    features: str | Sequence[bool] | None = None,
    color_space: str = "rgb",
    position_weight: float | None = None,
    smooth: float = 0.0,
    texture: bool = False,
    semantic: bool = False,
    flatten: bool = False,
    find: str | Sequence[str] | None = None,
    marks: ImageLike | None = None,
    standardize: bool = False,
    init: str | ArrayLike = "k-means++",
    colors: str | Sequence[Any] | None = None,
    n_init: int = 3,
    max_iter: int = 100,
    tol: float = 1e-4,
    empty: str | None = None,
    min_size: int = 0,
    mask: ImageLike | None = None,
    channel_axis: ChannelAxis = "auto",
    stack_axis: str | None = None,
    bands: str | Sequence[int] | None = None,
    value_range: str | Sequence[float] | None = None,
    nodata: float | None = None,
    spacing: float | Sequence[float] | None = None,
    unit: str | None = None,
    alpha: bool | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    rng: Seed = 0,
    threads: int | None = None,
) -> Clustering:
    """Cluster the pixels of an image by colour, and by position if asked.

    Returns
    -------
    Clustering
        For a Dask array, its `labels` are a Dask array too.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.array([[250, 255, 10], [240, 0, 5]], np.uint8)
    >>> segment_image(image, 2).labels
    array([[2, 2, 1],
           [2, 1, 1]], dtype=uint8)
    """
    options = gather(ImageOptions, locals())
    return cluster_image(open_image(image, options, thread_count(threads)), options)


def cluster_image(image: Image, options: ImageOptions) -> Clustering:
    """Return the clustering of an opened image, which is in memory or in Dask chunks."""
    threads = thread_count(options.threads)
    if isinstance(image, Chunks):
        from segment.api.many import fit_chunks

        image, fitted = fit_chunks(image, options)
        labels = None
    else:
        fitted, labels = fit_pixels(image, options)
    labels = label_image(fitted.model, image, threads) if labels is None else labels
    result = Clustering.of(image, labels, fitted.model, threads, options.min_size, fitted.trace)
    return with_refitter(result, partial(refitter_for, cluster_image, options))
