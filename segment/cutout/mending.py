"""Changing a cut only around a stroke, as in Paint Selection (Liu, Sun and Shum, 2009)."""

import numpy as np

from segment.arrays import Array, Mask
from segment.cutout.cells import CoarseCut, component_ids, cut_grid, holding
from segment.cutout.colors import ColorCodebook, lab_of, log_odds
from segment.cutout.hints import DROP, KEEP, Box
from segment.filters.distance import distance_transform

_REACH = 0.2  # How far a stroke spreads, as a share of the grid's longer side
_COLOR = 0.03  # The weight of a cell's log-odds, against one cell's length of outline
_DOUBT = 0.3  # Log-odds up to this say nothing, so a stroke cannot flood an even background.
_BANDWIDTH = 5.0  # In Lab. A dab has few colours, and stands for those that are this near.
_LEAST_COST = 0.02


def mended(cut: CoarseCut, stroke: Mask, side: int, sides: Array) -> CoarseCut:
    """Return the cut with the area around an (h, w) `stroke` given to `side`, KEEP or DROP.

    Nothing goes the other way. `sides` holds all the hints, of which the opposite ones stand.
    """
    is_done = cut.is_kept == (side == KEEP)
    y, x = np.nonzero(seeds := stroke & ~is_done)
    if not x.size:
        return cut
    reach = _REACH * max(stroke.shape)
    near = Box(x.min(), y.min(), x.max() + 1, y.max() + 1).widened(int(reach) + 2)
    view = near.clipped_to(Box.filling(stroke.shape)).view
    seeds, is_done = seeds[view], is_done[view]
    lab = lab_of(cut.grid.cells[view]).reshape(*seeds.shape, 3)

    gains = _color_gains(lab, seeds, ~is_done)
    gains[(distance_transform(~seeds) > reach) | (sides[view] == KEEP + DROP - side)] = -np.inf
    gains[is_done | seeds] = np.inf
    squares = [(np.diff(lab, axis=axis) ** 2).sum(axis=2) for axis in (0, 1)]
    usual = sum(map(np.sum, squares)) / (2 * seeds.size) + 1
    is_gained = cut_grid(gains, *(_LEAST_COST + 1 / (1 + 4 * each / usual) for each in squares))
    is_kept = cut.is_kept.copy()
    is_kept[view] ^= holding(component_ids(is_gained & ~is_done), seeds)
    return cut._replace(is_kept=is_kept)


def _color_gains(lab: Array, seeds: Mask, is_open: Mask) -> Array:
    """Return how much more each of (h, w, 3) colours is like the seeds than like the open cells."""
    codebook = ColorCodebook.of(lab.reshape(-1, 3))
    codes = codebook.nearest(lab.reshape(-1, 3)).reshape(seeds.shape)
    squares = ((codebook.centers[:, None] - codebook.centers) ** 2).sum(axis=2)
    similarity = np.exp(-squares.astype(float) / (2 * _BANDWIDTH**2))
    wanted, others = (
        np.bincount(codes[mask], minlength=len(codebook.centers)) @ similarity
        for mask in (seeds, is_open)
    )
    odds = log_odds(wanted, others)
    return np.asarray(_COLOR * (odds - odds.clip(0, _DOUBT))[codes])
