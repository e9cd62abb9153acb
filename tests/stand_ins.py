"""Small files that stand in for the reader's own in the manual's recipes."""

from pathlib import Path

import av
import numpy as np
import rasterio
import tifffile
from PIL import Image, ImageDraw, ImageFont


def write_stand_ins():
    """Write them all into the working folder, which has the sample images."""
    tissue = np.asarray(Image.open("sample_images/ihc.png").convert("RGB"))
    aperio = {"description": "Aperio Image Library|MPP = 0.5", "metadata": None}
    tifffile.imwrite("slide.svs", tissue, tile=(256, 256), **aperio)
    _write_map("scene.tif", tissue.transpose(2, 0, 1))
    for name, band in zip(("B5.tif", "B6.tif"), tissue.transpose(2, 0, 1), strict=False):
        _write_map(name, band[None] * np.uint16(100))
    _write_plots()
    _write_nuclei()
    _write_rings()
    _write_logo()
    _write_clip()


def _write_map(name, bands):
    count, height, width = bands.shape
    place = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
    with rasterio.open(
        name, "w", "GTiff", width, height, count, "EPSG:32633", place, bands.dtype
    ) as file:
        file.write(bands)


def _write_plots():
    Path("plots").mkdir()
    for name, count in ("east", 3), ("west", 6):
        plot = Image.new("RGB", (300, 100), "#6b4f35")
        for left in range(10, 45 * count, 45):
            ImageDraw.Draw(plot).ellipse((left, 30, left + 35, 70), "#4c8f3a")
        plot.save(f"plots/{name}.png")


def _write_nuclei():
    """Write a noisy stack of three nuclei, of which two touch."""
    z, y, x = np.mgrid[0:20:1, 0:40:0.5, 0:40:0.5]
    centers = (12, 12), (12, 21), (29, 28)
    inside = np.any([(z - 10) ** 2 + (y - a) ** 2 + (x - b) ** 2 < 25 for a, b in centers], axis=0)
    stack = np.random.default_rng(0).normal(500 + 600 * inside, 100).astype("uint16")
    metadata = {"axes": "ZYX", "spacing": 1, "unit": "um"}
    tifffile.imwrite("nuclei.tif", stack, imagej=True, resolution=(2, 2), metadata=metadata)


def _write_rings():
    Path("shop").mkdir()
    for name in "gold", "silver":
        photo = Image.new("RGB", (400, 300), "white")
        ImageDraw.Draw(photo).ellipse((110, 60, 290, 240), outline=name, width=20)
        photo.save(f"shop/{name}-ring.jpg")


def _write_logo():
    logo = Image.new("RGB", (2400, 800), "white")
    pen = ImageDraw.Draw(logo)
    pen.circle((400, 400), 300, "#e02828")
    pen.text((800, 160), "Harbour", "#252c7c", ImageFont.load_default(400))
    logo.reduce(4).save("logo.jpg", quality=90)


def _write_clip():
    """Write a video in which a red disc grows."""
    y, x = np.ogrid[-48:48, -64:64]
    with av.open("clip.mp4", "w") as file:
        stream = file.add_stream("libx264", 30)
        stream.codec_context.width, stream.codec_context.height = 128, 96
        for radius in range(10, 40):
            frame = np.where((x**2 + y**2 < radius**2)[..., None], [220, 30, 30], 90)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame.astype("uint8"), "rgb24")))
        file.mux(stream.encode())
