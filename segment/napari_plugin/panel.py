"""What both panels share: choosing layers, running a background job, and showing its result."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from napari import Viewer
from napari.layers import Image, Labels, Layer
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QApplication,
    QComboBox,
    QFormLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QWidget,
)

from segment import InputError, SegmentError
from segment.napari_plugin.layers import LayerSnapshot, possible_axes
from segment.notices import Listener, listening

_POLL_MILLISECONDS = 15


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it must pass through code that handles failures."""


class Job:
    """A call of the library on another thread, which can be watched and cancelled.

    The worker only sets plain attributes, and the interface polls them.
    """

    def __init__(self, work: Callable[[], Any], executor: Executor) -> None:
        self.notices: list[str] = []
        self.progress = "working", 0, 0  # The task, how much of it is done, and of how much
        self._is_cancelled = False
        self.future = executor.submit(self._run, work)

    def cancel(self) -> None:
        """Make the work stop when it next reports its progress."""
        self._is_cancelled = True
        self.future.cancel()

    def _run(self, work: Callable[[], Any]) -> Any:
        with listening(Listener(self.notices.append, self._report, self._compiling)):
            return work()

    def _report(self, task: str, done: int, total: int) -> None:
        if self._is_cancelled:
            raise Cancelled
        self.progress = task, done, total

    def _compiling(self) -> None:
        self._report("compiling", 0, 0)


class LayerChoice(QComboBox):
    """A drop-down list of the viewer's layers of one kind."""

    def __init__(self, viewer: Viewer, kind: type[Layer], is_optional: bool = True) -> None:
        super().__init__()
        self._viewer, self._kind, self._is_optional = viewer, kind, is_optional
        self._layers: list[Layer | None] = []
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        events = viewer.layers.events
        for event in events.inserted, events.removed, events.renamed:
            event.connect(self.refresh)
        self.refresh()

    @property
    def layer(self) -> Layer | None:
        return self._layers[self.currentIndex()] if self._layers else None

    def refresh(self) -> None:
        chosen = self.layer
        layers = [layer for layer in self._viewer.layers if isinstance(layer, self._kind)]
        self._layers = [None, *layers] if self._is_optional else layers
        self.blockSignals(True)
        self.clear()
        self.addItems(["none" if layer is None else layer.name for layer in self._layers])
        self.setCurrentIndex(self._layers.index(chosen) if chosen in self._layers else 0)
        self.blockSignals(False)
        if self.layer != chosen:
            self.currentIndexChanged.emit(self.currentIndex())


