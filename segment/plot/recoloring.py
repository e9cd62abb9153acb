"""Recolouring the ids of a label image that look like one of their neighbours."""

import numpy as np

from segment.arrays import Array
from segment.colors.palettes import MAX_DISTINCT, TO_OPPONENT, label_colors
from segment.measure.components import label_adjacency

_MIN_DISTANCE, _MIN_VIVID_DISTANCE = 45, 120  # Between neighbours, in opponent colour space
_LIGHTNESS_WEIGHT = 0.6  # Under a tint, the photo's own lightness shows through.
_MIN_CONTACT = 0.015  # Ids are neighbours if they share this much of the shorter perimeter.
_N_ROUNDS, _N_SPARES, _N_CHOICES = 6, 256, 12


def unlike_neighbors(palette: Array, labels: Array) -> Array:
    """Return a copy of the palette in which ids that touch in `labels` do not look alike.

    This is a greedy colouring of the region adjacency graph. Where ids are too many to be known by
    their colours, all are also made vivid, so that they show on a photo.
    """
    are_many = len(palette) > MAX_DISTINCT
    colors, min_distance = (
        (_vivid(palette), _MIN_VIVID_DISTANCE) if are_many else (palette.copy(), _MIN_DISTANCE)
    )
    if (
        not are_many
        and not np.triu(_color_distances(colors[1:, None], colors[1:]) < min_distance, 1).any()
    ):
        return colors  # No two are alike, wherever they lie.
    pairs = _adjacent_ids(labels, len(palette))
    spares = _vivid(label_colors(_N_SPARES, 0))
    # Of two that clash, the one with fewer neighbours has more choice, so it changes first.
    ranks = np.bincount(pairs[:, 0], minlength=len(colors))[pairs] * len(colors) - pairs
    has_lower_degree = ranks[:, 0] < ranks[:, 1]
    for turn in range(_N_ROUNDS):
        distances = _color_distances(colors[pairs[:, 0]], colors[pairs[:, 1]])
        if not (distances < min_distance).any():
            break
        is_recolored = np.zeros(len(colors), bool)
        is_recolored[pairs[(distances < min_distance) & (has_lower_degree != turn % 2), 0]] = True
        own, other = pairs[is_recolored[pairs[:, 0]]].T
        ids, firsts, rows = np.unique(own, return_index=True, return_inverse=True)
        choices = np.random.default_rng(turn).choice(spares, (len(ids), _N_CHOICES))
        choices[:, 0] = colors[ids]
        clearances = _color_distances(choices[rows], colors[other, None])
        best = np.minimum.reduceat(clearances, firsts).argmax(axis=1)
        colors[ids] = choices[np.arange(len(ids)), best]
    return colors


def _color_distances(colors: Array, others: Array) -> Array:
    """Return the distances in opponent colour space between (..., 3) colours, broadcast."""
    differences = colors.astype(np.float32) - others
    opponents = differences.reshape(-1, 3) @ (TO_OPPONENT.T * (_LIGHTNESS_WEIGHT, 1, 1)).astype(
        np.float32
    )
    distances: Array = np.sqrt(np.einsum("ij,ij->i", opponents, opponents))
    return distances.reshape(differences.shape[:-1])


def _vivid(colors: Array) -> Array:
    """Return (..., 3) uint8 colours of the same hues, fully bright and more saturated."""
    purer = colors - 0.5 * colors.min(axis=-1, keepdims=True)
    return np.asarray(255 * purer / np.maximum(purer.max(axis=-1, keepdims=True), 1), np.uint8)


def _adjacent_ids(labels: Array, n_ids: int) -> Array:
    """Return the sorted (n, 2) pairs of ids that touch within a plane, each in both orders."""
    edges = [label_adjacency(plane) for plane in labels.reshape(-1, *labels.shape[-2:])]
    one_way, counts = map(np.concatenate, zip(*edges, strict=True))
    both_ways = np.append(one_way @ (n_ids, 1), one_way @ (1, n_ids))
    distinct, places = np.unique(both_ways, return_inverse=True)
    lengths = np.bincount(places, np.tile(counts, 2))
    pairs = np.column_stack(np.divmod(distinct, n_ids))
    perimeters = np.bincount(pairs[:, 0], lengths, n_ids)
    is_long = lengths >= _MIN_CONTACT * perimeters[pairs].min(axis=1)
    return np.asarray(pairs[is_long & (pairs > 0).all(axis=1)])
