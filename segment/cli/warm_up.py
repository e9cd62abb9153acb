"""The warm-up behind `segment compile`: the usual jobs, run on small synthetic inputs."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from segment.api.cutout import cut_out
from segment.api.image import segment_image
from segment.api.many import fit_images
from segment.api.palettes import palette
from segment.api.regions import segment_regions
from segment.api.rows import kmeans
from segment.arrays import Array
from segment.notices import quietly, report_progress

_SHAPE = 600, 700  # Large enough to take the same code paths as a photo


def warm_up() -> None:
    """Compile and cache every kernel that the usual jobs need, by running them once."""
    with TemporaryDirectory() as folder, quietly():
        jobs = list(_jobs(Path(folder)))
        for done, job in enumerate(jobs, 1):
            job()
            report_progress("compiling", done, len(jobs))


def _jobs(folder: Path) -> Iterator[Callable[[], object]]:
    """Yield a call for each usual pairing of image type and options. They save into `folder`."""

    def cluster(image: Array, color_space: str, weight: float | None) -> None:
        options: dict[str, Any] = {"color_space": color_space, "position_weight": weight}
        fit_images([image], 3, max_iter=1, **options)
        # The last of these colours wins no pixel, so an empty cluster has to move too.
        segment_image(image, colors="black,white,white", empty="relocate", max_iter=1, **options)
        result = segment_image(image, 3, max_iter=1, **options)
        result.save(folder, gif=True)
        result.model.apply(image, min_size=4).save(folder, overlay=True, select="#808080")

    def measure(image: Array) -> None:
        result = segment_image(image, 2)
        result.save(folder, select=2, objects=True, split=True, geojson=True, svg=True)

    def find(image: Array, word: str) -> None:
        segment_image(image, find=word).save(folder, select=word, objects=True, split=True)

    rng = np.random.default_rng(0)
    photo = rng.integers(0, 256, (*_SHAPE, 3), np.uint8)
    deep = rng.integers(0, 65536, (*_SHAPE, 3), np.uint16)
    for image, weight in product((photo, photo[..., 0], deep, deep[..., 0]), (None, 0.25)):
        yield partial(cluster, image, "rgb", weight)
    for image in photo, photo[..., 0], deep[..., 0]:
        yield partial(segment_image, image, 3, flatten=True, smooth=1, max_iter=1)
        yield partial(segment_image, image, 3, texture=True, max_iter=1)
        yield partial(
            segment_image, image, marks=np.eye(*_SHAPE, dtype=int) + 2 * np.eye(*_SHAPE, 9, int)
        )
    for weight in None, 0.25:
        yield partial(cluster, photo, "lab", weight)
    for image in photo, photo[::2, ::2]:
        yield partial(lambda image: segment_regions(image).save(folder, overlay=True), image)
    dots = np.zeros(_SHAPE, np.uint8)
    for step in 100, 10:  # For objects with ids of one byte, and of two
        dots[::step, ::step] = 255
        yield partial(measure, dots.copy())
        yield partial(measure, np.dstack([dots] * 3))
    stripes = np.zeros((*_SHAPE, 3), np.uint8)
    stripes[200:, :, 0], stripes[400:, :, 1], stripes[199, :, 0] = 255, 255, 100  # With a blend
    for image in photo, stripes:
        yield partial(lambda image: palette(image).save(folder), image)
    y, x = np.indices(_SHAPE)
    discs = np.where(np.hypot(y % 50 - 25, x % 40 - 20) < 21, x // 8 + 100, 20).astype(np.uint8)
    for image in discs, discs * np.uint16(16), np.dstack([discs // 2, discs, discs // 2]):
        yield partial(find, image, "bright")
    yield partial(find, image, "green")
    yield partial(cut_out, photo, keep=[(300, 300)])
    for n_columns in 3, 4:
        yield partial(kmeans, rng.random((5000, n_columns)), 3)
