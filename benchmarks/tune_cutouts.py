"""Refit the weights of a cut: `python -m benchmarks.tune_cutouts DATA`.

It learns from BSDS500's training photos alone, and prints the numbers for `cutout/weights.py`.
"""

import sys
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.cutout_objects import Case, bsds_cases
from segment.cutout import grabcut, priors, weights
from segment.cutout.cutter import Cutter
from segment.cutout.hints import CutOptions, Hints, hints_of
from segment.cutout.superpixels import SuperpixelGraph
from segment.image.loading import load_pixels

KINDS = {
    "BOXED": ("box", "box and strokes"),
    "MARKED": ("point", "few", "many"),
    "UNAIDED": ("none",),
}
_N_STEPS, _BATCH, _RATE = 300, 12, 0.8
_SHARPNESS = 25  # The score of a cut whose IoU is expected to be higher by 1
_START = weights.CutWeights(
    weights.UnaryFeatures(0, 0.5, 0, 0, 0.5, 0.5, 0, 0, -1, 0, 0.5, 0, 0, 0, 0),
    weights.BoundaryFeatures(1, -0.5, -0.5, -0.5, -0.5, 0, 0, 0),
    weights.AppearanceWeights(-1, 1, 1, 1),
    weights.CutQuality(0, 0, 0, 0, 0, 0),
)


class Example(NamedTuple):
    kind: str
    rag: SuperpixelGraph
    hints: Hints
    inside: np.ndarray  # The object's pixels in each superpixel
    outside: np.ndarray  # And the background's

    def hint_priors(self) -> priors.Priors:
        sides = self.hints.drawn(self.rag.crop, self.rag.step)
        return priors.priors_of(self.rag, sides, self.hints.box)

    def iou(self, cuts: np.ndarray) -> np.ndarray:
        return cuts @ self.inside / (self.inside.sum() + cuts @ self.outside)


def examples_of(case: Case) -> list[Example]:
    """Return an example for each kind of hint, in the order of `KINDS`; the fit depends on it."""
    pixels, cutter = load_pixels(case.photo, CutOptions(), 1), Cutter(case.photo, None, 1)
    examples = []
    for kind in filter(case.hints.__contains__, chain(*KINDS.values())):
        hints = hints_of(CutOptions(**case.hints[kind]), pixels)
        rag = cutter.rag_for(hints.box)
        truth = case.truth[rag.crop.view][:: rag.step, :: rag.step]
        count = len(rag.nodes.areas)
        sides = (np.bincount(rag.labels[truth == value], None, count) for value in (255, 0))
        examples.append(Example(kind, rag, hints, *sides))
    return examples


def fit_outline(examples: list[Example]) -> weights.BoundaryFeatures:
    """Return the logistic regression of whether a boundary is part of an object's outline."""
    features, is_outline = [], []
    for example in examples:
        is_object, (a, b) = example.inside > example.outside, example.rag.edges.ends
        features.append(example.rag.edges.features[::3])
        is_outline.append((is_object[a] != is_object[b])[::3])
    model = LogisticRegression(fit_intercept=False)
    model.fit(np.vstack(features), np.concatenate(is_outline))
    return weights.BoundaryFeatures(*model.coef_[0].round(2).tolist())


def fit(start: weights.CutWeights, examples: list[Example], n_steps: int) -> weights.CutWeights:
    """Return weights from an evolution strategy, and from regressing IoU on quality features."""
    rng = np.random.default_rng(0)
    all_priors = [example.hint_priors() for example in examples]
    kinds = [example.kind for example in examples]
    chances = np.array([1 / kinds.count(kind) for kind in kinds])
    path, qualities, scores = [np.concatenate(start[:3])], [], []
    for _ in range(n_steps):
        gradient = np.zeros(len(path[0]))
        for index in rng.choice(len(examples), _BATCH, p=chances / chances.sum()):
            example, given = examples[index], all_priors[index]
            settings = grabcut.perturbed_weights(_weights(path[-1], start.quality), rng)
            cuts = grabcut.grab_cuts(example.rag, given, settings)
            if (is_filled := cuts.any(axis=1)).sum() > 1:
                features = grabcut.quality_features(example.rag, given, cuts[is_filled])
                qualities.append(features - features.mean(axis=0))
                scores.append(example.iou(cuts[is_filled]) - example.iou(cuts[is_filled]).mean())
            # A bad cut gets little weight, so it hardly matters how bad it is.
            gains = (example.iou(cuts) - example.iou(cuts).max()).clip(-0.15)
            gradient += gains @ (settings - path[-1]) / _BATCH
        path.append(path[-1] + _RATE * gradient)
    quality = np.linalg.lstsq(np.vstack(qualities), np.concatenate(scores))[0] * _SHARPNESS
    return _weights(np.mean(path[n_steps // 2 :], axis=0), quality)


def _weights(values: np.ndarray, quality: np.ndarray) -> weights.CutWeights:
    groups = np.split(values, np.cumsum([len(group) for group in _START[:2]]))
    kinds = (
        weights.UnaryFeatures,
        weights.BoundaryFeatures,
        weights.AppearanceWeights,
        weights.CutQuality,
    )
    pairs = zip(kinds, [*groups, quality], strict=True)
    return weights.CutWeights(*(kind(*np.round(group, 2).tolist()) for kind, group in pairs))


def as_code(group: tuple) -> str:
    return f"{type(group).__name__}{tuple(group)}"


def main(data: Path) -> None:
    examples = [item for case in bsds_cases(data, "train") for item in examples_of(case)]
    priors.OUTLINE = fit_outline([example for example in examples if example.kind == "box"])
    print(f"OUTLINE = {as_code(priors.OUTLINE)}\n")
    for name, kinds in KINDS.items():
        chosen = [example for example in examples if example.kind in kinds]
        fitted = fit(_START, chosen, _N_STEPS)
        print(
            f"{name} = CutWeights(", *(f"    {as_code(group)}," for group in fitted), ")", sep="\n"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
