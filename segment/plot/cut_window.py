"""The window in which a cut-out is made: drag a box, paint, undo and save."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import MouseButton
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import IdentityTransform
from matplotlib.widgets import Button
from PIL import Image

from segment.arrays import Array
from segment.errors import SegmentError
from segment.plot.canvas import to_window

_SIZE = 12.0, 6.6
_BAR, _GAP = 0.6, 0.1  # In inches
_KEEP, _DROP, _BOX = "#00d747", "#ff2a2a", "#ffd400"
_CHECK = 12  # The side of the squares behind the cut-out, in screen pixels
_BOX_HELP = "Drag a box around the object."
_PAINT_HELP = "Paint: the left button keeps, and the right one drops."


class CutEditor(Protocol):
    """What the window needs of `cutout.editing.Editor`."""

    photo: Array
    brush: int

    @property
    def box(self) -> Sequence[int] | None: ...
    def set_box(self, places: Array) -> None: ...
    def paint(self, places: Array, is_kept: bool) -> None: ...
    def undo(self) -> None: ...
    def preview(self, shape: tuple[int, int]) -> tuple[Array, Array]: ...


def show(editor: CutEditor, title: str, save: Callable[[], object] | None) -> None:
    """Open the window, and return when it is closed."""
    with matplotlib.rc_context({"toolbar": "none"}):  # Its Save would be a picture of the window.
        to_window(partial(CutWindow, editor, save), _SIZE, title)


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

    def __init__(
        self, editor: CutEditor, save: Callable[[], object] | None, figure: Figure
    ) -> None:
        self.editor, self.figure, self._save = editor, figure, save
        self.is_boxing = editor.box is None
        self.panels = _PixelArtist(), _PixelArtist()
        self._box, self._trace = Line2D([], [], color=_BOX), Line2D([], [], solid_capstyle="round")
        for artist in *self.panels, self._box, self._trace:
            artist.set_transform(IdentityTransform())  # Places are the screen's pixels.
            figure.add_artist(artist)
        self._trace.set_animated(True)
        self.status = figure.text(0.99, 0.04, "", ha="right", va="center", parse_math=False)
        self._dragged: list[tuple[float, float]] = []  # On the screen
        self._button, self._backdrop = MouseButton.LEFT, None

        self._actions: dict[str, Callable[[], None]] = {
            "Box": partial(self._choose, is_boxing=True),
            "Paint": partial(self._choose, is_boxing=False),
            "Undo": self.undo,
            **({"Save": self.save} if save else {}),
        }
        self.buttons = [self._add_button(*item) for item in enumerate(self._actions)]
        self._connect()
        self._lay_out()

    def undo(self) -> None:
        self.editor.undo()
        self._refresh()

    def save(self) -> None:
        try:
            if self._save:
                self._save()
            self.status.set_text("Saved.")
        except SegmentError as error:  # The work is not lost, and can be saved once that is mended.
            self.status.set_text(f"Not saved: {error}")
        self.figure.canvas.draw_idle()

    def _add_button(self, place: int, name: str) -> Button:
        axes = self.figure.add_axes((0.01 + 0.09 * place, 0.015, 0.08, 0.05))
        button = Button(axes, f"{name} ({name[0]})", useblit=False)
        for axis in axes.xaxis, axes.yaxis:  # Laying them out would slow down every drawing.
            axis.set_visible(False)
        button.on_clicked(lambda _: self._actions[name]())
        return button

    def _connect(self) -> None:
        canvas = self.figure.canvas
        if manager := canvas.manager:  # matplotlib's own keys would pan, or save a plot.
            canvas.mpl_disconnect(manager.key_press_handler_id or 0)
        canvas.mpl_connect("button_press_event", self._on_press)
        canvas.mpl_connect("motion_notify_event", self._on_move)
        canvas.mpl_connect("button_release_event", self._on_release)
        canvas.mpl_connect("key_press_event", self._on_key)
        canvas.mpl_connect("resize_event", lambda _: self._lay_out())

    def _choose(self, is_boxing: bool) -> None:
        self.is_boxing = is_boxing
        self.status.set_text(_BOX_HELP if is_boxing else _PAINT_HELP)
        self.figure.canvas.draw_idle()

    def _lay_out(self) -> None:
        (width, height), dpi = self.figure.bbox.size, self.figure.dpi
        bar, gap, photo = _BAR * dpi, _GAP * dpi, Image.fromarray(self.editor.photo)
        zoom = min((width - 3 * gap) / 2 / photo.width, (height - bar - gap) / photo.height)
        size = max(1, int(zoom * photo.width)), max(1, int(zoom * photo.height))
        self._zoom = np.divide(size, photo.size)
        self._photo = photo.resize(size, Image.Resampling.BILINEAR, reducing_gap=2).convert("RGBA")
        self._dimmed = Image.blend(self._photo, Image.new("RGBA", size, "black"), 0.45)
        checks = (np.indices(size[::-1]) // _CHECK).sum(axis=0) % 2
        self._checks = Image.fromarray((215 + 35 * checks).astype(np.uint8)).convert("RGBA")
        bottom = int((height + bar - gap - size[1]) / 2)
        self.panels[0].corner = int((width - gap) / 2) - size[0], bottom
        self.panels[1].corner = int((width + gap) / 2), bottom
        self._refresh()

    def _refresh(self) -> None:
        # Strokes are drawn no larger than the photo, or its pixels would leave gaps between them.
        size, full = self._photo.size, self.editor.photo.shape
        planes = self.editor.preview((min(size[1], full[0]), min(size[0], full[1])))
        opacity = Image.fromarray(planes[0]).resize(size, Image.Resampling.BILINEAR)
        strokes = np.asarray(Image.fromarray(planes[1]).resize(size, Image.Resampling.NEAREST))
        hinted = Image.composite(self._photo, self._dimmed, opacity)
        for side, color in enumerate((_KEEP, _DROP), 1):
            hinted.paste(color, mask=Image.fromarray(strokes == side))
        self.panels[0].picture = np.array(hinted)
        self.panels[1].picture = np.array(Image.composite(self._photo, self._checks, opacity))
        self._box.set_data([], [])
        if self.editor.box:
            corners = np.reshape(self.editor.box, (2, 2)) * self._zoom * [1, -1]
            self._box.set_data(*_rectangle(*corners + self._top_left(self.panels[0])))
        self._choose(self.is_boxing)

    def _top_left(self, panel: _PixelArtist) -> Array:
        return np.add(panel.corner, [0, self._photo.height])

    def _on_press(self, event: Any) -> None:
        is_over_photos = event.y > _BAR * self.figure.dpi and not event.inaxes
        if self._dragged or not is_over_photos:
            return
        if event.button in (MouseButton.LEFT, MouseButton.RIGHT):
            canvas: Any = self.figure.canvas
            self._button, self._dragged = event.button, [(event.x, event.y)]
            self._backdrop = canvas.supports_blit and canvas.copy_from_bbox(self.figure.bbox)
            color = _KEEP if event.button == MouseButton.LEFT else _DROP
            width = self.editor.brush * self._zoom[0] * 72 / self.figure.dpi
            self._trace.set(color=color, linewidth=width)
            if self._is_dragging_box:
                self._trace.set(color=_BOX, linewidth=1.5)

    @property
    def _is_dragging_box(self) -> bool:
        return self.is_boxing and self._button == MouseButton.LEFT

    def _on_move(self, event: Any) -> None:
        if not self._dragged:
            return
        self._dragged.append((event.x, event.y))
        if self._backdrop:
            places = np.array(self._dragged)
            canvas: Any = self.figure.canvas
            line = _rectangle(places[0], places[-1]) if self._is_dragging_box else places.T
            self._trace.set_data(*line)
            canvas.restore_region(self._backdrop)
            self.figure.draw_artist(self._trace)
            canvas.blit(self.figure.bbox)

    def _on_release(self, event: Any) -> None:
        if not self._dragged or event.button != self._button:
            return
        on_screen, self._dragged = np.array([*self._dragged, (event.x, event.y)]), []
        panel = self.panels[int(on_screen[0, 0] > self.figure.bbox.width / 2)]
        places = (on_screen - self._top_left(panel)) * [1, -1] / self._zoom
        if self._is_dragging_box and np.ptp(on_screen[[0, -1]], axis=0).min() > 3:
            self.editor.set_box(places[[0, -1]])
            self.is_boxing = False
        elif ((places >= 0) & (places < self.editor.photo.shape[1::-1])).all(axis=1).any():
            self.editor.paint(places, self._button == MouseButton.LEFT)
        self._trace.set_data([], [])
        self._refresh()

    def _on_key(self, event: Any) -> None:
        letter = (event.key or "").rpartition("+")[2].upper()  # With or without Ctrl
        letter = "U" if letter == "Z" else letter
        for name, action in self._actions.items():
            if name[0] == letter:
                action()
        if letter == "Q" and self.figure.canvas.manager:
            from matplotlib import pyplot

            pyplot.close(self.figure)


def _rectangle(corner: Array, opposite: Array) -> tuple[list[float], list[float]]:
    """Return the x and the y of the closed line around a rectangle."""
    (left, top), (right, bottom) = corner, opposite
    return [left, right, right, left, left], [top, top, bottom, bottom, top]
