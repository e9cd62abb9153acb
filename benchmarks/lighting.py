"""`--flatten` on stained pages and on blobs, against Sauvola's threshold and plain k-means."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.color import rgb2gray
from skimage.draw import disk
from skimage.filters import threshold_sauvola

import segment
from benchmarks.harness import (
    duration,
    row,
    table,
    times,
    warm_seconds,
)


def _darker_cluster(image, flatten):
    return segment.segment_image(image, 2, flatten=flatten).labels == 1


def _sauvola(image, window):
    grey = rgb2gray(image) if image.ndim == 3 else image / 255
    return grey <= threshold_sauvola(grey, window, r=0.5)


METHODS = {
    "`--flatten -k 2`": partial(_darker_cluster, flatten=True),
    "`-k 2`": partial(_darker_cluster, flatten=False),
    "`threshold_sauvola`, window 25": partial(_sauvola, window=25),
    "`threshold_sauvola`, window 51": partial(_sauvola, window=51),
}


def _f_measure(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def _mean_score(method, cases):
    return f"{np.mean([_f_measure(method(image), truth) for image, truth in cases]):.3f}"


def pages(data: Path) -> None:
    cases = [
        (
            np.array(Image.open(path.with_name(path.name.replace("-truth", "")))),
            np.array(Image.open(path).convert("L")) > 127,
        )
        for path in sorted((data / "documents").glob("*-truth.png"))
    ]
    table("Stained pages", "Method", "F-measure", "Time a page", "As a multiple of ours")
    ours = None
    for name, method in METHODS.items():
        time = np.mean([warm_seconds(partial(method, image)) for image, _ in cases])
        ours = ours or time
        row(name, _mean_score(method, cases), duration(time), times(time / ours))


def _field(radius, rng, shape=(480, 640)):
    """Dark discs under a spotlight, whose edge gets a third as much as its middle."""
    truth = np.zeros(shape, bool)
    for _ in range(max(1, truth.size // (20 * radius**2))):
        truth[disk(rng.uniform(0, shape), radius, shape=shape)] = True
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1)) - rng.uniform(0.2, 0.8, (2, 1, 1))
    light = 0.35 + 0.65 * np.exp(-(x**2 + y**2) / 0.2)
    return rng.normal(np.where(truth, 90, 220) * light, 4).clip(0, 255).astype(np.uint8), truth


def blobs() -> None:
    rng, radii = np.random.default_rng(0), (3, 10, 30, 90)
    fields = [[_field(radius, rng) for _ in range(10)] for radius in radii]
    table("Discs under a spotlight, F-measure", "Method", *(f"Radius {n}" for n in radii))
    for name, method in METHODS.items():
        row(name, *(_mean_score(method, cases) for cases in fields))
