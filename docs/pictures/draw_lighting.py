"""Redraw the picture of a flattened page."""

import tempfile
from pathlib import Path

import numpy as np
from panels import SAMPLES, side_by_side
from PIL import Image

import segment


def draw():
    page = segment.segment_image(SAMPLES / "handwriting.png", find="dark", flatten=True)
    with tempfile.TemporaryDirectory() as folder:
        page.save(Path(folder, "page"))
        flat = np.array(Image.open(Path(folder, "page", "flat.png")))
    panels = {
        "handwriting.png": page.photo(),
        "flat.png": flat,
        "selection.png": page.select("dark") * np.uint8(255),
    }
    side_by_side("lighting.jpg", {caption: panel[:, :280] for caption, panel in panels.items()})
