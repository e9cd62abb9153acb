"""Principal component analysis (PCA), by the eigenvectors of a scatter matrix (Hotelling, 1933)."""

import sys

import numpy as np

from segment.arrays import Floats


def eigh(covariance: Floats) -> tuple[Floats, Floats]:
    """Return what `np.linalg.eigh` does, for positive semi-definite (..., d, d) matrices."""
    # With NumPy 2.4's OpenBLAS there, eigh hangs or crashes for d > 25 if two threads use BLAS.
    if sys.platform == "win32":
        axes, variances, _ = np.linalg.svd(covariance)
        return variances[..., ::-1], axes[..., ::-1]
    return np.linalg.eigh(covariance)


def principal_components(scatter: Floats) -> tuple[Floats, Floats]:
    """Return the (d,) eigenvalues and (d, d) eigenvectors of a scatter or covariance matrix.

    The largest come first. Each eigenvector is a column of unit length, with an arbitrary sign.
    A stack of (..., d, d) matrices gives a stack of results.
    """
    variances, axes = eigh(scatter)
    return variances[..., ::-1], axes[..., ::-1]


def principal_axes(rows: Floats, count: int) -> Floats:
    """Return the (d, count) orthonormal axes along which the (n, d) `rows` vary most.

    The caller centres the rows. If d is less than `count`, there are only d axes.
    """
    return principal_components(rows.T @ rows)[1][:, :count]
