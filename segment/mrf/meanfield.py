"""Mean-field inference in a Potts model (Zhang, 1992).

Each pixel has a unary cost for each label, and the Potts prior rewards neighbours that share a
label. An iteration sets every pixel's posteriors to the softmax of its neighbours' posteriors less
its own costs. As in Krähenbühl and Koltun (2011), the sum over neighbours is a blur, and all pixels
are updated at once.

The number of iterations is fixed. So a result depends, to the last bit, only on the pixels within
`PottsWeights.halo`, and tiles have no seams.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, aligned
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
from segment.mrf.lattice import Lattice, Strides, blur_across_planes, blur_in_plane

_WIDE_STEPS = 1, 2, 4, 4  # Of the 1-2-1 filters that make the wide blur
_FAR_RADIUS = 3
# A label whose logit trails the best by this much is pruned: its posterior is exactly 0 until a
# neighbour's is not. Most labels are pruned over whole vectors, which are then skipped.
_PRUNING_GAP, _PRUNING_GAP_WITHOUT_PRIOR = 8.0, 30.0


class PottsWeights(NamedTuple):
    """The weights of the terms in a pixel's logits. The defaults give a plain softmax of its costs.

    With u the negated unary costs and q the posteriors, the data term and the logits are

        data = unary * u + near_unary * near(u)
        initial logits = initial_data * data + initial_wide * wide(u)
        later logits = data + self_coupling * q + near_coupling * near(q) + far_coupling * far(q)

    where `near`, `far` and `wide` are binomial blurs with radii of 1, 3 and 11 pixels.
    """

    # Costs are measured from a pixel's cheapest label and truncated here. Otherwise a label that
    # lies between two others would win along the edge between them.
    max_cost: float = 1e30
    unary: float = 1.0
    near_unary: float = 0.0
    initial_data: float = 1.0
    initial_wide: float = 0.0
    self_coupling: float = 0.0  # Negative, since the blurs take in the pixel's own posterior
    near_coupling: float = 0.0
    far_coupling: float = 0.0
    n_iter: int = 0
    is_deep: bool = False  # Whether `near` and `wide` also blur across planes

    @property
    def halo(self) -> tuple[int, int]:
        """How many pixels away a posterior depends on others: across planes, and within them."""
        near_steps = (1,) if self.near_unary else ()
        initial_steps = _WIDE_STEPS if self.initial_wide else near_steps
        across = len(initial_steps) + self.n_iter if self.is_deep else 0
        return across, sum(initial_steps) + self.n_iter * (_FAR_RADIUS if self.far_coupling else 1)

    def at_strength(self, strength: float) -> Self:
        """Return the weights for `smooth=strength`: a weaker data term, and more iterations."""
        if not strength:
            return type(self)()
        return self._replace(
            unary=self.unary / max(strength, 1e-3),
            near_unary=self.near_unary / max(strength, 1),
            n_iter=math.ceil(self.n_iter * max(strength, 0.5)),
        )


class _SparseLayers(NamedTuple):
    layers: Array  # (labels, length)
    is_active: Array  # (labels, length / WIDTH): whether a vector may hold anything but 0


def mean_field(lattice: Lattice, costs: Array, weights: PottsWeights) -> Array:
    """Return the (labels, length) posteriors for unary `costs` of that shape, which it overwrites.

    Posteriors are 0 outside the lattice's mask.
    """
    posteriors, near = aligned(costs.shape, np.float32), lattice.zeros(len(costs))
    _negate_and_truncate(costs, lattice.mask, weights.max_cost, posteriors)
    wide = lattice.blur(posteriors, _WIDE_STEPS) if weights.initial_wide else posteriors
    is_active = np.ones((2, len(costs), lattice.length // WIDTH), bool)
    sparse = _SparseLayers(near, is_active[0]), _SparseLayers(posteriors, is_active[1])
    _iterate(costs, wide, lattice.mask, lattice.strides, weights, *sparse)
    return posteriors


def to_labels(lattice: Lattice, posteriors: Array) -> Array:
    """Return each pixel's likeliest label, from 1, in the lattice's shape. Excluded ones get 0."""
    labels = np.empty(lattice.length, np.uint16)
    _argmax(posteriors, labels)
    return lattice.unpack(labels)


def to_probabilities(lattice: Lattice, posteriors: Array) -> Array:
    """Return (*lattice.shape, labels) probabilities that sum to 1, or to 0 at excluded pixels."""
    sums = np.maximum(posteriors.sum(axis=0), np.float32(1e-30))
    return np.moveaxis(lattice.unpack(posteriors / sums), 0, -1)


@kernel
def _negate_and_truncate(costs: Array, mask: Array, max_cost: float, negated: Array) -> None:
    for at in range(0, len(mask), WIDTH):
        least = as_lanes(np.inf, np.float32)
        for label in range(len(costs)):
            least = minimum(load(costs, (label, at)), least)
        for label in range(len(costs)):
            excess = minimum(load(costs, (label, at)) - least, max_cost)
            store(negated, (label, at), excess * load(mask, at) * -1)


@kernel
def _iterate(
    data: Array,
    wide: Array,
    mask: Array,
    strides: Strides,
    weights: PottsWeights,
    near: _SparseLayers,
    posteriors: _SparseLayers,
) -> None:
    """Turn the negated costs in `posteriors` into posteriors. `data` and `near` are scratch."""
    pruning_gap = _PRUNING_GAP if weights.n_iter else _PRUNING_GAP_WITHOUT_PRIOR
    for iteration in range(weights.n_iter + 1):
        if iteration or weights.near_unary:
            _sparse_blur(posteriors, strides, near)
        for at in range(strides.margin, len(mask) - strides.margin, WIDTH):
            highest = as_lanes(-np.inf, np.float32)
            for label in range(len(data)):
                if iteration and not _is_active_along_z(near.is_active, label, at, strides.plane):
                    continue
                own = load(posteriors.layers, (label, at))
                around = blur_across_planes(near.layers, label, at, strides)
                if iteration == 0:
                    logits = multiply_add(around, weights.near_unary, own * weights.unary)
                    store(data, (label, at), logits)
                    logits *= weights.initial_data
                    logits = multiply_add(load(wide, (label, at)), weights.initial_wide, logits)
                else:
                    logits = multiply_add(own, weights.self_coupling, load(data, (label, at)))
                    logits = multiply_add(around, weights.near_coupling, logits)
                    if weights.far_coupling:
                        far = blur_in_plane(near.layers, label, at, 2, 2 * strides.row)
                        logits = multiply_add(far, weights.far_coupling, logits)
                    logits = where(around > 0, logits, -np.inf)
                store(posteriors.layers, (label, at), logits)
                posteriors.is_active[label, at // WIDTH] = True
                highest = maximum(logits, highest)
            _softmax(posteriors, at, highest, load(mask, at), pruning_gap)


@inline
def _is_active(is_active: Array, layer: int, site: int) -> bool:
    return bool(is_active[np.uint64(layer), np.uint64(site) // np.uint64(WIDTH)])


@inline
def _is_active_along_z(is_active: Array, layer: int, at: int, plane: int) -> bool:
    """Return whether a vector is active, or any that it touches in the planes on either side."""
    found = _is_active(is_active, layer, at)
    if plane:
        for start in at - plane, at + plane:
            found |= _is_active(is_active, layer, start)
            found |= _is_active(is_active, layer, start + WIDTH - 1)
    return found


@inline
def _is_active_in_plane(is_active: Array, layer: int, at: int, row: int) -> bool:
    """Return whether a vector is active, or any within one pixel of it in its plane."""
    found = False
    for start in at - row, at, at + row:
        for site in start - 1, start + WIDTH // 2, start + WIDTH:
            found |= _is_active(is_active, layer, site)
    return found


@inline
def _sparse_blur(source: _SparseLayers, strides: Strides, blurred: _SparseLayers) -> None:
    """Blur each plane with a 3×3 binomial filter, skipping the vectors that must come out as 0."""
    edge = (strides.row + WIDTH) // WIDTH * WIDTH
    for layer in range(len(source.layers)):
        for at in range(edge, source.layers.shape[1] - edge, WIDTH):
            is_active = _is_active_in_plane(source.is_active, layer, at, strides.row)
            if is_active:
                around = blur_in_plane(source.layers, layer, at, 1, strides.row)
                store(blurred.layers, (layer, at), around)
                is_active = bits(around == 0) != -1
            elif blurred.is_active[layer, at // WIDTH]:
                store(blurred.layers, (layer, at), 0)
            blurred.is_active[layer, at // WIDTH] = is_active


@inline
def _softmax(
    logits: _SparseLayers, at: int, highest: Lanes, mask: Lanes, pruning_gap: float
) -> None:
    """Replace one vector of each label's logits by its posteriors, and note which are pruned."""
    summed, included = as_lanes(0, np.float32), bits(mask > 0)
    for label in range(len(logits.layers)):
        if not logits.is_active[label, at // WIDTH]:
            continue
        gaps = load(logits.layers, (label, at)) - highest
        is_active = (bits(gaps > -pruning_gap) & included) != 0
        logits.is_active[label, at // WIDTH] = is_active
        if not is_active:
            store(logits.layers, (label, at), 0)
            continue
        # exp has no vector instruction: take a Taylor series of exp(x / 32), and square it 5 times.
        small = gaps * (1 / 32)
        odds = multiply_add(multiply_add(small, 0.5, 1), small, 1)
        for _ in range(5):
            odds *= odds
        odds = where(gaps > -pruning_gap, odds, 0)
        store(logits.layers, (label, at), odds)
        summed += odds
    factors = mask / maximum(summed, 1)
    for label in range(len(logits.layers)):
        if logits.is_active[label, at // WIDTH]:
            store(logits.layers, (label, at), load(logits.layers, (label, at)) * factors)


@kernel
def _argmax(posteriors: Array, labels: Array) -> None:
    for at in range(0, len(labels), WIDTH):
        highest, best = as_lanes(0, np.float32), as_lanes(0, np.int32)
        for label in range(len(posteriors)):
            own = load(posteriors, (label, at))
            best, highest = where(own > highest, label + 1, best), maximum(own, highest)
        store(labels, at, best)
