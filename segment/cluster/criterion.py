"""How well a number of clusters suits the data."""

import numpy as np

from segment.arrays import Floats
from segment.cluster.starts.coreset import Coreset

CRITERION = "ICL"
_NOISE_FLOOR = 1e-6  # Of the total variance, so that noise-free clusters get a finite score.


def completed_likelihood(coreset: Coreset, centers: Floats) -> float:
    """The integrated completed likelihood (Biernacki, Celeux and Govaert, 2000) for each sample.

    Clusters are taken as Gaussians that share one covariance. Higher is better: splitting one
    true cluster costs more in entropy than it gains in fit, whatever its size or shape.
    """
    points, shares = coreset.points, coreset.weights / coreset.weights.sum()
    mean = shares @ points
    points, centers = points - mean, centers - mean
    labels = ((centers**2).sum(axis=1) - 2 * points @ centers.T).argmin(axis=1)
    sizes = np.bincount(labels, shares)
    sizes = sizes[sizes > 0]

    # Only directions in which the data varies, and few enough to estimate a covariance in.
    variances, directions = np.linalg.eigh(points.T @ (points * shares[:, None]))
    directions = directions[:, variances > _NOISE_FLOOR * variances[-1]]
    directions = directions[:, -max(1, len(points) // 10) :]
    residuals = (points - centers[labels]) @ directions
    within = np.linalg.eigvalsh(residuals.T @ (residuals * shares[:, None]))
    fit = -0.5 * np.log(within + _NOISE_FLOOR * variances[-1]).sum()

    n_samples = min(coreset.weights.sum(), 4096)
    n_parameters = len(centers) * (directions.shape[1] + 1)
    penalty = n_parameters * np.log(max(n_samples, 2)) / (2 * n_samples)
    return float(fit + sizes @ np.log(sizes) - penalty)
