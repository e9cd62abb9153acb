"""What kind of thing each superpixel shows, by the embeddings of a pretrained network.

Some of the superpixels serve as a codebook. Each is softly assigned to those that it resembles, so
the two sides of a cut have histograms of kinds, just as they have of colours.
"""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import log_odds, normalized
from segment.semantic.discriminants import discriminants
from segment.semantic.patches import Patches

_TEMPERATURE = 0.1  # In cosine distance
_CODEWORD_STEP = 4  # Every so many superpixels are codewords.


class Kinds(NamedTuple):
    """The semantic features of n superpixels."""

    descriptors: Array  # (n, 391), for a linear probe: the last embedding, attention and a 1
    attention: Array  # (n,): the mean over the heads of its logarithm
    discriminants: Array  # (n, 64)
    cosines: Array  # (n, n), between embeddings
    histograms: Array  # (n, codewords); each row sums to 1

    @classmethod
    def of(cls, patches: Patches) -> Self:
        """Return the features from the (n, ...) `patches` at the superpixels."""
        last, attention = patches.embeddings[:, -1], patches.attention
        descriptors = np.column_stack([last, attention, np.ones(len(last), np.float32)])
        cosines = last @ last.T
        histograms = normalized(np.exp((cosines[:, ::_CODEWORD_STEP] - 1) / _TEMPERATURE))
        projected = discriminants(patches.embeddings)
        return cls(descriptors, attention.mean(axis=1), projected, cosines, histograms)

    def log_odds(self, kept: Array, dropped: Array) -> Array:
        """Return the (..., n) log-odds of each superpixel's kind, from the two sides' areas."""
        kept, dropped = (np.asarray(areas, np.float32) for areas in (kept, dropped))
        odds = log_odds(kept @ self.histograms, dropped @ self.histograms)
        return np.asarray(odds @ self.histograms.T)

    def likeness(self, chosen: Mask) -> Floats:
        """Return the (n,) cosine with the most similar of the `chosen`, or 0 if there are none."""
        return np.asarray(self.cosines[chosen].max(axis=0, initial=0), np.float64)
