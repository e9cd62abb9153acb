"""Redraw the picture of docs/whole-objects.md from the sample images."""

import numpy as np
from panels import SAMPLES, side_by_side
from PIL import Image

import segment

PAINTS = np.array([[0, 0, 0], [38, 70, 120], [240, 200, 90]])


def draw():
    photo = np.asarray(Image.open(SAMPLES / "coffee.png"))

    def tinted(**options):
        labels = segment.segment_image(photo, 2, **options).labels
        return np.uint8(0.3 * photo + 0.7 * PAINTS[labels])

    panels = {"coffee.png": photo, "-k 2": tinted(), "-k 2 --semantic": tinted(semantic=True)}
    side_by_side("semantic.jpg", panels, height=240)
