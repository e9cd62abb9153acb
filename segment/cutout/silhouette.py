"""The silhouette of whatever stands on a plain backdrop, by one minimum cut of the cells.

Light changes a backdrop's brightness gradually and leaves its hue, while an object has another
colour or a sharp edge. So a cell counts for the object if no light explains its colour, and against
it if it matches the backdrop. Greys in between, which may be a shadow or a pale object, follow the
edges: as in Howe's Laplacian energy (2011), the outline is free along a sharp edge, and that edge
votes for its side that is less like the backdrop. A grey also counts for the object if edges
surround it, where a shadow fades into the backdrop on some side.
"""

import numpy as np

from segment.arrays import Array, Mask
from segment.colors.notation import LUMA
from segment.cutout.backdrop import Backdrop, plain_backdrop
from segment.cutout.cells import component_ids, cut_grid
from segment.filters.blur import binomial_blur
from segment.filters.morphology import dilation
from segment.measure.components import ConnectedComponents

# A cell's gains, in units of the cost of one cell's length of outline where there is no edge
_COLORED, _BARE = 0.5, -0.1
_SHADED = np.array([-0.03, -0.01, 0, 0.01, 0.02], np.float32)  # By how many sides have an edge
_LINED = np.array([-np.inf, 0.015, 0.04, 0.04, 0.04], np.float32)  # Or an outline's inner side
_VOTE, _INNER_VOTE = 0.2, 0.05  # Of an edge beside the bare backdrop, and of any other
_LEAST_COST = 0.03

_LIGHT = 0.3, 1.3  # How far light may scale the backdrop's colour
_TINT = 0.12  # The share of a shadow's depth by which its hue may differ
_SOFTNESS = 0.3  # A blur takes less than this share off the slope of a shadow.
_LEAST_DIFFERENCE, _LEAST_SLOPE = 2.0, 0.5  # Noise floors, in levels and in levels a cell
# JPEG and lenses spread a share of each contrast over some cells: (share, cells)
_HALO, _RINGING, _BLEEDING = (0.05, 4), (0.15, 10), (0.15, 12)  # Of differences, slopes and hues
_NEAR = 4  # In cells
_SPECK = 20  # An edge or an island of fewer cells is noise.
_LEAST_BARE = 0.1  # The share of a hole that has to show the backdrop itself
_LIT = 0.3  # In a shaded hole, that is where the shadow has this share of its mean depth.
_LEAST_PART = 0.02  # Of the largest; smaller ones are dust.
_MOST_FRAME = 0.25  # The share of the frame that objects may cover


def silhouette(cells: Array) -> Mask | None:
    """Return the (h, w) mask of the objects in (h, w, 3) uint8 `cells`.

    Return None if the backdrop is not plain, or if nothing stands on it.
    """
    if (backdrop := plain_backdrop(cells)) is None:
        return None
    photo = binomial_blur(np.moveaxis(cells, 2, 0).astype(np.float32, order="C"), 1)
    photo, behind = _weighted(photo), _weighted(backdrop.colors)
    difference, sharp = _length(photo - behind), _sharp_edges(photo - behind, backdrop)
    noise = _noise(difference, backdrop, _LEAST_DIFFERENCE)
    gains = _gains(photo, behind, difference, sharp, noise)
    is_kept = cut_grid(gains, _costs(photo, sharp, 0), _costs(photo, sharp, 1))
    is_kept = _without_dust(_with_false_holes_filled(is_kept, difference, noise))
    return is_kept if is_kept.any() and _stands_free(is_kept) else None


def object_ids(is_kept: Mask) -> Array:
    """Return the (h, w) number of the object at or by each cell. Small gaps do not part one."""
    return component_ids(_grown(is_kept, _NEAR))


