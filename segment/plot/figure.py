"""The figure of a result: the image, its label map, feature space, a curve and a legend."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from segment.arrays import Array
from segment.colors.notation import FAINT, MUTED
from segment.measure.properties import mean_by_label
from segment.notices import counted
from segment.plot.canvas import shortened, text_width
from segment.plot.charts import (
    TICKS_BELOW,
    TICKS_LEFT,
    Badges,
    CenterPaths,
    CurveChart,
    FeatureScatter,
)
from segment.plot.content import (
    BAR_HEIGHT,
    LEGEND_ROW_HEIGHT,
    Curve,
    FigureContent,
    Plane,
    legend_entries,
    nearest_points,
)

# In pixels
_WIDTH, _MIN_WIDTH = 1200, 860
_MARGIN, _GAP, _CHART_GAP = 24, 16, 28
_HEADER_HEIGHT, _TITLE_HEIGHT, _SCATTER_HEIGHT, _CURVE_HEIGHT = 62, 26, 236, 140
_MAX_UPRIGHT_HEIGHT, _MAX_WIDE_HEIGHT, _MAX_PANORAMA_HEIGHT = 460, 370, 200  # Of the pictures
_MIN_PICTURE_WIDTH = 150
_SIDE_WIDTH = 380  # Of the charts beside upright pictures

_WIDE_ASPECT, _PANORAMA_ASPECT = 1.25, 4.0  # Width over height
_TITLE_SIZE = 14  # In points


class Rect(NamedTuple):
    """A rectangle, in pixels from the figure's top left."""

    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height


class FigureLayout(NamedTuple):
    """The size of a figure in pixels, and where its parts go.

    A chart's box includes its ticks and labels. Every box has room for a title above it.
    """

    width: int
    height: int
    boxes: dict[str, Rect]  # "photo", "map", "legend", and "scatter" and "curve" if there are any


