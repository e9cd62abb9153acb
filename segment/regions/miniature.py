"""A small copy of an image to work on."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen, kernel_mask
from segment.filters.blur import binomial_blur
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts
from segment.regions.projection import OF_BYTES, Projection


class Miniature(NamedTuple):
    """Each of its cells is the mean of `step`×`step` pixels."""

    step: int
    values: Array  # (h, w, C), in the image's own channels and type
    lab: Array  # (planes, h, w) float32; excluded cells continue those around them
    included: Mask | None
    projection: Projection = OF_BYTES  # From the one to the other


def shrink(
    photo: Array,
    included: Mask | None,
    n_cells: float,
    threads: int,
    projection: Projection = OF_BYTES,
) -> Miniature:
    """Reduce an image until about `n_cells` of its cells are included."""
    n_pixels = photo[..., 0].size if included is None else np.count_nonzero(included)
    step = max(1, min(round((n_pixels / n_cells) ** 0.5), min(photo.shape[:2])))
    if step > 1:
        photo, included = _averaged(photo, included, step, threads)
    lab = projection.planes(photo, included, threads)
    if included is not None:
        weighted = binomial_blur(np.vstack([lab, included[None]], dtype=np.float32), 1, 1, 2, 4, 8)
        lab = np.where(included, lab, weighted[:-1] / np.maximum(weighted[-1], 1e-12))
    return Miniature(step, photo, lab, included, projection)


def _averaged(
    photo: Array, included: Mask | None, step: int, threads: int
) -> tuple[Array, Mask | None]:
    height, width, n_channels = photo.shape
    shape = -(-height // step), -(-width // step)
    means, seen = np.empty((*shape, n_channels), photo.dtype), np.empty(shape, bool)
    is_whole = photo.dtype.kind != "f"
    sums = [np.empty(width * n_channels, np.int32 if is_whole else float) for _ in range(threads)]
    arguments = frozen(photo).reshape(height, -1), kernel_mask(included), step, is_whole
    run_parts(_average, shape[0], threads, *arguments, means, seen, private=sums)
    return means, None if included is None else seen


@kernel
def _average(
    queue: Array,
    rows: Array,
    included: Mask,
    step: int,
    is_whole: bool,
    means: Array,
    seen: Mask,
    sums: Array,
) -> None:
    """Rows are summed first, which takes whole vectors, and then their columns."""
    n_channels = means.shape[2]
    width = len(sums) // n_channels
    for row in claim(queue):
        top, bottom = row * step, min((row + 1) * step, len(rows))
        for place in range(len(sums)):
            sums[place] = 0
        for y in range(top, bottom):
            _add_row(rows, y, included, n_channels, sums)
        for column in range(means.shape[1]):
            left, right = column * step, min((column + 1) * step, width)
            count = (bottom - top) * (right - left)
            for y in range(top, bottom if len(included) else top):
                for x in range(left, right):
                    count -= not included[y * width + x]
            seen[row, column] = count > 0
            for channel in range(n_channels):
                mean = 0.0
                for x in range(left, right):
                    mean += sums[np.uint64(x * n_channels + channel)]
                mean /= max(count, 1)
                means[row, column, channel] = np.rint(mean) if is_whole else mean


@inline
def _add_row(rows: Array, y: int, included: Mask, n_channels: int, sums: Array) -> None:
    if not len(included):
        for place in range(len(sums)):
            sums[place] += rows[np.uint64(y), place]
        return
    width = len(sums) // n_channels
    for x in range(width):
        if included[y * width + x]:
            for place in range(x * n_channels, (x + 1) * n_channels):
                sums[np.uint64(place)] += rows[y, np.uint64(place)]
