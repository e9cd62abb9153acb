"""Box, Gaussian and binomial blurs of float32 arrays.

Wide filters are built from a few narrow passes whose taps lie ever further apart (the à trous
scheme, Holschneider et al., 1989), so their cost grows only with the logarithm of their width.
Unlike a running sum, this adds the same numbers in the same order wherever the array starts. So a
part of an image, given its halo, gets the same bits as the whole.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from segment.arrays import Array, Mask, frozen
from segment.filters.lines import Lines, filter_axis, read_line, repeat_edges, write_line
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import WIDTH, as_lanes, load, store
from segment.jit.parts import claim

_TRUNCATE = 4.0  # In standard deviations
_B_SPLINE = np.array([6, 4, 1], np.float32) / 16  # From the middle tap outwards. Its variance is 1.
# Boxes up to this wide are summed tap by tap, in the order that saved models of flattening rely on.
_WIDEST_DIRECT_SUM = 21


def box_blur(planes: Array, radius: int, margin: int = 0, threads: int = 1) -> Array:
    """Return the mean of the square of `radius` around each pixel of (..., h, w) `planes`.

    NaN and the outside of the image are left out of each mean, and a square with no other pixel
    gives 0. The result extends `margin` pixels beyond every side of the image.
    """
    sums = _box_sums(planes, radius, margin, threads)
    sums /= box_counts(np.isnan(planes), radius, margin, threads)
    return sums


def box_counts(is_missing: Mask, radius: int, margin: int = 0, threads: int = 1) -> Array:
    """Return how many pixels each mean of `box_blur` is taken over, but at least 1.

    If no pixel is missing, one (h, w) plane stands for all.
    """
    if is_missing.any():
        counts = _box_sums(~is_missing, radius, margin, threads)
        return counts.clip(min=1, out=counts)
    height, width = is_missing.shape[-2:]
    return np.asarray(overlaps(height, radius, margin)[:, None] * overlaps(width, radius, margin))


def gaussian_blur(image: Array, sigma: float | Sequence[float] | Array, threads: int = 1) -> Array:
    """Return a float32 array of the shape of `image`, blurred by a Gaussian of `sigma` pixels.

    One number blurs the last two axes, and a sequence gives the sigma of each of the last axes.
    The pixels at the edge repeat beyond it. NaN stays NaN, and is left out of the other pixels'
    means (normalised convolution). Up to a sigma of 2.2 the filter is the sampled Gaussian. A wider
    one is its cubic B-spline approximation, which is right to within 1% of its peak.
    """
    sigmas = sigma if isinstance(sigma, Sequence | np.ndarray) else (sigma, sigma)

    def blurred(values: Array) -> Array:
        for axis in range(-1, -len(sigmas) - 1, -1):
            step, taps = _gaussian_taps(float(sigmas[axis]))
            arguments = axis, gaussian_halo(float(sigmas[axis])), step, _B_SPLINE, taps
            values = filter_axis(
                _gaussian_lines, values, *arguments, overwrite=axis < -1, threads=threads
            )
        return values

    result = blurred(image)
    if image.size and np.isnan(image.min()):
        is_missing = np.isnan(image)
        result[is_missing] = np.nan
        result /= blurred(~is_missing)
    return result


def gaussian_halo(sigma: float) -> int:
    """Return the distance in pixels beyond which nothing affects a pixel of `gaussian_blur`."""
    step, taps = _gaussian_taps(sigma)
    return (step - 1) * (len(_B_SPLINE) - 1) + step * (len(taps) - 1)


def binomial_blur(planes: Array, *steps: int) -> Array:
    """Return (n, h, w) float32 `planes` after a 1-2-1 filter with each of the `steps` in turn.

    A step is the distance between the taps, and the squares of the steps add up to 2σ². The pixels
    at the edge repeat beyond it.
    """
    result, between = np.empty_like(planes), np.empty(planes.shape[1:], np.float32)
    for step in steps:
        _binomial_pass(frozen(planes), step, between, result)
        planes = result
    return result


def _box_sums(planes: Array, radius: int, margin: int, threads: int) -> Array:
    size = 2 * radius + 1
    rows = filter_axis(_sum_lines, planes, -1, radius, size, False, margin=margin, threads=threads)
    return filter_axis(
        _sum_lines, rows, -2, radius, size, True, margin=margin, overwrite=True, threads=threads
    )


@lru_cache(maxsize=64)
def overlaps(length: int, radius: int, margin: int) -> Array:
    """Return how many pixels of an axis each window along it covers, but at least 1."""
    middles = np.arange(-margin, length + margin, dtype=np.float32)
    overlaps: Array = np.minimum(middles + radius + 1, length) - np.maximum(middles - radius, 0)
    return frozen(np.maximum(overlaps, 1))


@kernel
def _sum_lines(queue: Array, lines: Lines, size: int, last_first: bool, buffer: Array) -> None:
    for number in claim(queue):
        read_line(lines, number, 1.0, 0.0, buffer)
        if size <= _WIDEST_DIRECT_SUM:
            _sum_directly(lines, size, last_first, buffer)
        else:
            _sum_by_doubling(lines, size, buffer)
        write_line(lines, number, 1.0, buffer)


@inline
def _sum_directly(lines: Lines, size: int, last_first: bool, buffer: Array) -> None:
    """Sum each window from its first pixel on, or with its last pixel before the others."""
    for at in range(0, lines.target_length * lines.spacing, WIDTH):
        total = load(buffer, at + last_first * (size - 1) * lines.spacing)
        for tap in range(1 - last_first, size - last_first):
            total += load(buffer, at + tap * lines.spacing)
        store(buffer, at, total)


@inline
def _sum_by_doubling(lines: Lines, size: int, buffer: Array) -> None:
    """Sum each window from runs of 1, 2, 4... pixels, one for each binary digit of `size`."""
    sums, n_sums = buffer[len(buffer) // 2 :], lines.target_length * lines.spacing
    for at in range(0, n_sums, WIDTH):
        store(sums, at, load(buffer, at))
    run, n_summed = 1, 1  # The size is odd.
    while 2 * run <= size:
        for at in range(0, lines.n_filled - (2 * run - 1) * lines.spacing, WIDTH):
            store(buffer, at, load(buffer, at) + load(buffer, at + run * lines.spacing))
        run *= 2
        if size & run:
            for at in range(0, n_sums, WIDTH):
                store(sums, at, load(sums, at) + load(buffer, at + n_summed * lines.spacing))
            n_summed += run
    for at in range(0, n_sums, WIDTH):
        store(buffer, at, load(sums, at))


@lru_cache(maxsize=256)
def _gaussian_taps(sigma: float) -> tuple[int, Array]:
    """Return the distance between the taps of the last pass, and their weights from the middle on.

    B-spline passes with the steps 1, 2, 4... below that distance come first, and add a variance of
    (step² − 1) / 3. The step is the largest that leaves the last pass a sigma of a step or more.
    """
    step = 1
    while sigma**2 - (4 * step**2 - 1) / 3 >= 4 * step**2:
        step *= 2
    rest = math.sqrt(sigma**2 - (step**2 - 1) / 3) / step
    weights = np.exp(-0.5 * (np.arange(1, int(_TRUNCATE * rest + 0.5) + 1) / rest) ** 2)
    return step, frozen((np.append(1, weights) / (1 + 2 * weights.sum())).astype(np.float32))


@kernel
def _gaussian_lines(
    queue: Array, lines: Lines, last_step: int, spline: Array, taps: Array, buffer: Array
) -> None:
    for number in claim(queue):
        read_line(lines, number, 1.0, 0.0, buffer)
        repeat_edges(lines, buffer)
        step, count = 1, lines.n_filled
        while step < last_step:
            count = _convolve(buffer, count, step * lines.spacing, spline)
            step *= 2
        _convolve(buffer, count, step * lines.spacing, taps)
        write_line(lines, number, 1.0, buffer)


@inline
def _convolve(buffer: Array, count: int, distance: int, taps: Array) -> int:
    """Filter `count` numbers in place by symmetric `taps`, and return how many results there are.

    Only differences from the middle are weighted, so a constant stays exactly as it is.
    """
    radius = (len(taps) - 1) * distance
    for at in range(0, count - 2 * radius, WIDTH):
        middle, change = load(buffer, at + radius), as_lanes(0, np.float32)
        twice = middle + middle
        for tap in range(1, len(taps)):
            before, after = at + radius - tap * distance, at + radius + tap * distance
            change += (load(buffer, before) + load(buffer, after) - twice) * taps[tap]
        store(buffer, at, middle + change)
    return count - 2 * radius


@kernel
def _binomial_pass(planes: Array, step: int, between: Array, result: Array) -> None:
    n_planes, height, width = planes.shape
    edge = min(step, width)
    for plane in range(n_planes):
        for y in range(height):
            above, below = max(y - step, 0), min(y + step, height - 1)
            for x in range(width):
                middle = planes[plane, y, x]
                between[y, x] = planes[plane, above, x] + middle + middle + planes[plane, below, x]
        for y in range(height):
            for x in range(width - 2 * step):
                middle, right = np.uint64(x + step), np.uint64(x + 2 * step)
                result[plane, y, middle] = _one_two_one(
                    between[y, x], between[y, middle], between[y, right]
                )
            for offset in range(edge):
                for x in offset, width - 1 - offset:
                    before, after = max(x - step, 0), min(x + step, width - 1)
                    result[plane, y, x] = _one_two_one(
                        between[y, before], between[y, x], between[y, after]
                    )


@inline
def _one_two_one(left: np.float32, middle: np.float32, right: np.float32) -> np.float32:
    return (left + middle + middle + right) * np.float32(1 / 16)
