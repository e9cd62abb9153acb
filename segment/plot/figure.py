"""The figure of a result: the image, its label map, feature space, a curve and a legend."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from segment.arrays import Array
from segment.colors.notation import ACCENT, FAINT, LUMA, MUTED, PALE
from segment.notices import counted
from segment.plot.badges import Badges, CenterPaths
from segment.plot.canvas import shortened, text_width
from segment.plot.charts import TICKS_BELOW, TICKS_LEFT, CurveChart, FeatureScatter
from segment.plot.content import (
    BAR_HEIGHT,
    MAX_LEGEND_ENTRIES,
    FeaturePlot,
    FigureContent,
    Legend,
    Plane,
    legend_entries,
    nearest_points,
)
from segment.plot.layout import HEADER_HEIGHT, MARGIN, WIDTH, FigureLayout, Rect
from segment.plot.timeline import PHASES, START, Timeline

_TITLE_SIZE, _TEXT_SIZE = 14, 10  # In points
_X_LABEL_DROP = 25  # In pixels
_FADED = 0.3  # The contrast of the image in the label map, before any pixel has a cluster


class ResultFigure:
    """Draws a result on a matplotlib figure, and moves the drawing between steps and planes.

    It starts at the last step and the middle plane. It handles no events: its methods only update
    artists, and the caller redraws those in `of_plane`, `of_result` or `of_step`.
    """

    def __init__(
        self, content: FigureContent, layout: FigureLayout, figure: Figure, view: str = "random"
    ) -> None:
        self.content, self.layout, self.figure, self.view = content, layout, figure, view
        self.plane = content.grid.middle

        self.photo, self.map = self._add_picture("photo"), self._add_picture("map")
        self.map.set_interpolation("nearest")
        self.picture_axes = self.photo.axes, self.map.axes
        self.map.axes.sharex(self.photo.axes)
        self.map.axes.sharey(self.photo.axes)
        self.photo_title, self._map_title = (axes.set_title("") for axes in self.picture_axes)
        # The artists that change with the plane, with the result, and at every step
        self.of_plane: list[Artist] = [self.photo, self.photo_title]
        self.of_result: list[Artist] = []
        self.of_step: list[Artist] = [self.map, self._map_title]
        self._add_header()
        if content.features:
            self._add_features()
        if content.curve:
            self._add_curve(content.curve.step_name)
        self.legend = _LegendChart(self.add_panel(layout.boxes["legend"]), layout.boxes["legend"])
        self.of_step += self.legend.artists
        self.load(content)
        self.go_to_plane(self.plane)

    def add_axes(self, box: Rect) -> Axes:
        width, height = self.layout.width, self.layout.height
        place = box.left / width, 1 - box.bottom / height, box.width / width, box.height / height
        return self.figure.add_axes(place)

    def add_panel(self, box: Rect) -> Axes:
        """Return invisible axes whose units are pixels from the top left of `box`."""
        axes = self.add_axes(box)
        axes.set(xlim=(0, box.width), ylim=(box.height, 0), autoscale_on=False, navigate=False)
        axes.set_axis_off()
        return axes

    def load(self, content: FigureContent, at_start: bool = False) -> None:
        """Show the last step, or the first, of another result for the same image."""
        self.content, self.timeline = content, Timeline(content)
        self.last, features = self.timeline.last, content.features
        parts = [counted(len(content.legend.ids), "cluster" if features else "region")]
        parts += [features.caption] if features else []
        self._caption.set_text(shortened("  ·  ".join(parts), self._header_width, _TEXT_SIZE))
        if features:
            self._load_features(features)
        if content.curve:
            self._curve.load(content.curve.points)
        self.go_to(0 if at_start else self.last)

    def go_to_plane(self, plane: Plane) -> None:
        """Show another plane of a stack, at the same step."""
        self.plane = plane
        self.photo.set_data(self.timeline.photo(plane))
        places = zip(self.content.grid.axes, plane, strict=False)
        self.photo_title.set_text(", ".join(f"{a} = {index}" for a, index in places) or "image")
        self.go_to(self.number)

    def go_to(self, number: int) -> None:
        """Show step `number` in the heading, the label map, the charts and the legend."""
        self.number, content = number, self.content
        self.snapshot = now = self.timeline.snapshot(number, self.plane)
        self.colors = palette = now.mean_palette if self.view == "mean" else content.palette
        if now.labels is None:
            self.map.set_data(_faded(self.timeline.photo(self.plane)))
        else:
            self.map.set_data(_to_rgba(now.labels, palette))
        self._show_phase()
        self._show_curve()
        if features := content.features:
            colors, nearest = palette[features.ids] / 255, None
            if now.labels is not None:
                nearest = nearest_points(features.samples, features.path[now.frame])
            self.scatter.show(now.iteration, nearest, colors)
            if features.places is not None:
                is_here: Array | bool = True
                if self.plane and now.labels is not None:
                    is_here = np.isin(features.ids, now.labels)
                self.centers.show(now.iteration, colors, is_here)
        is_partial = bool(self.plane) and now.frame < self.timeline.last_frame
        title = "shares in this plane" if is_partial else "shares"
        self.legend.show(now.legend, palette, "starting colours" if now.phase == START else title)

    def _add_picture(self, name: str) -> AxesImage:
        """Return a new image artist that is subsampled, but has the full image's coordinates."""
        axes = self.add_axes(self.layout.boxes[name])
        grid, step = self.content.grid, self.content.step
        bottom, right = (-(-length // step) * step - 0.5 for length in grid.shape[-2:])
        aspect, blank = grid.spacing[-2] / grid.spacing[-1], np.zeros((1, 1, 3), np.uint8)
        picture = axes.imshow(blank, aspect=aspect, extent=(-0.5, right, bottom, -0.5))
        axes.set(anchor="NW", xticks=[], yticks=[], autoscale_on=False)
        axes.set_axis_off()
        axes.format_coord = lambda x, y: f"@{round(x)},{round(y)}"  # type: ignore[method-assign]
        picture.set_mouseover(False)
        if self.content.is_upside_down:
            axes.invert_yaxis()
        return picture

    def _add_chart(self, name: str) -> Axes:
        left, top, width, height = self.layout.boxes[name]
        axes = self.add_axes(Rect(left + TICKS_LEFT, top, width - TICKS_LEFT, height - TICKS_BELOW))
        # A fixed place saves measuring every tick's label at each refit.
        axes.xaxis.set_label_coords(0.5, -_X_LABEL_DROP / (height - TICKS_BELOW))
        self.of_result += [axes.xaxis, axes.yaxis]
        return axes

    def _add_header(self) -> None:
        """Add the title and the caption, and for k-means a row that says which phase it is in."""
        content = self.content
        self._header_width = room = max(box.right for box in self.layout.boxes.values()) - MARGIN
        axes = self.add_panel(Rect(MARGIN, 0, room, HEADER_HEIGHT))
        title = shortened(content.title or f"{content.grid} pixels", room, _TITLE_SIZE)
        self.title = axes.text(0, 32, title, size=_TITLE_SIZE)
        self._caption = axes.text(0, 52, "", size=_TEXT_SIZE, color=MUTED)
        self._phases, x, y = {}, 8.0, HEADER_HEIGHT + 22
        for phase in PHASES if content.features and content.curve else ():
            self._phases[phase] = axes.text(x, y, phase, size=_TEXT_SIZE)
            x += text_width(phase, _TEXT_SIZE) + 22
        self.remark = axes.text(x, y, "", size=_TEXT_SIZE)
        self.of_result.append(self._caption)
        self.of_step += [*self._phases.values(), self.remark]

    def _show_phase(self) -> None:
        for phase, text in self._phases.items():
            is_now = phase == self.snapshot.phase
            frame = {"boxstyle": "round,pad=0.45", "fc": ACCENT if is_now else PALE, "lw": 0}
            text.set(color="white" if is_now else MUTED, bbox=frame)
        room = self._header_width - self.remark.get_position()[0]
        self.remark.set_text(shortened(self.snapshot.remark, room, _TEXT_SIZE))

    def _add_features(self) -> None:
        self._scatter_axes = self._add_chart("scatter")
        self._scatter_axes.set_title("pixels and centres in feature space")
        self.scatter, self.centers = FeatureScatter(self._scatter_axes), CenterPaths(self.map.axes)
        self.of_step += self.scatter.artists + self.centers.artists

    def _load_features(self, features: FeaturePlot) -> None:
        """Plot one or two features in the image's own units, with y running as it does there."""
        samples, path, names = features.samples, features.path, features.names
        if len(names) <= 2:
            offsets, scales = features.units
            samples, path = samples * scales + offsets, path * scales + offsets
            names = [f"{name} (pixels)" if name in ("x", "y", "z") else name for name in names]
        self.scatter.load(samples, path, names, features.ids)
        if features.names[1:] == ["y"] and not self.content.is_upside_down:
            self._scatter_axes.invert_yaxis()
        self.centers.clear()
        if features.places is not None:
            self.centers.load(features.places, features.ids)

    def _add_curve(self, step_name: str) -> None:
        axes = self._add_chart("curve")
        self._curve, self._curve_title = CurveChart(axes, step_name), axes.set_title("")
        self.of_result.append(self._curve.whole)
        self.of_step += [self._curve.trace, self._curve_title]

    def _show_curve(self) -> None:
        now, curve = self.snapshot, self.content.curve
        if not curve:
            self._map_title.set_text("labels")
            return
        self._map_title.set_text(f"{curve.step_name} {now.iteration} of {self.timeline.last_frame}")
        points = curve.points
        so_far = points[points[:, 0] <= (now.frame + now.iteration) / 2]
        value = _format_value(so_far[-1, 1]) if len(so_far) else ""
        self._curve_title.set_text(f"{curve.value_name} {value}")
        self._curve.show(so_far)


class _LegendChart:
    """Each id's badge in its colour on the map, and its share as a bar in its mean colour."""

    def __init__(self, axes: Axes, box: Rect) -> None:
        self._box, self._title, self.badges = box, axes.set_title(""), Badges(axes)
        self._bars = PolyCollection([], edgecolors=FAINT, lw=0.5)
        axes.add_collection(self._bars, autolim=False)
        self.texts = [axes.text(0, 0, "", va="center_baseline") for _ in range(MAX_LEGEND_ENTRIES)]
        self.artists = [self._title, self._bars, *self.badges.artists, *self.texts]

    def show(self, legend: Legend, palette: Array, title: str) -> None:
        entries = list(legend_entries(legend, self._box.width, self._box.height, _name_width))
        ids, has_shares = np.array([entry.id for entry in entries]), legend.counts.any()
        if len(ids) < len(legend.ids):
            title += f": {'the largest ' * int(has_shares)}{len(ids)} of {len(legend.ids):,}"
        elif has_shares:
            title += ", in mean colours"
        self._title.set_text(title)
        positions = np.array([(entry.badge_x, entry.y) for entry in entries])
        self.badges.show(ids, positions, palette[ids] / 255)

        bars = []
        for text in self.texts:
            text.set_text("")
        for entry, text in zip(entries, self.texts, strict=False):
            left, right = entry.bar_left, entry.bar_right + BAR_HEIGHT * (not has_shares)
            top, bottom = entry.y - BAR_HEIGHT / 2, entry.y + BAR_HEIGHT / 2
            bars.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            name = shortened(str(legend.shades[entry.id - 1]), entry.name_width)
            text.set_text(f"{name}  {entry.percent}" if has_shares else name)
            text.set_position((right + 5, entry.y))
        self._bars.set(verts=bars, facecolor=legend.colors[ids - 1] / 255)


def _to_rgba(labels: Array, palette: Array) -> Array:
    """Return (H, W) labels as (H, W, 4) uint8 colours, with excluded pixels white."""
    rgba = np.column_stack([palette, np.full(len(palette), 255)]).astype(np.uint8)
    rgba[0] = 255
    return rgba.view(np.uint32).ravel().take(labels).view(np.uint8).reshape(*labels.shape, 4)


def _faded(photo: Array) -> Array:
    """Return an RGB photo in pale grey, as (H, W, 4) uint8."""
    greys = np.linspace(250 * (1 - _FADED), 250, 256)[:, None].repeat(3, axis=1)
    return _to_rgba((photo @ LUMA.astype(np.float32)).clip(1, 255).astype(np.uint8), greys)


def _format_value(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= value < 1e12 else f"{value:,.5g}"


def _name_width(name: str) -> float:
    return text_width(shortened(name, WIDTH))
