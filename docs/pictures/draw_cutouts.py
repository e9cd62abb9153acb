"""Redraw the picture of docs/cutouts.md from the sample images."""

import numpy as np
from panels import SAMPLES, side_by_side
from PIL import Image, ImageDraw

import segment

BOX, KEEP = (70, 10, 490, 395), [(412, 78), (365, 212)]


def over(color, cut):
    backdrop = Image.new("RGBA", cut.mask.shape[::-1], color)
    return np.asarray(Image.alpha_composite(backdrop, Image.fromarray(cut.rgba)).convert("RGB"))


def draw():
    photo = Image.open(SAMPLES / "coffee.png")
    cut = segment.cut_out(photo, BOX, keep=KEEP)
    pen = ImageDraw.Draw(photo)
    pen.rectangle(BOX, outline="#ffd400", width=3)
    for point in KEEP:
        pen.circle(point, 7, "#00d747", "white", 2)
    middle = np.s_[:, 50:510]
    panels = {
        "coffee.png, with a box and two points": np.asarray(photo),
        "cutout.png on white": over("white", cut)[middle],
        "and on black": over("black", cut)[middle],
    }
    side_by_side("cup.jpg", panels)
