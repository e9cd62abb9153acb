"""Letting neighbours vote on labels: mean-field inference in a Potts model.

Each pixel believes in each label with the softmax of its own evidence plus its neighbours' beliefs.
A result depends only on the pixels within a fixed distance, so tiles have no seams.
"""

import math
from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Mask, aligned
from segment.jit.lanes import WIDTH
from segment.mrf.meanfield import (
    WIDE_STEPS,
    PottsWeights,
    Sparse,
    Steps,
    blur,
    infer,
    likeliest,
    weigh_evidence,
)

_GAP = 4  # Between rows and between planes: as far as any one blur reaches


class Lattice:
    """Volumes of one shape laid end to end with gaps, so that a neighbour is a fixed step away."""

    def __init__(self, included: Mask, is_deep: bool) -> None:
        """`included` is (volumes, depth, height, width)."""
        self.shape = n_volumes, depth, height, width = included.shape
        self.is_deep = is_deep
        self._padded = n_volumes, depth + is_deep, height + _GAP, width + _GAP
        row = width + _GAP
        plane = (height + _GAP) * row if is_deep else 0
        self._steps = Steps(row, plane, margin=_whole_lanes(plane + _GAP * (row + 1)) + WIDTH)
        self.length = _whole_lanes(math.prod(self._padded)) + 2 * self._steps.margin
        self.weights = self.spread(included[None])[0]

    def zeros(self, n_layers: int) -> Array:
        layers = aligned((n_layers, self.length), np.float32)
        layers.fill(0)
        return layers

    def spread(self, layers: Array) -> Array:
        """n layers of pixels, in any shape, as (n, length) float32 with 0 in the gaps."""
        flat = self.zeros(len(layers))
        self.gathered(flat)[...] = layers.reshape(len(layers), *self.shape)
        return flat

    def gathered(self, flat: Array) -> Array:
        """A view of (..., length) as (..., *shape)."""
        inner = flat[..., self._steps.margin :][..., : math.prod(self._padded)]
        _, depth, height, width = self.shape
        return inner.reshape(*flat.shape[:-1], *self._padded)[..., :depth, :height, :width]

    @property
    def row_starts(self) -> Array:
        """(planes, height): where each row begins."""
        n_volumes, depth, height, _ = self.shape
        starts = self._steps.margin + self._steps.row * np.arange(math.prod(self._padded[:3]))
        starts = starts.reshape(self._padded[:3])[:, :depth, :height]
        return np.ascontiguousarray(starts).reshape(n_volumes * depth, height)

    def steps_of(self, distance: int) -> tuple[int, int]:
        """What to add to a place to go this far along a row, and down. It may end in a gap."""
        assert distance <= _GAP
        return distance, distance * self._steps.row

    def blurred(self, layers: Array, steps: Sequence[int], across: bool = True) -> Array:
        """(n, length) after a 1-2-1 blur with each step in turn. Excluded pixels count as 0."""
        within, blurred = self.zeros(1), self.zeros(len(layers))
        strides = self._steps if across else self._steps._replace(plane=0)
        for step in steps:
            blur(layers, self.weights, strides, step, within, blurred)
            layers = blurred
        return blurred

    def beliefs(self, costs: Array, votes: PottsWeights) -> Array:
        """(labels, length) probabilities, 0 where a pixel is excluded. `costs` are overwritten."""
        beliefs, near = aligned(costs.shape, np.float32), self.zeros(len(costs))
        weigh_evidence(costs, self.weights, votes.cap, beliefs)
        wide = self.blurred(beliefs, WIDE_STEPS) if votes.wide_confidence else beliefs
        is_used = np.ones((2, len(costs), self.length // WIDTH), bool)
        sparse = Sparse(near, is_used[0]), Sparse(beliefs, is_used[1])
        infer(costs, wide, self.weights, self._steps, votes, *sparse)
        return beliefs

    def probabilities(self, beliefs: Array) -> Array:
        """Of the field's shape, and then the labels: they sum to 1, or 0 where excluded."""
        sums = np.maximum(beliefs.sum(axis=0), np.float32(1e-30))
        return np.moveaxis(self.gathered(beliefs / sums), 0, -1)

    def labels(self, beliefs: Array) -> Array:
        """Of the field's shape: 1 + the index of the likeliest label, or 0 where excluded."""
        labels = np.empty(self.length, np.uint16)
        likeliest(beliefs, labels)
        return self.gathered(labels)


def _whole_lanes(count: int) -> int:
    return -(-count // WIDTH) * WIDTH
