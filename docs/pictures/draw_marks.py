"""Redraw the picture of docs/marks.md."""

import numpy as np
from panels import SAMPLES, side_by_side
from PIL import Image, ImageDraw

import segment

STROKES = {
    "#e8590c": [(60, 60, 130, 150), (350, 90, 420, 200), (50, 300, 110, 430)],
    "#1c4fd8": [(170, 300, 330, 280), (450, 330, 430, 470)],
    "#ffe066": [(10, 290, 25, 360), (335, 110, 365, 170)],
}


def draw():
    photo = Image.open(SAMPLES / "ihc.png").convert("RGBA")
    layer = Image.new("RGBA", photo.size)
    for paint, lines in STROKES.items():
        for line in lines:
            ImageDraw.Draw(layer).line(line, paint, 7)
    result = segment.segment_image(SAMPLES / "ihc.png", marks=layer, texture=True)
    panels = {
        "ihc.png, with strokes": np.asarray(Image.alpha_composite(photo, layer).convert("RGB")),
        "--marks": segment.segment_image(SAMPLES / "ihc.png", marks=layer).render(),
        "--marks --texture": result.render(),
    }
    side_by_side("marks.jpg", panels)
