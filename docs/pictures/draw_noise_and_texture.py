"""Redraw the pictures of noise-and-texture.md, from scikit-image's CC0 images."""

import numpy as np
from panels import SAMPLES, side_by_side
from PIL import Image
from skimage import data

import segment


def noise():
    coffee = np.asarray(Image.open(SAMPLES / "coffee.png"))
    noisy = np.uint8((coffee + np.random.default_rng(0).normal(0, 40, coffee.shape)).clip(0, 255))
    plain, smooth = (segment.segment_image(noisy, 4, smooth=amount) for amount in (0, 1))
    panels = {"with noise": noisy, "-k 4": plain.render(), "-k 4 --smooth 1": smooth.render()}
    side_by_side("smooth.jpg", panels)


def texture():
    y, x = np.indices((512, 512))
    is_disc, is_right = np.hypot(y - 256, x - 256) < 130, x > 256 + 40 * np.sin(y / 50)
    surfaces = (data.brick(), data.grass(), data.gravel())
    evened = [128 + 35 * (each - each.mean()) / each.std() for each in surfaces]
    mosaic = np.uint8(np.choose(np.where(is_disc, 2, is_right), evened).clip(0, 255))
    plain, textured = (segment.segment_image(mosaic, 3, texture=on) for on in (False, True))
    panels = {
        "brick, gravel and grass": plain.photo(),
        "-k 3": plain.render(),
        "-k 3 --texture": textured.render("overlay"),
    }
    side_by_side("texture.jpg", panels)


def draw():
    noise()
    texture()
