"""Thresholds between foreground and background: by the values, or by the outlines they give.

The first is the method of Otsu (1979), which is exact k-means with two clusters in one dimension.
The second follows Kohler (1981), and still works when the foreground is a tiny share of the image.
"""

from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

_N_BINS = 256
_N_SAMPLES = 1 << 13
_LEAST_READ = 1 << 17  # In pixels. Rows are only skipped while so many are left.
_ROWS_PER_PART = 64
_GOLDEN = (5**0.5 - 1) / 2

# An outline counts by how much steeper it is than both of these.
_OVER_NOISE = 2.2  # Times the lower quartile of the gradient magnitude
_OVER_TEXTURE = 0.7  # Times Otsu's threshold of the gradient magnitude
_STEEP_QUANTILE = 0.97  # At which gradients are capped for that threshold
_COMPRESSION = 0.6  # A gradient is divided by this power of the contrast.
_KNEE = 15.0  # In gradients of the noise. Compression starts at about this contrast.


_Images: TypeAlias = tuple[Array, Array]


class _Bins(NamedTuple):
    """The thresholds that are tried. They lie closer together at a low contrast."""

    scale: float  # A contrast times this is the square of its bin.
    gains: Floats  # By which each bin's gradients are multiplied
    floors: Floats  # What noise or texture has after that


class OutlineThreshold(NamedTuple):
    """The threshold whose outlines follow the image's edges best."""

    level: float
    score: float  # The outlines' gradient magnitude beyond what noise and texture have, summed
    slope: float  # Their mean gradient magnitude
    noise: float  # The lower quartile of the image's gradient magnitude

    @property
    def steepness(self) -> float:
        return self.slope / self.noise


@lru_cache(maxsize=64)
def sample_indices(size: int, count: int = _N_SAMPLES) -> Array:
    """Return up to `count` indices below `size`, in order, that fall in with no regular pattern."""
    if size <= count:
        return frozen(np.arange(size))
    stretches = np.arange(count)
    return frozen(((stretches + stretches * _GOLDEN % 1) * (size / count)).astype(np.intp))


def sample_of(values: Array) -> Array:
    """Return some thousands of the values that are not NaN, from all over the array, sorted."""
    sample = values.reshape(-1).take(sample_indices(values.size))
    sample.sort()
    return sample[: np.searchsorted(sample, np.float32(np.nan))]


def quantile_of(sample: Array, share: float) -> float:
    """Return the value that a `share` of a sorted sample lies below, or 0 if it is empty."""
    return float(sample[int(share * (len(sample) - 1))]) if len(sample) else 0.0


def otsu_threshold(sample: Array) -> float:
    """Return the value that cuts a sorted sample into the two clusters of least inertia."""
    count = len(sample)
    if count < 2:
        return quantile_of(sample, 1)
    best = _best_cut(sample, float(sample.mean(dtype=np.float64)))
    return float(sample[best] + sample[best + 1]) / 2


