"""Perimeters by the Cauchy-Crofton formula, in eight directions.

A perimeter is π times the mean, over all directions, of the border's extent across the direction.
That extent is the rate at which an object loses area to a shifted copy of itself: the slope of its
covariogram at 0. Counting the pixels along a border would make slanted sides up to 41% too long.
"""

import math

import numpy as np

from segment.arrays import Array, Floats, frozen
from segment.jit.compiler import kernel

# x and y of a shift, by rising angle. With only four, an upright square comes out 5% short.
_SHIFTS = np.array([(1, 0), (2, 1), (1, 1), (1, 2), (0, 1), (-1, 2), (-1, 1), (-2, 1)])


def crofton_perimeters(
    labels: Array, runs: Array, sizes: Array, basis: Floats, bases: Floats
) -> Floats:
    """Return the (n,) perimeters of the ids in (..., y, x) `labels`, each of which is in one plane.

    `runs` are their `object_runs`, `sizes` their pixel counts, and `basis` the grid's. The
    (n, 2, 2) `bases` are as for `measure_shapes`.
    """
    shifts = _even_shifts(basis)
    overlaps = np.zeros((len(sizes) + 1, 2 * len(shifts)), np.int64)
    rows = frozen(labels).reshape(-1, labels.shape[-1])
    _count_overlaps(rows, runs, np.vstack([shifts, 2 * shifts]), overlaps)
    once, twice = np.hsplit(sizes[:, None] - overlaps[1:], 2)
    # A shift cuts corners off. Richardson extrapolation to no shift restores them, where the object
    # is wide enough to overlap at twice the shift.
    losses = np.where(twice < sizes[:, None], 2 * once - twice / 2, once)

    x, y = (bases @ shifts.T).swapaxes(0, 1)
    angles = np.arctan2(y, x)
    gaps = np.diff(angles, append=angles[:, :1] + math.pi)
    areas = bases[:, 0, :1] * bases[:, 1, 1:]
    weights = areas / np.hypot(x, y) * (gaps + np.roll(gaps, 1, axis=1)) / 2
    return np.asarray((losses * weights).sum(axis=1))


def _even_shifts(basis: Floats) -> Array:
    """Return (8, 2) short shifts by rising angle, evenly spread on oblong or sheared pixels too."""
    # Lagrange's reduction finds the two shortest steps that reach every pixel.
    steps, before = np.eye(2, dtype=np.int64), np.zeros((2, 2), np.int64)
    while not np.array_equal(steps, before):
        before = steps.copy()
        for own, other in (1, 0), (0, 1):
            sides = steps @ basis.T
            share = sides[own] @ sides[other] / (sides[other] @ sides[other])
            steps[own] -= steps[other] * round(share * (1 - 1e-9))  # A tie must not swing for ever.
    lengths = np.hypot(*(steps @ basis.T).T)
    shifts = _SHIFTS * np.rint(lengths.max() / lengths).astype(np.int64) @ steps
    shifts //= np.gcd(*shifts.T)[:, None]
    shifts *= np.sign(np.where(shifts[:, 1], shifts[:, 1], shifts[:, 0]))[:, None]
    return np.asarray(shifts[np.argsort(np.arctan2(shifts[:, 1], shifts[:, 0]))])


@kernel
def _count_overlaps(labels: Array, runs: Array, shifts: Array, overlaps: Array) -> None:
    """Count, for each label and each shift, the pixels that land on the same label."""
    for run in range(len(runs)):
        label = labels[runs[run, 1], runs[run, 2]]
        for shift in range(len(shifts)):
            row, across = runs[run, 1] + shifts[shift, 1], shifts[shift, 0]
            if row < len(labels):
                start, count = max(runs[run, 2] + across, 0), 0
                for n in range(min(runs[run, 3] + across, labels.shape[1]) - start):
                    count += labels[np.uint64(row), np.uint64(start + n)] == label
                overlaps[label, shift] += count
