"""Redrawing only the parts of a figure that move, over a copy of the rest."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure


class Layers:
    """Groups of artists, from the bottom up. Each belongs to some axes, so that it is saved too."""

    def __init__(self, figure: Figure, *layers: Sequence[Artist]) -> None:
        self._figure, self._layers = figure, layers
        self._beneath: list[Any] = []  # The pixels under each layer
        if figure.canvas.supports_blit:
            for artist in (artist for layer in layers for artist in layer):
                artist.set_animated(True)
            figure.canvas.mpl_connect("draw_event", self._on_draw)

    def redraw(self, first: int = 0) -> None:
        """Draw this layer and those above it again."""
        canvas: Any = self._figure.canvas
        if not self._beneath:
            canvas.draw_idle()
            return
        canvas.restore_region(self._beneath[first])
        self._draw_from(first)
        canvas.blit(self._figure.bbox)

    def _on_draw(self, _: object) -> None:
        if self._figure.canvas.is_saving():  # It has drawn everything, perhaps at another size.
            self._beneath.clear()
        else:
            self._draw_from(0)

    def _draw_from(self, first: int) -> None:
        canvas: Any = self._figure.canvas
        del self._beneath[first:]
        for layer in self._layers[first:]:
            self._beneath.append(canvas.copy_from_bbox(self._figure.bbox))
            for artist in layer:
                self._figure.draw_artist(artist)
