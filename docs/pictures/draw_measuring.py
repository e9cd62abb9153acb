"""Redraw the pictures of counting and outlines. It needs the test extra."""

import io
from tempfile import TemporaryDirectory

import numpy as np
import resvg_py
from panels import SAMPLES, side_by_side
from PIL import Image
from skimage import data

import segment

ZOOM = 8
TOP, LEFT, SIDE = 70, 170, 110  # Of the part that is enlarged


def counted_coins():
    result = segment.segment_image(data.coins(), find="bright")
    with TemporaryDirectory() as name:
        folder = result.save(name, select=1, fill_holes=True, objects=True, overlay=True)
        return np.array(Image.open(folder / "overlay.png"))


def draw_outlines():
    result = segment.segment_image(SAMPLES / "astronaut.png", 5, min_size=20)
    png = resvg_py.svg_to_bytes(svg_string=result.to_svg(), zoom=ZOOM)
    curves = np.array(Image.open(io.BytesIO(png)).convert("RGB"))
    pixels = result.render("mean").repeat(ZOOM, axis=0).repeat(ZOOM, axis=1)
    part = tuple(slice(ZOOM * start, ZOOM * (start + SIDE)) for start in (TOP, LEFT))
    panels = {
        "outlines.svg": curves,
        "mean.png, enlarged": pixels[part],
        "outlines.svg, enlarged": curves[part],
    }
    side_by_side("outlines.jpg", panels)


def draw():
    side_by_side("coins.jpg", {"coins.png": data.coins(), "overlay.png": counted_coins()})
    draw_outlines()
