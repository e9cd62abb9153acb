"""Fit the Potts weights of `smooth` and `texture`, and compare them with those in use.

    python -m benchmarks.tune_smoothing

Each set is fitted on generated scenes alone. A scene's mixture comes from its true labels, so
nothing depends on the weights in use. A pattern search (Hooke and Jeeves, 1961) starts with every
weight at 1 or 5, and moves one or two at a time along a ladder of round numbers. It minimises the
geometric mean of the scenes' errors, so that easy scenes count as much as hard ones. The number of
iterations and the terms that are left out set the speed, and are given.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from benchmarks.harness import row, table
from benchmarks.scenes import blobs, patches
from segment import segment_image
from segment.features.space import FeatureSpace
from segment.image.pixels import Pixels
from segment.mrf.meanfield import PottsWeights
from segment.mrf.mixtures import GaussianMixture, StudentMixture
from segment.mrf.smoothing import Smoothing
from segment.mrf.weights import PIXEL_WEIGHTS, TEXTURE_WEIGHTS, FieldWeights

_DECADE = 1, 1.2, 1.4, 1.7, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8.5
_LADDER = 0.0, *(round(rung * scale, 2) for scale in (0.1, 1.0, 10.0) for rung in _DECADE)
_STEPS = 8, 4, 2, 1  # In rungs
_LEAST_ERROR = 0.005  # Added to each scene's, so that a few pixels of a clean one decide nothing
_MIN_GAIN = 0.001  # As a share of the error


class Scene(NamedTuple):
    """A prepared image, its true labels from 0, and the field that these give."""

    prepared: Pixels
    space: FeatureSpace
    smoothing: Smoothing
    truth: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, truth: np.ndarray, **options: object) -> "Scene":
        k = int(truth.max()) + 1
        result = segment_image(image, k, channel_axis=None, max_iter=0, **options)
        space, smoothing = result.model.space, result.model.smoothing
        prepared = space.prepared(result.image, 1)
        features = space.planes(prepared).reshape(len(space.deviations), -1)
        middles = slice(space.stride // 2, None, space.stride)
        labels = truth[..., middles, middles].ravel()
        members = np.float32(labels == np.arange(k)[:, None])
        if space.stride > 1:
            projection = smoothing.mixture.projection
            mixture = StudentMixture.from_posteriors(features, members, projection, 1)
        else:
            means = np.float64(members @ features.T / members.sum(axis=1)[:, None])
            mixture = GaussianMixture(means, max(np.var(features.T - means[labels]), 1e-8))
        return cls(prepared, space, replace(smoothing, mixture=mixture), truth)

    def error(self, weights: FieldWeights) -> float:
        """The share of pixels that these weights label wrongly."""
        labels = replace(self.smoothing, weights=weights).labels(self.prepared, self.space, 1)
        return np.count_nonzero(labels != self.truth + 1) / labels.size


def lines(shape: tuple[int, ...], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Clean lines one pixel wide, which are to stay, and lone pixels, which are to go."""
    *_, y, x = np.indices(shape)
    truth = (y % 20 == 10) | (x % 25 == 12) | ((x - y) % 60 < 2)
    is_flipped = np.random.default_rng(seed).random(shape) < 0.002
    return np.where(truth | is_flipped, 60, 190).astype(np.uint8), 1 * truth


