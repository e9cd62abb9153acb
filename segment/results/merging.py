"""Joining and naming the ids of a result, in its labels and in every frame."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from segment.arrays import Array
from segment.image.chunks import is_dask_array
from segment.image.grid import View
from segment.image.pixels import Pixels
from segment.model.classes import Merge
from segment.plot.content import Curve
from segment.results.history import Candidate, History

if TYPE_CHECKING:
    from segment.results.segmentation import Segmentation

Result = TypeVar("Result", bound="Segmentation")

_CACHED_BY_ID = "legend", "mean_palette", "_sums", "_sums_by_time"


@dataclass(frozen=True, eq=False)
class Relabelled(History):
    original: History
    lookup: Array  # The new id for 0 and for each id of any frame

    @property
    def curve(self) -> Curve:
        return self.original.curve

    @property
    def candidates(self) -> list[Candidate]:
        return self.original.candidates

    def frame_maker(self, pixels: Pixels, view: View, threads: int) -> Callable[[int], Array]:
        frame = self.original.frame_maker(pixels, view, threads)
        return lambda number: self.lookup[frame(number)]


def merged_result(result: Result, merge: Merge) -> Result:
    merged, n_ids = copy(result), merge.classes.highest
    for name in _CACHED_BY_ID:
        vars(merged).pop(name, None)
    merged.display = result.display  # The image looks as it did, whichever ids are left.
    merged.classes, merged.n_clusters = merge.classes, n_ids
    merged.labels = _relabelled(result.labels, merge.lookup)
    merged._only_frame = [_relabelled(frame, merge.lookup) for frame in result._only_frame]
    # Ids that end before the last frame follow the others, as they did.
    passing = result.palette[result.n_clusters + 1 :]
    merged.palette = np.vstack([result.palette[[0, *merge.sources]], passing])
    if result.history:
        lookup = np.append(merge.lookup, n_ids + 1 + np.arange(len(passing)))
        merged.history = Relabelled(result.history, lookup.astype(np.min_scalar_type(lookup.max())))
    return merged


def _relabelled(labels: Any, lookup: Array) -> Any:
    if is_dask_array(labels):
        meta = np.empty((0,) * labels.ndim, lookup.dtype)
        return labels.map_blocks(_relabelled, lookup=lookup, meta=meta)
    return lookup[labels]
