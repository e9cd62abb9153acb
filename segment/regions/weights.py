"""The fitted constants of region merging, as `python -m benchmarks.tune_regions` prints them."""

from typing import NamedTuple


class Weights(NamedTuple):
    """The plain cost of merging two regions: these times the logarithm of each measure."""

    color: float = 1.26  # Distance between the regions' colour histograms
    texture: float = 0.36  # And between their texture histograms
    lightness: float = -0.44  # Difference in mean lightness, which shading also causes
    busyness: float = -0.15  # Mean slope within the busier region
    size: float = 0.7  # Harmonic mean of their shares of the image
    length: float = -0.35  # Of their border, over the image's side
    contact: float = -0.14  # The border's share of the shorter perimeter
    edge: float = 0.61  # Along the border: the slope of lightness,
    salience: float = 0.38  # the slope over the usual one nearby,
    step: float = 0.43  # the colour step from one side to the other,
    color_around: float = 0.73  # and the histogram distances between the two sides' surroundings
    texture_around: float = 0.46


WEIGHTS = Weights()
THRESHOLD = -4.73
"""By default, merging stops before the first merge that costs more, with the network's part."""
