"""The features of a cut and their fitted weights.

`python -m benchmarks.tune_cutouts` prints `OUTLINE`, `MARKED` and `UNAIDED` as they stand. `BOXED`
was fitted before `walk` became a mean of two walks, so the script prints other weights for it,
which score about the same.
"""

from typing import Any, NamedTuple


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


class AppearanceWeights(NamedTuple):
    """The weights that GrabCut's iterations add to the unary term."""

    start: Any  # Added to the prior, for the first guess at the object
    color: Any  # The weight of the colours' odds
    texture: Any  # And of the textures'
    tightness: Any  # The pull towards a side of the box that the object falls short of


class CutQuality(NamedTuple):
    """The features that predict a whole cut's IoU, or a weight for each."""

    outline: Any  # How likely its border is to be an outline
    length: Any  # Of its border
    area: Any
    overlap: Any  # Of the colours on its two sides
    shortfall: Any  # From the sides of the box
    cost: Any  # Of its border, for its area


class CutWeights(NamedTuple):
    """All the weights for one kind of hint."""

    prior: UnaryFeatures
    cost: BoundaryFeatures  # For the logarithm of what cutting a border costs
    appearance: AppearanceWeights
    quality: CutQuality


# The standard deviation of each weight in the ensemble. These are set by hand, and not fitted:
# most are about 0.2 over the feature's own standard deviation, which suits a new feature too.
SPREAD = (
    UnaryFeatures(0.7, 0.12, 0.1, 0.12, 0.15, 0.2, 0.3, 0.3, 0.7, 0.5, 0.12, 0.2, 0.12, 0.2, 0.4),
    BoundaryFeatures(0.35, 0.12, 0.4, 0.2, 0.25, 0.25, 0.25, 0.3),
    AppearanceWeights(1.0, 0.3, 0.3, 1.5),
)

# For the log-odds that a border is part of an object's outline
OUTLINE = BoundaryFeatures(-4.14, 0.7, 0.71, 0.36, 0.3, 0.08, 0.05, -0.07)

# fmt: off
BOXED = CutWeights(
    UnaryFeatures(0.03, 0.65, 0.06, -0.07, 0.57, 0.64, -0.05, 0.33,
          -1.86, 0.13, 0.51, 0.04, 0.01, 0.09, -0.46),
    BoundaryFeatures(1.18, -0.55, -1.04, -0.4, -0.6, -0.04, -0.2, 0.07),
    AppearanceWeights(-1.21, 0.94, 0.92, 4.72),
    CutQuality(-17.57, 7.17, -8.43, -1.76, -7.66, -7.21),
)
MARKED = CutWeights(
    UnaryFeatures(-1.15, 0.7, -0.01, -0.07, 0.7, 0.35, -0.36, 0.47,
          -1.44, 0.5, 0.51, -0.08, 0.11, 0.33, 0.15),
    BoundaryFeatures(0.82, -0.46, -0.8, -0.52, -0.8, -0.12, -0.22, 0.25),
    AppearanceWeights(-1.29, 1.25, 0.81, 1.46),
    CutQuality(0.92, 7.55, -9.38, 6.17, 0.0, -4.11),
)
UNAIDED = CutWeights(
    UnaryFeatures(-1.6, 1.0, -0.07, -0.04, 0.57, 0.43, -0.29, -0.14,
          -1.99, 0.19, 0.52, -0.05, 0.04, -0.12, -0.31),
    BoundaryFeatures(1.63, -0.32, -0.98, -0.37, -0.65, -0.11, -0.22, 0.27),
    AppearanceWeights(-1.81, 1.28, 0.82, 0.66),
    CutQuality(25.44, 2.7, -3.05, 10.75, 0.0, -0.2),
)
# fmt: on
