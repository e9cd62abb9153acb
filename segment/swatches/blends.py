"""Labelling the pixels along the edges of artwork, by linear unmixing.

A blend of two inks may be nearest to a third, which would trace as a sliver. So a pixel near a
border is unmixed into two of the inks around it, and takes the one that covers more of it.
"""

import numpy as np

from segment.arrays import Array, Mask
from segment.jit.compiler import inline, kernel
from segment.jit.lanes import first_lane
from segment.jit.parts import claim, run_parts
from segment.swatches.sample import Color, Picture, color_at, dot, is_thick, minus, most_unlike

_RADIUS = 3  # In pixels: how far to look for the inks of a blend
_MARGIN = 0.15  # Of the contrast: an ink that is not around must fit better by this much.
_RINGING = 0.08  # Of the contrast: how far a pixel beside an edge may be from its ink
_FAR_INK = 0.15  # The cost of a pixel's distance from its ink, against that of a blend's misfit
_PIXELS_PER_PART = 1 << 12


def unmix_edges(
    picture: Picture, nearest: Array, inks: Array, tolerance: float, threads: int
) -> Array:
    """Return the (H, W) labels, given those of each pixel's `nearest` of up to 62 (k, 3) inks.

    Labels count from 1, and 0 is excluded. Within `tolerance`, two colours are the same.
    """
    is_near_border = _near_borders(nearest)
    places = np.flatnonzero(is_near_border)
    table = np.vstack([np.zeros(3), inks]).astype(np.int64)
    solid, labels = nearest.copy(), nearest.copy()
    n_parts = -(-len(places) // _PIXELS_PER_PART)
    run_parts(_clear_edges, n_parts, threads, picture, places, table, tolerance**2, solid)
    run_parts(_unmix, n_parts, threads, picture, places, table, nearest, solid, labels)
    return labels


def _near_borders(labels: Array) -> Mask:
    """Return where another label lies one or two pixels away, along a row or a column."""
    is_near = np.zeros(labels.shape, bool)
    for lines, marks in (labels, is_near), (labels.T, is_near.T):
        for step in 1, 2:
            differs = lines[step:] != lines[:-step]
            marks[step:] |= differs
            marks[:-step] |= differs
    return is_near


@inline
def _ink(inks: Array, label: int) -> Color:
    return inks[label, 0], inks[label, 1], inks[label, 2]


@kernel
def _clear_edges(
    queue: Array, picture: Picture, places: Array, inks: Array, limit: float, solid: Array
) -> None:
    """Set `solid` to 0 at each of `places` that is in no square of 2×2 pixels of its own ink."""
    for part in claim(queue):
        for place in places[part * _PIXELS_PER_PART : (part + 1) * _PIXELS_PER_PART]:
            y, x = divmod(place, solid.shape[1])
            color = color_at(picture, y, x)
            offset = minus(color, _ink(inks, solid[y, x]))
            most = max(limit, _RINGING**2 * most_unlike(picture, y, x, color, 2, 2)[0])
            if dot(offset, offset) > most or not is_thick(picture, y, x, most):
                solid[y, x] = 0


@kernel
def _unmix(
    queue: Array,
    picture: Picture,
    places: Array,
    inks: Array,
    nearest: Array,
    solid: Array,
    labels: Array,
) -> None:
    for part in claim(queue):
        for place in places[part * _PIXELS_PER_PART : (part + 1) * _PIXELS_PER_PART]:
            y, x = divmod(place, solid.shape[1])
            if solid[y, x] or not nearest[y, x]:
                continue
            color, own = color_at(picture, y, x), 1 << int(nearest[y, x])
            around = _solid_inks(solid, y, x)
            # A thin stroke is nowhere solid, but it is one of the two extremes of the window.
            _, v, u = most_unlike(picture, y, x, color, _RADIUS - 1, 1)
            one = color_at(picture, v, u)
            contrast, far_y, far_x = most_unlike(picture, y, x, one, _RADIUS - 1, 1)
            other = color_at(picture, far_y, far_x)
            around |= 1 << (int(solid[v, u]) or _stroke_ink(one, other, inks))
            around |= 1 << (int(solid[far_y, far_x]) or _stroke_ink(other, one, inks))
            error, label = _best_blend(color, inks, around)
            if not around & own:
                own_error, own_label = _best_blend(color, inks, around | own)
                if np.sqrt(own_error) + _MARGIN * np.sqrt(contrast) < np.sqrt(error):
                    label = own_label
            labels[y, x] = label


@inline
def _solid_inks(solid: Array, y: int, x: int) -> int:
    """Return a bit for the label of each ink that is solid somewhere in a window."""
    found = 0
    for v in range(max(y - _RADIUS, 0), min(y + _RADIUS + 1, solid.shape[0])):
        for u in range(max(x - _RADIUS, 0), min(x + _RADIUS + 1, solid.shape[1])):
            found |= 1 << int(solid[v, u])
    return found & ~1


@inline
def _unmixed(color: Color, first: Color, second: Color) -> tuple[float, float]:
    """Return the squared error of the best mixture of two colours, and the second's share in it."""
    offset, span = minus(color, first), minus(second, first)
    along, length = dot(offset, span), dot(span, span)
    share = min(max(along / max(length, 1), 0.0), 1.0)
    return max(dot(offset, offset) - share * (2 * along - share * length), 0.0), share


@inline
def _stroke_ink(color: Color, ground: Color, inks: Array) -> int:
    """Return the label of the ink that best explains `color`, as a stroke of it on the `ground`."""
    least, best = np.inf, 0
    for label in range(1, len(inks)):
        missing = minus(_ink(inks, label), color)
        cost = _unmixed(color, ground, _ink(inks, label))[0] + _FAR_INK**2 * dot(missing, missing)
        if cost < least:
            least, best = cost, label
    return best


@inline
def _best_blend(color: Color, inks: Array, allowed: int) -> tuple[float, int]:
    """Return the cost of the best mixture of two `allowed` inks, and its main one."""
    least, best = np.inf, 0
    while allowed:
        first, others = first_lane(allowed), allowed
        while others:
            second = first_lane(others)
            error, share = _unmixed(color, _ink(inks, first), _ink(inks, second))
            main = second if share > 0.5 else first
            missing = minus(_ink(inks, main), color)
            cost = error + _FAR_INK**2 * dot(missing, missing)  # It decides among inks in line.
            if cost < least:
                least, best = cost, main
            others &= others - 1
        allowed &= allowed - 1
    return least, best
