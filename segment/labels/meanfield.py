"""Letting neighbours vote on labels: mean-field inference in a Potts model.

Each pixel believes in each label with the softmax of its own evidence plus its neighbours' beliefs.
To the last bit, a result depends only on the pixels within `Votes.reach`, so tiles have no seams.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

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

_GAP = 4  # Between rows and between planes: as far as any one blur reaches
_ROUND_REACH = 3
_WIDE_STEPS = 1, 2, 4, 4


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
    is_deep: bool = False  # Near takes in the planes on either side too.
    wide_confidence: float = 0.0  # In the evidence from far and wide, before the first round

    @property
    def reach(self) -> tuple[int, int]:
        """In pixels across planes, and within them."""
        first = _WIDE_STEPS if self.wide_confidence else (1,) * bool(self.near_evidence)
        across = len(first) + self.n_rounds if self.is_deep else 0
        return across, sum(first) + self.n_rounds * (_ROUND_REACH if self.far_belief else 1)

    def at_strength(self, strength: float) -> Self:
        """More strength discounts the evidence and adds rounds; less leaves a pixel to itself."""
        if not strength:
            return type(self)(1e30, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0)
        return self._replace(
            own_evidence=self.own_evidence / max(strength, 1e-3),
            near_evidence=self.near_evidence / max(strength, 1),
            n_rounds=math.ceil(self.n_rounds * max(strength, 0.5)),
        )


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
        """n layers of pixels, in any shape, as (n, length) float32 with 0 in the gaps."""
        flat = self.zeros(len(layers))
        self.gathered(flat)[...] = layers.reshape(len(layers), *self.shape)
        return flat

    def gathered(self, flat: Array) -> Array:
        """A view of (..., length) as (..., *shape)."""
        inner = flat[..., self.margin : self.margin + math.prod(self._padded)]
        _, depth, height, width = self.shape
        return inner.reshape(*flat.shape[:-1], *self._padded)[..., :depth, :height, :width]

    @property
    def row_starts(self) -> Array:
        """(planes, height): where each row begins."""
        n_volumes, depth, height, _ = self.shape
        starts = self.margin + self.row * np.arange(math.prod(self._padded[:3]))
        starts = starts.reshape(self._padded[:3])[:, :depth, :height]
        return np.ascontiguousarray(starts).reshape(n_volumes * depth, height)

    def steps_of(self, distance: int) -> tuple[int, int]:
        """What to add to a place to go this far along a row, and down. It may end in a gap."""
        assert distance <= _GAP
        return distance, distance * self.row

    def blurred(self, layers: Array, steps: Sequence[int], across: bool = True) -> Array:
        """(n, length) after a 1-2-1 blur with each step in turn. Excluded pixels count as 0."""
        within, blurred = self.zeros(len(layers)), self.zeros(len(layers))
        strides = self._steps._replace(plane=self.plane * across)
        for step in steps:
            _blur(layers, self.weights, strides, step, within, blurred)
            layers = blurred
        return blurred

    def beliefs(self, costs: Array, votes: Votes) -> Array:
        """(labels, length) probabilities, 0 where a pixel is excluded. `costs` are overwritten."""
        beliefs, near = self.zeros(len(costs)), self.zeros(len(costs))
        _weigh_evidence(costs, self.weights, votes.cap, beliefs)
        wide = self.blurred(beliefs, _WIDE_STEPS) if votes.wide_confidence else beliefs
        _infer(costs, wide, self.weights, self._steps, votes, near, beliefs)
        return beliefs

    def probabilities(self, beliefs: Array) -> Array:
        """Of the field's shape, and then the labels: they sum to 1, or 0 where excluded."""
        sums = np.maximum(beliefs.sum(axis=0), np.float32(1e-30))
        return np.moveaxis(self.gathered(beliefs / sums), 0, -1)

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
def _weigh_evidence(costs: Array, weights: Array, cap: float, evidence: Array) -> None:
    for at in range(0, len(weights), WIDTH):
        least = as_lanes(np.inf, np.float32)
        for label in range(len(costs)):
            least = minimum(load(costs, (label, at)), least)
        for label in range(len(costs)):
            excess = minimum(load(costs, (label, at)) - least, cap)
            store(evidence, (label, at), excess * load(weights, at) * -1)


@kernel
def _infer(
    evidence: Array,
    wide: Array,
    weights: Array,
    steps: _Steps,
    votes: Votes,
    near: Array,
    beliefs: Array,
) -> None:
    """`beliefs` come in as each pixel's own evidence. `evidence` and `near` are scratch."""
    n_labels, end = len(beliefs), len(weights) - steps.margin
    for round_ in range(votes.n_rounds + 1):
        if round_ or votes.near_evidence:
            _blur_within_planes(beliefs, steps, 1, near)
        for at in range(steps.margin, end, WIDTH):
            most = as_lanes(-np.inf, np.float32)
            for label in range(n_labels):
                own, around = load(beliefs, (label, at)), _across_planes(near, label, at, steps)
                if round_ == 0:
                    support = multiply_add(around, votes.near_evidence, own * votes.own_evidence)
                    store(evidence, (label, at), support)
                    support *= votes.confidence
                    support = multiply_add(load(wide, (label, at)), votes.wide_confidence, support)
                else:
                    support = multiply_add(own, votes.own_belief, load(evidence, (label, at)))
                    support = multiply_add(around, votes.near_belief, support)
                    if votes.far_belief:
                        far = _one_two_one(near, label, at, 2, 2 * steps.row)
                        support = multiply_add(far, votes.far_belief, support)
                store(beliefs, (label, at), support)
                most = maximum(support, most)
            _softmax(beliefs, at, most, load(weights, at))


@kernel
def _blur(
    layers: Array, weights: Array, steps: _Steps, step: int, within: Array, blurred: Array
) -> None:
    _blur_within_planes(layers, steps, step, within)
    for layer in range(len(layers)):
        for at in range(steps.margin, len(weights) - steps.margin, WIDTH):
            store(
                blurred, (layer, at), _across_planes(within, layer, at, steps) * load(weights, at)
            )


@inline
def _blur_within_planes(layers: Array, steps: _Steps, step: int, blurred: Array) -> None:
    edge = (step * (steps.row + 1) + WIDTH - 1) // WIDTH * WIDTH
    for layer in range(len(layers)):
        for at in range(edge, layers.shape[1] - edge, WIDTH):
            store(blurred, (layer, at), _one_two_one(layers, layer, at, step, step * steps.row))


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
