"""Choosing the swatches of a photo.

k-means in CIELAB first sums the photo up in many small clusters. Swatches are then the k-medoids of
those (Kaufman and Rousseeuw, 1990), so each is a colour of the photo and not a mean of unlike ones.
A pixel weighs more the rarer and the more vivid its colour, which lets a small accent win a place.
"""

import numpy as np

from segment.arrays import Array, Floats
from segment.cluster.rows import fit_rows
from segment.filters.lab import to_lab
from segment.image.ranges import BYTES
from segment.options import ClusterOptions
from segment.swatches.sample import Sample

_LEAST_CANDIDATES, _CANDIDATES_PER_SWATCH = 48, 3
_CELL = 8  # Pixels are pooled in cubes of so many levels of RGB.
_CALM_SPREAD = 30.0  # A pixel that differs so much from a neighbour counts half: it may be a blend.
_LEAST_SHARE = 2e-4  # A cluster that is much smaller than this is a speck, not an accent.
_BANDWIDTH = 8.0  # In CIELAB: colours so near make each other common.
_VIVID = 50.0  # The chroma at which a colour weighs twice as much as grey
# Swatches lie so far apart, by the first of these colour differences that leaves room for all.
_GAPS = 13.0, 9.0, 6.0
_MOST_PASSES = 8


def perceptual(colors: Array) -> Floats:
    """Return (n, 3) uint8 colours in CIELAB, the space where swatches are chosen."""
    return to_lab(colors, BYTES).astype(float)


def photo_swatches(sample: Sample, count: int, seed: int) -> Array:
    """Return up to `count` swatches as (k, 3) uint8. There are fewer if more would look alike."""
    colors, areas = _candidates(
        sample, max(_LEAST_CANDIDATES, _CANDIDATES_PER_SWATCH * count), seed
    )
    swatches: Array = colors[choose(colors, areas, count)]
    return swatches


def choose(colors: Array, areas: Array, count: int) -> list[int]:
    """Return the indices of up to `count` of the (n, 3) colours, which stand best for them all."""
    points, shares = perceptual(colors), areas / areas.sum()
    vividness = 1 + np.square(points[:, 1:]).sum(axis=1) / _VIVID**2
    squares = np.square(points[:, None] - points).sum(axis=2)
    densities = np.exp(-squares / (2 * _BANDWIDTH**2)) @ shares
    costs = squares * vividness * shares * np.sqrt(densities) / (densities + _LEAST_SHARE)
    differences = _differences(colors)
    for gap in _GAPS:
        chosen = _medoids(costs, differences < gap, count)
        if len(chosen) == count:
            break
    return chosen


def _candidates(sample: Sample, count: int, seed: int) -> tuple[Array, Floats]:
    """Return the (n, 3) uint8 colours of up to `count` small clusters, and their (n,) areas."""
    weights = 1 / (1 + np.square(sample.spreads / _CALM_SPREAD, dtype=float))
    side = 256 // _CELL
    cells = np.ravel_multi_index(tuple(sample.colors.T // _CELL), (side,) * 3)
    areas = np.bincount(cells, weights)
    used = np.flatnonzero(areas)
    sums = np.transpose([np.bincount(cells, weights * levels)[used] for levels in sample.colors.T])
    areas = areas[used]
    means = (sums / areas[:, None]).round().astype(np.uint8)

    options = ClusterOptions(min(count, len(used)), n_init=1, max_iter=20, rng=seed, threads=1)
    clusters = fit_rows(perceptual(means), options, np.sqrt(areas)).labels
    totals = np.bincount(clusters, areas)
    # A cluster's colour is that of its fullest cell, which is exact for an area of one colour.
    by_area = np.lexsort((-areas, clusters))
    fullest = by_area[np.unique(clusters[by_area], return_index=True)[1]]
    colors = [np.median(sample.colors[cells == cell], axis=0) for cell in used[fullest]]
    return np.round(colors).astype(np.uint8), totals[clusters[fullest]].astype(float)


def _differences(colors: Array) -> Floats:
    """Return the (n, n) CIE94 differences of (n, 3) colours, with each pair's mean chroma."""
    lab = perceptual(colors)
    chroma = np.hypot(lab[:, 1], lab[:, 2])
    squares, mean = np.square(lab[:, None] - lab), (chroma[:, None] + chroma) / 2
    in_chroma = np.square(chroma[:, None] - chroma)
    in_hue = np.maximum(squares[..., 1] + squares[..., 2] - in_chroma, 0)
    total = squares[..., 0] + in_chroma / (1 + 0.045 * mean) ** 2 + in_hue / (1 + 0.015 * mean) ** 2
    differences: Floats = np.sqrt(total)
    return differences


def _medoids(costs: Floats, is_alike: Array, count: int) -> list[int]:
    """Return up to `count` medoids of which no two are alike, by a greedy build and then swaps.

    `costs[i, j]` is the cost of letting i stand for j.
    """

    def best_beside(others: list[int]) -> list[int]:
        totals = np.minimum(costs, costs[others].min(axis=0, initial=np.inf)).sum(axis=1)
        totals[is_alike[others].any(axis=0)] = np.inf
        return [int(totals.argmin())] if totals.min() < np.inf else []

    chosen: list[int] = []
    for _ in range(_MOST_PASSES):
        before = set(chosen)
        while len(chosen) < count and (added := best_beside(chosen)):
            chosen += added
        for _ in range(len(chosen)):
            chosen = chosen[1:] + best_beside(chosen[1:])
        if set(chosen) == before:
            break
    return chosen
