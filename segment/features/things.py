"""What lies on an image's ground: whether the things are darker or brighter, and how wide.

This is a granulometry. A window doubles from octave to octave, and each octave is credited with
the edges that it removes. Edges count by their length and by the fourth power of their contrast,
so that soft light and faint stains count for little.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array
from segment.features.ground import Windows, dilated, edge_strength, halved

RADIUS = 4  # Of the window at every octave, in that octave's cells
_NOTABLE = 0.007  # The share of the strongest octave's edges that makes another worth keeping
_DOMINANT = 0.3  # The same, for things so large that they are more often shadows
_MARKED = 0.8  # The skewness of a ground with marks on it. Noise and most textures have none.
_FADING = 0.35  # The say on polarity of each octave, as a share of the last one's
_SKIP = 0
_SAMPLED = 1 << 12
_NOISE = 14.5  # The mean fourth power of Gaussian noise, in squares of its median square


class Things(NamedTuple):
    are_darker: bool
    are_mixed: bool  # Whether some stand out the other way, or only by their hue
    octave: int  # How often the window has to double to be wider than they are


class _Octave(NamedTuple):
    removed: float  # The edges that go at this octave and not before
    contrary: float  # Those of things that stand out the other way, up to this size
    left: float
    before: Array  # The ground of the last octave, on these cells
    ground: Array


def find_things(shades: Array, hues: Array | None) -> Things:
    """`shades` is (planes, rows, columns) of cells, and `hues` has cells twice as wide."""
    pyramid = _pyramid(shades)
    windows = [Windows(level, RADIUS) for level in pyramid]
    details = [
        level - over.blurred(level, RADIUS) for level, over in zip(pyramid, windows, strict=True)
    ]
    are_darker = _are_darker(details[: max(1, len(details) - _SKIP)])
    octaves = _granulometry(pyramid, windows, are_darker, 0)
    peak = int(np.argmax([octave.removed for octave in octaves]))
    strongest = octaves[peak].removed
    marks = -details[peak] if are_darker else details[peak]

    def widest_of(candidates: list[_Octave], first: int) -> int:
        for number, octave in reversed(list(enumerate(candidates, first))):
            is_huge = number >= len(pyramid) - 2
            is_notable = octave.removed > strongest * (_DOMINANT if is_huge else _NOTABLE)
            if is_notable and not _is_shadow(octave, marks, number - peak):
                return number
        return 0

    widest = max(peak, widest_of(octaves, 0))
    if widest == len(pyramid) - 1 or octaves[-1].left > strongest:
        # Regions as large as the image have no ground, and a window far wider leaves them alone.
        return Things(are_darker, False, len(pyramid) + 1)
    are_mixed = octaves[widest].contrary > 2 * _NOTABLE * strongest
    if hues is not None and widest < len(pyramid) - 2:
        tinted = widest_of(_granulometry(_pyramid(hues), windows[1:], True, 1), 1)
        if tinted > widest:
            return Things(are_darker, True, tinted)
    return Things(are_darker, are_mixed, widest)


def _pyramid(cells: Array) -> list[Array]:
    levels = [cells]
    while max(levels[-1].shape[1:]) > 2 * RADIUS:
        levels.append(halved(levels[-1]))
    return levels


def _are_darker(details: list[Array]) -> bool:
    """Things cover less than their ground does, so they skew the detail their own way."""
    moments = (_mean(np.square(detail) * detail) * _FADING**n for n, detail in enumerate(details))
    return sum(moments) <= 0


def _granulometry(
    pyramid: list[Array], windows: list[Windows], are_darker: bool, first: int
) -> list[_Octave]:
    octaves, before, noise = [], pyramid[0], _noise(pyramid[0])
    for number, (level, over) in enumerate(zip(pyramid, windows, strict=True), first):
        bare = over.without(level, are_darker)
        ground = over.without(bare, not are_darker)
        left = edge_strength(ground)
        edges = max(edge_strength(before) - noise - left, 0), edge_strength(bare) - left, left
        # An edge of one length takes up twice the share of the cells at the next octave.
        removed, contrary, left = (amount / 2**number for amount in edges)
        octaves.append(_Octave(removed, contrary, left, before, ground))
        before, noise = halved(ground), 0
    return octaves


def _is_shadow(octave: _Octave, marks: Array, n_octaves: int) -> bool:
    """Whether marks, so many octaves finer, run on across the deepest patches as text does."""
    if n_octaves < 2:
        return False
    depths = np.abs(octave.ground - octave.before)
    inside = -dilated(-depths, 2) > np.fmax.reduce(depths, axis=None) / 2
    squares, cubes = marks * marks, marks * marks * marks
    for _ in range(n_octaves):
        squares, cubes = halved(squares), halved(cubes)
    parts = inside, ~inside
    return all(_mean(cubes[part]) > _MARKED * _mean(squares[part]) ** 1.5 for part in parts)


def _noise(cells: Array) -> float:
    """What noise alone adds to the edges."""
    rows = cells[:, :: 1 + cells.size // _SAMPLED]
    squares = np.square(rows[..., 2:] - rows[..., :-2])
    squares = np.sort(squares[~np.isnan(squares)])
    filled = len(squares) / rows.size
    return 2 * filled * _NOISE * float(squares[len(squares) // 2]) ** 2 if filled else 0.0


def _mean(values: Array) -> float:
    """Of those that are not NaN, or 0."""
    if np.isnan(total := values.sum()):
        values = values[~np.isnan(values)]
        total = values.sum()
    return float(total) / max(values.size, 1)
