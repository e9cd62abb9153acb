"""A random colour for each id, and other colours for neighbours that look alike."""

from functools import lru_cache

import numpy as np

from segment.arrays import Array, seed_of
from segment.colors.notation import LUMA

_WELL_SPREAD = 40  # Past this many colours, none can be far from all the rest anyway.
_OPPONENTS = np.array([[0.42, 0.82, 0.16], [0.7, -0.7, 0], [0.25, 0.25, -0.5]])
_ALIKE, _ALIKE_IF_VIVID = 45, 120  # Distances between opponent colours
_LIGHTNESS = 0.6  # It counts for less than hue, since the photo under a tint has its own.
_LEAST_CONTACT = 0.015  # Ids are neighbours if they share this much of the shorter outline.
_N_ROUNDS, _N_SPARES, _N_CHOICES = 6, 256, 12


def label_colors(count: int, rng: int | np.random.Generator | None) -> Array:
    """Random colours that are easy to tell apart, as (count, 3) bytes."""
    return _label_colors(count, seed_of(rng)).copy()


@lru_cache(maxsize=16)
def _label_colors(count: int, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    # Different, and away from the black and white that stand for excluded pixels on screen.
    codes = rng.choice(208**3, 2 * count + 512, replace=False)
    colors = np.column_stack(np.unravel_index(codes, (208,) * 3)) + 36
    colors = colors[(np.ptp(colors, axis=1) > 60) & (colors @ LUMA > 70)]
    points = colors[:512] @ _OPPONENTS.T
    nearest, first = np.full(len(points), np.inf), [0]
    for _ in range(min(count, _WELL_SPREAD) - 1):
        nearest = np.minimum(nearest, ((points - points[first[-1]]) ** 2).sum(axis=1))
        first.append(int(nearest.argmax()))
    return np.vstack([colors[first], np.delete(colors, first, axis=0)])[:count].astype(np.uint8)


def unlike_neighbors(palette: Array, labels: Array) -> Array:
    """The palette, with another colour for each id that looks like one beside it in `labels`.

    Where ids are too many to be known by their colours, all are made vivid, to show on a photo.
    """
    are_many = len(palette) > _WELL_SPREAD
    colors, alike = (_vivid(palette), _ALIKE_IF_VIVID) if are_many else (palette.copy(), _ALIKE)
    if not are_many and not np.triu(_gaps(colors[1:, None], colors[1:]) < alike, 1).any():
        return colors  # No two are alike, wherever they lie.
    pairs = _neighbors(labels, len(palette))
    spares = _vivid(_label_colors(_N_SPARES, 0))
    # Of two that clash, the one with fewer neighbours has more choice, so it gives way first.
    ranks = np.bincount(pairs[:, 0], minlength=len(colors))[pairs] * len(colors) - pairs
    is_freer = ranks[:, 0] < ranks[:, 1]
    for turn in range(_N_ROUNDS):
        gaps = _gaps(colors[pairs[:, 0]], colors[pairs[:, 1]])
        if not (gaps < alike).any():
            break
        gives_way = np.zeros(len(colors), bool)
        gives_way[pairs[(gaps < alike) & (is_freer != turn % 2), 0]] = True
        own, other = pairs[gives_way[pairs[:, 0]]].T
        ids, firsts, rows = np.unique(own, return_index=True, return_inverse=True)
        choices = np.random.default_rng(turn).choice(spares, (len(ids), _N_CHOICES))
        choices[:, 0] = colors[ids]
        apart = _gaps(choices[rows], colors[other, None])
        best = np.minimum.reduceat(apart, firsts).argmax(axis=1)
        colors[ids] = choices[np.arange(len(ids)), best]
    return colors


def _gaps(colors: Array, others: Array) -> Array:
    differences = colors.astype(np.float32) - others
    opponents = differences.reshape(-1, 3) @ (_OPPONENTS.T * (_LIGHTNESS, 1, 1)).astype(np.float32)
    gaps: Array = np.sqrt(np.einsum("ij,ij->i", opponents, opponents))
    return gaps.reshape(differences.shape[:-1])


def _vivid(colors: Array) -> Array:
    """The same hues, at full brightness and with less grey in them."""
    purer = colors - 0.5 * colors.min(axis=-1, keepdims=True)
    return np.asarray(255 * purer / np.maximum(purer.max(axis=-1, keepdims=True), 1), np.uint8)


def _neighbors(labels: Array, n_ids: int) -> Array:
    """The pairs of ids that lie side by side in a plane, both ways round and in order."""
    codes = []
    for near, far in (labels[..., 1:], labels[..., :-1]), (labels[..., 1:, :], labels[..., :-1, :]):
        differ = near != far
        codes.append(near[differ].astype(np.int64) * n_ids + far[differ])
    one_way, counts = np.unique(np.concatenate(codes), return_counts=True)
    both_ways = np.append(one_way, one_way % n_ids * n_ids + one_way // n_ids)
    distinct, places = np.unique(both_ways, return_inverse=True)
    lengths = np.bincount(places, np.tile(counts, 2))
    pairs = np.column_stack(np.divmod(distinct, n_ids))
    outlines = np.bincount(pairs[:, 0], lengths, n_ids)
    is_long = lengths >= _LEAST_CONTACT * outlines[pairs].min(axis=1)
    return np.asarray(pairs[is_long & (pairs > 0).all(axis=1)])
