"""A fitted model, and the record of the fit that made it, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.fit import Run
from segment.features.space import FeatureSpace
from segment.image.rgb import Display
from segment.model.classes import Classes, Merge

if TYPE_CHECKING:
    from segment.mrf.smoothing import Smoothing


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that it takes to label an image. The public `Model` adds the methods that users call."""

    space: FeatureSpace
    centers: Floats  # (k, d), in feature units
    tie_order: Array = field(repr=False)  # Rows of `centers`; a tie goes to the one listed first
    colors: Array = field(repr=False)  # (ids, 3) uint8: the mean colour of each id
    label_colors: Array = field(repr=False)  # (ids, 3) uint8: the random colour of each id
    has_fixed_colors: bool = field(repr=False)  # Draw `colors` in place of an image's own means
    smoothing: Smoothing | None = None
    given_classes: Classes | None = None  # By marks or a merge

    @property
    def classes(self) -> Classes:
        """The id of each centre, and the names that ids were given."""
        return self.given_classes or Classes.plain(len(self.centers))


AnyModel = TypeVar("AnyModel", bound=FittedModel)


def merged_model(model: AnyModel, merge: Merge, sizes: Array) -> AnyModel:
    """Return the model with new ids. Mean colours are weighted by the old ids' `sizes`."""
    return replace(
        model,
        colors=merge.averaged(model.colors, sizes).round().astype(np.uint8),
        label_colors=model.label_colors[merge.sources - 1],
        given_classes=merge.classes,
    )


class Trace(NamedTuple):
    """The steps of a fit. No labels are kept, since those of any step follow from its centres."""

    run: Run  # The one that won
    ids: Array  # The id of each of the run's clusters; dropped ones come after the rest
    label_colors: Array  # (ids, 3) uint8, for all of those
    candidates: Sequence[FittedModel]  # For each k that "auto" tried, or each strategy of "all"
    iterates: Sequence[FittedModel] = ()  # The model at each step of EM; none for plain k-means


class Fitted(NamedTuple):
    """What a fit returns."""

    model: FittedModel
    trace: Trace
    means: Floats  # (ids, C): the mean of each id, in the values of the prepared images
    sizes: Floats  # (ids,): the number of pixels of each id


def space_display(space: FeatureSpace, centers: Floats) -> Display:
    """Return how a model shows every image: on its own range, with its clusters told apart."""
    color = space.color
    unpicked = np.full(color.n_channels, color.range.low)
    if color.n_channels <= 3:
        return Display(color.range)
    return Display.of(color.range, space.values_at(centers, unpicked))
