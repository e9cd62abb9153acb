"""What the hints say about each superpixel, before the object's colours are known."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import log_odds
from segment.cutout.graph import diffused, distances
from segment.cutout.hints import DROP, KEEP, Box
from segment.cutout.scene import Scene
from segment.cutout.weights import OUTLINE, Contrast, Prior

_SURE, _LIKELY = 100.0, 0.2  # How firmly a hint holds a random walk, and how firmly the frame does
_AT_FRAME = 4  # In cells
_FARTHEST = 3.0  # In outlines crossed


class Evidence(NamedTuple):
    is_kept: Mask
    is_dropped: Mask
    measures: Floats  # (superpixels, the fields of `Prior`)
    insets: Floats | None  # (4, superpixels): from each side of the box, as a share of the box
    outline_odds: Floats  # For each border


def evidence_of(scene: Scene, sides: Array, box: Box | None) -> Evidence:
    """`sides` is KEEP, DROP or 0 for each cell."""
    nodes = scene.nodes
    corners = np.divide((box or scene.crop).relative_to(scene.crop), scene.step)
    shares = (nodes.places - corners[:2]) / (corners[2:] - corners[:2])
    insets = np.vstack([shares.T, 1 - shares.T])
    is_kept, is_dropped = _hinted(scene, sides, corners, insets)
    # Objects often stand on the bottom of the frame, and seldom touch its other sides.
    is_framing = nodes.on_frame[:, :3].any(axis=1) & ~is_kept
    is_outside = is_dropped | is_framing
    odds = np.exp(scene.borders.contrasts @ OUTLINE)
    barriers = (odds / (1 + odds)) ** 1.5

    def crossed(sources: Mask) -> Floats:
        outlines = distances(scene.network, barriers, sources).clip(0, _FARTHEST)
        return np.asarray(np.log((outlines + 0.02) / 0.1))

    def region_shares(chosen: Mask) -> list[Floats]:
        return [
            np.bincount(ids, chosen * nodes.areas)[ids] / np.bincount(ids, nodes.areas)[ids]
            for ids in nodes.regions
        ]

    # A box that is drawn down to the frame says that the object goes on below it.
    is_cut_off = box is not None and scene.crop.bottom - box.bottom <= _AT_FRAME * scene.step
    inset = insets[: 3 if is_cut_off else 4].min(axis=0).clip(0)
    nothing = np.zeros(len(is_kept))
    inner = (~is_dropped * nodes.areas * inset * (1 - inset)).astype(np.float32)
    amounts = np.stack([inner, is_kept * nodes.areas, is_outside * nodes.areas])
    inner_colors, kept_colors, outer_colors = amounts @ nodes.smooth_colors
    n_kept = np.count_nonzero(is_kept)
    walk = _walked(scene, odds, is_kept, is_dropped, is_framing, inner)
    if box and n_kept:
        # Few walks end at a single point, which must not unsay what the box says about the rest.
        no_keeps = np.zeros_like(is_kept)
        walk = (walk + _walked(scene, odds, no_keeps, is_dropped, is_framing, inner)) / 2
    measures = Prior(
        base=nothing + 1,
        enclosed=(crossed(is_outside) + crossed(is_outside | nodes.on_frame[:, 3])) / 2,
        from_drops=crossed(is_dropped) if is_dropped.any() else nothing,
        from_keeps=crossed(is_kept) if n_kept else nothing,
        walk=walk,
        inset=np.log((2 * inset + 0.05) / 0.35),
        low=nothing if is_cut_off else (2 * insets[1] - 1).clip(-1, 1),
        busyness=nodes.busyness,
        dropped_region=np.sqrt(region_shares(is_outside)).mean(axis=0) - 0.3,
        kept_region=np.greater(region_shares(is_kept), 0).mean(axis=0) - 0.5 * bool(n_kept),
        unlike_outside=nodes.colors @ log_odds(inner_colors, outer_colors),
        few_keeps=nothing + n_kept**-0.5 if n_kept else nothing,
        like_keeps=nodes.colors @ log_odds(kept_colors, outer_colors) if n_kept else nothing,
        nearer_keeps=_nearer(scene, is_kept, is_outside) if n_kept else nothing,
        off_center=(2 * insets[0] - 1).clip(-1, 1) ** 2 - 0.3,
    )
    return Evidence(is_kept, is_dropped, np.column_stack(measures), insets if box else None, odds)


def _hinted(scene: Scene, sides: Array, corners: Floats, insets: Floats) -> tuple[Mask, Mask]:
    """A superpixel follows most of its marks. With none, it goes if it is mostly out of bounds."""
    left, top, right, bottom = np.append(np.floor(corners[:2]), np.ceil(corners[2:])).astype(int)
    sides, owners = (plane[top:bottom, left:right] for plane in (sides, scene.owners))
    n_nodes = insets.shape[1]
    n_keeps, n_drops = (np.bincount(owners[sides == side], None, n_nodes) for side in (KEEP, DROP))
    is_outside = insets.min(axis=0) < 0
    if scene.included is not None:
        # Excluded cells are in `sides` as drops, which must not outvote a superpixel's others.
        n_excluded = np.bincount(scene.owners[~scene.included], None, n_nodes)
        is_outside |= 2 * n_excluded > np.bincount(scene.owners.ravel())
        n_drops -= np.bincount(owners[~scene.included[top:bottom, left:right]], None, n_nodes)
    is_kept = n_keeps > n_drops
    return is_kept, (is_outside | (n_drops > n_keeps)) & ~is_kept


def _nearer(scene: Scene, near: Mask, far: Mask) -> Floats:
    contrast = Contrast(*scene.borders.contrasts.T)
    steps = np.exp(contrast.lightness) + np.exp(contrast.hue)
    short, long = (distances(scene.network, steps, ends).clip(0, 200) + 2 for ends in (near, far))
    return np.asarray(np.log(long / short))


def _walked(
    scene: Scene, odds: Floats, is_kept: Mask, is_dropped: Mask, is_framing: Mask, inner: Array
) -> Floats:
    """Random walks that seldom cross an outline, as in Grady (2006)."""
    conductances = scene.borders.lengths * np.minimum(0.05 / odds, 5) ** 1.5
    leaks = _SURE * (is_kept | is_dropped) + _LIKELY * is_framing + 1e-6
    if is_kept.any():
        chances = diffused(scene.borders.ends, conductances, leaks, _SURE * is_kept)
        return np.log((chances + 0.002) / (1.002 - chances))
    times = diffused(scene.borders.ends, conductances, leaks, scene.nodes.areas)
    return np.log(times / np.average(times, weights=inner + 1e-9) + 0.03) + 1
