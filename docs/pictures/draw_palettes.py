"""Redraw the picture of docs/palettes.md."""

import io

import numpy as np
from panels import SAMPLES, side_by_side
from PIL import Image, ImageDraw, ImageFont, ImageOps

import segment


def logo():
    big = Image.new("RGB", (1200, 1200), "#f6e9d9")
    pen = ImageDraw.Draw(big)
    pen.circle((600, 460), 340, "#252c7c")
    pen.regular_polygon((600, 480, 240), 3, fill="#f8d020")
    pen.text((600, 980), "Harbour", "#e02828", ImageFont.load_default(260), "mm")
    file = io.BytesIO()
    big.reduce(4).save(file, "JPEG", quality=80)
    return Image.open(file)


def above_swatches(image):
    colors = segment.palette(image).legend.colors
    strip = colors[np.arange(300) * len(colors) // 300][None].repeat(60, axis=0)
    return np.vstack([ImageOps.pad(image.convert("RGB"), (300, 300), color="white"), strip])


def draw():
    images = {
        name: Image.open(SAMPLES / name) for name in ("astronaut.png", "coffee.png", "ihc.png")
    }
    images["A logo, from a JPEG"] = logo()
    side_by_side("palettes.jpg", {name: above_swatches(it) for name, it in images.items()})
