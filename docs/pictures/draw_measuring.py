"""Redraw the pictures of measuring.md. It needs the test extra."""

import io
from tempfile import TemporaryDirectory

import numpy as np
import resvg_py
from draw import SAMPLES, side_by_side
from PIL import Image
from skimage import data

import segment

ZOOM = 8
TOP, LEFT, SIDE = 70, 170, 110  # Of the part that is enlarged


def draw_coins():
    regions = segment.segment_regions(data.coins())
    with TemporaryDirectory() as name:
        folder = regions.save(name, select=(5, 150), invert=True, objects=True, overlay=True)
        overlay = np.array(Image.open(folder / "overlay.png"))
    side_by_side("coins.jpg", {"coins.png": regions.photo(), "overlay.png": overlay})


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


if __name__ == "__main__":
    draw_coins()
    draw_outlines()
