"""k-means on the pixels of one image."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from segment.arrays import Seed
from segment.data.chunks import Chunks
from segment.data.loading import ImageLike
from segment.data.opening import Image, open_image
from segment.features.layouts import lay_out
from segment.features.pool import Pool, contribution_of
from segment.features.space import FeatureSpace
from segment.model.clustering import Clustering
from segment.model.fitting import fit_layout, fit_pool
from segment.model.labelling import label_image
from segment.notices import report_progress
from segment.options import DEFAULT_MAX_PIXELS, Count, ImageOptions, gather, thread_count
from segment.view.display import DisplayRange


def segment_image(
    image: ImageLike,
    n_clusters: Count = None,
    *,
    features: str | Sequence[bool] | None = None,
    color_space: str = "rgb",
    position_weight: float | None = None,
    standardize: bool = False,
    init: str | ArrayLike = "k-means++",
    colors: str | Sequence[Any] | None = None,
    n_init: int = 3,
    max_iter: int = 100,
    tol: float = 1e-4,
    empty: str | None = None,
    min_size: int = 0,
    mask: ImageLike | None = None,
    alpha: bool | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    rng: Seed = 0,
    threads: int | None = None,
) -> Clustering:
    """Cluster the pixels of an image by colour, and by position if asked.

    Parameters
    ----------
    image : array, Pillow image, path or Dask array
        H×W or H×W×C. It is never modified.
    n_clusters : int or "auto", optional
        8 by default, or the number of starting centres. "auto" takes the best of 2 to 12.
    features : str or sequence of bool, optional
        Letters from "rgbxy", or a 0/1 mask over the channels and then x and y. All channels by
        default.
    color_space : {"rgb", "lab"}
        "lab" clusters in CIELAB, and makes the letters "labxy".
    position_weight : float, optional
        How much position counts, 0.25 by default. Without `features`, giving it adds position.
    standardize : bool
        Divide each channel or column by its standard deviation.
    init : str or (k, d) array
        "k-means++", "random", "max-min", "mean-std", "first", "strided", "stratified", or the
        starting centres in feature units.
    colors : str or sequence of colours, optional
        Starting colours, such as "#966e46,white". With `max_iter=0` they stay fixed.
    n_init : int
        Starts to try; the lowest inertia wins.
    max_iter : int
        The most centre updates; 0 only assigns.
    tol : float
        Stop when the centres' summed squared movement is at most this share of the mean variance.
    empty : {"relocate", "keep"}, optional
        An empty cluster moves to the worst-fitted sample by default, or stays where it is.
    min_size : int
        Give each patch under this many pixels to its most similar neighbour.
    mask : array, Pillow image or path, optional
        Use only the pixels where this is set. The others get label 0.
    alpha : bool, optional
        Whether the last of 2 or 4 channels is transparency.
    max_pixels : int
        Refuse a file of more pixels than this.
    rng : int, numpy.random.Generator or None
        The seed of every random choice.
    threads : int, optional
        All cores by default. It never changes the result.

    Returns
    -------
    Clustering
        For a Dask array, its `labels` are a Dask array too.

    Examples
    --------
    >>> image = np.array([[250, 255, 10], [240, 0, 5]], np.uint8)
    >>> segment_image(image, 2).labels
    array([[2, 2, 1],
           [2, 1, 1]], dtype=uint8)
    """
    options = gather(ImageOptions, locals())
    return cluster_image(open_image(image, options, thread_count(threads)), options)


def cluster_image(image: Image, options: ImageOptions) -> Clustering:
    threads = thread_count(options.threads)
    if isinstance(image, Chunks):
        model, history, _ = fit_pool(_pooled(image, options), options)
        labels = label_image(model, image, threads)
    else:
        space = FeatureSpace.choose(options, image.n_channels, image.range)
        layout = lay_out(image, space, threads)
        model, history, labels = fit_layout(layout, space, DisplayRange.of(image), options, image)
        del layout.samples  # As large as the image, and no longer needed
        ids = history.ids.astype(np.min_scalar_type(len(model.centers)))
        labels = layout.paint(labels, ids)
    return Clustering(image, labels, model, threads, options.min_size, history)


def _pooled(image: Chunks, options: ImageOptions) -> Pool:
    import dask

    pool, chunks = Pool(options), enumerate(image.delayed())
    contribute, request = dask.delayed(contribution_of), dask.delayed(pool.request, traverse=False)
    # A few at a time, because all that they contribute might not fit in memory.
    while batch := list(islice(chunks, max(16, 2 * thread_count(options.threads)))):
        tasks = (contribute(pixels, request, number, pool.cutoff) for number, pixels in batch)
        for contribution in dask.compute(*tasks):
            pool.add(contribution)
        report_progress("chunks", batch[-1][0] + 1, len(image))
    return pool
