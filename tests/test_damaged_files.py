"""Files with random bytes changed are read, or refused in one line."""

import io
import warnings

import imagecodecs
import nibabel
import numpy as np
import pytest
from files import map_tags, png_with, raster, tiff, written

from segment import SegmentError
from segment.io.placed import placed_labels

VALUES = np.random.default_rng(0).integers(0, 4096, (2, 3, 8, 40), np.uint16)
PLANE = VALUES[0, 0]
RGB = np.moveaxis(VALUES[0], 0, -1).copy()
SIZES = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2, "TimeIncrement": 3}


def tiff_bytes(values, **options):
    return tiff(io.BytesIO(), values, **options).getvalue()


SAMPLES = {
    "imagej.tif": lambda: tiff_bytes(
        VALUES, imagej=True, resolution=(2, 2), metadata={"axes": "TZYX", "unit": "um"}
    ),
    "ome.tif": lambda: tiff_bytes(VALUES, ome=True, metadata={"axes": "TZYX"} | SIZES),
    "pages.tif": lambda: tiff_bytes(VALUES[:, 0], compression="zlib"),
    "map.tif": lambda: tiff_bytes(
        RGB.astype("f4"), photometric="rgb", tile=(16, 16), extratags=map_tags(nodata="-9999")
    ),
    "a.nii": lambda: nibabel.Nifti1Image(VALUES, np.diag([1, 2, 3, 1])).to_bytes(),
    "a.png": lambda: png_with(RGB, gAMA=b"\0\1\0\0", cICP=b"\x09\x10\0\1"),
    "a.ppm": lambda: b"P6 40 8 4095\n" + RGB.astype(">u2").tobytes(),
    "a.jpg": lambda: imagecodecs.jpeg8_encode(RGB, bitspersample=12),
    "a.jp2": lambda: imagecodecs.jpeg2k_encode(RGB, codecformat="jp2"),
    "a.avif": lambda: imagecodecs.avif_encode(RGB, bitspersample=12, primaries=9, transfer=16),
    "a.webp": lambda: imagecodecs.webp_encode(RGB.astype("u1")),
    "a.tfw": lambda: b"0.5\n0.0\n0.0\n-0.5\n500000.25\n4000000.25\n",
}


def damaged(data, random):
    """Tags and headers lie near the ends of a file."""
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        place = int(random.integers(-900, 500) if random.random() < 0.3 else random.integers(450))
        data[place % len(data)] = random.choice([0, 1, 57, 127, 255, random.integers(256)])
    return data[: random.integers(len(data))] if random.random() < 0.1 else data


def read_and_place(folder, name, data):
    path = written(folder / name, data)
    path = tiff(folder / "a.tif", PLANE) if name == "a.tfw" else path
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            read = raster(path, max_pixels=10**6)
    except SegmentError as error:
        assert str(error).isprintable()
        return
    assert read.values.ndim == len(read.geometry.axes) + 1
    labels = np.ones(read.values.shape[:-1], np.uint8)
    for write in placed_labels(labels, read.geometry, np.zeros((2, 3), np.uint8)).values():
        write(io.BytesIO())


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_an_image_or_a_clear_error(tmp_path, name):
    data, random = SAMPLES[name](), np.random.default_rng(0)
    for _ in range(100):
        read_and_place(tmp_path, name, damaged(data, random))
