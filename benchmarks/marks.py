"""`marks=` beside a random forest on scikit-image's features, as in its trainable segmentation."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

import segment
from benchmarks.harness import duration, load, row, table, times


class Job(NamedTuple):
    image: np.ndarray
    marks: np.ndarray
    score: Callable[[Callable[[np.ndarray], np.ndarray]], float]  # Of a way to label images


def crosses(truth: np.ndarray, arm: int = 30) -> np.ndarray:
    """One cross, three pixels thick, where each class is widest."""
    marks = np.zeros(truth.shape, np.uint8)
    for number in np.unique(truth):
        depths = ndimage.distance_transform_edt(np.pad(truth == number, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depths.argmax(), truth.shape)
        reach = min(arm, int(depths.max()) - 2)
        marks[y - 1 : y + 2, x - reach : x + reach + 1] = number
        marks[y - reach : y + reach + 1, x - 1 : x + 2] = number
    return marks


def dots(truth: np.ndarray, count: int, seed: int) -> np.ndarray:
    """So many random pixels of each class."""
    marks, rng = np.zeros(truth.shape, np.uint8), np.random.default_rng(seed)
    for number in np.unique(truth[truth > 0]):
        marks.flat[rng.choice(np.flatnonzero(truth == number), count, replace=False)] = number
    return marks


def strokes(is_plant: np.ndarray, seed: int) -> np.ndarray:
    """Four straight strokes on soil (1) and four on plants (2), which keep off the borders."""
    marks, rng = np.zeros(is_plant.shape, np.uint8), np.random.default_rng(seed)
    for number, area, length in (1, ~is_plant, 150), (2, is_plant, 40):
        inner, layer = ndimage.binary_erosion(area, iterations=3), Image.new("1", area.shape[::-1])
        for middle in rng.choice(np.argwhere(inner), 4)[:, ::-1]:
            angle = rng.uniform(0, np.pi)
            half = length * np.array([np.cos(angle), np.sin(angle)])
            ImageDraw.Draw(layer).line([*(middle - half), *(middle + half)], 1, 5)
        marks[np.array(layer) & inner] = number
    return marks


def mosaics(data: Path) -> Iterator[Job]:
    truth = np.array(Image.open(data / "textures/truth.png"))
    marks = crosses(truth)
    for path in sorted(data.glob("textures/0*.png")):
        image = np.array(Image.open(path))
        yield Job(image, marks, lambda label, image=image: np.mean(label(image) == truth))


def pines(data: Path) -> Iterator[Job]:
    """Scored on the known pixels that were not marked."""
    with np.load(data / "bands/indian-pines.npz") as file:
        cube, truth = file["cube"], file["truth"]
    for seed in range(10):
        marks = dots(truth, 10, seed)
        tested = (truth > 0) & (marks == 0)
        yield Job(cube, marks, lambda label, at=tested: np.mean(label(cube)[at] == truth[at]))


def fields(data: Path) -> Iterator[Job]:
    """Each photo is marked in turn, and scored by the mean IoU of the plants in the others."""
    paths = sorted(data.glob("plants/???.png"))
    photos = [load(path) for path in paths]
    truths = [np.array(Image.open(path.with_stem(f"{path.stem}-truth"))) > 0 for path in paths]
    for own, photo in enumerate(photos):

        def score(label: Callable[[np.ndarray], np.ndarray], own: int = own) -> float:
            pairs = ((label(photos[n]) == 2, truths[n]) for n in range(len(paths)) if n != own)
            return np.mean([(found & true).sum() / (found | true).sum() for found, true in pairs])

        yield Job(photo, strokes(truths[own], own), score)


def ours(job: Job, **options: object) -> float:
    axis = -1 if job.image.ndim == 3 else None
    result = segment.segment_image(job.image, marks=job.marks, channel_axis=axis, **options)

    def label(image: np.ndarray) -> np.ndarray:
        own = result if image is job.image else result.model.apply(image, channel_axis=axis)
        return own.labels

    return job.score(label)


def forest(job: Job, widest: float, blur: float) -> float:
    """On filters up to `widest`, or on the bands alone; then its votes are blurred."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    def features(image: np.ndarray) -> np.ndarray:
        axis = -1 if image.ndim == 3 else None
        if not widest:
            return image
        return multiscale_basic_features(image, sigma_max=widest, channel_axis=axis)

    own, is_marked = features(job.image), job.marks > 0
    trees = RandomForestClassifier(50, n_jobs=-1, random_state=0)
    trees.fit(own[is_marked], job.marks[is_marked])

    def label(image: np.ndarray) -> np.ndarray:
        rows = own if image is job.image else features(image)
        votes = trees.predict_proba(rows.reshape(-1, rows.shape[-1])).reshape(*rows.shape[:2], -1)
        return trees.classes_[ndimage.gaussian_filter(votes, (blur, blur, 0)).argmax(axis=-1)]

    return job.score(label)


def _scored(method: Callable[[Job], float], jobs: list[Job]) -> tuple[float, float]:
    """The mean score, and the mean time."""
    started = time.perf_counter()
    score = np.mean([method(job) for job in jobs])
    return score, (time.perf_counter() - started) / len(jobs)


def quality(data: Path) -> None:
    table("Marks", "Job", "Score: forest", "Ours", "Time: forest", "Ours", "Lead")
    for name, source, options, peer in (
        ("Mosaics, a cross in each texture", mosaics, {"texture": True}, (4, 8)),
        ("Indian Pines, ten pixels a class", pines, {"smooth": 1}, (0, 2)),
        ("Field photos, strokes on another", fields, {}, (1, 0)),
    ):
        jobs = list(source(data))
        ours(jobs[0], **options)
        score, spent = _scored(lambda job, options=options: ours(job, **options), jobs)
        theirs, their_time = _scored(lambda job, peer=peer: forest(job, *peer), jobs)
        spans = duration(their_time), duration(spent), times(their_time / spent)
        row(name, f"{theirs:.3f}", f"{score:.3f}", *spans)
