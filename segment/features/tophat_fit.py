"""The size of the objects that stand out from the local background, and their contrast.

Both come from the outlines of a top-hat, in a signal as `tophat` describes it.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.features.tophat import (
    WINDOW,
    WINDOW_CELLS,
    WORKING_RADIUS,
    Scale,
    peak_margin,
    top_hat,
)
from segment.features.validation import typical_sharpness
from segment.filters.block_mean import block_mean
from segment.filters.blur import gaussian_blur
from segment.filters.distance import distance_transform, typical_radius
from segment.filters.morphology import dilation
from segment.image.ranges import ValueRange
from segment.measure.thresholds import (
    OutlineThreshold,
    noise_deviation,
    otsu_threshold,
    outline_threshold,
    quantile_of,
    sample_of,
)

_CROWDED_WINDOW = 12.0  # In place of `WINDOW`, where the objects are a second phase
_ROW_STEP = 0.4  # Between the rows on which outlines are judged, as a share of the radius
# A radius is measured in the coarsest octave in which it should be the first of these, in pixels,
# and in the next finer one if it turns out to be under the second.
_ROUGH_RADIUS, _RESOLVED_RADIUS = 4, 3.5
_MOST_PIXELS, _STRIP_ROWS = 1 << 21, 256  # A threshold is fitted on about so many working pixels.
_SMALLEST_OCTAVE = 24  # In pixels a side
_NEARLY_BEST = 0.75  # As a share of the best octave's score
_GRAIN_STEEPNESS = 0.25  # Under this share of the steepest octave's, outlines are those of grain.

_GRADIENT_OF_NOISE = 0.13  # Its lower quartile after a blur of 1 pixel, for white noise of σ = 1
_LEAST_STEEPNESS = 4.5  # The outlines of Gaussian noise have 2 to 3.
# The least interquartile range of a crowded image's top-hat, in its median brightness and its noise
_CROWDED_CONTRAST, _CROWDED_OVER_NOISE = 0.06, 1.5
_CROWDED_STEEPNESS = 5.0  # Below it, such an image is cut at Otsu's threshold.
_CROWDED_SCORE = 0.1  # Its least score, as a multiple of its noise times its side
_CROWDED_RADII = 10  # The least side of such an image


class Sensor(NamedTuple):
    """How a signal was recorded, in its own units."""

    black: float  # The value of no light
    quantum: float  # The step between neighbouring values

    @classmethod
    def of(cls, storage: str, value_range: ValueRange, sign: int) -> Self:
        """Return the sensor of a signal that is the share of the range, times `sign`."""
        quantum = 1e-4 if storage == "float" else 1 / value_range.span
        return cls(-sign * value_range.low / value_range.span, quantum)


class _Outlined(NamedTuple):
    contrast: Array  # The top-hat less its lower quartile
    sample: Array  # Of that
    lowest: float  # That quartile
    outline: OutlineThreshold
    blurred: Array


class _Look(NamedTuple):
    """A signal as it looks at one scale."""

    seen: _Outlined
    level: float
    is_clear: bool  # Whether the outlines are steeper than the noise
    is_crowded: bool


class TopHatFit(NamedTuple):
    """What a signal's objects are like. Contrasts are in the units of the signal."""

    radius: float  # In pixels
    span: float  # The half width of the opening, in those radii
    baseline: float  # The top-hat of the background, which noise lifts above 0
    noise: float  # The standard deviation about that
    level: float  # The contrast above the baseline at which the outlines run
    sharpness: float  # Their gradient over their contrast, for each pixel


def fit_top_hat(
    signal: Array, sensor: Sensor, compress: bool, share: float, threads: int
) -> TopHatFit | None:
    """Return what the objects in a signal are like, or None if nothing stands out from the noise.

    See `outline_threshold` for `compress`, and `peak_margin` for `share`.
    """
    deviation, octaves = noise_deviation(signal), [signal]
    while len(octaves) == 1 or min(octaves[-1].shape[1:]) >= 2 * _SMALLEST_OCTAVE:
        octaves.append(block_mean(octaves[-1], 2, threads=threads))
    radius = _first_radius(octaves, deviation, sensor.quantum, compress, threads)

    def look(reduced: Array, scale: Scale, sigma: float) -> _Look:
        noise = max(deviation / scale.factor / sigma**2, sensor.quantum)
        step = int(_ROW_STEP * scale.radius)
        seen = _outlined(reduced, sigma, scale.window, noise, compress, step, threads)
        has_room = _CROWDED_RADII * scale.factor * scale.radius < math.sqrt(signal.size)
        is_crowded = has_room and _is_crowded(seen, sensor.black, noise)
        least = _CROWDED_STEEPNESS if is_crowded else _LEAST_STEEPNESS
        is_clear = seen.outline.score > 0 and seen.outline.steepness >= least
        level = otsu_threshold(seen.sample) if is_crowded and not is_clear else seen.outline.level
        return _Look(seen, level, is_clear, is_crowded)

    coarsest = min(max(int(math.log2(radius / _ROUGH_RADIUS)), 0), len(octaves) - 1)
    for octave in range(coarsest, -1, -1):
        factor = 2**octave
        scale = Scale(factor, radius / factor)
        rough = look(octaves[octave], scale, scale.sigma if factor > 1 else 1)
        floor = 1.25 * rough.level
        inside = peak_margin(rough.seen.contrast, scale, share, floor, 0, 0, threads) > 0
        if (measured := radius_in_planes(inside, threads)) >= _RESOLVED_RADIUS:
            break
    radius = factor * measured
    is_wide = rough.is_crowded and radius > WORKING_RADIUS / 2  # A dense page is no second phase.
    scale = Scale.of(radius, span=_CROWDED_WINDOW if is_wide and not compress else WINDOW)
    strips = _fullest_strips(_reduced(octaves, scale.factor, threads), inside)
    seen, level, is_clear, is_crowded = look(strips, scale, max(scale.sigma, 1))

    background = seen.sample[: np.searchsorted(seen.sample, np.float32(level))]
    # Faint objects and haze only add to the upper side, so the lower side shows the noise.
    baseline = quantile_of(background, 0.3)
    if not ((is_clear or is_crowded) and level > baseline):
        return None
    noise = baseline - quantile_of(background, 0.06)  # For a Gaussian these are one σ apart.
    sharpness = _sharpness(seen.contrast, scale, share, level, threads) / scale.factor
    return TopHatFit(radius, scale.span, seen.lowest + baseline, noise, level - baseline, sharpness)


