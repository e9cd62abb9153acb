"""What each id of a result or a model is like."""

from typing import NamedTuple, Self

import numpy as np

from segment.arrays import Array
from segment.colors.names import color_names
from segment.model.classes import Classes


class Legend(NamedTuple):
    """The first three have an entry for each id from 1."""

    names: Array
    colors: Array
    counts: Array
    ids: Array  # Those in use, which are all unless the values of marks left gaps

    @classmethod
    def of(cls, classes: Classes, colors: Array, counts: Array) -> Self:
        """An id with no given name has the word for its colour, and a gap has no name."""
        names, ids = classes.named(color_names(colors)), classes.used
        names[np.bincount(ids)[1:] == 0] = ""
        return cls(names, colors, counts, ids)
