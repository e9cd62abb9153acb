"""`smooth=1` on noisy blobs and a noisy brain, beside a blur with k-means and dipy's HMRF."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import segment
from benchmarks.harness import duration, row, seconds, table, times, warm_seconds
from benchmarks.scenes import accuracy, blobs

_BRAIN_NOISE = 20


def _ours(image: np.ndarray, k: int, **options: object) -> np.ndarray:
    return segment.segment_image(image, k, channel_axis=None, **options).labels


def _hmrf(volume: np.ndarray, k: int) -> np.ndarray:
    """With the weight and the iterations of dipy's own example. It adds a class for 0."""
    from dipy.segment.tissue import TissueClassifierHMRF

    classifier = TissueClassifierHMRF(verbose=False)
    return classifier.classify(volume.astype(np.float64), k, 0.1, max_iter=10)[1]


def brain(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sixty noisy slices of ICBM152, the likeliest tissue of each voxel, and the brain's mask."""
    import nibabel

    t1, grey, white = (
        nibabel.load(data / f"volumes/icbm152-{name}.nii.gz").get_fdata()[..., 60:120].T
        for name in ("t1", "gm", "wm")
    )
    grey, white = grey / grey.max(), white / white.max()
    noisy = t1 + np.random.default_rng(0).normal(0, _BRAIN_NOISE, t1.shape)
    truth = np.argmax([1 - grey - white, grey, white], axis=0)
    return np.ascontiguousarray(noisy * (t1 > 0), np.float32), truth, t1 > 0


def quality(data: Path) -> None:
    table("Smoothing: share right", "Image", "k-means", "Best blur, then k-means", "`smooth=1`")
    for name, shape in ("Blobs, 512²", (512, 512)), ("Blobs, 96³", (96, 96, 96)):
        image, truth = blobs(shape, 10, seed=0)
        blurred = (ndimage.gaussian_filter(np.float32(image), blur) for blur in (1, 1.5, 2, 3))
        best = max(accuracy(_ours(each, 4), truth) for each in blurred)
        plain, smooth = (accuracy(_ours(image, 4, smooth=amount), truth) for amount in (0, 1))
        row(name, f"{plain:.3f}", f"{best:.3f}", f"{smooth:.3f}")

    volume, truth, mask = brain(data)
    table("Smoothing: ICBM152 with noise", "Method", "Share right", "Time", "Our lead")
    ours = partial(_ours, volume, 3, smooth=1, mask=mask)
    our_time = warm_seconds(ours)
    row("`smooth=1`", f"{accuracy(ours()[mask], truth[mask]):.3f}", duration(our_time), "")
    found = []
    time = seconds(lambda: found.append(_hmrf(volume, 3)))
    score = accuracy(found[0][mask].astype(int), truth[mask])
    row("dipy's HMRF", f"{score:.3f}", duration(time), times(time / our_time))
