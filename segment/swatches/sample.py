"""A sample of a picture's pixels, and what lies around each: a plateau, an edge or a thin stroke.

Distances are Euclidean in 8-bit sRGB, the space in which programs anti-alias.
"""

import math
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from segment.arrays import Array, Mask, frozen, kernel_mask
from segment.jit.compiler import inline, kernel

Color: TypeAlias = tuple[Any, Any, Any]  # Red, green and blue as int64, within a kernel

_N_SAMPLES = 1 << 17
_EDGE_RADIUS = 2  # In pixels. So far from an edge, its two inks are pure.
_STROKE_RADIUS = 5  # So near, a thin stroke covers some pixel as fully as it ever does.
_RINGING_RADIUS = 12  # JPEG's errors spread over blocks of 16 pixels.
_SHARP_SPREAD = 12.0  # A gradient fill changes less from pixel to pixel.
_STRAIGHT = 0.8  # The cosine of the sharpest bend in three colours that count as in line
_LEAST_SHARE = 0.08  # With less of the other ink than this, a pixel is no blend.


class Picture(NamedTuple):
    """An image as it is shown, in the form that kernels take."""

    rgb: Array  # (H, W, 3) uint8. The planes of a stack lie below one another.
    included: Mask  # Flat, or empty if all pixels are

    @classmethod
    def of(cls, rgb: Array, included: Mask | None) -> Self:
        return cls(frozen(rgb).reshape(-1, *rgb.shape[-2:]), kernel_mask(included))


class Sample(NamedTuple):
    """Some pixels of a picture."""

    places: Array  # (n,) flat indices
    colors: Array  # (n, 3) uint8
    spreads: Array  # (n,) the distance to the most unlike of the eight neighbours
    step: int  # The number of pixels that each stands for


class Surroundings(NamedTuple):
    """What lies around each pixel of a sample."""

    contrasts: Array  # (n,) about the largest distance to any colour within reach of ringing
    grounds: Array  # (n, 3) uint8: the most unlike colour close by
    is_blend: Mask  # Whether its colour lies between two others nearby
    is_thick: Mask  # Whether it is in a square of 2×2 pixels of one colour


