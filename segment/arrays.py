"""Array types, and the ways of making arrays and seeds that all layers share."""

import ctypes
import math
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = "int | np.random.Generator | None"


def frozen(array: Array) -> Array:
    """Return a read-only array in C order, so that a kernel is compiled for only one layout."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


_EVERY_PIXEL = frozen(np.empty(0, bool))


def kernel_mask(included: Mask | None) -> Mask:
    """Return the mask flattened. None becomes an empty one, which kernels take as all pixels."""
    return _EVERY_PIXEL if included is None else frozen(included).reshape(-1)


def strips(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Yield slices of rows that are small enough for NumPy's temporaries to stay in the cache."""
    step = max(1, (1 << 16) // n_columns)
    return (slice(first, first + step) for first in range(0, n_rows, step))


def is_masked_array(array: object) -> TypeGuard["np.ma.MaskedArray[Any, Any]"]:
    """Return whether `array` is a masked array, without the slow import of `numpy.ma`."""
    return "numpy.ma" in sys.modules and isinstance(array, np.ma.MaskedArray)


def in_every_channel(flags: Mask) -> Mask:
    """Return `flags.all(axis=-1)`, faster than NumPy does when that axis is short."""
    if flags.shape[-1] > 8:
        return np.asarray(flags.all(axis=-1))
    result = flags[..., 0].copy()
    for channel in range(1, flags.shape[-1]):
        result &= flags[..., channel]
    return result


def consecutive_ids(count: int) -> Array:
    """Return 1 to `count`, in the smallest type that holds them."""
    return np.arange(1, count + 1, dtype=np.min_scalar_type(count))


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an empty array that starts on a cache line, so that no vector load straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.empty(n_bytes + 64, np.uint8)
    return np.ndarray(
        shape, dtype, space, -ctypes.addressof(ctypes.c_char.from_buffer(space.data)) % 64
    )


def seed_of(rng: Seed) -> int:
    """Return an integer seed: `rng` itself if it is one, or else a number drawn from it."""
    is_seed = isinstance(rng, int | np.integer)
    return int(cast(int, rng) if is_seed else np.random.default_rng(rng).integers(1 << 63))


@cache
def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the smallest of the kernels' five sample types that can hold `dtype`."""
    exact = (np.dtype(kind) for kind in (np.uint8, np.uint16, np.int16, np.float32))
    return next((kind for kind in exact if np.can_cast(dtype, kind)), np.dtype(np.float64))
