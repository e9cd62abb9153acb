"""16-bit volumes: the same work as scikit-learn, and the memory of large ones."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from scipy import ndimage

import segment
from benchmarks.harness import (
    SEGMENT,
    cost_of,
    row,
    seconds,
    table,
    times,
    warm_seconds,
)
from benchmarks.same_work import COUNTS, ITERATIONS, distinct_rows, scikit_learn

DASK_JOB = """
import dask.array as da, numpy as np, segment
noise = np.random.default_rng(0).integers(0, 800, (256, 256, 256), np.uint16)
def chunk(block_id=None):
    return noise + np.random.default_rng(block_id).integers(0, 3200, dtype=np.uint16)
volume = da.map_blocks(chunk, chunks=((256,) * 8,) * 3, meta=np.empty((0, 0, 0), np.uint16))
result = segment.segment_image(volume, 8, channel_axis=None, position_weight={})
assert result.labels.min().compute() == 1
"""


def noisy_blobs(side: int) -> np.ndarray:
    """Like a 12-bit microscope stack: smooth bright shapes, under noise."""
    rng = np.random.default_rng(0)
    shapes = ndimage.zoom(rng.random((side // 16,) * 3, np.float32) ** 3, 16, order=1)
    for plane in shapes:
        plane[:] = 400 + 3000 * plane + rng.normal(0, 60, plane.shape)
    return shapes.astype(np.uint16)


def feature_matrix(volume: np.ndarray, position_weight: float | None) -> np.ndarray:
    columns = [(volume - volume.min()) / np.float32(np.ptp(volume))]
    if position_weight:
        step = np.float32(position_weight / max(volume.shape))
        columns += list(np.indices(volume.shape, np.float32)[::-1] * step)
    return np.column_stack([column.ravel() for column in columns])


def same_work() -> None:
    table("256³: the lead over scikit-learn", "Features", *(f"k={k}" for k in COUNTS), "Mean")
    volume = noisy_blobs(256)
    for name, weight in ("intensity", None), ("with position", 0.25):
        X, leads = feature_matrix(volume, weight), []
        for k in COUNTS:
            start = distinct_rows(X, k)
            options = {"init": start, "max_iter": ITERATIONS, "tol": 0, "position_weight": weight}
            ours = partial(segment.segment_image, volume, channel_axis=None, **options)
            leads.append(seconds(partial(scikit_learn, X, start)) / warm_seconds(ours))
        row(name, *map(times, leads), times(leads))


def memory() -> None:
    table("Large volumes", "Input", "Features", "Time", "Peak memory")
    with TemporaryDirectory() as name:
        tifffile.imwrite(path := Path(name, "stack.tif"), noisy_blobs(512))
        for features, flags in ("intensity", ()), ("with position", ("--position-weight", 0.25)):
            command = *SEGMENT, path, *flags, "-o", name
            row("512³, command", features, *min(cost_of(command) for _ in range(2)).cells())
    for features, weight in ("intensity", None), ("with position", 0.25):
        job = sys.executable, "-c", DASK_JOB.format(weight)
        row("2,048³, Dask", features, *cost_of(job).cells())
