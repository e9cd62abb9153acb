"""BSDS500: loading it, and scoring a segmentation against the people who drew its ground truth."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.io import loadmat


class Scores(NamedTuple):
    covering: float
    pri: float
    vi: float


def load_truths(path: Path) -> list[np.ndarray]:
    return [person["Segmentation"][0, 0] for person in loadmat(path)["groundTruth"][0]]


def load_split(folder: Path, split: str) -> list[tuple[np.ndarray, list[np.ndarray]]]:
    """Each photo of "train" or "val", with the label image of each person."""
    return [
        (
            np.asarray(Image.open(path)),
            load_truths(folder / "groundTruth" / split / f"{path.stem}.mat"),
        )
        for path in sorted((folder / "images" / split).glob("*.jpg"))
    ]


def overlaps(labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """How many pixels each of our labels shares with each true region."""
    shape = int(labels.max()) + 1, int(truth.max()) + 1
    pairs = labels.ravel().astype(np.int64) * shape[1] + truth.ravel()
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def score_image(table: np.ndarray, n_people: int) -> tuple[float, float, float, float]:
    """Covered area, whole area, Rand index and VI, from all the people's overlaps side by side."""
    ours, theirs = table.sum(axis=1) / n_people, table.sum(axis=0)
    n_pixels = ours.sum()
    unions = np.maximum(ours[:, None] + theirs - table, 1)
    covered = theirs @ (table / unions).max(axis=0)
    disagreeing = (ours**2).sum() + ((theirs**2).sum() - 2 * (table**2).sum()) / n_people

    def entropy(counts: np.ndarray) -> float:
        shares = counts[counts > 0] / n_pixels
        return -(shares * np.log2(shares)).sum()

    vi = (2 * entropy(table) - entropy(theirs)) / n_people - entropy(ours)
    return covered, n_people * n_pixels, 1 - disagreeing / (n_pixels * (n_pixels - 1)), vi


def combine(images: list[tuple[float, float, float, float]]) -> Scores:
    covered, area, rand, vi = np.mean(images, axis=0)
    return Scores(covered / area, rand, vi)


def score(segmentations: list[np.ndarray], truths: list[list[np.ndarray]]) -> Scores:
    return combine(
        [
            score_image(np.hstack([overlaps(labels, truth) for truth in people]), len(people))
            for labels, people in zip(segmentations, truths, strict=True)
        ]
    )


def achievable_accuracy(labels: np.ndarray, people: list[np.ndarray]) -> float:
    """The share of pixels that are right when each superpixel takes its commonest true region."""
    return np.mean([overlaps(labels, truth).max(axis=1).sum() / labels.size for truth in people])
