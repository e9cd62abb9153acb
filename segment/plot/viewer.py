"""The figure of a result as a PNG, as the frames of an animation, and in a window with controls."""

from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.transforms import IdentityTransform
from matplotlib.widgets import Button, Slider

from segment.arrays import Array
from segment.colors.notation import ACCENT, FAINT, INK, MUTED
from segment.plot.canvas import (
    DPI,
    BlitLayers,
    Size,
    off_screen,
    rgb_of,
    shortened,
    to_png,
    to_window,
)
from segment.plot.content import FigureContent, format_percent
from segment.plot.figure import FigureLayout, Rect, ResultFigure, layout_of

_FRAME_MS = 200
_CONTROLS_HEIGHT, _BUTTON_WIDTH = 50, 64  # In pixels
_PLANE_LAYER, _STEP_LAYER, _TOOLTIP_LAYER = range(3)  # For blitting, from the bottom up


def figure_png(content: FigureContent) -> bytes:
    """Return the PNG file of the figure at its last frame."""
    layout = layout_of(content)
    return to_png(partial(ResultFigure, content, layout), _size(layout))


def figure_frames(content: FigureContent) -> Generator[Array, None, None]:
    """Yield the (H, W, 3) figure at each step. No other figure is drawn until this is closed."""
    layout = layout_of(content)
    with off_screen(_size(layout)) as figure:
        view = ResultFigure(content, layout, figure)
        layers = BlitLayers(figure, view.moving)
        figure.canvas.draw()
        for number in range(view.last + 1):
            view.go_to(number)
            layers.redraw()
            yield rgb_of(figure)


def show(content: FigureContent) -> None:
    """Open the figure in a window, and return when that is closed."""
    to_window(partial(Viewer, content), _size(_window_layout(content)), content.title)


def _window_layout(content: FigureContent) -> FigureLayout:
    layout = layout_of(content)
    return layout._replace(height=layout.height + _CONTROLS_HEIGHT)


def _size(layout: FigureLayout) -> Size:
    return layout.width / DPI, layout.height / DPI


