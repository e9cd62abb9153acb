"""Refit the weights of a cut: `python -m benchmarks.tune_cutouts DATA [--semantic]`.

It learns from BSDS500's training photos alone, starts from plain numbers, and rewrites the file of
weights in segment/cutout/.
"""

import json
import sys
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.cutout_objects import Case, bsds_cases
from segment.cutout import grabcut
from segment.cutout.cutter import Cutter
from segment.cutout.hints import CutOptions, Hints, hints_of
from segment.cutout.priors import Priors, priors_of
from segment.cutout.superpixels import SuperpixelGraph
from segment.cutout.weights import (
    SETTINGS,
    AppearanceWeights,
    BoundaryFeatures,
    CutQuality,
    FittedWeights,
    UnaryFeatures,
    weights_path,
)
from segment.image.loading import load_pixels

KINDS = {
    "boxed": ("box", "box and strokes"),
    "marked": ("point", "few", "many"),
    "unaided": ("none",),
}
_N_STEPS, _BATCH, _N_CUTS, _RATE = 300, 12, 12, 0.8
_SHARPNESS = 25  # The score of a cut whose IoU is expected to be higher by 1
_N_FOLDS, _PROBE_C = 4, 0.05
_START = {
    "prior": UnaryFeatures(
        0, 0.5, 0, 0, 0.5, 0.5, 0, 0, -1, 0, 0.5, 0, 0, 0, 0, 0.5, 0, 0.5, 0.5, 0, 0.5
    ),
    "cost": BoundaryFeatures(1, -0.5, -0.5, -0.5, -0.5, 0, 0, 0, 0, -0.5),
    "appearance": AppearanceWeights(-1, 1, 1, 1, 0.5),
}
# In the ensemble, each feature's term varies by about so much, and each constant term by its own.
_TERM_SPREAD, _PRIOR_BASE_SPREAD, _COST_BASE_SPREAD = 0.2, 0.7, 0.35
_APPEARANCE_SPREAD = AppearanceWeights(1.0, 0.3, 0.3, 1.5, 0.3)


class Example(NamedTuple):
    kind: str
    fold: int  # The same for all of a photo's examples
    rag: SuperpixelGraph
    hints: Hints
    inside: np.ndarray  # The object's pixels in each superpixel
    outside: np.ndarray  # And the background's

    def hint_priors(self, outline: np.ndarray, probe: np.ndarray) -> Priors:
        sides = self.hints.drawn(self.rag.crop, self.rag.step)
        weights = FittedWeights(outline, probe, *[None] * 3)
        return priors_of(self.rag, sides, self.hints.box, weights)

    def iou(self, cuts: np.ndarray) -> np.ndarray:
        return cuts @ self.inside / (self.inside.sum() + cuts @ self.outside)


def examples_of(case: Case, is_semantic: bool) -> list[Example]:
    """Return an example for each kind of hint, in the order of `KINDS`; the fit depends on it."""
    pixels = load_pixels(case.photo, CutOptions(), 1)
    cutter, fold = Cutter(case.photo, None, 1, is_semantic), int(case.name.split("-")[0]) % _N_FOLDS
    examples = []
    for kind in filter(case.hints.__contains__, chain(*KINDS.values())):
        hints = hints_of(CutOptions(**case.hints[kind]), pixels)
        rag = cutter.rag_for(hints.box)
        truth = case.truth[rag.crop.view][:: rag.step, :: rag.step]
        count = len(rag.nodes.areas)
        sides = (np.bincount(rag.labels[truth == value], None, count) for value in (255, 0))
        examples.append(Example(kind, fold, rag, hints, *sides))
    return examples


def logistic(pairs: list[tuple[np.ndarray, np.ndarray]], c: float = 1.0) -> np.ndarray:
    """Return the weights of a logistic regression on every third row of features and truths."""
    features, truths = (
        np.concatenate([rows[::3] for rows in side]) for side in zip(*pairs, strict=True)
    )
    model = LogisticRegression(C=c, fit_intercept=False, solver="newton-cholesky")
    return model.fit(features, truths).coef_[0].astype(float).round(2)


def fit_outline(examples: list[Example]) -> np.ndarray:
    """Return the weights for whether a boundary is part of an object's outline."""
    pairs = []
    for example in examples:
        is_object, (a, b) = example.inside > example.outside, example.rag.edges.ends
        pairs.append((example.rag.edges.features, is_object[a] != is_object[b]))
    return logistic(pairs)


