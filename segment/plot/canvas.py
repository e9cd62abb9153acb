"""Putting a drawing into a PNG or into a window."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.registry import BackendFilter, backend_registry
from matplotlib.figure import Figure

from segment.notices import notify
from segment.plot.style import legible, style

Size = tuple[float, float]  # In inches

DPI = 100

# Files are written side by side, and matplotlib's settings are global.
_DRAWING = threading.RLock()


@contextmanager
def off_screen(size: Size) -> Iterator[Figure]:
    with _DRAWING, _styled():
        yield FigureCanvasAgg(Figure(size, DPI)).figure


def to_png(draw: Callable[[Figure], object], size: Size) -> bytes:
    buffer = io.BytesIO()
    with off_screen(size) as figure:
        draw(figure)
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def to_window(draw: Callable[[Figure], object], size: Size, title: str) -> None:
    """Show the drawing until its window is closed, or say that there is no display."""
    from matplotlib import pyplot

    windowless = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)  # type: ignore[no-untyped-call]
    if matplotlib.get_backend().lower() in windowless:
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


@contextmanager
def _styled() -> Iterator[None]:
    with style(), warnings.catch_warnings():
        # A name in a script that no font has is drawn as boxes, which is warning enough.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
