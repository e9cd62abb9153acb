"""Palettes for label images: random colours that are easy to tell apart."""

from functools import lru_cache

import numpy as np

from segment.arrays import Array, seed_of
from segment.colors.notation import LUMA

MAX_DISTINCT = 40  # Past this many colours, none can be far from all the rest anyway.
TO_OPPONENT = np.array([[0.42, 0.82, 0.16], [0.7, -0.7, 0], [0.25, 0.25, -0.5]])


def label_colors(count: int, rng: int | np.random.Generator | None) -> Array:
    """Return (count, 3) uint8 random colours that are easy to tell apart."""
    return _label_colors(count, seed_of(rng)).copy()


@lru_cache(maxsize=16)
def _label_colors(count: int, seed: int) -> Array:
    """Return random colours, of which the first are spread by farthest-point sampling."""
    rng = np.random.default_rng(seed)
    # The colours are distinct, and avoid the black and white that show excluded pixels.
    codes = rng.choice(208**3, 2 * count + 512, replace=False)
    colors = np.column_stack(np.unravel_index(codes, (208,) * 3)) + 36
    colors = colors[(np.ptp(colors, axis=1) > 60) & (colors @ LUMA > 70)]
    points = colors[:512] @ TO_OPPONENT.T
    nearest, first = np.full(len(points), np.inf), [0]
    for _ in range(min(count, MAX_DISTINCT) - 1):
        nearest = np.minimum(nearest, ((points - points[first[-1]]) ** 2).sum(axis=1))
        first.append(int(nearest.argmax()))
    return np.vstack([colors[first], np.delete(colors, first, axis=0)])[:count].astype(np.uint8)
