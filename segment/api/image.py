"""k-means on the pixels of one image."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from segment.arrays import Seed
from segment.fields import gather
from segment.image.chunks import Chunks, Image, open_image
from segment.image.loading import ImageLike
from segment.keywords import suggesting
from segment.model.labelling import label_image
from segment.model.training import fit_pixels
from segment.options import DEFAULT_MAX_PIXELS, ChannelAxis, Count, ImageOptions, thread_count
from segment.results.clustering import Clustering


@suggesting
def segment_image(
    image: ImageLike,
    n_clusters: Count = None,
    *,
    features: str | Sequence[bool] | None = None,
    color_space: str = "rgb",
    position_weight: float | None = None,
    smooth: float = 0.0,
    texture: bool = False,
    flatten: bool = False,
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

    Parameters
    ----------
    image : array, Pillow image, path or Dask array
        An image, a volume (z, y, x) or a series of volumes (t, z, y, x), with or without channels.
        The path may be a folder of slices. It is never modified.
    n_clusters : int or "auto", optional
        8 by default, or the number of starting centres. "auto" takes the best of 2 to 12.
    features : str or sequence of bool, optional
        Letters from "rgbxyz", or a 0/1 mask over the channels and then x, y and any z. All channels
        by default.
    color_space : {"rgb", "lab"}
        "lab" clusters in CIELAB, and makes the letters "labxy".
    position_weight : float, optional
        How much position counts, 0.25 by default. Without `features`, giving it adds position.
    smooth : float
        Let neighbours vote, by as much as the noise calls for. 1 suits most images, and 2 is
        cleaner.
    texture : bool
        Tell surfaces apart by their pattern as well as their colour. It smooths too.
    flatten : bool
        Even out the lighting first. Statistics stay in the image's own values.
    marks : array, Pillow image or path, optional
        Strokes that show each class, in place of `n_clusters`. In a label image the values become
        the ids, and 0 is unmarked. In a transparent layer each colour is a class.
    standardize : bool
        Divide each channel or column by its standard deviation.
    init : str or (k, d) array
        "k-means++", "random", "max-min", "mean-std", "first", "strided", "stratified"; "all",
        which keeps the best of those; or the starting centres in feature units.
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
    channel_axis : int or None, optional
        The axis of the channels, or None for grey. Without it, an array must be H×W, or H×W×C with
        up to 16 channels.
    bands : sequence of int or str, optional
        Read only these bands, counted from 1 and in this order: [4, 3, 2] or "30,20,10-12".
    value_range : (low, high), optional
        The values that count as 0 and 1. By default a picture's nominal range, what a measurement
        holds, or a model's own.
    nodata : float, optional
        Exclude the pixels with this value.
    spacing : float or sequence of float, optional
        The size of a pixel, or its length along each axis in array order. By default the file's.
    unit : str, optional
        The unit of the spacing, such as "mm". Given alone, it converts the file's spacing.
    alpha : bool, optional
        Whether the last of 2 or 4 channels is transparency.
    max_pixels : int
        Refuse a file of more pixels or voxels than this.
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
    >>> import numpy as np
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
        from segment.api.chunked import fit_chunks

        image, fitted = fit_chunks(image, options)
        labels = None
    else:
        fitted, labels = fit_pixels(image, options)
    labels = label_image(fitted.model, image, threads) if labels is None else labels
    return Clustering(image, labels, fitted.model, threads, options.min_size, fitted.trace)
