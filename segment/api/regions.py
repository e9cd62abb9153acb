"""The library's entry points for connected regions."""

from collections.abc import Sequence

from segment.arrays import Array, Seed
from segment.errors import InputError
from segment.image.chunks import Image, open_image
from segment.image.loading import ImageLike
from segment.image.pixels import Pixels
from segment.keywords import gather, public_api
from segment.notices import counted, notify
from segment.options import (
    DEFAULT_MAX_PIXELS,
    MAX_CLUSTERS,
    ChannelAxis,
    RegionOptions,
    thread_count,
)
from segment.regions.merging import MergeTree
from segment.regions.miniature import Projection
from segment.regions.oversegmentation import Oversegmentation
from segment.regions.slic import find_superpixels
from segment.results.regions import Regions
from segment.semantic.patches import patches_of, require_picture

_WORKING_CELLS = 481 * 321  # The size of the photos that the weights were fitted on
_FEWEST_LEAVES, _MOST_LEAVES = 16, 1000
_CELLS_PER_SUPERPIXEL = 150


@public_api
def segment_regions(
    image: ImageLike,
    n_regions: int | None = None,
    *,
    semantic: bool = False,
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
) -> Regions:
    """Split an image into connected regions, by merging superpixels on colour, texture and edges.

    Parameters
    ----------
    image : array, Pillow image or path
        With or without channels. It is never modified.
    n_regions : int, optional
        By default the number suits the photo.
    rng : int, numpy.random.Generator or None
        The seed of the random colours.

    Returns
    -------
    Regions

    Examples
    --------
    >>> import numpy as np
    >>> image = np.zeros((60, 90), np.uint8)
    >>> image[20:40, 30:70] = 200
    >>> segment_regions(image).stats()["pixels"].tolist()
    [4600, 800]
    """
    options = gather(RegionOptions, locals())
    return split_image(
        open_image(image, options, thread_count(threads), "finding regions"), options
    )


@public_api
def superpixels(
    image: ImageLike,
    n: int = 500,
    *,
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
) -> Regions:
    """Cut an image or a volume into small connected regions that follow its edges.

    Parameters
    ----------
    image : array, Pillow image or path
        With or without channels. It is never modified.
    n : int
        About how many to make.
    rng : int, numpy.random.Generator or None
        The seed of the random colours.

    Returns
    -------
    Regions

    Examples
    --------
    >>> import numpy as np
    >>> superpixels(np.zeros((40, 60), np.uint8), 6).n_regions
    6
    """
    options = gather(RegionOptions, locals() | {"superpixels": n})
    return split_image(
        open_image(image, options, thread_count(threads), "finding regions"), options
    )


def split_image(image: Image, options: RegionOptions) -> Regions:
    """Return the regions, superpixels or supervoxels of an opened image."""
    pixels = image.whole("finding regions")
    if options.semantic:
        require_picture(pixels.grid, pixels.n_channels)
    if pixels.grid.is_stack:
        leaves, count = _supervoxels(pixels, options)
        tree = MergeTree.unmerged(count)
    else:
        leaves, tree, count = _split_photo(pixels, options)
    if count > MAX_CLUSTERS:
        raise InputError(f"the included pixels fall into over {MAX_CLUSTERS:,} separate regions")
    result = Regions.of(pixels, leaves, tree, count, options)
    if options.n_regions not in (None, result.n_regions):
        made = counted(result.n_regions, "region")
        notify(f"made {made}, the nearest possible to {options.n_regions:,}")
    return result


def _supervoxels(pixels: Pixels, options: RegionOptions) -> tuple[Array, int]:
    """Return a volume's (D, H, W) supervoxel labels, and their number."""
    if "t" in pixels.grid.axes:
        raise InputError("regions are found in one image, so pass a single time point")
    if not options.superpixels:
        raise InputError("a volume is not merged into regions; use --superpixels, or plain segment")
    threads = thread_count(options.threads)
    values, projection = _projected(pixels)
    planes = projection.planes(values, pixels.included, threads)
    return find_superpixels(planes, pixels.grid, pixels.included, options.superpixels, threads)


def _split_photo(pixels: Pixels, options: RegionOptions) -> tuple[Array, MergeTree, int]:
    """Return the (H, W) superpixels, their merge tree, and the number of regions to stop at."""
    found = oversegment(pixels, options)
    if options.superpixels or found.count > 2 * MAX_CLUSTERS:
        return found.labels, MergeTree.unmerged(found.count), found.count
    count = found.nearest_count(options.n_regions)
    found.smooth_boundaries(count)
    return found.labels, found.tree, count


def oversegment(pixels: Pixels, options: RegionOptions) -> Oversegmentation:
    """Return the superpixels that `options` ask for, or enough of them to merge into regions."""
    count = options.superpixels or max(
        min(_MOST_LEAVES, max(pixels.count // _CELLS_PER_SUPERPIXEL, _FEWEST_LEAVES)),
        2 * (options.n_regions or 0),
    )
    photo, projection = _projected(pixels)
    n_cells = max(_WORKING_CELLS, _CELLS_PER_SUPERPIXEL * count)
    count, threads = min(count, MAX_CLUSTERS), thread_count(options.threads)
    patches = (
        patches_of(photo, pixels.included, pixels.range, threads) if options.semantic else None
    )
    return Oversegmentation(photo, pixels.included, count, n_cells, threads, projection, patches)


def _projected(pixels: Pixels) -> tuple[Array, Projection]:
    """Return the values with hot pixels clipped, and their projection to Lab."""
    values = pixels.values
    if bounds := pixels.range_statistics.hot_beyond:
        values = values.clip(*bounds).astype(values.dtype)
    return values, Projection.of(pixels.without_hot())
