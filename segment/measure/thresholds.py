"""Thresholds between foreground and background: by the values, or by the outlines they give.

The first is the method of Otsu (1979), which is exact k-means with two clusters in one dimension.
The second follows Kohler (1981), and still works when the foreground is a tiny share of the image.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, frozen
from segment.jit.compiler import inline, kernel

_N_BINS = 256
_N_SAMPLES = 1 << 14
_GOLDEN = (5**0.5 - 1) / 2

# An outline counts by how much steeper it is than both of these.
_OVER_NOISE = 2.2  # Times the lower quartile of the gradient magnitude
_OVER_TEXTURE = 0.7  # Times Otsu's threshold of the gradient magnitude
_COMPRESSION = 0.6  # A gradient is divided by this power of the contrast.
_KNEE = 15.0  # In gradients of the noise. Compression starts at about this contrast.


class OutlineThreshold(NamedTuple):
    """The threshold whose outlines follow the image's edges best."""

    level: float
    score: float  # The outlines' gradient magnitude beyond what noise and texture have, summed
    slope: float  # Their mean gradient magnitude
    noise: float  # The lower quartile of the image's gradient magnitude

    @property
    def steepness(self) -> float:
        return self.slope / self.noise


@lru_cache(maxsize=16)
def sample_indices(size: int, count: int = _N_SAMPLES) -> Array:
    """Return up to `count` indices below `size`, in order, that fall in with no regular pattern."""
    if size <= count:
        return frozen(np.arange(size))
    stretches = np.arange(count)
    return frozen(((stretches + stretches * _GOLDEN % 1) * (size / count)).astype(np.intp))


def sample_of(values: Array) -> Array:
    """Return some thousands of the values that are not NaN, from all over the array, sorted."""
    sample = np.sort(values.reshape(-1)[sample_indices(values.size)])
    return sample[: np.searchsorted(sample, np.float32(np.nan))]


def quantile_of(sample: Array, share: float) -> float:
    """Return the value that a `share` of a sorted sample lies below, or 0 if it is empty."""
    return float(sample[int(share * (len(sample) - 1))]) if len(sample) else 0.0


def otsu_threshold(sample: Array) -> float:
    """Return the value that cuts a sorted sample into the two clusters of least inertia."""
    count = len(sample)
    if count < 2:
        return quantile_of(sample, 1)
    n_below = np.arange(1, count)
    sums = np.cumsum(sample[:-1] - sample.mean(dtype=np.float64), dtype=np.float64)
    best = int(np.argmax(sums**2 / (n_below * (count - n_below))))
    return float(sample[best] + sample[best + 1]) / 2


def noise_deviation(planes: Array) -> float:
    """Return the standard deviation of the pixel noise in (n, h, w) `planes`, leaving out NaN.

    The mask of Immerkær (1996) hardly responds to edges. Its root mean square is taken, which is
    right for sparse photon counts too.
    """
    rows = planes.reshape(-1, planes.shape[-1])
    if min(rows.shape) < 3:
        return 0.0
    middles = 1 + sample_indices(len(rows) - 2, 1 + 4 * _N_SAMPLES // rows.shape[1])
    down = rows[middles - 1] - 2 * rows[middles] + rows[middles + 1]
    squares = np.square(down[:, :-2] - 2 * down[:, 1:-1] + down[:, 2:])
    squares = squares[~np.isnan(squares)]
    return float(np.sqrt(squares.mean())) / 6 if len(squares) else 0.0


def outline_threshold(
    contrast: Array, image: Array, least_noise: float, compress: bool
) -> OutlineThreshold:
    """Return the threshold of `contrast` whose outlines have the most gradient.

    The contrast is the `image` less its background, and an edge counts if it is in both.
    They are (n, h, w) float32, with NaN left out. The contrast is about 0 in the background.
    The gradient of the noise is taken to be `least_noise` or more. With `compress`, gradients are
    taken relative to the contrast, so that a few intense objects do not outweigh many
    faint ones.
    """
    gradients = gradient_magnitude(image)
    sample = sample_of(gradients)
    # For Gaussian noise these two are equal. On a dense page only the second is in the gaps.
    noise = max(min(quantile_of(sample, 0.25), 1.65 * quantile_of(sample, 0.1)), least_noise)
    np.minimum(gradients, gradient_magnitude(contrast), out=gradients)
    knee = _KNEE * _OVER_NOISE * noise
    gains = np.ones_like(contrast)
    if compress:
        gains = (knee / (np.maximum(contrast, 0) + np.float32(knee))) ** np.float32(_COMPRESSION)
    texture = _OVER_TEXTURE * otsu_threshold(sample_of(gradients * gains))

    top = max(float(np.fmax.reduce(contrast, axis=None, initial=0)), noise)
    bins = np.sqrt(np.fmax(contrast, 0) * np.float32((_N_BINS - 1) ** 2 / top)).astype(np.uint8)
    changes = np.zeros((_N_BINS, 3))
    _sum_outlines(bins, gradients, gains, _OVER_NOISE * noise, texture, changes)
    scores, sums, lengths = np.cumsum(changes, axis=0).T
    best = int(scores.argmax())
    level = top * ((best + 1) / (_N_BINS - 1)) ** 2
    return OutlineThreshold(level, scores[best], sums[best] / max(lengths[best], 1), noise)


def gradient_magnitude(planes: Array) -> Array:
    """Return the gradient magnitude of (n, h, w) planes. It is NaN at the frame and next to NaN."""
    result = np.empty_like(planes)
    _gradient_magnitudes(frozen(planes), result)
    return result


@kernel
def _gradient_magnitudes(planes: Array, result: Array) -> None:
    """Fill `result` by central differences."""
    n_planes, height, width = planes.shape
    for plane in range(n_planes):
        for y in range(height):
            row, is_inner = result[plane, y], 0 < y < height - 1
            for column in range(width):
                row[column] = np.nan
            for left in range(width - 2 if is_inner else 0):
                x = np.uint64(left + 1)
                across = planes[plane, y, np.uint64(left + 2)] - planes[plane, y, left]
                down = planes[plane, y + 1, x] - planes[plane, y - 1, x]
                row[x] = np.float32(0.5) * np.sqrt(across * across + down * down)


@kernel
def _sum_outlines(
    bins: Array, gradients: Array, gains: Array, noise: float, texture: float, changes: Array
) -> None:
    """Fill `changes` so that its running sums are each threshold's score, gradient and length.

    A pixel is on the outline of every threshold from its lowest neighbour's bin up to its own.
    """
    n_planes, height, width = bins.shape
    for plane in range(n_planes):
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                own, lowest = bins[plane, y, x], _lowest_neighbor(bins[plane], y, x)
                gradient, gain = gradients[plane, y, x], gains[plane, y, x]
                if lowest < own and not np.isnan(gradient * gain):
                    excess = gradient * gain - max(noise * gain, texture)
                    for column, amount in enumerate((excess, np.float64(gradient), 1.0)):
                        changes[lowest, column] += amount
                        changes[own, column] -= amount


@inline
def _lowest_neighbor(bins: Array, y: int, x: int) -> np.uint8:
    across = min(bins[np.uint64(y), np.uint64(x - 1)], bins[np.uint64(y), np.uint64(x + 1)])
    down = min(bins[np.uint64(y - 1), np.uint64(x)], bins[np.uint64(y + 1), np.uint64(x)])
    return np.uint8(min(across, down))