def _gains(photo: Array, behind: Array, difference: Array, sharp: Array, noise: float) -> Array:
    """Return what is gained by keeping each of the (h, w) cells, infinite where it is sure."""
    is_bare, unexplained = difference <= noise, _unexplained(photo, behind)
    is_fringe = difference < _spread(difference, 0.5, 1)  # On an edge, and less than half covered
    is_colored = ~is_fringe & (unexplained > noise + _spread(unexplained, *_BLEEDING))
    is_colored &= unexplained > _spread(unexplained, 0.5, 2)

    # An edge's inner side is the one that is less like the backdrop.
    is_inner = difference > np.maximum(binomial_blur(difference[None], 1, 2)[0], noise)
    is_by_bare, is_edge = _grown(is_bare, _NEAR + 1), _grown(sharp > 0.5, 1)
    votes = dilation(sharp, 1) * np.where(is_by_bare, _VOTE, _INNER_VOTE).astype(np.float32)
    shaded = _SHADED[_sides_meeting(sharp > 0.5, is_bare)]
    shaded[(photo - behind).mean(axis=0) > noise] = _SHADED[-1]  # No shadow is brighter.
    is_halo = difference <= noise + _spread(difference, *_HALO)
    gains = np.select(
        [is_colored, is_inner, is_fringe | is_bare, is_halo],
        [np.float32(_COLORED), shaded + votes, _BARE - votes, _SHADED[1]],
        shaded,
    )
    # A white object's shading may pass through the backdrop's own colour.
    is_lining = is_edge & is_inner & is_by_bare & (difference > _spread(difference, 0.5, 12))
    lined = _LINED[_sides_meeting(is_lining, is_edge)]
    np.maximum(gains, lined, out=gains, where=~is_edge)
    gains[[0, -1]] -= 1  # An outline along the frame has its cost too.
    gains[:, [0, -1]] -= 1
    gains[~_grown(~is_colored, 2)] = np.inf
    gains[~_bounding_box(gains > _INNER_VOTE)] = -np.inf
    return gains


def _spread(values: Array, share: float, radius: int) -> Array:
    """Return a share of the largest of the (h, w) `values` around each cell."""
    return share * dilation(values, radius)


def _grown(mask: Mask, radius: int) -> Mask:
    return dilation(mask.astype(np.float32), radius) > 0


def _weighted(planes: Array) -> Array:
    """Return (3, h, w) colours with their chroma halved, since that is where JPEG errs."""
    return np.asarray(planes + np.tensordot(LUMA.astype(np.float32), planes, 1)) / 2


def _length(vectors: Array) -> Array:
    """Return the (h, w) root mean square of (3, h, w) `vectors`, so a grey's is in levels."""
    return np.asarray(np.sqrt(np.einsum("chw,chw->hw", vectors, vectors) / 3))


def _noise(values: Array, backdrop: Backdrop, least: float) -> float:
    """Return a bound on what (h, w) `values` reach on the bare backdrop."""
    return max(1.5 * float(np.quantile(values[backdrop.is_seen][::7], 0.95)), least)


def _unexplained(photo: Array, backdrop: Array) -> Array:
    """Return how far each of (3, h, w) colours is from the backdrop's under any other light."""
    light = ((photo * backdrop).sum(axis=0) / ((backdrop**2).sum(axis=0) + 1)).clip(*_LIGHT)
    return np.asarray(
        _length(photo - light * backdrop) - _TINT * abs(1 - light) * _length(backdrop)
    )


def _sharp_edges(offsets: Array, backdrop: Backdrop) -> Array:
    """Return (h, w) values from 0 to 1: how surely each cell is on an edge that is in focus."""
    blurred = binomial_blur(offsets, 1, 2, 3)
    fine, coarse = (
        np.hypot(*map(_length, np.gradient(planes, axis=(1, 2))))
        for planes in (offsets - blurred, blurred)
    )
    excess = (fine - _SOFTNESS * coarse) * (fine > _spread(fine, 1 / 3, 3))  # No side lobes
    noise = _noise(excess, backdrop, _LEAST_SLOPE) + _spread(fine, *_RINGING)
    sharp = (2 * excess / noise - 1).clip(0, 1)
    ids = component_ids(sharp > 0)
    return np.asarray(sharp * (np.bincount(ids.ravel(), sharp.ravel()) >= _SPECK)[ids])


