"""The score by which "auto" compares numbers of clusters."""

import numpy as np

from segment.arrays import Floats
from segment.cluster.coreset import Coreset
from segment.filters.pca import principal_components

N_SAMPLES = 4096  # The size of the coreset that is scored
_NOISE_FLOOR = 1e-6  # Relative to the largest variance; keeps noise-free clusters' score finite


class ICL:
    """The integrated completed likelihood (Biernacki, Celeux and Govaert, 2000), on a coreset.

    Clusters are modelled as Gaussians that share one covariance. Higher is better: splitting one
    true cluster costs more in entropy than it gains in likelihood, whatever its size or shape.
    Values a `resolution` apart, as rounding leaves them, do not count as clusters of their own.
    """

    def __init__(self, coreset: Coreset, resolution: float = 0.0) -> None:
        self._n_samples = min(coreset.weights.sum(), N_SAMPLES)
        self._proportions = coreset.weights / coreset.weights.sum()
        self._mean = self._proportions @ coreset.points
        self._points = coreset.points - self._mean
        self._floor, self._directions = _principal_subspace(self._points, self._proportions)
        self._floor += (resolution / 2) ** 2
        self._projected = self._points @ self._directions

    def score(self, centers: Floats) -> float:
        """Return the ICL per sample of the partition that the (k, features) `centers` induce."""
        proportions, centers = self._proportions, centers - self._mean
        labels = ((centers**2).sum(axis=1) - 2 * (self._points @ centers.T)).argmin(axis=1)
        sizes = np.bincount(labels, proportions)
        sizes = sizes[sizes > 0]

        residuals = self._projected - (centers @ self._directions)[labels]
        within = np.linalg.eigvalsh(residuals.T @ (residuals * proportions[:, None]))
        fit = -0.5 * np.log(within + self._floor).sum()

        n_parameters = len(centers) * (self._directions.shape[1] + 1)
        penalty = n_parameters * np.log(max(self._n_samples, 2)) / (2 * self._n_samples)
        return float(fit + sizes @ np.log(sizes) - penalty)


def _principal_subspace(points: Floats, proportions: Floats) -> tuple[float, Floats]:
    """Return a noise floor for variances, and the (d, m) principal axes whose variance is above it.

    The (n, d) `points` are centred. At most n / 10 axes are kept, so that a covariance can be
    estimated along them.
    """
    scaled = points * np.sqrt(proportions)[:, None]
    # The Gram matrix has the same nonzero eigenvalues as the covariance, so use the smaller.
    is_wide = points.shape[1] > len(points)
    variances, vectors = principal_components(scaled @ scaled.T if is_wide else scaled.T @ scaled)
    floor = _NOISE_FLOOR * variances[0]
    kept = np.flatnonzero(variances > floor)[: max(1, len(points) // 10)]
    vectors = vectors[:, kept]
    return floor, scaled.T @ (vectors / np.sqrt(variances[kept])) if is_wide else vectors
