"""Refit the weights of a cut: `python -m benchmarks.tune_cutouts DATA`.

It learns from BSDS500's training photos alone, and prints the numbers for `cut/weights.py`.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.cutout_objects import Case, bsds_cases
from segment.cutout import grabcut, priors, weights
from segment.cutout.cutter import Cutter
from segment.cutout.hints import CutOptions, Hints, hints_of
from segment.cutout.scene import Scene
from segment.image.loading import load_pixels

KINDS = {
    "BOXED": ("box", "box and strokes"),
    "MARKED": ("few", "many", "point"),
    "UNAIDED": ("none",),
}
_N_STEPS, _BATCH, _RATE = 300, 12, 0.8
_SHARPNESS = 25  # Of the vote: the merit of a cut whose IoU is expected to be higher by 1
_START = weights.Weights(
    weights.Prior(0, 0.5, 0, 0, 0.5, 0.5, 0, 0, -1, 0, 0.5, 0, 0, 0, 0),
    weights.Contrast(1, -0.5, -0.5, -0.5, -0.5, 0, 0, 0),
    weights.Fitting(-1, 1, 1, 1),
    weights.Merit(0, 0, 0, 0, 0, 0),
)


class Example(NamedTuple):
    kind: str
    scene: Scene
    hints: Hints
    inside: np.ndarray  # The object's pixels in each superpixel
    outside: np.ndarray  # And the background's

    def evidence(self) -> priors.Evidence:
        sides = self.hints.drawn(self.scene.crop, self.scene.step)
        return priors.evidence_of(self.scene, sides, self.hints.box)

    def iou(self, cuts: np.ndarray) -> np.ndarray:
        return cuts @ self.inside / (self.inside.sum() + cuts @ self.outside)


def examples_of(case: Case) -> list[Example]:
    cutter, examples = Cutter(load_pixels(case.photo, CutOptions(), 1), 1), []
    for kind, given in sorted(case.hints.items(), key=lambda item: "box" in item[1]):
        hints = hints_of(CutOptions(**given), cutter.pixels)
        scene = cutter.scene_for(hints.box)
        truth = case.truth[scene.crop.view][:: scene.step, :: scene.step]
        count = len(scene.nodes.areas)
        sides = (np.bincount(scene.owners[truth == value], None, count) for value in (255, 0))
        examples.append(Example(kind, scene, hints, *sides))
    return examples


def fit_outline(examples: list[Example]) -> weights.Contrast:
    contrasts, is_outline = [], []
    for example in examples:
        is_object, (a, b) = example.inside > example.outside, example.scene.borders.ends
        contrasts.append(example.scene.borders.contrasts[::3])
        is_outline.append((is_object[a] != is_object[b])[::3])
    model = LogisticRegression(fit_intercept=False)
    model.fit(np.vstack(contrasts), np.concatenate(is_outline))
    return weights.Contrast(*model.coef_[0].round(2).tolist())


def fit(start: weights.Weights, examples: list[Example], n_steps: int) -> weights.Weights:
    """Move towards the better of each pair of cuts, and regress their IoU on their merits."""
    rng, spread = np.random.default_rng(0), np.concatenate(weights.SPREAD)
    evidences = [example.evidence() for example in examples]
    kinds = [example.kind for example in examples]
    chances = np.array([1 / kinds.count(kind) for kind in kinds])
    path, merits, scores = [np.concatenate(start[:3])], [], []
    for _ in range(n_steps):
        slope = np.zeros(len(spread))
        for index in rng.choice(len(examples), _BATCH, p=chances / chances.sum()):
            example, evidence = examples[index], evidences[index]
            settings = grabcut.settings_around(_weights(path[-1], start.merit), rng)
            cuts = grabcut.cuts_for(example.scene, evidence, settings)
            if (is_filled := cuts.any(axis=1)).sum() > 1:
                measures = grabcut.merits_of(example.scene, evidence, cuts[is_filled])
                merits.append(measures - measures.mean(axis=0))
                scores.append(example.iou(cuts[is_filled]) - example.iou(cuts[is_filled]).mean())
            # A bad cut is outvoted, so it hardly matters how bad it is.
            gains = (example.iou(cuts) - example.iou(cuts).max()).clip(-0.15)
            slope += gains @ (settings - path[-1]) / _BATCH
        path.append(path[-1] + _RATE * slope)
    merit = np.linalg.lstsq(np.vstack(merits), np.concatenate(scores))[0] * _SHARPNESS
    return _weights(np.mean(path[n_steps // 2 :], axis=0), merit)


def _weights(values: np.ndarray, merit: np.ndarray) -> weights.Weights:
    groups = np.split(values, np.cumsum([len(group) for group in weights.SPREAD[:2]]))
    kinds = weights.Prior, weights.Contrast, weights.Fitting, weights.Merit
    pairs = zip(kinds, [*groups, merit], strict=True)
    return weights.Weights(*(kind(*np.round(group, 2).tolist()) for kind, group in pairs))


def as_code(group: tuple) -> str:
    return f"{type(group).__name__}{tuple(group)}"


def main(data: Path) -> None:
    examples = [item for case in bsds_cases(data, "train") for item in examples_of(case)]
    priors.OUTLINE = fit_outline([example for example in examples if example.kind == "box"])
    print(f"OUTLINE = {as_code(priors.OUTLINE)}\n")
    for name, kinds in KINDS.items():
        chosen = [example for example in examples if example.kind in kinds]
        fitted = fit(_START, chosen, _N_STEPS)
        print(f"{name} = Weights(", *(f"    {as_code(group)}," for group in fitted), ")", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
