"""Putting a drawing into a PNG or into a window."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.backends.registry import BackendFilter, backend_registry
from matplotlib.figure import Figure

from segment.notices import notify

Size = tuple[float, float]


def to_png(draw: Callable[[Figure], object], size: Size) -> bytes:
    figure, buffer = Figure(size, dpi=100), io.BytesIO()
    with _missing_glyphs_allowed():
        draw(figure)
        figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def to_window(draw: Callable[[Figure], object], size: Size, title: str) -> None:
    """Show the drawing until its window is closed, or say that there is no display."""
    from matplotlib import pyplot

    if matplotlib.get_backend().lower() in backend_registry.list_builtin(
        BackendFilter.NON_INTERACTIVE
    ):  # type: ignore[no-untyped-call]
        notify(
            "cannot open a window: no display, or Python lacks Tk and Qt; --figure saves the view"
        )
        return
    with _missing_glyphs_allowed():
        figure = pyplot.figure(figsize=size)
        if figure.canvas.manager:
            figure.canvas.manager.set_window_title(f"segment: {title}" if title else "segment")
        # matplotlib holds callbacks weakly, so the figure has to keep their owner alive.
        vars(figure)["controls"] = draw(figure)
        pyplot.show()


@contextmanager
def _missing_glyphs_allowed() -> Iterator[None]:
    """A name in a script that the font lacks is drawn as boxes, which is warning enough."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield
