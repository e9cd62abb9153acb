"""One k-means fit over many images, or over the chunks of a Dask array, in bounded memory."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import repeat, tee
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from segment.arrays import Seed
from segment.errors import InputError, OptionError, SegmentError
from segment.features.groups import FeatureGroups, requested_groups
from segment.image.chunks import Chunks, image_of
from segment.image.loading import NOTHING_LEFT, ImageLike, is_path, load_pixels
from segment.image.pixels import Pixels
from segment.image.ranges import ValueRange
from segment.image.sampling import capacity
from segment.io.images import stored_kind
from segment.io.stored import MOST_CHUNKS
from segment.keywords import gather, public_api
from segment.model.model import Fitted
from segment.model.pool import Pool, PoolPart, PoolSettings, pool_part
from segment.model.training import fit_pixels, fit_pool
from segment.notices import notify, quietly, report_progress
from segment.options import DEFAULT_MAX_PIXELS, ChannelAxis, Count, ImageOptions, thread_count
from segment.results.clustering import Model
from segment.tasks import run_in_order

_MOST_EXAMPLES = 100  # How many images are tried, if few have what a feature group needs
_CANDIDATES_PER_EXAMPLE = 5
_PREVIEW_PIXELS = 1 << 24  # The size of the part of a Dask image that flattening is set up on


@public_api
def fit_images(
    images: Iterable[ImageLike],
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
    marks: Sequence[ImageLike | None] | None = None,
    standardize: bool = False,
    init: str | ArrayLike = "k-means++",
    colors: str | Sequence[Any] | None = None,
    n_init: int = 3,
    max_iter: int = 100,
    tol: float = 1e-4,
    empty: str | None = None,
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
    executor: Executor | None = None,
) -> Model:
    """Learn one set of clusters from any number of images, reading each of them once.

    Without position, the fit of 8-bit colour or 16-bit grey is exact over every pixel. Otherwise it
    uses a seeded sample of a million pixels, and warns that it did. The starts that depend on the
    order of the pixels ("first", "strided" and "stratified") are refused.

    Parameters
    ----------
    images : iterable of arrays, Pillow images or paths
        The images. Memory stays bounded however many there are.
    marks : list of arrays, Pillow images, paths or None, optional
        The strokes on each image, as for `segment_image`, and None for an image that has none.
    init : str or (k, d) array
        "k-means++", "random", "max-min", "mean-std"; "all", which keeps the best of those; or the
        starting centres in feature units.
    executor : concurrent.futures.Executor, optional
        The executor that reads the images, which are then best given as paths. By default they are
        read on threads of this process.

    Returns
    -------
    Model

    Examples
    --------
    >>> dark, light = np.full((2, 2), 20, np.uint8), np.full((2, 2), 200, np.uint8)
    >>> fit_images([light, dark], 2).apply(light).labels.tolist()
    [[2, 2], [2, 2]]
    """
    return Model(**vars(fit_many(images, gather(ImageOptions, locals()), executor).model))


def fit_many(
    images: Iterable[ImageLike], options: ImageOptions, executor: Executor | None = None
) -> Fitted:
    """Return the fit of one model to all `images`, raising on the first that cannot be used."""
    threads = thread_count(options.threads)
    shape: tuple[int, ...] = getattr(images, "shape", ())
    is_one_photo = len(shape) == 3 and shape[2] in (3, 4)
    if is_path(images) and Path(images).is_dir():
        raise InputError("fit_images takes no folder; list its images, as Path(folder).glob does")
    if is_path(images) or isinstance(images, Image.Image) or is_one_photo:
        raise InputError("fit_images takes several images; put this one in a list")
    with nullcontext(executor) if executor else ThreadPoolExecutor(threads) as workers:
        return fit_stream(images, options, workers, 2 * threads, _fail)


def fit_stream(
    images: Iterable[ImageLike],
    options: ImageOptions,
    executor: Executor,
    in_flight: int,
    on_failure: Callable[[str, SegmentError], None],
) -> Fitted:
    """Return the fit of one model to `images`, which `executor` reads `in_flight` at a time.

    An image that cannot be used is passed to `on_failure`, by name, and left out.
    """
    pool, shared = Pool(options), replace(options, marks=None)
    names: deque[str] = deque()
    count = len(images) if isinstance(images, Sized) else 0
    images = _after_fitting_groups(pool, images, options)

    def calls() -> Iterator[tuple[Any, ...]]:
        for number, (image, marks) in enumerate(_with_marks(images, options.marks)):
            names.append(str(image) if is_path(image) else f"image {number}")
            yield _snapshot(image), marks, shared, pool.settings, number, pool.cutoff

    outcomes = run_in_order(_read_part, calls(), executor, in_flight)
    for done, (contribution, notices) in enumerate(outcomes, 1):
        name = names.popleft()
        for notice in notices:
            notify(f"{name}: {notice}")
        try:
            if isinstance(contribution, SegmentError):
                raise contribution
            if contribution is None:  # Its name is its path.
                chunks = cast(Chunks, image_of(name, shared, thread_count(options.threads)))
            else:
                pool.add(contribution)
        except SegmentError as error:
            on_failure(name, error)
        else:
            if contribution is None:
                _add_stored(pool, chunks, name, done)
        report_progress("images", done, count)
    return fit_pool(pool)


def _after_fitting_groups(
    pool: Pool, images: Iterable[ImageLike], options: ImageOptions
) -> Iterable[ImageLike]:
    """Fit the pool's feature groups on as many images as they need, and return all the images.

    Several examples are spread over a list. Any other iterable gives its first ones.
    """
    wanted = max((kind.n_examples for kind in requested_groups(options)), default=0)
    if not wanted:
        return images
    if isinstance(images, Sequence):
        step = max(len(images) // wanted, 1) if wanted > 1 else 1
        examples: Iterator[Any] = (
            images[n] for first in range(step) for n in range(first, len(images), step)
        )
        most = _MOST_EXAMPLES
    else:
        images, examples = tee(_snapshot(image) for image in images)
        most = wanted
    fits: list[FeatureGroups] = []
    value_range = None
    for image in examples:
        with suppress(InputError), quietly():  # The image's own task will report on it.
            opened = image_of(image, options, thread_count(options.threads))
            value_range = value_range or opened.range
            fits += filter(None, [_groups_of(opened, options, value_range)])
        if len(fits) == most or sum(groups.is_settled for groups in fits) == wanted:
            break
    if value_range and fits:
        pool.use_groups(FeatureGroups.pooled(fits), value_range)
    return images


def _with_marks(
    images: Iterable[ImageLike], marks: Any
) -> Iterator[tuple[ImageLike, ImageLike | None]]:
    """Yield each image with its marks, checking that there are as many of each."""
    if marks is None:
        yield from zip(images, repeat(None))
        return
    uneven = OptionError(
        "marks", "must be a list with an item for each image, or None in its place"
    )
    if not isinstance(marks, list | tuple) or all(each is None for each in marks):
        raise uneven
    if isinstance(images, Sized) and len(images) != len(marks):
        raise uneven
    left = deque(marks)
    for image in images:
        if not left:
            raise uneven
        yield image, left.popleft()
    if left:
        raise uneven


def _fail(name: str, error: SegmentError) -> None:
    raise error if isinstance(error, OptionError) else InputError(f"{name}: {error}")


def _read_part(
    image: ImageLike,
    marks: ImageLike | None,
    options: ImageOptions,
    settings: PoolSettings,
    number: int,
    cutoff: float,
) -> PoolPart | None:
    """Return an image's part, or None for a file that has a part for each of its chunks."""
    if marks is None and is_path(image) and stored_kind(Path(image), options.max_pixels):
        return None
    pixels = load_pixels(image, options, 1)
    return pool_part(pixels, _adapted(settings, pixels), number, cutoff, marks)


