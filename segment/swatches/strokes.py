"""The inks of lines and small text, which are too thin to have an inside of one colour.

The middle of such a stroke may show only part of its ink, or through ringing too much. In a JPEG it
has lost chroma too, which is stored at half the resolution.
"""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.colors.notation import LUMA
from segment.swatches.modes import distances_to, fullest_cell
from segment.swatches.sample import Picture, windows

# How much of its ink a middle shows, if it is one pixel wide and if it is thicker
_LEAST_COVER, _LEAST_CHROMA, _MOST_COVER = (0.6, 0.88), (0.4, 0.6), 1.25
_EXACT_MISFIT = 0.05  # As a share of the contrast, in a picture with no ringing
_LEAST_SHARE = 0.02  # Of all middles, for an ink
_CELL, _USUAL_CONTRAST = 20, 200  # In levels of RGB
_LEAST_LUMA = 15  # With less contrast in luma, it does not tell how wide a stroke is.
_LEAST_GROUND = 0.6  # Of a window. With less, a third ink may lie in it.
_SPILL = 6  # In pixels: how far JPEG spreads a stroke's chroma
_MOST_STROKE_INKS, _N_MEASURED = 32, 400


class Middles(NamedTuple):
    """Pixels beside an edge that are no blends: the middles of strokes, or the rims of areas."""

    places: Array  # (n,)
    colors: Array  # (n, 3)
    grounds: Array  # (n, 3): the colour across the edge
    is_thick: Mask

    def only(self, which: Array) -> Self:
        return type(self)(*(field[which] for field in self))


def with_stroke_inks(
    areas: Floats, picture: Picture, middles: Middles, ringing: float, least: float
) -> Floats:
    """Return the (k, 3) inks of `areas`, and then any others that have `least` middles or more."""
    least, inks = max(least, _LEAST_SHARE * len(middles.places)), list(areas)
    for ink in areas:
        middles = middles.only(~_could_be(ink, middles, ringing))
    for _ in range(_MOST_STROKE_INKS):
        if len(middles.places) < least:
            break
        # Thick strokes come first, since their colours are the truest.
        is_seed = fullest_cell(middles.colors, 1 + 3 * middles.is_thick, _CELL)
        is_own = is_seed | _could_be(middles.colors[is_seed].mean(axis=0), middles, ringing)
        ink = _ink_of(middles.only(is_own), areas, picture, ringing)
        is_own |= _could_be(ink, middles, ringing)
        if is_own.sum() < least:
            break
        # One stroke takes on a little of each ground that it crosses.
        if distances_to(np.array(inks), ink[None]).min() > _CELL + _USUAL_CONTRAST * ringing:
            inks.append(ink)
        middles = middles.only(~is_own)
    return np.array(inks)


def _could_be(ink: Floats, middles: Middles, ringing: float) -> Mask:
    """Return which middles could be those of a stroke of the (3,) `ink`."""
    full, seen = ink - middles.grounds, middles.colors - middles.grounds.astype(float)
    cover = np.take(_LEAST_COVER, middles.is_thick)
    if ringing:
        full_luma, seen_luma = (full @ LUMA)[:, None], (seen @ LUMA)[:, None]
        chroma = np.take(_LEAST_CHROMA, middles.is_thick)
        errors = 3 * _misfit(seen_luma, full_luma, cover)
        errors += _misfit(seen - seen_luma, full - full_luma, chroma)
    else:
        errors = _misfit(seen, full, cover)
    is_near: Mask = errors <= (ringing or _EXACT_MISFIT) ** 2 * np.square(full).sum(axis=1)
    return is_near


def _misfit(seen: Floats, full: Floats, least: Floats) -> Floats:
    """Return the (n,) squared distances from `seen` to the nearest allowed multiple of `full`."""
    factors = (seen * full).sum(axis=1) / (np.square(full).sum(axis=1) + 1e-9)
    errors: Floats = np.square(seen - factors.clip(least, _MOST_COVER)[:, None] * full).sum(axis=1)
    return errors


def _ink_of(middles: Middles, areas: Floats, picture: Picture, ringing: float) -> Floats:
    """Return the (3,) ink of one stroke: a value that recurs, or else that of its best middles."""
    is_same = fullest_cell(middles.colors, np.ones(len(middles.places)), 1)
    if not ringing and is_same.mean() > 0.2:
        return np.asarray(middles.colors[is_same][0], float)
    if middles.is_thick.mean() > 0.25:
        middles = middles.only(middles.is_thick)
    middles = middles.only(
        np.arange(0, len(middles.places), 1 + len(middles.places) // _N_MEASURED)
    )
    ink: Floats = np.median(middles.colors, axis=0)
    if not ringing:
        return ink
    # Blur keeps sums, so the ratio of chroma to luma over a window is the ink's own.
    around = windows(picture, middles.places, _SPILL).astype(float)
    grounds = areas[distances_to(np.median(around, axis=1), areas).argmin(axis=0)]
    sums, peaks = (around - grounds[:, None]).mean(axis=1), (middles.colors - grounds) @ LUMA
    is_clear = (np.abs(peaks) > _LEAST_LUMA) & ((sums @ LUMA) / (peaks + 1e-9) > 0.08)
    offsets = np.linalg.norm(around - grounds[:, None], axis=2)
    contrasts = np.linalg.norm(middles.colors - grounds, axis=1, keepdims=True)
    is_clear &= (offsets < contrasts / 2).mean(axis=1) > _LEAST_GROUND
    if is_clear.mean() < 0.25:
        return ink
    restored = grounds[is_clear] + sums[is_clear] * (peaks / (sums @ LUMA + 1e-9))[is_clear, None]
    return np.asarray(np.median(restored, axis=0).clip(0, 255))