def terraces(shape: tuple[int, ...], scale: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Three nested layers with blurred edges, about two deviations of the noise apart."""
    rng = np.random.default_rng(seed)
    heights = ndimage.gaussian_filter(rng.normal(size=shape), scale)
    truth = np.digitize(heights / heights.std(), [-0.7, 0.4])
    image = 80 + 45 * ndimage.gaussian_filter(1.0 * truth, 0.7) + rng.normal(0, 20, shape)
    return image.clip(0, 255).astype(np.uint8), truth


def cloths(shape: tuple[int, ...], per_side: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Five patterns in patches. As in real ones, their contrast and brightness are uneven."""
    rng = np.random.default_rng(seed)
    owners = rng.permutation(np.arange(per_side**2) % 5)[patches(shape[-1], per_side, rng)]
    planes = [np.roll(owners, 2 * z, axis=1) for z in range(math.prod(shape[:-2]))]
    truth = np.reshape(planes, shape)

    def noise(*blurs: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.normal(size=shape), blurs, axes=(-2, -1))
        return field / field.std()

    patterns = [
        rng.normal(128, 6)
        + 5 * noise(5, 5)
        + rng.uniform(15, 30) * np.exp(0.25 * noise(5, 5)) * noise(*rng.uniform(0.6, 2, 2))
        for _ in range(5)
    ]
    return np.choose(truth, patterns).clip(0, 255).astype(np.uint8), truth


def _noisy(shape: tuple[int, ...], scales: tuple[int, ...], seed: int) -> list[Scene]:
    drawn = [blobs(shape, scale, seed) for scale in scales]
    drawn += [terraces(shape, scale, seed) for scale in scales[:2]] + [lines(shape, seed)]
    return [Scene.of(*each, smooth=1) for each in drawn]


def planes(seed: int) -> list[Scene]:
    return _noisy((320, 320), (3, 6, 10, 16), seed)


def volumes(seed: int) -> list[Scene]:
    return _noisy((40, 60, 60), (2, 4, 8, 12), seed)


def mosaics(seed: int) -> list[Scene]:
    return [
        Scene.of(*cloths((400, 400), 3 + n % 2, 20 * seed + n), texture=True) for n in range(18)
    ]


def stacks(seed: int) -> list[Scene]:
    return [Scene.of(*cloths((6, 200, 200), 3, 10 * seed + n), texture=True) for n in range(2)]


def mean_error(scenes: list[Scene], weights: FieldWeights) -> float:
    """The geometric mean of the scenes' errors."""
    logs = [math.log(scene.error(weights) + _LEAST_ERROR) for scene in scenes]
    return math.exp(np.mean(logs)) - _LEAST_ERROR


def pattern_search(start: PottsWeights, error: Callable[[PottsWeights], float]) -> PottsWeights:
    """The weights from which no step gains. Those that start at 0 or on no rung stay."""
    names = [name for name, value in start._asdict().items() if type(value) is float]
    names = [name for name in names if abs(getattr(start, name)) in _LADDER[1:]]

    def moved(weights: PottsWeights, steps: dict[str, int]) -> PottsWeights:
        for name, step in steps.items():
            rung = np.clip(_LADDER.index(abs(getattr(weights, name))) + step, 0, len(_LADDER) - 1)
            sign = math.copysign(1, getattr(start, name))
            weights = weights._replace(**{name: sign * _LADDER[rung] or 0.0})
        return weights

    best, error = start, cache(error)
    for step in _STEPS:
        n_moved = 1
        while n_moved <= 2:
            before = best
            for some in combinations(names, n_moved):
                for steps in product((step, -step), repeat=n_moved):
                    tried = moved(best, dict(zip(some, steps, strict=True)))
                    if error(tried) < error(best) * (1 - _MIN_GAIN):
                        best = tried
            n_moved = n_moved + 1 if best == before else 1
    return best


def fitted(weights: FieldWeights, use: str, scenes: list[Scene]) -> FieldWeights:
    """The weights after a search on the set with this name."""

    def error(tried: PottsWeights) -> float:
        return mean_error(scenes, weights._replace(**{use: tried}))

    return weights._replace(**{use: pattern_search(getattr(weights, use), error)})


def main() -> None:
    plain = PottsWeights(5.0, 1.0, 1.0, 1.0, 0.0, -1.0, 5.0, 5.0, n_iter=6)
    deep = plain._replace(self_coupling=0.0, far_coupling=0.0, is_deep=True)
    cells = plain._replace(near_unary=0.0, initial_data=0.0, initial_wide=1.0)
    detail = plain._replace(max_cost=1e30, n_iter=2)
    starts = {
        "smooth": FieldWeights(plain, deep),
        "texture": FieldWeights(cells, cells._replace(is_deep=True), detail),
    }
    in_use = {"smooth": PIXEL_WEIGHTS, "texture": TEXTURE_WEIGHTS}
    table("Potts weights: error on other seeds", "For", "In use", "Fitted", "Weights")
    for option, use, scenes in (
        ("smooth", "plane", planes),
        ("smooth", "volume", volumes),
        ("texture", "plane", mosaics),
        ("texture", "detail", mosaics),
        ("texture", "volume", stacks),
    ):
        weights = starts[option] = fitted(starts[option], use, scenes(10))
        others = scenes(11) + scenes(12)
        errors = (f"{mean_error(others, each):.4f}" for each in (in_use[option], weights))
        row(f"{option}, {use}", *errors, tuple(getattr(weights, use)))


if __name__ == "__main__":
    main()
