"""Letting neighbours vote on labels: mean-field inference in a Potts model.

Each pixel believes in each label with the softmax of its own evidence plus its neighbours' beliefs.
To the last bit, a result depends only on the pixels within `Votes.reach`, so tiles have no seams.
"""

import math
from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, aligned
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
    where,
)

_GAP = 3  # Between rows and between planes: as far as one round reaches


class Votes(NamedTuple):
    """What counts how much. Near is a 1-2-1 blur, and far is that again with twice the step."""

    cap: float  # No cost counts for more, so a label between two others gains nothing at their edge
    own_evidence: float
    near_evidence: float
    confidence: float  # In the evidence alone, before the first round
    own_belief: float  # Negative, since the neighbours' beliefs echo the pixel's own
    near_belief: float
    far_belief: float
    n_rounds: int
    is_deep: bool = False  # Near takes in the planes on either side too, and far does not count.

    @property
    def reach(self) -> tuple[int, int]:
        """In pixels across planes, and within them."""
        if not (self.n_rounds or self.near_evidence):
            return 0, 0
        if self.is_deep:
            return self.n_rounds + 1, self.n_rounds + 1
        return 0, _GAP * self.n_rounds + 1


NO_VOTES = Votes(1e30, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0)


class Field:
    """Volumes of one shape laid end to end with gaps, so that a neighbour is a fixed step away."""

    def __init__(self, included: Mask, is_deep: bool) -> None:
        """`included` is (volumes, depth, height, width)."""
        self.shape = n_volumes, depth, height, width = included.shape
        self._padded = n_volumes, depth + is_deep, height + _GAP, width + _GAP
        self.row, self.plane = width + _GAP, (height + _GAP) * (width + _GAP) * is_deep
        self.margin = _whole_lanes(self.plane + _GAP * (self.row + 1)) + WIDTH
        self.length = _whole_lanes(math.prod(self._padded)) + 2 * self.margin
        self.weights = self.spread(included[None])[0]

    def zeros(self, n_layers: int) -> Array:
        layers = aligned((n_layers, self.length), np.float32)
        layers.fill(0)
        return layers

    def spread(self, layers: Array) -> Array:
        """(n, *shape) as (n, length) float32, with 0 in the gaps."""
        flat = self.zeros(len(layers))
        self.gathered(flat)[...] = layers
        return flat

    def gathered(self, flat: Array) -> Array:
        """A view of (..., length) as (..., *shape)."""
        inner = flat[..., self.margin : self.margin + math.prod(self._padded)]
        _, depth, height, width = self.shape
        return inner.reshape(*flat.shape[:-1], *self._padded)[..., :depth, :height, :width]

    def blurred(self, layers: Array) -> Array:
        """The near blur of (n, length), which is not corrected for the gaps."""
        blurred = self.zeros(len(layers))
        _blur(layers, self._steps, blurred)
        if self.plane:
            before, after = (np.roll(blurred, shift, axis=1) for shift in (self.plane, -self.plane))
            return np.asarray((before + after) / 4 + blurred / 2)
        return blurred

    def beliefs(self, costs: Array, votes: Votes) -> Array:
        """(labels, length) probabilities, 0 where a pixel is excluded. `costs` are overwritten."""
        beliefs, near = self.zeros(len(costs)), self.zeros(len(costs))
        _infer(costs, self.weights, self._steps, votes, near, beliefs)
        return beliefs

    def labels(self, beliefs: Array) -> Array:
        """Of the field's shape: 1 + the index of the likeliest label, or 0 where excluded."""
        labels = np.empty(self.length, np.uint16)
        _likeliest(beliefs, labels)
        return self.gathered(labels)

    @property
    def _steps(self) -> "_Steps":
        return _Steps(self.row, self.plane, self.margin)


class _Steps(NamedTuple):
    row: int
    plane: int  # 0 if planes are apart
    margin: int


