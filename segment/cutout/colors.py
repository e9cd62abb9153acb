"""Colour histograms over a k-means codebook of each photo, as models of the two sides."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.cluster.rows import fit_codebook, nearest_rows
from segment.filters.lab import to_lab
from segment.image.ranges import BYTES

_N_CODEWORDS, _N_SAMPLES = 128, 2500
_GAINS = np.array([1, 2.5, 2.5], np.float32)  # Shading changes lightness, so hue says more.
_CONFUSION = 0.02  # The share of each side's colours that the other may have too
_RARE = 1e-4


def lab_of(colors: Array) -> Array:
    """Return (..., 3) 8-bit sRGB as (n, 3) Lab, with the chroma stretched."""
    return np.asarray(to_lab(colors.reshape(-1, 3), BYTES) * _GAINS)


class ColorCodebook(NamedTuple):
    """Typical colours, and a Gaussian kernel between them that smooths histograms."""

    centers: Array  # (k, 3), in Lab
    similarity: Array  # (k, k); each row sums to 1

    @classmethod
    def of(cls, lab: Array) -> Self:
        """Return the codebook of (n, 3) Lab colours."""
        centers = fit_codebook(lab, _N_CODEWORDS, _N_SAMPLES, max_iter=2).astype(np.float32)
        squares = sum((channel[:, None] - channel) ** 2 for channel in centers.T)
        usual = np.sort(squares, axis=1)[:, min(2, len(centers) - 1)].mean()
        # Beyond this limit float32 gets slow, and the similarity is negligible.
        similarity = np.exp(-np.minimum(squares / np.clip(usual, 1, 100), 20))
        return cls(centers, similarity / similarity.sum(axis=1, keepdims=True))

    def nearest(self, lab: Array) -> Array:
        """Return the (n,) index of each colour's nearest codeword."""
        return nearest_rows(lab, self.centers, 1)

    def histograms(self, lab: Array, labels: Array, n_labels: int) -> Array:
        """Return the (n_labels, k) normalised histogram of each label's colours."""
        pairs = labels.ravel() * len(self.centers) + self.nearest(lab)
        counts = np.bincount(pairs, minlength=n_labels * len(self.centers)).astype(np.float32)
        return normalized(counts.reshape(n_labels, -1))


def normalized(counts: Array) -> Array:
    """Return `counts` scaled to sum to 1 along the last axis, unless they are all 0."""
    return np.asarray(counts / (counts.sum(axis=-1, keepdims=True) + 1e-9))


def log_odds(kept: Array, dropped: Array) -> Array:
    """Return each bin's log likelihood ratio of foreground, from the two sides' (..., k) counts."""
    kept, dropped = normalized(kept), normalized(dropped)
    floor = _CONFUSION * (kept + dropped) + _RARE
    return np.asarray(np.log((kept + floor) / (dropped + floor)))
