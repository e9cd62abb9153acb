"""The window in which cut-outs are made: drag a box, paint, zoom, and go from photo to photo."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import MouseButton
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, IdentityTransform
from PIL import Image

from segment.arrays import Array
from segment.colors.notation import ACCENT, MUTED
from segment.errors import SegmentError
from segment.plot.canvas import BlitLayers, shortened, to_window
from segment.plot.controls import Buttons
from segment.plot.layout import Rect
from segment.plot.sheet import on_checks
from segment.plot.viewport import Viewport

_SIZE = 12.0, 6.8
_HEAD, _BAR, _GAP = 0.35, 0.6, 0.1  # In inches
_KEEP, _DROP, _BOX = "#00d747", "#ff2a2a", "#ffd400"
_BRUSH, _WIDEST_BRUSH = 6.0, 150.0  # In screen pixels, so zooming in paints finer
_STEP = 2**0.5  # The factor of one step of the zoom or the brush
_BOX_HELP = "Drag a box around the object, or choose Paint to mend this cut."
_PAINT_HELP = "The left button keeps, the right one drops, and the middle one pans."
_OTHER_KEYS = {"z": "u", "=": "+", "pageup": "left", "pagedown": "right"}


class CutEditor(Protocol):
    """What the window needs of `cutout.editing.Editor`."""

    photo: Array

    @property
    def box(self) -> Sequence[int] | None: ...
    def set_box(self, places: Array) -> None: ...
    def paint(self, places: Array, is_kept: bool, width: int) -> None: ...
    def undo(self) -> None: ...
    def pictures(self) -> tuple[Array, Array]: ...


class CutAlbum(Protocol):
    """What the window needs of `results.album.Album`."""

    titles: Sequence[str]
    index: int

    @property
    def can_save(self) -> bool: ...
    @property
    def editor(self) -> CutEditor: ...
    def turn(self, step: int) -> str: ...
    def save(self) -> None: ...


def show(album: CutAlbum, title: str) -> None:
    """Open the window, and return when it is closed."""
    with matplotlib.rc_context({"toolbar": "none"}):  # Its Save would be a picture of the window.
        to_window(partial(CutWindow, album), _SIZE, title)


class _PixelArtist(Artist):
    """Draws pixels on the screen as they are, since `imshow` would take longer than the cut."""

    def __init__(self) -> None:
        super().__init__()
        self.corner, self.picture = (0, 0), np.zeros((1, 1, 4), np.uint8)

    def draw(self, renderer: Any) -> None:
        context = renderer.new_gc()
        renderer.draw_image(context, *self.corner, self.picture[::-1])
        context.restore()


class CutWindow:
    """The photo with its hints on the left, and the cut-out on the right. Both take the mouse."""

    def __init__(self, album: CutAlbum, figure: Figure) -> None:
        self.album, self.figure, self.brush = album, figure, _BRUSH
        self.panels = _PixelArtist(), _PixelArtist()
        self._box, self._trace = Line2D([], [], color=_BOX), Line2D([], [], solid_capstyle="round")
        self._tip = Line2D([], [], marker="o", markerfacecolor="none", markeredgecolor=ACCENT)
        for artist in *self.panels, self._box, self._trace, self._tip:
            artist.set_transform(IdentityTransform())  # Places are the screen's pixels.
            figure.add_artist(artist)
        self.heading = figure.text(0.01, 0.975, "", va="center", weight="bold", parse_math=False)
        self.status = figure.text(0.99, 0.975, "", ha="right", va="center", parse_math=False)
        self._dragged: list[tuple[float, float]] = []  # On the screen
        self._button = MouseButton.LEFT
        self._actions: dict[str, Callable[[], None]] = {}
        self.is_boxing = False
        self._add_buttons()
        self._pointer = BlitLayers(figure, [self._trace, self._tip])
        self._connect()
        self._open()

    @property
    def editor(self) -> CutEditor:
        return self.album.editor

    def undo(self) -> None:
        self.editor.undo()
        self._show_cut()

    def save(self) -> None:
        try:
            self.album.save()
            self._say("Saved.")
        except SegmentError as error:  # The work is not lost, and can be saved once that is mended.
            self._say(f"Not saved: {error}", ACCENT)

    def turn(self, step: int) -> None:
        """Go to the next photo or the one before, unless this one's changes cannot be saved."""
        index = self.album.index
        try:
            remark = self.album.turn(step)
        except SegmentError as error:
            self._say(f"Not saved: {error}", ACCENT)
            return
        if self.album.index != index:
            self._open()
        if remark:
            self._say(remark, ACCENT)

    def _add_buttons(self) -> None:
        tools: dict[str, tuple[str, Callable[[], None]]] = {
            "b": ("Box (B)", partial(self._choose, is_boxing=True)),
            "p": ("Paint (P)", partial(self._choose, is_boxing=False)),
            "u": ("Undo (U)", self.undo),
            "[": ("Thinner ( [ )", partial(self._scale_brush, 1 / _STEP)),
            "]": ("Thicker ( ] )", partial(self._scale_brush, _STEP)),
            "+": ("Zoom in (+)", partial(self._zoom, _STEP)),
            "-": ("Zoom out (−)", partial(self._zoom, 1 / _STEP)),
            "f": ("Fit (F)", partial(self._zoom, 0)),
        }
        if self.album.can_save:
            tools["s"] = "Save (S)", self.save
        if len(self.album.titles) > 1:
            tools["left"] = "Previous (←)", partial(self.turn, -1)
            tools["right"] = "Next (→)", partial(self.turn, 1)
        self._actions = {key: action for key, (_, action) in tools.items()}
        axes = self.figure.add_axes((0.01, 0.015, 0.98, 0.06))
        axes.set(xlim=(0, 1100), ylim=(40, 0))
        axes.set_axis_off()
        self.buttons = Buttons(axes)
        states = {"b": lambda: self.is_boxing, "p": lambda: not self.is_boxing}
        for place, (key, (name, action)) in enumerate(tools.items()):
            box = Rect(100 * place, 5, 95, 30)
            self.buttons.add(name, box, action, states.get(key, lambda: False))

    def _connect(self) -> None:
        canvas = self.figure.canvas
        if manager := canvas.manager:  # matplotlib's own keys would pan, or save a plot.
            canvas.mpl_disconnect(manager.key_press_handler_id or 0)
        canvas.mpl_connect("button_press_event", self._on_press)
        canvas.mpl_connect("motion_notify_event", self._on_move)
        canvas.mpl_connect("button_release_event", self._on_release)
        canvas.mpl_connect("scroll_event", self._on_scroll)
        canvas.mpl_connect("key_press_event", self._on_key)
        canvas.mpl_connect("resize_event", lambda _: self._show_view())

    def _choose(self, is_boxing: bool) -> None:
        self.is_boxing = is_boxing
        self.buttons.refresh()
        self._say(_BOX_HELP if is_boxing else f"Brush: {self._brush_width} px. {_PAINT_HELP}")

    def _say(self, text: str, color: str = MUTED) -> None:
        self.status.set(text=shortened(text, 0.66 * self.figure.bbox.width), color=color)
        self.figure.canvas.draw_idle()

    @property
    def _brush_width(self) -> int:
        """The width of a stroke, in pixels of the photo."""
        return max(1, round(self.brush / self.view.scale))

    def _scale_brush(self, factor: float) -> None:
        self.brush = min(max(self.brush * factor, 1), _WIDEST_BRUSH)
        self._tip.set_markersize(self.brush * 72 / self.figure.dpi)
        self._choose(is_boxing=False)

    def _zoom(self, factor: float, pivot: Array | None = None) -> None:
        self.view.zoom(factor, pivot)
        self._show_view()

    def _open(self) -> None:
        """Show the album's current photo, whole. In a folder, most photos need only a stroke."""
        titles, index = self.album.titles, self.album.index
        place = f"{index + 1} of {len(titles)}:  " if len(titles) > 1 else ""
        self.heading.set_text(place + shortened(titles[index], 250))
        self._photo = Image.fromarray(self.editor.photo)
        self.view = Viewport(self._photo.size, np.ones(2))
        self.is_boxing = self.editor.box is None and len(titles) == 1
        self._show_cut()

    def _show_cut(self) -> None:
        rgba, strokes = self.editor.pictures()
        self._cutout = Image.fromarray(rgba).convert("RGBa")  # Premultiplied, for resizing
        self._strokes = [Image.fromarray((strokes == side) * np.uint8(170)) for side in (1, 2)]
        self._show_view()

    def _show_view(self) -> None:
        (width, height), dpi, view = self.figure.bbox.size, self.figure.dpi, self.view
        head, bar, gap = _HEAD * dpi, _BAR * dpi, _GAP * dpi
        view.room = np.maximum([(width - 3 * gap) / 2, height - head - bar], 1)
        photo, cutout = view.of(self._photo), view.of(self._cutout).convert("RGBA")
        hinted = Image.composite(photo, photo.point(lambda level: 0.55 * level), cutout)
        for color, strokes in zip((_KEEP, _DROP), self._strokes, strict=True):
            hinted.paste(color, mask=view.of(strokes))
        bottom = int((height - head + bar - photo.height) / 2)
        lefts = int((width - gap) / 2) - photo.width, int((width + gap) / 2)
        for panel, left, picture in zip(
            self.panels, lefts, (hinted, on_checks(cutout)), strict=True
        ):
            panel.corner, panel.picture = (left, bottom), np.array(picture.convert("RGBA"))
        self._box.set_data([], [])
        if self.editor.box:
            corners = (np.reshape(self.editor.box, (2, 2)) - view.origin) * view.scale
            self._box.set_data(*_rectangle(*corners * [1, -1] + self._top_left(0)))
            self._box.set_clip_box(Bbox.from_bounds(lefts[0], bottom, *photo.size).padded(1))
        self._choose(self.is_boxing)

    def _top_left(self, panel: int) -> Array:
        return np.add(self.panels[panel].corner, [0, self.view.size[1]])

    def _in_photo(self, on_screen: Array) -> Array:
        """Return (n, 2) places on the screen as places in the photo, by the first one's panel."""
        corner = self._top_left(int(on_screen[0, 0] > self.figure.bbox.width / 2))
        return np.asarray((on_screen - corner) * [1, -1] / self.view.scale + self.view.origin)

    def _is_over_photos(self, event: Any) -> bool:
        return bool(event.y > _BAR * self.figure.dpi and not event.inaxes)

    @property
    def _is_dragging_box(self) -> bool:
        return self.is_boxing and self._button == MouseButton.LEFT

    def _on_press(self, event: Any) -> None:
        if self._dragged or event.button > MouseButton.RIGHT or not self._is_over_photos(event):
            return
        self._button, self._dragged = event.button, [(event.x, event.y)]
        color = _KEEP if event.button == MouseButton.LEFT else _DROP
        self._trace.set(color=color, linewidth=self.brush * 72 / self.figure.dpi)
        if self._is_dragging_box:
            self._trace.set(color=_BOX, linewidth=1.5)

    def _on_move(self, event: Any) -> None:
        place = event.x, event.y
        self._tip.set(data=np.transpose([place]), markersize=self.brush * 72 / self.figure.dpi)
        self._tip.set_visible(self._is_over_photos(event) and not self.is_boxing)
        if self._dragged and self._button == MouseButton.MIDDLE:
            self.view.pan(np.subtract(place, self._dragged[0]) * [1, -1])
            self._dragged = [place]
            self._show_view()
            return
        if self._dragged:
            self._dragged.append(place)
            places = np.array(self._dragged)
            line = _rectangle(places[0], places[-1]) if self._is_dragging_box else places.T
            self._trace.set_data(*line)
        self._pointer.redraw()

    def _on_release(self, event: Any) -> None:
        if not self._dragged or event.button != self._button:
            return
        on_screen, self._dragged = np.array([*self._dragged, (event.x, event.y)]), []
        if self._button == MouseButton.MIDDLE:
            return
        places = self._in_photo(on_screen)
        in_view = (places - self.view.origin) * self.view.scale
        if self._is_dragging_box and np.ptp(on_screen[[0, -1]], axis=0).min() > 3:
            self.editor.set_box(places[[0, -1]])
            self.is_boxing = False
        elif ((in_view >= 0) & (in_view < self.view.size)).all(axis=1).any():
            self.editor.paint(places, self._button == MouseButton.LEFT, self._brush_width)
        self._trace.set_data([], [])
        self._show_cut()

    def _on_scroll(self, event: Any) -> None:
        if not self._dragged:
            self._zoom(_STEP**event.step, self._in_photo(np.array([(event.x, event.y)]))[0])

    def _on_key(self, event: Any) -> None:
        key = (event.key or "").lower().removeprefix("ctrl+").removeprefix("cmd+")
        if self._dragged:  # The photo has to stay where it is under a stroke.
            return
        if action := self._actions.get(_OTHER_KEYS.get(key, key)):
            action()
        elif key == "q" and self.figure.canvas.manager:
            from matplotlib import pyplot

            pyplot.close(self.figure)


def _rectangle(corner: Array, opposite: Array) -> tuple[list[float], list[float]]:
    """Return the x and the y of the closed line around a rectangle."""
    (left, top), (right, bottom) = corner, opposite
    return [left, right, right, left, left], [top, top, bottom, bottom, top]
