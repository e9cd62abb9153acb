"""Splitting the examples of one class into clusters, where they are of several kinds."""

import numpy as np

from segment.arrays import Array, Floats
from segment.model.voting.student import RIDGE


def modes_of(rows: Floats, least_gap: float, most: int) -> list[Array]:
    """The indices of each mode's rows. `least_gap` is squared, and in variances within modes."""
    modes = [np.arange(len(rows))]
    cuts = [_best_cut(rows, least_gap)]
    while len(modes) < most:
        widest = int(np.argmax([gain for gain, _ in cuts]))
        if not cuts[widest][0]:
            break
        members, (_, is_above) = modes.pop(widest), cuts.pop(widest)
        for half in members[~is_above], members[is_above]:
            modes.append(half)
            cuts.append(_best_cut(rows[half], least_gap))
    return modes


def _best_cut(rows: Floats, least_gap: float) -> tuple[float, Array]:
    """Otsu's cut across the longest axis: the scatter that it removes, or 0 if it finds no gap."""
    centered, count = rows - rows.mean(axis=0), len(rows)
    if count < 2:
        return 0.0, np.zeros(count, bool)
    along = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
    ordered, n_below = np.sort(along), np.arange(1, count)
    balances = n_below * (count - n_below) / count
    gaps = -np.cumsum(ordered)[:-1] / balances
    best = int(np.argmax(balances * gaps**2))
    gain = balances[best] * gaps[best] ** 2
    within = (along @ along - gain) / count
    # Among few rows in many dimensions, the longest axis is long by chance.
    noise = RIDGE * (1 + np.sqrt(rows.shape[1] / count)) ** 2
    has_gap = gaps[best] ** 2 > least_gap * (within + noise)
    return float(gain * has_gap), along > ordered[best]
