"""The two panels: k-means with a slider of its iterations, and cut-outs."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QSlider, QSpinBox

import segment
from segment.napari_plugin.layers import (
    LayerSnapshot,
    box_of,
    can_paint,
    label_colormap,
    last_rectangle,
    strokes_of,
)
from segment.napari_plugin.panel import BasePanel, LayerChoice
from segment.notices import counted

_AUTO = 1  # The lowest value of the field for k, which it shows as a word
_WORDS = "dark bright red orange yellow green blue purple pink brown black grey white".split()
_STARTS = "k-means++", "first", "random", "max-min", "mean-std", "strided", "stratified", "all"
_OVERLAY_OPACITY = 0.7  # napari's default for labels
_KEPT_COLOR = 0.0, 0.85, 0.3


class ClusteredLayer(NamedTuple):
    """The clustering of a layer, with its labels in the layer's shape."""

    result: segment.Clustering
    labels: Any  # An array, or the levels of a pyramid
    frame: Callable[[int], Any] | None  # Returns the labels of one iteration
    mean_colors: Any  # (ids, 3) uint8


def cluster(source: LayerSnapshot, options: dict[str, Any]) -> ClusteredLayer:
    """Return the clustering of a layer. This runs on the worker thread."""
    result = segment.segment_image(**source.arguments(), **options)
    labels = source.over_layer(result.labels)
    if isinstance(labels, np.ndarray):
        frame_maker = cache(result.frame_maker)  # It takes memory, so it is made on first use.
        return ClusteredLayer(
            result,
            labels,
            lambda number: source.over_layer(frame_maker()(number)),
            result.mean_palette[1:],
        )
    # Shrinking lazy labels would read all of the finest level for every view from afar.
    coarser = [
        source.over_layer(result.model.apply(**source.arguments(level)).labels, level)
        for level in range(1, len(source.levels))
    ]
    # The model's colours need no further pass over the image.
    return ClusteredLayer(
        result, [labels, *coarser] if coarser else labels, None, result.model.colors
    )


