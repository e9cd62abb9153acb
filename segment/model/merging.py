"""Joining and naming the ids of a model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from segment.arrays import Array
from segment.result.classes import Merge

if TYPE_CHECKING:
    from segment.model.model import Model


def merged_model(model: Model, merge: Merge, sizes: Array) -> Model:
    """The centres stay. Mean colours are mixed by the `sizes` of the old ids."""
    return replace(
        model,
        colors=merge.averaged(model.colors, sizes).round().astype(np.uint8),
        label_colors=model.label_colors[merge.sources - 1],
        given_classes=merge.classes,
    )
