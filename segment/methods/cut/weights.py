"""The fitted constants of a cut, as `python -m benchmarks.tune_cutouts` prints them."""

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
OUTLINE = Contrast(-4.19, 0.66, 0.73, 0.42, 0.3, 0.08, 0.01, 0.04)

BOXED = Weights(
    Prior(0.18, 0.36, 0.07, -0.23, 0.52, 0.36, -0.39, 0.28, -2.11, 0.3, 0.1, -0.01, 0.11, 0.05, -0.22),
    Contrast(0.84, -0.41, -0.83, -0.08, -0.47, -0.12, -0.23, 0.32),
    Fitting(-1.6, 1.21, 0.85, 2.32),
    Merit(0.33, 3.68, -4.11, -13.22, -15.17, -4.84),
)
MARKED = Weights(
    Prior(-0.78, 0.67, 0.33, -0.34, 0.47, 0.28, -0.35, 0.24, -1.6, 0.65, 0.45, -0.23, 0.12, 0.2, -0.27),
    Contrast(0.28, -0.35, -0.7, -0.34, -0.39, -0.22, -0.06, -0.05),
    Fitting(-0.92, 1.14, 0.74, -0.33),
    Merit(-0.61, 10.59, -10.96, 2.31, 0.0, -5.86),
)
UNAIDED = Weights(
    Prior(
        -1.61, 0.66, -0.02, -0.16, 0.52, 0.68, -0.29, 0.13, -2.42, -0.1, 0.31, 0.08, 0.0, 0.0, -0.5
    ),
    Contrast(0.84, -0.34, -0.7, -0.42, -0.32, 0.0, -0.05, -0.04),
    Fitting(-2.09, 1.01, 0.62, 1.58),
    Merit(26.93, 3.03, -2.07, 6.56, 0.0, -0.98),
)
