"""Contrast with the local background, and the outlines of the objects that have it.

The background is a grey opening, so the contrast is the white top-hat (Meyer, 1979). A *signal* is
(planes, h, w) float32 in which the objects are high, and NaN marks excluded pixels.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.filters.block_mean import block_mean
from segment.filters.blur import box_blur, gaussian_blur, gaussian_halo
from segment.filters.morphology import OverhangingSquare, dilation
from segment.filters.resize import enlarge
from segment.jit.compiler import kernel

# Lengths, as multiples of the objects' radius
WINDOW = 3.5  # The half width of the opening, which has to span a clump
_BLUR = 0.1
_PEAK_REACH = 0.5
_SPECK_BLUR = 0.25  # A peak has to stay over the threshold after this blur.

_LEAST_BLUR = 0.7  # In pixels
WORKING_RADIUS = 8  # Larger objects are reduced to between this many pixels and twice that.
WINDOW_CELLS = 12  # The least half width of the opening, in the cells that it is taken on


class Scale(NamedTuple):
    """How an image is reduced and filtered for objects of some radius."""

    factor: int  # The side of a working pixel, in the image's pixels
    radius: float  # In working pixels
    grain: float = 1.0  # The size of the detail within objects that is to be ignored, as a multiple
    span: float = WINDOW

    @classmethod
    def of(cls, radius: float, grain: float = 1.0, span: float = WINDOW) -> Self:
        """Return the scale for objects whose radius is so many of the image's pixels."""
        factor = max(1, int(radius * math.sqrt(grain) / WORKING_RADIUS))
        return cls(factor, radius / factor, grain, span)

    @property
    def sigma(self) -> float:
        return max(_LEAST_BLUR, _BLUR * self.radius * self.grain)

    @property
    def window(self) -> tuple[int, int]:
        """The side of a cell of the background, and the half width of its opening in cells."""
        width = max(self.span * self.radius, WINDOW_CELLS)
        cell = int(width / WINDOW_CELLS)
        return cell, round(width / cell)

    @property
    def peak_reach(self) -> int:
        return round(_PEAK_REACH * self.radius * self.grain) + 1

    @property
    def widest(self) -> int:
        """The width, in working pixels, beyond which an object is never taken for haze."""
        return 6 * math.prod(self.window)

    @property
    def peak_halo(self) -> int:
        """How many working pixels away the blur and `peak_margin` depend on others."""
        blurs = gaussian_halo(self.sigma) + gaussian_halo(_SPECK_BLUR * self.radius)
        return blurs + 2 * self.peak_reach

    @property
    def background_halo(self) -> int:
        """How many working pixels away `top_hat` depends on others."""
        cell, radius = self.window
        return cell * (2 * radius + radius // 4 + 4)


def background_of(cells: Array, radius: int, threads: int = 1) -> Array:
    """Return the smooth opening of a signal by a square of `radius`, with a margin of one cell.

    At a step, such as the edge of a page, the higher side reaches a cell further. Otherwise the
    smoothing would leave a false line along it.
    """
    opened = OverhangingSquare(cells, radius, threads, follows_margins=True).opening(cells)
    smooth = box_blur(opened, max(1, radius // 4), 1, threads)
    inner = smooth[:, 1:-1, 1:-1]
    np.fmax(inner, dilation(opened, 1, threads), out=inner)
    return smooth


def top_hat(
    signal: Array, cell: int, radius: int, origin: tuple[int, int] = (0, 0), threads: int = 1
) -> Array:
    """Return the signal less its background, which is opened on cells by a square of `radius`.

    `origin` is the row and column of the signal's first pixel in the whole image.
    """
    cells = signal if cell == 1 else block_mean(signal, cell, None, origin, threads)
    offset = cell + origin[0] % cell, cell + origin[1] % cell
    _, height, width = signal.shape
    contrast = enlarge(
        background_of(cells, radius, threads), cell, (height, width), offset, threads
    )
    return np.subtract(signal, contrast, out=contrast)


def peak_margin(
    contrast: Array,
    scale: Scale,
    share: float,
    floor: float,
    lowest: float,
    depth: int,
    threads: int,
) -> Array:
    """Return by how much each pixel is in an object, which is positive inside and negative outside.

    A pixel is inside if it has a `share` of the contrast of the peak nearby, and that peak is over
    the `floor`. So each object is outlined at its own height, however bright the others are. Peaks
    are also sought in the `depth` planes to either side. No pixel is inside below the `lowest`.
    """
    reach = scale.peak_reach
    peaks = box_blur(
        _across_planes(dilation(contrast, reach, threads), depth), reach // 2, 0, threads
    )
    sigma = _SPECK_BLUR * scale.radius
    sigmas = [max(sigma * depth / reach, 1)] * bool(depth) + [sigma] * 2
    smooth = gaussian_blur(contrast, sigmas, threads)
    solid = _across_planes(dilation(smooth, reach, threads), depth)
    limits = np.float32(share), np.float32(floor), np.float32(lowest)
    _least_margins(contrast.ravel(), smooth.ravel(), solid.ravel(), peaks.reshape(-1), *limits)
    return peaks


@kernel
def _least_margins(
    contrast: Array,
    smooth: Array,
    solid: Array,
    peaks: Array,
    share: np.float32,
    floor: np.float32,
    lowest: np.float32,
) -> None:
    """Replace the `peaks` by the least of the margins that `peak_margin` asks for."""
    for at in range(len(peaks)):
        own = contrast[at] - max(share * peaks[at], lowest)
        # Without the second, the noise beside a strong object would count.
        blurred = min(solid[at] - floor, smooth[at] - share * floor)
        peaks[at] = blurred if blurred < own else own


def _across_planes(planes: Array, depth: int) -> Array:
    """Return the maximum of the planes within `depth` of each."""
    result = planes.copy() if depth else planes
    for step in range(1, depth + 1):
        np.fmax(result[step:], planes[:-step], out=result[step:])
        np.fmax(result[:-step], planes[step:], out=result[:-step])
    return result
