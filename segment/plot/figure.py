"""The figure of a result: the photo, its label map, feature space, a curve and a legend."""

from functools import lru_cache

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import EngFormatter, MaxNLocator

from segment.arrays import Array, Floats, strips
from segment.colors.notation import ACCENT, FAINT, MUTED
from segment.measure.properties import mean_by_label
from segment.notices import counted
from segment.plot.content import Curve, FigureContent, Plane
from segment.plot.layout import Box, Layout, arrange
from segment.plot.legend import draw_legend
from segment.plot.scatter import Centers, Scatter
from segment.plot.style import shortened

_TICKS_LEFT, _TICKS_BELOW = 52, 38  # The room for a chart's ticks and labels, in pixels
_TITLE_SIZE = 14


def layout_of(content: FigureContent) -> Layout:
    height, width = np.multiply(content.grid.shape[-2:], content.grid.spacing[-2:])
    has_scatter, has_curve = content.features is not None, content.curve is not None
    return arrange(width / height, has_scatter, has_curve, len(content.ids))


class View:
    """The drawing, at first at its last frame and in the middle of a stack."""

    def __init__(self, content: FigureContent, layout: Layout, figure: Figure) -> None:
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
        self.moving: list[Artist] = [self.map, self._map_title]  # What a step changes
        self._add_header()
        self._add_features()
        if content.curve:
            self._add_curve(content.curve)
        draw_legend(self.add_axes(layout.boxes["legend"]), layout.boxes["legend"], content)
        self.go_to_plane(self.plane)

    @property
    def labels(self) -> Array:
        """Those that the map shows."""
        return self._frame(self.plane, self.number)

    def add_axes(self, box: Box) -> Axes:
        width, height = self.layout.width, self.layout.height
        place = box.left / width, 1 - box.bottom / height, box.width / width, box.height / height
        return self.figure.add_axes(place)

    def go_to_plane(self, plane: Plane) -> None:
        self.plane = plane
        self.photo.set_data(self._photo_of(plane))
        places = zip(self.content.grid.axes, plane, strict=False)
        self.photo_title.set_text(", ".join(f"{a} = {index}" for a, index in places) or "image")
        self.go_to(self.number)

    def go_to(self, number: int) -> None:
        self.number, content = number, self.content
        palette = self._mean_palette() if self.in_means else content.palette
        self.map.set_data(_painted(self.labels, palette))
        self._map_title.set_text("labels")
        if curve := content.curve:
            self._map_title.set_text(f"{curve.step_name} {number} of {self.last}")
            self._curve_title.set_text(f"{curve.value_name} {_rounded(curve.values[number])}")
            self._trace.set_data(np.arange(number + 1), curve.values[: number + 1])
        if features := content.features:
            colors = palette[features.ids] / 255
            self._scatter.show(number, _nearest(features.samples, features.path[number]), colors)
            if self._centers:
                is_here = np.isin(features.ids, self.labels) if self.plane else True
                self._centers.show(number, colors, is_here)

    def _mean_palette(self) -> Array:
        """Before the last frame, that of the photo as it is shown, under each label."""
        palette = np.zeros_like(self.content.palette)
        palette[: len(self.content.mean_palette)] = self.content.mean_palette
        if self.number < self.last:
            means = mean_by_label(self._photo_of(self.plane), self.labels, len(palette) - 1, 1)
            palette[1:] = np.where(np.isnan(means), palette[1:], means.round())
        return palette

    def _add_picture(self, name: str) -> AxesImage:
        """Its coordinates are those of the whole image, though its pixels are thinned."""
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
        return self.add_axes(
            Box(left + _TICKS_LEFT, top, width - _TICKS_LEFT, height - _TICKS_BELOW)
        )

    def _add_header(self) -> None:
        content, (width, height, boxes) = self.content, self.layout
        features, left = content.features, boxes["photo"].left
        parts = [counted(len(content.ids), "cluster" if features else "region")]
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
        self._scatter = Scatter(axes, features.samples, features.path, features.names, features.ids)
        self._centers = None
        if features.places is not None:
            self._centers = Centers(self.map.axes, features.places, features.ids)
        self.moving += self._scatter.artists + (self._centers.artists if self._centers else [])

    def _add_curve(self, curve: Curve) -> None:
        axes = self._add_chart("curve")
        axes.plot(curve.values, color=FAINT)
        axes.set_xlabel(curve.step_name)
        axes.xaxis.set_major_locator(
            MaxNLocator(8, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_formatter(
            EngFormatter(sep="") if curve.values.max() >= 1e4 else "{x:,.6g}"
        )
        (self._trace,) = axes.plot([], [], "o-", color=ACCENT, markevery=[-1], clip_on=False)
        self._curve_title = axes.set_title(curve.value_name)
        self.moving += [self._trace, self._curve_title]


def _painted(labels: Array, palette: Array) -> Array:
    """As RGBA, with excluded pixels white."""
    rgba = np.column_stack([palette, np.full(len(palette), 255)]).astype(np.uint8)
    rgba[0] = 255
    return rgba.view(np.uint32).ravel().take(labels).view(np.uint8).reshape(*labels.shape, 4)


def _nearest(samples: Floats, centers: Floats) -> Array:
    squares = (centers**2).sum(axis=1)
    parts = strips(max(len(samples), 1), len(centers))
    return np.concatenate([(squares - 2 * samples[p] @ centers.T).argmin(axis=1) for p in parts])


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:,.5g}"
