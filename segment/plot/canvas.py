"""What all matplotlib figures share: a style, safe text, PNG files, windows and blitting."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.registry import BackendFilter, backend_registry
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

from segment.arrays import Array
from segment.colors.notation import FAINT, INK, MUTED
from segment.keywords import UNPRINTABLE
from segment.notices import notify

Size = tuple[float, float]  # Width and height, in inches

DPI = 100
FONT_SIZE = 9.0

_PIXELS_PER_POINT = DPI / 72
_MAX_CHARACTERS = 300
# For the scripts that matplotlib's own font lacks, on Linux, macOS and Windows
_FALLBACK_FONTS = (
    "Noto Sans CJK JP,Noto Sans CJK SC,Noto Sans Devanagari,Noto Sans Thai,Droid Sans Fallback,"
    "Arial Unicode MS,Microsoft YaHei,Malgun Gothic,Nirmala UI,Leelawadee UI"
).split(",")
_SETTINGS: dict[str, Any] = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": MUTED,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    # The toolbar would take the keys that step through the frames.
    "keymap.back": ["backspace"],
    "keymap.forward": [],
    "keymap.home": ["h", "r"],
    "keymap.xscale": [],
    "keymap.yscale": [],
}
# Files are written by several threads, and matplotlib's settings are global.
_DRAWING_LOCK = threading.RLock()


@contextmanager
def _styled() -> Iterator[None]:
    """Apply our style in place of the user's matplotlibrc, which could turn on TeX."""
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]
    style = matplotlib.style.context(["default", {**_SETTINGS, "font.family": fonts}])
    with style, warnings.catch_warnings():
        # A name in a script that no font has is drawn as boxes, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def legible(text: str) -> str:
    """Return the text on one line, with control codes and undecodable bytes replaced."""
    return re.sub(UNPRINTABLE, "�", " ".join(text.splitlines()))


def shortened(text: str, pixels: float, size: float = FONT_SIZE) -> str:
    """Return the legible text, with an ellipsis for its middle if it is wider than `pixels`."""
    shown = text = legible(text)
    n_kept = min(len(text), _MAX_CHARACTERS)
    while n_kept:
        if n_kept < len(text):
            shown = text[: (n_kept + 1) // 2] + "…" + text[len(text) - n_kept // 2 :]
        if (width := text_width(shown, size)) <= pixels:
            break
        n_kept = min(n_kept - 1, int(n_kept * max(pixels, 0) / width))
    return shown if n_kept or not text else "…"


@lru_cache(maxsize=1024)
def text_width(text: str, size: float = FONT_SIZE) -> float:
    """Return the width of the text in pixels, at a font size in points."""
    points = text_to_path.get_text_width_height_descent(text, FontProperties(size=size), False)[0]
    return points * _PIXELS_PER_POINT


@contextmanager
def off_screen(size: Size) -> Iterator[Figure]:
    """Yield an empty figure that needs no display. Other threads wait to draw theirs."""
    with _DRAWING_LOCK, _styled():
        yield FigureCanvasAgg(Figure(size, DPI)).figure


def to_png(draw: Callable[[Figure], object], size: Size) -> bytes:
    """Return the PNG file of a figure that `draw` has filled."""
    buffer = io.BytesIO()
    with off_screen(size) as figure:
        draw(figure)
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def has_display() -> bool:
    windowless = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)  # type: ignore[no-untyped-call]
    return matplotlib.get_backend().lower() not in windowless


def to_window(draw: Callable[[Figure], object], size: Size, title: str) -> None:
    """Show what `draw` draws until its window is closed, or say that there is no display."""
    from matplotlib import pyplot

    if not has_display():
        notify("cannot open a window: there is no display, or Python lacks Tk and Qt")
        return
    with _styled():
        figure = pyplot.figure(figsize=size, dpi=DPI)
        if figure.canvas.manager:
            figure.canvas.manager.set_window_title(
                f"segment: {legible(title)}" if title else "segment"
            )
        # matplotlib holds callbacks weakly, so the figure has to keep their owner alive.
        vars(figure)["controls"] = draw(figure)
        pyplot.show()


class BlitLayers:
    """Redraws only the artists that change, over a saved copy of what lies beneath them.

    Each layer is a list of artists, and the first is the lowest. An artist must belong to some
    axes, or `savefig` would leave it out.
    """

    def __init__(self, figure: Figure, *layers: Sequence[Artist]) -> None:
        self._figure, self._layers = figure, layers
        self._backgrounds: list[Any] = []  # The pixels under each layer
        if figure.canvas.supports_blit:
            for artist in (artist for layer in layers for artist in layer):
                artist.set_animated(True)
            figure.canvas.mpl_connect("draw_event", self._on_draw)

    def redraw(self, first: int = 0) -> None:
        """Redraw layer number `first` and those above it."""
        canvas: Any = self._figure.canvas
        if not self._backgrounds:
            canvas.draw_idle()
            return
        canvas.restore_region(self._backgrounds[first])
        self._draw_from(first)
        canvas.blit(self._figure.bbox)

    def _on_draw(self, _: object) -> None:
        if self._figure.canvas.is_saving():  # It has drawn everything, perhaps at another size.
            self._backgrounds.clear()
        else:
            self._draw_from(0)

    def _draw_from(self, first: int) -> None:
        canvas: Any = self._figure.canvas
        del self._backgrounds[first:]
        for layer in self._layers[first:]:
            self._backgrounds.append(canvas.copy_from_bbox(self._figure.bbox))
            for artist in layer:
                self._figure.draw_artist(artist)


def rgb_of(figure: Figure) -> Array:
    """Return a copy of what an off-screen figure shows, as (H, W, 3) uint8."""
    canvas: Any = figure.canvas
    return np.array(canvas.buffer_rgba())[..., :3]
