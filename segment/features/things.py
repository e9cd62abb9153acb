"""What lies on an image's ground: whether the things are darker or brighter, and how wide.

This is a granulometry. A window doubles from octave to octave, and each octave is credited with
the edges that it removes. Edges count by their length and by the fourth power of their contrast,
so that soft light and faint stains count for little.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array
from segment.features.ground import Windows, blurred, padded, slid

RADIUS = 4  # Of the window at every octave, in that octave's cells
_NOTABLE = 0.007  # The share of the strongest octave's edges that makes another worth keeping
_DOMINANT = 0.3  # The same, for things so large that they are more often shadows
_MARKED = 0.8  # The skewness of a ground with marks on it. Noise and most textures have none.
_FADING = 0.35  # The say on polarity of each octave, as a share of the last one's
_NOISE = 14.5  # The mean fourth power of Gaussian noise, in squares of its median square


class Things(NamedTuple):
    are_darker: bool
    are_mixed: bool  # Whether some stand out the other way, or only by their hue
    octave: int  # How often the window has to double to be wider than they are


class _Octave(NamedTuple):
    removed: float  # The edges that go at this octave and not before
    contrary: float  # Those of things that stand out the other way, up to this size
    left: float
    depths: Array  # How much this octave changes each cell


def find_things(shades: Array, hues: Array | None) -> Things:
    """`shades` is (planes, rows, columns) of cells, and `hues` has cells twice as wide."""
    pyramid = _pyramid(shades)
    details = [level - blurred(level, RADIUS) for level in pyramid]
    are_darker = _are_darker(details)
    octaves = _granulometry(pyramid, are_darker, 0)
    peak = int(np.argmax([octave.removed for octave in octaves]))
    strongest = octaves[peak].removed
    marks = -details[peak] if are_darker else details[peak]

    def widest_of(candidates: list[_Octave], first: int) -> int:
        for number, octave in reversed(list(enumerate(candidates, first))):
            is_huge = number >= len(pyramid) - 2
            is_notable = octave.removed > strongest * (_DOMINANT if is_huge else _NOTABLE)
            if is_notable and not _is_shadow(octave.depths, marks, number - peak):
                return number
        return 0

    widest = max(peak, widest_of(octaves, 0))
    if widest == len(pyramid) - 1 or octaves[-1].left > strongest:
        # Regions as large as the image have no ground, and a window far wider leaves them alone.
        return Things(are_darker, False, len(pyramid) + 1)
    are_mixed = octaves[widest].contrary > 2 * _NOTABLE * strongest
    if (
        hues is not None
        and (tinted := widest_of(_granulometry(_pyramid(hues), True, 1), 1)) > widest
    ):
        return Things(are_darker, True, tinted)
    return Things(are_darker, are_mixed, widest)


def halved(cells: Array) -> Array:
    """The mean of the filled cells among each 2×2."""
    *pile, height, width = cells.shape
    even = np.full((*pile, height + height % 2, width + width % 2), np.nan, cells.dtype)
    even[..., :height, :width] = cells
    rows = _midway(even[..., ::2, :], even[..., 1::2, :])
    return _midway(rows[..., ::2], rows[..., 1::2])


def _midway(one: Array, other: Array) -> Array:
    middle: Array = (np.fmin(one, other) + np.fmax(one, other)) / 2
    return middle


def _pyramid(cells: Array) -> list[Array]:
    levels = [cells]
    while max(levels[-1].shape[1:]) > 2 * RADIUS:
        levels.append(halved(levels[-1]))
    return levels


def _are_darker(details: list[Array]) -> bool:
    """Things cover less than their ground does, so they skew the detail their own way."""
    moments = (_mean(detail * detail * detail) * _FADING**n for n, detail in enumerate(details))
    return sum(moments) <= 0


def _granulometry(pyramid: list[Array], are_darker: bool, first: int) -> list[_Octave]:
    octaves, before, noise = [], pyramid[0], _noise(pyramid[0])
    for number, level in enumerate(pyramid, first):
        windows = Windows(level, RADIUS)
        bare = windows.without(level, are_darker)
        ground = windows.without(bare, not are_darker)
        left = _edges(ground)
        edges = max(_edges(before) - noise - left, 0), _edges(bare) - left, left
        # An edge of one length takes up twice the share of the cells at the next octave.
        removed, contrary, left = (amount / 2**number for amount in edges)
        octaves.append(_Octave(removed, contrary, left, np.abs(ground - before)))
        before, noise = halved(ground), 0
    return octaves


def _is_shadow(depths: Array, marks: Array, n_octaves: int) -> bool:
    """Whether marks, so many octaves finer, run on across the deepest patches as text does."""
    if n_octaves < 2:
        return False
    is_deep = depths > np.fmax.reduce(depths, axis=None) / 2
    inside = slid(np.minimum, padded(is_deep, 1, True), 1)
    moments = np.stack([marks * marks, marks * marks * marks])
    for _ in range(n_octaves):
        moments = halved(moments)
    squares, cubes = moments
    parts = inside, ~inside
    return all(_mean(cubes[part]) > _MARKED * _mean(squares[part]) ** 1.5 for part in parts)


def _steps(cells: Array) -> tuple[Array, Array]:
    """Differences over two cells, which hold all of an edge wherever it lies."""
    return cells[:, 2:] - cells[:, :-2], cells[..., 2:] - cells[..., :-2]


def _edges(cells: Array) -> float:
    return sum(_mean(np.square(np.square(steps))) for steps in _steps(cells))


def _noise(cells: Array) -> float:
    """What noise alone adds to the edges."""
    squares = np.square(_steps(cells[:, ::7])[1])
    squares = np.sort(squares[~np.isnan(squares)])
    return 2 * _NOISE * float(squares[len(squares) // 2]) ** 2 if len(squares) else 0.0


def _mean(values: Array) -> float:
    """Of those that are not NaN, or 0."""
    if np.isnan(total := values.sum()):
        values = values[~np.isnan(values)]
        total = values.sum()
    return float(total) / max(values.size, 1)
