"""The entry point to this package: a photo's superpixels, their graph and their merge tree."""

from functools import cached_property

import numpy as np

from segment.arrays import Array, Mask
from segment.regions.boundaries import refine_borders
from segment.regions.cost import LINEAR_WEIGHTS, THRESHOLD, MergeCost, fitted_cost
from segment.regions.cues import Cues, find_cues
from segment.regions.merging import MergeTree, merge_hierarchical
from segment.regions.miniature import OF_BYTES, Projection, shrink
from segment.regions.rag import RegionGraph, build_rag
from segment.regions.slic import superpixels_of_photo


class Oversegmentation:
    """About `count` superpixels of an (H, W, C) photo, found in a copy of about `n_cells` cells.

    `labels` is (H, W), with ids from 1 to `count` and 0 where a pixel is not `included`. The
    default `projection` is for 8-bit sRGB. The graph and the tree are made when first used.
    """

    def __init__(
        self,
        photo: Array,
        included: Mask | None,
        count: int,
        n_cells: float,
        threads: int,
        projection: Projection = OF_BYTES,
    ) -> None:
        self._photo, self._threads = photo, threads
        self._small = shrink(photo, included, n_cells, threads, projection)
        self.labels, self.count = superpixels_of_photo(photo, included, self._small, count, threads)

    @cached_property
    def cues(self) -> Cues:
        """Return the colour, texture and gradient cues of the cells."""
        return find_cues(self._small, self._threads)

    @cached_property
    def graph(self) -> RegionGraph:
        """Return the region adjacency graph of the superpixels."""
        return build_rag(self.labels, self.count, self.cues, self._small.step)

    @cached_property
    def tree(self) -> MergeTree:
        """Return the merge tree under the fitted cost."""
        return merge_hierarchical(self.graph, fitted_cost())

    @cached_property
    def linear_tree(self) -> MergeTree:
        """Return the merge tree under the linear cost alone, without the network."""
        return merge_hierarchical(self.graph, MergeCost.of(LINEAR_WEIGHTS))

    def nearest_count(self, n_regions: int | None) -> int:
        """Return the possible number of regions nearest to `n_regions`, or else the natural one."""
        wanted = n_regions or self.tree.count_at(THRESHOLD)
        return min(max(wanted, self.tree.count_at(np.inf)), self.count)

    def smooth_boundaries(self, n_regions: int) -> None:
        """Change `labels` in place, so that the tree's `n_regions` regions have smooth outlines."""
        region_of = self.tree.region_of(n_regions)
        refine_borders(self.labels, region_of, self._small, self._photo, self._threads)
