"""Refusing a result that is so speckled that its files would be enormous and of no use."""

import numpy as np

from segment.arrays import Array
from segment.errors import InputError

_SPECK_PIXELS = 8
_MOST_SPECKS = 100_000


def refuse_specks(sizes: Array) -> None:
    """`sizes` are the pixel counts of all the patches that are to be written."""
    if (count := np.count_nonzero(sizes < _SPECK_PIXELS)) > _MOST_SPECKS:
        raise too_speckled(
            f"{count:,} patches have under {_SPECK_PIXELS} pixels, "
            f"and the limit is {_MOST_SPECKS:,}"
        )


def too_speckled(problem: str) -> InputError:
    return InputError(
        f"the result is too speckled: {problem}; "
        "clean it with --smooth 1 or --min-size 50 or more (smooth, min_size), "
        "or use a smaller image"
    )
