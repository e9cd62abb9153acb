"""The size of the objects of a named colour, and the amount of it at their outlines."""

from collections.abc import Sequence

from segment.arrays import Array
from segment.features.hues import color_amounts
from segment.features.tophat_fit import radius_in_planes
from segment.filters.block_mean import block_mean
from segment.filters.blur import gaussian_blur
from segment.measure.thresholds import otsu_threshold, sample_of

COLOR_BLUR = 1.0  # In pixels. Cameras and JPEG keep colour at half the resolution.
_LEAST_BLUR = 0.6  # Of a reduced copy, whose block means are a blur too
_GRAIN_BLUR = 0.4  # As a share of a stained object's radius
_WIDE_BLUR = 2.0  # In pixels. For a wider blur the image is reduced first.
_FAINTEST_COLOR, _PLAINEST_COLOR = 0.04, 0.24  # The limits of a threshold on a colour's amount


def fit_colors(
    rgb: Array, factor: int, words: Sequence[str], white: Sequence[float] | None, threads: int
) -> list[tuple[float, float]]:
    """Return the typical radius of each word's objects, in pixels, and its threshold.

    `rgb` is (3, planes, h, w) on 0..1, and was reduced by `factor`. `white` is the colour of the
    light in a bright field.
    """
    blurred, fits = gaussian_blur(rgb, max(COLOR_BLUR / factor, _LEAST_BLUR), threads), []
    for number, amounts in enumerate(color_amounts(blurred, words, white)):
        threshold = _color_threshold(amounts)
        radius = _radius_above(amounts, threshold, threads)
        if white:  # A pale nucleus is a cluster of grains, until it is blurred.
            further = max(1, int(_GRAIN_BLUR * radius / _WIDE_BLUR))
            small = block_mean(rgb.reshape(-1, *rgb.shape[2:]), further) if further > 1 else rgb
            small = small.reshape(3, -1, *small.shape[-2:])
            smooth = gaussian_blur(small, max(_GRAIN_BLUR * radius / further, COLOR_BLUR), threads)
            solid = color_amounts(smooth, words, white)[number]
            threshold = _color_threshold(solid)
            radius = further * _radius_above(solid, 0.7 * threshold, threads)
        fits.append((factor * radius, threshold))
    return fits


def _color_threshold(amounts: Array) -> float:
    """Return the amount of a colour that parts its objects from the background.

    The threshold is half the mean of Otsu's upper class. So the lower centre stays at no colour
    at all, and an image that is green throughout is not cut into lighter and darker green.
    """
    sample = sample_of(amounts)
    upper = sample[sample >= otsu_threshold(sample)]
    half = float(upper.mean()) / 2 if len(upper) else 0
    return min(max(half, _FAINTEST_COLOR), _PLAINEST_COLOR)


def _radius_above(amounts: Array, threshold: float, threads: int) -> float:
    inside = amounts > threshold
    inside[:, [0, -1]] = inside[..., [0, -1]] = False  # So that a full canopy has a width too
    return radius_in_planes(inside, threads)