def _adapted(settings: PoolSettings, image: Pixels | Chunks) -> PoolSettings:
    if not settings.value_range:
        return settings
    return settings._replace(groups=settings.groups.adapted_to(image, settings.value_range))


def _add_stored(pool: Pool, image: Chunks, name: str, number: int) -> None:
    """Add the chunks of a file. An error ends the fit, since some of them may be in it already."""
    try:
        _filled(pool, image, number * MOST_CHUNKS)  # Each has a seed of its own.
    except InputError as error:
        _fail(name, error)


def _snapshot(image: ImageLike) -> ImageLike:
    """Return a copy of an array for a worker. A video reader may reuse it for the next frame."""
    if not isinstance(image, np.ndarray):
        return image
    copy = image.copy()
    copy.flags.writeable = False
    return copy


def fit_chunks(image: Chunks, options: ImageOptions) -> tuple[Chunks, Fitted]:
    """Return the Dask image, less any bands that exclude every pixel, and the fit to it."""
    if options.marks is not None and not _is_small(image):
        raise InputError(
            "marks need the whole image at once, so not a large Dask array; compute and mark a "
            "part of it, and give the whole to that result's model.apply"
        )
    if not (fitted := _fit_if_any_left(image, options)):
        image = image.without_blank_bands()
        fitted = _fit_if_any_left(image, options)
    if not fitted:
        raise InputError(NOTHING_LEFT)
    return image, fitted


