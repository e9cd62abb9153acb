"""The inks of flat artwork, such as a logo, a chart or a cartoon.

Each pixel of artwork is an ink, give or take noise, or a blend of inks along an edge. Inks are the
modes of the colours that are no blends. They are taken one at a time, the fullest first, and each
explains away the pixels near it, as in subtractive clustering (Chiu, 1994). Areas come first, and
then strokes that are too thin to have an inside. What this does not explain is no artwork.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Floats, Mask
from segment.swatches.modes import cell_codes, distances_to, fullest_cell
from segment.swatches.sample import (
    Picture,
    Sample,
    Surroundings,
    rim_contrasts,
    surroundings_of,
    windows,
)
from segment.swatches.strokes import Middles, with_stroke_inks

MOST_INKS = 32

# Distances, in levels of 8-bit RGB
_ROUNDING = 2.0
_COMPRESSION = 6.0  # JPEG's error far from any edge
_MOST_NOISE = 24.0
_LEAST_EDGE = 40.0
# Shares of the contrast nearby
_RINGING = 0.08, 0.22  # The least and most that resampling or JPEG moves a pixel from its ink
_RIM = 0.16  # Lanczos's overshoot on a thin stroke
_MOST_SLOPE = 0.06  # The spread that ringing leaves on a plateau
_RIPPLES_PER_RING = 2.5  # Its height, in steps from one pixel to the next
_LEAST_CONSTANT = 0.6  # With so many constant pixels near edges, there is no ringing.
# The support that an ink needs
_LEAST_SAMPLES, _LEAST_PIXELS = 4, 24
_LEAST_OF_ICON = 0.001  # In a tiny picture, this share of it will do.
_LEAST_OWN = 0.2  # Of the pixels of its colour, so many are not another ink's ringing.
_MOST_SHADED, _MOST_UNEXPLAINED = 0.04, 0.2  # Of the pixels that are not background
_LEAST_INKED = 0.2  # Of the pixels around an edge or a stroke
_N_CHECKED = 2000


class Inks(NamedTuple):
    colors: Array  # (n, 3) uint8
    is_exact: bool  # Whether areas are of one value right up to their edges, unlike in a JPEG
    has_blends: bool
    tolerance: float  # How far from its ink a pixel may be, away from edges


def find_inks(picture: Picture, sample: Sample) -> Inks | None:
    """Return the inks of a picture, or None if it is not flat artwork."""
    return _inks_of_shapes(picture, sample) or _inks_of_pixel_art(sample)


def _inks_of_pixel_art(sample: Sample) -> Inks | None:
    """Return all colours as inks if they are few and plainly different, or else None."""
    colors = sample.colors[np.unique(cell_codes(sample.colors), return_index=True)[1]]
    if len(colors) > MOST_INKS or (distances_to(colors, colors) < _MOST_NOISE).sum() > len(colors):
        return None
    return Inks(colors, is_exact=True, has_blends=False, tolerance=_ROUNDING)


def _inks_of_shapes(picture: Picture, sample: Sample) -> Inks | None:
    """Return the inks of areas and of strokes, or None if they do not explain the picture."""
    noise = float(np.quantile(sample.spreads, 0.25))
    if noise > _MOST_NOISE:
        return None
    around = surroundings_of(picture, sample, _ROUNDING + 1.5 * noise)
    ringing = _ringing(sample, around, noise)
    tolerance = _COMPRESSION + noise if ringing else _ROUNDING
    slopes = _MOST_SLOPE * around.contrasts if ringing else 0
    is_plateau = sample.spreads <= np.maximum(tolerance + noise / 2, slopes)
    least = min(_LEAST_PIXELS / sample.step, _LEAST_OF_ICON * len(sample.places))
    least = max(least, _LEAST_SAMPLES) if ringing else 1 + (sample.step > 1)

    reaches = tolerance + ringing * around.contrasts + _RIM * rim_contrasts(picture, sample)
    areas = _area_inks(sample.colors[is_plateau], reaches[is_plateau], tolerance, least)
    if not 0 < len(areas) <= MOST_INKS:
        return None
    if not _is_explained(areas, picture, sample, is_plateau, reaches, noise):
        return None

    is_pure = ~is_plateau & ~around.is_blend & (sample.spreads > _LEAST_EDGE + noise)
    middles = Middles(sample.places, sample.colors, around.grounds, around.is_thick).only(is_pure)
    inks = with_stroke_inks(areas, picture, middles, ringing, max(least, _LEAST_SAMPLES))
    if len(inks) > MOST_INKS:
        return None
    is_between = distances_to(sample.colors[around.is_blend], inks).min(axis=0) > 2 * tolerance
    return Inks(inks.round().astype(np.uint8), not ringing, bool(is_between.any()), tolerance)


def hides_colors(inks: Inks, picture: Picture, sample: Sample) -> bool:
    """Return whether noise has let close colours pass for one ink, as local means would show."""
    around = windows(picture, sample.places[:: -(-len(sample.places) // _N_CHECKED)], 2)
    means = around.mean(axis=1)
    is_calm = np.linalg.norm(around - means[:, None], axis=2).max(axis=1) <= inks.tolerance
    errors = distances_to(means[is_calm], inks.colors).min(axis=0)
    return bool(np.count_nonzero(errors > _COMPRESSION) > _MOST_SHADED * len(errors))


def _ringing(sample: Sample, around: Surroundings, noise: float) -> float:
    """Return how far pixels near an edge stray from their ink, as a share of its contrast.

    It is 0 for a lossless picture, in which the calm pixels there equal their neighbours.
    """
    is_near = (around.contrasts > _LEAST_EDGE) & (sample.spreads < around.contrasts / 4)
    ripples = sample.spreads[is_near] / around.contrasts[is_near]
    if not noise and (not len(ripples) or np.mean(ripples == 0) > _LEAST_CONSTANT):
        return 0.0
    ripple = np.quantile(ripples, 0.75) if len(ripples) else 0
    return float(np.clip(_RIPPLES_PER_RING * ripple, *_RINGING))


def _is_explained(
    areas: Floats, picture: Picture, sample: Sample, is_plateau: Mask, reaches: Array, noise: float
) -> bool:
    """Return whether the inks of areas explain a sample, but for edges, strokes and ringing.

    The first ink is the background. It does not count, or a photo on white would pass.
    """
    distances = distances_to(sample.colors, areas)
    errors, is_figure = distances.min(axis=0), distances[0] > 2 * _COMPRESSION + noise
    n_shaded = np.count_nonzero(is_plateau & (errors > reaches))
    # Ringing and noise change from pixel to pixel, where light and shade drift.
    n_drifting = np.count_nonzero(is_plateau & (errors > _COMPRESSION / 2 + sample.spreads))
    n_on_ink = np.count_nonzero(is_figure & (errors <= (_COMPRESSION + noise) / 2))
    is_rough = ~is_plateau & (errors > _COMPRESSION + noise)
    n_textured = is_rough.sum() * _share_far_from(areas, picture, sample.places[is_rough], noise)
    n_figure = is_figure.sum()
    if n_shaded > _MOST_SHADED * n_figure:
        return False
    return bool(n_drifting + n_textured <= _MOST_UNEXPLAINED * n_figure + n_on_ink / 2)


def _share_far_from(inks: Floats, picture: Picture, places: Array, noise: float) -> float:
    """Return the share of some places that have no pixel of an ink nearby, as in a texture."""
    if not len(places):
        return 0.0
    around = windows(picture, places[:: -(-len(places) // _N_CHECKED)], 4)
    errors = distances_to(around.reshape(-1, 3), inks).reshape(len(inks), len(around), -1)
    # The background is surely an ink, so it is allowed all the ringing that a thin stroke brings.
    shares = np.where(np.arange(len(inks)), _MOST_SLOPE, np.mean(_RINGING))[:, None]
    limits = _COMPRESSION + noise + shares * np.ptp(around, axis=1).max(axis=1)
    is_inked = (errors <= limits[..., None]).any(axis=0)
    return float(np.mean(is_inked.mean(axis=1) < _LEAST_INKED))


def _median(colors: Array, weights: Array) -> Floats:
    """Return the (3,) weighted median of each channel of (n, 3) uint8 colours."""
    sums = np.cumsum([np.bincount(levels, weights, 256) for levels in colors.T], axis=1)
    median: Floats = (sums < sums[:, -1:] / 2).sum(axis=1).astype(float)
    return median


def _area_inks(colors: Array, reaches: Array, tolerance: float, least: float) -> Floats:
    """Return the (k, 3) inks of (n, 3) plateau colours, the fullest first.

    A pixel is explained by an ink within its reach. An ink needs `least` pixels of its own.
    """
    keys = cell_codes(colors) << 8 | reaches.astype(np.int64)
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    colors, reaches = colors[firsts], reaches[firsts]
    weights, is_left = counts / reaches**2, np.ones(len(colors), bool)
    inks: list[Floats] = []
    room = _MOST_UNEXPLAINED * counts.sum()  # A photo soon uses this up.
    for _ in range(2 * MOST_INKS):
        if counts[is_left].sum() < least or room < 0:
            break
        is_own = is_left.copy()
        is_own[is_left] = is_seed = fullest_cell(colors[is_left], weights[is_left], tolerance / 2)
        seeds = np.flatnonzero(is_left)[is_seed]
        for _ in range(2):
            ink = _median(colors[is_own], weights[is_own])
            distances = distances_to(colors, ink[None])[0]
            is_own = is_left & (distances <= reaches)
            is_own[seeds] = True
        support, is_close = counts[is_own].sum(), distances <= tolerance
        # An ink is a peak. In a gradient, as many pixels lie just out of its reach as within it.
        rim = np.minimum(reaches, np.average(reaches, weights=weights * is_own))
        rim += max(2 * tolerance - _COMPRESSION, tolerance)
        shoulder = counts[(reaches < distances) & (distances <= rim)].sum()
        is_ringing = counts[is_own & is_close].sum() < _LEAST_OWN * counts[is_close].sum()
        if support >= max(least, 4 * shoulder) and not is_ringing:
            inks.append(ink)
        else:
            room -= support
        is_left &= ~is_own
    return np.reshape(inks, (-1, 3))