def _sides_meeting(is_target: Mask, is_stop: Mask) -> Array:
    """Return in how many of the four directions each (h, w) cell meets a target before a stop."""
    count = np.zeros(is_target.shape, np.uint8)
    for turns in range(4):
        target, is_free = (np.rot90(mask, turns).copy() for mask in (is_target, ~is_stop))
        for row in range(1, len(target)):
            target[row] |= target[row - 1] & is_free[row]
        count += np.rot90(target, -turns)
    return count


def _costs(photo: Array, sharp: Array, axis: int) -> Array:
    """Return the cost of parting each cell from the next, which is least at an edge's steepest."""
    steps = _length(np.diff(photo, axis=axis + 1))
    is_sharp = np.maximum(np.delete(sharp, 0, axis), np.delete(sharp, -1, axis))
    return np.asarray(
        _LEAST_COST + 1 - is_sharp * (steps / (_spread(steps, 0.85, 1) + 1e-3)).clip(0, 1)
    )


def _bounding_box(mask: Mask) -> Mask:
    """Return the bounding box of an (h, w) mask, as a mask."""
    rows, columns = (
        (np.cumsum(line) > 0) & (np.cumsum(line[::-1]) > 0)[::-1]
        for line in (mask.sum(axis=1), mask.sum(axis=0))
    )
    return np.outer(rows, columns)


def _with_false_holes_filled(is_kept: Mask, difference: Array, noise: float) -> Mask:
    """Return the mask with only its real holes.

    Those show some bare backdrop. They have a steep rim, unlike a highlight, and nothing floats in
    them, as print does on a label.
    """
    components = ConnectedComponents(np.pad(is_kept, 1))  # Component 0 is the outside.
    count = len(components.sizes)
    ids = components.paint(np.arange(count, dtype=np.int32))[1:-1, 1:-1]

    def counts(mask: Mask) -> Array:
        return np.bincount(ids[mask], minlength=count)

    is_rim = _grown(is_kept, 1) & ~is_kept
    depths = np.bincount(ids.ravel(), difference.ravel(), count) / components.sizes
    is_filled = counts(difference <= noise + _LIT * depths[ids]) < _LEAST_BARE * components.sizes
    is_filled |= (
        counts(is_rim & (dilation(difference, 3) > _spread(difference, 0.5, 12)))
        < counts(is_rim) / 2
    )
    everything = np.ones(count, bool)
    pairs = np.sort(components.adjacent_pairs(everything, everything))
    around = np.arange(count)  # In raster order, a component comes after the one around it.
    np.minimum.at(around, pairs[:, 1], pairs[:, 0])
    is_island = (components.labels > 0) & (counts(difference > difference.max() / 4) > _SPECK)
    is_label = np.bincount(around[is_island], minlength=count) > 0
    is_label[0] = False
    is_filled |= is_label | is_label[around[around]]  # With the insides of its letters
    is_filled[0] = False
    return np.asarray(is_kept | is_filled[ids])


def _without_dust(is_kept: Mask) -> Mask:
    """Return the mask without the small parts that lie apart from the rest."""
    ids = object_ids(is_kept)
    sizes = np.bincount(ids[is_kept], minlength=int(ids.max()) + 1)
    return np.asarray(is_kept & (sizes > _LEAST_PART * sizes.max())[ids])


def _stands_free(is_kept: Mask) -> bool:
    """Return whether the mask mostly keeps off the frame, unlike the ground or a horizon."""
    frame = np.hstack([is_kept[0], is_kept[-1], is_kept[:, 0], is_kept[:, -1]])
    is_across = is_kept[:, 0].any() and is_kept[:, -1].any()
    has_corner = is_kept[[0, 0, -1, -1], [0, -1, 0, -1]].any()
    return bool(frame.mean() < _MOST_FRAME and not is_across and not has_corner)
