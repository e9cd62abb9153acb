"""The features of each superpixel that follow from the hints, before any colour model is fitted.

They include geodesic distances (Bai and Sapiro, 2007), the random walker (Grady, 2006), and the
prior that the image's frame is background (Wei and others, 2012). To add a feature, give it a field
in `UnaryFeatures` and a value in `priors_of`, and refit.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import log_odds
from segment.cutout.graph import shortest_distances, solve_laplacian
from segment.cutout.hints import DROP, KEEP, Box
from segment.cutout.superpixels import SuperpixelGraph
from segment.cutout.weights import BoundaryFeatures, FittedWeights, UnaryFeatures, columns

_SURE, _LIKELY = 100.0, 0.2  # The rates at which a hint and the image's frame absorb a walk
_AT_FRAME = 4  # In cells
_FARTHEST = 3.0  # In outlines geodesic


class Priors(NamedTuple):
    """The hard constraints and the unary features of the superpixels."""

    is_kept: Mask
    is_dropped: Mask
    features: Floats  # (superpixels, the fields of `UnaryFeatures`)
    insets: Floats | None  # (4, superpixels): from each side of the box, as a share of the box
    outline_odds: Floats  # For each edge, that it is part of an outline
    inertia: Floats | float = 0.0  # Log-odds for the cut that is being corrected


def priors_of(
    rag: SuperpixelGraph, sides: Array, box: Box | None, weights: FittedWeights
) -> Priors:
    """Return the priors for a box and the (h, w) `sides`, which are KEEP, DROP or 0."""
    nodes = rag.nodes
    corners = np.divide((box or rag.crop).relative_to(rag.crop), rag.step)
    shares = (nodes.places - corners[:2]) / (corners[2:] - corners[:2])
    insets = np.vstack([shares.T, 1 - shares.T])
    is_kept, is_dropped = _seed_nodes(rag, sides, corners, insets)
    # Objects often stand on the bottom of the frame, and seldom touch its other sides.
    is_framing = nodes.on_frame[:, :3].any(axis=1) & ~is_kept
    is_outside = is_dropped | is_framing
    odds = np.exp(rag.edges.features @ weights.outline)
    barriers = (odds / (1 + odds)) ** 1.5

    def geodesic(sources: Mask) -> Floats:
        outlines = shortest_distances(rag.arcs, barriers, sources).clip(0, _FARTHEST)
        return np.asarray(np.log((outlines + 0.02) / 0.1))

    def region_fractions(chosen: Mask) -> list[Floats]:
        return [
            np.bincount(ids, chosen * nodes.areas)[ids] / np.bincount(ids, nodes.areas)[ids]
            for ids in nodes.regions
        ]

    # A box that is drawn down to the frame says that the object goes on below it.
    is_cut_off = box is not None and rag.crop.bottom - box.bottom <= _AT_FRAME * rag.step
    inset = insets[: 3 if is_cut_off else 4].min(axis=0).clip(0)
    zeros = np.zeros(len(is_kept))
    inner = (~is_dropped * nodes.areas * inset * (1 - inset)).astype(np.float32)
    amounts = np.stack([inner, is_kept * nodes.areas, is_outside * nodes.areas])
    inner_colors, kept_colors, outer_colors = amounts @ nodes.smooth_colors
    n_kept = np.count_nonzero(is_kept)
    walk = _random_walk(rag, odds, is_kept, is_dropped, is_framing, inner)
    if box and n_kept:
        # Few walks end at a single point, which must not unsay what the box says about the rest.
        no_keeps = np.zeros_like(is_kept)
        walk = (walk + _random_walk(rag, odds, no_keeps, is_dropped, is_framing, inner)) / 2
    features = UnaryFeatures(
        base=zeros + 1,
        enclosed=(geodesic(is_outside) + geodesic(is_outside | nodes.on_frame[:, 3])) / 2,
        from_drops=geodesic(is_dropped) if is_dropped.any() else zeros,
        from_keeps=geodesic(is_kept) if n_kept else zeros,
        walk=walk,
        inset=np.log((2 * inset + 0.05) / 0.35),
        low=zeros if is_cut_off else (2 * insets[1] - 1).clip(-1, 1),
        gradient=nodes.gradient,
        dropped_region=np.sqrt(region_fractions(is_outside)).mean(axis=0) - 0.3,
        kept_region=np.greater(region_fractions(is_kept), 0).mean(axis=0) - 0.5 * bool(n_kept),
        unlike_outside=nodes.colors @ log_odds(inner_colors, outer_colors),
        few_keeps=zeros + n_kept**-0.5 if n_kept else zeros,
        like_keeps=nodes.colors @ log_odds(kept_colors, outer_colors) if n_kept else zeros,
        nearer_keeps=_geodesic_ratio(rag, is_kept, is_outside) if n_kept else zeros,
        off_center=(2 * insets[0] - 1).clip(-1, 1) ** 2 - 0.3,
    )
    if kinds := nodes.kinds:
        features = features._replace(
            objectness=kinds.descriptors @ weights.probe,
            attention=kinds.attention,
            foreign=np.log((1.05 - kinds.likeness(is_outside)) / 0.3),
            kind_inside=kinds.log_odds(inner, amounts[2]),
            kind_kept=kinds.log_odds(amounts[1], amounts[2]) if n_kept else zeros,
            akin=kinds.likeness(is_kept) - 0.4 * bool(n_kept),
        )
    return Priors(is_kept, is_dropped, columns(features), insets if box else None, odds)


def _seed_nodes(
    rag: SuperpixelGraph, sides: Array, corners: Floats, insets: Floats
) -> tuple[Mask, Mask]:
    """Return the (n,) masks of the superpixels that must be kept, and that must be dropped.

    A superpixel follows the majority of its marks. With none, it is dropped if it is mostly outside
    the box or excluded.
    """
    left, top, right, bottom = np.append(np.floor(corners[:2]), np.ceil(corners[2:])).astype(int)
    sides, labels = (plane[top:bottom, left:right] for plane in (sides, rag.labels))
    n_nodes = insets.shape[1]
    n_keeps, n_drops = (np.bincount(labels[sides == side], None, n_nodes) for side in (KEEP, DROP))
    is_outside = insets.min(axis=0) < 0
    if rag.included is not None:
        # Excluded cells are in `sides` as drops, which must not outweigh a superpixel's others.
        n_excluded = np.bincount(rag.labels[~rag.included], None, n_nodes)
        is_outside |= 2 * n_excluded > np.bincount(rag.labels.ravel())
        n_drops -= np.bincount(labels[~rag.included[top:bottom, left:right]], None, n_nodes)
    is_kept = n_keeps > n_drops
    return is_kept, (is_outside | (n_drops > n_keeps)) & ~is_kept


def _geodesic_ratio(rag: SuperpixelGraph, near: Mask, far: Mask) -> Floats:
    """Return the (n,) log ratio of the geodesic colour distances to `far` and to `near`."""
    contrast = BoundaryFeatures(*rag.edges.features.T)
    steps = np.exp(contrast.lightness) + np.exp(contrast.hue)
    short, long = (
        shortest_distances(rag.arcs, steps, ends).clip(0, 200) + 2 for ends in (near, far)
    )
    return np.asarray(np.log(long / short))


def _random_walk(
    rag: SuperpixelGraph,
    odds: Floats,
    is_kept: Mask,
    is_dropped: Mask,
    is_framing: Mask,
    inner: Array,
) -> Floats:
    """Return the (n,) log-odds that a random walk from each superpixel ends at a keep.

    With no keeps, return the logarithm of how long the walk takes to be absorbed.
    """
    conductances = rag.edges.lengths * np.minimum(0.05 / odds, 5) ** 1.5
    absorption = _SURE * (is_kept | is_dropped) + _LIKELY * is_framing + 1e-6
    if is_kept.any():
        chances = solve_laplacian(rag.edges.ends, conductances, absorption, _SURE * is_kept)
        return np.log((chances + 0.002) / (1.002 - chances))
    times = solve_laplacian(rag.edges.ends, conductances, absorption, rag.nodes.areas)
    return np.log(times / np.average(times, weights=inner + 1e-9) + 0.03) + 1
