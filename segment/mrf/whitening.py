"""Where texture's k-means starts from: blurred cells, in units of how much one surface varies."""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.features.space import FeatureSpace
from segment.mrf.lattice import Lattice
from segment.mrf.mixtures import RIDGE

_MOST_DIRECTIONS = 32
_BLUR_STEPS = 1, 2, 4
_LAG = 3  # A cell's change is the difference between those this far to either side of it.
_N_SAMPLES = 4096
_INNER_SHARE = 0.85  # The cells that change faster are taken to lie near a border.
_N_TRIMS = 2
_POSITION_SCALE = 20.0
# For marks. The last two are in feature units.
_N_PIXEL_SAMPLES, _MOST_PIXEL_DIRECTIONS = 8192, 20
_LEAST_NOISE, _LEAST_POSITION_SPREAD = 1e-3, 0.05


class _Gauge(NamedTuple):
    """A way to judge how much one surface varies. Each is misled by other images."""

    calm_share: float  # Only the cells that change least are taken to show it.
    least_of_color: float  # In feature units
    least_of_pattern: float


_GAUGES = _Gauge(0.85, 0.012, 0.008), _Gauge(0.6, 0.012, 0.025), _Gauge(0.7, 0.03, 0.002)


class Whitened(NamedTuple):
    """Some cells from the insides of surfaces."""

    places: Array  # (n,), in the field
    blurred: Floats  # (n, d)
    around: Array  # (2, 2, n, d): the same at either side of each, along a row and down
    projections: list[Floats]  # Each is (m, d).


def whitened(
    features: Array, field: Lattice, space: FeatureSpace, rng: np.random.Generator
) -> Whitened:
    places = np.sort(_some_places(field, _N_SAMPLES, rng))
    sums = field.blurred(np.vstack([features, field.weights]), _BLUR_STEPS)

    def blurred_at(step: int) -> Array:
        """Past an edge, a cell stands in for its neighbour."""
        rows = sums.take(np.where(field.weights[places + step], places + step, places), axis=1)
        return np.asarray((rows[:-1] / rows[-1]).T)

    n_own = len(features) - len(space.position)
    steps = field.steps_of(_LAG)
    around = np.array([[blurred_at(side * step) for step in steps] for side in (-1, 1)])
    changes = around[1, ..., :n_own] - around[0, ..., :n_own]
    whiteners = [_calm_whitener(changes, gauge, len(space.color)) for gauge in _GAUGES]
    speeds = _speeds(changes, whiteners[0])
    is_inner = speeds <= np.quantile(speeds, _INNER_SHARE)
    blurred = blurred_at(0)[is_inner].astype(np.float64)
    centered = blurred[:, :n_own] - blurred[:, :n_own].mean(axis=0)
    scatter = centered.T @ centered
    projections = [
        _with_position(_widest_directions(each, scatter), space, _POSITION_SCALE)
        for each in whiteners
    ]
    return Whitened(places[is_inner], blurred, around.compress(is_inner, axis=2), projections)


def projection_for_marks(
    features: Array, field: Lattice, space: FeatureSpace, rng: np.random.Generator
) -> Floats:
    """The directions with most signal for their noise. For pixels, that noise becomes `RIDGE`."""
    n_own = len(features) - len(space.position)
    if space.stride > 1:
        projection = whitened(features, field, space, rng).projections[0]
        own = projection[: len(projection) - len(space.position), :n_own]
    else:
        own = _by_noise(features[:n_own], field, rng)[:_MOST_PIXEL_DIRECTIONS] * math.sqrt(RIDGE)
    return _with_position(own, space, math.sqrt(RIDGE) / _LEAST_POSITION_SPREAD)


def noise_of(features: Array, field: Lattice, rng: np.random.Generator) -> Floats:
    """The covariance that the differences between neighbours show."""
    places, noise = _some_places(field, _N_PIXEL_SAMPLES, rng), np.zeros((len(features),) * 2)
    for step in field.steps_of(1):
        paired = places[field.weights[places + step] > 0]
        near, far = (features.take(paired + lag, axis=1) for lag in (0, step))
        changes = np.subtract(far, near, dtype=np.float64)
        noise += changes @ changes.T / (4 * max(len(paired), 1))
    return noise


def _some_places(field: Lattice, most: int, rng: np.random.Generator) -> Array:
    places = np.flatnonzero(field.weights)
    return rng.choice(places, min(len(places), most), replace=False)


def _by_noise(features: Array, field: Lattice, rng: np.random.Generator) -> Floats:
    """The minimum noise fraction transform, for which neighbours differ by noise alone."""
    if not len(features):
        return np.empty((0, 0))
    rows = features.take(_some_places(field, _N_PIXEL_SAMPLES, rng), axis=1).T.astype(np.float64)
    rows -= rows.mean(axis=0)
    whitener = _whitener(noise_of(features, field, rng), np.full(len(features), _LEAST_NOISE))
    return _widest_directions(whitener, rows.T @ rows)


def _calm_whitener(changes: Array, gauge: _Gauge, n_colors: int) -> Floats:
    """The matrix that makes the calm ones of (directions, n, d) changes round."""
    floors = np.full(changes.shape[2], gauge.least_of_pattern)
    floors[:n_colors] = gauge.least_of_color

    def whitener_of(some: Array) -> Floats:
        rows = some.reshape(-1, len(floors))
        return _whitener(rows.T @ rows / some.shape[1], floors)

    whitener = whitener_of(changes)
    for _ in range(_N_TRIMS):
        speeds = _speeds(changes, whitener)
        is_calm = speeds <= np.quantile(speeds, gauge.calm_share)
        whitener = whitener_of(changes.compress(is_calm, axis=1))
    return whitener


def _whitener(covariance: Floats, floors: Floats) -> Floats:
    """The matrix that makes a covariance round, once each feature has at least its floor."""
    variances, directions = np.linalg.eigh(covariance + np.diag(floors**2))
    return np.asarray(directions / np.sqrt(np.maximum(variances, floors.min() ** 2))).T


def _speeds(changes: Array, whitener: Floats) -> Array:
    whitened = changes @ whitener.T.astype(changes.dtype)
    return np.asarray(np.einsum("anf,anf->n", whitened, whitened))


def _widest_directions(whitener: Floats, scatter: Floats) -> Floats:
    """Those in which the whitened scatter is largest, as rows."""
    directions = np.linalg.eigh(whitener @ scatter @ whitener.T)[1].T[::-1][:_MOST_DIRECTIONS]
    return np.asarray(directions @ whitener)


def _with_position(directions: Floats, space: FeatureSpace, scale: float) -> Floats:
    """Position comes last and is not whitened, so that it keeps its weight."""
    n_own, n_coordinates = directions.shape[1], len(space.position)
    of_position = scale * np.eye(n_own + n_coordinates)[n_own:]
    return np.vstack([np.pad(directions, ((0, 0), (0, n_coordinates))), of_position])
