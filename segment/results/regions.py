"""The result of splitting an image into connected regions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from segment.arrays import Array, seed_of
from segment.colors.notation import LUMA
from segment.colors.palettes import label_colors
from segment.image.grid import View
from segment.image.pixels import Pixels
from segment.image.rgb import as_rgb
from segment.measure.properties import mean_by_label
from segment.measure.small_components import merge_small
from segment.model.classes import Classes
from segment.options import MAX_CLUSTERS, RegionOptions, thread_count
from segment.plot.content import Curve
from segment.regions.boundaries import relabeled
from segment.regions.merging import MergeTree
from segment.results.labelled import History, LabelledImage
from segment.results.segmentation import Segmentation

_MOST_FRAMES = 30
_MOST_IN_A_FRAME = 255  # What an indexed PNG can show


@dataclass(frozen=True, eq=False)
class MergeLevels(History):
    """Some levels of the merge tree as frames, from fine to coarse."""

    leaves: Array
    tree: MergeTree
    levels: Array  # The number of regions in each frame
    ids: Array  # (n_leaves + 1,): each leaf's id in the result

    @property
    def curve(self) -> Curve:
        return Curve("level", "regions", self.levels)

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        leaves = self.leaves[view]
        ids = self.ids.astype(np.min_scalar_type(self.levels[0]))
        return lambda number: ids[self.tree.region_of(self.levels[number])][leaves]


class Regions(Segmentation):
    """The result of `segment_regions` or `superpixels`. Every id is one connected component.

    Its frames are levels of the merging. In them, ids above `n_regions` are merged away later.

    Attributes
    ----------
    n_regions : int
        The number of ids.
    """

    def __init__(self, labelled: LabelledImage) -> None:
        super().__init__(labelled)
        self.n_regions = labelled.n_ids

    @classmethod
    def of(
        cls,
        pixels: Pixels,
        leaves: Array,
        tree: MergeTree,
        count: int,
        options: RegionOptions,
    ) -> Self:
        """Return the result of merging the superpixels `leaves` into `count` regions."""
        threads, n_leaves = thread_count(options.threads), tree.n_leaves
        regions = leaves
        if count < n_leaves:
            regions = relabeled(leaves, tree.region_of(count).astype(leaves.dtype))
        means = mean_by_label(pixels.values, regions, n_leaves, threads)
        if options.min_size > 1:
            regions = merge_small(regions, options.min_size, pixels.values, means)
            means = mean_by_label(pixels.values, regions, n_leaves, threads)
        is_final = ~np.isnan(means[:, 0])
        n_regions = int(is_final.sum())

        # The final regions from dark to light, then the others from the last to end to the first.
        ends_at = np.full(n_leaves + 1, n_leaves)
        ends_at[tree.merges[: n_leaves - count, 1]] = np.arange(n_leaves - count)
        luma = np.where(is_final, as_rgb(means) @ LUMA, np.inf)
        ids = np.append(0, np.lexsort((-ends_at[1:], luma)).argsort() + 1)

        finest = _MOST_IN_A_FRAME if count < _MOST_IN_A_FRAME else 2 * count
        finest = min(finest, n_leaves, MAX_CLUSTERS)
        levels = (count * (finest / count) ** np.linspace(0, 1, _MOST_FRAMES)).round().astype(int)
        history = MergeLevels(leaves, tree, np.array(sorted(set(levels), reverse=True)), ids)
        labels = relabeled(regions, ids.astype(np.min_scalar_type(n_regions)))
        colors = partial(label_colors, finest, seed_of(options.rng))
        classes = Classes.plain(n_regions)
        labelled = LabelledImage(pixels, labels, classes, history, threads, colors)
        return cls(replace(labelled, min_size=options.min_size))

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"n_regions": self.n_regions}
