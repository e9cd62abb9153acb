"""Where texture's k-means starts from: blurred cells, in units of how much one surface varies."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.features.space import FeatureSpace
from segment.labels.meanfield import Field

MOST_DIRECTIONS = 32
_BLUR_STEPS = 1, 2, 4
_LAG = 3  # A cell's change is the difference between those this far to either side of it.
_N_SAMPLES = 4096
_INNER_SHARE = 0.85  # The cells that change faster are taken to lie near a border.
_LEAST_COLOR_CHANGE, _LEAST_PATTERN_CHANGE = 0.012, 0.008  # In feature units
_POSITION_SCALE = 20.0


class Whitened(NamedTuple):
    """Some cells from the insides of surfaces."""

    places: Array  # (n,), in the field
    blurred: Floats  # (n, d)
    projection: Floats  # (m, d)


def whitened(
    features: Array, field: Field, space: FeatureSpace, rng: np.random.Generator
) -> Whitened:
    places = np.flatnonzero(field.weights)
    places = np.sort(rng.choice(places, min(len(places), _N_SAMPLES), replace=False))
    sums = field.blurred(np.vstack([features, field.weights]), _BLUR_STEPS)

    def blurred_at(step: int) -> Floats:
        """Past an edge, a cell stands in for its neighbour."""
        rows = sums.take(np.where(field.weights[places + step], places + step, places), axis=1)
        return np.asarray((rows[:-1] / rows[-1]).T, np.float64)

    n_own = len(features) - len(space.position)
    changes = [(blurred_at(step) - blurred_at(-step))[:, :n_own] for step in field.steps_of(_LAG)]
    floors = np.full(n_own, _LEAST_PATTERN_CHANGE)
    floors[: len(space.color)] = _LEAST_COLOR_CHANGE
    whitener, is_inner = _whitener(np.array(changes), floors)
    blurred = blurred_at(0)[is_inner]
    projection = _main_directions(blurred[:, :n_own] @ whitener.T) @ whitener

    # Position is kept apart, or else its weight would be whitened away.
    of_position = _POSITION_SCALE * np.eye(len(features))[n_own:]
    projection = np.vstack([np.pad(projection, ((0, 0), (0, len(of_position)))), of_position])
    return Whitened(places[is_inner], blurred, projection)


def _whitener(changes: Floats, floors: Floats) -> tuple[Floats, Array]:
    """The matrix that makes (directions, n, d) changes round, and the samples that change least."""
    is_inner = np.ones(changes.shape[1], bool)
    for _ in range(2):
        rows = changes[:, is_inner].reshape(-1, len(floors))
        scatter = rows.T @ rows / is_inner.sum() + np.diag(floors**2)
        whitener = np.linalg.inv(np.linalg.cholesky(scatter))
        speeds = ((changes @ whitener.T) ** 2).sum(axis=(0, 2))
        is_inner = speeds <= np.quantile(speeds, _INNER_SHARE)
    return whitener, is_inner


def _main_directions(rows: Floats) -> Floats:
    centered = rows - rows.mean(axis=0)
    return np.asarray(np.linalg.eigh(centered.T @ centered)[1].T[::-1][:MOST_DIRECTIONS])
