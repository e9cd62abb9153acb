"""The figure of a result as a PNG, as the frames of an animation, and in a window with controls."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.transforms import IdentityTransform
from matplotlib.widgets import Slider

from segment.arrays import Array
from segment.colors.notation import INK, MUTED
from segment.errors import SegmentError
from segment.options import DEFAULT_FPS, STRATEGIES
from segment.plot.badges import CenterPaths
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
from segment.plot.controls import (
    BUTTON_HEIGHT,
    PANEL_HEIGHT,
    PANEL_WIDTH,
    Buttons,
    FitPanel,
    new_slider,
    set_quietly,
    slider_artists,
)
from segment.plot.figure import ResultFigure
from segment.plot.layout import MARGIN, FigureLayout, Rect, layout_of
from segment.plot.refitting import GIVEN, FitSettings, Refitter

# In pixels
_MAX_WINDOW_WIDTH, _BAR_HEIGHT = 1280, 56
_PLAY_WIDTH, _ARROW_WIDTH, _VIEW_WIDTH, _GAP = 60, 30, 104, 5
_PROBE_STEP = 8

# For blitting, from the bottom up
_PLANE_LAYER, _RESULT_LAYER, _STEP_LAYER, _TOOLTIP_LAYER = range(4)


def figure_png(content: FigureContent, view: str = "random") -> bytes:
    """Return the PNG file of the figure at its last step."""
    layout = layout_of(content)
    return to_png(partial(ResultFigure, content, layout, view=view), _size(layout))


def figure_frames(content: FigureContent, view: str) -> Generator[Array, None, None]:
    """Yield the (H, W, 3) figure at each step. No other figure is drawn until this is closed."""
    layout = layout_of(content)
    with off_screen(_size(layout)) as figure:
        drawing = ResultFigure(content, layout, figure, view)
        layers = BlitLayers(figure, drawing.of_step)
        figure.canvas.draw()
        for number in range(drawing.last + 1):
            drawing.go_to(number)
            layers.redraw()
            yield rgb_of(figure)


def show(content: FigureContent, view: str, fps: float, refitter: Refitter | None) -> None:
    """Open the figure in a window, and return when that is closed."""
    viewer = partial(Viewer, content, view=view, fps=fps, refitter=refitter)
    to_window(viewer, window_size(content, refitter), content.title)


def window_size(content: FigureContent, refitter: Refitter | None) -> Size:
    return _size(_window_layout(content, refitter))


def _window_layout(content: FigureContent, refitter: Refitter | None) -> FigureLayout:
    """Return the figure's layout, with room below for the steps and beside it for any panel."""
    if not refitter:
        width, height, boxes = layout_of(content)
        return FigureLayout(width, height + _BAR_HEIGHT, boxes)
    width, height, boxes = layout_of(content, _MAX_WINDOW_WIDTH - PANEL_WIDTH)
    return FigureLayout(width + PANEL_WIDTH, max(height + _BAR_HEIGHT, PANEL_HEIGHT), boxes)


def _size(layout: FigureLayout) -> Size:
    return layout.width / DPI, layout.height / DPI


