"""The entry point to this package: a photo's superpixels, their graph and their merge tree."""

from functools import cached_property

import numpy as np

from segment.arrays import Array, Mask
from segment.regions.boundaries import refine_borders
from segment.regions.cost import MergeCost, fitted_cost
from segment.regions.cues import Cues, find_cues
from segment.regions.merging import MergeTree, merge_hierarchical
from segment.regions.miniature import OF_BYTES, Projection, shrink
from segment.regions.rag import RegionGraph, build_rag, with_semantics
from segment.regions.slic import superpixels_of_photo
from segment.semantic.patches import Patches


class Oversegmentation:
    """About `count` superpixels of an (H, W, C) photo, found in a copy of about `n_cells` cells.

    `labels` is (H, W), with ids from 1 to `count` and 0 where a pixel is not `included`. The
    default `projection` is for 8-bit sRGB. The graph and the tree are made when first used.
    Given the photo's `patches`, they use those semantic features too.
    """

    def __init__(
        self,
        photo: Array,
        included: Mask | None,
        count: int,
        n_cells: float,
        threads: int,
        projection: Projection = OF_BYTES,
        patches: Patches | None = None,
    ) -> None:
        self._photo, self._threads, self._patches = photo, threads, patches
        self._small = shrink(photo, included, n_cells, threads, projection)
        self.labels, self.count = superpixels_of_photo(photo, included, self._small, count, threads)

    @cached_property
    def cues(self) -> Cues:
        """Return the colour, texture and gradient cues of the cells."""
        return find_cues(self._small, self._threads)

    @cached_property
    def semantics(self) -> Patches | None:
        """Return the (count, ...) semantic features at the superpixels' centroids, if any."""
        if self._patches is None:
            return None
        step, (height, width) = self._small.step, self.labels.shape
        cells = self.labels[step // 2 :: step, step // 2 :: step]
        sizes, *sums = (
            np.bincount(cells.ravel(), plane.ravel(), self.count + 1)[1:]
            for plane in (np.ones(cells.shape), *np.indices(cells.shape))
        )
        y, x = (np.divide(sums, sizes.clip(1)) + 0.5) * step
        return self._patches.at(y / height, x / width)

    @cached_property
    def graph(self) -> RegionGraph:
        """Return the region adjacency graph of the superpixels."""
        graph = build_rag(self.labels, self.count, self.cues, self._small.step)
        return with_semantics(graph, self.semantics) if self.semantics else graph

    @cached_property
    def tree(self) -> MergeTree:
        """Return the merge tree under the fitted cost."""
        return merge_hierarchical(self.graph, self._cost)

    @property
    def _cost(self) -> MergeCost:
        return fitted_cost(self._patches is not None)

    def nearest_count(self, n_regions: int | None) -> int:
        """Return the possible number of regions nearest to `n_regions`, or else the natural one."""
        wanted = n_regions or self.tree.count_at(self._cost.threshold)
        return min(max(wanted, self.tree.count_at(np.inf)), self.count)

    def smooth_boundaries(self, n_regions: int) -> None:
        """Change `labels` in place, so that the tree's `n_regions` regions have smooth outlines."""
        region_of = self.tree.region_of(n_regions)
        refine_borders(self.labels, region_of, self._small, self._photo, self._threads)
