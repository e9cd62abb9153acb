"""Making and reading the small images that tests use."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def stripes(*colors, width=10, height=12, dtype=np.uint8):
    return np.array([colors], dtype).repeat(height, axis=0).repeat(width, axis=1)


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)
    return path


def read(path, mode=None):
    with Image.open(path) as image:
        return np.asarray(image.convert(mode) if mode else image)


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """Every file below a folder, hidden ones too."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def disc(size, radius, y=None, x=None):
    rows, columns = np.indices((size, size))
    return np.hypot(rows - (y or size // 2), columns - (x or size // 2)) < radius


def noisy(means, truth, sigma, dtype=np.uint8, seed=0):
    """The mean that `truth` indexes at each pixel, with Gaussian noise."""
    values = np.random.default_rng(seed).normal(np.array(means, float)[truth * 1], sigma)
    if np.dtype(dtype).kind != "f":
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
