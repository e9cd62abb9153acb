"""Names for the array types that recur in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]


def frozen(array: Array) -> Array:
    """A read-only view in C order. Kernels compile once for each layout, so inputs get just one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The first of the four sample types that kernels take which can hold `dtype`."""
    exact = (np.dtype(kind) for kind in (np.uint8, np.uint16, np.float32))
    return next((kind for kind in exact if np.can_cast(dtype, kind)), np.dtype(np.float64))