def arrange(aspect: float, has_scatter: bool, has_curve: bool, n_ids: int) -> FigureLayout:
    """Return the layout for an image whose width over its height is `aspect`.

    Charts go beside an upright image, and under a wide one.
    """
    is_upright = aspect < _WIDE_ASPECT
    boxes = _upright_pictures(aspect) if is_upright else _wide_pictures(aspect)
    picture, right = boxes["map"], boxes["map"].right
    shares = {"scatter": 1.2 * has_scatter, "curve": 0.9 * has_curve, "legend": 1.3}
    if is_upright:
        left = picture.right + _CHART_GAP
        right = max(left + _SIDE_WIDTH, _MIN_WIDTH - _MARGIN)
        side = Rect(left, picture.top, right - left, picture.height)
        if not has_scatter:
            return _enclosing(boxes | _column(side, has_curve))
        boxes["scatter"], shares["scatter"] = side, 0
        shares["legend"] = 1.8
    legend_height = LEGEND_ROW_HEIGHT * min(-(-n_ids // 6), 4)
    height = _SCATTER_HEIGHT if shares["scatter"] else max(_CURVE_HEIGHT * has_curve, legend_height)
    row = Rect(
        _MARGIN, picture.bottom + _GAP + _TITLE_HEIGHT, max(right, _MIN_WIDTH) - _MARGIN, height
    )
    return _enclosing(boxes | _row(row, {name: share for name, share in shares.items() if share}))


def _upright_pictures(aspect: float) -> dict[str, Rect]:
    """Return the boxes of the image and the label map, leaving room for charts beside them."""
    room = (_WIDTH - 2 * _MARGIN - _GAP - _CHART_GAP - _SIDE_WIDTH) / 2
    height = min(room / aspect, _MAX_UPRIGHT_HEIGHT)
    photo = Rect(
        _MARGIN, _HEADER_HEIGHT + _TITLE_HEIGHT, max(height * aspect, _MIN_PICTURE_WIDTH), height
    )
    return {"photo": photo, "map": photo._replace(left=photo.right + _GAP)}


def _wide_pictures(aspect: float) -> dict[str, Rect]:
    """Return the boxes of the image and the label map: side by side, or stacked if panoramic."""
    room, top = _WIDTH - 2 * _MARGIN, _HEADER_HEIGHT + _TITLE_HEIGHT
    if aspect >= _PANORAMA_ASPECT:
        height = min(room / aspect, _MAX_PANORAMA_HEIGHT)
        photo = Rect(_MARGIN, top, height * aspect, max(height, _TITLE_HEIGHT))
        return {"photo": photo, "map": photo._replace(top=photo.bottom + _TITLE_HEIGHT + _GAP / 2)}
    height = min((room - _GAP) / 2 / aspect, _MAX_WIDE_HEIGHT)
    photo = Rect(_MARGIN, top, height * aspect, height)
    return {"photo": photo, "map": photo._replace(left=photo.right + _GAP)}


def _column(box: Rect, has_curve: bool) -> dict[str, Rect]:
    """Return the boxes of the legend and any curve below it, within `box`."""
    if not has_curve:
        return {"legend": box}
    curve = box._replace(top=box.bottom - _CURVE_HEIGHT, height=_CURVE_HEIGHT)
    return {
        "legend": box._replace(height=box.height - _CURVE_HEIGHT - _GAP - _TITLE_HEIGHT),
        "curve": curve,
    }


def _row(box: Rect, shares: dict[str, float]) -> dict[str, Rect]:
    """Return boxes that fill `box` from left to right, with widths in proportion to `shares`."""
    unit = (box.width - _CHART_GAP * (len(shares) - 1)) / sum(shares.values())
    boxes, left = {}, box.left
    for name, share in shares.items():
        boxes[name] = box._replace(left=left, width=share * unit)
        left = boxes[name].right + _CHART_GAP
    return boxes


def _enclosing(boxes: dict[str, Rect]) -> FigureLayout:
    """Return the layout of the smallest figure that holds the boxes and a margin."""
    right = max(box.right for box in boxes.values())
    bottom = max(box.bottom for box in boxes.values())
    return FigureLayout(round(right + _MARGIN), round(bottom + _GAP), boxes)


def layout_of(content: FigureContent) -> FigureLayout:
    height, width = np.multiply(content.grid.shape[-2:], content.grid.spacing[-2:])
    has_scatter, has_curve = content.features is not None, content.curve is not None
    return arrange(width / height, has_scatter, has_curve, len(content.legend.ids))


class ResultFigure:
    """Draws a result on a matplotlib figure, and moves the drawing between frames and planes.

    It starts at the last frame and the middle plane. It handles no events: `go_to` and
    `go_to_plane` only update artists, and the caller redraws those in `moving`.
    """

    def __init__(self, content: FigureContent, layout: FigureLayout, figure: Figure) -> None:
        self.content, self.layout, self.figure = content, layout, figure
        self.plane, self.in_means = content.grid.middle, False
        self.last = self.number = len(content.curve.values) - 1 if content.curve else 0
        frames_in = lru_cache(maxsize=1)(content.frames)
        self._frame = lru_cache(maxsize=256)(lambda plane, number: frames_in(plane)(number))
        self._photo_of = lru_cache(maxsize=1)(content.photo)

        self.photo, self.map = self._add_picture("photo"), self._add_picture("map")
        self.map.set_interpolation("nearest")
        self.picture_axes = self.photo.axes, self.map.axes
        self.map.axes.sharex(self.photo.axes)
        self.map.axes.sharey(self.photo.axes)
        self.photo_title, self._map_title = (axes.set_title("") for axes in self.picture_axes)
        self.moving: list[Artist] = [self.map, self._map_title]  # The artists that a step changes
        self._add_header()
        self._add_features()
        if content.curve:
            self._add_curve(content.curve)
        self._add_legend()
        self.go_to_plane(self.plane)

    @property
    def labels(self) -> Array:
        """The (H, W) labels that the map now shows."""
        return self._frame(self.plane, self.number)

    def add_axes(self, box: Rect) -> Axes:
        width, height = self.layout.width, self.layout.height
        place = box.left / width, 1 - box.bottom / height, box.width / width, box.height / height
        return self.figure.add_axes(place)

    def go_to_plane(self, plane: Plane) -> None:
        """Show another plane of a stack, at the same frame."""
        self.plane = plane
        self.photo.set_data(self._photo_of(plane))
        places = zip(self.content.grid.axes, plane, strict=False)
        self.photo_title.set_text(", ".join(f"{a} = {index}" for a, index in places) or "image")
        self.go_to(self.number)

    def go_to(self, number: int) -> None:
        """Show frame `number` in the label map, the curve and the scatter plot."""
        self.number, content = number, self.content
        palette = self._mean_palette() if self.in_means else content.palette
        self.map.set_data(_to_rgba(self.labels, palette))
        self._map_title.set_text("labels")
        if curve := content.curve:
            self._map_title.set_text(f"{curve.step_name} {number} of {self.last}")
            self._curve_title.set_text(f"{curve.value_name} {_format_value(curve.values[number])}")
            self._curve.show(curve.values[: number + 1])
        if features := content.features:
            colors = palette[features.ids] / 255
            self._scatter.show(
                number, nearest_points(features.samples, features.path[number]), colors
            )
            if self._centers:
                is_here = np.isin(features.ids, self.labels) if self.plane else True
                self._centers.show(number, colors, is_here)

    def _mean_palette(self) -> Array:
        """Return the mean colours of this frame's ids. Earlier frames use the displayed plane."""
        palette = np.zeros_like(self.content.palette)
        final = self.content.legend.colors
        palette[1 : len(final) + 1] = final
        if self.number < self.last:
            means = mean_by_label(self._photo_of(self.plane), self.labels, len(palette) - 1, 1)
            palette[1:] = np.where(np.isnan(means), palette[1:], means.round())
        return palette

    def _add_picture(self, name: str) -> AxesImage:
        """Return a new image artist that is subsampled, but has the full image's coordinates."""
        axes = self.add_axes(self.layout.boxes[name])
        grid, step = self.content.grid, self.content.step
        photo = self._photo_of(self.plane)
        bottom, right = np.array(photo.shape[:2]) * step - 0.5
        aspect = grid.spacing[-2] / grid.spacing[-1]
        picture = axes.imshow(photo, aspect=aspect, extent=(-0.5, right, bottom, -0.5))
        axes.set(anchor="NW", xticks=[], yticks=[], autoscale_on=False)
        axes.set_axis_off()
        axes.format_coord = lambda x, y: f"@{round(x)},{round(y)}"  # type: ignore[method-assign]
        picture.set_mouseover(False)
        if self.content.is_upside_down:
            axes.invert_yaxis()
        return picture

    def _add_chart(self, name: str) -> Axes:
        left, top, width, height = self.layout.boxes[name]
        return self.add_axes(Rect(left + TICKS_LEFT, top, width - TICKS_LEFT, height - TICKS_BELOW))

    def _add_header(self) -> None:
        content, (width, height, boxes) = self.content, self.layout
        features, left = content.features, boxes["photo"].left
        parts = [counted(len(content.legend.ids), "cluster" if features else "region")]
        parts += [features.caption] if features else []
        title, room = content.title or f"{content.grid} pixels", width - 2 * left
        caption = shortened("  ·  ".join(parts), room, 10)
        x = left / width
        self.figure.text(x, 1 - 32 / height, shortened(title, room, _TITLE_SIZE), size=_TITLE_SIZE)
        self.figure.text(x, 1 - 52 / height, caption, size=10, color=MUTED)

    def _add_features(self) -> None:
        if not (features := self.content.features):
            return
        axes = self._add_chart("scatter")
        axes.set_title("pixels and centres in feature space")
        self._scatter = FeatureScatter(
            axes, features.samples, features.path, features.names, features.ids
        )
        self._centers = None
        if features.places is not None:
            self._centers = CenterPaths(self.map.axes, features.places, features.ids)
        self.moving += self._scatter.artists + (self._centers.artists if self._centers else [])

    def _add_curve(self, curve: Curve) -> None:
        axes = self._add_chart("curve")
        self._curve = CurveChart(axes, [curve.values], curve.step_name)
        self._curve_title = axes.set_title(curve.value_name)
        self.moving += [self._curve.trace, self._curve_title]

    def _add_legend(self) -> None:
        """Draw each id's badge in its colour on the map, and its bar in its mean colour."""
        box, legend = self.layout.boxes["legend"], self.content.legend
        axes = self.add_axes(box)
        axes.set(xlim=(0, box.width), ylim=(box.height, 0), autoscale_on=False, navigate=False)
        axes.set_axis_off()
        entries = list(legend_entries(legend, box.width, box.height, _name_width))
        ids = np.array([entry.id for entry in entries])
        note = ", in mean colours"
        if len(ids) < len(legend.ids):
            note = f": the largest {len(ids)} of {len(legend.ids):,}"
        axes.set_title(("final shares" if self.content.curve else "shares") + note)

        positions = np.array([(entry.badge_x, entry.y) for entry in entries])
        Badges(axes, ids).show(positions, self.content.palette[ids] / 255)
        bars = []
        for entry in entries:
            name = shortened(str(legend.names[entry.id - 1]), entry.name_width)
            left, right = entry.bar_left, entry.bar_right
            top, bottom = entry.y - BAR_HEIGHT / 2, entry.y + BAR_HEIGHT / 2
            bars.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            axes.text(entry.name_x, entry.y, name, va="center_baseline")
            axes.text(right + 5, entry.y, entry.percent, va="center_baseline", color=MUTED)
        fills = legend.colors[ids - 1] / 255
        axes.add_collection(PolyCollection(bars, facecolors=fills, edgecolors=FAINT, lw=0.5))


def _to_rgba(labels: Array, palette: Array) -> Array:
    """Return (H, W) labels as (H, W, 4) uint8 colours, with excluded pixels white."""
    rgba = np.column_stack([palette, np.full(len(palette), 255)]).astype(np.uint8)
    rgba[0] = 255
    return rgba.view(np.uint32).ravel().take(labels).view(np.uint8).reshape(*labels.shape, 4)


def _format_value(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:,.5g}"


def _name_width(name: str) -> float:
    return text_width(shortened(name, _WIDTH))
