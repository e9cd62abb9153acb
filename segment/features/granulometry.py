"""Whether an image's objects are darker or brighter than its background, and how wide they are.

This is a granulometry (Matheron, 1975). The window of an opening or closing doubles from octave to
octave, and each octave is credited with the edges that it removes. Edges count by their length and
by the fourth power of their contrast, so that soft light and faint stains count for little.
"""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array
from segment.filters.block_mean import block_mean
from segment.filters.blur import box_blur
from segment.filters.morphology import OverhangingSquare, erosion
from segment.jit.compiler import inline, kernel

_NOISE = 14.5  # The mean fourth power of Gaussian noise, in squares of its median square
_SAMPLED = 1 << 12


def edge_energy(cells: Array) -> float:
    """Return the mean fourth power of the differences over two cells, which span a whole edge."""
    sums = np.zeros(cells.shape[-1], np.float32)
    _add_edge_energy(cells, sums)
    return float(sums.sum()) / cells.size


def noise_energy(cells: Array) -> float:
    """Return the part of `edge_energy` that noise alone accounts for."""
    rows = cells[:, :: 1 + cells.size // _SAMPLED]
    squares = np.square(rows[..., 2:] - rows[..., :-2])
    squares = np.sort(squares[~np.isnan(squares)])
    filled = len(squares) / rows.size
    return 2 * filled * _NOISE * float(squares[len(squares) // 2]) ** 2 if filled else 0.0


def mean_curvature(cells: Array) -> float:
    """Return the mean curvature of the level lines, each weighted by the cube of its gradient.

    An outline turns once around its object, whatever the size. So this is positive where darker
    objects outnumber brighter ones, and soft light adds next to nothing.
    """
    sums = np.zeros(cells.shape[-1], np.float32)
    _add_curvature(cells, sums)
    return float(sums.sum()) / cells.size


@inline
def _or_zero(value: np.float32) -> np.float32:
    return np.float32(0) if np.isnan(value) else value


@kernel
def _add_edge_energy(cells: Array, sums: Array) -> None:
    n_planes, height, width = cells.shape
    for plane in range(n_planes):
        for y in range(height):
            for x in range(width - 2):
                step = _or_zero(cells[plane, y, np.uint64(x + 2)] - cells[plane, y, x])
                sums[x] += (step * step) * (step * step)
            for x in range(width if y >= 2 else 0):
                step = _or_zero(cells[plane, y, x] - cells[plane, y - 2, x])
                sums[x] += (step * step) * (step * step)


@kernel
def _add_curvature(cells: Array, sums: Array) -> None:
    n_planes, height, width = cells.shape
    for plane in range(n_planes):
        for y in range(1, height - 1):
            for left in range(width - 2):
                x, right = np.uint64(left + 1), np.uint64(left + 2)
                west, east = cells[plane, y, left], cells[plane, y, right]
                north, south = cells[plane, y - 1, x], cells[plane, y + 1, x]
                twice = np.float32(2) * cells[plane, y, x]
                dx, dy = east - west, south - north
                dxx, dyy = east + west - twice, south + north - twice
                twist = cells[plane, y + 1, right] - cells[plane, y + 1, left]
                twist -= cells[plane, y - 1, right] - cells[plane, y - 1, left]
                bend = dxx * dy * dy + dyy * dx * dx - np.float32(0.5) * twist * dx * dy
                sums[left] += _or_zero(bend)


RADIUS = 4  # Of the first window, in cells
_COARSEST = 80  # In cells. On still fewer, soft light would look like an edge.
_NOTABLE = 0.01  # The share of the strongest octave's edges that makes another worth keeping
_DOMINANT = 0.3  # The same, for objects as large as the image, which are more often shadows
_MARKED = 0.8  # The skewness of a marked background. Noise and most textures have none.


class Foreground(NamedTuple):
    are_darker: bool
    are_mixed: bool  # Whether some stand out the other way, or only by their hue
    octave: int  # How often the window has to double to be wider than they are


class _Scale(NamedTuple):
    """The cells and windows of one octave. At first the cells double, and later the radius."""

    cells: Array
    windows: OverhangingSquare
    n_halvings: int


class _OctaveEdges(NamedTuple):
    removed: float  # The edges that go at this octave and not before
    contrary: float  # Those of objects that stand out the other way, up to this size
    left: float
    before: Array  # The background of the last octave, on these cells
    background: Array
    scale: _Scale


def describe_foreground(shades: Array, hues: Array | None) -> Foreground:
    """Return the polarity and width of the objects.

    `shades` is (planes, rows, columns) of cells, and `hues` has cells twice as wide.
    """
    scales = _scales(shades)
    skewness = _skewness(_high_pass(scales[0]))
    is_marked = abs(skewness) > _MARKED
    are_darker = skewness < 0 if is_marked else _has_dark_outlines(scales)
    # On a page, wider objects need sharp edges too, so the search can end when none are left.
    enough = _NOTABLE / 4 * edge_energy(shades) if is_marked else 0
    octaves = _granulometry(scales, are_darker, enough)
    peak = _peak(octaves)
    strongest = octaves[peak].removed
    if octaves[-1].left > strongest:
        # Regions as large as the image have no background. A far wider window leaves them alone.
        return Foreground(are_darker, False, len(scales) + 1)

    def widest_of(candidates: list[_OctaveEdges], first: int, widest: int) -> int:
        for number, octave in reversed(list(enumerate(candidates, first))):
            share = _DOMINANT if number == len(scales) - 1 else _NOTABLE
            is_notable = number > widest and octave.removed > share * strongest
            if is_notable and not _is_shadow(octave, scales[peak], are_darker):
                return number
        return widest

    widest = widest_of(octaves, 0, peak)
    if hues is not None and scales[-1].n_halvings:
        tints = _granulometry(_like(scales[1:], hues), True, 0)
        # Lines of coloured text run together, into blocks that are no objects.
        tinted = widest_of(tints[: _peak(tints) + 2] if is_marked else tints, 1, widest)
        if tinted > widest:
            return Foreground(are_darker, True, tinted)
    return Foreground(are_darker, octaves[widest].contrary > 2 * _NOTABLE * strongest, widest)


def _scales(cells: Array) -> list[_Scale]:
    scales = [_Scale(cells, OverhangingSquare(cells, RADIUS), 0)]
    while max(cells.shape[1:]) > _COARSEST:
        cells = block_mean(cells, 2)
        scales.append(_Scale(cells, OverhangingSquare(cells, RADIUS), len(scales)))
    radius = RADIUS
    while 2 * radius < max(cells.shape[1:]):
        radius *= 2
        scales.append(scales[-1]._replace(windows=OverhangingSquare(cells, radius)))
    return scales


def _like(scales: list[_Scale], cells: Array) -> list[_Scale]:
    """Return the same scales for other cells, which have the shape of the first scale's."""
    others = []
    for scale in scales:
        cells = cells if cells.shape == scale.cells.shape else block_mean(cells, 2)
        others.append(scale._replace(cells=cells))
    return others


def _high_pass(scale: _Scale) -> Array:
    detail: Array = scale.cells - box_blur(scale.cells, RADIUS)
    return detail


def _skewness(detail: Array) -> float:
    """Return the skewness: negative for dark marks on a plain background, positive for bright."""
    values = detail[~np.isnan(detail)]
    squares = np.square(values)
    spread = float(squares.sum()) ** 1.5
    return float((squares * values).sum()) * len(values) ** 0.5 / spread if spread else 0.0


def _has_dark_outlines(scales: list[_Scale]) -> bool:
    """Return whether outlines go round darker objects, which tells the polarity at any size."""
    distinct = scales[: scales[-1].n_halvings + 1]
    curvatures = (mean_curvature(box_blur(cells, 1)) / 2**n for cells, _, n in distinct)
    return sum(curvatures) >= 0


def _granulometry(scales: list[_Scale], are_darker: bool, enough: float) -> list[_OctaveEdges]:
    """Return the octaves, up to the first that leaves less edge energy than `enough`."""
    octaves, before = [], scales[0].cells
    noise = noise_energy(before)
    for scale in scales:
        before = before if before.shape == scale.cells.shape else block_mean(before, 2)
        bare = scale.windows.background(scale.cells, are_darker)
        background = scale.windows.background(bare, not are_darker)
        # An edge takes up twice the share of cells that are twice as wide.
        had, kept, left = (edge_energy(x) / 2**scale.n_halvings for x in (before, bare, background))
        removed = max(had - noise / 2**scale.n_halvings - left, 0)
        octaves.append(_OctaveEdges(removed, kept - left, left, before, background, scale))
        if left < enough:
            break
        before, noise = background, 0
    return octaves


def _peak(octaves: list[_OctaveEdges]) -> int:
    return int(np.argmax([octave.removed for octave in octaves]))


def _is_shadow(octave: _OctaveEdges, finer: _Scale, are_darker: bool) -> bool:
    """Return whether the deepest regions that an octave removes are shadows.

    They are if finer marks run on across them, as text does, or if they reach in from the frame.
    """
    n_halvings = octave.scale.n_halvings - finer.n_halvings
    if octave.scale.windows.radius << n_halvings < 4 * finer.windows.radius:
        return False
    detail = _high_pass(finer)
    squares = np.square(detail)
    cubes = squares * (-detail if are_darker else detail)
    for _ in range(n_halvings):
        squares, cubes = block_mean(squares, 2), block_mean(cubes, 2)
    depths = np.abs(octave.background - octave.before)
    deep = np.nanmax(depths) / 2
    # The outline of a region is itself a mark, as far in as the detail reaches.
    inside = erosion(depths, 1 + max(RADIUS >> n_halvings, 1)) > deep
    is_deep = depths > deep
    along_frame = is_deep[:, [0, -1]].sum() + is_deep[..., [0, -1]].sum()
    is_at_frame = along_frame * octave.scale.windows.radius >= is_deep.sum()

    def has_marks(part: Array) -> bool:
        return bool(part.any() and cubes[part].mean() > _MARKED * squares[part].mean() ** 1.5)

    return has_marks(depths <= deep) and (bool(is_at_frame) or has_marks(inside))