class Viewer(ResultFigure):
    """The figure with controls to step through it and, given a `refitter`, to fit it again.

    For k-means it opens on the start.
    """

    def __init__(
        self,
        content: FigureContent,
        figure: Figure,
        view: str = "random",
        fps: float = DEFAULT_FPS,
        refitter: Refitter | None = None,
    ) -> None:
        self._placed: CenterPaths | None = None  # The clicked centres, on the image
        super().__init__(content, _window_layout(content, refitter), figure, view)
        self.is_playing, self._refitter = False, refitter
        self._pointer: tuple[float, float] | None = None  # In the canvas's pixels
        self.of_step += self._add_bar(self.layout.width - PANEL_WIDTH * bool(refitter))
        if refitter:
            self.panel = FitPanel(self, refitter, self.refit, self.save)
            self._placed = CenterPaths(self.photo.axes)
            self.of_result += self.panel.artists
            self.of_step += self._placed.artists
        frame = {"boxstyle": "round,pad=0.4", "fc": INK, "ec": "white", "lw": 0.6}
        self.tip = self.map.axes.text(
            0, 0, "", color="white", bbox=frame, va="bottom", transform=IdentityTransform()
        )
        self._layers = BlitLayers(figure, self.of_plane, self.of_result, self.of_step, [self.tip])
        self.timer = figure.canvas.new_timer(round(1000 / fps))
        self.timer.add_callback(self._advance)
        figure.canvas.mpl_connect("key_press_event", self._on_key)
        figure.canvas.mpl_connect("button_press_event", self._on_click)
        figure.canvas.mpl_connect("motion_notify_event", self._on_move)
        figure.canvas.mpl_connect("figure_leave_event", self._on_move)
        figure.canvas.mpl_connect("close_event", lambda _: self.timer.stop())
        self.go_to(0 if self.timeline.alternates and self.timeline.last_frame else self.last)
        self._refresh_bar()

    def go_to(self, number: int) -> None:
        super().go_to(number)
        if self._placed:
            points = np.array(self.panel.settings.points).reshape(-1, 2 + len(self.plane))
            ids = np.arange(1, len(points) + 1)
            is_here = (points[:, :-2] == self.plane).all(axis=1)
            self._placed.load(points[None, :, :-3:-1], ids)
            self._placed.show(0, self.colors[ids] / 255, is_here)

    def toggle(self) -> None:
        """Play or pause. Playing from the last step starts again at the first."""
        self.is_playing = not self.is_playing and self.last > 0
        if self.is_playing:
            self._step_to(0 if self.number == self.last else self.number)
            self.timer.start()
        else:
            self.timer.stop()
            self._redraw(_STEP_LAYER)

    def refit(self, settings: FitSettings) -> None:
        """Fit with other settings, and show the end, or the start if the user is choosing one."""
        assert self._refitter
        old = self.panel.settings
        starts = {name: getattr(old, name) for name in ("start", "n_init", "seed", "points")}
        is_about_start = settings.points != old.points and bool(settings.points)
        is_about_start |= settings._replace(**starts) == old
        at_start = is_about_start and self.number == 0
        self._replace_result(partial(self._refitter.refit, settings), settings, "", at_start)

    def save(self) -> None:
        """Write the whole run of the present settings at full size, and show its end."""
        assert self._refitter
        assert self._refitter.save
        settings = self.panel.settings
        self.panel.show(settings, "Saving…")
        self._redraw(_RESULT_LAYER)
        self.figure.canvas.flush_events()
        status = "Saved. The command that makes it again is in the terminal."
        self._replace_result(partial(self._refitter.save, settings, self.view), settings, status)

    def _replace_result(
        self,
        make: Callable[[], FigureContent],
        settings: FitSettings,
        status: str,
        at_start: bool = False,
    ) -> None:
        """Show the result that `make` returns. If it fails, say why and keep the present one."""
        self.is_playing = False
        self.timer.stop()
        photo = self.timeline.photo(self.plane)
        try:
            content = make()
        except SegmentError as error:
            self.panel.show(self.panel.settings, str(error), is_error=True)
        else:
            self.panel.show(settings, status)
            with self._keeping_zoom():
                self.load(content, at_start)
        # An image of many bands is shown in false colours that tell its clusters apart.
        some = np.s_[::_PROBE_STEP, ::_PROBE_STEP]
        is_same = np.array_equal(photo[some], self.timeline.photo(self.plane)[some])
        if not is_same:
            self.go_to_plane(self.plane)
        self._redraw(_RESULT_LAYER if is_same else _PLANE_LAYER)

    @contextmanager
    def _keeping_zoom(self) -> Iterator[None]:
        """Keep the pictures' zoom, while the toolbar forgets its views of the old charts."""
        toolbar, axes = self.figure.canvas.toolbar, self.photo.axes
        limits = axes.axis()
        if toolbar:
            toolbar.home()
            toolbar.update()
        yield
        if toolbar and axes.axis() != limits:
            toolbar.push_current()  # The new home
            axes.axis(limits)

    def _add_bar(self, width: int) -> list[Artist]:
        """Add the buttons, sliders and hint under the figure, and return the artists that move."""
        top, right = self.layout.height - _BAR_HEIGHT, width - MARGIN - _VIEW_WIDTH
        self.buttons = Buttons(self.add_panel(Rect(0, top, width, _BAR_HEIGHT)))
        box, moving = Rect(MARGIN, 2, 0, BUTTON_HEIGHT), list[Artist]()
        if has_steps := self.last > 0:  # With one frame, there is nothing to play.
            box = box._replace(width=_PLAY_WIDTH)
            moving.append(self.buttons.add("Play", box, self.toggle))
            for arrow, shift in ("←", -1), ("→", 1):
                box = box._replace(left=box.right + _GAP, width=_ARROW_WIDTH)
                self.buttons.add(arrow, box, partial(self._step_by, shift))
        view_box = box._replace(left=right, width=_VIEW_WIDTH)
        self.buttons.add("mean colours", view_box, self._toggle_view, lambda: self.view == "mean")

        grid = self.content.grid
        lasts = {"": self.last} if has_steps else {}
        lasts |= {grid.axes[n]: grid.shape[n] - 1 for n in range(len(self.plane))}
        pitch = (right - box.right) / max(len(lasts), 1)
        self.sliders: dict[str, Slider] = {}  # Under the name of an axis, or "" for the steps
        for number, (name, last) in enumerate(lasts.items()):
            place = Rect(box.right + number * pitch + 24, top + 6, pitch - 48, 18)
            slider = self.sliders[name] = new_slider(self.add_axes(place), last)
            slider.label.set(text=name, x=-12 / place.width)
            slider.on_changed(self._on_plane_slide if name else self._step_to)
            moving += slider_artists(slider)

        keys = ["← → step", "Space plays"] * has_steps + ["↑ ↓ slice"] * bool(self.plane)
        hint = "     ".join([*keys, "M mean colours"])
        self.buttons.axes.text(width - MARGIN, _BAR_HEIGHT - 10, hint, ha="right", color=MUTED)
        return [*moving, self.buttons.tints]

    def _refresh_bar(self) -> None:
        self.buttons.refresh()
        for name, index in zip(self.content.grid.axes, self.plane, strict=False):
            set_quietly(self.sliders[name], index)
        if slider := self.sliders.get(""):
            self.buttons.by_name["Play"].label.set_text("Pause" if self.is_playing else "Play")
            slider.valmax = max(self.last, 1)
            slider.ax.set_xlim(0, slider.valmax)
            set_quietly(slider, self.number)

    def _redraw(self, layer: int) -> None:
        self._refresh_bar()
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
        labels, legend = self.snapshot.labels, self.snapshot.legend
        row, column = (int((place + 0.5) // self.content.step) for place in (y, x))
        if labels is None or not (0 <= row < labels.shape[0] and 0 <= column < labels.shape[1]):
            return ""
        if not (label := int(labels[row, column])):
            return "excluded"
        if label > len(legend.names):  # A small region that was merged after the last frame
            return f"id {label}"
        name = shortened(str(legend.shades[label - 1]), 240)
        return f"id {label}  ·  {name}  ·  {format_percent(legend.percents[label - 1])}"

    def _advance(self) -> None:
        self._step_by(1)
        if self.number == self.last and self.is_playing:
            self.toggle()

    def _step_by(self, shift: int) -> None:
        self._step_to(self.number + shift)

    def _step_to(self, number: float) -> None:
        self.go_to(min(max(int(number), 0), self.last))
        self._redraw(_STEP_LAYER)

    def _toggle_view(self) -> None:
        self.view = "random" if self.view == "mean" else "mean"
        self._step_to(self.number)

    def _on_plane_slide(self, _: float) -> None:
        grid = self.content.grid
        indices = [int(self.sliders[name].val) for name in grid.axes[:-2]]
        self.go_to_plane(tuple(np.clip(indices, 0, np.subtract(grid.shape[:-2], 1)).tolist()))
        self._redraw(_PLANE_LAYER)

    def _on_click(self, event: Any) -> None:
        """Add a starting centre where the image was clicked. A right click takes the last back."""
        can_place = self._refitter and "points" in self._refitter.controls
        is_zooming = self.figure.canvas.widgetlock.locked()
        if not can_place or is_zooming or event.inaxes is not self.photo.axes:
            return
        settings, shape = self.panel.settings, self.content.grid.shape[-2:]
        place = np.rint([event.ydata, event.xdata]).astype(int).clip(0, np.subtract(shape, 1))
        if event.button == 1:
            points = *settings.points, (*self.plane, *place.tolist())
        elif event.button == 3 and settings.points:
            points = settings.points[:-1]
        else:
            return
        start = STRATEGIES[0] if settings.start == GIVEN else settings.start
        self.refit(settings._replace(points=points, n_clusters=len(points) or 1, start=start))

    def _on_move(self, event: Any) -> None:
        is_over = event.name == "motion_notify_event" and event.inaxes in self.picture_axes
        is_over = is_over and not event.button  # A drag of the toolbar moves the pictures.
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
            self._toggle_view()
        elif event.key in ("up", "down") and self.plane:
            slider = self.sliders[self.content.grid.axes[-3]]
            slider.set_val(self.plane[-1] + (1 if event.key == "up" else -1))
