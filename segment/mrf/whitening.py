"""Projections that whiten features by their noise, and keep the directions with most signal.

This is the minimum noise fraction (MNF) transform (Green and others, 1988), which estimates the
noise from the differences between neighbours. For texture, the noise is the variation within one
texture. Differences that cross a border must not count for that, so its covariance is trimmed by
the concentration steps of Rousseeuw and Van Driessen (1999).
"""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats
from segment.features.space import FeatureSpace
from segment.filters.pca import eigh, principal_components
from segment.mrf.lattice import Lattice
from segment.mrf.mixtures import RIDGE

# For texture cells
_N_CELL_SAMPLES, _MAX_DIRECTIONS = 4096, 32
_BLUR_STEPS = 1, 2, 4
_LAG = 3  # A cell's gradient is the difference between the cells this far to either side of it.
_INTERIOR_SHARE = 0.85  # The cells with steeper gradients are taken to lie near a border.
_N_CONCENTRATION_STEPS = 2
_POSITION_SCALE = 20.0
_PLAIN_POSITION_GAIN = 3.0  # Features that are not whitened spread about thrice as far as colours.
# For seeds. The last two are standard deviations, in feature units.
_N_PIXEL_SAMPLES, _MAX_PIXEL_DIRECTIONS = 8192, 20
_MIN_NOISE, _MIN_POSITION_SPREAD = 1e-3, 0.05


class _Trimming(NamedTuple):
    """The settings of one trimmed covariance."""

    kept_share: float  # Of the gradients: those with the smallest Mahalanobis lengths
    color_floor: float  # The least standard deviation, in feature units
    texture_floor: float


# Each of these fails on some images, so all are tried.
_TRIMMINGS = (
    _Trimming(0.85, 0.012, 0.008),
    _Trimming(0.6, 0.012, 0.025),
    _Trimming(0.7, 0.03, 0.002),
)


class InteriorCells(NamedTuple):
    """A sample of the cells that lie away from borders, and the projections that whiten them."""

    sites: Array  # (n,)
    blurred: Floats  # (n, d): their features, after a blur
    neighbors: Array  # (2, 2, n, d): the same before and after each, along x and along y
    projections: list[Floats]  # One (m, d) matrix for each trimming


def interior_cells(
    features: Array, lattice: Lattice, space: FeatureSpace, rng: np.random.Generator
) -> InteriorCells:
    """Return a sample of interior cells, from the (d, length) features of all cells."""
    sites = np.sort(_sample_sites(lattice, _N_CELL_SAMPLES, rng))
    sums = lattice.blur(np.vstack([features, lattice.mask]), _BLUR_STEPS)

    def blurred_at(offset: int) -> Array:
        """Return the (n, d) features at an offset, or the cell's own if that leaves the mask."""
        rows = sums.take(np.where(lattice.mask[sites + offset], sites + offset, sites), axis=1)
        return np.asarray((rows[:-1] / rows[-1]).T)

    n_whitened = len(features) - len(space.position)
    offsets = lattice.offsets(_LAG)
    neighbors = np.array([[blurred_at(side * offset) for offset in offsets] for side in (-1, 1)])
    gradients = neighbors[1, ..., :n_whitened] - neighbors[0, ..., :n_whitened]
    if spread := space.groups.cell_settings.cluster_spread:
        scale = math.sqrt(RIDGE) / spread
        whiteners, position_scale = [scale * np.eye(n_whitened)], _PLAIN_POSITION_GAIN * scale
    else:
        position_scale = _POSITION_SCALE
        whiteners = [_trimmed_whitener(gradients, each, len(space.color)) for each in _TRIMMINGS]
    steepness = _squared_mahalanobis(gradients, whiteners[0])
    is_interior = steepness <= np.quantile(steepness, _INTERIOR_SHARE)
    blurred = blurred_at(0)[is_interior].astype(np.float64)
    centered = blurred[:, :n_whitened] - blurred[:, :n_whitened].mean(axis=0)
    scatter = centered.T @ centered
    projections = [
        _with_position(_signal_directions(each, scatter), space, position_scale)
        for each in whiteners
    ]
    neighbors = neighbors.compress(is_interior, axis=2)
    return InteriorCells(sites[is_interior], blurred, neighbors, projections)


