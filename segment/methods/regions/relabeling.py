"""Giving each label of an image another."""

import numpy as np

from segment.arrays import Array, frozen
from segment.jit.compiler import kernel


def relabeled(labels: Array, ids: Array) -> Array:
    """`ids[labels]`, for which NumPy would first widen the labels to 64 bits."""
    result = np.empty(labels.shape, ids.dtype)
    _look_up(frozen(labels).reshape(-1), ids, result.reshape(-1))
    return result


@kernel
def _look_up(labels: Array, ids: Array, result: Array) -> None:
    for pixel in range(len(labels)):
        result[pixel] = ids[labels[pixel]]