class ClusterPanel(BasePanel):
    """The panel that clusters an image layer."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self._clustered: ClusteredLayer | None = None
        self.marks = LayerChoice(napari_viewer, Labels)
        self.k = QSpinBox(minimum=_AUTO, maximum=65_535, value=8, specialValueText="auto")
        self.word, self.init, self.color_space = QComboBox(), QComboBox(), QComboBox()
        self.word.addItems(["", *_WORDS])
        self.init.addItems(_STARTS)
        self.color_space.addItems(["RGB", "Lab"])
        self.position = QDoubleSpinBox(maximum=100, singleStep=0.25, specialValueText="off")
        self.smooth = QDoubleSpinBox(maximum=10, singleStep=0.5, specialValueText="off")
        self.texture, self.flatten = QCheckBox(), QCheckBox()
        self.min_size = QSpinBox(maximum=10**9, singleStep=10, specialValueText="off")
        self.in_means = QCheckBox()
        self._label_colors: list[Any] = []
        self.iteration = QSlider(Qt.Orientation.Horizontal, enabled=False, maximum=0, pageStep=1)

        self.add_row("find", self.word, "Find what is dark, bright or of a colour. It sets k.")
        self.add_row("marks", self.marks, "A labels layer with a stroke on each class. It sets k.")
        self.add_row("k", self.k, "The number of clusters. Below 2 is auto, which tries 2 to 12.")
        self.add_row("start", self.init, "How to pick the starting centres. all keeps the best.")
        self.add_row("colour space", self.color_space, "Distances in Lab are nearer to the eye's.")
        self.add_row("position", self.position, "The weight of position against colour. Try 0.25.")
        self.add_row("smooth", self.smooth, "Remove noise from the labels. 1 suits most images.")
        self.add_row("texture", self.texture, "Cluster on local texture as well as colour.")
        self.add_row("flatten", self.flatten, "Correct uneven illumination first.")
        self.add_row("min size", self.min_size, "Merge connected components of fewer pixels.")
        self.add_row("mean colours", self.in_means, "Show each cluster in its mean colour.")
        self.add_row("iteration", self.iteration, "Step through the last run.")
        self.add_button("Cluster")

        for choice in self.word, self.marks:
            choice.currentIndexChanged.connect(self._classes_chosen)
        self.in_means.toggled.connect(self._recolor)
        self.iteration.valueChanged.connect(self._step_to)
        self.ended.connect(self._offer_iterations)
        napari_viewer.layers.events.removed.connect(self._layer_removed)

    def run(self, image: Image, source: LayerSnapshot) -> None:
        options = {
            "color_space": self.color_space.currentText().lower(),
            "position_weight": self.position.value() or None,
            "smooth": self.smooth.value(),
            "texture": self.texture.isChecked(),
            "flatten": self.flatten.isChecked(),
            "min_size": self.min_size.value(),
        }
        marks = self.marks.layer
        if word := self.word.currentText():
            options, marks = {"find": word, "min_size": options["min_size"]}, None
        elif marks is None:
            options["n_clusters"] = "auto" if self.k.value() == _AUTO else self.k.value()
            options["init"] = self.init.currentText()
        else:
            options["marks"] = source.axes.marks(strokes_of(marks, image))
        show = partial(self._show, source, f"{image.name} clusters", marks)
        self.start(partial(cluster, source, options), show)
        self.iteration.setEnabled(False)

    def _offer_iterations(self) -> None:
        self.iteration.setEnabled(self._clustered is not None and self.iteration.maximum() > 0)

    def _show(
        self, source: LayerSnapshot, name: str, marks: Labels | None, clustered: ClusteredLayer
    ) -> str:
        result = clustered.result
        colors = result.palette[1:] / 255
        if marks is not None:  # Each class keeps the colour of its strokes.
            colormap = marks.colormap.model_copy(update={"use_selection": False})
            colors = colormap.map(np.arange(1, len(colors) + 1))
        self._label_colors = list(colors)
        self.place(source.labels_layer(clustered.labels, name, self._label_colors), marks)
        last = result.n_frames - 1 if clustered.frame else 0
        self._clustered = None  # Setting the slider asks for no frame.
        self.iteration.setMaximum(last)
        self.iteration.setValue(last)
        self._clustered = clustered
        if self.in_means.isChecked():
            self._recolor(True)
        found = counted(result.n_clusters, "cluster") if marks is None else "fitted to the marks"
        return f"{found} in {counted(result.n_iter, 'iteration')}"

    def _step_to(self, number: int) -> None:
        clustered, layer, last = self._clustered, self.output, self.iteration.maximum()
        if clustered is None or layer is None or (frame := clustered.frame) is None:
            return

        def show(labels: Any) -> str:
            layer.data = labels
            layer.editable = number == last and can_paint(labels)
            return f"iteration {number} of {last}"

        # The end is the result itself, with its small components merged and any edits.
        self.start(lambda: clustered.labels if number == last else frame(number), show)

    def _recolor(self, in_means: bool) -> None:
        """Show the last result in opaque mean colours, or in its label colours over the image."""
        if self._clustered is None or (layer := self.output) is None:
            return
        colors = list(self._clustered.mean_colors / 255) if in_means else self._label_colors
        layer.colormap = label_colormap(colors)
        layer.opacity = 1 if in_means else _OVERLAY_OPACITY

    def _classes_chosen(self) -> None:
        """Grey out the controls that have no use with a word to find, or with marks."""
        is_clustering = not self.word.currentText()
        shaping = self.marks, self.color_space, self.position, self.smooth, self.texture
        for control in *shaping, self.flatten:
            control.setEnabled(is_clustering)
        for field in self.k, self.init:
            field.setEnabled(is_clustering and self.marks.layer is None)

    def _layer_removed(self) -> None:
        if self.output not in self.viewer.layers:
            self._clustered = self.output = None
            self.iteration.setEnabled(False)


class CutPanel(BasePanel):
    """The panel that cuts an object out of an image layer."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.box = LayerChoice(napari_viewer, Shapes)
        self.marks = LayerChoice(napari_viewer, Labels)
        self.add_row("box", self.box, "A shapes layer. Its last rectangle is around the object.")
        self.add_row("marks", self.marks, "A labels layer, in which 1 keeps and 2 drops.")
        self.add_button("Cut out")
        self.status.setText("in the marks, label 1 keeps and 2 drops")

    def run(self, image: Image, source: LayerSnapshot) -> None:
        shapes, painted, name = self.box.layer, self.marks.layer, f"{image.name} cut-out"
        box = None if shapes is None else box_of(shapes, image, source.axes.letters)
        marks = None if painted is None else source.axes.marks(strokes_of(painted, image))
        if shapes is not None:
            _make_transparent(shapes, last_rectangle(shapes))

        def show(cutout: segment.Cutout) -> str:
            labels = source.over_layer(cutout.mask.astype(np.uint8))
            self.place(source.labels_layer(labels, name, [_KEPT_COLOR]), shapes, painted)
            return f"kept {cutout.mask.mean():.1%} of the pixels"

        self.start(lambda: segment.cut_out(**source.arguments(), box=box, marks=marks), show)


def _make_transparent(shapes: Shapes, index: int) -> None:
    """Clear a shape's fill. napari fills a new shape with white, which would hide the result."""
    colors = shapes.face_color.copy()
    colors[index, 3] = 0
    shapes.face_color = colors