@kernel
def _best_cut(sample: Array, mean: float) -> int:
    """Return the last index of the lower cluster."""
    total, most, best = 0.0, 0.0, 0
    for last in range(len(sample) - 1):
        total += sample[last] - mean
        between = total * total / ((last + 1) * (len(sample) - last - 1))
        if between > most:
            most, best = between, last
    return best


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
    contrast: Array, image: Array, least_noise: float, compress: bool, step: int, threads: int
) -> OutlineThreshold:
    """Return the threshold of `contrast` whose outlines have the most gradient.

    The contrast is the `image` less its background, and an edge counts if it is in both.
    They are (n, h, w) float32, with NaN left out. The contrast is about 0 in the background.
    The gradient of the noise is taken to be `least_noise` or more. With `compress`, gradients are
    taken relative to the contrast, so that a few intense objects do not outweigh many
    faint ones. Of a large image, one row in `step` is read.
    """
    (n_planes, height, width), places = image.shape, sample_indices(image.size)
    images = frozen(image).reshape(-1), frozen(contrast).reshape(-1)
    of_image, of_both = np.empty((2, len(places)), np.float32)
    _gradients_at(images, height, width, places, of_image, of_both)
    sample = sample_of(of_image)
    # For Gaussian noise these two are equal. On a dense page only the second is in the gaps.
    noise = max(min(quantile_of(sample, 0.25), 1.65 * quantile_of(sample, 0.1)), least_noise)

    top = max(float(np.fmax.reduce(contrast, axis=None, initial=0)), noise)
    knee, power = _KNEE * _OVER_NOISE * noise, _COMPRESSION * compress
    if compress:
        of_both *= (knee / (np.maximum(images[1][places], 0) + knee)) ** power
    gradients = sample_of(of_both)
    steep = quantile_of(gradients, _STEEP_QUANTILE)
    if not compress and steep > 2 * _OVER_NOISE * noise:
        gradients = gradients.clip(max=steep)  # Or a few very steep outlines make the rest texture.
    texture = _OVER_TEXTURE * otsu_threshold(gradients)
    levels = top * (np.arange(_N_BINS + 1) / (_N_BINS - 1)) ** 2
    gains = (knee / ((levels[:-1] + levels[1:]) / 2 + knee)) ** power
    bins = _Bins((_N_BINS - 1) ** 2 / top, gains, np.maximum(_OVER_NOISE * noise * gains, texture))

    n_rows, step = n_planes * height, max(1, min(step, image.size // _LEAST_READ))
    rows = sample_indices(n_rows, n_rows // step + 1)
    rows = rows[(rows % height > 0) & (rows % height < height - 1)]
    changes = np.zeros((1 + len(rows) // _ROWS_PER_PART, _N_BINS, 3))
    threads = min(threads, 1 + len(rows) * width // _LEAST_READ)
    lines = [(np.empty(width, np.float32), np.empty((2, width), np.int32)) for _ in range(threads)]
    run_parts(_sum_outlines, len(changes), threads, images, rows, bins, changes, private=lines)
    scores, sums, lengths = np.cumsum(changes.sum(axis=0), axis=0).T
    scores[lengths == 0] = 0  # And not what rounding has left
    best = int(scores.argmax())
    slope = sums[best] / max(lengths[best], 1)
    return OutlineThreshold(float(levels[best + 1]), step * scores[best], slope, noise)


def edge_floor(gradients: Array) -> float:
    """Return the gradient magnitude that an edge has to exceed, to stand out from the texture."""
    sample = sample_of(gradients)
    return max(_OVER_NOISE * quantile_of(sample, 0.25), _OVER_TEXTURE * otsu_threshold(sample))


def gradient_magnitude(planes: Array) -> Array:
    """Return the gradient magnitude of (n, h, w) planes. It is NaN at the frame and next to NaN."""
    result = np.full_like(planes, np.nan)
    _, height, width = planes.shape
    _inner_gradients(frozen(planes).reshape(-1), height, width, result.reshape(-1))
    return result


@kernel
def _inner_gradients(flat: Array, height: int, width: int, result: Array) -> None:
    for row in range(len(flat) // width):
        if 0 < row % height < height - 1:
            for x in range(width - 2):
                at = row * width + 1 + x
                result[np.uint64(at)] = _gradient(flat, at, width)


@kernel
def _gradients_at(
    images: _Images, height: int, width: int, places: Array, of_image: Array, of_both: Array
) -> None:
    """Fill in the gradients at some places, in order. They are NaN at the frame and next to NaN."""
    start = y = 0
    for n in range(len(places)):
        while places[n] >= start + width:
            start, y = start + width, y + 1 if y + 1 < height else 0
        of_image[n] = of_both[n] = np.nan
        if 0 < y < height - 1 and start < places[n] < start + width - 1:
            of_image[n] = _gradient(images[0], places[n], width)
            of_both[n] = min(of_image[n], _gradient(images[1], places[n], width))


@kernel
def _sum_outlines(
    queue: Array, images: _Images, rows: Array, bins: _Bins, changes: Array, lines: _Images
) -> None:
    """Fill `changes` so that its running sums are each threshold's score, gradient and length.

    A pixel is on the outline of every threshold from its lowest neighbour's bin up to its own.
    """
    (image, contrast), gradients, owns, lowests = images, lines[0], lines[1][0], lines[1][1]
    width = len(gradients)
    for part in claim(queue):
        sums = changes[part]
        for row in rows[part * _ROWS_PER_PART : (part + 1) * _ROWS_PER_PART]:
            for x in range(width - 2):
                at = row * width + 1 + x
                across = min(contrast[np.uint64(at - 1)], contrast[np.uint64(at + 1)])
                down = min(contrast[np.uint64(at - width)], contrast[np.uint64(at + width)])
                owns[x] = _bin_of(contrast[np.uint64(at)], bins)
                lowests[x] = _bin_of(min(across, down), bins)
                gradients[x] = min(_gradient(image, at, width), _gradient(contrast, at, width))
            count = 0
            for x in range(width - 2):  # Only pixels on some outline are kept, without a branch.
                own, lowest, gradient, to = owns[x], lowests[x], gradients[x], np.uint64(count)
                owns[to], lowests[to], gradients[to] = own, lowest, gradient
                count += (lowest < own) & (gradient == gradient)
            for n in range(count):
                own, lowest, gradient = np.uint32(owns[n]), np.uint32(lowests[n]), gradients[n]
                excess = gradient * bins.gains[own] - bins.floors[own]
                for column, amount in enumerate((excess, np.float64(gradient), 1.0)):
                    sums[lowest, column] += amount
                    sums[own, column] -= amount


@inline
def _gradient(flat: Array, at: int, width: int) -> np.float32:
    """Return the gradient magnitude by central differences."""
    across = flat[np.uint64(at + 1)] - flat[np.uint64(at - 1)]
    down = flat[np.uint64(at + width)] - flat[np.uint64(at - width)]
    return np.float32(np.float32(0.5) * np.sqrt(across * across + down * down))


@inline
def _bin_of(contrast: np.float32, bins: _Bins) -> np.int32:
    """Return the bin of a contrast. That of NaN is 0."""
    square = contrast * np.float32(bins.scale) if contrast > 0 else np.float32(0)
    return np.int32(np.sqrt(min(square, np.float32((_N_BINS - 1) ** 2))))