def fit_probe(examples: list[Example]) -> np.ndarray:
    """Return the weights for whether a superpixel is on an object; none without embeddings."""
    if not examples[0].rag.nodes.kinds:
        return np.empty(0)
    pairs = [(each.rag.nodes.kinds.descriptors, each.inside > each.outside) for each in examples]
    return logistic(pairs, _PROBE_C)


def spread_of(pairs: list[tuple[Example, Priors]]) -> list[np.ndarray]:
    """Return the ensemble's standard deviations, for each group of `SETTINGS`."""

    def of_terms(of_base: float, features: list[np.ndarray]) -> np.ndarray:
        deviations = np.vstack(features)[:, 1:].std(axis=0)
        deviations[deviations < 1e-6] = np.inf  # These hints never give that feature.
        return np.append(of_base, _TERM_SPREAD / deviations).round(2)

    return [
        of_terms(_PRIOR_BASE_SPREAD, [priors.features for _, priors in pairs]),
        of_terms(_COST_BASE_SPREAD, [example.rag.edges.features for example, _ in pairs]),
        np.array(_APPEARANCE_SPREAD[: None if pairs[0][0].rag.nodes.kinds else -1]),
    ]


def fit(
    start: np.ndarray, spread: np.ndarray, pairs: list[tuple[Example, Priors]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return settings from an evolution strategy, and the regression of IoU on `CutQuality`."""
    rng, kinds = np.random.default_rng(0), [example.kind for example, _ in pairs]
    chances = np.array([1 / kinds.count(kind) for kind in kinds])
    path, qualities, scores = [start], [], []
    for _ in range(_N_STEPS):
        gradient = np.zeros(len(start))
        for index in rng.choice(len(pairs), _BATCH, p=chances / chances.sum()):
            example, priors = pairs[index]
            settings = grabcut.perturbed(path[-1], spread, _N_CUTS, rng)
            cuts = grabcut.grab_cuts(example.rag, priors, settings)
            if (is_filled := cuts.any(axis=1)).sum() > 1:
                features = grabcut.quality_features(example.rag, priors, cuts[is_filled])
                qualities.append(features - features.mean(axis=0))
                scores.append(example.iou(cuts[is_filled]) - example.iou(cuts[is_filled]).mean())
            # A bad cut gets little weight, so it hardly matters how bad it is.
            gains = (example.iou(cuts) - example.iou(cuts).max()).clip(-0.15)
            gradient += gains @ (settings - path[-1]) / _BATCH
        path.append(path[-1] + _RATE * gradient)
    quality = np.linalg.lstsq(np.vstack(qualities), np.concatenate(scores))[0] * _SHARPNESS
    return np.mean(path[_N_STEPS // 2 :], axis=0), quality


def named(kind: type, weights: np.ndarray) -> dict[str, float]:
    return dict(zip(kind._fields, (weights.round(2) + 0).tolist(), strict=False))


def named_settings(groups: list[np.ndarray]) -> dict[str, dict[str, float]]:
    pairs = zip(SETTINGS.items(), groups, strict=True)
    return {name: named(kind, group) for (name, kind), group in pairs}


def fit_all(examples: list[Example]) -> dict:
    """Return the content of a file of weights."""
    outline = fit_outline([example for example in examples if example.kind == "box"])
    # A probe flatters the photos that it was fitted on, so each gets one from the other folds.
    probed = [example for example in examples if example.kind in ("box", "none")]
    probes = [fit_probe([each for each in probed if each.fold != n]) for n in range(_N_FOLDS)]
    priors = [example.hint_priors(outline, probes[example.fold]) for example in examples]

    content = {"outline": named(BoundaryFeatures, outline)}
    for name, kinds in KINDS.items():
        pairs = [pair for pair in zip(examples, priors, strict=True) if pair[0].kind in kinds]
        spread = spread_of(pairs)
        sizes = list(map(len, spread))
        start = [group[:size] for group, size in zip(_START.values(), sizes, strict=True)]
        settings, quality = fit(np.concatenate(start), np.concatenate(spread), pairs)
        content[name] = {
            "settings": named_settings(np.split(settings, np.cumsum(sizes[:-1]))),
            "spread": named_settings(spread),
            "quality": named(CutQuality, quality),
        }
    return content | {"probe": (fit_probe(probed) + 0).tolist()}


def main(data: Path, is_semantic: bool) -> None:
    cases = bsds_cases(data, "train")
    content = fit_all([item for case in cases for item in examples_of(case, is_semantic)])
    weights_path(is_semantic).write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--semantic" in sys.argv[2:])