def _whole_lanes(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


@kernel
def _infer(
    costs: Array, weights: Array, steps: _Steps, votes: Votes, near: Array, beliefs: Array
) -> None:
    n_labels, end, evidence = len(costs), len(weights) - steps.margin, costs
    for at in range(steps.margin, end, WIDTH):
        least = as_lanes(np.inf, np.float32)
        for label in range(n_labels):
            least = minimum(load(costs, (label, at)), least)
        for label in range(n_labels):
            excess = minimum(load(costs, (label, at)) - least, votes.cap)
            store(beliefs, (label, at), excess * load(weights, at) * -1)

    for round_ in range(votes.n_rounds + 1):
        if round_ or votes.near_evidence:
            _blur_within_planes(beliefs, steps, near)
        for at in range(steps.margin, end, WIDTH):
            most = as_lanes(-np.inf, np.float32)
            for label in range(n_labels):
                own, around = load(beliefs, (label, at)), _across_planes(near, label, at, steps)
                if round_ == 0:
                    support = multiply_add(around, votes.near_evidence, own * votes.own_evidence)
                    store(evidence, (label, at), support)
                    support *= votes.confidence
                else:
                    support = multiply_add(own, votes.own_belief, load(evidence, (label, at)))
                    support = multiply_add(around, votes.near_belief, support)
                    if not steps.plane:
                        far = _one_two_one(near, label, at, 2, 2 * steps.row)
                        support = multiply_add(far, votes.far_belief, support)
                store(beliefs, (label, at), support)
                most = maximum(support, most)
            _softmax(beliefs, at, most, load(weights, at))


@kernel
def _blur(layers: Array, steps: _Steps, blurred: Array) -> None:
    _blur_within_planes(layers, steps, blurred)


@inline
def _blur_within_planes(layers: Array, steps: _Steps, blurred: Array) -> None:
    edge = steps.row + WIDTH - steps.row % WIDTH
    for layer in range(len(layers)):
        for at in range(edge, layers.shape[1] - edge, WIDTH):
            store(blurred, (layer, at), _one_two_one(layers, layer, at, 1, steps.row))


@inline
def _one_two_one(layers: Array, layer: int, at: int, across: int, down: int) -> Lanes:
    ends = _in_line(layers, layer, at - down, across) + _in_line(layers, layer, at + down, across)
    return multiply_add(_in_line(layers, layer, at, across), 2, ends) * (1 / 16)


@inline
def _in_line(layers: Array, layer: int, at: int, step: int) -> Lanes:
    ends = load(layers, (layer, at - step)) + load(layers, (layer, at + step))
    return multiply_add(load(layers, (layer, at)), 2, ends)


@inline
def _across_planes(layers: Array, layer: int, at: int, steps: _Steps) -> Lanes:
    if steps.plane:
        return _in_line(layers, layer, at, steps.plane) * (1 / 4)
    return load(layers, (layer, at))


@inline
def _softmax(support: Array, at: int, most: Lanes, weights: Lanes) -> None:
    summed = as_lanes(0, np.float32)
    for label in range(len(support)):
        # exp has no vector instruction, so take that of a small part, and square it five times.
        small = maximum(load(support, (label, at)) - most, -30) * (1 / 32)
        share = multiply_add(multiply_add(small, 0.5, 1), small, 1)
        for _ in range(5):
            share *= share
        store(support, (label, at), share)
        summed += share
    factors = weights / summed
    for label in range(len(support)):
        store(support, (label, at), load(support, (label, at)) * factors)


@kernel
def _likeliest(beliefs: Array, labels: Array) -> None:
    for at in range(0, len(labels), WIDTH):
        most, ids = as_lanes(0, np.float32), as_lanes(0, np.int32)
        for label in range(len(beliefs)):
            own = load(beliefs, (label, at))
            ids, most = where(own > most, label + 1, ids), maximum(own, most)
        store(labels, at, ids)