def _is_small(image: Chunks) -> bool:
    return image.grid.size <= capacity(image.n_channels)


def _fit_if_any_left(image: Chunks, options: ImageOptions) -> Fitted | None:
    """Return the fit, or None if every pixel is excluded.

    An image no larger than a pool's sample is fitted exactly as it would be in memory.
    """
    pool = Pool(options)  # It refuses order-dependent starts, however small the image is.
    if _is_small(image):
        pixels = image.computed(image.grid.size)
        return fit_pixels(pixels, options)[0] if pixels.count else None
    return fit_pool(pool) if _filled(pool, image).n_pixels else None


def _filled(pool: Pool, image: Chunks, first_number: int = 0) -> Pool:
    """Add every chunk of `image` to `pool`, and return the pool."""
    import dask

    if pool.settings.needs_groups:
        if not (groups := _groups_of(image, pool.settings.options, image.range)):
            return pool
        pool.use_groups(groups, image.range)
    adapted = _adapted(pool.settings, image)
    image = image.with_halo(adapted.halo)
    contribute, settings = dask.delayed(pool_part), dask.delayed(adapted, traverse=False)
    chunks = enumerate(image.delayed(), first_number)
    calls = (contribute(pixels, settings, number, pool.cutoff) for number, pixels in chunks)
    for contribution in image.in_batches("fitting", calls):
        pool.add(contribution)
    return pool


def _groups_of(
    image: Pixels | Chunks, options: ImageOptions, value_range: ValueRange
) -> FeatureGroups | None:
    """Return the feature groups for an image, or None if all its pixels are excluded."""
    kinds = requested_groups(options)
    if isinstance(image, Pixels):
        return FeatureGroups.fit(options, image, image.grid, value_range)
    if not any(kind.fit_reads_values for kind in kinds):
        return FeatureGroups.fit(options, image.computed(1), image.grid, value_range)
    wanted = max(kind.n_examples for kind in kinds)
    is_large = image.stored and image.grid.size > _PREVIEW_PIXELS
    parts = (_most_varied(image, wanted) if wanted > 1 and is_large else []) or [_preview(image)]
    fits = [
        FeatureGroups.fit(options, part, image.grid, value_range) for part in parts if part.count
    ]
    return FeatureGroups.pooled(fits) if len(fits) > 1 else next(iter(fits), None)


def _most_varied(image: Chunks, count: int) -> list[Pixels]:
    """Return the chunks that vary most, of some from all over. A slide's middle may be glass."""

    def variation(pixels: Pixels) -> float:
        rows = pixels.rows if pixels.included is None else pixels.values[pixels.included]
        return float(rows[:: 1 + len(rows) // 10_000].std(axis=0, dtype=float).sum())

    views = image.views
    # Steps of the golden ratio fall in line with no row or column of chunks.
    shares = np.arange(_CANDIDATES_PER_EXAMPLE * count) * (5**0.5 - 1) / 2 % 1
    chunks = (
        image.sliced(views[number]) for number in np.unique((shares * len(views)).astype(int))
    )
    return heapq.nlargest(count, (chunk for chunk in chunks if chunk.count), variation)


def _preview(image: Chunks) -> Pixels:
    """Return the part of a Dask image from which the feature groups choose their settings.

    It is the middle of the image or, if all of that is excluded, the first chunk that is not.
    """
    if (middle := image.computed(_PREVIEW_PIXELS)).count:
        return middle
    chunks = (chunk.compute() for chunk in image.delayed())
    return next((pixels for pixels in chunks if pixels.count), middle)
