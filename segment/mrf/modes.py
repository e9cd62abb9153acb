"""Splitting the examples of one class into clusters, where they are of several kinds."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.mrf.mixtures import RIDGE


class Splitting(NamedTuple):
    least_gap: float  # Squared, and in variances within the halves. A Gaussian's halves have 7.
    least_rows: int  # Of each half


OF_PIXELS = Splitting(10.0, 1)
OF_CELLS = Splitting(20.0, 30)  # Neighbouring cells see the same, so a few cluster by chance.
_LEAST_STROKE = 4  # In cells
_SAME_SURFACE = 1.5  # A gap as above. Under it, two strokes are taken to show one surface.


def modes_of(rows: Floats, strokes: Array, splitting: Splitting, most: int) -> list[Array]:
    """The indices of each mode's rows: one for each kind of stroke, and more if that has gaps."""
    groups = [np.flatnonzero(strokes == stroke) for stroke in np.unique(strokes)]
    modes = _with_alike_joined(rows, _with_small_joined(rows, groups, most))
    cuts = [_best_cut(rows[mode], splitting) for mode in modes]
    while len(modes) < most:
        widest = int(np.argmax([gain for gain, _ in cuts]))
        if not cuts[widest][0]:
            break
        members, (_, is_above) = modes.pop(widest), cuts.pop(widest)
        for half in members[~is_above], members[is_above]:
            modes.append(half)
            cuts.append(_best_cut(rows[half], splitting))
    return modes


def _with_small_joined(rows: Floats, groups: list[Array], most: int) -> list[Array]:
    """The smallest group joins its nearest, until they are few and each is large enough."""
    means = np.array([rows[group].mean(axis=0) for group in groups])
    while len(groups) > 1:
        smallest = int(np.argmin(list(map(len, groups))))
        if len(groups) <= most and len(groups[smallest]) >= _LEAST_STROKE:
            break
        group, mean, means = groups.pop(smallest), means[smallest], np.delete(means, smallest, 0)
        nearest = int(np.linalg.norm(means - mean, axis=1).argmin())
        groups[nearest] = np.append(groups[nearest], group)
        means[nearest] = rows[groups[nearest]].mean(axis=0)
    return groups


def _with_alike_joined(rows: Floats, groups: list[Array]) -> list[Array]:
    """A second cluster for one surface would be free to wander off to another."""
    while pairs := list(combinations(range(len(groups)), 2)):
        gaps = [_gap(rows[groups[one]], rows[groups[other]]) for one, other in pairs]
        if min(gaps) > _SAME_SURFACE:
            break
        one, other = pairs[int(np.argmin(gaps))]
        groups[one] = np.append(groups[one], groups.pop(other))
    return groups


def _gap(rows: Floats, others: Floats) -> float:
    """The squared distance between two means, in the variances along the line through them."""
    line = rows.mean(axis=0) - others.mean(axis=0)
    within = (np.var(rows @ line) + np.var(others @ line)) / 2 + RIDGE * (line @ line)
    return float((line @ line) ** 2 / max(within, 1e-30))


def _best_cut(rows: Floats, splitting: Splitting) -> tuple[float, Array]:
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
    has_gap = gaps[best] ** 2 > splitting.least_gap * (within + noise)
    has_rows = min(best + 1, count - best - 1) >= splitting.least_rows
    return float(gain) if has_gap and has_rows else 0.0, along > ordered[best]
