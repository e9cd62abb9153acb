"""The fitted constants of a cut, which `python -m benchmarks.tune_cutouts` refits."""

from typing import Any, NamedTuple


class Contrast(NamedTuple):
    """Measures of the border between two superpixels, or a weight for each."""

    base: Any
    lasting: Any  # How long it survives as regions merge
    salience: Any  # The slope along it, over the usual one nearby
    color: Any  # The distance between the colour histograms around its two sides
    texture: Any  # And between their texture histograms
    lightness: Any  # The step in mean lightness
    hue: Any  # And in a and b
    busyness: Any  # The mean slope within the two sides


class Prior(NamedTuple):
    """What speaks for a superpixel before the object's colours are known, or a weight for each."""

    base: Any
    enclosed: Any  # The outlines to cross on the way to what is dropped or to the frame
    from_drops: Any  # On the way to what is dropped
    from_keeps: Any  # On the way to what is kept
    walk: Any  # Whether a random walk from it ends at a keep; or with none, how long it takes
    inset: Any  # Its distance from the box or the frame
    low: Any  # How far down it lies
    busyness: Any
    dropped_region: Any  # How much of its regions is dropped or on the frame
    kept_region: Any  # How many of its regions have a keep
    unlike_outside: Any  # How rare its colours are in what is dropped and on the frame
    few_keeps: Any  # The same for all: a single point says less than a stroke
    like_keeps: Any  # How much likelier its colours are among the keeps than outside
    nearer_keeps: Any  # Than to what is dropped, where a step in colour counts as distance
    off_center: Any  # To the left or the right


class Fitting(NamedTuple):
    """How the looks of object and background are learnt."""

    start: Any  # Added to the prior, for the first guess at the object
    color: Any  # The weight of the colours' odds
    texture: Any  # And of the textures'
    reach: Any  # The pull towards a side of the box that the object falls short of


class Merit(NamedTuple):
    """Measures of a whole cut, or a weight for each."""

    outline: Any  # How likely its border is to be an outline
    length: Any
    area: Any
    overlap: Any  # Of the colours on its two sides
    shortfall: Any  # From the sides of the box
    cost: Any  # Of its border, for its area


class Weights(NamedTuple):
    prior: Prior
    cost: Contrast  # For the logarithm of what cutting a border costs
    fitting: Fitting
    merit: Merit


# The standard deviation of each weight among the cuts that vote
SPREAD = (
    Prior(0.7, 0.12, 0.1, 0.12, 0.15, 0.2, 0.3, 0.3, 0.7, 0.5, 0.12, 0.2, 0.12, 0.2, 0.4),
    Contrast(0.35, 0.12, 0.4, 0.2, 0.25, 0.25, 0.25, 0.3),
    Fitting(1.0, 0.3, 0.3, 1.5),
)

# For the log-odds that a border is part of an object's outline
OUTLINE = Contrast(-4.14, 0.7, 0.71, 0.36, 0.3, 0.08, 0.05, -0.07)

# fmt: off
BOXED = Weights(
    Prior(0.03, 0.65, 0.06, -0.07, 0.57, 0.64, -0.05, 0.33,
          -1.86, 0.13, 0.51, 0.04, 0.01, 0.09, -0.46),
    Contrast(1.18, -0.55, -1.04, -0.4, -0.6, -0.04, -0.2, 0.07),
    Fitting(-1.21, 0.94, 0.92, 4.72),
    Merit(-17.57, 7.17, -8.43, -1.76, -7.66, -7.21),
)
MARKED = Weights(
    Prior(-1.15, 0.7, -0.01, -0.07, 0.7, 0.35, -0.36, 0.47,
          -1.44, 0.5, 0.51, -0.08, 0.11, 0.33, 0.15),
    Contrast(0.82, -0.46, -0.8, -0.52, -0.8, -0.12, -0.22, 0.25),
    Fitting(-1.29, 1.25, 0.81, 1.46),
    Merit(0.92, 7.55, -9.38, 6.17, 0.0, -4.11),
)
UNAIDED = Weights(
    Prior(-1.6, 1.0, -0.07, -0.04, 0.57, 0.43, -0.29, -0.14,
          -1.99, 0.19, 0.52, -0.05, 0.04, -0.12, -0.31),
    Contrast(1.63, -0.32, -0.98, -0.37, -0.65, -0.11, -0.22, 0.27),
    Fitting(-1.81, 1.28, 0.82, 0.66),
    Merit(25.44, 2.7, -3.05, 10.75, 0.0, -0.2),
)
# fmt: on
