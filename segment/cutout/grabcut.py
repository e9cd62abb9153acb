"""Which superpixels are foreground: an ensemble of GrabCuts (Rother, Kolmogorov and Blake, 2004).

Each alternates between fitting colour and texton histograms to the two sides and a minimum cut. No
one setting suits every photo, so each has its own weights, and the cuts are averaged by their
predicted quality. A box also acts as a tightness prior (Lempitsky and others, 2009).
"""

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import log_odds, normalized
from segment.cutout.graph import min_cut, shortest_distances
from segment.cutout.priors import Priors
from segment.cutout.superpixels import SuperpixelGraph
from segment.cutout.weights import (
    AppearanceWeights,
    CutQuality,
    FittedWeights,
    UnaryFeatures,
    columns,
)

_N_CUTS, _N_ROUNDS = 24, 3
_SLACK = 0.08  # The share of a box that may lie between its side and the object
_MEMORY = 0.1  # The share of the first guess that stays in later ones
_LEAST_PART = 0.3  # Of the largest part in a box
_SPECK = 0.1  # Of the median cut's area


def foreground_probability(
    rag: SuperpixelGraph, priors: Priors, fitted: FittedWeights, consensus: float = 0
) -> Floats:
    """Return the (n,) weighted fraction of the cuts that keep each superpixel.

    `consensus` is the extra score of a cut that all the others agree with. If it is set, tiny cuts
    are left out.
    """
    is_boxed, is_marked = priors.insets is not None, priors.is_kept.any()
    weights = fitted.boxed if is_boxed else fitted.marked if is_marked else fitted.unaided
    settings = perturbed(weights.settings, weights.spread, _N_CUTS, np.random.default_rng(0))
    cuts = grab_cuts(rag, priors, settings)
    scores = quality_features(rag, priors, cuts) @ weights.quality
    scores += consensus * _agreement(cuts, rag.nodes.areas)
    areas = cuts @ rag.nodes.areas
    scores[areas <= (_SPECK * np.median(areas) if consensus else 0)] = scores.min() - 100
    return np.asarray(normalized(np.exp(scores - scores.max())) @ cuts)


def perturbed(settings: Floats, spread: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Return (count, weights) random settings, in antithetic pairs around `settings`."""
    shifts = spread * rng.normal(size=(count // 2, len(spread)))
    return np.asarray(settings + np.vstack([shifts, -shifts]))


def grab_cuts(rag: SuperpixelGraph, priors: Priors, settings: Floats) -> Mask:
    """Return the (cuts, n) foreground mask of the superpixels for each row of `settings`."""
    nodes, edges = rag.nodes, rag.edges
    ends = np.cumsum([priors.features.shape[1], edges.features.shape[1]])
    prior_weights, cost_weights, others = np.split(settings, ends, axis=1)
    appearance = AppearanceWeights(*others.T[..., None])
    unary = prior_weights @ priors.features.T + priors.inertia
    costs = edges.lengths * np.exp(cost_weights @ edges.features.T).clip(0, 100)
    forced = np.select([priors.is_kept, priors.is_dropped], [np.inf, -np.inf])

    guess = first_guess = (1 + np.tanh((appearance.start + 1.5 * unary + forced) / 2)) / 2
    for _ in range(_N_ROUNDS):
        sides = np.stack([guess, 1 - guess]).astype(np.float32) * nodes.areas
        colors = log_odds(*sides @ nodes.smooth_colors) @ nodes.colors.T
        textures = log_odds(*sides @ nodes.textures) @ nodes.textures.T
        gains = unary + appearance.color * colors + appearance.texture * textures
        if nodes.kinds:
            gains += appearance.kind * nodes.kinds.log_odds(*sides)
        pairs = zip(gains * nodes.areas + forced, costs, strict=True)
        cuts = np.array([min_cut(rag.arcs, *pair) for pair in pairs])
        guess = (1 - _MEMORY) * cuts + _MEMORY * first_guess
        if priors.insets is not None:
            gaps = _gaps(priors.insets, cuts)[..., None]
            pulls = (gaps - _SLACK).clip(0, 0.3) * (priors.insets < gaps + 0.05)
            unary = unary + appearance.tightness * pulls.sum(axis=1)
    return np.array([main_parts(rag, priors, cut) for cut in cuts])


def quality_features(rag: SuperpixelGraph, priors: Priors, cuts: Mask) -> Floats:
    """Return the (cuts, features) values of `CutQuality` for the (cuts, n) masks."""
    nodes, (a, b), odds = rag.nodes, rag.edges.ends, priors.outline_odds
    cut_lengths = (cuts[:, a] != cuts[:, b]) * rag.edges.lengths
    lengths, areas = cut_lengths.sum(axis=1) + 0.1, cuts @ nodes.areas + 1
    sides = np.stack([cuts, ~cuts]) * nodes.areas
    gaps = np.zeros((len(cuts), 1)) if priors.insets is None else _gaps(priors.insets, cuts)
    scores = CutQuality(
        outline=cut_lengths @ (odds / (1 + odds)) / lengths,
        length=np.log(lengths),
        area=np.log(areas),
        overlap=_overlap(sides @ nodes.smooth_colors),
        shortfall=(gaps - _SLACK).clip(0).sum(axis=1),
        cost=np.log(cut_lengths @ odds**-0.5 / areas + 0.1),
    )
    if nodes.kinds:
        objectness = UnaryFeatures(*priors.features.T).objectness
        chances = (1 + np.tanh(objectness / 2)) / 2 * ~priors.is_dropped
        scores = scores._replace(
            kind_overlap=_overlap(sides @ nodes.kinds.histograms),
            objectness=sides[0] @ chances / (areas + sides[1] @ chances),
        )
    return columns(scores)


def connected_to(rag: SuperpixelGraph, cut: Mask, seeds: Mask) -> Mask:
    """Return the (n,) mask of the connected components of `cut` that hold a seed."""
    a, b = rag.edges.ends
    steps = np.where(cut[a] & cut[b], 0, np.inf)
    return np.asarray(shortest_distances(rag.arcs, steps, seeds & cut) == 0)


def main_parts(rag: SuperpixelGraph, priors: Priors, cut: Mask) -> Mask:
    """Return the components of `cut` that hold a keep, and in a box also its larger ones."""
    if priors.insets is None:
        return connected_to(rag, cut, priors.is_kept) if priors.is_kept.any() else cut
    areas, left = np.zeros(len(cut)), cut * rag.nodes.areas  # Of each superpixel's component
    while left.any() and left.sum() >= _LEAST_PART * areas.max():
        component = connected_to(rag, cut, np.arange(len(cut)) == left.argmax())
        areas[component], left[component] = left[component].sum(), 0
    return connected_to(rag, cut, priors.is_kept | (areas >= _LEAST_PART * areas.max()))


def _overlap(counts: Array) -> Array:
    """Return the (cuts,) Bhattacharyya coefficients of the two sides' (2, cuts, k) histograms."""
    kept, dropped = normalized(counts)
    return np.asarray(np.sqrt(kept * dropped).sum(axis=1))


def _agreement(cuts: Mask, areas: Array) -> Array:
    """Return each cut's mean IoU with all the cuts."""
    shared = (cuts * areas) @ cuts.T
    own = shared.diagonal()
    return np.asarray((shared / (own[:, None] + own - shared + 1e-9)).mean(axis=1))


def _gaps(insets: Floats, cuts: Mask) -> Array:
    """Return the (cuts, 4) distance from each cut to each side of the box."""
    return np.asarray(np.where(cuts[:, None], insets, 0.6).min(axis=2))
