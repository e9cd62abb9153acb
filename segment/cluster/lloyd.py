"""Lloyd's algorithm: assign each sample to its nearest centre, move the centres, repeat."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from segment.arrays import Floats
from segment.cluster.assignment import Assignment, worst_fitted
from segment.jit.compiler import kernel


class Step(NamedTuple):
    """The centres that the samples have just been assigned to."""

    centers: Floats
    weights: Floats
    means: Floats  # Of each cluster's samples; an empty cluster's is its centre
    converged: bool
    exhausted: bool  # Every sample fits exactly, so the empty clusters have nowhere to go


def lloyd(
    assignment: Assignment, centers: Floats, max_iter: int, tol: float, relocate: bool
) -> Iterator[Step]:
    """Yield the first assignment, and then one step for each update of the centres."""
    samples = assignment.samples
    settled = tol * float(samples.moments.variance.mean())
    centers = np.array(centers, order="C")
    movement, exhausted = np.inf, False
    for n_updates in range(max_iter + 1):
        if movement > 0:
            assignment.update(centers)
        weights, means = assignment.averages(centers)
        needs_relocating = relocate and np.count_nonzero(weights) < len(weights)
        converged = movement <= settled and (exhausted or not needs_relocating)
        yield Step(centers, weights, means, converged, exhausted)
        if converged or n_updates == max_iter:
            return

        moved = means
        if needs_relocating:
            empty = np.flatnonzero(weights == 0)
            places = worst_fitted(samples, means, len(empty), assignment.labels)
            moved = means.copy()
            moved[empty[: len(places)]] = places
            exhausted = len(places) == 0
        movement, centers = _movement(centers, moved), moved


@kernel
def _movement(before: Floats, after: Floats) -> float:
    """The summed squares of the moves. NumPy takes longer to start than a small image's step."""
    summed = 0.0
    for center in range(len(before)):
        for feature in range(before.shape[1]):
            shift = after[center, feature] - before[center, feature]
            summed += shift * shift
    return summed
