"""Principal component analysis (PCA), by the eigenvectors of a scatter matrix (Hotelling, 1933)."""

import numpy as np

from segment.arrays import Floats


def principal_components(scatter: Floats) -> tuple[Floats, Floats]:
    """Return the (d,) eigenvalues and (d, d) eigenvectors of a scatter or covariance matrix.

    The largest come first. Each eigenvector is a column of unit length, with an arbitrary sign.
    A stack of (..., d, d) matrices gives a stack of results.
    """
    variances, axes = np.linalg.eigh(scatter)
    return variances[..., ::-1], axes[..., ::-1]


def principal_axes(rows: Floats, count: int) -> Floats:
    """Return the (d, count) orthonormal axes along which the (n, d) `rows` vary most.

    The caller centres the rows. If d is less than `count`, there are only d axes.
    """
    return principal_components(rows.T @ rows)[1][:, :count]
