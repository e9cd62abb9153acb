"""A small Lab copy of a photo to work on, and the way from its labels back to full size."""

from typing import NamedTuple

import numpy as np

from segment.arrays import Array, Mask, frozen, kernel_mask
from segment.data.ranges import BYTES
from segment.features.lab import to_lab
from segment.jit.compiler import inline, kernel
from segment.jit.parts import claim, run_parts

CHROMA_GAIN = 2.5  # Hue tells things apart better than lightness, which shading also changes.
_COLOR_NOISE = 120.0  # Squared 8-bit distance under which colours count as alike


class Miniature(NamedTuple):
    """Each of its cells is the mean of `step`×`step` pixels."""

    step: int
    rgb: Array  # (h, w, 3) uint8
    lab: Array  # (3, h, w) float32, a and b gained; excluded cells continue those around them
    included: Mask | None


def shrink(photo: Array, included: Mask | None, n_cells: float, threads: int) -> Miniature:
    """Reduce an RGB photo until about `n_cells` of its cells are included."""
    n_pixels = photo[..., 0].size if included is None else np.count_nonzero(included)
    step = max(1, min(round((n_pixels / n_cells) ** 0.5), min(photo.shape[:2])))
    if step > 1:
        shape = -(-photo.shape[0] // step), -(-photo.shape[1] // step)
        rgb, seen = np.empty((*shape, 3), np.uint8), np.empty(shape, bool)
        mask = kernel_mask(included)
        run_parts(_average, shape[0], threads, frozen(photo), mask, step, rgb, seen)
        photo, included = rgb, None if included is None else seen

    lab = np.ascontiguousarray(np.moveaxis(to_lab(photo, BYTES, threads), -1, 0))
    lab[1:] *= CHROMA_GAIN
    if included is not None:
        weighted = blur(
            np.vstack([lab * included, included[None]], dtype=np.float32), 1, 1, 2, 4, 8
        )
        lab = np.where(included, lab, weighted[:3] / np.maximum(weighted[3], 1e-12))
    return Miniature(step, photo, lab, included)


def blur(planes: Array, *reaches: int) -> Array:
    """Smooth (n, h, w) float32 with one 1-2-1 filter for each reach; their squares add to 2σ²."""
    result, between = np.empty_like(planes), np.empty(planes.shape[1:], np.float32)
    for reach in reaches:
        _blur(frozen(planes), reach, between, result)
        planes = result
    return result


def enlarge(
    labels: Array, small: Miniature, photo: Array, included: Mask | None, threads: int
) -> Array:
    """Labels at the photo's size. Near a border, nearby cells of like colour vote on each pixel."""
    offsets = (np.arange(small.step) + 0.5) / small.step - 0.5
    nearness = np.exp(-1.2 * (offsets[:, None] - np.arange(-1, 2)) ** 2).astype(np.float32)
    large = np.empty(photo.shape[:2], labels.dtype)
    arguments = frozen(labels), frozen(small.rgb), frozen(photo), nearness, large
    scratch = [(np.empty((9, 4), np.int64), np.empty(9, np.float32)) for _ in range(threads)]
    run_parts(_vote, len(labels), threads, *arguments, private=scratch)
    if included is not None:
        large *= included
    return large


@kernel
def _average(queue: Array, photo: Array, included: Mask, step: int, rgb: Array, seen: Mask) -> None:
    for row in claim(queue):
        for column in range(rgb.shape[1]):
            red = green = blue = count = 0
            for y in range(row * step, min((row + 1) * step, photo.shape[0])):
                for place in range(column * step, min((column + 1) * step, photo.shape[1])):
                    x = np.uint64(place)
                    if not included.shape[0] or included[y * photo.shape[1] + place]:
                        red, green, blue = (
                            red + photo[y, x, 0],
                            green + photo[y, x, 1],
                            blue + photo[y, x, 2],
                        )
                        count += 1
            seen[row, column] = count > 0
            for channel, summed in enumerate((red, green, blue)):
                rgb[row, column, channel] = summed / max(count, 1) + 0.5


@kernel
def _blur(planes: Array, reach: int, between: Array, result: Array) -> None:
    n_planes, height, width = planes.shape
    edge = min(reach, width)
    for plane in range(n_planes):
        for y in range(height):
            above, below = max(y - reach, 0), min(y + reach, height - 1)
            for x in range(width):
                middle = planes[plane, y, x]
                between[y, x] = planes[plane, above, x] + middle + middle + planes[plane, below, x]
        for y in range(height):
            for x in range(width - 2 * reach):
                middle, right = np.uint64(x + reach), np.uint64(x + 2 * reach)
                result[plane, y, middle] = _one_two_one(
                    between[y, x], between[y, middle], between[y, right]
                )
            for offset in range(edge):
                for x in offset, width - 1 - offset:
                    before, after = max(x - reach, 0), min(x + reach, width - 1)
                    result[plane, y, x] = _one_two_one(
                        between[y, before], between[y, x], between[y, after]
                    )


@inline
def _one_two_one(left: np.float32, middle: np.float32, right: np.float32) -> np.float32:
    return (left + middle + middle + right) * np.float32(1 / 16)


@kernel
def _vote(
    queue: Array,
    labels: Array,
    rgb: Array,
    photo: Array,
    nearness: Array,
    large: Array,
    scratch: tuple[Array, Array],
) -> None:
    voters, votes = scratch
    step = len(nearness)
    for row in claim(queue):
        for column in range(labels.shape[1]):
            n_voters, is_mixed = _list_voters(labels, row, column, voters)
            for y in range(row * step, min((row + 1) * step, photo.shape[0])):
                for x in range(column * step, min((column + 1) * step, photo.shape[1])):
                    winner, most = labels[row, column], np.float32(0)
                    for voter in range(n_voters * is_mixed):
                        label, down, across, ballot = (
                            voters[voter, 0],
                            voters[voter, 1],
                            voters[voter, 2],
                            voters[voter, 3],
                        )
                        distance = np.float32(_COLOR_NOISE)
                        for channel in range(3):
                            gap = np.float32(photo[y, x, channel]) - np.float32(
                                rgb[row + down - 1, column + across - 1, channel]
                            )
                            distance += gap * gap
                        weight = (
                            nearness[y - row * step, down]
                            * nearness[x - column * step, across]
                            / distance
                        )
                        votes[ballot] = weight if ballot == voter else votes[ballot] + weight
                        if votes[ballot] > most:
                            winner, most = label, votes[ballot]
                    large[y, x] = winner


@inline
def _list_voters(labels: Array, row: int, column: int, voters: Array) -> tuple[int, bool]:
    """List a 3×3 square's included cells: label, place, and the first voter with that label."""
    count, is_mixed = 0, False
    for y in range(max(row - 1, 0), min(row + 2, labels.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, labels.shape[1])):
            if labels[y, x]:
                voters[count, 0], voters[count, 1], voters[count, 2] = (
                    labels[y, x],
                    y - row + 1,
                    x - column + 1,
                )
                ballot = 0
                while voters[ballot, 0] != labels[y, x]:
                    ballot += 1
                voters[count, 3] = ballot
                is_mixed |= ballot > 0
                count += 1
    return count, is_mixed
