"""The directions of an embedding that tell the things in a photo apart.

An embedding also encodes where its patch lies and which part of a thing it shows, so k-means on it
would halve a clear sky. Linear discriminant analysis (Fisher, 1936) finds the directions that vary
most between the regions that people draw, and least within them.
`python -m benchmarks.tune_semantic` fits them. Saved models depend on them.
"""

import zlib
from functools import cache
from pathlib import Path

import numpy as np

from segment.arrays import Array
from segment.semantic.transformer import one_blas_thread

N_DISCRIMINANTS = 64
TABLE = Path(__file__).with_name("discriminants.txt")


def discriminants(embeddings: Array) -> Array:
    """Return the (..., 64) discriminants of (..., 3, 384) embeddings, from their last layer."""
    with one_blas_thread():
        return np.asarray(embeddings[..., -1, :] @ _directions())


def checksum() -> int:
    """Return the CRC-32 of the directions, by which a model file names them."""
    return zlib.crc32(_directions().astype("<f4").tobytes())


@cache
def _directions() -> Array:
    """Return the (384, 64) projection. In a typical photo, the result's total variance is 1."""
    return np.loadtxt(TABLE, np.float32)
