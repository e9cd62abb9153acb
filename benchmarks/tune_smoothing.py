"""Measure how far the Potts weights of `smooth` and `texture` are from a local optimum.

    python -m benchmarks.tune_smoothing

For each set of weights, a coordinate search starts from the shipped values. It halves and doubles
each weight in turn, and keeps a change that raises the share of right pixels on generated scenes.
The mixtures are fitted once, with the shipped weights. Both ends of the search are then scored on
scenes from other seeds. Weights of 0 and the numbers of iterations stay as they are.

Nothing is written. A model file does not hold the weights, so new ones would change its labels.
"""

from collections.abc import Callable
from types import ModuleType
from unittest.mock import patch

import numpy as np

from benchmarks.harness import row, table
from benchmarks.scenes import accuracy, blobs, weaves
from segment import segment_image
from segment.mrf import multiscale, smoothing
from segment.mrf.meanfield import PottsWeights

Scene = tuple[np.ndarray, np.ndarray]
_FACTORS = 0.5, 2.0
_MAX_SWEEPS = 3
_MIN_GAIN = 1e-4


def planes(seed: int) -> list[Scene]:
    return [blobs((256, 256), scale, seed) for scale in (3, 6, 10)]


def volumes(seed: int) -> list[Scene]:
    return [blobs((48, 48, 48), scale, seed) for scale in (2, 4, 8)]


def mosaics(seed: int) -> list[Scene]:
    return [weaves(300, per_side, seed) for per_side in (3, 4, 6)]


def scorer(module: ModuleType, name: str, scenes: list[Scene]) -> Callable[[PottsWeights], float]:
    """Return a function that gives the mean accuracy with other weights as `module.name`."""
    options = {"texture": True} if module is multiscale else {"smooth": 1}
    models = [
        segment_image(image, int(truth.max()) + 1, channel_axis=None, **options).model
        for image, truth in scenes
    ]

    def score(weights: PottsWeights) -> float:
        with patch.object(module, name, weights):
            shares = [
                accuracy(model.apply(image, channel_axis=None).labels, truth)
                for model, (image, truth) in zip(models, scenes, strict=True)
            ]
        return float(np.mean(shares))

    return score


def coordinate_search(
    weights: PottsWeights, score: Callable[[PottsWeights], float]
) -> PottsWeights:
    """Return the weights at which no step gains any more, or those after the last sweep."""
    names = [
        name for name, value in weights._asdict().items() if isinstance(value, float) and value
    ]
    best = score(weights)
    for _ in range(_MAX_SWEEPS):
        before = weights
        for name in names:
            for factor in _FACTORS:
                tried = weights._replace(**{name: getattr(weights, name) * factor})
                if (found := score(tried)) > best + _MIN_GAIN:
                    weights, best = tried, found
                    break
        if weights == before:
            break
    return weights


def main() -> None:
    table("Potts weights: share right on other seeds", "Weights", "Shipped", "Searched", "Changes")
    for module, name, scenes in (
        (smoothing, "PLANE_WEIGHTS", planes),
        (smoothing, "VOLUME_WEIGHTS", volumes),
        (multiscale, "CELL_WEIGHTS", mosaics),
        (multiscale, "DETAIL_WEIGHTS", mosaics),
    ):
        shipped = getattr(module, name)
        searched = coordinate_search(shipped, scorer(module, name, scenes(10)))
        held_out = scorer(module, name, scenes(11) + scenes(12))
        changes = [f"{k}={v:g}" for k, v in searched._asdict().items() if v != getattr(shipped, k)]
        row(name, f"{held_out(shipped):.4f}", f"{held_out(searched):.4f}", ", ".join(changes))


if __name__ == "__main__":
    main()
