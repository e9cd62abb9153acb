"""How neighbours vote, and the kernels that do it on layers that are laid out as a `Lattice`."""

import math
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    bits,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
    where,
)

WIDE_STEPS = 1, 2, 4, 4
_ROUND_REACH = 3
# A label that trails the best by this much has a belief of just 0, and keeps that until a near
# pixel believes in it. That holds for most labels over whole vectors, which can then be skipped.
_HOPELESS, _HOPELESS_WITHOUT_VOTES = 8.0, 30.0


class PottsWeights(NamedTuple):
    """What counts how much. By default, that is only a pixel's own evidence.

    Near is a 1-2-1 blur, and far is that again with twice the step.
    """

    cap: float = 1e30  # On costs, so that a label between two others gains nothing at their edge
    own_evidence: float = 1.0
    near_evidence: float = 0.0
    confidence: float = 1.0  # In the evidence alone, before the first round
    own_belief: float = 0.0  # Negative, since the neighbours' beliefs echo the pixel's own
    near_belief: float = 0.0
    far_belief: float = 0.0
    n_rounds: int = 0
    is_deep: bool = False  # Near takes in the planes on either side too.
    wide_confidence: float = 0.0  # In the evidence from far and wide, before the first round

    @property
    def reach(self) -> tuple[int, int]:
        """In pixels across planes, and within them."""
        near_steps = (1,) if self.near_evidence else ()
        first_blurs = WIDE_STEPS if self.wide_confidence else near_steps
        across = len(first_blurs) + self.n_rounds if self.is_deep else 0
        return across, sum(first_blurs) + self.n_rounds * (_ROUND_REACH if self.far_belief else 1)

    def at_strength(self, strength: float) -> Self:
        """More strength discounts the evidence and adds rounds; less leaves a pixel to itself."""
        if not strength:
            return type(self)()
        return self._replace(
            own_evidence=self.own_evidence / max(strength, 1e-3),
            near_evidence=self.near_evidence / max(strength, 1),
            n_rounds=math.ceil(self.n_rounds * max(strength, 0.5)),
        )


class Steps(NamedTuple):
    row: int
    plane: int  # 0 if planes are apart
    margin: int


class Sparse(NamedTuple):
    layers: Array  # (labels, length)
    is_used: Array  # (labels, length / WIDTH): whether a vector may hold anything but 0


@kernel
def weigh_evidence(costs: Array, weights: Array, cap: float, evidence: Array) -> None:
    for at in range(0, len(weights), WIDTH):
        least = as_lanes(np.inf, np.float32)
        for label in range(len(costs)):
            least = minimum(load(costs, (label, at)), least)
        for label in range(len(costs)):
            excess = minimum(load(costs, (label, at)) - least, cap)
            store(evidence, (label, at), excess * load(weights, at) * -1)


