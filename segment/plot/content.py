"""What figures and sheets show, as plain data that can be made without importing matplotlib."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array, Floats, strips
from segment.colors.names import color_names, shade_names
from segment.image.grid import Grid
from segment.model.classes import Classes

Plane = tuple[int, ...]
"""The index of one plane of a stack: (), (z,), (t,) or (t, z)."""

# The measurements of a legend, in pixels
LEGEND_ROW_HEIGHT, BAR_HEIGHT = 24, 14
_MIN_COLUMN_WIDTH, _COLUMN_GAP = 170, 18
_BADGE_WIDTH, _PERCENT_WIDTH = 30, 50
_MIN_BAR_WIDTH = 36  # Names are shortened to leave this much for the longest bar.
MAX_LEGEND_ENTRIES = 24


class Curve(NamedTuple):
    """A value for each frame, such as the inertia at each iteration."""

    step_name: str
    value_name: str
    values: Array
    halfway: Array | None = None  # For k-means, the value after each move of the centres

    def scaled(self, factor: float) -> Self:
        halfway = None if self.halfway is None else self.halfway * factor
        return self._replace(values=self.values * factor, halfway=halfway)

    @property
    def points(self) -> Floats:
        """The (n, 2) frame numbers and values, with those from halfway between the frames."""
        points = np.column_stack([np.arange(len(self.values)), self.values]).astype(np.float64)
        if self.halfway is None:
            return points
        between = np.column_stack([points[1:, 0] - 0.5, self.halfway])
        return np.insert(points, np.arange(1, len(points)), between, axis=0)


class FeaturePlot(NamedTuple):
    """A sample of the pixels in feature space, and the paths of the centres among them."""

    caption: str  # Names the initialisation and the features
    start: str  # The strategy, or else where the centres came from
    names: list[str]  # Of the features
    units: tuple[Floats, Floats]  # (features,) each: the offset and scale that give raw values
    samples: Floats  # (n, features)
    path: Floats  # (frames, centres, features)
    ids: Array  # (centres,)
    places: Floats | None  # (frames, centres, 2): x and y in the image, if both are features
    start_colors: Array  # (centres, 3) uint8
    converged: bool


class Centers(NamedTuple):
    """Where a run's centres started and ended. The first axis is those two times."""

    colors: Array  # (2, centres, 3) uint8
    places: Floats | None  # (2, centres, 2): x and y as fractions of the picture, if features


class Legend(NamedTuple):
    """The name, mean colour and pixel count of each id. Row i describes id i + 1."""

    names: Array
    colors: Array
    counts: Array
    ids: Array  # The ids in use: all of them, unless the values of marks left gaps
    given: tuple[str, ...] = ()  # The names that are a class's, and not taken from a colour

    @classmethod
    def of(cls, classes: Classes, colors: Array, counts: Array) -> Self:
        """Return the legend in which unnamed ids get their colour's name, and unused ids none."""
        names, ids = classes.named(color_names(colors)), classes.used
        names[np.bincount(ids)[1:] == 0] = ""
        return cls(names, colors, counts, ids, tuple(classes.names.values()))

    @property
    def shades(self) -> Array:
        """The names as they are shown, in which a colour word has its shade: "dark brown"."""
        return shade_names(self.names, self.colors, self.given)

    @property
    def percents(self) -> Floats:
        """Each id's share of the labelled pixels, from 0 to 100."""
        return np.asarray(100 * self.counts / max(self.counts.sum(), 1))


class FigureContent(NamedTuple):
    """All that the figure and the window know of a result. Pictures are made on demand."""

    title: str
    grid: Grid
    step: int  # Pictures have every `step`-th pixel of every `step`-th row.
    is_upside_down: bool
    photo: Callable[[Plane], Array]  # Returns (H, W, 3) uint8, of the same size as the frames
    frames: Callable[[Plane], Callable[[int], Array]]  # frames(plane)(number) returns labels.
    palette: Array
    legend: Legend
    classes: Classes
    curve: Curve | None  # None if there is just one frame to show
    features: FeaturePlot | None


class LegendEntry(NamedTuple):
    """Where one id's badge and bar go, in pixels from the legend's top left."""

    id: int
    y: float  # The middle of the row
    badge_x: float
    name_width: float  # A wider name has to be shortened.
    bar_left: float
    bar_right: float
    percent: str


def legend_entries(
    legend: Legend, width: float, height: float, name_width: Callable[[str], float]
) -> Iterator[LegendEntry]:
    """Yield the entries of a legend of this size, in columns. If ids are many, the largest fit.

    A bar is as long as the id's share of the pixels. The name stands after the bar, whose colour it
    may describe, and not by the badge. `name_width` measures a name in pixels.
    """
    percents, max_rows = legend.percents, max(1, int(height // LEGEND_ROW_HEIGHT))
    by_size = legend.ids[np.argsort(-percents[legend.ids - 1], kind="stable")]
    ids = np.sort(by_size[: min(max_rows * _max_columns(width), MAX_LEGEND_ENTRIES)])

    n_columns = -(-len(ids) // max_rows)
    n_rows = -(-len(ids) // n_columns)
    column_width = (width + _COLUMN_GAP) / n_columns - _COLUMN_GAP
    row_height = min(height / n_rows, 1.4 * LEGEND_ROW_HEIGHT)

    room = min(column_width - _BADGE_WIDTH - _PERCENT_WIDTH - _MIN_BAR_WIDTH, column_width / 2)
    names_width = min(max(name_width(str(name)) for name in legend.shades[ids - 1]), room)
    bar_start = _BADGE_WIDTH + 8
    bar_scale = (column_width - bar_start - names_width - _PERCENT_WIDTH - 8) / (
        percents.max() or 1
    )
    for index, number in enumerate(ids.tolist()):
        column, row = divmod(index, n_rows)
        left, percent = column * (column_width + _COLUMN_GAP), percents[number - 1]
        yield LegendEntry(
            id=number,
            y=(row + 0.5) * row_height,
            badge_x=left + 11,
            name_width=room,
            bar_left=left + bar_start,
            bar_right=left + bar_start + 8 + bar_scale * percent,
            percent=format_percent(percent),
        )


def legend_height(legend: Legend, width: float) -> int:
    """Return the height that a legend of this width needs for all its entries."""
    n_entries = min(len(legend.ids), MAX_LEGEND_ENTRIES)
    return LEGEND_ROW_HEIGHT * -(-n_entries // _max_columns(width))


def _max_columns(width: float) -> int:
    return int((width + _COLUMN_GAP) // (_MIN_COLUMN_WIDTH + _COLUMN_GAP))


def nearest_points(queries: Floats, points: Floats) -> Array:
    """Return the (n,) index of the nearest of (k, d) `points` to each of (n, d) `queries`."""
    squares = (points**2).sum(axis=1)
    parts = strips(max(len(queries), 1), len(points))
    return np.concatenate([(squares - 2 * queries[p] @ points.T).argmin(axis=1) for p in parts])


def format_percent(percent: float) -> str:
    """Return a percentage with one decimal, or with more where that would round it to zero."""
    return f"{percent:.1f}%" if percent >= 0.1 or not percent else f"{percent:.1g}%"