def draw_sample(picture: Picture, rng: np.random.Generator) -> Sample:
    """Return a stratified sample of the included pixels, or all of them if they are few."""
    pool = np.flatnonzero(picture.included) if len(picture.included) else None
    count = picture.rgb.size // 3 if pool is None else len(pool)
    step = -(-count // _N_SAMPLES)
    places = np.arange(count // step) * step + rng.integers(step, size=count // step)
    places = places if pool is None else pool[places]
    spreads = np.empty(len(places), np.float32)
    _measure_spreads(picture, places, spreads)
    return Sample(places, picture.rgb.reshape(-1, 3).take(places, axis=0), spreads, step)


def surroundings_of(picture: Picture, sample: Sample, noise: float) -> Surroundings:
    """Return the surroundings of a sample. A pixel whose spread is within `noise` has no edge."""
    count = len(sample.places)
    found = Surroundings(
        np.empty(count, np.float32), sample.colors.copy(), *np.zeros((2, count), bool)
    )
    _look_around(picture, sample.places, sample.spreads > noise, found)
    return found


def without_blends(picture: Picture, sample: Sample) -> Sample:
    """Return the sample without the blends along sharp edges."""
    is_pure = ~surroundings_of(picture, sample, _SHARP_SPREAD).is_blend
    return Sample(
        sample.places[is_pure], sample.colors[is_pure], sample.spreads[is_pure], sample.step
    )


def rim_contrasts(picture: Picture, sample: Sample) -> Array:
    """Return the (n,) distance from black of each pixel that is near an excluded one, or else 0.

    Resampling premultiplies by alpha, and so rings beside transparency as it would beside black.
    """
    contrasts = np.zeros(len(sample.places))
    if len(picture.included):
        reach = _EDGE_RADIUS * np.array(
            [[-1], [1], [-picture.rgb.shape[1]], [picture.rgb.shape[1]]]
        )
        is_rim = ~picture.included.take(sample.places + reach, mode="clip").all(axis=0)
        contrasts[is_rim] = np.linalg.norm(sample.colors[is_rim], axis=1)
    return contrasts


def windows(picture: Picture, places: Array, radius: int) -> Array:
    """Return the (n, pixels, 3) colours in a square around each place, with its own for any gap."""
    height, width = picture.rgb.shape[:2]
    y, x = np.divmod(places[:, None], width)
    down, across = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    around = (y + down).clip(0, height - 1) * width + (x + across).clip(0, width - 1)
    if len(picture.included):
        around = np.where(picture.included[around], around, places[:, None])
    colors: Array = picture.rgb.reshape(-1, 3).take(around, axis=0)
    return colors


@inline
def is_inside(picture: Picture, y: int, x: int) -> bool:
    """Return whether the picture has an included pixel at this place."""
    height, width = picture.rgb.shape[:2]
    if y < 0 or x < 0 or y >= height or x >= width:
        return False
    return len(picture.included) == 0 or bool(picture.included[y * width + x])


@inline
def color_at(picture: Picture, y: int, x: int) -> Color:
    rgb, row, column = picture.rgb, np.uint64(y), np.uint64(x)
    red, green, blue = rgb[row, column, 0], rgb[row, column, 1], rgb[row, column, 2]
    return np.int64(red), np.int64(green), np.int64(blue)


@inline
def minus(a: Color, b: Color) -> Color:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def dot(a: Color, b: Color) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def most_unlike(
    picture: Picture, y: int, x: int, color: Color, radius: int, step: int
) -> tuple[int, int, int]:
    """Return the squared distance, y and x of the pixel in a window that is least like `color`."""
    most, far_y, far_x = 0, y, x
    for v in range(y - radius, y + radius + 1, step):
        for u in range(x - radius, x + radius + 1, step):
            if is_inside(picture, v, u):
                offset = minus(color_at(picture, v, u), color)
                if dot(offset, offset) > most:
                    most, far_y, far_x = dot(offset, offset), v, u
    return most, far_y, far_x


@kernel
def _measure_spreads(picture: Picture, places: Array, spreads: Array) -> None:
    for index in range(len(places)):
        y, x = divmod(places[index], picture.rgb.shape[1])
        spreads[index] = math.sqrt(most_unlike(picture, y, x, color_at(picture, y, x), 1, 1)[0])


@kernel
def _look_around(picture: Picture, places: Array, has_edge: Mask, found: Surroundings) -> None:
    for index in range(len(places)):
        y, x = divmod(places[index], picture.rgb.shape[1])
        color = color_at(picture, y, x)
        most = most_unlike(picture, y, x, color, _RINGING_RADIUS, _RINGING_RADIUS // 2)[0]
        if has_edge[index]:
            near, v, u = most_unlike(picture, y, x, color, _EDGE_RADIUS, 1)
            most = max(most, near, most_unlike(picture, y, x, color, _STROKE_RADIUS - 1, 2)[0])
            for channel in range(3):
                found.grounds[index, channel] = picture.rgb[v, u, channel]
            found.is_blend[index] = _is_on_a_slope(picture, y, x) or _is_partly_covered(
                picture, y, x, color_at(picture, v, u)
            )
            found.is_thick[index] = is_thick(picture, y, x, _LEAST_SHARE**2 * near)
        found.contrasts[index] = math.sqrt(most)


@inline
def _is_between(color: Color, one: Color, other: Color) -> bool:
    """Return whether `color` is a mixture of two others, with a fair share of each."""
    rise, rest = minus(color, one), minus(other, color)
    along = dot(rise, rest)
    if along <= 0:
        return False
    first, second = dot(rise, rise), dot(rest, rest)
    is_in_line = along * along > _STRAIGHT**2 * first * second
    return bool(is_in_line and min(first, second) > _LEAST_SHARE**2 * max(first, second))


@inline
def _is_on_a_slope(picture: Picture, y: int, x: int) -> bool:
    """Return whether a pixel's colour lies between those of two opposite neighbours."""
    color = color_at(picture, y, x)
    for dy, dx in (0, 1), (1, 0), (1, 1), (1, -1):
        if is_inside(picture, y - dy, x - dx) and is_inside(picture, y + dy, x + dx):
            before, after = color_at(picture, y - dy, x - dx), color_at(picture, y + dy, x + dx)
            if _is_between(color, before, after):
                return True
    return False


@inline
def _is_partly_covered(picture: Picture, y: int, x: int, ground: Color) -> bool:
    """Return whether some pixel nearby differs from the `ground` in the same way, but by more."""
    color = color_at(picture, y, x)
    for v in range(y - _STROKE_RADIUS, y + _STROKE_RADIUS + 1):
        for u in range(x - _STROKE_RADIUS, x + _STROKE_RADIUS + 1):
            if is_inside(picture, v, u) and _is_between(color, ground, color_at(picture, v, u)):
                return True
    return False


@inline
def is_thick(picture: Picture, y: int, x: int, limit: float) -> bool:
    """Return whether three neighbours around a corner are within a squared distance of a pixel."""
    color = color_at(picture, y, x)
    for dy, dx in (-1, -1), (-1, 1), (1, -1), (1, 1):
        n_alike = 0
        for v, u in (y + dy, x), (y, x + dx), (y + dy, x + dx):
            if is_inside(picture, v, u):
                offset = minus(color_at(picture, v, u), color)
                n_alike += dot(offset, offset) <= limit
        if n_alike == 3:
            return True
    return False
