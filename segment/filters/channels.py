"""Mixing an image's channels into one."""

from collections.abc import Sequence

import numpy as np

from segment.arrays import Array, Floats, Mask, frozen, kernel_mask
from segment.jit.compiler import kernel, unrolled

_LARGEST = 1e6  # So that no hot pixel overflows when it is squared


def weighted_sum(
    image: Array, origin: Floats, weights: Floats, included: Mask | None, elsewhere: float
) -> Array:
    """Return `(image - origin) @ weights` as float32, for an image with its channels last.

    Pixels that are not `included` get the value `elsewhere`.
    """
    n_channels, result = image.shape[-1], np.empty(image.shape[:-1], np.float32)
    channels = unrolled(range(n_channels), n_channels in (1, 3))
    arguments = frozen(origin), frozen(weights), kernel_mask(included), elsewhere
    _mix(frozen(image).reshape(-1), channels, *arguments, result.reshape(-1))
    return result


@kernel
def _mix(
    values: Array,
    channels: Sequence[int],
    origin: Floats,
    weights: Floats,
    included: Mask,
    elsewhere: float,
    result: Array,
) -> None:
    for pixel in range(len(result)):
        total = 0.0
        for channel in range(len(channels)):
            value = values[np.uint64(pixel * len(channels) + channel)]
            total += (value - origin[channel]) * weights[channel]
        result[pixel] = min(max(total, -_LARGEST), _LARGEST)
    for pixel in range(len(included)):
        result[pixel] = result[pixel] if included[pixel] else elsewhere
