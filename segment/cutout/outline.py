"""From superpixels to cells: one more graph cut, in a band along the border."""

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.cutout.colors import lab_of, log_odds
from segment.cutout.graph import network_of, with_neighbors
from segment.cutout.hints import DROP, KEEP
from segment.cutout.mincut import min_cut
from segment.cutout.scene import Scene
from segment.filters.blur import binomial_blur
from segment.measure.components import ConnectedComponents

_REACHES = 1, 2, 4, 7  # Of the blur whose ramp is the band
_SETTLED = 0.05  # A cell's blurred vote is within this of 0 or 1 outside the band.
_VOTE, _NEAR_COLOR, _ANY_COLOR = 0.6, 0.8, 0.6  # What each counts for in a cell's gain
_SMOOTHNESS, _LEAST_COST = 4.0, 0.1
_LEAST_PART = 0.02  # Of the largest; smaller ones go, unless they hold a keep.
_SMALL_HOLE = 0.005  # Of the object
_SEEN_THROUGH = -1.0  # The log-odds below which a hole's colours are the background's


def outlined(scene: Scene, votes: Floats, sides: Array) -> Mask:
    """Whether each cell is kept. `sides` is KEEP, DROP or 0 for each."""
    shares = votes.astype(np.float32)[scene.owners]
    np.putmask(shares, sides > 0, sides == KEEP)
    is_kept = shares > 0.5
    ramp = binomial_blur(is_kept[None].astype(np.float32), *_REACHES)[0]
    is_open = (np.abs(ramp - is_kept) > _SETTLED) & (sides == 0)
    if is_open.any():
        # Hinted and settled cells next to the band join it, with their side fixed.
        band = np.flatnonzero(_grown(is_open))
        lab = lab_of(scene.cells.reshape(-1, 3).take(band, axis=0))
        odds = _color_odds(scene, votes)[scene.owners.ravel()[band], scene.words.nearest(lab)]
        gains = _VOTE * (ramp.ravel()[band] + shares.ravel()[band] - 1) + odds
        gains = np.where(is_open.ravel()[band], gains, (is_kept.ravel()[band] - 0.5) * np.inf)
        ends, gaps = _neighbors(band, is_kept.shape)
        network, costs = network_of(ends, len(band)), _costs(lab, ends, gaps)
        is_kept.ravel()[band] = min_cut(network, gains, costs)
    return _without_highlights(scene, _without_specks(is_kept, sides == KEEP), sides == DROP)


def _grown(mask: Mask) -> Mask:
    grown = mask.copy()
    for target, source in (grown, mask), (grown.T, mask.T):
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return grown


def _color_odds(scene: Scene, votes: Floats) -> Array:
    """For each superpixel and word, what the word says there, by the colours near and far."""
    nodes = scene.nodes
    near, far = [], []
    for shares in votes, 1 - votes:
        counts = nodes.smooth_colors * (shares * nodes.areas).astype(np.float32)[:, None]
        near.append(with_neighbors(scene.network, with_neighbors(scene.network, counts)))
        far.append(counts.sum(axis=0))
        near[-1] += far[-1] / (far[-1].sum() + 1)  # For where this side has no superpixel near
    return _NEAR_COLOR * log_odds(*near) + _ANY_COLOR * log_odds(*far)


def _neighbors(band: Array, shape: tuple[int, ...]) -> tuple[Array, Floats]:
    """The pairs of cells that share a side or a corner, as places in `band`, and their gaps."""
    height, width = shape
    padded = band + band // width  # With a spare column, so that rows do not wrap around
    places = np.full((height + 2) * (width + 1), -1, np.int32)
    places[padded] = np.arange(len(band))
    fars = (places[padded + offset] for offset in (1, width + 1, width, width + 2))
    pairs = [(np.flatnonzero(far >= 0), far[far >= 0]) for far in fars]
    return np.hstack(pairs), np.repeat([1, 1, 2**0.5, 2**0.5], [len(near) for near, _ in pairs])


def _costs(lab: Array, ends: Array, gaps: Floats) -> Floats:
    squares = sum((channel.take(ends[0]) - channel.take(ends[1])) ** 2 for channel in lab.T)
    usual = np.mean(squares) + 1 if ends.size else 1
    return np.asarray((_LEAST_COST + _SMOOTHNESS / (1 + 4 * squares / usual)) / gaps)


def _without_specks(is_kept: Mask, is_marked: Mask) -> Mask:
    patches = ConnectedComponents(is_kept)
    sizes = patches.sizes * patches.labels
    is_wanted = sizes > _LEAST_PART * sizes.max()
    is_wanted[_patches_at(patches, np.flatnonzero(is_marked))] = True
    return patches.paint(is_wanted)


def _without_highlights(scene: Scene, is_kept: Mask, is_dropped: Mask) -> Mask:
    """Fill the small holes, except those that hold a drop or show the background's colours."""
    patches = ConnectedComponents(is_kept)
    is_hole = (patches.labels == 0) & (patches.sizes < _SMALL_HOLE * np.count_nonzero(is_kept))
    cells = np.flatnonzero(patches.paint(is_hole))
    if not cells.size:
        return is_kept
    holes = _patches_at(patches, cells)
    is_hole[holes[is_dropped.ravel()[cells]]] = False
    is_inside = is_kept | patches.paint(is_hole)
    owners, colors = scene.owners[::2, ::2], scene.nodes.smooth_colors
    inner, outer = (
        np.bincount(owners[side[::2, ::2]], minlength=len(colors)).astype(np.float32) @ colors
        for side in (is_inside, ~is_inside)
    )
    words = scene.words.nearest(lab_of(scene.cells.reshape(-1, 3)[cells]))
    odds = np.bincount(holes, log_odds(inner, outer)[words], len(is_hole)) / patches.sizes
    return is_kept | patches.paint(is_hole & (odds > _SEEN_THROUGH))


def _patches_at(patches: ConnectedComponents, cells: Array) -> Array:
    runs = np.searchsorted(patches.runs.starts, cells, side="right") - 1
    return np.asarray(patches.runs.components[runs])
