"""Objects to cut out, with their hints: a measured set, and one made from BSDS500's regions."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from benchmarks import bsds

_MARGIN = 10  # Pixels between an object and its box
_OBJECTS_PER_PHOTO = 3
_MOST_ALIKE = 0.8  # The Bhattacharyya coefficient of two regions' colours


class Case(NamedTuple):
    name: str
    photo: np.ndarray
    truth: np.ndarray  # 255 is the object and 0 is not; other values are unscored
    hints: dict[str, dict[str, Any]]  # The keywords of `cut_out` for each kind of hint

    def iou(self, mask: np.ndarray) -> float:
        is_object = self.truth == 255
        return (mask & is_object).sum() / (is_object | mask & (self.truth == 0)).sum()


def corrected(case: Case, hints: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """With one more point, in the middle of the largest error of `mask`."""
    errors = {"keep": (case.truth == 255) & ~mask, "drop": (case.truth == 0) & mask}
    side = max(errors, key=lambda side: _depths(errors[side]).max())
    if not errors[side].any():
        return hints
    return hints | {side: [*hints.get(side, []), _deepest(errors[side])]}


def _points(truth: np.ndarray) -> dict[str, dict[str, Any]]:
    rng, middle = np.random.default_rng(np.count_nonzero(truth)), _deepest(truth == 255)
    inside, outside = (
        rng.choice(np.argwhere(depths > depths.max() / 10))[::-1].tolist()
        for depths in (_depths(truth == 255), _depths(truth == 0))
    )
    return {
        "point": {"keep": [middle]},
        "any point": {"keep": [inside]},
        "keep and drop": {"keep": [middle], "drop": [outside]},
    }


def measured_cases(data: Path) -> Iterator[Case]:
    """The objects of the GrabCut and Berkeley sets."""
    folder = data / "cutouts"
    for name, box in json.loads((folder / "boxes.json").read_text()).items():
        photo = np.asarray(Image.open(next(folder.glob(f"{name}.*"))).convert("RGB"))
        truth = np.asarray(Image.open(folder / f"{name}-truth.png"))
        hints = {"box": {"box": box}, "none": {}} | _points(truth)
        for kind in "few", "many":
            if (path := folder / f"{name}-{kind}.png").exists():
                hints[kind] = {"marks": np.asarray(Image.open(path))}
        yield Case(name, photo, truth, hints)


def bsds_cases(data: Path, split: str) -> Iterator[Case]:
    """Objects with made-up hints, from the photos of "train" or "val" that are not measured."""
    measured = {path.stem.split("-")[1].rstrip("ab") for path in data.glob("cutouts/*-truth.png")}
    rng = np.random.default_rng(0)
    for path in sorted((data / "bsds500/images" / split).glob("*.jpg")):
        if path.stem not in measured:
            people = bsds.load_truths(data / "bsds500/groundTruth" / split / f"{path.stem}.mat")
            photo = np.asarray(Image.open(path))
            for number, mask in enumerate(_objects(photo, people)):
                truth = mask * np.uint8(255)
                hints = _hints(mask, rng) | _points(truth) | ({} if number else {"none": {}})
                yield Case(f"{path.stem}-{number}", photo, truth, hints)


def _objects(photo: np.ndarray, people: list[np.ndarray]) -> list[np.ndarray]:
    """What two people both leave once the regions along the frame are taken away, largest first."""
    found = [list(_islands(photo, labels)) for labels in people]
    chosen: list[np.ndarray] = []
    for mask in sorted(chain(*found), key=np.count_nonzero, reverse=True):
        n_alike = sum(any(_overlap(mask, other) > 0.8 for other in own) for own in found)
        if n_alike >= 2 and all(_overlap(mask, other) < 0.5 for other in chosen):
            chosen.append(mask)
    return chosen[:_OBJECTS_PER_PHOTO]


def _islands(photo: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """An object may stand on the bottom of the frame, as in a portrait.

    A region with the colours of one along the frame is background, seen through a gap.
    """
    counts = bsds.overlaps(labels, (photo // 32) @ [64, 8, 1])
    roots = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    sides = np.concatenate([labels[2], labels[:, 2], labels[:, -3]])
    for frame in sides, np.append(sides, labels[-3]):
        is_object = (roots @ roots[np.unique(frame)].T).max(axis=1) < _MOST_ALIKE
        islands, _ = ndimage.label(ndimage.binary_opening(is_object[labels]))
        shares = np.bincount(islands.ravel()) / islands.size
        for number in np.flatnonzero((shares > 0.015) & (shares < 0.55)):
            if number and (islands[-3] == number).mean() < 0.7:
                yield islands == number


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    return np.count_nonzero(a & b) / np.count_nonzero(a | b)


def _hints(mask: np.ndarray, rng: np.random.Generator) -> dict[str, dict[str, Any]]:
    rows, columns = ndimage.find_objects(mask.view(np.uint8))[0]
    margins = rng.integers(_MARGIN // 2, 3 * _MARGIN // 2, 4) * [-1, -1, 1, 1]
    corners = np.add([columns.start, rows.start, columns.stop, rows.stop], margins)
    box = corners.clip(0, mask.shape[::-1] * 2).tolist()
    depth, distance = _depths(mask), ndimage.distance_transform_edt(~mask)

    def strokes(n_keeps: int, n_drops: int, inset: float, gap: float) -> np.ndarray:
        keeps = _strokes(depth > inset * depth.max(), n_keeps, rng)
        drops = _strokes((distance > gap) & (distance < 4 * gap), n_drops, rng)
        return (keeps + 2 * drops).astype(np.uint8)

    return {
        "box": {"box": box},
        "few": {"marks": strokes(1, 3, 0.4, 25)},
        "many": {"marks": strokes(3, 5, 0.15, 10)},
        "box and strokes": {"box": box, "marks": strokes(1, rng.integers(2), 0.2, 8)},
    }


def _strokes(allowed: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Straight lines from places that are far apart, each as long as it can be."""
    canvas = Image.new("1", allowed.shape[::-1])
    places = rng.permutation(np.argwhere(allowed))[:300]
    gaps = np.full(len(places), np.inf)
    for _ in range(count if len(places) else 0):
        start = places[gaps.argmax()]
        lines = np.linspace(start, places, 30).round().astype(int)
        lengths = np.hypot(*(places - start).T)
        is_clear = allowed[lines[..., 0], lines[..., 1]].all(axis=0) & (lengths < 160)
        end = (lengths * is_clear).argmax()
        ImageDraw.Draw(canvas).line([*start[::-1], *places[end, ::-1]], 1, 4)
        gaps = np.minimum(gaps, np.linalg.norm(places[:, None] - lines[:, end], axis=2).min(axis=1))
    return np.asarray(canvas) & allowed


def _depths(mask: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]


def _deepest(mask: np.ndarray) -> tuple[int, int]:
    y, x = np.unravel_index(_depths(mask).argmax(), mask.shape)
    return int(x), int(y)
