"""The photo beside its label map, with a curve, a legend, and controls that step through frames."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.widgets import Button, Slider

from segment.arrays import Array
from segment.view.canvas import to_png, to_window
from segment.view.content import Curve, FigureContent, Plane

_SIZE = 10.0, 6.6
_LEGEND_ROWS, _LEGEND_COLUMNS = 6, 3
_FRAME_MS = 200
_ACCENT = "#d1410c"


def figure_png(content: FigureContent) -> bytes:
    return to_png(partial(View, content), _SIZE)


def show(content: FigureContent) -> None:
    to_window(partial(Viewer, content), _SIZE, content.title)


class View:
    """The drawing, at its last frame and in the middle of a stack."""

    def __init__(self, content: FigureContent, figure: Figure) -> None:
        self.content, self.figure, self.plane = content, figure, content.grid.middle
        self.last = self.number = len(content.curve.values) - 1 if content.curve else 0
        frames_in = lru_cache(maxsize=1)(content.frames)
        self._frame = lru_cache(maxsize=256)(lambda plane, number: frames_in(plane)(number))
        rgba = np.column_stack([content.palette, np.full(len(content.palette), 255)])
        rgba[0] = 255
        self._packed_palette = rgba.astype(np.uint8).view(np.uint32).ravel()

        self._photo_axes, self._label_axes = (
            figure.add_axes((x, 0.38, 0.47, 0.56)) for x in (0.02, 0.51)
        )
        aspect = content.grid.spacing[-2] / content.grid.spacing[-1]
        self._photo = self._photo_axes.imshow(content.photo(self.plane), aspect=aspect)
        self._map = self._label_axes.imshow(self._picture(), interpolation="nearest", aspect=aspect)
        for axes in self._photo_axes, self._label_axes:
            axes.set_axis_off()
        if content.curve:
            self._marker = _draw_curve(figure.add_axes((0.1, 0.18, 0.37, 0.16)), content.curve)
        _draw_legend(figure.add_axes((0.52, 0.11, 0.46, 0.24)), content)
        self.go_to_plane(self.plane)

    def go_to_plane(self, plane: Plane) -> None:
        if plane != self.plane:
            self.plane = plane
            self._photo.set_data(self.content.photo(plane))
        places = zip(self.content.grid.axes, plane, strict=False)
        title = [self.content.title or "image", *(f"{axis} = {index}" for axis, index in places)]
        self._photo_axes.set_title(", ".join(title), parse_math=False, fontsize=11)
        self.go_to(self.number)

    def go_to(self, number: int) -> None:
        self.number, title = number, "labels"
        self._map.set_data(self._picture())
        if curve := self.content.curve:
            self._marker.set_data([number], [curve.values[number]])
            step = f"{curve.step_name} {number} of {self.last}"
            title = f"{step}, {curve.value_name} {curve.values[number]:,.6g}"
        self._label_axes.set_title(title, fontsize=11)

    def _picture(self) -> Array:
        packed = self._packed_palette.take(self._frame(self.plane, self.number))
        return packed.view(np.uint8).reshape(*packed.shape, 4)


class Viewer(View):
    """The drawing with sliders, a play button and keys: arrows, Home, End and Space."""

    def __init__(self, content: FigureContent, figure: Figure) -> None:
        super().__init__(content, figure)
        self.is_playing = False
        self.slider = _slider(figure, (0.14, 0.015, 0.48, 0.04), "", self.last, self.last)
        self.slider.on_changed(self._on_slide)
        grid, width = content.grid, 0.48 if len(self.plane) == 1 else 0.2
        self.plane_sliders = [
            _slider(
                figure, (0.14 + 0.28 * n, 0.06, width, 0.04), grid.axes[n], grid.shape[n] - 1, at
            )
            for n, at in enumerate(self.plane)
        ]
        for slider in self.plane_sliders:
            slider.on_changed(self._on_plane_slide)
        self.button = Button(figure.add_axes((0.03, 0.012, 0.08, 0.046)), "Play", useblit=False)
        self.button.on_clicked(lambda _: self.toggle())
        keys = "← → step    " + "↑ ↓ slice    " * bool(self.plane) + "Space plays"
        figure.text(0.98, 0.035, keys, ha="right", va="center", color="0.4")
        self._timer = figure.canvas.new_timer(_FRAME_MS)
        self._timer.add_callback(self._advance)
        figure.canvas.mpl_connect("key_press_event", self._on_key)
        figure.canvas.mpl_connect("close_event", lambda _: self._timer.stop())

    def toggle(self) -> None:
        self.is_playing = not self.is_playing
        self.button.label.set_text("Pause" if self.is_playing else "Play")
        if self.is_playing:
            self._step_to(0 if self.number == self.last else self.number)
            self._timer.start()
        else:
            self._timer.stop()
            self.figure.canvas.draw_idle()

    def _advance(self) -> None:
        self._step_to(self.number + 1)
        if self.number == self.last and self.is_playing:
            self.toggle()

    def _step_to(self, number: int) -> None:
        self.slider.set_val(min(max(number, 0), self.last))

    def _on_slide(self, value: float) -> None:
        self.go_to(min(int(value), self.last))

    def _on_plane_slide(self, _: float) -> None:
        sliders = zip(self.plane_sliders, self.content.grid.shape, strict=False)
        self.go_to_plane(tuple(min(int(slider.val), length - 1) for slider, length in sliders))

    def _on_key(self, event: Any) -> None:
        targets = {"left": self.number - 1, "right": self.number + 1, "home": 0, "end": self.last}
        if event.key in targets:
            self._step_to(targets[event.key])
        elif event.key == " ":
            self.toggle()
        elif event.key in ("up", "down") and self.plane:
            slider, shift = self.plane_sliders[-1], 1 if event.key == "up" else -1
            slider.set_val(min(max(self.plane[-1] + shift, 0), slider.valmax))


def _slider(
    figure: Figure, place: tuple[float, float, float, float], name: str, last: int, value: int
) -> Slider:
    axes = figure.add_axes(place)
    return Slider(
        axes, name, 0, max(last, 1), valinit=value, valstep=1, color=_ACCENT, initcolor="none"
    )


def _draw_curve(axes: Axes, curve: Curve) -> Any:
    axes.plot(curve.values, color="0.3")
    axes.set(xlabel=curve.step_name, ylabel=curve.value_name)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.spines[["top", "right"]].set_visible(False)
    return axes.plot([], [], "o", color=_ACCENT)[0]


def _draw_legend(axes: Axes, content: FigureContent) -> None:
    """Each id's colour in the map, its mean colour and its share; the largest, if they are many."""
    axes.set(xlim=(0, _LEGEND_COLUMNS), ylim=(_LEGEND_ROWS + 1, 0))
    axes.set_axis_off()
    shown = np.sort(np.argsort(-content.percents, kind="stable")[: _LEGEND_ROWS * _LEGEND_COLUMNS])
    heading = "map colour, mean colour, id and final share"
    if len(shown) < len(content.percents):
        heading += f": the largest {len(shown)} of {len(content.percents):,}"
    axes.text(0, 0.4, heading, va="center", color="0.4", fontsize=9)
    n_rows = -(-len(shown) // _LEGEND_COLUMNS)
    for place, index in enumerate(shown):
        column, row = divmod(place, n_rows)
        for left, palette in (0, content.palette), (0.16, content.mean_palette):
            color = palette[index + 1] / 255
            axes.add_patch(
                Rectangle((column + left, row + 1.1), 0.14, 0.8, fc=color, ec="0.7", lw=0.5)
            )
        text = f"{index + 1}:  {content.percents[index]:.1f}%"
        axes.text(column + 0.36, row + 1.5, text, va="center", fontsize=10)