class BasePanel(QWidget):
    """The base of both panels. A subclass adds its rows, calls `add_button` and defines `run`."""

    ended = Signal()  # A job is done, has failed or was cancelled.

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer, self.form = viewer, QFormLayout(self)
        self.job: Job | None = None
        self.output: Labels | None = None
        self._output_names, self._is_output_edited = ("", ""), False
        # With one thread, a new job waits until a cancelled one has let go of its memory.
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="segment-napari")
        self._timer = QTimer(self, interval=_POLL_MILLISECONDS, timeout=self._poll)
        QApplication.instance().aboutToQuit.connect(self.cancel)

        self.image, self.axes = LayerChoice(viewer, Image, is_optional=False), QComboBox()
        self.add_row("image", self.image, "The layer to segment.")
        self.add_row("axes", self.axes, "What its axes are: t is time, z depth and c channels.")
        self.image.currentIndexChanged.connect(self._offer_axes)
        viewer.dims.events.axis_labels.connect(self._offer_axes)
        self._offer_axes()

    def add_row(self, name: str, field: QWidget, meaning: str) -> None:
        field.setToolTip(meaning)
        self.form.addRow(name, field)

    def add_button(self, verb: str) -> None:
        self.button, self.cancel_button = QPushButton(verb), QPushButton("Cancel")
        self.button.clicked.connect(self._pressed)
        self.cancel_button.clicked.connect(self.cancel)
        self.bar = QProgressBar(textVisible=False)
        self.status = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.form.addRow(self.button)
        self.form.addRow(self.cancel_button, self.bar)
        self.form.addRow(self.status)
        self._show_busy(False)

    def run(self, image: Image, source: LayerSnapshot) -> None:
        raise NotImplementedError

    def start(self, work: Callable[[], Any], finish: Callable[[Any], str]) -> None:
        """Run `work` on another thread. `finish` then gets its result, and returns the status."""
        self.cancel()
        self.job, self._finish = Job(work, self._executor), finish
        self.status.setText("working")
        self._show_busy(True)

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self._end("cancelled")

    def place(self, layer: Labels, *hints: Layer | None) -> None:
        """Add a result layer, replacing the last one unless it was renamed or painted in."""
        layers, last = self.viewer.layers, self.output
        active = layers.selection.active
        if last and last in layers and (layer.name, last.name) == self._output_names:
            if self._is_output_edited or last in hints:
                last.name += " (earlier)"
            else:
                layers.remove(last)
        # The hints stay on top and selected, so that the next stroke goes where the last one did.
        used = [hint for hint in hints if hint in layers]
        asked_for = layer.name  # napari numbers a name that is taken.
        layers.insert(min(map(layers.index, used), default=len(layers)), layer)
        if active in used:
            layers.selection.active = active
        layer.events.paint.connect(self._painted)
        self.output, self._is_output_edited = layer, False
        self._output_names = asked_for, layer.name

    def hideEvent(self, event: Any) -> None:
        super().hideEvent(event)
        QTimer.singleShot(0, self._cancel_if_closed)  # Undocking hides it too, for a moment.

    def _cancel_if_closed(self) -> None:
        if not self.isVisible():
            self.cancel()

    def _painted(self, event: Any) -> None:
        self._is_output_edited |= event.source == self.output

    def _offer_axes(self) -> None:
        layer = self.image.layer
        choices = [] if layer is None else possible_axes(layer.axis_labels, layer.rgb)
        if choices != [self.axes.itemText(index) for index in range(self.axes.count())]:
            self.axes.clear()
            self.axes.addItems(choices)
        self.form.setRowVisible(self.axes, layer is not None and layer.ndim > 2)

    def _pressed(self) -> None:
        self._offer_axes()
        try:
            if (image := self.image.layer) is None:
                raise InputError("there is no image layer; open an image first")
            if not self.axes.count():
                raise InputError(
                    f"the axes of '{image.name}' are {', '.join(image.axis_labels)}; "
                    "they can be y and x, and one each of t, z and c"
                )
            self.run(image, LayerSnapshot(image, self.axes.currentText()))
        except Exception as error:
            self._end(_error_line(error))

    def _poll(self) -> None:
        if not (job := self.job):
            return
        if not job.future.done():
            task, done, total = job.progress
            self.status.setText(task)
            self.bar.setRange(0, total)
            self.bar.setValue(done)
            return
        try:
            self._end("; ".join([self._finish(job.future.result()), *dict.fromkeys(job.notices)]))
        except Exception as error:
            self._end(_error_line(error))

    def _end(self, line: str) -> None:
        self.job = None
        self.status.setText(" ".join(line.split()))
        self._show_busy(False)
        self.ended.emit()

    def _show_busy(self, is_busy: bool) -> None:
        self.button.setEnabled(not is_busy)
        self.cancel_button.setEnabled(is_busy)
        self.bar.setRange(0, 0 if is_busy else 1)
        self.bar.reset()
        if is_busy:
            self._timer.start()
        else:
            self._timer.stop()


def _error_line(error: Exception) -> str:
    if isinstance(error, SegmentError):
        return f"error: {error}"
    logging.getLogger(__name__).error("an unexpected failure", exc_info=error)
    return f"error: {type(error).__name__}: {error}"
