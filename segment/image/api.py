"""The library's entry points for clustering pixels."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, overload

import numpy as np
from PIL import Image

from segment.errors import InputError, OptionError, SegmentError
from segment.image.colors import Window
from segment.image.features import FeatureSpace
from segment.image.fitting import fit_layout
from segment.image.layouts import lay_out
from segment.image.lazy import Chunks, DaskArray, LazyClustering, is_dask_array
from segment.image.loading import ImageLike, is_path, load_named, load_pixels
from segment.image.model import Clustering, History, Model
from segment.image.pixels import Pixels
from segment.image.pool import Pool, Share, share_of
from segment.notices import notify, report_progress
from segment.options import Count, ImageOptions, thread_count
from segment.tasks import run_in_order


@overload
def segment_image(image: DaskArray, n_clusters: Count = None, **options: Any) -> LazyClustering: ...
@overload
def segment_image(image: ImageLike, n_clusters: Count = None, **options: Any) -> Clustering: ...
def segment_image(
    image: Any, n_clusters: Count = None, **options: Any
) -> Clustering | LazyClustering:
    """Cluster the pixels of an image by colour, and by position if asked.

    Parameters
    ----------
    image : H×W or H×W×C array, Pillow image, path or Dask array
    n_clusters : int or "auto"
        8 by default, or the number of starting centres or colours.
    **options
        features, color_space, position_weight, standardize, init, colors, n_init, max_iter, tol,
        empty, rng, mask, alpha, min_size, max_pixels and threads: see docs/options.md.

    Returns
    -------
    Clustering, or LazyClustering for a Dask array

    Examples
    --------
    >>> image = np.array([[250, 255, 10], [240, 0, 5]], np.uint8)
    >>> segment_image(image, 2).labels
    array([[2, 2, 1],
           [2, 1, 1]], dtype=uint8)
    """
    settings = ImageOptions(n_clusters, **options)
    if is_dask_array(image):
        chunks = Chunks(image, settings)
        model, history = _fit_pool(chunks.pooled(settings), settings)
        return LazyClustering(chunks, model, history.run)
    return cluster_pixels(load_named(image, settings, thread_count(settings.threads)), settings)


def cluster_pixels(pixels: Pixels, options: ImageOptions) -> Clustering:
    threads = thread_count(options.threads)
    space = FeatureSpace.choose(options, pixels.n_channels, pixels.scale)
    space.note_doubtful_scale(pixels)
    layout = lay_out(pixels, space, threads)
    model, history, labels = fit_layout(layout, space, Window.of(pixels), options, pixels)
    del layout.samples  # As large as the image, and no longer needed
    labels = layout.paint(labels, history.ids).astype(
        np.min_scalar_type(len(model.centers)), copy=False
    )
    return Clustering(pixels, labels, model, threads, options.min_size, history)


def fit_images(
    images: Iterable[ImageLike],
    n_clusters: Count = None,
    *,
    executor: Executor | None = None,
    **options: Any,
) -> Model:
    """Learn one set of clusters from any number of images, reading each of them once.

    With 8-bit colour-only features the fit is exact over every pixel. Otherwise it uses a seeded
    sample of a million pixels, and warns that it did.

    Parameters
    ----------
    images : iterable of arrays, Pillow images or paths
    n_clusters, **options
        As for `segment_image`, apart from min_size and the starts that need a pixel order.
    executor : concurrent.futures.Executor, optional
        Reads the images, which are best given as paths. Threads of this process by default.

    Examples
    --------
    >>> dark, light = np.full((2, 2), 20, np.uint8), np.full((2, 2), 200, np.uint8)
    >>> fit_images([light, dark], 2).apply(light).labels.tolist()
    [[2, 2], [2, 2]]
    """

    def fail(name: str, error: SegmentError) -> None:
        raise error if isinstance(error, OptionError) else InputError(f"{name}: {error}")

    shape: tuple[int, ...] = getattr(images, "shape", ())
    if (
        is_path(images)
        or isinstance(images, Image.Image)
        or (len(shape) == 3 and shape[2] in (3, 4))
    ):
        raise InputError("fit_images takes several images; put this one in a list")
    settings = ImageOptions(n_clusters, **options)
    threads = thread_count(settings.threads)
    with nullcontext(executor) if executor else ThreadPoolExecutor(threads) as workers:
        return fit_stream(images, settings, workers, 2 * threads, fail)[0]


def fit_stream(
    images: Iterable[ImageLike],
    options: ImageOptions,
    executor: Executor,
    in_flight: int,
    on_failure: Callable[[str, SegmentError], None],
) -> tuple[Model, History]:
    if options.min_size > 1:
        raise OptionError("min_size", "is no part of a model; give it when applying the model")
    pool = Pool(options)
    names: deque[str] = deque()

    def calls() -> Iterator[tuple[Any, ...]]:
        for number, image in enumerate(images):
            names.append(str(image) if is_path(image) else f"image {number}")
            yield _snapshot(image), options, (pool.seed, number), pool.cutoff

    for done, (share, notices) in enumerate(
        run_in_order(_read_share, calls(), executor, in_flight), 1
    ):
        name = names.popleft()
        for notice in notices:
            notify(f"{name}: {notice}")
        try:
            if isinstance(share, SegmentError):
                raise share
            pool.add(share)
        except SegmentError as error:
            on_failure(name, error)
        report_progress("images", done, len(images) if isinstance(images, Sized) else 0)
    return _fit_pool(pool, options)


def _read_share(
    image: ImageLike, options: ImageOptions, seed: tuple[int, int], cutoff: float
) -> Share:
    return share_of(load_pixels(image, options, 1), options, seed, cutoff)


def _fit_pool(pool: Pool, options: ImageOptions) -> tuple[Model, History]:
    return fit_layout(*pool.lay_out(thread_count(options.threads)), options)[:2]


def _snapshot(image: ImageLike) -> ImageLike:
    """A copy for a worker: a video reader may fill the same array with the next frame."""
    if not isinstance(image, np.ndarray):
        return image
    copy = image.copy()
    copy.flags.writeable = False
    return copy
