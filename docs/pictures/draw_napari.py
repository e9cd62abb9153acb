"""Redraw the picture of docs/napari.md. It needs the `napari` extra and a screen."""

from pathlib import Path

import napari
from panels import SAMPLES
from PIL import Image
from qtpy.QtTest import QTest

if __name__ == "__main__":
    viewer = napari.Viewer()
    viewer.window.resize(1100, 720)
    viewer.open(SAMPLES / "coffee.png")
    _, panel = viewer.window.add_plugin_dock_widget("kmeans-segment", "Cluster")
    panel.k.setValue(5)
    panel.in_means.setChecked(True)
    panel.button.click()
    while panel.job:
        QTest.qWait(50)
    viewer.grid.enabled, viewer.grid.shape, viewer.grid.stride = True, (2, 1), 1
    QTest.qWait(500)
    viewer.reset_view()
    QTest.qWait(500)
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.save(Path(__file__).with_name("napari.png"), optimize=True)
    viewer.close()
