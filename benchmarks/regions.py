"""Regions, superpixels and supervoxels, against scikit-image and, if it is installed, fast-slic."""

import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.segmentation import felzenszwalb, slic

import segment
from benchmarks import bsds
from benchmarks.harness import duration, load, photos_in, row, seconds, table, times, warm_seconds

peer = partial(felzenszwalb, scale=450, sigma=0.8, min_size=500)


def _fast_slic():
    """Its AVX2 build where that runs, as a function of a photo and a count; or None."""
    try:
        from fast_slic import Slic, avx2, supported_archs
    except ImportError:
        print("\nfast-slic is not installed; it builds with Cython and --no-build-isolation.")
        return None
    maker = avx2.SlicAvx2 if "x64/avx2" in supported_archs else Slic
    # It asks for an array that it may write to.
    return lambda photo, count: maker(count).iterate(np.require(photo, requirements="CW")) + 1


def _superpixel_peers():
    peers = {"`slic`": slic, "fast-slic": _fast_slic()}
    return {name: method for name, method in peers.items() if method}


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

    peers = _superpixel_peers()
    table("Superpixels", "Peer", "Mean count: theirs, ours", "Accuracy: theirs, ours", "Lead")
    for (name, other), count in product(peers.items(), (200, 1000)):
        theirs, their_time = _timed(other, photos, [count] * len(photos))
        counts = [int(labels.max()) for labels in theirs]
        ours, our_time = _timed(
            lambda photo, n: segment.superpixels(photo, n).labels, photos, counts
        )
        sizes = (f"{np.mean([labels.max() for labels in side]):.0f}" for side in (theirs, ours))
        accuracies = (
            f"{np.mean(list(map(bsds.achievable_accuracy, side, truths))):.3f}"
            for side in (theirs, ours)
        )
        row(name, ", ".join(sizes), ", ".join(accuracies), times(their_time / our_time))


def large(folder: Path) -> None:
    images = [load(path, 12) for path in photos_in(folder)[:2]]
    races = {"`segment_regions` | `felzenszwalb`": (segment.segment_regions, peer)}
    for name, other in _superpixel_peers().items():
        races[f"`superpixels` | {name}"] = segment.superpixels, lambda image, f=other: f(image, 500)
    table("Regions at 12 MP", "Ours", "Peer", "Time", "Lead")
    for name, (method, other) in races.items():
        ours = np.array([warm_seconds(partial(method, image)) for image in images])
        row(
            name,
            duration(ours.mean()),
            times([seconds(partial(other, image)) for image in images] / ours),
        )


def blobs(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A noisy 16-bit volume of three tissues, and the tissue of each voxel."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.standard_normal((side,) * 3, np.float32), side / 20)
    truth = np.digitize(field, np.quantile(field[::4, ::4, ::4], [1 / 3, 2 / 3])).astype(np.uint8)
    noise = rng.standard_normal(truth.shape, np.float32)
    return (8000 + 6000.0 * truth + 600 * noise).astype(np.uint16), truth


def supervoxels() -> None:
    volume, truth = blobs(256)
    # Its default compactness is for Lab, and would cut a grey volume into cubes.
    started = time.perf_counter()
    their_labels = slic(volume, 1000, compactness=0.2, channel_axis=None)
    their_time = time.perf_counter() - started
    ours = partial(segment.superpixels, volume, int(their_labels.max()), channel_axis=None)
    our_time, sides = warm_seconds(ours), (their_labels, ours().labels)
    table("Supervoxels at 256³", "Count: `slic`, ours", "Accuracy: `slic`, ours", "Time", "Lead")
    row(
        ", ".join(str(labels.max()) for labels in sides),
        ", ".join(f"{bsds.achievable_accuracy(labels, [truth]):.3f}" for labels in sides),
        duration(our_time),
        times(their_time / our_time),
    )
