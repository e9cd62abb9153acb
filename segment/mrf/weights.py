"""The Potts weights. Model files do not hold them, so other values would change their labels.

`python -m benchmarks.tune_smoothing` fits each set from plain numbers. It ends at other values,
whose errors are about the same, since the optimum is flat.
"""

from typing import NamedTuple

from segment.mrf.meanfield import PottsWeights


class FieldWeights(NamedTuple):
    """All the Potts weights of one model, which may be applied to planes and to volumes."""

    plane: PottsWeights
    volume: PottsWeights
    detail: PottsWeights = PottsWeights()  # Only for texture, where the others are the cells'


PIXEL_WEIGHTS = FieldWeights(
    plane=PottsWeights(7.0, 0.85, 1.3, 1.1, 0.0, -2.3, 5.7, 6.1, n_iter=6),
    volume=PottsWeights(7.0, 0.85, 1.3, 2.1, 0.0, 0.0, 7.5, 0.0, n_iter=6, is_deep=True),
)
TEXTURE_WEIGHTS = FieldWeights(
    plane=PottsWeights(4.0, 1.0, 0.0, 0.0, 3.0, -3.0, 1.0, 10.0, n_iter=6),
    volume=PottsWeights(4.0, 1.0, 0.0, 0.0, 3.0, -3.0, 6.0, 10.0, n_iter=6, is_deep=True),
    detail=PottsWeights(1e30, 0.3, 1.0, 1.0, 0.0, -1.0, 4.0, 4.0, n_iter=2),
)
