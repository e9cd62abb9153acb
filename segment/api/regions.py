"""The library's entry points for connected regions."""

from collections.abc import Sequence

import numpy as np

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
from segment.regions.cues import find_cues
from segment.regions.graph import Graph, build_graph
from segment.regions.merging import Hierarchy, merge_all
from segment.regions.miniature import Miniature, shrink
from segment.regions.network import fitted_network
from segment.regions.projection import Projection
from segment.regions.refining import refine_borders
from segment.regions.slic import find_superpixels, superpixels_of_photo
from segment.regions.weights import THRESHOLD
from segment.results.regions import Regions

_WORKING_CELLS = 481 * 321  # The size of the photos that the weights were fitted on
_FEWEST_LEAVES, _MOST_LEAVES = 16, 1000
_CELLS_PER_SUPERPIXEL = 150


@public_api
def segment_regions(
    image: ImageLike,
    n_regions: int | None = None,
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
    >>> image = np.zeros((60, 90), np.uint8)
    >>> image[20:40, 30:70] = 200
    >>> segment_regions(image).stats()["pixels"].tolist()
    [4600, 800]
    """
    options = gather(RegionOptions, locals())
    return split_image(open_image(image, options, thread_count(threads)), options)


@public_api
def superpixels(
    image: ImageLike,
    n: int = 500,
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
    rng: Seed = 0,
    threads: int | None = None,
) -> Regions:
    """Cut an image or a volume into small connected patches that follow its edges.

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
    >>> superpixels(np.zeros((40, 60), np.uint8), 6).n_regions
    6
    """
    options = gather(RegionOptions, locals() | {"superpixels": n})
    return split_image(open_image(image, options, thread_count(threads)), options)


def split_image(image: Image, options: RegionOptions) -> Regions:
    pixels = image.whole("finding regions")
    if pixels.grid.is_stack:
        leaves, count = _supervoxels(pixels, options)
        hierarchy = Hierarchy.unmerged(count)
    else:
        leaves, hierarchy, count = _split_photo(pixels, options)
    if count > MAX_CLUSTERS:
        raise InputError(f"the included pixels fall into over {MAX_CLUSTERS:,} separate regions")
    result = Regions.of(pixels, leaves, hierarchy, count, options)
    if options.n_regions not in (None, result.n_regions):
        made = counted(result.n_regions, "region")
        notify(f"made {made}, the nearest possible to {options.n_regions:,}")
    return result


def _supervoxels(pixels: Pixels, options: RegionOptions) -> tuple[Array, int]:
    if "t" in pixels.grid.axes:
        raise InputError("regions are found in one image, so pass a single time point")
    if not options.superpixels:
        raise InputError("a volume is not merged into regions; use --superpixels, or plain segment")
    threads = thread_count(options.threads)
    values, projection = _projected(pixels)
    planes = projection.planes(values, pixels.included, threads)
    return find_superpixels(planes, pixels.grid, pixels.included, options.superpixels, threads)


def _split_photo(pixels: Pixels, options: RegionOptions) -> tuple[Array, Hierarchy, int]:
    """The superpixels, how they merge, and the number of regions to stop at."""
    threads = thread_count(options.threads)
    photo, small, leaves, count = _superpixels(pixels, options)
    if options.superpixels or count > 2 * MAX_CLUSTERS:
        return leaves, Hierarchy.unmerged(count), count
    graph = build_graph(leaves, count, find_cues(small, threads), small.step)
    hierarchy = merge_all(graph, fitted_network())
    wanted = options.n_regions or hierarchy.count_at(THRESHOLD)
    count = min(max(wanted, hierarchy.count_at(np.inf)), count)
    refine_borders(leaves, hierarchy.owners(count), small, photo, threads)
    return leaves, hierarchy, count


def superpixel_graph(pixels: Pixels, options: RegionOptions) -> tuple[Array, int, Graph]:
    """The superpixels, their number, and their graph."""
    _, small, leaves, count = _superpixels(pixels, options)
    cues = find_cues(small, thread_count(options.threads))
    return leaves, count, build_graph(leaves, count, cues, small.step)


def _superpixels(pixels: Pixels, options: RegionOptions) -> tuple[Array, Miniature, Array, int]:
    """The values that were used, their miniature, the superpixels, and their number."""
    threads, included = thread_count(options.threads), pixels.included
    count = options.superpixels or max(
        min(_MOST_LEAVES, max(pixels.count // _CELLS_PER_SUPERPIXEL, _FEWEST_LEAVES)),
        2 * (options.n_regions or 0),
    )
    photo, projection = _projected(pixels)
    n_cells = max(_WORKING_CELLS, _CELLS_PER_SUPERPIXEL * count)
    small = shrink(photo, included, n_cells, threads, projection)
    found = superpixels_of_photo(photo, included, small, min(count, MAX_CLUSTERS), threads)
    return photo, small, *found


def _projected(pixels: Pixels) -> tuple[Array, Projection]:
    """The values with hot pixels cut down to the rest, and their way to Lab."""
    values = pixels.values
    if bounds := pixels.range_statistics.hot_beyond:
        values = values.clip(*bounds).astype(values.dtype)
    return values, Projection.of(pixels.without_hot())
