"""Scoring clusters against known classes, matched one to one by linear sum assignment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from segment.arrays import Array, Floats
from segment.errors import InputError

_MAX_CELLS = 25_000_000


@dataclass(frozen=True, eq=False)
class Match:
    """The best one-to-one matching of clusters to classes.

    Attributes
    ----------
    accuracy : float
        The share of rows whose cluster is matched to their class.
    baseline : float
        The accuracy of always guessing the largest class.
    confusion : (classes, clusters) int
        Counts, with rows as in `classes` and columns as in `clusters`.
    classes : array
        In sorted order.
    clusters : array
        The labels: those matched, in their classes' order, and then the rest.
    errors : (classes,) float
        The share of each class that is outside its matched cluster.
    """

    accuracy: float
    baseline: float
    confusion: Array
    classes: Array
    clusters: Array
    errors: Floats


def match_classes(classes: ArrayLike, labels: ArrayLike) -> Match:
    """Match clusters to classes so that the most rows are right; their numbers may differ.

    Parameters
    ----------
    classes : (N,) array
        The known class of each row, as numbers or names.
    labels : (N,) array
        The cluster of each row.

    Returns
    -------
    Match

    Examples
    --------
    >>> match = match_classes(["cat", "cat", "dog", "dog"], [1, 1, 0, 1])
    >>> match.accuracy, match.confusion.tolist()
    (0.75, [[2, 0], [1, 1]])
    """
    classes, labels = np.asarray(classes), np.asarray(labels)
    if classes.ndim != 1 or classes.shape != labels.shape or not classes.size:
        shapes = f"{classes.shape} and {labels.shape}"
        raise InputError(f"classes and labels must be equally long lists; got shapes {shapes}")
    if any(cell is None or cell != cell for cell in {*classes.tolist(), *labels.tolist()}):
        raise InputError("some classes or labels are missing; leave those rows out first")
    names, rows = np.unique(classes, return_inverse=True)
    clusters, columns = np.unique(labels, return_inverse=True)
    shape = len(names), len(clusters)
    if shape[0] * shape[1] > _MAX_CELLS:
        raise InputError(f"{shape[0]:,} classes by {shape[1]:,} clusters is too many to match")
    counts = np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)

    matched_rows, matched = linear_sum_assignment(counts, maximize=True)
    right, sizes = np.zeros(len(names)), counts.sum(axis=1)
    right[matched_rows] = counts[matched_rows, matched]
    order = np.append(matched, np.setdiff1d(np.arange(len(clusters)), matched))
    accuracy, baseline = float(right.sum() / len(rows)), float(sizes.max() / len(rows))
    return Match(accuracy, baseline, counts[:, order], names, clusters[order], 1 - right / sizes)