class Viewer(ResultFigure):
    """The figure with sliders, a play button, a tooltip and keyboard shortcuts."""

    def __init__(self, content: FigureContent, figure: Figure) -> None:
        super().__init__(content, _window_layout(content), figure)
        self.is_playing = False
        self._pointer: tuple[float, float] | None = None  # In the canvas's pixels
        controls = self._add_controls()
        frame = {"boxstyle": "round,pad=0.4", "fc": INK, "ec": "white", "lw": 0.6}
        self.tip = self.map.axes.text(
            0, 0, "", color="white", bbox=frame, va="bottom", transform=IdentityTransform()
        )
        # A 2-D image never changes, so it stays in the background.
        of_plane = [self.photo, self.photo_title] if self.plane else []
        self._layers = BlitLayers(figure, of_plane, self.moving + controls, [self.tip])
        self._timer = figure.canvas.new_timer(_FRAME_MS)
        self._timer.add_callback(self._advance)
        figure.canvas.mpl_connect("key_press_event", self._on_key)
        figure.canvas.mpl_connect("motion_notify_event", self._on_move)
        figure.canvas.mpl_connect("figure_leave_event", self._on_move)
        figure.canvas.mpl_connect("close_event", lambda _: self._timer.stop())

    def toggle(self) -> None:
        """Play or pause. Playing from the last frame starts again at the first."""
        self.is_playing = not self.is_playing and self.last > 0
        self.button.label.set_text("Pause" if self.is_playing else "Play")
        if self.is_playing:
            self._step_to(0 if self.number == self.last else self.number)
            self._timer.start()
        else:
            self._timer.stop()
            self._redraw(_STEP_LAYER)

    def _add_controls(self) -> list[Artist]:
        """Add the button, the sliders and the hint, and return their artists that move."""
        width, height, boxes = self.layout
        margin, top, has_steps = boxes["photo"].left, height - _CONTROLS_HEIGHT, self.last > 0
        self.button = self._add_play_button(Rect(margin, top, _BUTTON_WIDTH, 26))
        left = margin + _BUTTON_WIDTH if has_steps else margin
        pitch = (width - margin - left) / max(has_steps + len(self.plane), 1)

        def slot(number: int) -> Rect:
            return Rect(left + number * pitch + 36, top + 4, pitch - 44, 18)

        grid = self.content.grid
        self.slider = self._add_slider(slot(0), "", self.last, self.last)
        self.slider.on_changed(self._on_slide)
        self.plane_sliders = [
            self._add_slider(slot(has_steps + n), grid.axes[n], grid.shape[n] - 1, index)
            for n, index in enumerate(self.plane)
        ]
        for slider in self.plane_sliders:
            slider.on_changed(self._on_plane_slide)
        for axes in self.button.ax, self.slider.ax:  # With one frame, there is nothing to play.
            axes.set_visible(has_steps)

        keys = ["← → step", "Space plays"] * has_steps + ["↑ ↓ slice"] * bool(self.plane)
        hint = "     ".join([*keys, "M mean colours"])
        self.figure.text(1 - margin / width, 9 / height, hint, ha="right", color=MUTED)
        sliders = [self.slider] * has_steps + self.plane_sliders
        parts = [part for slider in sliders for part in (slider.poly, *slider.ax.lines)]
        return parts + [self.button.label] * has_steps

    def _add_play_button(self, box: Rect) -> Button:
        button = Button(self.add_axes(box), "Play", color=FAINT, hovercolor=FAINT, useblit=False)
        button.ax.spines[:].set_visible(False)
        button.on_clicked(lambda _: self.toggle())
        button.drawon = False
        return button

    def _add_slider(self, box: Rect, name: str, last: int, value: int) -> Slider:
        style: dict[str, Any] = {"color": ACCENT, "track_color": FAINT, "initcolor": "none"}
        slider = Slider(
            self.add_axes(box), name, 0, max(last, 1), valinit=value, valstep=1, **style
        )
        slider.label.set_x(-12 / box.width)
        slider.valtext.set_visible(False)
        slider.drawon = False
        return slider

    def _redraw(self, layer: int) -> None:
        self._move_tooltip()
        self._layers.redraw(layer)

    def _move_tooltip(self) -> None:
        self.tip.set_text("")
        for axes in self.picture_axes:
            if self._pointer and axes.bbox.contains(*self._pointer):
                x, y = axes.transData.inverted().transform(self._pointer)
                self.tip.set_text(self._describe(x, y))
                side = 1 if self._pointer[0] < self.figure.bbox.width / 2 else -1
                self.tip.set_position((self._pointer[0] + 12 * side, self._pointer[1] + 12))
                self.tip.set_horizontalalignment("left" if side > 0 else "right")

    def _describe(self, x: float, y: float) -> str:
        """Return the tooltip for a point in the image: its id, and that id's name and share."""
        labels, content = self.labels, self.content
        row, column = (int((place + 0.5) // content.step) for place in (y, x))
        if not (0 <= row < labels.shape[0] and 0 <= column < labels.shape[1]):
            return ""
        if not (label := int(labels[row, column])):
            return "excluded"
        if self.number == self.last and label <= len(content.legend.percents):
            name = shortened(str(content.legend.names[label - 1]), 240)
            return f"id {label}  ·  {name}  ·  {format_percent(content.legend.percents[label - 1])}"
        percent = 100 * np.count_nonzero(labels == label) / np.count_nonzero(labels)
        return f"id {label}  ·  {format_percent(percent)}" + " of this plane" * bool(self.plane)

    def _advance(self) -> None:
        self._step_to(self.number + 1)
        if self.number == self.last and self.is_playing:
            self.toggle()

    def _step_to(self, number: int) -> None:
        self.slider.set_val(min(max(number, 0), self.last))

    def _on_slide(self, value: float) -> None:
        self.go_to(min(int(value), self.last))
        self._redraw(_STEP_LAYER)

    def _on_plane_slide(self, _: float) -> None:
        sliders = zip(self.plane_sliders, self.content.grid.shape, strict=False)
        self.go_to_plane(tuple(min(int(slider.val), length - 1) for slider, length in sliders))
        self._redraw(_PLANE_LAYER)

    def _on_move(self, event: Any) -> None:
        is_over = event.name == "motion_notify_event" and event.inaxes in self.picture_axes
        if is_over or self._pointer:
            self._pointer = (event.x, event.y) if is_over else None
            self._redraw(_TOOLTIP_LAYER)

    def _on_key(self, event: Any) -> None:
        targets = {"left": self.number - 1, "right": self.number + 1, "home": 0, "end": self.last}
        if event.key in targets:
            self._step_to(targets[event.key])
        elif event.key == " ":
            self.toggle()
        elif event.key in ("m", "M"):
            self.in_means = not self.in_means
            self._step_to(self.number)
        elif event.key in ("up", "down") and self.plane:
            slider, shift = self.plane_sliders[-1], 1 if event.key == "up" else -1
            slider.set_val(min(max(self.plane[-1] + shift, 0), slider.valmax))
