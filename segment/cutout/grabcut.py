"""Which superpixels are the object: several graph cuts, which vote by their merit.

Each cut alternates, as GrabCut does (Rother and others, 2004), between learning how the two sides
look and parting them at the least cost. No one setting suits every photo, so each has its own.
"""

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import as_shares, log_odds
from segment.cutout.graph import distances
from segment.cutout.mincut import min_cut
from segment.cutout.priors import Evidence
from segment.cutout.scene import Scene
from segment.cutout.weights import (
    BOXED,
    MARKED,
    SPREAD,
    UNAIDED,
    Contrast,
    Fitting,
    Merit,
    Prior,
    Weights,
)

N_CUTS, N_ROUNDS = 12, 3
_SLACK = 0.08  # The share of a box that may lie between its side and the object
_MEMORY = 0.1  # The share of the first guess that stays in later ones
_SPECK = 0.1  # Of the median cut


def votes_for(scene: Scene, evidence: Evidence, consensus: float = 0) -> Floats:
    """For each superpixel, the share of the votes that keep it.

    `consensus` is the extra merit of a cut that all the others agree with. With it, specks
    have no vote.
    """
    is_boxed, is_marked = evidence.insets is not None, evidence.is_kept.any()
    weights = BOXED if is_boxed else MARKED if is_marked else UNAIDED
    cuts = cuts_for(scene, evidence, settings_around(weights, np.random.default_rng(0)))
    merits = merits_of(scene, evidence, cuts) @ weights.merit
    merits += consensus * _agreement(cuts, scene.nodes.areas)
    areas = cuts @ scene.nodes.areas
    merits[areas <= (_SPECK * np.median(areas) if consensus else 0)] = merits.min() - 100
    return np.asarray(as_shares(np.exp(merits - merits.max())) @ cuts)


def settings_around(weights: Weights, rng: np.random.Generator) -> Floats:
    """A row for each cut, in pairs that lie on opposite sides of `weights`."""
    spread = np.concatenate(SPREAD)
    shifts = spread * rng.normal(size=(N_CUTS // 2, len(spread)))
    return np.asarray(np.concatenate(weights[:3]) + np.vstack([shifts, -shifts]))


def cuts_for(scene: Scene, evidence: Evidence, settings: Floats) -> Mask:
    """For each row of `settings`, whether each superpixel is kept."""
    nodes, borders = scene.nodes, scene.borders
    ends = np.cumsum([len(Prior._fields), len(Contrast._fields)])
    prior_weights, cost_weights, others = np.split(settings, ends, axis=1)
    fitting = Fitting(*others.T[..., None])
    priors = prior_weights @ evidence.measures.T
    costs = borders.lengths * np.exp(cost_weights @ borders.contrasts.T).clip(0, 100)
    forced = np.select([evidence.is_kept, evidence.is_dropped], [np.inf, -np.inf])

    guess = first_guess = (1 + np.tanh((fitting.start + 1.5 * priors + forced) / 2)) / 2
    for _ in range(N_ROUNDS):
        sides = np.stack([guess, 1 - guess]).astype(np.float32) * nodes.areas
        colors = log_odds(*sides @ nodes.smooth_colors) @ nodes.colors.T
        textures = log_odds(*sides @ nodes.textures) @ nodes.textures.T
        gains = (priors + fitting.color * colors + fitting.texture * textures) * nodes.areas
        pairs = zip(gains + forced, costs, strict=True)
        cuts = np.array([min_cut(scene.network, *pair) for pair in pairs])
        guess = (1 - _MEMORY) * cuts + _MEMORY * first_guess
        if evidence.insets is not None:
            gaps = _gaps(evidence.insets, cuts)[..., None]
            pulls = (gaps - _SLACK).clip(0, 0.3) * (evidence.insets < gaps + 0.05)
            priors = priors + fitting.reach * pulls.sum(axis=1)
    return np.array([_main_parts(scene, evidence, cut) for cut in cuts])


def merits_of(scene: Scene, evidence: Evidence, cuts: Mask) -> Floats:
    """For each cut, the fields of `Merit`."""
    nodes, (a, b), odds = scene.nodes, scene.borders.ends, evidence.outline_odds
    borders = (cuts[:, a] != cuts[:, b]) * scene.borders.lengths
    lengths, areas = borders.sum(axis=1) + 0.1, cuts @ nodes.areas + 1
    kept, dropped = as_shares((np.stack([cuts, ~cuts]) * nodes.areas) @ nodes.smooth_colors)
    gaps = np.zeros((len(cuts), 1)) if evidence.insets is None else _gaps(evidence.insets, cuts)
    merits = Merit(
        outline=borders @ (odds / (1 + odds)) / lengths,
        length=np.log(lengths),
        area=np.log(areas),
        overlap=np.sqrt(kept * dropped).sum(axis=1),
        shortfall=(gaps - _SLACK).clip(0).sum(axis=1),
        cost=np.log(borders @ odds**-0.5 / areas + 0.1),
    )
    return np.column_stack(merits)


def joined_to(scene: Scene, cut: Mask, seeds: Mask) -> Mask:
    """The parts of a cut that hold a seed."""
    a, b = scene.borders.ends
    steps = np.where(cut[a] & cut[b], 0, np.inf)
    return np.asarray(distances(scene.network, steps, seeds & cut) == 0)


def _agreement(cuts: Mask, areas: Array) -> Array:
    """For each cut, its mean IoU with all of them."""
    shared = (cuts * areas) @ cuts.T
    own = shared.diagonal()
    return np.asarray((shared / (own[:, None] + own - shared + 1e-9)).mean(axis=1))


def _gaps(insets: Floats, cuts: Mask) -> Array:
    """For each cut, how far it stays from each side of the box."""
    return np.asarray(np.where(cuts[:, None], insets, 0.6).min(axis=2))


def _main_parts(scene: Scene, evidence: Evidence, cut: Mask) -> Mask:
    """With no box, only what hangs together with a keep is wanted."""
    if evidence.insets is not None or not evidence.is_kept.any():
        return cut
    return joined_to(scene, cut, evidence.is_kept)
