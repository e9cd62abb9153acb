"""How well a number of clusters suits the data."""

import numpy as np

from segment.arrays import Floats
from segment.cluster.coreset import Coreset
from segment.filters.pca import principal_components

CRITERION = "ICL"
_NOISE_FLOOR = 1e-6  # Of the total variance, so that noise-free clusters get a finite score.


class Judge:
    """The integrated completed likelihood (Biernacki, Celeux and Govaert, 2000) for each sample.

    Clusters are taken as Gaussians that share one covariance. Higher is better: splitting one
    true cluster costs more in entropy than it gains in fit, whatever its size or shape.
    """

    def __init__(self, coreset: Coreset) -> None:
        self._n_samples = min(coreset.weights.sum(), 4096)
        self._shares = coreset.weights / coreset.weights.sum()
        self._mean = self._shares @ coreset.points
        self._points = coreset.points - self._mean
        self._floor, self._directions = _main_directions(self._points, self._shares)
        self._projected = self._points @ self._directions

    def score(self, centers: Floats) -> float:
        shares, centers = self._shares, centers - self._mean
        labels = ((centers**2).sum(axis=1) - 2 * (self._points @ centers.T)).argmin(axis=1)
        sizes = np.bincount(labels, shares)
        sizes = sizes[sizes > 0]

        residuals = self._projected - (centers @ self._directions)[labels]
        within = np.linalg.eigvalsh(residuals.T @ (residuals * shares[:, None]))
        fit = -0.5 * np.log(within + self._floor).sum()

        n_parameters = len(centers) * (self._directions.shape[1] + 1)
        penalty = n_parameters * np.log(max(self._n_samples, 2)) / (2 * self._n_samples)
        return float(fit + sizes @ np.log(sizes) - penalty)


def _main_directions(points: Floats, shares: Floats) -> tuple[float, Floats]:
    """The noise floor, and the directions above it: few enough to estimate a covariance in."""
    scaled = points * np.sqrt(shares)[:, None]
    # The products of rows have the same eigenvalues as those of columns, so take the fewer.
    is_wide = points.shape[1] > len(points)
    variances, vectors = principal_components(scaled @ scaled.T if is_wide else scaled.T @ scaled)
    floor = _NOISE_FLOOR * variances[0]
    kept = np.flatnonzero(variances > floor)[: max(1, len(points) // 10)]
    vectors = vectors[:, kept]
    return floor, scaled.T @ (vectors / np.sqrt(variances[kept])) if is_wide else vectors
