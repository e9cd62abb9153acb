"""Colours as words: the nearest of a few typical ones, which k-means finds in each photo."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.cluster.rows import fit_rows, nearest_rows
from segment.filters.lab import to_lab
from segment.image.ranges import BYTES
from segment.notices import quietly
from segment.options import ClusterOptions

_N_WORDS, _N_EXAMPLES = 128, 2500
_GAINS = np.array([1, 2.5, 2.5], np.float32)  # Shading changes lightness, so hue says more.
_CONFUSION = 0.02  # The share of each side's colours that the other may have too
_RARE = 1e-4


def lab_of(colors: Array) -> Array:
    """8-bit RGB of any shape, as rows of Lab."""
    return np.asarray(to_lab(colors.reshape(-1, 3), BYTES) * _GAINS)


class ColorWords(NamedTuple):
    centers: Array  # (words, 3), in Lab
    similarity: Array  # (words, words); each row sums to 1

    @classmethod
    def of(cls, lab: Array) -> Self:
        examples = lab[:: len(lab) // _N_EXAMPLES | 1]
        options = ClusterOptions(min(_N_WORDS, len(examples)), n_init=1, max_iter=2, threads=1)
        with quietly():  # Fewer words are fine.
            centers = fit_rows(examples, options).centers.astype(np.float32)
        squares = sum((channel[:, None] - channel) ** 2 for channel in centers.T)
        usual = np.sort(squares, axis=1)[:, min(2, len(centers) - 1)].mean()
        # Beyond this limit float32 gets slow, and the words are simply unlike.
        similarity = np.exp(-np.minimum(squares / np.clip(usual, 1, 100), 20))
        return cls(centers, similarity / similarity.sum(axis=1, keepdims=True))

    def nearest(self, lab: Array) -> Array:
        return nearest_rows(lab, self.centers, 1)

    def shares(self, lab: Array, labels: Array, n_labels: int) -> Array:
        """For each label, the share of its pixels that has each word."""
        pairs = labels.ravel() * len(self.centers) + self.nearest(lab)
        counts = np.bincount(pairs, minlength=n_labels * len(self.centers)).astype(np.float32)
        return as_shares(counts.reshape(n_labels, -1))


def as_shares(counts: Array) -> Array:
    return np.asarray(counts / (counts.sum(axis=-1, keepdims=True) + 1e-9))


def log_odds(kept: Array, dropped: Array) -> Array:
    """How much each word speaks for keeping, from its counts on the two sides."""
    kept, dropped = as_shares(kept), as_shares(dropped)
    doubt = _CONFUSION * (kept + dropped) + _RARE
    return np.asarray(np.log((kept + doubt) / (dropped + doubt)))
