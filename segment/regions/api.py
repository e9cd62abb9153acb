"""The library's entry points for connected regions, and their result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from segment.arrays import Array
from segment.errors import InputError
from segment.image.colors import LUMA, Window, as_rgb, label_colors
from segment.image.lazy import is_dask_array
from segment.image.loading import ImageLike, load_named
from segment.image.patches import merge_small
from segment.image.pixels import Pixels
from segment.image.result import Segmentation
from segment.image.sums import sum_by_label
from segment.notices import counted, notify
from segment.options import MAX_CLUSTERS, RegionOptions, thread_count
from segment.plots.story import Curve
from segment.regions.cues import find_cues
from segment.regions.graph import Graph, build_graph
from segment.regions.merging import Hierarchy, merge_all
from segment.regions.miniature import shrink
from segment.regions.superpixels import find_superpixels
from segment.regions.weights import THRESHOLD, WEIGHTS

_WORKING_CELLS = 481 * 321  # The size of the photos that the weights were fitted on
_FEWEST_LEAVES, _MOST_LEAVES = 16, 1000
_CELLS_PER_SUPERPIXEL = 150
_MOST_FRAMES = 30
_MOST_IN_A_FRAME = 255  # What an indexed PNG can show


class Regions(Segmentation):
    """The result of `segment_regions` or `superpixels`. Every id is one connected patch.

    Its frames are levels of the merging. In them, ids above `n_regions` are regions that end.
    """

    def __init__(
        self,
        pixels: Pixels,
        leaves: Array,
        hierarchy: Hierarchy,
        count: int,
        options: RegionOptions,
    ) -> None:
        threads = thread_count(options.threads)
        self._leaves, self._hierarchy = leaves, hierarchy
        finest = min(
            hierarchy.n_leaves,
            _MOST_IN_A_FRAME if count < _MOST_IN_A_FRAME else 2 * count,
            MAX_CLUSTERS,
        )
        self._levels = np.unique(np.geomspace(count, finest, _MOST_FRAMES).round().astype(int))[
            ::-1
        ]

        owners = hierarchy.owners(count).astype(leaves.dtype)
        regions = owners[leaves]
        sums = sum_by_label(pixels.values, regions, hierarchy.n_leaves, threads)
        if options.min_size > 1:
            regions = merge_small(regions, options.min_size, pixels.values, sums.means)
            sums = sum_by_label(pixels.values, regions, hierarchy.n_leaves, threads)
        # The final regions from dark to light, then the others from the last to end to the first.
        ends_at = np.full(hierarchy.n_leaves + 1, hierarchy.n_leaves)
        ends_at[hierarchy.merges[: hierarchy.n_leaves - count, 1]] = np.arange(
            hierarchy.n_leaves - count
        )
        luma = np.where(sums.counts > 0, as_rgb(sums.means) @ LUMA, np.inf)
        self._ids = np.append(0, np.lexsort((-ends_at[1:], luma)).argsort() + 1)
        self.n_regions = int(np.count_nonzero(sums.counts))
        labels = self._ids.astype(np.min_scalar_type(self.n_regions))[regions]
        super().__init__(pixels, labels, self.n_regions, label_colors(finest, options.rng), threads)

    @property
    def n_frames(self) -> int:
        return len(self._levels)

    def frame_maker(self, step: int) -> Callable[[int], Array]:
        leaves, ids = (
            self._leaves[::step, ::step],
            self._ids.astype(np.min_scalar_type(self._levels[0])),
        )
        return lambda number: ids[self._hierarchy.owners(self._levels[number])][leaves]

    def summary(self) -> dict[str, Any]:
        # The same keys as for k-means, so that one program can read either report.
        return {"n_iter": None, "converged": None, "inertia": None, "n_regions": self.n_regions}

    def _curve(self) -> Curve:
        return Curve("level", "regions", self._levels)


def segment_regions(image: ImageLike, n_regions: int | None = None, **options: Any) -> Regions:
    """Split a photo into connected regions, by merging superpixels on colour, texture and edges.

    Parameters
    ----------
    image : H×W or H×W×C array, Pillow image or path
    n_regions : int, optional
        By default the number suits the photo.
    **options
        mask, alpha, min_size, max_pixels, threads, and rng for the random colours.

    Examples
    --------
    >>> image = np.zeros((60, 90), np.uint8)
    >>> image[20:40, 30:70] = 200
    >>> segment_regions(image).stats()["pixels"].tolist()
    [4600, 800]
    """
    return _split(image, RegionOptions(n_regions, **options))


def superpixels(image: ImageLike, n: int = 500, **options: Any) -> Regions:
    """About `n` small connected patches that follow edges. `options` are as for `segment_regions`.

    Examples
    --------
    >>> superpixels(np.zeros((40, 60), np.uint8), 6).n_regions
    6
    """
    return _split(image, RegionOptions(superpixels=n, **options))


def _split(image: ImageLike, options: RegionOptions) -> Regions:
    if is_dask_array(image):
        raise InputError("regions need the whole image at once; pass image.compute()")
    return split_pixels(load_named(image, options, thread_count(options.threads)), options)


def split_pixels(pixels: Pixels, options: RegionOptions) -> Regions:
    leaves, count, graph = describe(pixels, options)
    if graph is None:
        hierarchy = Hierarchy(count, np.empty((0, 2), np.int32), np.empty(0))
    else:
        hierarchy = merge_all(graph, WEIGHTS)
        wanted = options.n_regions or hierarchy.count_at(THRESHOLD)
        count = min(max(wanted, hierarchy.count_at(np.inf)), count)
    if count > MAX_CLUSTERS:
        raise InputError(f"the included pixels fall into over {MAX_CLUSTERS:,} separate regions")
    result = Regions(pixels, leaves, hierarchy, count, options)
    if options.n_regions not in (None, result.n_regions):
        made = counted(result.n_regions, "region")
        notify(f"made {made}, the nearest possible to {options.n_regions:,}")
    return result


def describe(pixels: Pixels, options: RegionOptions) -> tuple[Array, int, Graph | None]:
    """The superpixels, their number, and their graph if they are to be merged."""
    threads = thread_count(options.threads)
    count = options.superpixels or max(
        min(_MOST_LEAVES, max(pixels.count // _CELLS_PER_SUPERPIXEL, _FEWEST_LEAVES)),
        2 * (options.n_regions or 0),
    )
    photo = Window.of(pixels).show(pixels.values)
    small = shrink(
        photo, pixels.included, max(_WORKING_CELLS, _CELLS_PER_SUPERPIXEL * count), threads
    )
    leaves, count = find_superpixels(
        photo, pixels.included, small, min(count, MAX_CLUSTERS), threads
    )
    if options.superpixels or count > 2 * MAX_CLUSTERS:
        return leaves, count, None
    return leaves, count, build_graph(leaves, count, find_cues(small, threads), small.step)
