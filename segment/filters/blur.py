"""Blurs."""

import numpy as np

from segment.arrays import Array, frozen
from segment.jit.compiler import inline, kernel


def binomial_blur(planes: Array, *steps: int) -> Array:
    """Return (n, h, w) float32 `planes` after a 1-2-1 filter with each of the `steps`."""
    result, between = np.empty_like(planes), np.empty(planes.shape[1:], np.float32)
    for step in steps:
        _blur(frozen(planes), step, between, result)
        planes = result
    return result


@kernel
def _blur(planes: Array, reach: int, between: Array, result: Array) -> None:
    n_planes, height, width = planes.shape
    edge = min(reach, width)
    for plane in range(n_planes):
        for y in range(height):
            above, below = max(y - reach, 0), min(y + reach, height - 1)
            for x in range(width):
                middle = planes[plane, y, x]
                between[y, x] = planes[plane, above, x] + middle + middle + planes[plane, below, x]
        for y in range(height):
            for x in range(width - 2 * reach):
                middle, right = np.uint64(x + reach), np.uint64(x + 2 * reach)
                result[plane, y, middle] = _one_two_one(
                    between[y, x], between[y, middle], between[y, right]
                )
            for offset in range(edge):
                for x in offset, width - 1 - offset:
                    before, after = max(x - reach, 0), min(x + reach, width - 1)
                    result[plane, y, x] = _one_two_one(
                        between[y, before], between[y, x], between[y, after]
                    )


@inline
def _one_two_one(left: np.float32, middle: np.float32, right: np.float32) -> np.float32:
    return (left + middle + middle + right) * np.float32(1 / 16)
