"""The panel for k-means, with its slider of iterations."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QSlider, QSpinBox

import segment
from segment.napari_plugin.layers import Source, can_paint, strokes_of
from segment.napari_plugin.panel import LayerChoice, Panel
from segment.notices import counted

_AUTO = 1  # The lowest value of the field for k, which it shows as a word


class Outcome(NamedTuple):
    result: segment.Clustering
    labels: Any  # For the layer: an array, or the levels of a pyramid
    frame: Callable[[int], Any] | None  # An iteration's labels, for the layer too


def cluster(source: Source, options: dict[str, Any]) -> Outcome:
    result = segment.segment_image(**source.arguments(), **options)
    labels = source.over_layer(result.labels)
    if isinstance(labels, np.ndarray):
        frame_maker = cache(result.frame_maker)  # It takes memory, so not before it is needed.
        return Outcome(result, labels, lambda number: source.over_layer(frame_maker()(number)))
    # Shrinking lazy labels would read all of the finest level for every view from afar.
    coarser = [
        source.over_layer(result.model.apply(**source.arguments(level)).labels, level)
        for level in range(1, len(source.levels))
    ]
    return Outcome(result, [labels, *coarser] if coarser else labels, None)


class ClusterPanel(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._outcome: Outcome | None = None
        self.marks = LayerChoice(napari_viewer, Labels)
        self.k = QSpinBox(minimum=_AUTO, maximum=65_535, value=8, specialValueText="auto")
        self.position = QDoubleSpinBox(maximum=100, singleStep=0.25, specialValueText="off")
        self.smooth = QDoubleSpinBox(maximum=10, singleStep=0.5, specialValueText="off")
        self.texture, self.flatten = QCheckBox(), QCheckBox()
        self.min_size = QSpinBox(maximum=10**9, singleStep=10, specialValueText="off")
        self.iteration = QSlider(Qt.Orientation.Horizontal, enabled=False, maximum=0, pageStep=1)

        self.add_row("marks", self.marks, "A labels layer with a stroke on each class. It sets k.")
        self.add_row("k", self.k, "The number of clusters. Below 2 is auto, which tries 2 to 12.")
        self.add_row("position", self.position, "How much position counts. Try 0.25.")
        self.add_row("smooth", self.smooth, "Let neighbours vote. 1 suits most noisy images.")
        self.add_row("texture", self.texture, "Tell surfaces apart by their pattern too.")
        self.add_row("flatten", self.flatten, "Even out the lighting first.")
        self.add_row("min size", self.min_size, "Merge patches under this many pixels.")
        self.add_row("iteration", self.iteration, "Step through the last run.")
        self.add_button("Cluster")

        self.marks.currentIndexChanged.connect(self._marks_chosen)
        self.iteration.valueChanged.connect(self._step_to)
        self.ended.connect(self._offer_iterations)
        napari_viewer.layers.events.removed.connect(self._layer_removed)

    def run(self, image: Image, source: Source) -> None:
        options = {
            "position_weight": self.position.value() or None,
            "smooth": self.smooth.value(),
            "texture": self.texture.isChecked(),
            "flatten": self.flatten.isChecked(),
            "min_size": self.min_size.value(),
        }
        if (marks := self.marks.layer) is None:
            options["n_clusters"] = "auto" if self.k.value() == _AUTO else self.k.value()
        else:
            options["marks"] = source.axes.marks(strokes_of(marks, image))
        show = partial(self._show, source, f"{image.name} clusters", marks)
        self.start(partial(cluster, source, options), show)
        self.iteration.setEnabled(False)

    def _offer_iterations(self) -> None:
        self.iteration.setEnabled(self._outcome is not None and self.iteration.maximum() > 0)

    def _show(self, source: Source, name: str, marks: Labels | None, outcome: Outcome) -> str:
        result = outcome.result
        colors = result.palette[1:] / 255
        if marks is not None:  # Each class keeps the colour of its strokes.
            colormap = marks.colormap.model_copy(update={"use_selection": False})
            colors = colormap.map(np.arange(1, len(colors) + 1))
        self.place(source.labels_layer(outcome.labels, name, list(colors)), marks)
        last = result.n_frames - 1 if outcome.frame else 0
        self._outcome = None  # Setting the slider asks for no frame.
        self.iteration.setMaximum(last)
        self.iteration.setValue(last)
        self._outcome = outcome
        found = counted(result.n_clusters, "cluster") if marks is None else "fitted to the marks"
        return f"{found} in {counted(result.n_iter, 'iteration')}"

    def _step_to(self, number: int) -> None:
        outcome, layer, last = self._outcome, self.output, self.iteration.maximum()
        if outcome is None or layer is None or (frame := outcome.frame) is None:
            return

        def show(labels: Any) -> str:
            layer.data = labels
            layer.editable = number == last and can_paint(labels)
            return f"iteration {number} of {last}"

        # The end is the result itself, with its small patches merged and any edits.
        self.start(lambda: outcome.labels if number == last else frame(number), show)

    def _marks_chosen(self) -> None:
        self.k.setEnabled(self.marks.layer is None)

    def _layer_removed(self) -> None:
        if self.output not in self.viewer.layers:
            self._outcome = self.output = None
            self.iteration.setEnabled(False)