@kernel
def infer(
    evidence: Array,
    wide: Array,
    weights: Array,
    steps: Steps,
    votes: PottsWeights,
    near: Sparse,
    beliefs: Sparse,
) -> None:
    """`beliefs` come in as each pixel's own evidence. `evidence` and `near` are scratch."""
    hopeless = _HOPELESS if votes.n_rounds else _HOPELESS_WITHOUT_VOTES
    for round_ in range(votes.n_rounds + 1):
        if round_ or votes.near_evidence:
            _blur_where_used(beliefs, steps, near)
        for at in range(steps.margin, len(weights) - steps.margin, WIDTH):
            most = as_lanes(-np.inf, np.float32)
            for label in range(len(evidence)):
                if round_ and not _is_near(near.is_used, label, at, steps.plane):
                    continue
                own = load(beliefs.layers, (label, at))
                around = _across_planes(near.layers, label, at, steps)
                if round_ == 0:
                    support = multiply_add(around, votes.near_evidence, own * votes.own_evidence)
                    store(evidence, (label, at), support)
                    support *= votes.confidence
                    support = multiply_add(load(wide, (label, at)), votes.wide_confidence, support)
                else:
                    support = multiply_add(own, votes.own_belief, load(evidence, (label, at)))
                    support = multiply_add(around, votes.near_belief, support)
                    if votes.far_belief:
                        far = _one_two_one(near.layers, label, at, 2, 2 * steps.row)
                        support = multiply_add(far, votes.far_belief, support)
                    support = where(around > 0, support, -np.inf)
                store(beliefs.layers, (label, at), support)
                beliefs.is_used[label, at // WIDTH] = True
                most = maximum(support, most)
            _softmax(beliefs, at, most, load(weights, at), hopeless)


@inline
def _is_used(is_used: Array, layer: int, place: int) -> bool:
    return bool(is_used[np.uint64(layer), np.uint64(place) // np.uint64(WIDTH)])


@inline
def _is_near(is_used: Array, layer: int, at: int, plane: int) -> bool:
    found = _is_used(is_used, layer, at)
    if plane:
        for start in at - plane, at + plane:
            found |= _is_used(is_used, layer, start) | _is_used(is_used, layer, start + WIDTH - 1)
    return found


@inline
def _is_used_around(is_used: Array, layer: int, at: int, row: int) -> bool:
    """Within one pixel of a vector."""
    found = False
    for start in at - row, at, at + row:
        for place in start - 1, start + WIDTH // 2, start + WIDTH:
            found |= _is_used(is_used, layer, place)
    return found


@inline
def _blur_where_used(source: Sparse, steps: Steps, blurred: Sparse) -> None:
    edge = (steps.row + WIDTH) // WIDTH * WIDTH
    for layer in range(len(source.layers)):
        for at in range(edge, source.layers.shape[1] - edge, WIDTH):
            is_used = _is_used_around(source.is_used, layer, at, steps.row)
            if is_used:
                around = _one_two_one(source.layers, layer, at, 1, steps.row)
                store(blurred.layers, (layer, at), around)
                is_used = bits(around == 0) != -1
            elif blurred.is_used[layer, at // WIDTH]:
                store(blurred.layers, (layer, at), 0)
            blurred.is_used[layer, at // WIDTH] = is_used


@inline
def _softmax(support: Sparse, at: int, most: Lanes, weights: Lanes, hopeless: float) -> None:
    summed, included = as_lanes(0, np.float32), bits(weights > 0)
    for label in range(len(support.layers)):
        if not support.is_used[label, at // WIDTH]:
            continue
        gaps = load(support.layers, (label, at)) - most
        support.is_used[label, at // WIDTH] = is_used = (bits(gaps > -hopeless) & included) != 0
        if not is_used:
            store(support.layers, (label, at), 0)
            continue
        # exp has no vector instruction, so take that of a small part, and square it five times.
        small = gaps * (1 / 32)
        share = multiply_add(multiply_add(small, 0.5, 1), small, 1)
        for _ in range(5):
            share *= share
        share = where(gaps > -hopeless, share, 0)
        store(support.layers, (label, at), share)
        summed += share
    factors = weights / maximum(summed, 1)
    for label in range(len(support.layers)):
        if support.is_used[label, at // WIDTH]:
            store(support.layers, (label, at), load(support.layers, (label, at)) * factors)


@kernel
def blur(
    layers: Array, weights: Array, steps: Steps, step: int, within: Array, blurred: Array
) -> None:
    edge = (step * (steps.row + 1) + WIDTH - 1) // WIDTH * WIDTH
    for layer in range(len(layers)):
        for at in range(edge, len(weights) - edge, WIDTH):
            store(within, (0, at), _one_two_one(layers, layer, at, step, step * steps.row))
        for at in range(steps.margin, len(weights) - steps.margin, WIDTH):
            store(blurred, (layer, at), _across_planes(within, 0, at, steps) * load(weights, at))


@inline
def _one_two_one(layers: Array, layer: int, at: int, across: int, down: int) -> Lanes:
    ends = _in_line(layers, layer, at - down, across) + _in_line(layers, layer, at + down, across)
    return multiply_add(_in_line(layers, layer, at, across), 2, ends) * (1 / 16)


@inline
def _in_line(layers: Array, layer: int, at: int, step: int) -> Lanes:
    ends = load(layers, (layer, at - step)) + load(layers, (layer, at + step))
    return multiply_add(load(layers, (layer, at)), 2, ends)


@inline
def _across_planes(layers: Array, layer: int, at: int, steps: Steps) -> Lanes:
    if steps.plane:
        return _in_line(layers, layer, at, steps.plane) * (1 / 4)
    return load(layers, (layer, at))


@kernel
def likeliest(beliefs: Array, labels: Array) -> None:
    for at in range(0, len(labels), WIDTH):
        most, ids = as_lanes(0, np.float32), as_lanes(0, np.int32)
        for label in range(len(beliefs)):
            own = load(beliefs, (label, at))
            ids, most = where(own > most, label + 1, ids), maximum(own, most)
        store(labels, at, ids)
