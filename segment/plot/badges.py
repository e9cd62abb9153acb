"""Numbered discs that stand for centres, with their trails. Colours are rows of RGB from 0 to 1."""

from functools import lru_cache

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Bbox

from segment.arrays import Array, Floats
from segment.colors.notation import INK, LUMA

_MAX_NUMBERED, _MAX_CENTERS = 24, 256
_DIAMETER, _SMALL_DIAMETER, _RIM = 14, 6.5, 1.5  # In points

# The places to try for a badge, nearest first, in diameters from its centre
_GRID = np.mgrid[-24:25, -24:25].reshape(2, -1).T / 4
_SHIFTS = _GRID[np.argsort(np.hypot(*_GRID.T), kind="stable")]


class Badges:
    """Coloured discs that stand for some ids, with their numbers if they are few."""

    def __init__(self, axes: Axes) -> None:
        self._rims = axes.scatter([], [], color="white", lw=0, zorder=4)
        self._discs = axes.scatter([], [], edgecolors=INK, lw=0.9, zorder=5)
        self._numbers = axes.scatter([], [], 8**2, lw=0.3, zorder=6)
        self.artists: list[Artist] = [self._rims, self._discs, self._numbers]

    def show(self, ids: Array, positions: Floats, colors: Floats) -> None:
        """Draw a disc for each of the ids, at (n, 2) positions and in (n, 3) colours."""
        are_few = len(ids) <= _MAX_NUMBERED
        diameter = _DIAMETER if are_few else _SMALL_DIAMETER
        # With a size for each, matplotlib does not round the rims to whole pixels, off centre.
        self._rims.set_sizes(np.full(len(ids), (diameter + 2 * _RIM) ** 2))
        self._discs.set(sizes=[diameter**2], facecolor=colors)
        inks = np.where((colors @ LUMA > 0.53)[:, None], to_rgb(INK), 1.0)
        markers = [_text_marker(str(number)) for number in ids if are_few]
        self._numbers.set(paths=markers, color=inks, visible=bool(markers))
        self.move(positions)

    def move(self, positions: Floats) -> None:
        for part in self._rims, self._discs, self._numbers:
            part.set_offsets(positions)


class CenterPaths(Artist):
    """A badge for each centre, with a trail from its start.

    A badge that would hide another, or be cut off by the edge, steps aside on a leader line. That
    depends on the zoom, so this artist draws nothing itself, but places the badges just in time.
    """

    def __init__(self, axes: Axes) -> None:
        super().__init__()
        self._host = axes
        self._outlines = LineCollection([], color="white", alpha=0.8, zorder=3)
        self._trails = LineCollection([], color=INK, zorder=3)
        self._leaders = LineCollection([], color=INK, lw=0.8, linestyle=":", zorder=3)
        lines = self._outlines, self._trails, self._leaders
        for collection in lines:
            axes.add_collection(collection, autolim=False)
        self._starts = axes.scatter([], [], color="white", edgecolors=INK, lw=0.8, zorder=4)
        self.badges = Badges(axes)
        self.set(zorder=2, in_layout=False)
        axes.add_artist(self)
        self.artists: list[Artist] = [self, *lines, self._starts, *self.badges.artists]
        self.clear()

    def load(self, path: Floats, ids: Array) -> None:
        """Take the (steps, centres, 2) path of centres that have these ids."""
        self._path, self._ids = path[:, :_MAX_CENTERS], ids[:_MAX_CENTERS]
        are_few = len(ids) <= _MAX_NUMBERED
        self._trails.set_linewidth(1.3 if are_few else 0.7)
        self._outlines.set_linewidth(3.1 if are_few else 1.7)
        self._starts.set_sizes(np.array([20 if are_few else 4]))

    def clear(self) -> None:
        self.load(np.empty((1, 0, 2)), np.empty(0, int))
        self.show(0, np.empty((0, 3)))

    def show(self, step: int, colors: Floats, is_shown: Array | bool = True) -> None:
        """Draw the centres as they were at `step`, hiding those for which `is_shown` is false."""
        shown = np.flatnonzero(np.broadcast_to(is_shown, len(colors))[:_MAX_CENTERS])
        path = self._path[: step + 1, shown]
        for lines in self._outlines, self._trails:
            lines.set_segments(list(path.swapaxes(0, 1)))
        self._starts.set_offsets(path[0])
        self._positions = path[-1]
        self.badges.show(self._ids[shown], self._positions, colors[shown])

    def draw(self, renderer: RendererBase) -> None:
        axes, positions = self._host, self._positions
        if 0 < len(positions) <= _MAX_NUMBERED:
            diameter = (_DIAMETER + _RIM) * axes.figure.dpi / 72
            spread = spread_out(axes.transData.transform(positions), diameter, axes.bbox)
            positions = axes.transData.inverted().transform(spread)
        self._leaders.set_segments(list(np.stack([self._positions, positions], axis=1)))
        self.badges.move(positions)


def spread_out(points: Floats, diameter: float, box: Bbox) -> Floats:
    """Return (n, 2) places near the points, at which discs lie in the box and do not overlap.

    A point stays where it is if it is outside the box, or if there is no room.
    """
    (low, high), places = box.get_points(), points.copy()
    for index in np.flatnonzero(((low - 1 <= points) & (points <= high + 1)).all(axis=1)):
        tried = points[index] + diameter * _SHIFTS
        is_free = ((low + diameter / 2 <= tried) & (tried <= high - diameter / 2)).all(axis=1)
        for other in places[:index]:
            is_free &= np.hypot(*(tried - other).T) >= 0.999 * diameter
        places[index] = tried[is_free.argmax()]
    return places


@lru_cache(maxsize=256)
def _text_marker(text: str) -> Path:
    """Return the text as a centred path of unit size, which draws far faster than text."""
    path = TextPath((0, 0), text, size=min(1, 2 / len(text)))
    corners = np.asarray(path.vertices)[np.asarray(path.codes) != Path.CLOSEPOLY]
    return Path(path.vertices - (corners.min(axis=0) + corners.max(axis=0)) / 2, path.codes)
