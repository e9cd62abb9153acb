"""The features of a cut and their fitted weights.

`python -m benchmarks.tune_cutouts` writes the weights into weights.json, and with `--semantic` into
semantic_weights.json. The fields that default to None are those that need the pretrained network.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from segment.arrays import Floats


class BoundaryFeatures(NamedTuple):
    """The features of the boundary between two superpixels, or a weight for each."""

    base: Any
    persistence: Any  # How long it survives as regions merge
    relative_gradient: Any  # The gradient magnitude along it, over its local mean
    color: Any  # The distance between the colour histograms around its two sides
    texture: Any  # And between their texton histograms
    lightness: Any  # The step in mean lightness
    hue: Any  # And in a and b
    gradient: Any  # The mean log gradient magnitude within the two sides
    semantic: Any = None  # The cosine distance between their embeddings
    discriminant: Any = None  # And the distance between their discriminants


class UnaryFeatures(NamedTuple):
    """The features of a superpixel that need no colour model, or a weight for each."""

    base: Any
    enclosed: Any  # The geodesic distance, in outlines crossed, to a drop or the frame
    from_drops: Any  # The same, to a drop
    from_keeps: Any  # The same, to a keep
    walk: Any  # Whether a random walk from it ends at a keep; or with none, how long it takes
    inset: Any  # Its distance from the box or the frame
    low: Any  # How far down it lies
    gradient: Any
    dropped_region: Any  # How much of its regions is dropped or on the frame
    kept_region: Any  # How many of its regions have a keep
    unlike_outside: Any  # How rare its colours are in what is dropped and on the frame
    few_keeps: Any  # One over the root of their number, as a point says less than a stroke
    like_keeps: Any  # How much likelier its colours are among the keeps than outside
    nearer_keeps: Any  # The log ratio of its geodesic colour distances to drops and keeps
    off_center: Any  # To the left or the right
    objectness: Any = None  # The log-odds of an object, from a linear probe of its embedding
    attention: Any = None  # Of the class token
    foreign: Any = None  # The distance to the most similar embedding that is dropped or framing
    kind_inside: Any = None  # How much commoner its kind is inside than there
    kind_kept: Any = None  # And among the keeps
    akin: Any = None  # The cosine of its embedding with the most similar keep's


class AppearanceWeights(NamedTuple):
    """The weights that GrabCut's iterations add to the unary term."""

    start: Any  # Added to the prior, for the first guess at the object
    color: Any  # The weight of the colours' odds
    texture: Any  # And of the textures'
    tightness: Any  # The pull towards a side of the box that the object falls short of
    kind: Any = None  # The weight of the odds of its kind of thing


class CutQuality(NamedTuple):
    """The features that predict a whole cut's IoU, or a weight for each."""

    outline: Any  # How likely its border is to be an outline
    length: Any  # Of its border
    area: Any
    overlap: Any  # Of the colours on its two sides
    shortfall: Any  # From the sides of the box
    cost: Any  # Of its border, for its area
    kind_overlap: Any = None  # Of the kinds of thing on its two sides
    objectness: Any = None  # Its soft IoU with what the probe takes for objects


def columns(features: tuple[Any, ...]) -> Floats:
    """Return the features that are not None as the columns of a matrix."""
    return np.column_stack([values for values in features if values is not None])


class CutWeights(NamedTuple):
    """All the weights for one kind of hint."""

    settings: Floats  # For `UnaryFeatures`, the log cost of `BoundaryFeatures`, `AppearanceWeights`
    spread: Floats  # The standard deviation of each of those in the ensemble
    quality: Floats  # For `CutQuality`


class FittedWeights(NamedTuple):
    """All that is fitted, with semantic features or without them."""

    outline: Floats  # For `BoundaryFeatures`: the log-odds that a border is an object's outline
    probe: Floats  # For a superpixel's `descriptors`; empty without semantic features
    boxed: CutWeights
    marked: CutWeights
    unaided: CutWeights

    @classmethod
    def of(cls, named: dict[str, Any]) -> Self:
        """Return the weights from the content of their file."""

        def listed(kind: Any, weights: dict[str, float]) -> Floats:
            return np.array([weights[name] for name in kind._fields[: len(weights)]])

        def settings(groups: dict[str, Any]) -> Floats:
            return np.concatenate([listed(kind, groups[name]) for name, kind in SETTINGS.items()])

        def cut_weights(own: dict[str, Any]) -> CutWeights:
            quality = listed(CutQuality, own["quality"])
            return CutWeights(settings(own["settings"]), settings(own["spread"]), quality)

        by_hint = (cut_weights(named[hint]) for hint in ("boxed", "marked", "unaided"))
        return cls(listed(BoundaryFeatures, named["outline"]), np.array(named["probe"]), *by_hint)


SETTINGS: dict[str, Any] = {
    "prior": UnaryFeatures,
    "cost": BoundaryFeatures,
    "appearance": AppearanceWeights,
}


def weights_path(is_semantic: bool) -> Path:
    return Path(__file__).with_name("semantic_weights.json" if is_semantic else "weights.json")


@cache
def fitted_weights(is_semantic: bool) -> FittedWeights:
    return FittedWeights.of(json.loads(weights_path(is_semantic).read_bytes()))
