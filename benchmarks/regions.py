"""Regions and superpixels on the BSDS500 validation set, against scikit-image."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from skimage.segmentation import felzenszwalb, slic

import segment
from benchmarks import bsds
from benchmarks.harness import duration, load, photos_in, row, seconds, table, times, warm_seconds

peer = partial(felzenszwalb, scale=450, sigma=0.8, min_size=500)


def _timed(method, *inputs):
    """Every result, and the mean time for one."""
    method(*(column[0] for column in inputs))
    started = time.perf_counter()
    results = list(map(method, *inputs))
    return results, (time.perf_counter() - started) / len(results)


def quality(folder: Path) -> None:
    photos, truths = zip(*bsds.load_split(folder, "val"), strict=True)
    table("Regions", "Method", "Covering", "PRI", "VI", "Time a photo")
    methods = {
        "`segment_regions`": lambda photo: segment.segment_regions(photo).labels,
        "`felzenszwalb`": peer,
        "`segment_image`": lambda photo: segment.segment_image(photo).labels,
    }
    for name, method in methods.items():
        labels, time = _timed(method, photos)
        row(name, *(f"{value:.3f}" for value in bsds.score(labels, truths)), duration(time))

    table("Superpixels", "Mean count: `slic`, ours", "Accuracy: `slic`, ours", "Lead")
    for count in 200, 1000:
        theirs, their_time = _timed(partial(slic, n_segments=count), photos)
        counts = [int(labels.max()) for labels in theirs]
        ours, our_time = _timed(
            lambda photo, n: segment.superpixels(photo, n).labels, photos, counts
        )
        sizes = (f"{np.mean([labels.max() for labels in side]):.0f}" for side in (theirs, ours))
        accuracies = (
            f"{np.mean(list(map(bsds.achievable_accuracy, side, truths))):.3f}"
            for side in (theirs, ours)
        )
        row(", ".join(sizes), ", ".join(accuracies), times(their_time / our_time))


def large(folder: Path) -> None:
    images = [load(path, 12) for path in photos_in(folder)[:2]]
    table("Regions at 12 MP", "Ours", "Peer", "Time", "Lead")
    races = {
        "`segment_regions` | `felzenszwalb`": (segment.segment_regions, peer),
        "`superpixels` | `slic`": (segment.superpixels, partial(slic, n_segments=500)),
    }
    for name, (method, other) in races.items():
        ours = np.array([warm_seconds(partial(method, image)) for image in images])
        row(
            name,
            duration(ours.mean()),
            times([seconds(partial(other, image)) for image in images] / ours),
        )