def projection_for_seeds(
    features: Array, lattice: Lattice, space: FeatureSpace, rng: np.random.Generator
) -> Floats:
    """Return the (m, d) projection in which seeded clusters are compared.

    Without texture, it is scaled so that the noise has a variance of `RIDGE`.
    """
    n_whitened = len(features) - len(space.position)
    if space.stride > 1:
        projection = interior_cells(features, lattice, space, rng).projections[0]
        if space.groups.cell_settings.cluster_spread:
            return projection
        directions = projection[: len(projection) - len(space.position), :n_whitened]
    else:
        directions = _minimum_noise_fraction(features[:n_whitened], lattice, rng)
        directions = directions[:_MAX_PIXEL_DIRECTIONS] * math.sqrt(RIDGE)
    return _with_position(directions, space, math.sqrt(RIDGE) / _MIN_POSITION_SPREAD)


def noise_covariance(features: Array, lattice: Lattice, rng: np.random.Generator) -> Floats:
    """Return the (d, d) covariance of the noise: half that of neighbours' differences."""
    sites, noise = _sample_sites(lattice, _N_PIXEL_SAMPLES, rng), np.zeros((len(features),) * 2)
    for offset in lattice.offsets(1):
        paired = sites[lattice.mask[sites + offset] > 0]
        here, there = (features.take(paired + lag, axis=1) for lag in (0, offset))
        differences = np.subtract(there, here, dtype=np.float64)
        noise += differences @ differences.T / (4 * max(len(paired), 1))
    return noise


def _sample_sites(lattice: Lattice, count: int, rng: np.random.Generator) -> Array:
    """Return up to `count` different included sites, at random."""
    sites = np.flatnonzero(lattice.mask)
    return rng.choice(sites, min(len(sites), count), replace=False)


def _minimum_noise_fraction(features: Array, lattice: Lattice, rng: np.random.Generator) -> Floats:
    """Return the (m, d) MNF transform of (d, length) features, the least noisy direction first."""
    if not len(features):
        return np.empty((0, 0))
    sites = _sample_sites(lattice, _N_PIXEL_SAMPLES, rng)
    rows = features.take(sites, axis=1).T.astype(np.float64)
    rows -= rows.mean(axis=0)
    noise = noise_covariance(features, lattice, rng)
    return _signal_directions(_whitener(noise, np.full(len(features), _MIN_NOISE)), rows.T @ rows)


def _trimmed_whitener(gradients: Array, trimming: _Trimming, n_colors: int) -> Floats:
    """Return the (d, d) matrix that whitens the trimmed covariance of (2, n, d) gradients."""
    floors = np.full(gradients.shape[2], trimming.texture_floor)
    floors[:n_colors] = trimming.color_floor

    def whitener_of(kept: Array) -> Floats:
        rows = kept.reshape(-1, len(floors))
        return _whitener(rows.T @ rows / kept.shape[1], floors)

    whitener = whitener_of(gradients)
    for _ in range(_N_CONCENTRATION_STEPS):
        distances = _squared_mahalanobis(gradients, whitener)
        is_kept = distances <= np.quantile(distances, trimming.kept_share)
        whitener = whitener_of(gradients.compress(is_kept, axis=1))
    return whitener


def _whitener(covariance: Floats, floors: Floats) -> Floats:
    """Return the (d, d) matrix that whitens a covariance, with `floors`² added to its diagonal."""
    variances, directions = eigh(covariance + np.diag(floors**2))
    return np.asarray(directions / np.sqrt(np.maximum(variances, floors.min() ** 2))).T


def _squared_mahalanobis(gradients: Array, whitener: Floats) -> Array:
    """Return the (n,) squared Mahalanobis lengths of (2, n, d) gradients, summed over x and y."""
    whitened = gradients @ whitener.T.astype(gradients.dtype)
    return np.asarray(np.einsum("anf,anf->n", whitened, whitened))


def _signal_directions(whitener: Floats, scatter: Floats) -> Floats:
    """Return the (m, d) projection onto the leading principal components of a whitened scatter."""
    axes = principal_components(whitener @ scatter @ whitener.T)[1]
    return np.asarray(axes.T[:_MAX_DIRECTIONS] @ whitener)


def _with_position(directions: Floats, space: FeatureSpace, scale: float) -> Floats:
    """Return a projection with the position appended, only scaled, so that it keeps its weight."""
    n_whitened, n_coordinates = directions.shape[1], len(space.position)
    of_position = scale * np.eye(n_whitened + n_coordinates)[n_whitened:]
    return np.vstack([np.pad(directions, ((0, 0), (0, n_coordinates))), of_position])
