"""The panel for cut-outs."""

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Shapes

import segment
from segment.napari_plugin.layers import Source, box_of, last_rectangle, strokes_of
from segment.napari_plugin.panel import LayerChoice, Panel

_KEPT_COLOR = 0.0, 0.85, 0.3


class CutPanel(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.box = LayerChoice(napari_viewer, Shapes)
        self.marks = LayerChoice(napari_viewer, Labels)
        self.add_row("box", self.box, "A shapes layer. Its last rectangle is around the object.")
        self.add_row("marks", self.marks, "A labels layer, in which 1 keeps and 2 drops.")
        self.add_button("Cut out")
        self.status.setText("in the marks, label 1 keeps and 2 drops")

    def run(self, image: Image, source: Source) -> None:
        shapes, painted, name = self.box.layer, self.marks.layer, f"{image.name} cut-out"
        box = None if shapes is None else box_of(shapes, image, source.axes.letters)
        marks = None if painted is None else source.axes.marks(strokes_of(painted, image))
        if shapes is not None:
            _see_through(shapes, last_rectangle(shapes))

        def show(cutout: segment.Cutout) -> str:
            labels = source.over_layer(cutout.mask.astype(np.uint8))
            self.place(source.labels_layer(labels, name, [_KEPT_COLOR]), shapes, painted)
            return f"kept {cutout.mask.mean():.1%} of the pixels"

        self.start(lambda: segment.cut_out(**source.arguments(), box=box, marks=marks), show)


def _see_through(shapes: Shapes, index: int) -> None:
    """napari fills a new shape with white, which would hide the result."""
    colors = shapes.face_color.copy()
    colors[index, 3] = 0
    shapes.face_color = colors