def radius_in_planes(mask: Array, threads: int) -> float:
    """Return the typical radius of the objects in a (planes, h, w) mask, each plane by itself."""
    distances = [distance_transform(plane, threads=threads) for plane in mask]
    return typical_radius(distances[0] if len(mask) == 1 else np.vstack(distances))


def _fullest_strips(signal: Array, inside: Array) -> Array:
    """Return strips from all over a large plane: in each part the one with the most of its objects.

    `inside` is their mask, at any resolution. A small plane, or several, come back as they are.
    """
    n_strips = signal.shape[1] // _STRIP_ROWS
    n_kept = max(_MOST_PIXELS // (_STRIP_ROWS * signal.shape[2]), 2)
    if len(signal) > 1 or n_strips < 2 * n_kept:
        return signal
    areas = np.array([np.count_nonzero(rows) for rows in np.array_split(inside[0], n_strips)])
    kept = [part[areas[part].argmax()] for part in np.array_split(np.arange(n_strips), n_kept)]
    tops = (number * signal.shape[1] // n_strips for number in kept)
    return np.stack([signal[0, top : top + _STRIP_ROWS] for top in tops])


def _sharpness(contrast: Array, scale: Scale, share: float, level: float, threads: int) -> float:
    """Return the typical sharpness of outlines that are drawn roughly as `peak_margin` would."""
    peaks = dilation(contrast, scale.peak_reach, threads)
    inside = (peaks > 1.25 * level) & (contrast > level / 2)
    peaks *= share
    inside &= contrast > peaks
    return typical_sharpness(inside, contrast, math.pi * (scale.radius / 2) ** 2)


def _reduced(octaves: list[Array], factor: int, threads: int) -> Array:
    """Return the block means of a signal, made from the coarsest octave that will do."""
    octave = max(n for n in range(len(octaves)) if factor % 2**n == 0)
    rest = factor >> octave
    return octaves[octave] if rest == 1 else block_mean(octaves[octave], rest, threads=threads)


def _first_radius(
    octaves: list[Array], deviation: float, quantum: float, compress: bool, threads: int
) -> float:
    """Return the objects' radius in the coarsest octave whose outlines are nearly the best.

    Every octave is opened by the same window. In a finer one than suits the objects, the window
    hollows them out. In a coarser one they blur away, and the window takes in stains and shadows.
    The first octave is half the size, since at full size single photons would pass for objects.
    """
    window, seen = (2, WINDOW_CELLS // 2), {}
    for n in range(1, len(octaves)):
        noise = max(deviation / 2**n, quantum)
        seen[n] = _outlined(octaves[n], 1.0, window, noise, compress, 2, threads)
    least = _GRAIN_STEEPNESS * max(each.outline.steepness for each in seen.values())
    scores = {
        n: each.outline.score * 2**n * (each.outline.steepness > least) for n, each in seen.items()
    }
    best = max(*scores.values(), 0)
    n = max((n for n, score in scores.items() if score > _NEARLY_BEST * best), default=1)
    return math.ldexp(radius_in_planes(seen[n].contrast > seen[n].outline.level, threads), n)


def _outlined(
    signal: Array,
    sigma: float,
    window: tuple[int, int],
    noise: float,
    compress: bool,
    step: int,
    threads: int,
) -> _Outlined:
    """Return the top-hat of the blurred signal, with its best threshold.

    `noise` is the deviation of white noise that has the same gradient after a blur of 1 pixel. It
    is at least a quantum, since a step of one is no outline however clean the image is.
    """
    blurred = gaussian_blur(signal, sigma, threads)
    contrast = top_hat(blurred, *window, threads=threads)
    sample = sample_of(contrast)
    lowest = quantile_of(sample, 0.25)
    contrast -= lowest
    least_noise = _GRADIENT_OF_NOISE * noise
    outline = outline_threshold(contrast, blurred, least_noise, compress, step, threads)
    return _Outlined(contrast, sample - lowest, lowest, outline, blurred)


def _is_crowded(seen: _Outlined, black: float, noise: float) -> bool:
    """Return whether strong contrast is everywhere, so that no plain background shows the noise."""
    spread = quantile_of(seen.sample, 0.75) - quantile_of(seen.sample, 0.25)
    brightness = abs(quantile_of(sample_of(seen.blurred), 0.5) - black)
    least = max(_CROWDED_CONTRAST * brightness, _CROWDED_OVER_NOISE * noise)
    has_outlines = seen.outline.score > _CROWDED_SCORE * noise * math.sqrt(seen.contrast.size)
    return has_outlines and spread > least
