"""Plain float64 NumPy versions of what the package computes. They share no code with it."""

import numpy as np


def distances(X, centers):
    return ((X[:, None, :] - centers[None, :, :]) ** 2).sum(axis=2)


def update(X, labels, centers):
    """Each centre moved to the mean of its rows; an empty one stays."""
    return np.array(
        [X[labels == j].mean(axis=0) if (labels == j).any() else c for j, c in enumerate(centers)]
    )


def lloyd(X, centers, max_iter, tol=0.0):
    """The labels of every frame, and the final centres."""
    frames = [distances(X, centers).argmin(axis=1)]
    for _ in range(max_iter):
        moved = update(X, frames[-1], centers)
        shift, centers = ((moved - centers) ** 2).sum(), moved
        frames.append(distances(X, centers).argmin(axis=1))
        if shift <= tol * X.var(axis=0).mean():
            break
    return frames, centers


def features(image, picked, weight=0.25, span=255):
    """The N×d matrix of an H×W×C image, row by row; `picked` is a mask over channels, x, y."""
    height, width = image.shape[:2]
    y, x = np.mgrid[:height, :width] * weight / max(height, width)
    table = np.dstack([image.astype(np.float64) / span, x, y]).reshape(height * width, -1)
    return table[:, np.asarray(picked, bool)]


def assert_nearest(X, centers, labels):
    """Every label is the nearest centre, or as near to within rounding."""
    all_distances = distances(X, centers)
    own, least = all_distances[np.arange(len(X)), labels], all_distances.min(axis=1)
    rounding = 1e-14 * (np.sqrt(least) * np.abs(X).max(axis=1) + least)
    assert (own - least <= rounding).all()


def same_partition(a, b):
    pairs = np.unique(np.stack([np.ravel(a), np.ravel(b)]), axis=1).shape[1]
    return pairs == len(np.unique(a)) == len(np.unique(b))


def volume_features(volume, spacing, picked, weight, span):
    """The N×d matrix of a D×H×W×C volume; `picked` is a mask over channels, x, y, z."""
    shape = volume.shape[:3]
    z, y, x = (
        index * length * weight / max(np.multiply(shape, spacing))
        for index, length in zip(np.indices(shape), spacing, strict=True)
    )
    table = np.concatenate([volume.astype(np.float64) / span, np.stack([x, y, z], -1)], -1)
    return table.reshape(-1, table.shape[-1])[:, np.asarray(picked, bool)]
